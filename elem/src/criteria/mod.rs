//! The testing criteria. Each has a file, and a line in the list below.

use anyhow::{Result, anyhow};

use crate::{Element, Family, Pcfg, Rounds};

#[derive(Debug, PartialEq, Eq)]
pub struct Criterion {
    pub name: &'static str,
    pub families: &'static [Family],
    /// Whether each element is required at each of its iterations.
    pub by_iteration: bool,
}

mod all_c_uses;
mod all_collectives;
mod all_defs;
mod all_defs_recv_loop;
mod all_defs_s;
mod all_edges;
mod all_edges_s;
mod all_events_r_loop;
mod all_events_s_loop;
mod all_nodes;
mod all_nodes_r;
mod all_nodes_s;
mod all_omp_constructs;
mod all_p_uses;
mod all_s_c_uses;
mod all_s_c_uses_loop;
mod all_s_p_uses;
mod all_s_p_uses_loop;
mod all_s_uses;
mod all_s_uses_loop;
mod all_sync_events_loop;
mod branches;
mod lines;

/// In the order of reports.
pub const ALL: &[Criterion] = &[
    lines::CRITERION,
    branches::CRITERION,
    all_nodes::CRITERION,
    all_nodes_s::CRITERION,
    all_nodes_r::CRITERION,
    all_edges::CRITERION,
    all_edges_s::CRITERION,
    all_c_uses::CRITERION,
    all_p_uses::CRITERION,
    all_s_uses::CRITERION,
    all_s_c_uses::CRITERION,
    all_s_p_uses::CRITERION,
    all_defs::CRITERION,
    all_defs_s::CRITERION,
    all_events_s_loop::CRITERION,
    all_events_r_loop::CRITERION,
    all_sync_events_loop::CRITERION,
    all_defs_recv_loop::CRITERION,
    all_s_uses_loop::CRITERION,
    all_s_c_uses_loop::CRITERION,
    all_s_p_uses_loop::CRITERION,
    all_collectives::CRITERION,
    all_omp_constructs::CRITERION,
];

/// Case doesn't matter, so ValiMPI's `All-nodes-S` is found too.
pub fn named(name: &str) -> Result<&'static Criterion> {
    ALL.iter().find(|criterion| criterion.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names = Vec::from_iter(ALL.iter().map(|criterion| criterion.name));
        anyhow!("unknown criterion `{name}`; the criteria are {}", names.join(", "))
    })
}

impl Criterion {
    /// The last iterations at which it would require `element`, which are 0 if it doesn't count them.
    pub fn last_rounds(&self, pcfg: &Pcfg, element: &Element) -> Option<Rounds> {
        if self.by_iteration { pcfg.last_rounds(element) } else { Some(Rounds::default()) }
    }

    /// Its required elements, each with its last iterations.
    pub fn required<'a>(&'a self, pcfg: &'a Pcfg) -> impl Iterator<Item = (Element, Rounds)> + 'a {
        let elements = self.families.iter().flat_map(|family| family.list(pcfg));
        elements.filter_map(|element| Some((element, self.last_rounds(pcfg, &element)?)))
    }

    /// Whether a required element, by itself or `by_iteration`, is of its kind.
    pub fn has_kind(&self, pcfg: &Pcfg, element: &Element, by_iteration: bool) -> bool {
        match (element, self.families) {
            (Element::Def { across, .. }, [Family::Defs]) => !across,
            (Element::Def { .. }, [Family::FarthestDefs]) => true,
            _ => self.by_iteration == by_iteration && self.concerns(pcfg, element),
        }
    }

    /// Whether an element that a run exercised is of its kind.
    pub fn concerns(&self, pcfg: &Pcfg, element: &Element) -> bool {
        Family::of(pcfg, element).is_some_and(|family| self.families.contains(&family))
    }
}
