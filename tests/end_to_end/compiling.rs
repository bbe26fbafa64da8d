//! `vali-cc` on C sources: it changes neither the compiler's messages nor what the program does, and it measures
//! the right lines.

use vali_elem::View;

use crate::support::*;

const FORMS: &str = include_str!("../programs/forms.c");

#[test]
fn every_statement_form_keeps_its_meaning_and_gets_the_right_lines() {
    for (toolchain, level) in ALL_TOOLCHAINS.into_iter().zip(["-O2", "-O2", "-O0 -g", "-O0 -g"]) {
        let project = Project::new(toolchain);
        project.build("forms", FORMS, level);
        let plain = project.sh(&format!("$MPICC -w {level} forms.c -o plain; ./plain")).stdout;
        assert_eq!(project.sh("vali run -- ./forms").stdout, plain);
        assert_eq!(project.uncovered_lines(), marked(FORMS, "never"), "{toolchain:?}");
        let left_out = project.json("report")["not_measured"].clone();
        assert_eq!(
            (left_out.as_array().unwrap().len(), &left_out[0]["reason"]),
            (1, &"it calls _setjmp".into()),
            "{left_out}"
        );
    }
}

#[test]
fn the_probes_of_every_statement_form_agree_with_its_paths() {
    // clang evaluates operands from left to right, as the graph has them, and `longjmp` follows no edge.
    let project = Project::new(OPEN_MPI);
    project.write("forms.c", FORMS.replace("jumps());", "0);"));
    project.sh("VALI_TRACE=paths vali-cc -w -O1 forms.c -o forms; vali run -- ./forms");
    project.assert_probes_agree_with_paths(View::default());
}

#[test]
fn lines_agree_with_those_of_gcov_wherever_both_tools_count_a_line() {
    let sources = [
        ("forms.c", FORMS, "vali-cc", "$MPICC"),
        ("forms.cpp", include_str!("../programs/forms.cpp"), "vali-c++", "$MPICXX"),
    ];
    for (name, source, measuring, plain) in sources {
        let project = Project::new(MPICH);
        project.write(name, source);
        project.sh(&format!(
            "{measuring} -w {name}; ./a.out; {plain} -w --coverage -c {name}; {plain} --coverage forms.o; ./a.out"
        ));
        let gcov: serde_json::Value =
            serde_json::from_str(&project.sh("gcov -j -t forms.gcda").stdout).unwrap();
        let file = gcov["files"].as_array().unwrap().iter().find(|file| file["file"] == name).unwrap();
        let mut covered_for_gcov = std::collections::HashMap::<u64, bool>::new();
        for line in file["lines"].as_array().unwrap() {
            *covered_for_gcov.entry(line["line_number"].as_u64().unwrap()).or_default() |= line["count"] != 0;
        }
        project.sh(&format!("{measuring} -w {name}"));
        let lines = project.elements("report", "lines");
        let agreements: Vec<_> = lines
            .iter()
            .filter_map(|line| {
                let number = line["node"]["line"].as_u64().unwrap();
                Some((number, *covered_for_gcov.get(&number)? == (line["status"] == "covered")))
            })
            .collect();
        assert!(agreements.len() * 10 > lines.len() * 9, "{name}");
        // gcov counts a `catch` whose type is only tested. It also gives the last line of a range-based `for` the
        // code that destroys the range.
        let is_explained = |number: u64| {
            let text = source.lines().nth(number as usize - 1).unwrap();
            text.contains("catch (const std::logic_error") || text.contains("sum += value; /* @never */")
        };
        assert_eq!(
            agreements.iter().find(|(number, agree)| !agree && !is_explained(*number)),
            None,
            "{name}"
        );
    }
}

