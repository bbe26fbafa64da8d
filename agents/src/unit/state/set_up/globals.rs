//! Says which globals some functions use, together with all the functions that they call. It goes by the names on their
//! lines, so a local variable counts as the global of its name.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use vali_model::FunctionId;

use crate::unit::cxx::words;
use crate::unit::state::call_graph::CallGraph;
use crate::unit::state::types::{Global, Linkage, ProgramTypes, Shape};

/// Globals are known by their names without a scope.
#[derive(Default)]
pub struct GlobalUse {
    pub named: BTreeSet<String>,
    pub changed: BTreeSet<String>,
    /// The addresses of the changed ones.
    pub changed_addresses: BTreeSet<u64>,
    pub calls_mpi: bool,
    /// The functions themselves, and those that they call.
    pub functions: BTreeSet<FunctionId>,
}

pub struct Globals<'a> {
    pub graph: &'a CallGraph<'a>,
    types: &'a ProgramTypes,
    by_name: HashMap<&'a str, Vec<(u64, &'a Global)>>,
}

/// Whether `line` may change the number `name`.
fn changes_number(line: &str, name: &str) -> bool {
    line.match_indices(name).any(|(start, _)| {
        let scope = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
        let (before, after) =
            (line[..start].trim_end_matches(scope).trim_end(), line[start + name.len()..].trim_start());
        let is_assigned = after.trim_start_matches(['+', '-', '*', '/', '|', '&', '%']).starts_with('=');
        is_assigned && !after.starts_with("==")
            || ["++", "--"].iter().any(|step| after.starts_with(step) || before.ends_with(step))
            || before.ends_with('&') && !before.ends_with("&&")
            || before.ends_with(">>")
    })
}

impl<'a> Globals<'a> {
    pub fn new(graph: &'a CallGraph<'a>, types: &'a ProgramTypes) -> Globals<'a> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (address, global) in &types.globals {
            if !global.is_const && !matches!(types.types[global.ty].shape, Shape::Untouchable) {
                by_name
                    .entry(global.name.rsplit("::").next().unwrap_or_default())
                    .or_default()
                    .push((*address, global));
            }
        }
        Globals { graph, types, by_name }
    }

    /// The globals of this name that code in `file` may mean, by their addresses.
    pub fn named(&self, name: &str, file: &str) -> impl Iterator<Item = (u64, &'a Global)> {
        let is_in_reach = move |(_, global): &(u64, &Global)| {
            matches!(global.linkage, Linkage::External | Linkage::Member)
                || global.file.as_ref().is_some_and(|declared_in| **declared_in == Path::new(file))
        };
        self.by_name.get(name).into_iter().flatten().copied().filter(is_in_reach)
    }

    pub fn used_by(&self, functions: impl IntoIterator<Item = FunctionId>) -> GlobalUse {
        let mut used = GlobalUse::default();
        for id in self.graph.reached_from(functions) {
            let function = &self.graph.program.functions[id];
            used.functions.insert(id);
            used.calls_mpi |= function.calls.iter().any(|call| call.mpi);
            for line in self.graph.code_of(id) {
                for name in words(&line) {
                    for (address, global) in self.named(name, &function.files[0]) {
                        used.named.insert(name.into());
                        // Anything but a number may be changed through a pointer or a member function.
                        if !matches!(self.types.types[global.ty].shape, Shape::Number(_))
                            || changes_number(&line, name)
                        {
                            used.changed.insert(name.into());
                            used.changed_addresses.insert(address);
                        }
                    }
                }
            }
        }
        used
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_changed_by_an_assignment_a_step_or_its_address() {
        let changing =
            ["size = 1;", "size += 2;", "++size;", "MPI_Comm_size(world, &Job::size);", "deck >> size;"];
        let reading = ["if (size == 1 || size <= 2 || size != 3)", "n = size;", "ready && size"];
        assert_eq!(changing.map(|line| changes_number(line, "size")), [true; 5]);
        assert_eq!(reading.map(|line| changes_number(line, "size")), [false; 3]);
    }
}
