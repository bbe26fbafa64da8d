//! What stays behind after a command: in the store, in the temporary folder, and among the processes.

use crate::support::*;

/// Rank 0 reads and prints one line, if the program has an argument.
const READER: &str = r#"#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
  int rank;
  char line[100];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0 && argc > 1 && fgets(line, sizeof line, stdin)) fputs(line, stdout);
  return MPI_Finalize();
}
"#;

#[test]
fn input_that_the_program_did_not_read_is_kept_nowhere() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("reader", READER, "");
        project.write("input", "wanted\nexport KEY=made-up-secret\n");
        project.sh("cat input | vali run -n 2 --timeout 60 -- ./reader
             vali run -n 2 --timeout 60 --name redirected -- ./reader read < input
             cat input | vali run -n 2 --timeout 60 --name piped -- ./reader read
             cat input | vali run -n 2 --timeout 60 --launcher \"env mpiexec.$MPI\" -- ./reader || true
             cat input | vali run -n 2 --timeout 60 --launcher \"env mpiexec.$MPI\" --name forwarded -- ./reader read
             cat input | vali explore -n 2 --timeout 60 -- ./reader
             cat input | vali gen -n 2 --max-runs 2 -- ./reader read");
        assert_eq!(project.try_sh("grep -rla made-up-secret .vali vali-tests").exits(1).stdout, "");
        project.sh("rm input; vali test");
        for name in ["redirected", "piped", "forwarded"] {
            assert_eq!(project.sh(&format!("vali replay {name} --timeout 60")).stdout, "wanted\n");
        }
    }
}

#[test]
fn no_rank_and_no_scratch_folder_outlives_a_vali_that_is_killed() {
    let source = "#include <mpi.h>\n#include <stdio.h>\n#include <unistd.h>\nint main(int argc, char **argv) {\n  MPI_Init(0, 0);\n  dprintf(fileno(fopen(argv[1], \"a\")), \"%d\\n\", getpid());\n  sleep(100);\n  return MPI_Finalize();\n}\n";
    let project = Project::new(MPICH);
    project.build("sleeper", source, "");
    project.write("suite.sh", "mpiexec.mpich -n 2 ./sleeper notes/pids; true");
    for command in [
        "run --timeout 100 -- sh suite.sh",
        "explore -n 2 --timeout 100 --writable notes -- ./sleeper notes/pids",
    ] {
        // The whole process group is killed, as by `timeout -s KILL` or a CI runner.
        project.sh(&format!(
            "mkdir -p tmp notes; : > notes/pids
             TMPDIR=$PWD/tmp setsid vali {command} & vali=$!
             timeout 60 sh -c 'until [ $(wc -l < notes/pids) = 2 ]; do sleep 0.05; done'
             kill -KILL -$vali
             is_left() {{
               for pid in $(cat notes/pids); do grep -qs 'State:.[RS]' /proc/$pid/status && return; done
               [ -n \"$(ls -A tmp; ls -d .vali/campaigns/*/scratch 2>/dev/null)\" ]
             }}
             for _ in $(seq 600); do is_left || exit 0; sleep 0.05; done; exit 1"
        ));
    }
}

#[test]
fn a_program_runs_after_the_cache_is_deleted() {
    let project = Project::new(MPICH);
    project.write("reader.c", READER);
    project.write("suite.sh", "mpiexec.mpich -n 2 ./reader");
    project.sh("export VALI_CACHE=$PWD/cache
         vali-cc reader.c -o reader -Wl,--gc-sections; strip reader
         rm -r cache; VALI_CC=absent vali run -n 2 --timeout 60 -- ./reader
         rm -r cache; vali run --timeout 60 -- sh suite.sh
         vali-cc reader.c -o again; vali run -n 2 --timeout 60 -- ./again");
    let report = project.json("report");
    assert_eq!(
        report["runs"].as_array().unwrap().iter().map(|run| &run["ranks_reported"]).collect::<Vec<_>>(),
        [2, 2, 2]
    );
}
