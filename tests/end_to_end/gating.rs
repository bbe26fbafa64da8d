//! The gates with which CI fails a change: the coverage of its changed lines, and what it loses against a baseline.

use serde_json::json;

use crate::support::*;

const BEFORE: &str = "#include <stdlib.h>
static int sign(int value) {
  if (value < 0)
    return -1;
  return 1;
}
int main(int argc, char **argv) {
  int value = atoi(argv[1]);
  return sign(value) * value < 0;
}
";
const COMMIT: &str = "git -c user.name=test -c user.email=test@example.invalid commit -qam";

/// [`BEFORE`] with the new lines 9 and 10. No test runs line 10.
fn after() -> String {
    BEFORE.replace("  return sign", "  if (value == 7)\n    return 7;\n  return sign")
}

#[test]
fn only_lines_changed_since_the_branch_began_count() {
    let project = Project::new(MPICH);
    project.write("src é/sign.c", BEFORE);
    project.sh(&format!(
        "git init -qb main; git config diff.noprefix true; git add .; {COMMIT} first; git branch topic
        sed -i 's/return -1/return -2/' src*/sign.c; {COMMIT} later; git checkout -q topic"
    ));
    project.write("src é/sign.c", after());
    project.write("src é/new.c", "int unused(void) {\n  return 1;\n}\n");
    project.write("forgotten.c", "int x;\n");
    project.sh("vali-cc src*/*.c -o sign; vali run --timeout 60 -- ./sign 5");

    let report = project.json("report --changed-since main --criterion lines");
    let lines = report["criteria"]["lines"]["elements"].as_array().unwrap().iter();
    let lines = lines.map(|line| {
        format!("{}:{} {}", line["node"]["file"], line["node"]["line"], line["status"]).replace('"', "")
    });
    let expected = ["new.c:1 uncovered", "new.c:2 uncovered", "sign.c:9 covered", "sign.c:10 uncovered"];
    assert_eq!(Vec::from_iter(lines), expected.map(|line| format!("src é/{line}")));
    assert_eq!(
        (counts(&report, "branches"), &report["changes"]["not_measured"]),
        ((1, 2), &json!(["forgotten.c"]))
    );
    project.sh("cd src*; vali report --changed-since main --fail-under lines=25 --fail-under branches=50");
    let failed =
        project.try_sh("vali report --changed-since main --fail-under lines=26 --format markdown").exits(1);
    assert!(failed.stdout.contains("| `src é/sign.c` | 1/2 | 1/2 | 10 |"), "{}", failed.stdout);

    let unchanged = project.sh(&format!(
        "git add '*.c'; {COMMIT} done; vali report --changed-since HEAD --fail-under lines=100"
    ));
    assert!(unchanged.stderr.contains("lines has no elements"));
    assert!(
        project.try_sh("vali report --changed-since absent").exits(2).stderr.contains("no revision `absent`")
    );
}

#[test]
fn a_baseline_of_an_earlier_build_shows_what_was_lost_and_gained() {
    let project = Project::new(MPICH);
    project.build("sign", BEFORE, "");
    project.sh("vali run -- ./sign -5; vali run -- ./sign 5; mv .vali before");
    project.build("sign", &format!("\n\n{}", after()), "");
    project.sh("vali run --timeout 60 -- ./sign 5");

    // `sign` has only moved. `main` has changed, so its four covered lines are new.
    let report = project.json("report --baseline before --criterion lines");
    let baseline = &report["baseline"];
    let lines = &report["baseline"]["criteria"]["lines"];
    assert_eq!(
        [&lines["before"]["covered"], &lines["before"]["uncovered"], &lines["gained"], &lines["lost"]],
        [7, 0, 4, 1]
    );
    assert_eq!(baseline["lost"], json!(["line sign.c:6 has never run"]));
    let said = project.try_sh("vali report --baseline before --fail-on-regression").exits(1);
    assert!(said.stdout.contains("100.0% ->  77.7%  -22.2  4 gained, 1 lost"), "{}", said.stdout);
    project.sh("vali run -- ./sign -5; vali report --baseline before --fail-on-regression");

    // Without an argument, it crashes.
    project.try_sh("cp -r .vali sound; vali run --timeout 60 -- ./sign").exits(139);
    assert_eq!(project.json("report --baseline sound")["baseline"]["new_findings"][0]["kind"], "crash");
    project.try_sh("vali report --baseline sound --fail-on-regression").exits(1);
    project.sh("vali report --baseline . --fail-on-regression");
    let fixed = project.sh("VALI_DIR=sound vali report --baseline .vali --format markdown").stdout;
    assert!(fixed.contains("### Findings that are gone\n\n- **crash**"), "{fixed}");
}

#[test]
fn a_change_on_any_line_of_a_statement_counts() {
    let before = "#include <mpi.h>
#define TWICE(a, b) ((a) + (b))
int main(int argc, char **argv) {
  if (argc > 1) {
    MPI_Send(&argc, 1, MPI_INT, 1,
             7, MPI_COMM_WORLD);
    argc = TWICE(argc,
                 7);
    int list[] = {argc,
                  8,
                  9};
#pragma omp parallel \\
    num_threads(7)
    argv[0] = 0;
  }
  return 0;
}
";
    let project = Project::new(MPICH);
    project.write("main.c", before);
    project.sh(&format!("git init -q; git add main.c; {COMMIT} first"));
    project.build("main", &before.replace('7', "6").replace("                  8,\n", ""), "-fopenmp");
    project.sh("./main");
    let lines = project.elements("report --changed-since HEAD", "lines");
    assert_eq!(names(before, &lines, &["node"]), set(["5", "7", "9"]));
    let report = project.json("report --changed-since HEAD");
    assert_eq!([counts(&report, "all-nodes-s"), counts(&report, "all-omp-constructs")], [(0, 1); 2]);
}
