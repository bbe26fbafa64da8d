//! Builds the traces of a job call by call, and evaluates them without a program.
//!
//! ```text
//! job([rank(0).send(1, 7), rank(1).receive(0, 7)])    // rank 0 sends to rank 1 with tag 7
//! ```

use vali_eval::{Ending, Job, Layouts, Run, findings};
use vali_model::Program;
use vali_model::mpi::{self, BASIC_TYPES, Kind, OPERATIONS};
use vali_runtime_shim::format::{self, header, kind};
use vali_runtime_shim::trace::{Header, RecordReader, Trace};

/// `MPI_ANY_SOURCE` or `MPI_ANY_TAG`.
pub const ANY: i32 = format::ANY;
const WORLD: u32 = 1;

/// The datatypes that every trace declares, in this order.
#[derive(Clone, Copy)]
pub enum Datatype {
    Int = 1,
    Float = 2,
}

/// One rank's trace while it is being written. Unless told otherwise, the rank ends with `MPI_Finalize`.
pub struct Process {
    rank: u32,
    records: Vec<(u32, Vec<u32>)>,
    /// How many sends and receives it has posted. Records number them from 1.
    operations: u32,
    communicator: u32,
    data: [u32; 2],
    is_blocked: bool,
    is_computing: bool,
}

pub fn rank(rank: u32) -> Process {
    Process {
        rank,
        records: Vec::new(),
        operations: 0,
        communicator: WORLD,
        data: [Datatype::Int as u32, 1],
        is_blocked: false,
        is_computing: false,
    }
}

impl Process {
    /// Makes the calls that follow use another communicator.
    pub fn on_communicator(self, communicator: u32) -> Self {
        Process { communicator, ..self }
    }

    /// Makes the calls that follow send or receive this data in place of one `int`.
    pub fn with_data(self, count: u32, datatype: Datatype) -> Self {
        Process { data: [datatype as u32, count], ..self }
    }

    /// Starts a record of a call. Each call gets a site of its own.
    fn site_and_communicator(&self) -> Vec<u32> {
        vec![100 * self.rank + self.records.len() as u32 + 1, 0, 0, 0, self.communicator, 0]
    }

    fn post_send(mut self, destination: u32, tag: i32, flags: u32) -> Self {
        let [datatype, count] = self.data;
        let mut words = self.site_and_communicator();
        words.extend([destination, tag as u32, 0, 0, flags, datatype, count]);
        self.records.push((kind::SEND, words));
        self.operations += 1;
        self
    }

    fn post_receive(mut self, source: i32, tag: i32, flags: u32, forced_source: u32) -> Self {
        let [datatype, count] = self.data;
        let mut words = self.site_and_communicator();
        words.extend([source as u32, tag as u32, flags, datatype, count, forced_source]);
        self.records.push((kind::POST, words));
        self.operations += 1;
        self
    }

    pub fn send(self, destination: u32, tag: i32) -> Self {
        self.post_send(destination, tag, format::BLOCKS)
    }

    pub fn bsend(self, destination: u32, tag: i32) -> Self {
        self.post_send(destination, tag, format::BLOCKS | format::BUFFERED)
    }

    pub fn isend(self, destination: u32, tag: i32) -> Self {
        self.post_send(destination, tag, 0)
    }

    /// A blocking receive that completes.
    pub fn receive(self, source: i32, tag: i32) -> Self {
        self.start_receive(source, tag).gets(source, tag)
    }

    /// A blocking receive that has not completed yet.
    pub fn start_receive(self, source: i32, tag: i32) -> Self {
        self.post_receive(source, tag, format::BLOCKS, 0)
    }

    /// A blocking wildcard receive that a schedule makes wait for `source`.
    pub fn start_forced_receive(self, source: u32, tag: i32) -> Self {
        self.post_receive(ANY, tag, format::BLOCKS | format::FORCED, source)
    }

    pub fn irecv(self, source: i32, tag: i32) -> Self {
        self.post_receive(source, tag, 0, 0)
    }

    pub fn probe(self, source: i32, tag: i32) -> Self {
        self.post_receive(source, tag, format::BLOCKS | format::PEEKS, 0).gets(source, tag)
    }

    /// Completes the latest receive with a message.
    pub fn gets(self, source: i32, tag: i32) -> Self {
        let latest = self.operations - 1;
        self.completes(latest, source, tag)
    }

    /// Completes the receive at this position among the rank's sends and receives, counted from 0.
    pub fn completes(mut self, operation: u32, source: i32, tag: i32) -> Self {
        let number = operation + 1;
        self.records.push((kind::DONE, vec![number, source as u32, tag as u32, format::DATA, number]));
        self
    }

