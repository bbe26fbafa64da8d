//! Testing areas: the places where a pattern matches.

use serde::Serialize;
use vali_eval::FindingKind;
use vali_front::Parsed;

use crate::checks::Study;
use crate::condition::Condition;
use crate::construct::Construct;
use crate::facts::Observation;
use crate::file_outlines::{Site, Unit};
use crate::pattern::{Pattern, Severity};
use crate::pattern_set::PatternSet;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PatternMatch {
    pub pattern: String,
    pub bug: FindingKind,
    pub severity: Severity,
    /// As [`vali_front::Definition::name`].
    pub function: String,
    /// An absolute path.
    pub file: String,
    pub line: u32,
    /// Such as `MPI_Send` or `omp parallel for`.
    pub construct: String,
    /// The variable or expression concerned.
    pub subject: Option<String>,
    pub description: String,
    pub strategy: String,
    /// The document and its section; empty if the pattern names none.
    pub standard: String,
    /// The construct, where that is on another line, and the other party.
    pub related: Vec<Related>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Related {
    pub file: String,
    pub line: u32,
}

/// Those in the file and in the user's headers, by place. Call it inside [`vali_front::on_large_stack`].
pub fn areas(parsed: &Parsed, graph: &PatternSet) -> Vec<PatternMatch> {
    matches(&Study::new(&Unit::new(parsed)), graph)
}

pub(super) fn matches(study: &Study, graph: &PatternSet) -> Vec<PatternMatch> {
    let (unit, facts, mut all) = (study.unit, study.facts(), Vec::new());
    for (site, construct) in Construct::all(unit) {
        let holds = |condition: &Condition| condition.holds(unit, &facts, site);
        for pattern in graph.patterns().filter(|own| own.constructs.iter().any(|own| own.selects(construct)))
        {
            if !pattern.when.iter().all(holds) || pattern.unless.iter().any(holds) {
                continue;
            }
            let area = |seen| PatternMatch::new(unit, pattern, site, construct, seen);
            match pattern.when.iter().find_map(Condition::fact) {
                Some(fact) => {
                    all.extend(facts.of(site).iter().filter(|own| own.fact == fact).map(Some).map(area))
                }
                None => all.push(area(None)),
            }
        }
    }
    put_in_order(&mut all);
    all
}

/// By place, with each pattern once for a line and subject.
pub(super) fn put_in_order(areas: &mut Vec<PatternMatch>) {
    let key =
        |area: &PatternMatch| (area.file.clone(), area.line, area.pattern.clone(), area.subject.clone());
    areas.sort_by_cached_key(key);
    areas.dedup_by_key(|area| key(area));
}

impl PatternMatch {
    fn new(
        unit: &Unit,
        pattern: &Pattern,
        site: Site,
        construct: Construct,
        seen: Option<&Observation>,
    ) -> PatternMatch {
        let place = |site| {
            let (file, line) = unit.parsed.source.place(unit.offset(site));
            Related { file: file.into(), line }
        };
        let at = seen.map_or(site, |seen| seen.at);
        let mut related =
            Vec::from_iter([site].into_iter().chain(seen.and_then(|seen| seen.other)).map(place));
        related.retain(|own| *own != place(at));
        related.dedup();
        let Related { file, line } = place(at);
        PatternMatch {
            pattern: pattern.id.clone(),
            bug: pattern.bug,
            severity: pattern.severity,
            function: unit.outlines[at.function].definition.name.clone(),
            file,
            line,
            construct: construct.name(),
            subject: seen.and_then(|seen| seen.subject.clone()),
            description: pattern.description.clone(),
            strategy: pattern.strategy.clone(),
            standard: pattern.standard.as_ref().map(ToString::to_string).unwrap_or_default(),
            related,
        }
    }
}
