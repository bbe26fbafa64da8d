//! A function as a list of steps in the order in which they run, inside nested scopes.

mod calls;
mod expressions;
mod statements;

use std::collections::HashMap;
use std::ops::Range;

use vali_front::Definition;
use vali_front::tree::{Callee, Kind, Tree, Type, Variable};
use vali_model::Directive;

use crate::place::Place;

pub use statements::outline;

/// How far a search goes among steps, so that time grows no faster than the source.
pub const REACH: usize = 400;
/// The same, among the scopes around a step.
const DEPTH: usize = 48;

pub struct Outline<'a> {
    pub definition: &'a Definition,
    /// The first is the whole body.
    pub scopes: Vec<Scope<'a>>,
    pub steps: Vec<Step<'a>>,
    /// The steps that access each variable, by [`Place::id`].
    accesses: HashMap<usize, Vec<usize>>,
    /// For the locals that are given one value only, the step that does it.
    sole: HashMap<usize, usize>,
}

pub struct Scope<'a> {
    pub parent: Option<usize>,
    pub shape: Shape<'a>,
    /// The first is its [`Action::Enter`].
    pub steps: Range<usize>,
    /// The offset of its end in the source.
    pub end: usize,
}

pub enum Shape<'a> {
    Body,
    /// An `if` has two arms, and a `switch` has a default one, written or not.
    Branch {
        test: &'a Tree,
        arms: Vec<usize>,
        is_switch: bool,
    },
    /// With its `case` values.
    Arm(Vec<&'a Tree>),
    Loop(Loop<'a>),
    Directive(Directive),
}

#[derive(Clone, Default)]
pub struct Loop<'a> {
    pub test: Option<&'a Tree>,
    /// The steps before these evaluate the test. Those after them are a `for`'s step, or a `do`'s test.
    pub body: Range<usize>,
    pub tests_last: bool,
    pub is_range: bool,
    pub counter: Option<Counter<'a>>,
}

/// The variable of a `for` that counts.
#[derive(Clone, Copy)]
pub struct Counter<'a> {
    pub variable: &'a Variable,
    pub first: &'a Tree,
    pub limit: &'a Tree,
    pub reaches_limit: bool,
    pub stride: Option<i64>,
}

pub struct Step<'a> {
    pub scope: usize,
    /// Its offset in the source.
    pub at: usize,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    Enter,
    Access(Access<'a>),
    /// What it does to its arguments follows it.
    Call(Call<'a>),
    /// A call through a pointer.
    IndirectCall,
    Exit(Exit<'a>),
}

#[derive(Clone)]
pub struct Access<'a> {
    pub place: Place<'a>,
    pub key: String,
    pub mode: Mode,
    /// The expression that is accessed.
    pub tree: &'a Tree,
    /// The right side of an assignment, or an initializer.
    pub value: Option<&'a Tree>,
    /// The whole assignment, `++` or `--`.
    pub change: Option<&'a Tree>,
    /// The step of the call that makes it, and which argument it is. That of a method's object is [`OBJECT`].
    pub by: Option<(usize, usize)>,
}

pub const OBJECT: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Declare,
    Read,
    Write,
    /// Reads, then writes.
    Update,
    /// Its address is handed on, so it may be read or written.
    Lend,
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tree: &'a Tree,
    pub callee: &'a Callee,
    pub arguments: &'a [Tree],
}

#[derive(Clone, Copy)]
pub enum Exit<'a> {
    Return(Option<&'a Tree>),
    Break,
    Continue,
    Goto,
    /// The job ends, or an exception is thrown.
    Abort,
}

impl Access<'_> {
    pub fn writes(&self) -> bool {
        matches!(self.mode, Mode::Write | Mode::Update)
    }

    pub fn reads(&self) -> bool {
        matches!(self.mode, Mode::Read | Mode::Update)
    }

    /// Whether it assigns something of a type that vali doesn't follow, which may be an atomic one.
    pub fn is_opaque(&self) -> bool {
        self.by.is_none() && self.tree.ty == Type::Other
    }

    /// Whether the new value is computed from the old.
    pub fn accumulates(&self) -> bool {
        let is_itself = |tree| Place::of(tree).is_some_and(|own| own.key() == self.key);
        self.mode == Mode::Update || self.value.is_some_and(|value| value.all().any(is_itself))
    }

    pub fn may_write(&self) -> bool {
        self.writes() || self.mode == Mode::Lend || self.value.is_some()
    }
}

