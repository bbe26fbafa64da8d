//! Runs one program again and again, each time confined to a mirror of the working folder.

use std::fs;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use vali_eval::{Ending, Run, Schedule};
use vali_runtime_shim::format::store;
use xxhash_rust::xxh3::Xxh3;

use crate::campaign::CAMPAIGNS;
use crate::confinement::enforcement;
use crate::store::{MANIFEST, Manifest};
use crate::trial::{self, Finished, JobSpec, Note, Site};
use crate::workspace::Workspace;
use crate::{
    Campaign, Executable, Launcher, Limits, Recordings, Store, Violation, recordings, scratch_folder,
    summaries,
};

/// What a program is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Invocation {
    pub ranks: u32,
    pub threads: Option<u32>,
    pub arguments: Vec<String>,
    pub stdin: Vec<u8>,
}

pub struct Trial {
    pub run: Run,
    pub ending: Ending,
    /// Each rank's standard output.
    pub outputs: Vec<Vec<u8>>,
    /// Text in the output that belongs to this trial or machine: the program's path, the folder, the host.
    pub volatile_strings: Vec<String>,
    /// The standard error of all ranks, and the launcher's messages.
    pub messages: String,
    pub elapsed: Duration,
    pub peak_memory: u64,
    /// What the confinement refused it. Such a trial says nothing about the program, and is in no store.
    pub violation: Option<Violation>,
    /// How many bytes of its standard input the program read.
    pub input_read: usize,
}

pub struct Sandbox {
    pub campaign: Campaign,
    /// Tells its trials from those of the campaign's other sandboxes, where they may be alike.
    pub label: String,
    pub launcher: Launcher,
    /// More variables for each job.
    pub environment: Vec<(&'static str, String)>,
    /// The most bytes that one rank can allocate.
    pub data_limit: Option<u64>,
    /// Jobs have no network, and can write only to their scratch folder.
    pub is_jailed: bool,
    site: Arc<Site>,
}

impl Sandbox {
    /// The trials belong to `campaign`, and run in a mirror of `folder`. `skip` holds none of their inputs.
    pub fn within(
        campaign: &Campaign,
        executable: &Executable,
        launcher: Launcher,
        folder: &Path,
        invocation: &Invocation,
        skip: &Path,
    ) -> Result<Sandbox> {
        let input = String::from_utf8_lossy(&invocation.stdin);
        let words = invocation.arguments.iter().map(String::as_str).chain(input.split_whitespace());
        let stores = campaign.home.iter().map(|home| &home.store);
        let own = stores.flat_map(|path| {
            [CAMPAIGNS, summaries::FOLDER, store::RUNS, store::MODELS].map(|name| path.join(name))
        });
        let confinement = campaign.confinement.clone();
        let linked = own.chain([skip.into()]).chain(confinement.writable.iter().cloned());
        let workspace = Workspace::survey(folder, words, &Vec::from_iter(linked))?;
        let is_confined_here = !confinement.is_off && !launcher.is_remote();
        let mechanism = is_confined_here.then(enforcement::available).transpose()?;
        let Executable { path: program, libraries, .. } = executable;
        let mut hasher = Xxh3::new();
        (program, libraries, &workspace.folder, &workspace.named).hash(&mut hasher);
        executable.variables_named().hash(&mut hasher);
        // A program that the campaign builds is built again when it resumes.
        if campaign.holds(program) {
            hasher.update(&fs::read(program).with_context(|| format!("cannot read {}", program.display()))?);
        }
        if let Some(journal) = &campaign.slots.journal {
            let files = libraries.iter().chain([program]).chain(&workspace.inputs).map(AsRef::as_ref);
            // With no list of inputs, its trials are not used again.
            let _ = journal.depend_on(files.filter(|path| !campaign.holds(path)));
        }
        let site = Site {
            program: program.clone(),
            prefix: executable.prefix(),
            workspace,
            hash: hasher.digest128(),
            scratch: if launcher.is_remote() { campaign.scratch(None) } else { scratch_folder() }?,
            idle_mirrors: Default::default(),
            confinement,
            mechanism,
            home: campaign.home.clone(),
            is_abandoned: false.into(),
            has_noted_builds: false.into(),
        };
        Ok(Sandbox {
            campaign: campaign.clone(),
            label: String::new(),
            launcher: launcher.suited_to(executable),
            environment: Vec::new(),
            data_limit: None,
            is_jailed: false,
            site: site.into(),
        })
    }

