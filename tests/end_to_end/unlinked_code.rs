//! Every file that `vali-cc` has built for the project counts, whether or not a test links it.

use crate::support::*;

/// A library of two files, a test that uses one of them, a tool that is never run, and a stray object.
fn library_project() -> Project {
    let project = Project::new(MPICH);
    for name in ["used", "unused", "stray"] {
        project.write(&format!("src/{name}.c"), format!("int {name}(void) {{\n  return 0;\n}}\n"));
    }
    project.write("src/tool.c", "int main(void) {\n  return 0;\n}\n");
    project.write("src/test.c", "int used(void);\nint main(void) {\n  return used();\n}\n");
    project.sh(
        "mkdir build; cd build; vali-cc -c ../src/{used,unused,stray}.c; ar rcs libparts.a used.o unused.o; rm *used.o
         vali-cc ../src/test.c libparts.a -o test; vali-cc ../src/tool.c -o tool",
    );
    project
}

fn all_files() -> std::collections::BTreeSet<String> {
    set(["src/stray.c", "src/test.c", "src/tool.c", "src/unused.c", "src/used.c"])
}

#[test]
fn archive_members_objects_and_programs_that_never_ran_count() {
    let project = library_project();
    project.write("other/main.c", "int main(void) { return 0; }\n");
    project.sh("cd other; git init -q; vali-cc main.c -o main; cd ..; build/test");
    assert_eq!(project.files(), all_files());
    project.try_sh("vali report --fail-under lines=50").exits(1);

    project.sh("rm src/stray.c");
    assert!(!project.files().contains("src/stray.c"));
}

#[test]
fn unlinked_files_still_count_in_a_merged_store_without_the_build_folder() {
    let project = library_project();
    project.sh("vali run -- build/test; rm -r build; mv .vali shard; vali merge shard");
    assert_eq!(project.files(), all_files());
}

#[test]
fn removing_the_only_test_of_a_file_is_a_regression() {
    let project = library_project();
    project.sh("VALI_DIR=base vali run -- build/test");
    project.write("src/test.c", "int main(void) {\n  return 0;\n}\n");
    project.sh("cd build; vali-cc ../src/test.c libparts.a -o test; vali run -- ./test");
    let said =
        project.try_sh("vali report --criterion lines --baseline base --fail-on-regression").exits(1).stdout;
    assert!(said.contains("used.c"), "{said}");
}

#[test]
fn objects_for_link_time_optimisation_count_too() {
    for (toolchain, archiver) in [(MPICH, "gcc-ar"), (OPEN_MPI, "ar")] {
        let project = Project::new(toolchain);
        project.write("used.c", "int used(void) { return 0; }\n");
        project.write("unused.c", "int unused(void) { return 0; }\n");
        project.write("test.c", "int used(void);\nint main(void) { return used(); }\n");
        project.sh(&format!(
            "vali-cc -O2 -flto -c used.c unused.c; {archiver} rcs libparts.a unused.o; rm unused.o
             vali-cc -O2 -flto test.c used.o -o test; ./test"
        ));
        assert_eq!(project.files(), set(["test.c", "unused.c", "used.c"]), "{toolchain:?}");
    }
}

#[test]
fn a_file_that_is_no_longer_built_is_a_regression_until_it_is_deleted() {
    let project = library_project();
    project.sh("VALI_DIR=base vali run -- build/test; rm -r build; vali-cc src/tool.c -o tool; vali run -- ./tool; rm src/test.c");
    let gate = "vali report --criterion lines --baseline base --fail-on-regression";
    assert!(project.try_sh(gate).exits(1).stderr.contains("src/used.c is still there"));
    project.sh(&format!("rm src/used.c; {gate}"));
}

#[test]
fn objects_that_are_written_beside_the_sources_count_in_a_shard_that_vali_did_not_start() {
    let project = Project::new(MPICH);
    project.write("src/main.c", "int main(void) { return 0; }\n");
    project.write("src/unused.c", "int unused(void) { return 0; }\n");
    project.sh(
        "mkdir -p objects/{a,b}; touch objects/vali.toml; cd src
         vali-cc -c main.c -o ../objects/a/main.o; vali-cc -c unused.c -o ../objects/b/unused.o; vali-cc ../objects/a/main.o -o main
         VALI_DIR=../shard ./main; cd ..; vali merge shard; rm -r objects",
    );
    assert_eq!(project.files(), set(["src/main.c", "src/unused.c"]));
}
