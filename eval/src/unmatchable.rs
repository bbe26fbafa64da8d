//! Finds the sends that no receive of the program can take, and the receives that no send can feed. They are
//! faults that no run needs to show, such as a send whose tag nothing receives.

use std::collections::{BTreeMap, HashSet};

use vali_elem::{CallRef, Pcfg, Side, Site};

use crate::Events;

/// With more sync edges than this, only constant tags rule an edge out, so that the time does not grow with the edges.
const MAX_PROVED_EDGES: usize = 200_000;

/// The sites that have no sync edge on any rank, other than those whose ends never have one tag and communicator.
/// Those that a run has executed are left out, since that run's findings say more, and since its partner may have been
/// unmeasured code. So are those that may be cancelled.
pub fn unmatchable_sites(pcfg: &Pcfg, jobs: &[Events]) -> Vec<(Side, Site)> {
    // With a fixed count of ranks, or with roles, the graph lacks the partners that other jobs would have.
    let is_whole = pcfg.view.ranks.is_none() && pcfg.view.roles.is_empty();
    if !is_whole || pcfg.program.images.iter().any(|image| image.is_partial || image.is_mixed) {
        return Vec::new();
    }
    let transfers = || {
        pcfg.ends
            .iter()
            .filter(|((side, _), has_peer)| *side != Side::Collective && **has_peer)
            .map(|(key, _)| *key)
    };
    // A program with only one side is a part of something larger.
    if ![Side::Send, Side::Receive].iter().all(|wanted| transfers().any(|(side, _)| side == *wanted)) {
        return Vec::new();
    }
    let executed = Events::seen(jobs, &pcfg.view);
    let uses_proofs = pcfg.sync_edges.count() <= MAX_PROVED_EDGES;
    // Many sends share one list of receives. Without proofs, such a list is gone through once.
    let mut lists = HashSet::new();
    let mut with_edge = HashSet::new();
    for (_, send) in transfers().filter(|(side, _)| *side == Side::Send) {
        let receives = pcfg.sync_edges.receives_of(send);
        let is_new_list = uses_proofs || lists.insert(receives.as_ptr_range());
        let count = if is_new_list { receives.len() } else { receives.len().min(1) };
        for receive in
            receives[..count].iter().filter(|receive| !uses_proofs || !pcfg.addresses_differ(send, **receive))
        {
            with_edge.extend([(Side::Send, send), (Side::Receive, *receive)]);
        }
    }
    let mut has_partner = BTreeMap::<(Side, Site), bool>::new();
    for (side, end) in transfers() {
        *has_partner.entry((side, end.site)).or_default() |=
            with_edge.contains(&(side, end)) || executed.contains(&end);
    }
    has_partner.retain(|(_, site), has_partner| !*has_partner && !may_be_cancelled(pcfg, site));
    has_partner.into_keys().collect()
}

/// Whether the site makes a request, and its function or one of its callers cancels one.
fn may_be_cancelled(pcfg: &Pcfg, site: &Site) -> bool {
    let program = pcfg.program;
    let cancels =
        |call: CallRef| program.functions[call.function].calls.iter().any(|call| call.callee == "MPI_Cancel");
    site.call.get(program).any_mpi_function().is_some_and(|function| function.makes_request())
        && site.callers().chain([site.call]).any(cancels)
}
