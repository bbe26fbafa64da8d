//! The calls that make communicators and ask about them, Cartesian ones among them.

use vali_model::BinaryOp::{self, *};
use vali_model::mpi::{Kind, MpiFunction, Role};
use vali_model::{Call, Expr};

use super::events::argument;
use super::memory::{Object, Value};
use super::{Machine, Run};
use crate::proof::values::{Comm, Int};

const MAX_DIMENSIONS: i64 = 8;
/// For larger jobs, libraries differ in what `MPI_Dims_create` gives.
const MAX_BALANCED: i64 = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Grid {
    extents: Vec<Int>,
    periods: Vec<Int>,
}

type Results = Vec<(Object, Option<Value>)>;

fn product(factors: &[Int]) -> Int {
    factors.iter().fold(Int::of(1), |product, factor| Int::binary(Mul, product, *factor))
}

impl Grid {
    fn stride(&self, axis: usize) -> Int {
        product(&self.extents[axis + 1..])
    }

    fn coordinate(&self, rank: Int, axis: usize) -> Int {
        Int::binary(Rem, Int::binary(Div, rank, self.stride(axis)), self.extents[axis])
    }

    /// `Some(None)` if it is off the edge.
    fn wrapped(&self, coordinate: Int, axis: usize) -> Option<Option<Int>> {
        let (extent, holds) =
            (self.extents[axis], |op: BinaryOp, a, b| Some(Int::binary(op, a, b).constant()? != 0));
        if holds(Ge, coordinate, Int::of(0))? && holds(Lt, coordinate, extent)? {
            return Some(Some(coordinate));
        }
        let raised = Int::binary(Add, coordinate, extent);
        holds(Ge, raised, Int::of(0)).filter(|holds| *holds)?;
        Some(holds(Ne, self.periods[axis], Int::of(0))?.then(|| Int::binary(Rem, raised, extent)))
    }

    fn shifted(&self, rank: Int, axis: usize, by: Int) -> Option<Option<Int>> {
        let own = self.coordinate(rank, axis);
        let rank_at =
            |other| Int::binary(Add, rank, Int::binary(Mul, Int::binary(Sub, other, own), self.stride(axis)));
        Some(self.wrapped(Int::binary(Add, own, by), axis)?.map(rank_at))
    }
}

/// The largest prime factors go first, each to the dimension that is smallest so far.
fn balanced(mut ranks: i64, dimensions: usize) -> Vec<i64> {
    let mut extents = vec![1; dimensions];
    for prime in (2..=ranks).rev().filter(|own| (2..*own).all(|other| own % other != 0)) {
        while ranks % prime == 0 {
            ranks /= prime;
            extents.last_mut().into_iter().for_each(|smallest| *smallest *= prime);
            extents.sort_unstable_by(|a, b| b.cmp(a));
        }
    }
    extents
}

impl<'a> Machine<'a> {
    pub(super) fn begin_lineages(&mut self, run: &mut Run) {
        if !self.slice.scene.has_stray_communicators {
            let children = self.memory.children(Comm::WORLD.lineage);
            self.memory.write(&mut run.cells, children, Value::of(Int::of(0)));
        }
    }

    fn ints(&mut self, run: &Run, pointer: &'a Expr, count: Int) -> Option<(Vec<Object>, Vec<Int>)> {
        let count = count.constant().filter(|count| (1..=MAX_DIMENSIONS).contains(count))?;
        let objects = Some(self.elements(run, pointer, count)).filter(|objects| !objects.is_empty())?;
        let values = objects.iter().map(|object| Value::int(run.cells.get(*object))).collect();
        Some((objects, values))
    }

    /// What a call that waits for no message hands back.
    pub(super) fn results(&mut self, run: &mut Run, call: &'a Call, mpi: &MpiFunction) -> Results {
        let comm = self.communicator(run, argument(call, mpi, Role::Communicator));
        let (is_numbered, is_whole) = comm.map_or((false, false), |comm| (comm.is_numbered, comm.is_whole));
        let result = match &call.result {
            Some(slot) => self.object(run, slot),
            None => self.target(run, argument(call, mpi, Role::Result)),
        };
        let at_least = |least: i128| Int::between(least, i32::MAX.into());
        let value = match mpi.kind {
            Kind::Rank => Value::of(if is_numbered { Int::Exact(self.class.rank) } else { at_least(0) }),
            Kind::Size => Value::of(if is_whole { Int::Exact(self.class.size) } else { at_least(1) }),
            Kind::Duplicate | Kind::Derive => self.derive(run, call, mpi, comm).map(Value::Comm),
            _ => return self.cartesian(run, call, mpi).unwrap_or_default(),
        };
        Vec::from_iter(result.map(|result| (result, value)))
    }

