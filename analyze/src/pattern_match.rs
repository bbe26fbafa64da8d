//! Matches the patterns against a file's constructs and the facts that the checks found. This is the
//! analyzer's last stage. Users know a match as a testing area.

use serde::Serialize;
use vali_eval::FindingKind;
use vali_front::Parsed;

use crate::check_context::CheckContext;
use crate::checks;
use crate::condition::Condition;
use crate::construct::Construct;
use crate::facts::Observation;
use crate::file_outlines::{FileOutlines, StepRef};
use crate::pattern::{Pattern, Severity};
use crate::pattern_set::PatternSet;

/// A place where a pattern matches, with what the pattern says about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PatternMatch {
    /// The pattern's id.
    pub pattern: String,
    pub bug: FindingKind,
    pub severity: Severity,
    /// The function that holds `line`, as [`vali_front::Definition::name`] spells it.
    pub function: String,
    /// An absolute path, unless the match is part of an [`Analysis`](crate::Analysis).
    pub file: String,
    pub line: u32,
    /// Such as `MPI_Send` or `omp parallel for`.
    pub construct: String,
    /// The variable or expression concerned.
    pub subject: Option<String>,
    pub description: String,
    pub strategy: String,
    /// The standard and its section. It is empty if the pattern names none.
    pub standard: String,
    /// The other lines involved: that of the construct, and that of a second step, such as the other
    /// access of a race.
    pub related: Vec<Related>,
}

/// A line that is involved in a match.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Related {
    pub file: String,
    pub line: u32,
}

/// The matches in a file and in the user's headers that it includes, in the order of their places.
/// Call it inside [`vali_front::on_large_stack`].
pub fn find_matches(parsed: &Parsed, patterns: &PatternSet) -> Vec<PatternMatch> {
    for definition in &parsed.functions {
        if let Err(reason) = &definition.body {
            tracing::debug!("{} is not analyzed: {reason:#}", definition.name);
        }
    }
    match_patterns(&CheckContext::new(&FileOutlines::new(parsed)), patterns)
}

/// Runs the checks, and tries every pattern on every construct.
pub(super) fn match_patterns(context: &CheckContext, patterns: &PatternSet) -> Vec<PatternMatch> {
    let file = context.file;
    let facts = checks::find_facts(context);
    let mut matches = Vec::new();
    for (site, construct) in Construct::all(file) {
        let holds = |condition: &Condition| condition.holds(file, &facts, site);
        for pattern in patterns.patterns() {
            let applies = pattern.constructs.iter().any(|selector| selector.selects(construct));
            if !applies || !pattern.when.iter().all(holds) || pattern.unless.iter().any(holds) {
                continue;
            }
            let Some(fact) = pattern.when.iter().find_map(Condition::fact) else {
                matches.push(PatternMatch::new(file, pattern, site, construct, None));
                continue;
            };
            // One construct may show a fact several times, as a loop with two racing variables does.
            for observation in facts.of(site).iter().filter(|observation| observation.fact == fact) {
                matches.push(PatternMatch::new(file, pattern, site, construct, Some(observation)));
            }
        }
    }
    sort_and_dedup(&mut matches);
    matches
}

/// Sorts matches by place, and keeps one of each pattern for a line and subject.
pub(super) fn sort_and_dedup(matches: &mut Vec<PatternMatch>) {
    let key =
        |found: &PatternMatch| (found.file.clone(), found.line, found.pattern.clone(), found.subject.clone());
    matches.sort_by_cached_key(key);
    matches.dedup_by_key(|found| key(found));
}

impl PatternMatch {
    /// A match for the construct at `site`. It points where the observation does, or else at the construct.
    fn new(
        file: &FileOutlines,
        pattern: &Pattern,
        site: StepRef,
        construct: Construct,
        observation: Option<&Observation>,
    ) -> PatternMatch {
        let line_of = |site| {
            let (path, line) = file.parsed.source.place(file.offset(site));
            Related { file: path.into(), line }
        };
        let shown_site = observation.map_or(site, |observation| observation.at);
        let shown = line_of(shown_site);
        let other = observation.and_then(|observation| observation.other);
        let mut related: Vec<Related> =
            [site].into_iter().chain(other).map(line_of).filter(|line| *line != shown).collect();
        related.dedup();
        PatternMatch {
            pattern: pattern.id.clone(),
            bug: pattern.bug,
            severity: pattern.severity,
            function: file.outlines[shown_site.function].definition.name.clone(),
            file: shown.file,
            line: shown.line,
            construct: construct.name(),
            subject: observation.and_then(|observation| observation.subject.clone()),
            description: pattern.description.clone(),
            strategy: pattern.strategy.clone(),
            standard: pattern.standard.as_ref().map(ToString::to_string).unwrap_or_default(),
            related,
        }
    }
}
