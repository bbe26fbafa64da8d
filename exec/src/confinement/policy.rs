//! Decides whether a rank may change a path. The [monitor](super::monitor) asks before each such system call.
//!
//! The path is resolved as the kernel will resolve it. Where it meets a link of the [mirror](super::mirror)
//! to a file that the job may change, the link is first replaced by a copy. So `fopen("out/log", "a")`
//! appends to a copy of the user's log.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use rustix::fs::Access;
use serde::{Deserialize, Serialize};

use super::enforcement::is_usable_device;
use super::mirror::{self, MAX_LINKS};
use super::system_calls::Change;

/// MPI and OpenMP libraries make files here, beside those of other programs.
pub(crate) const SHARED_FOLDERS: [&str; 3] = ["/dev/shm", "/dev/hugepages", "/dev/mqueue"];

/// What the ranks of one trial may change. vali hands it to their wrapper processes as JSON. All paths are
/// canonical.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Policy {
    /// Under `--unconfined` this is false. Nothing is refused then, and the policy only serves the mirror.
    pub is_enforced: bool,
    /// The job has a network of its own.
    pub is_offline: bool,
    /// The job's own folders, one of which holds the mirror. The first takes temporary files, so it must
    /// exist.
    #[serde(with = "paths_as_bytes")]
    pub scratch: Vec<PathBuf>,
    /// The folders that the user has allowed with `--writable`.
    #[serde(with = "paths_as_bytes")]
    pub writable: Vec<PathBuf>,
    /// The root of the mirror.
    #[serde(with = "path_as_bytes")]
    pub mirror: PathBuf,
    /// The user's working folder. A job may change its copies of the files there.
    #[serde(with = "path_as_bytes")]
    pub working_folder: PathBuf,
    /// The files and folders that the arguments or the input name. A job may change its copies of these too.
    #[serde(with = "paths_as_bytes")]
    pub named: Vec<PathBuf>,
    /// The folder that holds an empty file for each entry that a rank of the job has made in one of
    /// [`SHARED_FOLDERS`].
    #[serde(with = "path_as_bytes")]
    pub shared_entries: PathBuf,
}

/// serde refuses a path that is not UTF-8, but takes any `OsString`.
mod path_as_bytes {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

/// Like [`path_as_bytes`], for a list.
mod paths_as_bytes {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.iter().map(|path| path.as_os_str()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::<OsString>::deserialize(deserializer)?.into_iter().map(PathBuf::from).collect())
    }
}

/// Why a system call must fail.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    /// It would change this path, which the job may not.
    Outside(PathBuf),
    /// It would make an entry that exists, which is no violation: `mkdir -p` does so. The kernel is not left
    /// to say this, since another job may remove the entry meanwhile.
    Exists,
}

fn is_below(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// The steps of a path: its names and each `..`.
fn steps(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    let is_step = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().filter(is_step).map(|part| part.as_os_str().into())
}

impl Policy {
    /// Checks that the thread `thread` may apply `change` to the absolute `path`, and makes the copies that
    /// this needs. `follows` says whether the call follows a link at the end of the path.
    pub fn prepare(&self, thread: u32, path: &Path, change: Change, follows: bool) -> Result<(), Denial> {
        let resolved = self.resolve(thread, path, change, follows).map_err(Denial::Outside)?;
        let Some(target) = resolved.filter(|_| self.is_enforced) else { return Ok(()) };
        let exists = target.symlink_metadata().is_ok();
        if exists && change == Change::Creation {
            return Err(Denial::Exists);
        }
        if self.allows(&target, exists, change) { Ok(()) } else { Err(Denial::Outside(target)) }
    }

    /// Resolves `path` as the kernel will, replacing the mirror's links on the way by folders and copies. It
    /// gives `None` where the path leads to no file system entry, or can't be resolved. The error is an
    /// original that the job may not change, even as a copy.
    fn resolve(
        &self,
        thread: u32,
        path: &Path,
        change: Change,
        follows: bool,
    ) -> Result<Option<PathBuf>, PathBuf> {
        let mut remaining = VecDeque::from_iter(steps(path));
        let mut current = PathBuf::from("/");
        let mut links_followed = 0;
        while let Some(name) = remaining.pop_front() {
            if name == ".." {
                current.pop();
                continue;
            }
            // `/proc/self` would be the monitor, and not the rank.
            let is_self = current == Path::new("/proc") && (name == "self" || name == "thread-self");
            current.push(if is_self { thread.to_string().into() } else { name });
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
            for name in steps(&target).rev() {
                remaining.push_front(name);
            }
        }
        Ok(Some(current))
    }

    /// Replaces an `entry` of the mirror by a folder or a copy, if it is a link and the call needs that.
    /// `change` is what happens to the entry, or `None` if the path only leads through it.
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
        // To delete or move a file takes no copy, since that can be done to its link.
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

    /// Whether `change` may be applied to the resolved path `target`.
    fn allows(&self, target: &Path, exists: bool, change: Change) -> bool {
        if change == Change::WorkingFolder
            || is_below(target, &self.scratch)
            || is_below(target, &self.writable)
        {
            return true;
        }
        // In a shared folder, a job may make new entries, and change those that it has made.
        if let Some(entry) =
            SHARED_FOLDERS.iter().find_map(|folder| target.strip_prefix(folder).ok()?.iter().next())
        {
            let marker = self.shared_entries.join(entry);
            let is_new_entry = !exists && target.ends_with(entry);
            return marker.exists() || (is_new_entry && File::create(marker).is_ok());
        }
        // Programs write to files such as `/proc/PID/comm`.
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
    use crate::confinement::mirror::Mirror;
    use crate::confinement::mirror_plan::MirrorPlan;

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
        let plan = MirrorPlan::survey(&top.join("project"), ["../data/named"].into_iter(), &[]).unwrap();
        let mirror = Mirror::new(&top.join("scratch"), &plan, false).unwrap();
        let policy = Policy {
            is_enforced: true,
            scratch: vec![top.join("scratch")],
            writable: vec![top.join("allowed")],
            mirror: mirror.root.clone(),
            working_folder: plan.folder.clone(),
            named: plan.named.clone(),
            ..Policy::default()
        };
        Fixture { mirrored: mirror.path_of(&plan.folder), top, policy, _folder: folder }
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

    #[test]
    fn an_unenforced_policy_refuses_nothing_and_still_copies() {
        let mut fixture = fixture();
        fixture.policy.is_enforced = false;
        assert_eq!(fixture.prepare("../data/kept", Change::Contents), Ok(()));
        fs::write(fixture.mirrored.join("../data/kept"), "new").unwrap();
        assert_eq!(fs::read_to_string(fixture.top.join("data/kept")).unwrap(), "old");
    }

    #[test]
    fn a_path_that_is_not_utf8_reaches_the_ranks_unchanged() {
        let path = PathBuf::from(<OsString as std::os::unix::ffi::OsStringExt>::from_vec(b"/caf\xe9".into()));
        let policy = Policy { mirror: path.clone(), named: vec![path.clone()], ..Policy::default() };
        let received: Policy = serde_json::from_slice(&serde_json::to_vec(&policy).unwrap()).unwrap();
        assert_eq!(received.mirror, path);
        assert_eq!(received.named, [path]);
    }
}
