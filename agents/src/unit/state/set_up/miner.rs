//! Makes the set-up of one recorded call from the places of its callers.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use vali_exec::Invocation;
use vali_front::lexer::Span;
use vali_model::FunctionId;

use super::frames::{CallPlace, Frame, ParsedUnits};
use super::globals::Globals;
use super::spelling::{Object, Speller};
use super::steps::{Steps, Variable};
use super::surroundings::{Input, add_declarations, add_headers, using_lines};
use crate::unit::build::file_under_test::line_range;
use crate::unit::cxx::{is_keyword, words};
use crate::unit::state::call_graph::CallGraph;
use crate::unit::state::needs::{Needs, Visibility};
use crate::unit::state::programs::RecordedProgram;
use crate::unit::state::types::ProgramTypes;

/// A longer set-up is harder to read than a file of state.
const MAX_LINES: usize = 30;

#[derive(Clone, Debug)]
pub struct SetUp {
    pub lines: Vec<String>,
    /// The object and the arguments of the call.
    pub object: Option<Object>,
    pub arguments: Vec<String>,
    /// The file name and the line of the call, such as `main.cpp:118`.
    pub place: String,
    pub calls_mpi: bool,
    pub needs: Needs,
    /// The names of the globals that it may change, which get their values back after the test.
    pub changed_globals: BTreeSet<String>,
}

pub struct Miner<'a> {
    program: &'a RecordedProgram,
    types: &'a ProgramTypes,
    globals: Globals<'a>,
    units: ParsedUnits,
}

/// The functions that the calls in `span` of a frame may enter.
fn callees(graph: &CallGraph, frame: &Frame, span: &Span) -> Vec<FunctionId> {
    let lines = line_range(frame.source(), span);
    let callers = graph.program.functions.entries();
    let callers = callers
        .filter(|(_, function)| function.key() == frame.definition.key && function.files[0] == frame.file());
    let names = BTreeSet::from_iter(frame.source().names(span));
    // Several statements may share a line. A constructor has no name in the text of a declarator.
    let is_inside = |(call, callee): &&(&vali_model::Call, FunctionId)| {
        lines.contains(&call.place.line)
            && (call.unchained || names.contains(graph.program.functions[*callee].short_name()))
    };
    callers
        .flat_map(|(caller, _)| graph.calls_in(caller))
        .filter(is_inside)
        .map(|(_, callee)| *callee)
        .collect()
}

/// The words of `code` that a declaration outside the test must give: functions, types, globals and macros.
fn outer_names<'a>(
    code: &'a [String],
    speller: &Speller,
    variables: &BTreeSet<Variable>,
) -> BTreeSet<&'a str> {
    let locals = BTreeSet::from_iter(variables.iter().filter_map(|variable| speller.name(variable)));
    let outside_strings = code.iter().flat_map(|line| line.split('"').step_by(2));
    let is_member =
        |piece: &str, word: &str| [".", "->"].iter().any(|access| piece.contains(&format!("{access}{word}")));
    let names = outside_strings.flat_map(|piece| words(piece).filter(move |word| !is_member(piece, word)));
    let is_language = |word: &str| {
        is_keyword(word)
            || word.starts_with(|c: char| c.is_ascii_digit())
            || [
                "if", "else", "for", "while", "const", "struct", "sizeof", "long", "unsigned", "bool",
                "void", "std",
            ]
            .contains(&word)
    };
    names.filter(|word| !locals.contains(word) && !is_language(word)).collect()
}

