//! Which elements of an array an access reaches, as its subscripts vary over an OpenMP region. Each
//! subscript becomes a [`LinearSum`], from which the checks tell races from accesses that stay apart.
//!
//! ```c
//! for (int i = 0; i < n; i++) a[2 * i] = a[2 * i + 1];  // even and odd elements never overlap
//! ```

use vali_front::tree::{Kind, Tree, UnaryOp, Variable};
use vali_model::BinaryOp;

use crate::linear_sum::{LinearSum, SumKey, Term, Variation};
use crate::names;
use crate::outline::{Access, AccessAt};
use crate::place::{PathPart, Place};
use crate::team::{Region, RunBy};

/// How many variables a subscript is followed through, as in `int row = i * n; a[row + j]`.
const MAX_HOPS: usize = 4;

/// The values that a subscript takes over a whole region: from `first`, in steps of `stride`.
struct IndexRange {
    first: LinearSum,
    /// The value past the last, if it is known.
    end: Option<LinearSum>,
    /// It is 0 if there is only one value.
    stride: i64,
}

impl IndexRange {
    /// Whether the range that starts lower reaches the first value of the other range. An unknown end is
    /// taken to be far.
    fn overlaps(&self, other: &IndexRange) -> bool {
        let Some(distance) = other.first.distance_from(&self.first) else { return false };
        let (lower, upper) = if distance >= 0 { (self, other) } else { (other, self) };
        let gap = lower.end.as_ref().and_then(|end| upper.first.distance_from(end));
        gap.is_none_or(|gap| gap < 0) && distance.checked_rem(lower.stride).unwrap_or(distance) == 0
    }
}

/// The variation of a table's entry, a quotient or a remainder, given that of its inputs.
fn many_to_one(inputs: Variation) -> Variation {
    if inputs == Variation::FIXED { inputs } else { inputs | Variation::MANY_TO_ONE }
}

