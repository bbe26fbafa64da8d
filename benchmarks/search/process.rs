//! Runs other programs, plainly or confined.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::programs::Program;

/// Each confined command has an empty folder of its own at this path, where `tmpfile` also puts its files.
pub const WORKING_FOLDER: &str = "/tmp";

/// The address space of a confined process, and the room in its working folder.
const MEMORY_BYTES: u64 = 4 << 30;
const FOLDER_BYTES: u64 = 256 << 20;

/// The settings with which vali starts MPICH quickly on one host.
const QUICK_START: [(&str, &str); 4] = [
    ("HWLOC_PLUGINS_PATH", "/dev/null"),
    ("HWLOC_COMPONENTS", "-linuxio,-pci,-x86"),
    ("UCX_MODULES", "^cma,ib,rdmacm"),
    ("UCX_TLS", "self,sysv"),
];

/// Runs a command that must succeed, and returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let done = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(done.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&done.stderr));
    Ok(String::from_utf8_lossy(&done.stdout).into())
}

/// The start of a command that has no network, and can change no file outside the folder `writable`.
///
/// It runs in `WORKING_FOLDER`, which holds the program's seed files. `input`, if given, is one more file and the
/// name that it has there.
pub fn confined(program: &Program, writable: &Path, input: Option<(&Path, &str)>) -> Command {
    let working_folder = Path::new(WORKING_FOLDER);
    let mut command = Command::new("bwrap");
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
    command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc"]);
    command.arg("--bind").args([writable, writable]);
    command.args(["--size", &FOLDER_BYTES.to_string(), "--tmpfs"]).arg(working_folder);
    for name in program.files {
        command.arg("--ro-bind").args([program.seed_file(name), working_folder.join(name)]);
    }
    if let Some((file, name)) = input {
        command.arg("--ro-bind").arg(file).arg(working_folder.join(name));
    }
    if let Some(log) = program.log {
        command.args(["--symlink", "/dev/null"]).arg(working_folder.join(log));
    }
    command.arg("--chdir").arg(working_folder).env("TMPDIR", working_folder).envs(QUICK_START);
    command.args(["prlimit", "--core=0", &format!("--as={MEMORY_BYTES}")]);
    command
}
