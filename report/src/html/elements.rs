//! The required elements as the page holds them: one row for all of an element's ranks and criteria.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;
use vali_elem::{Element, End, Rounds, Site, criteria};
use vali_eval::{Attribution, RunSet};
use vali_model::Rank;

use super::Files;
use super::excuses::Excuses;
use crate::Scope;
use vali_eval::{Ends, Point};

/// How many sync edges, s-uses, and s-c- and s-p-uses get a row although no rank has covered them.
const MAX_UNSEEN: [usize; 3] = [100_000, 20_000, 20_000];
/// And how many that are infeasible or waived.
const MAX_EXCUSED: [usize; 3] = [20_000, 4_000, 4_000];

/// The rank of an element, or of its send, and that of its receive.
pub type Ranks = [Option<Rank>; 2];
/// What is there, a file, a line, and the file and line of each caller.
pub type Stop = (String, usize, u32, Vec<(usize, u32)>);
/// An element's ranks, the runs that covered it, the runs that did at each pair of iterations, and its
/// excuses: by itself, and by iteration.
type Case = (Ranks, u32, Vec<[u32; 3]>, [u32; 2]);

struct Row {
    /// A bit for each criterion that has it.
    criteria: u32,
    stops: Vec<Stop>,
    last: Rounds,
    cases: BTreeMap<Ranks, Case>,
}

/// A row that names its stops by position.
type PackedRow<'a> = (u32, Vec<usize>, [u32; 2], Vec<&'a Case>);

#[derive(Default, Serialize)]
pub struct Rows<'a> {
    stops: Vec<&'a Stop>,
    rows: Vec<PackedRow<'a>>,
}

pub struct Elements {
    rows: Vec<Row>,
    sync_edges: Vec<usize>,
    /// For each file, the rows with a stop in it.
    by_file: Vec<Vec<usize>>,
    /// For each file, how many elements start in it: by criterion, ranks and the runs that covered them.
    tallies: Vec<BTreeMap<(usize, Ranks, RunSet), u64>>,
    /// The same for those that are infeasible, and those that are waived.
    excused: Vec<BTreeMap<(usize, Ranks), [u64; 2]>>,
    pub excuses: Excuses,
    /// For each criterion, whether some of its uncovered elements have no row.
    pub unlisted: Vec<bool>,
}

/// An element's ends in the order of execution. `nouns` are the words for a `node` and for a `to`.
pub fn stops(ends: &Ends, nouns: [&str; 2], files: &Files) -> Vec<Stop> {
    let stop = |point: &Option<Point>, noun: &str| {
        let point = point.as_ref()?;
        let via = point.via.iter().map(|caller| (files.position(&caller.file), caller.line)).collect();
        let what = noun.replace("{}", point.variable.as_deref().unwrap_or_default());
        Some((what, files.position(&point.file), point.line, via))
    };
    let used =
        ends.outcome.as_ref().map_or("use of {}".into(), |outcome| format!("test of {{}} ({outcome})"));
    let all = [
        stop(&ends.node, nouns[0]),
        stop(&ends.to, nouns[1]),
        stop(&ends.def, "def of {}").filter(|_| ends.node.is_none()),
        stop(&ends.send, "send"),
        stop(&ends.recv, "receive"),
        stop(&ends.used, &used),
    ];
    all.into_iter().flatten().collect()
}

fn stops_of(element: &Element, scope: &Scope, files: &Files, is_shared: &dyn Fn(&Site) -> bool) -> Vec<Stop> {
    let mut ends = scope.names.ends(element, Rounds::default());
    let sites = match *element {
        Element::Site { end, .. } | Element::Event { end, .. } | Element::Fill { end } => {
            vec![(end.site, &mut ends.node)]
        }
        Element::Collective { site, .. } => vec![(site, &mut ends.node)],
        Element::Message { send, receive, .. } => {
            vec![(send.site, &mut ends.send), (receive.site, &mut ends.recv)]
        }
        _ => Vec::new(),
    };
    sites
        .into_iter()
        .filter(|(site, _)| !is_shared(site))
        .flat_map(|(_, point)| point)
        .for_each(|point| point.via.clear());
    let callee = |site: &Site| &site.call.get(scope.names.program).callee;
    let noun = match element {
        Element::Line { .. } => "line".into(),
        Element::Edge { .. } => {
            ends.outcome.as_ref().map_or("block".into(), |outcome| format!("branch ({outcome})"))
        }
        Element::Def { across: true, .. } => "def of {}, used by a receiver".into(),
        Element::Def { .. } => "def of {}".into(),
        Element::Site { side, end } => format!("{} ({})", side.name(), callee(&end.site)),
        Element::Event { side, .. } => format!("{} events", side.name()),
        Element::Fill { .. } => "receive with data".into(),
        Element::Collective { site, size } => {
            format!("{} on {}", callee(site), ["1 rank", "2 ranks", "3 or more ranks"][*size as usize])
        }
        Element::Construct { load, .. } => {
            let how = [
                "in a team",
                "with less work than threads",
                "with more work than threads",
                "in a nested team",
            ];
            format!("omp {}, {}, at", ends.construct.as_deref().unwrap_or_default(), how[*load as usize])
        }
        _ => "block".into(),
    };
    stops(&ends, [&noun, "block"], files)
}

/// A position in [`MAX_UNSEEN`].
fn message_kind(element: &Element) -> Option<usize> {
    let Element::Message { def, used, .. } = element else { return None };
    Some(usize::from(def.is_some()) + usize::from(used.is_some()))
}

