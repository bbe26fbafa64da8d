//! `vali elem --explain`.

use std::collections::HashSet;
use std::ffi::OsStr;

use anyhow::{Context, Result, bail};
use vali_elem::{Pcfg, View};
use vali_exec::{Recordings, Store, Summaries, read_source, read_waivers};
use vali_report::{Explanation, Scope, find_element, text};

use crate::{evidence, output};

/// The most ranks that are tried for an id, where neither -n nor a run says how many there are.
const GUESSED: u32 = 8;
/// With more sync edges in the folded view, each guess would take too long.
const SMALL: usize = 100;

/// Of the element with this id in `program`, or else in the recorded runs.
pub fn element(program: Option<&OsStr>, mut view: View, id: u64) -> Result<Explanation> {
    let attempt = |view: &View| {
        let explain = |scope: &Scope| {
            let (pcfg, names) = (scope.evidence.pcfg, scope.names);
            let Some(found) = find_element(pcfg, names, id) else { return Ok(Err(size_with(scope, id))) };
            let explanation = Explanation::new(scope, found, &read_source);
            output::warn(&pcfg.proof_limits(&|function, place| names.at(function, place)));
            Ok(Ok(explanation))
        };
        match program {
            Some(program) => evidence::before_runs(program, view.clone(), explain),
            None => {
                let store = Store::locate()?;
                let recordings = Recordings::outlines(&store, true).context("no program is named")?;
                evidence::evaluate(recordings, &Summaries::of(&store, true), view, &[], read_waivers, explain)
            }
        }
    };
    let mut outcome = attempt(&view)?;
    if let Err(Some(ranks)) = outcome {
        output::warn(&[format!(
            "the id belongs to a rank, so this is for -n {ranks}; give -n for another size"
        )]);
        view.ranks = Some(ranks);
        outcome = attempt(&view)?;
    }
    let Ok(explanation) = outcome else {
        bail!(
            "no element of this view ({}) has the id {id:016x}; give the -n, -k and --context that listed it",
            text::view_of(view.ranks, view.k)
        )
    };
    Ok(explanation)
}

/// For the folded view, a job size that has the id. That of the latest run comes first.
fn size_with(scope: &Scope, id: u64) -> Option<u32> {
    let (pcfg, mut tried) = (scope.evidence.pcfg, HashSet::new());
    let recorded = scope.evidence.jobs.iter().rev().map(|events| events.job.size);
    let guessed = (2..=GUESSED).filter(|_| pcfg.sync_edges.len() <= SMALL);
    let mut sizes = recorded.chain(guessed).filter(|size| pcfg.view.ranks.is_none() && tried.insert(*size));
    sizes.find(|size| {
        let view = View { ranks: Some(*size), proof_budget: 0, ..pcfg.view.clone() };
        Pcfg::new(pcfg.program, view, &HashSet::new())
            .is_ok_and(|own| find_element(&own, scope.names, id).is_some())
    })
}
