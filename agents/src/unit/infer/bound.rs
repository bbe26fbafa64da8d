//! Bounds on integers, as polynomials in a function's inputs. Inputs are taken not to be negative.
//!
//! ```text
//! i in [0, n - 1], j in [0, m - 1]   gives   i * m + j in [0, m * n - 1]
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use vali_model::BinaryOp;
use vali_model::access_path::AccessPath;

/// A product with more terms, or of a higher degree, is no use as the length of a buffer.
const MAX_TERMS: usize = 12;
const MAX_DEGREE: usize = 4;

/// Maps each product of symbols, in sorted order, to its coefficient, which is never 0.
/// The symbols are [`AccessPath`]s during inference, and C++ expressions in a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Polynomial<S>(BTreeMap<Vec<S>, i64>);

/// Zero.
impl<S> Default for Polynomial<S> {
    fn default() -> Self {
        Polynomial(BTreeMap::new())
    }
}

impl<S: Clone + Ord> Polynomial<S> {
    pub fn constant(value: i64) -> Self {
        Self::from_terms([(Vec::new(), value)])
    }

    pub fn symbol(symbol: S) -> Self {
        Self::from_terms([(vec![symbol], 1)])
    }

    fn from_terms(terms: impl IntoIterator<Item = (Vec<S>, i64)>) -> Self {
        let mut sum = BTreeMap::<_, i64>::new();
        for (product, coefficient) in terms {
            let total = sum.entry(product).or_default();
            *total = total.saturating_add(coefficient);
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        Polynomial(sum)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    /// Each occurrence of a symbol, term by term.
    pub fn symbols(&self) -> impl Iterator<Item = &S> {
        self.0.keys().flatten()
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::from_terms(self.0.clone().into_iter().chain(other.0.clone()))
    }

    pub fn shifted(&self, by: i64) -> Self {
        self.plus(&Self::constant(by))
    }

    pub fn scaled(&self, by: i64) -> Self {
        self.map_coefficients(|coefficient| coefficient.saturating_mul(by))
    }

    /// Divides each coefficient by a positive number, rounding up.
    pub fn divided(&self, by: i64) -> Self {
        self.map_coefficients(|coefficient| coefficient.saturating_add(by - 1).div_euclid(by))
    }

    fn map_coefficients(&self, change: impl Fn(i64) -> i64) -> Self {
        Self::from_terms(self.0.iter().map(|(product, coefficient)| (product.clone(), change(*coefficient))))
    }

    /// The product, or `None` if it is too large to be of use.
    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut terms = Vec::new();
        for (left, left_coefficient) in &self.0 {
            for (right, right_coefficient) in &other.0 {
                let mut symbols = [&left[..], right].concat();
                symbols.sort();
                terms.push((symbols, left_coefficient.saturating_mul(*right_coefficient)));
            }
        }
        let product = Self::from_terms(terms);
        let is_small = product.0.len() <= MAX_TERMS && product.0.keys().all(|term| term.len() <= MAX_DEGREE);
        is_small.then_some(product)
    }

    /// Gives each term the coefficient that `pick` chooses from the two polynomials.
    fn termwise(&self, other: &Self, pick: fn(i64, i64) -> i64) -> Self {
        let coefficient = |polynomial: &Self, product| polynomial.0.get(product).copied().unwrap_or(0);
        let products: BTreeSet<&Vec<S>> = self.0.keys().chain(other.0.keys()).collect();
        let term =
            |product| (Vec::clone(product), pick(coefficient(self, product), coefficient(other, product)));
        Self::from_terms(products.into_iter().map(term))
    }

    /// A polynomial that is at least as large as both.
    pub fn upper_bound(&self, other: &Self) -> Self {
        self.termwise(other, i64::max)
    }

    /// A polynomial that is no larger than either.
    pub fn lower_bound(&self, other: &Self) -> Self {
        self.termwise(other, i64::min)
    }

    /// Replaces each symbol by a polynomial. It is `None` if `replace` has none for some symbol.
    pub fn substituted<T: Clone + Ord>(
        &self,
        replace: impl Fn(&S) -> Option<Polynomial<T>>,
    ) -> Option<Polynomial<T>> {
        let mut sum = Polynomial::default();
        for (product, coefficient) in &self.0 {
            let mut term = Polynomial::constant(*coefficient);
            for symbol in product {
                term = term.times(&replace(symbol)?)?;
            }
            sum = sum.plus(&term);
        }
        Some(sum)
    }

    pub fn without_negative_terms(&self) -> Self {
        self.upper_bound(&Self::default())
    }
}

/// Prints it as a C++ expression, with the terms of the highest degree first.
impl<S: fmt::Display> fmt::Display for Polynomial<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut terms: Vec<_> = self.0.iter().collect();
        terms.sort_by_key(|(product, _)| std::cmp::Reverse(product.len()));
        let spell = |(product, coefficient): (&Vec<S>, &i64)| {
            let mut factors: Vec<String> = product.iter().map(S::to_string).collect();
            if *coefficient != 1 || product.is_empty() {
                factors.insert(0, coefficient.to_string());
            }
            factors.join(" * ")
        };
        let text = terms.into_iter().map(spell).collect::<Vec<_>>().join(" + ").replace("+ -", "- ");
        f.write_str(if text.is_empty() { "0" } else { &text })
    }
}

