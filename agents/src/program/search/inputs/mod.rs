//! The parts of an invocation that a search may change, and how each change is made.
//!
//! Arguments, environment variables, standard input and input files are all read as *settings*: a key with
//! its values. `-P 2 2 1`, `meshtype rect` and `"steps": 10` are one setting each. An *edit* changes one
//! setting and leaves every other byte alone, so an input in any format or encoding stays valid.

mod arguments;
mod deck;
mod number;
mod setting;
mod space;

pub use arguments::{is_option, settings_in_arguments};
pub use number::Number;
pub use setting::{Edit, Field, Key, Setting, Source};
pub use space::InputSpace;
