//! What all variants share: a scratch folder, a choice of optimisation, and the linked program.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use vali_exec::{Campaign, Executable};
use vali_instrument::variants::ProgramBuild;
use vali_model::UnitHash;
use xxhash_rust::xxh3::Xxh3;

/// How the units that change are optimised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Optimisation {
    /// This compiles fastest. But some code links, or rounds as it should, only when it is optimised.
    Off,
    Original,
}

impl Optimisation {
    /// The options that go after a unit's own.
    pub fn options(self) -> &'static [&'static str] {
        match self {
            Optimisation::Off => &["-O0"],
            Optimisation::Original => &[],
        }
    }
}

/// A variant that is being built.
pub struct VariantFolder {
    scratch: TempDir,
    /// The object that takes the place of each unit that changes.
    pub replacements: BTreeMap<UnitHash, PathBuf>,
}

/// A variant that can be run. Its files are removed when it is dropped.
pub struct Variant {
    pub executable: Executable,
    _scratch: TempDir,
}

impl VariantFolder {
    /// A campaign that resumes finds its earlier trials by the path of their program. So the folder is named
    /// after `identity`, which tells this variant from the campaign's others.
    pub fn new(campaign: &Campaign, identity: impl Hash) -> Result<VariantFolder> {
        let mut hasher = Xxh3::new();
        identity.hash(&mut hasher);
        let scratch =
            campaign.scratch(Some(&format!("variant-{:016x}", hasher.digest()))).or_else(|error| {
                tracing::debug!("the trials of a variant can't be resumed: {error:#}");
                campaign.scratch(None)
            })?;
        Ok(VariantFolder { scratch, replacements: BTreeMap::new() })
    }

    pub fn object_of(&self, unit: UnitHash) -> PathBuf {
        self.scratch.path().join(format!("{:016x}.o", unit.0))
    }

    /// The object with the definitions that the changed units need.
    pub fn support_object(&self) -> PathBuf {
        self.scratch.path().join("support.o")
    }

    /// Links the replacements and the support object with the rest of the program.
    pub fn link(self, build: &ProgramBuild) -> Result<Variant> {
        let linked = build.link(&self.replacements, &self.support_object(), self.scratch.path())?;
        let executable = Executable::any(&linked.program)?;
        for library in &executable.libraries {
            let is_replaced = linked.libraries.contains_key(&vali_front::canonical(library));
            ensure!(
                !is_replaced,
                "the variant still loads {}, and not its own build of that",
                library.display()
            );
        }
        Ok(Variant { executable, _scratch: self.scratch })
    }
}

/// Fails after a signal. A compiler that the signal has ended must not be taken to have rejected its input.
pub fn check_not_interrupted() -> Result<()> {
    ensure!(vali_exec::interrupted().is_none(), "interrupted");
    Ok(())
}
