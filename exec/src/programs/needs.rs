//! What a program may ask of MPI and of its host, as the functions that it imports show. vali starts a short
//! job more cheaply, and beside other jobs, where the program can't tell the difference.

use std::path::Path;

use super::binaries;
use super::executable::Executable;
use super::mpi::Mpi;

/// How the names of MPI's functions start, in lower case, that depend on the launcher or on a network
/// transport: those for dynamic processes, names, sessions and windows, and for attributes such as
/// `MPI_UNIVERSE_SIZE`. Fortran's names are these too.
const WHOLE_MPI_FUNCTIONS: [&str; 15] = [
    "mpi_attr_get",
    "mpi_comm_accept",
    "mpi_comm_connect",
    "mpi_comm_get_attr",
    "mpi_comm_join",
    "mpi_comm_spawn",
    "mpi_lookup_name",
    "mpi_open_port",
    "mpi_publish_name",
    "mpi_session_",
    "mpi_t_",
    "mpi_win_",
    "pmi_",
    "pmi2_",
    "pmix_",
];
/// How the names of the variables start by which launchers tell a rank its place.
const LAUNCHER_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_", "MPI_LOCAL", "PMI_", "PMIX_"];
/// The functions that make an object whose name all jobs of a host share.
const HOST_NAME_FUNCTIONS: [&str; 6] = ["mq_open", "msgget", "sem_open", "semget", "shm_open", "shmget"];
/// How the file names of OpenMP's libraries start.
const OPENMP_LIBRARIES: [&str; 4] = ["libgomp", "libomp", "libiomp", "libnvomp"];
/// How the file names start of MPI's own libraries and vali's runtime, whose imports say nothing of the
/// program.
const MPI_LIBRARIES: [&str; 7] =
    ["libmpi.", "libmpi_", "libmpich", "libmpicxx", "libmpifort", "libopen-", "libvali."];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProgramNeeds {
    /// It may need its launcher even for one rank, and all of MPI's transports.
    pub whole_mpi: bool,
    /// It asks hwloc about the machine itself.
    pub whole_topology: bool,
    /// It names shared memory or the like, so two of its jobs on one host may disturb each other.
    pub host_names: bool,
    /// It loads an OpenMP library.
    pub threads: bool,
}

fn is_named(library: &Path, starts: &[&str]) -> bool {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    starts.iter().any(|start| name.starts_with(start))
}

impl ProgramNeeds {
    pub fn of(executable: &Executable) -> ProgramNeeds {
        let libraries = &executable.libraries;
        let others = libraries.iter().filter(|library| !is_named(library, &MPI_LIBRARIES));
        let mut needs = ProgramNeeds::from_imports(
            &binaries::imports(&executable.path),
            &Vec::from_iter(others.flat_map(|library| binaries::imports(library))),
            &binaries::constants(&executable.path),
        );
        // An interpreter's imports don't show what its script does.
        needs.whole_mpi |= Mpi::of(executable).is_none() || !executable.prefix().is_empty();
        needs.threads = libraries.iter().any(|library| is_named(library, &OPENMP_LIBRARIES));
        needs
    }

    /// `of_program` and `of_libraries` are imported names. `constants` holds the string literals of the program.
    fn from_imports(of_program: &[String], of_libraries: &[String], constants: &[u8]) -> ProgramNeeds {
        let needs_whole_mpi = |name: &String| {
            let name = name.to_ascii_lowercase();
            WHOLE_MPI_FUNCTIONS.iter().any(|start| name.starts_with(start))
        };
        let is_in_constants = |text: &&str| memchr::memmem::find(constants, text.as_bytes()).is_some();
        ProgramNeeds {
            whole_mpi: of_program.iter().chain(of_libraries).any(needs_whole_mpi)
                || of_program.iter().any(|name| name == "dlopen")
                || LAUNCHER_VARIABLES.iter().any(is_in_constants),
            whole_topology: of_program.iter().any(|name| name.starts_with("hwloc_")),
            host_names: of_program.iter().any(|name| HOST_NAME_FUNCTIONS.contains(&name.as_str())),
            threads: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(of_program: &str, of_library: &str, constants: &str) -> ProgramNeeds {
        ProgramNeeds::from_imports(&[of_program.into()], &[of_library.into()], constants.as_bytes())
    }

    #[test]
    fn a_program_needs_its_launcher_if_it_or_a_library_may_talk_to_it() {
        assert!(!needs("MPI_Comm_split_type", "dlopen", "usage: solve N").whole_mpi);
        assert!(needs("MPI_Comm_spawn_multiple", "", "").whole_mpi);
        assert!(needs("MPI_Init", "mpi_comm_get_attr_", "").whole_mpi);
        assert!(needs("dlopen", "", "").whole_mpi);
        assert!(needs("getenv", "", "\0OMPI_COMM_WORLD_LOCAL_RANK\0").whole_mpi);
    }

    #[test]
    fn the_shared_memory_of_a_transport_library_does_not_keep_jobs_apart() {
        assert!(needs("shm_open", "", "").host_names && !needs("MPI_Init", "shm_open", "").host_names);
    }
}
