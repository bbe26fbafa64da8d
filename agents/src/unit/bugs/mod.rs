//! Tells a bug in the function from a fault in the arguments that vali made up for it.
//!
//! A call with a random peer or length often hangs or crashes, and that is no bug. So each kind of finding has
//! its own test of whether the function is to blame. When in doubt, nothing is reported.

mod arrivals;
mod bug;
mod messages;
mod threads;

pub use arrivals::in_arrivals;
pub use bug::Bug;
pub use messages::in_messages;
pub use threads::{DataRaces, in_threads};
