//! The reads that the clauses of an OpenMP directive make, and the private copies of variables that they
//! create. A copy is a variable of its own for defs and uses, so a def before the construct doesn't reach it.

use vali_front::pragma;
use vali_front::tree::{Kind, Tree};
use vali_model::Directive;
use vali_model::openmp::sharing;

use super::builder::Builder;
use crate::ir::{AccessKind, PrivateCopy, Region, RootVariable, VariablePath};

impl Builder<'_> {
    /// Notes the reads of clauses such as `if` and `num_threads`. Their expressions have no tree, so any name
    /// in them that is not a local may be a function that is called.
    pub(super) fn read_clauses(&mut self, directive: &Directive, offset: usize) {
        let evaluated = [
            "if",
            "num_threads",
            "schedule",
            "final",
            "priority",
            "grainsize",
            "num_tasks",
            "filter",
            "device",
        ];
        for name in evaluated.iter().flat_map(|clause| directive.arguments(clause)).flat_map(pragma::names) {
            match self.variables.find(name) {
                Some(variable) => {
                    let path = self.path(&variable);
                    self.add_access(path, AccessKind::Read, offset);
                }
                None => _ = self.exposed.insert(name.into()),
            }
        }
    }

    /// Enters construct `index`, with new variables for the copies that `private` and `firstprivate` make.
    /// A `firstprivate` variable needs one only if `body` assigns it.
    pub(super) fn privatize(&mut self, index: usize, body: &Tree) {
        let Region { directive, pragma, .. } = self.regions[index].clone();
        // Writing through a copy of a pointer changes what the original points to.
        let changes_copy = |object: &&Tree| {
            object.root().is_some_and(|root| !root.ty.points() || root.span == object.bare().span)
        };
        let changed: Vec<_> = body.changed().filter(changes_copy).filter_map(Tree::root).collect();
        // Each name, with the original variable if the copy starts with its value.
        let mut copied: Vec<_> = sharing::listed(&directive, "private").map(|name| (name, None)).collect();
        for name in sharing::listed(&directive, "firstprivate") {
            let is_original = |root: &&&Tree| match &root.kind {
                Kind::Variable(variable) => variable.name == name && variable.declared < pragma.start,
                _ => false,
            };
            // A task's copy needs no variable, since no edge carries its defs out of the task.
            let needs_copy = !directive.is("task") && !sharing::lists(&directive, "lastprivate", name);
            if needs_copy && let Some(root) = changed.iter().find(is_original) {
                copied.push((name, self.path(root)));
            }
        }
        self.region = Some(index);
        for (name, original) in copied {
            let kind = if original.is_some() { AccessKind::Write } else { AccessKind::Declare };
            self.add_access(original, AccessKind::Read, pragma.start);
            let copy = self.private_copy(name, pragma.start);
            self.add_access(Some(copy), kind, pragma.start);
        }
    }

    /// Makes `name` a new variable, from here to the end of the construct that starts at `construct_start`.
    pub(super) fn private_copy(&mut self, name: &str, construct_start: usize) -> VariablePath {
        let root = self.variables.roots.len();
        self.variables.roots.push(RootVariable {
            name: name.into(),
            has_value_on_entry: false,
            is_outside: false,
            region: self.region,
        });
        self.variables.copies.push(PrivateCopy { name: name.into(), construct_start, root });
        VariablePath { root, fields: Vec::new() }
    }
}
