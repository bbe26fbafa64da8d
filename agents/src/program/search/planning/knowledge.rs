//! What the planner knows by now: the vocabulary, the inputs that are worth changing, and how edits have fared.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::grid::ProcessGrid;
use super::plan::{Feedback, Parent, RunResult};
use super::values::CostBounds;
use crate::program::search::inputs::{InputSpace, Key, Setting, Source};
use crate::program::search::vocabulary::Lexicon;

/// How the edits of one term have fared.
#[derive(Clone, Default)]
pub struct Record {
    pub tries: u32,
    pub passes: u32,
    pub gains: u32,
    /// How often a run with it was too long.
    pub overruns: u32,
    /// Values with which a run has gained coverage or, for want of those, has passed.
    pub accepted: Vec<Vec<String>>,
}

impl Record {
    /// Counts a run in which the term was edited.
    pub fn count(&mut self, feedback: &Feedback) {
        self.tries += 1;
        self.passes += u32::from(feedback.result == RunResult::Passed);
        self.gains += u32::from(feedback.is_promising && feedback.new_branches > 0);
    }
}

/// An input that has covered something new.
pub struct Promising {
    pub parent: Rc<Parent>,
    /// How many branch outcomes were new.
    pub gain: usize,
    /// How many inputs have been made from it.
    pub children: u32,
    /// How many of those had other ranks or threads.
    pub rescalings: u32,
}

pub struct Knowledge {
    pub space: InputSpace,
    pub lexicon: Lexicon,
    pub records: HashMap<Key, Record>,
    pub bounds: CostBounds,
    pub grid: ProcessGrid,
    /// The cheapest form of the user's invocation that has passed, or that invocation if none has.
    pub base: Rc<Parent>,
    /// By their positions in the corpus.
    pub promising: BTreeMap<usize, Promising>,
    /// Whether plans may depend on measured times. They don't if the same seed must give the same cases.
    pub uses_times: bool,
}

impl Knowledge {
    pub fn settings(&self, parent: &Parent) -> Vec<Setting> {
        self.space.settings(&parent.invocation, &parent.files)
    }

    /// Whether the run of `parent` reads the place where this key would stand.
    pub fn reads(&self, parent: &Parent, key: &Key) -> bool {
        match &key.source {
            Source::File(path) => parent.files.contains(path),
            Source::Stdin => !parent.invocation.stdin.is_empty(),
            Source::Arguments | Source::Environment => true,
        }
    }

    /// What a run of `parent` costs, in no particular unit.
    pub fn cost(&self, parent: &Parent) -> f64 {
        if self.uses_times {
            parent.elapsed.as_secs_f64().max(0.001)
        } else {
            f64::from(parent.invocation.ranks)
        }
    }

    /// How likely an edit of this term is to be worth its run.
    pub fn weight(&self, key: &Key) -> f64 {
        let Some(Record { tries, passes, gains, overruns, .. }) = self.records.get(key) else { return 1.0 };
        let pass_rate = f64::from(1 + passes) / f64::from(1 + tries);
        pass_rate * f64::from(1 + gains).sqrt()
            / f64::from(1 + tries).sqrt()
            / f64::from(1 + overruns).powi(2)
    }
}
