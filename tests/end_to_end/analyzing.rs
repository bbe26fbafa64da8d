//! The `vali analyze` command. The tests of the `analyze` crate hold each bug pattern to its examples.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{MPICH, OPEN_MPI, Project, TWO_TOOLCHAINS, marked};

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn analyze(project: &Project, arguments: &str) -> Value {
    serde_json::from_str(&project.sh(&format!("vali analyze --format json --no-tidy {arguments}")).stdout)
        .unwrap()
}

/// The line and the pattern of each testing area whose severity makes it a likely bug.
fn bugs(analysis: &Value) -> Vec<(u64, &str)> {
    let likely = list(&analysis["testing_areas"]).iter().filter(|area| area["severity"] != "low");
    likely.map(|area| (area["line"].as_u64().unwrap(), area["pattern"].as_str().unwrap())).collect()
}

#[test]
fn the_graph_covers_every_topic_and_exports_a_triplet_for_each_construct() {
    let project = Project::new(MPICH);
    let graph: Value = serde_json::from_str(&project.sh("vali analyze --export graph").stdout).unwrap();
    let patterns = list(&graph["patterns"]);
    assert!(
        patterns.len() >= 40 && patterns.iter().all(|pattern| pattern["standard"]["versions"].is_string())
    );
    let topics: BTreeSet<_> = patterns.iter().map(|pattern| pattern["topic"].as_str().unwrap()).collect();
    let wanted = "mpi-point-to-point mpi-nonblocking mpi-collectives mpi-environment omp-parallel-regions \
                  omp-work-sharing omp-synchronization omp-data-sharing omp-tasks";
    assert!(topics.is_superset(&wanted.split(' ').collect()), "{topics:?}");

    let lines = project.sh("vali analyze --export triplets").stdout;
    let triplets: Vec<_> = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert_eq!(
        triplets.len(),
        patterns.iter().map(|pattern| list(&pattern["constructs"]).len()).sum::<usize>()
    );
    let barrier = triplets
        .iter()
        .find(|triplet| triplet["bug_pattern"]["id"] == "omp-barrier-for-some-threads")
        .unwrap();
    assert_eq!((&barrier["format"], &barrier["construct"]), (&json!(1), &json!("omp barrier")));
    assert!(barrier["test_strategy"].as_str().unwrap().contains("threads"));
}

