//! C++ programs behave as they do without probes, and get the right lines, messages and data flow.

use vali_elem::View;

use crate::support::*;

const FORMS: &str = include_str!("../programs/forms.cpp");
const EXCHANGE: &str = include_str!("../programs/exchange.cpp");

fn every_form_keeps_its_meaning_and_gets_the_right_lines(toolchain: Toolchain, flags: &str) {
    let project = Project::new(toolchain);
    project.build_cxx("forms", FORMS, &format!("-w {flags}"));
    let plain = project.sh(&format!("$MPICXX -w {flags} forms.cpp -o plain; ./plain")).stdout;
    assert_eq!(project.sh("vali run -- ./forms").stdout, plain);
    let mut never = marked(FORMS, "never");
    // The last of these lines is compiled only as C++20.
    if !flags.contains("c++20") {
        never.pop_last();
    }
    assert_eq!(project.uncovered_lines(), never);
    for note in project.json("report")["not_measured"].as_array().unwrap() {
        assert_eq!(note["reason"], "no probe can go into the branches of this initializer");
    }
}
test_cases!(every_form_keeps_its_meaning_and_gets_the_right_lines {
    gcc_11(MPICH, "-std=c++11 -O2"),
    clang_17(OPEN_MPI, "-std=c++17 -O2"),
    clang_14(MPICH_CLANG, "-std=c++14 -O0"),
    gcc_20(OPEN_MPI_GCC, "-std=c++20 -O0"),
});

#[test]
fn messages_are_followed_through_templates_members_references_and_lambdas() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("exchange.cpp", EXCHANGE);
        project.sh("VALI_TRACE=paths vali-c++ -std=c++17 -O1 exchange.cpp -o exchange");
        assert_eq!(project.sh("vali run -n 2 --timeout 60 -- ./exchange").stdout, "6\n");
        let elements = |criterion| project.elements("report -n 2", criterion);
        // The virtual function may be entered on either rank, as far as the code tells.
        let edges = covered(&elements("all-edges-s"));
        assert_eq!(
            names(EXCHANGE, &edges, &["send", "recv"]),
            set(["ship/0 post/1", "reply/1 collect/0", "fold/1 parts/0"])
        );

        // Only the call from the lambda has iterations: it is in a loop, and the first call is not.
        let events = elements("all-events-s-loop");
        let shipped = events.iter().filter(|event| name(EXCHANGE, &event["node"]).starts_with("ship"));
        let callers: Vec<_> = shipped
            .map(|event| (name(EXCHANGE, &event["node"]["via"][0]), event["status"] == "covered"))
            .collect();
        assert_eq!(callers, [("again".into(), true), ("again".into(), true)]);

        let uses = elements("all-s-c-uses");
        let replies: Vec<_> =
            uses.iter().filter(|element| name(EXCHANGE, &element["send"]) == "reply/1").cloned().collect();
        assert_eq!(names(EXCHANGE, &replies, &["def", "use"]), set(["set/1 print/0", "fill/1 print/0"]));
        assert_eq!(names(EXCHANGE, &covered(&replies), &["def"]), set(["set/1"]));
        assert!(names(EXCHANGE, &covered(&uses), &["recv", "use"]).contains("post/1 add/1"));
        if toolchain.compiler == "clang" {
            project.assert_probes_agree_with_paths(View { ranks: Some(2), ..View::default() });
        }
    }
}

#[test]
fn a_def_that_an_exception_cuts_short_reaches_nothing() {
    let source = "int fail(int x) { if (x) throw x; return x; }\nint main(int argc, char **) {\n  int x = 0; /* @before */\n  try {\n    x = fail(argc); /* @cut */\n    fail(0);\n  } catch (int) {\n  }\n  return x; /* @read */\n}\n";
    let project = Project::new(MPICH);
    project.build_cxx("cut", source, "-O2");
    project.sh("vali run -- ./cut");
    let uses: Vec<_> = project
        .elements("report", "all-c-uses")
        .into_iter()
        .filter(|pair| name(source, &pair["use"]) == "read")
        .collect();
    assert_eq!(names(source, &uses, &["def"]), set(["before", "cut"]));
    assert_eq!(names(source, &covered(&uses), &["def"]), set(["before"]));
}

#[test]
fn a_header_of_several_objects_and_programs_is_merged() {
    let header = "#include <cassert>\ntemplate <class T> struct Box {\n  static int sign(T x) {\n    assert(x == x);\n    if (x < 0)\n      return -1;\n    if (x > 0)\n      return 1;\n    return 0;\n  }\n};\n";
    let project = Project::new(MPICH);
    project.write("inc/box.h", header);
    project.write("low.cpp", "#include \"inc/box.h\"\nint low() { return Box<int>::sign(-1); }\n");
    project
        .write("a.cpp", "#include <box.h>\nint low();\nint main() { return low() + Box<int>::sign(2); }\n");
    project.write(
        "sub/b.cpp",
        "#include <vector>\n#include \"../inc/box.h\"\nint main() { return Box<double>::sign(0); }\n",
    );
    project.sh("vali-c++ -Iinc a.cpp low.cpp -o a; cd sub; vali-c++ -O2 b.cpp -o ../b; cd ..; ./a");
    // Line 3 is the `main` of b.cpp.
    assert_eq!(project.uncovered_lines(), [3, 9].into());
    project.sh("./b");
    let report = project.json("report");
    // The failure of the assertion is the one outcome left.
    assert_eq!((counts(&report, "branches"), &report["functions"]["measured"]), ((5, 6), &4.into()));
    assert_eq!(project.uncovered_lines(), [].into());
}

#[test]
fn a_coroutine_still_runs_and_is_named() {
    let source = "#include <coroutine>\nstruct Task { struct promise_type {\n  Task get_return_object() { return {}; }\n  std::suspend_never initial_suspend() { return {}; }\n  std::suspend_never final_suspend() noexcept { return {}; }\n  void return_void() {}\n  void unhandled_exception() {}\n}; };\nTask set(int &x) { x = 0; co_return; }\nint main() { int x = 1; set(x); return x; }\n";
    let project = Project::new(MPICH);
    project.build_cxx("task", source, "-std=c++20");
    project.sh("vali run -- ./task");
    let note = &project.json("report")["not_measured"][0];
    assert_eq!((&note["function"], &note["reason"]), (&"set".into(), &"it is a coroutine".into()));
    assert_eq!(project.uncovered_lines(), [7].into());
}
