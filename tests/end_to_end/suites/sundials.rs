//! The MPI examples of SUNDIALS, each built through its Makefile: whatever passes plainly prints the same under vali.

use super::take_report_problems;
use crate::support::*;

const EXAMPLES: &str = "/usr/share/doc/libsundials-dev/examples";
const ENVIRONMENT: &str = "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1";

/// The lines of an example's output that should repeat. Ranks print in any order, and times differ from run to run.
fn results(output: &str) -> Vec<&str> {
    let mut lines: Vec<_> = output.lines().filter(|line| !line.to_lowercase().contains("time")).collect();
    lines.sort_unstable();
    lines
}

#[test]
#[ignore = "it takes about ten minutes"]
fn every_example_that_passes_plainly_prints_the_same_when_measured() {
    let project = Project::new(OPEN_MPI_GCC);
    project.sh(&format!(
        "cp -rL {EXAMPLES} plain; find plain -name '*.gz' -exec gunzip {{}} +; cp -r plain ours"
    ));
    let folders =
        project.sh("cd plain; grep -rlE '^MPIC(C|XX) ' --include=Makefile . | xargs dirname | sort").stdout;
    let mut passed = 0;
    let mut fail_plainly = Vec::new();
    let mut failures = Vec::new();
    for folder in folders.lines() {
        project.try_sh(&format!("make -k -C plain/{folder} MPICC=$MPICC MPICXX=$MPICXX"));
        project.try_sh(&format!("make -k -C ours/{folder} MPICC=vali-cc MPICXX=vali-c++"));
        for name in project
            .sh(&format!("find plain/{folder} -maxdepth 1 -type f -executable -printf '%f\\n'"))
            .stdout
            .lines()
        {
            let arguments = match name {
                _ if name.contains("mpimanyvector_parallel") => "100 20 0",
                _ if name.starts_with("test_nvector") => "100 0",
                _ if name.contains("spgmr") => "100 1 1 50 1e-3 0",
                _ if name.contains("spfgmr") => "100 1 50 1e-3 0",
                _ if name.starts_with("test_sunlinsol") => "100 1 50 1e-3 0",
                _ => "",
            };
            // Most examples need a certain number of ranks, and refuse others.
            let plainly = |ranks| {
                let launch = format!(
                    "{ENVIRONMENT}; cd plain/{folder}; mpiexec.openmpi --timeout 60 -n {ranks} ./{name} {arguments}"
                );
                Some((ranks, project.try_sh(&launch)))
                    .filter(|(_, done)| done.status == 0 && !done.stderr.contains("ERROR"))
            };
            let Some((ranks, plain)) = [4, 2, 8].into_iter().find_map(plainly) else {
                fail_plainly.push(name.to_owned());
                continue;
            };
            let ours = project.try_sh(&format!(
                "cd ours/{folder}; vali run -n {ranks} --timeout 300 -- ./{name} {arguments}"
            ));
            let is_steady =
                || plainly(ranks).is_some_and(|(_, again)| results(&again.stdout) == results(&plain.stdout));
            if ours.status != 0 || (results(&ours.stdout) != results(&plain.stdout) && is_steady()) {
                failures.push(format!("{name}: {ours:?}"));
            } else {
                passed += 1;
            }
            failures
                .extend(take_report_problems(&project).iter().map(|problem| format!("{name}: {problem}")));
        }
    }
    println!("{passed} pass; these fail or time out plainly: {fail_plainly:?}");
    assert!(passed > 0 && failures.is_empty(), "{failures:#?}");
}
