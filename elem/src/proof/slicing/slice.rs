//! A backward slice from the communication calls: the values, nodes and calls that bear on which rank sends
//! what to whom. The interpreter follows nothing else.
//!
//! ```c
//! int right = (rank + 1) % size;  // needed: it is the peer
//! relax(grid);                    // not needed: it writes nothing that is, and does not communicate
//! if (step % 2) MPI_Send(grid, n, MPI_DOUBLE, right, 0, comm); // so `step` is needed too
//! ```
//!
//! Skipping the rest is sound, since every write to a needed value and every branch that decides a needed
//! node is needed too, and a value that is not needed counts as unknown.

use std::collections::BTreeSet;

use vali_model::mpi::{Kind, MpiFunction, Role};
use vali_model::{Call, Expr, FunctionId, NodeId, Slot};

use super::aliases::{AliasSet, Aliases, ObjectRoot, local_under};
use super::control_dependence::ControlDependence;
use super::liveness::Liveness;
use crate::CallRef;
use crate::proof::collections::{Map, Set};
use crate::proof::mpi_calls::{
    collective_counts, communicates, is_blocking_broadcast, is_event, makes_communicator, written_arguments,
};
use crate::proof::program_facts::ProgramFacts;
use crate::proof::rank_classes::cubed_variable;
use crate::proof::values::implied_comparisons;

/// Something that a slice may hold.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Need {
    /// Every slice holds this. It fills the place of a premise that a rule doesn't have.
    Always,
    /// The values of the objects in a set.
    Values(AliasSet),
    /// The writes to the objects in a set, since their values or those of their fields are needed.
    Writes(AliasSet),
    /// What a node does.
    Node(FunctionId, NodeId),
    /// Which way a branch goes.
    Outcome(FunctionId, NodeId),
    /// Entering the callee at one call.
    Call(CallRef),
    /// A function that some needed call enters.
    Entry(FunctionId),
    /// Every call to a function, since it communicates, or writes something needed outside its frame.
    SideEffects(FunctionId),
    /// The `int`s that messages carry, since some that are received are needed.
    Payloads,
}

/// Once both premises are needed, so are the consequences.
struct Rule {
    premises: [Need; 2],
    consequences: Vec<Need>,
}

/// The part of one image (an executable with its libraries) that the interpreter follows.
pub struct Slice<'a> {
    pub facts: &'a ProgramFacts<'a>,
    pub aliases: &'a Aliases<'a>,
    /// The slice is for the search of interleavings, in which ranks learn from what they receive, and wait
    /// for their requests.
    pub for_interleavings: bool,
    needs: Set<Need>,
    /// The control dependences of each function in the slice.
    pub control: Map<FunctionId, ControlDependence>,
    /// The live locals of each function in the slice.
    pub liveness: Map<FunctionId, Liveness>,
    /// What each function itself writes outside its frame.
    written: Map<FunctionId, BTreeSet<AliasSet>>,
    /// The rules are only kept while the slice is made.
    rules: Vec<Rule>,
}

impl<'a> Slice<'a> {
    pub fn new(facts: &'a ProgramFacts<'a>, aliases: &'a Aliases<'a>, for_interleavings: bool) -> Self {
        let mut slice = Slice {
            facts,
            aliases,
            for_interleavings,
            needs: Set::default(),
            control: Map::default(),
            liveness: Map::default(),
            written: Map::default(),
            rules: Vec::new(),
        };
        for &id in &facts.sequential {
            slice.add_function_rules(id);
        }
        slice.add_field_rules();
        slice.apply_rules();
        let liveness_of = |id: FunctionId| {
            let is_followed =
                |slot| aliases.root(ObjectRoot::Local(id, slot)).is_some_and(|set| slice.follows(set));
            Liveness::new(facts.function(id), is_followed)
        };
        slice.liveness = slice.control.keys().map(|id| (*id, liveness_of(*id))).collect();
        slice
    }

    pub fn needs(&self, need: Need) -> bool {
        self.needs.contains(&need)
    }

    /// Whether a write to an object of this set matters.
    pub fn follows(&self, set: AliasSet) -> bool {
        self.needs(Need::Writes(set)) || self.needs(Need::Values(set))
    }

    /// The followed sets that a call may write, outside the frames that it makes.
    pub fn written_under(&self, call: CallRef) -> BTreeSet<AliasSet> {
        let mut entered = BTreeSet::new();
        let mut sets = BTreeSet::new();
        let mut stack = vec![call];
        while let Some(call) = stack.pop() {
            for &function in self.facts.targets(call) {
                if self.needs(Need::SideEffects(function)) && entered.insert(function) {
                    sets.extend(
                        self.written.get(&function).into_iter().flatten().filter(|set| self.follows(**set)),
                    );
                    stack.extend(
                        self.facts.function(function).calls.ids().map(|call| CallRef { function, call }),
                    );
                }
            }
        }
        sets.into_iter().flat_map(|set| self.aliases.with_fields(set)).collect()
    }

