//! A long run takes little room in the store, and is evaluated once: later reports read its summary.

use crate::recording::TRAFFIC;
use crate::support::*;

#[test]
fn a_regular_loop_takes_under_8_bytes_a_message_and_loses_none() {
    let project = Project::new(MPICH);
    project.build("traffic", TRAFFIC, "-O2");
    for (pattern, messages) in [("plain", 10_000), ("tags", 10_000), ("wildcards", 10_000), ("halo", 20_000)]
    {
        // The job is started without `vali run`, so the size is what the ranks wrote, with no trimming afterwards.
        project.sh(&format!("rm -rf .vali; timeout 300 mpiexec.mpich -n 2 ./traffic {pattern} 5000"));
        let bytes: u64 = project.sh("cat .vali/runs/*/* | wc -c").stdout.trim().parse().unwrap();
        assert!(bytes <= 8 * messages, "{pattern}: {bytes} bytes");
        let report = project.json("report -n 2");
        assert_eq!(report["messages"], serde_json::json!({ "paired": messages, "unpaired": 0 }), "{pattern}");
        assert_eq!(report["findings"], serde_json::json!([]), "{pattern}");
    }
}

#[test]
fn a_report_evaluates_only_new_runs_and_gives_the_bytes_of_a_fresh_one() {
    let project = Project::new(MPICH);
    project.build("traffic", TRAFFIC, "");
    project.build("gcd", GCD, "");
    // Each evaluation of a run writes a new file, which has another inode or time.
    let summaries = || {
        project
            .sh("stat -c '%n %i %y' .vali/summaries/*")
            .stdout
            .lines()
            .map(String::from)
            .collect::<std::collections::BTreeSet<_>>()
    };
    // Makes a change, checks the next report against one made without summaries, and counts the runs it evaluated.
    let evaluated_after = |change: &str| {
        let before = summaries();
        let report = "vali report --format json --criterion all-s-p-uses-loop --criterion lines; vali report --format html";
        let kept = project.sh(&format!("{{ {change}; }} > /dev/null; {report}")).stdout;
        let count = summaries().difference(&before).count();
        let fresh =
            format!("mv .vali/summaries aside; {report}; rm -r .vali/summaries; mv aside .vali/summaries");
        assert!(kept == project.sh(&fresh).stdout, "{change}");
        count
    };
    project.sh("vali run -n 2 --timeout 60 -- ./traffic wildcards 20 unreceived; vali report");
    // Another program changes the ids of the first one's functions.
    assert_eq!(evaluated_after("echo 3 6 2 | vali run -n 3 --timeout 60 -- ./gcd"), 1);
    assert_eq!(evaluated_after("timeout 60 mpiexec.mpich -n 2 ./traffic halo 3"), 1);
    assert_eq!(evaluated_after("timeout 60 mpiexec.mpich -n 2 ./traffic tags 3"), 1);
    assert_eq!(evaluated_after("for file in .vali/summaries/*; do echo >> $file; done"), 4);
    assert_eq!(
        evaluated_after(
            "sed -i '1i /* A line that moves the finding. */' traffic.c; vali-cc traffic.c -o traffic"
        ),
        3
    );

    let line = marked(TRAFFIC, "unreceived").first().unwrap() + 1;
    assert_eq!(project.json("report")["findings"][0]["sites"][0]["line"], line);
    project.sh("rm -r .vali/runs/direct; vali report");
    assert_eq!(summaries().len(), 2);
    assert_eq!(project.sh("vali clean > /dev/null; ls .vali").stdout, "");
}
