//! The abstract interpreter of the rank inference. It analyses a function once for each distinct set of
//! known arguments and globals, so `put(rank + 1)` and `put(0)` give the send in `put` different peers.
//!
//! One such analysis is a *context*, which has nothing to do with `--context`. Past the limits below, the
//! interpreter forgets values. That keeps every node that may be reached, and some more.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use vali_model::mpi::{Kind, Role};
use vali_model::{
    Call, CallId, EdgeId, EdgeOutcome, Function, FunctionId, Image, NodeId, Program, Slot, Table,
};

use super::globals::Globals;
use super::group::RankGroup;
use super::state::{AbstractState, Evaluator, GlobalValues};
use super::value::{AbstractValue, CommKind};
use crate::worklist::{NodeOrder, Worklist};

const MAX_CONTEXTS_PER_FUNCTION: usize = 32;
const MAX_CALL_DEPTH: usize = 64;
/// The most values that the visits to one context's nodes may handle in all.
const MAX_WORK: usize = 4_000_000;
/// A function with more nodes, that has nothing to do with MPI or the rank, is not worth passing constants to.
const MAX_SMALL_FUNCTION: usize = 16;

/// A position in [`IntervalInterpreter::contexts`].
pub type ContextId = usize;

/// The result of analysing a function for one state at its entry.
pub struct CallContext {
    pub function: FunctionId,
    /// Whether each node may be reached.
    pub nodes: Table<NodeId, bool>,
    /// Whether each edge may be taken.
    pub edges: Table<EdgeId, bool>,
    /// The contexts that each call enters.
    pub callees: Table<CallId, Vec<ContextId>>,
    /// The arguments of each MPI call.
    pub arguments: Table<CallId, Vec<AbstractValue>>,
}

impl CallContext {
    fn unreached(id: FunctionId, function: &Function) -> CallContext {
        CallContext {
            function: id,
            nodes: function.nodes.filled(false),
            edges: function.edges.filled(false),
            callees: function.calls.filled(Vec::new()),
            arguments: function.calls.filled(Vec::new()),
        }
    }
}

/// What holds when a function returns.
#[derive(Clone)]
struct Exit<'a> {
    result: AbstractValue,
    /// Only its globals are of use to the caller.
    state: AbstractState<'a>,
}

impl<'a> Exit<'a> {
    fn new(result: AbstractValue, globals: GlobalValues<'a>) -> Self {
        Exit { result, state: AbstractState::with_globals(globals) }
    }

    /// Makes `joined` cover this exit too.
    fn join_into(self, joined: &mut Option<Exit<'a>>) {
        match joined {
            Some(joined) => {
                joined.result = joined.result.join(&self.result, false);
                joined.state.join(&self.state, false);
            }
            None => *joined = Some(self),
        }
    }
}

/// The fixpoint computation for one context, while it runs.
struct Fixpoint<'a, 'o> {
    function: &'a Function,
    order: &'o NodeOrder,
    context: CallContext,
    /// The state at the start of each node that has been reached.
    states: Table<NodeId, Option<AbstractState<'a>>>,
    worklist: Worklist<'o>,
    /// The edges that the values so far contradict, though the rank doesn't rule them out. They are followed
    /// last, so that they don't blur the values on an edge that turns out to be possible anyway.
    postponed: BTreeMap<EdgeId, AbstractState<'a>>,
}

