//! Keeps the place of a crash beside its trace. A process that crashes leaves a *stack file* of addresses,
//! which mean nothing once the program is rebuilt. So vali replaces that file by a *crash file* of functions
//! and lines as soon as it can: when the run ends, or when a job that vali did not start is first read.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use vali_runtime_shim::format::{CRASH, STACK, STACK_FORMAT};
use vali_runtime_shim::trace::{Crash, Frame};

use super::layout::ensure_format;
use super::symbols;
use crate::system::files::{FileAccess, log_failed_removal, log_failure, write_atomically};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct CrashFile {
    format: u32,
    #[serde(flatten)]
    crash: Crash,
}

/// A frame of a measured module, as a stack file has it.
struct Address<'a> {
    address: u64,
    module: &'a Path,
    /// The length and the time that the module's file had at the crash.
    stamp: String,
}

impl Address<'_> {
    fn parse(fields: &[u8]) -> Option<Address<'_>> {
        let mut fields = fields.splitn(4, |byte| *byte == b' ');
        let mut next_word = || str::from_utf8(fields.next()?).ok();
        let address = next_word()?.parse().ok()?;
        let stamp = format!("{} {}", next_word()?, next_word()?);
        Some(Address { address, stamp, module: Path::new(OsStr::from_bytes(fields.next()?)) })
    }
}

/// The frames of consecutive addresses in one module. It fails if the module has been rebuilt.
fn frames_in_module(addresses: &[Address]) -> Result<Vec<Frame>> {
    let Address { module, stamp, .. } = &addresses[0];
    let file = fs::metadata(module).with_context(|| format!("cannot read {}", module.display()))?;
    let stamp_now = format!("{} {}.{:09}", file.len(), file.mtime(), file.mtime_nsec());
    ensure!(*stamp == stamp_now, "{} has changed since the crash", module.display());
    let addresses = Vec::from_iter(addresses.iter().map(|frame| frame.address));
    Ok(symbols::frames_at(module, &addresses)?.concat())
}

/// Reads the contents of a stack file, which `runtime-shim/c/crash_stack.h` describes. A frame that can't be
/// looked up is an error, since the crash would seem to lie in its caller.
fn parse_stack(contents: &[u8]) -> Result<Crash> {
    let strings = contents.strip_suffix(b"\0").context("it is cut short")?;
    let strings = Vec::from_iter(strings.split(|byte| *byte == 0).filter_map(|string| string.split_first()));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let value_of = |tag: u8| strings.iter().find(|string| *string.0 == tag).map(|string| text(string.1));
    ensure_format(value_of(b'V').context("it is damaged")?.parse()?, STACK_FORMAT)?;

    let mut frames = Vec::new();
    for alike in strings.chunk_by(|one, next| one.0 == next.0) {
        let values = alike.iter().map(|string| string.1);
        match alike[0].0 {
            b'S' => frames.extend(
                values.map(|name| Frame { function: symbols::source_name(&text(name)), ..Frame::default() }),
            ),
            b'F' => {
                let addresses: Vec<Address> =
                    values.map(Address::parse).collect::<Option<_>>().context("it is damaged")?;
                for addresses in addresses.chunk_by(|one, next| one.module == next.module) {
                    frames.extend(frames_in_module(addresses)?);
                }
            }
            _ => {}
        }
    }
    let exception = value_of(b'E').map(|mangled| symbols::type_name(&mangled));
    Ok(Crash { frames, exception, text: value_of(b'T') })
}

/// Replaces a stack file by a crash file, and gives the crash. In a store that can't be written, the stack
/// file stays.
pub(super) fn resolve(stack_file: &Path) -> Option<Crash> {
    let crash = fs::read(stack_file).map_err(Into::into).and_then(|contents| parse_stack(&contents));
    let crash = log_failure(crash, format_args!("the crash of {} has no place", stack_file.display()))?;
    let file = CrashFile { format: FORMAT, crash };
    let path = stack_file.with_extension(CRASH);
    let write = || anyhow::Ok(write_atomically(&path, FileAccess::Usual, &[&serde_json::to_vec(&file)?])?);
    if log_failure(write(), format_args!("{} is not kept", path.display())).is_some() {
        log_failed_removal(fs::remove_file(stack_file), stack_file);
    }
    Some(file.crash)
}

/// Reads the contents of a crash file.
pub(super) fn parse(contents: &[u8]) -> Result<Crash> {
    let file: CrashFile = serde_json::from_slice(contents)?;
    ensure_format(file.format, FORMAT)?;
    Ok(file.crash)
}

/// The crash of the process that wrote `trace`. It is `None` if that process left no usable stack.
pub(super) fn read(trace: &Path) -> Option<Crash> {
    let path = trace.with_extension(CRASH);
    let stored = || parse(&fs::read(&path)?);
    // The stack file comes first, since another reader may replace it at any moment.
    let stack_file = trace.with_extension(STACK);
    let resolved = if stack_file.exists() { resolve(&stack_file) } else { None };
    resolved.or_else(|| log_failure(stored(), format_args!("cannot read {}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_file_is_replaced_and_its_crash_stays() {
        let folder = tempfile::tempdir().unwrap();
        let trace = folder.path().join("1.trace");
        fs::write(trace.with_extension(STACK), b"V1\0S\0S_ZSt9terminatev\0Ei\0Tno mesh\0").unwrap();
        let crash = read(&trace).unwrap();
        assert_eq!(Vec::from_iter(crash.frames.iter().map(|frame| &frame.function)), ["", "std::terminate"]);
        assert_eq!((crash.exception.as_deref(), crash.text.as_deref()), (Some("int"), Some("no mesh")));
        assert!(!trace.with_extension(STACK).exists());
        assert_eq!(read(&trace), Some(crash));
    }

    #[test]
    fn addresses_in_a_rebuilt_program_are_not_looked_up() {
        let stack = format!("V1\0F4096 10 1.000000000 {}\0", std::env::current_exe().unwrap().display());
        assert!(
            parse_stack(stack.as_bytes()).unwrap_err().to_string().ends_with("has changed since the crash")
        );
    }

    #[test]
    fn damaged_stack_files_are_refused() {
        for contents in ["", "\0", "V2\0", "V1\0Sabort", "V1\0F12\0"] {
            assert!(parse_stack(contents.as_bytes()).is_err(), "{contents:?}");
        }
    }
}
