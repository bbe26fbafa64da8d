//! The MPI calls in a trace: sends, receives, probes and collectives, and the events that order them.

use vali_model::mpi::Synchronization;
use vali_model::{DefId, Rank};

/// The [numbers](super) of an MPI call and of its three innermost callers, with 0 where there is no caller.
pub type Chain = [u32; 4];

/// Something that a rank can wait for, by its index among the trace's operations or collectives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    Operation(usize),
    Collective(usize),
}

/// The count and the datatype of a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Data {
    /// The datatype's number in the trace, or 0 if it is not known.
    pub datatype: u32,
    pub count: u32,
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

/// One send, receive or probe.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub chain: Chain,
    /// The communicator's id, which all of its ranks share. It is 0 if the communicator was made without
    /// passing through the wrappers, or reaches into another job.
    pub comm: u64,
    pub peer: Peer,
    /// `None` is `MPI_ANY_TAG`.
    pub tag: Option<i32>,
    /// It was cancelled or failed, so there is no message.
    pub void: bool,
    /// Its call returns only once it is complete, and not just because a replay made it wait.
    pub blocks: bool,
    pub data: Data,
    pub action: Action,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Send {
        /// The def that reached the buffer.
        def: Option<DefId>,
        /// A hash of the payload where a search asks for one, and otherwise 0.
        digest: u32,
        /// It is in buffered mode, so it needs no receive to complete.
        buffered: bool,
    },
    Receive(Receive),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Receive {
    /// An `MPI_Probe` or `MPI_Iprobe`, which leaves the message for a later receive.
    pub peeks: bool,
    /// A schedule replaced its wildcard.
    pub forced: bool,
    /// The rank that the wildcard was replaced with.
    pub forced_to: Option<Rank>,
    /// If it is a *choice*, which is a wildcard that a schedule can force, its position among the rank's
    /// choices, from 0.
    pub choice: Option<usize>,
    /// `None` until it has completed.
    pub arrival: Option<Arrival>,
}

/// The message that a receive or probe got.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub source: Peer,
    pub tag: i32,
    /// False for an empty message, which defines no variable.
    pub has_data: bool,
    /// The receives that one call completed are a *batch*. This is one more than the index, among the trace's
    /// operations, of the first of them.
    pub batch: u32,
}

/// One step of a rank.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The operation with this index was posted.
    Posted(usize),
    /// The receive or probe with this index got its message.
    Completed(usize),
    /// The collective with this index was called.
    Collective(usize),
    /// The program could not go on until this was complete.
    Awaited(Pending),
    /// With `VALI_TRACE=paths`: the execution `frame` of a function entered a node.
    Node { frame: u32, number: u32 },
    /// With `VALI_TRACE=paths`: the execution `frame` of a function took a branch.
    Branch { frame: u32, number: u32 },
}

/// One rank's call of a collective, or of a function that makes a communicator.
#[derive(Clone, Copy, Debug)]
pub struct Collective {
    pub chain: Chain,
    pub comm: u64,
    pub size: u32,
    pub flow: Synchronization,
    pub root: Peer,
    /// See [`vali_model::mpi::MpiFunction::code`].
    pub function: u32,
    pub blocks: bool,
    /// It has a count for each rank, and `data` holds their sum.
    pub varies: bool,
    /// For sending and for receiving: whether it has a count for each rank, none of which is 0.
    pub involves_all: [bool; 2],
    /// It is on an intercommunicator.
    pub is_on_intercommunicator: bool,
    /// The number of a [`vali_model::mpi::TracedShape`].
    pub shape: u32,
    /// For a reduction, the position of its `MPI_Op` in [`vali_model::mpi::OPERATIONS`].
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
