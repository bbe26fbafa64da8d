//! Turns statements, and the directives before them, into scopes.

use std::collections::{HashMap, HashSet};

use vali_front::tree::{Kind, Tree, UnaryOp};
use vali_front::{Definition, Source};
use vali_model::{BinaryOp, Directive};

use super::{Action, Counter, Exit, Loop, Mode, Outline, Scope, Shape, Step};
use crate::constants::literal;
use crate::place::{Place, variable_of};

pub(super) struct Builder<'a> {
    source: &'a Source,
    pub outline: Outline<'a>,
    scope: usize,
    /// The offsets of the pragmas so far. Statements that wrap others start where they do.
    taken: HashSet<usize>,
}

/// A function whose body is not understood has no steps but the first.
pub fn outline<'a>(source: &'a Source, definition: &'a Definition) -> Outline<'a> {
    let outline = Outline {
        definition,
        scopes: Vec::new(),
        steps: Vec::new(),
        accesses: HashMap::new(),
        sole: HashMap::new(),
    };
    let mut builder = Builder { source, outline, scope: 0, taken: HashSet::new() };
    builder.open(Shape::Body, definition.offset);
    builder.outline.scopes[0].parent = None;
    if let Ok(body) = &definition.body {
        definition.initializers.iter().for_each(|initializer| builder.expression(initializer));
        builder.statement(body);
    }
    builder.close(definition.span.end);
    let outline = builder.outline;
    let sole = outline.accesses.keys().filter_map(|id| Some((*id, outline.sole_step(*id)?))).collect();
    Outline { sole, ..outline }
}

fn stands_alone(directive: &Directive) -> bool {
    let words = "barrier taskwait taskyield flush cancel cancellation enter exit update threadprivate declare \
                 depobj scan allocate requires nothing error interop";
    words.split_whitespace().any(|word| directive.is(word))
        || (directive.name == "ordered" && (directive.has("depend") || directive.has("doacross")))
}

fn counter<'a>(init: &'a Tree, test: &'a Tree, step: &'a Tree) -> Option<Counter<'a>> {
    let (Kind::Binary(op), [left, right]) = (&test.bare().kind, &test.bare().children[..]) else {
        return None;
    };
    let start = |tree: &'a Tree| match (&tree.kind, &tree.children[..]) {
        (Kind::Declaration { variable, initialized: true }, [.., first]) => Some((variable, first)),
        (Kind::Assign(None), [target, first]) => Some((variable_of(target)?, first)),
        _ => None,
    };
    let (variable, first, limit) = init.all().filter_map(start).find_map(|(variable, first)| {
        let is_it = |side| variable_of(side).is_some_and(|own| own.declared == variable.declared);
        Some((variable, first, if is_it(left) { right } else { is_it(right).then_some(left)? }))
    })?;
    let is_it = |side| variable_of(side).is_some_and(|own| own.declared == variable.declared);
    let stride = step.all().find_map(|tree| match (&tree.kind, &tree.children[..]) {
        (Kind::Unary(UnaryOp::Step { by, .. }), [target]) if is_it(target) => Some(*by),
        (Kind::Assign(Some(BinaryOp::Add)), [target, by]) if is_it(target) => literal(by),
        (Kind::Assign(Some(BinaryOp::Sub)), [target, by]) if is_it(target) => literal(by)?.checked_neg(),
        _ => None,
    });
    let reaches_limit = matches!(op, BinaryOp::Le | BinaryOp::Ge);
    Some(Counter { variable, first, limit, reaches_limit, stride: stride.filter(|by| *by != 0) })
}

impl<'a> Builder<'a> {
    pub fn push(&mut self, at: usize, action: Action<'a>) -> usize {
        let step = self.outline.steps.len();
        if let Action::Access(access) = &action {
            self.outline.accesses.entry(access.place.id()).or_default().push(step);
        }
        self.outline.steps.push(Step { scope: self.scope, at, action });
        step
    }

    fn open(&mut self, shape: Shape<'a>, at: usize) -> usize {
        let (start, parent) = (self.outline.steps.len(), self.scope);
        self.scope = self.outline.scopes.len();
        if let (Shape::Arm(_), Some(Scope { shape: Shape::Branch { arms, .. }, .. })) =
            (&shape, self.outline.scopes.get_mut(parent))
        {
            arms.push(self.scope);
        }
        self.outline.scopes.push(Scope { parent: Some(parent), shape, steps: start..start, end: at });
        self.push(at, Action::Enter);
        self.scope
    }

    fn close(&mut self, end: usize) {
        let scope = &mut self.outline.scopes[self.scope];
        (scope.steps.end, scope.end) = (self.outline.steps.len(), end);
        self.scope = scope.parent.unwrap_or(0);
    }

    /// Opens the directives that stand right before `offset`, and says how many stay open.
    fn directives(&mut self, offset: usize) -> usize {
        let mut open = 0;
        for pragma in self.source.pragmas_in(self.source.before(offset)..offset) {
            let Some(directive) = pragma.directive().filter(|_| self.taken.insert(pragma.span.start)) else {
                continue;
            };
            let is_alone = stands_alone(&directive);
            self.open(Shape::Directive(directive), pragma.span.start);
            if is_alone { self.close(pragma.span.start) } else { open += 1 }
        }
        open
    }

