//! Interprets a function's outline for one rank of a job of a given size, and lists its MPI operations.
//!
//! It follows integers that come from the rank, the size and constants. Loops that don't communicate,
//! branches with an unknown condition and OpenMP constructs are skipped, and what they write is forgotten. It
//! gives up where skipped code communicates, or where an unknown value would decide the communication. Its
//! methods then return `Err` with the reason why the [trace](super::trace) ends.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use vali_front::tree::{Kind, Tree, UnaryOp};
use vali_model::BinaryOp;

use super::context::SimContext;
use super::trace::{RankTrace, RequestSlot, SimOperation, StartedCollective, TraceEnd};
use super::value::SimValue;
use crate::constants::number;
use crate::file_outlines::StepRef;
use crate::names;
use crate::outline::{Access, AccessMode, Action, Call, Exit, Loop, Outline, ScopeKind};
use crate::place::Place;

/// How many steps one rank may take, beyond two for each step of the simulated function.
const STEP_BUDGET: usize = 2_000;
const MAX_CALL_DEPTH: usize = 8;
/// A callee that doesn't communicate is run only for its result, as for `left_of(rank)`. It must be short,
/// and near the top of the calls.
const MAX_HELPER_STEPS: usize = 100;
const MAX_HELPER_DEPTH: usize = 2;

/// How a range of steps ends.
#[derive(Clone, Copy, PartialEq)]
enum Completion {
    Normal,
    Break,
    Continue,
    Return(SimValue),
}

/// The values of places: by the id of their variable, then by their key.
type Memory = HashMap<usize, HashMap<String, SimValue>>;

/// The state of one call of a function.
#[derive(Default)]
pub struct Frame {
    function: usize,
    /// Whether the call, or one that led to it, is under a condition that depends on the rank.
    is_under_rank_condition: bool,
    locals: Memory,
    /// The results of the calls that it has made, by the offset at which each call ends.
    results: HashMap<usize, SimValue>,
    /// What its latest call left behind pointer and reference arguments, by position.
    pub outputs: HashMap<usize, SimValue>,
}

pub struct RankInterpreter<'a, 'f> {
    pub context: &'f SimContext<'a, 'f>,
    pub rank: i64,
    pub size: i64,
    pub frame: Frame,
    pub operations: Vec<(StepRef, SimOperation)>,
    /// The requests of nonblocking sends and receives, each with its operation's position in `operations`.
    pub pending_requests: Vec<(RequestSlot, usize)>,
    pub started_collective: Option<StartedCollective>,
    /// The one communicator that is followed, which is the first that the rank uses.
    pub communicator: Option<SimValue>,
    globals: Memory,
    call_depth: usize,
    steps_left: usize,
    /// Whether it has called code that can't be followed, and may have communicated there.
    has_called_unknown_code: bool,
}

/// Runs a function as `rank` of `size` ranks.
pub fn trace_rank<'a>(context: &SimContext<'a, '_>, function: usize, rank: i64, size: i64) -> RankTrace {
    let outline = &context.file.outlines[function];
    let mut interpreter = RankInterpreter {
        context,
        rank,
        size,
        frame: Frame { function, ..Frame::default() },
        operations: Vec::new(),
        pending_requests: Vec::new(),
        started_collective: None,
        communicator: None,
        globals: Memory::new(),
        call_depth: 0,
        steps_left: STEP_BUDGET + 2 * outline.steps.len(),
        has_called_unknown_code: false,
    };
    // A parameter called `size` is the number of ranks only if another one is the rank.
    let parameters = || outline.definition.parameters.iter().map(|(parameter, _)| parameter);
    if parameters().any(|parameter| names::is_own_rank(&parameter.name))
        && let Some(parameter) = parameters().find(|parameter| parameter.name == "size")
    {
        interpreter.set(&Place::whole(parameter), SimValue::Number(size));
    }
    let end = match interpreter.run_inside(0) {
        Err(end) => end,
        Ok(_) if interpreter.started_collective.is_some() => TraceEnd::Unknown,
        Ok(_) if interpreter.has_called_unknown_code || context.file.main() != Some(function) => {
            TraceEnd::Returned
        }
        Ok(_) => TraceEnd::Finished,
    };
    RankTrace { operations: interpreter.operations, end }
}

/// Control flow.
impl<'a, 'f> RankInterpreter<'a, 'f> {
    fn outline(&self) -> &'f Outline<'a> {
        &self.context.file.outlines[self.frame.function]
    }

    fn site(&self, step: usize) -> StepRef {
        StepRef { function: self.frame.function, step }
    }

    fn communicates(&self, steps: Range<usize>) -> bool {
        self.context.communicates(self.frame.function, steps)
    }

