//! Compares the MPI calls that threads make with the level of thread support that the program asks for,
//! and finds collectives that several threads of one rank make on the same communicator.
//!
//! ```c
//! MPI_Init(&argc, &argv);  // asks for MPI_THREAD_SINGLE
//! #pragma omp parallel
//! MPI_Send(...);           // ThreadLevelTooLow: this needs MPI_THREAD_MULTIPLE
//! ```

use vali_model::mpi::Role;

use crate::check_context::CheckContext;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{FileOutlines, StepRef};
use crate::mpi_call::MpiCall;
use crate::outline::AccessMode;
use crate::place::Place;
use crate::rank_taint::Taint;
use crate::team::{self, RunBy};

// The values of `MPI_THREAD_SINGLE` and the other levels, in MPICH and Open MPI alike.
const SINGLE: i64 = 0;
const FUNNELED: i64 = 1;
const SERIALIZED: i64 = 2;
const MULTIPLE: i64 = 3;

pub fn check(context: &CheckContext, facts: &mut Facts) {
    let file = context.file;
    let requested = check_initialization(file, facts);
    for (site, call) in file.mpi_calls() {
        if !call.communicates() || !facts.holds(site, Fact::InParallelRegion) {
            continue;
        }
        let is_one_at_a_time = facts.holds(site, Fact::OneThreadAtATime);
        // This is `None` if the team is a caller's. One thread there may well be the main thread.
        let run_by = team::team_around(&file.outlines[site.function], site.step)
            .map(|team| context.region(site.function, team).run_by(site.step));
        let needed = match run_by {
            Some(RunBy::ChosenThread(_)) => FUNNELED,
            None if is_one_at_a_time => FUNNELED,
            _ if is_one_at_a_time => SERIALIZED,
            _ => MULTIPLE,
        };
        if let Some((level, init)) = requested
            && level < needed
        {
            facts.record(site, Fact::ThreadLevelTooLow).related_to(init);
        }
        if call.needs_all_ranks()
            && !is_one_at_a_time
            && matches!(run_by, Some(RunBy::AllThreads | RunBy::Iterations(_)))
            && threads_share_communicator(context, site, call)
        {
            facts.record(site, Fact::ThreadsShareCommunicator);
        }
    }
}

/// Records the calls of `MPI_Init_thread` whose `provided` level is never read. Returns the highest level that
/// the file asks for, with the call that asks, unless there is no such call or some level is not a constant.
fn check_initialization(file: &FileOutlines, facts: &mut Facts) -> Option<(i64, StepRef)> {
    let mut highest = None;
    let mut are_all_known = true;
    for (site, call) in file.mpi_calls().filter(|(_, call)| call.function.initializes()) {
        let mut level = Some(SINGLE);
        if let [_argc, _argv, required, provided] = call.arguments {
            level = file.constant(site.function, required);
            let outline = &file.outlines[site.function];
            if level != Some(SINGLE)
                && let Some(provided) = Place::pointee(provided)
                && outline.is_local(provided.root)
                && outline
                    .accesses_of(provided.id(), site.step..usize::MAX)
                    .all(|(_, access)| access.mode == AccessMode::Write)
            {
                facts.record(site, Fact::ThreadLevelUnchecked).about(provided.name());
            }
        }
        are_all_known &= level.is_some();
        highest = highest.max(level.map(|level| (level, site)));
    }
    highest.filter(|_| are_all_known)
}

/// Whether every thread surely names the same communicator: `MPI_COMM_WORLD`, or the function's parameter.
fn threads_share_communicator<'a>(context: &CheckContext<'a>, site: StepRef, call: MpiCall<'a>) -> bool {
    let file = context.file;
    let Some(communicator) = call.get(Role::Communicator) else { return false };
    let is_parameter = Place::of(communicator).is_some_and(|place| {
        place.is_whole() && file.outlines[site.function].parameter(place.root).is_some()
    });
    (is_parameter || file.mpi_constant(site.function, communicator, &[]) == Some("MPI_COMM_WORLD"))
        && !context.rank_taint.of_role(site, call, Role::Communicator).has(Taint::THREAD)
}
