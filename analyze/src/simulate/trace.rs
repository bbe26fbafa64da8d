//! Interprets a function for one rank, and lists what it asks of the other ranks.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use vali_front::tree::{Kind, Tree, UnaryOp};
use vali_model::BinaryOp;
use vali_model::mpi;

use super::operations::{End, Trace};
use super::value::Value;
use crate::constants::number;
use crate::file_outlines::{Site, Unit};
use crate::names;
use crate::outline::{Access, Action, Call, Exit, Loop, Mode, Outline, REACH, Shape};
use crate::place::{Part, Place};
use crate::rank_taint::Dependence;

/// How many steps one rank may take, beyond a few for each that its function has.
const BUDGET: usize = 2_000;
const DEEPEST_CALL: usize = 8;

/// What all ranks' traces share.
pub struct Stage<'a, 'u> {
    pub unit: &'u Unit<'a>,
    dependence: &'u Dependence,
    /// For each step of each function, how many steps before it communicate.
    talk: Vec<Vec<usize>>,
    /// For each function, whether it leads to code that is out of sight.
    hides: Vec<bool>,
}

/// How a run of steps ends.
#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
    Return(Value),
}

/// By variable, then by key.
type Memory = HashMap<usize, HashMap<String, Value>>;

#[derive(Default)]
pub struct Frame {
    pub function: usize,
    /// Only some ranks may have made the call.
    is_guarded: bool,
    memory: Memory,
    /// The results of calls, by their offsets.
    results: HashMap<usize, Value>,
    /// What the latest call left in its arguments.
    pub left: HashMap<usize, Value>,
}

pub struct Actor<'a, 'u> {
    pub stage: &'u Stage<'a, 'u>,
    pub rank: i64,
    pub size: i64,
    pub trace: Trace,
    pub frame: Frame,
    /// The one communicator that is followed.
    pub communicator: Option<Value>,
    globals: Memory,
    depth: usize,
    budget: usize,
    /// It has called code that is out of sight, and may have communicated there.
    is_open: bool,
}

impl<'a, 'u> Stage<'a, 'u> {
    pub fn new(unit: &'u Unit<'a>, dependence: &'u Dependence) -> Self {
        let talks = |site| {
            let is_local =
                |kind| matches!(kind, mpi::Kind::Local | mpi::Kind::Lifecycle | mpi::Kind::Unwrapped);
            let is_unlisted =
                || unit.call(site).is_some_and(|call| mpi::unmeasured_kind(&call.callee.name).is_some());
            unit.mpi(site).map_or_else(is_unlisted, |call| !is_local(call.function.kind))
        };
        let deep = unit.first_where(talks);
        let counts = |function| {
            let own = unit
                .sites(function)
                .map(|site| talks(site) || unit.callee(site).is_some_and(|own| deep[own].is_some()));
            let sums = own.scan(0, |sum, talks| {
                *sum += usize::from(talks);
                Some(*sum)
            });
            [0].into_iter().chain(sums).collect()
        };
        let hides = unit.first_where(|site| unit.calls_unseen(site)).iter().map(Option::is_some).collect();
        Stage { unit, dependence, hides, talk: (0..unit.outlines.len()).map(counts).collect() }
    }

    fn talks(&self, function: usize, steps: Range<usize>) -> bool {
        self.talk[function][steps.end] > self.talk[function][steps.start]
    }

    pub fn trace(&self, function: usize, rank: i64, size: i64) -> Trace {
        let outline = &self.unit.outlines[function];
        let mut actor = Actor {
            stage: self,
            rank,
            size,
            trace: Trace::default(),
            frame: Frame { function, ..Frame::default() },
            communicator: None,
            globals: Memory::new(),
            depth: 0,
            budget: BUDGET + 2 * outline.steps.len(),
            is_open: self.unit.main() != Some(function),
        };
        let parameters = || outline.definition.parameters.iter().map(|(variable, _)| variable);
        if parameters().any(|own| names::is_own_rank(&own.name)) {
            parameters()
                .filter(|own| own.name == "size")
                .for_each(|own| actor.set(&Place::whole(own), Value::Number(size)));
        }
        let end = actor.run(1..outline.steps.len()).err();
        let end = end.unwrap_or(if actor.trace.started.is_some() { End::Lost } else { End::Finished });
        Trace { end: if end == End::Finished && actor.is_open { End::Open } else { end }, ..actor.trace }
    }
}

