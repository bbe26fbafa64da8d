//! Runs one class of ranks on what is known before a run, from each state to those that may follow it.
//!
//! Every execution is a path through these states. There is one at each event, after each branch that
//! may go several ways, and at the top of each loop.

mod calls;
mod communicators;
mod evaluation;
mod events;
mod memory;

use std::collections::BTreeSet;

use vali_model::{Edge, Effect, Expr, Function, FunctionId, LoopId, NodeId, Outcome};

pub use events::{Act, Completion, Envelope, Reply};

use super::budget::{Attempt, Budget};
use super::classes::Class;
use super::scene::{Alias, Need, Root, Slice};
use super::values::Int;
use super::{Map, Numbering, Set};
use crate::CallRef;
use communicators::Grid;
use memory::{Cells, Memory, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StateId(pub u32);

/// How much a machine keeps apart. Less is as sound, and proves less.
#[derive(Clone, Copy)]
pub struct Grain {
    /// The laps that are followed one by one, in any loop and in one whose end is in sight.
    pub laps: u32,
    pub counted_laps: u32,
    /// The states at one point.
    pub width: usize,
    /// Tests narrow more than locals.
    pub narrows_memory: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    function: FunctionId,
    node: NodeId,
}

/// The last frame is at the start of its node, or at its event.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Point {
    frames: Vec<Frame>,
    is_event: bool,
}

/// How often a loop has gone round, and its state the last time. It is no part of a state's identity.
#[derive(Clone, Copy)]
struct Lap {
    top: (usize, NodeId),
    count: u32,
    last: StateId,
}

#[derive(Clone)]
struct Run {
    frames: Vec<Frame>,
    cells: Cells,
    laps: Vec<Lap>,
}

/// What a run does next.
enum Next {
    Start,
    Leave,
    Return(Option<NodeId>),
    Stop,
}

pub struct Machine<'a> {
    pub slice: &'a Slice<'a>,
    pub class: Class,
    /// The program ends unless the size is a cube, and this class leaves those to others.
    pub asks_for_cubes: bool,
    grain: Grain,
    memory: Memory<'a>,
    points: Numbering<Point>,
    /// For each point, how many states it has, and the last that stands for any more.
    crowds: Vec<(usize, Option<StateId>)>,
    states: Numbering<(usize, Cells)>,
    laps: Vec<Vec<Lap>>,
    /// The loops that may end at a test whose outcome is not known, or only after long.
    uncounted: Set<(FunctionId, LoopId)>,
    grids: Numbering<Grid>,
    written: Map<CallRef, BTreeSet<Alias>>,
    /// Where the step that is being taken has led so far.
    parked: Vec<StateId>,
}

impl Run {
    fn frame(&self) -> Frame {
        self.frames[self.frames.len() - 1]
    }
}

impl<'a> Machine<'a> {
    pub const START: StateId = StateId(0);

    pub fn new(slice: &'a Slice<'a>, class: Class, grain: Grain) -> Self {
        let (points, crowds, states, laps, uncounted, grids, written, parked) = Default::default();
        let memory = Memory::new(slice);
        let asks_for_cubes = false;
        let mut machine = Machine {
            slice,
            class,
            asks_for_cubes,
            grain,
            memory,
            points,
            crowds,
            states,
            laps,
            uncounted,
            grids,
            written,
            parked,
        };
        let frames = vec![Frame { function: slice.scene.main, node: Function::ENTRY }];
        let mut run = Run { frames, cells: Cells::default(), laps: Vec::new() };
        for (key, initial) in &slice.scene.image.globals {
            if slice.aliases.root(Root::Global(key)).is_some_and(|set| slice.holds(set)) {
                let global = machine.memory.root(Root::Global(key), 0);
                machine.memory.write(&mut run.cells, global, Value::constant(initial));
            }
        }
        machine.begin_lineages(&mut run);
        machine.park(run, false);
        machine
    }

    pub fn is_event(&self, state: StateId) -> bool {
        self.points[self.states[state.0 as usize].0].is_event
    }

    fn resume(&self, state: StateId) -> Run {
        let (point, cells) = &self.states[state.0 as usize];
        Run {
            frames: self.points[*point].frames.clone(),
            cells: cells.clone(),
            laps: self.laps[state.0 as usize].clone(),
        }
    }