impl<'a> Fixpoint<'a, '_> {
    /// The next node to visit, or `None` at the fixpoint.
    fn next_node(&mut self) -> Option<NodeId> {
        loop {
            if let Some(node) = self.worklist.pop() {
                return Some(node);
            }
            let (edge, state) = self.postponed.pop_first()?;
            self.follow(edge, state);
        }
    }

    /// Carries `state` along an edge, and queues the node at its end if that node's state changes.
    fn follow(&mut self, id: EdgeId, state: AbstractState<'a>) {
        let edge = &self.function.edges[id];
        self.context.edges[id] = true;
        let has_changed = match &mut self.states[edge.to] {
            Some(old) => old.join(&state, self.order.is_back_edge(edge.from, edge.to)),
            unreached => {
                *unreached = Some(state);
                true
            }
        };
        if has_changed {
            self.worklist.push(edge.to);
        }
    }

    /// Follows or postpones the edges out of a node, except those that the rank rules out and exceptions.
    fn branch(&mut self, id: NodeId, evaluator: &Evaluator<'a>, mut state: AbstractState<'a>) {
        let function = self.function;
        let node = &function.nodes[id];
        let outcome = |edge: &EdgeId| &function.edges[*edge].outcome;
        let Some(test) = &node.test else {
            for edge in node.edges.iter().filter(|edge| *outcome(edge) != EdgeOutcome::Throws) {
                self.follow(*edge, state.clone());
            }
            return;
        };
        let value = evaluator.evaluate(&state, test);
        let is_possible = |edge: &EdgeId| value.allows(outcome(edge), node.edges.iter().map(outcome));
        // Other constants rule out nothing: code that they make dead is for the user to see as uncovered.
        let kept: Vec<_> =
            node.edges.iter().filter(|edge| !value.depends_on_rank || is_possible(edge)).collect();
        state.has_diverged |= kept.len() < node.edges.len();
        for edge in kept {
            let mut state = state.clone();
            if matches!(outcome(edge), EdgeOutcome::True | EdgeOutcome::False) {
                evaluator.assume(&mut state, test, *outcome(edge) == EdgeOutcome::True);
            }
            if is_possible(edge) || self.context.edges[*edge] {
                self.postponed.remove(edge);
                self.follow(*edge, state);
            } else {
                self.postponed.insert(*edge, state);
            }
        }
    }
}

/// Analyses one image (an executable with its libraries) for one group of ranks.
pub struct IntervalInterpreter<'a> {
    program: &'a Program,
    image: &'a Image,
    globals: &'a Globals<'a>,
    /// The functions that lead to an MPI call.
    calls_mpi: &'a BTreeSet<FunctionId>,
    group: RankGroup,
    pub contexts: Vec<CallContext>,
    /// The exit of each context, or `None` if it never returns.
    exits: Vec<Option<Exit<'a>>>,
    context_ids: HashMap<(FunctionId, AbstractState<'a>), ContextId>,
    context_counts: HashMap<FunctionId, usize>,
    /// The functions that are being analysed now.
    call_stack: Vec<FunctionId>,
    /// The contexts that were too deep in the call stack to analyse at once.
    deferred: Vec<ContextId>,
}

impl<'a> IntervalInterpreter<'a> {
    pub fn new(
        program: &'a Program,
        image: &'a Image,
        globals: &'a Globals<'a>,
        calls_mpi: &'a BTreeSet<FunctionId>,
        group: RankGroup,
    ) -> Self {
        IntervalInterpreter {
            program,
            image,
            globals,
            calls_mpi,
            group,
            contexts: Vec::new(),
            exits: Vec::new(),
            context_ids: HashMap::new(),
            context_counts: HashMap::new(),
            call_stack: Vec::new(),
            deferred: Vec::new(),
        }
    }

    /// Analyses an entry point and all that it calls. Only `main` starts with the globals' initial values.
    pub fn start(&mut self, function: FunctionId, is_main: bool) -> ContextId {
        let known = self.globals.variable.iter().filter(|(_, value)| is_main && !value.is_unknown());
        let globals = known.map(|(key, value)| (*key, *value)).collect();
        let context = self.enter(function, AbstractState::with_globals(globals));
        while let Some(deferred) = self.deferred.pop() {
            self.analyse(deferred, &AbstractState::default());
        }
        context
    }

