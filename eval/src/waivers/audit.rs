//! Says which waivers have outlived their use.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

use serde::Serialize;
use vali_elem::{Element, Family, Named, Pcfg, Rounds, View, Waivers, criteria};

use crate::text::count;
use crate::{Evidence, Names, Status, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Used,
    /// Runs have covered what it says can't be.
    Covered,
    /// Something that it names is no longer there.
    Unmatched,
    /// All that it names is proved infeasible.
    Needless,
    /// It is for another view or another program.
    Elsewhere,
}

/// A waiver, and how it stands.
#[derive(Debug, Serialize)]
pub struct Audited {
    pub file: String,
    pub line: u32,
    pub reason: String,
    pub state: State,
    /// Of the elements that it names. One of several criteria counts once.
    pub waived: u64,
    pub covered: u64,
}

/// What one waiver names.
#[derive(Clone, Default)]
struct Usage {
    all: Tally,
    /// The lines and branch outcomes among it.
    code: Tally,
    found: BTreeSet<u64>,
    covered: BTreeSet<u64>,
}

/// Visits each element that a waiver without ids selects, once for each such waiver.
fn selected(pcfg: &Pcfg, waivers: &Waivers, mut visit: impl FnMut(usize, Element, Rounds)) {
    if waivers.all.iter().all(|waiver| !waiver.ids.is_empty()) {
        return;
    }
    let mut seen = HashSet::new();
    for criterion in criteria::ALL {
        for (element, last) in criterion.required(pcfg) {
            let mut selecting = waivers.selecting(pcfg, &element, criterion.by_iteration);
            selecting.retain(|index| waivers.all[*index].ids.is_empty());
            if !selecting.is_empty() && seen.insert((element, last)) {
                selecting.into_iter().for_each(|index| visit(index, element, last));
            }
        }
    }
}

fn usages(Evidence { pcfg, coverage, .. }: &Evidence) -> Vec<Usage> {
    let mut usages = vec![Usage::default(); pcfg.waivers.all.len()];
    selected(pcfg, &pcfg.waivers, |index, element, last| {
        let row = coverage.row(pcfg, element, last);
        usages[index].all.add(&row);
        if matches!(Family::of(pcfg, &element), Some(Family::Lines | Family::Branches)) {
            usages[index].code.add(&row);
        }
    });
    for (element, named) in &pcfg.waivers.named {
        for Named { rounds, waiver, id } in named {
            let usage = &mut usages[*waiver];
            usage.found.insert(*id);
            match coverage.status(pcfg, &(*element, *rounds)) {
                Status::Covered => {
                    usage.all.covered += 1;
                    usage.covered.insert(*id);
                }
                Status::Infeasible => usage.all.infeasible += 1,
                Status::Waived | Status::Uncovered => usage.all.waived += 1,
            }
        }
    }
    usages
}

/// The waivers without ids that name something once ranks are folded and callers tell sites apart.
fn matching_elsewhere(pcfg: &Pcfg) -> HashSet<usize> {
    let view = View { context: pcfg.view.context.max(1), proof_budget: 0, k: 1, ..View::default() };
    let mut found = HashSet::new();
    if let Ok(folded) = Pcfg::new(pcfg.program, view, &HashSet::new()) {
        selected(&folded, &pcfg.waivers, |index, _, _| _ = found.insert(index));
    }
    found
}

/// Whether `view` has all the elements of `then`, under the same ids.
fn includes(view: &View, then: &View) -> bool {
    (view.ranks, view.context) == (then.ranks, then.context)
        && view.k >= then.k
        && view.max_depth >= then.max_depth
}

fn some_of(ids: &BTreeSet<u64>) -> String {
    let more = if ids.len() > 3 { format!(" and {} more", ids.len() - 3) } else { String::new() };
    Vec::from_iter(ids.iter().take(3).map(|id| format!("{id:016x}"))).join(", ") + &more
}

/// Each waiver's standing, and a warning for each that needs the user's attention.
pub fn audit(evidence: &Evidence, names: &Names) -> (Vec<Audited>, Vec<String>) {
    let pcfg = evidence.pcfg;
    let elsewhere = LazyCell::new(|| matching_elsewhere(pcfg));
    let (mut audited, mut warnings) = (Vec::new(), Vec::new());
    for (index, (waiver, usage)) in pcfg.waivers.all.iter().zip(usages(evidence)).enumerate() {
        let Usage { all, code, found, covered } = usage;
        let is_foreign =
            waiver.file_exists && !pcfg.program.files.iter().any(|path| waiver.selector.has_file(path));
        let (missing, is_empty) = (&waiver.ids - &found, all == Tally::default());
        let mut complaints = Vec::new();
        let mut complain = |state, text: String| complaints.push((state, text));
        if pcfg.waivers.outdated.contains(&index) {
            let text = "no longer matches: its functions have changed, so its ids may name other elements";
            complain(State::Unmatched, format!("{text}; write it again"));
        } else if !missing.is_empty()
            && !is_foreign
            && waiver.view.as_ref().is_none_or(|own| includes(&pcfg.view, own))
        {
            let advice =
                if waiver.view.is_none() { "; if it is for another view, give it a `view`" } else { "" };
            complain(
                State::Unmatched,
                format!("no longer matches: no element has the id {}{advice}", some_of(&missing)),
            );
        } else if waiver.ids.is_empty() && is_empty && !is_foreign && !elsewhere.contains(&index) {
            complain(State::Unmatched, "no longer matches any element; move or remove it".into());
        }
        if !covered.is_empty() {
            complain(State::Covered, format!("is for what runs have covered: {}", some_of(&covered)));
        } else if all.covered > 0 && all.waived == 0 {
            complain(
                State::Covered,
                "is for what runs have covered, so it waives nothing in this view".into(),
            );
        } else if waiver.selector.criteria.is_empty() && code.covered > 0 && code.waived == 0 {
            let rest = count(all.waived as usize, "other element");
            complain(
                State::Covered,
                format!("is for code that runs have covered; remove it, or name the criteria of its {rest}"),
            );
        }

        let (path, line) = (waiver.origin.0.to_string_lossy(), waiver.origin.1);
        let file = names.path(&path);
        warnings.extend(complaints.iter().map(|(_, text)| format!("{file}:{line}: the waiver {text}")));
        let state = match complaints.first() {
            Some((state, _)) => *state,
            None if is_empty => State::Elsewhere,
            None if all.waived == 0 => State::Needless,
            None => State::Used,
        };
        audited.push(Audited {
            file,
            line,
            reason: waiver.reason.clone(),
            state,
            waived: all.waived,
            covered: all.covered,
        });
    }
    let moved = |file: &String| {
        let file = names.path(file);
        format!(
            "the waivers in {file} may be on other lines than in the build, so they waive nothing; build it again"
        )
    };
    (audited, pcfg.waivers.moved_files.iter().map(moved).chain(warnings).collect())
}
