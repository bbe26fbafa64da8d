//! Builds a function's outline. This file has the builder, and turns statements and the directives before
//! them into scopes. `expressions` and `calls` add the steps inside those.

use std::collections::{HashMap, HashSet};

use vali_front::tree::{Kind, Tree, UnaryOp};
use vali_front::{Definition, Source};
use vali_model::{BinaryOp, Directive};

use super::{Access, AccessMode, Action, Counter, Exit, Loop, Outline, Scope, ScopeKind, Step};
use crate::constants::literal;
use crate::place::{Place, variable_of};

pub(super) struct Builder<'a> {
    source: &'a Source,
    outline: Outline<'a>,
    /// The innermost open scope.
    scope: usize,
    /// The offsets of the pragmas that have a scope already. A statement may start at the same offset as
    /// its first child, and both would otherwise open the pragmas before it.
    seen_pragmas: HashSet<usize>,
}

/// The outline of a function. If vali doesn't understand the body, it has only the step that enters it.
pub fn outline<'a>(source: &'a Source, definition: &'a Definition) -> Outline<'a> {
    let outline = Outline {
        definition,
        scopes: Vec::new(),
        steps: Vec::new(),
        accesses: HashMap::new(),
        sole_assignments: HashMap::new(),
    };
    let mut builder = Builder { source, outline, scope: 0, seen_pragmas: HashSet::new() };
    builder.open(ScopeKind::Body, definition.offset);
    builder.outline.scopes[0].parent = None;
    if let Ok(body) = &definition.body {
        builder.expressions(&definition.initializers);
        builder.statement(body);
    }
    builder.close(definition.span.end);
    let outline = builder.outline;
    let sole_assignments =
        outline.accesses.keys().filter_map(|id| Some((*id, outline.find_sole_assignment(*id)?))).collect();
    Outline { sole_assignments, ..outline }
}

/// Whether a directive has no statement that it applies to, such as `barrier`.
fn stands_alone(directive: &Directive) -> bool {
    let words = "barrier taskwait taskyield flush cancel cancellation enter exit update threadprivate declare \
                 depobj scan allocate requires nothing error interop";
    words.split_whitespace().any(|word| directive.is(word))
        || (directive.name == "ordered" && (directive.has("depend") || directive.has("doacross")))
}

/// Recognises a counting loop from the three parts of a `for` header.
fn counter<'a>(init: &'a Tree, test: &'a Tree, increment: &'a Tree) -> Option<Counter<'a>> {
    let (Kind::Binary(op), [left, right]) = (&test.bare().kind, &test.bare().children[..]) else {
        return None;
    };
    let initialized = |tree: &'a Tree| match (&tree.kind, &tree.children[..]) {
        (Kind::Declaration { variable, initialized: true }, [.., first]) => Some((variable, first)),
        (Kind::Assign(None), [target, first]) => Some((variable_of(target)?, first)),
        _ => None,
    };
    let names = |tree: &Tree, id: usize| variable_of(tree).is_some_and(|variable| variable.declared == id);
    let (variable, first) = init
        .all()
        .filter_map(initialized)
        .find(|(variable, _)| names(left, variable.declared) || names(right, variable.declared))?;
    let is_counter = |tree: &Tree| names(tree, variable.declared);
    let stride = increment.all().find_map(|tree| match (&tree.kind, &tree.children[..]) {
        (Kind::Unary(UnaryOp::Step { by, .. }), [target]) if is_counter(target) => Some(*by),
        (Kind::Assign(Some(BinaryOp::Add)), [target, by]) if is_counter(target) => literal(by),
        (Kind::Assign(Some(BinaryOp::Sub)), [target, by]) if is_counter(target) => literal(by)?.checked_neg(),
        _ => None,
    });
    Some(Counter {
        variable,
        first,
        limit: if is_counter(left) { right } else { left },
        reaches_limit: matches!(op, BinaryOp::Le | BinaryOp::Ge),
        stride: stride.filter(|by| *by != 0),
    })
}

impl<'a> Builder<'a> {
    /// Adds a step to the open scope, and returns its index.
    pub fn push(&mut self, offset: usize, action: Action<'a>) -> usize {
        let step = self.outline.steps.len();
        if let Action::Access(access) = &action {
            self.outline.accesses.entry(access.place.id()).or_default().push(step);
        }
        self.outline.steps.push(Step { scope: self.scope, offset, action });
        step
    }

