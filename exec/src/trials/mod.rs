//! A *trial* is one job whose input vali has chosen: it runs confined, in a mirror of the working folder,
//! under limits, and with each rank's output captured. A `job_spec` describes it, `execution` runs it from
//! vali's side, and `rank_process` is the other side, on each rank's host.

pub(crate) mod context;
pub(crate) mod execution;
pub(crate) mod job_entry;
pub(crate) mod job_files;
pub(crate) mod job_spec;
mod rank_files;
pub(crate) mod rank_process;
mod recorded_invocations;
pub(crate) mod result;
