//! `VALI_WARNINGS=off`: the user's own compile runs only if the one with probes fails.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail};

use vali_front::arguments::{Argument, Arguments, Role};

const VARIABLE: &str = "VALI_WARNINGS";
const DEPENDENCIES: [&str; 6] = ["-MD", "-MMD", "-MP", "-MF", "-MT", "-MQ"];
const MESSAGES: [&str; 8] = [
    "-W",
    "-w",
    "-pedantic",
    "--pedantic",
    "-fdiagnostics-",
    "-fcolor-diagnostics",
    "-fmax-errors",
    "-ferror-limit",
];

fn is_among(argument: &Argument, prefixes: &[&str]) -> bool {
    argument.role == Role::Report
        && prefixes.iter().any(|prefix| argument.words[0].as_bytes().starts_with(prefix.as_bytes()))
}

/// Whether it is wanted, and the user's own compile would give nothing but warnings and dependency files.
pub fn applies(arguments: &Arguments) -> Result<bool> {
    match std::env::var_os(VARIABLE) {
        Some(value) if value == "off" => {}
        Some(value) if !value.is_empty() && value != "on" => {
            bail!("{VARIABLE} is `{}`, but it can only be `on` or `off`", value.display())
        }
        _ => return Ok(false),
    }
    let (only_compiles, sources) = (arguments.has(Role::CompileOnly), arguments.sources().count());
    let fits = |argument: &Argument| match argument.role {
        // gcc and clang name its target differently.
        Role::Report if is_among(argument, &["-Wp,-M"]) => false,
        Role::Report if is_among(argument, &DEPENDENCIES) => only_compiles,
        Role::Report => is_among(argument, &MESSAGES),
        Role::Input => !only_compiles,
        Role::Source(_) => argument.path() != Path::new("-"),
        _ => true,
    };
    let is_file = |output: &Path| output != Path::new("-") && (output.is_file() || !output.exists());
    Ok(sources > 0
        && arguments.0.iter().all(fits)
        && arguments.output().is_none_or(|output| is_file(&output) && (sources == 1 || !only_compiles))
        && std::env::var_os("DEPENDENCIES_OUTPUT").is_none())
}

/// The options with which preprocessing writes the dependency file of a compile to `object`.
pub fn dependency_options(arguments: &Arguments, object: &Path) -> Vec<OsString> {
    let own = || arguments.0.iter().filter(|argument| is_among(argument, &DEPENDENCIES));
    let has = |prefixes: &[&str]| own().any(|argument| is_among(argument, prefixes));
    let mut words = Vec::from_iter(own().flat_map(|argument| argument.words.iter().cloned()));
    if has(&["-MD", "-MMD"]) && !has(&["-MF"]) {
        words.extend(["-MF".into(), object.with_extension("d").into()]);
    }
    if has(&["-MD", "-MMD"]) && !has(&["-MT", "-MQ"]) {
        words.extend(["-MQ".into(), object.into()]);
    }
    words
}
