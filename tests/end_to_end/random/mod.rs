//! Tests on seeded random programs. `VALI_SEEDS=N` tries N programs in each test instead of the default.

mod loops;
mod patterns;
mod program;
mod soundness;

use std::collections::BTreeSet;

use vali_elem::View;

use crate::support::*;

/// A quarter of the seeds below `VALI_SEEDS` or `default`: those that leave this remainder when divided by 4.
fn seeds_with_remainder(remainder: usize, default: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("VALI_SEEDS").map_or(default, |count| count.parse().unwrap());
    (remainder as u64..count).step_by(4)
}

/// Each payload names its sender, so the program's log is an independent record of which send met which receive.
fn messages_pair_as_their_payloads_say_and_probes_agree_with_paths(quarter: usize) {
    for seed in seeds_with_remainder(quarter, 24) {
        let project = Project::new(ALL_TOOLCHAINS[quarter]);
        let (source, ranks) = program::generate(seed);
        println!("seed {seed}");
        project.write("random.c", &source);
        project.sh(&format!("VALI_TRACE=paths vali-cc -w -O{} random.c -o random; vali run -n {ranks} --timeout 120 -- ./random", seed % 3));

        let logged = project.sh("cat pairs.*").stdout;
        let expected: BTreeSet<_> = logged.lines().map(String::from).collect();
        assert!(!expected.is_empty() && expected.len() == logged.lines().count());
        let view = format!("report -n {ranks} -k {}", program::MOST_ITERATIONS);
        assert_eq!(
            names(&source, &covered(&project.elements(&view, "all-sync-events-loop")), &["send", "recv"]),
            expected,
            "{source}"
        );
        let report = project.json("report");
        assert_eq!(report["warnings"], serde_json::json!([]));
        assert!(
            report["not_measured"].as_array().unwrap().iter().all(|note| note["what"] != "code"),
            "{report}"
        );
        for ranks in [Some(ranks), None] {
            project.assert_probes_agree_with_paths(View { ranks, k: 3, ..View::default() });
        }
    }
}
test_cases!(messages_pair_as_their_payloads_say_and_probes_agree_with_paths {
    mpich_gcc(0),
    open_mpi_clang(1),
    mpich_clang(2),
    open_mpi_gcc(3),
});

fn optimised_code_covers_what_unoptimised_code_does(quarter: usize) {
    let criteria =
        "--criterion all-nodes --criterion all-edges --criterion all-c-uses --criterion all-p-uses";
    for seed in seeds_with_remainder(quarter, 4) {
        let project = Project::new(TWO_TOOLCHAINS[quarter % 2]);
        let driver = ["vali-cc", "vali-c++ -x c++"][quarter / 2];
        project.write("loops.c", loops::generate(seed));
        // This compiler logs its calls, which shows whether `vali-cc` had to try again with simpler probes.
        project.write("noting", "#!/bin/sh\necho \"$*\" >> calls\nexec $PLAIN_CC \"$@\"\n");
        let noting = "chmod +x noting; export PATH=$PWD:$PATH {MPICH,OMPI}_{CC,CXX}=noting VALI_WARNINGS=off";
        let [slow, fast] = ["-O0", "-O2"].map(|level| {
            project.sh(&format!(
                "({noting}; {driver} {level} -fopenmp -c loops.c); {driver} -fopenmp -x none loops.o"
            ));
            let done = project.sh("rm -rf .vali; vali run --threads 1 --timeout 60 -- ./a.out");
            (done.stdout, project.json(&format!("report {criteria}"))["criteria"].take())
        });
        assert!(slow == fast, "seed {seed}");
        let (covered, all) = counts(&serde_json::json!({ "criteria": fast.1 }), "all-c-uses");
        assert!(0 < covered && covered < all, "seed {seed}");
        assert_eq!(project.read("calls").matches("probed.i").count(), 2, "the first probes do not compile");
    }
}
test_cases!(optimised_code_covers_what_unoptimised_code_does { gcc_c(0), clang_c(1), gcc_cxx(2), clang_cxx(3) });
