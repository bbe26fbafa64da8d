//! One call of the function under test, as the search varies it and the driver runs it.

use anyhow::Result;

use crate::engine::minimize;
use crate::unit::plan::ChoiceVector;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Case {
    /// Which of the function's plans builds the arguments.
    pub plan: usize,
    /// For each input of that plan, the position of its value among the input's candidate values.
    pub choices: ChoiceVector,
    /// The rank count, which is 0 without MPI.
    pub ranks: u32,
    /// The thread count, which is 0 without OpenMP.
    pub threads: u32,
    /// The arrival order to force, as [`super::arrival_order`] spells it. An empty one leaves the order to MPI.
    pub order: String,
}

impl Case {
    /// The argument that makes the driver run this case. `skipped` has a bit for each observation that is not
    /// to be made. With `with_order`, the driver itself forces the arrival order, which a build without
    /// probes needs.
    pub fn driver_argument(&self, skipped: u64, with_order: bool) -> String {
        let choices: String = self.choices.iter().map(|choice| format!(" {choice}")).collect();
        let order = if with_order { &self.order } else { "" };
        format!("{} {} {skipped}{choices}|{order}", self.plan, self.threads)
    }

    pub fn with_choice(&self, input: usize, choice: usize) -> Case {
        let mut other = self.clone();
        other.choices[input] = choice;
        other
    }

    pub fn with_threads(&self, threads: u32) -> Case {
        Case { threads, ..self.clone() }
    }

    pub fn with_order(&self, order: impl Into<String>) -> Case {
        Case { order: order.into(), ..self.clone() }
    }

    pub fn without_order(&self) -> Case {
        self.with_order("")
    }

    /// Puts back the first value of each input, wherever the case `still_serves` its purpose then. A test
    /// should differ from the typical call only where it must.
    pub fn simplified(self, still_serves: impl FnMut(&Case) -> Result<bool>) -> Result<Case> {
        let changed: Vec<usize> = (0..self.choices.len()).filter(|input| self.choices[*input] > 0).collect();
        minimize::simplify(
            self,
            &changed,
            |case, input| case.with_choice(*input, 0).without_order(),
            still_serves,
        )
    }
}
