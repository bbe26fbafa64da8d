//! What the parts of the planner hand to each other: plans for inputs, and feedback from their runs.

use std::rc::Rc;
use std::time::Duration;

use vali_exec::Invocation;
use vali_runtime_shim::observations::Observation;

use crate::program::search::inputs::{Edit, Field, InputSpace};
use crate::program::search::vocabulary::Mentions;

/// An input that has run, and from which others are made.
pub struct Parent {
    pub invocation: Invocation,
    /// The decks that its run has opened, by their paths.
    pub files: Vec<String>,
    pub has_passed: bool,
    pub elapsed: Duration,
    /// How many probes its first rank has passed, as a measure of the code that it runs.
    pub probes: usize,
}

/// Why an input is run.
#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// It is the user's invocation, as given or with other ranks or threads.
    Given,
    /// It is the user's invocation with another rank count, and with these values changed to agree with that.
    Grid(Vec<Field>),
    /// It is the user's invocation with a copy of a deck that can't be changed where it is.
    Relocation,
    /// It is the user's invocation with a smaller number, which may make all later runs shorter.
    Speedup,
    /// It is malformed on purpose, to show what the program compares and converts. It becomes no case, and a
    /// crash on it is no finding.
    Probe,
    /// It is a probe that asks for the program's help.
    Help,
    /// It is the first use of an option, a word or a sample.
    FirstUse,
    /// It changes an input that the program refused or did not finish.
    Repair,
    Other,
}

impl Purpose {
    pub fn is_form_of_given(&self) -> bool {
        matches!(self, Purpose::Given | Purpose::Grid(_) | Purpose::Relocation)
    }

    pub fn is_probe(&self) -> bool {
        matches!(self, Purpose::Probe | Purpose::Help)
    }
}

#[derive(Clone)]
pub struct Plan {
    /// `None` stands for the *base*: the cheapest form of the user's invocation that has passed by then.
    pub parent: Option<Rc<Parent>>,
    pub edits: Vec<Edit>,
    pub purpose: Purpose,
}

impl Plan {
    pub fn on_base(edits: Vec<Edit>, purpose: Purpose) -> Plan {
        Plan { parent: None, edits, purpose }
    }

    pub fn on(parent: &Rc<Parent>, edits: Vec<Edit>, purpose: Purpose) -> Plan {
        Plan { parent: Some(Rc::clone(parent)), edits, purpose }
    }
}

/// A plan that has been carried out on its parent.
pub struct Planned {
    pub invocation: Invocation,
    pub parent: Rc<Parent>,
    pub edits: Vec<Edit>,
    pub purpose: Purpose,
    /// How long it will run if its edits cost nothing.
    pub usual_time: Duration,
}

impl Planned {
    /// Its edits, in a few words.
    pub fn describe(&self) -> String {
        self.edits.iter().map(InputSpace::describe).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunResult {
    Passed,
    /// The program ended with an error, or crashed.
    Failed,
    /// It reached a limit on time or memory, or hung.
    TooLong,
    /// It hit the confinement, or says nothing for another reason.
    Unusable,
}

/// What the run of an input has shown.
pub struct Feedback<'a> {
    /// The input's position in the corpus.
    pub input: usize,
    pub result: RunResult,
    pub elapsed: Duration,
    /// See [`Parent::probes`].
    pub probes: usize,
    /// How many branch outcomes it was the first to take or, if it passed, the first to pass with.
    pub new_branches: usize,
    /// Whether it is worth changing further, because it covered something new or may show a race.
    pub is_promising: bool,
    /// For a run that failed, the conditions of the branches that only it has taken.
    pub new_conditions: Vec<String>,
    pub observations: &'a [Observation],
    /// What rank 0 printed, and the standard error of all ranks.
    pub output: [&'a str; 2],
}

/// Something uncovered that a changed input may reach.
pub struct Aim {
    /// It stays the same when the aims are worked out again.
    pub id: String,
    /// The corpus positions of inputs that get as far as its condition.
    pub reached_by: Vec<usize>,
    /// What its condition mentions.
    pub condition: Mentions,
    /// What the places that set the condition's variables mention.
    pub set_by: Mentions,
    pub weight: f64,
}
