//! `vali-cc` as a compiler driver: it takes the compiler's command line in all the forms that builds use.

use crate::support::*;

const TWICE: &str = "int twice(int x) {\n  return 2 * x;\n}\n";
const MAIN: &str = "int twice(int);\nint main(void) {\n  return twice(0);\n}\n";

#[test]
fn commands_that_make_no_object_say_and_write_what_the_compiler_does() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("a.c", "#include \"a.h\"\nint f(void) { return VALUE; }\n");
        project.write("a.h", "#define VALUE 1\n");
        for arguments in [
            "-E a.c",
            "-S a.c -o -",
            "-M a.c",
            "-MM a.c",
            "--version",
            "-show",
            "-show -c a.c",
            "-fsyntax-only a.c",
            "-E -x c - < a.c",
            "-c a.c -MD -MP -MT 'x y' -MF d; cat d",
            "-c a.c -Wp,-MMD,d; cat d",
            "-c a.c -MMD -o b.o; cat b.d",
            "-Werror -c a.c -Xpreprocessor -DA -Wp,-DB",
            "-c -x c - -o s.o <<< 'int f(void) { return g; }'",
            "-v 2>&1 | grep -c version",
        ] {
            let [plain, measured] = ["$MPICC", "vali-cc"].map(|compiler| {
                let done = project.try_sh(&format!("rm -f d b.d; {compiler} {arguments}"));
                (done.status, done.stdout, done.stderr)
            });
            assert_eq!(measured, plain, "{arguments}");
        }
    }
}

#[test]
fn an_object_is_measured_however_it_is_compiled_and_linked() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("twice.c", TWICE);
        project.write("main.c", MAIN);
        project.write("empty.S", ".section .note.GNU-stack,\"\",%progbits\n");
        project.write("all.h", "#include <stdio.h>\n");
        project.write("options", "-c \"twice.c\"\r\n-o 'two.o'\r\n");
        for script in [
            "vali-cc -c twice.c main.c empty.S; vali-cc twice.o main.o empty.o",
            "vali-cc twice.c main.c empty.S",
            "vali-cc @options; vali-cc two.o main.c",
            "cp twice.c twice.txt; vali-cc -x c twice.txt -x none main.c",
            "vali-cc -x c - main.c < twice.c",
            "vali-cc -O2 -flto -c twice.c main.c; vali-cc -O2 -flto twice.o main.o",
            "export VALI_CC=\"$MPICC -O2 -flto\"; vali-cc -c twice.c main.c; vali-cc twice.o main.o",
            "vali-cc -O2 -masm=intel -mcmodel=large twice.c main.c",
            "vali-cc -c -x c-header all.h -o all.h.gch; vali-cc -include all.h twice.c main.c",
            "vali-cc -shared -fPIC twice.c -o libtwice.so; vali-cc main.c -L. -ltwice -Wl,-rpath,'$ORIGIN'",
            "VALI_CC=\"ccache $MPICC -O1\" vali-cc twice.c main.c",
            "for i in 1 2; do ccache vali-cc -c twice.c; ccache vali-cc -c main.c; done; vali-cc twice.o main.o",
            "vali-cc $PLAIN_CC -c twice.c main.c; $PLAIN_CC twice.o main.o",
            "vali-cc -g -gsplit-dwarf -std=c89 -pedantic -Werror -c twice.c main.c; vali-cc twice.o main.o",
            "VALI_CC=$PLAIN_CC vali-cc -static twice.c main.c",
        ] {
            let done =
                project.sh(&format!("rm -rf .vali *.o; export CCACHE_DIR=$PWD/ccache; {script}; ./a.out"));
            assert_eq!(counts(&project.json("report"), "lines"), (4, 4), "{script}");
            // Open MPI's wrapper doesn't look into response files, and clang warns of what it then adds.
            assert!(done.stderr.is_empty() || script.contains('@'), "{script}: {}", done.stderr);
        }
    }
}

