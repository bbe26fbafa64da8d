//! The table of MPI functions, which the instrumenter, the glue and the analysis all read.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// What a function does, as far as vali cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Sends, receives or both, as its parameters say.
    Transfer,
    /// Makes a persistent request, whose buffer is used at each start.
    Persistent,
    Probe,
    /// Returns only when all of its requests are complete.
    WaitAll,
    /// May leave requests incomplete.
    WaitSome,
    /// Starts, cancels or frees requests.
    Request,
    Collective(Flow),
    /// Makes a communicator with its parent's ranks.
    Duplicate,
    /// Makes a communicator, in a call by all ranks of the parent.
    Derive,
    /// Makes a communicator, in a call by its own members only.
    Assemble,
    Rank,
    Size,
    /// Involves no other rank. It may make or free a datatype, group or operation.
    Local,
    /// Starts or ends MPI.
    Lifecycle,
    /// Needs no wrapper; it is listed for what it does to its arguments.
    Unwrapped,
}

/// Whose arrival a collective's data depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Nothing that orders ranks can be relied on.
    None = 0,
    All = 1,
    FromRoot = 2,
    ToRoot = 3,
}

/// What a parameter is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    SendBuffer,
    ReceiveBuffer,
    /// Both of the above.
    ReplaceBuffer,
    /// What a rank gives to a collective, or `MPI_IN_PLACE`.
    Contribution,
    /// What it gets from one, or `MPI_IN_PLACE`.
    Outcome,
    ReceiveCount,
    Destination,
    Source,
    SendTag,
    ReceiveTag,
    Root,
    Communicator,
    NewRequest,
    RequestCount,
    Requests,
    /// The rank, size or communicator that the call hands back.
    Result,
    /// A handle that the program has to free.
    Makes,
    Commits,
    Frees,
    Color,
    /// How many there are in the array that follows it.
    Dimensions,
    /// A communicator that must be Cartesian.
    Grid,
    In,
    Out,
    InOut,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub role: Role,
    pub c_type: &'static str,
}

#[derive(Debug)]
pub struct MpiFunction {
    pub name: &'static str,
    pub kind: Kind,
    /// The major version of MPI that a library needs to have it.
    pub since: u32,
    pub parameters: Vec<Parameter>,
}

impl MpiFunction {
    pub fn position(&self, role: Role) -> Option<usize> {
        self.parameters.iter().position(|parameter| parameter.role == role)
    }

    pub fn sends(&self) -> bool {
        self.position(Role::Destination).is_some()
    }

    pub fn receives(&self) -> bool {
        self.position(Role::ReceiveBuffer).or(self.position(Role::ReplaceBuffer)).is_some()
    }

    pub fn is_collective(&self) -> bool {
        matches!(self.kind, Kind::Collective(_))
    }

    /// Its name without the `_c` of a large-count form, which is the same operation (MPI 4.0, 19.2).
    pub fn plain_name(&self) -> &'static str {
        self.name.strip_suffix("_c").unwrap_or(self.name)
    }

    /// Names its operation in traces, whatever else the table comes to hold.
    pub fn code(&self) -> u32 {
        xxhash_rust::xxh3::xxh3_64(self.plain_name().as_bytes()) as u32
    }

    /// Whether its calls are told apart by their callers.
    pub fn has_sites(&self) -> bool {
        self.sends() || self.receives() || self.is_collective()
    }

    /// Whether the shim wraps it, so that calls to it carry their site.
    pub fn is_wrapped(&self) -> bool {
        self.kind != Kind::Unwrapped
    }
}

static TABLE: LazyLock<BTreeMap<&'static str, MpiFunction>> =
    LazyLock::new(|| rows().filter_map(parse).map(|function| (function.name, function)).collect());

pub fn function(name: &str) -> Option<&'static MpiFunction> {
    TABLE.get(name)
}

