//! The results of the MPI calls that make communicators and ask about them, Cartesian ones included.
//!
//! ```c
//! MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, /* reorder */ 0, &ring);
//! MPI_Cart_shift(ring, 0, 1, &left, &right); // `right` is (rank + 1) % size
//! ```
//!
//! With `reorder`, or after a split, MPI may number the ranks as it likes, so then no peer is known.

use vali_model::mpi::{Kind, MpiFunction, Role};
use vali_model::{BinaryOp, Call, Expr};

use super::grid::{Grid, Located, balanced_extents};
use super::memory::{Object, Outputs, StoredValue};
use super::states::{Execution, Interpreter};
use crate::proof::mpi_calls::argument;
use crate::proof::values::{Communicator, Int};

const MAX_DIMENSIONS: i64 = 8;
/// For larger jobs, libraries differ in what `MPI_Dims_create` gives.
const MAX_BALANCED_RANKS: i64 = 64;

fn int_outputs(objects: Vec<Object>, values: impl IntoIterator<Item = Int>) -> Outputs {
    objects.into_iter().zip(values.into_iter().map(StoredValue::of)).collect()
}

impl<'a> Interpreter<'a> {
    /// Notes that no communicator has been made from the world yet, unless code that is not followed may make
    /// some. Such counts of children give each new communicator its [`Communicator::lineage`].
    pub(super) fn start_counting_communicators(&mut self, execution: &mut Execution) {
        if !self.slice.facts.has_unfollowed_communicators {
            self.set_child_count(execution, Communicator::WORLD.lineage, Some(0));
        }
    }

    fn set_child_count(&mut self, execution: &mut Execution, lineage: u64, count: Option<i64>) {
        let counter = self.objects.child_count(lineage);
        self.objects.write(
            &mut execution.store,
            counter,
            count.map(|count| StoredValue::Int(Int::of(count))),
        );
    }

    /// What an MPI call that is no event hands back, as far as that is known.
    pub(super) fn local_outputs(
        &mut self,
        execution: &mut Execution,
        call: &'a Call,
        mpi: &MpiFunction,
    ) -> Outputs {
        let comm = self.communicator(execution, argument(call, mpi, Role::Communicator));
        let result = match &call.result {
            Some(slot) => self.object(execution, slot),
            None => self.target(execution, argument(call, mpi, Role::Result)),
        };
        let at_least = |least: i128| StoredValue::of(Int::between(least, i32::MAX.into()));
        let value = match mpi.kind {
            Kind::Rank if comm.is_some_and(|comm| comm.has_world_ranks) => {
                StoredValue::of(Int::Exact(self.class.rank))
            }
            Kind::Rank => at_least(0),
            Kind::Size if comm.is_some_and(|comm| comm.has_all_ranks) => {
                StoredValue::of(Int::Exact(self.class.size))
            }
            Kind::Size => at_least(1),
            Kind::Duplicate | Kind::Derive => {
                self.new_communicator(execution, call, mpi, comm).map(StoredValue::Communicator)
            }
            _ => return self.cartesian_outputs(execution, call, mpi).unwrap_or_default(),
        };
        result.map(|result| (result, value)).into_iter().collect()
    }

    /// Counts one more child of `parent`, and gives that child's lineage if it is known.
    fn next_lineage(&mut self, execution: &mut Execution, parent: Option<Communicator>) -> Option<u64> {
        let Some(parent) = parent.filter(|parent| parent.has_lineage()) else {
            // The parent may be any communicator, so every count of children is lost.
            self.objects.retain_sets(&mut execution.store, |set| set.is_some());
            return None;
        };
        let counter = self.objects.child_count(parent.lineage);
        let earlier = StoredValue::int(execution.store.get(counter)).constant();
        let lineage = earlier.and_then(|earlier| parent.child_lineage(earlier));
        self.set_child_count(execution, parent.lineage, lineage.and(earlier).map(|earlier| earlier + 1));
        self.set_child_count(execution, lineage?, Some(0));
        lineage
    }

