//! `vali elem --explain`.

use serde_json::Value;

use crate::support::*;

/// The id of the element of gcd.c at `-n 3` whose `ends` have these names.
fn id_of(project: &Project, criterion: &str, ends: &[&str], wanted: &str) -> String {
    let elements = project.elements("elem gcd -n 3", criterion);
    let found = elements.iter().find(|own| names(GCD, std::slice::from_ref(own), ends).contains(wanted));
    found.unwrap()["id"].as_str().unwrap().into()
}

/// Each rank's conditions, as `KIND LINE OUTCOME…`.
fn ways(explanation: &Value) -> Vec<String> {
    let all = |list: &Value| list.as_array().unwrap().clone();
    let place = |own: &Value| format!(" {} {}", own["line"], own["outcome"].as_str().unwrap_or_default());
    let condition = |own: &Value| {
        let places =
            String::from_iter(all(&own["places"]).iter().map(|own| place(own).trim_end().to_owned()));
        own["kind"].as_str().unwrap().to_owned() + &places
    };
    let way = |own: &Value| Vec::from_iter(all(&own["conditions"]).iter().map(condition)).join(", ");
    all(&explanation["ways"]).iter().map(way).collect()
}

#[test]
fn an_uncovered_message_gets_the_branches_trips_and_sender_that_reach_it() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "");
    let id = id_of(&project, "all-sync-events-loop", &["send", "recv"], "answer/1#2 collect/0#3");
    assert_eq!(
        ways(&project.json(&format!("elem gcd -n 3 --explain {id}"))),
        [
            "branch 75 false, call 78, branch 58 false 58 false, trips 54",
            "branch 75 true, call 76, branch 10 false, branch 10 false, branch 10 false, branch 10 false, \
             branch 13 true, branch 26 true, trips 13 26, sender 67"
        ]
    );
    let text = project.sh(&format!("vali elem gcd -n 3 --explain {id}")).stdout;
    assert!(text.contains("the loops at gcd.c:13 and gcd.c:26 get there 3 times in all"), "{text}");
    assert_eq!(text.matches("10 | if (scanf(").count(), 1, "{text}");
    project.sh(&format!("vali elem gcd -n 3 --explain {id} --format json > explained.json"));
    project.validate("explanation", "explained.json");

    // Without a program, the runs give the size and the status.
    let done =
        project.sh(&format!("echo 3 6 2 | vali run -n 3 --timeout 60 -- ./gcd; vali elem --explain {id}"));
    assert!(done.stdout.contains("It is covered") && done.stderr.contains("this is for -n 3"), "{done:?}");
    assert!(
        project.try_sh(&format!("vali elem gcd -n 3 -k 1 --explain {id}")).exits(2).stderr.contains("-k")
    );
    assert!(project.try_sh("vali elem gcd --explain gcd.c:11").exits(2).stderr.contains("16 hex digits"));
}
