//! The steps that proofs may still take.

/// Why a proof was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Budget,
    /// No budget would do, as for recursion without an end in sight.
    Unbounded,
}

pub type Attempt<T> = Result<T, Stop>;

pub struct Budget {
    left: u64,
    /// Something was left out, or done coarsely, for want of steps.
    pub has_run_out: bool,
}

impl Budget {
    pub fn new(steps: u64) -> Budget {
        Budget { left: steps, has_run_out: false }
    }

    pub fn spend(&mut self, steps: usize) -> Attempt<()> {
        let left = self.left.checked_sub(steps as u64);
        (self.left, self.has_run_out) = (left.unwrap_or(0), self.has_run_out || left.is_none());
        left.map(|_| ()).ok_or(Stop::Budget)
    }

    /// Gives `work` one of `parts` of what is left.
    pub fn share<T>(&mut self, parts: usize, work: impl FnOnce(&mut Budget) -> T) -> T {
        let mut part = Budget::new(self.left / parts.max(1) as u64);
        self.left -= part.left;
        let result = work(&mut part);
        self.left += part.left;
        self.has_run_out |= part.has_run_out;
        result
    }
}
