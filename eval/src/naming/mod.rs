//! How elements are known outside vali: by their places in the source, by an id, and by a sentence.
//! Waivers, reports and prompts for a language model all use these names. Each file adds methods to [`Names`].

mod conditions;
mod ends;
pub(crate) mod ids;
pub(crate) mod lookup;
mod names;
mod sentences;

pub use conditions::MAX_NAMED_PLACES;
pub use ends::{Ends, Point};
pub use lookup::{MAX_LISTED, find_element};
pub use names::Names;