    /// Whether ranks may take a branch or loop differently.
    fn depends_on_rank(&self, scope: usize) -> bool {
        self.context.rank_taint.of_scope(self.context.file, self.frame.function, scope).differs_by_rank()
    }

    fn spend(&mut self, steps: usize) -> Result<(), TraceEnd> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(TraceEnd::Unknown)?;
        Ok(())
    }

    /// Runs a scope's steps, after the one that enters it.
    fn run_inside(&mut self, scope: usize) -> Result<Completion, TraceEnd> {
        self.run(self.outline().start(scope) + 1..self.outline().end(scope))
    }

    fn run(&mut self, steps: Range<usize>) -> Result<Completion, TraceEnd> {
        let outline = self.outline();
        let mut step = steps.start;
        while step < steps.end {
            self.spend(1)?;
            let mut next = step + 1;
            match &outline.steps[step].action {
                Action::Enter => {
                    let scope = outline.steps[step].scope;
                    next = outline.end(scope);
                    match self.run_scope(scope)? {
                        Completion::Normal => {}
                        jump => return Ok(jump),
                    }
                }
                Action::Access(access) => self.apply_access(access),
                Action::Call(call) => self.call(step, *call)?,
                Action::IndirectCall => self.call_unknown_code(step)?,
                Action::Exit(Exit::Return(value)) => {
                    return Ok(Completion::Return(self.value_if_any(*value)));
                }
                Action::Exit(Exit::Break) => return Ok(Completion::Break),
                Action::Exit(Exit::Continue) => return Ok(Completion::Continue),
                Action::Exit(Exit::Goto) => return Err(TraceEnd::Unknown),
                Action::Exit(Exit::Abort) => return Err(TraceEnd::Aborted),
            }
            step = next;
        }
        Ok(Completion::Normal)
    }

    fn run_scope(&mut self, scope: usize) -> Result<Completion, TraceEnd> {
        let outline = self.outline();
        match &outline.scopes[scope].kind {
            ScopeKind::Loop(header) if self.communicates(outline.steps_of(scope)) => {
                self.run_loop(scope, header)
            }
            ScopeKind::Branch { test, arms, is_switch } => match self.value(test).number() {
                Some(value) if *is_switch => self.run_switch(arms, value),
                Some(value) => self.run_inside(arms[usize::from(value == 0)]),
                None => self.skip(scope),
            },
            _ => self.skip(scope),
        }
    }

    fn run_switch(&mut self, arms: &[usize], value: i64) -> Result<Completion, TraceEnd> {
        let outline = self.outline();
        let labels = |arm: &usize| {
            if let ScopeKind::Arm(labels) = &outline.scopes[*arm].kind { &labels[..] } else { &[] }
        };
        let case = arms
            .iter()
            .position(|arm| labels(arm).iter().any(|label| self.value(label) == SimValue::Number(value)));
        let default = arms.iter().position(|arm| labels(arm).is_empty());
        // An arm without a `break` falls through to the next.
        for arm in &arms[case.or(default).unwrap_or(0)..] {
            match self.run_inside(*arm)? {
                Completion::Normal => {}
                Completion::Break => break,
                jump => return Ok(jump),
            }
        }
        Ok(Completion::Normal)
    }

    fn run_loop(&mut self, scope: usize, header: &Loop<'a>) -> Result<Completion, TraceEnd> {
        let steps = self.outline().steps_of(scope);
        for iteration in 0.. {
            self.spend(1)?;
            self.run(steps.start + 1..header.body.start)?;
            let goes_on = match header.test {
                _ if header.tests_last && iteration == 0 => Some(true),
                Some(test) => self.value(test).truth(),
                None => (!header.is_range).then_some(true),
            };
            match goes_on {
                Some(false) => break,
                Some(true) => {}
                // An unknown count that all ranks share is taken to be at least one.
                None if iteration == 0 && !self.depends_on_rank(scope) => {}
                None => return Err(TraceEnd::Unknown),
            }
            match self.run(header.body.clone())? {
                Completion::Break => break,
                returned @ Completion::Return(_) => return Ok(returned),
                Completion::Normal | Completion::Continue => self.run(header.body.end..steps.end)?,
            };
        }
        Ok(Completion::Normal)
    }

    /// Passes over a scope, which must not communicate, and forgets what it may write. A `return` in it that
    /// all ranks would take alike is taken to be for errors, and so not to happen.
    fn skip(&mut self, scope: usize) -> Result<Completion, TraceEnd> {
        let outline = self.outline();
        let steps = outline.steps_of(scope);
        if self.communicates(steps.clone()) {
            return Err(TraceEnd::Unknown);
        }
        self.spend(steps.len())?;
        // A branch with more than two arms is a `switch`.
        let catches_jump = |inner: usize| {
            inner >= scope && (outline.as_loop(inner).is_some() || outline.arms(inner).len() > 2)
        };
        for step in steps {
            match &outline.steps[step].action {
                Action::Access(access) if access.may_write() => self.forget(&access.place),
                Action::Exit(Exit::Return(_)) if !self.communicates(outline.all_steps()) => {
                    return Ok(Completion::Return(SimValue::Unknown));
                }
                Action::Exit(Exit::Return(_)) if self.depends_on_rank(scope) => {
                    return Err(TraceEnd::Unknown);
                }
                Action::Exit(Exit::Break | Exit::Continue)
                    if !outline.scopes_around(step).any(catches_jump) =>
                {
                    return Err(TraceEnd::Unknown);
                }
                Action::Exit(Exit::Goto) => return Err(TraceEnd::Unknown),
                _ => self.has_called_unknown_code |= self.context.file.calls_unknown_code(self.site(step)),
            }
        }
        Ok(Completion::Normal)
    }
}

