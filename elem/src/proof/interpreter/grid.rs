//! The arithmetic of MPI's Cartesian topologies, on abstract integers. Ranks are laid out row by row.
//!
//! ```text
//! extents [2, 3]:   0 1 2     a shift by 1 along axis 0 takes rank 2 to rank 5;
//!                   3 4 5     along axis 1 it takes rank 2 off the edge, or to rank 0 if that axis wraps
//! ```

use vali_model::BinaryOp::{self, *};

use crate::proof::values::Int;

/// The shape that `MPI_Cart_create` was given.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Grid {
    /// How many ranks there are along each axis.
    pub extents: Vec<Int>,
    /// For each axis, a value other than 0 if it wraps around.
    pub periods: Vec<Int>,
}

/// A coordinate or a rank, unless it lies beyond an axis that does not wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Located {
    At(Int),
    OffTheEdge,
}

fn product(factors: &[Int]) -> Int {
    factors.iter().fold(Int::of(1), |product, factor| Int::binary(Mul, product, *factor))
}

/// The outcome of a comparison, if it is known.
fn holds(op: BinaryOp, left: Int, right: Int) -> Option<bool> {
    Some(Int::binary(op, left, right).constant()? != 0)
}

impl Grid {
    /// How many ranks the grid has.
    pub fn size(&self) -> Int {
        product(&self.extents)
    }

    /// The difference between the ranks of two neighbours along an axis.
    fn stride(&self, axis: usize) -> Int {
        product(&self.extents[axis + 1..])
    }

    pub fn coordinate(&self, rank: Int, axis: usize) -> Int {
        Int::binary(Rem, Int::binary(Div, rank, self.stride(axis)), self.extents[axis])
    }

    /// Brings a coordinate onto its axis. It is `None` if the result is not known.
    fn wrapped(&self, coordinate: Int, axis: usize) -> Option<Located> {
        let extent = self.extents[axis];
        if holds(Ge, coordinate, Int::of(0))? && holds(Lt, coordinate, extent)? {
            return Some(Located::At(coordinate));
        }
        // C's remainder is that of MPI only for a number that is not negative.
        let raised = Int::binary(Add, coordinate, extent);
        if !holds(Ge, raised, Int::of(0))? {
            return None;
        }
        let wraps = holds(Ne, self.periods[axis], Int::of(0))?;
        Some(if wraps { Located::At(Int::binary(Rem, raised, extent)) } else { Located::OffTheEdge })
    }

    /// The rank that is `distance` steps from `rank` along an axis, if that is known.
    pub fn shifted(&self, rank: Int, axis: usize, distance: Int) -> Option<Located> {
        let from = self.coordinate(rank, axis);
        Some(match self.wrapped(Int::binary(Add, from, distance), axis)? {
            Located::At(to) => {
                let offset = Int::binary(Mul, Int::binary(Sub, to, from), self.stride(axis));
                Located::At(Int::binary(Add, rank, offset))
            }
            Located::OffTheEdge => Located::OffTheEdge,
        })
    }

    /// The rank at these coordinates, if that is known.
    pub fn rank_at(&self, coordinates: &[Int]) -> Option<Int> {
        let mut rank = Int::of(0);
        for (axis, coordinate) in coordinates.iter().enumerate() {
            let Located::At(coordinate) = self.wrapped(*coordinate, axis)? else { return None };
            rank = Int::binary(Add, rank, Int::binary(Mul, coordinate, self.stride(axis)));
        }
        Some(rank)
    }
}

/// The extents that `MPI_Dims_create` gives. The largest prime factors go first, each to the axis that is
/// shortest so far.
pub fn balanced_extents(mut ranks: i64, dimensions: usize) -> Vec<i64> {
    let is_prime = |number: &i64| (2..*number).all(|divisor| number % divisor != 0);
    let mut extents = vec![1; dimensions];
    for prime in (2..=ranks).rev().filter(is_prime) {
        while ranks % prime == 0 {
            ranks /= prime;
            if let Some(shortest) = extents.last_mut() {
                *shortest *= prime;
            }
            extents.sort_unstable_by_key(|extent| std::cmp::Reverse(*extent));
        }
    }
    extents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_wraps_or_falls_off_the_edge() {
        let ints = |values: [i32; 2]| values.map(Int::of).to_vec();
        let grid = Grid { extents: ints([2, 3]), periods: ints([0, 1]) };
        let shifted =
            |rank: i32, axis, distance: i32| grid.shifted(Int::of(rank), axis, Int::of(distance)).unwrap();
        let at = |rank: i32| Located::At(Int::of(rank));
        assert_eq!(
            [shifted(2, 0, 1), shifted(2, 0, -1), shifted(2, 1, 1), shifted(3, 1, -1)],
            [at(5), Located::OffTheEdge, at(0), at(5)]
        );
    }

    #[test]
    fn extents_are_as_close_to_each_other_as_the_prime_factors_allow() {
        assert_eq!(balanced_extents(12, 2), [4, 3]);
        assert_eq!(balanced_extents(36, 3), [4, 3, 3]);
        assert_eq!(balanced_extents(7, 2), [7, 1]);
    }
}
