//! Finds the folder in which `vali-cc` keeps what it builds once and links into many programs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

/// `$VALI_CACHE`, else the user's cache folder, else a folder of the user's under the temporary folder.
/// It is created if need be.
pub fn folder() -> Result<PathBuf> {
    let named = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(folder) = named("VALI_CACHE") {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        return Ok(std::path::absolute(folder)?);
    }
    let usual = named("XDG_CACHE_HOME")
        .or(named("HOME").map(|home| home.join(".cache")))
        .map(|base| base.join("vali"));
    if let Some(folder) = usual.filter(|folder| folder.is_absolute() && fs::create_dir_all(folder).is_ok()) {
        return Ok(folder);
    }
    let user = fs::metadata("/proc/self")?.uid();
    let folder = std::env::temp_dir().join(format!("vali-cache-{user}"));
    fs::create_dir_all(&folder)?;
    ensure!(
        fs::symlink_metadata(&folder)?.uid() == user,
        "{} is another user's; set VALI_CACHE",
        folder.display()
    );
    Ok(folder)
}