impl<'a, 'u> Actor<'a, 'u> {
    fn outline(&self) -> &'u Outline<'a> {
        &self.stage.unit.outlines[self.frame.function]
    }

    fn spend(&mut self, steps: usize) -> Result<(), End> {
        self.budget = self.budget.checked_sub(steps).ok_or(End::Lost)?;
        Ok(())
    }

    fn run(&mut self, steps: Range<usize>) -> Result<Flow, End> {
        let (outline, mut step) = (self.outline(), steps.start);
        while step < steps.end {
            self.spend(1)?;
            let scope = outline.steps[step].scope;
            let flow = match &outline.steps[step].action {
                Action::Enter => {
                    step = outline.scopes[scope].steps.end - 1;
                    self.enter(scope)?
                }
                Action::Access(access) => self.access(access),
                Action::Call(call) => self.call(step, *call)?,
                Action::IndirectCall => self.call_unseen(step).map(|()| Flow::Next)?,
                Action::Exit(Exit::Return(value)) => {
                    Flow::Return(value.map_or(Value::Unknown, |own| self.value(own)))
                }
                Action::Exit(Exit::Break) => Flow::Break,
                Action::Exit(Exit::Continue) => Flow::Continue,
                Action::Exit(Exit::Goto) => return Err(End::Lost),
                Action::Exit(Exit::Abort) => return Err(End::Aborted),
            };
            if flow != Flow::Next {
                return Ok(flow);
            }
            step += 1;
        }
        Ok(Flow::Next)
    }

    fn enter(&mut self, scope: usize) -> Result<Flow, End> {
        let outline = self.outline();
        match &outline.scopes[scope].shape {
            Shape::Loop(own) if self.stage.talks(self.frame.function, outline.steps_of(scope)) => {
                self.repeat(scope, own)
            }
            Shape::Branch { test, arms, is_switch } => {
                let Some(value) = self.value(test).number() else { return self.skip(scope) };
                let inside = |arm: usize| outline.start(arm) + 1..outline.scopes[arm].steps.end;
                if !is_switch {
                    return self.run(inside(arms[usize::from(value == 0)]));
                }
                let labels = |arm: &usize| {
                    if let Shape::Arm(labels) = &outline.scopes[*arm].shape { &labels[..] } else { &[] }
                };
                let chosen = arms
                    .iter()
                    .position(|arm| labels(arm).iter().any(|own| self.value(own) == Value::Number(value)));
                for arm in &arms[chosen.or(arms.iter().position(|arm| labels(arm).is_empty())).unwrap_or(0)..]
                {
                    match self.run(inside(*arm))? {
                        Flow::Next => {}
                        Flow::Break => break,
                        flow => return Ok(flow),
                    }
                }
                Ok(Flow::Next)
            }
            _ => self.skip(scope),
        }
    }

    fn is_uniform(&self, scope: usize) -> bool {
        !self.stage.dependence.of_scope(self.stage.unit, self.frame.function, scope).is_rank()
    }

    /// Passes over a scope that doesn't communicate. A `return` in it is taken to be for errors.
    fn skip(&mut self, scope: usize) -> Result<Flow, End> {
        let (outline, function) = (self.outline(), self.frame.function);
        let steps = outline.steps_of(scope);
        if self.stage.talks(function, steps.clone()) {
            return Err(End::Lost);
        }
        self.spend(steps.len())?;
        for step in steps {
            let is_inner =
                |own: usize| own >= scope && (outline.as_loop(own).is_some() || outline.arms(own).len() > 2);
            match &outline.steps[step].action {
                Action::Access(access) if access.may_write() => self.forget(&access.place),
                Action::Exit(Exit::Return(_)) if !self.stage.talks(function, outline.all()) => {
                    return Ok(Flow::Return(Value::Unknown));
                }
                Action::Exit(Exit::Return(_)) if !self.is_uniform(scope) => return Err(End::Lost),
                Action::Exit(Exit::Break | Exit::Continue) if !outline.around(step).any(is_inner) => {
                    return Err(End::Lost);
                }
                Action::Exit(Exit::Goto) => return Err(End::Lost),
                _ => self.is_open |= self.stage.unit.calls_unseen(Site { function, step }),
            }
        }
        Ok(Flow::Next)
    }

