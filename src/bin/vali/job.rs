//! One recorded run of the user's command, which keeps its own output.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use vali_eval::{Ending, FindingKind, Layouts};
use vali_exec::{JobInput, Launch, Limits, NodeStore, Recordings, Setting, Store, Suppressions};
use vali_report::{findings_of, text};

use crate::output;
use crate::user_command::{Prepared, UserCommand};

pub struct Job<'a> {
    pub command: &'a [OsString],
    /// Absent for a command that starts its own jobs.
    pub ranks: Option<u32>,
    pub setting: Setting,
    pub name: Option<String>,
    pub stdin: Option<File>,
    pub timeout: Option<Duration>,
    pub check_buffers: bool,
    /// Where ranks record on their own nodes, until the job has ended.
    pub node_dir: Option<PathBuf>,
    /// The job whose MPI choices it is to make.
    pub repeats: Option<&'a vali_eval::Job>,
}

impl Job<'_> {
    /// Says what was recorded and found, and returns the exit status.
    pub fn record(mut self, store: &Store, suppressions: &Suppressions) -> Result<u8> {
        let here = std::env::current_dir().context("cannot find the working folder")?;
        let folder = self
            .setting
            .folder
            .as_ref()
            .map(PathBuf::from)
            .filter(|_| self.repeats.is_some())
            .unwrap_or_else(|| here.clone());
        let enter = |folder: &Path| {
            std::env::set_current_dir(folder).with_context(|| format!("cannot enter {}", folder.display()))
        };
        enter(&folder)?;
        let command = UserCommand {
            command: self.command,
            ranks: self.ranks,
            launcher: self.setting.launcher.as_deref(),
        };
        let Prepared { mut words, launcher, is_python } = command.prepare(&folder)?;
        enter(&here)?;
        let shown = self.command.iter().map(|word| word.to_string_lossy().into()).collect();
        let (mut recording, begun) =
            store.begin_anyway(self.name.clone(), shown, self.ranks, self.setting.clone());
        begun.unwrap_or_else(|error| output::warn(&[format!("{error:#}; the program runs all the same")]));
        let (job, mut on_nodes) = (launcher.as_ref().zip(self.ranks), None);
        let mut run = || {
            let nodes = self
                .node_dir
                .as_deref()
                .zip(job)
                .map(|(folder, job)| NodeStore::new(folder, job, &recording));
            let nodes = nodes.transpose()?;
            let has_input = self.ranks.is_some() || self.stdin.is_some();
            let input = has_input.then(|| JobInput::new(self.stdin.take(), launcher.as_ref()));
            let mut input = input.transpose().context("cannot pass on the program's input")?;
            words.splice(0..0, nodes.iter().flat_map(NodeStore::prefix));
            words.splice(0..0, input.iter().flat_map(JobInput::prefix));
            let mut launch = Launch::new(&words, job, self.setting.threads, &recording)?;
            nodes.iter().for_each(|nodes| nodes.attach(&mut launch.command));
            launch.limits = Limits { time: self.timeout, stall: Some(Limits::STALL), ..Limits::default() };
            if let Some(input) = &mut input {
                input.attach(&mut launch.command);
            }
            if folder != here {
                launch.command.current_dir(&folder).env("PWD", &folder);
            }
            if self.check_buffers {
                launch.check_buffers();
            }
            self.repeats.iter().try_for_each(|job| launch.repeat(job))?;
            let (ending, _) = launch.run()?;
            if let Some(nodes) = nodes {
                output::warn(&Vec::from_iter(nodes.gather().err().map(|error| format!("{error:#}"))));
                on_nodes = Some(nodes.path);
            }
            anyhow::Ok((ending, input))
        };
        let (ending, input) = match run() {
            Ok(ended) => ended,
            Err(error) => {
                recording.discard();
                return Err(error);
            }
        };
        if let Some(Err(error)) = input.map(|input| input.keep_in(&recording)) {
            output::warn(&[format!("the program's input is not kept for a replay: {error}")]);
        }
        let unfinished = recording.finish(ending).err().map(|error| format!("{error:#}"));

        let mut warnings = Vec::from_iter(unfinished);
        let runs = recording.read(&mut warnings);
        // One warning has named the cause. The report lists what follows from it.
        let is_partial = recording.has_warned();
        warnings.retain(|_| !is_partial);
        if ending == Ending::TimedOut {
            vali::say(format!(
                "vali: stopped after {} seconds",
                self.timeout.unwrap_or_default().as_secs_f64()
            ));
        }
        let reported: u32 = runs.iter().map(vali_eval::Run::ranks_reported).sum();
        if let Some(path) = on_nodes.filter(|_| Some(reported) < self.ranks) {
            warnings.push(format!(
                "traces may be left on the nodes; copy each node's {} here, and add it with `vali merge`",
                path.display()
            ));
        }
        // Python records from its start, even if it then loads no measured library.
        let is_empty =
            runs.iter().flat_map(vali_eval::Run::traces).all(|trace| is_python && trace.units.is_empty());
        if is_empty && is_partial {
            output::warn(&warnings);
            vali::say("vali: nothing could be recorded");
            return Ok(ending.status());
        }
        if is_empty && warnings.is_empty() {
            recording.discard();
            let nothing = "nothing was recorded: no program built with vali-cc ran, or it must be rebuilt since vali's cache was deleted";
            if ending.status() == 0 {
                bail!(nothing);
            }
            output::warn(&[self
                .ranks
                .map_or(nothing.into(), |ranks| format!("only 0 of {ranks} ranks reported"))]);
            return Ok(ending.status());
        }
        warnings.extend(runs.iter().filter(|_| !is_partial).flat_map(vali_report::run_warnings));
        warnings.dedup();
        output::warn(&warnings);
        let recorded = match &runs[..] {
            [only] => format!("run {} ({})", only.id, text::count(only.ranks_reported() as usize, "rank")),
            all => format!("{} as run {}", text::count(all.len(), "job"), recording.id),
        };
        let recordings = Recordings::with_units(store, runs, Vec::new());
        if let Some(error) = recordings.note_builds(store).err().filter(|_| !is_partial) {
            output::warn(&[format!("{error:#}; a copy of the store will lack the files that no test links")]);
        }
        self.say_results(&recordings, suppressions);
        let part = if is_partial { "part of " } else { "" };
        vali::say(format!("vali: recorded {part}{recorded}; see `vali report`"));
        Ok(ending.status())
    }

    fn say_results(&self, recordings: &Recordings, suppressions: &Suppressions) {
        let program = recordings.program();
        let layouts = Layouts::new(&program, recordings.units.iter().map(|(hash, unit)| (*hash, unit)));
        let mut found = findings_of(&recordings.runs, &layouts, &[]);
        let replayed = recordings.runs.first().and_then(vali_eval::Run::job);
        if let Some((recorded, replayed)) = self.repeats.zip(replayed) {
            let is_forced_in_vain = recordings.runs.iter().any(vali_eval::findings::is_impossible_schedule);
            let vain = || is_forced_in_vain.then(|| "a message that the run took does not come".to_owned());
            vali::say(match vali_eval::divergence(recorded, replayed, &layouts).or_else(vain) {
                Some(difference) => format!(
                    "vali: the program diverged from the run: {}",
                    vali_report::printable(&difference)
                ),
                None => "vali: the program made the same MPI choices again".into(),
            });
        }
        found.retain(|finding| finding.kind != FindingKind::Timeout || !finding.sites.is_empty());
        let reported = output::names(&program).findings(found, |finding| suppressions.reason(finding));
        reported
            .iter()
            .filter(|finding| finding.reason.is_none())
            .for_each(|finding| vali::say(finding.diagnostic()));
    }
}
