//! Faults of buffers, windows and files are reported at their lines, and their correct forms are not. One run of each
//! program shows all of its faults.

use std::collections::BTreeSet;

use crate::support::*;

const WINDOWS: &str = include_str!("../programs/windows.c");
const BUFFERS: &str = include_str!("../programs/buffers.cpp");

/// The kind and the lines of each finding of one run.
fn findings_of(project: &Project, options_and_command: &str) -> BTreeSet<(String, BTreeSet<u64>)> {
    project.try_sh(&format!("rm -rf .vali; vali run -n 2 --timeout 60 {options_and_command}"));
    project.findings()
}

fn expected(source: &str, faults: &[(&str, &str)]) -> BTreeSet<(String, BTreeSet<u64>)> {
    faults.iter().map(|(mark, kind)| (kind.to_string(), marked(source, mark))).collect()
}

fn faults_of_windows_and_files_are_found(toolchain: Toolchain) {
    let project = Project::new(toolchain);
    project.build("windows", WINDOWS, "");
    let faults = [
        ("both-put", "access-conflict"),
        ("no-flush", "access-conflict"),
        ("shared", "access-conflict"),
        ("exposure", "access-conflict"),
        ("store", "access-conflict"),
        ("put-buffer", "buffer-in-flight"),
        ("get-buffer", "buffer-in-flight"),
        ("early", "buffer-in-flight"),
        ("view", "invalid-argument"),
        ("freed", "call-order"),
        ("beyond", "out-of-bounds"),
        ("ends", "type-mismatch"),
        ("no-epoch", "call-order"),
        ("flush", "call-order"),
        ("nested", "call-order"),
        ("window", "resource-leak"),
        ("file", "resource-leak"),
        ("write", "out-of-bounds"),
    ];
    assert_eq!(findings_of(&project, "--check-buffers -- ./windows faulty"), expected(WINDOWS, &faults));

    project.sh("rm -rf .vali; vali run -n 2 --timeout 60 --check-buffers -- ./windows correct");
    assert_eq!(project.findings(), BTreeSet::new());
    let collectives = project.elements("report", "all-collectives");
    assert!(names(WINDOWS, &covered(&collectives), &["node"]).is_superset(&set(["store", "file", "write"])));
    assert!(names(WINDOWS, &collectives, &["node"]).contains("skipped"));

    let found = findings_of(&project, "-- ./windows skipped");
    assert!(found.is_superset(&expected(WINDOWS, &[("skipped", "collective-mismatch")])), "{found:?}");
}
test_cases!(faults_of_windows_and_files_are_found { mpich(MPICH), open_mpi(OPEN_MPI) });

fn buffers_of_the_wrong_type_or_size_are_found(toolchain: Toolchain) {
    let project = Project::new(toolchain);
    project.build_cxx("buffers", BUFFERS, "-DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX");
    let by_default = [
        ("long", "type-mismatch"),
        ("bool", "type-mismatch"),
        ("vector", "type-mismatch"),
        ("array", "out-of-bounds"),
        ("derived", "out-of-bounds"),
        ("tag", "unportable-tag"),
        ("overlap", "invalid-argument"),
        ("length", "invalid-argument"),
        ("inner", "invalid-argument"),
        ("operation", "invalid-argument"),
    ];
    let all = [
        &by_default[..],
        &[("heap", "out-of-bounds"), ("new", "out-of-bounds"), ("early", "buffer-in-flight")],
    ]
    .concat();
    assert_eq!(findings_of(&project, "-- ./buffers faulty"), expected(BUFFERS, &by_default));
    assert_eq!(findings_of(&project, "--check-buffers -- ./buffers faulty"), expected(BUFFERS, &all));
    project.sh("rm -rf .vali; vali run -n 2 --timeout 60 --check-buffers -- ./buffers correct");
    assert_eq!(project.findings(), BTreeSet::new());
}
test_cases!(buffers_of_the_wrong_type_or_size_are_found { mpich(MPICH), open_mpi(OPEN_MPI) });

#[test]
fn a_send_or_a_receive_without_a_partner_is_named_though_it_never_ran() {
    let source = r#"#include <mpi.h>
int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc > 1 && rank == 0) MPI_Send(&rank, 0, MPI_INT, 1, 7, MPI_COMM_WORLD);
  if (argc > 1 && rank == 1) MPI_Recv(&rank, 0, MPI_INT, 0, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (argc > 2 && rank == 0) MPI_Send(&rank, 0, MPI_INT, 1, 9, MPI_COMM_WORLD);
  if (argc > 2 && rank == 1) MPI_Recv(&rank, 0, MPI_INT, 0, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < 3; i++) if (argc > 3 && rank == 0) MPI_Send(&rank, 0, MPI_INT, 1, 20 + i, MPI_COMM_WORLD);
  for (int i = 0; i < 3; i++) if (argc > 3 && rank == 1) MPI_Recv(&rank, 0, MPI_INT, 0, 20 + i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Request cancelled;
  if (argc > 4) MPI_Irecv(&rank, 0, MPI_INT, 0, 30, MPI_COMM_WORLD, &cancelled), MPI_Cancel(&cancelled);
  return MPI_Finalize();
}
"#;
    let project = Project::new(MPICH);
    project.build("tags", source, "");
    project.sh("vali run -n 2 --timeout 60 -- ./tags");
    assert_eq!(
        project.json("report")["warnings"],
        serde_json::json!([
            "tags.c:6: no measured receive can take the message of this MPI_Send; check its tag, peer and communicator",
            "tags.c:7: no measured send can feed this MPI_Recv; check its tag, peer and communicator"
        ])
    );
}
