//! `docs/tutorial.md` works as it is written.

use crate::support::*;

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");

/// The test goes through the page's fenced blocks. It runs each `sh` block, and looks for each `text` block in the
/// output of the last `sh` block. Any other block starts with `# NAME`, and is written to that file.
#[test]
fn the_tutorials_commands_run_and_print_what_it_shows() {
    let project = Project::new(OPEN_MPI_GCC);
    project.write("gcd.c", GCD);
    let mut printed = String::new();
    for (language, block) in
        TUTORIAL.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
    {
        match language {
            "sh" => {
                let author = "export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.invalid}";
                printed = project.sh(&format!("unset VALI_DIR; {author}; exec 2>&1\n{block}")).stdout;
            }
            "text" => assert!(printed.contains(block), "{block}is not in\n{printed}"),
            _ => project.write(block.lines().next().unwrap().strip_prefix("# ").unwrap(), block),
        }
    }
    assert!(project.read("coverage.html").starts_with("<!doctype html>"));
}
