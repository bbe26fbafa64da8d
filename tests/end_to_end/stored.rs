//! Stores that each released format wrote still open whole. Never regenerate them: add a new one.

use crate::support::*;

/// It holds one run of examples/gcd.c with the input `3 6 2`.
#[test]
fn a_store_of_format_1_gives_the_figures_of_its_run() {
    let project = Project::new(MPICH);
    project.sh(&format!("cp -r '{}/tests/stores/format-1' .vali", env!("CARGO_MANIFEST_DIR")));
    let report = project.json("report -n 3");
    assert_eq!(
        (&report["runs"][0]["name"], &report["warnings"]),
        (&"second-round".into(), &serde_json::json!([]))
    );
    assert_eq!(counts(&report, "all-s-c-uses-loop"), (6, 64));
    assert_eq!(counts(&report, "all-events-r-loop"), (7, 8));
}

/// It holds two runs of tests/programs/traffic.c with two ranks: `halo 40`, and `noise 30 unreceived` with `VALI_MMAP=0`.
#[test]
fn a_store_with_traces_of_format_2_gives_the_figures_of_its_runs() {
    let project = Project::new(MPICH);
    project.sh(&format!("cp -r '{}/tests/stores/format-2' .vali", env!("CARGO_MANIFEST_DIR")));
    let report = project.json("report -n 2");
    assert_eq!(report["warnings"], serde_json::json!([]));
    assert_eq!(report["messages"], serde_json::json!({ "paired": 4 * 40 + 2 * 30, "unpaired": 0 }));
    assert_eq!(report["findings"][0]["kind"], "unreceived-message");
}
