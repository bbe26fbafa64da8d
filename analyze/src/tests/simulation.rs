//! What the simulation finds when it matches the messages and collectives of a few ranks.

use std::collections::BTreeSet;
use std::fmt::Write;

use expect_test::{Expect, expect};

use super::support::{Mpi, line_of, with_parsed};
use crate::file_outlines::FileOutlines;
use crate::rank_taint::RankTaint;
use crate::simulate::{Fault, Simulation};

/// Simulates `body` as a `main` that knows its `rank` and `size`, with `W` for `MPI_COMM_WORLD`. Lists the
/// faults, and the lines of `body` whose messages are matched.
fn check(body: &str, expected: Expect) {
    let source = format!(
        "int main(int argc, char **argv) {{ int rank, size, x[4], y[4]; MPI_Request request; \
         MPI_Comm_rank(W, &rank); MPI_Comm_size(W, &size); {body} }}"
    )
    .replace(" W", " MPI_COMM_WORLD")
    .replace("(W", "(MPI_COMM_WORLD");
    let dump = with_parsed(Mpi::Mpich, &source, |parsed| {
        let file = FileOutlines::new(parsed);
        let simulation = Simulation::new(&file, &RankTaint::new(&file));
        let mut dump = String::new();
        for Fault { site, fact, other } in &simulation.faults {
            let other = other.map(|other| format!(", with line {}", line_of(&file, other)));
            writeln!(dump, "line {}: {fact:?}{}", line_of(&file, *site), other.unwrap_or_default()).unwrap();
        }
        let matched: BTreeSet<u32> = simulation.matched.iter().map(|site| line_of(&file, *site)).collect();
        dump + &format!("matched: {matched:?}\n")
    });
    expected.assert_eq(&dump);
}

#[test]
fn a_ring_of_blocking_sends_works_only_with_buffering() {
    check(
        "MPI_Send(x, 1, MPI_INT, (rank + 1) % size, 0, W);
        MPI_Recv(y, 1, MPI_INT, (rank + size - 1) % size, 0, W, MPI_STATUS_IGNORE);",
        expect![[r#"
            line 1: AllSendFirst, with line 1
            matched: {}
        "#]],
    );
}

#[test]
fn a_ring_works_if_its_sends_are_buffered_or_its_receives_are_posted_first() {
    check(
        "MPI_Bsend(x, 1, MPI_INT, (rank + 1) % size, 0, W);
        MPI_Recv(y, 1, MPI_INT, (rank + size - 1) % size, 0, W, MPI_STATUS_IGNORE);
        MPI_Irecv(y, 1, MPI_INT, (rank + size - 1) % size, 0, W, &request);
        MPI_Ssend(x, 1, MPI_INT, (rank + 1) % size, 0, W);
        MPI_Wait(&request, MPI_STATUS_IGNORE);",
        expect![[r#"
            matched: {1, 2, 3, 4}
        "#]],
    );
}

#[test]
fn a_receive_is_blamed_for_a_short_buffer_and_for_a_wrong_tag() {
    check(
        "if (rank == 0) MPI_Send(x, 4, MPI_INT, 1, 0, W);
        if (rank == 1) MPI_Recv(y, 2, MPI_INT, 0, 0, W, MPI_STATUS_IGNORE);
        if (rank == 0) MPI_Send(x, 1, MPI_INT, 1, 5, W);
        if (rank == 1) MPI_Recv(y, 1, MPI_INT, 0, 6, W, MPI_STATUS_IGNORE);",
        expect![[r#"
            line 2: MessageTooLong, with line 1
            line 4: TagsDiffer, with line 3
            matched: {1}
        "#]],
    );
}

#[test]
fn an_exchange_that_works_with_one_rank_count_is_not_blamed() {
    check(
        "if (rank > 0) MPI_Ssend(x, 1, MPI_INT, 0, 0, W);
        else for (int i = 1; i < 4; i++) MPI_Recv(y, 1, MPI_INT, MPI_ANY_SOURCE, 0, W, MPI_STATUS_IGNORE);",
        expect![[r#"
            matched: {1, 2}
        "#]],
    );
}

#[test]
fn a_gather_compares_what_each_rank_gives_with_what_the_root_takes() {
    check(
        "if (rank == 1) MPI_Gather(x, 1, MPI_INT, y, 1, MPI_INT, 1, W);
        else MPI_Gather(x, 2, MPI_INT, y, 2, MPI_INT, 1, W);",
        expect![[r#"
            line 2: CountsDiffer, with line 2
            matched: {}
        "#]],
    );
}

#[test]
fn the_receive_side_of_a_nonblocking_gather_counts_only_on_the_root() {
    check(
        "MPI_Igather(x, 1, MPI_INT, y, rank == 1 ? 1 : 0, MPI_INT, 1, W, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (rank == 0) MPI_Send(x, 1, MPI_INT, 1, 0, W);
        if (rank == 1) MPI_Recv(y, 1, MPI_INT, 0, 0, W, MPI_STATUS_IGNORE);",
        expect![[r#"
            matched: {3, 4}
        "#]],
    );
}

#[test]
fn nothing_is_blamed_after_a_peer_that_depends_on_the_input() {
    check(
        "if (rank == 0) MPI_Send(x, 1, MPI_INT, argv[1][0], 0, W);
        if (rank == 1) MPI_Recv(y, 1, MPI_INT, 0, 7, W, MPI_STATUS_IGNORE);",
        expect![[r#"
            matched: {}
        "#]],
    );
}

#[test]
fn a_write_to_one_field_keeps_the_value_of_a_field_whose_name_starts_alike() {
    check(
        "struct { int n, next; } ring;
        ring.next = 1 - rank;
        MPI_Bcast(&ring.n, 1, MPI_INT, 0, W);
        if (rank == 0) MPI_Send(x, 1, MPI_INT, ring.next, 0, W);
        if (rank == 1) MPI_Recv(y, 1, MPI_INT, ring.next, 0, W, MPI_STATUS_IGNORE);",
        expect![[r#"
            matched: {4, 5}
        "#]],
    );
}
