//! Runs delivered unit tests on the mutants of the functions that they test.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde::Serialize;
use vali_front::{Definition, Parsed};

use super::build::compiler::{BuildCache, Variant};
use super::build::harness::Main;
use super::critic::has_passed;
use super::emit::naming;
use super::emit::suite::{DeliveredProgram, Suite};
use super::replay::listed_in;
use super::request::is_named;
use super::run::jobs::{Job, Jobs, Rules};
use vali_mutate::{Mutant, equivalence, mutants};

/// A test that takes this long, and ten times what it took on the original, is taken to hang.
const SHORTEST_WAIT: Duration = Duration::from_millis(1_000);

pub struct Campaign<'a> {
    pub suite: &'a Suite,
    /// Empty for those that the tests were written for.
    pub functions: &'a [String],
    pub only_held_out: bool,
    pub rules: &'a Rules,
    pub progress: &'a (dyn Fn(&str) + Sync),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Killed,
    Survived,
    /// Its object code is the original's.
    Equivalent,
    /// It doesn't compile.
    Stillborn,
}

#[derive(Serialize)]
pub struct Judged {
    #[serde(flatten)]
    pub mutant: Mutant,
    pub fate: Fate,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub killed_by: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Score {
    pub mutants: Vec<Judged>,
    /// The tests that fail on the original, and so were left out.
    pub failing: Vec<String>,
}

impl Score {
    pub fn count(&self, fate: Fate) -> usize {
        self.mutants.iter().filter(|own| own.fate == fate).count()
    }
}

/// Tests that pass together on the original, in one job.
struct Batch {
    ranks: u32,
    tests: Vec<String>,
    timeout: Duration,
}

struct Bench<'a> {
    program: &'a DeliveredProgram,
    jobs: Jobs<'a>,
}

impl Bench<'_> {
    /// The test at which the job failed, and how long it took.
    fn run(&self, batch: &Batch, mutant: usize) -> Result<(Option<String>, Duration)> {
        let arguments = vec![format!("--gtest_filter={}", batch.tests.join(":")), "--gtest_fail_fast".into()];
        let (timeout, steps) = (Some(batch.timeout), batch.tests.len() as u32 + 2);
        let trial = self.jobs.run(Job {
            ranks: batch.ranks,
            arguments,
            timeout,
            steps,
            mutant,
            is_foreign: self.program.has_model_code,
            ..Job::default()
        })?;
        if let Some(violation) = trial.violation.as_ref().filter(|_| mutant == 0) {
            bail!("a test of {} {}", self.program.name, violation.with_remedy());
        }
        let report = String::from_utf8_lossy(&trial.outputs[0]).into_owned();
        let last = report
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("[ RUN      ] "))
            .unwrap_or(&batch.tests[0]);
        let has_passed = has_passed(&trial) && report.contains("[  PASSED  ]");
        Ok(((!has_passed).then(|| last.into()), trial.elapsed))
    }

    /// One for each suite and rank count. Tests that only pass apart get one each.
    fn batches(
        &self,
        listed: Vec<(String, Vec<u32>)>,
        patience: Duration,
        failing: &mut Vec<String>,
    ) -> Result<Vec<Batch>> {
        let mut groups = BTreeMap::<(String, u32), Vec<String>>::new();
        for (test, counts) in listed {
            counts.into_iter().for_each(|ranks| {
                groups
                    .entry((test.split('.').next().unwrap_or_default().into(), ranks))
                    .or_default()
                    .push(test.clone())
            });
        }
        let (mut pending, mut batches) = (
            Vec::from_iter(groups.into_iter().rev().map(|((_, ranks), tests)| Batch {
                ranks,
                tests,
                timeout: patience,
            })),
            Vec::new(),
        );
        while let Some(batch) = pending.pop() {
            match self.run(&batch, 0)? {
                (None, time) => batches
                    .push(Batch { timeout: SHORTEST_WAIT + 10 * time / batch.tests.len() as u32, ..batch }),
                (Some(test), _) if batch.tests.len() == 1 => {
                    failing.push(format!("{}.{test}", self.program.name))
                }
                _ => pending.extend(
                    batch.tests.iter().rev().map(|test| Batch { tests: vec![test.clone()], ..batch }),
                ),
            }
        }
        // Most faults need a second rank to show.
        batches.sort_by_key(|batch| batch.ranks == 1);
        Ok(batches)
    }
}

