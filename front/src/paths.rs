//! Helpers for the paths of source files.

use std::path::{Component, Path, PathBuf};

/// One absolute name for a file, however it was reached. It need not exist, as one that `#line` names may not.
pub fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        absolute.components().filter(|part| *part != Component::CurDir).collect()
    })
}

/// Whether the path's extension is one of these.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension == *known))
}
