//! Tells which job a process belongs to, from what its launcher has left it.
//!
//! The ranks exchange no message for this, since a rank that has no runtime would take it for the program's.

use std::sync::LazyLock;
use std::{env, fs};

use crate::format;
use crate::process::{hash, host, unique};

/// Each row of variables has one value for all ranks of a job, and another in the next job. The rows are
/// those of PMIx (and so of Open MPI), Intel MPI, Cray PALS, Flux and Slurm. The first row whose first
/// variable is set counts, so a launcher must come before any that it may run inside.
const JOB_VARIABLES: [&[&str]; 5] = [
    &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "SLURM_JOB_ID"],
    &["I_MPI_HYDRA_UUID"],
    &["PALS_APID"],
    &["FLUX_JOB_ID"],
    &["SLURM_STEP_ID", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"],
];

fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.parse().ok()
}

fn hash_bytes(bytes: &[u8]) -> u64 {
    hash(bytes.iter().map(|byte| u64::from(*byte)))
}

fn hash_variables(names: &[&str]) -> u64 {
    hash(names.iter().map(|name| hash_bytes(env::var_os(name).unwrap_or_default().as_encoded_bytes())))
}

/// A field of `/proc/PID/stat`, counted from 1 as in proc(5).
fn stat_field(pid: u64, field: usize) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit(") ").next()?.split(' ').nth(field - 3)?.parse().ok()
}

/// The id of a job that Hydra, MPICH's launcher, started. It sets no variable that names the job, but on each
/// host its proxy is an ancestor of the ranks.
fn hydra_job() -> Option<u64> {
    const PARENT: usize = 4;
    const START_TIME: usize = 22;
    let local_ranks = number("MPI_LOCALNRANKS")?;
    let mut pid = u64::from(std::process::id());
    loop {
        pid = stat_field(pid, PARENT)?;
        let command = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let value_of =
            |option: &[u8]| command.split(|byte| *byte == 0).skip_while(|word| *word != option).nth(1);
        let Some(launcher_address) = value_of(b"--control-port") else { continue };
        if number("PMI_SIZE") == Some(local_ranks) {
            return Some(hash([host(), pid, stat_field(pid, START_TIME)?]));
        }
        let group = value_of(b"--pgid").unwrap_or_default();
        return Some(hash([hash_bytes(launcher_address), hash_bytes(group)]));
    }
}

/// The id of a job of `size` ranks. Where two jobs get the same, the reader tells them apart by their start times.
pub fn job(size: u32) -> u64 {
    // MPI may change the environment as it starts, so this is worked out once.
    static LAUNCH: LazyLock<u64> = LazyLock::new(|| {
        let variables = JOB_VARIABLES.iter().find(|names| env::var_os(names[0]).is_some());
        hydra_job().unwrap_or_else(|| hash_variables(variables.unwrap_or(&&[format::env::RUN][..])))
    });
    if size == 1 { unique() } else { hash([*LAUNCH, size.into()]) }
}

/// Job, rank and size as far as the launcher tells them. They stand if the process ends before `MPI_Init`.
pub fn provisional() -> (u64, u32, u32) {
    let launchers = [
        ("PMI_RANK", "PMI_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ];
    let (rank, size) =
        launchers.iter().find_map(|(rank, size)| number(rank).zip(number(size))).unwrap_or((0, 1));
    (job(size), rank, size)
}
