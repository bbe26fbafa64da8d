//! OpenMP: lines, data flow and constructs, with any number of threads.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::*;

const TEAMS: &str = include_str!("../programs/teams.c");

/// The def-use pairs whose marks are for one variable, such as `sum-1 sum-read`.
fn pairs(elements: &[Value]) -> BTreeSet<String> {
    let is_marked = |pair: &String| {
        let (def, used) = pair.split_once(' ').unwrap();
        def.split('-').next() == used.split('-').next()
            && (used.ends_with("-read") || used.ends_with("-after"))
    };
    names(TEAMS, elements, &["def", "use"]).into_iter().filter(is_marked).collect()
}

/// The loads (`team`, `fewer`, `nested` and so on) that `elements` have for the construct with this mark.
fn loads(elements: &[Value], mark: &str) -> Vec<String> {
    let at_mark = elements.iter().filter(|element| name(TEAMS, &element["node"]) == mark);
    at_mark.map(|element| element["load"].as_str().unwrap().into()).collect()
}

#[test]
fn lines_and_data_flow_are_the_same_with_any_number_of_threads() {
    for (toolchain, driver) in
        [(MPICH, "vali-cc"), (OPEN_MPI, "vali-cc"), (MPICH, "vali-c++"), (OPEN_MPI, "vali-c++ -x c++")]
    {
        let project = Project::new(toolchain);
        project.write("teams.c", TEAMS);
        project.sh(&format!("{driver} -O2 -fopenmp teams.c -o teams"));
        for threads in [1, 2, 5] {
            let output =
                project.sh(&format!("rm -rf .vali; vali run --threads {threads} --timeout 60 -- ./teams 9"));
            assert_eq!(output.stdout, "45 18 6 16 8\n");
            assert_eq!(project.uncovered_lines(), marked(TEAMS, "never"), "{toolchain:?}");
            assert_eq!(project.json("report")["not_measured"], serde_json::json!([]));

            let mut expected = set([
                "sum-1 sum-read",
                "chosen-1 chosen-read",
                "mine-1 mine-read",
                "scratch-1 scratch-read",
                "scratch-0 scratch-after",
                "a-1 a-read",
                "x-1 x-read",
            ]);
            // Only a thread that skips the `single` block reads its private variable with the earlier def.
            if threads > 1 {
                expected.insert("mine-0 mine-read".into());
            }
            let found = pairs(&covered(&project.elements("report", "all-c-uses")));

            assert_eq!(found, expected, "{toolchain:?} {threads}");
        }
        let all = pairs(&project.elements("report", "all-c-uses"));
        assert!(
            all.contains("chosen-0 chosen-read")
                && !all.contains("scratch-0 scratch-read")
                && !all.contains("scratch-1 scratch-after")
        );
    }
}

#[test]
fn constructs_are_covered_by_teams_with_fewer_and_more_work_than_threads() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("teams", TEAMS, "-O1 -fopenmp");
        let run = |setting: &str, threads: u32, work: u32| {
            project.sh(&format!("{setting} vali run --threads {threads} --timeout 60 -- ./teams {work}"));
            covered(&project.elements("report", "all-omp-constructs"))
        };
        assert_eq!(run("", 1, 9), Vec::<Value>::new());
        let even = run("OMP_MAX_ACTIVE_LEVELS=1", 3, 3);
        for mark in [
            "static", "orphan", "sections", "region", "single", "barrier", "critical", "atomic", "task",
            "taskwait",
        ] {
            assert_eq!(loads(&even, mark), ["team"], "{mark}");
        }
        assert_eq!(loads(&even, "inner"), [""; 0]);
        let light = run("OMP_MAX_ACTIVE_LEVELS=1", 4, 3);
        for mark in ["static", "orphan", "sections"] {
            assert_eq!(loads(&light, mark), ["team", "fewer"], "{mark}");
        }
        let all = run("OMP_MAX_ACTIVE_LEVELS=2", 2, 3);
        assert_eq!(loads(&all, "inner"), ["team", "nested"]);
        assert_eq!(counts(&project.json("report"), "all-omp-constructs"), (41, 41));
        let schedules: BTreeSet<_> =
            all.iter().filter_map(|element| element["schedule"].as_str().map(String::from)).collect();
        assert_eq!(schedules, set(["static", "dynamic", "guided", "runtime", "static, 1"]));
    }
}

#[test]
fn every_directive_and_clause_is_in_the_model() {
    let project = Project::new(MPICH);
    project.build("teams", TEAMS, "-fopenmp");
    project.sh("./teams 1");
    let unit = project.recordings().units.into_values().next().unwrap();
    assert_eq!((&*unit.declaratives[0].directive.name, unit.declaratives.len()), ("threadprivate", 1));
    let constructs: Vec<_> = unit.functions.iter().flat_map(|function| &function.constructs).collect();
    assert_eq!(constructs.len() + 1, TEAMS.matches("#pragma omp").count() + TEAMS.matches("  EACH(").count());
    let clauses: Vec<_> = constructs[3].directive.clauses.iter().map(|clause| &*clause.name).collect();
    assert_eq!(clauses, ["collapse", "schedule", "default", "shared", "reduction"]);
}

#[test]
fn lines_and_messages_are_right_inside_constructs() {
    let source = include_str!("../programs/hybrid.c");
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("hybrid", source, "-O2 -fopenmp");
        // The diagonal without its second element is 0 + 4 - 6, and the first row is 0 + 1 + 2 - 3.
        assert_eq!(project.sh("vali run -n 2 --threads 3 --timeout 60 -- ./hybrid").stdout, "-2 3 2\n");
        assert_eq!(project.uncovered_lines(), marked(source, "never"), "{toolchain:?}");
        assert_eq!(
            names(source, &project.elements("report -n 2", "all-edges-s"), &["send", "recv"]),
            set(["send/0 receive/1"])
        );
        assert_eq!(counts(&project.json("report -n 2"), "all-edges-s"), (1, 1));
    }
}

#[test]
fn threads_and_tasks_may_call_mpi() {
    let source = include_str!("../programs/threads.c");
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("threads", source, "-O2 -fopenmp -pthread");
        assert_eq!(project.sh("vali run -n 2 --threads 3 --timeout 60 -- ./threads").stdout, "152\n");
        assert_eq!(
            project.json("report -n 2")["messages"],
            serde_json::json!({"paired": 101, "unpaired": 0})
        );
        let uses = covered(&project.elements("report -n 2 --context 2", "all-s-c-uses"));
        assert_eq!(
            names(source, &uses, &["send", "recv", "use"]),
            set(["pthread/0 each/1 add/1", "task/0 each/1 add/1", "task/0 one/1 print/1"])
        );
        let depths: BTreeSet<_> =
            uses.iter().map(|element| element["send"]["via"].as_array().map_or(0, Vec::len)).collect();
        assert_eq!(depths, [0, 1, 2].into());
    }
}

#[test]
fn a_target_region_is_left_out_and_the_rest_of_its_function_measured() {
    let source = "int main(void) {\n  int x = 1;\n#pragma omp target map(tofrom : x)\n  for (int i = 0; i < 3; i++) { if (i == 1) break; x--; }\n  if (x)\n    return 1;\n  return 0;\n}\n";
    let project = Project::new(MPICH);
    project.build("device", source, "-fopenmp");
    project.sh("vali run -- ./device");
    let report = project.json("report");
    assert_eq!((&report["not_measured"][0]["line"], counts(&report, "lines")), (&3.into(), (4, 5)));
}
