//! The fewest runs that keep all coverage. Each inner list holds the runs that cover one element.

use vali_eval::minimal_runs;

fn kept(covering_runs: &[&[usize]]) -> Vec<usize> {
    let minimal = minimal_runs(covering_runs.iter().map(|runs| runs.to_vec()).collect());
    assert!(minimal.is_proved);
    minimal.runs.into_iter().collect()
}

#[test]
fn a_run_that_adds_nothing_is_dropped() {
    assert_eq!(kept(&[&[0, 1], &[1], &[], &[1, 2]]), [1]);
}

#[test]
fn the_run_that_covers_the_most_is_dropped_if_two_others_are_enough() {
    // Run 0 covers four of the six elements, but leaves two that no single run covers.
    assert_eq!(kept(&[&[0, 1], &[0, 1, 3], &[0, 2], &[0, 2, 4], &[1, 5], &[2, 6]]), [1, 2]);
}
