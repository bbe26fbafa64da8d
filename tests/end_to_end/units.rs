//! Unit tests that are generated without a language model: `vali gen` on source files, `vali test` and `vali mutate`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

pub const BUILD: &str =
    "cmake -S vali-tests -B tests -DMPI_CXX_COMPILER=$MPICXX >/dev/null; cmake --build tests -j2 >/dev/null";
/// Each search ends by itself within this many runs. The option also lifts the limit on time.
const GEN: &str = "vali gen --max-runs 1000 --format json";

/// The JSON that a command has printed. It must have exited with `status`.
pub fn summary(done: Done, status: i32) -> Value {
    serde_json::from_str(&done.exits(status).stdout).unwrap()
}

pub fn function<'a>(summary: &'a Value, name: &str) -> &'a Value {
    summary["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap()
}

/// The values of one text field among the objects of `list`.
fn values_of<'a>(list: &'a Value, field: &str) -> BTreeSet<&'a str> {
    list.as_array().unwrap().iter().map(|object| object[field].as_str().unwrap()).collect()
}

#[track_caller]
pub fn assert_covered(function: &Value) {
    assert_eq!(function["uncovered"], json!([]), "{function}");
    assert!(function["coverage"]["lines"]["covered"].as_u64().unwrap() > 0, "{function}");
}

#[test]
fn the_papers_listings_give_tests_that_fail_on_the_bug_and_pass_on_the_fix() {
    let project = Project::new(MPICH);
    project.write("listings.cpp", include_str!("../programs/units/listings.cpp"));
    let summary = summary(project.try_sh(&format!("{GEN} listings.cpp -n 2")), 1);
    assert_eq!(values_of(&summary["findings"], "kind"), ["data-race", "potential-deadlock"].into());
    assert!(
        project
            .read("vali-tests/listings_test.cpp")
            .contains("// FAILS until the data-race at listings.cpp:25")
    );

    project.sh(BUILD);
    let ctest = "ctest --test-dir tests --output-on-failure";
    let report = project.try_sh(&format!("VALI_TEST_TIMEOUT=5 {ctest} -R ExchangeData")).exits(8).stdout;
    for expected in ["ExchangeData.EndsWithoutBuffering.n2 (Failed)", "is stuck in MPI_Send"] {
        assert!(report.contains(expected), "{expected} in {report}");
    }
    // An update is lost only while two threads run at the same moment, which a busy machine may not allow at once.
    let racing = format!("{ctest} -R ParallelSum.AgreesAcrossThreadCounts --repeat until-fail:500");
    let report = project.try_sh(&racing).exits(8).stdout;
    assert!(report.contains("ParallelSum.AgreesAcrossThreadCounts (Failed)"), "{report}");
    let findings = project.json("report")["findings"].clone();
    assert_eq!(values_of(&findings, "kind"), ["data-race", "potential-deadlock"].into());
    project.sh("sed -i '1i #define FIXED' listings.cpp");
    project.sh(&format!("cmake --build tests -j2 >/dev/null; {ctest}"));
}

