//! What could not be measured, and what makes a run's figures incomplete.

use std::collections::BTreeSet;

use serde::Serialize;
use vali_elem::{Pcfg, Side};
use vali_eval::{Ending, Events, Run};
use vali_model::mpi::{self, Kind};
use vali_model::{Place, UseKind};

use crate::text::count;
use crate::{Names, Scope, printable};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NotMeasured {
    pub file: String,
    pub line: u32,
    /// Absent for a whole file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// "code", "a statement", "data flow", "communication", "s-uses" or "s-c-uses and s-p-uses".
    pub what: &'static str,
    pub reason: String,
}

impl NotMeasured {
    /// Such as "halo.c:3: data flow of `pack`: it calls setjmp".
    pub(crate) fn line(&self) -> String {
        let subject = self.function.as_ref().map_or("the file".into(), |name| format!("`{name}`"));
        let part = if self.what == "code" { String::new() } else { format!("{} of ", self.what) };
        printable(&format!("{}:{}: {part}{subject}: {}", self.file, self.line, self.reason))
    }

    /// Whether lines and branches are missing, and not only elements of the other criteria.
    pub(crate) fn lacks_lines(&self) -> bool {
        matches!(self.what, "code" | "a statement")
    }
}

/// One line for each note, with missing code first. Receives that are read elsewhere are common, so they share one.
pub(crate) fn not_measured_lines(notes: &[NotMeasured]) -> Vec<String> {
    let (flows, mut code): (Vec<_>, Vec<_>) = notes.iter().partition(|note| note.what.starts_with("s-"));
    code.sort_by_key(|note| !note.lacks_lines());
    let mut lines = Vec::from_iter(code.iter().chain(flows.first()).map(|note| note.line()));
    if let (Some(last), 2..) = (lines.last_mut(), flows.len()) {
        *last += &format!(" (and {} like it)", flows.len() - 1);
    }
    lines
}

/// What was not measured, for output that has no room to say so. With `only_lines`, that output holds
/// nothing but lines and branches.
pub fn not_measured_warnings(scope: &Scope, only_lines: bool) -> Vec<String> {
    let mut notes = not_measured(scope.evidence.pcfg, scope.names);
    notes.retain(|note| !only_lines || note.lacks_lines());
    not_measured_lines(&notes).iter().map(|line| format!("not measured: {line}")).collect()
}

/// Names the files of the report for which `exists` does not hold.
pub fn missing_files_warning(names: &Names, exists: impl Fn(&str) -> bool) -> Option<String> {
    const NAMED: usize = 5;
    let missing = Vec::from_iter(names.program.files.iter().filter(|file| !exists(file)));
    let mut listed = Vec::from_iter(missing.iter().take(NAMED).map(|file| names.path(file))).join(", ");
    if missing.len() > NAMED {
        listed += &format!(" and {} more", missing.len() - NAMED);
    }
    let verb = if missing.len() == 1 { "does" } else { "do" };
    (!missing.is_empty()).then(|| format!("the report names {listed}, which {verb} not exist here"))
}

pub(crate) fn not_measured(pcfg: &Pcfg, names: &Names) -> Vec<NotMeasured> {
    let program = pcfg.program;
    let mut notes = BTreeSet::new();
    for skipped in &program.skipped {
        let (file, function, reason) =
            (names.path(&skipped.file), skipped.function.clone(), skipped.reason.clone());
        notes.insert(NotMeasured {
            file,
            line: skipped.line,
            function,
            what: if skipped.part { "a statement" } else { "code" },
            reason,
        });
    }
    let note = |id, place: Place, what, reason: &str| NotMeasured {
        file: names.file(id, place),
        line: place.line,
        function: Some(program.functions[id].name.clone()),
        what,
        reason: reason.into(),
    };
    for (id, function) in program.functions.entries() {
        notes.extend(
            function
                .no_data_flow
                .iter()
                .map(|reason| note(id, Place { file: 0, line: function.line }, "data flow", reason)),
        );
        for call in function.calls.iter().filter(|call| call.mpi) {
            let reason = mpi::unmeasured_kind(&call.callee).map(|kind| format!("{} is {kind}", call.callee));
            notes.extend(reason.map(|reason| note(id, call.place, "communication", &reason)));
        }
    }
    let ends = |wanted: Side| pcfg.ends.keys().filter(move |(side, _)| *side == wanted).map(|(_, end)| *end);
    let read = BTreeSet::from_iter(
        ends(Side::Receive).filter(|end| !pcfg.message_uses(*end).is_empty()).map(|end| end.site.call),
    );
    for call in ends(Side::Receive)
        .map(|end| end.site.call)
        .filter(|call| pcfg.has_buffer(*call) && !read.contains(call))
    {
        let reason = "this receive is not both completed and read there";
        notes.insert(note(call.function, call.get(program).place, "s-c-uses and s-p-uses", reason));
    }
    for call in ends(Side::Send).map(|end| end.site.call) {
        let is_started =
            || program.functions[call.function].uses.iter().any(|used| used.kind == UseKind::Send(call.call));
        if call.get(program).mpi_function().is_some_and(|function| function.kind == Kind::Persistent)
            && !is_started()
        {
            notes.insert(note(
                call.function,
                call.get(program).place,
                "s-uses",
                "this persistent send is started elsewhere",
            ));
        }
    }
    notes.into_iter().collect()
}