/// The least and the greatest value that an integer may have. The default is "from 0, with no bound".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bounds {
    pub low: Polynomial<AccessPath>,
    /// `None` if no upper bound is known.
    pub high: Option<Polynomial<AccessPath>>,
}

impl Bounds {
    pub fn exactly(value: Polynomial<AccessPath>) -> Bounds {
        Bounds { low: value.clone(), high: Some(value) }
    }

    pub fn constant(value: i64) -> Bounds {
        Bounds::exactly(Polynomial::constant(value))
    }

    /// From 0 to `high`, inclusive.
    pub fn up_to(high: Option<Polynomial<AccessPath>>) -> Bounds {
        Bounds { low: Polynomial::default(), high }
    }

    /// From 0 to `high`, inclusive.
    pub fn up_to_constant(high: i64) -> Bounds {
        Bounds::up_to(Some(Polynomial::constant(high)))
    }

    /// The indices into an array whose length has these bounds.
    pub fn indices(&self) -> Bounds {
        Bounds::up_to(self.high.as_ref().map(|high| high.shifted(-1)))
    }

    /// The one value that it has, if both bounds are the same.
    pub fn exact(&self) -> Option<&Polynomial<AccessPath>> {
        self.high.as_ref().filter(|high| **high == self.low)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.exact()?.as_constant()
    }

    /// The inputs that the upper bound depends on.
    pub fn high_symbols(&self) -> impl Iterator<Item = &AccessPath> {
        self.high.iter().flat_map(Polynomial::symbols)
    }

    /// Bounds that hold for a value that is within either.
    pub fn joined(&self, other: &Bounds) -> Bounds {
        let high = self.high.as_ref().zip(other.high.as_ref()).map(|(left, right)| left.upper_bound(right));
        Bounds { low: self.low.lower_bound(&other.low), high }
    }

    /// The bounds of `self operator other`.
    pub fn apply(&self, operator: BinaryOp, other: &Bounds) -> Bounds {
        if let Some((left, right)) = self.as_constant().zip(other.as_constant())
            && let Some(Ok(value)) = operator.apply(left.into(), right.into()).map(i64::try_from)
        {
            return Bounds::constant(value);
        }
        let highs = self.high.as_ref().zip(other.high.as_ref());
        let sum_of_highs = || highs.map(|(left, right)| left.plus(right));
        match (operator, other.as_constant()) {
            (BinaryOp::Add, _) => Bounds { low: self.low.plus(&other.low), high: sum_of_highs() },
            (BinaryOp::Sub, _) => Bounds {
                low: other.high.as_ref().map(|high| self.low.plus(&high.scaled(-1))).unwrap_or_default(),
                high: self.high.as_ref().map(|high| high.plus(&other.low.scaled(-1))),
            },
            (BinaryOp::Mul, _) => Bounds {
                low: self.low.times(&other.low).unwrap_or_default(),
                high: highs.and_then(|(left, right)| left.times(right)),
            },
            (BinaryOp::Shl, Some(bits @ 0..20)) => self.apply(BinaryOp::Mul, &Bounds::constant(1 << bits)),
            (BinaryOp::Div | BinaryOp::Shr, _) => Bounds::up_to(self.high.clone()),
            (BinaryOp::Rem, _) => other.indices(),
            (BinaryOp::And, Some(mask @ 0..)) => Bounds::up_to_constant(mask),
            (BinaryOp::And, _) => Bounds::up_to(self.high.clone()),
            (BinaryOp::Or | BinaryOp::Xor, _) => Bounds::up_to(sum_of_highs()),
            _ if operator.compares() => Bounds::up_to_constant(1),
            _ => Bounds::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_cell_of_a_grid_is_bounded_exactly() {
        let global = |name| Bounds::exactly(Polynomial::symbol(AccessPath::global(name)));
        let row = global("n").indices().apply(BinaryOp::Mul, &global("m"));
        let cell = row.apply(BinaryOp::Add, &global("m").indices());
        assert_eq!(cell.high.unwrap().to_string(), "::m * ::n - 1");
    }
}
