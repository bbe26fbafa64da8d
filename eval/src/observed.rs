//! All that coverage needs of a job's MPI calls, in a size that doesn't grow with the length of its loops.
//!
//! It says what happened, and nothing of what is required, so it outlives changes to the rest of the program.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vali_elem::{End, Rounds, Side};
use vali_model::{DefId, Rank, UseId};
use vali_runtime_shim::trace::Action;

use crate::{Events, OperationRef};

/// `E` is how it names a site on a rank.
#[derive(Debug, Serialize, Deserialize)]
pub struct Observed<E = End> {
    pub(crate) sends: Vec<Posts<E>>,
    pub(crate) receives: Vec<Posts<E>>,
    /// With the sizes of their communicators.
    pub(crate) collectives: Vec<(E, u32)>,
    pub(crate) journeys: Vec<Journey<E>>,
    /// How many messages each rank sent that each other took.
    pub traffic: Vec<(Rank, Rank, u64)>,
    /// Completed receives whose send is not known for sure.
    pub unpaired: usize,
}

/// The executions of one site. Iterations past the view's horizon count as the one after it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Posts<E> {
    pub end: E,
    pub last: u32,
    /// The iterations at which a receive got data.
    pub filled: Vec<u32>,
}

/// What the traces tell of messages that differ only in their iterations.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Journey<E> {
    pub send: E,
    pub receive: E,
    pub def: Option<DefId>,
    /// Those in the receive's function that the messages of its batch reached.
    pub uses: BTreeSet<UseId>,
    /// The iterations of the send and the receive, within the view's horizon.
    pub rounds: Vec<(u32, u32)>,
}

impl<E> Journey<E> {
    pub fn rounds(&self) -> impl Iterator<Item = Rounds> {
        self.rounds.iter().map(|(send, receive)| Rounds::new(*send, *receive))
    }
}

impl<E> Observed<E> {
    pub fn paired(&self) -> u64 {
        self.traffic.iter().map(|(.., count)| count).sum()
    }

    /// The same under other names, if every end has one.
    pub(crate) fn renamed<N>(self, mut name: impl FnMut(E) -> Option<N>) -> Option<Observed<N>> {
        let mut posts = |all: Vec<Posts<E>>| {
            let own = |Posts { end, last, filled }| Some(Posts { end: name(end)?, last, filled });
            all.into_iter().map(own).collect::<Option<_>>()
        };
        let (sends, receives) = (posts(self.sends)?, posts(self.receives)?);
        let collectives = self
            .collectives
            .into_iter()
            .map(|(end, size)| Some((name(end)?, size)))
            .collect::<Option<_>>()?;
        let journey = |Journey { send, receive, def, uses, rounds }| {
            Some(Journey { send: name(send)?, receive: name(receive)?, def, uses, rounds })
        };
        let journeys = self.journeys.into_iter().map(journey).collect::<Option<_>>()?;
        Some(Observed {
            sends,
            receives,
            collectives,
            journeys,
            traffic: self.traffic,
            unpaired: self.unpaired,
        })
    }
}

/// Messages that are alike in the terms of their two traces.
struct Route {
    first: (OperationRef, OperationRef),
    count: u64,
    rounds: Vec<(u32, u32)>,
}

