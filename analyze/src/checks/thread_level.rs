//! MPI calls by threads, against the level of thread support that the program asks for.

use vali_model::mpi::Role;

use super::Study;
use crate::facts::{Fact, Facts};
use crate::file_outlines::Site;
use crate::outline::Mode;
use crate::place::Place;
use crate::rank_taint::Origin;
use crate::team::{self, Share};

/// The values of `MPI_THREAD_SINGLE` and the rest, in MPICH and Open MPI alike.
const SINGLE: i64 = 0;
const FUNNELED: i64 = 1;
const SERIALIZED: i64 = 2;
const MULTIPLE: i64 = 3;

pub fn check(study: &Study, facts: &mut Facts) {
    let (unit, mut levels) = (study.unit, Vec::new());
    for (site, call) in unit.mpi_calls() {
        match (call.name(), call.arguments) {
            ("MPI_Init", _) => levels.push((Some(SINGLE), site)),
            ("MPI_Init_thread", [.., required, provided]) => {
                let (level, outline) =
                    (unit.constant(site.function, required), &unit.outlines[site.function]);
                let is_unread = |place: &Place| {
                    let mut later = outline.uses(place.id(), site.step..usize::MAX);
                    outline.is_local(place.root) && later.all(|(_, own)| own.mode == Mode::Write)
                };
                if let Some(place) =
                    Place::pointee(provided).filter(|place| level != Some(SINGLE) && is_unread(place))
                {
                    facts.note(site, Fact::ThreadLevelUnchecked).about(place.name());
                }
                levels.push((level, site));
            }
            _ => {}
        }
    }
    let asked = levels.iter().max().filter(|_| levels.iter().all(|(level, _)| level.is_some()));
    for (site, call) in unit.mpi_calls().filter(|(_, call)| call.communicates()) {
        if !facts.holds(site, Fact::InParallelRegion) {
            continue;
        }
        let (outline, is_alone) = (&unit.outlines[site.function], facts.holds(site, Fact::OneThreadAtATime));
        let share = team::team_around(outline, site.step)
            .map(|team| study.region(site.function, team).share(site.step));
        let needed = match share {
            Some(Share::Chosen(_)) => FUNNELED,
            None if is_alone => FUNNELED,
            _ if is_alone => SERIALIZED,
            _ => MULTIPLE,
        };
        if let Some((_, start)) = asked.filter(|(level, _)| *level < Some(needed)) {
            facts.note(site, Fact::ThreadLevelTooLow).with(*start);
        }
        if call.involves_all()
            && !is_alone
            && is_common(study, site)
            && matches!(share, Some(Share::All | Share::Iterations(_)))
        {
            facts.note(site, Fact::ThreadsShareCommunicator);
        }
    }
}

/// Whether every thread names the same communicator.
fn is_common(study: &Study, site: Site) -> bool {
    let (unit, outline) = (study.unit, &study.unit.outlines[site.function]);
    let Some((call, tree)) = unit.mpi(site).and_then(|call| Some((call, call.get(Role::Communicator)?)))
    else {
        return false;
    };
    let is_parameter =
        Place::of(tree).is_some_and(|own| own.path.is_empty() && outline.parameter(own.root).is_some());
    (is_parameter || unit.named(site.function, tree, &[]) == Some("MPI_COMM_WORLD"))
        && !study.dependence.of_role(site, call, Role::Communicator).has(Origin::THREAD)
}
