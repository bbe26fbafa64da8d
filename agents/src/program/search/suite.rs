//! Chooses a small set of cases, checks that each repeats, and writes them.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use vali_eval::{Finding, FindingKind, Run, Schedule};
use vali_model::Rank;

use super::Request;
use super::critic::{Critic, Fault};
use crate::engine::execution::{Runner, Verdict};
use crate::engine::expected_output;
use crate::program::{Case, cases_in};

/// How many inputs are kept in two orders for the sake of the orders alone.
const ORDERED_INPUTS: usize = 3;
/// The first and last run of a case are this far apart, so that a printed clock is seen to vary.
const CLOCK_TICK: Duration = Duration::from_millis(1100);

/// How often a case is run again before it is kept. A program that is known to crash may be corrupting
/// memory on other inputs too, and passing only by luck.
pub fn repeats(critic: &Critic) -> usize {
    if critic.faults.iter().any(|fault| fault.finding.kind == FindingKind::Crash) { 4 } else { 2 }
}

/// The candidates worth a file, each with the reason. Those of `unstable` inputs are passed over, and
/// those that are `written` only count as covering.
pub fn choose(critic: &Critic, written: &HashSet<usize>, unstable: &HashSet<usize>) -> Vec<(usize, String)> {
    let (candidates, mut chosen) = (&critic.candidates, Vec::new());
    let is_sound = |index: usize| !critic.inputs[candidates[index].input].racy;
    let is_stable = |index: &usize| {
        let input = &candidates[*index].input;
        !unstable.contains(input) && !critic.confined_inputs.contains(input)
    };
    let exists = |index: &usize| candidates[*index].existing || written.contains(index);
    let mut covered: HashSet<usize> =
        (0..candidates.len()).filter(exists).flat_map(|index| &candidates[index].covered).copied().collect();

    // Inputs that take different paths, longest first, have the best chance to show a later fault.
    let mut orders =
        Vec::from_iter(critic.orders.iter().filter(|[first, _]| is_sound(*first) && is_stable(first)));
    orders.sort_by_key(|pair| {
        (!pair.iter().all(exists), std::cmp::Reverse(critic.inputs[candidates[pair[0]].input].weight))
    });
    let mut paths = HashSet::new();
    let signature = |pair: &[usize; 2]| {
        pair.iter().flat_map(|index| &candidates[*index].covered).collect::<std::collections::BTreeSet<_>>()
    };
    for index in
        orders.into_iter().filter(|pair| paths.insert(signature(pair))).take(ORDERED_INPUTS).flatten()
    {
        covered.extend(&candidates[*index].covered);
        chosen.push((
            *index,
            "One arrival order of messages that differ. Another case has the other order.".to_owned(),
        ));
    }
    loop {
        let gain = |index: usize| {
            candidates[index].covered.iter().filter(|element| !covered.contains(element)).count()
        };
        let best = (0..candidates.len())
            .rev()
            .filter(|index| is_stable(index) && gain(*index) > 0)
            .max_by_key(|index| (is_sound(*index), gain(*index)));
        let Some(best) = best else { break };
        covered.extend(&candidates[best].covered);
        chosen.push((best, "Covers elements that the cases before it don't.".into()));
    }
    chosen.retain(|(index, _)| !exists(index));
    chosen
}

#[derive(Default)]
pub struct Suite {
    pub cases: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    /// The recorded runs of the cases that pass.
    pub runs: Vec<Run>,
    pub warnings: Vec<String>,
}

pub struct TestEmitter<'a> {
    pub request: &'a Request<'a>,
    pub runner: &'a Runner<'a>,
    pub critic: &'a Critic,
    /// In seconds, for `vali test`.
    pub timeout: u64,
}

