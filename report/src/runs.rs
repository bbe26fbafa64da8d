//! What each run adds: the elements that only it covers, the smallest set of runs, and who covered what.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;
use vali_elem::{Criterion, criteria};
use vali_eval::{Attribution, Covered, RunSet, Status, smallest};

use crate::text::count;
use crate::{RunSummary, Scope, printable};

const FORMAT: u32 = 1;
const MAX_ELEMENTS: usize = 10_000;
/// In text: of the elements, and of each one's runs.
const SHOWN: (usize, usize) = (40, 8);

#[derive(Serialize)]
pub struct Runs {
    format: u32,
    pub runs: Vec<Contribution>,
    /// Whether no smaller set than that of the runs with `smallest` keeps the coverage.
    pub proved: bool,
}

#[derive(Serialize)]
pub struct Contribution {
    #[serde(flatten)]
    pub run: RunSummary,
    /// An element of several criteria counts once.
    pub covers: u64,
    pub alone: u64,
    pub smallest: bool,
}

#[derive(Serialize)]
pub struct Covering {
    format: u32,
    elements: Vec<Credited>,
}

#[derive(Serialize)]
struct Credited {
    id: String,
    status: Status,
    reason: Option<String>,
    description: String,
    runs: Vec<RunSummary>,
}

fn or_all<'a>(chosen: &[&'a Criterion]) -> Vec<&'a Criterion> {
    if chosen.is_empty() { criteria::ALL.iter().collect() } else { chosen.to_vec() }
}

fn label(run: &RunSummary) -> String {
    printable(run.name.as_ref().unwrap_or(&run.id))
}

impl Runs {
    pub fn new(scope: &Scope, attribution: &Attribution, chosen: &[&Criterion]) -> Runs {
        let (mut seen, mut sizes) = (HashSet::<Covered>::new(), BTreeMap::<RunSet, u64>::new());
        for criterion in or_all(chosen) {
            scope.rows(criterion, |row| {
                for covered in
                    row.covered.iter().map(|rounds| (row.element, *rounds)).filter(|own| seen.insert(*own))
                {
                    *sizes.entry(attribution.set(&covered)).or_default() += 1;
                }
            });
        }
        let view = &scope.evidence.pcfg.view;
        let idle =
            |run| Contribution { run: RunSummary::of(run, view), covers: 0, alone: 0, smallest: false };
        let (mut runs, mut needs) = (Vec::from_iter(scope.evidence.runs.iter().map(idle)), Vec::new());
        for (set, size) in sizes {
            let mut need = Vec::from_iter(attribution.runs(set));
            need.reverse();
            for run in &need {
                runs[*run].covers += size;
                runs[*run].alone += if need.len() == 1 { size } else { 0 };
            }
            needs.push(need);
        }
        let found = smallest(needs);
        found.runs.iter().for_each(|run| runs[*run].smallest = true);
        Runs { format: FORMAT, runs, proved: found.is_proved }
    }

    pub fn verdict(&self) -> String {
        let kept = self.runs.iter().filter(|own| own.smallest).count();
        let rest = if self.proved {
            "no fewer do"
        } else {
            "none of them can be spared, but another set may be smaller"
        };
        let verb = if kept == 1 { "keeps" } else { "keep" };
        format!("{kept} of {} {verb} all the coverage; {rest}.", count(self.runs.len(), "run"))
    }

    pub fn text(&self) -> String {
        let width = self.runs.iter().map(|own| own.run.id.len()).max().unwrap_or(0);
        let line = |[mark, id, ranks, exit, covers, alone, name]: [&str; 7]| {
            format!("{mark:1} {id:width$} {ranks:>5} {exit:>4} {covers:>8} {alone:>8}  {name}")
                .trim_end()
                .to_owned()
                + "\n"
        };
        let row = |own: &Contribution| {
            line([
                if own.smallest { "*" } else { "" },
                &own.run.id,
                &own.run.ranks.to_string(),
                &own.run.exit.map_or("-".into(), |status| status.to_string()),
                &own.covers.to_string(),
                &own.alone.to_string(),
                &printable(own.run.name.as_deref().unwrap_or_default()),
            ])
        };
        line(["", "run", "ranks", "exit", "covers", "alone", "name"])
            + &String::from_iter(self.runs.iter().map(row))
            + &format!("\n* {}\n", self.verdict())
    }

