//! The sends and receives of a job that are not known to have met.

use std::collections::{BTreeMap, HashMap};

use vali_model::Rank;
use vali_runtime_shim::trace::{Operation, Peer};

use crate::{Job, OperationRef, Pairing};

/// Of the loose ends on one communicator and rank, only so many are compared.
const MOST: usize = 2_000;

pub struct Loose<'a> {
    job: &'a Job,
    /// By communicator and receiving rank, in posting order.
    sends: HashMap<(u64, Rank), Vec<OperationRef>>,
    receives: HashMap<(u64, Rank), Vec<OperationRef>>,
}

/// Whether `receive` could take `send` from `source`, were no schedule forcing it.
pub fn fits(receive: Operation, send: Operation, source: Rank) -> bool {
    let has_source = receive.peer == Peer::Any || receive.peer == Peer::Rank(source);
    has_source && receive.comm == send.comm && receive.tag.is_none_or(|tag| send.tag == Some(tag))
}

impl<'a> Loose<'a> {
    pub fn new(job: &'a Job, pairing: &Pairing) -> Self {
        let mut loose = Loose { job, sends: HashMap::new(), receives: HashMap::new() };
        for (position, trace) in job.traces.iter().enumerate() {
            let may_be_loose = |form: &Operation| !form.void && form.comm != 0 && form.arrival().is_none();
            for index in trace.operations.indices(may_be_loose) {
                let (own, operation) = (OperationRef::new(position, index), trace.operations.form(index));
                match (operation.receive(), operation.peer) {
                    (_, Peer::Nobody) => {}
                    (Some(receive), _) if receive.arrival.is_none() => {
                        loose.receives.entry((operation.comm, trace.rank)).or_default().push(own)
                    }
                    (None, Peer::Rank(to)) if pairing.partner(own).is_none() => {
                        loose.sends.entry((operation.comm, to)).or_default().push(own)
                    }
                    _ => {}
                }
            }
        }
        loose
    }

    fn sorted(lists: &HashMap<(u64, Rank), Vec<OperationRef>>) -> Vec<OperationRef> {
        let mut all = Vec::from_iter(lists.values().flat_map(|own| own.iter().take(MOST)).copied());
        all.sort_unstable_by_key(|own| (own.trace, own.operation));
        all
    }

    pub fn sends(&self) -> Vec<OperationRef> {
        Self::sorted(&self.sends)
    }

    pub fn receives(&self) -> Vec<OperationRef> {
        Self::sorted(&self.receives)
    }

    fn may_take(&self, receive: OperationRef, send: OperationRef) -> bool {
        let (own, source) = (receive.get(self.job), send.rank(self.job));
        fits(own, send.get(self.job), source)
            && own.receive().and_then(|own| own.forced_to).is_none_or(|forced| forced == source)
    }

    /// All that were sent to the rank of `receive` on its communicator.
    pub fn inbox(&self, receive: OperationRef) -> &[OperationRef] {
        self.sends.get(&(receive.form(self.job).comm, receive.rank(self.job))).map_or(&[], Vec::as_slice)
    }

    /// The receives, probes aside, that could take `send`.
    pub fn takers(&self, send: OperationRef) -> impl Iterator<Item = OperationRef> {
        let own = send.get(self.job);
        let receives = if let Peer::Rank(to) = own.peer { self.receives.get(&(own.comm, to)) } else { None };
        let takes =
            |receive: &OperationRef| receive.form(self.job).receive().is_some_and(|receive| !receive.peeks);
        receives
            .into_iter()
            .flatten()
            .copied()
            .filter(takes)
            .filter(move |receive| self.may_take(*receive, send))
    }

    /// The messages that `receive` could take, if no earlier receive did.
    pub fn offers(&self, receive: OperationRef) -> impl Iterator<Item = OperationRef> {
        self.inbox(receive).iter().copied().filter(move |send| self.may_take(receive, *send))
    }

    /// How many earlier receives could take one of `offers`.
    fn rivals(&self, receive: OperationRef, offers: &[OperationRef]) -> usize {
        let own =
            self.receives.get(&(receive.form(self.job).comm, receive.rank(self.job))).into_iter().flatten();
        let earlier = own.take_while(|other| other.operation < receive.operation);
        let takers = earlier.filter(|other| other.form(self.job).receive().is_some_and(|other| !other.peeks));
        takers.filter(|other| offers.iter().any(|send| self.may_take(**other, *send))).count()
    }

    /// Whether a message is left for `receive`, whichever the earlier receives take.
    pub fn is_served(&self, receive: OperationRef) -> bool {
        let offers = Vec::from_iter(self.offers(receive).take(MOST));
        offers.len() == MOST || offers.len() > self.rivals(receive, &offers)
    }

    /// Whether a receive is left for `send` once the earlier messages of its rank have theirs.
    pub fn is_wanted(&self, send: OperationRef) -> bool {
        let takers = Vec::from_iter(self.takers(send).take(MOST));
        let Some(first) = takers.first() else { return false };
        let earlier = self
            .inbox(*first)
            .iter()
            .filter(|other| other.trace == send.trace && other.operation < send.operation);
        takers.len() == MOST
            || takers.len()
                > earlier.filter(|other| takers.iter().any(|taker| self.may_take(*taker, **other))).count()
    }

    /// From each rank, the first message that `receive` could take. With a rival, there is no telling.
    pub fn firsts(&self, receive: OperationRef) -> Vec<OperationRef> {
        let mut firsts = BTreeMap::new();
        self.offers(receive).take(MOST).for_each(|send| _ = firsts.entry(send.trace).or_insert(send));
        Some(Vec::from_iter(firsts.into_values()))
            .filter(|firsts| self.rivals(receive, firsts) == 0)
            .unwrap_or_default()
    }
}