impl<'a> Miner<'a> {
    pub fn new(program: &'a RecordedProgram, graph: &'a CallGraph<'a>, types: &'a ProgramTypes) -> Miner<'a> {
        Miner { program, types, globals: Globals::new(graph, types), units: ParsedUnits::default() }
    }

    /// The set-up of a call of `function` that `invocation` makes through the calls at `places`. `run` is the position of that
    /// invocation among the runs. The error says why there is no set-up.
    pub fn set_up(
        &mut self,
        function: FunctionId,
        places: &[CallPlace],
        (run, invocation): (usize, &Invocation),
        visibility: Visibility,
    ) -> Result<SetUp, &'static str> {
        let (globals, graph) = (&self.globals, self.globals.graph);
        if !invocation.stdin.is_empty() || !invocation.environment.is_empty() {
            return Err("the run has standard input or variables of its own");
        }
        let frames = self.units.frames(self.program, places, &graph.program.functions[function].name);
        let frames = frames.ok_or("a caller is no plain function below `main`")?;
        let mut steps =
            Steps::before_call(&frames, &|frame, span| globals.used_by(callees(graph, frame, span)))
                .ok_or("the parameters of a caller are not known")?;
        let variables = steps.keep_needed(&globals.used_by(graph.pointed_to().chain([function])));

        let read_lines = |file: &str| graph.lines_of(file);
        let speller = Speller::new(&steps, &variables, &read_lines);
        let (last, caller) = (frames.len() - 1, frames[frames.len() - 1]);
        let unspelled = "a test can't hold one of its statements";
        let statements = speller.lines().ok_or(unspelled)?;
        if statements.len() > MAX_LINES {
            return Err("it is too long");
        }
        let arguments = caller.arguments().map(|argument| speller.code(last, &argument.span));
        let arguments = arguments.collect::<Option<Vec<_>>>().ok_or(unspelled)?;
        let object =
            caller.object().map(|object| speller.object(last, object).ok_or(unspelled)).transpose()?;

        let code = Vec::from_iter(
            statements.iter().chain(&arguments).cloned().chain(object.iter().map(Object::access)),
        );
        let names = outer_names(&code, &speller, &variables);
        let mut needs = Needs::default();
        for frame in &frames {
            add_headers(frame, &names, &read_lines, &mut needs);
            add_declarations(frame, &names, self.types, visibility.subject, &mut needs);
        }
        let usings =
            IndexSet::<_>::from_iter(frames.iter().flat_map(|frame| using_lines(frame, &names, &read_lines)));
        let changed_globals = add_globals(globals, (self.types, visibility), &steps, &variables, &mut needs)?;

        let called = steps.steps.iter().flat_map(|step| &step.callees.functions).copied().chain([function]);
        let called_code = graph.reached_from(called).into_iter().flat_map(|callee| graph.code_of(callee));
        let all_code = Vec::from_iter(called_code.chain(code.iter().cloned()));
        let of_main = [0, 1].map(|position| {
            speller.name(&steps.local(0, &frames[0].definition.parameters.get(position)?.0.name))
        });
        let input = Input { invocation, run, program: &self.program.name(), folder: &self.program.folder };
        let input_lines =
            input.lines(of_main, &all_code, &mut needs).ok_or("its input is too large for a test")?;

        let (file, line) = &places[last];
        Ok(SetUp {
            calls_mpi: steps.steps.iter().any(|step| step.callees.calls_mpi)
                || names.iter().any(|name| name.starts_with("MPI_")),
            lines: usings.into_iter().chain(input_lines).chain(statements).collect(),
            object,
            arguments,
            place: format!("{}:{line}", file.file_name().unwrap_or_default().to_string_lossy()),
            needs,
            changed_globals,
        })
    }
}

/// Adds the globals that the steps name or change to `needs`, and returns the names of the changed ones.
fn add_globals(
    globals: &Globals,
    (types, visibility): (&ProgramTypes, Visibility),
    steps: &Steps,
    variables: &BTreeSet<Variable>,
    needs: &mut Needs,
) -> Result<BTreeSet<String>, &'static str> {
    let addresses_of = |variables: &BTreeSet<Variable>| {
        let names = variables.iter().filter_map(|variable| match variable {
            Variable::Global(name) => Some(name),
            Variable::Local(..) => None,
        });
        let named = names
            .flat_map(|name| steps.frames.iter().flat_map(move |frame| globals.named(name, frame.file())));
        BTreeSet::from_iter(named.map(|(address, _)| address))
    };
    let mut changed = BTreeSet::new();
    for step in &steps.steps {
        changed.extend(addresses_of(&step.changed).iter().chain(&step.callees.changed_addresses));
    }
    let mut changed_names = BTreeSet::new();
    for address in addresses_of(variables).union(&changed) {
        let global = visibility.global(types, &types.globals[address]);
        let global = global.ok_or("it uses a static variable that a test can't restore")?;
        changed_names.extend(changed.contains(address).then(|| global.name.clone()));
        needs.add_global(global);
    }
    Ok(changed_names)
}
