//! One process's trace, as plain data.
//!
//! A "number" names a cell, node, edge, call or use of a registered unit; 0 is unmeasured code.

mod column;
mod decoder;
mod file;
mod logs;
mod operations;
mod records;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use vali_model::mpi::Flow;
use vali_model::{DefId, Rank, UnitHash};

pub use file::{Header, mend, outline, parse, seal};
pub use logs::{EventIter, EventLog, Outcomes};
pub use operations::{Collectives, Operations};

/// The numbers of an MPI call and of its three innermost callers.
pub type Chain = [u32; 4];

#[derive(Debug, Default)]
pub struct Trace {
    pub header: Header,
    pub job: u64,
    /// Nanoseconds since 1970.
    pub started: u64,
    pub rank: Rank,
    pub size: u32,
    /// Whether `job`, `rank` and `size` come from `MPI_Init`, rather than from the launcher's variables.
    pub initialized: bool,
    /// How many processes the launcher's variables say that it started.
    pub launched: u32,
    pub executable: PathBuf,
    pub units: Vec<UnitCells>,
    pub operations: Operations,
    pub events: EventLog,
    pub collectives: Collectives,
    /// What the latest call that could block waited for.
    pub wait: Wait,
    pub faults: Vec<Fault>,
    /// The requests that were active at `MPI_Finalize`.
    pub leaks: Vec<Pending>,
    /// Datatype `n` is at `n - 1`.
    pub types: Vec<Datatype>,
    /// The world ranks of each communicator, as triples of first, step and count. Of an intercommunicator, the remote ones.
    pub members: HashMap<u64, Vec<[u32; 3]>>,
    pub outcomes: Outcomes,
    pub start: Option<Start>,
    /// What ThreadSanitizer reported.
    pub races: String,
    /// On rank 0, that of the test which started it.
    pub name: Option<String>,
    /// For an [`outline`], which holds nothing of the process's MPI calls.
    pub unread: Option<Unread>,
}

/// What an outline leaves out.
pub struct Unread {
    /// A hash of the whole trace.
    pub fingerprint: u64,
    /// About how many records there are.
    pub records: u64,
    /// Gives the whole trace, or a warning.
    pub read: Box<dyn Fn() -> Result<Trace, String> + Send + Sync>,
}

impl std::fmt::Debug for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} records", self.records)
    }
}

/// How rank 0 was started.
#[derive(Clone, Debug, Default)]
pub struct Start {
    pub folder: PathBuf,
    pub threads: Option<u32>,
    pub arguments: Vec<OsString>,
}

/// By index in [`Trace::operations`] or [`Trace::collectives`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    Operation(usize),
    Collective(usize),
}

#[derive(Debug, Default)]
pub struct Wait {
    pub pending: Vec<Pending>,
    /// Otherwise any one will do.
    pub needs_all: bool,
    /// It includes requests that are not in `pending`.
    pub has_foreign: bool,
}

/// What a rank found wrong by itself.
#[derive(Debug)]
pub struct Fault {
    /// In the order of `__vali_fault_kind`.
    pub kind: u32,
    /// The numbers of the call, and of another that it involves.
    pub calls: [u32; 2],
    pub text: String,
}

#[derive(Debug)]
pub struct Datatype {
    /// `u32::MAX` stands for that or more.
    pub bytes: u32,
    /// Its signature is `runs`, so many times; it is unknown if there are none.
    pub times: u32,
    /// Each is a position in [`vali_model::mpi::BASIC_TYPES`] and a count.
    pub runs: Vec<(u32, u32)>,
}

/// So many of a datatype.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Data {
    /// 0 if it is not known.
    pub datatype: u32,
    pub count: u32,
}

impl Trace {
    pub fn datatype(&self, data: Data) -> Option<&Datatype> {
        self.types.get(data.datatype.checked_sub(1)? as usize)
    }

