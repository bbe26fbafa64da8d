//! Keeps a job from changing anything outside its scratch folder.
//!
//! The job runs in a `mirror` of the user's files. The kernel refuses each rank's writes elsewhere
//! (`enforcement`). A `monitor` beside the rank sees each system call that would change a file, so that vali
//! knows which path was refused, and can copy a file into the mirror before it is changed (`policy`). A job
//! on one host also gets a `network` of its own. Code that a language model wrote is isolated further
//! (`untrusted`).
//!
//! Much of this runs between fork and exec, or in a rank's *wrapper*: the vali process that the launcher
//! starts in the program's place (`trials::rank_process`). The wrapper's standard error is the job's, so such
//! code must not log.

pub(crate) mod enforcement;
pub(crate) mod mirror;
pub(crate) mod mirror_plan;
mod mirror_watch;
pub(crate) mod monitor;
pub(crate) mod network;
pub(crate) mod options;
pub(crate) mod policy;
mod system_calls;
pub(crate) mod untrusted;
pub(crate) mod violation;
