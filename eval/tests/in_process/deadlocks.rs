//! Deadlocks that stopped a job, and those that a stricter MPI would have run into.

use vali_eval::{DeadlockCheck, Job};

use crate::traces::{ANY, NO_FINDINGS, findings_of, job, rank};

/// For each stuck rank, the ranks that it waits for. `None` if the job is not deadlocked.
fn awaited(job: &Job) -> Option<Vec<Vec<u32>>> {
    let stuck = DeadlockCheck::of(job)?.stuck;
    Some(stuck.iter().map(|rank| rank.awaited.iter().map(|rank| rank.0).collect()).collect())
}

#[test]
fn ranks_that_both_receive_first_wait_for_each_other() {
    let job = job([rank(0).start_receive(1, 7).blocked(), rank(1).start_receive(0, 7).blocked()]);
    assert_eq!(awaited(&job), Some(vec![vec![1], vec![0]]));
    assert_eq!(
        findings_of(job),
        ["deadlock: rank 0 waits for rank 1 in MPI, rank 1 waits for rank 0 in MPI"]
    );
}

#[test]
fn a_rank_that_still_computes_may_release_the_others() {
    assert_eq!(awaited(&job([rank(0).start_receive(1, 7).blocked(), rank(1).computing()])), None);
}

#[test]
fn a_message_on_its_way_is_no_deadlock_unless_its_tag_is_wrong() {
    let with_tag = |tag| job([rank(0).send(1, tag).blocked(), rank(1).start_receive(0, 7).blocked()]);
    assert_eq!(awaited(&with_tag(7)), None);
    let deadlock = DeadlockCheck::of(&with_tag(8)).unwrap();
    assert!(deadlock.stuck[1].near_miss.is_some());
}

#[test]
fn a_message_that_an_earlier_receive_takes_releases_no_later_one() {
    let job = job([rank(0).send(1, 7), rank(1).irecv(ANY, 7).start_receive(0, 7).blocked()]);
    assert_eq!(awaited(&job), Some(vec![vec![0]]));
}

#[test]
fn one_request_that_can_complete_releases_a_wait_for_any_but_not_for_all() {
    let receiver = || rank(1).irecv(0, 7).irecv(0, 8);
    assert_eq!(awaited(&job([rank(0).send(1, 7), receiver().wait_any(&[0, 1]).blocked()])), None);
    assert_eq!(
        awaited(&job([rank(0).send(1, 7), receiver().wait_all(&[0, 1]).blocked()])),
        Some(vec![vec![0]])
    );
}

#[test]
fn a_collective_waits_for_the_ranks_that_have_not_called_it() {
    let in_barrier = |number| rank(number).barrier().blocked();
    assert_eq!(awaited(&job([in_barrier(0), in_barrier(1)])), None);
    let job = job([in_barrier(0), in_barrier(1), rank(2).start_receive(0, 7).blocked()]);
    assert_eq!(awaited(&job), Some(vec![vec![2], vec![2], vec![0]]));
}

#[test]
fn a_wait_that_a_schedule_imposed_is_no_finding() {
    let job = job([rank(0).start_forced_receive(2, 7).blocked(), rank(1).send(0, 7), rank(2)]);
    assert!(DeadlockCheck::of(&job).unwrap().is_imposed);
    assert_eq!(findings_of(job), NO_FINDINGS);
}

#[test]
fn ranks_that_both_send_first_rely_on_buffering() {
    assert_eq!(
        findings_of(job([rank(0).send(1, 7).receive(1, 7), rank(1).send(0, 7).receive(0, 7)])),
        ["potential-deadlock: ranks 0, 1 would wait for each other if MPI did not buffer a send"]
    );
}

#[test]
fn an_exchange_is_safe_if_one_rank_receives_first_or_does_not_wait_for_its_send() {
    let safe_partners = [
        rank(1).receive(0, 7).send(0, 7),
        rank(1).bsend(0, 7).receive(0, 7),
        rank(1).isend(0, 7).receive(0, 7).wait_all(&[0]),
    ];
    for partner in safe_partners {
        assert_eq!(findings_of(job([rank(0).send(1, 7).receive(1, 7), partner])), NO_FINDINGS);
    }
}

#[test]
fn a_send_that_is_received_only_after_a_barrier_relies_on_buffering() {
    assert_eq!(
        findings_of(job([rank(0).send(1, 7).barrier(), rank(1).barrier().receive(0, 7)])),
        ["potential-deadlock: ranks 0, 1 would wait for each other if MPI did not buffer a send"]
    );
}

#[test]
fn a_cycle_that_a_wildcard_could_break_is_no_potential_deadlock() {
    // Without buffering, rank 2 could not send first. But the wildcard would then take rank 1's message.
    let receiver = rank(0).start_receive(ANY, 7).gets(2, 7).start_receive(ANY, 7).gets(1, 7);
    let job = job([receiver, rank(1).send(0, 7).send(2, 7), rank(2).receive(1, 7).send(0, 7)]);
    assert_eq!(findings_of(job), NO_FINDINGS);
}
