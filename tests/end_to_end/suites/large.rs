//! How long the HTML report of a large program takes to make and to open.

use std::time::Instant;

use crate::support::*;

/// A C function of ten lines, with a loop, two branches and several defs.
fn function(name: &str) -> String {
    format!(
        "static int {name}(int limit) {{\n  int sum = 0;\n  for (int i = 0; i < limit; i++) {{\n    if (i % 3 == 0)\n      sum += i;\n    \
         else if (i > 100)\n      sum -= limit;\n  }}\n  return sum;\n}}\n"
    )
}

#[test]
#[ignore = "long"]
fn the_page_of_100_000_lines_opens_quickly() {
    let project = Project::new(MPICH);
    let files = 0..50;
    for file in files.clone() {
        let functions: String = (0..200).map(|index| function(&format!("f{index}"))).collect();
        let calls: String = (0..200).map(|index| format!("  value += f{index}(5);\n")).collect();
        let exchange = "MPI_Sendrecv_replace(&value, 1, MPI_INT, peer, tag, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE)";
        let part = format!(
            "int part{file}(int peer, int tag) {{\n  int value = 0;\n{calls}  {exchange};\n  return value > 0;\n}}\n"
        );
        project.write(&format!("part{file}.c"), format!("#include <mpi.h>\n{functions}{part}"));
    }
    let calls: String = files
        .map(|file| format!("    int part{file}(int, int);\n    part{file}(rank ^ 1, step);\n"))
        .collect();
    let start = "int rank;\n  MPI_Init(&argc, &argv);\n  MPI_Comm_rank(MPI_COMM_WORLD, &rank);";
    project.write(
        "main.c",
        format!("#include <mpi.h>\nint main(int argc, char **argv) {{\n  {start}\n  for (int step = 0; step < 9; step++) {{\n{calls}  }}\n  MPI_Finalize();\n}}\n"),
    );
    project.sh(
        "ls *.c | xargs -n 1 -P 2 vali-cc -c; vali-cc *.o -o large; vali run -n 4 --timeout 300 -- ./large",
    );
    for view in ["", "-n 4"] {
        let start = Instant::now();
        project.sh(&format!("vali report {view} --format html --output report.html"));
        let size = project.read("report.html").len() as f64 / 1e6;
        println!("vali report {view}: {:.1?}, {size:.1} MB\n{}", start.elapsed(), project.node("large", ""));
    }
}