#[test]
fn a_c_project_gets_tests_that_build_without_vali_and_keep_the_users_edits() {
    let project = Project::new(OPEN_MPI);
    let source = [
        b"\xef\xbb\xbf/* caf\xe9 */\r\n",
        include_str!("../programs/units/tally.c").replace('\n', "\r\n").as_bytes(),
    ]
    .concat();
    project.write("src/tally.c", &source);
    project.write("my include/weight.h", "int weight(int class);\n");
    project
        .write("lib/weight.c", "#include \"weight.h\"\nint weight(int class) { return FACTOR * class; }\n");
    let entry = |file: &str| json!({ "directory": project.path(""), "file": file, "arguments": ["cc", "-Imy include", "-DFACTOR=7", "-DDOUBLE", "-c", file] });
    project.write(
        "build/compile_commands.json",
        json!([entry("src/tally.c"), entry("lib/weight.c")]).to_string(),
    );

    let first = summary(project.try_sh(&format!("{GEN} src/tally.c -p build -n 3")), 0);
    assert_covered(function(&first, "lifted"));
    assert_covered(function(&first, "tally"));
    assert_eq!(
        function(&first, "tally")["tests"][0]["oracles"],
        json!(["recorded-values", "schedule-agreement", "termination"])
    );
    assert!(function(&first, "has_entries")["skipped"].as_str().unwrap().contains("its parameter"));
    assert!(function(&first, "clean")["skipped"].as_str().unwrap().contains("`remove`"));
    let text = project.read("vali-tests/tally_test.cpp");
    assert!(
        text.contains("free_row(result);") && !text.contains("->spare") && !text.contains("checksum"),
        "{text}"
    );
    let lists = project.read("vali-tests/CMakeLists.txt");
    assert!(lists.contains("../lib/weight.c") && !lists.contains("tést"), "{lists}");

    // The user edits the tests and a recipe.
    let users_test = "\nTEST(Mine, FailsOnTheLastRank) {\n  ON_RANKS(2);\n  ASSERT_EQ(vali::rank(), 0);\n}\n";
    let edited = project.read("vali-tests/tally_test.cpp") + users_test;
    project.write("vali-tests/tally_test.cpp", &edited);
    let mut recipes: Value =
        serde_json::from_str(&project.read("vali-tests/tally_test.recipes.json")).unwrap();
    recipes["recipes"].as_array_mut().unwrap().truncate(1);
    let recipe = &mut recipes["recipes"][0];
    recipe["test_id"] = "Lifted.Hundred".into();
    recipe["targets"] = json!([]);
    recipe["conditions"]["inputs"] = json!({ "value": 100, "context.new_": 5, "context.floor": "1 + 1" });
    project.write("mine.json", format!("\u{feff}{recipes:#}").replace('\n', "\r\n"));
    project.sh("vali gen src/tally.c -p build --recipe mine.json --max-runs 1000");
    assert!(project.read("vali-tests/tally_test_2.cpp").contains("EXPECT_EQ(result, 705);"));
    assert_eq!(project.read("vali-tests/tally_test.cpp"), edited);

    project.sh(&format!("mkdir moved; cp -r src lib 'my include' vali-tests moved; cd moved; {BUILD}; ctest --test-dir tests -E Mine"));
    let report = project.try_sh("ctest --test-dir moved/tests -R Mine --output-on-failure").exits(8).stdout;
    assert!(report.contains("Failure on rank 1") && !report.contains("did not end"), "{report}");

    let done = project.sh("vali mutate vali-tests/tally_test.cpp --held-out --format json");
    assert!(done.stderr.contains("Mine.FailsOnTheLastRank fails on the original"), "{}", done.stderr);
    let score = summary(done, 0);
    for mutant in score["mutants"].as_array().unwrap() {
        assert_eq!(mutant["is_held_out"], true, "{mutant}");
        assert!(mutant["function"] != "tally" || mutant["fate"] == "killed", "{mutant}");
    }
    assert_eq!(std::fs::read(project.path("src/tally.c")).unwrap(), source);

    project.sh("sed -i 's/FACTOR/2/' lib/weight.c");
    let report = project.try_sh("vali test vali-tests/tally_test_2.cpp").exits(1).stdout;
    assert!(report.contains("FAILED  tally_test_2.Lifted.Hundred") && report.contains("205"), "{report}");
}

#[test]
fn a_message_race_is_a_finding_but_exchanges_that_need_the_right_peers_are_not() {
    let project = Project::new(MPICH);
    project.write("faults.c", include_str!("../programs/units/faults.c"));
    let summary = summary(project.try_sh(&format!("{GEN} faults.c -n 2..3")), 1);
    assert_eq!(values_of(&summary["findings"], "kind"), ["message-race"].into());
    assert!(
        values_of(&function(&summary, "latest")["tests"], "name")
            .contains("Latest.AgreesAcrossArrivalOrders")
    );
    // If the test that is meant to show the race had passed, the critic would have listed it for review.
    assert_eq!(summary["reviews"], json!([]));
    assert_covered(function(&summary, "handshake"));
}

#[test]
fn a_template_is_tested_with_each_type_of_number() {
    let project = Project::new(MPICH);
    project.write("scale.hpp", include_str!("../programs/units/scale.hpp"));
    let summary = summary(project.try_sh(&format!("{GEN} scale.hpp")), 0);
    assert_covered(function(&summary, "scaled_sum"));
    let text = project.read("vali-tests/scale_test.cpp");
    for wanted in [
        "scaled_sum<float>(",
        "scaled_sum<double>(",
        "scaled_sum<std::complex<double>>(",
        "std::invalid_argument);",
    ] {
        assert!(text.contains(wanted), "{wanted} in {text}");
    }
    assert!(project.sh("vali gen scale.hpp").stdout.contains("Left 1 function with tests already"));
}

