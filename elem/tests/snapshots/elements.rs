//! Which elements each criterion requires.

use expect_test::expect;
use vali_elem::View;
use vali_elem::criteria::*;

use crate::support::{check, folded, ranks};

#[test]
fn lines_and_branches_leave_out_code_that_literals_make_unreachable() {
    let source = "
        int sign(int a, int b) {
            if (a > 0 && b > 0) // both
                return 1; // positive
            if (0)
                return 2; // dead
            switch (a) { // switch
            case -1: return -1; // negative
            }
            return 0; // zero
        }
    ";
    check(
        source,
        folded(),
        &[LINES, BRANCHES],
        expect![[r#"
        lines
          `int sign(int a, int b) {`
          both
          positive
          switch
          negative
          zero
        branches
          both True
          both False
          negative Case(Some((-1, -1)))
          switch Default
          both True
          both False
    "#]],
    );
}

#[test]
fn each_def_is_paired_with_each_use_that_it_reaches() {
    let source = "
        int pick(int c) { // entry
            int x = c; // first
            if (c > 9) // test c
                x = c / 2; // second
            if (x > 6) // test x
                return x; // result
            return 0;
        }
    ";
    check(
        source,
        folded(),
        &[ALL_C_USES, ALL_P_USES, ALL_DEFS],
        expect![[r#"
        all-c-uses
          c from entry to first
          c from entry to second
          x from first to result
          x from second to result
        all-p-uses
          c from entry to test c True
          c from entry to test c False
          x from first to test x True
          x from second to test x True
          x from first to test x False
          x from second to test x False
        all-defs
          c from entry
          x from first
          x from second
    "#]],
    );
}

#[test]
fn constant_peers_and_tags_that_differ_make_no_sync_edge() {
    let source = "
        int main(void) {
            START; int x = 0;
            if (rank == 0) {
                SEND(x, 1, 7); // send 7
                SEND(x, 1, 8); // send 8
                SEND(x, MPI_PROC_NULL, 7); // send to nobody
            } else {
                RECV(x, 0, 7); // receive 7
                RECV(x, 0, MPI_ANY_TAG); // receive any
            }
        }
    ";
    check(
        source,
        View { proof_budget: 0, ..ranks(3) },
        &[ALL_NODES_S, ALL_NODES_R, ALL_EDGES_S],
        expect![[r#"
        all-nodes-s
          send 7 on 0
          send 8 on 0
          send to nobody on 0
        all-nodes-r
          receive 7 on 1
          receive 7 on 2
          receive any on 1
          receive any on 2
        all-edges-s
          send 7 on 0 -> receive 7 on 1
          send 7 on 0 -> receive any on 1
          send 8 on 0 -> receive any on 1
    "#]],
    );
}

#[test]
fn a_def_is_followed_through_a_message_to_the_uses_of_the_receiver() {
    let source = "
        int main(int argc, char **argv) { // entry
            START; // start
            if (rank == 0) {
                int x = 1; // default
                if (argc > 1) x = argc; // given
                SEND(x, 1, 0); // send
            } else {
                int y; RECV(y, 0, 0); // receive
                if (y > 0) // test
                    return y; // result
            }
        }
    ";
    check(
        source,
        View { proof_budget: 0, ..folded() },
        &[ALL_S_USES, ALL_S_C_USES, ALL_S_P_USES, ALL_DEFS_S],
        expect![[r#"
        all-s-uses
          x from default -> send -> receive
          x from given -> send -> receive
        all-s-c-uses
          x from default -> send -> receive -> result
          x from given -> send -> receive -> result
        all-s-p-uses
          x from default -> send -> receive -> test True
          x from default -> send -> receive -> test False
          x from given -> send -> receive -> test True
          x from given -> send -> receive -> test False
        all-defs-s
          rank from start
          x from default, across
          x from given, across
          argc from entry
          y from receive
    "#]],
    );
}

#[test]
fn a_site_in_d_loops_is_required_at_k_to_the_d_iterations() {
    let source = "
        int main(int argc, char **argv) {
            START; int x = 0;
            if (rank == 0) {
                for (int i = 0; i < argc; i++)
                    for (int j = 0; j < argc; j++)
                        SEND(x, 1, 0); // in two loops
                SEND(x, 1, 0); // in no loop
            } else {
                for (int i = 0; i < argc; i++)
                    RECV(x, 0, 0); // in one loop
            }
        }
    ";
    check(
        source,
        View { proof_budget: 0, ..ranks(2) },
        &[ALL_EVENTS_S_LOOP, ALL_EVENTS_R_LOOP, ALL_DEFS_RECV_LOOP, ALL_SYNC_EVENTS_LOOP],
        expect![[r#"
        all-events-s-loop
          in two loops on 0: [1 2 3 4] of 4
        all-events-r-loop
          in one loop on 1: [1 2] of 2
        all-defs-recv-loop
          in one loop on 1: [1 2] of 2
        all-sync-events-loop
          in two loops on 0 -> in one loop on 1: [1>1 1>2 2>1 2>2 3>1 3>2 4>1 4>2] of 8
    "#]],
    );
}

#[test]
fn the_context_says_how_many_callers_tell_sites_apart() {
    let source = "
        static void put(int x) { SEND(x, 0, 0); } // send
        static void relay(int x) { put(x); } // relay
        int main(void) {
            START;
            relay(1); // first
            relay(2); // second
        }
    ";
    check(
        source,
        View { context: 0, ..folded() },
        &[ALL_NODES_S],
        expect![[r#"
        all-nodes-s
          send
    "#]],
    );
    check(
        source,
        View { context: 1, ..folded() },
        &[ALL_NODES_S],
        expect![[r#"
        all-nodes-s
          send via relay
    "#]],
    );
    check(
        source,
        View { context: 2, ..folded() },
        &[ALL_NODES_S],
        expect![[r#"
        all-nodes-s
          send via relay via first
          send via relay via second
    "#]],
    );
}

#[test]
fn a_job_size_gives_each_rank_its_elements_and_folding_merges_them() {
    let source = "
        int main(void) {
            START; int x = 0;
            if (rank < size - 1) SEND(x, rank + 1, 0); // send
            if (rank > 0) RECV(x, rank - 1, 0); // receive
        }
    ";
    check(
        source,
        ranks(3),
        &[ALL_NODES_S, ALL_EDGES_S],
        expect![[r#"
        all-nodes-s
          send on 0
          send on 1
        all-edges-s
          send on 0 -> receive on 1
          send on 1 -> receive on 2
    "#]],
    );
    check(
        source,
        folded(),
        &[ALL_NODES_S, ALL_EDGES_S],
        expect![[r#"
        all-nodes-s
          send
        all-edges-s
          send -> receive
    "#]],
    );
}

#[test]
fn a_role_says_which_ranks_run_a_function() {
    let source = "
        static void worker(int x) { SEND(x, 0, 0); } // send
        int main(int argc, char **argv) {
            START;
            if (argc > 1) worker(1); // call
        }
    ";
    check(
        source,
        View { roles: vec!["worker(1,2)".parse().unwrap()], ..ranks(3) },
        &[ALL_NODES_S],
        expect![[r#"
        all-nodes-s
          send via call on 1
          send via call on 2
    "#]],
    );
}

#[test]
fn collectives_have_three_sizes_and_a_parallel_loop_three_loads() {
    let source = "
        int main(void) {
            START; int a[8];
            #pragma omp parallel for // loop
            for (int i = 0; i < 8; i++) a[i] = i;
            MPI_Barrier(WORLD); // barrier
        }
    ";
    check(
        source,
        folded(),
        &[ALL_COLLECTIVES, ALL_OMP_CONSTRUCTS],
        expect![[r#"
        all-collectives
          barrier One
          barrier Two
          barrier ThreeOrMore
        all-omp-constructs
          loop Team
          loop Fewer
          loop More
    "#]],
    );
}
