//! What vali makes a run do where MPI would leave it open: which sender each wildcard receive takes, and how
//! each call such as `MPI_Test` or `MPI_Waitany` comes out. Both reach the runtime as text files, with a line
//! for each rank.

use std::collections::BTreeMap;

use vali_model::Rank;

use crate::trace::Trace;

/// For each rank, the sender that each of its wildcard receives and probes takes, in posting order.
/// `None`, like everything past the end, is left to MPI.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Schedule(BTreeMap<Rank, Vec<Option<Rank>>>);

impl Schedule {
    /// Makes the `choice`th wildcard of `rank`, counted from 0, take a message from `source`.
    pub fn force(&mut self, rank: Rank, choice: usize, source: Rank) {
        let choices = self.0.entry(rank).or_default();
        choices.resize(choices.len().max(choice + 1), None);
        choices[choice] = Some(source);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranks(&self) -> impl Iterator<Item = (Rank, &[Option<Rank>])> {
        self.0.iter().map(|(rank, choices)| (*rank, choices.as_slice()))
    }

    /// Whether `other` forces every wildcard that this schedule does, and to the same sender.
    pub fn is_part_of(&self, other: &Schedule) -> bool {
        self.0.iter().all(|(rank, choices)| {
            let others = other.0.get(rank).map_or(&[][..], Vec::as_slice);
            choices
                .iter()
                .enumerate()
                .all(|(index, choice)| choice.is_none() || others.get(index) == Some(choice))
        })
    }

    /// The contents of the file that [`crate::format::env::SCHEDULE`] names. The line `* 2` leaves its rank's
    /// first wildcard free, and has the second take a message from rank 2.
    pub fn for_shim(&self) -> String {
        let last = self.0.keys().next_back().map_or(0, |rank| rank.0);
        let word = |choice: &Option<Rank>| choice.map_or("* ".into(), |source| format!("{source} "));
        let line = |rank| self.0.get(&Rank(rank)).into_iter().flatten().map(word).collect::<String>() + "\n";
        (0..=last).map(line).collect()
    }
}

/// The contents of the file that [`crate::format::env::OUTCOMES`] names, with which a run repeats the
/// [`Trace::outcomes`] of `traces`.
pub fn outcomes_for_shim(traces: &[Trace]) -> String {
    let mut lines = Vec::new();
    for trace in traces {
        // A call that never returned has no outcome to repeat.
        let finished = trace.header.choices.saturating_sub(trace.header.blocked.into());
        let mut line = finished.max(trace.outcomes.latest()).to_string();
        for outcome in trace.outcomes.iter() {
            let words: Vec<_> = outcome.iter().map(u32::to_string).collect();
            line += &format!(" {}", words.join(","));
        }
        let rank = trace.rank.0 as usize;
        lines.resize(lines.len().max(rank + 1), "\n".into());
        lines[rank] = line + "\n";
    }
    lines.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_has_a_line_for_each_rank_and_a_star_for_each_free_wildcard() {
        let mut schedule = Schedule::default();
        schedule.force(Rank(1), 1, Rank(2));
        assert_eq!(schedule.for_shim(), "\n* 2 \n");
    }

    #[test]
    fn a_schedule_is_part_of_one_that_forces_more() {
        let mut shorter = Schedule::default();
        shorter.force(Rank(0), 1, Rank(2));
        let mut longer = shorter.clone();
        longer.force(Rank(0), 0, Rank(1));
        assert!(shorter.is_part_of(&longer) && !longer.is_part_of(&shorter));
    }
}
