//! Snapshot tests that take small C and C++ sources through the real preprocessor and libclang.
//! `graphs` checks what lowering makes of them, `probed_text` what the compiler is then given, and `failures`
//! what happens if it rejects that.

mod failures;
mod graphs;
mod probed_text;
mod source_file;
