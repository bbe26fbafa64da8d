//! Decides whether a rank may change a path, and first copies what the mirror only links to.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use rustix::fs::Access;

use super::enforcement::is_usable_device;
use super::system_calls::Change;
use crate::mirror;

/// As in the kernel, a path with more symbolic links than this is an error.
const MAX_LINKS: usize = 40;
/// MPI and OpenMP libraries make files here, beside those of other programs.
pub(crate) const SHARED_FOLDERS: [&str; 3] = ["/dev/shm", "/dev/hugepages", "/dev/mqueue"];

/// All paths are canonical.
#[derive(Default)]
pub(crate) struct Policy {
    /// Otherwise nothing is refused, and the policy only serves the mirror.
    pub is_enforced: bool,
    /// The job has a network of its own.
    pub is_offline: bool,
    /// The job's own folders, one of which is the mirror. The first takes temporary files.
    pub scratch: Vec<PathBuf>,
    /// The folders that the user has allowed.
    pub writable: Vec<PathBuf>,
    pub mirror: PathBuf,
    /// The user's working folder, and the files that the invocation names. A job may change its copies of these.
    pub working_folder: PathBuf,
    pub named: Vec<PathBuf>,
    /// Holds an empty file for each entry that any rank of the job has made in a shared folder.
    pub shared_entries: PathBuf,
}

/// Why a system call must fail.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    /// It would change this path.
    Outside(PathBuf),
    /// It would make an entry that exists, which is no violation: `mkdir -p` does so. The kernel is not left to
    /// say this, since another job may remove the entry meanwhile.
    Exists,
}

