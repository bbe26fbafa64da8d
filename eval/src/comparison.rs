//! How a store stands against an earlier one, which may be of another commit in another checkout.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{Hash, Hasher};

use serde::{Serialize, Serializer};
use vali_elem::{Criterion, Element, Rounds, criteria};
use vali_model::{Function, FunctionId, Table};
use xxhash_rust::xxh3::Xxh3;

use crate::{FindingKind, Names, Reported, Row, Scope, Status, Tally};

/// How many lost elements are put in words.
const DESCRIBED: usize = 100;

/// An element's id, and the outlines of its functions.
type Key = (String, Vec<u64>);
type FindingKey = (FindingKind, BTreeSet<String>);

/// What a comparison needs of the earlier store.
pub struct Baseline {
    criteria: Vec<(Tally, HashMap<Key, BTreeSet<Rounds>>)>,
    /// For each criterion, how many elements it covered in each file that is still here unchanged.
    covered_by_file: Vec<BTreeMap<String, u64>>,
    findings: Vec<(FindingKey, Reported)>,
    outlines: HashSet<u64>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    #[serde(serialize_with = "by_name")]
    pub criteria: Vec<(&'static str, Compared)>,
    /// The first of the elements that are no longer covered, in words.
    pub lost: Vec<String>,
    pub new_findings: Vec<Reported>,
    pub gone_findings: Vec<Reported>,
}

#[derive(Debug, Serialize)]
pub struct Compared {
    pub before: Tally,
    /// Covered now, and not then. That includes all that is covered in new and rewritten functions.
    pub gained: u64,
    /// Covered then, and now uncovered or no longer built.
    pub lost: u64,
}

/// Writes a list of criteria as an object whose keys are their names, in the same order.
pub fn by_name<S: Serializer>(
    criteria: &[(&'static str, impl Serialize)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(criteria.iter().map(|(name, counts)| (name, counts)))
}

/// Ids are positions within functions, so they name the same elements only while the outline stays.
fn outline(function: &Function) -> u64 {
    let mut hasher = Xxh3::new();
    for node in function.nodes.iter() {
        let own = node.lines.iter().filter(|place| place.file == 0);
        Vec::from_iter(own.map(|place| place.line.wrapping_sub(function.line))).hash(&mut hasher);
    }
    function.edges.iter().for_each(|edge| (edge.from, edge.to).hash(&mut hasher));
    function.defs.iter().for_each(|def| (def.node, def.variable).hash(&mut hasher));
    function.uses.iter().for_each(|used| (used.node, used.variable).hash(&mut hasher));
    hasher.finish()
}

struct Keys<'a> {
    names: &'a Names<'a>,
    outlines: Table<FunctionId, u64>,
}

impl<'a> Keys<'a> {
    fn new(names: &'a Names<'a>) -> Self {
        Keys { names, outlines: names.program.functions.iter().map(outline).collect() }
    }

    fn element(&self, element: &Element) -> Key {
        let outlines = self.names.functions_of(element).into_iter().map(|id| self.outlines[id]);
        (self.names.id(element, Rounds::default()), outlines.collect())
    }

    /// A finding is known by its kind and its functions, so that it survives edits around it.
    fn findings(&self, scope: &Scope) -> Vec<(FindingKey, Reported)> {
        let files = HashMap::<String, _>::from_iter(
            self.names.program.files.entries().map(|(id, path)| (self.names.path(path), id)),
        );
        let keyed = |reported: &Reported| {
            let place = |site: &crate::FindingSite| {
                let function =
                    files.get(&site.file).and_then(|file| self.names.function_above(*file, site.line));
                function
                    .map_or(site.file.rsplit('/').next().unwrap_or_default(), |id| self.names.key(id))
                    .to_owned()
            };
            ((reported.finding.kind, reported.finding.sites.iter().map(place).collect()), reported.clone())
        };
        scope.evidence.findings.iter().map(keyed).collect()
    }
}

/// The unsuppressed ones of `all` that are left once each of `others` has taken one with its key.
fn without(all: &[(FindingKey, Reported)], others: &[(FindingKey, Reported)]) -> Vec<Reported> {
    let mut left = Vec::from_iter(all);
    for (key, other) in others {
        let same = left.iter().enumerate().filter(|(_, (own, _))| own == key);
        let closest = same.min_by_key(|(_, (_, own))| own.finding.identity() != other.finding.identity());
        if let Some((index, _)) = closest {
            left.remove(index);
        }
    }
    left.into_iter().map(|(_, finding)| finding.clone()).filter(|finding| finding.reason.is_none()).collect()
}

impl Baseline {
    /// `unchanged_files` gives today's path for each of its files that has not changed.
    pub fn of(scope: &Scope, unchanged_files: &BTreeMap<String, String>) -> Baseline {
        let keys = Keys::new(scope.names);
        let file_of = |element: &Element| {
            let function = &scope.names.program.functions[*scope.names.functions_of(element).first()?];
            unchanged_files.get(&function.files[0])
        };
        let criterion = |criterion| {
            let (mut tally, mut covered) = (Tally::default(), HashMap::new());
            let mut by_file = BTreeMap::new();
            scope.rows(criterion, |row| {
                tally.add(&row);
                if row.covered.is_empty() {
                    return;
                }
                if let Some(file) = file_of(&row.element) {
                    *by_file.entry(file.clone()).or_default() += row.covered.len() as u64;
                }
                covered.insert(keys.element(&row.element), row.covered);
            });
            ((tally, covered), by_file)
        };
        let (criteria, covered_by_file) = criteria::ALL.iter().map(criterion).unzip();
        Baseline {
            criteria,
            covered_by_file,
            findings: keys.findings(scope),
            outlines: keys.outlines.iter().copied().collect(),
        }
    }

    /// The lost elements that it describes are those of `chosen`, or of any criterion if that is empty.
    pub fn compare(&self, scope: &Scope, chosen: &[&Criterion]) -> Comparison {
        let (keys, is_shared, nothing) = (Keys::new(scope.names), scope.shared_sites(), BTreeSet::new());
        let (mut all, mut lost, mut described) = (Vec::new(), Vec::new(), HashSet::new());
        let program = scope.names.program;
        let built = HashSet::<&String>::from_iter(
            program.files.iter().chain(program.skipped.iter().map(|part| &part.file)),
        );
        let earlier = self.criteria.iter().zip(&self.covered_by_file);
        for (criterion, ((tally, covered), by_file)) in criteria::ALL.iter().zip(earlier) {
            let mut compared = Compared { before: *tally, gained: 0, lost: 0 };
            scope.rows(criterion, |row| {
                let key = keys.element(&row.element);
                let before = covered.get(&key).unwrap_or(&nothing);
                compared.gained += row.covered.difference(before).count() as u64;
                let is_lost =
                    |own: &&Rounds| own.is_within(row.last) && row.status(**own) == Status::Uncovered;
                for rounds in before.iter().filter(is_lost) {
                    compared.lost += 1;
                    if lost.len() < DESCRIBED && (chosen.is_empty() || chosen.contains(&criterion)) {
                        let sentence = scope.names.sentence(&row.element, *rounds, false, &is_shared);
                        lost.extend(described.insert(sentence.clone()).then_some(sentence));
                    }
                }
                // Today's waivers count on both sides, so that writing one is no gain.
                if tally.waived == 0 && key.1.iter().all(|outline| self.outlines.contains(outline)) {
                    let covered = before.iter().copied().filter(|own| own.is_within(row.last)).collect();
                    let waived = Row { covered, ..row }.tally().waived.min(compared.before.uncovered);
                    compared.before.uncovered -= waived;
                    compared.before.waived += waived;
                }
            });
            // A file that only a removed test compiled has no elements now. None of its lines has changed.
            for (file, count) in
                by_file.iter().filter(|(file, _)| !built.contains(file) && scope.changes.is_none())
            {
                compared.lost += count;
                if lost.len() < DESCRIBED && (chosen.is_empty() || chosen.contains(&criterion)) {
                    let sentence = format!(
                        "{} is still there, but is no longer built or tested",
                        scope.names.path(file)
                    );
                    lost.extend(described.insert(sentence.clone()).then_some(sentence));
                }
            }
            all.push((criterion.name, compared));
        }
        let findings = keys.findings(scope);
        Comparison {
            criteria: all,
            lost,
            new_findings: without(&findings, &self.findings),
            gone_findings: without(&self.findings, &findings),
        }
    }
}

impl Comparison {
    pub fn criterion(&self, name: &str) -> Option<&Compared> {
        self.criteria.iter().find(|(own, _)| *own == name).map(|(_, compared)| compared)
    }
}
