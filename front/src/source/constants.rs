//! The constants of MPI whose values vali has to know. They differ between MPIs, and are macros, so clang works
//! them out for each file.

use vali_model::mpi;

/// A function that vali appends to [`crate::Source::analysis`], the copy that clang parses. Its statements
/// are the MPI constants that vali must know, so that clang works out their values.
pub const CONSTANTS_FUNCTION: &str = "__vali_constants";
const CONSTANTS: &str = "MPI_ANY_SOURCE MPI_ANY_TAG MPI_PROC_NULL MPI_COMM_WORLD MPI_COMM_SELF MPI_ROOT \
    MPI_UNDEFINED MPI_IN_PLACE MPI_STATUS_IGNORE MPI_COMM_NULL MPI_DATATYPE_NULL MPI_OP_NULL MPI_REQUEST_NULL \
    MPI_GROUP_NULL MPI_INFO_NULL MPI_ERRORS_RETURN MPI_ERRORS_ARE_FATAL MPI_REPLACE MPI_2INT MPI_FLOAT_INT \
    MPI_DOUBLE_INT MPI_LONG_INT MPI_AINT";

/// The names of the constants, in the order of the statements of `CONSTANTS_FUNCTION`.
pub fn mpi_constants() -> impl Iterator<Item = &'static str> {
    CONSTANTS.split_whitespace().chain(mpi::BASIC_TYPES).chain(mpi::OPERATIONS.into_iter().skip(1))
}
