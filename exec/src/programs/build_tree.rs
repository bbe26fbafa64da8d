//! Finds what `vali-cc` has built for a project, by looking through the folders in which it was built. A
//! report needs this to count the code that no test links. The *top* of a build tree is its highest folder.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use super::binaries::Binary;
use crate::config;
use crate::system::files::log_failure;

/// CMake, autotools and Meson leave one of these at the top of a build tree.
const BUILD_MARKS: [&str; 3] = ["CMakeCache.txt", "config.status", "meson-info"];
const MAKEFILES: [&str; 3] = ["Makefile", "makefile", "GNUmakefile"];
/// The most folders without a Makefile that may lie between two Makefiles of one build.
const MAX_MAKEFILE_GAP: usize = 2;

fn has_any(folder: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).exists())
}

/// Whether `folder` is the top of a project. A git submodule, whose `.git` is a file, is a part of the
/// project around it.
fn is_top_of_project(folder: &Path) -> bool {
    folder.join(".git").is_dir() || has_any(folder, &[".vali", config::file::FILE_NAME])
}

/// Whether `folder` is the home or the temporary folder, or lies above one. Its subfolders are not searched.
fn holds_unrelated_projects(folder: &Path) -> bool {
    let common = [std::env::home_dir(), Some(std::env::temp_dir()), Some("/".into())];
    common.into_iter().flatten().any(|common| common.starts_with(folder))
}

/// The top of the build tree that holds `folder`, in which a compiler ran. With plain Make, that is the
/// highest Makefile above it, across a few folders without one.
pub(crate) fn top_of(folder: &Path) -> PathBuf {
    let mut top = folder;
    let mut gap = 0;
    for ancestor in folder.ancestors().take_while(|ancestor| !holds_unrelated_projects(ancestor)) {
        if has_any(ancestor, &BUILD_MARKS) {
            return ancestor.into();
        }
        if gap <= MAX_MAKEFILE_GAP && (ancestor == folder || has_any(ancestor, &MAKEFILES)) {
            top = ancestor;
            gap = 0;
        } else {
            gap += 1;
        }
        if ancestor.join(".git").is_dir() {
            break;
        }
    }
    top.into()
}

/// Judges a file by its name and mode. Most files of a tree are sources and data, which need not be opened.
fn may_be_compiled(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    [".o", ".obj", ".os", ".a", ".so"].iter().any(|end| name.ends_with(end))
        || name.contains(".so.")
        || entry.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
}

/// The binaries with models below `tops`, sorted by path. Other projects that lie there are left out, and so
/// are other build trees unless `enters_builds`.
pub(crate) fn binaries_in(tops: &BTreeSet<PathBuf>, enters_builds: bool) -> Vec<Binary> {
    let mut paths = BTreeSet::new();
    for top in tops {
        let depth = if holds_unrelated_projects(top) { 1 } else { usize::MAX };
        // Everything inside a build tree belongs to it, even a project that CMake has fetched as a
        // dependency.
        let is_build_tree = has_any(top, &BUILD_MARKS) && !is_top_of_project(top);
        let is_foreign = |entry: &DirEntry| {
            let folder = entry.path();
            [".git", ".vali", "node_modules"].iter().any(|name| entry.file_name() == *name)
                || tops.contains(folder)
                || (!is_build_tree && is_top_of_project(folder))
                || (!is_build_tree && !enters_builds && has_any(folder, &BUILD_MARKS))
        };
        let is_wanted =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_type().is_dir() || !is_foreign(entry);
        let entries = WalkDir::new(top).max_depth(depth).into_iter().filter_entry(is_wanted);
        let entries = entries.filter_map(|entry| log_failure(entry, "a part of the build tree is skipped"));
        let files = entries.filter(|entry| entry.file_type().is_file() && may_be_compiled(entry));
        paths.extend(files.map(DirEntry::into_path));
    }
    paths.into_par_iter().filter_map(|path| Binary::with_models(&path)).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_build_tree_ends_at_its_systems_mark_or_its_highest_makefile() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name);
        for file in [
            "cmake/CMakeCache.txt",
            "cmake/src/deep/x",
            "make/Makefile",
            "make/src/Makefile",
            "make/a/b/c/d/Makefile",
        ] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), "").unwrap();
        }
        assert_eq!(top_of(&at("cmake/src/deep")), at("cmake"));
        assert_eq!(top_of(&at("make/src")), at("make"));
        assert_eq!(top_of(&at("make/a/b/c")), at("make"));
        assert_eq!(top_of(&at("make/a/b/c/d")), at("make/a/b/c/d"));
    }
}
