//! What a finished trial has left, in memory. A campaign's journal keeps it in this form, and it enters a
//! store only if a search asks for that.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use vali_eval::Ending;

use super::job_files::WrittenFile;
use crate::confinement::violation::Violation;

/// The small facts about a trial, which the journal stores as JSON. [`crate::Trial`] explains the fields.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TrialFacts {
    /// The id of its run.
    pub run: String,
    pub ending: Ending,
    #[serde(rename = "accidents")]
    pub volatile_strings: Vec<String>,
    #[serde(rename = "messages")]
    pub stderr: String,
    pub elapsed: Duration,
    pub peak_memory: u64,
    #[serde(default)]
    pub violation: Option<Violation>,
    /// How many bytes of its standard input the program read, where that is known.
    #[serde(default)]
    pub input_read: Option<usize>,
    /// The [`crate::Limits::time`] under which it ran.
    #[serde(default)]
    pub time_limit: Option<Duration>,
}

impl TrialFacts {
    /// Whether the trial would have ended the same under this limit on its time.
    pub fn holds_under(&self, time_limit: Option<Duration>) -> bool {
        let limit = time_limit.unwrap_or(Duration::MAX);
        let own_limit = self.time_limit.unwrap_or(Duration::MAX);
        match self.ending {
            Ending::TimedOut => limit <= own_limit,
            _ => limit >= own_limit.min(self.elapsed),
        }
    }
}

pub(crate) struct TrialResult {
    pub facts: TrialFacts,
    /// Each rank's standard output.
    pub outputs: Vec<Vec<u8>>,
    /// The contents of the [`crate::ResultFile`], if the job was given one and has written it.
    pub result_file: Option<Vec<u8>>,
    /// The files that the job has made or changed in its mirror.
    pub written: Vec<WrittenFile>,
    /// What rank 0 has logged, if the trial [observes](crate::JobSpec::observes).
    pub observation_log: Vec<u8>,
    /// The name and the contents of each file in the run's folder.
    pub files: Vec<(String, Vec<u8>)>,
    /// A folder with the models that those traces need.
    pub models: PathBuf,
}

impl TrialResult {
    /// An interrupted trial says nothing about the program, and runs again when its campaign resumes.
    pub fn was_interrupted(&self) -> bool {
        matches!(self.facts.ending, Ending::Interrupted(_))
    }
}
