//! `vali.toml`, and how vali fits a shell: help, completions, man pages, colour and `--verbose`.

use crate::support::*;

#[test]
fn vali_toml_gives_defaults_and_the_command_line_wins() {
    let project = Project::with_traffic_store();
    project.write(
        "vali.toml",
        "\u{feff}format = 1\r\nk = 5\r\ncontext = 0\r\n[report]\r\nk = 3\r\nranks = 2\r\noutput = 'out é.json'\r\nformat = 'json'\r\n\
         [report.fail-under]\r\nlines = 99.5\r\n",
    );
    let view = || {
        let report: serde_json::Value = serde_json::from_str(&project.read("out é.json")).unwrap();
        ["k", "ranks", "context"].map(|key| report[key].as_u64().unwrap())
    };
    assert!(project.try_sh("mkdir below; cd below; vali report").exits(1).stderr.contains("under 99.5%"));
    assert_eq!(view(), [3, 2, 0]);
    project.sh("vali report -k 1 -n4 --fail-under=lines=0");
    assert_eq!(view(), [1, 4, 0]);
    for command in ["vali report --no-config", "vali --no-config report"] {
        assert!(project.sh(command).stdout.starts_with("Coverage of 2 runs, ranks folded, k = 2\n"));
    }
}

#[test]
fn a_mistake_in_vali_toml_gets_its_line_and_the_likely_key() {
    let project = Project::with_traffic_store();
    for (text, said) in [
        ("\n[report]\nfail_undr = 3", ":3: unknown key `fail_undr` in [report]; did you mean `fail-under`?"),
        ("[reprot]", ":1: unknown key `reprot`; did you mean `report`?"),
        ("[gen]\nn = 3", ":2: unknown key `n` in [gen]; did you mean `ranks`?"),
        ("budget = 3", ":1: `budget` belongs under [gen]"),
        ("k = 0", ":1: `k` can't be `0`: it must be a whole number from 1 to 1000"),
        ("[report]\nformat = 'htm'", ":2: `format` can't be `htm`: did you mean `html`?"),
        (
            "[report.fail-under]\nlines = 1\nline = 2",
            ":3: `fail-under` can't be `line=2`: unknown criterion `line`",
        ),
        ("[report]\nfail-on-findings = 'yes'", ":2: `fail-on-findings` must be true or false"),
        ("[run]\ntimeout = [1]", ":2: `timeout` must be a string or a number"),
        ("format = 2", ":1: it has format 2"),
        ("k = 1\n[report", ":2: "),
        ("[[suppress]]\nkind = 'dead-lock'", ":2: unknown variant `dead-lock`; did you mean `deadlock`?"),
        ("[[suppress]]\nkind = 'crash'\nraeson = 'x'", ":3: unknown field `raeson`; did you mean `reason`?"),
    ] {
        project.write("vali.toml", text);
        let stderr = project.try_sh("vali report").exits(2).stderr;
        assert!(
            stderr.lines().count() == 1 && stderr.contains(&format!("vali.toml{said}")),
            "{text}: {stderr}"
        );
    }
    project.write("vali.toml", "[");
    project.sh("vali report --help; vali --version");
}

#[test]
fn each_command_has_an_example_a_man_page_and_completions() {
    let project = Project::new(MPICH);
    let help = project.sh("vali man pages; vali --help").stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert!(commands.len() > 10);
    for command in commands {
        let help = project.sh(&format!("vali {command} --help")).stdout;
        let example = help.split_once("\nExample").map_or("", |(_, rest)| rest);
        assert!(example.contains(&format!("vali {command}")), "{command} has no example");
        let page = project.sh(&format!("groff -man -Tutf8 -P-cbou pages/vali-{command}.1")).stdout;
        assert!(page.contains("SYNOPSIS") && page.contains("Example"), "{page}");
    }
    let completed = project.sh(r#"source <(vali completions bash)
        COMP_WORDS=(vali report --format co) COMP_CWORD=3; _vali vali co --format; echo "${COMPREPLY[@]}""#);
    assert_eq!(completed.stdout, "cobertura\n");
    assert!(project.sh("vali completions zsh").stdout.starts_with("#compdef vali"));
}

#[test]
fn only_a_terminal_gets_colour_and_a_closed_pipe_is_no_error() {
    let project = Project::with_traffic_store();
    let in_terminal = |command: &str| {
        project.sh(&format!("env -u NO_COLOR -u CLICOLOR TERM=xterm script -qc '{command}' /dev/null")).stdout
    };
    for command in ["vali report", "vali report -k 0", "vali --help"] {
        assert!(in_terminal(command).contains('\x1b'), "{command}");
        assert!(
            !in_terminal(&format!("NO_COLOR=1 {command}; {command} 2>&1 | cat")).contains('\x1b'),
            "{command}"
        );
    }
    assert!(in_terminal("vali report --format html").contains("wrote vali-report.html"));
    assert!(project.read("vali-report.html").starts_with("<!doctype html>"));
    let done =
        project.sh("set -o pipefail; vali report --format html | head -c 9; vali completions bash | true");
    // The stored runs come without their source file. The closed pipes add nothing to the warning about that.
    let warning = "vali: warning: the report names /tmp/example/traffic.c, which does not exist here\n";
    assert_eq!((&*done.stdout, &*done.stderr), ("<!doctype", warning));
}

#[test]
fn verbose_shows_the_commands_that_run_and_changes_nothing_else() {
    let project = Project::new(MPICH);
    project.write("gcd.c", GCD);
    let logs = |done: &Done, command: &str| {
        done.stderr.lines().any(|line| line.starts_with("vali: debug: ") && line.contains(command))
    };
    assert!(logs(&project.sh("VALI_VERBOSE=1 vali-cc gcd.c -o gcd"), "mpicc.mpich"));

    let run = |command: &str| project.sh(&format!("echo 8 3 2 | UNRELATED=a-secret vali {command}"));
    for command in ["--verbose run -n 3 --timeout 60 -- ./gcd", "run --verbose -n 3 --timeout 60 -- ./gcd"] {
        let done = run(command);
        assert!(logs(&done, "mpiexec") && !done.stderr.contains("a-secret"), "{}", done.stderr);
        assert_eq!(done.stdout, "1\n");
    }
    // After the program's name, the option is the program's.
    let quiet = run("run -n 3 --timeout 60 ./gcd --verbose");
    assert!(!quiet.stderr.contains("debug"), "{}", quiet.stderr);
    assert_eq!(run("report --verbose").stdout, run("report").stdout);
}
