//! Which elements of an array an access reaches, as its subscripts vary over a region.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::BitOr;

use vali_front::tree::{Kind, Tree, UnaryOp, Variable};
use vali_model::BinaryOp;

use crate::names;
use crate::outline::{Access, Counter};
use crate::place::{Part, Place};
use crate::team::{Region, Share};

/// How many variables a subscript is followed through.
const HOPS: usize = 4;

/// What makes a value differ from one evaluation to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Variation(u8);

impl Variation {
    pub const FIXED: Variation = Variation(0);
    /// The counter of the loop that is divided among the threads.
    pub const DIVIDED: Variation = Variation(1);
    /// The counter of a loop that a thread runs whole.
    pub const SWEPT: Variation = Variation(2);
    pub const THREAD: Variation = Variation(4);
    /// A table or a remainder, which may give the same for different inputs.
    pub const MAPPED: Variation = Variation(8);
    pub const UNKNOWN: Variation = Variation(16);

    pub fn has(self, other: Variation) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Variation {
    type Output = Variation;

    fn bitor(self, other: Variation) -> Variation {
        Variation(self.0 | other.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    /// By its depth among the divided loops.
    Divided(usize),
    /// By its loop's scope.
    Swept(usize),
    Thread,
    Text(String),
}

/// A sum of multiples of terms.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sum {
    terms: BTreeMap<Term, i64>,
    constant: i64,
    pub variation: Variation,
}

impl Sum {
    fn of(term: Term, variation: Variation) -> Sum {
        Sum { terms: [(term, 1)].into(), constant: 0, variation }
    }

    fn plus(mut self, other: &Sum, factor: i64) -> Sum {
        for (term, multiple) in &other.terms {
            let own = self.terms.entry(term.clone()).or_default();
            *own = own.wrapping_add(multiple.wrapping_mul(factor));
        }
        self.terms.retain(|_, multiple| *multiple != 0);
        let constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        Sum { terms: self.terms, constant, variation: self.variation | other.variation }
    }

    /// How much greater it is, if the two differ by a constant.
    pub fn above(&self, other: &Sum) -> Option<i64> {
        (self.terms == other.terms).then(|| self.constant.wrapping_sub(other.constant))
    }

    /// The multiple of the divided loop's counter at this depth.
    pub fn per_iteration(&self, depth: usize) -> Option<i64> {
        self.terms.get(&Term::Divided(depth)).copied()
    }

    pub fn is_thread_number(&self) -> bool {
        self.terms.len() == 1 && self.terms.get(&Term::Thread) == Some(&1)
    }
}

/// The sums so far, by expression, region and hops left. Generated loop bounds can be pages long.
#[derive(Default)]
pub struct Sums(RefCell<HashMap<(*const Tree, usize, usize), Sum>>);

/// The values that a subscript takes.
struct Span {
    first: Sum,
    /// Past the last. None if it is not known.
    end: Option<Sum>,
    stride: i64,
}

impl<'a> Region<'a, '_> {
    /// The loops around a step whose iterations are divided, from the outermost.
    pub fn divided_loops(&self, step: usize) -> Vec<usize> {
        let loops = |scope| match self.share(self.outline.start(scope)) {
            Share::Iterations(own) if own == scope => self.outline.associated_loops(scope),
            _ => Vec::new(),
        };
        self.inside(step).flat_map(loops).collect()
    }

    pub fn counter(&self, scope: usize) -> Option<Counter<'a>> {
        self.outline.as_loop(scope)?.counter
    }

    fn variable(&self, variable: &'a Variable, step: usize, hops: usize) -> Sum {
        let counts = |scope: &usize| {
            self.counter(*scope).is_some_and(|own| own.variable.declared == variable.declared)
        };
        let named = |variation| Sum::of(Term::Text(variable.declared.to_string()), variation);
        if let Some(depth) = self.divided_loops(step).iter().position(counts) {
            return Sum::of(Term::Divided(depth), Variation::DIVIDED);
        } else if hops == 0 {
            return named(Variation::UNKNOWN);
        } else if let Some((scope, counter)) =
            self.inside(step).find(counts).and_then(|own| Some((own, self.counter(own)?)))
        {
            return Sum::of(
                Term::Swept(scope),
                Variation::SWEPT | self.sum_within(counter.first, step, hops - 1).variation,
            );
        }
        let steps = self.outline.steps_of(self.scope);
        match self.outline.sole_value(variable) {
            Some((at, value)) if steps.contains(&at) => self.sum_within(value, at, hops - 1),
            _ if self.outline.changes(variable.declared, steps) || self.unit.is_threadprivate(variable) => {
                named(Variation::UNKNOWN)
            }
            _ => named(Variation::FIXED),
        }
    }

