//! Starts one job through its *launcher*, such as `mpiexec` or `srun`, and watches it until it ends.
//! `vali run` uses this directly, and trials build on it.

pub(crate) mod clock;
pub(crate) mod input;
pub(crate) mod launch;
pub(crate) mod launcher;
pub(crate) mod mpi_environment;
pub(crate) mod node_store;
pub(crate) mod quick_start;
pub(crate) mod slurm;
pub(crate) mod watch;
