//! Compiles `core/` into one object, which the library embeds because `cargo install` ships nothing but
//! binaries. The object is *sealed*: of all its symbols, only the `__vali_` entry points stay visible.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    let status = command.status().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} failed").into()) }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=core");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let archive = out.join("core.a");
    let object = out.join("core.o");
    run(Command::new(env::var("RUSTC")?)
        .args(["core/lib.rs", "--crate-name=vali_core", "--crate-type=staticlib", "--edition=2024"])
        .args(["-Copt-level=3", "-Cpanic=abort", "-Clto", "-Ccodegen-units=1", "-Crelocation-model=pic"])
        .args(["--target", &env::var("TARGET")?, "-o"])
        .arg(&archive))?;

    // Unsealed, Rust's own `sqrt` and `fmod` would replace the program's, and change its results.
    let source = fs::read_to_string("core/lib.rs")?;
    let entries = source.split("extern \"C\" fn ").skip(1).filter_map(|rest| rest.split('(').next());
    run(Command::new("ld")
        .args(["-r", "--gc-sections"])
        .args(entries.map(|name| format!("--undefined={name}")))
        .arg(&archive)
        .arg("-o")
        .arg(&object))?;
    run(Command::new("objcopy")
        .args(["-w", "--keep-global-symbol=__vali_*", "--strip-debug"])
        .args(["-R", ".llvmbc", "-R", ".llvmcmd", "-R", ".group"])
        .arg(&object))?;
    Ok(fs::remove_file(archive)?)
}
