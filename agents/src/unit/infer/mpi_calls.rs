//! What a call of MPI says about its arguments, by the table in `vali_model::mpi`: which are peers, roots, tags
//! and counts, and how long each buffer must be.

use vali_model::BinaryOp;
use vali_model::access_path::{AccessPath, Root};
use vali_model::mpi::{self, Buffer, MpiFunction, ParamType};

use super::bound::{Bounds, Polynomial};
use super::usage::InputRole;
use super::value::SymbolicValue;
use super::walker::Walker;

/// The most dimensions that a Cartesian grid is taken to have.
const GRID_DIMENSIONS: i64 = 3;

fn rank_count() -> Bounds {
    Bounds::exactly(Polynomial::symbol(AccessPath::new(Root::RankCount)))
}

impl Walker<'_> {
    /// `arguments` has a value for each parameter of `function`.
    pub(super) fn mpi_call(&mut self, function: &MpiFunction, arguments: &[SymbolicValue]) {
        for (position, (parameter, argument)) in function.parameters.iter().zip(arguments).enumerate() {
            if let Some(buffer) = function.buffer_at(position) {
                let count = self.buffer_length(buffer, arguments);
                self.use_buffer(argument, &count, parameter.ty.is_writable());
                continue;
            }
            match parameter.role {
                mpi::Role::Destination => self.peer(argument, InputRole::Destination),
                mpi::Role::Source => self.peer(argument, InputRole::Source),
                mpi::Role::Root => self.add_role(&argument.input, InputRole::Root),
                mpi::Role::SendTag | mpi::Role::ReceiveTag => self.add_role(&argument.input, InputRole::Tag),
                mpi::Role::Result if function.kind == mpi::Kind::Rank => {
                    let sources = [AccessPath::new(Root::Rank)].into();
                    self.set_result(
                        argument,
                        SymbolicValue { sources, ..SymbolicValue::bounded(rank_count().indices()) },
                    );
                }
                mpi::Role::Result if function.kind == mpi::Kind::Size => {
                    self.set_result(argument, SymbolicValue::bounded(rank_count()));
                }
                _ if parameter.ty.is_pointer() => {
                    let length = array_length(function, position, arguments);
                    self.use_buffer(argument, &length, parameter.ty.is_writable());
                }
                _ => {}
            }
        }
    }

    fn peer(&mut self, argument: &SymbolicValue, role: InputRole) {
        self.add_role(&argument.input, role);
        self.add_role(&argument.sources, InputRole::InPeer);
        self.usage.asks_rank |= argument.sources.contains(&AccessPath::new(Root::Rank));
    }

    /// Stores `result` where `pointer` points.
    fn set_result(&mut self, pointer: &SymbolicValue, result: SymbolicValue) {
        let Some(target) = &pointer.target else { return };
        self.fact(target).is_written = true;
        if self.guard_depth == 0 {
            self.overwritten.insert(target.clone());
        }
        self.values.insert(target.clone(), result);
    }

    /// How many elements `buffer` must have. The arguments that say so get their roles.
    fn buffer_length(&mut self, buffer: Buffer, arguments: &[SymbolicValue]) -> Bounds {
        if !buffer.has_count_array {
            let count = arguments[buffer.count].in_elements();
            self.add_role(&count.input, InputRole::Count);
            return if buffer.per_rank {
                count.bounds.apply(BinaryOp::Mul, &rank_count())
            } else {
                count.bounds
            };
        }
        // The last block ends at the largest displacement plus the largest count.
        let mut end = Bounds::constant(0);
        for (array, role) in
            [(Some(buffer.count), InputRole::Count), (buffer.displacements, InputRole::Start)]
        {
            if let Some(elements) = array.and_then(|position| arguments[position].target.as_ref()) {
                self.add_role([elements], role);
                end = end.apply(BinaryOp::Add, &self.load(elements).bounds);
            }
        }
        // `MPI_Reduce_scatter` has no displacements: its blocks follow each other.
        if buffer.displacements.is_none() { end.apply(BinaryOp::Mul, &rank_count()) } else { end }
    }
}

/// How many entries the pointer at `position` must point to, where it is not the buffer of a message.
fn array_length(function: &MpiFunction, position: usize, arguments: &[SymbolicValue]) -> Bounds {
    let parameter = function.parameters[position];
    let is_per_request = parameter.role == mpi::Role::Requests || parameter.ty == ParamType::StatusPointer;
    match (function.position(mpi::Role::RequestCount), parameter.ty) {
        (Some(count), _) if is_per_request => arguments[count].bounds.clone(),
        (_, ParamType::ConstInts) if function.is_collective() => rank_count(),
        // A shift gives single ranks, where the other Cartesian calls take or give coordinates.
        (_, ParamType::IntPointer | ParamType::ConstInts)
            if function.is_cartesian() && function.name != "MPI_Cart_shift" =>
        {
            Bounds::constant(GRID_DIMENSIONS)
        }
        _ => Bounds::constant(1),
    }
}
