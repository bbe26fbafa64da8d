//! What the scripts say of each send and receive by itself: who reaches it, how often, and with what.

use std::collections::BTreeSet;

use vali_model::{DefId, UseId};

use super::Map;
use super::budget::{Attempt, Budget};
use super::machine::{Envelope, Machine, Reply};
use super::open::{Ordinals, TOLD_APART, Times, ordinals_of};
use super::script::{Script, Step};
use super::sights::Sights;
use super::values::{Form, Span, Truth};
use crate::{End, Pcfg, Side};

#[derive(Default)]
pub struct Reach {
    /// Each with the rank and the size that it is used at.
    pub envelopes: BTreeSet<(Envelope, Form, Form)>,
    pub times: Times,
    pub by_def: Map<DefId, Ordinals>,
    pub by_use: Map<UseId, Ordinals>,
}

pub type Ends = Map<(Side, End), Reach>;

/// How many iterations of a site are counted. The last stands for those that are not required.
pub fn counted(pcfg: &Pcfg, end: End) -> usize {
    pcfg.iterations(&end.site).clamp(1, TOLD_APART - 1) as usize + 1
}

/// Whether more iterations of it are required than are told apart.
pub fn is_long(pcfg: &Pcfg, end: End) -> bool {
    pcfg.iterations(&end.site) >= TOLD_APART
}

/// Adds a script's ends, and gives the iterations of each of its usages.
pub fn add<'a>(
    ends: &mut Ends,
    script: &Script,
    machine: &mut Machine<'a>,
    sights: &mut Sights<'a>,
    budget: &mut Budget,
) -> Vec<Times> {
    let mut sites = Map::<(Side, End), Vec<(usize, usize)>>::default();
    for (at, step) in script.steps.iter().enumerate() {
        step.usages.iter().for_each(|usage| {
            sites
                .entry((script.usages[*usage].side, script.usages[*usage].end))
                .or_default()
                .push((at, *usage))
        });
    }
    let mut all = vec![Times::default(); script.usages.len()];
    let mut sites = Vec::from_iter(sites);
    sites.sort_unstable();
    for (site @ (side, end), steps) in sites {
        let is_deferred = steps.iter().any(|(_, usage)| script.usages[*usage].is_deferred);
        let always_counts =
            !is_deferred && steps.iter().all(|(_, usage)| script.usages[*usage].counts == Truth::Yes);
        let known = (!is_deferred).then(|| iterations(sights.pcfg, script, site, budget).ok()).flatten();
        let reach = ends.entry(site).or_default();
        for (at, usage) in steps {
            let times = match &known {
                _ if script.usages[usage].counts == Truth::No => Times::default(),
                Some(known) => known.get(&at).copied().unwrap_or_default(),
                None => Times::ANY,
            };
            (all[usage], reach.times) = (all[usage].or(times), reach.times.or(times));
            reach.envelopes.insert((script.usages[usage].envelope, script.class.rank, script.class.size));
            let state = script.steps[at].state;
            if side == Side::Send {
                for (def, ordinals) in sights.defs(machine, state, end, always_counts, budget) {
                    *reach.by_def.entry(def).or_default() |= times.ordinals & ordinals;
                }
            } else {
                for used in sights.uses(machine, state, &Reply::default(), end, budget) {
                    *reach.by_use.entry(used).or_default() |= times.ordinals;
                }
            }
        }
    }
    all
}

/// For each step of a site.
fn iterations(
    pcfg: &Pcfg,
    script: &Script,
    site: (Side, End),
    budget: &mut Budget,
) -> Attempt<Map<usize, Times>> {
    let own = |step: &Step| {
        Span::of(script.usage_at(step, site).map_or(Truth::No, |usage| script.usages[usage].counts))
    };
    let totals = is_long(pcfg, site.1).then(|| script.tally(site, 1, own, budget)).transpose()?;
    let most = |at: usize| totals.as_ref()?.get(&at)?[0].and_then(|total| u32::try_from(total.high + 1).ok());
    let tallies = script.tally(site, counted(pcfg, site.1), |_| Span::ZERO, budget)?;
    let times = |(at, tallies): (usize, Vec<_>)| {
        (
            at,
            Times {
                ordinals: ordinals_of(tallies.iter().map(Option::is_some)),
                most: most(at).unwrap_or(u32::MAX),
            },
        )
    };
    Ok(tallies.into_iter().map(times).collect())
}
