//! One call of the function under test, as the search varies it and the driver runs it.

use crate::unit::plan::ChoiceVector;

/// One call of the function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub plan: usize,
    pub choices: ChoiceVector,
    /// 0 without MPI.
    pub ranks: u32,
    /// 0 without OpenMP.
    pub threads: u32,
    /// As `vali::Arrivals` takes it; empty to leave it to MPI.
    pub order: String,
}

impl Case {
    /// `skipped` has a bit for each observation that is not to be made.
    pub fn driver_argument(&self, skipped: u64, with_order: bool) -> String {
        let choices = String::from_iter(self.choices.iter().map(|choice| format!(" {choice}")));
        format!(
            "{} {} {skipped}{choices}|{}",
            self.plan,
            self.threads,
            if with_order { &self.order } else { "" }
        )
    }

    pub fn with_choice(&self, input: usize, choice: usize) -> Case {
        let mut other = self.clone();
        other.choices[input] = choice;
        other
    }
}
