//! A call of an MPI function, with its arguments by what they are for.

use vali_front::tree::Tree;
use vali_model::mpi::{self, Flow, Kind, MpiFunction, Role};

use crate::outline::Call;

#[derive(Clone, Copy)]
pub struct MpiCall<'a> {
    pub function: &'static MpiFunction,
    pub arguments: &'a [Tree],
}

/// A buffer, with its count and datatype.
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    pub role: Role,
    pub position: usize,
    pub address: &'a Tree,
    /// None where there is one for each rank.
    pub count: Option<&'a Tree>,
    pub datatype: Option<&'a Tree>,
}

/// The constants that a parameter takes, among those that only the parameter tells from a number.
pub fn constants_for(parameter: &mpi::Parameter) -> &'static [&'static str] {
    match parameter.role {
        Role::Source => &["MPI_ANY_SOURCE", "MPI_PROC_NULL"],
        Role::Destination => &["MPI_PROC_NULL", "MPI_ANY_SOURCE"],
        Role::SendTag | Role::ReceiveTag => &["MPI_ANY_TAG"],
        Role::Root => &["MPI_ROOT", "MPI_PROC_NULL"],
        Role::Contribution | Role::Outcome => &["MPI_IN_PLACE"],
        _ if parameter.c_type == "MPI_Status *" => &["MPI_STATUS_IGNORE"],
        _ => &[],
    }
}

impl<'a> MpiCall<'a> {
    pub fn of(call: Call<'a>) -> Option<MpiCall<'a>> {
        let function = mpi::function(&call.callee.name)?;
        (function.parameters.len() == call.arguments.len())
            .then_some(MpiCall { function, arguments: call.arguments })
    }

    pub fn name(self) -> &'static str {
        self.function.name
    }

    pub fn get(self, role: Role) -> Option<&'a Tree> {
        self.arguments.get(self.function.position(role)?)
    }

    fn typed(self, c_types: &[&str], from: usize) -> Option<&'a Tree> {
        let mut all = self.function.parameters.iter().zip(self.arguments).skip(from);
        all.find(|(parameter, _)| c_types.contains(&parameter.c_type)).map(|(_, argument)| argument)
    }

    pub fn operator(self) -> Option<&'a Tree> {
        self.typed(&["MPI_Op"], 0)
    }

    pub fn buffers(self) -> impl Iterator<Item = Buffer<'a>> {
        let parameters = &self.function.parameters;
        let is_buffer = |position: &usize| parameters[*position].c_type.ends_with("void *");
        (0..parameters.len()).filter(is_buffer).map(move |position| {
            // A reduction's two buffers share the count that follows them.
            let next = (position..parameters.len()).find(|later| !is_buffer(later)).unwrap_or(position);
            Buffer {
                role: parameters[position].role,
                position,
                address: &self.arguments[position],
                count: (!parameters[next].c_type.contains('*')).then(|| &self.arguments[next]),
                datatype: self.typed(&["MPI_Datatype"], position),
            }
        })
    }

    pub fn buffer(self, roles: &[Role]) -> Option<Buffer<'a>> {
        self.buffers().find(|buffer| roles.contains(&buffer.role))
    }

    /// Whether all ranks of its communicator must call it.
    pub fn involves_all(self) -> bool {
        self.function.is_collective() || matches!(self.function.kind, Kind::Duplicate | Kind::Derive)
    }

    /// Whether it moves data or waits for other ranks.
    pub fn communicates(self) -> bool {
        self.involves_all() || self.completes() || matches!(self.function.kind, Kind::Transfer | Kind::Probe)
    }

    /// Whether it starts an operation that a request must complete.
    pub fn is_nonblocking(self) -> bool {
        self.get(Role::NewRequest).is_some() && self.function.kind != Kind::Persistent
    }

    pub fn completes(self) -> bool {
        matches!(self.function.kind, Kind::WaitAll | Kind::WaitSome)
    }

    /// Whether it returns only once a peer has done its part, unless MPI buffers the message.
    pub fn is_blocking_send(self) -> bool {
        matches!(self.name().trim_end_matches("_c"), "MPI_Send" | "MPI_Ssend")
    }

    pub fn is_blocking_receive(self) -> bool {
        self.name().trim_end_matches("_c") == "MPI_Recv"
    }

    /// Whether every rank ends up with the same data.
    pub fn makes_uniform(self) -> bool {
        let name = self.name().to_ascii_lowercase();
        !name.contains("neighbor")
            && ["bcast", "allreduce", "allgather"].iter().any(|word| name.contains(word))
    }

    /// Whether only the root gets data.
    pub fn gathers(self) -> bool {
        self.function.kind == Kind::Collective(Flow::ToRoot)
    }
}
