//! The settings that cut the start-up of a trial whose ranks are all on one host. They keep MPI from looking
//! for devices, networks and schedulers that such a job does not use. Components are only ever excluded by
//! name, so a version of a library that lacks one is not affected. What the user has set stays.

use std::process::Command;

use super::mpi_environment::set_defaults;
use crate::programs::needs::ProgramNeeds;

/// The starts of the names of Open MPI's variables that choose how messages travel.
const OPEN_MPI_TRANSPORT_VARIABLES: [&str; 4] =
    ["OMPI_MCA_btl", "OMPI_MCA_mtl", "OMPI_MCA_osc", "OMPI_MCA_pml"];

fn has_user_set(starts: &[&str]) -> bool {
    let is_meant = |name: &str| starts.iter().any(|start| name.starts_with(start));
    std::env::vars_os().any(|(name, _)| name.to_str().is_some_and(is_meant))
}

/// Tunes the command of a launcher that is not remote, or of a rank that has no launcher.
pub(crate) fn tune_job(command: &mut Command, needs: ProgramNeeds) {
    // Each process would load hwloc's plug-ins for OpenCL and X11, and list the host's PCI devices.
    if !needs.whole_topology && !has_user_set(&["HWLOC_"]) {
        command.env("HWLOC_PLUGINS_PATH", "/dev/null").env("HWLOC_COMPONENTS", "-linuxio,-pci,-x86");
    }
    let settings = [
        // Probing for fast networks is two thirds of a short job's time.
        ("OMPI_MCA_pml", "ob1"),
        // The runtime reads this in MPICH's ranks.
        ("VALI_PAUSE_SPINNING", "1"),
    ];
    set_defaults(command, &settings);
    if !needs.whole_mpi {
        let settings = [
            ("OMPI_MCA_coll", "^adapt,han,hcoll,monitoring,sm,ucc"),
            ("OMPI_MCA_mpool", "^hugepage"),
            ("OMPI_MCA_reachable", "^netlink"),
            ("OMPI_MCA_shmem", "^posix,sysv"),
            ("PMIX_MCA_gds", "hash"),
        ];
        set_defaults(command, &settings);
    }
}

/// Keeps Open MPI from starting a daemon for a *singleton*, which is a rank that has no launcher.
pub(crate) fn tune_singleton(command: &mut Command) {
    set_defaults(command, &[("OMPI_MCA_ess_singleton_isolated", "1")]);
}

/// The settings that leave out network transports. A rank's wrapper applies them once it knows that the job
/// is on one host, since a launcher may take further hosts from its own configuration.
pub(crate) fn one_host_settings(needs: ProgramNeeds) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    if !needs.whole_mpi && !has_user_set(&OPEN_MPI_TRANSPORT_VARIABLES) {
        settings.push(("OMPI_MCA_btl".into(), "^ofi,openib,tcp,uct,usnic".into()));
    }
    if !needs.whole_mpi && !has_user_set(&["UCX_"]) {
        settings.push(("UCX_MODULES".into(), "^cma,ib,rdmacm".into()));
    }
    settings
}