#[test]
fn a_source_error_gives_the_compilers_own_message_and_status() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("broken.c", "int main(void) {\n  return missing + ;\n}\n");
        project.write("warns.c", "int f(int unused) { int x; return 0; }\n");
        for arguments in [
            "-c broken.c",
            "broken.c -o p",
            "-Wall -Wextra -c warns.c",
            "-Wall -Werror -c warns.c",
            "absent.c",
            "-E warns.c",
        ] {
            let plain = project.try_sh(&format!("$MPICC {arguments}"));
            let measured = project.try_sh(&format!("vali-cc {arguments}"));
            assert_eq!(
                (measured.status, measured.stderr, measured.stdout),
                (plain.status, plain.stderr, plain.stdout),
                "{arguments}"
            );
        }
        assert!(!project.path("broken.o").exists());
    }
}

#[test]
fn depth_and_callers_are_counted_across_files_headers_macros_and_archives() {
    let project = Project::new(MPICH);
    project.write("inc/net.h", "#include <mpi.h>\n#define PING(v) MPI_Send(&(v), 1, MPI_INT, 1, 0, MPI_COMM_WORLD)\nstatic inline int twice(int x) {\n  return 2 * x;\n}\nvoid burst(int n);\n");
    project.write(
        "net.c",
        "#include \"net.h\"\nvoid burst(int n) {\n  for (int i = 0; i < twice(n); i++)\n    PING(i);\n}\n",
    );
    project.write("unused.c", "int unused(void) { return 1; }\n");
    project.write(
        "main.c",
        "#include \"net.h\"\nint main(void) {\n  int rank, v;\n  MPI_Init(0, 0);\n  MPI_Comm_rank(MPI_COMM_WORLD, &rank);\n  if (rank == 0) {\n    burst(1);\n    for (int i = 0; i < 2; i++) burst(1);\n  } else\n    for (int i = 0; i < twice(3); i++) MPI_Recv(&v, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);\n  return MPI_Finalize();\n}\n",
    );
    project.write("Makefile", "CFLAGS = -O2 -Iinc -MMD -ffunction-sections -fdata-sections\napp: main.o libnet.a\n\t$(CC) -Wl,--gc-sections -o $@ main.o -L. -lnet\nlibnet.a: net.o unused.o\n\tar rcs $@ $^\n");
    project.sh("make -j2 CC=vali-cc; strip app; rm *.o *.a; vali run -n 2 --timeout 60 -- ./app; rm app");
    assert_eq!(
        project.read("net.d").split_whitespace().take(3).collect::<Vec<_>>(),
        ["net.o:", "net.c", "inc/net.h"]
    );

    let events = project.elements("report -n 2", "all-events-s-loop");
    assert!(events.iter().all(|event| event["status"] == "covered"
        && event["node"]["file"] == "net.c"
        && event["node"]["line"] == 4));
    let called_from =
        |line: u64| events.iter().filter(|event| event["node"]["via"][0]["line"] == line).count();
    assert_eq!((called_from(7), called_from(8)), (2, 4));
    assert_eq!(counts(&project.json("report -n 2 --context 0"), "all-events-s-loop"), (4, 4));
    assert_eq!(project.files(), set(["inc/net.h", "main.c", "net.c"]));
    assert_eq!(
        project.elements("report", "lines").iter().filter(|line| line["node"]["file"] == "inc/net.h").count(),
        2
    );
}

#[test]
fn a_plain_compiler_works_where_the_build_names_mpi_itself() {
    let project = Project::new(MPICH);
    project.write("gcd.c", GCD);
    let flags = |prefix: &str| format!("$($MPICC -show | tr ' ' '\\n' | grep -E '^-{prefix}')");
    project.sh(&format!(
        "export VALI_CC=gcc; vali-cc {} -c gcd.c; vali-cc gcd.o -o gcd {}",
        flags("I"),
        flags("[lL]")
    ));
    project.sh("echo 8 3 2 | vali run -n 3 --timeout 60 -- ./gcd");
    assert_eq!(counts(&project.json("report -n 3"), "all-sync-events-loop"), (4, 48));
}