impl Observed {
    pub(crate) fn of(events: &Events) -> Observed {
        let job = events.job;
        let each =
            (0..job.traces.len()).into_par_iter().map(|trace| (posts(events, trace), routes(events, trace)));
        let mut sites = BTreeMap::<(Side, End), (u32, Vec<u32>)>::new();
        let (mut journeys, mut traffic) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, u64>::new());
        for (posts, routes) in each.collect::<Vec<_>>() {
            for (side, own) in posts {
                let (last, filled) = sites.entry((side, own.end)).or_default();
                *last = own.last.max(*last);
                filled.extend(own.filled);
            }
            for Route { first: (from, to), count, rounds } in routes {
                *traffic.entry((from.rank(job), to.rank(job))).or_default() += count;
                let (Some(send), Some(receive)) = (events.of(from), events.of(to)) else { continue };
                let Action::Send { def, .. } = from.form(job).action else { continue };
                let key = (send.end, receive.end, def, uses(events, to, receive.end));
                journeys.entry(key).or_default().extend(rounds);
            }
        }
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for ((side, end), (last, filled)) in sites {
            let all = if side == Side::Send { &mut sends } else { &mut receives };
            all.push(Posts { end, last, filled: distinct(filled) });
        }
        let journey = |((send, receive, def, uses), rounds)| Journey {
            send,
            receive,
            def,
            uses,
            rounds: distinct(rounds),
        };
        Observed {
            sends,
            receives,
            collectives: distinct(events.collectives.iter().copied().collect()),
            journeys: journeys.into_iter().map(journey).collect(),
            traffic: traffic.into_iter().map(|((from, to), count)| (from, to, count)).collect(),
            unpaired: events.pairing.unpaired,
        }
    }

    /// Every site that ran.
    pub(crate) fn ends(&self) -> impl Iterator<Item = End> {
        let collectives = self.collectives.iter().map(|(end, _)| *end);
        self.sends.iter().chain(&self.receives).map(|posts| posts.end).chain(collectives)
    }
}

fn distinct<T: Ord>(mut all: Vec<T>) -> Vec<T> {
    all.sort_unstable();
    all.dedup();
    all
}

fn posts(events: &Events, trace: usize) -> Vec<(Side, Posts<End>)> {
    let (operations, own, past) =
        (&events.job.traces[trace].operations, &events.ranks[trace], events.horizon + 1);
    let start = |(&(side, end), count): (&(Side, End), &u32)| {
        (side, Posts { end, last: past.min(*count), filled: Vec::new() })
    };
    let mut all = Vec::from_iter(own.ends.iter().zip(&own.counts).map(start));
    for index in operations.indices(|form| form.arrival().is_some_and(|arrival| arrival.has_data)) {
        let Some(end) = own.of_form[operations.form_id(index)] else { continue };
        let (filled, iteration) = (&mut all[end as usize].1.filled, own.iterations[index].min(past));
        if iteration != 0 && filled.last() != Some(&iteration) {
            filled.push(iteration);
        }
    }
    all
}

/// Of the messages that one rank took.
fn routes(events: &Events, trace: usize) -> Vec<Route> {
    let (job, mut routes, mut known) = (events.job, Vec::new(), HashMap::default());
    let operations = &job.traces[trace].operations;
    // A receive mostly goes the way of the last one of its form.
    let mut latest = vec![None; operations.forms().len()];
    for index in
        operations.indices(|form| form.receive().is_some_and(|own| !own.peeks && own.arrival.is_some()))
    {
        let to = OperationRef::new(trace, index);
        let Some(from) = events.pairing.partner(to) else { continue };
        let (form, sender) = (operations.form_id(index), from.trace as usize);
        let way =
            (job.traces[sender].operations.form_id(from.operation as usize), operations.use_list(index));
        let position = match latest[form] {
            Some((last, position)) if last == way => position,
            _ => *known.entry((form, way)).or_insert_with(|| {
                routes.push(Route { first: (from, to), count: 0, rounds: Vec::new() });
                routes.len() - 1
            }),
        };
        latest[form] = Some((way, position));
        routes[position].count += 1;
        let rounds =
            (events.ranks[sender].iterations[from.operation as usize], events.ranks[trace].iterations[index]);
        if rounds.0.max(rounds.1) <= events.horizon {
            routes[position].rounds.push(rounds);
        }
    }
    routes
}

fn uses(events: &Events, receive: OperationRef, end: End) -> BTreeSet<UseId> {
    let trace = &events.job.traces[receive.trace as usize];
    let numbers = trace.operations.uses(trace.operations.use_list(receive.operation as usize));
    let resolved = numbers.filter_map(|number| events.layouts.resolve(trace, number));
    resolved
        .filter(|(function, _)| *function == end.site.call.function)
        .map(|(_, used)| UseId(used))
        .collect()
}
