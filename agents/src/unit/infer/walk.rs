//! Follows values through expressions and calls.

use std::collections::{BTreeSet, HashMap};

use vali_front::tree::{Callee, Kind, Storage, Tree, Type, UnaryOp, Variable};
use vali_front::{Definition, Source};
use vali_model::BinaryOp;

use super::{Code, Fact, Path, Polynomial, Range, Role, SIZE, Usage, global};

const MAX_CALL_DEPTH: usize = 8;
/// Past this many trees, no further call is followed.
const MAX_STEPS: usize = 300_000;
const MAX_CAST_WORDS: usize = 16;
/// Stands among a value's inputs for the rank that MPI gives.
pub(super) const RANK: &str = "rank";

#[derive(Clone, Debug, Default)]
pub struct Value {
    /// An integer's bounds, or a pointer's offset.
    pub range: Range,
    /// The element that it points to.
    pub target: Option<Path>,
    /// The input that it is, unchanged.
    pub input: Option<Path>,
    /// The inputs that it is computed from.
    pub from: BTreeSet<Path>,
    pub literal: Option<String>,
    /// The `sizeof` that it is a multiple of.
    pub unit: Option<i64>,
}

impl Value {
    /// What is at `path` before the code changes it.
    pub fn at(path: &str) -> Value {
        let range = Range::exactly(Polynomial::symbol(path));
        Value { range, input: Some(path.into()), from: [path.into()].into(), ..Value::default() }
    }

    pub fn pointer_to(path: &str) -> Value {
        Value { range: Range::constant(0), target: Some(path.into()), ..Value::default() }
    }

    pub(super) fn within(range: Range) -> Value {
        Value { range, ..Value::default() }
    }

    pub(super) fn joined(&self, other: &Value) -> Value {
        let pointer = [self, other].into_iter().find(|own| own.target.is_some());
        Value {
            range: pointer.map_or_else(|| self.range.joined(&other.range), |own| own.range.clone()),
            target: pointer.and_then(|own| own.target.clone()),
            input: self.input.clone().or(other.input.clone()),
            from: &self.from | &other.from,
            ..Value::default()
        }
    }

    /// As a pointer: an input that nothing has assigned points to its own elements.
    pub(super) fn pointer(self) -> Value {
        match (&self.target, &self.input) {
            (None, Some(input)) => {
                Value { range: Range::constant(0), target: Some(format!("{input}[]")), ..self }
            }
            _ => self,
        }
    }
}

/// An object that an expression names. An element has its index.
#[derive(Clone)]
pub(super) struct Place {
    pub path: Path,
    pub index: Range,
}

pub(super) struct Frame<'a> {
    pub source: &'a Source,
    pub key: &'a str,
    number: usize,
    this: Value,
    /// What each reference is bound to.
    references: HashMap<usize, Place>,
    pub result: Option<Value>,
}

pub struct Walker<'a> {
    code: &'a Code<'a>,
    pub usage: Usage,
    pub(super) values: HashMap<Path, Value>,
    /// What the code has surely set, so that reading it is not reading an input.
    pub(super) settled: BTreeSet<Path>,
    pub(super) frames: Vec<Frame<'a>>,
    /// How many conditions and loops are around.
    pub(super) guards: usize,
    /// For frames and allocations.
    numbers: usize,
    steps: usize,
}

fn is_local(path: &str) -> bool {
    path.starts_with('%')
}

