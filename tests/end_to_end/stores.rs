//! Runs in a store: what each covers, what it is called, and merging and cleaning.

use serde_json::Value;

use crate::support::*;

/// The name and the rank count of each run, sorted.
fn run_names(project: &Project) -> Vec<String> {
    let runs = project.json("report")["runs"].as_array().unwrap().clone();
    let mut names: Vec<_> =
        runs.iter().map(|run| format!("{} {}", run["name"].as_str().unwrap_or("-"), run["ranks"])).collect();
    names.sort();
    names
}

#[test]
fn the_smallest_set_beats_taking_the_largest_run_first() {
    let project = Project::new(MPICH);
    let tests: String = ('a'..='f')
        .map(|letter| format!("  if (strchr(argv[1], '{letter}'))\n    puts(\"{letter}\");\n"))
        .collect();
    project.build(
        "letters",
        &format!("#include <stdio.h>\n#include <string.h>\nint main(int argc, char **argv) {{\n{tests}}}\n"),
        "",
    );
    project
        .sh("for word in abde abc def ad be; do vali run --name $word --timeout 60 -- ./letters $word; done");
    assert_eq!(project.sh("vali runs --smallest --criterion lines").stdout, "abc\ndef\n");
    let runs = project.json("runs --criterion lines");
    assert_eq!(
        runs["runs"].as_array().unwrap().iter().map(|run| &run["alone"]).collect::<Vec<_>>(),
        [0, 1, 1, 0, 0]
    );
    assert_eq!(
        counts(&project.json("report --run abc --run 'de?'"), "lines"),
        counts(&project.json("report"), "lines")
    );

    // Line 5 prints "a".
    let credited = |wanted: &str| {
        let runs = project.json(&format!("runs --covering {wanted}"))["elements"][0]["runs"].clone();
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| run["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(credited("./letters.c:5"), ["abde", "abc", "ad"]);
    let last =
        project.elements("report", "lines").into_iter().find(|line| line["node"]["line"] == 15).unwrap();
    assert_eq!(credited(last["id"].as_str().unwrap()), ["def"]);
    for (options, cause) in
        [("--covering letters.c:1", "no element at"), ("--covering 5", "neither"), ("--run x", "no run `x`")]
    {
        assert!(project.try_sh(&format!("vali runs {options}")).exits(2).stderr.contains(cause), "{options}");
    }
}

#[test]
fn an_id_is_found_among_tens_of_thousands_of_iterations() {
    let project = Project::new(MPICH);
    let source = "#include <mpi.h>
        int main(int argc, char **argv) {
          int rank, value = 0;
          MPI_Init(&argc, &argv);
          MPI_Comm_rank(MPI_COMM_WORLD, &rank);
          for (int round = 0; round < argc; round++)
            if (rank) MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
            else MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
          return MPI_Finalize();
        }";
    project.build("rounds", source, "");
    project.sh("vali run -n 2 --timeout 60 -- ./rounds");
    let elements = project.elements("report -k 150", "all-sync-events-loop");
    assert_eq!(elements.len(), 150 * 150);
    let last = elements.last().unwrap();
    let found = project.json(&format!("runs -k 150 --covering {}", last["id"].as_str().unwrap()));
    let found = found["elements"].as_array().unwrap();
    assert_eq!(found.len(), 1);
    assert_eq!((&found[0]["id"], &found[0]["status"]), (&last["id"], &last["status"]));
}

#[test]
fn runs_are_named_after_their_ctest_tests() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build(
            "job",
            "#include <mpi.h>\nint main(int argc, char **argv) { MPI_Init(&argc, &argv); MPI_Finalize(); }\n",
            "",
        );
        let job = project.path("job").display().to_string();
        let mpiexec = format!("mpiexec.{}", toolchain.mpi);
        project
            .write("out/script.sh", format!("#!/bin/sh\n{mpiexec} -n 1 '{job}' && {mpiexec} -n 2 '{job}'\n"));
        project.write(
            "out/CTestTestfile.cmake",
            format!(
                r#"add_test([[plain é]] {mpiexec} -n 3 "{job}")
            add_test(alone "{job}")
            add_test(script ./script.sh)
            add_test(shell sh -c "exec {mpiexec} -n 2 '{job}' shell < /dev/null")
            subdirs(threads)"#
            ),
        );
        project.write(
            "out/threads/CTestTestfile.cmake",
            format!(
                r#"foreach(threads 1 2)
              add_test(threads${{threads}} {mpiexec} -n 2 "{job}")
              set_tests_properties(threads${{threads}} PROPERTIES ENVIRONMENT OMP_NUM_THREADS=${{threads}})
            endforeach()"#
            ),
        );
        // Open MPI jobs that start at once may race to make their shared folder.
        let jobs = if toolchain.mpi == "mpich" { 6 } else { 1 };
        project.sh(&format!("chmod +x out/script.sh; vali run --timeout 200 -- ctest --test-dir out -j {jobs}; VALI_NAME=mine ./job"));
        let expected =
            ["alone 1", "mine 1", "plain é 3", "script 1", "script 2", "shell 2", "threads1 2", "threads2 2"];
        assert_eq!(run_names(&project), expected, "{toolchain:?}");
        assert!(project.read("out/Testing/Temporary/LastTest.log").contains("Test Passed"));
        assert!(project.sh("vali replay 'plain é'").stderr.contains("(3 ranks)"));
    }
}

