//! A *mirror* is a stand-in for the user's file tree, in which a job can read everything and spoil nothing.
//!
//! The mirror holds the working folder at its own absolute path, so `../data` is found too. The entries that
//! the [`MirrorPlan`] lists are real folders and copies. Every other entry is a link to the original, which
//! the [monitor](super::monitor) replaces by a copy when a job is about to change it. After a job, only what
//! it changed is put back, so the next job uses the same mirror.
//!
//! ```text
//! root/etc -> /./etc
//! root/home/me/app/deck.txt                          a copy
//! root/home/me/app/mesh.h5 -> /./home/me/app/mesh.h5  too large to copy
//! ```

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use super::mirror_plan::MirrorPlan;
use super::mirror_watch::MirrorWatch;
use crate::system::files::{log_failure, remove_tree, unsorted_entries};

/// The mirror's links start with this, which tells them from those that a job makes, even after a rename.
const LINK_PREFIX: &str = "/.";
/// A folder of the mirror has its original's modification time until a job adds or removes one of its
/// entries. The originals above the working folder, such as /tmp, change all the time, so their mirrors get
/// this time after 1970.
const FIXED_TIME: Duration = Duration::from_secs(1);
/// As in the kernel, a path with more symbolic links than this is an error.
pub(crate) const MAX_LINKS: usize = 40;

pub(crate) struct Mirror {
    /// The folder that stands for `/`.
    pub root: PathBuf,
    /// The stamp of each copy that the plan lists, as it was made. Its original may have changed since.
    copies: HashMap<PathBuf, Stamp>,
    /// Whether a watch may stand in for a look at the whole mirror.
    may_watch: bool,
    watch: Option<MirrorWatch>,
    /// The entries that the watch has reported since the mirror was last restored.
    changed_entries: BTreeSet<PathBuf>,
}

/// A file's length, modification time and mode.
type Stamp = (u64, Option<SystemTime>, u32);

/// The target of the mirror's link for `original`. If that is itself a symbolic link, the mirror's leads to
/// the same place inside the mirror.
fn link_target(root: &Path, original: &Path) -> PathBuf {
    match fs::read_link(original) {
        Ok(target) => target.strip_prefix("/").map_or(target.clone(), |below_root| root.join(below_root)),
        Err(_) => [LINK_PREFIX.as_ref(), original.as_os_str()].join(OsStr::new("")).into(),
    }
}

/// The original that `entry` stands for, if it is one of the mirror's links.
pub(crate) fn linked_original(entry: &Path) -> Option<PathBuf> {
    let target = fs::read_link(entry).ok()?;
    let original = target.as_os_str().as_bytes().strip_prefix(LINK_PREFIX.as_bytes())?;
    original.starts_with(b"/").then(|| OsStr::from_bytes(original).into())
}

/// The names in a folder. A folder that can't be listed has none.
fn entry_names(folder: &Path) -> impl Iterator<Item = OsString> {
    unsorted_entries(folder).map(|entry| entry.file_name())
}

/// Copies a file with its modification time, by which [`is_unchanged_copy`] knows it later.
fn copy(original: &Path, destination: &Path) -> io::Result<()> {
    fs::copy(original, destination)?;
    File::open(destination)?.set_modified(original.metadata()?.modified()?)
}

fn stamp(file: &Metadata) -> Stamp {
    (file.len(), file.modified().ok(), file.mode())
}

fn is_unchanged_copy(copy: &Metadata, original: &Metadata) -> bool {
    stamp(copy) == stamp(original)
}

