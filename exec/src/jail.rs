//! Runs code that nobody has read inside bubblewrap: no network, and no writing outside given folders.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};

use crate::confinement::enforcement::try_bubblewrap;

/// `/run` is hidden because a socket can be connected to on a read-only mount.
const WORDS: &str = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /run --unshare-all --cap-drop ALL \
                     --die-with-parent --new-session";

/// Fails, with the reason, where bubblewrap is missing or the kernel refuses it.
pub fn check_jail() -> Result<()> {
    static FAULT: LazyLock<Option<String>> = LazyLock::new(|| {
        let mut command = Command::new("bwrap");
        command.args(WORDS.split(' ').skip(1));
        try_bubblewrap(command).err()
    });
    FAULT.as_ref().map_or(Ok(()), |fault| {
        Err(anyhow!("{fault}, so code that a model wrote runs only with --trust-model"))
    })
}

/// The words that go before a command.
pub(crate) fn prefix(writable: &[&Path]) -> Result<Vec<OsString>> {
    check_jail()?;
    let binds = writable.iter().flat_map(|folder| ["--bind".into(), folder.into(), folder.into()]);
    Ok(WORDS.split(' ').map(OsString::from).chain(binds).collect())
}
