//! What the three binaries share: how they start, fail and exit.

use std::io::Write;
use std::process::ExitCode;

use vali_front::Language;

/// Bad usage, bad input and vali's own failures.
const FAILURE: u8 = 2;

/// Writes a line to standard error. If that is closed, there is nobody left to tell.
pub fn say(line: impl std::fmt::Display) {
    let mut line = line.to_string();
    if has_colour(&std::io::stderr()) {
        let label = [("error", 31), ("warning", 33)]
            .into_iter()
            .find(|(word, _)| line.split(": ").nth(1) == Some(word));
        line = label.map_or(line.clone(), |(word, colour)| {
            line.replacen(word, &format!("\x1b[1;{colour}m{word}\x1b[0m"), 1)
        });
    }
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// A terminal has, unless `NO_COLOR` or its kin say otherwise.
pub fn has_colour(stream: &impl anstream::stream::RawStream) -> bool {
    anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never
}

/// Runs a binary's work, and turns an error or a panic into one line and status 2.
pub fn main_of(name: &'static str, work: fn() -> anyhow::Result<u8>) -> ExitCode {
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
        Err(_) => FAILURE,
    })
}

/// Cargo can't install a binary named `vali-c++`, so it is a link to `vali-cxx` that is made here.
fn link_cxx_driver() {
    if let Some(own) = std::env::current_exe().ok().filter(|own| own.with_file_name("vali-cxx").exists()) {
        let _ = std::os::unix::fs::symlink("vali-cxx", own.with_file_name("vali-c++"));
    }
}

/// The whole of `vali-cc` and `vali-c++`.
pub fn compile(language: Language) -> anyhow::Result<u8> {
    prepare_libclang();
    let words = Vec::from_iter(std::env::args_os().skip(1));
    vali_instrument::compile(language, &words, &mut |warning| say(format!("vali: warning: {warning}")))
}

/// Call it before any thread starts.
pub fn prepare_libclang() {
    for (name, value) in vali_front::libclang_environment() {
        // SAFETY: the process has one thread, so nothing else reads the environment.
        unsafe { std::env::set_var(name, value) };
    }
}
