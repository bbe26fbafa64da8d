//! Runs GoogleTest tests, and reads their results from GoogleTest's JSON report.
//!
//! Rank 0 writes the report, and a test that fails on any rank fails there too. A job that crashes or hangs
//! leaves no report. All that is known of it then is what it has printed.

use serde::Deserialize;
use vali_eval::Ending;
use vali_exec::Trial;
use vali_model::decode_text;
use vali_mutate::verdict::TestEnding;

use super::jobs::Job;

/// How many lines of a failure's account are shown.
const MAX_LINES: usize = 12;

/// A job that runs the named tests, up to the first that fails. `ranks` is 0 for tests without MPI.
/// `has_model_code` says that a language model wrote some of the program, which then runs isolated unless the
/// user trusts the model.
pub fn job(tests: &[impl AsRef<str>], ranks: u32, has_model_code: bool) -> Job<'static> {
    let names: Vec<&str> = tests.iter().map(AsRef::as_ref).collect();
    Job {
        ranks,
        arguments: vec![format!("--gtest_filter={}", names.join(":")), "--gtest_fail_fast".into()],
        // Starting and ending MPI may each take as long as a test.
        steps: names.len() as u32 + 2,
        has_model_code,
        ..Job::default()
    }
}

#[derive(Deserialize)]
struct Report {
    #[serde(rename = "testsuites")]
    suites: Vec<Suite>,
}

#[derive(Deserialize)]
struct Suite {
    #[serde(rename = "testsuite")]
    tests: Vec<TestResult>,
}

#[derive(Deserialize)]
struct TestResult {
    #[serde(rename = "classname")]
    suite: String,
    name: String,
    result: Completion,
    #[serde(default)]
    failures: Vec<Failure>,
}

#[derive(Deserialize, PartialEq)]
enum Completion {
    #[serde(rename = "COMPLETED")]
    Completed,
    /// The test was skipped or is disabled.
    #[serde(other)]
    NotRun,
}

#[derive(Deserialize)]
struct Failure {
    /// A line with the assertion's file and line number, and then what was expected and found.
    #[serde(rename = "failure")]
    text: String,
}

/// The results of one job.
pub struct Results {
    status: u8,
    has_exited_normally: bool,
    /// It is `None` if the job ended before the report was written.
    tests: Option<Vec<TestResult>>,
    /// The standard output of rank 0.
    console: String,
    /// The standard error of all ranks, where the harness reports hangs and the other ranks' failures.
    stderr: String,
}

impl Results {
    pub fn of(trial: &Trial) -> Results {
        let console = trial.outputs.first().map(Vec::as_slice).unwrap_or_default();
        Results::new(trial.ending, trial.result.as_deref(), console, &trial.stderr)
    }

    fn new(ending: Ending, report: Option<&[u8]>, console: &[u8], stderr: &str) -> Results {
        let report = report.and_then(|bytes| {
            serde_json::from_str::<Report>(&decode_text(bytes))
                .inspect_err(|error| tracing::debug!("GoogleTest's report can't be read: {error}"))
                .ok()
        });
        Results {
            status: ending.status(),
            has_exited_normally: ending == Ending::Exited(0),
            tests: report.map(|report| report.suites.into_iter().flat_map(|suite| suite.tests).collect()),
            console: decode_text(console).into(),
            stderr: stderr.into(),
        }
    }

    fn first_failed(&self) -> Option<&TestResult> {
        self.tests.iter().flatten().find(|test| !test.failures.is_empty())
    }

    /// How the tests ended, taken together. A hang counts as a crash, since the harness ends the job.
    pub fn ending(&self) -> TestEnding {
        match &self.tests {
            _ if self.first_failed().is_some() => TestEnding::Failed,
            Some(tests) if self.has_exited_normally => {
                let has_run = tests.iter().any(|test| test.result == Completion::Completed);
                if has_run { TestEnding::Passed } else { TestEnding::NotRun }
            }
            _ => TestEnding::Crashed,
        }
    }

    pub fn has_passed(&self) -> bool {
        self.ending() == TestEnding::Passed
    }

    /// The name of the test that failed, or that was running when the job died.
    pub fn failed_test(&self) -> Option<String> {
        let last_started = || self.console.lines().rev().find_map(|line| line.strip_prefix("[ RUN      ] "));
        match self.first_failed() {
            Some(test) => Some(format!("{}.{}", test.suite, test.name)),
            None => last_started().map(String::from),
        }
    }

    /// A few lines that tell a person why the job failed.
    pub fn account(&self) -> String {
        let assertions = match self.first_failed() {
            Some(test) => test
                .failures
                .iter()
                .map(|failure| failure.text.replacen('\n', ": Failure\n", 1) + "\n")
                .collect(),
            // An assertion that fails on one rank may leave the others waiting, so that no report is written.
            None => {
                let lines = self.console.lines().skip_while(|line| !line.ends_with(": Failure"));
                lines.flat_map(|line| [line, "\n"]).collect::<String>()
            }
        };
        // GoogleTest's progress lines and the launcher's banners say nothing, but the harness's note of a hang does.
        let is_decoration = |line: &&str| {
            line.trim().is_empty() || (line.starts_with(['[', '=']) && !line.contains("did not end"))
        };
        let lines = assertions.lines().chain(self.stderr.lines()).filter(|line| !is_decoration(line));
        let lines: Vec<&str> = lines.take(MAX_LINES).collect();
        if lines.is_empty() { format!("it ends with status {}", self.status) } else { lines.join("\n") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results(status: u8, test: &str) -> Results {
        let report = format!(
            r#"{{"testsuites": [{{"testsuite": [{{"classname": "Sum", "name": "Adds", {test}}}]}}]}}"#
        );
        // What the code under test prints has no bearing on the result.
        Results::new(Ending::Exited(status), Some(report.as_bytes()), b"[  FAILED  ] [       OK ]", "")
    }

    #[test]
    fn the_report_decides_how_a_test_ended() {
        assert_eq!(results(0, r#""result": "COMPLETED""#).ending(), TestEnding::Passed);
        assert_eq!(results(0, r#""result": "SKIPPED""#).ending(), TestEnding::NotRun);
        assert_eq!(results(139, r#""result": "COMPLETED""#).ending(), TestEnding::Crashed);
        let failed = results(1, r#""result": "COMPLETED", "failures": [{"failure": "t.cpp:9\nExpected 3"}]"#);
        assert_eq!(failed.ending(), TestEnding::Failed);
        assert_eq!(failed.failed_test().unwrap(), "Sum.Adds");
        assert_eq!(failed.account(), "t.cpp:9: Failure\nExpected 3");
    }

    #[test]
    fn a_job_that_leaves_no_report_has_failed_in_the_test_that_it_started_last() {
        let console = b"[ RUN      ] Sum.Adds\n[       OK ] Sum.Adds\n[ RUN      ] Sum.Exits\n";
        let results = Results::new(Ending::Exited(0), None, console, "");
        assert_eq!(
            (results.ending(), results.failed_test().unwrap()),
            (TestEnding::Crashed, "Sum.Exits".into())
        );
    }
}
