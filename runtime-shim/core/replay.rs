//! Makes the calls whose outcome depends on timing come out as they did in an earlier run: MPI's tests, its
//! probes that don't block, and waits for any or some. Each such call is a *choice*, and is known by its
//! ordinal, which counts from 1. Wildcards are forced by the schedule instead.

use std::collections::VecDeque;

use crate::format::{FAILS, FREE, env};
use crate::process;

#[derive(Default)]
pub struct Replay {
    /// How many choices the process has made.
    pub made: u32,
    /// How many choices, from the first, are to be forced.
    forced: u32,
    /// The forced choices that succeed, each as its ordinal, its kind and its indices. The others fail.
    successes: VecDeque<Vec<u32>>,
}

impl Replay {
    pub fn load(&mut self, rank: u32) {
        let line = process::line_of_rank(env::OUTCOMES, rank);
        let mut words = line.split_whitespace();
        self.forced = words.next().and_then(|word| word.parse().ok()).unwrap_or(0);
        self.successes =
            words.map(|word| word.split(',').filter_map(|number| number.parse().ok()).collect()).collect();
    }

    /// What the next choice is to do; see `__vali_plan`. Once the program makes another kind of call than the
    /// earlier run did, nothing more is forced.
    pub fn plan(&mut self, kind: u32, indices: &mut [i32]) -> i32 {
        self.made = self.made.wrapping_add(1);
        if self.made > self.forced {
            return FREE;
        }
        if self.successes.front().and_then(|next| next.first()) != Some(&self.made) {
            return FAILS;
        }
        match self.successes.pop_front().as_deref() {
            Some([_, recorded_kind, chosen @ ..])
                if *recorded_kind == kind && chosen.len() <= indices.len() =>
            {
                for (index, chosen) in indices.iter_mut().zip(chosen) {
                    *index = *chosen as i32;
                }
                chosen.len() as i32
            }
            _ => {
                self.forced = 0;
                FREE
            }
        }
    }
}
