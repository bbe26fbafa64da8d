//! An integer as a polynomial in the unknowns of a class of ranks, so that one analysis holds for every rank
//! of the class in every size of job. `rank_classes.rs` says what each class makes of the unknowns.
//!
//! ```text
//! an even rank from 4 on, not the last:   rank = 4 + 2r      size = 6 + 2r + g
//!                                         rank + 1 = 5 + 2r  rank % 2 = 0  size - rank = 2 + g
//! ```

use std::ops::{Add, Sub};

/// No unknown, and no power of `t`, is taken to be above this. So proofs hold for jobs of up to this many
/// ranks.
const LARGEST: i128 = 1 << 24;

/// The factors of 1, `r`, `g`, `t`, `t²` and `t³`. Each unknown is 0 or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Form(pub [i32; 6]);

/// The position of the factor of `r`, which picks a rank from its class.
pub const R: usize = 1;
/// The position of the factor of `g`, which grows with the gap between the rank and the size.
pub const G: usize = 2;
/// The position of the factor of `t`, which grows with the side of a cube of ranks. `t²` and `t³` follow it.
pub const T: usize = 3;

impl Form {
    pub const fn of(constant: i32) -> Form {
        Form([constant, 0, 0, 0, 0, 0])
    }

    /// This form with another factor for one unknown.
    pub fn with(mut self, unknown: usize, factor: i32) -> Form {
        self.0[unknown] = factor;
        self
    }

    pub fn constant(self) -> Option<i32> {
        (self == Form::of(self.0[0])).then_some(self.0[0])
    }

    /// Whether it depends on the side of a cube of ranks.
    pub fn uses_cube_side(self) -> bool {
        self.0[T..] != [0; 3]
    }

    /// The least and the greatest value that it can have.
    pub fn bounds(self) -> (i128, i128) {
        let sum = |pick: fn(i32, i32) -> i32| {
            self.0[1..].iter().map(|factor| i128::from(pick(*factor, 0))).sum::<i128>()
        };
        (i128::from(self.0[0]) + sum(i32::min) * LARGEST, i128::from(self.0[0]) + sum(i32::max) * LARGEST)
    }

    /// `self + factor * other`, unless that overflows.
    pub fn plus(mut self, factor: i32, other: Form) -> Option<Form> {
        for (sum, term) in self.0.iter_mut().zip(other.0) {
            *sum = sum.checked_add(term.checked_mul(factor)?)?;
        }
        Some(self)
    }

    /// The product, where it is a form too: one side is a constant, or both are polynomials in `t` alone.
    pub fn times(self, other: Form) -> Option<Form> {
        if let Some(factor) = self.constant() {
            return Form::default().plus(factor, other);
        }
        if let Some(factor) = other.constant() {
            return Form::default().plus(factor, self);
        }
        if [self, other].iter().any(|form| form.0[R] != 0 || form.0[G] != 0) {
            return None;
        }
        let position_of = |power: usize| if power == 0 { 0 } else { T - 1 + power };
        let terms = |form: Form| {
            (0..4).map(move |power| (power, form.0[position_of(power)])).filter(|(_, factor)| *factor != 0)
        };
        let mut product = Form::default();
        for (left_power, left) in terms(self) {
            for (right_power, right) in terms(other) {
                let factor = product.0.get_mut(position_of(left_power + right_power))?;
                *factor = factor.checked_add(left.checked_mul(right)?)?;
            }
        }
        Some(product)
    }

    /// The quotient and the remainder, where they are forms too: the divisor is a constant that divides the
    /// factor of every unknown, or the quotient is a small constant, as in `(rank + 1) % size`.
    pub fn divided(self, by: Form) -> Option<(Form, Form)> {
        if self.bounds().0 < 0 || by.bounds().0 < 1 {
            return None;
        }
        if let Some(by) = by.constant().filter(|by| self.0[1..].iter().all(|factor| factor % by == 0)) {
            return Some((Form(self.0.map(|factor| factor / by)), Form::of(self.0[0] % by)));
        }
        (0..4).find_map(|quotient| {
            let rest = self.plus(-quotient, by)?;
            (rest.bounds().0 >= 0 && by.plus(-1, rest)?.bounds().0 > 0).then_some((Form::of(quotient), rest))
        })
    }
}

/// Adds a constant. It is meant for the small forms of ranks and sizes, which can't overflow.
impl Add<i32> for Form {
    type Output = Form;
    fn add(self, constant: i32) -> Form {
        self.with(0, self.0[0].saturating_add(constant))
    }
}

impl Sub<i32> for Form {
    type Output = Form;
    fn sub(self, constant: i32) -> Form {
        self + -constant
    }
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Random forms for the tests of this folder.
#[cfg(test)]
pub(super) mod examples {
    use super::*;

    pub fn value_at(form: Form, [r, g, t]: [i128; 3]) -> i128 {
        form.0
            .iter()
            .zip([1, r, g, t, t * t, t * t * t])
            .map(|(factor, term)| i128::from(*factor) * term)
            .sum()
    }

    pub fn small_form(random: &mut fastrand::Rng) -> Form {
        let mut form = Form::of(random.i32(-6..9));
        for position in if random.bool() { R..T } else { T..T + random.usize(..3) } {
            form.0[position] = random.i32(-2..5) * i32::from(random.bool());
        }
        form
    }
}
