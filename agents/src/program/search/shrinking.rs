//! Takes an input back towards the user's invocation, in every setting that its purpose does not need.

use anyhow::Result;
use vali_eval::Schedule;
use vali_exec::{Invocation, JobSpec, Limits};

use super::inputs::{Edit, Field, InputSpace, Source};
use crate::engine::races::Behaviour;
use crate::program::behaviour::ProgramBehaviour;
use crate::program::runner::{Execution, Runner};

/// How many single changes of one input are tried.
const MAX_UNDOS: usize = 24;

pub struct Shrinker<'a> {
    pub runner: &'a Runner<'a>,
    pub space: &'a InputSpace,
    /// The user's invocation.
    pub reference: &'a Invocation,
    /// The values that make up the process grid.
    pub grid: &'a [Field],
    pub limits: Limits,
    /// The removals of those options of the user's that make no difference to what the program prints.
    pub inert_options: Vec<Edit>,
}

impl Shrinker<'_> {
    fn job(&self, invocation: &Invocation, schedule: &Schedule) -> JobSpec {
        let limits = Limits { polling_waits: !schedule.is_empty(), ..self.limits };
        self.runner.trials.job_spec(invocation, schedule, limits)
    }

    /// Fills in [`Shrinker::inert_options`]. `behaviour` is that of the user's invocation.
    pub fn find_inert_options(&mut self, behaviour: &ProgramBehaviour) -> Result<()> {
        let settings = self.space.settings(self.reference, &[]);
        let options = settings
            .iter()
            .filter(|setting| setting.key.source == Source::Arguments && !setting.key.is_positional());
        let removals: Vec<Edit> = options.rev().take(MAX_UNDOS).map(|option| option.removed()).collect();
        let job =
            |removal: &Edit| self.job(&self.space.apply(self.reference, [removal]), &Schedule::default());
        self.runner.trials.campaign.prefetch(|| removals.iter().map(job));
        let mut inert = Vec::new();
        for removal in &removals {
            let execution = self.runner.perform(&job(removal), None)?;
            if execution.has_passed() && behaviour.contrast(&ProgramBehaviour::of(&execution)).is_none() {
                inert.push(removal.clone());
            }
        }
        self.inert_options = inert;
        Ok(())
    }

    /// How `invocation` differs from the user's, apart from the options that it has dropped as inert.
    pub fn changes(&self, invocation: &Invocation) -> Vec<Edit> {
        let mut edits = self.space.differences(self.reference, invocation);
        edits.retain(|edit| !self.inert_options.contains(edit));
        // The grid changes with the rank count in most inputs, and so says the least about any one of them.
        edits.sort_by_key(|edit| self.grid.iter().any(|(key, _)| edit.key() == Some(key)));
        edits
    }

    /// The simplifications to try, each a list of edits. A schedule is for one rank count.
    fn undos(&self, invocation: &Invocation, schedule: &Schedule) -> Vec<Vec<Edit>> {
        let mut edits = self.space.differences(invocation, self.reference);
        edits.retain(|edit| {
            let restores_inert = matches!(edit, Edit::Set { key, .. } if self.inert_options.iter().any(|inert| inert.key() == Some(key)));
            !restores_inert && (schedule.is_empty() || !matches!(edit, Edit::Ranks(_)))
        });
        // Going back to more ranks or threads would make a case slower, and no simpler.
        edits.retain(|edit| match edit {
            Edit::Ranks(ranks) => *ranks < invocation.ranks,
            Edit::Threads(threads) => Some(*threads) < invocation.threads,
            _ => true,
        });
        let mut undos: Vec<Vec<Edit>> = edits.into_iter().take(MAX_UNDOS).map(|edit| vec![edit]).collect();
        undos.extend(self.inert_options.iter().map(|removal| vec![removal.clone()]));
        // A lone change is what the input is there for.
        if undos.len() == 1 && self.inert_options.is_empty() {
            undos.clear();
        }
        undos.retain(|undo| {
            let simpler = self.space.apply(invocation, undo);
            simpler != *invocation && self.space.allows(&simpler)
        });
        undos
    }

    /// The jobs that [`Shrinker::shrink`] starts with, so that they can be prefetched.
    pub fn first_jobs(&self, invocation: &Invocation, schedule: &Schedule) -> Vec<JobSpec> {
        let undos = self.undos(invocation, schedule);
        undos.iter().map(|undo| self.job(&self.space.apply(invocation, undo), schedule)).collect()
    }

    /// A simpler input whose run `still_serves`, with that run, if there is one. `later_jobs` are prefetched
    /// behind this input's own.
    pub fn shrink(
        &self,
        invocation: &Invocation,
        schedule: &Schedule,
        later_jobs: Vec<JobSpec>,
        mut still_serves: impl FnMut(&Execution) -> bool,
    ) -> Result<Option<(Invocation, Execution)>> {
        let campaign = &self.runner.trials.campaign;
        campaign.prefetch(|| self.first_jobs(invocation, schedule).into_iter().chain(later_jobs));
        let mut attempt = |undos: &[Vec<Edit>]| -> Result<Option<(Invocation, Execution)>> {
            let simpler = self.space.apply(invocation, undos.iter().flatten());
            let execution = self.runner.perform(&self.job(&simpler, schedule), None)?;
            Ok(still_serves(&execution).then_some((simpler, execution)))
        };
        // The undos are tried one by one, which can be done side by side. Those that work mostly work together too.
        let mut harmless = Vec::new();
        let mut best = None;
        for undo in self.undos(invocation, schedule) {
            if let Some(simpler) = attempt(std::slice::from_ref(&undo))? {
                best.get_or_insert(simpler);
                harmless.push(undo);
            }
        }
        if harmless.len() < 2 {
            return Ok(best);
        }
        if let Some(simplest) = attempt(&harmless)? {
            return Ok(Some(simplest));
        }
        let mut applied = vec![harmless.remove(0)];
        for undo in harmless {
            applied.push(undo);
            match attempt(&applied)? {
                Some(simpler) => best = Some(simpler),
                None => drop(applied.pop()),
            }
        }
        Ok(best)
    }
}