    fn repeat(&mut self, scope: usize, own: &Loop<'a>) -> Result<Flow, End> {
        let steps = self.outline().steps_of(scope);
        for iteration in 0.. {
            self.spend(1)?;
            self.run(steps.start + 1..own.body.start)?;
            let goes_on = match own.test {
                _ if own.tests_last && iteration == 0 => Some(true),
                Some(test) => self.value(test).truth(),
                None => (!own.is_range).then_some(true),
            };
            match goes_on {
                Some(false) => break,
                // A count that all ranks share is taken to be at least one.
                None if iteration > 0 || !self.is_uniform(scope) => return Err(End::Lost),
                _ => {}
            }
            match self.run(own.body.clone())? {
                Flow::Break => break,
                flow @ Flow::Return(_) => return Ok(flow),
                _ => self.run(own.body.end..steps.end)?,
            };
        }
        Ok(Flow::Next)
    }

    fn call(&mut self, step: usize, call: Call<'a>) -> Result<Flow, End> {
        let (stage, site) = (self.stage, Site { function: self.frame.function, step });
        self.frame.left.clear();
        let result = match (stage.unit.mpi(site), stage.unit.target(call)) {
            (Some(mpi), _) => self.communicate(site, mpi).map(|()| Value::Number(0))?,
            (_, Some(callee)) => self.invoke(step, callee, call)?,
            _ if stage.talks(site.function, step..step + 1) => return Err(End::Lost),
            _ if names::is_own_rank(&call.callee.name) => Value::Number(self.rank),
            _ if names::is_rank_count(&call.callee.name) => Value::Number(self.size),
            _ if !stage.unit.calls_unseen(site) => Value::Unknown,
            _ => self.call_unseen(step).map(|()| Value::Unknown)?,
        };
        self.frame.results.insert(call.tree.span.end, result);
        Ok(Flow::Next)
    }

    /// Whether only some ranks may have come to a step.
    fn is_guarded(&self, step: usize) -> bool {
        let site = Site { function: self.frame.function, step };
        self.frame.is_guarded || self.stage.dependence.rank_guard(self.stage.unit, site).is_some()
    }

    /// What all ranks call is taken to leave no message behind. What only some call may be their half.
    fn call_unseen(&mut self, step: usize) -> Result<(), End> {
        self.is_open = true;
        if self.is_guarded(step) { Err(End::Lost) } else { Ok(()) }
    }

    fn invoke(&mut self, step: usize, function: usize, call: Call<'a>) -> Result<Value, End> {
        let callee = &self.stage.unit.outlines[function];
        let talks = self.stage.talks(function, callee.all());
        if !talks && self.stage.hides[function] {
            self.call_unseen(step)?;
        }
        if self.depth >= DEEPEST_CALL || (!talks && (callee.steps.len() > REACH / 4 || self.depth > 2)) {
            return if talks { Err(End::Lost) } else { Ok(Value::Unknown) };
        }
        let values = Vec::from_iter(
            call.arguments.iter().map(|own| if own.ty.points() { Value::Unknown } else { self.value(own) }),
        );
        let frame = Frame { function, is_guarded: self.is_guarded(step), ..Frame::default() };
        let caller = std::mem::replace(&mut self.frame, frame);
        let parameters = || callee.definition.parameters.iter().map(|(variable, _)| Place::whole(variable));
        parameters().zip(values).for_each(|(place, value)| self.set(&place, value));
        self.depth += 1;
        let flow = self.run(1..callee.steps.len());
        self.depth -= 1;
        let left = parameters().enumerate().filter_map(|(position, place)| {
            let place = if place.root.reference { place } else { place.with(Part::First) };
            Some((position, *self.frame.memory.get(&place.id())?.get(&place.key())?))
        });
        self.frame = Frame { left: left.collect(), ..caller };
        match flow {
            Ok(Flow::Return(value)) => Ok(value),
            Err(end) if talks || end == End::Aborted => Err(end),
            _ => Ok(Value::Unknown),
        }
    }

