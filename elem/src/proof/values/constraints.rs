//! A small solver for linear equations over the unknowns of a [`Form`]. It may miss a contradiction, but
//! never finds one that isn't there.
//!
//! ```text
//! assume  2r - 4 = 0     solves r = 2
//! ask     r - 3 = 0 ?    Truth::No
//! ```

use super::Truth;
use super::form::{Form, G, R, gcd};

/// What is assumed of the unknowns.
///
/// Each `and_` method adds an assumption, and gives `None` for a contradiction. Its argument is `None` for
/// a form that overflowed, which adds nothing.
#[derive(Clone, Default)]
pub struct Constraints {
    /// The unknowns that have been solved for, each with its value, in the order of substitution.
    solved: Vec<(usize, Form)>,
    not_negative: Vec<Form>,
    even: Vec<Form>,
}

impl Constraints {
    pub fn and_not_negative(mut self, form: Option<Form>) -> Option<Self> {
        self.not_negative.extend(form);
        self.unless_contradictory()
    }

    pub fn and_even(mut self, form: Option<Form>) -> Option<Self> {
        self.even.extend(form);
        self.unless_contradictory()
    }

    pub fn and_zero(mut self, form: Option<Form>) -> Option<Self> {
        let Some(form) = form.and_then(|form| self.substituted(form)) else { return Some(self) };
        let divisor = form.0[1..].iter().fold(0, |divisor, factor| gcd(divisor, i64::from(*factor).abs()));
        let (low, high) = form.bounds();
        if low > 0 || high < 0 || (divisor > 0 && i64::from(form.0[0]) % divisor != 0) {
            return None;
        }
        let form = Form(form.0.map(|factor| (i64::from(factor) / divisor.max(1)) as i32));
        if low == 0 || high == 0 {
            // The form is 0 only at an extreme, which takes its unknowns to be 0.
            let unknowns = [R, G].into_iter().filter(|unknown| form.0[*unknown] != 0);
            self.solved.extend(unknowns.map(|unknown| (unknown, Form::of(0))));
        } else if let Some(unknown) = [G, R].into_iter().find(|unknown| form.0[*unknown].unsigned_abs() == 1)
            && let Some(value) = Form::default().plus(-form.0[unknown], form.with(unknown, 0))
        {
            self.solved.push((unknown, value));
            self.not_negative.push(value);
        }
        self.unless_contradictory()
    }

    /// Whether `form` is 0 wherever the constraints hold.
    pub fn is_zero(&self, form: Option<Form>) -> Truth {
        match form.and_then(|form| self.substituted(form)).and_then(Form::constant) {
            Some(0) => Truth::Yes,
            None if self.clone().and_zero(form).is_some() => Truth::Maybe,
            _ => Truth::No,
        }
    }

    /// `form` with each solved unknown replaced by its value.
    fn substituted(&self, form: Form) -> Option<Form> {
        self.solved
            .iter()
            .try_fold(form, |form, (unknown, value)| form.with(*unknown, 0).plus(form.0[*unknown], *value))
    }

    fn unless_contradictory(self) -> Option<Self> {
        let any = |forms: &[Form], test: fn(Form) -> bool| {
            forms.iter().filter_map(|form| self.substituted(*form)).any(test)
        };
        let is_always_negative = |form: Form| form.bounds().1 < 0;
        let is_always_odd = |form: Form| form.0.map(|factor| factor & 1) == Form::of(1).0;
        let is_contradictory = any(&self.not_negative, is_always_negative) || any(&self.even, is_always_odd);
        (!is_contradictory).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::super::form::examples::{small_form, value_at};
    use super::*;

    #[test]
    fn constraints_that_a_point_satisfies_are_no_contradiction() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let point = [(); 3].map(|()| random.i128(0..4));
            let mut constraints = Constraints::default();
            for _ in 0..4 {
                let form = small_form(&mut random);
                let value = value_at(form, point) as i32;
                assert_ne!(constraints.is_zero(Some(form)), if value == 0 { Truth::No } else { Truth::Yes });
                constraints = match random.u8(..3) {
                    0 => constraints.and_zero(Some(form - value)),
                    1 => constraints.and_not_negative(Some(form - value.min(0))),
                    _ => constraints.and_even(Some(form - (value & 1))),
                }
                .unwrap();
            }
        }
    }
}
