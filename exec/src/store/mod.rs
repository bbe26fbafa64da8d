//! The *store* is the folder, usually `.vali`, that holds recorded runs and the models of their programs. A
//! *run's folder* holds the traces of one recorded command. It is read as one run if vali started the job,
//! and as one run for each job otherwise. `layout` names the files, and `docs/formats.md` describes them.

mod builds;
pub(crate) mod campaign_folder;
mod checkouts;
pub(crate) mod clean;
mod crashes;
mod ctest;
mod inventory;
pub(crate) mod layout;
pub(crate) mod lookup;
pub(crate) mod manifest;
pub(crate) mod merging;
mod moved;
pub(crate) mod recording;
pub(crate) mod recordings;
pub(crate) mod run_folder;
pub(crate) mod summaries;
mod symbols;
#[cfg(test)]
mod tests;
