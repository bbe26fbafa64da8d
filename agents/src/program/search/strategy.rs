//! Decides whether a new input or another schedule is tried next.

use vali_exec::Invocation;

use super::analyzer::{Analyzer, Needs};
use super::critic::Input;
use super::input_mutator::Writer;
use super::schedule_queue::{Aim, Recipe, ScheduleQueue};

/// After so many runs that gained nothing, coverage has stopped growing.
pub const PLATEAU: usize = 12;
/// After so many, a program with no competing messages has nothing left to look for.
const HOPELESS: usize = 200;
/// With nothing left uncovered, so many more runs look for a race: equal messages can cover every order.
const LAST_CHECKS: usize = 2 * PLATEAU;

const COVERING: &[Aim] = &[Aim::Element];
const EXPLORING: &[Aim] = &[Aim::Frontier, Aim::Starve];
const RACING: &[Aim] = &[Aim::Race, Aim::Frontier];

pub enum Move {
    Input(Invocation),
    Schedule(Recipe),
}

/// Where the search stands.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub analyzer: &'a Analyzer<'a>,
    pub inputs: &'a [Input],
    pub parents: &'a [usize],
    pub needs: &'a Needs,
    pub runs: usize,
    pub since_gain: usize,
    pub has_competition: bool,
}

impl Turn<'_> {
    /// `None` if nothing is worth trying.
    pub fn choose(&self, writer: &mut Writer, agenda: &mut ScheduleQueue) -> Option<Move> {
        let is_done = match self.has_competition {
            true => self.needs.nothing && self.since_gain >= LAST_CHECKS,
            false => self.needs.nothing || self.since_gain > HOPELESS,
        };
        if is_done {
            return None;
        }
        // What each turn prefers; `None` is a new input. A turn with nothing to do gets a new input too.
        let turns: &[Option<&[Aim]>] = match self.since_gain < PLATEAU && !self.needs.nothing {
            true => &[
                None,
                Some(COVERING),
                Some(COVERING),
                None,
                Some(COVERING),
                Some(EXPLORING),
                None,
                Some(COVERING),
                Some(RACING),
            ],
            false => {
                &[None, Some(COVERING), Some(RACING), None, Some(RACING), None, Some(EXPLORING), Some(RACING)]
            }
        };
        let turn = turns[self.runs % turns.len()];
        // Equal messages rarely change a result, so those orders wait for every fourth round.
        let only_differing = turn == Some(RACING) && !(self.runs / turns.len()).is_multiple_of(4);
        let mut schedule = |aims: &[Aim], only_differing| {
            agenda
                .next(aims, only_differing, self.analyzer, |input| self.inputs[input].weight)
                .map(Move::Schedule)
        };
        let inputs = Vec::from_iter(self.inputs.iter().map(|input| &input.invocation));
        turn.and_then(|aims| schedule(aims, only_differing))
            .or_else(|| writer.write(&inputs, self.parents, self.needs).map(Move::Input))
            .or_else(|| schedule(COVERING, false))
            .or_else(|| schedule(&[EXPLORING, RACING].concat(), false))
    }

    /// The moves that follow `latest` if no run shows anything new, as most don't.
    pub fn forecast(
        mut self,
        latest: &Move,
        mut writer: Writer,
        mut agenda: ScheduleQueue,
    ) -> impl Iterator<Item = Move> {
        let mut was_input = matches!(latest, Move::Input(_));
        std::iter::from_fn(move || {
            if was_input {
                writer.learn(false);
            }
            (self.runs, self.since_gain) = (self.runs + 1, self.since_gain + 1);
            self.choose(&mut writer, &mut agenda).inspect(|next| was_input = matches!(next, Move::Input(_)))
        })
    }
}
