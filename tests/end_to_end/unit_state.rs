//! Unit tests whose state comes from the user's own runs.

use serde_json::json;

use crate::support::*;
use crate::units::{BUILD, assert_covered, function, summary};

/// Writes files of `tests/programs/state` to `project`.
fn copy(project: &Project, names: &[&str]) {
    for name in names {
        project.write(name, std::fs::read(format!("{ROOT}/tests/programs/state/{name}")).unwrap());
    }
}

#[test]
fn a_c_programs_run_gives_tests_that_pass_in_any_order_with_another_mpi_and_compiler() {
    let project = Project::new(OPEN_MPI);
    copy(&project, &["grid.h", "grid.c", "main.c"]);
    project.sh("vali-cc -O2 grid.c main.c -o grid; vali run -n 3 --timeout 60 -- ./grid");
    let generated = summary(project.try_sh("vali gen grid.c -n 3 --max-runs 8 --jobs 2 --format json"), 0);
    assert_eq!((&generated["findings"], &generated["warnings"]), (&json!([]), &json!([])));
    for name in ["smooth", "total", "work"] {
        // One line of `smooth` needs an option that the user's run did not have.
        assert_covered(function(&generated, name));
        assert_eq!(function(&generated, name)["tests"][0]["writer"], "state");
    }
    let text = project.read("vali-tests/grid_test.cpp");
    for expected in [
        r#"EXPECT_RESULT(state, "visits[]", {11, 22});"#,
        r#"EXPECT_RESULT(state, "calls", {2});"#,
        // The test replays the clock's readings.
        r#"EXPECT_RESULT(state, "seconds", {"#,
        "WithCorners) {",
        "EXPECT_RECORDED_OUTPUT(state);",
        "if (state.has_played_peer()) return;",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert!(!text.contains("unused"), "{text}");
    // Of the thousand patches, the calls use two.
    let bytes: u64 = project.sh("cat vali-tests/grid_test_state/* | wc -c").stdout.trim().parse().unwrap();
    assert!(bytes < 8_000, "{bytes}");

    // The struct gains a field, and the tests are built where the handles have another size.
    let other = Project::new(MPICH);
    other.sh(&format!("cp -r '{0}'/*.[ch] '{0}'/vali-tests .", project.path("").display()));
    other.sh(&format!(
        "sed -i 's/^  MPI_Comm half;/  int added[3];\\n&/' grid.h; {BUILD}; ctest --test-dir tests"
    ));
    let shuffled = "timeout 60 mpiexec.mpich -n 3 tests/grid_test --gtest_shuffle --gtest_random_seed=1 --gtest_repeat=3";
    other.sh(shuffled);
    other.sh("sed -i 's|) / 3;|) / 4;|; s/task \\* 1.5/task * 2.5/; s/patch_count + 1/patch_count/' grid.c; cmake --build tests");
    let report = other.try_sh("ctest --test-dir tests --output-on-failure").exits(8).stdout;
    for expected in
        ["In patches[].cells[][][], value", "in a message with the tag 6", "the grid has 2 patches"]
    {
        assert!(report.contains(expected), "{expected} in {report}");
    }
}

#[test]
fn objects_containers_and_templates_come_back_as_the_program_had_them() {
    let project = Project::new(MPICH);
    copy(&project, &["mesh.hpp", "mesh.cpp", "solve.cpp"]);
    project.sh("vali-c++ -O1 -fopenmp mesh.cpp solve.cpp -o solve; vali run --timeout 60 -- ./solve");
    let command = "vali gen mesh.cpp mesh.hpp --function Mesh::Mesh --function masses --function scaled --max-runs 4 --jobs 2";
    let generated = summary(project.try_sh(&format!("{command} --format json")), 0);
    for name in ["Mesh::Mesh", "Mesh::masses", "scaled"] {
        assert_covered(function(&generated, name));
    }
    let text = project.read("vali-tests/mesh_test.cpp") + &project.read("vali-tests/mesh_test_2.cpp");
    // The masses are 1.4 * 2.5 * 6 / (zone + 1) + 100 + 7 * zone.
    for expected in [
        r#"EXPECT_RESULT(state, "result[]", {121, 117.5, 121});"#,
        "auto &result = *new Mesh(deck, 3);",
        r#""result.volumes_[]", {6, 3, 2}"#,
        "state.object<const Rows<float, short int>>",
        r#""result.values[]", {3, 7.5, 12}"#,
        "for (int threads : {1, 2, 4})",
        "VALI_RECORD(Gas) {\n  VALI_FIELDS(factor);",
        "VALI_RECORD(decltype(Mesh::halo_)) {\n  VALI_FIELDS(shifts);",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }

    // State comes only from a program that has today's source.
    let done = project.sh("echo >> mesh.cpp; vali gen mesh.cpp --function density --max-runs 4 --out later");
    assert!(done.stderr.contains("mesh.cpp has changed since the program was built"), "{}", done.stderr);
}

#[test]
fn datatypes_come_back_equal_values_are_varied_and_a_misused_buffer_is_a_finding() {
    let project = Project::new(MPICH);
    copy(&project, &["halo.c"]);
    project.sh("vali-cc -O2 halo.c -o halo; vali run -n 2 --timeout 60 -- ./halo");
    let functions =
        "--function exchange --function weighted_sum --function add_samples --function count_partner";
    let command = format!("vali gen halo.c {functions} -n 2 --max-runs 2 --jobs 2 --format json");
    let generated = summary(project.try_sh(&command), 1);
    let text = project.read("vali-tests/halo_test.cpp");
    for expected in [
        r#""field.cells[][]", {{10.5, 11.5, 12.5}, {0.5, 1.5, 2.5}}"#,
        r#""field.arriving[].id", {{9, 10}, {7, 8}}"#,
        "TEST(WeightedSum, Call1Varied",
        "FAILS until the buffer-in-flight at halo.c:45 is fixed",
        "`vali test` sees that.",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    let sum = function(&generated, "weighted_sum");
    assert_eq!(sum["mutants_killed"], sum["mutants_shown"]);
    assert_eq!(generated["findings"].as_array().unwrap().len(), 1);
    let state = project.read("vali-tests/halo_test_state/AddSamples.Call1MadeUpArrays.state");
    assert!(state.contains("[ 40000x ~") && state.len() < 300, "{state}");

    // Open MPI has other constants for the order of a subarray.
    let other = Project::new(OPEN_MPI);
    other.sh(&format!("cp -r '{0}'/halo.c '{0}'/vali-tests .", project.path("").display()));
    other.sh(&format!("{BUILD}; ctest --test-dir tests"));
}

fn handles_in_containers_fit_another_mpi(recording: Toolchain, testing: Toolchain) {
    let project = Project::new(recording);
    copy(&project, &["requests.cpp"]);
    project.sh("vali-c++ -w -DOMPI_SKIP_MPICXX requests.cpp -o ring; vali run -n 2 --timeout 60 -- ./ring");
    project.sh("vali gen requests.cpp -n 2 --max-runs 2 --jobs 2");
    let text = project.read("vali-tests/requests_test.cpp");
    assert!(text.contains(r#""object.received", {{16}, {17}}"#) && !text.contains("requests[]"), "{text}");

    let other = Project::new(testing);
    other.sh(&format!("cp -r '{0}'/requests.cpp '{0}'/vali-tests .", project.path("").display()));
    other.sh(&format!("{BUILD}; ctest --test-dir tests --output-on-failure"));
}
test_cases!(handles_in_containers_fit_another_mpi { from_mpich(MPICH, OPEN_MPI), from_open_mpi(OPEN_MPI, MPICH) });

#[test]
fn a_test_runs_the_programs_own_set_up_and_other_defaults_reach_what_no_input_does() {
    let project = Project::new(MPICH);
    copy(&project, &["rod.h", "rod.c", "rod_main.c"]);
    project.write("decks/small rod.in", "cells 4\r\n");
    project.sh("vali-cc -O2 rod.c rod_main.c -o rod");
    project.sh("vali run -n 2 --timeout 60 -- ./rod 'decks/small rod.in'");
    let command = "vali gen rod.c --function advance --function damp --function swap_ends -n 2 --max-runs 1";
    let generated = summary(project.try_sh(&format!("{command} --jobs 2 --format json")), 1);
    for name in ["advance", "damp"] {
        assert_covered(function(&generated, name));
    }
    let text = project.read("vali-tests/rod_test.cpp");
    let set_up = "  start(&argc, &argv);\n  rod.cells = vali::untyped(malloc(MAX_CELLS * sizeof *rod.cells));\n  \
                  rod.filter = shifted;\n  offset = 100;\n  read_rod(argv[1], &rod);\n";
    // The cells start as 0, 1, 4 and 9 on rank 0, and 10 higher on rank 1.
    for expected in [
        set_up,
        r#"vali::write_file("small rod.in", deck_small_rod_in);"#,
        "auto result = advance(&rod, FACTOR);",
        r#""rod.cells[]", {{0.5, 2.5, 6.5}, {10.5, 12.5, 16.5}}"#,
        r#""result", {{100.5}, {110.5}}"#,
        "VALI_SYMBOL(shifted_in_rod_main);",
        "WithSchemeUPWIND",
        "`sources` as filled instead of empty",
        "WithDamps1LargestCut2",
        "FAILS until the potential-deadlock at rod.c:25 is fixed",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert_eq!(generated["findings"].as_array().unwrap().len(), 1);
    let state = project.read("vali-tests/rod_test_state/Advance.AfterSetUpOnTwoRanks.state");
    assert!(state.contains("global my_rank _") && !state.contains("argument"), "{state}");

    // The set-up keeps its macros, so it builds with another MPI, and it needs no deck on disk.
    let other = Project::new(OPEN_MPI);
    other.sh(&format!("cp -r '{0}'/rod*.[ch] '{0}'/vali-tests .", project.path("").display()));
    other.sh(&format!("{BUILD}; ctest --test-dir tests --output-on-failure"));
}
