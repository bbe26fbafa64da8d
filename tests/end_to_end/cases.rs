//! What a case checks: output and written files with their masks, given files and variables, and `same_as`.

use crate::support::*;

const REPORTER: &str = include_str!("../programs/reporter.c");

#[test]
fn a_case_masks_the_machine_and_the_clock_and_checks_every_result() {
    let project = Project::new(MPICH);
    project.build("reporter", REPORTER, "");
    project.sh("vali gen -n 1 --max-runs 1 -- ./reporter");
    let case = project.sh("cat vali-tests/*.toml").stdout;
    let masked = "built [..]\n1 ranks on [..], home [..]\ntime = 1.50000e-02, sum = 66.0, wall = [..]\n";
    assert!(case.contains(masked) && case.contains("field-[..].txt"), "{case}");

    // CTest runs the case from a build folder, here for another user.
    project.sh(
        "mkdir home; cmake -S vali-tests -B build; HOME=$PWD/home ctest --test-dir build --no-tests=error",
    );
    let failure = |fault: u32| {
        let script = format!("vali-cc -DFAULT={fault} reporter.c -o faulty; vali test -- ./faulty");
        project.try_sh(&script).exits(1).stdout
    };
    assert!(failure(1).contains("but found \"time = 2.70000e-02"));
    assert!(
        failure(2).contains(".txt: expected \"6.66666667e-04\", but found \"0.00000000e+00\" at line 1500")
    );
}

#[test]
fn a_case_with_same_as_fails_while_a_result_depends_on_the_ranks() {
    let project = Project::new(MPICH);
    project.build("reporter", REPORTER, "");
    project.write("t/a.toml", "format = 2\nprogram = '../reporter'\nranks = 1\n[same_as]\nranks = 2\n");
    project.sh("vali test t; vali-cc -DFAULT=3 reporter.c -o reporter");
    let said = project.try_sh("vali test t").exits(1).stdout;
    assert!(
        said.contains("result-differs") && said.contains("sum = 66.0") && said.contains("sum = 72.0"),
        "{said}"
    );
    assert_eq!(project.json("report")["findings"][0]["kind"], "result-differs");
}
