//! One way to call a function: C++ that builds its arguments, with inputs for the values that the search turns.

mod calls;
mod choices;
mod fill;
mod lengths;
mod library;
mod observe;
mod release;
mod unmakeable;

use std::collections::{BTreeSet, HashMap, HashSet};

use vali_model::interface::{Callable, Interface, Named};

use super::infer::{Code, Path, Usage};
pub use calls::{Style, instances, styles};
pub use fill::is_number;
use lengths::Upper;
pub use unmakeable::{Obstacle, UnmakeableParameter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Length,
    Peer,
    /// The length of the buffers whose need is not known.
    UnknownCapacity,
    /// The values in a buffer.
    Data,
    /// Whether a pointer is null.
    Presence,
    Other,
}

#[derive(Clone, Debug)]
pub struct InputParameter {
    /// What it sets, such as `n` or `x[i]`.
    pub name: String,
    pub ty: String,
    /// C++ expressions. The first is the likeliest to be valid.
    pub candidates: Vec<String>,
    /// How many of them the search tries.
    pub searched_count: usize,
    pub purpose: Purpose,
    /// The lines of the conditions that it decides.
    pub decided_lines: BTreeSet<u32>,
    /// It sets every element of an array, in a loop, rather than a single value.
    pub is_element: bool,
}

impl InputParameter {
    /// Whether the candidate at `choice` gives each rank a value of its own.
    pub fn differs_by_rank(&self, choice: usize) -> bool {
        super::cxx::mentions(&self.candidates[choice], "rank")
    }
}

/// The lengths for tests in which threads must overlap, after a knob's searched choices.
pub const LARGE_LENGTHS: [&str; 3] = ["100000", "400", "40"];

/// The statement that takes in what is printed, and the observation of it.
pub const CAPTURE: &str = "vali::Output output;";
pub const PRINTED: &str = "output.text()";

/// For each knob, the position of a choice.
pub type ChoiceVector = Vec<usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Bool,
    /// A signed one.
    Integer,
    Real,
    /// Any other number, or many.
    Numbers,
    Text,
}

/// Something that the call may change.
#[derive(Clone, Debug)]
pub struct Observation {
    pub expression: String,
    pub kind: ValueKind,
}

#[derive(Clone)]
pub struct Plan {
    /// The template's argument, if it has one.
    pub template_argument: Option<String>,
    pub style: Style,
    pub inputs: Vec<InputParameter>,
    /// Statements, in which a knob stands as its number between [`KNOB`] marks.
    pub setup: Vec<String>,
    pub call: String,
    /// The declaration that takes the call's result, up to its initializer.
    pub result: Option<String>,
    pub observations: Vec<Observation>,
    /// Statements for after the assertions.
    pub teardown: Vec<String>,
    /// It is given, or can hand back, a request or another handle of MPI's.
    pub shares_handles: bool,
    /// An argument, or a field of one, holds the number of the calling rank.
    pub is_given_rank: bool,
    pub usage: std::sync::Arc<Usage>,
}

const KNOB: char = '\u{1}';

impl Plan {
    /// `text` with each knob replaced.
    pub fn with_inputs(text: &str, value: &dyn Fn(usize) -> String) -> String {
        let part = |(index, part): (usize, &str)| match part.parse() {
            Ok(knob) if index % 2 == 1 => value(knob),
            _ => part.into(),
        };
        text.split(KNOB).enumerate().map(part).collect()
    }

    /// The call, as a statement.
    pub fn call_statement(&self) -> String {
        self.result
            .as_ref()
            .map_or_else(|| format!("{};", self.call), |result| format!("{result} = {};", self.call))
    }

    pub fn has_mpi(&self) -> bool {
        self.usage.has_mpi()
    }

    /// Whether the function takes indices or offsets from an array.
    pub fn has_index_array(&self) -> bool {
        use super::infer::Role;
        let is_index = |role: &Role| matches!(role, Role::Index | Role::Start);
        self.usage.facts.iter().any(|(path, fact)| path.contains("[]") && fact.roles.iter().any(is_index))
    }

    /// The position of `choice` among those of a knob, which gains it if it is new.
    pub fn add_candidate(&mut self, knob: usize, choice: &str) -> usize {
        let choices = &mut self.inputs[knob].candidates;
        choices.iter().position(|own| own == choice).unwrap_or_else(|| {
            choices.push(choice.into());
            choices.len() - 1
        })
    }
}

/// A function of the file under test.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub callable: &'a Callable,
    pub interface: &'a Interface,
    pub code: &'a Code<'a>,
    /// Whether a test can name a function or a global of the file.
    pub can_name: &'a (dyn Fn(&str) -> bool + Sync),
}

/// A plan in the making.
struct Draft<'a> {
    subject: Subject<'a>,
    usage: &'a Usage,
    style: Style,
    /// The template's arguments.
    arguments: &'a [Named],
    inputs: Vec<InputParameter>,
    /// Statements that set single values, which come before those that need them as lengths.
    scalars: Vec<String>,
    buffers: Vec<String>,
    taken: HashSet<String>,
    /// The expression for each single value that the test sets.
    names: HashMap<Path, String>,
    /// For each integer in a buffer, how large it gets.
    uppers: HashMap<Path, Upper>,
    /// The elements of the buffers that the test makes, with the length of those that have a fixed one.
    lengths: HashMap<Path, Option<u64>>,
    /// The loops around what is being set.
    loops: Vec<Path>,
    observations: Vec<Observation>,
    teardown: Vec<String>,
    has_storage: bool,
    shares_handles: bool,
}

impl Draft<'_> {
    /// A variable's name that nothing else has.
    fn fresh(&mut self, wanted: &str) -> String {
        let word = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let mut name: String = wanted.replace("->", "_").chars().map(word).collect();
        name = name.replace("__", "_");
        name = Some(name.trim_matches('_')).filter(|name| !name.is_empty()).unwrap_or("argument").into();
        while super::cxx::is_keyword(&name) || !self.taken.insert(name.clone()) {
            name += "_";
        }
        name
    }

    /// Gives what stands for it in statements.
    fn knob(
        &mut self,
        name: &str,
        ty: &str,
        mut choices: Vec<String>,
        purpose: Purpose,
        path: &str,
    ) -> String {
        let mut seen = HashSet::new();
        choices.retain(|choice| seen.insert(choice.clone()));
        let searched_count = choices.len();
        if purpose == Purpose::Length {
            choices.extend(LARGE_LENGTHS.map(String::from));
        }
        let decides = self.usage.fact(path).decides.clone();
        self.inputs.push(InputParameter {
            name: name.into(),
            ty: ty.into(),
            candidates: choices,
            searched_count,
            purpose,
            decided_lines: decides,
            is_element: !self.loops.is_empty(),
        });
        format!("{KNOB}{}{KNOB}", self.inputs.len() - 1)
    }

    /// Adds a statement that sets a single value, unless it is in a loop.
    fn early(&mut self, statement: String) {
        if self.loops.is_empty() { self.scalars.push(statement) } else { self.late(statement) }
    }

    fn late(&mut self, statement: String) {
        self.buffers.push("  ".repeat(self.loops.len()) + &statement);
    }
}
