//! Every report says what was not measured.

use crate::support::*;

#[test]
fn every_format_names_a_function_that_is_not_measured() {
    let project = Project::new(MPICH);
    let source = "static int outer(int k) {\nint twice(int x) { return k * x; }\nreturn twice(0);\n}\n\
                  int main(void) { return outer(2); }\n";
    project.build("nested", source, "");
    project.sh("./nested");
    for options in ["text", "text --criterion lines", "markdown", "json", "sarif", "dot"] {
        let report = project.sh(&format!("vali report --format {options}")).stdout;
        assert!(report.contains("clang cannot parse it"), "{options}: {report}");
    }
    for command in
        ["report --format lcov", "report --format cobertura", "report --format dot --criterion lines", "runs"]
    {
        let warnings = project.sh(&format!("vali {command}")).stderr;
        assert!(warnings.contains("not measured: nested.c:1: `outer`"), "{command}: {warnings}");
    }
}

#[test]
fn reports_name_the_sources_that_get_no_probes() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("main.c", "int one(void), two(void);\nint main(void) { return one() + two() - 3; }\n");
        project.write("one.i", "int one(void) { return 1; }\n");
        project.write("data.s", ".section .note.GNU-stack,\"\",@progbits\n");
        project.sh("vali-cc -c one.i; vali-cc -flto -c data.s; mkfifo two.c; echo 'int two(void) { return 2; }' > two.c &
            timeout 60 vali-cc two.c main.c one.o data.o -o main; ./main");
        let report = project.json("report");
        let files =
            report["not_measured"].as_array().unwrap().iter().filter_map(|note| note["file"].as_str());
        assert_eq!(Vec::from_iter(files), ["data.s", "one.i", "two.c"]);
        assert_eq!(counts(&report, "lines"), (1, 1));
    }
}

#[test]
fn reports_name_the_branches_of_a_member_initializer() {
    let source = "struct Size {\nint value;\nSize(int given) : value(given < 0 ? 0 : given) {}\n};\n\
                  int main(int argc, char **) { return Size(-argc).value; }\n";
    let project = Project::new(MPICH);
    project.build_cxx("size", source, "");
    let report = project.sh("./size; vali report").stdout;
    assert!(
        report.contains("size.cpp:3: a statement of `Size::Size`: no probe can go into the branches"),
        "{report}"
    );
}