    fn derive(
        &mut self,
        run: &mut Run,
        call: &'a Call,
        mpi: &MpiFunction,
        parent: Option<Comm>,
    ) -> Option<Comm> {
        let mut lineage = Comm::UNNAMED;
        match parent.filter(|parent| parent.lineage != Comm::UNNAMED) {
            Some(parent) => {
                let children = self.memory.children(parent.lineage);
                let ordinal = Value::int(run.cells.get(children)).constant();
                lineage = ordinal.and_then(|ordinal| parent.child(ordinal)).unwrap_or(lineage);
                let count = ordinal.filter(|_| lineage != Comm::UNNAMED).map(|ordinal| Int::of(ordinal + 1));
                self.memory.write(&mut run.cells, children, count.map(Value::Int));
            }
            // It may be any of them.
            None => self.memory.retain_sets(&mut run.cells, |set| set.is_some()),
        }
        if lineage != Comm::UNNAMED {
            let children = self.memory.children(lineage);
            self.memory.write(&mut run.cells, children, Value::of(Int::of(0)));
        }
        let (parent, part) = (parent?, Comm { lineage, ..Comm::OWN });
        Some(match &call.arguments[..] {
            _ if mpi.kind == Kind::Duplicate => Comm { lineage, ..parent },
            [_, count, extents, periods, reorder, _] if mpi.name == "MPI_Cart_create" => {
                let count = self.int(run, count);
                let both = self.ints(run, extents, count).zip(self.ints(run, periods, count));
                let grid = both.map(|((_, extents), (_, periods))| Grid { extents, periods });
                let is_whole =
                    grid.as_ref().is_some_and(|grid| product(&grid.extents) == Int::Exact(self.class.size));
                let is_numbered = parent.is_numbered && self.int(run, reorder).constant() == Some(0);
                Comm { lineage, is_numbered, is_whole, grid: grid.map(|grid| self.grids.insert_full(grid).0) }
            }
            _ => part,
        })
    }

    fn cartesian(&mut self, run: &Run, call: &'a Call, mpi: &MpiFunction) -> Option<Results> {
        let paired = |objects: Vec<Object>, values: Vec<Int>| {
            Some(objects.into_iter().zip(values.into_iter().map(Value::of)).collect())
        };
        if let ("MPI_Dims_create", [ranks, count, extents]) = (mpi.name, &call.arguments[..]) {
            let (ranks, count) = (self.int(run, ranks), self.int(run, count));
            let (objects, given) = self.ints(run, extents, count)?;
            given.iter().all(|extent| extent.constant() == Some(0)).then_some(())?;
            let extents = match ranks.constant().filter(|ranks| *ranks <= MAX_BALANCED) {
                _ if given.len() == 1 => vec![ranks],
                ranks => balanced(ranks?, given.len()).into_iter().map(Int::of).collect(),
            };
            return paired(objects, extents);
        }
        let comm = self.communicator(run, argument(call, mpi, Role::Grid))?;
        let grid = self.grids[comm.grid?].clone();
        let (axes, count) = (0..grid.extents.len(), Int::of(grid.extents.len() as u32));
        match (mpi.name, &call.arguments[..]) {
            ("MPI_Cart_shift", [_, axis, by, source, destination]) if comm.is_numbered => {
                let axis = usize::try_from(self.int(run, axis).constant()?)
                    .ok()
                    .filter(|axis| axes.contains(axis))?;
                let (by, nobody) = (self.int(run, by), Int::of(self.slice.scene.mpi.proc_null));
                let result = |(pointer, by)| {
                    let peer = grid.shifted(Int::Exact(self.class.rank), axis, by)?.unwrap_or(nobody);
                    Some((self.target(run, pointer)?, Value::of(peer)))
                };
                Some(
                    [(source, Int::binary(Sub, Int::of(0), by)), (destination, by)]
                        .into_iter()
                        .filter_map(result)
                        .collect(),
                )
            }
            ("MPI_Cart_coords", [_, rank, _, coordinates]) => {
                let rank = self.int(run, rank);
                paired(
                    self.ints(run, coordinates, count)?.0,
                    axes.map(|axis| grid.coordinate(rank, axis)).collect(),
                )
            }
            ("MPI_Cart_rank", [_, coordinates, result]) => {
                let (_, coordinates) = self.ints(run, coordinates, count)?;
                let add = |rank, axis| {
                    Some(Int::binary(
                        Add,
                        rank,
                        Int::binary(Mul, grid.wrapped(coordinates[axis], axis)??, grid.stride(axis)),
                    ))
                };
                paired(vec![self.target(run, result)?], vec![axes.into_iter().try_fold(Int::of(0), add)?])
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_wraps_or_falls_off_the_edge() {
        let ints = |values: [i32; 2]| values.map(Int::of).to_vec();
        let grid = Grid { extents: ints([2, 3]), periods: ints([0, 1]) };
        let shifted = |rank: i32, axis, by: i32| {
            grid.shifted(Int::of(rank), axis, Int::of(by)).unwrap().map(|to| to.constant().unwrap())
        };
        assert_eq!(
            [shifted(2, 0, 1), shifted(2, 0, -1), shifted(2, 1, 1), shifted(3, 1, -1)],
            [Some(5), None, Some(0), Some(5)]
        );
        assert_eq!(
            [balanced(12, 2), balanced(36, 3), balanced(7, 2)],
            [vec![4, 3], vec![4, 3, 3], vec![7, 1]]
        );
    }
}
