//! The files that the user wants measured, as `VALI_INCLUDE`, `VALI_EXCLUDE` and `VALI_ISYSTEM` say.
//! `docs/building.md` explains the patterns.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::paths::canonical;

#[derive(Default)]
pub struct Selection {
    include: GlobSet,
    exclude: GlobSet,
    /// The system headers that are to be measured all the same.
    system: GlobSet,
}

/// Patterns are separated by `:`. A pattern that names a folder takes in everything below that folder. A
/// relative pattern may start in any folder, since a build changes its working folder as it goes.
fn patterns(list: &str) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in list.split(':').filter(|pattern| !pattern.is_empty()) {
        let form = match pattern.trim_start_matches("./").trim_end_matches('/') {
            // Files are known by their real paths. Those may hold any character, so they are escaped.
            _ if Path::new(pattern).exists() && pattern.starts_with(['/', '.']) => {
                globset::escape(canonical(pattern.as_ref()).to_string_lossy().trim_end_matches('/'))
            }
            trimmed if pattern.starts_with('/') => trimmed.to_owned(),
            trimmed => format!("**/{trimmed}"),
        };
        for glob in [format!("{form}/**"), form] {
            set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
        }
    }
    Ok(set.build()?)
}

impl Selection {
    pub fn from_environment() -> Result<Selection> {
        let named = |name: &str| {
            let list = std::env::var_os(name).unwrap_or_default();
            patterns(&list.to_string_lossy()).with_context(|| format!("{name} holds a bad pattern"))
        };
        Ok(Selection {
            include: named("VALI_INCLUDE")?,
            exclude: named("VALI_EXCLUDE")?,
            system: named("VALI_ISYSTEM")?,
        })
    }

    pub fn measures(&self, file: &Path) -> bool {
        (self.include.is_empty() || self.include.is_match(file)) && !self.exclude.is_match(file)
    }

    /// Whether a header that the compiler calls a system header is to be treated as one. The compiler also
    /// gives that name to whatever a system header includes, such as the user's headers in a precompiled
    /// header.
    pub fn is_foreign(&self, header: &Path, system_folders: &[PathBuf]) -> bool {
        system_folders.iter().any(|folder| header.starts_with(folder)) && !self.system.is_match(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_at_any_depth() {
        let selection = Selection {
            include: patterns("src:/abs/x.c").unwrap(),
            exclude: patterns("gen_*.c:third party/").unwrap(),
            ..Selection::default()
        };
        for (file, wanted) in [
            ("/p/src/a/b.c", true),
            ("/abs/x.c", true),
            ("/p/abs/x.c", false),
            ("/p/srcs/b.c", false),
            ("/p/src/gen_table.c", false),
            ("/p/src/third party/z.h", false),
        ] {
            assert_eq!(selection.measures(file.as_ref()), wanted, "{file}");
        }
    }
}
