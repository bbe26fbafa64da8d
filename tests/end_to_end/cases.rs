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

#[test]
fn a_program_that_lists_its_environment_leaves_none_of_it_in_a_case() {
    let project = Project::new(MPICH);
    let source = r#"#include <mpi.h>
#include <stdio.h>
#include <string.h>
extern char **environ;
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  FILE *log = fopen("log.txt", "w");
  int is_known = 0;
  for (char **entry = environ; *entry; entry++) {
    printf("%s\n", *entry);
    fprintf(log, "  %s\n", *entry);
    if (argc > 1 && !strncmp(*entry, "SITE_", 5) && !strcmp(*entry, argv[1])) is_known = 1;
  }
  printf("sum = %d, known = %d\n", 66 + FAULT, is_known);
  return MPI_Finalize();
}
"#;
    project.build("lister", source, "-DFAULT=0");
    project.sh("SITE_TOKEN=open-sesame vali gen -n 1 --max-runs 12 -- ./lister word");
    let cases = project.sh("cat vali-tests/*").stdout;
    assert!(cases.contains("[...]\nsum = 66, known = 0") && !cases.contains("sesame"), "{cases}");
    project.sh("another=1 vali test; vali-cc -DFAULT=1 lister.c -o faulty");
    project.try_sh("vali test -- ./faulty").exits(1);
}
