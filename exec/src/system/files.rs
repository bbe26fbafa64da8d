//! Lists, writes and removes files. Only [`log_failure`] and [`log_failed_removal`] log, so a rank's wrapper
//! process and the cleanup process, which must not log, may use the rest.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tracing::debug;

/// The extension of a file that [`write_atomically`] has not finished yet.
const PARTIAL_EXTENSION: &str = "partial";

/// Who may use a file that [`write_atomically`] makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileAccess {
    /// Only the user. This suits a program's output and a language model's replies.
    Private,
    /// Whoever the user's umask allows.
    Usual,
    /// Everybody may read and execute it, whatever the umask is.
    Executable,
}

/// Writes `parts`, one after another, to a temporary file beside `path`, and renames that. So a reader finds
/// the old file or the new one, and never a part, even if vali is killed.
pub fn write_atomically(path: &Path, access: FileAccess, parts: &[&[u8]]) -> io::Result<()> {
    let partial = path.with_file_name(format!(".{:016x}.{PARTIAL_EXTENSION}", fastrand::u64(..)));
    let mode = if access == FileAccess::Usual { 0o666 } else { 0o600 };
    let mut file = File::options().write(true).create_new(true).mode(mode).open(&partial)?;
    let mut write = || {
        for part in parts {
            file.write_all(part)?;
        }
        if access == FileAccess::Executable {
            file.set_permissions(Permissions::from_mode(0o755))?;
        }
        Ok(())
    };
    let written = write();
    // On NFS, other hosts are sure to see the contents only once the file is closed.
    drop(file);
    written.and_then(|()| fs::rename(&partial, path)).inspect_err(|_| _ = fs::remove_file(&partial))
}

/// Whether this is the name of a temporary file that a killed vali has left in [`write_atomically`].
pub(crate) fn is_partial_file(name: &str) -> bool {
    let number =
        name.strip_prefix('.').and_then(|rest| rest.strip_suffix(PARTIAL_EXTENSION)?.strip_suffix('.'));
    number.is_some_and(|number| number.len() == 16 && number.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The entries of a folder, in no particular order. A folder that can't be read has none.
pub(crate) fn unsorted_entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The paths in a folder, sorted. A folder that can't be read has none.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = unsorted_entries(folder).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The regular files in a folder, sorted. Untrusted code may have left links and pipes there, which must not
/// be opened.
pub(crate) fn regular_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder).into_iter().filter(|path| path.symlink_metadata().is_ok_and(|file| file.is_file()))
}

pub(crate) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension == wanted)
}

pub(crate) fn has_file_with_extension(folder: &Path, extension: &str) -> bool {
    unsorted_entries(folder).any(|entry| has_extension(&entry.path(), extension))
}

/// The paths in a folder that have this extension, sorted.
pub(crate) fn files_with_extension(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = entries(folder);
    files.retain(|path| has_extension(path, extension));
    files
}

/// Removes a file, a link or a folder, even where a job has taken the permissions off its folders.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| remove_tree(&entry?.path()))?;
    fs::remove_dir(path)
}

/// For a step that vali can do without. If it has failed, this logs the `consequence` with the error.
pub(crate) fn log_failure<T>(result: Result<T, impl Display>, consequence: impl Display) -> Option<T> {
    result.inspect_err(|error| debug!("{consequence}: {error:#}")).ok()
}

/// Logs that `path` is left behind, unless its `removal` has worked or it was not there.
pub(crate) fn log_failed_removal(removal: io::Result<()>, path: &Path) {
    if let Err(error) = removal
        && error.kind() != io::ErrorKind::NotFound
    {
        debug!("{} is left behind: {error}", path.display());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_atomic_write_replaces_the_file_and_leaves_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let mode = || path.metadata().unwrap().permissions().mode() & 0o777;
        write_atomically(&path, FileAccess::Private, &[b"old"]).unwrap();
        assert_eq!(mode(), 0o600);
        write_atomically(&path, FileAccess::Executable, &[b"two ", b"parts"]).unwrap();
        assert_eq!(mode(), 0o755);
        assert_eq!(fs::read_to_string(&path).unwrap(), "two parts");
        assert_eq!(entries(folder.path()), [path]);
    }

    #[test]
    fn a_failed_atomic_write_removes_its_temporary_file() {
        let folder = tempfile::tempdir().unwrap();
        let occupied = folder.path().join("folder");
        fs::create_dir(&occupied).unwrap();
        assert!(write_atomically(&occupied, FileAccess::Usual, &[b"text"]).is_err());
        assert_eq!(entries(folder.path()), [occupied]);
    }
}