/// Runs one program's tests on the mutants that are still alive.
fn attack(
    campaign: &Campaign,
    build_cache: &BuildCache,
    program: &DeliveredProgram,
    score: &mut Score,
    first: usize,
) -> Result<()> {
    let (link_inputs, path) = (campaign.suite.link_inputs(program), campaign.suite.file(&program.name));
    let alive = Vec::from_iter(
        (first..score.mutants.len()).filter(|index| score.mutants[*index].fate != Fate::Killed),
    );
    let mutants = Vec::from_iter(alive.iter().map(|index| score.mutants[*index].mutant.clone()));
    (campaign.progress)(&format!("building {}", program.name));
    build_cache.check_harness(&link_inputs)?;
    let built = build_cache.build(
        &link_inputs,
        &std::path::absolute(&path)?,
        Main::Tests,
        Variant::Mutated(&mutants),
    )?;
    let built = built
        .map_err(|error| anyhow!("{} doesn't build: {}", path.display(), error.summary_with_location()))?;
    let bench = Bench { program, jobs: Jobs::new(&built.path, &campaign.suite.folder, campaign.rules)? };
    let batches = bench.batches(listed_in(&path)?, campaign.rules.timeout, &mut score.failing)?;
    let killer = |&(number, _): &(usize, usize)| {
        let own = format!("{}.", naming::suite_name(&mutants[number - 1].function));
        let (near, far) = batches.iter().partition::<Vec<_>, _>(|batch| batch.tests[0].starts_with(&own));
        let tried = near.into_iter().chain(far).filter(|_| !built.stillborn.contains(&number));
        tried.map(|batch| Ok(bench.run(batch, number)?.0)).find_map(Result::transpose).transpose()
    };
    campaign.rules.campaign.each(&Vec::from_iter((1..).zip(alive)), killer, |&(number, index), test| {
        (campaign.progress)(&format!("{}: mutant {number} of {}", program.name, mutants.len()));
        let judged = &mut score.mutants[index];
        judged.fate = match test {
            Some(_) => Fate::Killed,
            None if built.stillborn.contains(&number) => Fate::Stillborn,
            None => Fate::Survived,
        };
        judged.killed_by = test.map(|test| format!("{}.{test}", program.name));
        Ok(())
    })
}

pub fn campaign(campaign: &Campaign) -> Result<Score> {
    let (suite, mut by_subject) = (campaign.suite, BTreeMap::<_, Vec<&DeliveredProgram>>::new());
    suite.present().for_each(|program| {
        by_subject.entry(suite.link_inputs(program).subject.file).or_default().push(program)
    });
    let build_cache = BuildCache::new(Some(&suite.harness()), &campaign.rules.campaign)?;
    vali_front::on_large_stack(|| {
        let read = |programs: &Vec<&DeliveredProgram>| {
            let mut link_inputs = suite.link_inputs(programs[0]);
            link_inputs.subject.options.retain(|option| !option[0].starts_with("-Dmain="));
            anyhow::Ok((link_inputs.compilation(&link_inputs.subject).parse()?, link_inputs))
        };
        let subjects = by_subject.values().map(read).collect::<Result<Vec<_>>>()?;
        let is_defined = |name: &&String| {
            subjects
                .iter()
                .flat_map(|(parsed, _)| Parsed::functions_in_file(parsed))
                .any(|own| is_named(&own.name, name))
        };
        if let Some(name) = campaign.functions.iter().find(|name| !is_defined(name)) {
            bail!("no function `{name}` is defined in the files that {} tests", suite.folder.display());
        }
        let mut score = Score::default();
        for ((parsed, link_inputs), programs) in subjects.iter().zip(by_subject.values()) {
            let is_wanted = |own: &&Definition| match campaign.functions {
                [] => programs.iter().any(|program| program.functions.contains(&own.key)),
                names => names.iter().any(|name| is_named(&own.name, name)),
            };
            let all = parsed.functions_in_file().filter(is_wanted).flat_map(|function| {
                mutants(parsed, function).into_iter().map(move |mutant| (function, mutant))
            });
            let (functions, all): (Vec<_>, Vec<_>) =
                all.filter(|(_, mutant)| mutant.is_held_out || !campaign.only_held_out).unzip();
            let first = score.mutants.len();
            score.mutants.extend(all.into_iter().map(|mutant| Judged {
                mutant,
                fate: Fate::Survived,
                killed_by: None,
            }));
            for program in programs.iter().filter(|_| !functions.is_empty()) {
                attack(campaign, &build_cache, program, &mut score, first)?;
            }
            (campaign.progress)("comparing the survivors' object code");
            let survivors =
                (first..).zip(functions).filter(|(index, _)| score.mutants[*index].fate == Fate::Survived);
            let survivors = Vec::from_iter(
                survivors.map(|(index, own)| (index, own, score.mutants[index].mutant.clone())),
            );
            campaign.rules.campaign.each(
                &survivors,
                |(_, function, mutant)| {
                    let mut part = link_inputs.subject.clone();
                    part.options.push(vec!["-O2".into()]);
                    let compile = |text: &[u8]| {
                        Ok(build_cache
                            .object_from_text(link_inputs, &part, text)?
                            .ok()
                            .and_then(|path| std::fs::read(path).ok()))
                    };
                    equivalence::is_equivalent(parsed, function, mutant, &compile)
                },
                |(index, ..), is_equivalent| {
                    if is_equivalent {
                        score.mutants[*index].fate = Fate::Equivalent;
                    }
                    Ok(())
                },
            )?;
        }
        Ok(score)
    })
}
