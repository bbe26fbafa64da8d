//! One page that needs nothing else. Its data are JSON, and the script in `page/` draws them.
//!
//! Only the index is read when the page opens. Each file's source and elements, its graphs, the sync
//! edges and each timeline are a block of their own, read when it is first shown. `page/types.ts`
//! describes them all.

mod blocks;
mod elements;
mod excuses;
mod graphs;
mod source;
mod timelines;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;
use vali_elem::{Criterion, criteria};
use vali_eval::Attribution;
use vali_model::{FileId, FunctionId, Place, Table};

use crate::runs::Runs;
use crate::{Report, Scope, kinds, text};
use elements::Elements;

const FORMAT: u32 = 1;

/// A generated test.
#[derive(Serialize)]
pub struct Test {
    path: String,
    /// That of its runs.
    name: String,
    purpose: String,
    text: String,
}

impl Test {
    pub fn new(path: &Path, purpose: String, contents: &[u8]) -> Test {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Test { path: path.to_string_lossy().into(), name, purpose, text: source::lines(contents).join("\n") }
    }
}

/// The page's files, each known by its position.
struct Files {
    /// Each one's name in reports, and its path, in order.
    all: Vec<(String, String)>,
    measured: Table<FileId, usize>,
}

impl Files {
    /// Those with measured code, and those in which only a finding or a note lies.
    fn new(scope: &Scope, report: &Report) -> Files {
        let names = scope.names;
        let sites = scope.evidence.findings.iter().flat_map(|own| &own.finding.sites).map(|site| &site.file);
        let others = sites.chain(report.not_measured.iter().map(|note| &note.file));
        let others = others.map(|name| (name.clone(), names.base().join(name).to_string_lossy().into()));
        let measured = names.program.files.iter().map(|path| (names.path(path), path.clone()));
        let all = BTreeMap::from_iter(others.chain(measured)).into_iter().collect();
        let files = Files { all, measured: Table::default() };
        Files {
            measured: names.program.files.iter().map(|path| files.position(&names.path(path))).collect(),
            ..files
        }
    }

    fn at(&self, scope: &Scope, function: FunctionId, place: Place) -> usize {
        self.measured[scope.names.program.file_of(function, place)]
    }

    fn position(&self, name: &str) -> usize {
        self.all.partition_point(|(own, _)| own.as_str() < name)
    }
}

/// `read` gives a source file's contents, if it is there.
pub fn page(
    scope: &Scope,
    report: &Report,
    chosen: &[&Criterion],
    tests: &[Test],
    read: &(dyn Fn(&str) -> Option<Vec<u8>> + Sync),
) -> Result<String> {
    let (evidence, program) = (scope.evidence, scope.names.program);
    let (files, attribution) =
        (Files::new(scope, report), Attribution::new(evidence.pcfg, evidence.runs, evidence.jobs));
    let (elements, (runs, timelines)) = rayon::join(
        || Elements::new(scope, &files, &attribution),
        || (Runs::new(scope, &attribution, &[]), timelines::all(scope, &files, report)),
    );
    let graphs = graphs::by_file(scope, &files, &attribution);

    let file_blocks = files.all.par_iter().enumerate().map(|(position, (name, path))| {
        let lines = read(path).map(|contents| source::lines(&contents));
        let numbers = 1..=lines.as_ref().map_or(0, Vec::len) as u32;
        let changed =
            Vec::from_iter(numbers.filter(|line| scope.changes.is_some_and(|own| own.has(name, *line))));
        let file = blocks::File { lines, changed, rows: elements.of_file(position) };
        Ok(blocks::data(&format!("file-{position}"), &file)?
            + &blocks::data(&format!("graphs-{position}"), &graphs[position])?)
    });
    let timeline_blocks =
        timelines.par_iter().map(|(run, own)| blocks::data(&format!("timeline-{run}"), own));
    let mut data = file_blocks.chain(timeline_blocks).collect::<Result<String>>()?;
    data += &blocks::data("edges", &elements.sync_edges())?;
    data += &blocks::data("traffic", &timelines::traffic(scope))?;

    let file = |(position, (name, path)): (usize, &(String, String))| json!({ "name": name, "edited": program.edited.contains(path), "tallies": elements.tallies(position), "excused": elements.excused(position) });
    let criterion = |(position, own): (usize, &Criterion)| json!({ "name": own.name, "byIteration": own.by_iteration, "unlisted": elements.unlisted[position] });
    let next = report.next.iter().zip(&report.next_ends);
    let index = json!({
        "format": FORMAT,
        "project": scope.names.base().file_name().unwrap_or_default().to_string_lossy(),
        "heading": text::heading(report),
        "report": report,
        "chosen": chosen.first().map(|criterion| criterion.name),
        "criteria": Vec::from_iter(criteria::ALL.iter().enumerate().map(criterion)),
        "files": Vec::from_iter(files.all.iter().enumerate().map(file)),
        "next": Vec::from_iter(next.map(|(text, ends)| json!({ "text": text, "ends": elements::stops(ends, ["at", ""], &files) }))),
        "excuses": elements.excuses.all,
        "reasons": elements.excuses.reasons,
        "runs": runs.runs,
        "smallest": runs.verdict(),
        "sets": Vec::from_iter(attribution.sets.iter().map(|(rest, run)| (rest.0, run))),
        "timelines": Vec::from_iter(timelines.keys()),
        "tests": tests,
        "kinds": BTreeMap::from_iter(report.findings.iter().map(|own| (own.finding.kind, kinds::explained(own.finding.kind)))),
    });
    Ok(blocks::document(&(blocks::data("index", &index)? + &data)))
}
