//! The values, nodes and calls that bear on who talks to whom. Proofs follow nothing else.

use std::collections::BTreeSet;

use vali_model::mpi::{Flow, Kind, MpiFunction, Role};
use vali_model::{Call, Expr, FunctionId, NodeId, Slot};

use super::aliases::{local_under, written_by};
use super::liveness::Liveness;
use super::{Alias, Aliases, Root, Scene, Walkway, makes_communicator, talks, transfers};
use crate::CallRef;
use crate::proof::classes::cubed;
use crate::proof::values::implied;
use crate::proof::{Map, Set};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Need {
    Always,
    /// The values of these objects.
    Values(Alias),
    /// Those of these objects or of any of their fields.
    Within(Alias),
    Node(FunctionId, NodeId),
    /// Which way a branch goes.
    Outcome(FunctionId, NodeId),
    Call(CallRef),
    Entry(FunctionId),
    /// Every call to a function, since it talks or writes what outlasts it.
    Effects(FunctionId),
    Payloads,
}

pub struct Slice<'a> {
    pub scene: &'a Scene<'a>,
    pub aliases: &'a Aliases<'a>,
    /// Ranks learn from what they receive, and wait for their requests.
    pub has_replies: bool,
    needs: Set<Need>,
    pub walkways: Map<FunctionId, Walkway>,
    pub liveness: Map<FunctionId, Liveness>,
    /// What each function itself writes outside its frame.
    written: Map<FunctionId, BTreeSet<Alias>>,
    /// Once both of the first are needed, so are the others.
    rules: Vec<([Need; 2], Vec<Need>)>,
}

/// Whether a rank's script has a step for it.
pub fn is_event(function: &MpiFunction, has_replies: bool) -> bool {
    match function.kind {
        Kind::Collective(flow) => flow == Flow::All || (has_replies && flow != Flow::None),
        Kind::Probe => has_replies && function.name == "MPI_Probe",
        Kind::WaitAll => has_replies,
        _ => transfers(function),
    }
}

impl<'a> Slice<'a> {
    pub fn new(scene: &'a Scene<'a>, aliases: &'a Aliases<'a>, has_replies: bool) -> Self {
        let (needs, walkways, liveness, written, rules) = Default::default();
        let mut slice = Slice { scene, aliases, has_replies, needs, walkways, liveness, written, rules };
        scene.timed.iter().for_each(|id| slice.add_rules(*id));
        let wholes = slice.rules.iter().flat_map(|(when, _)| when);
        let wholes = wholes.filter_map(|need| if let Need::Within(set) = need { Some(*set) } else { None });
        for whole in BTreeSet::from_iter(wholes) {
            let rule = |part| ([Need::Values(part), Need::Always], vec![Need::Within(whole)]);
            slice.rules.extend(aliases.within(whole).into_iter().map(rule));
        }
        slice.settle();
        let is_followed = |id, slot| aliases.root(Root::Local(id, slot)).is_some_and(|set| slice.holds(set));
        let liveness =
            |id: &FunctionId| (*id, Liveness::new(scene.function(*id), |slot| is_followed(*id, slot)));
        slice.liveness = slice.walkways.keys().map(liveness).collect();
        slice
    }

    pub fn needs(&self, need: Need) -> bool {
        self.needs.contains(&need)
    }

    /// Whether a write to one of these objects matters.
    pub fn holds(&self, set: Alias) -> bool {
        self.needs(Need::Within(set)) || self.needs(Need::Values(set))
    }

    /// All that a call may write outside the frames that it makes.
    pub fn written_under(&self, call: CallRef) -> BTreeSet<Alias> {
        let (mut stack, mut entered, mut sets) = (vec![call], BTreeSet::new(), BTreeSet::new());
        while let Some(call) = stack.pop() {
            for &function in self.scene.image.targets(call.function, call.call) {
                if self.needs(Need::Effects(function)) && entered.insert(function) {
                    sets.extend(
                        self.written.get(&function).into_iter().flatten().filter(|set| self.holds(**set)),
                    );
                    stack.extend(
                        self.scene.function(function).calls.ids().map(|call| CallRef { function, call }),
                    );
                }
            }
        }
        sets.into_iter().flat_map(|set| self.aliases.within(set)).collect()
    }