/// The predefined types that signatures are made of. Traces name one by its position, so new ones go last.
pub const BASIC_TYPES: [&str; 27] = [
    "MPI_BYTE",
    "MPI_PACKED",
    "MPI_INT",
    "MPI_DOUBLE",
    "MPI_FLOAT",
    "MPI_CHAR",
    "MPI_LONG",
    "MPI_UNSIGNED",
    "MPI_UNSIGNED_LONG",
    "MPI_LONG_LONG_INT",
    "MPI_UNSIGNED_LONG_LONG",
    "MPI_SHORT",
    "MPI_UNSIGNED_SHORT",
    "MPI_SIGNED_CHAR",
    "MPI_UNSIGNED_CHAR",
    "MPI_LONG_DOUBLE",
    "MPI_C_BOOL",
    "MPI_INT8_T",
    "MPI_INT16_T",
    "MPI_INT32_T",
    "MPI_INT64_T",
    "MPI_UINT8_T",
    "MPI_UINT16_T",
    "MPI_UINT32_T",
    "MPI_UINT64_T",
    "MPI_C_FLOAT_COMPLEX",
    "MPI_C_DOUBLE_COMPLEX",
];

/// The same for reductions.
pub const OPERATIONS: [&str; 13] = [
    "an operation of the program's",
    "MPI_SUM",
    "MPI_PROD",
    "MPI_MAX",
    "MPI_MIN",
    "MPI_LAND",
    "MPI_LOR",
    "MPI_LXOR",
    "MPI_BAND",
    "MPI_BOR",
    "MPI_BXOR",
    "MPI_MAXLOC",
    "MPI_MINLOC",
];

pub fn functions() -> impl Iterator<Item = &'static MpiFunction> {
    TABLE.values()
}

/// For a function that moves data but is not in the table, what kind of call it is.
pub fn unmeasured_kind(name: &str) -> Option<&'static str> {
    let rest = name.strip_prefix("MPI_").filter(|_| function(name).is_none())?;
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| rest.starts_with(prefix));
    let plain = name.trim_end_matches("_c");
    let accesses = ["Put", "Get", "Accumulate", "Get_accumulate", "Fetch_and_op", "Compare_and_swap"];
    if accesses.contains(&&plain[4.min(plain.len())..]) || starts(&["Win_", "Rput", "Rget", "Raccumulate"]) {
        Some("one-sided communication")
    } else if starts(&["File_"]) {
        Some("MPI I/O")
    } else if starts(&["Psend_", "Precv_", "Pready", "Parrived"]) {
        Some("partitioned communication")
    } else if starts(&["Comm_spawn", "Comm_accept", "Comm_connect", "Comm_join", "Comm_get_parent"]) {
        Some("communication with another job")
    } else {
        let is_collective = function(plain.trim_end_matches("_init")).is_some_and(MpiFunction::is_collective);
        is_collective.then_some("a persistent collective")
    }
}

fn rows() -> impl Iterator<Item = &'static str> {
    include_str!("mpi_functions.txt").lines().filter(|row| row.starts_with("MPI_"))
}

fn parse(row: &'static str) -> Option<MpiFunction> {
    let mut words = row.split_whitespace().peekable();
    let name = words.next()?;
    let since = if words.next_if_eq(&"4").is_some() { 4 } else { 3 };
    let kind = match words.next()? {
        "transfer" => Kind::Transfer,
        "persistent" => Kind::Persistent,
        "probe" => Kind::Probe,
        "wait-all" => Kind::WaitAll,
        "wait-some" => Kind::WaitSome,
        "request" => Kind::Request,
        "collective" => Kind::Collective(Flow::None),
        "all-to-all" => Kind::Collective(Flow::All),
        "from-root" => Kind::Collective(Flow::FromRoot),
        "to-root" => Kind::Collective(Flow::ToRoot),
        "duplicate" => Kind::Duplicate,
        "derive" => Kind::Derive,
        "assemble" => Kind::Assemble,
        "rank" => Kind::Rank,
        "size" => Kind::Size,
        "local" => Kind::Local,
        "lifecycle" => Kind::Lifecycle,
        "unwrapped" => Kind::Unwrapped,
        _ => return None,
    };
    Some(MpiFunction { name, kind, since, parameters: words.map(parameter).collect::<Option<_>>()? })
}

