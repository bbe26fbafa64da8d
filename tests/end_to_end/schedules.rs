//! `vali explore` and `vali replay`.

use std::collections::BTreeSet;

use crate::support::*;

pub const ORDERS: &str = include_str!("../programs/orders.c");

/// The senders of rank 0's receives, for each recorded run.
pub fn orders(project: &Project) -> Vec<String> {
    let order = |run: &vali_eval::Run| {
        let taken = run.job().unwrap().traces[0]
            .operations
            .iter()
            .filter(|own| own.receive().is_some_and(|receive| !receive.peeks));
        taken.map(|operation| format!("{:?}", operation.arrival().unwrap().source)).collect()
    };
    project.recordings().runs.iter().map(order).collect()
}

#[test]
fn explore_runs_each_order_once() {
    let sizes =
        [(MPICH, "recv", 1, 1), (MPICH, "recv", 2, 2), (OPEN_MPI, "recv", 3, 6), (MPICH, "recv", 4, 24)];
    let forms =
        [(MPICH, "irecv", 3, 6), (OPEN_MPI, "probe", 3, 6), (MPICH, "poll", 3, 6), (MPICH, "relay", 2, 1)];
    for (toolchain, form, workers, count) in sizes.into_iter().chain(forms) {
        let project = Project::new(toolchain);
        project.build("orders", ORDERS, "");
        let said = project
            .sh(&format!("vali explore -n {} --timeout 60 -- ./orders {form} none", workers + 1))
            .stdout;
        assert!(said.contains("was exhaustive") && said.ends_with("No findings.\n"), "{form}: {said}");
        let orders = orders(&project);
        assert_eq!(
            (orders.len(), BTreeSet::from_iter(&orders).len()),
            (count, count),
            "{form} with {workers} workers"
        );
    }
}

#[test]
fn explore_says_when_it_stops_early_and_goes_for_uncovered_elements_first() {
    let project = Project::new(MPICH);
    project.build("orders", ORDERS, "");
    let said = project.sh("vali explore -n 5 --max-runs 7 --timeout 60 -- ./orders recv none").stdout;
    assert!(said.starts_with("Ran 7 schedules") && said.contains("not exhaustive"), "{said}");
    let events = project.elements("report -n 5", "all-sync-events-loop");
    assert_eq!(covered(&events).iter().filter(|event| event["recv"]["rank"] == 0).count(), 8);
}

#[test]
fn a_failing_order_replays_every_time() {
    let project = Project::new(MPICH);
    project.build("orders", ORDERS, "");
    let said = project.try_sh("vali explore -n 4 --timeout 60 -- ./orders recv 312").exits(1).stdout;
    assert!(said.contains("of which 1 did not exit with 0") && said.contains(": message-race: "), "{said}");
    let report = project.json("report");
    let failing = report["runs"].as_array().unwrap().iter().find(|run| run["exit"] == 3).unwrap();
    assert_eq!(report["findings"][0]["run"], failing["id"]);
    for _ in 0..50 {
        let done = project.try_sh(&format!("vali replay {} --timeout 60", failing["id"])).exits(3);
        assert!(done.stderr.contains("the same MPI choices"), "{}", done.stderr);
    }
}

#[test]
fn replay_repeats_the_outcomes_of_waits_and_polls() {
    for (toolchain, form) in [(MPICH, "any"), (OPEN_MPI, "any"), (MPICH, "poll"), (OPEN_MPI, "poll")] {
        let project = Project::new(toolchain);
        project.build("orders", ORDERS, "");
        let first = project.sh(&format!("vali run -n 5 --timeout 60 --name first -- ./orders {form}")).stdout;
        for _ in 0..3 {
            assert_eq!(
                project.sh("mkdir -p elsewhere; cd elsewhere; vali replay first --timeout 60").stdout,
                first
            );
        }
    }
}

#[test]
fn replay_gives_the_same_input_and_says_when_the_program_diverges() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    project.build("orders", ORDERS, "");
    project.sh("echo 12 18 30 | vali run -n 3 --timeout 60 --name piped -- ./gcd");
    assert_eq!(project.sh("vali replay piped --timeout 60").stdout, "6\n");
    assert!(project.try_sh("vali replay missing").exits(2).stderr.contains("there is no run `missing`"));

    project.sh("vali explore -n 3 --timeout 60 -- ./orders recv none");
    for run in project.recordings().runs {
        let done = project.try_sh(&format!("vali replay {} --timeout 60 -- ./orders relay", run.id));
        assert!(
            done.stderr.contains("the program diverged") && !done.stderr.contains("deadlock"),
            "{}",
            done.stderr
        );
    }
}
