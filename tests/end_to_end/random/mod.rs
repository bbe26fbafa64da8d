//! Seeded random programs whose payloads say who sent what. `VALI_SEEDS=N` tries more of them.

mod loops;
mod patterns;
mod program;
mod soundness;

use std::collections::BTreeSet;

use vali_elem::View;

use crate::support::*;

#[test]
fn messages_pair_as_their_payloads_say_and_probes_agree_with_paths() {
    let seeds = std::env::var("VALI_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let project = Project::new(ALL[seed as usize % 4]);
        let (source, ranks) = program::generate(seed);
        println!("seed {seed}");
        project.write("random.c", &source);
        project.sh(&format!("VALI_TRACE=paths vali-cc -w -O{} random.c -o random; vali run -n {ranks} --timeout 120 -- ./random", seed % 3));

        let logged = project.sh("cat pairs.*").stdout;
        let expected = BTreeSet::from_iter(logged.lines().map(String::from));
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

#[test]
fn optimised_code_covers_what_unoptimised_code_does() {
    let seeds = std::env::var("VALI_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    let criteria =
        "--criterion all-nodes --criterion all-edges --criterion all-c-uses --criterion all-p-uses";
    for seed in 0..seeds {
        let (project, driver) =
            (Project::new(TWO[seed as usize % 2]), ["vali-cc", "vali-c++ -x c++"][seed as usize / 2 % 2]);
        project.write("loops.c", loops::generate(seed));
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
