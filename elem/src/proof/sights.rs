//! Which defs a send may carry, and which uses a message may reach, in one state of a rank.

use std::collections::hash_map::Entry;

use vali_model::{DefId, Function, FunctionId, NodeId, UseId, UseKind};

use super::Map;
use super::budget::{Attempt, Budget};
use super::machine::{Machine, Reply, StateId};
use super::open::Ordinals;
use super::paths::{Known, Paths};
use crate::{CallRef, End, Pcfg};

/// How a def gets to a send.
#[derive(Clone)]
struct Arrival<'a> {
    known: Known<'a>,
    /// It can't be made before the send has run; and it can't outlast the send.
    is_late: bool,
    is_spent: bool,
}

pub struct Sights<'a> {
    pub pcfg: &'a Pcfg<'a>,
    paths: Map<FunctionId, Option<Paths<'a>>>,
    arrivals: Map<(CallRef, DefId), Option<Arrival<'a>>>,
    uses: Map<(End, Known<'a>), Vec<UseId>>,
}

fn arrival<'a>(
    paths: &Paths<'a>,
    def: DefId,
    send: NodeId,
    budget: &mut Budget,
) -> Attempt<Option<Arrival<'a>>> {
    let (all, own) = (paths.since_entry(|_| false, budget)?, &paths.function.defs[def]);
    let Some(known) =
        paths.since_def(&all, def, budget)?.and_then(|mut reached| reached.entries.remove(&send))
    else {
        return Ok(None);
    };
    let before = paths.since_entry(|node| node == send, budget)?;
    let later = paths.spread(send, Known::new(), |_| false, budget)?;
    let held = paths.while_held(own.variable, send, Known::new(), budget)?;
    Ok(Some(Arrival {
        known: paths.after_effects(send, known),
        is_late: !before.entries.contains_key(&own.node),
        is_spent: !later.entries.contains_key(&own.node) && !held.entries.contains_key(&send),
    }))
}

impl<'a> Sights<'a> {
    pub fn new(pcfg: &'a Pcfg<'a>) -> Self {
        Sights { pcfg, paths: Map::default(), arrivals: Map::default(), uses: Map::default() }
    }

    fn function(&mut self, call: CallRef) -> &'a Function {
        let function = &self.pcfg.program.functions[call.function];
        self.paths.entry(call.function).or_insert_with(|| Paths::new(function, None));
        function
    }

    /// Each def with the iterations that its place in the function leaves it. With `always_counts`, the
    /// send's peer is never `MPI_PROC_NULL`.
    pub fn defs(
        &mut self,
        machine: &mut Machine<'a>,
        state: StateId,
        send: End,
        always_counts: bool,
        budget: &mut Budget,
    ) -> Vec<(DefId, Ordinals)> {
        let (call, all) = (send.site.call, self.pcfg.sent_defs(send));
        let function = self.function(call);
        let node = function.calls[call.call].node;
        let is_read_here =
            function.uses.iter().all(|used| used.kind != UseKind::Send(call.call) || used.node == node);
        let paths = self.paths[&call.function].as_ref().filter(|_| all.len() > 1 && is_read_here);
        let mut ordinals = |def: DefId| {
            let Some(paths) = paths else { return Ok(!0) };
            budget.spend(8)?;
            let arrival = match self.arrivals.entry((call, def)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(arrival(paths, def, node, budget)?),
            };
            let Some(arrival) = arrival else { return Ok(0) };
            let known = machine.known(state, None, arrival.known.keys().copied());
            let is_once = machine.slice.scene.once.contains(&call.function);
            let first = Ordinals::from(!(arrival.is_late && always_counts));
            let later = if arrival.is_spent && is_once { 0 } else { !1 };
            Attempt::Ok(if known.iter().all(|(slot, int)| int.overlaps(arrival.known[slot])) {
                first | later
            } else {
                0
            })
        };
        all.iter()
            .map(|def| (*def, ordinals(*def).unwrap_or(!0)))
            .filter(|(_, ordinals)| *ordinals != 0)
            .collect()
    }

    pub fn uses(
        &mut self,
        machine: &mut Machine<'a>,
        state: StateId,
        reply: &Reply,
        receive: End,
        budget: &mut Budget,
    ) -> Vec<UseId> {
        let (call, all) = (receive.site.call, self.pcfg.message_uses(receive));
        let function = self.function(call);
        let node = function.calls[call.call].node;
        let Some(paths) = self.paths[&call.function].as_ref().filter(|_| !all.is_empty()) else {
            return all.to_vec();
        };
        let key = (receive, machine.known(state, Some(reply), paths.tested.iter().copied()));
        let mut reached = || {
            budget.spend(paths.tested.len())?;
            if let Some(uses) = self.uses.get(&key) {
                return Ok(uses.clone());
            }
            let mut uses = Vec::new();
            for def in function.defs.iter().filter(|def| def.carries.contains(&call.call)) {
                // What is known at the receive says nothing of a later wait.
                let reached = (def.node == node)
                    .then(|| paths.while_held(def.variable, node, key.1.clone(), budget))
                    .transpose()?;
                let own = all.iter().filter(|used| function.uses[**used].variable == def.variable);
                uses.extend(
                    own.filter(|used| reached.as_ref().is_none_or(|reached| paths.reaches(reached, **used))),
                );
            }
            self.uses.insert(key.clone(), uses.clone());
            Attempt::Ok(uses)
        };
        reached().unwrap_or_else(|_| all.to_vec())
    }
}