    /// The ranks of an intracommunicator.
    pub fn members(&self, comm: u64) -> impl Iterator<Item = Rank> {
        let run = |[first, step, count]: &[u32; 3]| {
            let (first, step) = (*first, *step);
            (0..(*count).min(self.size)).map(move |index| Rank(first.wrapping_add(index.wrapping_mul(step))))
        };
        self.members.get(&comm).into_iter().flatten().flat_map(run)
    }
}

#[derive(Debug)]
pub struct UnitCells {
    pub hash: UnitHash,
    /// The program or library that holds it, if the trace says.
    pub module: Option<PathBuf>,
    /// The number of its first cell.
    pub base: u32,
    /// Ranks that ran alike may share them.
    pub cells: Arc<[bool]>,
}

/// The other end of an operation, as it was posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Rank(Rank),
    Any,
    /// `MPI_PROC_NULL`.
    Nobody,
    /// Not a rank of this job.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub chain: Chain,
    /// The same on all ranks of the communicator; 0 if it was made out of the shim's sight.
    pub comm: u64,
    pub peer: Peer,
    /// `None` is `MPI_ANY_TAG`.
    pub tag: Option<i32>,
    /// It was cancelled or failed, so there is no message.
    pub void: bool,
    /// Its call returns only once it is complete, and the program meant it to.
    pub blocks: bool,
    pub data: Data,
    pub action: Action,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Send { def: Option<DefId>, digest: u32, buffered: bool },
    Receive(Receive),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Receive {
    /// A probe, which leaves the message for a later receive.
    pub peeks: bool,
    /// A schedule replaced its wildcard.
    pub forced: bool,
    /// The rank that it was replaced with, if the trace says.
    pub forced_to: Option<Rank>,
    /// Its place among the rank's wildcards that a schedule can force.
    pub choice: Option<usize>,
    pub arrival: Option<Arrival>,
}

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub source: Peer,
    pub tag: i32,
    pub has_data: bool,
    /// Shared by the receives that one call completed.
    pub batch: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// By index in [`Trace::operations`].
    Posted(usize),
    Completed(usize),
    /// By index in [`Trace::collectives`].
    Collective(usize),
    /// The program could not go on until this was complete.
    Awaited(Pending),
    /// With `VALI_TRACE=paths`: one execution of a function entered a node, or took a branch.
    Node {
        frame: u32,
        number: u32,
    },
    Branch {
        frame: u32,
        number: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Collective {
    pub chain: Chain,
    pub comm: u64,
    pub size: u32,
    pub flow: Flow,
    pub root: Peer,
    /// See [`vali_model::mpi::MpiFunction::code`]; 0 if the trace doesn't say, and then nor does it say the rest.
    pub function: u32,
    pub blocks: bool,
    /// It has a count for each rank, and `data` holds their sum.
    pub varies: bool,
    /// It has a count for each rank and none of those is 0: for sending, and for receiving.
    pub involves_all: [bool; 2],
    /// It is on an intercommunicator.
    pub bridged: bool,
    /// In the order of `__vali_shape`.
    pub shape: u32,
    /// A position in [`vali_model::mpi::OPERATIONS`].
    pub operation: u32,
    /// What the rank sends and receives.
    pub data: [Data; 2],
}

impl Receive {
    /// Its place among the choices, and the sender that it took or was made to wait for.
    pub fn chosen(&self) -> Option<(usize, Rank)> {
        match self.arrival.map(|arrival| arrival.source) {
            Some(Peer::Rank(source)) => Some((self.choice?, source)),
            _ => self.choice.zip(self.forced_to),
        }
    }
}

impl Operation {
    #[inline]
    pub fn receive(&self) -> Option<&Receive> {
        match &self.action {
            Action::Receive(receive) => Some(receive),
            Action::Send { .. } => None,
        }
    }

    #[inline]
    pub fn arrival(&self) -> Option<Arrival> {
        self.receive()?.arrival
    }
}
