//! What a launcher needs to be told when its ranks may run on other hosts.

use std::collections::{BTreeSet, HashMap};
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use crate::{KEY_VARIABLE, Launcher, Mpi, locked, slurm};

const MPIEXECS: [&str; 4] = ["mpiexec", "mpirun", "orterun", "prterun"];
/// Of MPICH's and Open MPI's `mpiexec`, without their dashes.
const HOST_OPTIONS: &str =
    "H host hosts hostlist f hostfile default-hostfile machinefile machine rf rankfile app configfile";
/// With any of these set, `mpiexec` takes its hosts from a scheduler or a file.
const HOST_VARIABLES: &str = "PBS_NODEFILE LSB_HOSTS LSB_MCPU_HOSTS PE_HOSTFILE HYDRA_HOST_FILE \
                              OMPI_MCA_orte_default_hostfile PRTE_MCA_prte_default_hostfile";
/// Open MPI refuses `-x` beside this.
const OPEN_MPI_LIST: &str = "OMPI_MCA_mca_base_env_list";

fn is_mpiexec(word: &OsString) -> bool {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    MPIEXECS.iter().any(|own| name.starts_with(own))
}

fn is_srun(word: &OsString) -> bool {
    Path::new(word).ends_with("srun")
}

impl Launcher {
    /// Whether a word of a command names one.
    pub fn is_named_by(word: &OsString) -> bool {
        is_mpiexec(word) || is_srun(word)
    }

    /// The position of the launcher proper, which may follow a wrapper such as `timeout`.
    fn starter(&self) -> Option<usize> {
        self.words.iter().position(Launcher::is_named_by)
    }

    /// The position of `srun`, if it is that.
    pub(crate) fn srun(&self) -> Option<usize> {
        self.starter().filter(|at| is_srun(&self.words[*at]))
    }

    pub fn is_slurm(&self) -> bool {
        self.srun().is_some()
    }

    /// Whether its ranks may run on other hosts. Those of a launcher that vali doesn't know may.
    pub fn is_remote(&self) -> bool {
        let names_hosts = |word: &OsString| {
            let word = word.to_string_lossy();
            let option = word.trim_start_matches('-').split('=').next();
            word.starts_with('-') && HOST_OPTIONS.split(' ').any(|own| Some(own) == option)
        };
        let is_given_hosts =
            || HOST_VARIABLES.split(' ').any(|name| env::var_os(name).is_some()) || slurm::has_other_nodes();
        let is_local = self.words.first().is_none_or(|first| {
            is_mpiexec(first) && !self.words.iter().any(names_hosts) && !is_given_hosts()
        });
        !is_local
    }

    /// Whether standard input has to go through it: to another host, or to ranks that the user has chosen.
    pub(crate) fn must_forward_input(&self) -> bool {
        let chooses_ranks = |word: &OsString| ["-s", "-stdin", "--stdin"].iter().any(|option| word == option);
        self.is_remote() || self.words.iter().any(chooses_ranks)
    }

    fn is_open_mpi(&self) -> bool {
        static KNOWN: LazyLock<Mutex<HashMap<OsString, bool>>> = LazyLock::new(Mutex::default);
        self.starter().map(|at| &self.words[at]).filter(|word| is_mpiexec(word)).is_some_and(|word| {
            let mut known = locked(&KNOWN);
            *known.entry(word.clone()).or_insert_with(|| Mpi::OpenMpi.owns(word.as_ref()))
        })
    }

    /// Has it give vali's variables, and those set on `command`, to the ranks on every host. `command` holds
    /// the launcher's words so far.
    pub(crate) fn pass_variables(&self, command: &mut Command) {
        if !self.is_remote() {
            return;
        }
        let inherited = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let mut names = BTreeSet::from_iter(inherited.filter(|name| name.starts_with("VALI_")));
        for (name, value) in command.get_envs() {
            let name = name.to_string_lossy().into_owned();
            _ = if value.is_some() { names.insert(name) } else { names.remove(&name) };
        }
        names.retain(|name| name != KEY_VARIABLE && name != "PWD" && !name.contains("_MCA_"));
        if self.is_slurm() {
            slurm::prepare(command, names);
        } else if self.is_open_mpi() {
            match env::var(OPEN_MPI_LIST) {
                Ok(own) => command.env(OPEN_MPI_LIST, format!("{own};{}", Vec::from_iter(names).join(";"))),
                Err(_) => command.args(names.iter().flat_map(|name| ["-x", name])),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_mpiexec_is_known_to_stay_on_this_host() {
        let is_remote = |command: &str| Launcher::named(command).unwrap().is_remote();
        for command in ["srun", "/opt/bin/srun -p debug", "mpiexec -f hosts", "mpirun --host=a,b", "jsrun"] {
            assert!(is_remote(command), "{command}");
        }
        assert!(!is_remote("/usr/bin/mpiexec.mpich -bind-to core") && !is_remote("mpirun -x host"));
    }

    #[test]
    fn srun_is_found_behind_a_wrapper_but_not_as_an_argument_of_mpiexec() {
        let srun = |command: &str| Launcher::named(command).unwrap().srun();
        assert_eq!((srun("timeout 60 srun -p a"), srun("mpiexec -launcher-exec srun")), (Some(2), None));
    }
}
