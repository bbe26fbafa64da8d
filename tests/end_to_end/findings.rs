//! Each kind of finding is reported at the right lines, and can be reproduced and suppressed. The argument of
//! `tests/programs/faults.c` chooses its fault, and is also the `@mark` on that fault's lines.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::*;

const FAULTS: &str = include_str!("../programs/faults.c");
const SUM: &str = include_str!("../programs/sum.c");

fn findings(project: &Project) -> Vec<Value> {
    project.json("report")["findings"].as_array().unwrap().clone()
}

fn lines(finding: &Value) -> BTreeSet<u64> {
    finding["sites"].as_array().unwrap().iter().map(|site| site["line"].as_u64().unwrap()).collect()
}

/// Runs the program with one fault, into an empty store.
fn run(project: &Project, fault: &str) -> Done {
    project.try_sh(&format!("rm -rf .vali; vali run -n 2 --timeout 60 --check-buffers -- ./faults {fault}"))
}

fn each_kind_is_found_at_its_lines(toolchain: Toolchain) {
    let kinds = [
        ("buffering", "potential-deadlock"),
        ("unsynchronised", "potential-deadlock"),
        ("third", "deadlock"),
        ("unreceived", "unreceived-message"),
        ("type", "type-mismatch"),
        ("short", "truncation"),
        ("operator", "collective-mismatch"),
        ("request", "request-leak"),
        ("resource", "resource-leak"),
        ("buffer", "buffer-in-flight"),
        ("argument", "invalid-argument"),
        ("late", "call-order"),
        ("thread", "thread-level"),
    ];
    let project = Project::new(toolchain);
    project.build("faults", FAULTS, "-pthread");
    for (fault, kind) in kinds {
        let done = run(&project, fault);
        let found = findings(&project);
        let seen: Vec<_> =
            found.iter().map(|finding| (finding["kind"].as_str().unwrap(), lines(finding))).collect();
        assert_eq!(seen, [(kind, marked(FAULTS, fault))], "{fault} under {toolchain:?}: {}", done.stderr);
        let head = format!("faults.c:{}: {kind}: ", found[0]["sites"][0]["line"]);
        assert!(
            done.stderr.contains(&head) && done.stderr.contains("reproduce with: vali replay "),
            "{}",
            done.stderr
        );
    }
    for fault in ["correct", "slow"] {
        run(&project, fault).exits(0);
        assert_eq!(findings(&project), [] as [Value; 0], "{fault} under {toolchain:?}");
    }
}
test_cases!(each_kind_is_found_at_its_lines { mpich(MPICH), open_mpi(OPEN_MPI) });

#[test]
fn a_hung_job_is_stopped_and_says_who_waits_for_whom() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("faults", FAULTS, "-pthread");
        let said = run(&project, "third").exits(124).stderr;
        assert!(said.contains("rank 1 waits in MPI_Recv from rank 0 with tag 0, iteration 3"), "{said}");
        assert!(!said.contains("stopped after"), "{said}");

        run(&project, "large").exits(124);
        let finding = &findings(&project)[0];
        assert_eq!(
            (finding["kind"].as_str(), lines(finding)),
            (Some("deadlock"), marked(FAULTS, "buffering"))
        );
        let again =
            project.try_sh(&format!("{} --timeout 60", finding["reproduce"].as_str().unwrap())).exits(124);
        assert!(again.stderr.contains(": deadlock: "), "{}", again.stderr);
        assert_eq!(findings(&project).iter().map(|finding| finding["runs"].clone()).collect::<Vec<_>>(), [2]);
    }
}

#[test]
fn only_the_hung_job_of_a_test_script_is_stopped() {
    let project = Project::new(MPICH);
    project.build("faults", FAULTS, "-pthread");
    let script = "mpiexec.mpich -n 2 ./faults third; mpiexec.mpich -n 2 ./faults correct && echo went on";
    assert!(project.sh(&format!("vali run --timeout 60 -- sh -c '{script}'")).stdout.ends_with("went on\n"));
    assert_eq!(
        findings(&project).iter().map(|finding| finding["kind"].clone()).collect::<Vec<_>>(),
        ["deadlock"]
    );
}

#[test]
fn a_finding_is_suppressed_only_with_a_reason() {
    let project = Project::new(MPICH);
    project.build(
        "faults",
        &FAULTS.replace("/* @resource */", "/* vali: ignore resource-leak: one for the whole run */"),
        "-pthread",
    );
    assert!(!run(&project, "resource").exits(0).stderr.contains("resource-leak"));
    assert_eq!(project.json("report --fail-on-findings")["suppressed"][0]["reason"], "one for the whole run");

    run(&project, "buffering").exits(0);
    let entry = "\u{feff}[[suppress]]\r\nkind = \"potential-deadlock\"\r\nfile = \"faults.c\"\r\n";
    project.write("vali.toml", entry);
    assert!(project.try_sh("vali report").exits(2).stderr.contains("reason"));
    project.write("vali.toml", format!("{entry}line = 1\r\nreason = \"small\"\r\n"));
    project.try_sh("vali report --fail-on-findings").exits(1);
    project.write("vali.toml", format!("{entry}reason = \"small\"\r\n"));
    project.sh("vali report --fail-on-findings; vali explore -n 2 -- ./faults buffering");
}

#[test]
fn a_generated_case_fails_until_its_fault_is_fixed() {
    let project = Project::new(MPICH);
    project.build("faults", FAULTS, "-pthread");
    let said = project.try_sh("vali gen -n 2 --max-runs 5 --keep buffer -- ./faults buffer").exits(1).stdout;
    assert!(said.contains(": buffer-in-flight: "), "{said}");
    assert!(project.try_sh("vali test").exits(1).stdout.ends_with("1 passed, 1 failed\n"));
    project.build("faults", &FAULTS.replace("out[0]++;", ""), "-pthread");
    project.sh("vali test");
}

#[test]
fn a_shared_sum_is_a_data_race_and_a_reduction_is_not() {
    for toolchain in ALL_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("sum.c", SUM);
        project.sh("export VALI_SANITIZE=thread; vali-cc -fopenmp -c sum.c; vali-cc -fopenmp sum.o -o sum");
        assert_eq!(project.sh("vali run -n 2 --threads 3 --timeout 120 -- ./sum").stdout, "500006\n500006\n");
        assert_eq!(findings(&project), [] as [Value; 0], "{toolchain:?}");
        project.sh("vali run -n 2 --threads 3 --timeout 120 -- ./sum racy");
        let seen: Vec<_> =
            findings(&project).iter().map(|finding| (finding["kind"].clone(), lines(finding))).collect();
        assert_eq!(seen, [("data-race".into(), marked(SUM, "race"))], "{toolchain:?}");
    }
}

#[test]
fn a_sanitizer_that_misses_the_known_race_is_refused() {
    let project = Project::new(MPICH);
    project.write("sum.c", SUM);
    project.write("blind", "#!/bin/sh\nexec $MPICC \"$@\" -fno-openmp\n");
    let done = project
        .try_sh("chmod +x blind; VALI_CC=./blind VALI_SANITIZE=thread vali-cc -fopenmp sum.c -o sum")
        .exits(2);
    assert!(done.stderr.contains("it misses a known race"), "{}", done.stderr);
    assert!(
        project
            .try_sh("VALI_SANITIZE=address vali-cc sum.c")
            .exits(2)
            .stderr
            .contains("it can only be `thread`")
    );
}
