//! `vali gen` on whole programs, and `vali test` on the cases that it writes.

use std::collections::BTreeSet;

use vali::LoadedProgram;
use vali_eval::{Choices, Events};

use crate::support::*;
use crate::worked_example::FEASIBLE;

const PICKY: &str = include_str!("../programs/picky.c");
/// `picky` aborts without these arguments.
const KEEP: &str = "--keep --level --keep data/weight.txt";
const RELAY: &str = include_str!("../programs/relay.c");

fn one_input_leads_to_every_feasible_sync_event_and_to_tests_that_catch_the_defect(toolchain: Toolchain) {
    let project = Project::new(toolchain);
    project.build("gcd", GCD, "-O2");
    project.sh("vali-cc -O2 -DDEFECT gcd.c -o defective; echo 8 3 2 > in; vali gen -n 3 --stdin in --max-runs 40 -- ./gcd");
    assert_eq!(
        names(GCD, &covered(&project.elements("report -n 3", "all-sync-events-loop")), &["send", "recv"]),
        set(FEASIBLE)
    );
    assert_eq!(project.json("report -n 3")["findings"], serde_json::json!([]));
    assert!(project.sh("ls vali-tests").stdout.lines().count() <= 12);

    // The cases alone bring the coverage back.
    project.sh("rm -r .vali; vali test");
    assert_eq!(counts(&project.json("report -n 3"), "all-sync-events-loop"), (8, 48));
    assert!(project.try_sh("vali test vali-tests -- ./defective").exits(1).stdout.contains("FAILED"));
}
test_cases!(one_input_leads_to_every_feasible_sync_event_and_to_tests_that_catch_the_defect {
    mpich(MPICH),
    open_mpi(OPEN_MPI),
});

fn the_defect_is_reported_as_a_race_with_a_case_that_reproduces_it(toolchain: Toolchain) {
    let project = Project::new(toolchain);
    project.build("gcd", GCD, "-O2 -DDEFECT");
    let summary = project.try_sh("echo 8 3 2 | vali gen -n 3 --max-runs 40 -- ./gcd").exits(1).stdout;
    assert!(summary.contains("gcd.c:27: message-race"), "{summary}");
    let findings = project.json("report -n 3")["findings"].clone();
    assert_eq!((findings.as_array().unwrap().len(), &findings[0]["kind"]), (1, &"message-race".into()));
    assert_eq!(name(GCD, &findings[0]["sites"][0]), "collect/0");
    project.try_sh("vali report --fail-on-findings").exits(1);

    let reproduce = format!("vali test {}", findings[0]["case"]);
    for _ in 0..3 {
        assert!(project.try_sh(&reproduce).exits(1).stdout.contains("message-race"));
    }
    project.build("gcd", GCD, "-O2");
    project.sh(&reproduce);
    project.sh("vali report --fail-on-findings");
}
test_cases!(the_defect_is_reported_as_a_race_with_a_case_that_reproduces_it { mpich(MPICH), open_mpi(OPEN_MPI) });

#[test]
fn inputs_that_are_refused_or_exceed_a_limit_are_neither_findings_nor_tests() {
    let project = Project::new(MPICH);
    project.build("picky", PICKY, "-O1");
    project.write("data/weight.txt", "21\n");
    let summary = project
        .sh(&format!("vali gen -n 2..3 --max-runs 80 --timeout 5 --memory 200 {KEEP} -- ./picky --level=3 data/weight.txt 5"))
        .stdout;
    assert!(!summary.contains(" 0 rejected") && !summary.contains(" 0 discarded"), "{summary}");
    assert!(!project.path("litter.txt").exists());
    let report = project.json("report");
    assert!(report["runs"].as_array().unwrap().iter().all(|run| run["exit"] == 0));
    let mut branches = project.elements("report", "branches");
    branches.retain(|branch| branch["outcome"] == "true");
    let taken = names(PICKY, &covered(&branches), &["node"]);
    assert!(taken.is_superset(&set(["magic", "three"])) && !taken.contains("greedy"), "{taken:?}");
    let cases = project.sh("vali test; cat vali-tests/*").stdout;
    assert!(
        cases.contains("42, pid [..], took [..] s") || cases.contains("43, pid [..], took [..] s"),
        "{cases}"
    );

    // A second search finds nothing missing, and touches nothing.
    project.sh("echo '# mine' >> vali-tests/picky-01.toml; cp -r vali-tests .before");
    project.sh(&format!("vali gen -n 2..3 --max-runs 10 --timeout 5 --memory 200 {KEEP} -- ./picky --level=3 data/weight.txt 5; diff -r .before vali-tests"));
}

#[test]
fn a_crash_is_a_finding_with_a_failing_case() {
    let project = Project::new(MPICH);
    project.build("picky", PICKY, "-DCRASH");
    project.write("data/weight.txt", "21\n");
    project
        .try_sh(&format!(
            "vali gen -n 2 --max-runs 80 --timeout 5 {KEEP} -- ./picky --level=3 data/weight.txt 5"
        ))
        .exits(1);
    let finding = project.json("report")["findings"][0].clone();
    assert_eq!(finding["kind"], "crash");
    assert!(project.read(finding["case"].as_str().unwrap()).contains("\"77\""));
    project.try_sh(&format!("vali test {}", finding["case"])).exits(1);
}

#[test]
fn alternatives_respect_causality_and_a_result_that_varies_anyway_is_no_race() {
    let project = Project::new(MPICH);
    project.build("relay", RELAY, "");
    project.sh("vali run -n 3 --timeout 60 -- ./relay");
    let recordings = project.recordings();
    let program = LoadedProgram::of_recordings(&recordings);
    let choices =
        Choices::new(&Events::new(&recordings.runs[0].jobs[0], program.layouts(), &Default::default()));
    assert_eq!(
        choices.alternatives.iter().map(|alternative| alternative.index).collect::<BTreeSet<_>>(),
        [1].into()
    );

    let summary = project.sh("vali gen -n 3 -k 3 --max-runs 20 -- ./relay").stdout;
    assert!(summary.starts_with("2 runs") && summary.contains("No findings"), "{summary}");
    assert_eq!(counts(&project.json("report -n 3 -k 3"), "all-sync-events-loop").0, 5);
}

#[test]
fn a_schedule_that_cannot_happen_is_never_the_programs_deadlock() {
    let project = Project::new(MPICH);
    project.build("relay", RELAY, "");
    project.write(
        "t/a.toml",
        "\u{feff}format = 1\r\nprogram = '../relay'\r\nranks = 3\r\nexit = 0\r\n[schedule]\r\n0 = '2'\r\n",
    );
    assert!(project.try_sh("vali test t").exits(1).stdout.contains("its schedule can't be followed"));
    assert_eq!(project.json("report")["findings"], serde_json::json!([]));
}

#[test]
fn ranks_that_all_wait_are_a_deadlock() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    project.try_sh("echo 8 3 2 | vali gen -n 3..4 --max-runs 12 -- ./gcd").exits(1);
    let finding = project.json("report")["findings"][0].clone();
    assert_eq!((&finding["kind"], name(GCD, &finding["sites"][0])), (&"deadlock".into(), "take/3#1".into()));
}
