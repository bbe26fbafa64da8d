//! The files that a trial is given in its [mirror](crate::confinement::mirror), and those that its job leaves
//! there.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};

use crate::confinement::mirror::Mirror;
use crate::system::files::log_failure;

/// The modification time of a given file, after 1970. A job that writes to the file changes this time, and
/// the mirror tells the file from a copy of the user's by it.
const GIVEN_TIME: Duration = Duration::from_secs(1_000_000_007);

/// A regular file that a job has made or changed in its mirror, and left there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrittenFile {
    /// It is relative to the working folder, and may start with `..`.
    pub path: String,
    pub length: u64,
    /// It is `None` for a file that is longer than [`WrittenFile::MAX_BYTES`], that would take the job's
    /// files past [`WrittenFile::MAX_TOTAL_BYTES`], or that can't be read.
    pub contents: Option<Vec<u8>>,
}

impl WrittenFile {
    pub const MAX_BYTES: u64 = 4 << 20;
    pub const MAX_TOTAL_BYTES: u64 = 16 << 20;
}

/// The paths in a mirror at which an invocation's files have been put.
pub(crate) struct GivenFiles(Vec<PathBuf>);

impl GivenFiles {
    /// Puts `files` in the mirror. Their paths are relative to `working`, the mirror's working folder.
    pub fn put(mirror: &Mirror, working: &Path, files: &BTreeMap<String, Vec<u8>>) -> Result<GivenFiles> {
        let put = |(path, contents): (&String, &Vec<u8>)| {
            put_file(mirror, working, path.as_ref(), contents)
                .with_context(|| format!("cannot give a job its own contents for the file {path:?}"))
        };
        files.iter().map(put).collect::<Result<_>>().map(GivenFiles)
    }

    fn is_untouched(&self, entry: &Path, file: &Metadata) -> bool {
        self.0.iter().any(|given| given == entry)
            && file.modified().is_ok_and(|time| time == SystemTime::UNIX_EPOCH + GIVEN_TIME)
    }

    /// The files that the job has written, sorted by their paths.
    pub fn written_since(&self, mirror: &mut Mirror, working: &Path) -> Vec<WrittenFile> {
        let mut changed = BTreeMap::new();
        for (entry, file) in mirror.changed_files() {
            if !self.is_untouched(&entry, &file)
                && let Some(path) = pathdiff::diff_paths(&entry, working)
            {
                changed.insert(path.to_string_lossy().into_owned(), (entry, file.len()));
            }
        }
        let mut room = WrittenFile::MAX_TOTAL_BYTES;
        let mut written = Vec::new();
        for (path, (entry, length)) in changed {
            let mut contents = None;
            if length <= room.min(WrittenFile::MAX_BYTES) {
                room -= length;
                contents = log_failure(fs::read(entry), format_args!("the job's file {path} is not read"));
            }
            written.push(WrittenFile { path, length, contents });
        }
        written
    }
}

