//! Runs a program abstractly on one rank, once for each different way that a function is entered.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use vali_model::mpi::{Kind, Role};
use vali_model::{Call, CallId, EdgeId, Function, FunctionId, Image, NodeId, Outcome, Program, Slot, Table};

use super::globals::Globals;
use super::state::{GlobalValues, Scope, State};
use super::value::{Comm, Value};
use super::{Class, Context};

// Past these limits values are forgotten, which keeps every node that may be reached, and some more.
const MAX_CONTEXTS: usize = 32;
const MAX_CALL_DEPTH: usize = 64;
const MAX_WORK: usize = 4_000_000;
/// A larger function that has nothing to do with MPI or the rank is not worth following constants into.
const SMALL: usize = 16;

/// A function's result and the globals after it; `None` if it never returns.
type Exit<'a> = Option<(Value, GlobalValues<'a>)>;

pub struct Interpreter<'a> {
    program: &'a Program,
    image: &'a Image,
    globals: &'a Globals<'a>,
    /// The functions that lead to an MPI call.
    talkers: &'a BTreeSet<FunctionId>,
    class: Class,
    pub contexts: Vec<Context>,
    exits: Vec<Exit<'a>>,
    known: HashMap<(FunctionId, State<'a>), usize>,
    entered: HashMap<FunctionId, usize>,
    active: Vec<FunctionId>,
    /// Contexts that were too deep to go into at once.
    deferred: Vec<usize>,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        program: &'a Program,
        image: &'a Image,
        globals: &'a Globals<'a>,
        talkers: &'a BTreeSet<FunctionId>,
        class: Class,
    ) -> Self {
        let (contexts, exits, known, entered, active, deferred) = Default::default();
        Interpreter {
            program,
            image,
            globals,
            talkers,
            class,
            contexts,
            exits,
            known,
            entered,
            active,
            deferred,
        }
    }

    /// The context of a function that is entered from outside. Only `main` starts with the globals' initial values.
    pub fn start(&mut self, function: FunctionId, is_main: bool) -> usize {
        let initial = self.globals.variable.iter().filter(|(_, value)| is_main && !value.says_nothing());
        let context = self.enter(
            function,
            State { globals: initial.map(|(key, value)| (*key, *value)).collect(), ..State::default() },
        );
        while let Some(deferred) = self.deferred.pop() {
            self.run(deferred, &State::default());
        }
        context
    }

    fn enter(&mut self, function: FunctionId, entry: State<'a>) -> usize {
        let key = (function, entry);
        if let Some(context) = self.known.get(&key) {
            return *context;
        }
        let too_deep = self.active.len() >= MAX_CALL_DEPTH;
        let too_often = self.entered.get(&function).is_some_and(|count| *count >= MAX_CONTEXTS);
        if key.1.size() > 0 && (too_deep || too_often || self.active.contains(&function)) {
            return self.enter(function, State::default());
        }
        // Until it is done, a recursive call finds a context that promises nothing.
        let context = self.contexts.len();
        self.contexts.push(Context::unreached(function, &self.program.functions[function]));
        self.exits.push(Some((Value::UNKNOWN, GlobalValues::new())));
        self.known.insert(key.clone(), context);
        *self.entered.entry(function).or_default() += 1;
        if too_deep {
            self.deferred.push(context)
        } else {
            self.run(context, &key.1)
        }
        context
    }

    fn run(&mut self, context: usize, entry: &State<'a>) {
        let id = self.contexts[context].function;
        self.active.push(id);
        // After `longjmp`, values are whatever they were at the jump.
        let followed =
            (!self.program.functions[id].returns_twice).then(|| self.solve(id, entry, false)).flatten();
        if let Some((solved, exit)) = followed.or_else(|| self.solve(id, &State::default(), true)) {
            (self.contexts[context], self.exits[context]) = (solved, exit);
        }
        self.active.pop();
    }

    /// `None` if it takes too much work, which it can't when `blind`.
    fn solve(&mut self, id: FunctionId, entry: &State<'a>, blind: bool) -> Option<(Context, Exit<'a>)> {
        let function = &self.program.functions[id];
        let scope = Scope::new(function, self.globals, blind);
        let order = reverse_postorder(function);
        let mut context = Context::unreached(id, function);
        let mut states = function.nodes.filled(None::<State>);
        let mut first = State { globals: entry.globals.clone(), ..State::default() };
        entry.locals.iter().for_each(|(slot, value)| scope.set(&mut first, &Slot::Local(*slot), *value));
        states[Function::ENTRY] = Some(first);

        let (mut work, mut exit) = (0, None::<(Value, State)>);
        let mut pending = BTreeSet::from([(0, Function::ENTRY)]);
        // Edges that the values so far contradict. They are followed last, so that they don't blur
        // the values on a way that turns out to be open anyway.
        let mut doubted = BTreeMap::new();
        loop {
            let Some((_, at)) = pending.pop_first() else {
                let Some((edge, state)) = doubted.pop_first() else { break };
                pending.extend(follow(function, &order, &mut context, &mut states, edge, state));
                continue;
            };
            let (node, Some(mut state)) = (&function.nodes[at], states[at].clone()) else { continue };
            work += state.size();
            if work > MAX_WORK {
                return None;
            }
            context.nodes[at] = true;
            for effect in &node.effects {
                let value = scope.evaluate(&state, &effect.value);
                scope.set(&mut state, &effect.slot, value);
            }
            // What throws has not given its result, and may have changed any global.
            for edge in node.edges.iter().filter(|edge| function.edges[**edge].outcome == Outcome::Throws) {
                let thrown = State { globals: GlobalValues::new(), ..state.clone() };
                pending.extend(follow(function, &order, &mut context, &mut states, *edge, thrown));
            }
            if node.call.is_some_and(|call| !self.call(&scope, &mut context, call, &mut state, blind)) {
                continue;
            }
            if let Some(result) = &node.returns {
                let mut value = scope.evaluate(&state, result);
                value.ranked |= state.diverged;
                let (joined, after) = exit.get_or_insert_with(|| (value, state.clone()));
                *joined = joined.join(&value, false);
                after.absorb(&state, false);
            }
            for (edge, state, is_possible) in branch(function, at, &scope, state) {
                if is_possible || context.edges[edge] {
                    doubted.remove(&edge);
                    pending.extend(follow(function, &order, &mut context, &mut states, edge, state));
                } else {
                    doubted.insert(edge, state);
                }
            }
        }
        Some((context, exit.map(|(value, state)| (value, state.globals))))
    }

    /// Returns whether the call can return.
    fn call(
        &mut self,
        scope: &Scope<'a>,
        context: &mut Context,
        id: CallId,
        state: &mut State<'a>,
        blind: bool,
    ) -> bool {
        let call = &self.program.functions[context.function].calls[id];
        let arguments = Vec::from_iter(call.arguments.iter().map(|argument| scope.evaluate(state, argument)));
        let (targets, mut outcome, mut callees) =
            (self.image.targets(context.function, id), None::<(Value, State)>, Vec::new());
        // A call that a template leaves open may go to a library's function instead.
        if call.mpi || targets.is_empty() || call.open_name().is_some() {
            outcome = Some((
                self.handed_back(call, &arguments),
                State { globals: state.globals.clone(), ..State::default() },
            ));
        }
        for &target in targets.iter().filter(|_| !call.mpi) {
            let (callee, uses_globals) =
                (&self.program.functions[target], self.globals.users.contains(&target));
            let matters = uses_globals || self.talkers.contains(&target) || callee.nodes.len() <= SMALL;
            let worth = |value: &Value| value.ranked || matters;
            let is_settled = |value: &Value| {
                value.constant().is_some()
                    || value.comm != Comm::Unknown
                    || (value.ranked && value.low == self.class.rank.low)
            };
            let passed = (0..callee.parameters).zip(arguments.iter().copied());
            let globals = state.globals.iter().map(|(key, value)| (*key, *value));
            let entry = State {
                locals: passed.filter(|(_, value)| worth(value) && is_settled(value)).collect(),
                globals: globals.filter(|(_, value)| uses_globals && is_settled(value)).collect(),
                diverged: false,
            };
            let entered = self.enter(target, entry);
            callees.push(entered);
            if let Some((value, globals)) = &self.exits[entered] {
                let after = State {
                    globals: if uses_globals { globals } else { &state.globals }.clone(),
                    ..State::default()
                };
                let (joined, all) = outcome.get_or_insert_with(|| (*value, after.clone()));
                *joined = joined.join(value, false);
                all.absorb(&after, false);
            }
        }
        // States only grow, so the last visit to a node holds for all.
        context.callees[id] = callees;
        context.arguments[id] = if call.mpi { arguments } else { Vec::new() };
        let Some((value, after)) = outcome else { return false };
        if !blind {
            state.globals = after.globals;
        }
        call.result.iter().for_each(|slot| scope.set(state, slot, value));
        true
    }

    fn handed_back(&self, call: &Call, arguments: &[Value]) -> Value {
        let Some(function) = call.mpi_function() else { return Value::UNKNOWN };
        let comm = function.position(Role::Communicator).map_or(Comm::Unknown, |index| arguments[index].comm);
        match (function.kind, comm.has_world_ranks()) {
            (Kind::Rank, true) => self.class.rank,
            (Kind::Size, true) => self.class.size,
            (Kind::Rank | Kind::Size, false) => Value::at_least(0),
            (Kind::Duplicate, true) => Value::communicator(Comm::WorldCopy),
            (Kind::Duplicate, false) => Value::communicator(Comm::Copy),
            (Kind::Derive | Kind::Assemble, _) => Value::communicator(Comm::Derived),
            _ => Value::UNKNOWN,
        }
    }
}