    /// Fills in `needs`, by applying the rules and the control dependences until nothing more follows.
    fn apply_rules(&mut self) {
        let rules = std::mem::take(&mut self.rules);
        let mut rules_by_premise = Map::<Need, Vec<&Rule>>::default();
        for rule in &rules {
            for premise in rule.premises {
                rules_by_premise.entry(premise).or_default().push(rule);
            }
        }
        let mut stack = vec![Need::Entry(self.facts.main), Need::Always];
        while let Some(need) = stack.pop() {
            let is_unknowable = matches!(need, Need::Values(set) if self.aliases.has_escaped(set));
            if is_unknowable || !self.needs.insert(need) {
                continue;
            }
            for rule in rules_by_premise.get(&need).into_iter().flatten() {
                if rule.premises.iter().all(|premise| self.needs(*premise)) {
                    stack.extend(&rule.consequences);
                }
            }
            match need {
                Need::Entry(id) => _ = self.control_of(id),
                Need::Node(id, node) => {
                    let branches = &self.control_of(id).deciding_branches[node];
                    stack.extend(branches.iter().map(|branch| Need::Outcome(id, *branch)));
                }
                Need::Outcome(id, node) => {
                    stack.push(Need::Node(id, node));
                    stack.extend(self.reads(id, &self.facts.function(id).nodes[node].test));
                }
                _ => {}
            }
        }
    }

    /// A function's control dependences, which are worked out when they are first needed.
    fn control_of(&mut self, id: FunctionId) -> &ControlDependence {
        let facts = self.facts;
        let function = facts.function(id);
        let node_communicates = |node: NodeId| {
            function.nodes[node].call.is_some_and(|call| {
                communicates(&function.calls[call])
                    || facts.leads_to_communication(CallRef { function: id, call })
            })
        };
        self.control.entry(id).or_insert_with(|| ControlDependence::new(function, node_communicates))
    }

    /// What is needed to evaluate `values` in the function `id`.
    fn reads(&self, id: FunctionId, values: impl IntoIterator<Item = &'a Expr>) -> Vec<Need> {
        let mut needs = Vec::new();
        for value in values {
            value.walk(&mut |part| {
                if let Expr::Read(slot) = part {
                    needs.extend(self.aliases.object(id, slot).map(Need::Values));
                }
            });
        }
        needs
    }

    fn add_rule(&mut self, premise: Need, consequences: Vec<Need>) {
        self.rules.push(Rule { premises: [premise, Need::Always], consequences });
    }

    /// A write to a struct matters once the value of any of its fields is needed.
    fn add_field_rules(&mut self) {
        let premises = self.rules.iter().flat_map(|rule| rule.premises);
        let written: BTreeSet<AliasSet> =
            premises.filter_map(|need| if let Need::Writes(set) = need { Some(set) } else { None }).collect();
        for whole in written {
            for part in self.aliases.with_fields(whole) {
                self.add_rule(Need::Values(part), vec![Need::Writes(whole)]);
            }
        }
    }

    /// Adds that a node writes `set`. If that write matters, so do the node and its `inputs`. `is_local` says
    /// that the write stays within the node's frame. It then matters only if the function is entered for
    /// another reason.
    fn add_write(
        &mut self,
        (id, node): (FunctionId, NodeId),
        set: Option<AliasSet>,
        is_local: bool,
        inputs: Vec<Need>,
    ) {
        let Some(set) = set else { return };
        let mut consequences = inputs;
        consequences.push(Need::Node(id, node));
        if is_local {
            self.rules.push(Rule { premises: [Need::Writes(set), Need::Entry(id)], consequences });
        } else {
            consequences.push(Need::SideEffects(id));
            self.written.entry(id).or_default().insert(set);
            self.add_rule(Need::Writes(set), consequences);
        }
    }

    /// Adds that a node assigns to `slot` a value that is computed from `inputs`.
    fn add_assignment(&mut self, (id, node): (FunctionId, NodeId), slot: &'a Slot, mut inputs: Vec<Need>) {
        let is_local = match slot {
            Slot::At(pointer) => {
                inputs.extend(self.reads(id, [&**pointer]));
                local_under(pointer).is_some()
            }
            slot => matches!(slot, Slot::Local(_)),
        };
        self.add_write((id, node), self.aliases.object(id, slot), is_local, inputs);
    }

