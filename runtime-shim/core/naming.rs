//! Names a job after the test that started it. Rank 0 writes the name beside its trace, or under ctest a
//! [`format::CTEST`] file from which `vali run` can find the name. A job that gets neither is still recorded,
//! without a name.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use crate::format;

/// ctest sets one of these for its tests.
const UNDER_CTEST: [&str; 2] = ["CTEST_INTERACTIVE_DEBUG_MODE", "DASHBOARD_TEST_FROM_CTEST"];

pub fn write_beside(trace: &Path) {
    if let Some(name) = env::var_os(format::env::NAME).filter(|name| !name.is_empty()) {
        let _ = fs::write(trace.with_extension(format::NAME), name.as_bytes());
    } else if env::var_os(format::env::RUN).is_some()
        && UNDER_CTEST.iter().any(|name| env::var_os(name).is_some())
        && let Some(note) = ctest_note()
    {
        let _ = fs::write(trace.with_extension(format::CTEST), note);
    }
}

/// ctest doesn't tell a test its name, so this describes the process that ctest started.
fn ctest_note() -> Option<Vec<u8>> {
    let read = |pid: u32, what: &str| fs::read(format!("/proc/{pid}/{what}")).ok();
    let link = |pid: u32, what: &str| {
        Some(fs::read_link(format!("/proc/{pid}/{what}")).ok()?.as_os_str().as_bytes().to_vec())
    };
    let parent = |pid: u32| {
        String::from_utf8_lossy(&read(pid, "stat")?).rsplit(") ").next()?.split(' ').nth(1)?.parse().ok()
    };
    let mut test = std::process::id();
    let ctest = loop {
        let ancestor = parent(test)?;
        if read(ancestor, "comm")?.starts_with(b"ctest") {
            break ancestor;
        }
        test = ancestor;
    };
    // Variables may hold secrets, so only their checksums are written.
    let variables = read(test, "environ")?
        .split(|byte| *byte == 0)
        .flat_map(|variable| format::digest(variable).to_le_bytes())
        .collect();
    let parts =
        [link(ctest, "exe")?, read(ctest, "cmdline")?, link(test, "cwd")?, read(test, "cmdline")?, variables];
    Some(
        parts
            .iter()
            .flat_map(|part| (part.len() as u32).to_le_bytes().into_iter().chain(part.iter().copied()))
            .collect(),
    )
}
