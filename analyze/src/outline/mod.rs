//! A function's *outline*: its reads, writes, calls and exits as a flat list of *steps* in the order in which
//! they run, inside nested *scopes*. Steps and scopes are known by their indices. Every check reads outlines.
//! A scope is a branch, an arm, a loop or a directive, and not every pair of braces.
//!
//! ```text
//! if (n) total += n;      step 1  read n          scope 0, the body
//!                         step 2  enter           scope 1, a branch on `n`
//!                         step 3  enter           scope 2, its first arm
//!                         step 4  read n
//!                         step 5  update total
//!                         step 6  enter           scope 3, the `else` arm that is not written
//! ```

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

/// How many steps a search looks at before it gives up, so that time grows no faster than the source.
pub const SEARCH_WINDOW: usize = 400;
/// How many of the scopes around a step are looked at, for the same reason.
const MAX_SCOPE_DEPTH: usize = 48;

pub struct Outline<'a> {
    pub definition: &'a Definition,
    /// The scopes in the order in which they start. Scope 0 is the whole body.
    pub scopes: Vec<Scope<'a>>,
    pub steps: Vec<Step<'a>>,
    /// The steps that access each variable, by [`Place::id`].
    accesses: HashMap<usize, Vec<usize>>,
    /// For each local that is given only one value, by [`Place::id`]: the step that gives it.
    sole_assignments: HashMap<usize, usize>,
}

pub struct Scope<'a> {
    pub parent: Option<usize>,
    pub kind: ScopeKind<'a>,
    /// Its steps, with those of the scopes inside it. The first is its [`Action::Enter`].
    pub steps: Range<usize>,
    /// The offset of its end in the source.
    pub end: usize,
}

pub enum ScopeKind<'a> {
    Body,
    /// An `if`, a `switch`, or a `?:`, `&&` or `||` with side effects. An `if` always has two arms, and a
    /// `switch` always has a default arm, whether they are written or not.
    Branch {
        test: &'a Tree,
        arms: Vec<usize>,
        is_switch: bool,
    },
    /// An arm of a branch, with its `case` values. A default arm and the arms of an `if` have none.
    Arm(Vec<&'a Tree>),
    Loop(Loop<'a>),
    /// An OpenMP directive, around the statement that it applies to.
    Directive(Directive),
}

#[derive(Clone, Default)]
pub struct Loop<'a> {
    pub test: Option<&'a Tree>,
    /// The steps of the body. The loop's earlier steps evaluate the test. Its later ones are the increment
    /// of a `for`, or the test of a `do`.
    pub body: Range<usize>,
    /// Whether it is a `do` loop.
    pub tests_last: bool,
    /// Whether it is C++'s range-based `for`.
    pub is_range: bool,
    pub counter: Option<Counter<'a>>,
}

/// The header of a counting loop: `for (variable = first; variable < limit; variable += stride)`.
#[derive(Clone, Copy)]
pub struct Counter<'a> {
    pub variable: &'a Variable,
    pub first: &'a Tree,
    pub limit: &'a Tree,
    /// Whether the comparison is `<=` or `>=`.
    pub reaches_limit: bool,
    /// `None` unless it is a constant other than 0.
    pub stride: Option<i64>,
}

