//! `data-race`: two threads touch one place, one of them writes, and nothing orders them.
//!
//! It is read from ThreadSanitizer's reports, in which vali has each frame printed as `#N|LINE|FILE`:
//!
//! ```text
//! WARNING: ThreadSanitizer: data race (pid=41)
//!   Write of size 4 at 0x7ffc by thread T1:
//!     #0|12|/src/sum.c
//!
//!   Previous read of size 4 at 0x7ffc by main thread:
//!     #0|12|/src/sum.c
//! ```

use std::path::Path;

use vali_model::{Function, Program, Rank};

use super::context::JobContext;
use crate::{Finding, FindingKind, FindingSite};

/// One of the two accesses of a race.
struct Access {
    /// Its note is like "writes in thread 1".
    site: FindingSite,
    is_write: bool,
}

fn verb(is_write: bool) -> &'static str {
    if is_write { "writes" } else { "reads" }
}

pub fn find(context: &JobContext) -> Vec<Finding> {
    let program = context.layouts.program;
    let mut found = Vec::new();
    for trace in &context.job.traces {
        let reports = trace.races.split("WARNING: ThreadSanitizer: ");
        for report in reports.filter(|report| report.starts_with("data race")) {
            let sections = report.split("\n\n").take(2);
            let accesses: Vec<Access> =
                sections.filter_map(|section| access(section, program, trace.rank)).collect();
            if report.contains("Location is heap block")
                && accesses.iter().any(|access| fills_task(program, access))
            {
                continue;
            }
            let [one, other] =
                [0, 1].map(|index| accesses.get(index).map_or("uses", |access| verb(access.is_write)));
            let message = format!(
                "on rank {}, one thread {one} what another {other}, with nothing to order them",
                trace.rank
            );
            found.push(context.finding(
                FindingKind::DataRace,
                message,
                accesses.into_iter().map(|access| access.site),
            ));
        }
    }
    found
}

/// Whether the access is a task directive's write, which goes only to the new task's block. The OpenMP runtime
/// reuses the blocks of finished tasks, and the sanitizer takes that for a race.
fn fills_task(program: &Program, Access { site, is_write }: &Access) -> bool {
    let has_task_there = |function: &Function| {
        (function.constructs.iter())
            .filter(|construct| construct.directive.is("task") || construct.directive.is("taskloop"))
            .any(|task| task.place.line == site.line && function.files[task.place.file as usize] == site.file)
    };
    *is_write && program.functions.iter().any(has_task_there)
}

/// The program's file that a stack frame's `file` stands for. That is the file with the same path or, unless
/// `file` is below `/usr`, any file with the same name.
fn measured_file(program: &Program, file: &str) -> Option<String> {
    let with_same_name = || {
        program.files.iter().filter(|measured| Path::new(measured).file_name() == Path::new(file).file_name())
    };
    with_same_name()
        .find(|measured| Path::new(measured) == Path::new(file))
        .or_else(|| with_same_name().next().filter(|_| !file.starts_with("/usr/")))
        .cloned()
}

/// Reads one section of a report. The access is at its innermost frame in measured code, or else at its innermost
/// frame with a line.
fn access(section: &str, program: &Program, rank: Rank) -> Option<Access> {
    let heading = section.lines().find(|line| line.contains(" of size "))?.to_lowercase();
    let frame = |line: &str| {
        let (number, file) = line.trim().strip_prefix('#')?.split_once('|')?.1.split_once('|')?;
        Some((file.to_owned(), number.parse().ok().filter(|number| *number > 0)?))
    };
    let frames: Vec<(String, u32)> = section.lines().filter_map(frame).collect();
    let measured = frames.iter().find_map(|(file, line)| Some((measured_file(program, file)?, *line)));
    let (file, line) = measured.or(frames.into_iter().next())?;
    let thread =
        heading.split_once(" by ")?.1.split([':', '(']).next()?.trim().replace("thread t", "thread ");
    let is_write = heading.contains("write");
    let note = format!("{} in {thread}", verb(is_write));
    Some(Access { site: FindingSite { file, line, rank, iteration: None, note }, is_write })
}
