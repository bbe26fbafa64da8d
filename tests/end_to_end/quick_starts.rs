//! The ways in which trials start more cheaply, which a program must not notice, and the replay of a trial.

use crate::support::*;

/// With `-DUNIVERSE`, it asks MPI for something that only a launcher knows.
const SUM: &str = r#"#include <mpi.h>
int main(int argc, char **argv) {
  int one = 1, sum, size, found, *universe;
  MPI_Init(&argc, &argv);
#ifdef UNIVERSE
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &universe, &found);
#endif
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  return sum != size;
}
"#;

/// Listens on a fixed port, and is the first to close a connection there, which usually keeps the port taken.
const LISTENER: &str = r#"#include <netinet/in.h>
#include <unistd.h>
int main(void) {
  struct sockaddr_in address = {AF_INET, htons(7001), {htonl(INADDR_LOOPBACK)}};
  int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(server, (void *)&address, sizeof address) || listen(server, 1)) return 1;
  if (connect(client, (void *)&address, sizeof address)) return 2;
  close(accept(server, 0, 0));
  return close(client);
}
"#;

#[test]
fn one_rank_starts_without_a_launcher_unless_the_user_or_the_program_asks_for_one() {
    for (toolchain, launcher) in [(MPICH, "mpiexec.mpich"), (OPEN_MPI, "mpiexec.openmpi")] {
        let project = Project::new(toolchain);
        project.build("sum", SUM, "");
        project.build("universe", SUM, "-DUNIVERSE");
        let uses_launcher = |options: &str| {
            let log = project.sh(&format!("vali --verbose explore -n 1 {options}")).stderr;
            assert!(log.contains(": Exited(0)"), "{log}");
            log.lines().any(|line| line.contains("starting the job") && line.contains("mpiexec"))
        };
        assert!(!uses_launcher("-- ./sum"));
        assert!(uses_launcher(&format!("--launcher {launcher} -- ./sum")));
        assert!(uses_launcher("-- ./universe"));
    }
}

#[test]
fn a_job_finds_nothing_of_the_last_one_in_its_network() {
    let project = Project::new(MPICH);
    project.build("listen", LISTENER, "");
    project.build("sum", SUM, "");
    let log = project.sh("vali --verbose explore -n 1 -- ./sum").stderr;
    // Without a network of its own, the job would take a port of the host's.
    if !log.contains("each job gets a network of its own") {
        return;
    }
    for name in ["first", "second"] {
        project
            .write(&format!("cases/{name}.toml"), "format = 1\nprogram = '../listen'\nranks = 1\nexit = 0\n");
    }
    project.sh("vali test cases");
}

#[test]
fn a_replay_has_the_trials_variables_and_refuses_its_changed_files() {
    let project = Project::new(MPICH);
    project.build("mode", "#include <stdlib.h>\nint main(void) { return !getenv(\"MODE\"); }\n", "");
    let case = "format = 2\nprogram = 'mode'\nranks = 1\nexit = 0\n[environment]\nMODE = 'fast'\n";
    let replay_of = |case: &str| {
        project.write("case.toml", case);
        project.try_sh("rm -rf .vali; vali test case.toml && vali replay $(ls .vali/runs)")
    };
    replay_of(case).exits(0);
    let refusal = replay_of(&format!("{case}[files]\ndeck = 'steps 1'\n")).exits(2).stderr;
    assert!(refusal.contains("had its own contents for deck"), "{refusal}");
}
