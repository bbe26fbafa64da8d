//! Rare but legal jobs, which vali must not disturb, stop, or report a finding for.

use serde_json::json;

use crate::support::*;

const LEGAL: &str = include_str!("../programs/legal.c");
const BROADCAST: &str = r#"#include <mpi.h>
#include <stdio.h>
int main(void) {
  int rank;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  long value = rank == 0 ? 42 : 0;
  MPI_Bcast(&value, 1, MPI_LONG, 0, MPI_COMM_WORLD);
  if (rank == 1) printf("%ld\n", value);
  return MPI_Finalize();
}
"#;

#[test]
fn unusual_uses_of_mpi_end_well_and_give_no_finding() {
    // Debian's MPICH can't spawn, and its Open MPI has no large counts.
    let modes = [(MPICH, "alltoallv packed bigtype large larger callback"), (OPEN_MPI, "spawn callback")];
    for (toolchain, modes) in modes {
        let project = Project::new(toolchain);
        project.build("legal", LEGAL, "-w");
        project.sh(&format!("for mode in {modes}; do vali run -n 2 --timeout 60 -- ./legal $mode; done"));
        assert_eq!(project.json("report")["findings"], json!([]), "{toolchain:?}");
    }
}

#[test]
fn types_that_differ_between_two_ranks_of_an_alltoallv_are_still_found() {
    let source = r#"#include <mpi.h>
int main(void) {
  int rank, out[2] = {0}, in[2], counts[2] = {1, 1}, places[2] = {0, 1};
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Datatype type = rank ? MPI_FLOAT : MPI_INT;
  MPI_Alltoallv(out, counts, places, type, in, counts, places, type, MPI_COMM_WORLD);
  return MPI_Finalize();
}
"#;
    let project = Project::new(MPICH);
    project.build("mixed", source, "");
    assert!(project.sh("vali run -n 2 --timeout 60 -- ./mixed").stderr.contains("type-mismatch"));
}

#[test]
fn a_program_goes_on_after_its_error_handler_throws() {
    // MPICH 4.0 leaves one of its internal locks held when a handler throws, so this needs Open MPI.
    let project = Project::new(OPEN_MPI);
    project.build_cxx("handler", include_str!("../programs/handler.cpp"), "-pthread");
    let done = project.sh("vali run -n 2 --timeout 60 -- ./handler");
    assert_eq!(done.stdout.matches("done").count(), 2);
    assert!(done.stderr.contains("an error handler did not return"), "{}", done.stderr);
    assert_eq!(project.json("report")["findings"], json!([]));
}

#[test]
fn ranks_without_the_runtime_get_the_programs_data() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("measured", BROADCAST, "");
        project.sh("$MPICC measured.c -o plain");
        for (first, second) in [("measured", "plain"), ("plain", "measured")] {
            let done = project
                .sh(&format!("vali run --timeout 60 -- mpiexec.$MPI -n 1 ./{first} : -n 1 ./{second}"));
            assert_eq!(done.stdout, "42\n");
            assert!(done.stderr.contains("only 1 of 2 ranks reported"), "{}", done.stderr);
        }
        assert_eq!(project.json("report")["findings"], json!([]));
    }
}

#[test]
fn jobs_that_run_at_once_behind_scripts_stay_apart() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("measured", BROADCAST, "");
        project.write("suite.sh", "for job in 1 2 3; do mkdir $job; TMPDIR=$PWD/$job mpiexec.$MPI -n 2 sh -c './measured; true' & done; wait");
        project.sh("vali run --timeout 60 -- sh suite.sh");
        let runs = project.recordings().runs;
        let ids: std::collections::BTreeSet<_> =
            runs.iter().map(|run| run.jobs[0].traces[0].header.job).collect();
        assert_eq!((ids.len(), runs.iter().all(|run| run.ranks_reported() == 2)), (3, true), "{toolchain:?}");
    }
}

#[test]
fn another_mpis_launcher_in_the_command_is_noticed() {
    let project = Project::new(MPICH);
    project.build("measured", BROADCAST, "");
    let said = project.sh("vali run --timeout 60 -- mpiexec.openmpi -n 2 ./measured").stderr;
    assert!(said.contains("the launcher is probably another MPI's"), "{said}");
}

#[test]
fn persistent_collectives_complete_where_ranks_share_a_core() {
    let source = r#"#include <mpi.h>
int main(int argc, char **argv) {
  int rank, value = -1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int round = 0; round < 50; round++) {
    MPI_Request requests[2];
    MPI_Bcast_init(&value, 1, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    if (rank == 0) value = round;
    MPI_Start(&requests[rank]), MPI_Start(&requests[1 - rank]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
  }
  MPI_Finalize();
  return value != 49;
}
"#;
    let project = Project::new(MPICH);
    project.build("persistent", source, "-w");
    project.sh("VALI_YIELD=1 vali run -n 2 --timeout 60 --check-buffers -- ./persistent");
    assert!(project.findings().is_empty());
}
