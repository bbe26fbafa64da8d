//! A *trace* here is the list of operations that one simulated rank performs, and not the file that a real
//! process records. The interpreter writes a trace for each rank, and the matcher reads them. A blocking call
//! is split as MPI defines it:
//!
//! ```text
//! MPI_Sendrecv(...)   is   0: Send, 1: Receive, 2: Wait([0, 1])
//! ```

use vali_model::mpi::{MpiFunction, SendMode};

use super::value::SimValue;
use crate::file_outlines::StepRef;

pub struct RankTrace {
    /// Each operation, with the call that performs it.
    pub operations: Vec<(StepRef, SimOperation)>,
    pub end: TraceEnd,
}

/// Why a trace has no more operations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TraceEnd {
    /// The rank has reached the end of `main`, so it surely communicates no more.
    Finished,
    /// The rank has reached the function's end, but may communicate more: in a caller, or in code that
    /// couldn't be followed.
    Returned,
    /// The interpreter gave up, since it doesn't know what the rank does next.
    Unknown,
    /// The rank ends the job, or throws.
    Aborted,
}

pub enum SimOperation {
    /// Posts a send, and goes on at once.
    Send(SimMessage, SendMode),
    /// Posts a receive, and goes on at once.
    Receive(SimMessage),
    /// Waits for the sends and receives at these positions of the same trace.
    Wait(Vec<usize>),
    Collective(SimCollective),
}

/// What a call says that a buffer holds.
#[derive(Clone, Copy)]
pub struct Payload {
    pub count: SimValue,
    pub datatype: SimValue,
}

pub struct SimMessage {
    /// The destination or the source. It is `None` for `MPI_ANY_SOURCE`.
    pub peer: Option<i64>,
    pub tag: SimValue,
    pub payload: Payload,
}

pub struct SimCollective {
    pub function: &'static MpiFunction,
    pub root: SimValue,
    pub operator: SimValue,
    /// What the rank contributes. It is `None` if there is no such buffer, or it is `MPI_IN_PLACE`.
    pub sent: Option<Payload>,
    /// What the rank gets, likewise.
    pub received: Option<Payload>,
}

/// Where a request is kept: `requests[2]` is the id of the variable `requests`, and the index 2.
#[derive(Clone, Copy, PartialEq)]
pub struct RequestSlot {
    pub variable: usize,
    pub index: SimValue,
}

/// A nonblocking collective that has been started. It is followed only if its wait is the rank's next
/// communication, and then counts as a blocking one.
pub struct StartedCollective {
    pub request: RequestSlot,
    pub site: StepRef,
    pub collective: SimCollective,
}
