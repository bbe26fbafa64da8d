//! A crash is placed where it happened, with the text of its assertion or exception.

use std::collections::BTreeMap;

use vali::LoadedProgram;
use vali_eval::findings;

use crate::support::*;

const CRASHES: &str = r#"#include <mpi.h>
#include <cassert>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <vector>
static void solve(int steps) {
  assert(steps != 1); /* @assertion */
}
__attribute__((noinline)) size_t measure(const char *text) { /* @measure */
  return strlen(text) + 1; /* @fault */
}
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int kind = atoi(argv[1]);
  solve(kind);
  if (kind == 2) return measure(argv[2]);
  if (kind == 3) throw std::runtime_error("no\nmesh"); /* @throw */
  if (kind == 4) return std::vector<int>(2).at(kind); /* @library */
  MPI_Finalize();
}
"#;

/// The message of each finding in the report, by the line of its first site.
fn messages_by_line(project: &Project) -> BTreeMap<u64, String> {
    let report = project.json("report");
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| {
            (finding["sites"][0]["line"].as_u64().unwrap(), finding["message"].as_str().unwrap().into())
        })
        .collect()
}

fn line_of(source: &str, mark: &str) -> u64 {
    marked(source, mark).pop_first().unwrap()
}

#[test]
fn each_crash_is_a_finding_at_its_own_line_even_after_a_rebuild_that_moves_it() {
    let project = Project::new(MPICH);
    project.build_cxx("p", CRASHES, "-O2 -g");
    project.sh("for kind in 1 2 3 4; do vali run -n 1 --name $kind -- ./p $kind || true; done");
    let moved = format!("// A new first line.\n{CRASHES}");
    project.build_cxx("p", &moved, "-O2 -g");

    let messages = messages_by_line(&project);
    let expected = [
        ("assertion", "a failed assertion (signal 6) in solve: steps != 1"),
        ("fault", "a segmentation fault (signal 11) in measure"),
        ("throw", "an uncaught exception of type std::runtime_error (signal 6) in main: no mesh"),
        ("library", "an uncaught exception of type std::out_of_range (signal 6) in main: vector::"),
    ];
    assert_eq!(messages.len(), expected.len(), "{messages:#?}");
    for (mark, text) in expected {
        assert!(
            messages.get(&line_of(&moved, mark)).is_some_and(|found| found.contains(text)),
            "{mark}: {messages:#?}"
        );
    }

    let recordings = project.recordings();
    let loaded = LoadedProgram::of_recordings(&recordings);
    let deliberate =
        recordings.runs.iter().filter(|run| findings::is_deliberate_abort(run, loaded.layouts()));
    assert_eq!(Vec::from_iter(deliberate.map(|run| run.name.as_deref())), [Some("3")]);
}

#[test]
fn without_debug_information_an_assertion_has_its_line_and_a_fault_its_function() {
    let project = Project::new(OPEN_MPI);
    project.build_cxx("p", CRASHES, "-O2");
    // These jobs are not vali's, so their stacks are looked up by the report.
    project.sh("for kind in 1 2; do timeout 100 ./p $kind || true; done");
    let messages = messages_by_line(&project);
    assert!(messages[&line_of(CRASHES, "assertion")].ends_with(": steps != 1"), "{messages:#?}");
    let fault = &messages[&line_of(CRASHES, "measure")];
    assert!(fault.contains("in measure; the line is only where that function begins"), "{fault}");
}
