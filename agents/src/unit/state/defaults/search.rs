//! Tries other defaults for the options of the guards that no run has passed. Each trial adds one change to a run that
//! has reached the guard, so lines that need several changes are reached one change after another.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::arrays::{EMPTY, FILLED};
use super::guards::Guard;
use super::sites::UnitDefaults;

/// How many trials one guard gets.
const MAX_TRIALS_PER_GUARD: usize = 12;
/// An option is given up after so many trials in a row that have covered nothing new.
const MAX_VAIN_TRIALS: usize = 8;

/// An option that a run gives another value than its default.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChangedDefault {
    pub name: String,
    pub default: String,
    pub value: String,
    /// The position of `value` among the option's other values, from 1 on.
    position: usize,
}

impl ChangedDefault {
    /// The value of `VALI_STATE_DEFAULTS`, which `agents/recorder/defaults.h` reads.
    pub fn variable(changes: &[ChangedDefault]) -> String {
        changes
            .iter()
            .map(|change| format!(";{} {}={}", change.name, change.default, change.position))
            .collect()
    }
}

/// The lines that one run has covered, by the number of their function.
pub type CoveredLines = BTreeMap<usize, BTreeSet<u32>>;

pub struct DefaultSearch<'a> {
    /// Each guard has the count of its trials so far.
    guards: Vec<(&'a Guard, usize)>,
    defaults: &'a UnitDefaults,
    /// The runs that are kept, each with the changes that it has.
    runs: Vec<(CoveredLines, Vec<ChangedDefault>)>,
    covered: CoveredLines,
    /// The position of a run and a change that has been tried on it.
    tried: HashSet<(usize, ChangedDefault)>,
    /// The position of a run and the name of an option that has had no effect in it, as when its command line overrides
    /// the option.
    idle: HashSet<(usize, String)>,
    /// The guard of the latest trial.
    latest_guard: Option<&'a Guard>,
    /// For each option's name, how many of its trials have covered nothing new since one last did.
    vain_trials: HashMap<String, usize>,
}

/// How many of a function's `lines` are covered.
fn count_covered(covered: &CoveredLines, function: usize, lines: &BTreeSet<u32>) -> usize {
    covered.get(&function).map_or(0, |covered| covered.intersection(lines).count())
}