    fn sum_within(&self, tree: &'a Tree, step: usize, hops: usize) -> Sum {
        let key = (std::ptr::from_ref(tree), self.scope, hops);
        let known = self.sums.0.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let sum = self.add_up(tree, step, hops);
            self.sums.0.borrow_mut().insert(key, sum.clone());
            sum
        })
    }

    fn add_up(&self, tree: &'a Tree, step: usize, hops: usize) -> Sum {
        let (tree, of) = (tree.bare(), |tree| self.sum_within(tree, step, hops));
        let whole = |variation| Sum::of(Term::Text(self.unit.constants.spell(tree)), variation);
        let mapped =
            |inputs: Variation| if inputs == Variation::FIXED { inputs } else { inputs | Variation::MAPPED };
        if let Some(constant) = self.unit.constant(self.site.function, tree) {
            return Sum { constant, ..Sum::default() };
        }
        match (&tree.kind, &tree.children[..], Place::of(tree)) {
            (Kind::Variable(variable), ..) => self.variable(variable, step, hops),
            (.., Some(place)) => {
                let mut uses = self.outline.uses(place.id(), self.outline.steps_of(self.scope));
                let changes = uses.any(|(_, own)| own.may_write() && place.key().starts_with(&own.key));
                let index = |part: &Part<'a>| match part {
                    Part::Index(index) => of(index).variation,
                    Part::Somewhere => Variation::UNKNOWN,
                    _ => Variation::FIXED,
                };
                let own = if changes { Variation::UNKNOWN } else { Variation::FIXED };
                whole(mapped(place.path.iter().map(index).fold(own, BitOr::bitor)))
            }
            (Kind::Binary(BinaryOp::Add), [a, b], _) => of(a).plus(&of(b), 1),
            (Kind::Binary(BinaryOp::Sub), [a, b], _) => of(a).plus(&of(b), -1),
            (Kind::Unary(UnaryOp::Minus), [a], _) => Sum::default().plus(&of(a), -1),
            (Kind::Binary(op), [a, b], _) => match (op, of(a), of(b)) {
                (BinaryOp::Mul, factor, rest) | (BinaryOp::Mul, rest, factor) if factor.terms.is_empty() => {
                    Sum::default().plus(&rest, factor.constant)
                }
                (BinaryOp::Mul | BinaryOp::Shl, a, b) => whole(a.variation | b.variation),
                (_, a, b) => whole(mapped(a.variation | b.variation)),
            },
            (Kind::Call, ..) => match tree.callee().map(|callee| &*callee.name) {
                Some(name) if names::gives_thread_number(name) => Sum::of(Term::Thread, Variation::THREAD),
                Some("omp_get_num_threads" | "omp_get_max_threads") => whole(Variation::FIXED),
                _ => whole(Variation::UNKNOWN),
            },
            (Kind::Inert(_) | Kind::String, ..) => whole(Variation::FIXED),
            _ => whole(Variation::UNKNOWN),
        }
    }

    pub fn sum(&self, tree: &'a Tree, step: usize) -> Sum {
        self.sum_within(tree, step, HOPS)
    }

    /// One for each dimension.
    pub fn subscripts(&self, step: usize, access: &Access<'a>) -> Vec<Sum> {
        let of = |part: &Part<'a>| match part {
            Part::Field(_) => None,
            Part::First => Some(Sum::default()),
            Part::Index(index) => Some(self.sum(index, step)),
            Part::Somewhere => Some(Sum::of(Term::Text(format!("@{step}")), Variation::UNKNOWN)),
        };
        access.place.path.iter().filter_map(of).collect()
    }

    /// Of the place that is accessed. A pointer that the region moves may lead anywhere.
    pub fn variation(&self, step: usize, access: &Access<'a>) -> Variation {
        let moves = !access.place.is_inside()
            && self.outline.changes(access.place.id(), self.outline.steps_of(self.scope));
        let own = if moves && !access.place.path.is_empty() { Variation::UNKNOWN } else { Variation::FIXED };
        self.subscripts(step, access).iter().fold(own, |all, sum| all | sum.variation)
    }

    fn span(&self, subscript: &Sum, step: usize) -> Option<Span> {
        let mut varying = subscript.terms.iter().filter(|(term, _)| !matches!(term, Term::Text(_)));
        let Some((term, multiple)) = varying.next() else {
            let end = Sum { constant: subscript.constant.wrapping_add(1), ..subscript.clone() };
            let is_fixed = subscript.variation == Variation::FIXED;
            return is_fixed.then(|| Span { first: subscript.clone(), end: Some(end), stride: 0 });
        };
        let is_plain = *multiple > 0 && !subscript.variation.has(Variation::MAPPED | Variation::UNKNOWN);
        (is_plain && varying.next().is_none()).then_some(())?;
        let rest = subscript.clone().plus(&Sum::of(term.clone(), Variation::FIXED), -multiple);
        let counter = match term {
            Term::Divided(depth) => self.counter(*self.divided_loops(step).get(*depth)?)?,
            Term::Swept(scope) => self.counter(*scope)?,
            _ => return Some(Span { first: rest, end: None, stride: *multiple }),
        };
        let (first, mut limit) = (self.sum(counter.first, step), self.sum(counter.limit, step));
        limit.constant = limit.constant.wrapping_add(counter.reaches_limit.into());
        let stride = counter
            .stride
            .filter(|by| *by > 0 && first.variation == Variation::FIXED)?
            .checked_mul(*multiple)?;
        Some(Span {
            first: rest.clone().plus(&first, *multiple),
            end: Some(rest.plus(&limit, *multiple)),
            stride,
        })
    }

    /// Whether two accesses of one array are seen to have an element in common, over the whole region.
    pub fn overlap(&self, a: (usize, &Access<'a>), b: (usize, &Access<'a>)) -> bool {
        let meet = |(own, other): (&Sum, &Sum)| {
            let (own, other) = (self.span(own, a.0)?, self.span(other, b.0)?);
            let distance = other.first.above(&own.first)?;
            let (lower, upper) = if distance >= 0 { (&own, &other) } else { (&other, &own) };
            let ends_before =
                lower.end.as_ref().and_then(|end| upper.first.above(end)).is_some_and(|gap| gap >= 0);
            Some(!ends_before && distance.checked_rem(lower.stride).unwrap_or(distance) == 0)
        };
        a.1.key == b.1.key
            && self
                .subscripts(a.0, a.1)
                .iter()
                .zip(&self.subscripts(b.0, b.1))
                .all(|pair| meet(pair) == Some(true))
    }
}