fn is_below(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

fn names(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    let is_step = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().filter(is_step).map(|part| part.as_os_str().into())
}

impl Policy {
    /// Makes ready for the thread `thread` to apply `change` to the absolute `path`.
    pub fn prepare(&self, thread: u32, path: &Path, change: Change, follows: bool) -> Result<(), Denial> {
        let resolved = self.resolve(thread, path, change, follows).map_err(Denial::Outside)?;
        let Some(target) = resolved.filter(|_| self.is_enforced) else { return Ok(()) };
        let exists = target.symlink_metadata().is_ok();
        if exists && change == Change::Creation {
            return Err(Denial::Exists);
        }
        if self.allows(&target, exists, change) { Ok(()) } else { Err(Denial::Outside(target)) }
    }

    /// Resolves `path` as the kernel will, replacing the mirror's links on the way by folders and copies.
    /// It gives `None` where the path leads to no file system entry, or can't be resolved.
    fn resolve(
        &self,
        thread: u32,
        path: &Path,
        change: Change,
        follows: bool,
    ) -> Result<Option<PathBuf>, PathBuf> {
        let mut remaining = VecDeque::from_iter(names(path));
        let mut current = PathBuf::from("/");
        let mut links_followed = 0;
        while let Some(name) = remaining.pop_front() {
            if name == ".." {
                current.pop();
                continue;
            }
            let is_own_process = current == Path::new("/proc") && (name == "self" || name == "thread-self");
            current.push(if is_own_process { thread.to_string().into() } else { name });
            let is_last = remaining.is_empty();
            if current.starts_with(&self.mirror) {
                self.materialize(&current, is_last.then_some(change), follows)?;
            }
            let Ok(target) = fs::read_link(&current) else {
                if !is_last && !current.is_dir() {
                    return Ok(None);
                }
                continue;
            };
            if is_last && !follows {
                break;
            }
            links_followed += 1;
            // A descriptor's link in /proc may stand for a pipe or a deleted file.
            let is_nameless = current.starts_with("/proc") && !current.with_file_name(&target).exists();
            if links_followed > MAX_LINKS || is_nameless {
                return Ok(None);
            }
            current.pop();
            if target.is_absolute() {
                current = PathBuf::from("/");
            }
            names(&target).rev().for_each(|name| remaining.push_front(name));
        }
        Ok(Some(current))
    }

    /// For an entry of the mirror. `change` is what happens to it, or `None` if the path only leads through it.
    fn materialize(&self, entry: &Path, change: Option<Change>, follows: bool) -> Result<(), PathBuf> {
        let Some(original) = mirror::linked_original(entry) else { return Ok(()) };
        if change == Some(Change::Creation) {
            return Ok(());
        }
        let Ok(real) = original.canonicalize() else { return Ok(()) };
        // A folder that the user has allowed is changed for real, unless it holds the whole working folder.
        let is_allowed_by = |folder: &PathBuf| {
            real.starts_with(folder)
                && !(self.working_folder.starts_with(folder) && self.is_in_working_folder(&real))
        };
        let is_special =
            (real.starts_with("/dev") || real.starts_with("/proc")) && !self.is_in_working_folder(&real);
        if is_special || self.writable.iter().any(is_allowed_by) {
            return Ok(());
        }
        let is_changed = change.is_some_and(|change| change != Change::WorkingFolder);
        if is_changed
            && self.is_enforced
            && !self.is_in_working_folder(&real)
            && !is_below(&real, &self.named)
        {
            return Err(real);
        }
        // A file's link can be deleted or moved in the place of a copy.
        if change == Some(Change::Entry) && !follows && !real.is_dir() {
            return Ok(());
        }
        // If the copy fails, the link stays, and the change is refused as one to the original.
        let _ = mirror::replace_link(&self.mirror, entry, &real, change != Some(Change::Replacement));
        Ok(())
    }

    /// `path` must be canonical.
    fn is_in_working_folder(&self, path: &Path) -> bool {
        path.starts_with(&self.working_folder)
    }

    /// The original of the entry at `path`, if that is one of the mirror's links.
    pub fn linked_original(&self, path: &Path) -> Option<PathBuf> {
        path.starts_with(&self.mirror).then(|| mirror::linked_original(path))?
    }

    fn allows(&self, target: &Path, exists: bool, change: Change) -> bool {
        if change == Change::WorkingFolder
            || is_below(target, &self.scratch)
            || is_below(target, &self.writable)
        {
            return true;
        }
        if let Some(entry) =
            SHARED_FOLDERS.iter().find_map(|folder| target.strip_prefix(folder).ok()?.iter().next())
        {
            let note = self.shared_entries.join(entry);
            let is_new_entry = !exists && target.ends_with(entry);
            return note.exists() || (is_new_entry && File::create(note).is_ok());
        }
        let is_of_a_process = target.strip_prefix("/proc").is_ok_and(|rest| {
            rest.iter().next().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
        });
        let is_written = matches!(change, Change::Contents | Change::Replacement);
        if is_written && (is_of_a_process || is_usable_device(target)) {
            return true;
        }
        // What would fail without vali is left to fail with its usual error.
        let is_forbidden =
            |path: &Path| rustix::fs::access(path, Access::WRITE_OK) == Err(rustix::io::Errno::ACCESS);
        match change {
            Change::Metadata => !exists,
            _ if is_written && exists => is_forbidden(target),
            _ => target.parent().is_some_and(is_forbidden),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::mirror::Mirror;
    use crate::workspace::Workspace;

    /// A working folder `project` beside the folders `data` and `allowed`, and the mirror of it.
    struct Fixture {
        top: PathBuf,
        mirrored: PathBuf,
        policy: Policy,
        _folder: tempfile::TempDir,
    }

    fn fixture() -> Fixture {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        for name in ["project/.hidden", "data", "allowed", "scratch"] {
            fs::create_dir_all(top.join(name)).unwrap();
        }
        for name in ["project/.hidden/state", "data/kept", "data/named", "allowed/log"] {
            fs::write(top.join(name), "old").unwrap();
        }
        symlink("../data", top.join("project/shortcut")).unwrap();
        symlink(".hidden/state", top.join("project/relative")).unwrap();
        symlink(top.join("project/.hidden/state"), top.join("project/absolute")).unwrap();
        let workspace = Workspace::survey(&top.join("project"), ["../data/named"].into_iter(), &[]).unwrap();
        let mirror = Mirror::new(&top.join("scratch"), &workspace).unwrap();
        let policy = Policy {
            is_enforced: true,
            scratch: vec![top.join("scratch")],
            writable: vec![top.join("allowed")],
            mirror: mirror.root.clone(),
            working_folder: workspace.folder.clone(),
            named: workspace.named.clone(),
            ..Policy::default()
        };
        Fixture { mirrored: mirror.path_of(&workspace.folder), top, policy, _folder: folder }
    }

    impl Fixture {
        fn prepare(&self, path: &str, change: Change) -> Result<(), Denial> {
            let follows = !matches!(change, Change::Entry | Change::Creation);
            self.policy.prepare(std::process::id(), &self.mirrored.join(path), change, follows)
        }
    }

    #[test]
    fn a_file_of_the_working_folder_or_the_invocation_is_copied_before_it_changes() {
        let fixture = fixture();
        for (path, original) in [(".hidden/state", "project/.hidden/state"), ("../data/named", "data/named")]
        {
            assert_eq!(fixture.prepare(path, Change::Contents), Ok(()));
            assert_eq!(fs::read_to_string(fixture.mirrored.join(path)).unwrap(), "old");
            fs::write(fixture.mirrored.join(path), "new").unwrap();
            assert_eq!(fs::read_to_string(fixture.top.join(original)).unwrap(), "old");
        }
    }

    #[test]
    fn a_link_of_the_users_leads_to_the_copy_of_its_target() {
        let fixture = fixture();
        assert_eq!(fixture.prepare(".hidden/state", Change::Replacement), Ok(()));
        fs::write(fixture.mirrored.join(".hidden/state"), "new").unwrap();
        for link in ["relative", "absolute"] {
            assert_eq!(fs::read_to_string(fixture.mirrored.join(link)).unwrap(), "new");
        }
    }

    #[test]
    fn a_file_is_not_copied_to_be_deleted_or_moved() {
        let fixture = fixture();
        assert_eq!(fixture.prepare(".hidden/state", Change::Entry), Ok(()));
        assert!(fixture.mirrored.join(".hidden/state").is_symlink());
        fs::rename(fixture.mirrored.join(".hidden/state"), fixture.mirrored.join("moved")).unwrap();
        assert_eq!(fixture.prepare("moved", Change::Replacement), Ok(()));
        fs::write(fixture.mirrored.join("moved"), "new").unwrap();
        assert_eq!(fs::read_to_string(fixture.top.join("project/.hidden/state")).unwrap(), "old");
    }

    #[test]
    fn a_file_elsewhere_is_refused_by_every_spelling_of_its_path() {
        let fixture = fixture();
        let kept = fixture.top.join("data/kept");
        symlink(&kept, fixture.mirrored.join("made")).unwrap();
        let through_proc = format!("/proc/self/root{}", kept.display());
        for path in ["../data/kept", "shortcut/kept", "made", kept.to_str().unwrap(), &through_proc] {
            for change in [Change::Contents, Change::Replacement, Change::Metadata] {
                assert_eq!(
                    fixture.prepare(path, change),
                    Err(Denial::Outside(kept.clone())),
                    "{path} {change:?}"
                );
            }
        }
        assert_eq!(fixture.prepare("shortcut/kept", Change::Entry), Err(Denial::Outside(kept)));
    }

    #[test]
    fn a_new_file_beside_the_working_folder_stays_in_the_mirror() {
        let fixture = fixture();
        assert_eq!(fixture.prepare("../data/new", Change::Replacement), Ok(()));
        fs::write(fixture.mirrored.join("../data/new"), "").unwrap();
        assert!(!fixture.top.join("data/new").exists());
    }

    #[test]
    fn a_writable_folder_is_changed_for_real() {
        let fixture = fixture();
        assert_eq!(fixture.prepare("../allowed/log", Change::Replacement), Ok(()));
        fs::write(fixture.mirrored.join("../allowed/log"), "new").unwrap();
        assert_eq!(fs::read_to_string(fixture.top.join("allowed/log")).unwrap(), "new");
    }

    #[test]
    fn what_changes_nothing_is_not_refused() {
        let fixture = fixture();
        let data = fixture.top.join("data");
        assert_eq!(fixture.prepare(data.to_str().unwrap(), Change::Creation), Err(Denial::Exists));
        assert_eq!(fixture.prepare(data.join("absent/file").to_str().unwrap(), Change::Replacement), Ok(()));
        assert_eq!(fixture.prepare("/dev/null", Change::Replacement), Ok(()));
        assert_eq!(fixture.prepare("shortcut", Change::Entry), Ok(()));
        assert_eq!(
            fixture.prepare("/dev/null", Change::Entry).is_err(),
            rustix::process::geteuid().is_root()
        );
    }
}
