//! One recorded run of the user's command, which keeps its own output.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use vali_eval::{Ending, FindingKind, Layouts};
use vali_exec::{
    Executable, JobInput, Launch, Launcher, Limits, NodeStore, Recordings, Setting, Store, Suppressions,
};
use vali_report::{findings_of, text};

use crate::output;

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
        let mut words = self.command.to_vec();
        words[0] = Executable::locate(&words[0])?.into();
        // The program sees its name as it was typed, unless the launcher could not find it so.
        if which::which(&self.command[0]).is_ok() {
            words[0].clone_from(&self.command[0]);
        }
        let python = self.python(&folder)?;
        let hosted = python.as_ref().map(|(_, executable)| executable);
        let launcher = self.ranks.map(|ranks| self.launcher(ranks, hosted)).transpose()?;
        if let Some((position, executable)) = &python {
            words.splice(*position..*position, executable.prefix());
        }
        if self.ranks.is_none() {
            self.restore_runtimes(&folder)?;
        }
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
        let is_empty = runs
            .iter()
            .flat_map(vali_eval::Run::traces)
            .all(|trace| python.is_some() && trace.units.is_empty());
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

    /// The program may follow a wrapper such as `env` or `valgrind`.
    fn measured_program(&self) -> Result<Executable> {
        let later_word = || self.command[1..].iter().find_map(|word| Executable::open(word).ok());
        Executable::open(&self.command[0]).or_else(|error| later_word().ok_or(error))
    }

    /// The Python that the command starts as its ranks, if it does, and the position of its word.
    fn python(&self, folder: &Path) -> Result<Option<(usize, Executable)>> {
        // Without a launcher, Python is a script that may start jobs of any MPI.
        let launcher = self.command.iter().position(Launcher::is_named_by);
        let Some(first) = self.ranks.map(|_| 0).or(launcher.map(|position| position + 1)) else {
            return Ok(None);
        };
        let words =
            self.command.iter().enumerate().skip(first).filter(|(_, word)| !Path::new(word).ends_with("env"));
        let mut programs = words.filter_map(|(position, word)| {
            Some((position, Executable::locate(word).ok().filter(|path| which::which(path).is_ok())?))
        });
        let Some((position, path)) = programs.next() else { return Ok(None) };
        Ok(Executable::python(&path, folder)?.map(|python| (position, python)))
    }

    /// Puts back the runtime of the programs that a command may start, if the cache has been deleted.
    fn restore_runtimes(&self, folder: &Path) -> Result<()> {
        for path in self.command.iter().filter_map(|word| Executable::locate(word).ok()) {
            vali_exec::restore_runtime_of(&path)?;
        }
        if vali_instrument::is_cache_empty() { vali_exec::restore_runtimes(folder) } else { Ok(()) }
    }

    /// The program may also be started by a script.
    fn launcher(&self, ranks: u32, python: Option<&Executable>) -> Result<Launcher> {
        let executable = python.cloned().map_or_else(|| self.measured_program(), Ok);
        match (executable, self.setting.launcher.as_deref().map(Launcher::named).transpose()?) {
            (Ok(executable), Some(named)) => Ok(named.suited_to(&executable)),
            (Ok(executable), None) => Launcher::find(&executable, ranks),
            (Err(_), Some(named)) if is_script(&self.command[0]) => Ok(named),
            (Err(error), None) if is_script(&self.command[0]) => {
                bail!("{error}, or name a --launcher for the script")
            }
            (Err(error), _) => Err(error),
        }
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

fn is_script(name: &OsString) -> bool {
    let mut start = [0; 2];
    Executable::locate(name)
        .is_ok_and(|path| File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok())
        && &start == b"#!"
}
