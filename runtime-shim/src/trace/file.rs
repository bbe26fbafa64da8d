//! The trace file as a whole: its header, and the checks that it is complete and unchanged.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::Xxh3;

use super::records::Reader;
use super::{Trace, Unread, decoder};
use crate::format::{self, header};

/// What a process is doing. It can be read while the process runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub pid: u32,
    /// Inside a blocking MPI call.
    pub blocked: bool,
    /// The number of the latest MPI call.
    pub call: u32,
    /// Changes whenever an MPI call gets somewhere.
    pub progress: (u64, u32),
    /// Counts tests and probes that found nothing.
    pub polls: u32,
    /// Counts tests, probes that don't block, and waits for any or some.
    pub choices: u32,
    /// [`Trace::wait`] is what it is blocked on.
    pub awaits: bool,
    /// A part of the job's id, and its size; 0 before `MPI_Init`.
    pub job: (u32, u32),
    helpers: (u32, u32),
    threads: [u32; (header::SIZE - header::THREADS) / 4],
    state: u32,
    signal: u32,
    flags: u32,
}

fn narrow(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn wide(bytes: &[u8], at: usize) -> u64 {
    u64::from(narrow(bytes, at)) | u64::from(narrow(bytes, at + 4)) << 32
}

impl Header {
    pub const SIZE: usize = header::SIZE;

    pub fn parse(bytes: &[u8]) -> Result<Header> {
        ensure!(bytes.len() >= Self::SIZE, "it is truncated");
        ensure!(bytes.starts_with(format::MAGIC), "it is damaged");
        let version = narrow(bytes, header::FORMAT);
        ensure!(
            (format::FIRST_FORMAT..=format::FORMAT).contains(&version),
            "it has format {version}, and this vali reads {} to {}",
            format::FIRST_FORMAT,
            format::FORMAT
        );
        Ok(Header {
            pid: narrow(bytes, header::PID),
            blocked: narrow(bytes, header::BLOCKED) != 0,
            call: narrow(bytes, header::CALL),
            progress: (wide(bytes, header::COMMIT), narrow(bytes, header::RETURNS)),
            polls: narrow(bytes, header::POLLS),
            choices: narrow(bytes, header::CHOICES),
            awaits: narrow(bytes, header::AWAITS) != 0,
            job: (narrow(bytes, header::JOB), narrow(bytes, header::RANKS)),
            helpers: (narrow(bytes, header::HELPERS), narrow(bytes, header::HELPERS + 4)),
            threads: std::array::from_fn(|index| narrow(bytes, header::THREADS + 4 * index)),
            state: narrow(bytes, header::STATE),
            signal: narrow(bytes, header::SIGNAL),
            flags: narrow(bytes, header::FLAGS),
        })
    }

    /// The signal that ended it. One that the program survived, or that `MPI_Abort` raised, is none.
    pub fn crash(&self) -> Option<i32> {
        (self.signal != 0 && !self.aborted() && !self.exited()).then_some(self.signal as i32)
    }

    pub fn aborted(&self) -> bool {
        self.state == format::ABORTED
    }

    pub fn exited(&self) -> bool {
        self.state == format::EXITED
    }

    pub fn finalizing(&self) -> bool {
        self.state == format::FINALIZING
    }

    pub fn exited_with_zero(&self) -> bool {
        self.flags & format::CLEAN != 0 && !self.aborted()
    }

    /// `MPI_Finalize` has returned.
    pub fn finalized(&self) -> bool {
        self.flags & format::ENDED != 0
    }

    /// Whether the thread with this id is blocked in MPI, or is the library's own.
    pub fn is_in_mpi(&self, thread: u32) -> bool {
        self.threads.contains(&thread) || (self.helpers.0..=self.helpers.1).contains(&thread)
    }

    /// The recording stopped before the process did.
    pub fn partial(&self) -> bool {
        self.flags & format::PARTIAL != 0
    }

    /// How far the file may be behind the process. It is not at all where it is mapped.
    pub fn lag(&self) -> Duration {
        let has_ended = self.exited() || self.aborted() || self.signal != 0;
        if self.flags & format::COPIED == 0 || has_ended { Duration::ZERO } else { format::COPY_INTERVAL }
    }

    /// MPI calls were kept from the shim, as by a profiling layer of the program's own.
    pub fn bypassed(&self) -> bool {
        self.flags & format::BYPASSED != 0
    }

    /// MPI was running before the runtime was loaded, so the process's first calls may be missing.
    pub fn joined_late(&self) -> bool {
        self.flags & format::LATE != 0
    }

    /// An error handler of the program's own was called, and the program went on to `MPI_Finalize`.
    pub fn recovered_from_error(&self) -> bool {
        self.flags & format::HANDLES_ERRORS != 0 && self.finalized()
    }

    /// An error handler threw or jumped out of an MPI call, so the trace doesn't say what became of that call.
    pub fn left_a_call(&self) -> bool {
        let has_ended_in_handler = !self.finalized() && (self.exited() || self.aborted() || self.signal != 0);
        self.flags & format::IN_HANDLER != 0 && !has_ended_in_handler
    }

    /// Calls may be missing anywhere in the trace, or may not have done what it says.
    pub fn has_unseen_calls(&self) -> bool {
        self.bypassed() || self.left_a_call()
    }

    /// Several threads have called MPI, so the order of its calls may differ from run to run.
    pub fn has_mpi_threads(&self) -> bool {
        self.threaded() && self.flags & format::ONE_THREAD == 0
    }

    /// Several threads may call MPI, so one that is blocked doesn't stop the rank.
    pub fn threaded(&self) -> bool {
        self.flags & format::THREADED != 0
    }
}

fn hash(head: &[u8], body: &[u8]) -> u64 {
    let mut hasher = Xxh3::new();
    for part in [&head[..header::SEAL], &head[header::SEAL + 8..Header::SIZE], body] {
        hasher.update(part);
    }
    hasher.digest() | 1
}

fn is_first_format(bytes: &[u8]) -> bool {
    narrow(bytes, header::FORMAT) == format::FIRST_FORMAT
}

/// The committed records.
fn body(bytes: &[u8]) -> Result<&[u8]> {
    let length = (wide(bytes, header::COMMIT) >> 32) as usize * if is_first_format(bytes) { 4 } else { 1 };
    bytes.get(Header::SIZE..Header::SIZE + length).context("it is damaged")
}

/// The trace, and about how many records it has.
fn read(bytes: &[u8], skims: bool) -> Result<(Trace, u64)> {
    let head = Header::parse(bytes)?;
    ensure!(bytes.len() as u64 >= wide(bytes, header::LENGTH), "it is truncated");
    let (body, seal, commit) = (body(bytes)?, wide(bytes, header::SEAL), wide(bytes, header::COMMIT));
    ensure!(seal == 0 || seal == hash(bytes, body), "it is damaged");
    let mut reader = Reader::default();
    let records = match is_first_format(bytes) {
        true => decoder::first_format(body, commit, &mut reader, skims),
        // Skimming checks the checksum, so that damage is never expanded.
        false => decoder::skim(body, commit, &mut reader)
            .filter(|_| skims || decoder::decode(body, commit, &mut reader).is_some()),
    };
    let (trace, records) = reader.finish().zip(records).context("it is damaged")?;
    Ok((Trace { header: head, ..trace }, records))
}

/// Reads a whole trace. The error says what is wrong with the file, as "it is …".
pub fn parse(bytes: &[u8]) -> Result<Trace> {
    Ok(read(bytes, false)?.0)
}

/// Checks a trace like [`parse`], but reads only its process and its cells. `whole` will give the rest.
pub fn outline(
    bytes: &[u8],
    whole: impl Fn() -> Result<Trace, String> + Send + Sync + 'static,
) -> Result<Trace> {
    let (trace, records) = read(bytes, true)?;
    let unread = Unread { fingerprint: hash(bytes, body(bytes)?), records, read: Box::new(whole) };
    Ok(Trace { unread: Some(unread), ..trace })
}

/// For the trace of a process that has ended: a header that guards the cells too, and the length to
/// which the file can be cut once it has that header.
pub fn seal(bytes: &[u8]) -> Result<(Vec<u8>, u64)> {
    Header::parse(bytes)?;
    let body = body(bytes)?;
    let length = (Header::SIZE + body.len()) as u64;
    let mut head = bytes[..Header::SIZE].to_vec();
    head[header::LENGTH..][..8].copy_from_slice(&length.to_le_bytes());
    let seal = hash(&head, body);
    head[header::SEAL..][..8].copy_from_slice(&seal.to_le_bytes());
    Ok((head, length))
}

/// Gives a trace that was edited the lengths and the checksum that fit it, so that a fuzzer gets past them.
pub fn mend(bytes: &mut [u8]) -> Option<()> {
    Header::parse(bytes).ok()?;
    let commit =
        decoder::recommit(&bytes[Header::SIZE..], wide(bytes, header::COMMIT), is_first_format(bytes))?;
    for (at, value) in [(header::COMMIT, commit), (header::LENGTH, bytes.len() as u64), (header::SEAL, 0)] {
        bytes[at..][..8].copy_from_slice(&value.to_le_bytes());
    }
    Some(())
}
