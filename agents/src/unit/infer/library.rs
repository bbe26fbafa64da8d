//! What the functions of MPI, OpenMP and the standard libraries do with their arguments.

use vali_front::tree::{Callee, Dispatch, Kind, ObjectUse, Tree};
use vali_model::BinaryOp;
use vali_model::mpi::{self, MpiFunction, Role as Part};

use super::walk::{RANK, Value, Walker};
use super::{MOST_THREADS, Path, Polynomial, Range, Release, Role, SIZE};

impl<'a> Walker<'a> {
    pub(super) fn library_call(&mut self, callee: &Callee, arguments: &'a [Tree]) -> Value {
        let name = callee.name.trim_start_matches("__builtin_");
        self.usage.calls.insert(name.into());
        self.usage.has_openmp |= name.starts_with("omp_") && name != "omp_get_wtime";
        if !callee.foreign
            && !name.starts_with("MPI_")
            && !matches!(callee.dispatch, Dispatch::Trivial | Dispatch::Open)
        {
            return self.unknown_call(arguments);
        }
        let values = Vec::from_iter(arguments.iter().map(|argument| self.value(argument)));
        if let Some(function) = mpi::function(name).filter(|own| own.parameters.len() == values.len()) {
            self.mpi_call(function, &values);
            return Value::default();
        }
        let from = values.iter().flat_map(|value| value.from.clone()).collect();
        let below = |most: i64| Value::within(Range::up_to(Some(Polynomial::constant(most))));
        match (name, &values[..]) {
            ("omp_get_thread_num", _) => return below(MOST_THREADS - 1),
            ("omp_get_num_threads" | "omp_get_max_threads", _) => return below(MOST_THREADS),
            ("omp_set_num_threads", [count]) => self.mark(&count.input, Role::Threads),
            ("malloc" | "alloca", [bytes]) | ("aligned_alloc", [_, bytes]) => {
                return self.allocate(elements(bytes));
            }
            ("calloc", [count, each]) => {
                return self.allocate(if count.unit.is_some() { each.clone() } else { count.clone() });
            }
            ("realloc", [old, bytes]) => {
                self.release(old, Release::Free);
                return self.allocate(elements(bytes));
            }
            ("free", [pointer]) => self.release(pointer, Release::Free),
            ("memcpy" | "memmove" | "memset" | "memcmp", [to, from, bytes]) => {
                self.transfer(to, &elements(bytes), name != "memcmp");
                self.transfer(from, &elements(bytes), false);
            }
            ("qsort", [base, count, ..]) => self.transfer(base, count, true),
            ("min" | "max" | "fmin" | "fmax", [a, b]) => return Value { input: None, ..a.joined(b) },
            ("abs" | "labs" | "floor" | "ceil", [only]) => return Value { input: None, ..only.clone() },
            ("move" | "forward", [only]) => return only.clone(),
            (_, [only])
                if matches!(callee.dispatch, Dispatch::Trivial | Dispatch::Implicit)
                    && arguments[0].ty == vali_front::tree::Type::Other =>
            {
                return only.clone();
            }
            ("vector", [count, ..]) if count.target.is_none() => self.mark(&count.from, Role::Bound),
            ("fscanf" | "fgetc" | "getc", [stream, ..]) | ("fgets" | "fread" | "getline", [.., stream]) => {
                self.mark(&stream.input, Role::Input);
                self.escape(values);
            }
            (
                "strcmp" | "strncmp" | "strcasecmp" | "strstr" | "strchr" | "operator==" | "operator!=",
                [a, b, ..],
            ) => {
                for (own, other) in [(a, b), (b, a)] {
                    self.mark(&own.target, Role::Text);
                    other.literal.iter().for_each(|literal| self.compare(own, literal));
                }
            }
            _ if name.starts_with("str") || name.ends_with("printf") || name.starts_with("ato") => {
                let targets = Vec::from_iter(values.iter().filter_map(|value| value.target.clone()));
                self.mark(&targets, Role::Text);
                let writes =
                    ["strcpy", "strncpy", "strcat", "strncat", "sprintf", "snprintf"].contains(&name);
                targets.iter().take(writes.into()).for_each(|target| self.fact(target).is_written = true);
            }
            _ => {
                // Whatever is bound to a reference may be changed, as by `std::swap`.
                for (_, value) in arguments.iter().zip(&values).filter(|(tree, _)| tree.writable) {
                    value.input.iter().for_each(|path| self.fact(path).is_written = true);
                }
                self.escape(values);
            }
        }
        Value { from, ..Value::default() }
    }

