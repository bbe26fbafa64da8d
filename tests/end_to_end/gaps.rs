//! The `gaps` of `vali report --format json`.

use serde_json::json;

use crate::support::*;

const SOURCE: &str = r#"#include <mpi.h>
#include <string.h>
struct { int overlap; } opts;
void exchange(int rank) {
  int value = rank;
  if (rank == 0)
    MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  if (rank == 1)
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
}
int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 1; i < argc; i++)
    if (!strcmp(argv[i], "--overlap"))
      opts.overlap = 1;
  if (rank >= 0 && opts.overlap)
    exchange(rank);
  MPI_Finalize();
}
"#;

#[test]
fn the_largest_gap_names_the_option_that_closes_it() {
    let project = Project::new(MPICH);
    project.build("main", SOURCE, "");
    project.sh("vali run -n 2 --timeout 60 -- ./main");
    let gaps = |options: &str| project.json(&format!("report {options}"))["gaps"].clone();
    let largest = gaps("")[0].clone();
    let expected = json!({
        "id": largest["id"], "file": "main.c", "line": 19, "function": "main",
        "condition": "opts.overlap", "outcome": "true",
        "unlocks": { "lines": 8, "functions": 1, "sends": 1, "receives": 1, "collectives": 1 },
        "set_by": [{ "file": "main.c", "line": 18, "text": "!strcmp(argv[i], \"--overlap\")" }],
    });
    assert_eq!(largest, expected);
    assert_eq!(gaps("-n 2")[0], expected);
    project.sh(&format!("vali elem --explain {}", largest["id"]));

    project.sh("vali run -n 2 --timeout 60 -- ./main --overlap");
    assert!(gaps("").as_array().unwrap().iter().all(|gap| gap["unlocks"]["lines"] == 0));
}
