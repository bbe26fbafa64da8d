//! Each kind of proof of infeasibility, with the reason that it gives.

use std::collections::HashSet;

use expect_test::expect;
use vali_elem::criteria::*;
use vali_elem::{Pcfg, View};

use crate::support::{check, compile, folded, ranks};

#[test]
fn a_send_that_nothing_calls_or_no_branch_leads_to_is_infeasible() {
    let source = "
        static void unused(int x) { SEND(x, 0, 0); } // uncalled
        int main(void) {
            START; int x = 0;
            struct { int rank; } me; me.rank = rank;
            if (me.rank == 1) SEND(x, 0, 0); // guarded
        }
    ";
    check(
        source,
        ranks(2),
        &[ALL_NODES_S],
        expect![[r#"
        all-nodes-s
          uncalled on 0
            infeasible: the send at <uncalled> on rank 0 runs only under `unused`, which nothing calls
          uncalled on 1
            infeasible: the send at <uncalled> on rank 1 runs only under `unused`, which nothing calls
          guarded on 0
            infeasible: in a job of 2, the branches on the way never lead to the send at <guarded> on rank 0
          guarded on 1
    "#]],
    );
}

#[test]
fn peers_in_a_struct_are_followed_through_a_pointer() {
    let source = "
        struct ring { int left, right; };
        static void shift(struct ring *ring, int x) {
            MPI_Bsend(&x, 1, MPI_INT, ring->right, 0, WORLD); // send
            RECV(x, ring->left, 0); // receive
        }
        int main(void) {
            START; struct ring ring;
            ring.left = (rank + size - 1) % size; ring.right = (rank + 1) % size;
            shift(&ring, 0);
        }
    ";
    check(
        source,
        View { context: 0, ..ranks(2) },
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          send on 0 -> receive on 0
            infeasible: the send at <send> on rank 0 goes to rank 1, not to rank 0
          send on 0 -> receive on 1
          send on 1 -> receive on 0
          send on 1 -> receive on 1
            infeasible: the send at <send> on rank 1 goes to rank 0, not to rank 1
    "#]],
    );
}

#[test]
fn peers_are_compared_for_every_size_of_job() {
    let source = "
        int main(void) {
            START; int x = 0;
            if (rank < size - 1) SEND(x, rank + 1, 0); // send up
            if (rank > 0) RECV(x, rank - 1, 0); // from below
            if (rank < size - 1) RECV(x, rank + 1, 0); // from above
        }
    ";
    check(
        source,
        folded(),
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          send up -> from below
          send up -> from above
            infeasible: the send at <send up> has destination rank + 1, and the receive at <from above> has source rank + 1; no two ranks that run them name each other with one tag
    "#]],
    );
}

#[test]
fn computed_tags_and_duplicated_communicators_keep_messages_apart() {
    let source = "
        int main(void) {
            START; int x = 0; MPI_Comm a, b;
            MPI_Comm_dup(WORLD, &a); MPI_Comm_dup(WORLD, &b);
            for (int i = 0; i < 2; i++) {
                if (rank == 0) MPI_Send(&x, 1, MPI_INT, 1, 100 + i, a); // send
                if (rank == 1) MPI_Recv(&x, 1, MPI_INT, 0, 100 + i, a, MPI_STATUS_IGNORE); // same
                if (rank == 1) MPI_Recv(&x, 1, MPI_INT, 0, 100 + i, b, MPI_STATUS_IGNORE); // other comm
                if (rank == 1) MPI_Recv(&x, 1, MPI_INT, 0, i, a, MPI_STATUS_IGNORE); // other tag
            }
        }
    ";
    check(
        source,
        folded(),
        &[ALL_SYNC_EVENTS_LOOP],
        expect![[r#"
        all-sync-events-loop
          send -> same: [1>1 2>2] of 4
            infeasible: the peers, tags or communicators of the 1st send at <send> and the 2nd receive at <same> differ at these iterations; only the 1st receive at <same> can take it
          send -> other comm: [] of 4
            infeasible: the send at <send> and the receive at <other comm> use different communicators
          send -> other tag: [] of 4
            infeasible: the send at <send> has tag 100 or 101, and the receive at <other tag> wants 0 or 1
    "#]],
    );
}

#[test]
fn a_cartesian_shift_names_the_neighbours() {
    let source = "
        int main(void) {
            START; int x = 0, extent = size, period = 0, below, above; MPI_Comm line;
            MPI_Cart_create(WORLD, 1, &extent, &period, 0, &line);
            MPI_Cart_shift(line, 0, 1, &below, &above);
            MPI_Send(&x, 1, MPI_INT, above, 0, line); // send
            MPI_Recv(&x, 1, MPI_INT, below, 0, line, MPI_STATUS_IGNORE); // receive
        }
    ";
    check(
        source,
        ranks(2),
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          send on 0 -> receive on 0
            infeasible: the peer of the receive at <receive> on rank 0 is always MPI_PROC_NULL
          send on 0 -> receive on 1
          send on 1 -> receive on 0
            infeasible: the peer of the send at <send> on rank 1 is always MPI_PROC_NULL
          send on 1 -> receive on 1
            infeasible: the peer of the send at <send> on rank 1 is always MPI_PROC_NULL
    "#]],
    );
}

#[test]
fn a_site_has_no_iteration_beyond_the_bound_of_its_loop() {
    let source = "
        int main(void) {
            START; int x = 0;
            for (int i = 0; i < 3; i++)
                SEND(x, 0, 0); // send
        }
    ";
    check(
        source,
        View { k: 5, ..folded() },
        &[ALL_EVENTS_S_LOOP],
        expect![[r#"
        all-events-s-loop
          send: [1 2 3] of 5
            infeasible: in a job of any size, the send at <send> runs at most 3 times
    "#]],
    );
}

#[test]
fn messages_on_one_channel_do_not_overtake_each_other() {
    let source = "
        int main(int argc, char **argv) {
            START; int x = 0;
            if (rank == 0) SEND(x, 1, 0); // header
            for (int i = 0; i < argc; i++) {
                if (rank == 0) SEND(x, 1, 0); // send
                if (rank == 1) RECV(x, 0, 0); // receive
            }
        }
    ";
    check(
        source,
        View { k: 3, ..folded() },
        &[ALL_SYNC_EVENTS_LOOP],
        expect![[r#"
        all-sync-events-loop
          send -> receive: [1>2 2>3] of 9
            infeasible: messages don't overtake each other, and counting those before the 1st send at <send> doesn't lead to the 1st receive at <receive>; only the 2nd receive at <receive> can take it
    "#]],
    );
}

#[test]
fn a_receive_before_a_barrier_cannot_take_a_message_sent_after_it() {
    let source = "
        int main(void) {
            START; int x = 0;
            if (rank == 0) RECV(x, ANY, 0); // early receive
            if (rank == 1) SEND(x, 0, 0); // early send
            MPI_Barrier(WORLD);
            if (rank == 0) RECV(x, ANY, 0); // late receive
            if (rank == 2) SEND(x, 0, 0); // late send
        }
    ";
    check(
        source,
        folded(),
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          early send -> early receive
          early send -> late receive
          late send -> early receive
            infeasible: the send at <late send> comes after a collective that can't end until the receive at <early receive> has; only the receive at <late receive> can take it
          late send -> late receive
    "#]],
    );
}

#[test]
fn a_message_that_waits_for_a_reply_cannot_arrive_first() {
    let source = "
        int main(void) {
            START; int x = 0;
            if (rank == 0) {
                RECV(x, ANY, 0); // first
                SEND(x, 2, 1); // go
                RECV(x, ANY, 0); // second
            }
            if (rank == 2) RECV(x, 0, 1); // wait
            if (rank > 0) SEND(x, 0, 0); // answer
        }
    ";
    check(
        source,
        ranks(3),
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          go on 0 -> wait on 2
          answer on 1 -> first on 0
          answer on 1 -> second on 0
            infeasible: in no order in which a job of 3 can run does the receive at <second> on rank 0 take the message of the send at <answer> on rank 1; only the receive at <first> on rank 0 can take it
          answer on 2 -> first on 0
            infeasible: in no order in which a job of 3 can run does the receive at <first> on rank 0 take the message of the send at <answer> on rank 2; only the receive at <second> on rank 0 can take it
          answer on 2 -> second on 0
    "#]],
    );
}

#[test]
fn a_synchronous_send_holds_back_what_follows_it() {
    let source = "
        int main(void) {
            START; int x = 0;
            if (rank == 0) {
                RECV(x, ANY, 0); // first
                RECV(x, ANY, 0); // second
            } else if (rank == 1) {
                MPI_Ssend(&x, 1, MPI_INT, 0, 0, WORLD); // synchronous
                SEND(x, 2, 1); // go
            } else {
                RECV(x, 1, 1); // wait
                SEND(x, 0, 0); // later
            }
        }
    ";
    check(
        source,
        ranks(3),
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          synchronous on 1 -> first on 0
          synchronous on 1 -> second on 0
            infeasible: in no order in which a job of 3 can run does the receive at <second> on rank 0 take the message of the send at <synchronous> on rank 1; only the receive at <first> on rank 0 can take it
          go on 1 -> wait on 2
          later on 2 -> first on 0
            infeasible: in no order in which a job of 3 can run does the receive at <first> on rank 0 take the message of the send at <later> on rank 2; only the receive at <second> on rank 0 can take it
          later on 2 -> second on 0
    "#]],
    );
}

#[test]
fn a_def_cannot_reach_an_outcome_that_its_value_contradicts() {
    let source = "
        int find(int c) { // entry
            int found = 0; // unset
            if (c) // search
                found = 1; // set
            if (found) // test
                return 1;
            return 0;
        }
    ";
    check(
        source,
        folded(),
        &[ALL_P_USES],
        expect![[r#"
        all-p-uses
          c from entry to search True
          c from entry to search False
          found from unset to test True
            infeasible: every path from the def of `found` at <unset> to the true outcome at <test> defines it again, or contradicts the values that its branches test
          found from set to test True
          found from unset to test False
          found from set to test False
            infeasible: every path from the def of `found` at <set> to the false outcome at <test> defines it again, or contradicts the values that its branches test
    "#]],
    );
}

#[test]
fn the_defs_and_uses_of_a_message_must_fit_its_iteration_and_value() {
    let source = "
        int main(void) {
            START; int y;
            int x = 5; // initial
            for (int i = 0; i < 2; i++) {
                if (rank == 0) {
                    SEND(x, 1, 0); // send
                    x = 0; // stop
                } else {
                    RECV(y, 0, 0); // receive
                    if (y == 0) break; // test
                }
            }
        }
    ";
    check(
        source,
        ranks(2),
        &[ALL_S_USES_LOOP, ALL_S_P_USES],
        expect![[r#"
        all-s-uses-loop
          x from initial -> send on 0 -> receive on 1: [1>1] of 4
            infeasible: messages don't overtake each other, and counting those before the 1st send at <send> on rank 0 doesn't lead to the 2nd receive at <receive> on rank 1; only the 1st receive at <receive> on rank 1 can take it
          x from stop -> send on 0 -> receive on 1: [2>2] of 4
            infeasible: no path that the branches allow brings the def of `x` at <stop> to the 1st send at <send> on rank 0
        all-s-p-uses
          x from initial -> send on 0 -> receive on 1 -> test True
            infeasible: in no order in which a job of 2 can run does the receive at <receive> on rank 1 take the def of `x` at <initial> from the send at <send> on rank 0, and bring it to the true outcome at <test>
          x from initial -> send on 0 -> receive on 1 -> test False
          x from stop -> send on 0 -> receive on 1 -> test True
          x from stop -> send on 0 -> receive on 1 -> test False
            infeasible: in no order in which a job of 2 can run does the receive at <receive> on rank 1 take the def of `x` at <stop> from the send at <send> on rank 0, and bring it to the false outcome at <test>
    "#]],
    );
}

#[test]
fn a_small_budget_proves_nothing_and_warns() {
    let source = "
        int main(void) {
            START; int x = 0;
            for (int i = 0; i < 1; i++)
                SEND(x, 0, 0); // send
        }
    ";
    check(
        source,
        View { proof_budget: 5, ..folded() },
        &[ALL_EVENTS_S_LOOP],
        expect![[r#"
        all-events-s-loop
          send: [1 2] of 2
        warning: proofs about messages ran out of budget, so some uncovered elements may be infeasible; a larger --proof-budget may prove more
    "#]],
    );
}

#[test]
fn a_warning_names_only_the_proofs_that_were_needed_so_far() {
    let program = compile("int main(int argc, char **argv) { START; int x = argc; if (x) SEND(x, 0, 0); }");
    let pcfg = Pcfg::new(&program, View { proof_budget: 5, ..folded() }, &HashSet::new()).unwrap();
    let warnings = || pcfg.budget_warnings_so_far(&|_, _| "here".into()).concat();
    assert_eq!(warnings(), "");

    pcfg.prove_messages();
    assert!(warnings().starts_with("proofs about messages ran out of budget"), "{}", warnings());

    let (pair, _) = ALL_P_USES.required(&pcfg).next().unwrap();
    assert!(!pcfg.feasible_iterations(&pair).is_empty());
    assert!(
        warnings().starts_with("proofs about messages, and about the def-use pairs of `main` (here) ran")
    );
}
