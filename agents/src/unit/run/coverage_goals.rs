//! The required elements of a function, and which of them a measured run covers.
//!
//! The driver and the finished tests are different programs, in which `vali-cc` numbers elements differently.
//! So a function's elements are held as [`Target`]s, under ids that are the same in every build.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use vali_elem::{Condition, Conditions, Criterion, Pcfg, View, criteria};
use vali_eval::{Coverage, ElementAt, Layouts, Names, with_waivers};
use vali_exec::{Executable, Suppressions, read_waivers};
use vali_model::{Program, Unit, UnitHash};

use crate::engine::execution::RunReader;
use crate::engine::goals::Goals;

/// The criteria that tests are always aimed at.
const LINES_AND_BRANCHES: [&Criterion; 2] = [criteria::LINES, criteria::BRANCHES];
/// The criteria that tests are aimed at besides, unless the user names others.
const DEFAULT_CRITERIA: [&Criterion; 8] = [
    criteria::ALL_NODES_S,
    criteria::ALL_NODES_R,
    criteria::ALL_EDGES_S,
    criteria::ALL_EVENTS_S_LOOP,
    criteria::ALL_EVENTS_R_LOOP,
    criteria::ALL_SYNC_EVENTS_LOOP,
    criteria::ALL_COLLECTIVES,
    criteria::ALL_OMP_CONSTRUCTS,
];

/// The criteria that unit tests are aimed at, and how their elements are counted.
#[derive(Clone)]
pub struct Aim {
    view: View,
    criteria: Vec<&'static Criterion>,
}

impl Aim {
    /// `chosen` are the criteria that the user named, if any.
    pub fn new(view: &View, chosen: &[&Criterion]) -> Aim {
        let others = if chosen.is_empty() { &DEFAULT_CRITERIA } else { chosen };
        let is_aimed_at =
            |criterion: &&Criterion| LINES_AND_BRANCHES.contains(criterion) || others.contains(criterion);
        // A test calls the function itself, on any rank, so neither callers nor ranks tell its sites apart.
        // The proofs are off, since they hold only for the calls that the program itself makes.
        let view = View { ranks: None, context: 0, roles: Vec::new(), proof_budget: 0, ..view.clone() };
        Aim { view, criteria: criteria::ALL.iter().filter(is_aimed_at).collect() }
    }
}

/// The models of the source that `vali-cc` has put into a measured test program. These are no language
/// models.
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

/// A required element of the function under test, at given iterations.
#[derive(Clone, Debug)]
pub struct Target {
    element: ElementAt,
    pub id: String,
    pub criterion: &'static Criterion,
    pub line: u32,
    /// A sentence that says that the element has never been exercised.
    pub uncovered_sentence: String,
    /// A sentence that says that it has been.
    pub covered_sentence: String,
    /// What must happen inside the function to reach it, in words.
    pub conditions: Option<String>,
}

impl Target {
    pub fn is_line_or_branch(&self) -> bool {
        LINES_AND_BRANCHES.contains(&self.criterion)
    }

    /// Whether it asks for an OpenMP construct to be run by a team of threads.
    pub fn is_thread_team(&self) -> bool {
        self.criterion == criteria::ALL_OMP_CONSTRUCTS
    }
}

/// The ids of the targets that a run or a test covers.
pub type Hits = BTreeSet<String>;

/// The targets that `coverage` has.
pub fn hits(targets: &[Target], coverage: &Coverage) -> Hits {
    targets.iter().filter(|target| coverage.has(&target.element)).map(|target| target.id.clone()).collect()
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Share {
    pub covered: usize,
    pub required: usize,
}

/// For each criterion's name, how many of `targets` are among `hits`.
pub fn shares(targets: &[Target], hits: &Hits) -> BTreeMap<&'static str, Share> {
    let mut shares = BTreeMap::<_, Share>::new();
    for target in targets {
        let share = shares.entry(target.criterion.name).or_default();
        share.required += 1;
        share.covered += usize::from(hits.contains(&target.id));
    }
    shares
}

/// The required elements of one measured test program.
pub struct CoverageGoals<'a> {
    pub pcfg: Pcfg<'a>,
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
        let pcfg = Pcfg::new(&models.program, aim.view.clone(), &HashSet::new())?;
        Ok(CoverageGoals { pcfg, layouts, aim, suppressions })
    }

    /// Leaves out the elements that the user has waived.
    pub fn with_waivers(self) -> Result<CoverageGoals<'a>> {
        let waivers = read_waivers(self.pcfg.program)?;
        Ok(CoverageGoals { pcfg: with_waivers(self.pcfg, waivers, &|path| std::fs::read(path).ok()), ..self })
    }

    pub fn reader(&self) -> RunReader<'_> {
        RunReader { layouts: &self.layouts, view: &self.pcfg.view, suppressions: self.suppressions }
    }

    /// Whether a function with probes starts in these lines of `file`.
    pub fn measures(&self, file: &Path, lines: &RangeInclusive<u32>) -> bool {
        let mut functions = self.pcfg.program.functions.iter();
        functions.any(|function| Path::new(&function.files[0]) == file && lines.contains(&function.line))
    }

    /// The goals of a search for `targets`, none of which is covered yet.
    pub fn for_search(&self, targets: &[Target]) -> Goals<'_> {
        Goals::new(&self.pcfg, &self.aim.criteria)
            .restricted_to(targets.iter().map(|target| target.element.0))
    }

    /// The required elements that lie wholly in these lines of `file`. For a message, both its send and its
    /// receive must be there.
    pub fn targets(&self, file: &Path, lines: &RangeInclusive<u32>) -> Vec<Target> {
        let names = Names::relative_to(self.pcfg.program, file.parent().unwrap_or(file));
        let file_name = names.path(&file.to_string_lossy());
        let conditions = Conditions::new(&self.pcfg);
        let goals = Goals::new(&self.pcfg, &self.aim.criteria);
        let mut targets = Vec::new();
        for &criterion in goals.criteria {
            for row in goals.rows(criterion) {
                let ends = names.ends(&row.element, row.last);
                let points: Vec<_> =
                    [ends.node, ends.def, ends.send, ends.recv, ends.used].into_iter().flatten().collect();
                let is_inside =
                    points.iter().all(|point| point.file == file_name && lines.contains(&point.line));
                let Some(first) = points.first().filter(|_| is_inside) else { continue };
                for iterations in row.uncovered() {
                    let sentence =
                        |is_covered| names.sentence(&row.element, iterations, is_covered, &|_| false);
                    // A test calls the function itself, so only the conditions after the last call matter.
                    let ways = conditions.of(&row.element, iterations);
                    let is_call = |condition: &Condition| matches!(condition, Condition::Call { .. });
                    let inside = ways.iter().flat_map(|way| way.conditions.rsplit(is_call).take(1).flatten());
                    targets.push(Target {
                        element: (row.element, iterations),
                        id: names.id(&row.element, iterations),
                        criterion,
                        line: first.line,
                        uncovered_sentence: sentence(false),
                        covered_sentence: sentence(true),
                        conditions: names.decidable_conditions(inside),
                    });
                }
            }
        }
        targets
    }
}
