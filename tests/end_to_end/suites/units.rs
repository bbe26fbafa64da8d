//! The benchmark of unit-test generation, on the functions in benchmarks/units/functions.toml.
//!
//! `VALI_BENCH_FUNCTIONS` picks some by name, and `VALI_BENCH_OPTIONS` are more options for `vali gen`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::debian_source;
use crate::support::{MPICH, Project, Toolchain};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benchmarks/units");
/// Every search ends by itself within this many runs, so the figures don't depend on the machine's load.
const MAX_RUNS: u32 = 100_000;
/// How many times in a row each delivered test must pass.
const REPEATS: usize = 20;
const LOOPS: [&str; 3] = ["all-events-s-loop", "all-events-r-loop", "all-sync-events-loop"];

/// The benchmark's figures, summed over its functions.
#[derive(Default)]
struct Totals {
    /// For each figure, a part and its whole, such as the lines that are covered and all lines.
    shares: BTreeMap<&'static str, (u64, u64)>,
    /// How often each kind of compile error occurred.
    errors: BTreeMap<String, usize>,
}

impl Totals {
    fn add(&mut self, name: &'static str, part: u64, whole: u64) {
        let share = self.shares.entry(name).or_default();
        *share = (share.0 + part, share.1 + whole);
    }

    fn ratio(&self, name: &str) -> f64 {
        self.shares[name].0 as f64 / self.shares[name].1 as f64
    }

    /// Adds one entry of the `functions` that `vali gen --format json` prints.
    fn add_function(&mut self, function: &Value) {
        let mut add_coverage =
            |name, share: &Value| self.add(name, number(&share["covered"]), number(&share["required"]));
        add_coverage("line coverage", &function["coverage"]["lines"]);
        add_coverage("branch coverage", &function["coverage"]["branches"]);
        for criterion in LOOPS {
            add_coverage("loop coverage", &function["coverage"][criterion]);
        }
        add_coverage("construct targeting", &function["constructs"]);
        assert!(
            number(&function["coverage"]["lines"]["required"]) > 0,
            "{} is not measured",
            function["name"]
        );
        self.add("functions with tests", function["skipped"].is_null().into(), 1);
        self.add(
            "first candidates that compile",
            number(&function["first_candidates_compiled"]),
            number(&function["first_candidates"]),
        );
        for test in function["tests"].as_array().unwrap() {
            self.add("parallel relevance", number(&test["parallel_relevance"]), 2);
            self.add("assertion correctness", number(&test["assertion_correctness"]), 2);
        }
        for error in function["compile_errors"].as_array().unwrap() {
            *self.errors.entry(error_kind(error.as_str().unwrap())).or_default() += 1;
        }
    }
}

/// A count in vali's JSON. One that is absent is 0.
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// A message without what it quotes, so that errors of one kind fall together.
fn error_kind(error: &str) -> String {
    let error = error.split([';', '[']).next().unwrap().trim();
    error.split('\'').step_by(2).collect::<Vec<_>>().join("_")
}

/// Generates tests for the functions `names` of one `[[source]]` of the list, and adds their figures to `totals`.
fn measure(source: &toml::Value, names: &[&str], options: &str, totals: &mut Totals) {
    let root =
        source.get("package").map_or(FOLDER.into(), |package| debian_source(package.as_str().unwrap()));
    let file = std::path::Path::new(&root).join(source["file"].as_str().unwrap());
    let flags: String = source["flags"]
        .as_array()
        .unwrap()
        .iter()
        .map(|flag| format!(" '{}'", flag.as_str().unwrap().replace("{root}", &root)))
        .collect();
    // Debian builds its libraries with Open MPI.
    let mpi = if source.get("installed").is_some() { "openmpi" } else { MPICH.mpi };
    let project = Project::new(Toolchain { mpi, ..MPICH });
    let chosen: String = names.iter().map(|name| format!(" --function {name}")).collect();
    let generated = project.try_sh(&format!(
        "vali gen '{}' {chosen} --max-runs {MAX_RUNS} --format json {options} -- {flags}",
        file.display()
    ));
    let summary: Value =
        serde_json::from_str(&generated.stdout).unwrap_or_else(|_| panic!("{}", generated.stderr));
    let functions = summary["functions"].as_array().unwrap();
    assert_eq!(functions.len(), names.len());
    for function in functions {
        totals.add_function(function);
    }

    let tests: Vec<&Value> =
        functions.iter().flat_map(|function| function["tests"].as_array().unwrap()).collect();
    let mut mutants = Vec::new();
    if !tests.is_empty() {
        build_and_repeat(&project, &tests, totals);
        let score = project.sh(&format!("vali mutate --held-out {chosen} --format json")).stdout;
        mutants.clone_from(serde_json::from_str::<Value>(&score).unwrap()["mutants"].as_array().unwrap());
    }
    for function in functions {
        score_mutants_and_print(function, &mutants, totals);
    }
    for finding in summary["findings"].as_array().unwrap() {
        println!("  {}: {}", finding["kind"], finding["message"]);
    }
}