    pub fn statement(&mut self, tree: &'a Tree) {
        let (open, at) = (self.directives(tree.span.start), tree.span.start);
        match (&tree.kind, &tree.children[..]) {
            (Kind::Compound, all) => {
                all.iter().for_each(|child| self.statement(child));
                (0..self.directives(tree.span.end.saturating_sub(1))).for_each(|_| self.close(tree.span.end));
            }
            (Kind::Declarations | Kind::Attributed | Kind::Headed | Kind::Label(_) | Kind::Default, all) => {
                all.iter().for_each(|child| self.statement(child))
            }
            // Handlers run only after an error.
            (Kind::Try, [body, ..]) | (Kind::Case, [.., body]) => self.statement(body),
            (Kind::If, [test, then, rest @ ..]) => self.choice(tree, test, [Some(then), rest.first()]),
            (Kind::Switch, [test, body]) => self.switch(tree, test, body),
            (Kind::While, [test, body]) => {
                self.repeat(tree, Loop { test: Some(test), ..Loop::default() }, body, None)
            }
            (Kind::Do, [body, test]) => {
                let jumps = || body.all().any(|inner| matches!(inner.kind, Kind::Break | Kind::Continue));
                let own = Loop { test: Some(test), tests_last: true, ..Loop::default() };
                if literal(test) == Some(0) && !jumps() {
                    self.statement(body)
                } else {
                    self.repeat(tree, own, body, Some(test))
                }
            }
            (Kind::For { init, test, step }, [header @ .., body]) => {
                let mut header = header.iter();
                let [init, test, step] = [init, test, step].map(|has| has.then(|| header.next()).flatten());
                init.into_iter().for_each(|init| self.statement(init));
                let counter =
                    init.zip(test).zip(step).and_then(|((init, test), step)| counter(init, test, step));
                self.repeat(tree, Loop { test, counter, ..Loop::default() }, body, step);
            }
            (Kind::RangeFor, [_, range, body]) => {
                self.expression(range);
                self.repeat(tree, Loop { is_range: true, ..Loop::default() }, body, None);
            }
            (Kind::Declaration { variable, initialized }, parts) => {
                let value = parts.last().filter(|_| *initialized);
                parts.iter().for_each(|part| self.expression(part));
                if let Some(bound) = value.filter(|value| variable.reference && value.writable) {
                    self.touch(Place::of(bound), Mode::Lend, bound);
                }
                self.change(Some(Place::whole(variable)), Mode::Declare, tree, value, None);
            }
            (Kind::Return, value) => {
                value.iter().for_each(|value| self.expression(value));
                self.push(at, Action::Exit(Exit::Return(value.first())));
            }
            (Kind::Break, _) => _ = self.push(at, Action::Exit(Exit::Break)),
            (Kind::Continue, _) => _ = self.push(at, Action::Exit(Exit::Continue)),
            (Kind::Goto(_) | Kind::ComputedGoto, _) => _ = self.push(at, Action::Exit(Exit::Goto)),
            _ => self.expression(tree),
        }
        (0..open).for_each(|_| self.close(tree.span.end));
    }

    pub fn choice(&mut self, whole: &'a Tree, test: &'a Tree, arms: [Option<&'a Tree>; 2]) {
        if let Some(value) = literal(test) {
            return arms[usize::from(value == 0)].into_iter().for_each(|arm| self.statement(arm));
        }
        self.expression(test);
        self.open(Shape::Branch { test, arms: Vec::new(), is_switch: false }, whole.span.start);
        for arm in arms {
            let span = arm.map_or(whole.span.end..whole.span.end, |arm| arm.span.clone());
            self.open(Shape::Arm(Vec::new()), span.start);
            arm.into_iter().for_each(|arm| self.statement(arm));
            self.close(span.end);
        }
        self.close(whole.span.end);
    }

    fn switch(&mut self, whole: &'a Tree, test: &'a Tree, body: &'a Tree) {
        self.expression(test);
        let branch = self.open(Shape::Branch { test, arms: Vec::new(), is_switch: true }, whole.span.start);
        let mut has_default = false;
        for child in if body.kind == Kind::Compound { &body.children[..] } else { std::slice::from_ref(body) }
        {
            let (mut inner, mut labels, mut is_default) = (child, Vec::new(), false);
            while let (Kind::Case | Kind::Default, [values @ .., rest]) = (&inner.kind, &inner.children[..]) {
                labels.extend(values);
                (is_default, inner) = (is_default || inner.kind == Kind::Default, rest);
            }
            if is_default || !labels.is_empty() {
                if self.scope != branch {
                    self.close(child.span.start);
                }
                self.open(Shape::Arm(if is_default { Vec::new() } else { labels }), child.span.start);
            }
            has_default |= is_default;
            self.statement(inner);
        }
        if self.scope != branch {
            self.close(whole.span.end);
        }
        if !has_default {
            self.open(Shape::Arm(Vec::new()), whole.span.end);
            self.close(whole.span.end);
        }
        self.close(whole.span.end);
    }

    fn repeat(&mut self, whole: &'a Tree, own: Loop<'a>, body: &'a Tree, after: Option<&'a Tree>) {
        let scope = self.open(Shape::Loop(own.clone()), whole.span.start);
        own.test.into_iter().filter(|_| !own.tests_last).for_each(|test| self.expression(test));
        whole.children.iter().take(own.is_range.into()).for_each(|declared| self.statement(declared));
        let start = self.outline.steps.len();
        self.statement(body);
        self.outline.scopes[scope].shape = Shape::Loop(Loop { body: start..self.outline.steps.len(), ..own });
        after.into_iter().for_each(|after| self.expression(after));
        self.close(whole.span.end);
    }
}
