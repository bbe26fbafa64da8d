//! All that coverage needs to know of a job's MPI calls, in a size that doesn't grow with the length of its loops.
//!
//! It says what happened, and nothing of what is required, so it outlives changes to the rest of the program.
//! `condense.rs` makes it from a job's events, and a [`crate::Summary`] keeps it between reports.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use vali_elem::End;
use vali_model::{DefId, Rank, UseId};

/// The communication of one job. `E` names a site on a rank: an [`End`] in memory, and a stable name in a summary.
#[derive(Debug, Serialize, Deserialize)]
pub struct Communication<E = End> {
    pub(crate) sends: Vec<SiteExecutions<E>>,
    pub(crate) receives: Vec<SiteExecutions<E>>,
    /// The sites of the collectives that ran, each with the size of its communicator.
    pub(crate) collectives: Vec<(E, u32)>,
    pub(crate) messages: Vec<MessageGroup<E>>,
    /// A sender, a receiver, and how many messages were paired between them.
    pub traffic: Vec<(Rank, Rank, u64)>,
    /// How many completed receives have no certain send.
    pub unpaired: usize,
}

/// The executions of one site. All iterations past the last that the view requires count as the one after it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SiteExecutions<E> {
    pub end: E,
    /// The last iteration that ran.
    pub last: u32,
    /// The iterations at which a receive got data.
    pub with_data: Vec<u32>,
}

/// Messages that differ only in their iterations.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MessageGroup<E> {
    pub send: E,
    pub receive: E,
    /// The def whose value was in the send buffer.
    pub def: Option<DefId>,
    /// The uses in the receive's function that were reached by the messages which the same call completed.
    pub uses: BTreeSet<UseId>,
    /// The iterations of the send and the receive of each message, as far as the view requires them.
    pub iterations: Vec<(u32, u32)>,
}

impl<E> Communication<E> {
    /// How many messages were paired.
    pub fn paired(&self) -> u64 {
        self.traffic.iter().map(|(.., count)| count).sum()
    }

    /// The same communication with its sites named in another way. `None` if `rename` has no name for one.
    pub(crate) fn renamed<N>(self, mut rename: impl FnMut(E) -> Option<N>) -> Option<Communication<N>> {
        let mut rename_sites = |sites: Vec<SiteExecutions<E>>| {
            let renamed = |SiteExecutions { end, last, with_data }| {
                Some(SiteExecutions { end: rename(end)?, last, with_data })
            };
            sites.into_iter().map(renamed).collect::<Option<_>>()
        };
        let sends = rename_sites(self.sends)?;
        let receives = rename_sites(self.receives)?;
        let collectives = self
            .collectives
            .into_iter()
            .map(|(end, size)| Some((rename(end)?, size)))
            .collect::<Option<_>>()?;
        let renamed = |MessageGroup { send, receive, def, uses, iterations }| {
            Some(MessageGroup { send: rename(send)?, receive: rename(receive)?, def, uses, iterations })
        };
        let messages = self.messages.into_iter().map(renamed).collect::<Option<_>>()?;
        Some(Communication {
            sends,
            receives,
            collectives,
            messages,
            traffic: self.traffic,
            unpaired: self.unpaired,
        })
    }
}

impl Communication {
    /// Every site that ran.
    pub(crate) fn ends(&self) -> impl Iterator<Item = End> {
        let collectives = self.collectives.iter().map(|(end, _)| *end);
        self.sends.iter().chain(&self.receives).map(|executions| executions.end).chain(collectives)
    }
}
