//! Snapshots of the user's code with its probes. To keep them short, `$` stands for the prefix `__vali_`,
//! and `PROBE(mask, bits)` for the test of a mask that `probes::masks` writes.

use expect_test::{Expect, expect};

use super::source_file::dump_of;
use crate::probes::RuntimeSettings;
use crate::translate::Translation;

/// Options that ask for fast paths and tail calls. `-flto` rules out probes in assembly, which are long.
const OPTIMIZED: &[&str] = &["-O2", "-flto"];

fn check(source: &str, expected: Expect) {
    check_with("test.c", &["-flto"], source, expected);
}

/// The snapshot starts at the function `f`, which leaves out the prelude and any headers.
fn check_with(name: &str, flags: &[&str], source: &str, expected: Expect) {
    expected.assert_eq(&dump_of(name, flags, source, |translation| probed_text(translation)));
}

fn probed_text(translation: &Translation) -> String {
    let runtime = RuntimeSettings {
        compile_record: None,
        logs_paths: false,
        has_thread_sanitizer: false,
        keeps_races: false,
        library: "libvali.so".into(),
        glue: None,
    };
    let text = String::from_utf8(translation.instrumented(&runtime, true).unwrap()).unwrap();
    let from_f = &text[text.find(" f(").unwrap() + 1..];
    let shortened = shorten_probes(from_f).replace("__vali_", "$");
    let lines = shortened.lines().map(str::trim);
    let is_line_marker = |line: &str| line.starts_with("# ");
    lines.filter(|line| !line.is_empty() && !is_line_marker(line)).flat_map(|line| [line, "\n"]).collect()
}

fn shorten_probes(mut text: &str) -> String {
    let mut shortened = String::new();
    while let Some((before, probe)) = text.split_once("(__builtin_expect(__vali_missing[") {
        let (_, call) = probe.split_once("? __vali_miss").unwrap();
        let (arguments, after) = call.split_once(" : (void)0)").unwrap();
        shortened += &format!("{before}PROBE{arguments}");
        text = after;
    }
    shortened + text
}

