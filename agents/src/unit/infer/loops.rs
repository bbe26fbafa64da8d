//! Walks loops. A body is walked once, with each counter's bounds widened to cover every iteration.
//!
//! ```c
//! for (int i = first; i < n; i++) x[i] = 0;
//! // `i++` removes the upper bound of i, and the test gives it n - 1. So x needs n elements.
//! ```

use vali_front::tree::{Kind, Tree, UnaryOp};
use vali_model::BinaryOp;
use vali_model::access_path::AccessPath;

use super::bound::Polynomial;
use super::usage::InputRole;
use super::value::SymbolicValue;
use super::walker::Walker;

/// A comparison in a loop's test, which may be between a counter and its limit.
struct Comparison<'a> {
    counter: &'a Tree,
    /// It is `counter <= limit`, so a rising counter reaches the limit itself.
    is_inclusive: bool,
    limit: &'a Tree,
}

impl<'a> Walker<'a> {
    /// `parts` are those that the loop has of its initialization, test, step and body.
    pub(super) fn for_loop(&mut self, has_init: bool, has_test: bool, parts: &'a [Tree]) {
        let (init, rest) = parts.split_at(usize::from(has_init).min(parts.len()));
        // Whenever the body runs, the initialization has run, so its stores replace earlier values.
        let guard_depth = std::mem::take(&mut self.guard_depth);
        self.statements(init);
        self.guard_depth = guard_depth;
        let (test, step_and_body) = rest.split_at(usize::from(has_test).min(rest.len()));
        self.any_loop(test.first(), &step_and_body.iter().rev().collect::<Vec<_>>());
    }

    /// `for (declaration : range) body`, which uses as many elements as the container has.
    pub(super) fn range_loop(&mut self, declaration: &'a Tree, range: &'a Tree, body: &'a Tree) {
        if let Some(container) = self.lvalue(range)
            && let Kind::Declaration { variable, .. } = &declaration.kind
        {
            let indices = self.load(&container.path.length()).bounds.indices();
            let contents = self.load(&container.path);
            match self.element(contents, &indices) {
                Some(element) if variable.reference => self.bind(variable, element),
                Some(element) => {
                    let value = self.load(&element.path);
                    self.values.insert(self.path_of(variable), value);
                }
                None => {}
            }
        }
        self.any_loop(None, &[body]);
    }

    /// `repeated` holds the body, and then the step if there is one.
    pub(super) fn any_loop(&mut self, test: Option<&'a Tree>, repeated: &[&'a Tree]) {
        let comparisons = test.map(comparisons_in).unwrap_or_default();
        let on_entry: Vec<_> =
            comparisons.iter().map(|comparison| self.counter(comparison.counter)).collect();
        for tree in repeated.iter().copied().chain(test).flat_map(Tree::all) {
            self.widen(tree);
        }
        for (comparison, on_entry) in comparisons.iter().zip(on_entry) {
            let limit = self.value(comparison.limit);
            if let Some((path, start)) = on_entry {
                self.limit_counter(&path, &start, &limit, comparison.is_inclusive);
            }
        }
        self.guarded(|walker| {
            if let Some(test) = test {
                walker.condition(test);
            }
            for tree in repeated {
                walker.statement(tree);
            }
        });
    }

    /// If `tree` updates a variable in place, removes the variable's bound in the direction that it moves.
    fn widen(&mut self, tree: &Tree) {
        use BinaryOp::{And, Div, Rem, Shr, Sub};
        let rises = match tree.kind {
            Kind::Unary(UnaryOp::Step { by, .. }) => by > 0,
            Kind::Assign(Some(operator)) => !matches!(operator, Sub | Div | Shr | Rem | And),
            _ => return,
        };
        let Some((path, mut value)) = tree.children.first().and_then(|object| self.counter(object)) else {
            return;
        };
        if rises {
            value.bounds.high = None;
        } else {
            value.bounds.low = Polynomial::default();
        }
        self.values.insert(path, SymbolicValue { input: None, literal: None, ..value });
    }

    /// Bounds the variable at `path` by `limit`, if the loop changes it. It held `start` before the loop.
    fn limit_counter(
        &mut self,
        path: &AccessPath,
        start: &SymbolicValue,
        limit: &SymbolicValue,
        is_inclusive: bool,
    ) {
        let Some(counter) = self.values.get_mut(path).filter(|counter| counter.bounds != start.bounds) else {
            return;
        };
        let is_falling = counter.bounds.high.is_some();
        if !is_falling {
            counter.bounds.high =
                if is_inclusive { limit.bounds.high.clone() } else { limit.bounds.indices().high };
        }
        // A condition on the counter depends on the limit too.
        counter.sources.extend(limit.sources.iter().cloned());
        let (lowest, highest) = if is_falling { (limit, start) } else { (start, limit) };
        self.add_role(lowest.bounds.exact().into_iter().flat_map(Polynomial::symbols), InputRole::Start);
        self.add_role(highest.bounds.high_symbols(), InputRole::Bound);
    }

    /// The path and the value of `tree`, if it is a plain variable that has been set.
    fn counter(&self, tree: &Tree) -> Option<(AccessPath, SymbolicValue)> {
        let Kind::Variable(variable) = &tree.bare().kind else { return None };
        if variable.reference {
            return None;
        }
        let path = self.path_of(variable);
        let value = self.values.get(&path)?.clone();
        Some((path, if tree.ty.points() { value.into_pointer() } else { value }))
    }
}

/// The comparisons that must all hold for `test` to hold. Either side may be the counter, so each is listed twice.
fn comparisons_in(test: &Tree) -> Vec<Comparison<'_>> {
    use BinaryOp::{Add, Ge, Gt, Le, Lt, Ne};
    match (&test.bare().kind, &test.bare().children[..]) {
        (Kind::And, operands) => operands.iter().flat_map(comparisons_in).collect(),
        (Kind::Binary(operator @ (Lt | Le | Gt | Ge | Ne)), [left, right]) => {
            // In `i + 1 < n`, the counter gets no further than in `i < n`.
            let counter = match (&left.bare().kind, left.bare().children.first()) {
                (Kind::Binary(Add) | Kind::Unary(UnaryOp::Step { .. }), Some(operand)) => operand,
                _ => left,
            };
            vec![
                Comparison { counter, is_inclusive: *operator == Le, limit: right },
                Comparison { counter: right, is_inclusive: *operator == Ge, limit: left },
            ]
        }
        _ => Vec::new(),
    }
}