    pub(super) fn library_method(
        &mut self,
        callee: &Callee,
        object: Option<Path>,
        arguments: &'a [Tree],
    ) -> Value {
        self.usage.calls.insert(callee.name.clone());
        let values = Vec::from_iter(arguments.iter().map(|argument| self.value(argument)));
        let Some(object) = object else { return self.escape(values) };
        let (elements, length) = (Value::pointer_to(&format!("{object}[]")), format!("{object}#"));
        self.fact(&object).is_read = true;
        let mut element = |index: &Range| {
            let place = self.element(elements.clone(), index);
            place
                .map(|place| Value { input: Some(place.path.clone()), ..self.load(&place.path) })
                .unwrap_or_default()
        };
        match (&*callee.name, &values[..]) {
            ("operator[]" | "at", [index]) => element(&index.range),
            ("front" | "back" | "operator*", []) => element(&Range::constant(0)),
            ("size" | "length" | "empty", []) => self.load(&length),
            ("data" | "c_str" | "get" | "operator->", []) => elements,
            ("begin" | "cbegin" | "rbegin" | "end" | "cend" | "rend", []) => {
                self.load(&length);
                self.fact(&format!("{object}[]")).is_read = true;
                elements
            }
            (name, _) => {
                let own = self.load(&object);
                values
                    .iter()
                    .filter_map(|value| value.literal.as_ref())
                    .for_each(|literal| self.compare(&own, literal));
                if let ("resize" | "assign" | "reserve", Some(count)) = (name, values.first()) {
                    self.mark(&count.from, Role::Bound);
                }
                let fact = self.fact(&object);
                fact.is_written |= callee.object != ObjectUse::Reads;
                fact.escapes |= !callee.foreign
                    && callee.dispatch != Dispatch::Open
                    && callee.dispatch != Dispatch::Trivial;
                self.escape([values, vec![own]].concat())
            }
        }
    }

    /// `new`, `delete`, or the making of an object in a template.
    pub(super) fn operation(&mut self, tree: &'a Tree) -> Value {
        let (source, values) =
            (self.source(), Vec::from_iter(tree.children.iter().map(|part| self.value(part))));
        let first = source.token_from(tree.span.start);
        let is_array =
            |part: &Tree| source.token(source.token_from(part.span.start).saturating_sub(1)) == b"[";
        match (source.token(first), values.first()) {
            (b"new", Some(count)) if is_array(&tree.children[0]) && tree.children[0].kind != Kind::List => {
                self.allocate(count.clone())
            }
            (b"new", _) => self.allocate(Value::within(Range::constant(1))),
            (b"delete", Some(pointer)) => {
                self.release(
                    pointer,
                    if source.token(first + 1) == b"[" { Release::DeleteArray } else { Release::Delete },
                );
                Value::default()
            }
            _ => {
                Value { from: values.into_iter().flat_map(|value| value.from).collect(), ..Value::default() }
            }
        }
    }

    fn allocate(&mut self, count: Value) -> Value {
        let path = format!("%{}[]", self.number());
        self.mark(count.range.high.iter().flat_map(Polynomial::symbols), Role::Bound);
        self.fact(&path).allocated = count.range.exact().cloned();
        Value::pointer_to(&path)
    }

    fn release(&mut self, pointer: &Value, how: Release) {
        pointer.target.iter().for_each(|target| self.fact(target).release = Some(how));
    }

    fn transfer(&mut self, buffer: &Value, count: &Value, writes: bool) {
        let Some(buffer) = Some(buffer.clone().pointer()).filter(|_| buffer.target.is_some()) else { return };
        self.mark(count.range.high.iter().flat_map(Polynomial::symbols), Role::Bound);
        let Some(place) = self.element(buffer, &count.range.apply(BinaryOp::Sub, &Range::constant(1))) else {
            return;
        };
        self.fact(&place.path).is_read = true;
        if writes {
            self.fact(&place.path).is_written = true;
            if place.path.starts_with('%') {
                self.values.insert(place.path, Value::default());
            }
        }
    }

