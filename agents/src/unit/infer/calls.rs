//! Walks calls. A callee whose definition is known is walked with the caller's values, as if it were inlined.
//! Whatever is passed to an unknown callee escapes: that callee may read and write all of it.

use std::collections::HashMap;

use vali_front::tree::{Callee, Kind, Tree, Type};
use vali_front::{Definition, pragma};
use vali_model::access_path::{AccessPath, Root};

use super::usage::InputRole;
use super::value::{Lvalue, SymbolicValue};
use super::walker::{Frame, Walker};

const MAX_CALL_DEPTH: usize = 8;
/// After this many expressions, no further call is followed.
const MAX_STEPS: usize = 300_000;

impl<'a> Walker<'a> {
    /// Walks the function `key`, and returns its result. The argument for a reference is a pointer to its object.
    /// It is `None` if the function has no known body, or a limit is reached. A recursive call is not walked,
    /// and gives a value of which nothing is known.
    pub fn call(
        &mut self,
        key: &str,
        this: SymbolicValue,
        arguments: Vec<SymbolicValue>,
    ) -> Option<SymbolicValue> {
        let (file, definition) = self.definitions.get(key)?;
        let body = definition.body.as_ref().ok()?;
        if self.frames.iter().any(|frame| frame.key == definition.key) {
            return Some(SymbolicValue::default());
        }
        if self.frames.len() >= MAX_CALL_DEPTH || self.steps > MAX_STEPS {
            return None;
        }
        let number = self.next_number();
        self.frames.push(Frame {
            source: &file.source,
            key: &definition.key,
            number,
            this,
            references: HashMap::new(),
            result: None,
        });
        for ((parameter, _), argument) in definition.parameters.iter().zip(arguments) {
            match argument.target {
                Some(path) if parameter.reference => {
                    self.bind(parameter, Lvalue { path, index: argument.bounds })
                }
                _ => _ = self.values.insert(self.path_of(parameter), argument),
            }
        }
        self.member_initializers(definition);
        self.openmp_directives(definition);
        self.statement(body);
        Some(self.frames.pop()?.result.unwrap_or_default())
    }

    /// Walks the list after a constructor's colon, as stores to the members of `this`.
    fn member_initializers(&mut self, constructor: &'a Definition) {
        let source = self.source();
        for initializer in &constructor.initializers {
            // The tree doesn't name the member. For a member of class type, the initializer's span starts at
            // the name. For any other member it starts at the `{` after the name, or just inside the `(`.
            let first = source.token_from(initializer.span.start);
            let tokens_back = match (source.token(first.saturating_sub(1)), source.token(first)) {
                (b":" | b",", _) => 0,
                (_, b"{") => 1,
                _ => 2,
            };
            let member = String::from_utf8_lossy(source.token(first.saturating_sub(tokens_back)));
            let value = self.value(initializer);
            if let Some(object) = self.frames.last().and_then(|frame| frame.this.target.clone()) {
                self.store(&object.field(&member), value);
            }
        }
    }

    /// Notes the function's OpenMP directives. A clause is only text, so of the variables that it names,
    /// just the function's parameters are followed.
    fn openmp_directives(&mut self, function: &'a Definition) {
        let source = self.source();
        if !source.dialect.openmp {
            return;
        }
        for directive in
            source.pragmas_in(function.span.clone()).iter().filter_map(|pragma| pragma.directive())
        {
            self.usage.has_openmp = true;
            for clause in &directive.clauses {
                let Some(argument) = &clause.argument else { continue };
                let names = pragma::names(argument);
                for (parameter, _) in &function.parameters {
                    if names.contains(&&*parameter.name) {
                        let value = self.load(&self.path_of(parameter));
                        self.clause_operand(&clause.name, argument, &value);
                    }
                }
            }
        }
    }

    /// Notes that `value` occurs in the clause `name(argument)`.
    fn clause_operand(&mut self, name: &str, argument: &str, value: &SymbolicValue) {
        for path in &value.sources {
            self.fact(path).is_read = true;
        }
        match name {
            "num_threads" => self.add_role(&value.input, InputRole::Threads),
            "schedule" | "grainsize" | "num_tasks" => self.add_role(&value.input, InputRole::Divisor),
            "if" | "final" => {
                let words = argument.split(|c: char| !c.is_alphanumeric());
                for number in words.filter(|word| word.parse::<u32>().is_ok()) {
                    self.note_comparison(value, number);
                }
            }
            _ => {}
        }
    }

    /// A call of a function or a method by its name, which is the expression `function`.
    pub(super) fn direct_call(
        &mut self,
        callee: &'a Callee,
        function: &'a Tree,
        arguments: &'a [Tree],
    ) -> SymbolicValue {
        let function = function.bare();
        let receiver = function.children.first().filter(|_| matches!(function.kind, Kind::Method(_)));
        let object = receiver.and_then(|receiver| self.member_owner(receiver));
        let Some((_, definition)) = self.definitions.get(&callee.key).filter(|_| !callee.foreign) else {
            return match receiver {
                Some(_) => self.library_method(callee, object, arguments),
                None => self.library_call(callee, arguments),
            };
        };
        let mut values = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            let is_reference =
                definition.parameters.get(position).is_some_and(|(parameter, _)| parameter.reference);
            let names_object = argument.root().is_some() && argument.bare().kind != Kind::Call;
            let referent = if is_reference && names_object { self.lvalue(argument) } else { None };
            values.push(referent.map_or_else(|| self.value(argument), Lvalue::address));
        }
        let this = object.unwrap_or_else(|| AccessPath::new(Root::Anonymous(self.next_number())));
        self.call(&callee.key, SymbolicValue::pointer_to(&this), values.clone())
            .unwrap_or_else(|| self.escape(&values))
    }

    /// A call through a pointer, or of a function of the user's that none of the parsed files defines.
    pub(super) fn unknown_call(&mut self, arguments: &'a [Tree]) -> SymbolicValue {
        let mut values = Vec::new();
        for argument in arguments {
            let mut value = self.value(argument);
            // A struct, or an object that is bound to a reference, escapes itself.
            if argument.writable || argument.ty == Type::Other {
                value.target = value.target.or(value.input.clone());
            }
            values.push(value);
        }
        self.escape(&values)
    }

    /// Notes that an unknown callee gets `arguments`, and returns its result.
    pub(super) fn escape(&mut self, arguments: &[SymbolicValue]) -> SymbolicValue {
        for target in arguments.iter().filter_map(|argument| argument.target.as_ref()) {
            self.fact(target).escapes = true;
        }
        SymbolicValue::computed_from(arguments)
    }
}