    fn settle(&mut self) {
        let (rules, mut waiting) = (std::mem::take(&mut self.rules), Map::<Need, Vec<usize>>::default());
        for (index, (when, _)) in rules.iter().enumerate() {
            when.iter().for_each(|need| waiting.entry(*need).or_default().push(index));
        }
        let mut stack = vec![Need::Entry(self.scene.main), Need::Always];
        while let Some(need) = stack.pop() {
            if matches!(need, Need::Values(set) if self.aliases.is_wild(set)) || !self.needs.insert(need) {
                continue;
            }
            let fired = waiting.get(&need).into_iter().flatten().map(|index| &rules[*index]);
            stack.extend(
                fired.filter(|(when, _)| when.iter().all(|need| self.needs(*need))).flat_map(|rule| &rule.1),
            );
            match need {
                Need::Entry(id) => _ = self.walkway(id),
                Need::Node(id, node) => stack
                    .extend(self.walkway(id).deciders[node].iter().map(|branch| Need::Outcome(id, *branch))),
                Need::Outcome(id, node) => {
                    stack.push(Need::Node(id, node));
                    stack.extend(self.reads(id, &self.scene.function(id).nodes[node].test));
                }
                _ => {}
            }
        }
    }

    fn walkway(&mut self, id: FunctionId) -> &Walkway {
        let (scene, function) = (self.scene, self.scene.function(id));
        let leads_to_talk = |call| {
            talks(&function.calls[call])
                || scene.image.targets(id, call).iter().any(|callee| scene.talkers.contains(callee))
        };
        let talks = |node: NodeId| function.nodes[node].call.is_some_and(leads_to_talk);
        self.walkways.entry(id).or_insert_with(|| Walkway::new(function, talks))
    }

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

    /// A node writes `set`, which is in its own frame if `is_own`. If that matters, so does `then`.
    fn add_write(
        &mut self,
        (id, node): (FunctionId, NodeId),
        set: Option<Alias>,
        is_own: bool,
        mut then: Vec<Need>,
    ) {
        let Some(set) = set else { return };
        then.push(Need::Node(id, node));
        if !is_own {
            then.push(Need::Effects(id));
            self.written.entry(id).or_default().insert(set);
        }
        self.rules.push(([Need::Within(set), if is_own { Need::Entry(id) } else { Need::Always }], then));
    }

    fn add_store(&mut self, at: (FunctionId, NodeId), slot: &'a Slot, mut then: Vec<Need>) {
        let is_own = match slot {
            Slot::At(pointer) => {
                then.extend(self.reads(at.0, [&**pointer]));
                local_under(pointer).is_some()
            }
            slot => matches!(slot, Slot::Local(_)),
        };
        self.add_write(at, self.aliases.object(at.0, slot), is_own, then);
    }

    fn add_rules(&mut self, id: FunctionId) {
        let function = self.scene.function(id);
        for (at, node) in function.nodes.entries() {
            for effect in &node.effects {
                self.add_store((id, at), &effect.slot, self.reads(id, [&effect.value]));
            }
            // A check of the size may end in a dead end, and so decide nothing that is needed.
            if node.test.iter().flat_map(|test| implied(test, true)).any(|(_, own, _)| cubed(own).is_some()) {
                self.rules.push(([Need::Entry(id), Need::Always], self.reads(id, &node.test)));
            }
            if node.returns.is_some() {
                self.add_write(
                    (id, at),
                    self.aliases.root(Root::Result(id)),
                    true,
                    self.reads(id, &node.returns),
                );
            }
        }
        for (call, made) in function.calls.entries() {
            let call = CallRef { function: id, call };
            match made.mpi_function() {
                Some(mpi) => self.add_mpi(call, made, mpi),
                None => self.add_call(call, made),
            }
        }
    }

