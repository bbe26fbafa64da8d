//! The entries of a pattern's `when` and `unless` lists, such as `in-loop` or `clause schedule dynamic`:
//! how such a condition is parsed, and whether it holds for a [construct](crate::construct).

use anyhow::{Error, Result, anyhow, ensure};
use serde::de::IntoDeserializer;
use serde::de::value::{Error as NameError, StrDeserializer};
use serde::{Deserialize, Serialize};
use vali_front::pragma;

use crate::construct::{Construct, Selector};
use crate::facts::{Fact, Facts};
use crate::file_outlines::{FileOutlines, StepRef};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Condition {
    /// The condition as the pattern's file spells it, for exports.
    text: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    /// The name of a fact, which a check must have recorded for the construct.
    Fact(Fact),
    /// `clause NAME`: the directive has that clause. `clause NAME WORD`: its argument also holds the word.
    Clause(String, Option<String>),
    /// `inside omp WORDS`: such a directive is around the construct, in the same function.
    Inside(Selector),
    /// `argument TEXT`: one of the call's arguments is written as that text, or has it as its only value, as
    /// `n` has `4` after `int n = 4;`. An MPI constant goes by its name.
    Argument(String),
}

impl TryFrom<String> for Condition {
    type Error = Error;

    fn try_from(text: String) -> Result<Condition> {
        let test = match text.split_once(' ') {
            Some(("clause", rest)) => match rest.split_once(' ') {
                Some((name, word)) => Test::Clause(name.into(), Some(word.into())),
                None => Test::Clause(rest.into(), None),
            },
            Some(("inside", rest)) => {
                ensure!(rest.starts_with("omp "), "`inside` takes a directive, as in `inside omp critical`");
                Test::Inside(String::from(rest).try_into()?)
            }
            Some(("argument", rest)) => Test::Argument(rest.into()),
            _ => {
                let name: StrDeserializer<NameError> = text.as_str().into_deserializer();
                Test::Fact(Fact::deserialize(name).map_err(|_| {
                    anyhow!(
                        "`{text}` is not a condition: give a fact, as `vali analyze --export graph` shows \
                         them, or start with `clause`, `inside` or `argument`"
                    )
                })?)
            }
        };
        Ok(Condition { text, test })
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> String {
        condition.text
    }
}

impl Condition {
    /// The fact that this condition asks for, if it asks for one. The first fact in a pattern's `when`
    /// decides the matches: there is one for each observation of that fact, and it points where the
    /// observation does.
    pub(super) fn fact(&self) -> Option<Fact> {
        if let Test::Fact(fact) = self.test { Some(fact) } else { None }
    }

    pub(super) fn holds<'a>(&self, file: &'a FileOutlines<'a>, facts: &Facts, site: StepRef) -> bool {
        let outline = &file.outlines[site.function];
        match (&self.test, Construct::at(file, site)) {
            (Test::Fact(fact), _) => facts.holds(site, *fact),
            (Test::Clause(name, None), Some(Construct::Directive(directive))) => directive.has(name),
            (Test::Clause(name, Some(word)), Some(Construct::Directive(directive))) => directive
                .arguments(name)
                .any(|argument| argument == word || pragma::names(argument).contains(&word.as_str())),
            (Test::Inside(selector), _) => outline
                .enclosing_directives(site.step)
                .any(|(_, directive)| selector.selects(Construct::Directive(directive))),
            (Test::Argument(text), Some(Construct::Call(call))) => (0..call.arguments.len())
                .any(|position| file.argument_is(site.function, call, position, text)),
            _ => false,
        }
    }
}