    pub fn push_access(&mut self, access: Access<'a>) {
        self.push(access.tree.span.start, Action::Access(access));
    }

    pub fn push_exit(&mut self, offset: usize, exit: Exit<'a>) {
        self.push(offset, Action::Exit(exit));
    }

    /// Opens a scope inside the open one, and returns its index.
    fn open(&mut self, kind: ScopeKind<'a>, offset: usize) -> usize {
        let parent = self.scope;
        self.scope = self.outline.scopes.len();
        if let ScopeKind::Arm(_) = kind
            && let ScopeKind::Branch { arms, .. } = &mut self.outline.scopes[parent].kind
        {
            arms.push(self.scope);
        }
        let start = self.outline.steps.len();
        self.outline.scopes.push(Scope { parent: Some(parent), kind, steps: start..start, end: offset });
        self.push(offset, Action::Enter);
        self.scope
    }

    /// Closes the open scope, which ends at the offset `end`.
    fn close(&mut self, end: usize) {
        let scope = &mut self.outline.scopes[self.scope];
        scope.steps.end = self.outline.steps.len();
        scope.end = end;
        self.scope = scope.parent.unwrap_or(0);
    }

    fn close_several(&mut self, count: usize, end: usize) {
        for _ in 0..count {
            self.close(end);
        }
    }

    /// Opens a scope for each directive that stands right before `offset`, and returns how many stay open.
    fn open_directives(&mut self, offset: usize) -> usize {
        let mut still_open = 0;
        for pragma in self.source.pragmas_in(self.source.before(offset)..offset) {
            let Some(directive) = pragma.directive() else { continue };
            if !self.seen_pragmas.insert(pragma.span.start) {
                continue;
            }
            let is_alone = stands_alone(&directive);
            self.open(ScopeKind::Directive(directive), pragma.span.start);
            if is_alone {
                self.close(pragma.span.start);
            } else {
                still_open += 1;
            }
        }
        still_open
    }

    pub fn statements(&mut self, trees: impl IntoIterator<Item = &'a Tree>) {
        for tree in trees {
            self.statement(tree);
        }
    }

    fn statement(&mut self, tree: &'a Tree) {
        let offset = tree.span.start;
        let directive_count = self.open_directives(offset);
        match (&tree.kind, &tree.children[..]) {
            (Kind::Compound, children) => {
                self.statements(children);
                // A directive such as `barrier` may stand last, with no statement after it.
                let trailing_count = self.open_directives(tree.span.end.saturating_sub(1));
                self.close_several(trailing_count, tree.span.end);
            }
            (
                Kind::Declarations | Kind::Attributed | Kind::Headed | Kind::Label(_) | Kind::Default,
                children,
            ) => {
                self.statements(children);
            }
            // The handlers of a `try` are left out, since they run only after an error.
            (Kind::Try, [body, ..]) | (Kind::Case, [.., body]) => self.statement(body),
            (Kind::If, [test, then, rest @ ..]) => self.branch(tree, test, [Some(then), rest.first()]),
            (Kind::Switch, [test, body]) => self.switch(tree, test, body),
            (Kind::While, [test, body]) => {
                self.loop_scope(tree, Loop { test: Some(test), ..Loop::default() }, body, None);
            }
            (Kind::Do, [body, test]) => self.do_loop(tree, body, test),
            (Kind::For { init, test, step }, [parts @ .., body]) => {
                let mut parts = parts.iter();
                let [init, test, increment] =
                    [init, test, step].map(|has| if *has { parts.next() } else { None });
                self.statements(init);
                let counter = match (init, test, increment) {
                    (Some(init), Some(test), Some(increment)) => counter(init, test, increment),
                    _ => None,
                };
                self.loop_scope(tree, Loop { test, counter, ..Loop::default() }, body, increment);
            }
            (Kind::RangeFor, [_, range, body]) => {
                self.expression(range);
                self.loop_scope(tree, Loop { is_range: true, ..Loop::default() }, body, None);
            }
            (Kind::Declaration { variable, initialized }, parts) => {
                self.expressions(parts);
                let value = parts.last().filter(|_| *initialized);
                if let Some(bound) = value.filter(|value| variable.reference && value.writable)
                    && let Some(place) = Place::of(bound)
                {
                    self.push_access(Access::new(place, AccessMode::AddressTaken, bound));
                }
                self.push_access(Access {
                    value,
                    ..Access::new(Place::whole(variable), AccessMode::Declare, tree)
                });
            }
            (Kind::Return, value) => {
                self.expressions(value);
                self.push_exit(offset, Exit::Return(value.first()));
            }
            (Kind::Break, _) => self.push_exit(offset, Exit::Break),
            (Kind::Continue, _) => self.push_exit(offset, Exit::Continue),
            (Kind::Goto(_) | Kind::ComputedGoto, _) => self.push_exit(offset, Exit::Goto),
            _ => self.expression(tree),
        }
        self.close_several(directive_count, tree.span.end);
    }