impl<'a> DefaultSearch<'a> {
    pub fn new(guards: &'a [Guard], defaults: &'a UnitDefaults) -> DefaultSearch<'a> {
        DefaultSearch {
            guards: guards.iter().map(|guard| (guard, 0)).collect(),
            defaults,
            runs: Vec::new(),
            covered: CoveredLines::new(),
            tried: HashSet::new(),
            idle: HashSet::new(),
            latest_guard: None,
            vain_trials: HashMap::new(),
        }
    }

    /// Notes that the trial of `changes` on the run `base` is not kept. `is_idle` says that it went exactly as that run.
    pub fn discard(&mut self, base: usize, changes: &[ChangedDefault], is_idle: bool) {
        let Some(ChangedDefault { name, position, .. }) = changes.last() else { return };
        *self.vain_trials.entry(name.clone()).or_default() += 1;
        // The first value is only one more than the default, which a limit may well not notice.
        self.idle.extend((is_idle && *position > 1).then(|| (base, name.clone())));
    }

    /// The `changes` of the latest trial, which has failed, with values for the empty arrays that its function names. It is
    /// `None` if there are no such arrays.
    pub fn with_filled_arrays(&self, changes: &[ChangedDefault]) -> Option<Vec<ChangedDefault>> {
        let names = self.defaults.empty_arrays.intersection(&self.latest_guard?.function_names);
        let filled = names.map(|name| ChangedDefault {
            name: name.clone(),
            default: EMPTY.into(),
            value: FILLED.into(),
            position: 1,
        });
        let filled = Vec::from_iter(filled.filter(|change| !changes.contains(change)));
        (!filled.is_empty()).then(|| [changes, &filled].concat())
    }

    /// Whether a run has covered a line that no kept run has.
    pub fn is_new(&self, covered: &CoveredLines) -> bool {
        covered.iter().any(|(function, lines)| count_covered(&self.covered, *function, lines) < lines.len())
    }

    /// Keeps a run. Its position is the count of the runs that were kept before.
    pub fn keep(&mut self, covered: CoveredLines, changes: Vec<ChangedDefault>) {
        for (function, lines) in &covered {
            self.covered.entry(*function).or_default().extend(lines);
        }
        self.vain_trials.retain(|name, _| changes.iter().all(|change| change.name != *name));
        self.runs.push((covered, changes));
    }

    /// The positions of the runs to build on for `guard`. There are none if it has been passed or has not been reached.
    /// The run that comes closest may set the option on its command line, so the first run is tried too.
    fn bases_for(&self, guard: &Guard) -> Vec<usize> {
        if count_covered(&self.covered, guard.function, &guard.lines) > 0 {
            return Vec::new();
        }
        if guard.outer_lines.is_empty() {
            return vec![0];
        }
        let reach =
            |position: &usize| count_covered(&self.runs[*position].0, guard.function, &guard.outer_lines);
        let closest = (0..self.runs.len()).rev().max_by_key(reach).filter(|position| reach(position) > 0);
        closest.map(|closest| vec![closest, 0]).unwrap_or_default()
    }

    /// The changes that may open `guard`. The values in its condition come first, and then the first value of
    /// each option.
    fn changes_for(&self, guard: &Guard) -> Vec<ChangedDefault> {
        let mut changes = Vec::new();
        let is_option = |name: &&String| {
            !self.defaults.computed_names.contains(*name)
                && self.vain_trials.get(*name).is_none_or(|count| *count < MAX_VAIN_TRIALS)
        };
        for name in guard.names.iter().filter(is_option) {
            let options = self.defaults.values.range((name.clone(), String::new())..);
            for ((_, default), values) in options.take_while(|((other, _), _)| other == name) {
                changes.extend(values.iter().zip(1..).map(|(value, position)| ChangedDefault {
                    name: name.clone(),
                    default: default.clone(),
                    value: value.clone(),
                    position,
                }));
            }
        }
        let is_compared = |change: &ChangedDefault| {
            change.value.parse().is_ok_and(|value: i64| guard.numbers.contains(&value))
        };
        changes.sort_by_key(|change| (!is_compared(change), change.position));
        changes
    }

    /// The next run to try: the position of a kept run, and all the changes that its copy gets.
    pub fn next_trial(&mut self) -> Option<(usize, Vec<ChangedDefault>)> {
        let mut open = Vec::from_iter(
            self.guards.iter().enumerate().filter(|(_, (_, trials))| *trials < MAX_TRIALS_PER_GUARD),
        );
        // A guard with twice as many lines gets about twice as many trials.
        open.sort_by_key(|(_, (guard, trials))| {
            Reverse(MAX_TRIALS_PER_GUARD * guard.lines.len() / (trials + 1))
        });
        let (position, base, change) = open.into_iter().find_map(|(position, (guard, _))| {
            let bases = self.bases_for(guard);
            let changes = if bases.is_empty() { Vec::new() } else { self.changes_for(guard) };
            let mut trials =
                changes.into_iter().flat_map(|change| bases.iter().map(move |base| (*base, change.clone())));
            let (base, change) = trials.find(|trial| {
                let (base, change) = trial;
                !self.runs[*base].1.contains(change)
                    && !self.tried.contains(trial)
                    && !self.idle.contains(&(*base, change.name.clone()))
            })?;
            Some((position, base, change))
        })?;
        self.guards[position].1 += 1;
        self.latest_guard = Some(self.guards[position].0);
        self.tried.insert((base, change.clone()));
        let mut changes = self.runs[base].1.clone();
        changes.retain(|earlier| (&earlier.name, &earlier.default) != (&change.name, &change.default));
        changes.push(change);
        Some((base, changes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_option_is_changed_on_top_of_the_one_that_leads_to_the_call() {
        let guard = |lines: &[u32], outer_lines: &[u32], names: &[&str]| Guard {
            lines: lines.iter().copied().collect(),
            outer_lines: outer_lines.iter().copied().collect(),
            names: names.iter().map(|name| name.to_string()).collect(),
            ..Guard::default()
        };
        let guards = [guard(&[2], &[1, 2, 3], &["calls", "steps"]), guard(&[1, 2, 3], &[], &["wanted"])];
        let option = |name: &str| ((name.to_owned(), "0".to_owned()), vec!["1".into(), "2".into()]);
        let defaults = UnitDefaults {
            values: ["calls", "steps", "wanted"].map(option).into(),
            computed_names: ["calls".into()].into(),
            ..UnitDefaults::default()
        };
        let mut search = DefaultSearch::new(&guards, &defaults);
        search.keep(CoveredLines::new(), Vec::new());

        // The function runs if `wanted` is set, and its line 2 needs two steps.
        let mut trials = Vec::new();
        while let Some((_, changes)) = search.next_trial() {
            let variable = ChangedDefault::variable(&changes);
            let mut lines = if variable.contains("steps 0=2") { vec![1, 2, 3] } else { vec![1, 3] };
            lines.retain(|_| variable.contains("wanted"));
            let covered = CoveredLines::from([(0, lines.into_iter().collect())]);
            if search.is_new(&covered) {
                search.keep(covered, changes);
            }
            trials.push(variable);
        }
        assert_eq!(trials, [";wanted 0=1", ";wanted 0=1;steps 0=1", ";steps 0=1", ";wanted 0=1;steps 0=2"]);
    }
}
