//! Which defs a send may carry, and which uses a message may reach, in one state of a rank's interpreter. It
//! joins what the interpreter knows at the call to what `def_use_paths.rs` knows of the paths around the
//! call.
//!
//! ```c
//! x = 5;                      // only the 1st send can carry this def
//! for (i = 0; i < n; i++) {
//!     MPI_Send(&x, ...);
//!     x = next();             // and the 1st send can't carry this one
//! }
//! ```
//!
//! A def or use that the budget does not suffice to examine is kept.

use std::collections::hash_map::Entry;

use vali_model::{DefId, Function, FunctionId, NodeId, UseId, UseKind};

use super::budget::{Attempt, Budget};
use super::collections::Map;
use super::def_use_paths::{KnownValues, PathAnalysis};
use super::interpreter::{Interpreter, Received, StateId};
use super::iteration_set::IterationBits;
use crate::{CallRef, End, Graph};

const ALL_ITERATIONS: IterationBits = !0;
const FIRST_ITERATION: IterationBits = 1;

/// What holds on the paths from a def to a send.
struct DefAtSend<'a> {
    /// The values at the send, whenever the def arrives there.
    known: KnownValues<'a>,
    /// Every path to the def passes the send, so the send's first execution can't carry it.
    follows_first_send: bool,
    /// After the send, the def is neither made again nor kept until the next send. So within one call to the
    /// function, only the send's first execution can carry it.
    ends_with_first_send: bool,
}

impl<'a> DefAtSend<'a> {
    /// `None` if no path brings the def to the send.
    fn new(paths: &PathAnalysis<'a>, id: DefId, send: NodeId, budget: &mut Budget) -> Attempt<Option<Self>> {
        let def = &paths.function.defs[id];
        let from_entry = paths.starting_at_entry(|_| false, budget)?;
        let from_def = paths.starting_at_def(&from_entry, id, budget)?;
        let Some(known) = from_def.and_then(|mut reached| reached.nodes.remove(&send)) else {
            return Ok(None);
        };
        let before_send = paths.starting_at_entry(|node| node == send, budget)?;
        let after_send = paths.propagate(send, KnownValues::new(), |_| false, budget)?;
        let until_redefined = paths.until_redefined(def.variable, send, KnownValues::new(), budget)?;
        Ok(Some(DefAtSend {
            known: paths.after_effects(send, known),
            follows_first_send: !before_send.nodes.contains_key(&def.node),
            ends_with_first_send: !after_send.nodes.contains_key(&def.node)
                && !until_redefined.nodes.contains_key(&send),
        }))
    }
}

/// Answers for many states, and keeps what it has worked out.
pub struct MessageDataflow<'a> {
    pub graph: &'a Graph<'a>,
    /// `None` for a function whose paths can't be analysed.
    paths: Map<FunctionId, Option<PathAnalysis<'a>>>,
    defs_at_sends: Map<(CallRef, DefId), Option<DefAtSend<'a>>>,
    /// For a receive and the values that are known after it, the uses that its message may reach.
    uses: Map<(End, KnownValues<'a>), Vec<UseId>>,
}

impl<'a> MessageDataflow<'a> {
    pub fn new(graph: &'a Graph<'a>) -> Self {
        MessageDataflow { graph, paths: Map::default(), defs_at_sends: Map::default(), uses: Map::default() }
    }

    /// Makes sure that `paths` has an entry for a function, and gives that function.
    fn prepare(&mut self, id: FunctionId) -> &'a Function {
        let function = &self.graph.program.functions[id];
        self.paths.entry(id).or_insert_with(|| PathAnalysis::new(function, None));
        function
    }

    /// The defs that `send` may carry in `state`, each with the iterations at which the paths of the function
    /// allow that. `always_has_peer` promises that the peer is never `MPI_PROC_NULL`, so that the send's
    /// first execution is its first iteration. Passing `false` is always sound.
    pub fn sent_defs(
        &mut self,
        interpreter: &mut Interpreter<'a>,
        state: StateId,
        send: End,
        always_has_peer: bool,
        budget: &mut Budget,
    ) -> Vec<(DefId, IterationBits)> {
        let call = send.site.call;
        let defs = self.graph.sent_defs(send);
        let function = self.prepare(call.function);
        let node = function.calls[call.call].node;
        // A persistent send reads its buffer at its starts instead.
        let reads_buffer_here =
            function.uses.iter().all(|used| used.kind != UseKind::Send(call.call) || used.node == node);
        let Some(paths) = self.paths[&call.function].as_ref().filter(|_| defs.len() > 1 && reads_buffer_here)
        else {
            return defs.iter().map(|def| (*def, ALL_ITERATIONS)).collect();
        };
        let is_entered_once = interpreter.slice.facts.entered_once.contains(&call.function);
        let mut iterations_of = |def: DefId| -> Attempt<IterationBits> {
            budget.spend(8)?;
            let at_send = match self.defs_at_sends.entry((call, def)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(DefAtSend::new(paths, def, node, budget)?),
            };
            let Some(at_send) = at_send else { return Ok(0) };
            let in_state = interpreter.known_values(state, None, at_send.known.keys().copied());
            if in_state.iter().any(|(slot, value)| !value.overlaps(at_send.known[slot])) {
                return Ok(0);
            }
            let mut iterations = ALL_ITERATIONS;
            if at_send.follows_first_send && always_has_peer {
                iterations &= !FIRST_ITERATION;
            }
            if at_send.ends_with_first_send && is_entered_once {
                iterations &= FIRST_ITERATION;
            }
            Ok(iterations)
        };
        defs.iter()
            .map(|def| (*def, iterations_of(*def).unwrap_or(ALL_ITERATIONS)))
            .filter(|(_, iterations)| *iterations != 0)
            .collect()
    }

    /// The uses that the message of `receive` may reach, once it has been `received` in `state`.
    pub fn reached_uses(
        &mut self,
        interpreter: &mut Interpreter<'a>,
        state: StateId,
        received: &Received,
        receive: End,
        budget: &mut Budget,
    ) -> Vec<UseId> {
        let call = receive.site.call;
        let candidates = self.graph.message_uses(receive);
        let function = self.prepare(call.function);
        let node = function.calls[call.call].node;
        let Some(paths) = self.paths[&call.function].as_ref().filter(|_| !candidates.is_empty()) else {
            return candidates.to_vec();
        };
        let key = (receive, interpreter.known_values(state, Some(received), paths.tested.iter().copied()));
        let find_uses = || -> Attempt<Vec<UseId>> {
            budget.spend(paths.tested.len())?;
            if let Some(uses) = self.uses.get(&key) {
                return Ok(uses.clone());
            }
            let (_, known) = &key;
            let mut uses = Vec::new();
            for def in function.defs.iter().filter(|def| def.carries.contains(&call.call)) {
                let of_variable =
                    candidates.iter().filter(|used| function.uses[**used].variable == def.variable);
                if def.node == node {
                    let reached = paths.until_redefined(def.variable, node, known.clone(), budget)?;
                    uses.extend(of_variable.filter(|used| paths.reaches_use(&reached, **used)));
                } else {
                    // The def is at a later wait, of which the values at the receive say nothing.
                    uses.extend(of_variable);
                }
            }
            self.uses.insert(key, uses.clone());
            Ok(uses)
        };
        find_uses().unwrap_or_else(|_| candidates.to_vec())
    }
}
