//! `tests/projects/ring`, in C and C++ with MPI and OpenMP, is built and measured through each build system.

use crate::support::*;

/// Copies the project to a new folder and runs `script` there. The folder has a plain name, since not every build
/// system accepts the space and the accent in a [`Project`]'s path.
fn build(toolchain: Toolchain, script: &str) -> (Project, tempfile::TempDir) {
    let project = Project::new(toolchain);
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/projects/ring/.");
    let done = project.sh(&format!("cd '{}'; cp -r '{source}' .; {script}", folder.path().display()));
    assert!(!done.stderr.contains("vali: warning"), "{}", done.stderr);
    (project, folder)
}

/// `ranks` is the sum over all `jobs`. Every rank passes its value on twice.
#[track_caller]
fn assert_fully_covered(project: &Project, jobs: usize, ranks: u64) {
    let report = project.json("report");
    let files: Vec<_> =
        project.files().into_iter().map(|file| file.rsplit('/').next().unwrap().to_owned()).collect();
    assert_eq!(files, ["pass.c", "ring.cpp", "sum.hpp"], "{:?}", project.toolchain);
    assert_eq!(
        (report["runs"].as_array().unwrap().len(), &report["warnings"]),
        (jobs, &serde_json::json!([]))
    );
    assert_eq!((project.uncovered_lines(), &report["messages"]["paired"]), ([].into(), &(2 * ranks).into()));
    assert_eq!(
        (counts(&report, "all-events-s-loop"), counts(&report, "all-omp-constructs")),
        ((2, 2), (2, 3))
    );
}

const FIND_MPI: &str = "-DMPIEXEC_EXECUTABLE=$(which mpiexec.$MPI)";
const CTEST: &str = "cmake --build out -j 2; vali run --threads 2 --timeout 200 -- ctest --test-dir out -j 3";

fn cmake_needs_only_the_compiler_variables(toolchain: Toolchain, generator: &str) {
    let script = format!("CC=vali-cc CXX=vali-c++ cmake -B out -G '{generator}' {FIND_MPI}; {CTEST}");
    let (project, _folder) = build(toolchain, &script);
    assert_fully_covered(&project, 3, 6);
}
test_cases!(cmake_needs_only_the_compiler_variables {
    mpich_gcc(MPICH, "Unix Makefiles"),
    open_mpi_clang(OPEN_MPI, "Ninja"),
    mpich_clang(MPICH_CLANG, "Unix Makefiles"),
    open_mpi_gcc(OPEN_MPI_GCC, "Ninja"),
});

#[test]
fn cmake_needs_only_vali_cc_as_its_compiler_launcher() {
    for toolchain in TWO_TOOLCHAINS {
        let launchers = "-DCMAKE_C_COMPILER_LAUNCHER=vali-cc -DCMAKE_CXX_COMPILER_LAUNCHER=vali-c++";
        let mpi = format!("{FIND_MPI} -DMPI_C_COMPILER=$MPICC -DMPI_CXX_COMPILER=$MPICXX");
        let (project, _folder) = build(
            toolchain,
            &format!("CC=$PLAIN_CC CXX=$PLAIN_CXX cmake -B out -G Ninja {launchers} {mpi}; {CTEST}"),
        );
        assert_fully_covered(&project, 3, 6);
    }
}

#[test]
fn meson_and_autotools_need_only_the_compiler_variables() {
    let run = "vali run -n 2 --threads 2 --timeout 60 -- out/ring";
    for (toolchain, script) in TWO_TOOLCHAINS
        .into_iter()
        .zip(["meson setup out; ninja -C out", "autoreconf -i; mkdir out; (cd out; ../configure; make -j 2)"])
    {
        let (project, _folder) =
            build(toolchain, &format!("export CC=vali-cc CXX=vali-c++; {script}; {run}"));
        assert_fully_covered(&project, 1, 2);
    }
}
