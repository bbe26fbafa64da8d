//! The results of `vali test` as JUnit XML, in the dialect that Jenkins and GitLab read.

use std::time::Duration;

use anyhow::Result;

use crate::xml::Tag;

/// The result of one test.
pub struct TestResult {
    pub name: String,
    pub time: Duration,
    /// Why it failed, if it did.
    pub failure: Option<String>,
}

pub fn document(suite: &str, tests: &[TestResult]) -> Result<String> {
    let seconds = |time: Duration| format!("{:.3}", time.as_secs_f64());
    let with_totals = |tag: Tag| {
        tag.attribute("name", suite)
            .attribute("tests", tests.len())
            .attribute("failures", tests.iter().filter(|test| test.failure.is_some()).count())
            .attribute("errors", 0)
            .attribute("time", seconds(tests.iter().map(|test| test.time).sum()))
    };
    let failure = |reason: &String| {
        Tag::new("failure").attribute("message", reason.lines().next().unwrap_or_default()).text(reason)
    };
    let case = |test: &TestResult| {
        let tag = Tag::new("testcase").attribute("name", &test.name).attribute("classname", suite);
        tag.attribute("time", seconds(test.time)).children(test.failure.as_ref().map(failure))
    };
    with_totals(Tag::new("testsuites"))
        .children([with_totals(Tag::new("testsuite")).children(tests.iter().map(case))])
        .document()
}
