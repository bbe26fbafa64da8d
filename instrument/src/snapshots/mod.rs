//! Snapshot tests that take small C and C++ sources through the real preprocessor and libclang.
//! `graphs` checks what lowering makes of them, and `probed_text` what the compiler is then given.

mod graphs;
mod probed_text;
mod source_file;
