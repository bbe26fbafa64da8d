//! What a case expects of a program's output and files, and how that is learnt from several runs.
//!
//! | Module | Its job |
//! |---|---|
//! | [`tokens`] | Splits a line into numbers, words and fields |
//! | [`tolerance`] | Says which numbers differ only by rounding |
//! | [`pattern`] | Matches a text against a *pattern*, which has *masks* in the place of what varies |
//! | [`alignment`] | Pairs the lines of two texts |
//! | [`masks`] | Makes the pattern of one text from what several runs gave |
//! | [`machine_text`] | Masks what belongs to the machine or the build, and that no rerun changes |
//! | [`environment`] | Masks the variables that the program inherits from the user |
//! | [`results`] | Holds what one run printed and wrote |
//! | [`files`] | Learns and checks the files that a program must write |
//! | [`expectation`] | Puts the patterns, the files and the tolerance together |

mod alignment;
pub mod environment;
pub mod expectation;
pub mod files;
pub mod machine_text;
mod masks;
pub mod pattern;
pub mod results;
pub mod tokens;
pub mod tolerance;