impl TestEmitter<'_> {
    pub fn write(&self, mut tick: impl FnMut()) -> Result<Suite> {
        let out = &self.request.out;
        fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
        let mut suite = Suite::default();
        for fault in &self.critic.faults {
            self.write_fault(fault, &mut suite)?;
            tick();
        }
        let (mut written, mut unstable) = (HashSet::new(), self.critic.crashing_inputs.clone());
        while let chosen @ [(index, purpose), ..] = &choose(self.critic, &written, &unstable)[..] {
            let (index, purpose) = (*index, purpose.clone());
            std::thread::sleep(CLOCK_TICK.saturating_sub(self.critic.candidates[index].made.elapsed()));
            self.expect(chosen);
            match self.write_passing(index, purpose, &mut suite)? {
                true => written.insert(index),
                false => unstable.insert(self.critic.candidates[index].input),
            };
            tick();
        }
        let dropped = unstable.len() - self.critic.crashing_inputs.len();
        suite.warnings.extend(
            (dropped > 0)
                .then(|| format!("{dropped} of the inputs passed once but not again, and were not kept")),
        );
        Ok(suite)
    }

    /// The runs that check these candidates may start, of those that are old enough.
    fn expect(&self, chosen: &[(usize, String)]) {
        let (sandbox, limits) = (&self.runner.sandbox, Runner::patient(Duration::from_secs(self.timeout)));
        let candidates = chosen.iter().map(|(index, _)| &self.critic.candidates[*index]);
        let due = candidates.filter(|candidate| candidate.made.elapsed() >= CLOCK_TICK);
        let runs = due.flat_map(|candidate| std::iter::repeat_n(candidate, repeats(self.critic)));
        sandbox.campaign.prefetch(|| {
            runs.map(|run| sandbox.order(&self.critic.inputs[run.input].as_read(), &run.schedule, limits))
        });
    }

    fn case(&self, input: usize, schedule: &Schedule, purpose: String) -> Case {
        let (program, folder) = (self.request.executable.path.clone(), self.request.folder.clone());
        let invocation = self.critic.inputs[input].as_read();
        Case {
            purpose,
            program,
            folder,
            invocation,
            schedule: schedule.clone(),
            other_schedule: None,
            exit: None,
            stdout: None,
            tolerates: None,
            timeout: self.timeout,
        }
    }

    fn known_kinds(&self) -> impl Iterator<Item = FindingKind> {
        self.critic.faults.iter().map(|fault| fault.finding.kind)
    }

    fn stem(&self) -> String {
        let program = self.request.executable.path.file_name().unwrap_or_default().to_string_lossy();
        self.request.name.as_deref().unwrap_or(&program).replace('/', "-")
    }

    fn record(
        &self,
        case: &Case,
        schedule: &Schedule,
        path: &std::path::Path,
    ) -> Result<crate::engine::execution::Execution> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        self.runner.run_with(
            &case.invocation,
            schedule,
            Runner::patient(Duration::from_secs(self.timeout)),
            Some((self.request.store, &name)),
        )
    }

    /// Returns false, and writes nothing, if the candidate doesn't pass every time.
    fn write_passing(&self, index: usize, purpose: String, suite: &mut Suite) -> Result<bool> {
        let candidate = &self.critic.candidates[index];
        let (mut case, mut behaviour) =
            (self.case(candidate.input, &candidate.schedule, purpose), candidate.behaviour.clone());
        let limits = Runner::patient(Duration::from_secs(self.timeout));
        for _ in 1..repeats(self.critic) {
            behaviour.add(&self.runner.run_with(&case.invocation, &case.schedule, limits, None)?);
            if !behaviour.always_passes() {
                return Ok(false);
            }
        }
        let recorded =
            self.record(&case, &case.schedule, &Case::free_path(&self.request.out, &self.stem()))?;
        behaviour.add(&recorded);
        if !behaviour.always_passes() {
            self.request.store.remove(&recorded.run.id);
            return Ok(false);
        }
        // Those have cases of their own. A data race may show in one run and not in the next.
        let races = self.known_kinds().filter(|kind| *kind == FindingKind::DataRace);
        case.tolerates = Some(recorded.findings.iter().map(|finding| finding.kind).chain(races).collect());
        suite.runs.push(recorded.run);
        let patterns = (0..).map(Rank).zip(&behaviour.patterns).filter(|(_, pattern)| !pattern.is_empty());
        case.stdout = (!self.critic.inputs[candidate.input].racy)
            .then(|| patterns.map(|(rank, pattern)| (rank, expected_output::abridged(pattern))).collect());
        case.exit = Some(0);
        suite.cases.push(case.write(&self.request.out, &self.stem())?);
        Ok(true)
    }

    /// The case of a finding fails for as long as the fault is there.
    fn write_fault(&self, fault: &Fault, suite: &mut Suite) -> Result<()> {
        let mut finding = fault.finding.clone();
        let purpose = format!("Fails while this {} is there: {}.", finding.kind, finding.message);
        let case = Case {
            other_schedule: fault.other_schedule.clone(),
            tolerates: Some(self.known_kinds().filter(|kind| *kind != finding.kind).collect()),
            ..self.case(fault.input, &fault.schedule, purpose)
        };
        let is_same = |path: &PathBuf| {
            Case::read(path).is_ok_and(|old| {
                old.exit.is_none()
                    && old.invocation == case.invocation
                    && old.tolerates.is_none_or(|kinds| !kinds.contains(&finding.kind))
                    && old.other_schedule.is_some() == case.other_schedule.is_some()
            })
        };
        let stem = format!("{}-{}", self.stem(), finding.kind);
        let existing = cases_in(&self.request.out)?.into_iter().find(is_same);
        let path = existing.clone().unwrap_or_else(|| Case::free_path(&self.request.out, &stem));
        for schedule in [&case.schedule].into_iter().chain(&case.other_schedule) {
            let recorded = self.record(&case, schedule, &path)?;
            if let Verdict::Confined(violation) = &recorded.verdict {
                suite.warnings.push(format!("a {} got no case, since its input {violation}", finding.kind));
                return Ok(());
            }
            if finding.kind != FindingKind::MessageRace
                && recorded.findings.iter().all(|own| own.kind != finding.kind)
            {
                suite.warnings.push(format!(
                    "the {} of {} does not happen every time",
                    finding.kind,
                    path.display()
                ));
            }
            finding.run = recorded.run.id;
        }
        if existing.is_none() {
            suite.cases.push(case.write(&self.request.out, &stem)?);
        }
        finding.case = Some(std::path::absolute(&path)?.to_string_lossy().into());
        self.request.store.add_finding(&finding)?;
        suite.findings.push(finding);
        Ok(())
    }
}
