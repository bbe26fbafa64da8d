//! A full disk, a read-only store or a kill may stop a recording. The program goes on, and earlier runs are kept.

use serde_json::Value;

use crate::support::*;

pub const TRAFFIC: &str = include_str!("../programs/traffic.c");

fn traffic_project() -> Project {
    let project = Project::new(MPICH);
    project.build("traffic", TRAFFIC, "-O2");
    project
}

#[track_caller]
fn assert_one_warning(done: &Done, output: &str, cause: &str) {
    let warnings: Vec<_> = done.stderr.lines().filter(|line| line.contains("warning")).collect();
    assert!(done.stdout == output && warnings.len() == 1 && warnings[0].contains(cause), "{done:?}");
}

/// A partly recorded run counts for the messages that it holds, and the missing ones cause no finding.
#[track_caller]
fn assert_partial(report: &Value, messages: std::ops::Range<u64>) {
    assert!(report["warnings"].to_string().contains("coverage is partial"), "{}", report["warnings"]);
    assert!(messages.contains(&report["messages"]["paired"].as_u64().unwrap()), "{}", report["messages"]);
    assert_eq!(report["findings"], serde_json::json!([]));
}

#[test]
fn the_size_limit_stops_the_recording_with_one_warning() {
    let project = traffic_project();
    for (script, cause) in [
        ("VALI_TRACE_LIMIT=64K vali run -n 2 --timeout 300 -- ./traffic noise 9000", "VALI_TRACE_LIMIT"),
        (
            "VALI_TRACE_LIMIT=64K VALI_MMAP=0 timeout 300 mpiexec.mpich -n 2 ./traffic noise 9000",
            "65536 bytes",
        ),
    ] {
        assert_one_warning(&project.sh(&format!("rm -rf .vali; {script}")), "18000\n", cause);
        assert_partial(&project.json("report"), 1000..18000);
    }

    // MPI writes large files itself, and the kernel ends a process that passes `ulimit -f`. So this program has no MPI.
    project.write("steps.c", "int main(void) {\n  unsigned n = 1, odd = 0;\n  for (int i = 0; i < 400000; i++)\n    if ((n = n * 1664525u + 1013904223u) >> 31) odd++;\n  return !odd;\n}\n");
    let done = project.sh("rm -r .vali; VALI_TRACE=paths vali-cc steps.c -o steps; ulimit -f 64; ./steps");
    assert_one_warning(&done, "", "ulimit -f");
    assert_partial(&project.json("report"), 0..1);
}

#[test]
fn a_full_disk_stops_the_recording_with_one_warning() {
    let project = traffic_project();
    let on_small_disk = |script: &str| {
        project.write(
            "job.sh",
            format!("export VALI_DIR=$PWD/small\n{script}\nmkdir .vali; cp -r small/runs small/models .vali"),
        );
        project.sh("rm -rf .vali; mkdir -p small; bwrap --dev-bind / / --size 262144 --tmpfs \"$PWD/small\" bash -e job.sh")
    };
    for mapped in [1, 0] {
        let done = on_small_disk(&format!(
            "VALI_MMAP={mapped} vali run -n 2 --timeout 300 -- ./traffic noise 20000"
        ));
        assert_one_warning(&done, "40000\n", "No space left");
        assert_partial(&project.json("report"), 0..40000);
    }

    let done = on_small_disk(
        "vali run -n 2 --timeout 60 -- ./traffic plain 5 2> /dev/null; cat /dev/zero > small/rest 2> /dev/null || true
         echo input > input; vali run -n 2 --timeout 60 --stdin input -- ./traffic plain 7; vali report &> /dev/null",
    );
    assert_one_warning(&done, "10\n14\n", "No space left");
    assert_partial(&project.json("report"), 10..11);
}

#[test]
fn a_read_only_store_stops_the_recording_with_one_warning() {
    let project = traffic_project();
    let read_only = "bwrap --dev-bind / / --ro-bind \"$VALI_DIR\" \"$VALI_DIR\"";
    project.sh("vali run -n 2 --timeout 60 -- ./traffic plain 5");
    for job in ["echo input | vali run -n 4 --timeout 60 --", "timeout 60 mpiexec.mpich -n 4"] {
        project.write("job.sh", format!("{job} ./traffic plain 5"));
        assert_one_warning(&project.sh(&format!("{read_only} sh job.sh")), "20\n", "Read-only");
    }
    project.try_sh(&format!("{read_only} vali run -- sh -c 'exit 7'")).exits(7);
    assert_eq!(project.sh(&format!("{read_only} vali report")).stdout, project.sh("vali report").stdout);
    assert_eq!(project.json("report")["messages"]["paired"], 10);
}

#[test]
fn a_kill_at_any_write_leaves_a_store_that_opens() {
    let project = Project::new(MPICH);
    project.build(
        "sign",
        "int main(int count, char **words) {\n  if (count > 1)\n    return 0;\n  return 0;\n}\n",
        "",
    );
    project.write("killer.c", include_str!("../programs/killer.c"));
    project.sh("$PLAIN_CC -shared -fPIC killer.c -o killer.so
         VALI_DIR=other vali run -- ./sign one; vali run --name first -- ./sign; mv .vali start");
    for command in
        ["vali run -- ./sign one", "./sign one", "VALI_MMAP=0 ./sign one", "vali report", "vali merge other"]
    {
        // `killer.so` kills the process at its `call`-th change to a file. The command completes once `call` is past the last.
        let is_killed = |call: &u32| {
            let script = format!(
                "rm -rf .vali; cp -r start .vali; KILL_AT={call} LD_PRELOAD=./killer.so {command} || exit $?"
            );
            let status = project.try_sh(&script).status;
            let report = project.json("report");
            let has_first = report["runs"].as_array().unwrap().iter().any(|run| run["name"] == "first");
            assert!(has_first && counts(&report, "lines").0 >= 2, "{command} at {call}");
            assert!(
                status == 137 || (status == 0 && report["warnings"] == serde_json::json!([])),
                "{command}"
            );
            status == 137
        };
        assert!((1..).take_while(is_killed).count() >= 2, "{command}");
    }
}

/// With `VALI_MMAP=0`, ranks copy their traces as they do on a shared file system. `suites::scale` has a real one.
#[test]
fn traces_that_are_not_mapped_show_coverage_deadlocks_and_crashes() {
    let project = traffic_project();
    let run = |mapped: u8, arguments: &str| {
        project.try_sh(&format!(
            "rm -rf .vali; VALI_MMAP={mapped} vali run -n 2 --timeout 300 -- ./traffic {arguments}"
        ));
        project.json("report -n 2")
    };
    let [mapped, copied] = [1, 0].map(|mapped| run(mapped, "noise 3000"));
    assert_eq!((&copied["criteria"], &copied["warnings"]), (&mapped["criteria"], &mapped["warnings"]));
    assert_eq!(copied["messages"]["paired"], 6000);

    let stuck = run(0, "plain 50 deadlock");
    assert_eq!(
        (&stuck["findings"][0]["kind"], &stuck["warnings"]),
        (&"deadlock".into(), &serde_json::json!([]))
    );

    let crashed = run(0, "plain 50 crash");
    assert_eq!(
        (&crashed["findings"][0]["kind"], &crashed["messages"]["paired"]),
        (&"crash".into(), &100.into())
    );
    assert!(
        crashed["warnings"].to_string().contains("last second may be missing"),
        "{}",
        crashed["warnings"]
    );
}