#[test]
fn a_bom_crlf_latin_1_and_an_odd_path_change_no_element() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.build("gcd", GCD, "");
        let saved =
            GCD.replace('\n', "\r\n").replace("Greatest", "\0").replace("printf(\"%d", "printf(\"\0%d");
        let bytes: Vec<_> =
            "\u{feff}".bytes().chain(saved.bytes().map(|byte| if byte == 0 { 0xe9 } else { byte })).collect();
        project.write("mon dossier/pgcd \"é\".c", bytes);
        project.sh("vali-cc -w mon*/*.c -o odd");
        assert_eq!(project.json("elem odd -n 3")["criteria"], project.json("elem gcd -n 3")["criteria"]);
        let sends = project.elements("elem odd", "all-nodes-s");
        assert_eq!(sends[0]["node"]["file"], "mon dossier/pgcd \"é\".c");
        assert_eq!(names(GCD, &sends, &["node"]), set(["send-a", "send-b", "stop-1", "stop-2", "answer"]));
        project.sh("vali elem odd --format dot | dot -Tplain");
    }
}

#[test]
fn a_function_that_cannot_be_measured_still_runs_and_is_named() {
    let project = Project::new(MPICH);
    let source = "#include <stdio.h>\nint outer(int x) {\n  int inner(int y) { return x + y; }\n  return inner(2);\n}\nint main(void) {\n  printf(\"%d\\n\", outer(1));\n}\n";
    project.build("nested", source, "");
    assert_eq!(project.sh("vali run -- ./nested").stdout, "3\n");
    let report = project.json("report");
    assert_eq!(report["not_measured"][0]["function"], "outer");
    assert_eq!(counts(&report, "lines"), (2, 2));
}

#[test]
fn the_runtime_replaces_none_of_the_programs_symbols() {
    let project = Project::new(MPICH);
    project.build("gcd", GCD, "-lm");
    let symbols = project.sh("nm -D --defined-only \"$(ldd gcd | grep -o '/.*libvali.so')\"").stdout;
    let names: Vec<_> = symbols.lines().filter_map(|line| line.split(' ').next_back()).collect();
    assert!(names.contains(&"MPI_Send"));
    assert_eq!(
        names.iter().find(|name| !["__vali_", "MPI_", "ucp_"].iter().any(|prefix| name.starts_with(prefix))),
        None
    );
}

#[test]
fn deep_nesting_is_measured_up_to_the_limit_and_named_past_it() {
    let project = Project::new(MPICH);
    let ladder = |arms: usize| {
        (0..arms).map(|arm| format!("if (x == {arm}) return {arm};\nelse ")).collect::<String>()
    };
    project.build("deep", &format!("int f(int x) {{ {} return -1; }}\nint g(int x) {{ return x{}; }}\nint main(void) {{ return f(0); }}\n", ladder(1000), " + x".repeat(6000)), "");
    let report = project.json("elem deep");
    assert_eq!(counts(&report, "branches").1, 2000);
    assert_eq!(report["not_measured"][0]["reason"], "it is nested more than 5000 levels deep");
}

#[test]
fn a_huge_function_is_optimised_less_and_keeps_its_options_and_its_coverage() {
    let project = Project::new(MPICH);
    let tests =
        String::from_iter((0..1600).map(|index| format!("  if (values[{index}]) puts(\"{index}\");\n")));
    // Without `-fwrapv`, gcc takes the last comparison to be true.
    let source = format!(
        "int puts(const char *), values[1600] = {{[7] = 1}}, largest = 2147483647;
         int main(void) {{\n{tests}  return largest + 1 > largest;\n}}\n"
    );
    project.write("huge.c", source);
    project.write(
        "keeping-cc",
        "#!/bin/sh\nfor word; do case $word in *probed.i) cp \"$word\" . ;; esac; done; exec gcc \"$@\"\n",
    );
    project.sh("chmod +x keeping-cc; VALI_CC=./keeping-cc VALI_WARNINGS=off vali-cc -O2 -fwrapv -c huge.c; vali-cc huge.o -o huge");
    assert!(project.read("probed.i").contains(r#"__optimize__("O1""#));
    assert_eq!(project.sh("vali run -- ./huge").stdout, "7\n");
    let report = project.sh("vali report --criterion branches").stdout;
    assert!(report.contains("branches 1600/3200"), "{report}");
}