/// Calls.
impl<'a> RankInterpreter<'a, '_> {
    fn call(&mut self, step: usize, call: Call<'a>) -> Result<(), TraceEnd> {
        let file = self.context.file;
        let site = self.site(step);
        self.frame.outputs.clear();
        let result = if let Some(mpi_call) = file.mpi_call(site) {
            self.call_mpi(site, mpi_call)?;
            // This is `MPI_SUCCESS`.
            SimValue::Number(0)
        } else if let Some(callee) = file.target(call) {
            self.call_function(step, callee, call)?
        } else if self.communicates(step..step + 1) {
            return Err(TraceEnd::Unknown);
        } else if names::is_own_rank(&call.callee.name) {
            SimValue::Number(self.rank)
        } else if names::is_rank_count(&call.callee.name) {
            SimValue::Number(self.size)
        } else {
            if file.calls_unknown_code(site) {
                self.call_unknown_code(step)?;
            }
            SimValue::Unknown
        };
        self.frame.results.insert(call.tree.span.end, result);
        Ok(())
    }

    fn is_under_rank_condition(&self, step: usize) -> bool {
        self.frame.is_under_rank_condition
            || self.context.rank_taint.rank_condition(self.context.file, self.site(step)).is_some()
    }

    /// Unknown code that all ranks call is taken to leave no message behind. If only some ranks call it,
    /// it may hold their half of an exchange.
    fn call_unknown_code(&mut self, step: usize) -> Result<(), TraceEnd> {
        self.has_called_unknown_code = true;
        if self.is_under_rank_condition(step) { Err(TraceEnd::Unknown) } else { Ok(()) }
    }

    /// Runs a function of the same file, and returns its result.
    fn call_function(&mut self, step: usize, function: usize, call: Call<'a>) -> Result<SimValue, TraceEnd> {
        let callee = &self.context.file.outlines[function];
        let communicates = self.context.communicates(function, callee.all_steps());
        if !communicates {
            if self.context.reaches_unknown_code[function] {
                self.call_unknown_code(step)?;
            }
            if callee.steps.len() > MAX_HELPER_STEPS || self.call_depth > MAX_HELPER_DEPTH {
                return Ok(SimValue::Unknown);
            }
        } else if self.call_depth >= MAX_CALL_DEPTH {
            return Err(TraceEnd::Unknown);
        }

        let value_of =
            |argument: &'a Tree| if argument.ty.points() { SimValue::Unknown } else { self.value(argument) };
        let values: Vec<SimValue> = call.arguments.iter().map(value_of).collect();
        let frame = Frame {
            function,
            is_under_rank_condition: self.is_under_rank_condition(step),
            ..Frame::default()
        };
        let caller_frame = std::mem::replace(&mut self.frame, frame);
        for ((parameter, _), value) in callee.definition.parameters.iter().zip(values) {
            self.set(&Place::whole(parameter), value);
        }
        self.call_depth += 1;
        let completion = self.run_inside(0);
        self.call_depth -= 1;

        let mut outputs = HashMap::new();
        for (position, (parameter, _)) in callee.definition.parameters.iter().enumerate() {
            if let Some(value) = stored_in(&self.frame.locals, &Place::behind_parameter(parameter)) {
                outputs.insert(position, value);
            }
        }
        self.frame = Frame { outputs, ..caller_frame };
        match completion {
            Ok(Completion::Return(value)) => Ok(value),
            Err(end) if communicates || end == TraceEnd::Aborted => Err(end),
            // To give up inside a callee that doesn't communicate only costs its result.
            _ => Ok(SimValue::Unknown),
        }
    }
}

fn stored_in(memory: &Memory, place: &Place) -> Option<SimValue> {
    memory.get(&place.id())?.get(&place.key()).copied()
}

