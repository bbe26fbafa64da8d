//! The programs that are timed, each sized to run for about half a second.

pub struct Workload {
    pub name: &'static str,
    /// The source file, in this folder or from Debian's `mpich-doc`.
    pub source: &'static str,
    pub ranks: u32,
    /// The most threads that it is run with.
    pub threads: u32,
    pub arguments: &'static str,
    pub input: &'static str,
    /// The lines of output that hold this text must be the same in every build.
    pub result: &'static str,
}

const THREADED: Workload =
    Workload { name: "", source: "", ranks: 1, threads: 2, arguments: "", input: "", result: "result" };
const PAIRED: Workload = Workload { ranks: 2, threads: 1, ..THREADED };

pub const WORKLOADS: [Workload; 7] = [
    Workload { name: "stencil", source: "stencil.c", arguments: "256 5000", ..THREADED },
    Workload { name: "sparse", source: "sparse.c", arguments: "32 50", ..THREADED },
    Workload { name: "calls", source: "calls.cpp", arguments: "2000", ..THREADED },
    Workload { name: "pingpong", source: "pingpong.c", arguments: "1000000", ..PAIRED },
    Workload { name: "farm", source: "farm.c", arguments: "16000", ..PAIRED },
    Workload {
        name: "icpi",
        source: "/usr/share/doc/mpich/examples/icpi.c",
        input: "1000000000\n0\n",
        result: "pi is",
        ..PAIRED
    },
    Workload {
        name: "pmandel",
        source: "/usr/share/doc/mpich/examples/pmandel.c",
        // Without `-i`, it would listen on a socket.
        arguments: "-i -xscale 400 -yscale 400 -out /dev/stdout",
        input: "-2 -1 1 1 2000\n0 0 0 0 0\n",
        result: "",
        ..PAIRED
    },
];
