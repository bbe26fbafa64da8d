//! `vali explore`, which runs each way that wildcard receives can match, and `vali replay`, which repeats one.

use std::collections::BTreeSet;

use crate::support::*;

pub const ORDERS: &str = include_str!("../programs/orders.c");

/// For each recorded run, the senders of the messages that rank 0 received, in order.
pub fn orders(project: &Project) -> Vec<String> {
    let order = |run: &vali_eval::Run| {
        let operations = run.main_job().unwrap().traces[0].operations.iter();
        let receives =
            operations.filter(|operation| operation.receive().is_some_and(|receive| !receive.peeks));
        receives.map(|operation| format!("{:?}", operation.arrival().unwrap().source)).collect()
    };
    project.recordings().runs.iter().map(order).collect()
}

#[test]
fn explore_runs_each_order_once() {
    // Each case has the form of rank 0's receives, the number of workers, and the number of possible orders.
    let with_mpich =
        [("recv", 1, 1), ("recv", 2, 2), ("recv", 4, 24), ("irecv", 3, 6), ("poll", 3, 6), ("relay", 2, 1)];
    let with_open_mpi = [("recv", 3, 6), ("probe", 3, 6)];
    for (toolchain, cases) in [(MPICH, &with_mpich[..]), (OPEN_MPI, &with_open_mpi)] {
        let project = Project::new(toolchain);
        project.build("orders", ORDERS, "");
        for &(form, workers, count) in cases {
            let explore = format!("vali explore -n {} --timeout 60 -- ./orders {form} none", workers + 1);
            let said = project.sh(&format!("rm -rf .vali; {explore}")).stdout;
            assert!(said.contains("was exhaustive") && said.ends_with("No findings.\n"), "{form}: {said}");
            let orders = orders(&project);
            let distinct = BTreeSet::from_iter(&orders);
            assert_eq!((orders.len(), distinct.len()), (count, count), "{form} with {workers} workers");
        }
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
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("orders", ORDERS, "");
        for form in ["any", "poll"] {
            let first =
                project.sh(&format!("vali run -n 5 --timeout 60 --name {form} -- ./orders {form}")).stdout;
            let replay = format!("mkdir -p elsewhere; cd elsewhere; vali replay {form} --timeout 60");
            for _ in 0..3 {
                assert_eq!(project.sh(&replay).stdout, first);
            }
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

/// Rank 1 adds up two messages, in either order. Rank 0 then fails unless its two come in the order of their senders.
const TWO_PHASES: &str = r#"#include <mpi.h>
#define TAKE(into, tag) MPI_Recv(&into, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
int main(void) {
  int rank, a = 0, b = 0, failed = 0;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank != 1) MPI_Send(&rank, 1, MPI_INT, 1, 1, MPI_COMM_WORLD);
  if (rank == 1) TAKE(a, 1);
  if (rank == 1) TAKE(b, 1);
  if (rank == 1) failed = a + b != 2;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) MPI_Send(&rank, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
  if (rank == 0) TAKE(a, 2); /* @race */
  if (rank == 0) TAKE(b, 2);
  if (rank == 0) failed = a > b;
  MPI_Finalize();
  return failed;
}
"#;

#[test]
fn a_race_is_blamed_on_the_wildcard_that_decides_it() {
    let project = Project::new(MPICH);
    project.build("phases", TWO_PHASES, "");
    // The two schedules of this case differ at every wildcard.
    let case = "format = 1\nprogram = 'phases'\nranks = 3\n[schedule]\n0 = '1 2'\n1 = '0 2'\n[other_schedule]\n0 = '2 1'\n1 = '2 0'\n";
    project.write("both.toml", case);
    for command in ["vali test both.toml", "vali explore -n 3 --timeout 60 -- ./phases"] {
        project.try_sh(&format!("rm -rf .vali; {command}")).exits(1);
        let report = project.json("report");
        let lines = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| finding["sites"][0]["line"].as_u64().unwrap());
        assert_eq!(BTreeSet::from_iter(lines), marked(TWO_PHASES, "race"), "{command}");
    }
}

#[test]
fn explore_is_not_exhaustive_where_it_cannot_force_the_outcome_of_a_wait_or_a_probe() {
    let project = Project::new(MPICH);
    project.build("orders", ORDERS, "");
    let peeks_once = "#include <mpi.h>\nint main(void) {\n  int found;\n  MPI_Init(0, 0);\n  MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);\n  return MPI_Finalize();\n}\n";
    project.build("peek", peeks_once, "");
    for program in ["./orders any none", "./peek"] {
        let said = project.sh(&format!("vali explore -n 2 --timeout 60 -- {program}")).stdout;
        assert!(said.contains("not exhaustive: the outcomes of tests"), "{said}");
    }
}

#[test]
fn explore_fails_on_a_program_that_passes_under_no_schedule() {
    let project = Project::new(MPICH);
    let source = "#include <mpi.h>\n#include <stdio.h>\nint main(void) {\n  MPI_Init(0, 0);\n  fputs(\"no mesh\\n\", stderr);\n  MPI_Finalize();\n  return 3;\n}\n";
    project.build("refuses", source, "");
    let done = project.try_sh("vali explore -n 2 --timeout 60 -- ./refuses").exits(2);
    assert!(done.stdout.is_empty() && done.stderr.contains("exits with status 3: no mesh"), "{done:?}");
}
