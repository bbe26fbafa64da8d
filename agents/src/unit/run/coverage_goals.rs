//! Reads measured runs: which of a function's required elements they cover, and what they find.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use vali_elem::{Condition, Conditions, Criterion, Pcfg, View, criteria};
use vali_eval::{Choices, Coverage, Covered, Events, Finding, Layouts, Run, findings};
use vali_eval::{Names, with_waivers};
use vali_exec::{Executable, Suppressions, read_waivers};
use vali_model::{Program, Unit, UnitHash};

/// What tests are aimed at besides lines and branches, unless the user names criteria.
const AIMED: [&str; 8] = [
    "all-nodes-s",
    "all-nodes-r",
    "all-edges-s",
    "all-events-s-loop",
    "all-events-r-loop",
    "all-sync-events-loop",
    "all-collectives",
    "all-omp-constructs",
];
pub const CORE: [&str; 2] = ["lines", "branches"];

/// What the user aims at.
#[derive(Clone)]
pub struct Aim {
    view: View,
    criteria: Vec<&'static Criterion>,
}

impl Aim {
    pub fn new(view: &View, chosen: &[&Criterion]) -> Aim {
        let is_aimed = |own: &&Criterion| {
            CORE.contains(&own.name)
                || chosen.iter().any(|other| other.name == own.name)
                || chosen.is_empty() && AIMED.contains(&own.name)
        };
        // A test calls the function itself, on any rank, so neither callers nor ranks tell its sites apart.
        // Nor does anything hold that could be proved from the program's own calls.
        let view = View { ranks: None, context: 0, roles: Vec::new(), proof_budget: 0, ..view.clone() };
        Aim { view, criteria: criteria::ALL.iter().filter(is_aimed).collect() }
    }
}

/// The models in a measured program.
pub struct Models {
    units: Vec<(UnitHash, Unit)>,
    program: Program,
}

impl Models {
    pub fn of(executable: &Executable) -> Result<Models> {
        let units = executable.units()?;
        Ok(Models { program: Program::of(&units), units })
    }
}

#[derive(Clone, Debug)]
pub struct Target {
    element: Covered,
    pub id: String,
    pub criterion: &'static str,
    pub line: u32,
    /// Says that it has never been exercised.
    pub lack: String,
    /// Says that it has been.
    pub gain: String,
    /// What must happen inside the function to reach it.
    pub conditions: Option<String>,
}

/// The ids of targets.
pub type Hits = BTreeSet<String>;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Share {
    pub covered: usize,
    pub required: usize,
}

/// For each criterion, how many of `targets` are among `hits`.
pub fn shares(targets: &[Target], hits: &Hits) -> BTreeMap<&'static str, Share> {
    let mut all = BTreeMap::<_, Share>::new();
    for target in targets {
        let share = all.entry(target.criterion).or_default();
        share.required += 1;
        share.covered += usize::from(hits.contains(&target.id));
    }
    all
}

pub struct Measurement {
    coverage: Coverage,
    pub findings: Vec<Finding>,
    pub choices: Choices,
}

impl Measurement {
    pub fn hits(&self, targets: &[Target]) -> Hits {
        targets
            .iter()
            .filter(|target| self.coverage.has(&target.element))
            .map(|target| target.id.clone())
            .collect()
    }
}

pub struct CoverageGoals<'a> {
    pcfg: Pcfg<'a>,
    layouts: Layouts<'a>,
    aim: &'a Aim,
    suppressions: &'a Suppressions,
}

impl<'a> CoverageGoals<'a> {
    pub fn new(
        models: &'a Models,
        aim: &'a Aim,
        suppressions: &'a Suppressions,
    ) -> Result<CoverageGoals<'a>> {
        let layouts = Layouts::new(&models.program, models.units.iter().map(|(hash, unit)| (*hash, unit)));
        Ok(CoverageGoals {
            pcfg: Pcfg::new(&models.program, aim.view.clone(), &HashSet::new())?,
            layouts,
            aim,
            suppressions,
        })
    }

    /// What the user has waived is then no target.
    pub fn with_waivers(self) -> Result<CoverageGoals<'a>> {
        let waivers = read_waivers(self.pcfg.program)?;
        Ok(CoverageGoals { pcfg: with_waivers(self.pcfg, waivers, &|path| std::fs::read(path).ok()), ..self })
    }

    /// Whether a measured function starts in these lines of `file`.
    pub fn measures(&self, file: &Path, lines: &RangeInclusive<u32>) -> bool {
        self.program()
            .functions
            .iter()
            .any(|own| Path::new(&own.files[0]) == file && lines.contains(&own.line))
    }

    pub fn program(&self) -> &Program {
        self.pcfg.program
    }

    /// The required elements that have all their ends in these lines of `file`.
    pub fn targets(&self, file: &Path, lines: &RangeInclusive<u32>) -> Vec<Target> {
        let names = Names::relative_to(self.pcfg.program, file.parent().unwrap_or(file));
        let (own, mut targets) = (names.path(&file.to_string_lossy()), Vec::new());
        let conditions = Conditions::new(&self.pcfg);
        for criterion in &self.aim.criteria {
            Coverage::default().rows(&self.pcfg, criterion, |row| {
                let ends = names.ends(&row.element, row.last);
                let points = Vec::from_iter(
                    [ends.node, ends.def, ends.send, ends.recv, ends.used].into_iter().flatten(),
                );
                let is_inside = points.iter().all(|point| point.file == own && lines.contains(&point.line));
                let Some(first) = points.first().filter(|_| is_inside) else { return };
                for rounds in row.uncovered() {
                    let [lack, gain] = [false, true]
                        .map(|covered| names.sentence(&row.element, rounds, covered, &|_| false));
                    let (element, id) = ((row.element, rounds), names.id(&row.element, rounds));
                    // A test calls the function itself, so the way to it doesn't matter.
                    let ways = conditions.of(&row.element, rounds);
                    let is_call = |own: &Condition| matches!(own, Condition::Call { .. });
                    let inside = ways.iter().flat_map(|way| way.conditions.rsplit(is_call).take(1).flatten());
                    targets.push(Target {
                        element,
                        id,
                        criterion: criterion.name,
                        line: first.line,
                        lack,
                        gain,
                        conditions: names.choices(inside),
                    });
                }
            });
        }
        targets
    }

    pub fn read(&self, run: &Run) -> Measurement {
        let events =
            Vec::from_iter(run.jobs.iter().map(|job| Events::new(job, &self.layouts, &self.pcfg.view)));
        let mut findings = findings::all(run, &self.layouts, &events);
        findings.retain(|finding| self.suppressions.reason(finding).is_none());
        Measurement {
            coverage: Coverage::of_all(&self.pcfg, &events),
            findings,
            choices: events.first().map(Choices::new).unwrap_or_default(),
        }
    }
}
