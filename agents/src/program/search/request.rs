//! What the user asks of a search for cases, and what the search gives back.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use vali_elem::Criterion;
use vali_eval::{Finding, Run};
use vali_exec::{Campaign, Executable, Invocation, Launcher, Store, Suppressions};
use vali_llm::Client;

use crate::engine::budget::{Budget, Spent};

pub struct Request<'a> {
    pub campaign: &'a Campaign,
    pub executable: &'a Executable,
    pub launcher: Launcher,
    /// The folder whose files the program may read.
    pub folder: PathBuf,
    /// The user's invocation, at the lowest rank count.
    pub start: Invocation,
    /// The rank counts that a case may have.
    pub ranks: RangeInclusive<u32>,
    pub criteria: &'a [&'static Criterion],
    pub budget: Budget,
    /// The time limit of each run. By default it follows from how long the user's invocation takes.
    pub timeout: Option<Duration>,
    /// The memory limit of each run, in bytes. By default it follows from what the user's invocation needs.
    pub memory: Option<u64>,
    pub seed: u64,
    /// The folder for the cases.
    pub out: PathBuf,
    /// What the names of the cases start with. By default it is the program's name.
    pub name: Option<String>,
    pub store: &'a Store,
    pub suppressions: &'a Suppressions,
    /// The model that proposes inputs when coverage stops growing.
    pub model: Option<&'a Client>,
    /// How many replies the model gives to each question.
    pub replies_per_question: u32,
}

/// The counts of a search, so far or in the end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// How many runs there were, those of the cases that existed already included.
    pub runs: usize,
    /// How many runs covered something new.
    pub gains: usize,
    /// How many runs ended with the program refusing its input.
    pub rejected: usize,
    /// How many runs say nothing about the program, such as those that reached a limit, hit the confinement
    /// or had an impossible schedule.
    pub discarded: usize,
    pub findings: usize,
    /// How many runs had an input that a model proposed.
    pub proposed: usize,
    /// How many of those runs covered something new.
    pub proposed_gains: usize,
    /// The part of the budget that is gone. The runs of existing cases don't count against it.
    pub spent: Spent,
}

pub struct Generated {
    /// The new case files.
    pub cases: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    /// A run of each passing case in the output folder, old or new.
    pub runs: Vec<Run>,
    pub progress: Progress,
    pub warnings: Vec<String>,
}