    /// The names of the smallest set's runs, or their ids, one a line.
    pub fn smallest(&self) -> String {
        let lines = self.runs.iter().filter(|own| own.smallest).map(|own| label(&own.run) + "\n");
        BTreeSet::from_iter(lines).into_iter().collect()
    }
}

impl Covering {
    /// `wanted` is an element's id or `FILE:LINE`. Of a line, only `lines` is asked unless others are chosen.
    pub fn new(
        scope: &Scope,
        attribution: &Attribution,
        chosen: &[&Criterion],
        wanted: &str,
    ) -> Result<Covering> {
        let place = wanted.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse::<u32>().ok()?)));
        let place = place.map(|(file, line)| (scope.names.path(file.trim_start_matches("./")), line));
        let is_id = wanted.len() == 16 && wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_id || place.is_some(), "`{wanted}` is neither FILE:LINE nor an element's id");
        let asked = if place.is_some() && chosen.is_empty() {
            vec![criteria::named("lines")?]
        } else {
            or_all(chosen)
        };

        let (mut found, names) = (BTreeMap::new(), scope.names);
        for criterion in asked {
            scope.rows(criterion, |row| {
                let is_there = |(file, line): &(String, u32)| {
                    let ends = names.ends(&row.element, Default::default());
                    ends.points().any(|point| point.line == *line && Path::new(&point.file).ends_with(file))
                };
                if place.as_ref().is_none_or(is_there) {
                    // A row may have a million million pairs of iterations.
                    let all = row.covered.iter().copied().chain(row.uncovered().take(MAX_ELEMENTS));
                    let excused = row.all().take(MAX_ELEMENTS).filter(|own| !row.status(*own).counts());
                    let own = all
                        .chain(excused)
                        .filter(|rounds| !is_id || names.id(&row.element, *rounds) == wanted);
                    let room = (MAX_ELEMENTS + 1).saturating_sub(found.len());
                    found.extend(own.take(room).map(|rounds| {
                        ((row.element, rounds), (row.status(rounds), scope.reason(&row, rounds)))
                    }));
                }
            });
        }
        ensure!(
            !found.is_empty(),
            "there is no element {} {wanted} in this view",
            if is_id { "with the id" } else { "at" }
        );
        ensure!(
            found.len() <= MAX_ELEMENTS,
            "more than {MAX_ELEMENTS} elements are at {wanted}; lower -k or leave out -n"
        );

        let (mut found, is_shared) = (Vec::from_iter(found), scope.shared_sites());
        found.sort_by_key(|(_, (status, _))| *status);
        let credited = |((element, rounds), (status, reason)): (Covered, (Status, Option<String>))| {
            let runs = attribution.runs(attribution.set(&(element, rounds)));
            let mut runs = Vec::from_iter(
                runs.map(|run| RunSummary::of(&scope.evidence.runs[run], &scope.evidence.pcfg.view)),
            );
            runs.reverse();
            Credited {
                id: names.id(&element, rounds),
                status,
                reason,
                description: names.sentence(&element, rounds, status == Status::Covered, &is_shared),
                runs,
            }
        };
        Ok(Covering { format: FORMAT, elements: found.into_iter().map(credited).collect() })
    }

    pub fn text(&self) -> String {
        let more = |all: usize, shown: usize| {
            all.checked_sub(shown + 1).map(|more| format!("and {} more, in --format json", more + 1))
        };
        let element = |own: &Credited| {
            let runs = own.runs.iter().take(SHOWN.1).map(|run| match &run.name {
                Some(_) => format!("{} ({})", label(run), run.id),
                None => run.id.clone(),
            });
            let lines = runs.chain(more(own.runs.len(), SHOWN.1)).map(|run| format!("\n  {run}"));
            let excuse = own.reason.as_ref().map(|reason| format!(" [{}: {reason}]", own.status.name()));
            printable(&format!("{}{}", own.description, excuse.unwrap_or_default()))
                + if own.runs.is_empty() { "" } else { " in:" }
                + &String::from_iter(lines)
        };
        let all = self.elements.iter().take(SHOWN.0).map(element).chain(more(self.elements.len(), SHOWN.0));
        all.map(|text| text + "\n").collect()
    }
}
