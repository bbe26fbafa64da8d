//! Which elements are required, and which a run covers, on programs that can be worked out by hand.

use serde_json::Value;

use crate::support::*;

const FLOW: &str = include_str!("../programs/flow.c");
const HALO: &str = include_str!("../programs/halo.c");

#[test]
fn defs_reach_uses_as_the_rules_for_variables_say() {
    let project = Project::new(MPICH);
    project.build("flow", FLOW, "-O2");
    project.sh("vali run -- ./flow");
    let in_flow = |elements: Vec<Value>| {
        elements
            .into_iter()
            .filter(|element| (10..=26).contains(&element["use"]["line"].as_u64().unwrap()))
            .collect::<Vec<_>>()
    };
    let c_uses = in_flow(project.elements("report", "all-c-uses"));
    // `peek` takes a const pointer, so it defines nothing. `array[1] = 6` is in the node of its first use.
    let reached = set(["entry pa", "x0 use-x", "array fill", "pa use-pa", "fill result"]);
    assert_eq!(names(FLOW, &covered(&c_uses), &["def", "use"]), reached);
    assert_eq!(names(FLOW, &c_uses, &["def", "use"]), &reached | &set(["x1 use-x"]));

    let p_uses = in_flow(project.elements("report", "all-p-uses"));
    let outcomes = |status: &str| {
        let with_status = p_uses.iter().filter(|used| used["status"] == status);
        with_status
            .map(|used| format!("{} {}", name(FLOW, &used["def"]), used["outcome"].as_str().unwrap()))
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(outcomes("covered"), set(["entry false", "n true", "loop true", "loop false"]));
    assert_eq!(outcomes("uncovered"), set(["entry true"]));
    // `n` starts at 2, so the loop's first test of `n` can't be false.
    assert_eq!(outcomes("infeasible"), set(["n false"]));
}

#[test]
fn ranks_peers_and_tags_are_inferred_through_globals_flags_and_helpers() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("halo", HALO, "-O2");
        project.sh("vali run -n 3 --timeout 60 -- ./halo");
        let edges = project.elements("report -n 3", "all-edges-s");
        // Rank 1 enters `greet` in two ways. The two edges that join a send of one way to a receive of the other
        // are the only uncovered ones.
        assert_eq!((covered(&edges).len(), edges.len()), (8, 10));
        let expected = [
            "post/0 halo/1",
            "post/1 halo/2",
            "post/0 control/1",
            "post/0 control/2",
            "self/0 self/0",
            "self/1 self/1",
            "self/2 self/2",
        ];
        assert_eq!(names(HALO, &edges, &["send", "recv"]), set(expected));

        // A receive from MPI_PROC_NULL covers its node, but is not an event.
        let halo = |criterion| {
            names(HALO, &covered(&project.elements("report -n 3", criterion)), &["node"])
                .into_iter()
                .filter(|name| name.starts_with("halo"))
                .collect::<Vec<_>>()
        };
        assert_eq!(halo("all-nodes-r"), ["halo/0", "halo/1", "halo/2"]);
        assert_eq!(halo("all-events-r-loop"), ["halo/1#1", "halo/1#2", "halo/2#1", "halo/2#2"]);
        let uses = covered(&project.elements("report -n 3", "all-s-c-uses-loop"));
        assert_eq!(
            names(HALO, &uses, &["send", "use"]),
            set(["post/0#1 sum/1#1", "post/0#2 sum/1#2", "post/1#1 sum/2#1", "post/1#2 sum/2#2"])
        );
        // The buffer's def is at the wait and not at the `MPI_Irecv`, and it kills the def from before the loop.
        let mut pairs = project.elements("report", "all-c-uses");
        pairs.retain(|pair| pair["use"]["variable"] == "edge");
        assert_eq!(names(HALO, &pairs, &["def", "use"]), set(["wait sum"]));
    }
}

