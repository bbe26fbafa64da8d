//! `vali mutate` scores cases on variants of their program, however that was built, and says why when it can't.

use serde_json::Value;

use crate::support::*;

/// It prints the sum of `scale(rank + 3)` over the ranks, and the name of its own file.
const MAIN: &str = r#"#include <mpi.h>
#include <stdio.h>
#include "scale.h"
int main(int argc, char **argv) {
  int rank, mine, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  mine = scale(shifted(rank));
  MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("%s %d\n", __FILE__, sum);
  return MPI_Finalize();
}
"#;
const HEADER: &str = "int scale(int x);\nstatic inline int shifted(int x) { return x + SHIFT; }\n";
const SCALE: &str = r#"#include "scale.h"
int scale(int x) {
  int one = 1;
  if (x > 100)
    return x - 7;
  x = x * one;
  return x * 5;
}
"#;

/// The sources, and a case that expects 5 * 3 + 5 * 4 on two ranks.
fn project(toolchain: Toolchain, main_file: &str) -> Project {
    let project = Project::new(toolchain);
    project.write("src/main.c", MAIN);
    project.write("src/scale.c", SCALE);
    project.write("include/scale.h", HEADER);
    let line = format!("{main_file} 35\n");
    let case = format!(
        "format = 1\nprogram = \"../build/sum\"\nranks = 2\nexit = 0\n[stdout]\n0 = {line:?}\n1 = {line:?}\n"
    );
    project.write("vali-tests/sum.toml", case);
    project
}

/// Each mutant as `FILE:LINE OPERATOR FATE`.
fn fates(score: &Value) -> Vec<String> {
    let describe = |mutant: &Value| {
        format!("{}:{} {} {}", mutant["file"], mutant["line"], mutant["operator"], mutant["fate"])
            .replace('"', "")
    };
    score["mutants"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn mutants_of_objects_archives_and_headers_are_scored_and_the_tree_stays_as_it_is() {
    let project = project(MPICH, "../src/main.c");
    let listing = "find . -type f -printf '%p %T@\\n' | sort";
    let before = project.sh(&format!(
        "mkdir build; cd build
         vali-cc -O2 -DSHIFT=3 -I../include -c ../src/main.c ../src/scale.c; ar rcs libscale.a scale.o; rm scale.o
         vali-cc main.o -L. -Wl,--whole-archive -lscale -Wl,--no-whole-archive,--gc-sections,-Map=sum.map -o sum
         cd ..; {listing}"
    ));
    let score = &project.json("mutate")["programs"][0];
    let mut fates = fates(score);
    fates.sort();
    // An element less leaves the sum unset, which no case can be sure to notice.
    fates.retain(|fate| !fate.contains("count"));
    let expected = [
        "include/scale.h:2 arithmetic killed",
        "src/main.c:9 operator killed",
        "src/scale.c:4 relational survived",
        "src/scale.c:6 arithmetic equivalent",
        "src/scale.c:7 arithmetic killed",
    ];
    assert_eq!(fates, expected);
    assert_eq!((&score["reached"], &score["not_reached"]), (&6.into(), &1.into()));
    assert_eq!(project.sh(listing).stdout, before.stdout);

    project.sh("echo >> src/scale.c");
    let refusal = project.try_sh("vali mutate --function scale").exits(2).stderr;
    assert!(refusal.contains("scale.c has changed since the program was built"), "{refusal}");
    let refusal = project.try_sh("rm build/main.o; vali mutate").exits(2).stderr;
    assert!(refusal.contains("main.o, which it was linked from, is gone"), "{refusal}");
}

#[test]
fn a_program_of_one_command_gets_a_sample_of_its_mutants() {
    let project = project(OPEN_MPI, "src/main.c");
    project.sh("mkdir build; vali-cc -DSHIFT=3 -Iinclude src/main.c src/scale.c -o build/sum");
    let text = project.sh("vali mutate --function scale --max-mutants 2 --jobs 2").stdout;
    assert!(
        text.ends_with(
            "Tried 2 of 3 mutants on lines that the cases cover. Not reached: 1 on other lines.\n"
        ),
        "{text}"
    );
    let refusal = project.try_sh("strip build/sum; vali mutate").exits(2).stderr;
    assert!(refusal.contains("was stripped afterwards"), "{refusal}");
}

#[test]
fn a_shared_library_of_a_cmake_build_is_mutated() {
    let project = project(MPICH, "src/main.c");
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(sum C)\ninclude_directories(include)\n\
         add_compile_options(-DSHIFT=3 \"-fmacro-prefix-map=${CMAKE_SOURCE_DIR}/=\")\n\
         add_library(scale SHARED src/scale.c)\nadd_executable(sum src/main.c)\ntarget_link_libraries(sum scale)\n",
    );
    project.sh("CC=vali-cc cmake -B build; cmake --build build");
    let score = project.sh("LD_LIBRARY_PATH=$PWD/build vali mutate --function scale").stdout;
    assert!(score.contains("Killed 1 of 2 mutants (50.0%). Not counted: 1 equivalent"), "{score}");
}
