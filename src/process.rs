//! How each of the three binaries starts, fails and exits.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use vali_front::Language;

use crate::console::{enable_debug_log, say};

/// The exit status for bad usage, bad input and vali's internal errors.
const FAILURE: u8 = 2;

/// Set to `1`, it is `--verbose` for `vali-cc` and `vali-c++`, whose arguments all belong to the compiler.
const VERBOSE_VARIABLE: &str = "VALI_VERBOSE";

/// Runs the `work` of the binary called `name`, and turns an error or a panic into one line and status 2.
pub fn main_of(name: &'static str, work: fn() -> Result<u8>) -> ExitCode {
    std::panic::set_hook(Box::new(move |panic| {
        say(format!("{name}: internal error: {}", panic.to_string().replace('\n', " ")));
    }));
    link_cxx_driver();
    ExitCode::from(match std::panic::catch_unwind(work) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            say(format!("{name}: error: {error:#}"));
            FAILURE
        }
        // The hook has printed the panic.
        Err(_) => FAILURE,
    })
}

/// Cargo can't install a binary named `vali-c++`, so the first binary that runs makes it a link to
/// `vali-cxx`.
fn link_cxx_driver() {
    if let Ok(executable) = std::env::current_exe()
        && executable.with_file_name("vali-cxx").exists()
    {
        // The link usually exists already. In a folder that can't be written, `vali-cxx` still works.
        let _ = std::os::unix::fs::symlink("vali-cxx", executable.with_file_name("vali-c++"));
    }
}

/// All that `vali-cc` and `vali-c++` do: compiles as this process's arguments say, and returns the exit
/// status.
pub fn compile(language: Language) -> Result<u8> {
    if std::env::var_os(VERBOSE_VARIABLE).is_some_and(|value| value == "1") {
        enable_debug_log();
    }
    prepare_libclang();
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    vali_instrument::compile(language, &arguments, &mut |warning| say(format!("vali: warning: {warning}")))
}

/// Sets the environment variables that loading libclang needs. Call it before any thread starts.
pub fn prepare_libclang() {
    for (name, value) in vali_front::libclang_environment() {
        // SAFETY: the process has one thread, so nothing else reads the environment.
        unsafe { std::env::set_var(name, value) };
    }
}