/// Puts one file in the mirror, and returns its path there.
fn put_file(mirror: &Mirror, working: &Path, path: &Path, contents: &[u8]) -> Result<PathBuf> {
    if path.is_absolute() {
        bail!("its path must be relative to the working folder");
    }
    let (folder, name) = path.parent().zip(path.file_name()).context("its path has no file name")?;
    let entry = mirror.make_real_folder(working, folder)?.join(name);
    if entry.is_dir() {
        bail!("it is a folder");
    }
    // The entry may be a link to the user's file, so it is removed and never opened.
    if entry.symlink_metadata().is_ok() {
        fs::remove_file(&entry)?;
    }
    let mut file = File::create_new(&entry)?;
    file.write_all(contents)?;
    file.set_modified(SystemTime::UNIX_EPOCH + GIVEN_TIME)?;
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::confinement::mirror_plan::MirrorPlan;

    const USERS_FILES: [&str; 4] = ["app/deck", "app/decks/small", "app/.hidden/state", "data/mesh"];

    /// Calls `check` with the mirror of a folder `app`, and the working folder in it. Afterwards the user's
    /// files must be as they were, in the restored mirror too.
    fn with_mirror(check: impl Fn(&mut Mirror, &Path)) {
        check_mirror(false, &check);
        check_mirror(true, &check);
    }

    fn check_mirror(may_watch: bool, check: impl Fn(&mut Mirror, &Path)) {
        let [top, scratch] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let top = top.path().canonicalize().unwrap();
        for name in USERS_FILES {
            fs::create_dir_all(top.join(name).parent().unwrap()).unwrap();
            fs::write(top.join(name), "old").unwrap();
        }
        symlink("../data", top.join("app/relative")).unwrap();
        symlink(top.join("data"), top.join("app/absolute")).unwrap();
        symlink(top.join("data/mesh"), top.join("app/mesh")).unwrap();
        symlink("loop", top.join("app/loop")).unwrap();
        let plan = MirrorPlan::survey(&top.join("app"), std::iter::empty(), &[]).unwrap();
        let mut mirror = Mirror::new(scratch.path(), &plan, may_watch).unwrap();
        let working = mirror.path_of(&plan.folder);
        check(&mut mirror, &working);
        mirror.restore(&plan).unwrap();
        assert_eq!(mirror.changed_files().len(), 0);
        for name in USERS_FILES {
            assert_eq!(fs::read_to_string(top.join(name)).unwrap(), "old");
            assert_eq!(fs::read_to_string(mirror.path_of(&top.join(name))).unwrap(), "old");
        }
        assert_eq!(fs::read_dir(top.join("data")).unwrap().count(), 1);
    }

    fn give(mirror: &Mirror, working: &Path, paths: &[&str]) -> Result<GivenFiles> {
        GivenFiles::put(
            mirror,
            working,
            &paths.iter().map(|path| (path.to_string(), b"new".into())).collect(),
        )
    }

    #[test]
    fn a_given_file_is_found_by_its_path_and_never_reaches_the_users() {
        let paths = "deck ./decks/small .hidden/state ../data/mesh ../data/more/new relative/mesh \
                     absolute/mesh mesh absolute/../app/deck";
        for path in paths.split(' ') {
            with_mirror(|mirror, working| {
                let given = give(mirror, working, &[path]).unwrap();
                assert_eq!(fs::read_to_string(working.join(path)).unwrap(), "new", "{path}");
                assert_eq!(given.written_since(mirror, working), [], "{path}");
            });
        }
    }

    #[test]
    fn a_path_that_cant_be_mirrored_is_an_error() {
        with_mirror(|mirror, working| {
            let above_the_root = "../".repeat(99) + "deck";
            for path in
                ["/deck", "", "..", "decks", "deck/inner", "../data/mesh/inner", "loop/x", &above_the_root]
            {
                assert!(give(mirror, working, &[path]).is_err(), "{path}");
            }
        });
    }

    #[test]
    fn the_files_that_a_job_makes_or_changes_are_written() {
        with_mirror(|mirror, working| {
            let given = give(mirror, working, &["deck", "untouched"]).unwrap();
            fs::create_dir(working.join("out")).unwrap();
            for path in ["deck", "decks/small", "out/0.dat", "../beside"] {
                fs::write(working.join(path), "job").unwrap();
            }
            File::create(working.join("huge")).unwrap().set_len(1 << 30).unwrap();
            symlink("deck", working.join("link")).unwrap();
            let small =
                |path: &str| WrittenFile { path: path.into(), length: 3, contents: Some(b"job".into()) };
            let huge = WrittenFile { path: "huge".into(), length: 1 << 30, contents: None };
            assert_eq!(
                given.written_since(mirror, working),
                [small("../beside"), small("deck"), small("decks/small"), huge, small("out/0.dat")]
            );
        });
    }
}