pub struct Step<'a> {
    /// The innermost scope that holds it.
    pub scope: usize,
    /// Its offset in the source.
    pub offset: usize,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    /// The start of the step's scope.
    Enter,
    Access(Access<'a>),
    /// A call of a named function. The accesses that it makes through its arguments are the next steps.
    Call(Call<'a>),
    /// A call through a pointer.
    IndirectCall,
    Exit(Exit<'a>),
}

/// A read or a write of a place.
#[derive(Clone)]
pub struct Access<'a> {
    pub place: Place<'a>,
    /// A copy of [`Place::key`], which checks compare often.
    pub key: String,
    pub mode: AccessMode,
    /// The expression that is accessed.
    pub tree: &'a Tree,
    /// The right side of an assignment, or an initializer.
    pub value: Option<&'a Tree>,
    /// The whole assignment, `++` or `--`.
    pub assignment: Option<&'a Tree>,
    /// Set if a callee makes the access, through a pointer or a reference.
    pub by_call: Option<CallArgument>,
}

/// An access with its step.
pub type AccessAt<'a, 'o> = (usize, &'o Access<'a>);

/// One argument of a call in the same function.
#[derive(Clone, Copy)]
pub struct CallArgument {
    /// The step of the call.
    pub step: usize,
    /// The argument's position, or [`METHOD_OBJECT`].
    pub position: usize,
}

/// The position that stands for the object which a method is called on.
pub const METHOD_OBJECT: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum AccessMode {
    /// The variable is declared, and is initialized if the access has a value.
    Declare,
    Read,
    Write,
    /// The place is read and then written.
    Update,
    /// Other code gets the place's address, and may read or write it.
    AddressTaken,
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

impl<'a> Access<'a> {
    /// An access that is no assignment, and that no callee makes.
    fn new(place: Place<'a>, mode: AccessMode, tree: &'a Tree) -> Access<'a> {
        Access { key: place.key(), place, mode, tree, value: None, assignment: None, by_call: None }
    }

    /// Whether the call at `step` makes the access.
    pub fn is_by_call_at(&self, step: usize) -> bool {
        self.by_call.is_some_and(|argument| argument.step == step)
    }

    /// Whether it surely writes. An initializer doesn't count.
    pub fn writes(&self) -> bool {
        matches!(self.mode, AccessMode::Write | AccessMode::Update)
    }

    pub fn reads(&self) -> bool {
        matches!(self.mode, AccessMode::Read | AccessMode::Update)
    }

    /// Whether it directly accesses an object of a type that vali doesn't follow, which may be an atomic type.
    pub fn may_be_atomic(&self) -> bool {
        self.by_call.is_none() && self.tree.ty == Type::Other
    }

    /// Whether the new value is computed from the old, as in `x += 1` or `x = x + 1`.
    pub fn accumulates(&self) -> bool {
        let is_same_place = |tree| Place::of(tree).is_some_and(|place| place.key() == self.key);
        self.mode == AccessMode::Update || self.value.is_some_and(|value| value.all().any(is_same_place))
    }

    /// Whether it writes, initializes, or lets other code write.
    pub fn may_write(&self) -> bool {
        self.writes() || self.mode == AccessMode::AddressTaken || self.value.is_some()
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
        if let ScopeKind::Directive(directive) = &self.scopes[scope].kind { Some(directive) } else { None }
    }

    /// Whether a scope is a directive that passes `test`.
    pub fn is_directive(&self, scope: usize, test: impl FnOnce(&Directive) -> bool) -> bool {
        self.directive(scope).is_some_and(test)
    }

    pub fn as_loop(&self, scope: usize) -> Option<&Loop<'a>> {
        if let ScopeKind::Loop(header) = &self.scopes[scope].kind { Some(header) } else { None }
    }

    /// The counter of a scope that is a counting loop.
    pub fn counter(&self, scope: usize) -> Option<Counter<'a>> {
        self.as_loop(scope)?.counter
    }

    /// Whether a scope is a loop that counts with the variable whose [`Place::id`] is `id`.
    pub fn counts_with(&self, scope: usize, id: usize) -> bool {
        self.counter(scope).is_some_and(|counter| counter.variable.declared == id)
    }

    pub fn is_branch(&self, scope: usize) -> bool {
        !self.arms(scope).is_empty()
    }

    /// The arms of a branch. Any other scope has none.
    pub fn arms(&self, scope: usize) -> &[usize] {
        if let ScopeKind::Branch { arms, .. } = &self.scopes[scope].kind { arms } else { &[] }
    }

    /// The condition of a branch or loop.
    pub fn test(&self, scope: usize) -> Option<&'a Tree> {
        match &self.scopes[scope].kind {
            ScopeKind::Branch { test, .. } => Some(test),
            ScopeKind::Loop(header) => header.test,
            _ => None,
        }
    }

    pub fn all_steps(&self) -> Range<usize> {
        0..self.steps.len()
    }

    pub fn steps_of(&self, scope: usize) -> Range<usize> {
        self.scopes[scope].steps.clone()
    }

    /// The step that enters a scope.
    pub fn start(&self, scope: usize) -> usize {
        self.scopes[scope].steps.start
    }

    /// The first step after a scope.
    pub fn end(&self, scope: usize) -> usize {
        self.scopes[scope].steps.end
    }

    /// The offsets in the source that a scope covers.
    pub fn span(&self, scope: usize) -> Range<usize> {
        self.steps[self.start(scope)].offset..self.scopes[scope].end
    }

    pub fn contains(&self, scope: usize, step: usize) -> bool {
        self.scopes[scope].steps.contains(&step)
    }

    pub fn calls(&self, steps: Range<usize>) -> impl Iterator<Item = (usize, Call<'a>)> {
        steps.filter_map(|step| Some((step, self.call(step)?)))
    }

    pub fn accesses(&self, steps: Range<usize>) -> impl Iterator<Item = AccessAt<'a, '_>> {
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

    /// The accesses in `steps` of the variable whose [`Place::id`] is `id`, up to [`SEARCH_WINDOW`] of them.
    pub fn accesses_of(&self, id: usize, steps: Range<usize>) -> impl Iterator<Item = AccessAt<'a, '_>> {
        let all = self.accesses.get(&id).map_or(&[][..], Vec::as_slice);
        let from = all[all.partition_point(|step| *step < steps.start)..].iter().take(SEARCH_WINDOW);
        from.take_while(move |step| **step < steps.end).filter_map(|step| Some((*step, self.access(*step)?)))
    }

    /// Whether a variable itself may change in `steps`, as opposed to what it points to. One with more
    /// accesses than are searched is taken to change.
    pub fn may_change(&self, id: usize, steps: Range<usize>) -> bool {
        self.accesses_of(id, steps).enumerate().any(|(earlier, (_, access))| {
            earlier + 1 == SEARCH_WINDOW || (access.may_write() && access.place.is_whole())
        })
    }

    /// The scopes that contain a step, from the innermost, up to [`MAX_SCOPE_DEPTH`] of them. For an
    /// [`Action::Enter`], the first is the scope that it enters.
    pub fn scopes_around(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.steps[step].scope), |scope| self.scopes[*scope].parent)
            .take(MAX_SCOPE_DEPTH)
    }

    pub fn loops_around(&self, step: usize) -> impl Iterator<Item = usize> {
        self.scopes_around(step).filter(|scope| self.as_loop(*scope).is_some())
    }

    pub fn is_in_loop(&self, step: usize) -> bool {
        self.loops_around(step).next().is_some()
    }

    /// The directives among [`Self::scopes_around`], each with its scope.
    pub fn directives_around(&self, step: usize) -> impl Iterator<Item = (usize, &Directive)> {
        self.scopes_around(step).filter_map(|scope| Some((scope, self.directive(scope)?)))
    }

    /// As [`Self::directives_around`], but without a directive that the step itself enters.
    pub fn enclosing_directives(&self, step: usize) -> impl Iterator<Item = (usize, &Directive)> {
        self.directives_around(step).filter(move |(scope, _)| self.start(*scope) != step)
    }

    /// Whether two steps are in different arms of one branch.
    pub fn are_exclusive(&self, a: usize, b: usize) -> bool {
        let common = self.scopes_around(a).find(|scope| self.contains(*scope, b));
        common.is_some_and(|scope| self.is_branch(scope) && ![a, b].contains(&self.start(scope)))
    }

    /// Whether every path to `later` has run `earlier`. Jumps are ignored.
    pub fn dominates(&self, earlier: usize, later: usize) -> bool {
        // The body of a directive always runs, so only branches and loops can make `earlier` optional.
        let may_skip = |scope: &usize| self.start(*scope) != earlier && self.directive(*scope).is_none();
        earlier < later
            && self.scopes_around(earlier).find(may_skip).is_none_or(|scope| self.contains(scope, later))
    }

    /// The exit that a scope always ends with.
    pub fn last_exit(&self, scope: usize) -> Option<Exit<'a>> {
        let last = self.scopes[scope].steps.end - 1;
        self.exit(last).filter(|_| self.steps[last].scope == scope)
    }

    /// Whether `later` can run after `earlier` without a further iteration of any loop.
    pub fn leads_to(&self, earlier: usize, later: usize) -> bool {
        let leaves =
            |scope| matches!(self.last_exit(scope), Some(Exit::Return(_) | Exit::Abort | Exit::Goto));
        earlier < later
            && !self.are_exclusive(earlier, later)
            && !self.scopes_around(earlier).take_while(|scope| !self.contains(*scope, later)).any(leaves)
    }

    /// Whether the function's body declares a variable, and it is not `static`. A parameter is no local.
    pub fn is_local(&self, variable: &Variable) -> bool {
        let first = self.accesses_of(variable.declared, self.all_steps()).next();
        variable.is_automatic() && first.is_some_and(|(_, access)| access.mode == AccessMode::Declare)
    }

    /// Whether a step only reads a value to compare it, in the condition of the branch that follows, as in
    /// `if (request != MPI_REQUEST_NULL)`.
    pub fn only_compares(&self, step: usize) -> bool {
        let Some(access) = self.access(step).filter(|access| access.mode == AccessMode::Read) else {
            return false;
        };
        let next_test = self.scopes_in(step..step + SEARCH_WINDOW).next().and_then(|scope| self.test(scope));
        next_test.into_iter().flat_map(Tree::all).any(|tree| {
            matches!(tree.kind, Kind::Binary(op) if op.compares())
                && tree.children.iter().any(|side| std::ptr::eq(side, access.tree))
        })
    }

    /// A variable's position among the function's parameters.
    pub fn parameter(&self, variable: &Variable) -> Option<usize> {
        self.definition.parameters.iter().position(|(parameter, _)| parameter.declared == variable.declared)
    }

    /// The step and expression that give a local the only value that it ever has.
    pub fn sole_value(&self, variable: &Variable) -> Option<(usize, &'a Tree)> {
        let step = *self.sole_assignments.get(&variable.declared)?;
        Some((step, self.access(step)?.value?))
    }

    fn find_sole_assignment(&self, id: usize) -> Option<usize> {
        let mut accesses = self.accesses_of(id, self.all_steps());
        let (step, first) = accesses.find(|(_, access)| access.may_write() && access.place.is_whole())?;
        let is_sole = self.is_local(first.place.root)
            && first.mode != AccessMode::Update
            && !self.may_change(id, step + 1..usize::MAX);
        is_sole.then_some(step)
    }

    /// The loops that start in a scope, in the order of the source.
    pub fn loops_in(&self, scope: usize) -> impl Iterator<Item = usize> {
        self.scopes_in(self.steps_of(scope)).filter(|inner| self.as_loop(*inner).is_some())
    }

    /// The loops whose iterations a directive divides, from the outermost. `collapse(n)` makes them `n`.
    pub fn associated_loops(&self, scope: usize) -> Vec<usize> {
        let Some(directive) = self.directive(scope) else { return Vec::new() };
        if !["for", "simd", "taskloop", "distribute", "loop"].iter().any(|word| directive.is(word)) {
            return Vec::new();
        }
        let depth =
            directive.arguments("collapse").find_map(|count| count.trim_matches(['(', ')']).parse().ok());
        self.loops_in(scope).take(depth.unwrap_or(1)).collect()
    }
}