#[test]
fn the_listings_of_hpc_agent_tester_have_areas_for_their_bugs() {
    let project = Project::new(OPEN_MPI);
    project.write(
        "listings.cpp",
        "#include <mpi.h>
        void exchange_data(int rank, int partner_rank) {
            int send_buf = rank;
            int recv_buf = -1;
            MPI_Send(&send_buf, 1, MPI_INT, partner_rank, 0, MPI_COMM_WORLD);
            MPI_Recv(&recv_buf, 1, MPI_INT, partner_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        double parallel_sum(double* data, int size) {
            double total = 0.0;
            #pragma omp parallel for
            for (int i = 0; i < size; ++i) {
                total += data[i];
            }
            return total;
        }",
    );
    let analysis = analyze(&project, "listings.cpp");
    let fields = |area: &Value| {
        json!([area["function"], area["line"], area["bug"], area["severity"], area["subject"]])
    };
    assert_eq!(
        list(&analysis["testing_areas"]).iter().map(fields).collect::<Vec<_>>(),
        [
            json!(["exchange_data", 5, "potential-deadlock", "high", null]),
            json!(["parallel_sum", 12, "data-race", "high", "total"])
        ]
    );
}

#[test]
fn only_the_marked_lines_among_look_alikes_are_likely_bugs() {
    let source = include_str!("../programs/lookalikes.c");
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("lookalikes.c", source);
        let analysis = analyze(&project, "lookalikes.c");
        let lines: BTreeSet<_> = bugs(&analysis).into_iter().map(|(line, _)| line).collect();
        assert_eq!(lines, marked(source, "bug"), "{:?}", bugs(&analysis));
    }
}

const HYBRID: &str = "#include <mpi.h>
double scale = 2;
double norm(const double *x, int n, MPI_Comm comm) {
    int rank, i;
    double sum = 0, all;
    MPI_Comm_rank(comm, &rank);
    #pragma omp parallel for reduction(+:sum) schedule(static, CHUNK)
    for (i = 0; i < n; i++)
        sum += scale * x[i];
    if (rank > 0)
        MPI_Reduce(&sum, &all, 1, MPI_DOUBLE, MPI_MAX, 0, comm);
    return all;
}
";

#[test]
fn a_function_is_described_as_its_build_compiles_it() {
    let project = Project::new(MPICH);
    let text = HYBRID.replace("= 2;", "= 2; /* \u{1} */").replace('\n', "\r\n");
    let latin = text.bytes().map(|byte| if byte == 1 { 0xe9 } else { byte });
    project.write("src é/norm.c", "\u{feff}".bytes().chain(latin).collect::<Vec<_>>());
    let command = json!([{ "directory": project.path("out"), "file": "../src é/norm.c",
        "command": "cc -fopenmp -DCHUNK=8 -c '../src é/norm.c' -o norm.o" }]);
    project.write("out/compile_commands.json", command.to_string());
    let analysis = analyze(&project, "'src é/norm.c' -p out");
    let function = &analysis["functions"][0];
    assert_eq!((&analysis["format"], &function["file"]), (&json!(1), &json!("src é/norm.c")));
    assert_eq!(function["signature"], "double norm(const double *x, int n, MPI_Comm comm)");

    let reduce = &function["mpi_calls"][1];
    assert_eq!(
        json!([reduce["name"], reduce["line"], reduce["rank_condition"]]),
        json!(["MPI_Reduce", 11, 10])
    );
    assert_eq!(
        reduce["arguments"][4],
        json!({ "text": "MPI_MAX", "role": "operation", "depends_on_rank": false })
    );
    let directive = &function["directives"][0];
    assert_eq!(directive["clauses"][1]["argument"].as_str().unwrap().replace(' ', ""), "static,8");
    let sharing = list(&directive["variables"])
        .iter()
        .map(|variable| json!([variable["name"], variable["sharing"], variable["basis"]]));
    assert_eq!(
        Value::from_iter(sharing),
        json!([
            ["i", "private", "predetermined"],
            ["n", "shared", "implicit"],
            ["scale", "shared", "implicit"],
            ["sum", "reduction", "explicit"],
            ["x", "shared", "implicit"]
        ])
    );
    let control = list(&function["control_flow"])
        .iter()
        .map(|statement| json!([statement["kind"], statement["condition"], statement["depends_on_rank"]]));
    assert_eq!(
        Value::from_iter(control),
        json!([["loop", "i < n", false], ["if", "rank > 0", true], ["return", null, false]])
    );
    let sum = list(&function["data_flow"]).iter().find(|variable| variable["variable"] == "sum").unwrap();
    assert_eq!(json!([sum["defs"], sum["uses"], sum["sent"]]), json!([[5, 9], [9, 11], [11]]));

    let text = project.sh("vali analyze 'src é/norm.c' -p out --no-tidy --severity high").stdout;
    assert!(text.contains("src é/norm.c:11: high: deadlock: MPI_Reduce: "), "{text}");
    assert!(text.ends_with("1 testing area: 1 high, 0 medium, 0 low\n"), "{text}");
    let gated =
        project.try_sh("vali analyze 'src é/norm.c' -p out --no-tidy --format sarif --fail-on high").exits(1);
    let log: Value = serde_json::from_str(&gated.stdout).unwrap();
    let result = list(&log["runs"][0]["results"]).iter().find(|result| result["level"] == "error").unwrap();
    assert_eq!(result["ruleId"], "mpi-collective-under-rank-condition");
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({ "artifactLocation": { "uri": "src%20%C3%A9/norm.c" }, "region": { "startLine": 11 } })
    );
}

