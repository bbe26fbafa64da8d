//! C libraries in jobs whose MPI is started or used by Fortran or Python.

use serde_json::json;

use crate::support::*;

/// In `collect`, rank 0 prints the difference of two values, which depends on the order in which they arrive.
const LIBRARY: &str = r#"#include <mpi.h>
#include <stdio.h>
void collect(void) {
  int rank, values[2];
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  for (int i = 0; !rank && i < 2; i++) MPI_Recv(values + i, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* @race */
  if (!rank) printf("%d\n", values[0] - values[1]);
}
void meet(void) { MPI_Barrier(MPI_COMM_WORLD); }
/* The caller completes the request and frees the communicator. */
void start(int *into, MPI_Fint *request, MPI_Fint *comm) {
  MPI_Request posted;
  MPI_Comm copy;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Ibcast(into, 1, MPI_INT, 0, copy, &posted);
  *request = MPI_Request_c2f(posted);
  *comm = MPI_Comm_c2f(copy);
}
void hang(void) { MPI_Recv(0, 0, MPI_INT, MPI_ANY_SOURCE, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
"#;

/// A driver of [`LIBRARY`]. It sends a message with the library's tag, which would be paired with the library's
/// receive if vali did not see Fortran's calls. `MODULE`, `REQUEST`, `COMM` and `@` depend on the bindings.
const FORTRAN: &str = "program main
  use MODULE
  implicit none
  interface
    subroutine collect() bind(c)
    end subroutine
    subroutine meet() bind(c)
    end subroutine
    subroutine start(into, request, comm) bind(c)
      integer :: into, request, comm
    end subroutine
  end interface
  integer :: error, rank, value
  REQUEST :: request
  COMM :: comm
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 1) call MPI_Send(rank, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, error)
  if (rank == 0) call MPI_Recv(value, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  if (rank == 0) call meet()
  if (rank /= 0) call MPI_Barrier(MPI_COMM_WORLD, error)
  call start(value, request@, comm@)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Comm_free(comm, error)
  call collect()
  call MPI_Finalize(error)
end program
";

/// A run of `command` must cover the library's sync edge, and exploring it must find the library's race.
#[track_caller]
fn assert_covers_library_and_finds_race(project: &Project, command: &str) {
    let done = project.sh(&format!("rm -rf .vali; vali run -n 3 --timeout 60 -- {command}"));
    assert!(!done.stderr.contains("warning"), "{}", done.stderr);
    let report = project.json("report");
    assert_eq!(report["criteria"]["all-edges-s"]["covered"], 1);
    assert_eq!(
        (&report["findings"], &report["messages"]),
        (&json!([]), &json!({"paired": 3, "unpaired": 0}))
    );

    let said = project.try_sh(&format!("vali explore -n 3 --timeout 60 -- {command}")).exits(1).stdout;
    let race = format!("library.c:{}: message-race", marked(LIBRARY, "race").first().unwrap());
    assert!(said.contains("was exhaustive") && said.contains(&race), "{said}");
}

#[test]
fn a_fortran_program_gets_coverage_and_exploration_of_its_c_part() {
    for toolchain in TWO_TOOLCHAINS {
        let project = Project::new(toolchain);
        project.write("library.c", LIBRARY);
        project.sh("vali-cc -c library.c");
        let bindings = [
            ("mpi", "integer", "integer", ""),
            ("mpi_f08", "type(MPI_Request)", "type(MPI_Comm)", "%MPI_VAL"),
        ];
        for (module, request, comm, handle) in bindings {
            let source = FORTRAN
                .replace("MODULE", module)
                .replace("REQUEST", request)
                .replace("COMM ::", &format!("{comm} ::"));
            project.write("main.f90", source.replace('@', handle));
            project.sh("mpif90.$MPI main.f90 library.o -o main");
            assert_covers_library_and_finds_race(&project, "./main");
        }
    }
}

/// Debian's mpi4py is built on Open MPI, and is for Debian's own Python.
fn python_project(driver: &str) -> Project {
    let project = Project::new(OPEN_MPI);
    project.write("library.c", LIBRARY);
    project.write("driver.py", driver);
    project.sh("vali-cc -shared -fPIC library.c -o library.so");
    project
}

const START_MPI: &str = "from mpi4py import MPI\nimport ctypes, sys\nworld = MPI.COMM_WORLD\n";
const SEND: &str = "if world.rank == 1: world.send('early', 0)\n";
const RECEIVE: &str = "if world.rank == 0: world.recv(source=1)\nworld.Barrier()\n";
const LOAD: &str = "library = ctypes.CDLL('./library.so')\n";

#[test]
fn a_python_driver_gets_coverage_findings_and_exploration_of_its_library() {
    let project =
        python_project(&[START_MPI, SEND, LOAD, RECEIVE, "getattr(library, sys.argv[1])()\n"].concat());
    assert_covers_library_and_finds_race(&project, "/usr/bin/python3 driver.py collect");
    let hung = project
        .try_sh("vali run --timeout 60 -- mpiexec.openmpi -n 2 /usr/bin/python3 driver.py hang")
        .exits(124);
    assert!(hung.stderr.contains(": deadlock: "), "{}", hung.stderr);
}

#[test]
fn the_messages_of_a_library_are_paired_only_if_none_was_in_flight_when_it_was_loaded() {
    let project = python_project("");
    project.write("job.sh", "mpiexec.openmpi -n 3 /usr/bin/python3 driver.py");
    let orders = [
        (["import ctypes\n", LOAD, START_MPI, SEND, RECEIVE], 1),
        ([START_MPI, SEND, RECEIVE, LOAD, ""], 1),
        ([START_MPI, SEND, LOAD, RECEIVE, ""], 0),
    ];
    for (steps, covered) in orders {
        project.write("driver.py", steps.concat() + "library.collect()\n");
        project.sh("rm -rf .vali; vali run --timeout 60 -- sh job.sh");
        let report = project.json("report");
        assert_eq!(report["criteria"]["all-edges-s"]["covered"], covered, "{steps:?}");
        assert_eq!(report["findings"], json!([]), "{steps:?}");
    }
}

#[test]
fn a_call_by_its_pmpi_name_is_seen() {
    let source = r#"#include <mpi.h>
int main(void) {
  int rank;
  double real = 0;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank) PMPI_Send(&real, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
  if (rank) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  else MPI_Recv(&real, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_Recv(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
"#;
    let project = Project::new(MPICH);
    project.build("direct", source, "");
    project.sh("vali run -n 2 --timeout 60 -- ./direct");
    let report = project.json("report");
    assert_eq!((&report["findings"], &report["messages"]["paired"]), (&json!([]), &json!(2)));
}