/// Replaces the link `entry` by a folder of links or by a copy of the file `real`. The copy is empty unless
/// it `keeps_contents`. Several ranks may ask at once, so this locks the file `root.lock` beside `root`.
pub(crate) fn replace_link(root: &Path, entry: &Path, real: &Path, keeps_contents: bool) -> io::Result<()> {
    let staging = tempfile::tempdir_in(root.parent().unwrap_or(root))?;
    let lock = File::create(root.with_extension("lock"))?;
    // Some shared file systems have no locks.
    let _ = rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive);
    // Another rank may have replaced the link while this one waited for the lock.
    if linked_original(entry).is_none() {
        return Ok(());
    }
    let replacement = staging.path().join("entry");
    let metadata = real.metadata()?;
    if metadata.is_dir() {
        fs::create_dir(&replacement)?;
        entry_names(real)
            .try_for_each(|name| symlink(link_target(root, &real.join(&name)), replacement.join(&name)))?;
        // An exchange leaves no moment at which another rank finds nothing there. NFS and Lustre have none.
        let cwd = rustix::fs::CWD;
        if rustix::fs::renameat_with(cwd, &replacement, cwd, entry, rustix::fs::RenameFlags::EXCHANGE).is_ok()
        {
            return Ok(());
        }
        fs::remove_file(entry)?;
    } else if metadata.is_file() && keeps_contents {
        copy(real, &replacement)?;
    } else if metadata.is_file() {
        File::create(&replacement)?.set_permissions(metadata.permissions())?;
    } else {
        return Ok(());
    }
    fs::rename(replacement, entry)
}

impl Mirror {
    /// Makes a mirror in `folder`. That folder is only for the mirror, its lock, and files that are being
    /// copied into it. It `may_watch` for changes if all jobs run on this host, and none changes the originals.
    pub fn new(folder: &Path, plan: &MirrorPlan, may_watch: bool) -> io::Result<Mirror> {
        let mut mirror = Mirror {
            root: folder.join("root"),
            copies: HashMap::new(),
            may_watch,
            watch: None,
            changed_entries: BTreeSet::new(),
        };
        fs::create_dir(&mirror.root)?;
        mirror.restore(plan)?;
        Ok(mirror)
    }

    /// Where the mirror has the absolute path `original`.
    pub fn path_of(&self, original: &Path) -> PathBuf {
        self.root.join(original.strip_prefix("/").unwrap_or(original))
    }

    /// Follows `path` from the mirror's real folder `start` as the kernel would, and returns the real folder
    /// of the mirror that it leads to. Links to the user's folders on the way are replaced by folders, and
    /// missing folders are made. No job may be using the mirror.
    pub fn make_real_folder(&self, start: &Path, path: &Path) -> io::Result<PathBuf> {
        let leaves_mirror = || io::Error::other("its path leads above the root of the file system");
        let mut current = start.to_owned();
        let mut remaining = path.to_owned();
        let mut links_followed = 0;
        loop {
            let mut steps = remaining.components();
            let Some(step) = steps.next() else { return Ok(current) };
            let mut rest = steps.as_path().to_owned();
            match step {
                Component::CurDir => {}
                Component::ParentDir if current != self.root => _ = current.pop(),
                Component::Normal(name) => {
                    let entry = current.join(name);
                    if let Some(original) = linked_original(&entry).filter(|original| original.is_dir()) {
                        replace_link(&self.root, &entry, &original, true)?;
                    }
                    match entry.symlink_metadata() {
                        Ok(found) if found.is_dir() => current = entry,
                        // This stands for a link of the user's, and leads to another place in the mirror.
                        Ok(found) if found.is_symlink() && linked_original(&entry).is_none() => {
                            links_followed += 1;
                            if links_followed > MAX_LINKS {
                                return Err(rustix::io::Errno::LOOP.into());
                            }
                            rest = fs::read_link(&entry)?.join(rest);
                            if let Ok(below_root) = rest.strip_prefix(&self.root) {
                                rest = below_root.to_owned();
                                current = self.root.clone();
                            }
                        }
                        Ok(_) => return Err(rustix::io::Errno::NOTDIR.into()),
                        Err(_) => {
                            fs::create_dir(&entry)?;
                            current = entry;
                        }
                    }
                }
                _ => return Err(leaves_mirror()),
            }
            remaining = rest;
        }
    }