/// Memory and expressions.
impl<'a> RankInterpreter<'a, '_> {
    fn apply_access(&mut self, access: &Access<'a>) {
        if access.mode == AccessMode::Read {
            return;
        }
        let value = match (access.by_call, access.assignment.map(|assignment| &assignment.kind)) {
            (Some(argument), _) => {
                self.frame.outputs.get(&argument.position).copied().unwrap_or(SimValue::Unknown)
            }
            (_, Some(Kind::Assign(Some(op)))) => {
                self.get(&access.place).combine(*op, self.value_if_any(access.value))
            }
            (_, Some(Kind::Unary(UnaryOp::Step { by, .. }))) => {
                self.get(&access.place).combine(BinaryOp::Add, SimValue::Number(*by))
            }
            _ => self.value_if_any(access.value),
        };
        self.forget(&access.place);
        self.set(&access.place, value);
    }

    /// The values in a place's variable, by key.
    fn values_in_variable(&mut self, place: &Place) -> &mut HashMap<String, SimValue> {
        let memory = if place.root.is_automatic() { &mut self.frame.locals } else { &mut self.globals };
        memory.entry(place.id()).or_default()
    }

    fn set(&mut self, place: &Place, value: SimValue) {
        // A global that has several writers may be changed by a function that is skipped.
        let has_one_writer = self.context.file.global_writes.get(&place.id()).is_none_or(|count| *count == 1);
        let value = if has_one_writer && !place.is_indexed() { value } else { SimValue::Unknown };
        self.values_in_variable(place).insert(place.key(), value);
    }

    /// Makes a place unknown, and drops what is known of its fields and elements.
    fn forget(&mut self, place: &Place) {
        let key = place.key();
        let values = self.values_in_variable(place);
        values.retain(|known_key, _| !known_key.starts_with(&key));
        values.insert(key, SimValue::Unknown);
    }

    fn get(&self, place: &Place<'a>) -> SimValue {
        let memory = if place.root.is_automatic() { &self.frame.locals } else { &self.globals };
        if place.is_indexed() {
            SimValue::Unknown
        } else if let Some(value) = stored_in(memory, place) {
            value
        } else if names::is_own_rank(place.last_name()) {
            SimValue::Number(self.rank)
        } else if names::is_rank_count(place.last_name()) {
            SimValue::Number(self.size)
        } else if let Some(initializer) = self.context.file.fixed_initializer(place.root)
            && place.is_whole()
            && initializer.is_literal()
        {
            self.value(initializer)
        } else {
            SimValue::Initial(BuildHasherDefault::<DefaultHasher>::default().hash_one(place.key()))
        }
    }

    pub fn value_if_any(&self, tree: Option<&'a Tree>) -> SimValue {
        tree.map_or(SimValue::Unknown, |tree| self.value(tree))
    }

    /// The value of an expression, whose calls and assignments have been run already.
    pub fn value(&self, tree: &'a Tree) -> SimValue {
        let constants = &self.context.file.constants;
        if let Some(name) = constants.name(tree) {
            return SimValue::Named(name);
        }
        if let Some(value) = number(tree) {
            // A negative number may be an MPI constant behind a macro of the user's.
            let is_number = value >= 0 || constants.is_plain_number(tree, value);
            return if is_number { SimValue::Number(value) } else { SimValue::Unknown };
        }
        let tree = tree.bare();
        if let Some(place) = Place::of(tree) {
            return self.get(&place);
        }
        let truth = |operand| self.value(operand).truth();
        match (&tree.kind, &tree.children[..]) {
            (Kind::Inert(value), _) => SimValue::of(*value),
            (Kind::Call, _) => self.frame.results.get(&tree.span.end).copied().unwrap_or(SimValue::Unknown),
            _ if !tree.ty.is_followed() => SimValue::Unknown,
            (Kind::Binary(op), [a, b]) => self.value(a).combine(*op, self.value(b)),
            (Kind::Unary(UnaryOp::Not), [operand]) => SimValue::of(truth(operand).map(|is_true| !is_true)),
            (Kind::Unary(UnaryOp::Minus), [operand]) => {
                SimValue::Number(0).combine(BinaryOp::Sub, self.value(operand))
            }
            (Kind::And | Kind::Or, [a, b]) => {
                // One true operand decides `||`, and one false operand decides `&&`, even if the other is
                // unknown.
                let decisive = Some(tree.kind == Kind::Or);
                let operands = [truth(a), truth(b)];
                SimValue::of(if operands.contains(&decisive) {
                    decisive
                } else {
                    operands[0].and(operands[1])
                })
            }
            (Kind::Conditional, [test, a, b]) => {
                self.value_if_any(truth(test).map(|is_true| if is_true { a } else { b }))
            }
            (Kind::List, [only]) => self.value(only),
            _ => SimValue::Unknown,
        }
    }
}