fn parameter(word: &str) -> Option<Parameter> {
    let (role, c_type) = match word {
        "sendbuf" => (Role::SendBuffer, "const void *"),
        "recvbuf" => (Role::ReceiveBuffer, "void *"),
        "replacebuf" => (Role::ReplaceBuffer, "void *"),
        "recvcount" => (Role::ReceiveCount, "int"),
        "largerecvcount" => (Role::ReceiveCount, "MPI_Count"),
        "large" => (Role::In, "MPI_Count"),
        "larges" => (Role::In, "const MPI_Count *"),
        "text" => (Role::In, "const char *"),
        "addresses" => (Role::In, "const MPI_Aint *"),
        "errhandler" => (Role::In, "MPI_Errhandler"),
        "argc" => (Role::InOut, "int *"),
        "argv" => (Role::InOut, "char ***"),
        "address" => (Role::In, "MPI_Aint"),
        "function" => (Role::In, "MPI_User_function *"),
        "color" => (Role::Color, "int"),
        "ndims" => (Role::Dimensions, "int"),
        "grid" => (Role::Grid, "MPI_Comm"),
        "newtype" => (Role::Makes, "MPI_Datatype *"),
        "newgroup" => (Role::Makes, "MPI_Group *"),
        "newop" => (Role::Makes, "MPI_Op *"),
        "commit" => (Role::Commits, "MPI_Datatype *"),
        "freetype" => (Role::Frees, "MPI_Datatype *"),
        "freegroup" => (Role::Frees, "MPI_Group *"),
        "freeop" => (Role::Frees, "MPI_Op *"),
        "freecomm" => (Role::Frees, "MPI_Comm *"),
        "dest" => (Role::Destination, "int"),
        "source" => (Role::Source, "int"),
        "sendtag" => (Role::SendTag, "int"),
        "recvtag" => (Role::ReceiveTag, "int"),
        "root" => (Role::Root, "int"),
        "comm" => (Role::Communicator, "MPI_Comm"),
        "newrequest" => (Role::NewRequest, "MPI_Request *"),
        "nrequests" => (Role::RequestCount, "int"),
        "requests" => (Role::Requests, "MPI_Request *"),
        "result" => (Role::Result, "int *"),
        "newcomm" => (Role::Result, "MPI_Comm *"),
        "inbuf" => (Role::Contribution, "const void *"),
        "outbuf" => (Role::Outcome, "void *"),
        "inoutbuf" => (Role::InOut, "void *"),
        "int" => (Role::In, "int"),
        "ints" => (Role::In, "const int *"),
        "outint" => (Role::Out, "int *"),
        "inoutints" => (Role::InOut, "int *"),
        "outtext" => (Role::Out, "char *"),
        "type" => (Role::In, "MPI_Datatype"),
        "types" => (Role::In, "const MPI_Datatype *"),
        "op" => (Role::In, "MPI_Op"),
        "group" => (Role::In, "MPI_Group"),
        "info" => (Role::In, "MPI_Info"),
        "peercomm" => (Role::In, "MPI_Comm"),
        "status" => (Role::Out, "MPI_Status *"),
        "instatus" => (Role::In, "const MPI_Status *"),
        "inrequest" => (Role::In, "MPI_Request *"),
        "onerequest" => (Role::In, "MPI_Request"),
        "newmessage" => (Role::Out, "MPI_Message *"),
        "message" => (Role::InOut, "MPI_Message *"),
        _ => return None,
    };
    Some(Parameter { role, c_type })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses_and_names_a_function_once() {
        assert_eq!(rows().find(|row| parse(row).is_none()), None);
        assert_eq!(rows().count(), functions().count());
    }

    #[test]
    fn only_calls_that_move_data_out_of_sight_are_unmeasured() {
        for name in ["MPI_Get", "MPI_Put_c", "MPI_Win_fence", "MPI_File_write_all", "MPI_Bcast_init"] {
            assert!(unmeasured_kind(name).is_some(), "{name}");
        }
        for name in ["MPI_Get_address", "MPI_Wtime", "MPI_Bcast", "MPI_Send_init", "MPI_c", "Put"] {
            assert_eq!(unmeasured_kind(name), None, "{name}");
        }
    }

    #[test]
    fn sendrecv_is_a_send_and_a_receive() {
        let sendrecv = function("MPI_Sendrecv").unwrap();
        assert!(sendrecv.sends() && sendrecv.receives());
        assert_eq!(sendrecv.position(Role::Source), Some(8));
    }
}
