//! Puts together the text that the compiler gets for one file: the prelude, then the user's code with its
//! probes.

use std::collections::BTreeSet;

use anyhow::Result;
use vali_front::Source;
use vali_model::Unit;
use vali_runtime_shim::glue;

use super::call_chains::CallChains;
use super::code::{ProbeCode, UnitState};
use super::edits::Edits;
use super::endless_calls::EndlessCalls;
use super::fast_paths::FastPaths;
use super::masks::{Masks, ProbeStyle};
use super::plan::ProbePlan;
use super::prelude::RuntimeSettings;
use super::rewriter::Rewriter;
use super::{fast_paths, huge_functions, prelude};
use crate::ir::Lowered;

/// The text to compile. `lowered` are the unit's functions, in order, and `unmeasured` the keys of its
/// others. Only with `is_tuned` may it have probes in assembly, fast paths, and copies of ordinary tail
/// calls.
pub fn instrumented(
    source: &Source,
    unit: &Unit,
    lowered: &[&Lowered],
    unmeasured: &[&str],
    runtime: &RuntimeSettings,
    is_tuned: bool,
) -> Result<Vec<u8>> {
    let dialect = source.dialect;
    let style = if runtime.has_thread_sanitizer {
        ProbeStyle::HiddenFromSanitizer
    } else if is_tuned && dialect.takes_assembly() {
        ProbeStyle::Assembly
    } else {
        ProbeStyle::Portable
    };
    let plans: Vec<ProbePlan> = unit
        .numbered_functions()
        .zip(lowered)
        .map(|((first, _), lowered)| ProbePlan::new(lowered, first))
        .collect();
    let fast_paths = if is_tuned && dialect.optimizes && !runtime.has_thread_sanitizer {
        fast_paths::choose(unit, &plans)
    } else {
        plans.iter().map(|_| FastPaths::default()).collect()
    };
    let mut shared = UnitState {
        masks: Masks::default(),
        style,
        is_cxx: dialect.cxx > 0,
        logs_paths: runtime.logs_paths,
        depth_tests: 0,
    };
    let chains = CallChains::new(unit, unmeasured);
    let endless = EndlessCalls::new(unit, lowered, is_tuned && dialect.optimizes);
    let mut edits = Edits::default();
    for (plan, fast_paths) in plans.iter().zip(&fast_paths) {
        if is_tuned {
            huge_functions::lower_optimization(plan.lowered, dialect, &mut edits);
        }
        let code = ProbeCode::new(plan, fast_paths, &mut shared);
        Rewriter::new(source, code, &chains, &endless, &mut edits).write_function();
    }
    // The wrappers of the MPI functions that the unit calls need MPI's types, so they follow its header.
    let calls = unit.functions.iter().flat_map(|function| function.calls.iter());
    let wrapped = calls.filter_map(|call| call.any_mpi_function()).filter(|function| function.is_wrapped());
    let wrappers: BTreeSet<String> = wrapped.map(glue::entry).collect();
    let splice = source.after_mpi.map(|at| (at, String::from_iter(wrappers)));

    let mut text = source.compilable[..source.top].to_vec();
    text.extend(prelude::text(source, unit, runtime, &shared)?.bytes());
    edits.apply(&source.compilable, source.top, |offset| source.in_compilable(offset), splice, &mut text);
    Ok(text)
}
