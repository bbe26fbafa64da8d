//! An integer as a sum over the unknowns of a class of ranks, and equations between such sums.

use std::ops::{Add, Not, Sub};

/// No unknown is above this, so proofs hold for jobs of up to this many ranks.
const LARGEST: i128 = 1 << 24;

/// The factors of 1, `r`, `g`, `t`, `t²` and `t³`. Each unknown is 0 or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Form(pub [i32; 6]);

pub const R: usize = 1;
pub const G: usize = 2;
pub const T: usize = 3;

impl Form {
    pub const fn of(constant: i32) -> Form {
        Form([constant, 0, 0, 0, 0, 0])
    }

    pub fn with(mut self, unknown: usize, factor: i32) -> Form {
        self.0[unknown] = factor;
        self
    }

    pub fn constant(self) -> Option<i32> {
        (self == Form::of(self.0[0])).then_some(self.0[0])
    }

    pub fn has_powers(self) -> bool {
        self.0[T..] != [0; 3]
    }

    pub fn bounds(self) -> (i128, i128) {
        let sum = |pick: fn(i32, i32) -> i32| {
            self.0[1..].iter().map(|factor| i128::from(pick(*factor, 0))).sum::<i128>()
        };
        (i128::from(self.0[0]) + sum(i32::min) * LARGEST, i128::from(self.0[0]) + sum(i32::max) * LARGEST)
    }

    /// `self + factor * other`, unless that is too large.
    pub fn plus(mut self, factor: i32, other: Form) -> Option<Form> {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = own.checked_add(other.checked_mul(factor)?)?;
        }
        Some(self)
    }

    pub fn times(self, other: Form) -> Option<Form> {
        if let Some((factor, form)) =
            [(self, other), (other, self)].iter().find_map(|(a, b)| Some((a.constant()?, *b)))
        {
            return Form::default().plus(factor, form);
        }
        let powers = |form: Form| {
            (form.0[R] == 0 && form.0[G] == 0).then_some([0, T, T + 1, T + 2].map(|at| form.0[at]))
        };
        let (mut product, (a, b)) = (Form::default(), (powers(self)?, powers(other)?));
        for (i, j) in
            (0..4).flat_map(|i| (0..4).map(move |j| (i, j))).filter(|(i, j)| a[*i] != 0 && b[*j] != 0)
        {
            let factor = product.0.get_mut(if i + j == 0 { 0 } else { T - 1 + i + j })?;
            *factor = factor.checked_add(a[i].checked_mul(b[j])?)?;
        }
        Some(product)
    }

    /// The quotient and the remainder, where they are forms too.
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

/// For the small forms of ranks and sizes.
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

/// Whether something holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Truth {
    No,
    Maybe,
    Yes,
}

impl Not for Truth {
    type Output = Truth;
    fn not(self) -> Truth {
        [Truth::Yes, Truth::Maybe, Truth::No][self as usize]
    }
}

/// What is assumed of the unknowns. It may miss a contradiction, but finds none that isn't there.
#[derive(Clone, Default)]
pub struct Facts {
    solved: Vec<(usize, Form)>,
    not_negative: Vec<Form>,
    even: Vec<Form>,
}

impl Facts {
    /// Each of these gives `None` for a contradiction. A form that was too large to make says nothing.
    pub fn and_not_negative(mut self, form: Option<Form>) -> Option<Facts> {
        self.not_negative.extend(form);
        self.checked()
    }

    pub fn and_even(mut self, form: Option<Form>) -> Option<Facts> {
        self.even.extend(form);
        self.checked()
    }

    pub fn and_zero(mut self, form: Option<Form>) -> Option<Facts> {
        let Some(form) = form.and_then(|form| self.simplified(form)) else { return Some(self) };
        let divisor = form.0[1..].iter().fold(0, |divisor, factor| gcd(divisor, i64::from(*factor).abs()));
        let (low, high) = form.bounds();
        if low > 0 || high < 0 || (divisor > 0 && i64::from(form.0[0]) % divisor != 0) {
            return None;
        }
        let form = Form(form.0.map(|factor| (i64::from(factor) / divisor.max(1)) as i32));
        if low == 0 || high == 0 {
            self.solved.extend([R, G].into_iter().filter(|at| form.0[*at] != 0).map(|at| (at, Form::of(0))));
        } else if let Some(at) = [G, R].into_iter().find(|at| form.0[*at].unsigned_abs() == 1) {
            let value = Form::default().plus(-form.0[at], form.with(at, 0));
            self.solved.extend(value.map(|value| (at, value)));
            self.not_negative.extend(value);
        }
        self.checked()
    }

    pub fn is_zero(&self, form: Option<Form>) -> Truth {
        match form.and_then(|form| self.simplified(form)).and_then(Form::constant) {
            Some(0) => Truth::Yes,
            None if self.clone().and_zero(form).is_some() => Truth::Maybe,
            _ => Truth::No,
        }
    }

    fn simplified(&self, form: Form) -> Option<Form> {
        self.solved.iter().try_fold(form, |form, (at, value)| form.with(*at, 0).plus(form.0[*at], *value))
    }

    fn checked(self) -> Option<Facts> {
        let simplified =
            |forms: &[Form]| Vec::from_iter(forms.iter().filter_map(|form| self.simplified(*form)));
        let is_odd = |form: &Form| form.0.map(|factor| factor & 1) == Form::of(1).0;
        let is_negative = |form: &Form| form.bounds().1 < 0;
        (!simplified(&self.not_negative).iter().any(is_negative)
            && !simplified(&self.even).iter().any(is_odd))
        .then_some(self)
    }
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn value(form: Form, [r, g, t]: [i128; 3]) -> i128 {
        form.0
            .iter()
            .zip([1, r, g, t, t * t, t * t * t])
            .map(|(factor, term)| i128::from(*factor) * term)
            .sum()
    }

    pub fn small_form(random: &mut fastrand::Rng) -> Form {
        let mut form = Form::of(random.i32(-6..9));
        for at in if random.bool() { R..T } else { T..T + random.usize(..3) } {
            form.0[at] = random.i32(-2..5) * i32::from(random.bool());
        }
        form
    }

    #[test]
    fn facts_that_a_point_satisfies_are_no_contradiction() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (point, mut facts) = ([(); 3].map(|()| random.i128(0..4)), Facts::default());
            for _ in 0..4 {
                let form = small_form(&mut random);
                let own = value(form, point) as i32;
                assert_ne!(facts.is_zero(Some(form)), if own == 0 { Truth::No } else { Truth::Yes });
                facts = match random.u8(..3) {
                    0 => facts.and_zero(Some(form - own)),
                    1 => facts.and_not_negative(Some(form - own.min(0))),
                    _ => facts.and_even(Some(form - (own & 1))),
                }
                .unwrap();
            }
        }
    }
}
