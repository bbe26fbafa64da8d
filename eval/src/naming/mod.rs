//! How elements are known outside vali: by their places in the source, by an id, and by a sentence.
//! Waivers, reports and prompts for a language model all use these names.

mod conditions;
mod ends;
pub(crate) mod lookup;
mod names;
mod sentences;

pub use conditions::MAX_NAMED_PLACES;
pub(crate) use ends::id_at;
pub use ends::{Ends, Point};
pub use lookup::{MAX_LISTED, find_element};
pub use names::Names;
pub use sentences::ordinal;
