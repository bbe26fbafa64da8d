//! Names that MPI predefines, other than those of its functions.

/// The predefined datatypes that type signatures are made of. A trace names one by its position, so new
/// ones go last.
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

/// The predefined operations of reductions. A trace names one by its position, so new ones go last.
/// Position 0 stands for any operation that the program made itself.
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

/// Whether an identifier has the prefix that MPI reserves for itself. Unlike [`function`](super::function()),
/// this also holds for types, constants and the functions that the table lacks.
pub fn is_mpi_name(identifier: &str) -> bool {
    identifier.starts_with("MPI_")
}
