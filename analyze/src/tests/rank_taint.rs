//! Which conditions are found to differ between ranks or threads.

use std::fmt::Write;

use expect_test::{Expect, expect};

use super::support::{Mpi, with_parsed};
use crate::file_outlines::FileOutlines;
use crate::rank_taint::{RankTaint, Taint};

/// Lists each condition in `source` with what it depends on.
fn check(source: &str, expected: Expect) {
    let dump = with_parsed(Mpi::Mpich, source, |parsed| {
        let file = FileOutlines::new(parsed);
        let rank_taint = RankTaint::new(&file);
        let mut dump = String::new();
        for (function, outline) in file.outlines.iter().enumerate() {
            for scope in 0..outline.scopes.len() {
                let Some(test) = outline.test(scope) else { continue };
                let verdict = match rank_taint.of_scope(&file, function, scope) {
                    taint if taint.differs_by_rank() => "by rank",
                    taint if taint.has(Taint::THREAD) => "by thread",
                    _ => "uniform",
                };
                writeln!(dump, "{}: {verdict}", file.constants.spell(test)).unwrap();
            }
        }
        dump
    });
    expected.assert_eq(&dump);
}

#[test]
fn taint_follows_assignments_until_a_variable_is_overwritten() {
    check(
        "void f(int n) {
            int r;
            MPI_Comm_rank(MPI_COMM_WORLD, &r);
            int odd = r % 2;
            if (odd) {}
            if (n) {}
            odd = n;
            if (odd > 0) {}
        }",
        expect![[r#"
            odd: by rank
            n: uniform
            odd > 0: uniform
        "#]],
    );
}

#[test]
fn a_value_set_on_some_ranks_is_tainted_until_it_is_broadcast() {
    check(
        "void f(void) {
            int r, flag = 0;
            MPI_Comm_rank(MPI_COMM_WORLD, &r);
            if (r == 0) flag = 1;
            if (flag == 1) {}
            MPI_Bcast(&flag, 1, MPI_INT, 0, MPI_COMM_WORLD);
            if (flag == 2) {}
        }",
        expect![[r#"
            r == 0: by rank
            flag == 1: by rank
            flag == 2: uniform
        "#]],
    );
}

#[test]
fn a_scan_or_a_reduction_to_the_root_gives_each_rank_another_result() {
    check(
        "void f(int x) {
            int prefix, at_root, everywhere;
            MPI_Exscan(&x, &prefix, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            MPI_Reduce(&x, &at_root, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
            MPI_Allreduce(&prefix, &everywhere, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            if (prefix) {}
            if (at_root) {}
            if (everywhere) {}
        }",
        expect![[r#"
            prefix: by rank
            at_root: by rank
            everywhere: uniform
        "#]],
    );
}

#[test]
fn taint_crosses_functions_through_results_arguments_and_globals() {
    check(
        "int global;
        int ask(void) { int r; MPI_Comm_rank(MPI_COMM_WORLD, &r); return r; }
        void take(int first, int second) { if (first) {} if (second) {} if (global) {} }
        void f(void) { global = ask(); take(ask(), 3); }",
        expect![[r#"
            first: by rank
            second: uniform
            global: by rank
        "#]],
    );
}

#[test]
fn a_value_from_another_file_is_judged_by_its_name() {
    check(
        "void f(int my_rank, int root_rank, int tid) { if (my_rank) {} if (root_rank) {} if (tid) {} }",
        expect![[r#"
        my_rank: by rank
        root_rank: uniform
        tid: by thread
    "#]],
    );
}