    fn add_call(&mut self, call: CallRef, made: &'a Call) {
        let (id, mut for_result) = (call.function, Vec::new());
        for &target in self.scene.image.targets(id, call.call).iter().filter(|_| self.scene.follows(call)) {
            self.rules
                .push(([Need::Effects(target), Need::Always], vec![Need::Call(call), Need::Effects(id)]));
            self.rules.push((
                [Need::Call(call), Need::Always],
                vec![Need::Node(id, made.node), Need::Entry(target)],
            ));
            for_result.extend(self.aliases.root(Root::Result(target)).map(Need::Values));
            for_result.push(Need::Call(call));
            let this = self.scene.function(target).memory.this;
            for (slot, argument) in (0..).zip(&made.arguments).chain(this.zip(made.object.as_ref())) {
                let parameter = self.aliases.root(Root::Local(target, slot));
                let reads = self.reads(id, [argument]);
                self.rules.extend(parameter.map(|set| ([Need::Call(call), Need::Within(set)], reads)));
            }
        }
        made.result.iter().for_each(|slot| self.add_store((id, made.node), slot, for_result.clone()));
    }

    fn add_mpi(&mut self, call: CallRef, made: &'a Call, mpi: &MpiFunction) {
        use Role::*;
        let (id, at) = (call.function, (call.function, made.node));
        let given = |slice: &Self, is_wanted: &dyn Fn(Role) -> bool| {
            let wanted = || mpi.parameters.iter().zip(&made.arguments).filter(|(own, _)| is_wanted(own.role));
            let pointers = wanted().filter(|(own, _)| own.c_type.ends_with('*'));
            let mut needs = slice.reads(id, wanted().map(|(_, value)| value));
            needs.extend(
                pointers.filter_map(|(_, pointer)| slice.aliases.target(id, pointer)).map(Need::Values),
            );
            needs
        };
        if mpi.kind == Kind::Size {
            self.rules.push(([Need::Entry(id), Need::Always], given(self, &|role| role == Result)));
        }
        let has_data = mpi.has_sites();
        let mut inputs = given(self, &|role| match role {
            Communicator | Root => true,
            Grid | Dimensions | In | InOut => !has_data,
            _ => false,
        });
        if has_data && self.has_replies && made.moves_ints {
            inputs.push(Need::Payloads);
            inputs.extend(given(self, &|role| role == ReceiveCount));
            let is_sent = |role| matches!(role, SendBuffer | ReplaceBuffer | InOut | In);
            let sent =
                if mpi.sends() || mpi.name == "MPI_Bcast" { given(self, &is_sent) } else { Vec::new() };
            self.rules.push(([Need::Payloads, Need::Always], sent));
        }
        for pointer in written_by(made) {
            let then = [self.reads(id, [pointer]), inputs.clone()].concat();
            self.add_write(at, self.aliases.target(id, pointer), local_under(pointer).is_some(), then);
        }
        made.result.iter().for_each(|slot| self.add_store(at, slot, inputs.clone()));
        if self.scene.follows(call) && (is_event(mpi, self.has_replies) || makes_communicator(mpi)) {
            let mut needs = given(self, &|role| match role {
                Destination | Source | SendTag | ReceiveTag | Root | Communicator => true,
                Requests | RequestCount => self.has_replies,
                NewRequest => self.has_replies && mpi.receives(),
                _ => false,
            });
            needs.extend(self.reads(id, counts_of(made, mpi)));
            needs.extend([Need::Node(id, made.node), Need::Effects(id)]);
            self.rules.push(([Need::Always; 2], needs));
        }
    }
}

/// The counts of a collective. Unless they are positive, it need not wait for anyone.
pub fn counts_of<'c>(call: &'c Call, mpi: &MpiFunction) -> impl Iterator<Item = &'c Expr> {
    let is_count =
        |own: &vali_model::mpi::Parameter| mpi.is_collective() && own.role == Role::In && own.c_type == "int";
    call.arguments.iter().zip(&mpi.parameters).filter(move |(_, own)| is_count(own)).map(|(count, _)| count)
}
