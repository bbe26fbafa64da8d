//! Adds up the iterations that the threads of a team ran of one OpenMP worksharing loop, without making them
//! wait. The sum tells whether the loop had fewer or more iterations than threads.

use std::collections::{HashMap, VecDeque};

/// The executions of one loop by one team. With `nowait`, a thread may be several ahead of another.
struct Executions {
    /// How many executions each thread has finished.
    finished: Vec<usize>,
    /// How many executions all threads have finished.
    closed: usize,
    /// For each later execution, how many threads have finished it and the sum of their iterations.
    open: VecDeque<(usize, i64)>,
}

/// The executions, by the key of a loop and the size of its team.
#[derive(Default)]
pub struct Teams(HashMap<(u64, usize), Executions>);

impl Teams {
    /// Adds the iterations that one thread ran. Gives the sum to the last thread of the team.
    pub fn add_share(&mut self, key: u64, thread: usize, threads: usize, share: i64) -> Option<i64> {
        let new = || Executions { finished: vec![0; threads], closed: 0, open: VecDeque::new() };
        let executions = self.0.entry((key, threads)).or_insert_with(new);
        let finished = executions.finished.get_mut(thread)?;
        let index = finished.checked_sub(executions.closed)?;
        *finished += 1;
        if index == executions.open.len() {
            executions.open.push_back((0, 0));
        }
        let (arrived, sum) = executions.open.get_mut(index)?;
        *arrived += 1;
        *sum = sum.saturating_add(share);
        if *arrived < threads {
            return None;
        }
        executions.closed += 1;
        executions.open.pop_front().map(|(_, sum)| sum)
    }
}
