//! The ranks of a communicator must make the same collective calls in the same order.

use crate::traces::{Datatype, NO_FINDINGS, findings_of, job, rank};

#[test]
fn the_same_calls_in_the_same_order_match() {
    let calls = |number| rank(number).barrier().bcast(1).allreduce("MPI_SUM");
    assert_eq!(findings_of(job([calls(0), calls(1), calls(2)])), NO_FINDINGS);
}

#[test]
fn calls_in_another_order_do_not_match() {
    assert_eq!(
        findings_of(job([rank(0).barrier().bcast(0), rank(1).bcast(0).barrier()])),
        ["collective-mismatch: rank 0 calls MPI_Barrier, but rank 1 calls MPI_Bcast"]
    );
}

#[test]
fn each_communicator_has_its_own_order() {
    let first = rank(0).on_communicator(2).bcast(0).on_communicator(3).bcast(1);
    let second = rank(1).on_communicator(3).bcast(1).on_communicator(2).bcast(0);
    // The calls match, but only an MPI that lets a root leave its broadcast early gets through them.
    assert_eq!(
        findings_of(job([first, second])),
        ["potential-deadlock: ranks 0, 1 would wait for each other if a collective waited for all its ranks"]
    );
}

#[test]
fn ranks_must_agree_on_the_root() {
    assert_eq!(
        findings_of(job([rank(0).bcast(0), rank(1).bcast(1)])),
        ["collective-mismatch: rank 0 names rank 0 as the root of MPI_Bcast, \
          but rank 1 names rank 1 as the root of MPI_Bcast"]
    );
}

#[test]
fn ranks_must_agree_on_the_operator() {
    assert_eq!(
        findings_of(job([rank(0).allreduce("MPI_SUM"), rank(1).allreduce("MPI_MAX")])),
        ["collective-mismatch: rank 0 gives MPI_Allreduce MPI_SUM, but rank 1 gives MPI_Allreduce MPI_MAX"]
    );
}

#[test]
fn ranks_must_agree_on_the_amount_and_the_type_of_the_data() {
    let bcast =
        |count, datatype| findings_of(job([rank(0).bcast(0), rank(1).with_data(count, datatype).bcast(0)]));
    assert_eq!(
        bcast(2, Datatype::Int),
        [
            "collective-mismatch: rank 0 sends 1 MPI_INT in MPI_Bcast, but rank 1 expects 2 MPI_INT in MPI_Bcast"
        ]
    );
    assert_eq!(
        bcast(1, Datatype::Float),
        ["type-mismatch: rank 0 sends MPI_INT in MPI_Bcast, but rank 1 expects MPI_FLOAT in MPI_Bcast"]
    );
}

#[test]
fn a_rank_must_not_finalize_without_a_collective_that_others_call() {
    assert_eq!(
        findings_of(job([rank(0).bcast(0), rank(1)])),
        ["collective-mismatch: rank 0 calls MPI_Bcast, but rank 1 reaches MPI_Finalize without it"]
    );
}