    fn mpi_call(&mut self, function: &MpiFunction, values: &[Value]) {
        let size = Value::within(Range::exactly(Polynomial::symbol(SIZE)));
        for (index, (parameter, value)) in function.parameters.iter().zip(values).enumerate() {
            let role = match parameter.role {
                Part::Destination => Some(Role::Destination),
                Part::Source => Some(Role::Source),
                Part::Root => Some(Role::Root),
                Part::SendTag | Part::ReceiveTag => Some(Role::Tag),
                _ => None,
            };
            role.into_iter().for_each(|role| self.mark(&value.input, role));
            match (parameter.role, parameter.c_type) {
                (Part::Destination | Part::Source, _) => {
                    self.usage.asks_rank |= value.from.contains(RANK);
                    self.mark(&value.from, Role::InPeer);
                }
                (_, "void *" | "const void *") => self.mpi_buffer(function, index, values, &size),
                (Part::Result, _) if matches!(function.kind, mpi::Kind::Rank | mpi::Kind::Size) => {
                    let last = Range::up_to(Some(Polynomial::symbol(SIZE).shifted(-1)));
                    let rank = Value { from: [RANK.into()].into(), ..Value::within(last) };
                    if let Some(target) = &value.target {
                        self.fact(target).is_written = true;
                        self.settled.extend((self.guards == 0).then(|| target.clone()));
                        self.values.insert(
                            target.clone(),
                            if function.kind == mpi::Kind::Rank { rank } else { size.clone() },
                        );
                    }
                }
                (Part::Requests, _) if index > 0 => self.transfer(value, &values[index - 1], true),
                (_, "MPI_Status *") if function.position(Part::RequestCount).is_some() => {
                    self.transfer(value, &values[0], true)
                }
                (_, "const int *") if function.is_collective() => self.transfer(value, &size, false),
                (_, "int *" | "const int *") if function.name.starts_with("MPI_Cart_") => self.transfer(
                    value,
                    &Value::within(Range::constant(if function.name.ends_with("shift") { 1 } else { 3 })),
                    parameter.c_type == "int *",
                ),
                (_, kind) if kind.ends_with('*') => {
                    self.transfer(value, &Value::within(Range::constant(1)), !kind.starts_with("const"))
                }
                _ => {}
            }
        }
    }

    /// A buffer is followed by its count, or by counts and displacements.
    fn mpi_buffer(&mut self, function: &MpiFunction, buffer: usize, values: &[Value], size: &Value) {
        let (parameters, name) = (&function.parameters, function.name.to_lowercase());
        let writes = parameters[buffer].c_type == "void *";
        let Some(index) = (buffer..values.len()).find(|own| !parameters[*own].c_type.ends_with("void *"))
        else {
            return;
        };
        let mut count = elements(&values[index]);
        if parameters[index].c_type.ends_with('*') {
            let mut sum = Range::constant(0);
            for (own, role) in [(index, Role::Count), (index + 1, Role::Start)] {
                let target = values.get(own).and_then(|array| array.target.clone());
                self.mark(&target, role);
                target.iter().for_each(|target| sum = sum.apply(BinaryOp::Add, &self.load(target).range));
            }
            count = Value::within(if name.contains("reduce") {
                sum.apply(BinaryOp::Mul, &size.range)
            } else {
                sum
            });
        } else {
            self.mark(&count.input, Role::Count);
            let is_whole =
                name.contains("alltoall") || name.contains(if writes { "gather" } else { "scatter" });
            count.range = if is_whole { count.range.apply(BinaryOp::Mul, &size.range) } else { count.range };
        }
        self.transfer(&values[buffer], &count, writes);
    }
}

/// A number of bytes as one of elements, if it says how large those are.
fn elements(bytes: &Value) -> Value {
    match bytes.unit.filter(|unit| *unit > 0) {
        Some(unit) => {
            let range = Range {
                low: bytes.range.low.divided(unit),
                high: bytes.range.high.as_ref().map(|high| high.divided(unit)),
            };
            Value { range, ..bytes.clone() }
        }
        None => bytes.clone(),
    }
}