impl<'a> Region<'a, '_> {
    /// The loops around a step whose iterations are divided among the threads.
    pub fn divided_loops(&self, step: usize) -> Vec<usize> {
        self.scopes_around(step)
            .filter(|scope| self.scope_run_by(*scope) == RunBy::Iterations(*scope))
            .flat_map(|scope| self.outline.associated_loops(scope))
            .collect()
    }

    /// The value of an expression that is evaluated at `step`.
    pub fn sum(&self, tree: &'a Tree, step: usize) -> LinearSum {
        self.cached_sum(tree, step, MAX_HOPS)
    }

    fn cached_sum(&self, tree: &'a Tree, step: usize, hops_left: usize) -> LinearSum {
        let key = SumKey { expression: tree, region_scope: self.scope, hops_left };
        self.sums.get_or_compute(key, || self.compute_sum(tree, step, hops_left))
    }

    fn compute_sum(&self, tree: &'a Tree, step: usize, hops_left: usize) -> LinearSum {
        let tree = tree.bare();
        if let Some(constant) = self.file.constant(self.site.function, tree) {
            return LinearSum { constant, ..LinearSum::default() };
        }
        let sum_of = |operand| self.cached_sum(operand, step, hops_left);
        let opaque = |variation| LinearSum::of(Term::Opaque(self.file.constants.spell(tree)), variation);
        match (&tree.kind, &tree.children[..], Place::of(tree)) {
            (Kind::Variable(variable), ..) => self.sum_of_variable(variable, step, hops_left),
            // An element or a field is loaded, as in `a[owner[i]]`.
            (.., Some(place)) => {
                let is_written = self
                    .accesses_of(place.id())
                    .any(|(_, access)| access.may_write() && place.key().starts_with(&access.key));
                let mut inputs = if is_written { Variation::UNKNOWN } else { Variation::FIXED };
                for part in &place.path {
                    match part {
                        PathPart::Index(index) => inputs = inputs | sum_of(index).variation,
                        PathPart::UnknownElement => inputs = inputs | Variation::UNKNOWN,
                        PathPart::Field(_) | PathPart::First => {}
                    }
                }
                opaque(many_to_one(inputs))
            }
            (Kind::Binary(BinaryOp::Add), [a, b], _) => sum_of(a).plus(&sum_of(b), 1),
            (Kind::Binary(BinaryOp::Sub), [a, b], _) => sum_of(a).plus(&sum_of(b), -1),
            (Kind::Unary(UnaryOp::Minus), [a], _) => sum_of(a).times(-1),
            (Kind::Binary(op), [a, b], _) => match (op, sum_of(a), sum_of(b)) {
                (BinaryOp::Mul, factor, rest) | (BinaryOp::Mul, rest, factor) if factor.terms.is_empty() => {
                    rest.times(factor.constant)
                }
                (BinaryOp::Mul | BinaryOp::Shl, a, b) => opaque(a.variation | b.variation),
                (_, a, b) => opaque(many_to_one(a.variation | b.variation)),
            },
            (Kind::Call, ..) => match tree.callee().map(|callee| &*callee.name) {
                Some(name) if names::gives_thread_number(name) => {
                    LinearSum::of(Term::ThreadNumber, Variation::THREAD)
                }
                Some("omp_get_num_threads" | "omp_get_max_threads") => opaque(Variation::FIXED),
                _ => opaque(Variation::UNKNOWN),
            },
            (Kind::Inert(_) | Kind::String, ..) => opaque(Variation::FIXED),
            _ => opaque(Variation::UNKNOWN),
        }
    }

    fn sum_of_variable(&self, variable: &'a Variable, step: usize, hops_left: usize) -> LinearSum {
        let counts_with_it = |scope: &usize| self.outline.counts_with(*scope, variable.declared);
        let opaque = |variation| LinearSum::of(Term::Opaque(variable.declared.to_string()), variation);
        if let Some(depth) = self.divided_loops(step).iter().position(counts_with_it) {
            return LinearSum::of(Term::DividedCounter(depth), Variation::DIVIDED_LOOP);
        }
        if hops_left == 0 {
            return opaque(Variation::UNKNOWN);
        }
        if let Some(scope) = self.scopes_around(step).find(counts_with_it)
            && let Some(counter) = self.outline.counter(scope)
        {
            let start = self.cached_sum(counter.first, step, hops_left - 1);
            return LinearSum::of(Term::SerialCounter(scope), Variation::SERIAL_LOOP | start.variation);
        }
        if let Some((set_at, value)) = self.outline.sole_value(variable)
            && self.steps().contains(&set_at)
        {
            return self.cached_sum(value, set_at, hops_left - 1);
        }
        let varies =
            self.outline.may_change(variable.declared, self.steps()) || self.file.is_threadprivate(variable);
        opaque(if varies { Variation::UNKNOWN } else { Variation::FIXED })
    }

    /// The subscripts of an access, one for each dimension.
    pub fn subscripts(&self, step: usize, access: &Access<'a>) -> Vec<LinearSum> {
        let subscript = |part: &PathPart<'a>| match part {
            PathPart::Field(_) => None,
            PathPart::First => Some(LinearSum::default()),
            PathPart::Index(index) => Some(self.sum(index, step)),
            // The step makes the term differ from that of every other access.
            PathPart::UnknownElement => {
                Some(LinearSum::of(Term::Opaque(format!("@{step}")), Variation::UNKNOWN))
            }
        };
        access.place.path.iter().filter_map(subscript).collect()
    }

    /// How the address of an access varies. A pointer that the region changes may lead anywhere.
    pub fn variation(&self, step: usize, access: &Access<'a>) -> Variation {
        let place = &access.place;
        let pointer_moves =
            !place.is_whole() && !place.is_in_variable() && self.outline.may_change(place.id(), self.steps());
        let of_base = if pointer_moves { Variation::UNKNOWN } else { Variation::FIXED };
        self.subscripts(step, access)
            .iter()
            .fold(of_base, |variation, subscript| variation | subscript.variation)
    }

    /// Whether an access reaches the same address in all threads and iterations.
    pub fn has_fixed_address(&self, step: usize, access: &Access<'a>) -> bool {
        self.variation(step, access) == Variation::FIXED
    }

    /// The values that a subscript takes. It is `None` unless the subscript is fixed, or rises with one
    /// counter or with the thread's number.
    fn index_range(&self, subscript: &LinearSum, step: usize) -> Option<IndexRange> {
        let mut varying = subscript.terms.iter().filter(|(term, _)| !matches!(term, Term::Opaque(_)));
        let Some((term, &multiple)) = varying.next() else {
            let end = LinearSum { constant: subscript.constant.wrapping_add(1), ..subscript.clone() };
            let is_fixed = subscript.variation == Variation::FIXED;
            return is_fixed.then(|| IndexRange { first: subscript.clone(), end: Some(end), stride: 0 });
        };
        let is_irregular = subscript.variation.has(Variation::MANY_TO_ONE | Variation::UNKNOWN);
        if multiple <= 0 || is_irregular || varying.next().is_some() {
            return None;
        }
        let offset = subscript.clone().plus(&LinearSum::of(term.clone(), Variation::FIXED), -multiple);
        let counter = match term {
            Term::DividedCounter(depth) => self.outline.counter(*self.divided_loops(step).get(*depth)?)?,
            Term::SerialCounter(scope) => self.outline.counter(*scope)?,
            _ => return Some(IndexRange { first: offset, end: None, stride: multiple }),
        };
        let first = self.sum(counter.first, step);
        let mut end = self.sum(counter.limit, step);
        end.constant = end.constant.wrapping_add(counter.reaches_limit.into());
        let stride = counter.stride.filter(|stride| *stride > 0 && first.variation == Variation::FIXED)?;
        Some(IndexRange {
            first: offset.clone().plus(&first, multiple),
            end: Some(offset.plus(&end, multiple)),
            stride: stride.checked_mul(multiple)?,
        })
    }

    /// Whether two accesses are seen to have an element in common, over the whole region. Where the
    /// subscripts can't be compared, the answer is no.
    pub fn overlap(&self, (a_step, a): AccessAt<'a, '_>, (b_step, b): AccessAt<'a, '_>) -> bool {
        let overlap_in_dimension = |(a_subscript, b_subscript): (&LinearSum, &LinearSum)| {
            self.index_range(a_subscript, a_step).is_some_and(|a_range| {
                self.index_range(b_subscript, b_step).is_some_and(|b_range| a_range.overlaps(&b_range))
            })
        };
        a.key == b.key
            && self.subscripts(a_step, a).iter().zip(&self.subscripts(b_step, b)).all(overlap_in_dimension)
    }
}
