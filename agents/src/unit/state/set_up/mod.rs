//! Mines the *set-up* of a recorded call: the statements of `main` and of the other callers that build its arguments and
//! globals. A test that runs those statements needs no recorded values before the call, and reads like one by hand:
//!
//! ```c
//! Deck deck("small.deck");
//! Mesh mesh(deck);
//! mesh.smooth(0.5);
//! ```
//!
//! | Module | Its job |
//! |---|---|
//! | `frames` | Finds the function and the call in the source for each return address of the real call |
//! | `steps` | Lists the statements before those calls, and keeps the ones that the last call depends on |
//! | `globals` | Says which globals the functions behind a statement use |
//! | `written_text`, `spelling` | Gives a statement as its author wrote it, and then with the names that it has in a test |
//! | `surroundings` | Gives the headers, the command line and the decks that the statements need |
//! | `miner` | Joins these |
//!
//! All of this is approximate. A set-up is delivered only if its test gives the results of the real call.

mod frames;
mod globals;
mod miner;
mod spelling;
mod steps;
mod surroundings;
mod written_text;

pub use miner::{Miner, SetUp};