    /// The original for which the mirror has `entry`.
    fn original_of(&self, entry: &Path) -> PathBuf {
        Path::new("/").join(entry.strip_prefix(&self.root).unwrap_or(entry))
    }

    /// Adds what the watch has seen to `changed_entries`, and returns whether those are all that has changed.
    fn update_changed_entries(&mut self) -> bool {
        match self.watch.as_ref().and_then(MirrorWatch::take_changed_entries) {
            Some(entries) => self.changed_entries.extend(entries),
            None => self.watch = None,
        }
        self.watch.is_some()
    }

    /// The mirror's regular files that are not unchanged copies of the user's. No link is followed.
    pub fn changed_files(&mut self) -> Vec<(PathBuf, Metadata)> {
        let tops = if self.update_changed_entries() {
            Vec::from_iter(&self.changed_entries)
        } else {
            vec![&self.root]
        };
        let entries = tops.into_iter().flat_map(|top| WalkDir::new(top).follow_root_links(false)).flatten();
        let changed = entries.filter(|entry| entry.file_type().is_file()).filter_map(|entry| {
            let file = entry.metadata().ok()?;
            let is_copy = self.copies.get(entry.path()) == Some(&stamp(&file))
                || self
                    .original_of(entry.path())
                    .metadata()
                    .is_ok_and(|original| is_unchanged_copy(&file, &original));
            (!is_copy).then(|| (entry.into_path(), file))
        });
        changed.collect()
    }

    /// Undoes what a job has done to it.
    pub fn restore(&mut self, plan: &MirrorPlan) -> io::Result<()> {
        // A link in the root's place would lead the removals to real files.
        if !self.root.symlink_metadata()?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        let knows_changes = self.update_changed_entries();
        let changed_entries = std::mem::take(&mut self.changed_entries);
        if knows_changes {
            changed_entries.iter().try_for_each(|entry| self.restore_entry(entry, plan))?;
            // The watch has seen the restoring too.
            self.update_changed_entries();
            self.changed_entries.clear();
            return Ok(());
        }
        self.restore_folder(Path::new("/"), plan)?;
        if self.may_watch {
            let watch = MirrorWatch::start(plan.folders().map(|folder| self.path_of(folder)));
            self.watch = log_failure(watch, "the whole mirror is checked after each job");
            self.may_watch = self.watch.is_some();
        }
        Ok(())
    }

    /// Restores one entry of a folder that the plan lists.
    fn restore_entry(&mut self, entry: &Path, plan: &MirrorPlan) -> io::Result<()> {
        if entry.symlink_metadata().is_ok() {
            remove_tree(entry)?;
        }
        let original = self.original_of(entry);
        if original.symlink_metadata().is_ok() {
            self.add(&original, plan)?;
        }
        Ok(())
    }

