//! After an edit and a new build, earlier runs still count for the functions that have not changed, and for no others.

use crate::support::*;

const HEADER: &str =
    "static inline int same(int x) {\n  return x;\n}\nstatic inline int twice(int x) {\n  return 2 * x;\n}\n";
const MAIN: &str = "#include \"lib.h\"\nint main(void) {\n  return twice(same(0));\n}\n";

/// [`HEADER`], moved down by two lines and with another body for `twice`.
fn edited() -> String {
    format!("/* Two new\n * lines. */\n{}", HEADER.replace("2 * x", "x + x"))
}

#[test]
fn a_changed_function_is_stale_as_soon_as_it_is_rebuilt() {
    let project = Project::new(MPICH);
    project.write("lib.h", HEADER);
    project.build("app", MAIN, "");
    project.sh("vali run -- ./app");
    project.write("lib.h", edited());
    let report = project.json("report");
    assert_eq!((counts(&report, "lines"), &report["stale"]), ((6, 6), &serde_json::json!([])));
    assert!(report["warnings"][0].as_str().unwrap().starts_with("lib.h was edited after the build"));

    project.sh("vali-cc app.c -o app");
    assert_eq!(project.uncovered_lines(), [6, 7].into());
    let report = project.json("report");
    assert_eq!(
        report["stale"],
        serde_json::json!([{"file": "lib.h", "line": 6, "function": "twice", "runs": [report["runs"][0]["id"]]}])
    );
    assert!(project.sh("vali report").stderr.contains("stale: `twice` changed after 1 run"));
    project.sh("./app");
    assert_eq!(counts(&project.json("report"), "lines"), (6, 6));
}

#[test]
fn a_program_that_was_not_rebuilt_is_not_mixed_with_one_that_was() {
    let project = Project::new(MPICH);
    project.write("lib.h", HEADER);
    project.build("old", MAIN, "");
    project.write("lib.h", edited());
    project.build("new", "#include \"lib.h\"\nint main(void) { return 0; }\n", "");
    project.sh("./new; ./old");
    let lines = project.elements("report", "lines");
    let in_header = lines.iter().filter(|line| line["node"]["file"] == "lib.h");
    let statuses: Vec<_> =
        in_header.map(|line| (line["node"]["line"].as_u64().unwrap(), line["status"] == "covered")).collect();
    assert_eq!(statuses, [(3, true), (4, true), (6, false), (7, false)]);
}
