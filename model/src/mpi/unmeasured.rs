//! Recognises the parts of MPI that move data but are not in the table, so that reports can name them.
//! MPI gives each of these families a prefix, and that is all that vali knows of them.

use super::function::MpiFunction;
use super::table::function;

/// These are whole names, since `MPI_Get` is also a prefix of harmless calls such as `MPI_Get_address`.
const ONE_SIDED_ACCESSES: [&str; 6] =
    ["Put", "Get", "Accumulate", "Get_accumulate", "Fetch_and_op", "Compare_and_swap"];

/// For a function that moves data but is not in the table, the phrase that says what kind of call it is.
pub fn unmeasured_kind(name: &str) -> Option<&'static str> {
    let unprefixed = name.strip_prefix("MPI_").filter(|_| function(name).is_none())?;
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| unprefixed.starts_with(prefix));
    if ONE_SIDED_ACCESSES.contains(&unprefixed.trim_end_matches("_c"))
        || starts(&["Win_", "Rput", "Rget", "Raccumulate"])
    {
        Some("one-sided communication")
    } else if starts(&["File_"]) {
        Some("MPI I/O")
    } else if starts(&["Psend_", "Precv_", "Pready", "Parrived"]) {
        Some("partitioned communication")
    } else if starts(&["Comm_spawn", "Comm_accept", "Comm_connect", "Comm_join", "Comm_get_parent"]) {
        Some("communication with another job")
    } else {
        let blocking_form = function(name.trim_end_matches("_c").trim_end_matches("_init"));
        blocking_form.is_some_and(MpiFunction::is_collective).then_some("a persistent collective")
    }
}