#[test]
fn made_up_arguments_reach_deep_arrays_sample_files_and_counts_and_leave_globals_as_they_were() {
    let project = Project::new(MPICH);
    project.write("kernels.cpp", include_str!("../programs/units/surroundings.cpp"));
    project.write("small.deck", "gamma 1.5\n");
    project.write("private.txt", "password hunter2\n");
    let summary =
        summary(project.try_sh("vali gen kernels.cpp -n 2 --max-runs 12 --jobs 2 --format json"), 0);
    for name in ["smooth", "pressure", "collect"] {
        assert_eq!(function(&summary, name)["tests"][0]["assertion_correctness"], 2, "{summary}");
    }
    let text = project.read("vali-tests/kernels_test.cpp");
    assert!(text.contains(r#"vali::file_holding("gamma 1.5\n")"#) && !text.contains("hunter2"), "{text}");
    let shuffled = "timeout 60 mpiexec.mpich -n 2 tests/kernels_test --gtest_shuffle --gtest_random_seed=1 --gtest_repeat=5";
    project.sh(&format!("{BUILD}; {shuffled}"));
    project.sh("sed -i 's|/ 3.0|/ 2.0|' kernels.cpp; cmake --build tests");
    project.try_sh("ctest --test-dir tests -R Smooth").exits(8);
}

#[test]
fn a_fragment_is_tested_through_its_header_and_weak_tests_are_improved_on() {
    let project = Project::new(MPICH);
    project.write("lib.hpp", "#define LIB_INLINE inline\nnamespace lib {\n#include \"parts/rows.ipp\"\n}\n");
    project.write(
        "parts/rows.ipp",
        "template <class V, class I = long> struct Rows { int count; I *start; V *value; Rows() : count(0) {} };
        template <class V, class I> LIB_INLINE void scale(Rows<V, I> &rows, V by) {
          for (int i = 0; i < rows.count; ++i)
            for (I j = rows.start[i]; j < rows.start[i + 1]; ++j) rows.value[j] = rows.value[j] * by + i;
        }",
    );
    let generate = "vali gen parts/rows.ipp --max-runs 5 --jobs 2 --format json";
    assert_covered(function(&summary(project.try_sh(generate), 0), "lib::scale"));
    let text = project.read("vali-tests/rows_test.cpp");
    assert!(text.contains("#include \"../lib.hpp\"") && text.contains("lib::scale<double, long>"), "{text}");
    assert_eq!(summary(project.try_sh(generate), 0)["files"], json!([]));

    // The manifest now says that the tests cover a line and kill nothing.
    let mut manifest: Value = serde_json::from_str(&project.read("vali-tests/vali-units.json")).unwrap();
    let program = &mut manifest["programs"][0];
    let keys = program["functions"].as_array().unwrap().iter().map(|key| key.as_str().unwrap());
    let key = keys.clone().find(|key| key.contains("scale")).unwrap().to_owned();
    program["weak"] = json!({ key: { "killed": [], "covered": ["0"] } });
    project.write("vali-tests/vali-units.json", manifest.to_string());
    assert_eq!(summary(project.try_sh(generate), 0)["files"], json!(["vali-tests/rows_test_2.cpp"]));
}

#[test]
fn bad_requests_for_unit_tests_are_refused_with_their_cause() {
    let project = Project::new(MPICH);
    project.write("a.c", "int twice(int n) { return 2 * n; }\n");
    project.write("broken.c", "int twice(int n) { return 2 * ; }\n");
    project.write("new.json", r#"{ "format": 2, "recipes": [] }"#);
    project.write(
        "typo.json",
        r#"{ "format": 1, "recipes": [{ "function": "twice", "conditions": { "ranks": 2 } }] }"#,
    );
    project.write("later/vali-units.json", r#"{ "format": 9 }"#);
    for (command, cause) in [
        ("gen missing.c", "cannot find the source file missing.c"),
        ("gen broken.c", "broken.c"),
        ("gen a.c --function thrice", "no function `thrice`"),
        ("gen a.c -p nowhere", "CMAKE_EXPORT_COMPILE_COMMANDS"),
        ("gen a.c --recipe new.json", "format 2"),
        ("gen a.c --recipe typo.json", "unknown field `ranks`"),
        ("gen a.c --out later", "format 9"),
        ("gen a.c --out a.c", "not a folder"),
        ("gen a.c --rounds 6", "1..=5"),
        ("gen --function twice -- ./a", "need source files"),
        ("mutate", "no unit tests in vali-tests"),
    ] {
        let done = project.try_sh(&format!("vali {command}")).exits(2);
        assert!(done.stderr.contains(cause), "{command}: {}", done.stderr);
    }
    assert!(!project.path("vali-tests").exists());
}

#[test]
fn a_loop_that_fast_math_leaves_without_probes_counts_and_an_exit_that_kills_nothing_is_no_test() {
    let project = Project::new(MPICH);
    project.write(
        "norm.c",
        "#include <stdlib.h>
         float norm(const float *values, int count) {
           float sum = 0;
           for (int i = 0; i < count; i++)
             sum += values[i] * values[i];
           return sum;
         }
         int refused(void) { exit(1); }
         void give_up(int *counts) {
           int step = refused();
           counts[0] = step * 2 + 1;
           counts[1] = step * 3 - 4;
           counts[2] = step * 5 + step / 7;
         }\n",
    );
    let generated = summary(
        project.try_sh(
            "vali gen norm.c --function norm --function give_up --max-runs 6 --format json -- -Ofast",
        ),
        0,
    );
    assert_covered(function(&generated, "norm"));
    assert_eq!(function(&generated, "give_up")["tests"], json!([]));
}

#[test]
fn tests_get_mpi_where_only_a_dependencys_header_needs_it() {
    let project = Project::new(MPICH);
    project.write("limit.c", "#include <mpi.h>\nint limit(void) { return 7; }\n");
    project.write("clamp.c", "int limit(void);\nint clamp(int x) { return x > limit() ? limit() : x; }\n");
    project.sh("vali gen clamp.c --max-runs 4");
    let cmake = project.read("vali-tests/CMakeLists.txt");
    assert!(cmake.contains("../limit.c") && cmake.contains("vali_test(clamp_test MPI "), "{cmake}");
}