impl<'a> Walker<'a> {
    pub fn new(code: &'a Code<'a>) -> Walker<'a> {
        let (usage, values, settled) = Default::default();
        Walker { code, usage, values, settled, frames: Vec::new(), guards: 0, numbers: 0, steps: 0 }
    }

    /// Walks the function `key`. An argument for a reference points to its object.
    pub fn call(&mut self, key: &str, this: Value, arguments: Vec<Value>) -> Option<Value> {
        let (file, definition) = self.code.get(key)?;
        let body = definition.body.as_ref().ok()?;
        if self.frames.iter().any(|frame| frame.key == definition.key) {
            return Some(Value::default());
        }
        if self.frames.len() >= MAX_CALL_DEPTH || self.steps > MAX_STEPS {
            return None;
        }
        let (source, key, number) = (&file.source, &*definition.key, self.number());
        self.frames.push(Frame { source, key, number, this, references: HashMap::new(), result: None });
        for ((parameter, _), value) in definition.parameters.iter().zip(arguments) {
            match value.target.clone().filter(|_| parameter.reference) {
                Some(path) => self.bind(parameter, Place { path, index: value.range }),
                None => _ = self.values.insert(self.path_of(parameter), value),
            }
        }
        self.initializers(definition);
        self.directives(definition);
        self.statement(body);
        Some(self.frames.pop()?.result.unwrap_or_default())
    }

    fn initializers(&mut self, definition: &'a Definition) {
        let source = self.source();
        for initializer in &definition.initializers {
            // A member of class type has its name inside its initializer, and any other before the bracket.
            let first = source.token_from(initializer.span.start);
            let is_inside = matches!(source.token(first.saturating_sub(1)), b":" | b",");
            let before = if source.token(first) == b"{" { 1 } else { 2 };
            let name = String::from_utf8_lossy(source.token(first.saturating_sub(if is_inside {
                0
            } else {
                before
            })));
            let value = self.value(initializer);
            if let Some(object) = self.frames.last().and_then(|frame| frame.this.target.clone()) {
                self.store(&format!("{object}.{name}"), value);
            }
        }
    }

    pub(super) fn number(&mut self) -> usize {
        self.numbers += 1;
        self.numbers
    }

    pub(super) fn source(&self) -> &'a Source {
        self.frames[self.frames.len() - 1].source
    }

    pub(super) fn fact(&mut self, path: &str) -> &mut Fact {
        self.usage.facts.entry(path.into()).or_default()
    }

    pub(super) fn mark<'p>(&mut self, paths: impl IntoIterator<Item = &'p Path>, role: Role) {
        paths.into_iter().for_each(|path| _ = self.fact(path).roles.insert(role));
    }

    pub(super) fn path_of(&self, variable: &Variable) -> Path {
        match variable.storage {
            Storage::Global { .. } | Storage::Foreign => {
                global(&format!("{}{}", variable.scope, variable.name))
            }
            _ => format!("%{}-{}", self.frames.last().map_or(0, |frame| frame.number), variable.declared),
        }
    }

    pub(super) fn bind(&mut self, reference: &Variable, place: Place) {
        self.frames.last_mut().map(|frame| frame.references.insert(reference.declared, place));
    }

    /// Notes that the elements up to `index` past a pointer are used.
    pub(super) fn element(&mut self, pointer: Value, index: &Range) -> Option<Place> {
        let pointer = pointer.pointer();
        let (path, index) = (pointer.target?, pointer.range.apply(BinaryOp::Add, index));
        for symbol in index.high.iter().flat_map(Polynomial::symbols) {
            self.fact(symbol).roles.insert(Role::Index);
            self.fact(symbol).indexes.insert(path.clone());
        }
        let fact = self.fact(&path);
        match index.high.as_ref().map(|high| high.shifted(1)) {
            Some(extent) => {
                fact.extent = Some(fact.extent.as_ref().map_or(extent.clone(), |old| old.above(&extent)))
            }
            None => fact.is_unbounded = true,
        }
        Some(Place { path, index })
    }

    /// `None` for what is no object, whose parts are then walked all the same.
    pub(super) fn place(&mut self, tree: &'a Tree) -> Option<Place> {
        let whole = |path| Some(Place { path, index: Range::constant(0) });
        match (&tree.kind, &tree.children[..]) {
            (Kind::Variable(variable), _) if variable.name != "this" => {
                let bound =
                    self.frames.last()?.references.get(&variable.declared).filter(|_| variable.reference);
                bound.cloned().or_else(|| whole(self.path_of(variable)))
            }
            (Kind::Cast, [.., inner]) => self.place(inner),
            (Kind::Member { name, .. }, [base]) => whole(format!("{}.{name}", self.object(base)?)),
            (Kind::Subscript, [base, index]) => {
                let (base, index) = (self.value(base), self.value(index));
                self.element(base, &index.range)
            }
            (Kind::Unary(UnaryOp::Deref), [base]) => {
                let base = self.value(base);
                self.element(base, &Range::constant(0))
            }
            (Kind::Call, [_, ..]) => self.value(tree).input.and_then(whole),
            _ => {
                self.value(tree);
                None
            }
        }
    }

    /// The object whose member follows `base`. A copy stands for its original.
    pub(super) fn object(&mut self, base: &'a Tree) -> Option<Path> {
        let source = self.source();
        let is_arrow = source.token(source.token_from(base.span.end)) == b"-" && !base.span.is_empty();
        if base.ty.points() || is_arrow {
            let pointer = self.value(base);
            return Some(self.element(pointer, &Range::constant(0))?.path);
        }
        let path = self.place(base)?.path;
        Some(self.values.get(&path).and_then(|copy| copy.input.clone()).unwrap_or(path))
    }

    pub(super) fn load(&mut self, path: &str) -> Value {
        self.fact(path).is_read |= !self.settled.contains(path);
        match self.values.get(path) {
            Some(value) => value.clone(),
            None if is_local(path) => Value { input: Some(path.into()), ..Value::default() },
            None => Value::at(path),
        }
    }

    /// A value that is one of the two. Only the first input is followed, so the other is taken to be used alike.
    pub(super) fn either(&mut self, a: &Value, b: &Value) -> Value {
        let pair = a.target.clone().zip(b.target.clone()).or_else(|| a.input.clone().zip(b.input.clone()));
        self.usage.twins.extend(pair.filter(|(a, b)| a != b && !is_local(a) && !is_local(b)));
        a.joined(b)
    }

    pub(super) fn store(&mut self, path: &str, value: Value) {
        self.fact(path).is_written = true;
        if let Some(target) = &value.target {
            self.usage.pointers.insert(path.into(), target.clone());
        }
        let is_certain = self.guards == 0 && !path.ends_with("[]");
        self.settled.extend(is_certain.then(|| path.to_owned()));
        let value = match self.values.get(path).cloned() {
            Some(old) if !is_certain => self.either(&old, &value),
            // Other elements, or this one on another path, are still as they came.
            None if !is_certain && !is_local(path) && value.target.is_none() => return,
            _ => value,
        };
        self.values.insert(path.into(), value);
    }

    pub(super) fn value(&mut self, tree: &'a Tree) -> Value {
        self.steps += 1;
        let text = || String::from_utf8_lossy(self.source().text(tree.span.clone())).into_owned();
        let literal = |text: String, range| Value { literal: Some(text), ..Value::within(range) };
        match (&tree.kind, &tree.children[..]) {
            (Kind::Integer(number), _) => literal(number.to_string(), Range::constant(*number)),
            (Kind::Inert(Some(number)), _) => Value {
                unit: Some(*number).filter(|_| text().starts_with("sizeof")),
                ..Value::within(Range::constant(*number))
            },
            (Kind::String, _) => literal(text(), Range::default()),
            (Kind::Inert(None), _) if tree.ty == Type::Float => literal(text(), Range::default()),
            (Kind::Variable(variable), _) if variable.name == "this" => {
                self.frames.last().map(|frame| frame.this.clone()).unwrap_or_default()
            }
            (Kind::Variable(_) | Kind::Member { .. } | Kind::Subscript | Kind::Unary(UnaryOp::Deref), _) => {
                let is_whole = matches!(
                    (&tree.kind, tree.children.len()),
                    (Kind::Variable(_), _) | (Kind::Subscript, 2) | (Kind::Member { .. } | Kind::Unary(_), 1)
                );
                let place = if is_whole { self.place(tree) } else { None };
                let value = place.map(|place| self.load(&place.path)).unwrap_or_default();
                match tree.ty {
                    Type::Pointer { .. } => value.pointer(),
                    Type::Float => Value { range: Range::default(), ..value },
                    _ => value,
                }
            }
            (Kind::Cast, [.., inner]) => self.cast(tree, inner),
            (Kind::Unary(UnaryOp::Address), [inner]) => {
                let pointer = |place: Place| Value { range: place.index, ..Value::pointer_to(&place.path) };
                self.place(inner).map(pointer).unwrap_or_default()
            }
            (Kind::Unary(UnaryOp::Minus), [inner]) => {
                let inner = self.value(inner);
                let range = Range::constant(0).apply(BinaryOp::Sub, &inner.range);
                Value {
                    range,
                    literal: inner.literal.map(|text| format!("-{text}")),
                    from: inner.from,
                    ..Value::default()
                }
            }
            (Kind::Unary(UnaryOp::Step { by, postfix }), [object]) => {
                let Some(Place { path, .. }) = self.place(object) else { return Value::default() };
                let old = self.load(&path);
                let old = if object.ty.points() { old.pointer() } else { old };
                let new = self.binary(BinaryOp::Add, old.clone(), Value::within(Range::constant(*by)));
                self.update(&path, new.clone());
                if *postfix { old } else { new }
            }
            (Kind::Assign(operator), [object, value]) => {
                let (mut value, place) = (self.value(value), self.place(object));
                let Some(Place { path, .. }) = place else { return value };
                match operator {
                    Some(operator) => {
                        let old = self.load(&path);
                        value = self.binary(
                            *operator,
                            if object.ty.points() { old.pointer() } else { old },
                            value,
                        );
                        self.update(&path, value.clone());
                    }
                    None => self.store(&path, value.clone()),
                }
                value
            }
            (Kind::Binary(operator), [a, b]) => {
                let (a, b) = (self.value(a), self.value(b));
                self.binary(*operator, a, b)
            }
            (Kind::Conditional, [test, a, b]) => {
                let test = self.condition(test);
                let (a, b) = self.guarded(|walker| (walker.value(a), walker.value(b)));
                let either = self.either(&a, &b);
                Value { from: &either.from | &test.from, ..either }
            }
            (Kind::And | Kind::Or, parts) => {
                let from = parts.iter().flat_map(|part| self.condition(part).from).collect();
                Value { from, ..Value::within(Range::up_to(Some(Polynomial::constant(1)))) }
            }
            (Kind::Comma | Kind::Declared, [first, last]) => {
                self.statement(first);
                self.value(last)
            }
            (Kind::List, [only]) => self.value(only),
            (Kind::Call, [target, arguments @ ..]) => match tree.callee() {
                Some(callee) => self.named_call(callee, target, arguments),
                None => {
                    self.value(target);
                    self.unknown_call(arguments)
                }
            },
            (Kind::Throw, _) => {
                self.usage.throws = true;
                Value::default()
            }
            (Kind::Operation, _) => self.operation(tree),
            (Kind::Lambda { .. } | Kind::Statements, parts) => {
                parts.iter().for_each(|part| self.guarded(|walker| walker.statement(part)));
                Value::default()
            }
            (_, parts) => Value {
                from: parts.iter().flat_map(|part| self.value(part).from).collect(),
                ..Value::default()
            },
        }
    }

    /// For a change that a loop's entry has already allowed for.
    fn update(&mut self, path: &str, value: Value) {
        if self.guards == 0 {
            self.store(path, value);
        } else {
            self.fact(path).is_written = true;
            self.values.get_mut(path).into_iter().for_each(|old| old.from.extend(value.from.clone()));
        }
    }

    fn cast(&mut self, tree: &'a Tree, inner: &'a Tree) -> Value {
        let (value, source) = (self.value(inner), self.source());
        if let Some(target) = value.target.as_ref().filter(|_| tree.ty.points()) {
            self.note_cast(target, source, tree.span.start..inner.span.start);
        }
        value
    }

    /// `text` spells the type of a pointer to `target`.
    pub(super) fn note_cast(&mut self, target: &str, source: &Source, text: std::ops::Range<usize>) {
        let known = &mut self.fact(target).cast_to;
        known.extend(source.names(&text).take(MAX_CAST_WORDS.saturating_sub(known.len())));
    }

    fn binary(&mut self, operator: BinaryOp, a: Value, b: Value) -> Value {
        for (own, other) in
            [(&a, &b), (&b, &a)].into_iter().filter(|_| operator.compares() || operator == BinaryOp::And)
        {
            other.literal.iter().for_each(|literal| self.compare(own, literal));
            if other.range.exact() == Some(&Polynomial::symbol(SIZE)) {
                self.compare(own, SIZE);
            }
        }
        if matches!(operator, BinaryOp::Div | BinaryOp::Rem) {
            self.mark(&b.input, Role::Divisor);
        }
        let is_offset =
            matches!(operator, BinaryOp::Add | BinaryOp::Sub) && (a.target.is_none() || b.target.is_none());
        Value {
            range: a.range.apply(operator, &b.range),
            target: a.target.or(b.target).filter(|_| is_offset),
            from: &a.from | &b.from,
            unit: a.unit.or(b.unit).filter(|_| operator == BinaryOp::Mul),
            ..Value::default()
        }
    }

    pub(super) fn compare(&mut self, value: &Value, literal: &str) {
        value.from.iter().for_each(|path| _ = self.fact(path).literals.insert(literal.into()));
    }

    fn named_call(&mut self, callee: &'a Callee, target: &'a Tree, arguments: &'a [Tree]) -> Value {
        let object = target.bare().children.first().filter(|_| matches!(target.bare().kind, Kind::Method(_)));
        let known = self.code.get(&callee.key).filter(|_| !callee.foreign);
        let object = object.map(|object| self.object(object));
        let Some((_, definition)) = known else {
            return match object {
                Some(object) => self.library_method(callee, object, arguments),
                None => self.library_call(callee, arguments),
            };
        };
        let mut values = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let is_reference =
                definition.parameters.get(index).is_some_and(|(parameter, _)| parameter.reference);
            let is_object = argument.root().is_some() && argument.bare().kind != Kind::Call;
            let place = (is_reference && is_object).then(|| self.place(argument)).flatten();
            values.push(match place {
                Some(place) => Value { range: place.index, ..Value::pointer_to(&place.path) },
                None => self.value(argument),
            });
        }
        let this = object.flatten().unwrap_or_else(|| format!("%{}", self.number()));
        self.call(&callee.key, Value::pointer_to(&this), values.clone())
            .unwrap_or_else(|| self.escape(values))
    }

    pub(super) fn unknown_call(&mut self, arguments: &'a [Tree]) -> Value {
        let mut values = Vec::new();
        for argument in arguments {
            let mut value = self.value(argument);
            if argument.writable || argument.ty == Type::Other {
                value.target = value.target.or(value.input.clone());
            }
            values.push(value);
        }
        self.escape(values)
    }

    pub(super) fn escape(&mut self, values: Vec<Value>) -> Value {
        for target in values.iter().filter_map(|value| value.target.as_ref()) {
            self.fact(target).escapes = true;
        }
        Value { from: values.into_iter().flat_map(|value| value.from).collect(), ..Value::default() }
    }
}
