//! Finds and reads what `vali-cc` has built. Each object, library and program holds the *models* of its
//! source files, one for each translation *unit*.

pub(crate) mod binaries;
pub(crate) mod build_tree;
pub(crate) mod executable;
pub(crate) mod linking;
pub(crate) mod mpi;
pub(crate) mod needs;
mod python;
