//! The sends and receives of one class of ranks as a graph, and counting along its paths.

use std::collections::BTreeSet;

use vali_model::mpi::Flow;

use super::budget::{Attempt, Budget};
use super::classes::Class;
use super::machine::{Act, Completion, Envelope, Machine, Reply, StateId};
use super::scene::is_deferred;
use super::values::{Facts, Int, Span, Truth};
use super::{Map, Numbering};
use crate::{End, Side};

/// A count that changes more often than this at the top of a loop has no bound.
const MAX_CHANGES: u8 = 8;

/// A site with one envelope.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Usage {
    pub side: Side,
    pub end: End,
    pub envelope: Envelope,
    /// It is a receive that has its message when it returns.
    pub blocks: bool,
    /// Its iterations are counted at other calls.
    pub is_deferred: bool,
    /// It takes an iteration, since its peer is not `MPI_PROC_NULL`.
    pub counts: Truth,
}

pub struct Step {
    pub state: StateId,
    next: Vec<usize>,
    pub usages: Vec<usize>,
    /// It is a collective that no rank leaves before all have come.
    pub meets: Truth,
}

pub struct Script {
    pub class: Class,
    pub usages: Numbering<Usage>,
    /// From the start on, so that only steps that close a loop go back.
    pub steps: Vec<Step>,
}

/// For each iteration, a count from before it; `None` where there is no such iteration. The last entry
/// stands for all later iterations too.
pub type Tallies = Vec<Option<Span>>;

pub fn absorb(all: &mut Tallies, new: &Tallies) {
    all.resize(new.len(), None);
    all.iter_mut().zip(new).for_each(|(all, new)| *all = all.iter().chain(new).copied().reduce(Span::hull));
}

impl Script {
    pub fn new(machine: &mut Machine, budget: &mut Budget) -> Attempt<Script> {
        let (mut successors, mut order) = (Map::<StateId, Vec<StateId>>::default(), Vec::new());
        let mut stack = vec![(Machine::START, 0)];
        while let Some((state, taken)) = stack.pop() {
            if taken == 0 {
                successors.insert(state, machine.after(state, &Reply::default(), budget)?);
            }
            match successors[&state].get(taken) {
                Some(next) => stack.extend(
                    [(state, taken + 1)]
                        .into_iter()
                        .chain((!successors.contains_key(next)).then_some((*next, 0))),
                ),
                None => order.push(state),
            }
        }
        order.reverse();
        let places = Map::from_iter(order.iter().copied().zip(0..));
        let mut script = Script { class: machine.class, usages: Numbering::default(), steps: Vec::new() };
        for state in order {
            let next = successors[&state].iter().map(|next| places[next]).collect();
            script.add(machine, Step { state, next, usages: Vec::new(), meets: Truth::No });
        }
        Ok(script)
    }

    fn add(&mut self, machine: &mut Machine, mut step: Step) {
        let scene = machine.slice.scene;
        for act in machine.acts(step.state) {
            let (side, site, envelope, blocks) = match act {
                Act::Send { site, envelope, .. } => (Side::Send, site, envelope, false),
                Act::Receive { site, envelope, completion } => {
                    (Side::Receive, site, envelope, completion == Completion::AtOnce)
                }
                Act::Meet { flow, comm, has_data, .. } => {
                    let is_sure = flow == Flow::All && has_data && comm.is_some_and(|comm| comm.is_whole);
                    step.meets = if is_sure { Truth::Yes } else { Truth::Maybe };
                    continue;
                }
                _ => continue,
            };
            let counts = !envelope.peer.equals(Int::of(scene.mpi.proc_null), &Facts::default());
            let is_deferred = site.call.get(scene.program).mpi_function().is_some_and(is_deferred);
            let usage = Usage {
                side,
                end: End { site, rank: self.class.owner },
                envelope,
                blocks,
                is_deferred,
                counts,
            };
            step.usages.push(self.usages.insert_full(usage).0);
        }
        self.steps.push(step);
    }

    /// The usage of `site` that a step has.
    pub fn usage_at(&self, step: &Step, site: (Side, End)) -> Option<usize> {
        step.usages.iter().copied().find(|usage| (self.usages[*usage].side, self.usages[*usage].end) == site)
    }

    /// For each step of `site`, the sum of `weight` over the steps before it, at each of `iterations`.
    pub fn tally(
        &self,
        site: (Side, End),
        iterations: usize,
        weight: impl Fn(&Step) -> Span,
        budget: &mut Budget,
    ) -> Attempt<Map<usize, Tallies>> {
        let (mut found, mut starts) = (Map::<usize, Tallies>::default(), vec![(0, Span::ZERO)]);
        let mut sums = vec![None::<(Span, u8)>; self.steps.len()];
        budget.spend(sums.len() / 8)?;
        for iteration in 0..iterations {
            let (mut pending, mut touched) = (BTreeSet::new(), Vec::new());
            let mut arrivals = Vec::from_iter(starts.drain(..).map(|(to, sum)| (to, sum, false)));
            loop {
                budget.spend(1 + arrivals.len())?;
                for (to, new, goes_back) in arrivals.drain(..) {
                    let (sum, changes) = match sums[to] {
                        Some((old, changes)) if old.hull(new) == old => (old, changes),
                        Some((old, MAX_CHANGES)) if goes_back => (old.widened(new), MAX_CHANGES),
                        Some((old, changes)) => (old.hull(new), changes + u8::from(goes_back)),
                        None => (new, 0),
                    };
                    touched.extend(sums[to].is_none().then_some(to));
                    pending.extend((sums[to].replace((sum, changes)) != Some((sum, changes))).then_some(to));
                }
                let Some((at, (sum, _))) = pending.pop_first().and_then(|at| Some((at, sums[at]?))) else {
                    break;
                };
                let step = &self.steps[at];
                let counts = self.usage_at(step, site).map_or(Truth::No, |usage| self.usages[usage].counts);
                let onward = step.next.iter().map(|to| (*to, sum.plus(weight(step))));
                if counts != Truth::No {
                    found.entry(at).or_insert_with(|| vec![None; iterations])[iteration] = Some(sum);
                    starts.extend(onward.clone());
                }
                if counts != Truth::Yes || iteration + 1 == iterations {
                    arrivals.extend(onward.map(|(to, sum)| (to, sum, to <= at)));
                }
            }
            touched.into_iter().for_each(|at| sums[at] = None);
        }
        Ok(found)
    }

    /// The same for each usage.
    pub fn by_usage(&self, site: (Side, End), steps: &Map<usize, Tallies>) -> Map<usize, Tallies> {
        let mut all = Map::<usize, Tallies>::default();
        for (at, tallies) in steps {
            self.usage_at(&self.steps[*at], site)
                .into_iter()
                .for_each(|usage| absorb(all.entry(usage).or_default(), tallies));
        }
        all
    }
}
