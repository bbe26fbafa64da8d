//! MPI's rules for which receive takes which message, and the faults of single messages.

use vali_eval::{Job, OperationRef, Pairing};

use crate::traces::{ANY, Datatype, NO_FINDINGS, findings_of, job, rank};

/// Each message as "0.1 -> 2.0": operation 1 of rank 0 was taken by operation 0 of rank 2.
fn messages(job: &Job) -> Vec<String> {
    let name = |operation: OperationRef| format!("{}.{}", operation.trace, operation.operation);
    let pairing = Pairing::new(job);
    pairing.messages(job).map(|(send, receive)| format!("{} -> {}", name(send), name(receive))).collect()
}

#[test]
fn messages_with_one_tag_do_not_overtake_each_other() {
    let job = job([rank(0).send(1, 7).send(1, 7), rank(1).receive(0, 7).receive(0, 7)]);
    assert_eq!(messages(&job), ["0.0 -> 1.0", "0.1 -> 1.1"]);
}

#[test]
fn a_receive_passes_over_messages_with_other_tags() {
    let sender = rank(0).isend(1, 7).isend(1, 7).isend(1, 8);
    let job = job([sender, rank(1).receive(0, 8).receive(0, 7).receive(0, 7)]);
    assert_eq!(messages(&job), ["0.0 -> 1.1", "0.1 -> 1.2", "0.2 -> 1.0"]);
}

#[test]
fn receives_match_in_the_order_of_posting_and_not_of_completion() {
    let receiver = rank(1).irecv(0, 7).irecv(0, 7).completes(1, 0, 7).completes(0, 0, 7);
    assert_eq!(messages(&job([rank(0).send(1, 7).send(1, 7), receiver])), ["0.0 -> 1.0", "0.1 -> 1.1"]);
}

#[test]
fn messages_stay_within_their_communicator() {
    let sender = rank(0).on_communicator(2).isend(1, 7).on_communicator(3).isend(1, 7);
    let receiver = rank(1).on_communicator(3).receive(0, 7).on_communicator(2).receive(0, 7);
    assert_eq!(messages(&job([sender, receiver])), ["0.0 -> 1.1", "0.1 -> 1.0"]);
}

#[test]
fn a_wildcard_takes_the_message_that_its_status_names() {
    let receiver = rank(0).start_receive(ANY, ANY).gets(2, 9).start_receive(ANY, ANY).gets(1, 8);
    let job = job([receiver, rank(1).send(0, 8), rank(2).send(0, 9)]);
    assert_eq!(messages(&job), ["1.0 -> 0.1", "2.0 -> 0.0"]);
}

#[test]
fn a_probe_leaves_its_message_for_the_next_receive() {
    let job = job([rank(0).send(1, 7), rank(1).probe(0, 7).receive(0, 7)]);
    assert_eq!(messages(&job), ["0.0 -> 1.1"]);
    assert_eq!(Pairing::new(&job).partner(OperationRef::new(1, 0)), Some(OperationRef::new(0, 0)));
}

#[test]
fn a_receive_that_never_completes_still_takes_its_message() {
    let job = job([rank(0).send(1, 7).send(1, 7), rank(1).irecv(0, 7).receive(0, 7)]);
    assert_eq!(messages(&job), ["0.1 -> 1.1"]);
}

#[test]
fn a_wildcard_that_never_completes_makes_later_pairs_uncertain() {
    let receiver = || rank(1).irecv(ANY, 7).receive(0, 7);
    let two_messages = job([rank(0).send(1, 7).send(1, 7), receiver()]);
    assert_eq!(messages(&two_messages).len(), 0);
    assert_eq!(Pairing::new(&two_messages).unpaired, 1);
    // The only message went to the receive that completed, so the wildcard can have taken none.
    assert_eq!(messages(&job([rank(0).send(1, 7), receiver()])), ["0.0 -> 1.1"]);
}

#[test]
fn messages_on_an_unknown_communicator_are_not_paired() {
    let job = job([rank(0).on_communicator(0).send(1, 7), rank(1).on_communicator(0).receive(0, 7)]);
    assert_eq!((messages(&job).len(), Pairing::new(&job).unpaired), (0, 1));
}

#[test]
fn a_receive_may_have_more_room_than_its_message_needs_but_not_less() {
    let exchange = |sent, room| {
        let sender = rank(0).with_data(sent, Datatype::Int).send(1, 7);
        findings_of(job([sender, rank(1).with_data(room, Datatype::Int).receive(0, 7)]))
    };
    assert_eq!(exchange(2, 3), NO_FINDINGS);
    assert_eq!(
        exchange(3, 2),
        ["truncation: rank 0 sends 3 MPI_INT, but rank 1 has room for only 2 MPI_INT"]
    );
}

#[test]
fn types_of_equal_size_do_not_match() {
    let job = job([rank(0).send(1, 7), rank(1).with_data(1, Datatype::Float).receive(0, 7)]);
    assert_eq!(
        findings_of(job),
        ["type-mismatch: rank 0 sends MPI_INT, but rank 1 receives it as MPI_FLOAT"]
    );
}

#[test]
fn a_message_that_is_left_at_the_end_is_reported() {
    let job = job([rank(0).send(1, 7).send(1, 8), rank(1).receive(0, 7)]);
    assert_eq!(
        findings_of(job),
        ["unreceived-message: on rank 0, a send to rank 1 with tag 8 is never received"]
    );
}
