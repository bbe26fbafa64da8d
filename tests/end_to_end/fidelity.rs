//! A measured program behaves like the plain one where probes could easily change it: floating-point rounding,
//! tail calls and line numbers. An interrupted `vali-cc` cleans up like the compiler.

use std::collections::BTreeSet;

use crate::support::*;

const SUMS: &str = include_str!("../programs/sums.c");
const TAILS: &str = include_str!("../programs/tails.c");

#[test]
fn vectorised_sums_keep_their_bits() {
    let builds = [
        (MPICH, "vali-cc", "$MPICC", "-O2 -fopenmp"),
        (MPICH, "vali-c++", "$MPICXX", "-Ofast -fopenmp-simd"),
        (MPICH, "vali-cc", "$MPICC", "-O3 -march=native -fopenmp"),
        (OPEN_MPI, "vali-c++ -x c++", "$MPICXX -x c++", "-O2 -fopenmp"),
        (OPEN_MPI, "vali-cc", "$MPICC", "-O2 -ffast-math -fopenmp-simd"),
    ];
    for (toolchain, measuring, plain, flags) in builds {
        let project = Project::new(toolchain);
        project.write("sums.c", SUMS);
        let expected = project.sh(&format!("{plain} {flags} sums.c -o plain -lm; ./plain")).stdout;
        let found = project.sh(&format!("{measuring} {flags} sums.c -o sums -lm; ./sums")).stdout;
        assert_eq!(found, expected, "{toolchain:?} {flags}");

        let lines = covered(&project.elements("report", "lines"));
        let lines: BTreeSet<_> = lines.iter().filter_map(|line| line["node"]["line"].as_u64()).collect();
        assert!(lines.is_superset(&marked(SUMS, "counted")), "{toolchain:?} {flags}: {lines:?}");
        assert_eq!(project.uncovered_lines(), marked(SUMS, "never"));
        let report = project.json("report");
        let omitted =
            report["not_measured"].as_array().unwrap().iter().filter_map(|note| note["line"].as_u64());
        assert!(BTreeSet::from_iter(omitted).is_superset(&marked(SUMS, "unmeasured")));
    }
}

#[test]
fn a_vectorised_loop_without_probes_covers_what_it_would_with_them() {
    let source = "#include <stdlib.h>\ndouble a[9];\nint main(int argc, char **argv) {\n\
                  double sum = 0;\nint n = atoi(argv[1]), i;\nfor (i = 0; i < n; i++)\nsum += a[i];\n\
                  return sum > i;\n}\n";
    let builds = ["-O0", "-Ofast"].map(|level| {
        let project = Project::new(MPICH);
        project.build("sum", source, level);
        project
    });
    for iterations in [0, 1, 5] {
        let [with_probes, vectorised] = builds.each_ref().map(|project| {
            project.sh(&format!("rm -rf .vali; ./sum {iterations}"));
            let report = project.json("report");
            ["lines", "branches", "all-c-uses", "all-p-uses"].map(|criterion| counts(&report, criterion))
        });
        assert_eq!(with_probes, vectorised, "{iterations} iterations");
    }
}

#[test]
fn tail_calls_use_no_stack_and_keep_their_callers() {
    let other = "long here(long, long);\nlong step(long n) { return n & 1; }\n\
                 long elsewhere(long n, long total) { return here(n, total); }\n";
    for (toolchain, driver) in
        [(MPICH, "vali-cc"), (OPEN_MPI, "vali-cc"), (MPICH, "vali-c++"), (OPEN_MPI, "vali-c++ -x c++")]
    {
        let project = Project::new(toolchain);
        project.write("tails.c", TAILS);
        project.write("other.c", other);
        let run = format!(
            "{driver} -O2 tails.c other.c -o tails; ulimit -s 8192; vali run -n 1 --timeout 60 -- ./tails"
        );
        assert_eq!(
            project.sh(&run).stdout,
            "2999998 1 1000000 2000000 5 500000 500000\n",
            "{toolchain:?} {driver}"
        );
        assert_eq!(project.uncovered_lines(), marked(TAILS, "never"), "{toolchain:?} {driver}");
        assert_eq!(project.json("report")["not_measured"], serde_json::json!([]));

        let barriers = covered(&project.elements("report --context 3", "all-collectives"));
        let callers = barriers[0]["node"]["via"].as_array().unwrap();
        assert_eq!([name(TAILS, &callers[0]), name(TAILS, &callers[2])], ["last", "onward"]);
        assert_eq!((callers[1]["file"].as_str(), barriers.len()), (Some("other.c"), 1));
    }
}

#[test]
fn a_required_tail_call_is_measured_without_optimisation() {
    let source = "#include <cstdio>\nlong next(long n);\nlong down(long n, long total) {\nif (!n) return total;\n\
                  [[clang::musttail]] return down(next(n), total + 1);\n}\n\
                  int main() { std::printf(\"%ld\", down(1000000, 0)); }\n";
    let project = Project::new(OPEN_MPI);
    project.write("next.cpp", "long next(long n) { return n - 1; }\n");
    project.build_cxx("down", source, "next.cpp");
    assert_eq!(project.sh("ulimit -s 8192; ./down").stdout, "1000000");
    let report = project.json("report");
    assert_eq!((counts(&report, "lines"), counts(&report, "branches")), ((5, 5), (2, 2)));
}