    fn access(&mut self, access: &Access<'a>) -> Flow {
        let change = access.change.map(|tree| &tree.kind);
        let given = || access.value.map_or(Value::Unknown, |own| self.value(own));
        let value = match (access.mode, access.by, change) {
            (Mode::Read, ..) => return Flow::Next,
            (_, Some((_, position)), _) => self.frame.left.get(&position).copied().unwrap_or(Value::Unknown),
            (.., Some(Kind::Assign(Some(op)))) => self.get(&access.place).combine(*op, given()),
            (.., Some(Kind::Unary(UnaryOp::Step { by, .. }))) => {
                self.get(&access.place).combine(BinaryOp::Add, Value::Number(*by))
            }
            _ => given(),
        };
        self.forget(&access.place);
        self.set(&access.place, value);
        Flow::Next
    }

    fn memory(&mut self, place: &Place) -> &mut HashMap<String, Value> {
        let memory = if place.root.is_automatic() { &mut self.frame.memory } else { &mut self.globals };
        memory.entry(place.id()).or_default()
    }

    fn set(&mut self, place: &Place, value: Value) {
        // A function that is passed over may change a global that has several writers.
        let is_followed = self.stage.unit.global_writes.get(&place.id()).is_none_or(|count| *count == 1);
        self.memory(place)
            .insert(place.key(), if is_followed && !place.is_indexed() { value } else { Value::Unknown });
    }

    fn forget(&mut self, place: &Place) {
        let key = place.key();
        self.memory(place).retain(|own, _| !own.starts_with(&key));
        self.memory(place).insert(key, Value::Unknown);
    }

    fn get(&self, place: &Place<'a>) -> Value {
        let (memory, key) =
            (if place.root.is_automatic() { &self.frame.memory } else { &self.globals }, place.key());
        match memory.get(&place.id()).and_then(|own| own.get(&key)) {
            _ if place.is_indexed() => Value::Unknown,
            Some(value) => *value,
            None if names::is_own_rank(place.last_name()) => Value::Number(self.rank),
            None if names::is_rank_count(place.last_name()) => Value::Number(self.size),
            None => match self
                .stage
                .unit
                .initial(place.root)
                .filter(|own| place.path.is_empty() && own.is_literal())
            {
                Some(initial) => self.value(initial),
                None => Value::Initial(BuildHasherDefault::<DefaultHasher>::default().hash_one(key)),
            },
        }
    }

    pub fn value(&self, tree: &'a Tree) -> Value {
        let (constants, inner) = (&self.stage.unit.constants, tree.bare());
        if let Some(name) = constants.name(tree) {
            return Value::Named(name);
        } else if let Some(value) = number(tree) {
            return Value::of(
                Some(value).filter(|value| *value >= 0 || constants.is_plain_number(tree, *value)),
            );
        } else if let Some(place) = Place::of(inner) {
            return self.get(&place);
        }
        let truth = |tree| self.value(tree).truth();
        match (&inner.kind, &inner.children[..]) {
            (Kind::Inert(value), _) => Value::of(*value),
            (Kind::Call, _) => self.frame.results.get(&inner.span.end).copied().unwrap_or(Value::Unknown),
            _ if !inner.ty.is_followed() => Value::Unknown,
            (Kind::Binary(op), [a, b]) => self.value(a).combine(*op, self.value(b)),
            (Kind::Unary(UnaryOp::Not), [operand]) => Value::of(truth(operand).map(|own| !own)),
            (Kind::Unary(UnaryOp::Minus), [operand]) => {
                Value::Number(0).combine(BinaryOp::Sub, self.value(operand))
            }
            (Kind::And | Kind::Or, [a, b]) => {
                let (decides, both) = (inner.kind == Kind::Or, [truth(a), truth(b)]);
                Value::of(if both.contains(&Some(decides)) { Some(decides) } else { both[0].and(both[1]) })
            }
            (Kind::Conditional, [test, a, b]) => {
                truth(test).map_or(Value::Unknown, |own| self.value(if own { a } else { b }))
            }
            (Kind::List, [only]) => self.value(only),
            _ => Value::Unknown,
        }
    }
}
