//! Bounds on integers, as polynomials in a function's inputs. Inputs are taken not to be negative.

use std::collections::BTreeMap;

use vali_model::BinaryOp;

/// A larger one is no use as the length of a buffer.
const MAX_TERMS: usize = 12;
const MAX_DEGREE: usize = 4;

/// The coefficient of each product of symbols.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Polynomial(BTreeMap<Vec<String>, i64>);

impl Polynomial {
    pub fn constant(value: i64) -> Polynomial {
        Polynomial::from_terms([(Vec::new(), value)])
    }

    pub fn symbol(name: &str) -> Polynomial {
        Polynomial::from_terms([(vec![name.into()], 1)])
    }

    fn from_terms(terms: impl IntoIterator<Item = (Vec<String>, i64)>) -> Polynomial {
        let mut sum = BTreeMap::<_, i64>::new();
        for (product, coefficient) in terms {
            let own = sum.entry(product).or_default();
            *own = own.saturating_add(coefficient);
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        Polynomial(sum)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    pub fn symbols(&self) -> impl Iterator<Item = &String> {
        self.0.keys().flatten()
    }

    pub fn plus(&self, other: &Polynomial) -> Polynomial {
        Polynomial::from_terms(self.0.clone().into_iter().chain(other.0.clone()))
    }

    pub fn shifted(&self, by: i64) -> Polynomial {
        self.plus(&Polynomial::constant(by))
    }

    pub fn scaled(&self, by: i64) -> Polynomial {
        Polynomial::from_terms(self.0.iter().map(|(product, own)| (product.clone(), own.saturating_mul(by))))
    }

    /// Each coefficient is rounded up.
    pub fn divided(&self, by: i64) -> Polynomial {
        let up = |own: i64| own.saturating_add(by - 1).div_euclid(by);
        Polynomial::from_terms(self.0.iter().map(|(product, own)| (product.clone(), up(*own))))
    }

    pub fn times(&self, other: &Polynomial) -> Option<Polynomial> {
        let terms = self.0.iter().flat_map(|(a, x)| {
            other.0.iter().map(move |(b, y)| {
                let mut product = [&a[..], b].concat();
                product.sort();
                (product, x.saturating_mul(*y))
            })
        });
        Some(Polynomial::from_terms(terms))
            .filter(|own| own.0.len() <= MAX_TERMS && own.0.keys().all(|product| product.len() <= MAX_DEGREE))
    }

    fn termwise(&self, other: &Polynomial, pick: fn(i64, i64) -> i64) -> Polynomial {
        let of = |own: &Polynomial, product| own.0.get(product).copied().unwrap_or(0);
        let products = std::collections::BTreeSet::from_iter(self.0.keys().chain(other.0.keys()));
        Polynomial::from_terms(
            products.into_iter().map(|own| (own.clone(), pick(of(self, own), of(other, own)))),
        )
    }

    /// At least as large as both.
    pub fn above(&self, other: &Polynomial) -> Polynomial {
        self.termwise(other, i64::max)
    }

    pub fn below(&self, other: &Polynomial) -> Polynomial {
        self.termwise(other, i64::min)
    }

    /// With each symbol replaced, unless one can't be.
    pub fn substituted(&self, replace: &mut dyn FnMut(&str) -> Option<Polynomial>) -> Option<Polynomial> {
        self.0.iter().try_fold(Polynomial::default(), |sum, (product, coefficient)| {
            let start = Polynomial::constant(*coefficient);
            Some(sum.plus(&product.iter().try_fold(start, |own, symbol| own.times(&replace(symbol)?))?))
        })
    }

    /// Without the terms that subtract.
    pub fn positive(&self) -> Polynomial {
        self.above(&Polynomial::default())
    }
}

impl std::fmt::Display for Polynomial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut terms = Vec::from_iter(&self.0);
        terms.sort_by_key(|(product, _)| usize::MAX - product.len());
        let term = |(product, coefficient): (&Vec<String>, &i64)| {
            let number = (*coefficient != 1 || product.is_empty()).then(|| coefficient.to_string());
            Vec::from_iter(number.into_iter().chain(product.iter().cloned())).join(" * ")
        };
        let text = Vec::from_iter(terms.into_iter().map(term)).join(" + ").replace("+ -", "- ");
        f.write_str(if text.is_empty() { "0" } else { &text })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Range {
    pub low: Polynomial,
    /// `None` if it has no known bound.
    pub high: Option<Polynomial>,
}

impl Range {
    pub fn exactly(value: Polynomial) -> Range {
        Range { low: value.clone(), high: Some(value) }
    }

    pub fn constant(value: i64) -> Range {
        Range::exactly(Polynomial::constant(value))
    }

    pub fn up_to(high: Option<Polynomial>) -> Range {
        Range { low: Polynomial::default(), high }
    }

    pub fn exact(&self) -> Option<&Polynomial> {
        self.high.as_ref().filter(|high| **high == self.low)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.exact()?.as_constant()
    }

    pub fn joined(&self, other: &Range) -> Range {
        let high = self.high.as_ref().zip(other.high.as_ref()).map(|(a, b)| a.above(b));
        Range { low: self.low.below(&other.low), high }
    }

    pub fn apply(&self, operator: BinaryOp, other: &Range) -> Range {
        let both = self.as_constant().zip(other.as_constant());
        if let Some(value) = both.and_then(|(a, b)| i64::try_from(operator.apply(a.into(), b.into())?).ok()) {
            return Range::constant(value);
        }
        let highs = self.high.as_ref().zip(other.high.as_ref());
        match (operator, other.as_constant()) {
            (BinaryOp::Add, _) => {
                Range { low: self.low.plus(&other.low), high: highs.map(|(a, b)| a.plus(b)) }
            }
            (BinaryOp::Sub, _) => Range {
                low: other.high.as_ref().map(|high| self.low.plus(&high.scaled(-1))).unwrap_or_default(),
                high: self.high.as_ref().map(|high| high.plus(&other.low.scaled(-1))),
            },
            (BinaryOp::Mul, _) => Range {
                low: self.low.times(&other.low).unwrap_or_default(),
                high: highs.and_then(|(a, b)| a.times(b)),
            },
            (BinaryOp::Shl, Some(bits @ 0..20)) => self.apply(BinaryOp::Mul, &Range::constant(1 << bits)),
            (BinaryOp::Div | BinaryOp::Shr, _) => Range::up_to(self.high.clone()),
            (BinaryOp::Rem, _) => Range::up_to(other.high.as_ref().map(|high| high.shifted(-1))),
            (BinaryOp::And, Some(mask @ 0..)) => Range::up_to(Some(Polynomial::constant(mask))),
            (BinaryOp::And, _) => Range::up_to(self.high.clone()),
            (BinaryOp::Or | BinaryOp::Xor, _) => Range::up_to(highs.map(|(a, b)| a.plus(b))),
            _ if operator.compares() => Range::up_to(Some(Polynomial::constant(1))),
            _ => Range::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_cell_of_a_grid_is_bounded_exactly() {
        let below = |name| Range::up_to(Some(Polynomial::symbol(name).shifted(-1)));
        let row = below("n").apply(BinaryOp::Mul, &Range::exactly(Polynomial::symbol("m")));
        let cell = row.apply(BinaryOp::Add, &below("m"));
        assert_eq!(cell.high.unwrap().to_string(), "m * n - 1");
    }
}