    fn add_function_rules(&mut self, id: FunctionId) {
        let function = self.facts.function(id);
        for (node_id, node) in function.nodes.entries() {
            for effect in &node.effects {
                self.add_assignment((id, node_id), &effect.slot, self.reads(id, [&effect.value]));
            }
            // A check that the size is a cube may end in a dead end, and so decide nothing that is needed.
            let mut comparisons = node.test.iter().flat_map(|test| implied_comparisons(test, true));
            if comparisons.any(|(_, subject, _)| cubed_variable(subject).is_some()) {
                self.add_rule(Need::Entry(id), self.reads(id, &node.test));
            }
            if node.returns.is_some() {
                let result = self.aliases.root(ObjectRoot::Result(id));
                self.add_write((id, node_id), result, true, self.reads(id, &node.returns));
            }
        }
        for (call_id, call) in function.calls.entries() {
            let call_ref = CallRef { function: id, call: call_id };
            match call.mpi_function() {
                Some(mpi) => self.add_mpi_rules(call_ref, call, mpi),
                None => self.add_call_rules(call_ref, call),
            }
        }
    }

    fn add_call_rules(&mut self, call_ref: CallRef, call: &'a Call) {
        let caller = call_ref.function;
        let targets = if self.facts.follows(call_ref) { self.facts.targets(call_ref) } else { &[] };
        let mut result_inputs = Vec::new();
        for &target in targets {
            self.add_rule(Need::SideEffects(target), vec![Need::Call(call_ref), Need::SideEffects(caller)]);
            self.add_rule(Need::Call(call_ref), vec![Need::Node(caller, call.node), Need::Entry(target)]);
            result_inputs.extend(self.aliases.root(ObjectRoot::Result(target)).map(Need::Values));
            result_inputs.push(Need::Call(call_ref));
            let this = self.facts.function(target).memory.this.zip(call.object.as_ref());
            for (slot, argument) in (0..).zip(&call.arguments).chain(this) {
                if let Some(parameter) = self.aliases.root(ObjectRoot::Local(target, slot)) {
                    let premises = [Need::Call(call_ref), Need::Writes(parameter)];
                    self.rules.push(Rule { premises, consequences: self.reads(caller, [argument]) });
                }
            }
        }
        if let Some(slot) = &call.result {
            self.add_assignment((caller, call.node), slot, result_inputs);
        }
    }

    /// What is needed to know an MPI call's arguments that have one of `roles`, and what they point to.
    fn mpi_arguments(&self, id: FunctionId, call: &'a Call, mpi: &MpiFunction, roles: &[Role]) -> Vec<Need> {
        let mut needs = Vec::new();
        for (parameter, argument) in mpi.parameters.iter().zip(&call.arguments) {
            if roles.contains(&parameter.role) {
                needs.extend(self.reads(id, [argument]));
                if parameter.ty.is_pointer() {
                    needs.extend(self.aliases.target(id, argument).map(Need::Values));
                }
            }
        }
        needs
    }

    fn add_mpi_rules(&mut self, call_ref: CallRef, call: &'a Call, mpi: &MpiFunction) {
        use Role::*;
        let id = call_ref.function;
        let node = (id, call.node);
        if mpi.kind == Kind::Size {
            self.add_rule(Need::Entry(id), self.mpi_arguments(id, call, mpi, &[Result]));
        }

        // These are the inputs of whatever the call writes.
        let mut inputs = self.mpi_arguments(id, call, mpi, &[Communicator, Root]);
        if !mpi.has_sites() {
            inputs.extend(self.mpi_arguments(id, call, mpi, &[Grid, Dimensions, In, InOut]));
        } else if self.for_interleavings && call.moves_ints {
            inputs.push(Need::Payloads);
            inputs.extend(self.mpi_arguments(id, call, mpi, &[ReceiveCount]));
            if mpi.sends() || is_blocking_broadcast(mpi) {
                let sent = self.mpi_arguments(id, call, mpi, &[SendBuffer, ReplaceBuffer, InOut, In]);
                self.add_rule(Need::Payloads, sent);
            }
        }
        for pointer in written_arguments(call) {
            let inputs = [self.reads(id, [pointer]), inputs.clone()].concat();
            self.add_write(node, self.aliases.target(id, pointer), local_under(pointer).is_some(), inputs);
        }
        if let Some(slot) = &call.result {
            self.add_assignment(node, slot, inputs);
        }

        // These calls are where the slice starts.
        if self.facts.follows(call_ref) && (is_event(mpi, self.for_interleavings) || makes_communicator(mpi))
        {
            let mut roles = vec![Destination, Source, SendTag, ReceiveTag, Root, Communicator];
            if self.for_interleavings {
                roles.extend([Requests, RequestCount]);
                if mpi.receives() {
                    roles.push(NewRequest);
                }
            }
            let mut needs = self.mpi_arguments(id, call, mpi, &roles);
            needs.extend(self.reads(id, collective_counts(call, mpi)));
            needs.extend([Need::Node(id, call.node), Need::SideEffects(id)]);
            self.add_rule(Need::Always, needs);
        }
    }
}
