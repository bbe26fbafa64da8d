//! The environment variables by which vali tunes MPI libraries and their launchers, and learns a rank's place
//! from them. Each library ignores those of the others, so all are set whichever MPI the program uses.

use std::io::{self, PipeReader, PipeWriter};
use std::path::Path;
use std::process::Command;

/// Launchers give a process its rank in one of these. An earlier one overrides a later one.
pub(crate) const RANK_VARIABLES: [&str; 4] =
    ["PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID"];

/// Sets those of the variables that the user has not set.
pub(crate) fn set_defaults(command: &mut Command, defaults: &[(&str, &str)]) {
    command.envs(defaults.iter().copied().filter(|(name, _)| std::env::var_os(name).is_none()));
}

/// Standard input for a launcher, on which nothing comes, and which does not end for as long as its writer is
/// kept. MPICH's launcher passes on the end of its input, and dies of `SIGPIPE` if a short job has ended by
/// then.
pub(crate) fn endless_empty_input() -> io::Result<(PipeReader, PipeWriter)> {
    io::pipe()
}

/// Lets Open MPI run as root and with more ranks than cores. If the job `shares_cores`, ranks and threads
/// that wait give up their core, and none is bound to one.
pub(crate) fn allow_oversubscription(command: &mut Command, shares_cores: bool) {
    let always = [
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ];
    let as_root = [("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")];
    let sharing = [
        ("VALI_YIELD", "1"),
        ("OMP_WAIT_POLICY", "passive"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ];
    set_defaults(command, &always);
    if rustix::process::geteuid().is_root() {
        set_defaults(command, &as_root);
    }
    if shares_cores {
        set_defaults(command, &sharing);
    }
}

/// Keeps Open MPI from lingering after an abort.
pub(crate) fn end_promptly(command: &mut Command) {
    command.env("OMPI_MCA_odls_base_sigkill_timeout", "0");
}

/// For a job whose ranks are all on this host, has MPI's files go to `temporary`, which is removed even if the
/// job is killed.
pub(crate) fn keep_local(command: &mut Command, temporary: &Path) {
    for name in ["TMPDIR", "OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_btl_sm_backing_directory"] {
        command.env(name, temporary);
    }
}

/// In a rank's wrapper process: whether all ranks are on one host, as MPICH's launcher, Open MPI's, or else
/// Slurm tells it.
pub(crate) fn is_job_on_one_host() -> bool {
    let value = |name: &str| std::env::var_os(name);
    let counts = [("MPI_LOCALNRANKS", "PMI_SIZE"), ("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE")];
    match counts.iter().find_map(|(local, all)| value(local).zip(value(all))) {
        Some((local, all)) => local == all,
        None => value("SLURM_STEP_NUM_NODES").is_some_and(|nodes| nodes == "1"),
    }
}

/// A confined rank may not read another's memory or open its descriptors, so MPI must move data through
/// shared memory. What the user has set stays.
pub(crate) fn avoid_cross_memory_attach(command: &mut Command, is_on_one_host: bool) {
    let settings = [
        ("UCX_MODULES", "^cma"),
        // System V segments leave nothing behind when a job is killed. In the place of cross-memory attach
        // UCX would take TCP, over which MPICH 4.0 often hangs in MPI_Finalize.
        ("UCX_TLS", if is_on_one_host { "^posix,tcp" } else { "^posix" }),
        ("UCX_POSIX_USE_PROC_LINK", "n"),
        ("UCX_WARN_UNUSED_ENV_VARS", "n"),
        ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
        ("OMPI_MCA_smsc", "^cma"),
        ("MPIR_CVAR_CH4_CMA_ENABLE", "0"),
        ("MPICH_SMP_SINGLE_COPY_MODE", "NONE"),
        ("MV2_SMP_USE_CMA", "0"),
        ("FI_SHM_DISABLE_CMA", "1"),
        ("PSM2_KASSIST_MODE", "none"),
        ("PSM3_KASSIST_MODE", "none"),
    ];
    set_defaults(command, &settings);
}
