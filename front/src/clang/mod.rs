//! From a preprocessed file to trees, through libclang. No cursor of clang's leaves this folder, so the rest of
//! vali knows nothing of libclang. Start at [`parse`].

mod constants;
mod convert;
mod cxx;
mod cxx_calls;
mod declarations;
mod entities;
mod interface;
mod libclang;
mod operators;
pub mod shapes;

pub use declarations::{Declarations, Definition, parse, parse_with_interface};
pub use libclang::{environment, version};
