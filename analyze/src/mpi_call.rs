//! A call of an MPI function in the user's code. It joins the call's arguments with the function's row in
//! the table of MPI, so that checks can ask for "the destination" or "the count of this buffer".

use vali_front::tree::Tree;
use vali_model::mpi::{self, CollectiveShape, Kind, MpiFunction, ParamType, Role, SendMode, Synchronization};

use crate::outline::Call;

#[derive(Clone, Copy)]
pub struct MpiCall<'a> {
    pub function: &'static MpiFunction,
    /// One for each of the function's parameters.
    pub arguments: &'a [Tree],
}

/// The arguments that describe one buffer.
#[derive(Clone, Copy)]
pub struct BufferArguments<'a> {
    pub role: Role,
    pub address: &'a Tree,
    /// `None` where each rank has a different count, as in `MPI_Gatherv`.
    pub count: Option<&'a Tree>,
    /// `None` where each rank has a different datatype, as in `MPI_Alltoallw`.
    pub datatype: Option<&'a Tree>,
}

/// The constants that an argument for this parameter is likely to be, among those that expand to a plain
/// number. Only the parameter tells them apart: -1 is both `MPI_PROC_NULL` and `MPI_ANY_TAG` in MPICH.
pub fn expected_constants(parameter: &mpi::Parameter) -> &'static [&'static str] {
    match parameter.role {
        Role::Source => &["MPI_ANY_SOURCE", "MPI_PROC_NULL"],
        Role::Destination => &["MPI_PROC_NULL", "MPI_ANY_SOURCE"],
        Role::SendTag | Role::ReceiveTag => &["MPI_ANY_TAG"],
        Role::Root => &["MPI_ROOT", "MPI_PROC_NULL"],
        Role::Contribution | Role::Outcome => &["MPI_IN_PLACE"],
        _ if parameter.ty == ParamType::StatusPointer => &["MPI_STATUS_IGNORE"],
        _ => &[],
    }
}

impl<'a> MpiCall<'a> {
    /// `None` unless the table has the callee, with as many parameters as the call has arguments.
    pub fn of(call: Call<'a>) -> Option<MpiCall<'a>> {
        let function = mpi::function(&call.callee.name)?;
        (function.parameters.len() == call.arguments.len())
            .then_some(MpiCall { function, arguments: call.arguments })
    }

    pub fn name(self) -> &'static str {
        self.function.name
    }

    /// The argument with this role.
    pub fn get(self, role: Role) -> Option<&'a Tree> {
        self.arguments.get(self.function.position(role)?)
    }

    pub fn has(self, role: Role) -> bool {
        self.function.position(role).is_some()
    }

    /// The `MPI_Op` of a reduction.
    pub fn operator(self) -> Option<&'a Tree> {
        self.arguments.get(self.function.position_of_type(ParamType::Op)?)
    }

    pub fn buffers(self) -> impl Iterator<Item = BufferArguments<'a>> {
        self.function.buffers().map(move |buffer| BufferArguments {
            role: buffer.role,
            address: &self.arguments[buffer.data],
            count: (!buffer.has_count_array).then(|| &self.arguments[buffer.count]),
            datatype: buffer.datatype.map(|position| &self.arguments[position]),
        })
    }

    /// The first buffer that has one of these roles.
    pub fn buffer(self, roles: &[Role]) -> Option<BufferArguments<'a>> {
        self.buffers().find(|buffer| roles.contains(&buffer.role))
    }

    /// Whether the argument at `position` is a buffer's single count.
    pub fn is_count(self, position: usize) -> bool {
        self.function.buffers().any(|buffer| buffer.count == position && !buffer.has_count_array)
    }

    /// Whether all ranks of its communicator must call it: it is a collective, or makes a communicator.
    pub fn needs_all_ranks(self) -> bool {
        self.function.is_collective() || matches!(self.function.kind, Kind::Duplicate | Kind::Derive)
    }

    /// Whether it moves data or waits for other ranks.
    pub fn communicates(self) -> bool {
        self.needs_all_ranks()
            || self.completes_requests()
            || matches!(self.function.kind, Kind::Transfer | Kind::Probe)
    }

    /// Whether it is a wait or a test.
    pub fn completes_requests(self) -> bool {
        matches!(self.function.kind, Kind::WaitAll | Kind::WaitSome)
    }

    /// Whether it only sends, and may not return until the peer receives: `MPI_Send` and `MPI_Ssend`.
    pub fn is_blocking_send(self) -> bool {
        matches!(self.function.send_mode(), Some(SendMode::Standard | SendMode::Synchronous))
            && !self.function.receives()
            && !self.function.makes_request()
    }

    /// Whether it only receives, and returns once a peer has sent: `MPI_Recv`.
    pub fn is_blocking_receive(self) -> bool {
        self.function.receives()
            && self.has(Role::Source)
            && !self.function.sends()
            && !self.function.makes_request()
    }

    /// Whether it is a collective after which every rank has the same data.
    pub fn has_uniform_result(self) -> bool {
        self.function.collective_shape().is_some_and(CollectiveShape::has_uniform_result)
    }

    /// Whether it is a collective that leaves the ranks with different data, whatever they give: a scan, or
    /// a blocking `MPI_Gather` or `MPI_Reduce`, which fills only the root's buffer.
    pub fn has_uneven_result(self) -> bool {
        self.function.kind == Kind::Collective(Synchronization::ToRoot)
            || self.function.collective_shape().is_some_and(CollectiveShape::is_scan)
    }
}
