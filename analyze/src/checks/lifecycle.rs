//! Finds MPI calls before `MPI_Init` or after `MPI_Finalize`, paths through `main` that never finalize, and
//! buffered sends in a program that attaches no buffer.

use vali_model::mpi::{Kind, SendMode};

use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{FileOutlines, StepRef};
use crate::outline::Exit;

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let file = context.file;
    let needs_mpi = |site| {
        file.mpi_call(site)
            .is_some_and(|call| !matches!(call.function.kind, Kind::Lifecycle | Kind::Unwrapped))
    };
    let first_mpi_call = file.first_where(needs_mpi);
    let mpi_call_reached =
        |site| if needs_mpi(site) { Some(site) } else { first_mpi_call[file.callee(site)?] };
    for (site, call) in file.mpi_calls().filter(|(_, call)| call.function.kind == Kind::Lifecycle) {
        let outline = &file.outlines[site.function];
        for other in file.step_refs(site.function) {
            let follows = outline.dominates(site.step, other.step);
            if let Some(reached) = mpi_call_reached(other) {
                if call.function.initializes() && outline.dominates(other.step, site.step) {
                    facts.record(reached, Fact::BeforeInit).at(other).related_to(site);
                } else if call.function.finalizes() && follows {
                    facts.record(reached, Fact::AfterFinalize).at(other).related_to(site);
                }
            } else if follows && file.mpi_call(other).is_some_and(|call| call.function.initializes()) {
                facts.record(other, Fact::InitializedTwice).related_to(site);
            }
        }
        if call.function.initializes() && file.main() == Some(site.function) {
            check_finalization(context, site, facts);
        }
    }
    check_buffered_sends(file, facts);
}

fn check_buffered_sends(file: &FileOutlines, facts: &mut Facts) {
    let may_attach = |site| {
        file.calls_unknown_code(site) || file.calls(site, &["MPI_Buffer_attach", "MPI_Buffer_attach_c"])
    };
    if file.main().is_none_or(|main| file.first_where(may_attach)[main].is_some()) {
        return;
    }
    for (site, call) in file.mpi_calls() {
        if call.function.send_mode() == Some(SendMode::Buffered) {
            facts.record(site, Fact::NoBufferAttached);
        }
    }
}

/// Checks that `main` finalizes MPI on every path from `init`, the call that initializes it.
fn check_finalization(context: &CheckContext, init: StepRef, facts: &mut Facts) {
    let file = context.file;
    let outline = &file.outlines[init.function];
    let finalizes = |site| file.mpi_call(site).is_some_and(|call| call.function.finalizes());
    let may_finalize =
        |site| finalizes(site) || file.calls(site, &["atexit"]) || file.calls_unknown_code(site);
    let first_in_callee = file.first_where(may_finalize);
    // The calls of `MPI_Finalize` in the whole file, and the steps of `main` that may lead to one.
    let finalize_calls: Vec<StepRef> = file.all_step_refs().filter(|site| finalizes(*site)).collect();
    let candidates: Vec<StepRef> = file
        .step_refs(init.function)
        .skip(init.step)
        .filter(|site| {
            may_finalize(*site) || file.callee(*site).is_some_and(|callee| first_in_callee[callee].is_some())
        })
        .collect();

    if finalize_calls.is_empty() && candidates.is_empty() {
        facts.record(init, Fact::NeverFinalized);
        return;
    }
    if let [only] = finalize_calls[..]
        && candidates.last() == Some(&only)
        && facts.holds(only, Fact::UnderRankCondition)
    {
        facts.record(init, Fact::SomeRanksSkipFinalize).at(only);
        return;
    }
    // If `main` never finalizes by itself, a destructor or a handler may do it on every path.
    if finalize_calls.iter().all(|site| site.function != init.function) {
        return;
    }
    for site in file.step_refs(init.function) {
        // A call that only may finalize counts if it is in the same block as the `return`.
        let is_finalized_by = |candidate: &StepRef| {
            outline.leads_to(candidate.step, site.step)
                && (finalize_calls.contains(candidate)
                    || outline.steps[candidate.step].scope == outline.steps[site.step].scope)
        };
        if matches!(outline.exit(site.step), Some(Exit::Return(_)))
            && outline.dominates(init.step, site.step)
            && !candidates.iter().any(is_finalized_by)
        {
            let fact = if context.is_under_rank_condition(site) {
                Fact::SomeRanksSkipFinalize
            } else {
                Fact::ReturnsWithoutFinalize
            };
            facts.record(init, fact).at(site);
        }
    }
}
