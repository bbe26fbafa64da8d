//! Limits the work of the proofs. The unit is an abstract step and not a second, so that verdicts are the
//! same on every machine.

/// Why a proof was given up. Such a proof rules nothing out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GiveUp {
    OutOfBudget,
    /// No budget would do, as for recursion without a bound, or a peer in a split communicator.
    Unsupported,
}

pub type Attempt<T> = Result<T, GiveUp>;

/// The steps that a proof may still take.
pub struct Budget {
    left: u64,
    /// Something was left out, or done coarsely, for want of steps.
    pub has_run_out: bool,
}

impl Budget {
    pub fn new(steps: u64) -> Budget {
        Budget { left: steps, has_run_out: false }
    }

    /// Takes `steps` from the budget. If too few are left, it fails and leaves none.
    pub fn spend(&mut self, steps: usize) -> Attempt<()> {
        let Some(left) = self.left.checked_sub(steps as u64) else {
            self.left = 0;
            self.has_run_out = true;
            return Err(GiveUp::OutOfBudget);
        };
        self.left = left;
        Ok(())
    }

    /// Divides the steps that are left into `parts`, and lets `work` spend one part. The unspent steps come
    /// back. If that part runs out, `has_run_out` is set here too.
    pub fn share<T>(&mut self, parts: usize, work: impl FnOnce(&mut Budget) -> T) -> T {
        let mut part = Budget::new(self.left / parts.max(1) as u64);
        self.left -= part.left;
        let result = work(&mut part);
        self.left += part.left;
        self.has_run_out |= part.has_run_out;
        result
    }
}
