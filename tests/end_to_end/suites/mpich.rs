//! MPICH's tests: whatever passes plainly passes under vali, with no finding but the true ones in `mpich-findings.txt`.
//! If `VALI_MPICH` is set, only the folders in that list run, as with `rma,io`.

use super::{debian_source, problems_in, take_report, take_report_problems};
use crate::support::*;

const FOLDERS: [&str; 9] =
    ["pt2pt", "coll", "datatype", "rma", "io", "comm", "threads/pt2pt", "threads/coll", "threads/comm"];
/// Each line has a test, and then the kinds of finding that are true of it.
const TRUE_FINDINGS: &str = include_str!("mpich-findings.txt");
/// The folders whose findings have been gone through.
const JUDGED_FOLDERS: usize = 5;
const SECONDS: u32 = 60;

fn passes(done: &Done) -> bool {
    done.status == 0 && done.stdout.contains("No Errors")
}

fn a_sample_of_the_tests_passes(toolchain: Toolchain) {
    let sample = [
        ("pt2pt/mprobe", 2),
        ("pt2pt/rcancel", 2),
        ("coll/alltoallw1", 3),
        ("comm/icsplit", 4),
        ("threads/pt2pt/threaded_sr", 2),
    ];
    let source = debian_source("mpich") + "/test/mpi";
    let project = Project::new(toolchain);
    let headers = ["STDIO_H", "STDLIB_H", "STRING_H", "STDARG_H", "UNISTD_H", "PTHREAD_BARRIER_INIT"];
    let defined = String::from_iter(headers.map(|name| format!("#define HAVE_{name} 1\n")));
    project.write(
        "mpitestconf.h",
        defined + "#define USE_STRICT_MPI 1\n#define THREAD_PACKAGE_NAME THREAD_PACKAGE_POSIX\n",
    );
    let compile = format!("vali-cc -w -I. -I'{source}/include' -I'{source}/util'");
    project.sh(&format!("{compile} -c '{source}'/util/mtest{{,_common,_thread}}.c"));
    for (test, ranks) in sample {
        project.sh(&format!("{compile} '{source}/{test}.c' mtest*.o -pthread -lm -o test"));
        let done = project.try_sh(&format!("vali run -n {ranks} --timeout {SECONDS} -- ./test"));
        assert!(passes(&done), "{test} under {toolchain:?}: {done:?}");
        assert_eq!(take_report_problems(&project), [""; 0], "{test} under {toolchain:?}");
    }
}
test_cases!(a_sample_of_the_tests_passes {
    mpich_gcc(MPICH),
    open_mpi_clang(OPEN_MPI),
    mpich_clang(MPICH_CLANG),
    open_mpi_gcc(OPEN_MPI_GCC),
});

/// A line of one of MPICH's `testlist` files, such as `sendrecv1 4 arg=-type=MPI_INT`.
struct ListedTest<'a> {
    name: &'a str,
    ranks: u32,
    /// The program, with the variables and arguments that the line gives it.
    command: String,
}

fn listed(line: &str) -> Option<ListedTest<'_>> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let name = *words.first().filter(|name| !name.starts_with('#'))?;
    let ranks = words.get(1)?.parse().ok()?;
    let values =
        |key: &str| words.iter().filter_map(|word| word.strip_prefix(key)).collect::<Vec<_>>().join(" ");
    Some(ListedTest { name, ranks, command: format!("env {} ./{name} {}", values("env="), values("arg=")) })
}

/// The findings in a report that are not known to be true of this test.
fn unexpected_findings(report: &serde_json::Value, test: &str) -> Vec<String> {
    let mut rows = TRUE_FINDINGS.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    let true_kinds = rows.find(|row| row.first() == Some(&test)).unwrap_or_default();
    let findings = report["findings"].as_array().into_iter().flatten();
    let unexpected = findings.filter(|finding| !true_kinds.contains(&finding["kind"].as_str().unwrap()));
    unexpected.map(|finding| format!("{test}: {}: {}", finding["kind"], finding["message"])).collect()
}

#[test]
#[ignore = "it takes about an hour"]
fn every_test_that_passes_plainly_passes_when_measured() {
    let project = Project::new(MPICH);
    // Each report counts all programs of the build, which is more than proofs have the budget for.
    project.write("vali.toml", "proof-budget = 0\n");
    let source = debian_source("mpich") + "/test/mpi";
    // The suite's configure script takes no path with a space, which a project's has.
    let folder = tempfile::tempdir().unwrap();
    let [ours, plain] = ["ours", "plain"].map(|name| folder.path().join(name).display().to_string());
    for (place, compiler) in [(&ours, "vali-cc"), (&plain, "$MPICC")] {
        let options =
            format!("CC={compiler} MPICC={compiler} MPIEXEC=mpiexec.mpich --disable-cxx --disable-fortran");
        project.sh(&format!(
            "cp -a '{source}' {place}; cd {place}; ./configure {options}; make -C dtpools; make -C util"
        ));
    }
    let mut failures = Vec::new();
    let mut seen = std::collections::HashSet::new();
    let wanted = std::env::var("VALI_MPICH").unwrap_or(FOLDERS.join(","));
    for part in wanted.split(',') {
        project.try_sh(&format!("make -k -j 2 -C {ours}/{part}"));
        let mut passed = 0;
        let mut fail_plainly = Vec::new();
        // A program's first entry stands for its others, which mostly select MPICH's own algorithms.
        let list = project.sh(&format!("cat {ours}/{part}/testlist")).stdout;
        for ListedTest { name, ranks, command } in
            list.lines().filter_map(listed).filter(|test| seen.insert(format!("{part}/{}", test.name)))
        {
            let done = project.try_sh(&format!(
                "cd {ours}/{part}; vali run -n {ranks} --timeout {SECONDS} --check-buffers -- {command}"
            ));
            let (unexpected, problems) = match take_report(&project) {
                Ok(report) => (unexpected_findings(&report, &format!("{part}/{name}")), problems_in(&report)),
                Err(error) => (Vec::new(), vec![error]),
            };
            let plainly = format!(
                "cd {plain}/{part}; make {name}; MPIEXEC_TIMEOUT={SECONDS} mpiexec.mpich -n {ranks} {command}"
            );
            if passes(&done) {
                passed += 1;
                if FOLDERS[..JUDGED_FOLDERS].contains(&part) {
                    failures.extend(unexpected);
                }
                failures.extend(problems.iter().map(|problem| format!("{part}/{name}: {problem}")));
            } else if passes(&project.try_sh(&plainly)) {
                failures.push(format!("{part}/{name}: {done:?}"));
            } else {
                fail_plainly.push(name);
            }
        }
        println!(
            "{part}: {passed} pass; these fail or time out plainly too: {fail_plainly:?}; faults so far: {failures:#?}"
        );
        assert!(passed > 0);
        // Later reports would read all of this folder's programs too.
        project.sh(&format!("make -C {ours}/{part} clean"));
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
