//! Finds the values that differ between ranks, or between threads, because they come from the rank or the
//! thread's number. A value's [`Taint`] is the set of reasons why it may differ. `propagation` follows values
//! through one function, and this file between functions.
//!
//! ```c
//! if (rank == 0) flag = 1;                // `flag` now differs between ranks
//! MPI_Bcast(&flag, 1, MPI_INT, 0, comm);  // and now it doesn't
//! ```
//!
//! It errs towards silence: a value that is received, or that comes from another file, counts as the same
//! everywhere unless its name says otherwise.

mod propagation;
mod taint;

use std::collections::{HashMap, HashSet};

use vali_model::mpi::Role;

use crate::file_outlines::{FileOutlines, StepRef};
use crate::mpi_call::MpiCall;
use crate::outline::AccessMode;
use propagation::{FunctionTaint, lasting_key, propagate};
pub use taint::Taint;

/// The taints of all values in a file.
pub struct RankTaint {
    functions: Vec<FunctionTaint>,
    /// For each function, the taints that its callers in this file pass for its parameters.
    passed: Vec<Vec<Taint>>,
}

impl RankTaint {
    pub fn new(file: &FileOutlines) -> RankTaint {
        let count = file.outlines.len();
        let mut rank_taint =
            RankTaint { functions: vec![FunctionTaint::default(); count], passed: vec![Vec::new(); count] };
        rank_taint.analyze_functions(file, &HashMap::new());
        // The second pass knows what the first found to be stored in globals and fields.
        let stored = rank_taint.stored_taints(file);
        rank_taint.analyze_functions(file, &stored);
        rank_taint
    }

    /// Analyzes callees before their callers, and then hands the taints of arguments down from the callers.
    fn analyze_functions(&mut self, file: &FileOutlines, stored: &HashMap<String, Taint>) {
        for &function in &file.callees_first {
            self.functions[function] = propagate(file, &file.outlines[function], &self.functions, stored);
            self.passed[function].clear();
        }
        for &function in file.callees_first.iter().rev() {
            let passed_at = |position| -> Taint {
                file.callers[function].iter().map(|caller| self.argument(*caller, position)).collect()
            };
            let parameter_count = file.outlines[function].definition.parameters.len();
            self.passed[function] = (0..parameter_count).map(passed_at).collect();
        }
    }

    /// What any function stores in each global and field, by [`lasting_key`]. A global or field that a
    /// collective makes the same on all ranks is left out, wherever that happens.
    fn stored_taints(&self, file: &FileOutlines) -> HashMap<String, Taint> {
        let mut stored = HashMap::<String, Taint>::new();
        let mut uniform = HashSet::new();
        for (function, outline) in file.outlines.iter().enumerate() {
            for (step, access) in
                outline.accesses(outline.all_steps()).filter(|(_, access)| access.may_write())
            {
                let Some(key) = lasting_key(&access.place) else { continue };
                let site = StepRef { function, step };
                let mpi_call = access.by_call.and_then(|argument| file.mpi_call(site.at_step(argument.step)));
                if mpi_call.is_some_and(MpiCall::has_uniform_result) {
                    uniform.insert(key);
                } else if access.mode != AccessMode::AddressTaken {
                    *stored.entry(key).or_default() |= self.at(site).without(Taint::UNEVEN | Taint::THREAD);
                }
            }
        }
        stored.retain(|key, _| !uniform.contains(key));
        stored
    }

    /// The taint of the value that a step reads or writes, or of the condition of the scope that it enters.
    pub fn at(&self, site: StepRef) -> Taint {
        let taint = self.functions[site.function].steps.get(site.step);
        taint.map_or(Taint::NONE, |taint| taint.with_arguments(&self.passed[site.function]))
    }

    /// The taint of an argument of the call at `site`.
    pub fn argument(&self, site: StepRef, position: usize) -> Taint {
        let arguments = self.functions[site.function].arguments.get(&site.step);
        let taint = arguments.and_then(|arguments| arguments.get(position));
        taint.map_or(Taint::NONE, |taint| taint.with_arguments(&self.passed[site.function]))
    }

    /// The taint of the argument that has this role in the MPI call at `site`.
    pub fn of_role(&self, site: StepRef, call: MpiCall, role: Role) -> Taint {
        call.function.position(role).map_or(Taint::NONE, |position| self.argument(site, position))
    }

    /// The taint of the condition of a branch or loop.
    pub fn of_scope(&self, file: &FileOutlines, function: usize, scope: usize) -> Taint {
        self.at(StepRef { function, step: file.outlines[function].start(scope) })
    }

    /// The innermost branch or loop around a step that ranks may take differently.
    pub fn rank_condition(&self, file: &FileOutlines, site: StepRef) -> Option<usize> {
        let mut scopes = file.outlines[site.function].scopes_around(site.step);
        scopes.find(|scope| self.of_scope(file, site.function, *scope).differs_by_rank())
    }
}
