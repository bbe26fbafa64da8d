//! `vali elem --explain`: why an element is infeasible, or what a run must do to cover it.

use serde_json::Value;

use crate::support::*;

/// The id of the element of gcd.c at `-n 3` whose `ends` have these names.
fn id_of(project: &Project, criterion: &str, ends: &[&str], wanted: &str) -> String {
    let elements = project.elements("elem gcd -n 3", criterion);
    let found =
        elements.iter().find(|element| names(GCD, std::slice::from_ref(element), ends).contains(wanted));
    found.unwrap()["id"].as_str().unwrap().into()
}

/// For each rank, the conditions on its way to the element, such as `branch 75 false, call 78`.
fn ways(explanation: &Value) -> Vec<String> {
    let describe = |condition: &Value| {
        let mut text = condition["kind"].as_str().unwrap().to_owned();
        for place in condition["places"].as_array().unwrap() {
            text += &format!(" {}", place["line"]);
            if let Some(outcome) = place["outcome"].as_str() {
                text += &format!(" {outcome}");
            }
        }
        text
    };
    let describe_all =
        |way: &Value| -> Vec<String> { way["conditions"].as_array().unwrap().iter().map(describe).collect() };
    explanation["ways"].as_array().unwrap().iter().map(|way| describe_all(way).join(", ")).collect()
}

#[test]
fn an_uncovered_message_gets_the_branches_iterations_and_sender_that_reach_it() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    let id = id_of(&project, "all-sync-events-loop", &["send", "recv"], "answer/1#2 collect/0#3");
    assert_eq!(
        ways(&project.json(&format!("elem gcd -n 3 --explain {id}"))),
        [
            "branch 75 false, call 78, branch 58 false 58 false, trips 54",
            "branch 75 true, call 76, branch 10 false, branch 10 false, branch 10 false, branch 10 false, \
             branch 13 true, branch 26 true, trips 13 26, sender 67"
        ]
    );
    let text = project.sh(&format!("vali elem gcd -n 3 --explain {id}")).stdout;
    assert!(text.contains("the loops at gcd.c:13 and gcd.c:26 get there 3 times in all"), "{text}");
    assert_eq!(text.matches("10 | if (scanf(").count(), 1, "{text}");
    project.sh(&format!("vali elem gcd -n 3 --explain {id} --format json > explained.json"));
    project.validate("explanation", "explained.json");

    // Without a program, the runs give the size and the status.
    let done =
        project.sh(&format!("echo 3 6 2 | vali run -n 3 --timeout 60 -- ./gcd; vali elem --explain {id}"));
    assert!(done.stdout.contains("It is covered") && done.stderr.contains("this is for -n 3"), "{done:?}");
    assert!(
        project.try_sh(&format!("vali elem gcd -n 3 -k 1 --explain {id}")).exits(2).stderr.contains("-k")
    );
    assert!(project.try_sh("vali elem gcd --explain gcd.c:11").exits(2).stderr.contains("16 hex digits"));
}

#[test]
fn an_infeasible_element_has_one_reason_everywhere_and_needs_no_waiver() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    let id = id_of(&project, "all-sync-events-loop", &["send", "recv"], "send-a/0#2 take/1#1");
    let explanation = project.json(&format!("elem gcd -n 3 --explain {id}"));
    let reason = explanation["reason"].as_str().unwrap();
    assert!(explanation["status"] == "infeasible" && reason.contains("gcd.c:18"), "{explanation}");
    assert!(ways(&explanation).is_empty());
    let text = project.sh(&format!("vali elem gcd -n 3 --explain {id}")).stdout;
    assert!(text.ends_with(&format!("It is infeasible: {reason}\n")), "{text}");
    let listing = project.sh("vali elem gcd -n 3 --criterion all-sync-events-loop").stdout;
    assert!(
        listing.contains("(40 infeasible)") && listing.contains(&format!("[infeasible: {reason}]")),
        "{listing}"
    );

    assert_eq!(
        project.json(&format!("elem gcd -n 3 --proof-budget 0 --explain {id}"))["status"],
        "uncovered"
    );
    let cut_short = project.sh(&format!("vali elem gcd -n 3 --proof-budget 10 --explain {id}"));
    assert!(cut_short.stderr.contains("--proof-budget"), "{cut_short:?}");

    project.sh(&format!("vali waive --program gcd -n 3 --proof-budget 0 --id {id} --reason 'in order'"));
    assert_eq!(project.json("elem gcd -n 3")["waivers"][0]["state"], "needless");
}

/// An unmeasured library that receives one of the program's messages. The proofs assume that no library does.
const RECEIVING_LIBRARY: &str = r#"#pragma GCC system_header
#include <mpi.h>
static void steal(void) {
  int value;
  MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
"#;

/// Its first send is taken by the library, so its second send is taken by its first receive.
const USES_RECEIVING_LIBRARY: &str = r#"#include <thief.h>
int main(int argc, char **argv) {
  int rank, value = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) steal();
  for (int i = 0; i < 2 + rank; i++) {
    if (rank == 1) MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    else MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Finalize();
}
"#;

#[test]
fn a_run_that_contradicts_a_proof_counts_and_is_the_first_warning() {
    let project = Project::new(MPICH);
    project.write("library/thief.h", RECEIVING_LIBRARY);
    project.build("robbed", USES_RECEIVING_LIBRARY, "-isystem library");
    project.sh("vali run -n 2 --timeout 60 -- ./robbed");
    let done = project.sh("vali report -n 2 --criterion all-sync-events-loop");
    let first = done.stderr.lines().next().unwrap_or_default();
    let taken = "the 2nd send at robbed.c:8 on rank 1 has been taken by the 1st receive";
    assert!(first.contains("A PROOF IS WRONG") && first.contains(taken), "{done:?}");
    assert!(done.stdout.contains("UNEXPECTED"), "{done:?}");
    let report: Value = serde_json::from_str(&project.sh("vali report -n 2 --format json").stdout).unwrap();
    let counts = &report["criteria"]["all-sync-events-loop"];
    assert_eq!([&counts["covered"], &counts["unexpected"]], [1, 1]);
    project.json("report -n 2 --proof-budget 0");
}