#[test]
fn a_branch_is_probed_inside_its_condition_and_a_local_tracks_the_latest_def() {
    check(
        "int f(int a) {
             if (a > 0)
                 return 1;
             while (a < 0)
                 a++;
             return a;
         }",
        expect![[r#"
            f(int a) {unsigned $h0 = 1u;(void)(PROBE(4, 1), $h0 = 1u);{
            if (((a > 0) ? ((void)(PROBE(0, 1)), 1) : ((void)(PROBE(1, 1)), 0)))
            return 1;
            while (((a < 0) ? ((void)(PROBE(2, $h0), $h0 = 2u), 1) : ((void)(PROBE(3, $h0)), 0)))
            a++;
            return a;
            };}
        "#]],
    );
}

#[test]
fn a_case_is_probed_on_the_jump_but_not_on_falling_through() {
    check(
        "void f(int a, int *out) {
             switch (a) {
             case 1: *out = 1;
             case 2: *out = 2;
             }
         }",
        expect![[r#"
            f(int a, int *out) {(void)(PROBE(5, 1));{
            switch (a) if (0) { default: (void)(PROBE(0, 1)); break; } else  { if (0) {
            case 1: (void)(PROBE(1, 1)); } *out = 1; if (0) {
            case 2: (void)(PROBE(2, 1)); } (void)(PROBE(3, 1)); *out = 2;
            }
            }(void)(PROBE(4, 1));}
        "#]],
    );
}

#[test]
fn an_mpi_call_goes_through_a_wrapper_that_gets_its_site() {
    check(
        "#include <mpi.h>
         int f(int a, MPI_Datatype type, MPI_Comm comm, MPI_Status *status) {
             MPI_Send(&a, 1, type, 0, 0, comm);
             MPI_Recv(&a, 1, type, 0, 0, comm, status);
             return a;
         }",
        expect![[r#"
            f(int a, MPI_Datatype type, MPI_Comm comm, MPI_Status *status) {unsigned $l5 = 0;unsigned $m0 = 0;struct $call ** $p = $pending();const struct $call * $x = $entered($p, 3729356046086683290ul, 3729356046086683290ul);(void)(PROBE(4, 1), $m0 = 0);{
            ((void)(PROBE(0, 1)), ({  __auto_type $t4 = ((void)0, ($MPI_Send(($buffer($u.base + 0u, 0, 68, 4u), $x), $u.base + 0u, 1, &a, 1, type, 0, 0, comm))); (void)(PROBE(1, 1)); $t4; }));
            ((void)(PROBE(2, 1)), ({  __auto_type $t7 = ((void)0, ($MPI_Recv(($buffer($u.base + 1u, 1, 68, 4u), $x), $u.base + 1u, 0, &a, 1, type, 0, 0, comm, status))); (void)($m0 = $batch($u.base + 1u), PROBE(3, 1), (__builtin_expect($m0 != $l5 && $m0, 0) ? $use($l5 = $m0, $u.base + 5u) : (void)0)); $t7; }));
            return a;
            };}
        "#]],
    );
}

#[test]
fn a_directive_gets_clauses_for_the_locals_of_its_probes() {
    check_with(
        "test.c",
        &["-flto", "-fopenmp"],
        "int f(int n, int last) {
             #pragma omp parallel for
             for (int i = 0; i < n; i++)
                 last = i;
             return last;
         }",
        expect![[r#"
            f(int n, int last) {unsigned long $b1_2 = 0;_Bool * $c = (_Bool *)$u.cells + 0;unsigned $h2 = 1u;unsigned long $n0 = 0;unsigned long $p0 = 0;unsigned long $s1_2 = 0;unsigned long $w1_2 = 0;(void)(PROBE(2, 1), $h2 = 1u);{
            {$s1_2 = $w1_2 = $b1_2 = 0;$n0 = $p0 = 0;
            #pragma omp parallel for firstprivate($c, $h2) reduction(+:$n0) reduction(max:$p0, $w1_2)
            for (int i = 0; i < n; i++) {if (!$n0++) $p0 = $forked($c + 5); (void)(PROBE(0, 1), $h2 = 2u, $w1_2 = (4 + 1ul) << 32 | 0); do
            last = i; while (0);}$loaded($c + 5, $n0, $n0 ? $p0 : $default_team());if ($w1_2 || ($w1_2 = $s1_2)) { $h2 = 1u << (((unsigned)($w1_2 >> 32) - 1 - 3u + 0) & 31); } (void)(PROBE(1, $h2));}
            return last;
            };}
        "#]],
    );
}

#[test]
fn a_cxx_call_leaves_its_site_in_a_temporary_and_the_next_statement_has_the_probe() {
    check_with(
        "test.cpp",
        &["-flto"],
        "int g(int);
         void f(int *out) {
             *out = g(1);
         }",
        expect![[r#"
            f(int *out) {struct $call ** $p = $pending();const struct $call * $x = $entered($p, 6524948700472634239ul, 6524948700472634239ul);(void)(PROBE(1, 1));{
            *out = ((void)$guard_outlined($p, $x, 16196502642553237864ul, 0), g(1)); (void)(PROBE(0, 1));
            };}
        "#]],
    );
}

#[test]
fn an_innermost_loop_gets_a_fast_path_with_no_probe_in_its_iterations() {
    check_with(
        "test.c",
        OPTIMIZED,
        "void f(double *a, int n) {
             for (int i = 0; i < n; i++)
                 a[i] = 0;
         }",
        expect![[r#"
            f(double *a, int n) {unsigned $h0 = 1u;(void)(PROBE(4, 1), $h0 = 1u, $h0 = 2u);{ { if (__builtin_expect(!(*(volatile unsigned *)&$missing[0] & ($h0)), 1)) {
            for (int i = 0; ((i < n) ? ((void)($h0 = 4u), 1) : ((void)(PROBE(1, $h0)), 0)); i++)
            a[i] = 0;
            } else {
            for (int i = 0; ((i < n) ? ((void)(PROBE(2, $h0), $h0 = 4u), 1) : ((void)(PROBE(3, $h0)), 0)); i++)
            a[i] = 0;}}
            };}
        "#]],
    );
}

#[test]
fn a_deep_tail_call_gets_a_copy_with_nothing_after_the_call() {
    check_with(
        "test.c",
        OPTIMIZED,
        "int g(int);
         int f(int n) {
             return g(n);
         }",
        expect![[r#"
            f(int n) {struct $call ** $p = $pending();const struct $call * $x = $entered($p, 3729356046086683290ul, 3729356046086683290ul);(void)(PROBE(1, 1));{ if ($is_deep(0)) { $hand_over($p, $x, 12257081701804127895ul, 0);
            return g(n);  }
            return ({ struct $pushed $k3; __auto_type $t3 = ($push_inlined(&$k3, $p, $x, 12257081701804127895ul, 0), (void)0, (g(n))); (void)($pop_inlined(&$k3), PROBE(0, 1)); $t3; });
            };}
        "#]],
    );
}

#[test]
fn a_vectorised_sum_keeps_its_text_and_a_copy_of_its_header_has_the_probes() {
    check_with(
        "test.c",
        &["-O2", "-flto", "-ffast-math"],
        "double f(double *a, int n) {
             double sum = 0;
             for (int i = 0; i < n; i++)
                 sum += a[i];
             return sum;
         }",
        expect![[r#"
            f(double *a, int n) {unsigned $h0 = 8u;unsigned $h1 = 1u;(void)(PROBE(4, 1), $h0 = 8u, $h1 = 1u, $h0 = 16u, $h1 = 2u);{
            double sum = 0; { { int $done = 0; for (int i = 0; i < n; i++){ (void)(PROBE(0, 1));(void)(PROBE(1, $h1 | $h0), $h0 = 32u, $h1 = 4u); if ($done++) break; } (void)(PROBE(0, 1));(void)(PROBE(2, $h1)); }
            for (int i = 0; i < n; i++)
            sum += a[i]; (void)(PROBE(3, $h0));}
            return sum;
            };}
        "#]],
    );
}
