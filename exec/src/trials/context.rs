//! What all trials of one program in one working folder share: their [mirrors](crate::confinement::mirror),
//! their scratch folder and their confinement.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::confinement::enforcement::Mechanism;
use crate::confinement::mirror::Mirror;
use crate::confinement::mirror_plan::MirrorPlan;
use crate::confinement::options::Confinement;
use crate::programs::needs::ProgramNeeds;
use crate::store::campaign_folder::CampaignFolder;
use crate::store::layout::Store;
use crate::system::files::log_failure;
use crate::system::locks::locked;

pub(crate) struct TrialContext {
    pub program: PathBuf,
    /// The words that go before the program.
    pub prefix: Vec<OsString>,
    pub needs: ProgramNeeds,
    pub mirror_plan: MirrorPlan,
    /// A hash of the program, the paths that it is given, and the environment variables that it may read. It
    /// is a part of each trial's hash.
    pub hash: u128,
    /// The folder that holds the trials' files and the mirrors. Every host that runs a rank sees it.
    pub scratch: TempDir,
    /// The mirrors that no trial is using, each with the folder that holds it.
    pub idle_mirrors: Mutex<Vec<(TempDir, Mirror)>>,
    pub confinement: Confinement,
    /// What confines the ranks. It is `None` under `--unconfined`, and if ranks may run on other hosts, each
    /// of which chooses its own mechanism.
    pub mechanism: Option<Mechanism>,
    pub campaign_folder: Option<Arc<CampaignFolder>>,
    /// It is set once nobody waits for these trials any more, which stops those that are running.
    pub is_abandoned: AtomicBool,
    /// The store's list of what was built beside the program has been brought up to date.
    pub has_updated_inventory: AtomicBool,
}

impl TrialContext {
    /// A store in the scratch folder.
    pub fn scratch_store(&self, name: &str) -> Store {
        Store { path: self.scratch.path().join(name) }
    }

    /// A mirror that shows nothing of earlier trials, with the folder that holds it.
    pub fn take_mirror(&self) -> io::Result<(TempDir, Mirror)> {
        let idle = locked(&self.idle_mirrors).pop();
        if let Some((folder, mut mirror)) = idle
            && log_failure(mirror.restore(&self.mirror_plan), "a mirror can't be restored, and is made anew")
                .is_some()
        {
            return Ok((folder, mirror));
        }
        let folder = tempfile::tempdir_in(self.scratch.path().canonicalize()?)?;
        let may_watch = self.mechanism.is_some() && self.confinement.writable.is_empty();
        let mirror = Mirror::new(folder.path(), &self.mirror_plan, may_watch)?;
        Ok((folder, mirror))
    }
}
