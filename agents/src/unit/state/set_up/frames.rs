//! Finds the callers of a recorded call in the source, from `main` on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use vali_front::tree::{Kind, Tree, Type};
use vali_front::{Definition, Parsed, Source};
use vali_model::{Function, UnitHash};

use crate::unit::build::file_under_test::line_range;
use crate::unit::state::programs::RecordedProgram;

/// The file and the line of a call.
pub type CallPlace = (PathBuf, u32);

/// One caller, with its call of the next function.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub parsed: &'a Parsed,
    pub definition: &'a Definition,
    pub body: &'a Tree,
    pub call: &'a Tree,
}

impl<'a> Frame<'a> {
    pub fn source(&self) -> &'a Source {
        &self.parsed.source
    }

    pub fn file(&self) -> &'a str {
        self.source().place(self.definition.offset).0
    }

    /// The arguments of its call, without those that take their default.
    pub fn arguments(&self) -> impl Iterator<Item = &'a Tree> {
        let call = self.call.span.clone();
        let is_written = move |argument: &&Tree| {
            !argument.span.is_empty() && call.start <= argument.span.start && argument.span.end <= call.end
        };
        self.call.children.iter().skip(1).take_while(is_written)
    }

    /// The object of its call, if that is of a member function.
    pub fn object(&self) -> Option<&'a Tree> {
        let callee = self.call.children.first()?.bare();
        callee.children.first().filter(|_| matches!(callee.kind, Kind::Method(_)))
    }

    /// The function at `place` in `parsed` with its call of `callee`. The statements of a constructor, a lambda or a
    /// template can't be copied into a test.
    pub fn at(parsed: &'a Parsed, (file, line): &CallPlace, callee: &str) -> Option<Frame<'a>> {
        let source = &parsed.source;
        let holds_line = |definition: &&Definition| {
            Path::new(source.place(definition.offset).0) == file
                && line_range(source, &definition.span).contains(line)
        };
        let definition = parsed.functions.iter().filter(holds_line).min_by_key(|found| found.span.len())?;
        let body = definition.body.as_ref().ok()?;
        if definition.is_constructor
            || definition.is_lambda
            || body.all().any(|tree| tree.ty == Type::Dependent)
        {
            return None;
        }
        let short_name = callee.rsplit("::").next()?;
        let is_the_call = |tree: &&Tree| {
            tree.callee().is_some_and(|called| called.name == short_name)
                && line_range(source, &tree.span).contains(line)
        };
        Some(Frame { parsed, definition, body, call: body.all().find(is_the_call)? })
    }
}

/// The units that have been parsed. One that can't be parsed is `None`.
#[derive(Default)]
pub struct ParsedUnits(BTreeMap<UnitHash, Option<Parsed>>);

/// A unit that has code at `place`.
fn unit_with(program: &RecordedProgram, (file, line): &CallPlace) -> Option<UnitHash> {
    let has_line = |function: &Function| {
        let mut lines = function.nodes.iter().flat_map(|node| &node.lines);
        Path::new(&function.files[0]) == file
            && function.line <= *line
            && lines.any(|place| place.line >= *line)
    };
    program.units.iter().find(|(_, unit)| unit.functions.iter().any(has_line)).map(|(hash, _)| *hash)
}

impl ParsedUnits {
    /// The frames of the calls at `places`, the last of which calls `callee`. It is `None` unless they start in `main`.
    pub fn frames(
        &mut self,
        program: &RecordedProgram,
        places: &[CallPlace],
        callee: &str,
    ) -> Option<Vec<Frame<'_>>> {
        let units = places.iter().map(|place| unit_with(program, place)).collect::<Option<Vec<_>>>()?;
        for unit in &units {
            let parse = || program.build.unit(*unit)?.compilation().parse();
            self.0
                .entry(*unit)
                .or_insert_with(|| parse().inspect_err(|error| tracing::debug!("{error:#}")).ok());
        }
        let mut frames = Vec::<Frame>::new();
        for (place, unit) in places.iter().zip(&units).rev() {
            let callee = frames.last().map_or(callee, |inner| &inner.definition.name);
            frames.push(Frame::at(self.0[unit].as_ref()?, place, callee)?);
        }
        frames.reverse();
        Some(frames)
            .filter(|frames| frames.first().is_some_and(|outermost| outermost.definition.name == "main"))
    }
}
