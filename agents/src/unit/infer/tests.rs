//! Snapshots of what is inferred about small functions. Each line is one access path, with what is known of it.

use std::fmt::Write;

use expect_test::{Expect, expect};
use vali_front::{Compilation, Parsed};
use vali_model::access_path::{AccessPath, Root};

use super::*;

/// Parses `source` as a file called `name`, with OpenMP on, and gives it to `read`.
pub fn with_parsed(name: &str, source: &str, read: impl FnOnce(&Parsed) -> String + Send) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), source).unwrap();
    let compilation = Compilation::new(name.as_ref(), false, &["-fopenmp".into()], folder.path());
    vali_front::on_large_stack(|| Ok(read(&compilation.parse()?))).unwrap()
}

/// Walks the last function of `source`. Its parameters are `p0:`, `p1:` and so on.
fn check_file(name: &str, source: &str, expected: Expect) {
    expected.assert_eq(&with_parsed(name, source, |parsed| {
        let function = parsed.functions_in_file().last().unwrap();
        let definitions = Definitions::new(&[parsed]);
        let mut walker = Walker::new(&definitions);
        let arguments = function.parameters.iter().enumerate().map(|(position, (parameter, _))| {
            let path = AccessPath::new(Root::Parameter(position));
            if parameter.reference { SymbolicValue::pointer_to(&path) } else { SymbolicValue::initial(&path) }
        });
        walker.call(&function.key, SymbolicValue::default(), arguments.collect());
        describe(&walker.finish())
    }));
}

fn check(source: &str, expected: Expect) {
    check_file("subject.c", source, expected);
}

fn describe(usage: &Usage) -> String {
    let mut text = String::new();
    for (path, fact) in &usage.facts {
        // Open MPI's handles are addresses of globals, which then have empty facts.
        let known = describe_fact(fact);
        if !known.is_empty() && (!path.is_internal() || fact.allocated.is_some()) {
            writeln!(text, "{path} {known}").unwrap();
        }
    }
    for (holds, line) in [(usage.has_openmp, "uses OpenMP"), (usage.throws, "throws")] {
        if holds {
            writeln!(text, "{line}").unwrap();
        }
    }
    text
}

fn describe_fact(fact: &Fact) -> String {
    let flags = [
        (fact.is_read, "read"),
        (fact.is_written, "written"),
        (fact.escapes, "escapes"),
        (fact.is_unbounded, "unbounded"),
    ];
    let mut words: Vec<String> =
        flags.iter().filter(|(holds, _)| *holds).map(|(_, word)| word.to_string()).collect();
    words.extend(fact.roles.iter().map(|role| format!("{role:?}")));
    words.extend(fact.extent.iter().map(|extent| format!("extent({extent})")));
    words.extend(fact.allocated.iter().map(|length| format!("allocated({length})")));
    words.extend(fact.release.iter().map(|release| format!("{release:?}")));
    words.extend(fact.literals.iter().map(|literal| format!("vs({literal})")));
    words.extend(fact.decided_lines.iter().map(|line| format!("decides({line})")));
    words.join(" ")
}

