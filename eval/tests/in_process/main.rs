//! Tests of evaluation that start no MPI job. Traces are built in memory, from the records that the shim would write.

mod collectives;
mod deadlocks;
mod pairing;
mod suites;
mod traces;
mod waivers;
mod wildcards;
