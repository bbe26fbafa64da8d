//! Makes the cases in a folder run under CTest. Unit tests may share the folder and its `CMakeLists.txt`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};

const SCRIPT_NAME: &str = "vali_cases.cmake";
const SCRIPT: &str = include_str!("../../harness/vali_cases.cmake");
/// The project has C and C++ for the sake of unit tests that are added later.
const HEAD: &str =
    "# Runs the tests here: cmake -S . -B build && cmake --build build && ctest --test-dir build
# vali only ever adds lines at the end of this file.
cmake_minimum_required(VERSION 3.16)
project(generated_tests C CXX)
enable_testing()
";

/// Adds to `out` what CTest needs. A file that is there already keeps its text.
pub fn write(out: &Path) -> Result<()> {
    add_files(out).with_context(|| format!("cannot write the CMake files in {}", out.display()))
}

fn add_files(out: &Path) -> io::Result<()> {
    let script = out.join(SCRIPT_NAME);
    let is_first_time = !script.exists();
    if is_first_time {
        fs::write(script, SCRIPT)?;
    }
    let list = out.join("CMakeLists.txt");
    let start = match fs::read(&list) {
        Err(error) if error.kind() == ErrorKind::NotFound => HEAD,
        Err(error) => return Err(error),
        // A user who has removed the line does not get it back.
        Ok(text) if !is_first_time || String::from_utf8_lossy(&text).contains(SCRIPT_NAME) => return Ok(()),
        Ok(_) => "\n",
    };
    writeln!(File::options().append(true).create(true).open(list)?, "{start}include({SCRIPT_NAME})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_lines_and_edits_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let [list, script] = ["CMakeLists.txt", SCRIPT_NAME].map(|name| folder.path().join(name));
        fs::write(&list, "project(mine)").unwrap();
        write(folder.path()).unwrap();
        fs::write(&script, "# edited").unwrap();
        write(folder.path()).unwrap();
        assert_eq!(fs::read_to_string(list).unwrap(), "project(mine)\ninclude(vali_cases.cmake)\n");
        assert_eq!(fs::read_to_string(script).unwrap(), "# edited");
    }
}