#[test]
fn a_loop_bound_is_the_extent_of_the_arrays_that_the_loop_indexes() {
    check(
        "void axpy(int n, double a, const double *x, double *y) { for (int i = 0; i < n; i++) y[i] += a * x[i]; }",
        expect![[r#"
            p0: Bound Index decides(1)
            p2:[] read extent(p0:)
            p3:[] read written extent(p0:)
        "#]],
    );
}

#[test]
fn nested_loops_multiply_their_bounds() {
    check(
        "void clear(double *grid, int rows, int columns) {
           for (int i = 0; i <= rows; i++)
             for (int j = 0; j < columns; j++) grid[i * columns + j] = 0;
         }",
        expect![[r#"
            p0:[] written extent(p1: * p2: + p2:)
            p1: Bound Index decides(2)
            p2: Bound Index decides(3)
        "#]],
    );
}

#[test]
fn the_arrays_of_a_sparse_matrix_hold_starts_and_indices() {
    check(
        "struct csr { int n, *starts, *columns; };
         double sum(const struct csr *m, const double *x) {
           double total = 0;
           for (int i = 0; i < m->n; i++)
             for (int k = m->starts[i]; k < m->starts[i + 1]; k++) total += x[m->columns[k]];
           return total;
         }",
        expect![[r#"
            p0:[] extent(1)
            p0:[].columns read
            p0:[].columns[] read Index extent(p0:[].starts[])
            p0:[].n read Bound Index decides(4)
            p0:[].starts read
            p0:[].starts[] read Bound Start Index extent(p0:[].n + 1) decides(5)
            p1:[] read extent(p0:[].columns[] + 1)
        "#]],
    );
}

#[test]
fn a_call_is_followed_into_its_definition_and_escapes_without_one() {
    check(
        "void unseen(int *);
         static int third(const int *values) { return values[2]; }
         int both(int *a, int *b) { unseen(b); return third(a + 1); }",
        expect![[r#"
            p0:[] read extent(4)
            p1:[] escapes
        "#]],
    );
}

#[test]
fn mpi_gives_counts_peers_and_tags_their_roles() {
    check(
        "#include <mpi.h>
         void shift(double *out, double *in, int n, int to, int from, int tag) {
           MPI_Sendrecv(out, n, MPI_DOUBLE, to, tag, in, 2 * n, MPI_DOUBLE, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
         }",
        expect![[r#"
            p0:[] read extent(p2:)
            p1:[] read written extent(2 * p2:)
            p2: Bound Index Count
            p3: Destination InPeer
            p4: Source InPeer
            p5: Tag
        "#]],
    );
}

#[test]
fn a_gathered_buffer_has_a_block_for_each_rank() {
    check(
        "#include <mpi.h>
         void collect(int *part, int n, int *all, int *ragged, int *counts, int *starts, int root, MPI_Datatype type, MPI_Comm comm) {
           MPI_Gather(part, n, type, all, n, type, root, comm);
           MPI_Gatherv(part, n, type, ragged, counts, starts, type, root, comm);
         }",
        expect![[r#"
            p0:[] read extent(p1:)
            p1: Bound Index Count
            p2:[] read written extent(p1: * size)
            p3:[] read written extent(p4:[] + p5:[])
            p4:[] read Bound Index Count extent(size)
            p5:[] read Bound Start Index extent(size)
            p6: Root
            size Bound Index
        "#]],
    );
}

#[test]
fn the_blocks_of_a_reduce_scatter_follow_each_other() {
    check(
        "#include <mpi.h>
         void share(int *in, int *out, int *counts) { MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD); }",
        expect![[r#"
            p0:[] read extent(p2:[] * size)
            p1:[] read written extent(p2:[] * size)
            p2:[] read Bound Index Count extent(size)
            size Bound Index
        "#]],
    );
}

#[test]
fn libc_says_what_is_allocated_copied_freed_and_compared() {
    check(
        "#include <stdlib.h>
         #include <string.h>
         double *renew(double *old, int n, const char *mode) {
           double *copy = malloc(n * sizeof(double));
           if (strcmp(mode, \"keep\") == 0) memcpy(copy, old, n * sizeof(double));
           free(old);
           return copy;
         }",
        expect![[r#"
            %2[] read written extent(p1:) allocated(p1:)
            p0:[] read extent(p1:) Free
            p1: Bound Index
            p2: vs("keep") vs(0) decides(5)
            p2:[] Text
        "#]],
    );
}

#[test]
fn two_buffers_that_one_pointer_stands_for_are_used_alike() {
    check(
        "int limit;
         void mark(int *even, int *odd, int step) { int *target = step % 2 ? odd : even; target[limit] = 1; }",
        expect![[r#"
            ::limit read Index
            p0:[] written extent(::limit + 1)
            p1:[] written extent(::limit + 1)
            p2: decides(2)
        "#]],
    );
}

#[test]
fn clauses_name_thread_counts_and_thresholds() {
    check(
        "void fill(int *a, int n, int team) {
         #pragma omp parallel for num_threads(team) if (n > 100)
           for (int i = 0; i < n; i++) a[i] = i;
         }",
        expect![[r#"
            p0:[] written extent(p1:)
            p1: read Bound Index vs(100) decides(3)
            p2: read Threads
            uses OpenMP
        "#]],
    );
}

#[test]
fn a_container_has_a_length_and_elements() {
    check_file(
        "subject.cpp",
        "#include <vector>
         void copy(const std::vector<int> &from, std::vector<int> &to) {
           if (from.size() > 9) throw 1;
           for (unsigned i = 0; i < from.size(); i++) to[i] = from[i];
         }",
        expect![[r#"
            p0: read
            p0:# read Bound Index vs(9) decides(3) decides(4)
            p0:[] read extent(p0:#)
            p1: read
            p1:[] read written extent(p0:#)
            throws
        "#]],
    );
}
