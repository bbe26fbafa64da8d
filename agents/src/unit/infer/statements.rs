//! Follows statements: what conditions test, and how far the variables of loops get.

use vali_front::Definition;
use vali_front::pragma;
use vali_front::tree::{Kind, Tree, UnaryOp};
use vali_model::BinaryOp;

use super::walk::{RANK, Value, Walker};
use super::{Polynomial, Range, Role};

impl<'a> Walker<'a> {
    pub(super) fn guarded<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        self.guards += 1;
        let result = walk(self);
        self.guards -= 1;
        result
    }

    pub(super) fn statement(&mut self, tree: &'a Tree) {
        match (&tree.kind, &tree.children[..]) {
            (Kind::If, [test, arms @ ..]) => {
                self.condition(test);
                self.guarded(|walker| arms.iter().for_each(|arm| walker.statement(arm)));
            }
            (Kind::Switch, [test, body]) => {
                let test = self.condition(test);
                for label in
                    body.all().filter(|own| own.kind == Kind::Case).filter_map(|case| case.children.first())
                {
                    self.value(label)
                        .range
                        .as_constant()
                        .iter()
                        .for_each(|own| self.compare(&test, &own.to_string()));
                }
                self.guarded(|walker| walker.statement(body));
            }
            (Kind::While, [test, body]) | (Kind::Do, [body, test]) => self.repeat(Some(test), &[body]),
            (Kind::For { init, test, .. }, parts) => {
                let (first, rest) = parts.split_at(usize::from(*init).min(parts.len()));
                let guards = std::mem::take(&mut self.guards);
                first.iter().for_each(|init| self.statement(init));
                self.guards = guards;
                let (test, rest) = rest.split_at(usize::from(*test).min(rest.len()));
                self.repeat(test.first(), &Vec::from_iter(rest.iter().rev()));
            }
            (Kind::RangeFor, [declared, range, body]) => {
                if let Some((container, Kind::Declaration { variable, .. })) =
                    self.place(range).map(|own| (own.path, &declared.kind))
                {
                    let last =
                        self.load(&format!("{container}#")).range.high.map(|length| length.shifted(-1));
                    let elements = self.load(&container);
                    match self.element(elements, &Range::up_to(last)) {
                        Some(place) if variable.reference => self.bind(variable, place),
                        Some(place) => {
                            let value = self.load(&place.path);
                            self.values.insert(self.path_of(variable), value);
                        }
                        None => {}
                    }
                }
                self.repeat(None, &[body]);
            }
            (Kind::Declaration { variable, initialized }, parts) => {
                let Some((initializer, sizes)) = parts.split_last().filter(|_| *initialized) else {
                    return parts.iter().for_each(|size| self.size(size));
                };
                sizes.iter().for_each(|size| self.size(size));
                if variable.reference && initializer.root().is_some() {
                    return self.place(initializer).into_iter().for_each(|place| self.bind(variable, place));
                }
                let value = self.value(initializer);
                if let Some(target) = &value.target {
                    self.note_cast(target, self.source(), tree.span.start..variable.declared);
                }
                self.values.insert(self.path_of(variable), value);
            }
            (Kind::Return, [value]) => {
                let value = self.value(value);
                if let Some(frame) = self.frames.last_mut() {
                    frame.result =
                        Some(frame.result.as_ref().map_or(value.clone(), |other| value.joined(other)));
                }
            }
            (Kind::Declarations | Kind::Attributed | Kind::Catch, parts) => {
                parts.iter().for_each(|part| self.statement(part))
            }
            _ if tree.is_simple() => _ = self.value(tree),
            (_, parts) => parts.iter().for_each(|part| self.statement(part)),
        }
    }

    fn size(&mut self, tree: &'a Tree) {
        let size = self.value(tree);
        self.mark(&size.from, Role::Bound);
    }

    pub(super) fn condition(&mut self, test: &'a Tree) -> Value {
        let (value, line) = (self.value(test), self.source().place(test.span.start).1);
        self.usage.asks_rank |= value.from.contains(RANK);
        value.from.iter().for_each(|path| _ = self.fact(path).decides.insert(line));
        value
    }

    /// `parts` are the body, then the step.
    fn repeat(&mut self, test: Option<&'a Tree>, parts: &[&'a Tree]) {
        let limits = Vec::from_iter(test.into_iter().flat_map(comparisons));
        let starts = Vec::from_iter(limits.iter().map(|(counter, ..)| self.counter(counter)));
        for change in parts.iter().copied().chain(test).flat_map(Tree::all) {
            let rises = match change.kind {
                Kind::Unary(UnaryOp::Step { by, .. }) => by > 0,
                Kind::Assign(Some(operator)) => !matches!(
                    operator,
                    BinaryOp::Sub | BinaryOp::Div | BinaryOp::Shr | BinaryOp::Rem | BinaryOp::And
                ),
                _ => continue,
            };
            if let Some((path, mut value)) = change.children.first().and_then(|own| self.counter(own)) {
                if rises {
                    value.range.high = None
                } else {
                    value.range.low = Polynomial::default()
                }
                self.values.insert(path, Value { input: None, literal: None, ..value });
            }
        }
        for ((_, operator, limit), start) in limits.into_iter().zip(starts) {
            let (limit, Some((path, start))) = (self.value(limit), start) else { continue };
            let Some(value) = self.values.get_mut(&path).filter(|value| value.range != start.range) else {
                continue;
            };
            let (first, last) = match operator {
                _ if value.range.high.is_some() => (&limit, &start),
                BinaryOp::Le => {
                    value.range.high = limit.range.high.clone();
                    (&start, &limit)
                }
                _ => {
                    value.range.high = limit.range.high.as_ref().map(|high| high.shifted(-1));
                    (&start, &limit)
                }
            };
            // What the counter decides, its limits do.
            value.from.extend(limit.from.iter().cloned());
            self.mark(first.range.exact().into_iter().flat_map(Polynomial::symbols), Role::Start);
            self.mark(last.range.high.iter().flat_map(Polynomial::symbols), Role::Bound);
        }
        self.guarded(|walker| {
            test.into_iter().for_each(|test| _ = walker.condition(test));
            parts.iter().for_each(|part| walker.statement(part));
        });
    }

    /// The path and value of what is a plain variable.
    fn counter(&mut self, tree: &Tree) -> Option<(String, Value)> {
        let Kind::Variable(variable) = &tree.bare().kind else { return None };
        let path = Some(self.path_of(variable)).filter(|_| !variable.reference)?;
        let value = self.values.get(&path)?.clone();
        Some((path, if tree.ty.points() { value.pointer() } else { value }))
    }

    /// Clauses are text, so only the parameters that they name are followed.
    pub(super) fn directives(&mut self, definition: &'a Definition) {
        let source = self.source();
        for own in source.pragmas_in(definition.span.clone()).iter().filter(|_| source.dialect.openmp) {
            let Some(directive) = own.directive() else { continue };
            self.usage.has_openmp = true;
            for (clause, argument) in
                directive.clauses.iter().filter_map(|own| Some((&*own.name, own.argument.as_ref()?)))
            {
                let names = pragma::names(argument);
                for (parameter, _) in
                    definition.parameters.iter().filter(|(own, _)| names.contains(&&*own.name))
                {
                    let value = self.load(&self.path_of(parameter));
                    value.from.iter().for_each(|path| self.fact(path).is_read = true);
                    match clause {
                        "num_threads" => self.mark(&value.input, Role::Threads),
                        "schedule" | "grainsize" | "num_tasks" => self.mark(&value.input, Role::Divisor),
                        "if" | "final" => {
                            let numbers = argument
                                .split(|c: char| !c.is_alphanumeric())
                                .filter(|word| word.parse::<u32>().is_ok());
                            numbers.for_each(|number| self.compare(&value, number));
                        }
                        _ => {}
                    }
                }
            }
        }
    }
}

/// The comparisons that must all hold, each both ways round: a side, the operator, and the other side.
fn comparisons(test: &Tree) -> Vec<(&Tree, BinaryOp, &Tree)> {
    use BinaryOp::*;
    match (&test.bare().kind, &test.bare().children[..]) {
        (Kind::And, parts) => parts.iter().flat_map(comparisons).collect(),
        (Kind::Binary(operator @ (Lt | Le | Gt | Ge | Ne)), [a, b]) => {
            let mirrored =
                [(Lt, Gt), (Le, Ge), (Gt, Lt), (Ge, Le)].into_iter().find(|(own, _)| own == operator);
            // In `i + 1 < n`, the counter gets no further than in `i < n`.
            let counter = match (&a.bare().kind, a.bare().children.first()) {
                (Kind::Binary(Add) | Kind::Unary(UnaryOp::Step { .. }), Some(first)) => first,
                _ => a,
            };
            vec![(counter, *operator, b), (b, mirrored.map_or(Ne, |(_, other)| other), a)]
        }
        _ => Vec::new(),
    }
}