/// The file of an element's first stop. For a message, of which there may be millions, it takes a short cut.
fn home_of(element: &Element, scope: &Scope, files: &Files) -> usize {
    let Element::Message { send: End { site: Site { call, .. }, .. }, def, .. } = *element else {
        return stops_of(element, scope, files, &|_| false)[0].1;
    };
    let function = &scope.names.program.functions[call.function];
    files.at(
        scope,
        call.function,
        def.map_or(function.calls[call.call].place, |def| function.defs[def].place),
    )
}

impl Elements {
    pub fn new(scope: &Scope, files: &Files, attribution: &Attribution) -> Elements {
        let mut all = Elements {
            rows: Vec::new(),
            sync_edges: Vec::new(),
            by_file: vec![Vec::new(); files.all.len()],
            tallies: vec![BTreeMap::new(); files.all.len()],
            excused: vec![BTreeMap::new(); files.all.len()],
            excuses: Excuses::default(),
            unlisted: vec![false; criteria::ALL.len()],
        };
        let (mut positions, is_shared) = (HashMap::<Element, usize>::new(), scope.shared_sites());
        let seen = HashSet::<Element>::from_iter(
            scope.evidence.coverage.elements().map(|element| element.without_ranks().0),
        );
        let mut rooms = [MAX_UNSEEN, MAX_EXCUSED];
        for (number, criterion) in criteria::ALL.iter().enumerate() {
            all.excuses.renew();
            scope.rows(criterion, |row| {
                let ((folded, ranks), tally) = (row.element.without_ranks(), row.tally());
                // A row is listed with all of the ranks on which it counts, or not at all.
                let position = positions.get(&folded).copied().or_else(|| {
                    if let Some(kind) = message_kind(&folded).filter(|_| !seen.contains(&folded)) {
                        let room = &mut rooms[usize::from(tally.uncovered == 0)][kind];
                        *room = room.checked_sub(1)?;
                    }
                    let position = all.add(&folded, stops_of(&folded, scope, files, &is_shared));
                    positions.insert(folded, position);
                    Some(position)
                });
                let home = match position {
                    Some(position) => all.rows[position].stops[0].1,
                    None => home_of(&folded, scope, files),
                };
                let set = |rounds: Rounds| attribution.set(&(row.element, rounds));
                let mut count = |set, count: u64| {
                    let sum = all.tallies[home].entry((number, ranks, set)).or_default();
                    *sum = sum.saturating_add(count);
                };
                row.covered.iter().for_each(|rounds| count(set(*rounds), 1));
                count(RunSet::EMPTY, tally.uncovered);
                if tally.infeasible > 0 || tally.waived > 0 {
                    let [infeasible, waived] = all.excused[home].entry((number, ranks)).or_default();
                    *infeasible = infeasible.saturating_add(tally.infeasible);
                    *waived = waived.saturating_add(tally.waived);
                }

                let Some(own) = position.map(|position| &mut all.rows[position]) else {
                    all.unlisted[number] |= tally.uncovered > 0;
                    return;
                };
                own.criteria |= 1 << number;
                let case = own
                    .cases
                    .entry(ranks)
                    .or_insert_with(|| (ranks, set(Rounds::default()).0, Vec::new(), [0, 0]));
                case.3[usize::from(criterion.by_iteration)] = all.excuses.of(scope, &row, &tally);
                if criterion.by_iteration {
                    own.last = row.last;
                    case.2 = row
                        .covered
                        .iter()
                        .map(|rounds| [rounds.send.0, rounds.receive.0, set(*rounds).0])
                        .collect();
                }
            });
        }
        all
    }

    fn add(&mut self, element: &Element, stops: Vec<Stop>) -> usize {
        let position = self.rows.len();
        BTreeSet::from_iter(stops.iter().map(|stop| stop.1))
            .into_iter()
            .for_each(|file| self.by_file[file].push(position));
        self.sync_edges.extend(matches!(element, Element::Message { def: None, .. }).then_some(position));
        self.rows.push(Row { criteria: 0, stops, last: Rounds::default(), cases: BTreeMap::new() });
        position
    }

    fn rows(&self, positions: &[usize]) -> Rows<'_> {
        let (mut rows, mut known) = (Rows::default(), HashMap::new());
        for row in positions.iter().map(|position| &self.rows[*position]) {
            let stops = row.stops.iter().map(|stop| {
                *known.entry(stop).or_insert_with(|| {
                    rows.stops.push(stop);
                    rows.stops.len() - 1
                })
            });
            let last = [row.last.send.0, row.last.receive.0];
            rows.rows.push((row.criteria, stops.collect(), last, row.cases.values().collect()));
        }
        rows
    }

    pub fn of_file(&self, file: usize) -> Rows<'_> {
        self.rows(&self.by_file[file])
    }

    pub fn sync_edges(&self) -> Rows<'_> {
        self.rows(&self.sync_edges)
    }

    pub fn excused(&self, file: usize) -> Vec<(usize, Ranks, [u64; 2])> {
        self.excused[file].iter().map(|((criterion, ranks), counts)| (*criterion, *ranks, *counts)).collect()
    }

    pub fn tallies(&self, file: usize) -> Vec<(usize, Ranks, u32, u64)> {
        let all = self.tallies[file].iter().filter(|(_, count)| **count > 0);
        all.map(|((criterion, ranks, set), count)| (*criterion, *ranks, set.0, *count)).collect()
    }
}