    /// The context of `function` for the state `entry`, which is analysed now if it is new.
    fn enter(&mut self, function: FunctionId, entry: AbstractState<'a>) -> ContextId {
        let key = (function, entry);
        if let Some(context) = self.context_ids.get(&key) {
            return *context;
        }
        let (_, entry) = &key;
        let is_too_deep = self.call_stack.len() >= MAX_CALL_DEPTH;
        let has_too_many =
            self.context_counts.get(&function).is_some_and(|count| *count >= MAX_CONTEXTS_PER_FUNCTION);
        if entry.size() > 0 && (is_too_deep || has_too_many || self.call_stack.contains(&function)) {
            return self.enter(function, AbstractState::default());
        }
        // Until the analysis is done, a recursive call finds an exit that promises nothing.
        let context = self.contexts.len();
        self.contexts.push(CallContext::unreached(function, &self.program.functions[function]));
        self.exits.push(Some(Exit::new(AbstractValue::UNKNOWN, GlobalValues::new())));
        self.context_ids.insert(key.clone(), context);
        *self.context_counts.entry(function).or_default() += 1;
        if is_too_deep {
            self.deferred.push(context);
        } else {
            self.analyse(context, entry);
        }
        context
    }

    fn analyse(&mut self, context: ContextId, entry: &AbstractState<'a>) {
        let id = self.contexts[context].function;
        self.call_stack.push(id);
        // After `longjmp`, values are whatever they were at the jump.
        let precise =
            if self.program.functions[id].returns_twice { None } else { self.solve(id, entry, false) };
        if let Some((solved, exit)) = precise.or_else(|| self.solve(id, &AbstractState::default(), true)) {
            self.contexts[context] = solved;
            self.exits[context] = exit;
        }
        self.call_stack.pop();
    }

    /// Runs one function to its fixpoint, and gives its context and its exit, if it can return. The whole
    /// result is `None` if that takes too much work, which can't happen with `ignores_values`.
    fn solve(
        &mut self,
        id: FunctionId,
        entry: &AbstractState<'a>,
        ignores_values: bool,
    ) -> Option<(CallContext, Option<Exit<'a>>)> {
        let function = &self.program.functions[id];
        let evaluator = Evaluator::new(function, self.globals, ignores_values);
        let order = NodeOrder::new(function);
        let mut fixpoint = Fixpoint {
            function,
            order: &order,
            context: CallContext::unreached(id, function),
            states: function.nodes.filled(None),
            worklist: Worklist::new(&order),
            postponed: BTreeMap::new(),
        };
        let mut first = AbstractState::with_globals(entry.globals.clone());
        for (slot, value) in &entry.locals {
            evaluator.assign(&mut first, &Slot::Local(*slot), *value);
        }
        fixpoint.states[Function::ENTRY] = Some(first);
        fixpoint.worklist.push(Function::ENTRY);

        let mut work = 0;
        let mut exit = None;
        while let Some(node_id) = fixpoint.next_node() {
            let node = &function.nodes[node_id];
            let Some(mut state) = fixpoint.states[node_id].clone() else { continue };
            work += state.size();
            if work > MAX_WORK {
                return None;
            }
            fixpoint.context.nodes[node_id] = true;
            for effect in &node.effects {
                let value = evaluator.evaluate(&state, &effect.value);
                evaluator.assign(&mut state, &effect.slot, value);
            }
            // A call that throws has not given its result, and may have changed any global.
            for edge in node.edges.iter().filter(|edge| function.edges[**edge].outcome == EdgeOutcome::Throws)
            {
                fixpoint.follow(*edge, AbstractState { globals: GlobalValues::new(), ..state.clone() });
            }
            if let Some(call) = node.call
                && !self.call(&evaluator, &mut fixpoint.context, call, &mut state)
            {
                continue;
            }
            if let Some(returned) = &node.returns {
                let result = evaluator.evaluate(&state, returned).depending_on_rank(state.has_diverged);
                Exit::new(result, state.globals.clone()).join_into(&mut exit);
            }
            fixpoint.branch(node_id, &evaluator, state);
        }
        Some((fixpoint.context, exit))
    }