    /// Restores the mirror's folder for `original`: it removes the entries that a job has made or changed,
    /// and then adds those that are missing.
    fn restore_folder(&mut self, original: &Path, plan: &MirrorPlan) -> io::Result<()> {
        let folder = self.path_of(original);
        let original_time = original.metadata().and_then(|folder| folder.modified()).ok();
        let untouched_time = original_time.filter(|_| original.starts_with(&plan.folder));
        let untouched_time = untouched_time.unwrap_or(SystemTime::UNIX_EPOCH + FIXED_TIME);
        let has_same_entries = folder.metadata()?.modified()? == untouched_time;
        let mut is_complete = has_same_entries;
        let mut kept = HashSet::new();
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let original = original.join(entry.file_name());
            let kind = entry.file_type()?;
            let is_intact = if kind.is_symlink() {
                let is_as_made = || {
                    fs::read_link(entry.path())
                        .is_ok_and(|target| target.as_os_str() == link_target(&self.root, &original))
                };
                has_same_entries || (is_as_made() && !plan.lists(&original))
            } else if kind.is_dir() {
                plan.lists_folder(&original) && self.restore_folder(&original, plan).is_ok()
            } else {
                let copy = entry.metadata()?;
                original.metadata().is_ok_and(|original| is_unchanged_copy(&copy, &original))
            };
            if is_intact {
                kept.insert(entry.file_name());
            } else {
                remove_tree(&entry.path())?;
                is_complete = false;
            }
        }
        if is_complete {
            return Ok(());
        }
        for name in entry_names(original).chain(plan.names_in(original)) {
            if kept.insert(name.clone()) {
                self.add(&original.join(name), plan)?;
            }
        }
        File::open(folder)?.set_modified(untouched_time)
    }

    /// Adds the missing entry for `original`: a folder or a copy if the plan lists it, and otherwise a link.
    fn add(&mut self, original: &Path, plan: &MirrorPlan) -> io::Result<()> {
        let entry = self.path_of(original);
        if plan.lists_folder(original) {
            fs::create_dir(entry)?;
            return self.restore_folder(original, plan);
        }
        if plan.lists(original) {
            if copy(original, &entry).is_ok() {
                self.copies.insert(entry.clone(), stamp(&entry.metadata()?));
                return Ok(());
            }
            // Through a link, a file that has gone or can't be read fails as it would for the user.
            let _ = fs::remove_file(&entry);
        }
        symlink(link_target(&self.root, original), entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_file_is_linked_and_a_jobs_changes_are_undone() {
        check_restoring(false);
        check_restoring(true);
    }

    fn check_restoring(may_watch: bool) {
        let top = tempfile::tempdir().unwrap();
        let project = top.path().canonicalize().unwrap().join("project");
        fs::create_dir_all(project.join("decks")).unwrap();
        for name in ["decks/a", "decks/b", "decks/c"] {
            fs::write(project.join(name), name).unwrap();
        }
        File::create(project.join("mesh")).unwrap().set_len(1 << 36).unwrap();
        let plan = MirrorPlan::survey(&project, ["mesh"].into_iter(), &[]).unwrap();
        let scratch = tempfile::tempdir().unwrap();
        let mut mirror = Mirror::new(scratch.path(), &plan, may_watch).unwrap();
        let folder = mirror.path_of(&project);
        assert_eq!(linked_original(&folder.join("mesh")), Some(project.join("mesh")));

        let untouched_inode = folder.join("decks/c").metadata().unwrap().ino();
        fs::write(folder.join("decks/a"), "changed").unwrap();
        fs::remove_file(folder.join("decks/b")).unwrap();
        fs::rename(folder.join("mesh"), folder.join("moved")).unwrap();
        fs::create_dir_all(folder.join("../results/new")).unwrap();
        mirror.restore(&plan).unwrap();

        for name in ["decks/a", "decks/b", "decks/c"] {
            assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), name);
        }
        assert_eq!(folder.join("decks/c").metadata().unwrap().ino(), untouched_inode);
        assert_eq!(folder.join("mesh").metadata().unwrap().len(), 1 << 36);
        assert!(!folder.join("moved").exists() && !folder.join("../results").exists());

        // A link in the place of a folder must not lead the removals to the user's files.
        fs::write(folder.join("decks/a"), "changed").unwrap();
        fs::rename(folder.join("decks"), folder.join("old")).unwrap();
        symlink(project.join("decks"), folder.join("decks")).unwrap();
        mirror.restore(&plan).unwrap();
        assert!(!folder.join("decks").is_symlink() && !folder.join("old").exists());
        for top in [&project, &folder] {
            assert_eq!(fs::read_to_string(top.join("decks/a")).unwrap(), "decks/a");
        }

        // A file that the user changes meanwhile, such as a log of vali's output, is not the job's work.
        fs::write(project.join("decks/b"), "the user's").unwrap();
        assert_eq!(mirror.changed_files().len(), 0);
    }
}
