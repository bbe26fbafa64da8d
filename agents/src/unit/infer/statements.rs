//! Walks statements, and notes which inputs each condition depends on. Loops are in `loops.rs`.

use vali_front::tree::{Kind, Tree, Variable};
use vali_model::access_path::{AccessPath, Root};

use super::usage::InputRole;
use super::value::SymbolicValue;
use super::walker::Walker;

impl<'a> Walker<'a> {
    pub(super) fn statements(&mut self, trees: &'a [Tree]) {
        for tree in trees {
            self.statement(tree);
        }
    }

    pub(super) fn statement(&mut self, tree: &'a Tree) {
        match (&tree.kind, &tree.children[..]) {
            (Kind::If, [test, arms @ ..]) => {
                self.condition(test);
                self.guarded(|walker| walker.statements(arms));
            }
            (Kind::Switch, [test, body]) => self.switch(test, body),
            (Kind::While, [test, body]) | (Kind::Do, [body, test]) => self.any_loop(Some(test), &[body]),
            (Kind::For { init, test, .. }, parts) => self.for_loop(*init, *test, parts),
            (Kind::RangeFor, [declaration, range, body]) => self.range_loop(declaration, range, body),
            (Kind::Declaration { variable, initialized }, _) => {
                self.declaration(tree, variable, *initialized)
            }
            (Kind::Return, [value]) => {
                let value = self.value(value);
                if let Some(frame) = self.frames.last_mut() {
                    frame.result = Some(match &frame.result {
                        Some(earlier) => value.joined(earlier),
                        None => value,
                    });
                }
            }
            (Kind::Declarations | Kind::Attributed | Kind::Catch, parts) => self.statements(parts),
            _ if tree.is_simple() => _ = self.value(tree),
            (_, parts) => self.statements(parts),
        }
    }

    /// Walks an expression that decides a branch, and returns its value.
    pub(super) fn condition(&mut self, test: &'a Tree) -> SymbolicValue {
        let value = self.value(test);
        let line = self.source().place(test.span.start).1;
        self.usage.asks_rank |= value.sources.contains(&AccessPath::new(Root::Rank));
        for path in &value.sources {
            self.fact(path).decided_lines.insert(line);
        }
        value
    }

    fn switch(&mut self, test: &'a Tree, body: &'a Tree) {
        let tested = self.condition(test);
        let cases = body.all().filter(|tree| tree.kind == Kind::Case);
        for label in cases.filter_map(|case| case.children.first()) {
            if let Some(number) = self.value(label).bounds.as_constant() {
                self.note_comparison(&tested, &number.to_string());
            }
        }
        self.guarded(|walker| walker.statement(body));
    }

    /// The children of a declaration are the lengths of an array, and then the initializer if there is one.
    fn declaration(&mut self, tree: &'a Tree, variable: &Variable, is_initialized: bool) {
        let (initializer, lengths) = match tree.children.split_last() {
            Some((last, lengths)) if is_initialized => (Some(last), lengths),
            _ => (None, &tree.children[..]),
        };
        for length in lengths {
            let length = self.value(length);
            self.add_role(&length.sources, InputRole::Bound);
        }
        let Some(initializer) = initializer else { return };
        if variable.reference && initializer.root().is_some() {
            if let Some(object) = self.lvalue(initializer) {
                self.bind(variable, object);
            }
            return;
        }
        let value = self.value(initializer);
        // C converts a `void *` without a cast, so the declared type counts as one.
        if let Some(target) = &value.target {
            self.note_cast(target, tree.span.start..variable.declared);
        }
        self.values.insert(self.path_of(variable), value);
    }
}