/// What is missing from one run's traces.
pub fn run_warnings(run: &Run) -> Vec<String> {
    let mut warnings = Vec::new();
    let (asked, reported) = (run.ranks, run.ranks_reported());
    // An MPI library that can't reach the launcher takes its process for a whole job.
    let alone = run.traces().filter(|trace| trace.initialized && trace.size == 1);
    let launched = alone.map(|trace| trace.launched).max().unwrap_or(0);
    if reported < asked.max(launched) {
        let is_split = launched > 1 || (run.jobs.len() > 1 && run.jobs.iter().all(|job| job.size == 1));
        let cause = if is_split {
            "; each ran as a job of its own, so the launcher is probably another MPI's"
        } else {
            ""
        };
        warnings.push(format!("only {reported} of {} ranks reported{cause}", asked.max(launched)));
    }
    if run.traces().any(|trace| trace.header.partial()) {
        warnings.push("the recording stopped early, so its coverage is partial".into());
    }
    if run.is_too_long() {
        warnings.push("it has over a billion MPI events, so its messages and collectives are not measured or checked; record fewer steps or ranks".into());
    }
    // A job that stood still has been copied whole.
    if run.ending != Some(Ending::Stalled) && run.traces().any(|trace| !trace.header.lag().is_zero()) {
        warnings.push("a rank did not end its recording on a shared file system, so its last second may be missing and its coverage partial".into());
    }
    if run.traces().any(|trace| trace.header.bypassed()) {
        warnings.push(
            "another MPI profiling layer took calls before vali saw them, or a library that was loaded late \
             made them, so those ranks' messages are not measured or checked"
                .into(),
        );
    }
    if run.traces().any(|trace| trace.header.left_a_call()) {
        warnings.push(
            "an error handler did not return to its MPI call, so that rank's messages are not measured or checked".into(),
        );
    }
    if run.traces().any(|trace| trace.header.joined_late()) {
        warnings.push(
            "MPI was started before a library built with vali-cc was loaded, so messages are measured and checked \
             only if all had their counterparts; start the job with `vali run -n RANKS`"
                .into(),
        );
    }
    warnings
}

pub(crate) fn warnings(pcfg: &Pcfg, runs: &[Run], jobs: &[Events], names: &Names) -> Vec<String> {
    let mut warnings = Vec::new();
    for run in runs {
        warnings.extend(run_warnings(run).into_iter().map(|warning| format!("run {}: {warning}", run.id)));
    }
    let counted = Vec::from_iter(jobs.iter().filter(|events| pcfg.view.counts(events.job.size)));
    if let (Some(ranks), true) = (pcfg.view.ranks, counted.is_empty() && !jobs.is_empty()) {
        warnings.push(format!("no run has {ranks} ranks; leave out -n to count runs of every size"));
    }
    let unpaired: usize = counted.iter().map(|events| events.observed().unpaired).sum();
    if unpaired > 0 {
        warnings
            .push(format!("{unpaired} received messages have no certain sender, so they cover no sync edge"));
    }
    if let Some(first) = pcfg.program.edited.first() {
        let others = Some(pcfg.program.edited.len() - 1).filter(|others| *others > 0);
        let others =
            others.map(|others| format!(" (like {})", count(others, "other file"))).unwrap_or_default();
        warnings.push(format!(
            "{}{others} was edited after the build, so its lines are those of then",
            names.path(first)
        ));
    }
    warnings
}
