//! Decides whether the next run has a new input or another schedule of a known input.

use vali_exec::Invocation;

use super::analyzer::Needs;
use super::corpus::Input;
use super::input_mutator::InputMutator;
use crate::engine::goals::Goals;
use crate::engine::schedules::{AimedQueue, ForcedRun, Purpose};

/// After this many runs in a row that gained nothing, coverage is taken to have stopped growing.
pub const PLATEAU: usize = 12;
/// After more than this many such runs, the search ends if no wildcard has had several messages to choose
/// from.
const MAX_RUNS_WITHOUT_GAIN: usize = 200;
/// With nothing left uncovered, this many more runs look for a race. Messages with equal contents can
/// cover every arrival order without showing one.
const RUNS_FOR_RACES: usize = 2 * PLATEAU;

/// The kind of run that the search would like to make.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Mutate,
    Cover,
    Explore,
    Race,
}

impl Turn {
    /// The purposes of the schedules that suit this turn.
    fn purposes(self) -> &'static [Purpose] {
        match self {
            Turn::Mutate => &[],
            Turn::Cover => &[Purpose::Cover],
            Turn::Explore => &[Purpose::Explore, Purpose::Starve],
            Turn::Race => &[Purpose::Race, Purpose::Explore],
        }
    }
}

/// The cycle of turns while coverage grows.
const WHILE_GROWING: &[Turn] = {
    use Turn::*;
    &[Mutate, Cover, Cover, Mutate, Cover, Explore, Mutate, Cover, Race]
};
/// The cycle of turns once coverage has stopped growing.
const ON_PLATEAU: &[Turn] = {
    use Turn::*;
    &[Mutate, Cover, Race, Mutate, Race, Mutate, Explore, Race]
};

pub enum Step {
    NewInput(Invocation),
    OtherSchedule(ForcedRun),
}

/// The state of the search that the choice of a step depends on.
#[derive(Clone, Copy)]
pub struct Strategy<'a> {
    pub goals: &'a Goals<'a>,
    pub inputs: &'a [Input],
    /// The positions of the inputs that are worth changing.
    pub parents: &'a [usize],
    pub needs: &'a Needs,
    pub runs: usize,
    pub runs_since_gain: usize,
    pub has_competing_messages: bool,
}

impl Strategy<'_> {
    fn is_done(&self) -> bool {
        if self.has_competing_messages {
            self.needs.is_all_covered && self.runs_since_gain >= RUNS_FOR_RACES
        } else {
            self.needs.is_all_covered || self.runs_since_gain > MAX_RUNS_WITHOUT_GAIN
        }
    }

    /// The next step, or `None` if nothing is worth trying.
    pub fn choose(&self, mutator: &mut InputMutator, schedules: &mut AimedQueue) -> Option<Step> {
        if self.is_done() {
            return None;
        }
        let is_growing = self.runs_since_gain < PLATEAU && !self.needs.is_all_covered;
        let cycle = if is_growing { WHILE_GROWING } else { ON_PLATEAU };
        let turn = cycle[self.runs % cycle.len()];
        // Messages with equal contents rarely change a result, so their orders are tried in every fourth cycle only.
        let needs_different_messages = turn == Turn::Race && !(self.runs / cycle.len()).is_multiple_of(4);
        let mut schedule_for = |purposes: &[Purpose], needs_different_messages: bool| {
            let priority = |input: usize| self.inputs[input].covered_count;
            schedules.pop(purposes, needs_different_messages, self.goals, priority).map(Step::OtherSchedule)
        };
        let invocations: Vec<&Invocation> = self.inputs.iter().map(|input| &input.invocation).collect();
        // A turn that has no schedule gets a new input. When the inputs run out, any schedule will do.
        schedule_for(turn.purposes(), needs_different_messages)
            .or_else(|| mutator.next_input(&invocations, self.parents, self.needs).map(Step::NewInput))
            .or_else(|| schedule_for(&[Purpose::Cover], false))
            .or_else(|| schedule_for(&[Purpose::Explore, Purpose::Starve, Purpose::Race], false))
    }

    /// The steps that follow `latest` if no run shows anything new, as most don't.
    pub fn forecast(
        mut self,
        latest: &Step,
        mut mutator: InputMutator,
        mut schedules: AimedQueue,
    ) -> impl Iterator<Item = Step> {
        let mut was_new_input = matches!(latest, Step::NewInput(_));
        std::iter::from_fn(move || {
            if was_new_input {
                mutator.learn(false);
            }
            self.runs += 1;
            self.runs_since_gain += 1;
            let step = self.choose(&mut mutator, &mut schedules)?;
            was_new_input = matches!(step, Step::NewInput(_));
            Some(step)
        })
    }
}
