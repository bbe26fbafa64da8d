//! Calls outside MPI's life, and paths on which it is never ended.

use vali_model::mpi::Kind;

use super::Study;
use crate::facts::{Fact, Facts};
use crate::file_outlines::Site;
use crate::outline::Exit;

const STARTING: [&str; 2] = ["MPI_Init", "MPI_Init_thread"];
const ENDING: [&str; 1] = ["MPI_Finalize"];

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    let needs_mpi = |site| {
        unit.mpi(site).is_some_and(|call| !matches!(call.function.kind, Kind::Lifecycle | Kind::Unwrapped))
    };
    let deep = unit.first_where(needs_mpi);
    let user = |site| if needs_mpi(site) { Some(site) } else { deep[unit.callee(site)?] };
    for (site, call) in unit.mpi_calls().filter(|(_, call)| call.function.kind == Kind::Lifecycle) {
        let (outline, is_start) = (&unit.outlines[site.function], STARTING.contains(&call.name()));
        for other in unit.sites(site.function) {
            let follows = outline.dominates(site.step, other.step);
            match user(other) {
                Some(inner) if is_start && outline.dominates(other.step, site.step) => {
                    facts.note(inner, Fact::BeforeInit).at(other).with(site);
                }
                Some(inner) if !is_start && follows => {
                    _ = facts.note(inner, Fact::AfterFinalize).at(other).with(site)
                }
                None if follows && unit.calls(other, &STARTING) => {
                    _ = facts.note(other, Fact::InitializedTwice).with(site)
                }
                _ => {}
            }
        }
        if is_start && unit.main() == Some(site.function) {
            endings(study, site, facts);
        }
    }
    let is_hidden =
        |site| unit.calls_unseen(site) || unit.calls(site, &["MPI_Buffer_attach", "MPI_Buffer_attach_c"]);
    if unit.main().is_some_and(|main| unit.first_where(is_hidden)[main].is_none()) {
        for (site, _) in
            unit.mpi_calls().filter(|(_, call)| call.name().to_ascii_lowercase().contains("bsend"))
        {
            facts.note(site, Fact::NoBufferAttached);
        }
    }
}

/// For the call in `main` that starts MPI.
fn endings(study: &Study, start: Site, facts: &mut Facts) {
    let (unit, outline) = (study.unit, &study.unit.outlines[start.function]);
    let may_end =
        |site| unit.calls(site, &ENDING) || unit.calls(site, &["atexit"]) || unit.calls_unseen(site);
    let deep = unit.first_where(may_end);
    let ends = |site: &Site| may_end(*site) || unit.callee(*site).is_some_and(|own| deep[own].is_some());
    let all =
        Vec::from_iter(unit.mpi_calls().map(|(site, _)| site).filter(|site| unit.calls(*site, &ENDING)));
    let own = Vec::from_iter(unit.sites(start.function).skip(start.step).filter(ends));
    match (&all[..], &own[..]) {
        ([], []) => _ = facts.note(start, Fact::NeverFinalized),
        ([only], [.., last]) if only == last && facts.holds(*only, Fact::UnderRankCondition) => {
            facts.note(start, Fact::SomeRanksSkipFinalize).at(*only);
        }
        // A destructor or a handler may see to it.
        _ if !all.iter().any(|site| site.function == start.function) => {}
        _ => {
            let is_open = |site: &Site| {
                let is_ended = |end: &Site| {
                    outline.leads_to(end.step, site.step)
                        && (all.contains(end)
                            || outline.steps[end.step].scope == outline.steps[site.step].scope)
                };
                matches!(outline.exit(site.step), Some(Exit::Return(_)))
                    && outline.dominates(start.step, site.step)
                    && !own.iter().any(is_ended)
            };
            for site in unit.sites(start.function).filter(is_open) {
                let is_uneven = study.dependence.rank_guard(unit, site).is_some();
                facts
                    .note(
                        start,
                        if is_uneven { Fact::SomeRanksSkipFinalize } else { Fact::ReturnsWithoutFinalize },
                    )
                    .at(site);
            }
        }
    }
}