    /// Applies a call to `state`, and notes it in `context`. Returns whether the call can return.
    fn call(
        &mut self,
        evaluator: &Evaluator<'a>,
        context: &mut CallContext,
        id: CallId,
        state: &mut AbstractState<'a>,
    ) -> bool {
        let call = &self.program.functions[context.function].calls[id];
        let arguments: Vec<AbstractValue> =
            call.arguments.iter().map(|argument| evaluator.evaluate(state, argument)).collect();
        let targets = if call.mpi { &[] } else { self.image.targets(context.function, id) };
        let mut exit = None;
        // A call that a template leaves open may go to a library's function instead.
        if targets.is_empty() || call.open_name().is_some() {
            exit = Some(Exit::new(self.library_result(call, &arguments), state.globals.clone()));
        }
        let mut callees = Vec::new();
        for &target in targets {
            let callee = self.enter(target, self.entry_state(target, &arguments, state));
            callees.push(callee);
            if let Some(callee_exit) = &self.exits[callee] {
                let after = if self.globals.users.contains(&target) { &callee_exit.state } else { &*state };
                Exit::new(callee_exit.result, after.globals.clone()).join_into(&mut exit);
            }
        }
        // States only grow, so what the last visit to a node notes covers the earlier visits.
        context.callees[id] = callees;
        context.arguments[id] = if call.mpi { arguments } else { Vec::new() };
        let Some(exit) = exit else { return false };
        if !evaluator.ignores_values {
            state.globals = exit.state.globals;
        }
        if let Some(slot) = &call.result {
            evaluator.assign(state, slot, exit.result);
        }
        true
    }

    /// The state in which a call enters `target`. It keeps only the values that are worth a new context:
    /// constants, communicators and the rank. An interval may still grow, and would make many contexts.
    fn entry_state(
        &self,
        target: FunctionId,
        arguments: &[AbstractValue],
        caller: &AbstractState<'a>,
    ) -> AbstractState<'a> {
        let callee = &self.program.functions[target];
        let uses_globals = self.globals.users.contains(&target);
        let takes_constants =
            uses_globals || self.calls_mpi.contains(&target) || callee.nodes.len() <= MAX_SMALL_FUNCTION;
        let is_stable = |value: &AbstractValue| {
            value.constant().is_some()
                || value.comm != CommKind::Unknown
                || (value.depends_on_rank && value.low == self.group.rank.low)
        };
        let passed = (0..callee.parameters).zip(arguments.iter().copied());
        let globals = caller.globals.iter().map(|(key, value)| (*key, *value));
        AbstractState {
            locals: passed
                .filter(|(_, value)| (value.depends_on_rank || takes_constants) && is_stable(value))
                .collect(),
            globals: globals.filter(|(_, value)| uses_globals && is_stable(value)).collect(),
            has_diverged: false,
        }
    }

    /// The rank, size or communicator that an MPI call hands back. Other libraries' results are unknown.
    fn library_result(&self, call: &Call, arguments: &[AbstractValue]) -> AbstractValue {
        let Some(function) = call.mpi_function() else { return AbstractValue::UNKNOWN };
        let comm =
            function.position(Role::Communicator).map_or(CommKind::Unknown, |index| arguments[index].comm);
        match (function.kind, comm.has_world_ranks()) {
            (Kind::Rank, true) => self.group.rank,
            (Kind::Size, true) => self.group.size,
            (Kind::Rank | Kind::Size, false) => AbstractValue::at_least(0),
            (Kind::Duplicate, true) => AbstractValue::communicator(CommKind::WorldCopy),
            (Kind::Duplicate, false) => AbstractValue::communicator(CommKind::Copy),
            (Kind::Derive | Kind::Assemble, _) => AbstractValue::communicator(CommKind::Derived),
            _ => AbstractValue::UNKNOWN,
        }
    }
}