/// Builds the delivered tests without vali, and runs each one that should pass [`REPEATS`] times.
fn build_and_repeat(project: &Project, tests: &[&Value], totals: &mut Totals) {
    let builds = project.try_sh("cmake -S vali-tests -B build && cmake --build build -j2").status == 0;
    let count = tests.len() as u64;
    totals.add("delivered tests that compile", if builds { count } else { 0 }, count);
    for test in tests.iter().filter(|test| test["reveals_bug"] == false) {
        let pattern = format!("[.]{}([.]n[0-9]+)?$", test["name"].as_str().unwrap());
        let done = project.try_sh(&format!("ctest --test-dir build --no-tests=error --output-on-failure -R '{pattern}' --repeat until-fail:{REPEATS}"));
        totals.add("delivered tests that pass 20 times", (done.status == 0).into(), 1);
        if done.status != 0 {
            println!("{}", done.stdout);
        }
    }
}

/// Adds the function's held-out mutants to `totals`, and prints the function's row of the table.
fn score_mutants_and_print(function: &Value, mutants: &[Value], totals: &mut Totals) {
    let count = |fate: &str| {
        mutants
            .iter()
            .filter(|mutant| mutant["function"] == function["name"] && mutant["fate"] == fate)
            .count() as u64
    };
    let killed = count("killed");
    let all = function["mutants_held_out"].as_u64().unwrap() - count("equivalent") - count("stillborn");
    totals.add("held-out mutants killed", killed, all);
    let [lines, branches] = ["lines", "branches"].map(|criterion| {
        let share = &function["coverage"][criterion];
        format!("{}/{}", number(&share["covered"]), number(&share["required"]))
    });
    let name = function["name"].as_str().unwrap();
    let tests = function["tests"].as_array().unwrap().len();
    println!(
        "{name:22} {tests:2} tests  lines {lines:>7}  branches {branches:>7}  mutants {killed:2}/{all:<2} {}",
        function["skipped"].as_str().unwrap_or_default()
    );
}

#[test]
#[ignore = "takes half an hour"]
fn unit_tests_cover_the_benchmark_and_kill_its_mutants() {
    let [picked, options] =
        ["VALI_BENCH_FUNCTIONS", "VALI_BENCH_OPTIONS"].map(|name| std::env::var(name).unwrap_or_default());
    let list =
        std::fs::read_to_string(format!("{FOLDER}/functions.toml")).unwrap().parse::<toml::Table>().unwrap();
    let mut totals = Totals::default();
    for source in list["source"].as_array().unwrap() {
        let names =
            source["functions"].as_array().unwrap().iter().map(|function| function["name"].as_str().unwrap());
        let names: Vec<_> = names
            .filter(|name| picked.is_empty() || picked.split_whitespace().any(|wanted| wanted == *name))
            .collect();
        if !names.is_empty() {
            measure(source, &names, &options, &mut totals);
        }
    }
    for (name, (part, whole)) in &totals.shares {
        match *name {
            _ if *whole == 0 => println!("{name:36} not measured"),
            "parallel relevance" | "assertion correctness" => {
                println!("{name:36} {:.2} of 2, over {} tests", 2.0 * totals.ratio(name), whole / 2)
            }
            _ => println!("{name:36} {part}/{whole}  {:.1}%", 100.0 * totals.ratio(name)),
        }
    }
    for (error, count) in &totals.errors {
        println!("{count:3} compile errors: {error}");
    }
    let floors = [
        ("delivered tests that compile", 1.0),
        ("delivered tests that pass 20 times", 1.0),
        ("line coverage", 0.9),
        ("branch coverage", 0.85),
        ("held-out mutants killed", 0.8),
    ];
    for (name, floor) in floors.iter().filter(|_| picked.is_empty() && options.is_empty()) {
        assert!(totals.ratio(name) >= *floor, "{name}");
    }
}
