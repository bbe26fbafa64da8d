//! Which other messages a wildcard receive could have taken, and the schedules that make it take them.

use vali_elem::View;
use vali_eval::{Choices, Events, Job, Layouts};
use vali_model::Program;

use crate::traces::{ANY, Process, job, rank};

fn choices(job: &Job) -> Choices {
    let program = Program::default();
    Choices::new(&Events::new(job, &Layouts::new(&program, []), &View::default()))
}

/// Each alternative as the wildcard's position among those of its rank, and the sender that it could take.
fn alternatives(job: &Job) -> Vec<(usize, u32)> {
    choices(job).alternatives.iter().map(|alternative| (alternative.index, alternative.source.0)).collect()
}

/// Adds a receive from any rank with tag 7, which takes the message of `source`.
fn takes(process: Process, source: i32) -> Process {
    process.start_receive(ANY, 7).gets(source, 7)
}

#[test]
fn a_wildcard_could_take_a_concurrent_message_but_not_one_that_is_already_taken() {
    let job = job([takes(takes(rank(0), 1), 2), rank(1).send(0, 7), rank(2).send(0, 7)]);
    assert_eq!(alternatives(&job), [(0, 2)]);
}

#[test]
fn a_message_that_is_sent_only_after_the_wildcard_is_no_alternative() {
    let receiver = takes(takes(rank(0), 1).send(2, 9), 2);
    assert_eq!(alternatives(&job([receiver, rank(1).send(0, 7), rank(2).receive(0, 9).send(0, 7)])), []);
}

#[test]
fn a_barrier_separates_messages_but_a_broadcast_from_the_sender_does_not() {
    let with = |collective: fn(Process) -> Process| {
        let receiver = takes(collective(takes(rank(0), 1)), 2);
        alternatives(&job([receiver, collective(rank(1).send(0, 7)), collective(rank(2)).send(0, 7)]))
    };
    assert_eq!(with(Process::barrier), []);
    assert_eq!(with(|process| process.bcast(2)), [(0, 2)]);
}

#[test]
fn a_message_with_another_tag_or_communicator_is_no_alternative() {
    let other_tag = job([takes(rank(0), 1).receive(2, 8), rank(1).send(0, 7), rank(2).send(0, 8)]);
    assert_eq!(alternatives(&other_tag), []);
    let receiver = takes(rank(0), 1).on_communicator(2).receive(2, 7);
    let other_communicator = job([receiver, rank(1).send(0, 7), rank(2).on_communicator(2).send(0, 7)]);
    assert_eq!(alternatives(&other_communicator), []);
}

#[test]
fn a_schedule_for_an_alternative_keeps_the_earlier_choices_and_frees_the_later_ones() {
    let receiver = takes(takes(takes(rank(0), 1), 2), 3);
    let job = job([receiver, rank(1).send(0, 7), rank(2).send(0, 7), rank(3).send(0, 7)]);
    assert_eq!(alternatives(&job), [(0, 2), (0, 3), (1, 3)]);
    let choices = choices(&job);
    assert_eq!(choices.schedule().for_shim(), "1 2 3 \n");
    assert_eq!(choices.schedule_for(&choices.alternatives[2]).for_shim(), "1 3 \n");
}

#[test]
fn two_runs_first_differ_at_the_earliest_wildcard_with_another_sender() {
    let run = |first, second| {
        let receiver = takes(takes(takes(rank(0), 1), first), second);
        choices(&job([receiver, rank(1).send(0, 7), rank(2).send(0, 7), rank(3).send(0, 7)]))
    };
    let difference = run(2, 3).first_difference(&run(3, 2)).unwrap();
    assert_eq!((difference.index, difference.sources.map(|source| source.0)), (1, [2, 3]));
}

#[test]
fn a_message_behind_many_with_another_tag_is_an_alternative_or_the_search_is_partial() {
    let behind = |count: usize| {
        let sender = (0..count).fold(rank(2), |process, _| process.isend(0, 8)).send(0, 7);
        let choices = choices(&job([takes(takes(rank(0), 1), 2), rank(1).send(0, 7), sender]));
        (choices.alternatives.len(), choices.is_partial)
    };
    assert_eq!([behind(999), behind(1_000)], [(1, false), (0, true)]);
}