    /// Starts `MPI_Waitall` on the operations at these positions.
    pub fn wait_all(self, operations: &[u32]) -> Self {
        self.wait(format::NEEDS_ALL, operations)
    }

    pub fn wait_any(self, operations: &[u32]) -> Self {
        self.wait(0, operations)
    }

    fn wait(mut self, flags: u32, operations: &[u32]) -> Self {
        let numbers = operations.iter().map(|operation| operation + 1);
        self.records.push((kind::AWAIT, [flags].into_iter().chain(numbers).collect()));
        self
    }

    pub fn barrier(self) -> Self {
        self.collective("MPI_Barrier", format::NOBODY, 0, [[0, 0]; 2])
    }

    pub fn bcast(self, root: u32) -> Self {
        let data = if root == self.rank { [self.data, [0, 0]] } else { [[0, 0], self.data] };
        self.collective("MPI_Bcast", root as i32, 0, data)
    }

    pub fn allreduce(self, operator: &str) -> Self {
        let operator = OPERATIONS.iter().position(|name| *name == operator).unwrap();
        let data = [self.data; 2];
        self.collective("MPI_Allreduce", format::NOBODY, operator as u32, data)
    }

    /// The size of the communicator is filled in by [`Process::finish`].
    fn collective(mut self, name: &str, root: i32, operator: u32, [sent, received]: [[u32; 2]; 2]) -> Self {
        let function = mpi::function(name).unwrap();
        let Kind::Collective(flow) = function.kind else { panic!("{name} is no collective") };
        let mut words = self.site_and_communicator();
        words.extend([0, flow as u32, root as u32, function.code(), format::BLOCKS, 0, operator]);
        words.extend([sent[0], received[0], sent[1], received[1]]);
        self.records.push((kind::COLLECTIVE, words));
        self
    }

    /// Ends the trace inside its latest call.
    pub fn blocked(self) -> Self {
        Process { is_blocked: true, ..self }
    }

    /// Ends the trace outside MPI, before `MPI_Finalize`.
    pub fn computing(self) -> Self {
        Process { is_computing: true, ..self }
    }

    fn header(&self) -> Header {
        let mut bytes = vec![0; Header::SIZE];
        bytes[..format::MAGIC.len()].copy_from_slice(format::MAGIC);
        let mut set =
            |offset: usize, word: u32| bytes[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
        set(header::FORMAT, format::FORMAT);
        if self.is_blocked {
            set(header::BLOCKED, 1);
            set(header::AWAITS, 1);
        } else if !self.is_computing {
            set(header::STATE, format::EXITED);
            set(header::FLAGS, format::ENDED | format::CLEAN);
        }
        Header::parse(&bytes).unwrap()
    }

    fn finish(self, size: u32) -> Trace {
        const COLLECTIVE_SIZE: usize = 6;
        let header = self.header();
        let mut reader = RecordReader::default();
        let process: Vec<u8> = [1, 0, 0, 0, self.rank, size].into_iter().flat_map(u32::to_le_bytes).collect();
        reader.plain(kind::PROCESS, &process).unwrap();
        for name in ["MPI_INT", "MPI_FLOAT"] {
            let basic_type = BASIC_TYPES.iter().position(|basic| *basic == name).unwrap();
            reader.record(kind::TYPE, &[4, 1, basic_type as u32, 1]).unwrap();
        }
        reader.record(kind::MEMBERS, &[WORLD, 0, 0, 1, size]).unwrap();
        for (record_kind, mut words) in self.records {
            if record_kind == kind::COLLECTIVE {
                words[COLLECTIVE_SIZE] = size;
            }
            reader.record(record_kind, &words).unwrap();
        }
        Trace { header, ..reader.finish().unwrap() }
    }
}

pub fn job<const RANKS: usize>(processes: [Process; RANKS]) -> Job {
    let size = RANKS as u32;
    Job { size, traces: processes.into_iter().map(|process| process.finish(size)).collect() }
}

/// The findings of a run of this one job, each as "kind: message". A job with a blocked rank counts as stalled.
pub fn findings_of(job: Job) -> Vec<String> {
    let is_stalled = job.traces.iter().any(|trace| trace.header.blocked);
    let ending = if is_stalled { Ending::Stalled } else { Ending::Exited(0) };
    let run = Run { ranks: job.size, ending: Some(ending), jobs: vec![job], ..Run::default() };
    let program = Program::default();
    let findings = findings::all(&run, &Layouts::new(&program, []), &[]);
    findings.iter().map(|finding| format!("{}: {}", finding.kind, finding.message)).collect()
}

pub const NO_FINDINGS: [&str; 0] = [];