    fn function(&self, run: &Run) -> &'a Function {
        self.slice.scene.function(run.frame().function)
    }

    /// The states that may come right after `state`. `reply` is what its event brought.
    pub fn after(&mut self, state: StateId, reply: &Reply, budget: &mut Budget) -> Attempt<Vec<StateId>> {
        self.parked.clear();
        let (mut run, mut next) = (self.resume(state), Next::Start);
        if self.is_event(state) {
            self.complete(&mut run, reply);
            self.unwind(&run);
            next = Next::Leave;
        }
        let size = run.cells.size() + run.frames.len();
        loop {
            budget.spend(2 + run.cells.size() / 8)?;
            next = match next {
                Next::Start => self.start(&mut run)?,
                Next::Leave => self.leave(&mut run),
                Next::Return(from) => self.give_back(&mut run, from),
                Next::Stop => break,
            }
        }
        budget.spend(self.parked.len() * (8 + size))?;
        self.parked.sort_unstable();
        self.parked.dedup();
        Ok(self.parked.clone())
    }

    fn start(&mut self, run: &mut Run) -> Attempt<Next> {
        let (at, function) = (run.frame(), self.function(run));
        let node = &function.nodes[at.node];
        let call = node.call.map(|call| CallRef { function: at.function, call });
        if self.slice.needs(Need::Node(at.function, at.node)) {
            for Effect { slot, value } in &node.effects {
                if !call.is_some_and(|call| *value == Expr::Unknown && self.writes_itself(call, slot)) {
                    let contents = self.contents(run, value);
                    self.assign(run, slot, contents);
                }
            }
        }
        self.throw(run, run.frames.len());
        call.map_or(Ok(Next::Leave), |call| self.call(run, call))
    }

    fn leave(&mut self, run: &mut Run) -> Next {
        let (at, function) = (run.frame(), self.function(run));
        let (node, walkway) = (&function.nodes[at.node], &self.slice.walkways[&at.function]);
        if node.returns.is_some() {
            return Next::Return(Some(at.node));
        }
        let edges = || {
            node.edges
                .iter()
                .map(|edge| &function.edges[*edge])
                .filter(|edge| edge.outcome != Outcome::Throws)
        };
        let value = node.test.as_ref().map_or(Int::ANY, |test| self.int(run, test));
        let is_open = |edge: &&Edge| {
            walkway.leads_on[edge.to] && value.allows(&edge.outcome, edges().map(|edge| &edge.outcome))
        };
        let open = Vec::from_iter(edges().filter(is_open));
        if open.len() > 1 && !self.slice.needs(Need::Outcome(at.function, at.node)) {
            return walkway.rejoins[at.node].map_or(Next::Return(None), |to| self.go(run, to, false));
        }
        if let Some(inside) =
            node.inside.filter(|_| edges().any(|edge| function.depth(edge.to) < function.depth(at.node)))
        {
            let is_far = node.test.as_ref().is_some_and(|test| self.is_far(run, test));
            self.uncounted.extend((open.len() > 1 || is_far).then_some((at.function, inside)));
        }
        let take = |machine: &mut Self, run: &mut Run, edge: &Edge| {
            let test = node.test.as_ref().filter(|_| value.constant().is_none());
            let test = test.filter(|_| matches!(edge.outcome, Outcome::True | Outcome::False));
            let is_possible =
                test.is_none_or(|test| machine.assume(run, test, edge.outcome == Outcome::True));
            if is_possible { machine.go(run, edge.to, open.len() > 1) } else { Next::Stop }
        };
        if let [only] = open[..] {
            return take(self, run, only);
        }
        open.iter().for_each(|edge| _ = take(self, &mut run.clone(), edge));
        Next::Stop
    }

    /// Whether a loop's counter has more laps to go than are followed.
    fn is_far(&mut self, run: &Run, test: &'a Expr) -> bool {
        let Expr::Binary(_, a, b) = test else { return false };
        let both = self.int(run, a).constant().zip(self.int(run, b).constant());
        both.is_some_and(|(a, b)| a.abs_diff(b) > self.grain.counted_laps.into())
    }

    fn go(&mut self, run: &mut Run, to: NodeId, must_park: bool) -> Next {
        let (from, depth) = (run.frame(), run.frames.len());
        let order = &self.slice.walkways[&from.function].order;
        run.frames[depth - 1].node = to;
        let lap =
            run.laps.iter().position(|lap| lap.top == (depth, to)).map(|index| run.laps.swap_remove(index));
        if order[to] > order[from.node] {
            if !must_park {
                return Next::Start;
            }
            self.park(run.clone(), false);
            return Next::Stop;
        }
        let inside = self.function(run).nodes[to].inside;
        let is_counted = inside.is_some_and(|inside| !self.uncounted.contains(&(from.function, inside)));
        let limit = if is_counted { self.grain.counted_laps } else { self.grain.laps };
        if let Some(lap) = lap.filter(|lap| lap.count >= limit) {
            run.cells = self.states[lap.last.0 as usize].1.widened(&run.cells);
        }
        // The laps are kept only if the state is new, and then this is its number.
        let last = StateId(self.states.len() as u32);
        run.laps.push(Lap { top: (depth, to), count: lap.map_or(1, |lap| lap.count + 1), last });
        self.park(run.clone(), false);
        Next::Stop
    }

    fn park(&mut self, Run { frames, mut cells, laps }: Run, is_event: bool) {
        self.memory.retain_locals(&mut cells, |depth, slot| {
            let Frame { function, node } = frames[depth - 1];
            self.slice.liveness[&function].is_live(slot, node, is_event || depth < frames.len())
        });
        let (point, _) = self.points.insert_full(Point { frames, is_event });
        self.crowds.resize(self.points.len(), (0, None));
        let (mut state, (count, rest)) = ((point, cells), &mut self.crowds[point]);
        let is_crowded = *count >= self.grain.width && !self.states.contains(&state);
        if let Some(rest) = rest.filter(|_| is_crowded) {
            state.1 = self.states[rest.0 as usize].1.widened(&state.1);
        }
        let (number, is_new) = self.states.insert_full(state);
        let id = StateId(number as u32);
        if is_crowded {
            *rest = Some(id);
        }
        if is_new {
            *count += 1;
            self.laps.push(laps);
        }
        self.parked.push(id);
    }
}