#[test]
fn a_library_that_is_opened_at_run_time_counts_once_any_run_has_loaded_it() {
    let host = "#include <dlfcn.h>\n#include <mpi.h>\nint main(int argc, char **argv) {\n  MPI_Init(0, 0);\n  if (argc > 1) ((void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), \"talk\"))();\n  return MPI_Finalize();\n}\n";
    let plugin = "#include <mpi.h>\nvoid talk(void) {\n  int x = 0;\n  MPI_Sendrecv_replace(&x, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);\n}\n";
    for (toolchain, linker) in TWO_TOOLCHAINS.into_iter().zip(["vali-cc", "$MPICC"]) {
        let project = Project::new(toolchain);
        project.write("host.c", host);
        project.write("plugin.c", plugin);
        project.sh(&format!("vali-cc -fPIC -c host.c plugin.c; {linker} host.o -o host -ldl; {linker} -shared -Wl,-Bsymbolic plugin.o -o plugin.so"));
        project.sh("vali run -n 2 --timeout 60 -- ./host ./plugin.so; vali run -n 2 --timeout 60 -- ./host");
        let report = project.json("report");
        assert_eq!(
            (counts(&report, "all-edges-s"), counts(&report, "lines"), &report["warnings"]),
            ((1, 1), (7, 7), &serde_json::json!([]))
        );
    }
}

#[test]
fn filters_choose_the_files_and_a_system_folder_can_be_opted_in() {
    let project = Project::new(MPICH);
    project
        .write("src/main.c", "#include <lib.h>\nint twice(int);\nint main(void) { return twice(zero()); }\n");
    project.write("third party/twice.c", TWICE);
    project.write("dep/lib.h", "static inline int zero(void) { return 0; }\n");
    let files = |settings: &str| {
        project.sh(&format!("rm -rf .vali; {settings} vali-cc -isystem dep src/*.c third*/*.c; ./a.out"));
        project.files()
    };
    assert_eq!(files(""), set(["src/main.c", "third party/twice.c"]));
    assert_eq!(files("VALI_EXCLUDE='third party'"), set(["src/main.c"]));
    assert_eq!(files("VALI_INCLUDE='tw*.c:absent'"), set(["third party/twice.c"]));
    assert_eq!(files("VALI_ISYSTEM=dep VALI_EXCLUDE=$PWD/src"), set(["dep/lib.h", "third party/twice.c"]));
    let refused = project.try_sh("VALI_EXCLUDE='a[' vali-cc -c src/main.c").exits(2);
    assert!(refused.stderr.contains("VALI_EXCLUDE holds a bad pattern"), "{}", refused.stderr);
}

#[test]
fn without_warnings_a_build_keeps_its_errors_and_dependency_files() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("twice.c", format!("#include \"a.h\"\nstatic int unused;\n{TWICE}"));
        project.write("a.h", "");
        project.write("main.c", MAIN);
        project.write("bad.c", "int f(void) { return missing; }\n");
        for arguments in [
            "-c twice.c -MD -MP -MT 'x y' -MF d; cat d",
            "-c twice.c -MMD -o 'b $.o'; cat b*.d",
            "-c twice.c main.c -MMD; cat twice.d main.d",
            "-c bad.c",
            "-c absent.c",
            "main.c 2>&1 | grep -c 'undefined reference'",
        ] {
            let [plain, measured] = ["$MPICC", "VALI_WARNINGS=off vali-cc"].map(|compiler| {
                let done = project.try_sh(&format!("rm -f d *.d *.o; {compiler} {arguments}"));
                (done.status, done.stdout, done.stderr)
            });
            assert_eq!(measured, plain, "{arguments}");
        }
        assert!(project.sh("vali-cc -Wall -c twice.c").stderr.contains("unused"));
        let quiet =
            project.sh("export VALI_WARNINGS=off; vali-cc -Wall -c twice.c; vali-cc twice.o main.c; ./a.out");
        assert_eq!((&*quiet.stderr, counts(&project.json("report"), "lines")), ("", (4, 4)));
        assert!(
            project.try_sh("VALI_WARNINGS=no vali-cc -c main.c").exits(2).stderr.contains("`on` or `off`")
        );
    }
}
