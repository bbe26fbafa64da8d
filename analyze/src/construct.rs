//! Constructs, which are the calls and OpenMP directives that patterns apply to, and the selectors by which
//! a pattern names them.

use anyhow::{Error, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use vali_model::Directive;
use vali_model::mpi::Role;

use crate::file_outlines::{FileOutlines, StepRef};
use crate::mpi_call::MpiCall;
use crate::outline::{Action, Call};

#[derive(Clone, Copy)]
pub enum Construct<'a> {
    Call(Call<'a>),
    Directive(&'a Directive),
}

impl<'a> Construct<'a> {
    /// The construct at a step, if the step is a call or the start of a directive.
    pub fn at(file: &'a FileOutlines<'a>, site: StepRef) -> Option<Construct<'a>> {
        let outline = &file.outlines[site.function];
        match &outline.steps[site.step].action {
            Action::Call(call) => Some(Construct::Call(*call)),
            Action::Enter => outline.directive(outline.steps[site.step].scope).map(Construct::Directive),
            _ => None,
        }
    }

    pub fn all(file: &'a FileOutlines<'a>) -> impl Iterator<Item = (StepRef, Construct<'a>)> {
        file.all_step_refs().filter_map(|site| Some((site, Construct::at(file, site)?)))
    }

    pub fn name(self) -> String {
        match self {
            Construct::Call(call) => call.callee.name.clone(),
            Construct::Directive(directive) => format!("omp {}", directive.name),
        }
    }
}

/// Names a set of constructs in one of three ways: a function's name, which may end in `*` (`halo_pack*`);
/// a class of MPI calls (`mpi send`); or `omp` and words that a directive's name must have (`omp for`).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Selector(String);

/// The name of a class of MPI calls, and the test of whether a call belongs to it.
type CallClass = (&'static str, fn(MpiCall) -> bool);

const CLASSES: [CallClass; 5] = [
    ("mpi send", |call| call.function.sends()),
    ("mpi receive", |call| call.function.receives()),
    ("mpi probe", |call| call.get(Role::Source).is_some() && !call.function.receives()),
    ("mpi collective", |call| call.needs_all_ranks()),
    ("mpi nonblocking", |call| call.function.is_nonblocking()),
];

impl TryFrom<String> for Selector {
    type Error = Error;

    fn try_from(text: String) -> Result<Selector> {
        let is_name = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
        match text.split_once(' ') {
            Some(("omp", words)) => {
                ensure!(words.split(' ').all(is_name), "`{text}` is not a directive's name")
            }
            _ if CLASSES.iter().any(|(name, _)| *name == text) => {}
            _ if is_name(text.strip_suffix('*').unwrap_or(&text)) => {}
            _ => bail!(
                "`{text}` is not a construct: give a function's name, `omp` and a directive's, or one of: {}",
                CLASSES.map(|(name, _)| name).join(", ")
            ),
        }
        Ok(Selector(text))
    }
}

impl Selector {
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn selects(&self, construct: Construct) -> bool {
        match (construct, self.0.strip_prefix("omp ")) {
            (Construct::Directive(directive), Some(words)) => words.split(' ').all(|word| directive.is(word)),
            (Construct::Call(call), None) => match CLASSES.iter().find(|(name, _)| *name == self.0) {
                Some((_, is_member)) => MpiCall::of(call).is_some_and(is_member),
                None => {
                    let name = &call.callee.name;
                    self.0.strip_suffix('*').map_or(*name == self.0, |prefix| name.starts_with(prefix))
                }
            },
            _ => false,
        }
    }
}