/// Carries `state` along `edge`. Gives the node at its end, and its place in `order`, if that learnt anything.
fn follow<'a>(
    function: &Function,
    order: &Table<NodeId, usize>,
    context: &mut Context,
    states: &mut Table<NodeId, Option<State<'a>>>,
    edge: EdgeId,
    state: State<'a>,
) -> Option<(usize, NodeId)> {
    let (from, to) = (function.edges[edge].from, function.edges[edge].to);
    context.edges[edge] = true;
    let changed = match &mut states[to] {
        Some(old) => old.absorb(&state, order[to] <= order[from]),
        empty => empty.replace(state).is_none(),
    };
    changed.then_some((order[to], to))
}

/// The edges from `at` that the rank doesn't rule out, each with the state along it and whether the
/// other values allow it.
fn branch<'a>(
    function: &Function,
    at: NodeId,
    scope: &Scope<'a>,
    mut state: State<'a>,
) -> Vec<(EdgeId, State<'a>, bool)> {
    let node = &function.nodes[at];
    let outcome = |edge: &EdgeId| &function.edges[*edge].outcome;
    let Some(test) = &node.test else {
        let onward = node.edges.iter().filter(|edge| *outcome(edge) != Outcome::Throws);
        return onward.map(|edge| (*edge, state.clone(), true)).collect();
    };
    let value = scope.evaluate(&state, test);
    let is_possible = |edge: &EdgeId| value.allows(outcome(edge), node.edges.iter().map(outcome));
    // Other constants rule out nothing: code that they make dead is for the user to see as uncovered.
    let open = Vec::from_iter(node.edges.iter().filter(|edge| !value.ranked || is_possible(edge)));
    state.diverged |= open.len() < node.edges.len();
    let along = |edge: &EdgeId| {
        let mut state = state.clone();
        if matches!(outcome(edge), Outcome::True | Outcome::False) {
            scope.assume(&mut state, test, *outcome(edge) == Outcome::True);
        }
        (*edge, state, is_possible(edge))
    };
    open.into_iter().map(along).collect()
}

/// Each node's place in an order in which only the edges that close loops go backwards.
pub fn reverse_postorder(function: &Function) -> Table<NodeId, usize> {
    let (mut order, mut seen, mut next) =
        (function.nodes.filled(0), function.nodes.filled(false), function.nodes.len());
    let mut stack = vec![(Function::ENTRY, 0)];
    while let Some((node, taken)) = stack.pop() {
        seen[node] = true;
        // Last edge first, so that a loop's body comes before what follows the loop.
        match function.nodes[node].edges.iter().rev().nth(taken).map(|edge| function.edges[*edge].to) {
            Some(to) => stack.extend([(node, taken + 1)].into_iter().chain((!seen[to]).then_some((to, 0)))),
            None => {
                next -= 1;
                order[node] = next;
            }
        }
    }
    order
}