    /// Adds a branch with an arm for true and one for false. A constant test gives only the arm that runs.
    pub fn branch(&mut self, whole: &'a Tree, test: &'a Tree, arms: [Option<&'a Tree>; 2]) {
        if let Some(value) = literal(test) {
            self.statements(arms[usize::from(value == 0)]);
            return;
        }
        self.expression(test);
        self.open(ScopeKind::Branch { test, arms: Vec::new(), is_switch: false }, whole.span.start);
        for arm in arms {
            let span = arm.map_or(whole.span.end..whole.span.end, |arm| arm.span.clone());
            self.open(ScopeKind::Arm(Vec::new()), span.start);
            self.statements(arm);
            self.close(span.end);
        }
        self.close(whole.span.end);
    }

    /// Adds a branch with an arm for each group of labels. An arm lasts until the next label.
    fn switch(&mut self, whole: &'a Tree, test: &'a Tree, body: &'a Tree) {
        self.expression(test);
        let branch =
            self.open(ScopeKind::Branch { test, arms: Vec::new(), is_switch: true }, whole.span.start);
        let children =
            if body.kind == Kind::Compound { &body.children[..] } else { std::slice::from_ref(body) };
        let mut has_default = false;
        for child in children {
            // In the tree, `case 1: case 2: f();` is nested: each label holds what follows it.
            let mut inner = child;
            let mut labels = Vec::new();
            let mut is_default = false;
            while let (Kind::Case | Kind::Default, [values @ .., rest]) = (&inner.kind, &inner.children[..]) {
                labels.extend(values);
                is_default |= inner.kind == Kind::Default;
                inner = rest;
            }
            if is_default || !labels.is_empty() {
                if self.scope != branch {
                    self.close(child.span.start);
                }
                self.open(ScopeKind::Arm(if is_default { Vec::new() } else { labels }), child.span.start);
            }
            has_default |= is_default;
            self.statement(inner);
        }
        if self.scope != branch {
            self.close(whole.span.end);
        }
        if !has_default {
            self.open(ScopeKind::Arm(Vec::new()), whole.span.end);
            self.close(whole.span.end);
        }
        self.close(whole.span.end);
    }

    fn do_loop(&mut self, whole: &'a Tree, body: &'a Tree, test: &'a Tree) {
        let has_jump = || body.all().any(|inner| matches!(inner.kind, Kind::Break | Kind::Continue));
        // Macros wrap their statements in `do ... while (0)`, which is no loop.
        if literal(test) == Some(0) && !has_jump() {
            self.statement(body);
        } else {
            self.loop_scope(
                whole,
                Loop { test: Some(test), tests_last: true, ..Loop::default() },
                body,
                Some(test),
            );
        }
    }

    /// Adds a loop. `after_body` is the increment of a `for`, or the test of a `do`.
    fn loop_scope(
        &mut self,
        whole: &'a Tree,
        header: Loop<'a>,
        body: &'a Tree,
        after_body: Option<&'a Tree>,
    ) {
        let scope = self.open(ScopeKind::Loop(header.clone()), whole.span.start);
        if let Some(test) = header.test
            && !header.tests_last
        {
            self.expression(test);
        }
        if header.is_range {
            // Each iteration declares the loop's variable anew.
            self.statements(whole.children.first());
        }
        let body_start = self.outline.steps.len();
        self.statement(body);
        let body = body_start..self.outline.steps.len();
        self.outline.scopes[scope].kind = ScopeKind::Loop(Loop { body, ..header });
        if let Some(after_body) = after_body {
            self.expression(after_body);
        }
        self.close(whole.span.end);
    }
}