    fn new_communicator(
        &mut self,
        execution: &mut Execution,
        call: &'a Call,
        mpi: &MpiFunction,
        parent: Option<Communicator>,
    ) -> Option<Communicator> {
        let lineage = self.next_lineage(execution, parent).unwrap_or(Communicator::UNKNOWN_LINEAGE);
        let parent = parent?;
        if mpi.kind == Kind::Duplicate {
            return Some(Communicator { lineage, ..parent });
        }
        let ("MPI_Cart_create", [_, dimensions, extents, periods, reorder, _]) =
            (mpi.name, &call.arguments[..])
        else {
            return Some(Communicator { lineage, has_world_ranks: false, has_all_ranks: false, grid: None });
        };
        let dimensions = self.int(execution, dimensions);
        let extents = self.axis_values(execution, extents, dimensions);
        let periods = self.axis_values(execution, periods, dimensions);
        let grid = extents.zip(periods).map(|(extents, periods)| Grid { extents, periods });
        Some(Communicator {
            lineage,
            has_world_ranks: parent.has_world_ranks && self.int(execution, reorder).constant() == Some(0),
            has_all_ranks: grid.as_ref().is_some_and(|grid| grid.size() == Int::Exact(self.class.size)),
            grid: grid.map(|grid| self.grids.insert_full(grid).0),
        })
    }

    /// The elements of an array that has one `int` for each axis.
    fn axis_elements(
        &mut self,
        execution: &Execution,
        array: &'a Expr,
        dimensions: Int,
    ) -> Option<Vec<Object>> {
        let count = dimensions.constant().filter(|count| (1..=MAX_DIMENSIONS).contains(count))?;
        Some(self.elements(execution, array, count)).filter(|elements| !elements.is_empty())
    }

    fn axis_values(&mut self, execution: &Execution, array: &'a Expr, dimensions: Int) -> Option<Vec<Int>> {
        let elements = self.axis_elements(execution, array, dimensions)?;
        Some(elements.iter().map(|element| StoredValue::int(execution.store.get(*element))).collect())
    }

    fn cartesian_outputs(
        &mut self,
        execution: &Execution,
        call: &'a Call,
        mpi: &MpiFunction,
    ) -> Option<Outputs> {
        if let ("MPI_Dims_create", [ranks, dimensions, extents]) = (mpi.name, &call.arguments[..]) {
            let ranks = self.int(execution, ranks);
            let dimensions = self.int(execution, dimensions);
            return self.dims_create_outputs(execution, ranks, dimensions, extents);
        }
        let comm = self.communicator(execution, argument(call, mpi, Role::Grid))?;
        let grid = self.grids[comm.grid?].clone();
        let axes = 0..grid.extents.len();
        let dimensions = Int::of(grid.extents.len() as u32);
        match (mpi.name, &call.arguments[..]) {
            ("MPI_Cart_shift", [_, axis, distance, source, destination]) if comm.has_world_ranks => {
                let axis = usize::try_from(self.int(execution, axis).constant()?)
                    .ok()
                    .filter(|axis| axes.contains(axis))?;
                let forwards = self.int(execution, distance);
                let backwards = Int::binary(BinaryOp::Sub, Int::of(0), forwards);
                let mut outputs = Outputs::new();
                for (pointer, distance) in [(source, backwards), (destination, forwards)] {
                    let peer = match grid.shifted(Int::Exact(self.class.rank), axis, distance) {
                        Some(Located::At(peer)) => peer,
                        Some(Located::OffTheEdge) => Int::of(self.slice.facts.mpi.proc_null),
                        None => continue,
                    };
                    outputs.extend(
                        self.target(execution, pointer).map(|object| (object, StoredValue::of(peer))),
                    );
                }
                Some(outputs)
            }
            ("MPI_Cart_coords", [_, rank, _, coordinates]) => {
                let rank = self.int(execution, rank);
                let elements = self.axis_elements(execution, coordinates, dimensions)?;
                Some(int_outputs(elements, axes.map(|axis| grid.coordinate(rank, axis))))
            }
            ("MPI_Cart_rank", [_, coordinates, result]) => {
                let coordinates = self.axis_values(execution, coordinates, dimensions)?;
                Some(int_outputs(vec![self.target(execution, result)?], [grid.rank_at(&coordinates)?]))
            }
            _ => None,
        }
    }

    /// The extents that `MPI_Dims_create` chooses. They are known only if it is free to choose all of them.
    fn dims_create_outputs(
        &mut self,
        execution: &Execution,
        ranks: Int,
        dimensions: Int,
        extents: &'a Expr,
    ) -> Option<Outputs> {
        let elements = self.axis_elements(execution, extents, dimensions)?;
        if elements
            .iter()
            .any(|element| StoredValue::int(execution.store.get(*element)).constant() != Some(0))
        {
            return None;
        }
        if elements.len() == 1 {
            return Some(int_outputs(elements, [ranks]));
        }
        let ranks = ranks.constant().filter(|ranks| *ranks <= MAX_BALANCED_RANKS)?;
        let chosen = balanced_extents(ranks, elements.len());
        Some(int_outputs(elements, chosen.into_iter().map(Int::of)))
    }
}