#[test]
fn lines_keep_their_numbers_after_raw_strings() {
    let source = "#include <stdio.h>\n#define SAME(text) text\n\
                  const char *one = R\"(1\n2)\", *two = R\"x(3\n#4\n5)x\";\nconst void *wide = SAME(LR\"(\n)\");\n\
                  int main(int argc, char **argv) {\n\
                  const char *three = R\"(\n)\"; if (argc > 1) puts(three); /* @shared */\n\
                  if (argc > 2)\nputs(one); /* @never */\nprintf(\"%d\", __builtin_LINE());\n}\n";
    for (toolchain, driver, ending) in [
        (MPICH, "vali-cc", "\r\n"),
        (OPEN_MPI, "vali-c++ -x c++", "\n"),
        (OPEN_MPI, "vali-c++ -x c++", "\r\n"),
    ] {
        let project = Project::new(toolchain);
        project.write("raw.c", source.replace('\n', ending));
        assert_eq!(project.sh(&format!("{driver} raw.c -o raw; ./raw")).stdout, "14");
        assert_eq!(project.uncovered_lines(), marked(source, "never"));
        assert!(names(source, &project.elements("report", "branches"), &["node"]).contains("shared"));
    }
}

#[test]
fn lines_that_a_line_directive_puts_in_a_missing_file_stay_in_the_compiled_file() {
    let source = "#include <stdio.h>\nint main(int argc, char **argv) {\n#line 70 \"gone.y\"\nif (argc > 1)\n\
                  \n\n\n\n\n\n\n\n\n\nputs(\"a\"); /* @never */\n#line 1 \"kept.y\"\nfflush(stdout);\n\
                  #line 30 \"gone.c\"\nif (argc > 2)\nputs(\"b\"); /* @never */\nprintf(\"%d\", __builtin_LINE());\n}\n";
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("kept.y", "flush\n");
        project.build("parser", source, "");
        assert_eq!(project.sh("./parser").stdout, "32");
        assert_eq!(project.files(), set(["kept.y", "parser.c"]));
        assert_eq!(project.uncovered_lines(), marked(source, "never"));
        let said = project.sh("rm kept.y; vali report --format lcov").stderr;
        assert!(said.contains("kept.y, which does not exist"), "{said}");
    }
}

#[test]
fn a_signal_leaves_no_scratch_folder_and_no_object_without_probes() {
    let project = Project::new(MPICH);
    project.write("one.c", "int one(void) { return 1; }\n");
    // This compiler waits until the plain object exists, and then hangs if it is given the file that $STALL names.
    project.write(
        "slow",
        "#!/bin/bash\ncase \"$*\" in *$STALL*) until [ -s one.o ]; do sleep 0.02; done\n\
         (sleep 600; touch late) & echo $! > pid; mv pid stalled; wait; esac\nexec $MPICC \"$@\"\n",
    );
    project.sh("chmod +x slow; mkdir tmp");
    for (signal, number, stall) in [("TERM", 15, "has-mpi.c"), ("INT", 2, "probed.i"), ("HUP", 1, "probed.i")]
    {
        let done = project.sh(&format!(
            "rm -f stalled; set -m
            TMPDIR=$PWD/tmp VALI_CACHE=cache STALL={stall} env --default-signal vali-cc ./slow -c one.c &
            until [ -e stalled ]; do sleep 0.02; done
            kill -{signal} $!; wait $! || echo $?
            is_running() {{ grep -qs 'State:.[RS]' /proc/$(cat stalled)/status; }}
            for _ in $(seq 600); do is_running || break; sleep 0.05; done
            if is_running; then echo the compiler is still running; fi
            ls -A tmp; ls -A cache | grep -v ^shim- || true; ls *.o 2>/dev/null || true"
        ));
        assert_eq!(done.stdout, format!("{}\n", 128 + number), "{signal}");
    }
}

#[test]
fn an_output_of_any_mpi_call_is_a_def_in_cxx() {
    let source = "#include <mpi.h>\nint main(int argc, char **argv) {\nint major, minor;\nMPI_Init(&argc, &argv);\n\
                  minor = -1; /* @before */\nif (argc > 0) MPI_Get_version(&major, &minor); /* @call */\n\
                  MPI_Finalize();\nreturn minor < 0; /* @result */\n}\n";
    let project = Project::new(MPICH);
    project.build_cxx("version", source, "");
    project.sh("vali run -n 1 --timeout 60 -- ./version");
    let pairs = names(source, &covered(&project.elements("report", "all-c-uses")), &["def", "use"]);
    assert!(pairs.contains("call result") && !pairs.contains("before result"), "{pairs:?}");
}
