//! Elements that can happen, and that a careless proof would rule out.

use expect_test::expect;
use vali_elem::View;
use vali_elem::criteria::*;

use crate::support::{check, folded, ranks};

#[test]
fn a_wildcard_receive_may_take_messages_in_either_order() {
    let source = "
        int main(void) {
            START; int x = 0;
            if (rank == 0) {
                RECV(x, ANY, 0); // first
                RECV(x, ANY, 0); // second
            } else {
                SEND(x, 0, 0); // send
            }
        }
    ";
    check(
        source,
        ranks(3),
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          send on 1 -> first on 0
          send on 1 -> second on 0
          send on 2 -> first on 0
          send on 2 -> second on 0
    "#]],
    );
}

#[test]
fn a_non_blocking_receive_may_take_a_message_sent_after_a_barrier() {
    let source = "
        int main(void) {
            START; int x = 0; MPI_Request request;
            if (rank == 0) MPI_Irecv(&x, 1, MPI_INT, 1, 0, WORLD, &request); // receive
            MPI_Barrier(WORLD);
            if (rank == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
            if (rank == 1) SEND(x, 0, 0); // send
        }
    ";
    check(
        source,
        ranks(2),
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          send on 1 -> receive on 0
    "#]],
    );
}

#[test]
fn a_value_that_unmeasured_code_may_change_is_not_known() {
    let source = "
        void configure(int *count);
        int main(void) {
            START; int x = 0, count = 1;
            configure(&count);
            for (int i = 0; i < count; i++)
                SEND(x, 0, 0); // send
        }
    ";
    check(
        source,
        View { k: 3, ..folded() },
        &[ALL_EVENTS_S_LOOP],
        expect![[r#"
        all-events-s-loop
          send: [1 2 3] of 3
    "#]],
    );
}

#[test]
fn a_send_in_a_callback_may_come_before_any_other() {
    let source = "
        static void hook(void) { int x = 0; SEND(x, 1, 0); } // hook
        void (*callback)(void) = hook;
        int main(void) {
            START; int x = 0;
            if (rank == 0) {
                callback();
                SEND(x, 1, 0); // send
            } else {
                RECV(x, 0, 0); // first
                RECV(x, 0, 0); // second
            }
        }
    ";
    check(
        source,
        folded(),
        &[ALL_EDGES_S],
        expect![[r#"
        all-edges-s
          hook -> first
          hook -> second
          send -> first
          send -> second
    "#]],
    );
}

#[test]
fn a_new_test_may_call_an_exported_function() {
    let source = "
        void exported(int x) { SEND(x, 0, 0); } // send
        int main(void) { START; }
    ";
    check(
        source,
        folded(),
        &[ALL_NODES_S],
        expect![[r#"
        all-nodes-s
          send
    "#]],
    );
}
