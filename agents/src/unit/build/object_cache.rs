//! Keeps the harness's compiled objects in vali's cache folder, from one run of vali to the next. Compiling them
//! takes seconds, and they are the same for every file that is tested with one compiler and set of flags.
//!
//! The cache only saves time. If it can't be read or written, the objects are compiled as if there were none.

use std::path::{Path, PathBuf};
use std::{fs, io};

use vali_front::Compiler;
use xxhash_rust::xxh3::Xxh3;

/// The place of one object in the cache.
pub struct CacheEntry {
    folder: PathBuf,
    name: String,
}

impl CacheEntry {
    /// The key is the preprocessed text rather than the source, so a new GoogleTest or MPI gives a new entry.
    pub fn new(cache: &Path, compiler: &Compiler, options: &[String], preprocessed: &[u8]) -> CacheEntry {
        let mut key = Xxh3::new();
        let identity = compiler.identity();
        for part in [&identity, preprocessed].into_iter().chain(options.iter().map(String::as_bytes)) {
            key.update(&part.len().to_le_bytes());
            key.update(part);
        }
        CacheEntry { folder: cache.join("harness"), name: format!("{:032x}.o", key.digest128()) }
    }

    /// Copies the cached object to `object`, and returns whether there was one.
    pub fn restore(&self, object: &Path) -> bool {
        let copied = fs::copy(self.folder.join(&self.name), object);
        tracing::debug!("looking for the harness's object {} in the cache: {copied:?}", self.name);
        copied.is_ok()
    }

    /// Adds `object` to the cache. It arrives by a rename, so another vali never reads a part of it.
    pub fn store(&self, object: &Path) {
        let store = || -> io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let partial = tempfile::NamedTempFile::new_in(&self.folder)?;
            fs::copy(object, partial.path())?;
            partial.as_file().sync_all()?;
            partial.persist(self.folder.join(&self.name))?;
            Ok(())
        };
        if let Err(error) = store() {
            tracing::debug!("cannot cache the harness's object in {}: {error}", self.folder.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use vali_front::Language;

    use super::*;

    #[test]
    fn an_object_is_found_again_only_under_the_same_compiler_flags_and_text() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |compiler: &str, option: &str, text: &str| {
            let compiler = Compiler::named(Language::Cxx, compiler.as_ref());
            CacheEntry::new(folder.path(), &compiler, &[option.into()], text.as_bytes())
        };
        let [compiled, restored] = ["compiled.o", "restored.o"].map(|name| folder.path().join(name));
        fs::write(&compiled, "object").unwrap();
        entry("c++", "-fopenmp", "int x;").store(&compiled);

        assert!(!entry("other-c++", "-fopenmp", "int x;").restore(&restored));
        assert!(!entry("c++", "-std=c++20", "int x;").restore(&restored));
        assert!(!entry("c++", "-fopenmp", "int y;").restore(&restored));
        assert!(entry("c++", "-fopenmp", "int x;").restore(&restored));
        assert_eq!(fs::read_to_string(&restored).unwrap(), "object");
        assert_eq!(fs::read_dir(folder.path().join("harness")).unwrap().count(), 1);
    }
}