/// A program whose model depends on its checkout's path: the keys of a header's function, of file-local functions,
/// of a lambda and of a static global all have a path hashed into them.
const SHARDED: &str = r#"#include "step.hpp"
#include <mpi.h>
static int tag = 3;
namespace {
void pass(int rank, int value) {
  if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
  else MPI_Recv(&value, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
}
int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  auto once = [&](int value) { pass(rank, value); };
  for (int round = 0; round < argc; round++) once(step(argc));
  MPI_Comm copy;
  if (argc == 2) MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Finalize();
  return sizeof DATA == 0;
}
"#;

#[test]
fn merged_shards_give_what_one_checkout_would() {
    let project = Project::new(MPICH);
    for checkout in ["whole", "ci/1/app", "runner \"2\"", "fresh"] {
        project.write(&format!("{checkout}/src/main.cpp"), SHARDED);
        project.write(
            &format!("{checkout}/src/other.cpp"),
            "#include \"step.hpp\"\nint main() { return step(9) - 9; }\n",
        );
        project.write(
            &format!("{checkout}/src/step.hpp"),
            "inline int step(int n) {\n  if (n > 5)\n    return n;\n  return 1;\n}\n",
        );
    }
    project.sh(r#"unset VALI_DIR
        build() { mkdir .vali; vali-c++ -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX "-DDATA=\"$RANDOM\"" src/main.cpp -o main; }
        first() { vali run -n 2 --name first --timeout 60 -- ./main; }
        second() { vali-c++ src/other.cpp -o other; ./other; vali run -n 2 --name second --timeout 60 -- ./main leak; }
        (cd whole; build; first; second); (cd ci/1/app; build; first); (cd runner*; build; second)
        mkdir shards; mv ci/1/app/.vali shards/1; mv runner*/.vali shards/2; rm -r ci runner*"#);
    let report = |folder: &str, before: &str| {
        let script = format!(
            "unset VALI_DIR; mkdir -p {folder}; cd {folder}; {before} >&2; vali report --format json --criterion all-edges"
        );
        let done = project.sh(&script);
        (serde_json::from_str::<Value>(&done.stdout).unwrap(), done.stderr)
    };
    let (whole, _) = report("whole", "true");
    assert_eq!(
        (counts(&whole, "all-sync-events-loop"), &whole["findings"][0]["kind"]),
        ((2, 4), &"resource-leak".into())
    );
    let assert_same = |merged: &Value| {
        for field in ["criteria", "functions", "stale", "warnings"] {
            assert_eq!(merged[field], whole[field], "{field}");
        }
        assert_eq!(
            (merged["runs"].as_array().unwrap().len(), &merged["findings"][0]["sites"]),
            (3, &whole["findings"][0]["sites"])
        );
    };
    let (merged, said) = report("fresh", "vali merge ../shards/*");
    assert!(said.contains("/ci/1/app is now ") && !said.contains("warning"), "{said}");
    assert_same(&merged);
    project.validate("moved", "fresh/.vali/models/*.moved");

    // Merging twice adds nothing, a build here doesn't make the shards stale, and a merged store merges again.
    assert_same(&report("fresh", "vali merge ../shards/*").0);
    assert_same(&report("fresh", "vali-c++ '-DDATA=\"\"' src/main.cpp -o main").0);
    assert_same(&report("whole", "rm -r .vali; vali merge ../fresh").0);
    let (alone, said) = report("nowhere", "vali merge ../shards/*");
    assert!(
        said.contains("are not here") && counts(&alone, "all-edges") == counts(&whole, "all-edges"),
        "{said}"
    );
    let (mapped, _) = report("mapped", "vali merge --map \"$(dirname \"$PWD\")/ci/1/app=.\" ../shards/1");
    assert_eq!(mapped["criteria"]["all-edges"]["elements"][0]["node"]["file"], "src/main.cpp");
    for (command, cause) in
        [("merge absent", "no store in absent"), ("merge fresh --output fresh/.vali", "merged into")]
    {
        assert!(project.try_sh(&format!("vali {command}")).exits(2).stderr.contains(cause));
    }
}

#[test]
fn cleaning_removes_runs_and_nothing_else() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    let kept = [
        "vali-tests/a.toml",
        ".vali/tests/b.toml",
        ".vali/runs/tests/stdin",
        ".vali/models/c.toml",
        ".vali/runs/direct/d.toml",
    ];
    for path in kept {
        project.write(path, "kept");
    }
    project.sh("echo 8 3 2 | vali run -n 3 --name a --timeout 60 -- ./gcd; vali replay a
        echo 8 3 2 | VALI_NAME=b timeout 60 mpiexec.$MPI -n 3 ./gcd
        ln -s ../../vali-tests .vali/runs/0123456789abcd
        vali clean --dry-run; vali report; VALI_DIR=vali-tests vali clean; vali clean; vali clean");
    let left = project.sh("find .vali vali-tests -type f").stdout;
    assert_eq!(left.lines().map(String::from).collect::<std::collections::BTreeSet<_>>(), set(kept));
    assert!(project.try_sh("vali report").exits(2).stderr.contains("there are no runs"));
}