    /// For [`Campaign::expect`] and [`Sandbox::perform`].
    pub fn order(&self, invocation: &Invocation, schedule: &Schedule, limits: Limits) -> JobSpec {
        JobSpec {
            site: Arc::clone(&self.site),
            invocation: invocation.clone(),
            schedule: schedule.clone(),
            limits,
            label: self.label.clone(),
            launcher: self.launcher.clone(),
            environment: self.environment.clone(),
            data_limit: self.data_limit,
            is_jailed: self.is_jailed,
            test_time: None,
        }
    }

    /// With `record`, the run is kept in that store under that name.
    pub fn run(
        &self,
        invocation: &Invocation,
        schedule: &Schedule,
        limits: Limits,
        record: Option<(&Store, &str)>,
    ) -> Result<Trial> {
        self.perform(&self.order(invocation, schedule, limits), record)
    }

    /// Like [`Sandbox::run`]. A trial that was interrupted is not kept, since it runs again on resuming.
    pub fn perform(&self, order: &JobSpec, record: Option<(&Store, &str)>) -> Result<Trial> {
        let finished = self.campaign.obtain(order)?;
        let unkept = self.site.store("unkept");
        let record = record.filter(|_| !finished.is_cut_short() && finished.note.violation.is_none());
        let (store, name) = record.map_or((&unkept, None), |(store, name)| (store, Some(name)));
        let folder = store.runs().join(&finished.note.run);
        // One from before an interruption is there already.
        if !folder.exists() {
            publish(&finished, store, name)
                .with_context(|| format!("cannot write to the store {}", store.path.display()))?;
        }
        let Note { run: id, ending, volatile_strings, messages, elapsed, peak_memory, violation, input_read } =
            finished.note;
        let mut run = recordings::read_folder(&folder, &mut Vec::new()).pop().unwrap_or_default();
        run.findings.clear();
        if name.is_some() && !self.site.has_noted_builds.swap(true, Relaxed) {
            let mut recordings = Recordings::with_units(store, vec![run], Vec::new());
            // A report looks through the build tree again, so it misses the note only on another machine.
            let _ = recordings.note_builds(store);
            run = recordings.runs.remove(0);
        }
        unkept.remove(&id);
        let input_read = input_read.unwrap_or(order.invocation.stdin.len());
        let outputs = finished.outputs;
        Ok(Trial {
            run,
            ending,
            outputs,
            volatile_strings,
            messages,
            elapsed,
            peak_memory,
            violation,
            input_read,
        })
    }
}

/// A reader finds the whole run or none of it. Runs are in the order of this call, whenever they ran.
fn publish(finished: &Finished, store: &Store, name: Option<&str>) -> Result<()> {
    let staged = store.path.join(CAMPAIGNS).join(&finished.note.run);
    let write = || {
        [&staged, &store.runs()].into_iter().try_for_each(fs::create_dir_all)?;
        finished.files.iter().try_for_each(|(name, bytes)| fs::write(staged.join(name), bytes))?;
        let mut manifest = Manifest::read(&staged)?.with_context(|| format!("a run has no {MANIFEST}"))?;
        manifest.name = name.map(String::from);
        manifest.started = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        manifest.write(&staged)?;
        if name.is_some() {
            trial::copy_models(&finished.models, &store.path.join(store::MODELS))?;
        }
        Ok(fs::rename(&staged, store.runs().join(&finished.note.run))?)
    };
    write().inspect_err(|_| _ = fs::remove_dir_all(&staged))
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.campaign.slots.abandon(&self.site);
    }
}
