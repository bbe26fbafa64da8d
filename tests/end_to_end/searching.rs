//! What the search of `vali gen` changes in an invocation, and what it reports besides its cases.

use serde_json::{Value, json};

use crate::support::*;

const OPTIONS: &str = include_str!("../programs/options.c");
const SUSPECTS: &str = include_str!("../programs/suspects.c");

fn generated(project: &Project, command: &str, status: i32) -> Value {
    serde_json::from_str(&project.try_sh(&format!("vali gen --format json {command}")).exits(status).stdout)
        .unwrap()
}

fn suspects(summary: &Value) -> Vec<(&str, &Value)> {
    let listed = summary["suspects"].as_array().unwrap();
    listed.iter().map(|suspect| (suspect["kind"].as_str().unwrap(), &suspect["values"])).collect()
}

#[test]
fn options_keywords_variables_and_decks_are_searched_within_what_the_user_allows() {
    let project = Project::new(MPICH);
    project.build("options", OPTIONS, "-O2");
    project.write("deck.in", "cells 2\r\nmesh rect\r\n");
    let command = "-n 1 --max-runs 200 --keep -i --never --listen -- ./options -i -m lj -x 4 --steps=2";
    let summary = generated(&project, command, 0);
    let cases = project.sh("vali test >&2; cat vali-tests/*.toml").stdout;
    for printed in
        ["flag e", "method embedded", "many steps", "traces", "hex mesh", "writes a plot", "magic cells"]
    {
        assert!(cases.contains(printed), "{printed} is not in {cases}");
    }
    assert!(!cases.contains("forbidden"), "{cases}");
    assert_eq!(project.read("deck.in"), "cells 2\r\nmesh rect\r\n");

    // A case has only what it needs, and is named for that.
    let named = project.sh("cat vali-tests/options-*m-embedded*.toml").stdout;
    assert!(named.contains("method embedded") && !named.contains("\"-x\""), "{named}");
    let last = summary["timeline"].as_array().unwrap().last().unwrap();
    assert_eq!(last["lines"], summary["criteria"]["lines"]["covered"]);
    assert_eq!(last["branches"], summary["criteria"]["branches"]["covered"]);
}

#[test]
fn a_second_search_goes_on_from_the_cases_and_from_recorded_runs() {
    let project = Project::new(MPICH);
    project.build("options", OPTIONS, "-O2");
    project.write("deck.in", "cells 2\n");
    project.sh("vali run -n 1 --timeout 60 -- ./options -i --steps=4711");
    let first = generated(&project, "-n 1 --max-runs 12 -- ./options -i", 0);
    assert!(project.sh("cat vali-tests/*.toml").stdout.contains("--steps=4711"));
    let second = generated(&project, "-n 1 --max-runs 40 -- ./options -i", 0);
    let branches = |summary: &Value| summary["criteria"]["branches"]["covered"].as_u64();
    assert_eq!(second["start"]["branches"].as_u64(), branches(&first));
    assert!(branches(&second) > branches(&first));
}

#[test]
fn a_process_grid_follows_the_rank_count() {
    let project = Project::new(MPICH);
    project.build("grid", SUSPECTS, "-DGRID");
    let summary = generated(&project, "-n 1..3 --max-runs 25 -- ./grid -x 7 -i 2 -j 1", 0);
    let ranks = project.sh("grep -h '^ranks' vali-tests/*.toml | sort -u").stdout;
    assert!(ranks.contains("ranks = 1") && ranks.contains("ranks = 3"), "{ranks}");
    assert_eq!(summary["suspects"], json!([]));
}

#[test]
fn results_that_differ_and_a_failing_rank_count_are_suspects_until_the_user_says_otherwise() {
    let project = Project::new(MPICH);
    project.build("halo", SUSPECTS, "-DHALO");
    // One rank sums 0.7 to 8.4, and each of two ranks 0.7 to 4.2.
    assert_eq!(
        suspects(&generated(&project, "-n 1..3 --max-runs 5 -- ./halo", 0)),
        [
            ("result-differs", &json!(["norm 54.600000", "norm 29.400000"])),
            ("fails-at-rank-count", &json!(["exits with status 0", "exits with status 1: FAILED"]))
        ]
    );
    let summary = generated(&project, "-n 1..2 --max-runs 5 --same-across ranks,threads -- ./halo", 1);
    assert_eq!(
        (&summary["findings"][0]["kind"], &summary["suspects"]),
        (&json!("result-differs"), &json!([]))
    );
    project.try_sh(&format!("vali test {}", summary["findings"][0]["case"])).exits(1);
}

#[test]
fn threads_are_searched_and_each_case_names_its_own() {
    let project = Project::new(MPICH);
    project.build("team", SUSPECTS, "-DTHREADS -fopenmp");
    let summary = generated(&project, "-n 1 --max-runs 5 -- ./team", 0);
    assert_eq!(summary["criteria"]["all-omp-constructs"]["uncovered"], 0);
    assert_eq!(suspects(&summary), [("result-differs", &json!(["7.30", "7.91"]))]);
    project.sh("OMP_NUM_THREADS=3 vali test");
}

#[test]
fn an_input_that_never_ends_beside_one_that_does_is_a_suspect() {
    let project = Project::new(MPICH);
    project.build("endless", SUSPECTS, "-DENDLESS");
    let said = project.sh("vali gen -n 1 --max-runs 12 --timeout 1 -- ./endless 8").stdout;
    assert!(
        said.contains("the program did not end") && said.contains("vali run -n 1 -- ./endless 8\n"),
        "{said}"
    );
}

#[test]
fn an_abort_that_gives_its_reason_is_a_refusal_and_a_failed_assertion_is_a_crash() {
    let project = Project::new(MPICH);
    project.build("aborts", SUSPECTS, "-DABORTS -g");
    let summary = generated(&project, "-n 1 --max-runs 40 -- ./aborts 3", 1);
    let findings = summary["findings"].as_array().unwrap();
    assert_eq!((findings.len(), name(SUSPECTS, &findings[0]["sites"][0])), (1, "assertion/0".into()));
    assert!(summary["rejected"].as_u64() > Some(0));
}

#[test]
fn an_input_that_adds_no_coverage_becomes_a_case_if_it_kills_mutants() {
    let project = Project::new(MPICH);
    // With a factor of 0, no fault in the first term changes the product. The branch that is never taken keeps
    // the search going.
    let source = r#"#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static long product(long factor) {
  long term = 5;
  term = term * 3 + 2;
  return term * factor;
}
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (getppid() < 0) return 1;
  printf("%ld\n", product(atol(argv[1])));
  return MPI_Finalize();
}
"#;
    project.build("product", source, "");
    generated(&project, "-n 1 --max-runs 1000 -- ./product 0", 0);
    let cases = project.sh("cat vali-tests/*.toml").stdout;
    assert!(cases.contains("kills mutants that the other cases miss"), "{cases}");
    let survivors = |cases: &str| {
        project.sh(&format!("vali mutate {cases} --function product")).stdout.matches("survived").count()
    };
    assert!(survivors("vali-tests") < survivors("vali-tests/product-01.toml"));
}