#[test]
fn a_message_reaches_only_the_uses_after_the_completion_of_its_request() {
    let source = include_str!("../programs/requests.c");
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("requests", source, "-O2");
        assert_eq!(project.sh("vali run -n 2 --timeout 60 -- ./requests").stdout, "1 2 3 4 4 1\n");
        let uses = covered(&project.elements("report", "all-s-c-uses"));
        assert_eq!(names(source, &uses, &["recv", "use"]), set(["second use-second", "first use-first"]));
        let pairs = names(source, &project.elements("report", "all-c-uses"), &["def", "use"]);
        assert!(
            pairs.contains("elsewhere use-elsewhere") && !pairs.contains("zero use-elsewhere"),
            "{pairs:?}"
        );

        // A persistent request counts at each start. A cancelled receive is posted, but defines nothing.
        let covered_names =
            |criterion| names(source, &covered(&project.elements("report", criterion)), &["node"]);
        assert_eq!(covered_names("all-events-r-loop"), set(["persistent#1", "persistent#2", "cancelled#1"]));
        assert_eq!(covered_names("all-defs-recv-loop"), set(["persistent#1", "persistent#2"]));
        assert_eq!(project.json("report")["warnings"], serde_json::json!([]));
    }
}

#[test]
fn a_calls_depth_counts_each_cycle_around_it_and_recursion_as_one_loop() {
    let project = Project::new(MPICH);
    project.build("halo", HALO, "");
    let sites = project.json("elem halo --loops")["sites"].clone();
    let depth = |site: &Value| {
        format!("{} {} {}", name(HALO, site), name(HALO, site["via"].get(0).unwrap_or(site)), site["d"])
    };
    let depths: Vec<_> = sites.as_array().unwrap().iter().map(depth).collect();
    for expected in ["post step 1", "post broadcast 1", "halo halo 1"] {
        assert!(depths.contains(&expected.into()), "{depths:?}");
    }
    assert!(
        depths.iter().all(|site| site
            .ends_with(if site.starts_with("control") || site.starts_with("self") { " 0" } else { " 1" })),
        "{depths:?}"
    );
}

#[test]
fn a_chain_from_an_indirect_call_is_added_when_seen_and_unread_messages_are_listed() {
    let project = Project::new(MPICH);
    project.build("halo", HALO, "");
    project.sh("vali run -n 3 --timeout 60 -- ./halo");
    let without_callers = |command| {
        project
            .elements(command, "all-nodes-s")
            .into_iter()
            .filter(|send| send["node"].get("via").is_none())
            .collect::<Vec<_>>()
    };
    assert_eq!(without_callers("elem halo -n 3").len(), 0);
    assert_eq!(names(HALO, &covered(&without_callers("report -n 3")), &["node"]), set(["self/1"]));
    let notes = project.json("report")["not_measured"].clone();
    assert_eq!(
        notes.as_array().unwrap().iter().map(|note| name(HALO, note)).collect::<Vec<_>>(),
        ["control", "self"]
    );
}

#[test]
fn the_folded_view_counts_every_run_and_a_view_by_rank_only_runs_of_its_size() {
    let project = Project::new(MPICH);
    project.build("halo", HALO, "");
    project.sh("vali run -n 2 --timeout 60 -- ./halo");
    let small = project.json("report");
    let three = project.json("report -n 3");
    assert_eq!(counts(&three, "lines").0, 0);
    assert!(three["warnings"][0].as_str().unwrap().contains("no run has 3 ranks"));
    project.sh("vali run -n 12 --timeout 60 -- ./halo");
    let large = project.json("report");
    for criterion in ["lines", "all-edges-s", "all-sync-events-loop"] {
        assert_eq!(counts(&small, criterion).1, counts(&large, criterion).1);
    }
    assert_eq!((counts(&small, "all-collectives"), counts(&large, "all-collectives")), ((2, 6), (4, 6)));
}

#[test]
fn ids_and_the_coverage_of_unchanged_functions_survive_an_edit() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    project.sh("echo 3 6 2 | vali run -n 3 --timeout 60 -- ./gcd");
    let ids = |criterion| {
        project
            .elements("elem gcd -n 3", criterion)
            .iter()
            .map(|element| element["id"].to_string())
            .collect::<Vec<_>>()
    };
    let before = ids("all-s-c-uses-loop");
    assert_eq!(std::collections::BTreeSet::from_iter(&before).len(), 64);
    project.build("gcd", &format!("\n\nint added(void) {{ return 1; }}\n{GCD}"), "");
    assert_eq!(ids("all-s-c-uses-loop"), before);

    project.build("gcd", GCD, "-DDEFECT");
    project.sh("echo 8 3 2 | vali run -n 3 --timeout 60 -- ./gcd");
    let events = names(GCD, &covered(&project.elements("report -n 3", "all-events-s-loop")), &["node"]);
    assert!(events.contains("answer/1#2") && !events.contains("send-a/0#2"), "{events:?}");
    assert!(project.sh("vali report").stderr.contains("earlier build"));
}
