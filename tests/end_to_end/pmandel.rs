//! Measuring and generating tests for a real master/worker program: `pmandel.c` from Debian's `mpich-doc`.

use crate::support::*;

/// Without `-i` it would listen on a socket.
const ARGUMENTS: &str = "-i -xscale 40 -yscale 40 -nosave";

#[test]
#[ignore = "takes three minutes"]
fn pmandel_keeps_its_output_and_the_search_beats_reruns() {
    let project = Project::new(MPICH);
    project.write("in", "-2 -1 1 1 50\n0 0 0 0 0\n");
    project.sh("cp /usr/share/doc/mpich/examples/pmandel.c .; vali-cc -w -O2 pmandel.c -o pmandel -lm; $MPICC -w -O2 pmandel.c -o plain -lm");
    let plain = project
        .sh("timeout 300 mpiexec.mpich -n 3 ./plain -i -xscale 40 -yscale 40 < in; mv pmandel.ppm plain.ppm")
        .stdout;
    let measured = project.sh("vali run -n 3 --timeout 60 --stdin in -- ./pmandel -i -xscale 40 -yscale 40; cmp *.ppm; rm -r .vali").stdout;
    assert_eq!(measured, plain);

    // pmandel crashes when its input ends early, so there may be a finding. That case is not run again.
    // The search has a budget of time, because docs/results.md reports what it finds within that time.
    let summary =
        project.try_sh(&format!("vali gen -n 3 --stdin in --budget 30 --keep -i -- ./pmandel {ARGUMENTS}"));
    assert!(summary.status <= 1, "{summary:?}");
    project.try_sh("rm -rf .vali vali-tests/*{crash,deadlock,race}*; vali test");
    // pmandel also corrupts its heap on some sizes, depending on its process id. Only runs that exit with 0 count.
    for run in project.json("report")["runs"].as_array().unwrap().iter().filter(|run| run["exit"] != 0) {
        project.sh(&format!("rm -r .vali/runs/{}", run["id"]));
    }
    let searched = project.json("report -n 3");
    assert!(searched["runs"].as_array().unwrap().iter().all(|run| run["exit"] == 0));
    assert!(searched["not_measured"].as_array().unwrap().iter().all(|note| note["what"] != "code"));
    // The master has three sends and four receives at depth 2. Each worker has two sends and one
    // receive at depth 2, and one receive at depth 1.
    assert_eq!(counts(&searched, "all-events-s-loop"), (28, 28));
    assert_eq!(counts(&searched, "all-events-r-loop"), (28, 28));

    let runs: usize = summary.stdout.split(' ').next().unwrap().parse().unwrap();
    project.sh(&format!("rm -r .vali; for i in $(seq {runs}); do vali run -n 3 --timeout 60 --stdin in -- ./pmandel {ARGUMENTS}; done"));
    let rerun = project.json("report -n 3");
    assert!(counts(&searched, "all-sync-events-loop").0 > counts(&rerun, "all-sync-events-loop").0);
}