#[test]
fn the_results_of_clang_tidy_are_included_and_its_failure_is_a_warning() {
    let project = Project::new(MPICH);
    project.write(
        "a.c",
        "#include <mpi.h>\nint f(void) {\n    int zero = ZERO;\n    return MPI_VERSION / zero;\n}\n",
    );
    let run = |setting: &str| -> Value {
        serde_json::from_str(
            &project.sh(&format!("{setting} vali analyze a.c --format json -- -DZERO=0")).stdout,
        )
        .unwrap()
    };
    let analysis = run("");
    let found = list(&analysis["clang_tidy"])
        .iter()
        .map(|check| json!([check["file"], check["line"], check["check"]]));
    assert_eq!(Value::from_iter(found), json!([["a.c", 4, "clang-analyzer-core.DivideZero"]]));
    assert!(run("VALI_CLANG_TIDY=false")["warnings"][0].as_str().unwrap().contains("false failed on"));
}

const USER_PATTERN: &str = r#"format = 1
constructs = ["halo_*"]
when = ["in-loop", "inside omp parallel", "argument 0"]
unless = ["one-thread-at-a-time"]
bug = "data-race"
severity = "medium"
description = "Field 0 has one buffer."
strategy = "Use two threads."
"#;

#[test]
fn a_users_pattern_is_added_or_replaces_the_built_in_one_of_its_name() {
    let project = Project::new(MPICH);
    project.write("ours/halo.toml", format!("\u{feff}{}", USER_PATTERN.replace('\n', "\r\n")));
    project.write("omp-missing-reduction.toml", USER_PATTERN.replace("halo_*", "unused"));
    project.write(
        "a.c",
        "void halo_pack(int field);
        void f(int n, int *count) {
            #pragma omp parallel for
            for (int i = 0; i < n; i++) {
                halo_pack(0);
                halo_pack(1);
                *count += 1;
                #pragma omp critical
                halo_pack(0);
            }
            halo_pack(0);
        }",
    );
    assert_eq!(bugs(&analyze(&project, "a.c --patterns ours")), [(5, "halo"), (7, "omp-missing-reduction")]);
    assert_eq!(
        bugs(&analyze(&project, "a.c --patterns ours --patterns omp-missing-reduction.toml")),
        [(5, "halo")]
    );
}

#[test]
fn a_bad_source_option_or_pattern_is_refused_with_its_cause() {
    let project = Project::new(MPICH);
    project.write("a.c", "int f(void) { return 0; }\n");
    project.write("lost.c", "#include \"absent.h\"\n");
    project.write("empty/notes.txt", "");
    let refuses = |arguments: &str, cause: &str| {
        let done = project.try_sh(&format!("vali analyze --no-tidy {arguments}")).exits(2);
        assert!(
            done.stderr.contains(cause) && !done.stderr.contains("internal"),
            "{arguments}: {}",
            done.stderr
        );
    };
    refuses("b.c", "cannot find the source file b.c");
    refuses("lost.c", "absent.h");
    assert!(project.try_sh("vali analyze --no-tidy lost.c a.c").exits(2).stdout.contains("int f()"));
    refuses("a.c -p empty", "compile_commands.json");
    refuses("a.c --patterns empty", "empty holds no patterns");
    refuses("a.c --patterns absent.toml", "cannot read absent.toml");
    refuses("a.c --fail-on worst", "low, medium or high");
    for (right, wrong, cause) in [
        ("format = 1", "format = 2", "it has format 2"),
        ("format = 1", "", "missing field `format`"),
        ("in-loop", "in-lop", "line 3: `in-lop` is not a condition"),
        ("halo_*", "mpi everything", "`mpi everything` is not a construct"),
        ("data-race", "typo", "line 5: unknown variant `typo`"),
        ("unless", "except", "unknown field `except`"),
    ] {
        project.write("user.toml", USER_PATTERN.replace(right, wrong));
        refuses("a.c --patterns user.toml", cause);
    }
    project.write("prose.c", "These are notes, not code.\n");
    assert!(project.sh("vali analyze --no-tidy prose.c").stderr.contains("prose.c:1: unknown type name"));
    project.write("half.c", "int f(void) { return undeclared; }\nint g(void) { return 1; }\n");
    let done = project.sh("vali analyze --no-tidy half.c");
    assert!(
        done.stderr.contains("half.c:1: f is not analyzed") && done.stdout.contains("int g()"),
        "{done:?}"
    );
}
