//! What `vali run` and `vali replay` print around the user's command. All of it goes to standard error, since
//! standard output belongs to the command.

use anyhow::Result;
use vali::{Project, RecordedRuns, ReplayVerdict, RunRequest, WhatWasRecorded};
use vali_eval::Ending;
use vali_eval::text::{count, printable};

use crate::output;

/// Runs the command, says what was recorded and found, and returns the command's exit status.
pub fn record_and_report(project: &Project, request: RunRequest) -> Result<u8> {
    let timeout = request.timeout.unwrap_or_default();
    let outcome = project.record(request, &mut |warning| output::warn(&[warning]))?;
    if outcome.ending == Ending::TimedOut {
        vali::say(format!("vali: stopped after {} seconds", timeout.as_secs_f64()));
    }
    output::warn(&outcome.warnings);
    match &outcome.recorded {
        WhatWasRecorded::NothingRan => {}
        WhatWasRecorded::NothingWritten => vali::say("vali: nothing could be recorded"),
        WhatWasRecorded::Runs(recorded) => say_results(recorded),
    }
    Ok(outcome.ending.status())
}

fn say_results(recorded: &RecordedRuns) {
    match &recorded.replay {
        Some(ReplayVerdict::SameChoices) => vali::say("vali: the program made the same MPI choices again"),
        Some(ReplayVerdict::Diverged(difference)) => {
            vali::say(format!("vali: the program diverged from the run: {}", printable(difference)));
        }
        None => {}
    }
    for finding in &recorded.findings {
        vali::say(finding.diagnostic());
    }
    let runs = match &recorded.runs[..] {
        [only] => format!("run {} ({})", only.id, count(only.ranks_reported() as usize, "rank")),
        all => format!("{} as run {}", count(all.len(), "job"), recorded.id),
    };
    let part_of = if recorded.is_partial { "part of " } else { "" };
    vali::say(format!("vali: recorded {part_of}{runs}; see `vali report`"));
}
