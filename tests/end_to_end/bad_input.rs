//! Bad input gets one clear line, and a damaged file of the store loses only the data in that file.

use std::fs;

use crate::support::*;

#[test]
fn bad_input_gives_one_line_and_status_2() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    project.sh("$MPICC gcd.c -o plain; mkdir empty");
    project.write("typo/a.toml", "format = 1\nprogram = '../gcd'\nranks = 3\nstdn = ''\n");
    project.write("future/a.toml", "format = 3\n");
    project.write("far/a.toml", "format = 1\nprogram = '../gcd'\nranks = 3\n[schedule]\n0 = '1 7'\n");
    for (command, cause) in [
        ("report", "there are no runs"),
        ("run -n 3 -- ./plain", "not built with vali-cc"),
        ("run -- true", "no program built with vali-cc ran"),
        ("run -n 3 -- ./absent", "cannot find the program"),
        ("run -n 0 -- ./gcd", "from 1 to"),
        ("run -n 3 --stdin absent -- ./gcd", "cannot read absent"),
        ("run -n 3 --launcher absent -- ./gcd", "cannot run absent"),
        ("run -n 3 --timeout -1 -- ./gcd", "positive number"),
        ("elem plain", "not built with vali-cc"),
        ("elem gcd.c", "not built with vali-cc"),
        ("elem gcd --criterion all-lines", "unknown criterion `all-lines`"),
        ("elem gcd -k 0", "from 1 to 1000"),
        ("elem gcd -k -3", "from 1 to 1000"),
        ("elem gcd -k 99999999999999999999", "from 1 to 1000"),
        ("elem gcd -n 3 -k 1000 --criterion all-sync-events-loop", "can be listed"),
        ("elem gcd --context 4", "--context must be"),
        ("elem gcd -n 3 'boss(0)'", "no measured function is named `boss`"),
        ("elem gcd -n 3 'worker(3)'", "outside -n 3"),
        ("elem gcd -n 3 worker", "a role is a function and its ranks"),
        ("report --fail-under lines=120", "from 0 to 100"),
        ("gen -n 3 -- ./plain", "not built with vali-cc"),
        ("gen -- ./gcd", "say how many ranks"),
        ("gen -n 4..2 -- ./gcd", "lower count comes first"),
        ("gen -n 3 --max-runs 2 -- ./gcd", "the given invocation exits with status"),
        ("test empty", "there are no cases"),
        ("test typo", "line 4: unknown field `stdn`"),
        ("test future", "format = 1"),
        ("test far", "`7` is not one of its 3 ranks"),
        ("report", "there are no runs"),
    ] {
        let done = project.try_sh(&format!("vali {command}")).exits(2);
        assert!(
            done.stderr.lines().count() == 1 && done.stderr.contains(cause) && done.stdout.is_empty(),
            "{command}: {done:?}"
        );
    }
}

#[test]
fn a_damaged_trace_costs_that_trace_only() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    project.sh("echo 3 6 2 | vali run -n 3 --timeout 60 -- ./gcd");
    let files = project.sh("ls .vali/runs/*/*.trace").stdout;
    let rank_of =
        |file: &&str| vali_runtime_shim::trace::parse(&fs::read(project.path(file)).unwrap()).unwrap().rank.0;
    let path = project.path(files.lines().find(|file| rank_of(file) == 2).unwrap());
    let whole = fs::read(&path).unwrap();
    for offset in 0..whole.len() {
        let mut changed = whole.clone();
        changed[offset] ^= 1;
        assert!(
            vali_runtime_shim::trace::parse(&changed).is_err()
                && vali_runtime_shim::trace::parse(&whole[..offset]).is_err(),
            "at byte {offset}"
        );
    }

    for damaged in
        [Vec::new(), whole[..whole.len() / 2].to_vec(), [&whole[..200], &[0xff; 64], &whole[264..]].concat()]
    {
        fs::write(&path, damaged).unwrap();
        assert!(project.sh("vali report -n 3").stderr.contains(".trace is left out"));
        assert_eq!(project.json("report -n 3")["runs"][0]["ranks_reported"], 2);
        let edges = covered(&project.elements("report -n 3", "all-edges-s"));
        assert_eq!(
            names(GCD, &edges, &["send", "recv"]),
            set(["send-a/0 take/1", "stop-1/0 take/1", "answer/1 collect/0"])
        );
    }
}

#[test]
fn a_damaged_manifest_or_model_is_a_warning() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    project.sh("echo 8 3 2 | vali run -n 3 --timeout 60 -- ./gcd; echo '{' > .vali/runs/*/run.json");
    assert!(project.sh("vali report").stderr.contains("its traces still count"));
    assert_eq!(counts(&project.json("report -n 3"), "all-sync-events-loop"), (4, 48));
    assert!(
        project.sh("truncate -s 99 .vali/models/*; vali report").stderr.contains("the model is cut short")
    );
    assert_eq!(counts(&project.json("report -n 3"), "all-sync-events-loop"), (4, 48));
    assert!(project.sh("mv gcd away; vali report; mv away gcd").stderr.contains("its code is left out"));
    project.sh("echo 3 6 2 | vali run -n 3 --timeout 60 -- ./gcd");
    assert_eq!(project.json("report -n 3")["runs"].as_array().unwrap().len(), 2);
    assert_eq!(counts(&project.json("report -n 3"), "all-events-s-loop"), (6, 12));
}
