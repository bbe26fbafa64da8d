//! Isolates *untrusted* code, which a language model wrote and nobody has read. The whole job, launcher
//! included, runs inside bubblewrap: it has no network, sees no other process, and can write only to the
//! trial's scratch folders. This comes on top of the confinement that every rank gets, which guards only
//! against accidents.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use tracing::debug;

use super::enforcement::try_bubblewrap;
use crate::system::commands::command_line;

/// `/run` is hidden because a socket can be connected to on a read-only mount.
const BUBBLEWRAP: &str = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /run --unshare-all --cap-drop ALL \
                     --die-with-parent --new-session";

/// Checks that untrusted code can be isolated. It fails, with the reason, where bubblewrap is missing or the
/// kernel refuses it.
pub fn check_untrusted_isolation() -> Result<()> {
    static FAULT: LazyLock<Option<String>> = LazyLock::new(|| {
        let mut command = Command::new("bwrap");
        command.args(BUBBLEWRAP.split(' ').skip(1));
        debug!("trying {}", command_line(&command));
        try_bubblewrap(command).err()
    });
    FAULT.as_ref().map_or(Ok(()), |fault| {
        Err(anyhow!("{fault}, so code that a model wrote runs only with --trust-model"))
    })
}

/// The words that go before a command to isolate it. Only the `writable` folders can be changed.
pub(crate) fn prefix(writable: &[&Path]) -> Result<Vec<OsString>> {
    check_untrusted_isolation()?;
    let binds = writable.iter().flat_map(|folder| ["--bind".into(), folder.into(), folder.into()]);
    Ok(BUBBLEWRAP.split(' ').map(OsString::from).chain(binds).collect())
}
