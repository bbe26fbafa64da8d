//! The calls and directives that patterns are about, and how a pattern names them.

use anyhow::{Error, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use vali_model::Directive;
use vali_model::mpi::Role;

use crate::file_outlines::{Site, Unit};
use crate::mpi_call::MpiCall;
use crate::outline::{Action, Call};

#[derive(Clone, Copy)]
pub enum Construct<'a> {
    Call(Call<'a>),
    Directive(&'a Directive),
}

impl<'a> Construct<'a> {
    pub fn at(unit: &'a Unit<'a>, site: Site) -> Option<Construct<'a>> {
        let outline = &unit.outlines[site.function];
        match &outline.steps[site.step].action {
            Action::Call(call) => Some(Construct::Call(*call)),
            Action::Enter => outline.directive(outline.steps[site.step].scope).map(Construct::Directive),
            _ => None,
        }
    }

    pub fn all(unit: &'a Unit<'a>) -> impl Iterator<Item = (Site, Construct<'a>)> {
        let sites = (0..unit.outlines.len()).flat_map(|function| unit.sites(function));
        sites.filter_map(|site| Some((site, Construct::at(unit, site)?)))
    }

    pub fn name(self) -> String {
        match self {
            Construct::Call(call) => call.callee.name.clone(),
            Construct::Directive(directive) => format!("omp {}", directive.name),
        }
    }
}

/// A function's name, which may end in `*`; a class of MPI calls; or `omp` and words of a directive's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Selector(String);

type Class = (&'static str, fn(MpiCall) -> bool);

const CLASSES: [Class; 5] = [
    ("mpi send", |call| call.function.sends()),
    ("mpi receive", |call| call.function.receives()),
    ("mpi probe", |call| call.get(Role::Source).is_some() && !call.function.receives()),
    ("mpi collective", |call| call.involves_all()),
    ("mpi nonblocking", |call| call.is_nonblocking()),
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
                    self.0.strip_suffix('*').map_or(*name == self.0, |start| name.starts_with(start))
                }
            },
            _ => false,
        }
    }
}