impl<'a> Outline<'a> {
    pub fn access(&self, step: usize) -> Option<&Access<'a>> {
        if let Action::Access(access) = &self.steps.get(step)?.action { Some(access) } else { None }
    }

    pub fn call(&self, step: usize) -> Option<Call<'a>> {
        if let Action::Call(call) = self.steps.get(step)?.action { Some(call) } else { None }
    }

    pub fn exit(&self, step: usize) -> Option<Exit<'a>> {
        if let Action::Exit(exit) = self.steps.get(step)?.action { Some(exit) } else { None }
    }

    pub fn directive(&self, scope: usize) -> Option<&Directive> {
        if let Shape::Directive(directive) = &self.scopes[scope].shape { Some(directive) } else { None }
    }

    pub fn as_loop(&self, scope: usize) -> Option<&Loop<'a>> {
        if let Shape::Loop(own) = &self.scopes[scope].shape { Some(own) } else { None }
    }

    pub fn arms(&self, scope: usize) -> &[usize] {
        if let Shape::Branch { arms, .. } = &self.scopes[scope].shape { arms } else { &[] }
    }

    /// The condition of a branch or loop.
    pub fn test(&self, scope: usize) -> Option<&'a Tree> {
        match &self.scopes[scope].shape {
            Shape::Branch { test, .. } => Some(test),
            Shape::Loop(own) => own.test,
            _ => None,
        }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.steps.len()
    }

    pub fn steps_of(&self, scope: usize) -> Range<usize> {
        self.scopes[scope].steps.clone()
    }

    pub fn start(&self, scope: usize) -> usize {
        self.scopes[scope].steps.start
    }

    pub fn holds(&self, scope: usize, step: usize) -> bool {
        self.scopes[scope].steps.contains(&step)
    }

    pub fn calls(&self, steps: Range<usize>) -> impl Iterator<Item = (usize, Call<'a>)> {
        steps.filter_map(|step| Some((step, self.call(step)?)))
    }

    pub fn accesses(&self, steps: Range<usize>) -> impl Iterator<Item = (usize, &Access<'a>)> {
        steps.filter_map(|step| Some((step, self.access(step)?)))
    }

    pub fn directives(&self) -> impl Iterator<Item = (usize, &Directive)> {
        (0..self.scopes.len()).filter_map(|scope| Some((scope, self.directive(scope)?)))
    }

    /// The scopes that start in `steps`.
    pub fn scopes_in(&self, steps: Range<usize>) -> Range<usize> {
        let from = |step: usize| self.scopes.partition_point(|scope| scope.steps.start < step);
        from(steps.start)..from(steps.end.max(steps.start))
    }

    /// The first accesses of one variable in `steps`.
    pub fn uses(&self, id: usize, steps: Range<usize>) -> impl Iterator<Item = (usize, &Access<'a>)> {
        let all = self.accesses.get(&id).map_or(&[][..], Vec::as_slice);
        let from = all[all.partition_point(|step| *step < steps.start)..].iter().take(REACH);
        from.take_while(move |step| **step < steps.end).filter_map(|step| Some((*step, self.access(*step)?)))
    }

    /// Whether a variable itself may change in `steps`, as opposed to what it points to.
    pub fn changes(&self, id: usize, steps: Range<usize>) -> bool {
        let changes = |access: &Access| access.may_write() && access.place.path.is_empty();
        self.uses(id, steps).enumerate().any(|(count, (_, access))| count + 1 == REACH || changes(access))
    }

    /// The scopes around a step, from the innermost. That of an [`Action::Enter`] is its own.
    pub fn around(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.steps[step].scope), |scope| self.scopes[*scope].parent).take(DEPTH)
    }

    pub fn loops_around(&self, step: usize) -> impl Iterator<Item = usize> {
        self.around(step).filter(|scope| self.as_loop(*scope).is_some())
    }

    pub fn directives_around(&self, step: usize) -> impl Iterator<Item = (usize, &Directive)> {
        self.around(step).filter_map(|scope| Some((scope, self.directive(scope)?)))
    }

    /// Whether the steps are in different arms of one branch.
    pub fn are_exclusive(&self, a: usize, b: usize) -> bool {
        let shared = self.around(a).find(|scope| self.holds(*scope, b));
        shared.is_some_and(|scope| !self.arms(scope).is_empty() && ![a, b].contains(&self.start(scope)))
    }

    /// Whether whatever reaches `later` has run `earlier`.
    pub fn dominates(&self, earlier: usize, later: usize) -> bool {
        let is_entered = |scope: &usize| self.start(*scope) != earlier && self.directive(*scope).is_none();
        earlier < later && self.around(earlier).find(is_entered).is_none_or(|scope| self.holds(scope, later))
    }

    /// The exit that a scope always ends with.
    pub fn last_exit(&self, scope: usize) -> Option<Exit<'a>> {
        let last = self.scopes[scope].steps.end - 1;
        self.exit(last).filter(|_| self.steps[last].scope == scope)
    }

    /// Whether `later` can run after `earlier` in one pass through the text.
    pub fn leads_to(&self, earlier: usize, later: usize) -> bool {
        let leaves =
            |scope| matches!(self.last_exit(scope), Some(Exit::Return(_) | Exit::Abort | Exit::Goto));
        earlier < later
            && !self.are_exclusive(earlier, later)
            && !self.around(earlier).take_while(|scope| !self.holds(*scope, later)).any(leaves)
    }

    /// Whether the function declares it and it ends with the function.
    pub fn is_local(&self, variable: &Variable) -> bool {
        let first = self.uses(variable.declared, self.all()).next();
        variable.is_automatic() && first.is_some_and(|(_, access)| access.mode == Mode::Declare)
    }

    /// Whether a read only serves to compare a value, in the condition of the branch that follows.
    pub fn only_compares(&self, step: usize) -> bool {
        let Some(access) = self.access(step).filter(|own| own.mode == Mode::Read) else { return false };
        let tests = self.scopes_in(step..step + REACH).next().and_then(|scope| self.test(scope));
        tests.into_iter().flat_map(Tree::all).any(|own| {
            matches!(own.kind, Kind::Binary(op) if op.compares())
                && own.children.iter().any(|side| std::ptr::eq(side, access.tree))
        })
    }

    pub fn parameter(&self, variable: &Variable) -> Option<usize> {
        self.definition.parameters.iter().position(|(own, _)| own.declared == variable.declared)
    }

    /// The step and expression that give a local the only value that it ever has.
    pub fn sole_value(&self, variable: &Variable) -> Option<(usize, &'a Tree)> {
        let step = *self.sole.get(&variable.declared)?;
        Some((step, self.access(step)?.value?))
    }

    fn sole_step(&self, id: usize) -> Option<usize> {
        let mut uses = self.uses(id, self.all());
        let (step, only) = uses.find(|(_, access)| access.may_write() && access.place.path.is_empty())?;
        (self.is_local(only.place.root)
            && only.mode != Mode::Update
            && !self.changes(id, step + 1..usize::MAX))
        .then_some(step)
    }

    /// The loops that a directive shares out, from the outermost.
    pub fn associated_loops(&self, scope: usize) -> Vec<usize> {
        let Some(directive) = self.directive(scope) else { return Vec::new() };
        let has_loop =
            ["for", "simd", "taskloop", "distribute", "loop"].iter().any(|word| directive.is(word));
        let depth =
            directive.arguments("collapse").find_map(|count| count.trim_matches(['(', ')']).parse().ok());
        let loops = self.scopes_in(self.steps_of(scope)).filter(|inner| self.as_loop(*inner).is_some());
        loops.take(if has_loop { depth.unwrap_or(1) } else { 0 }).collect()
    }
}
