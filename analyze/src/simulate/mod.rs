//! Plays a function's communication on a few ranks, as far as the code alone decides it.
//!
//! `trace` interprets it once for each rank, and `play` matches the operations. A fault of a message is
//! reported only if that call works with none of the rank counts, since many programs are meant for one.

mod match_messages;
mod operations;
mod trace;
mod value;

use std::collections::{BTreeMap, HashSet};

use vali_model::mpi::{self, Role};

use crate::facts::Fact;
use crate::file_outlines::{Site, Unit};
use crate::mpi_call::MpiCall;
use crate::rank_taint::Dependence;
use match_messages::Outcome;
use trace::Stage;

const SIZES: [i64; 4] = [2, 3, 4, 8];

/// A call, what goes wrong with it, and the call on the other side.
pub type Fault = (Site, Fact, Option<Site>);

#[derive(Default)]
pub struct Rehearsal {
    pub faults: Vec<Fault>,
    /// The sends and receives that worked with some number of ranks.
    pub passed: HashSet<Site>,
    /// For each function, the collectives that all ranks met in whenever it was played.
    pub met: HashSet<(usize, Site)>,
}

impl Rehearsal {
    pub fn new(unit: &Unit, dependence: &Dependence) -> Rehearsal {
        let (stage, mut all) = (Stage::new(unit, dependence), Rehearsal::default());
        let calling = |is: fn(MpiCall) -> bool| unit.first_where(|site| unit.mpi(site).is_some_and(is));
        let receives =
            calling(|call| call.get(Role::Source).is_some() && call.function.kind == mpi::Kind::Transfer);
        let sends = calling(|call| call.function.sends());
        let meets = calling(|call| call.involves_all());
        for function in 0..unit.outlines.len() {
            let is_main = unit.main() == Some(function);
            // A function that only sends, or that only some ranks call, has its other half elsewhere.
            let (sends, receives) = (sends[function].is_some(), receives[function].is_some());
            let is_whole = if is_main { sends || receives } else { sends && receives };
            let is_for_some =
                unit.callers[function].iter().any(|caller| dependence.rank_guard(unit, *caller).is_some());
            if (is_whole || (meets[function].is_some() && !sends && !receives)) && !is_for_some {
                let play = |size| {
                    match_messages::play(
                        &Vec::from_iter((0..size).map(|rank| stage.trace(function, rank, size))),
                        is_main,
                    )
                };
                all.add(function, SIZES.map(play));
            }
        }
        let passed = &all.passed;
        all.faults.retain(|(site, ..)| !passed.contains(site));
        all
    }

    fn add(&mut self, function: usize, outcomes: [Outcome; SIZES.len()]) {
        let (mut faults, mut strays) = (BTreeMap::new(), BTreeMap::<Site, usize>::new());
        let (mut met, mut missed) = (HashSet::new(), HashSet::new());
        for outcome in outcomes {
            outcome.just_outside.into_iter().for_each(|site| *strays.entry(site).or_default() += 1);
            self.passed.extend(outcome.passed);
            met.extend(outcome.met);
            missed.extend(outcome.missed);
            for (site, fact, other) in outcome.faults {
                faults.entry(site).or_insert((site, fact, other));
            }
        }
        let always = strays.into_iter().filter(|(_, count)| *count == SIZES.len());
        self.faults
            .extend(always.map(|(site, _)| (site, Fact::PeerOutOfRange, None)).chain(faults.into_values()));
        self.met.extend(met.difference(&missed).map(|site| (function, *site)));
    }
}
