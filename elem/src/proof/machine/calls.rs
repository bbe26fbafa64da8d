//! Entering and leaving the user's functions, by `return` or by an exception.

use vali_model::{Call, Expr, Function, FunctionId, NodeId, Outcome};

use super::memory::{Contents, Value};
use super::{Frame, Machine, Next, Run};
use crate::CallRef;
use crate::proof::budget::{Attempt, Stop};
use crate::proof::scene::{Need, Root, is_reference};

const MAX_DEPTH: usize = 64;

impl<'a> Machine<'a> {
    pub(super) fn call(&mut self, run: &mut Run, call: CallRef) -> Attempt<Next> {
        let (scene, made) = (self.slice.scene, call.get(self.slice.scene.program));
        if !self.slice.needs(Need::Node(call.function, made.node)) {
            return Ok(Next::Leave);
        }
        if let Some(mpi) = made.mpi_function() {
            return Ok(self.call_mpi(run, call, mpi));
        }
        let targets = scene.image.targets(call.function, call.call);
        let is_active = |id: &FunctionId| run.frames.iter().any(|frame| frame.function == *id);
        let is_skipped = !self.slice.needs(Need::Call(call))
            || (!self.talks(call) && (targets.iter().any(is_active) || run.frames.len() >= MAX_DEPTH));
        if is_skipped {
            self.forget_written(run, call);
        } else if run.frames.len() >= MAX_DEPTH {
            return Err(Stop::Unbounded);
        } else if let ([only], None) = (targets, made.open_name()) {
            self.enter(run, made, *only);
            return Ok(Next::Start);
        } else {
            for target in targets {
                let mut entered = run.clone();
                self.enter(&mut entered, made, *target);
                self.park(entered, false);
            }
            // Only a call that a template leaves open may go to a library's function instead.
            if made.open_name().is_none() {
                return Ok(Next::Stop);
            }
        }
        made.result.iter().for_each(|slot| self.assign(run, slot, Vec::new()));
        Ok(Next::Leave)
    }

    fn talks(&self, call: CallRef) -> bool {
        let scene = self.slice.scene;
        scene.image.targets(call.function, call.call).iter().any(|callee| scene.talkers.contains(callee))
    }

    fn enter(&mut self, run: &mut Run, call: &'a Call, id: FunctionId) {
        let (callee, depth) = (self.slice.scene.function(id), run.frames.len() + 1);
        let this = callee.memory.this.zip(call.object.as_ref());
        for (slot, argument) in (0..callee.parameters).zip(&call.arguments).chain(this) {
            let parameter = self.memory.root(Root::Local(id, slot), depth);
            if !is_reference(callee, slot) {
                let contents = self.contents(run, argument);
                self.memory.fill(&mut run.cells, parameter, contents);
                continue;
            }
            let bound = match argument {
                _ if call.open_name().is_some() => None,
                Expr::Read(bound) | Expr::Whole(bound) => self.object(run, bound),
                _ => self.value(run, argument).filter(|value| !matches!(value, Value::Pointer(_))).map(
                    |value| {
                        let temporary = self.memory.temporary(parameter);
                        self.memory.write(&mut run.cells, temporary, Some(value));
                        temporary
                    },
                ),
            };
            self.memory.write(&mut run.cells, parameter, bound.map(Value::Pointer));
        }
        run.frames.push(Frame { function: id, node: Function::ENTRY });
    }

    /// `from` is the node that returns, if that is known.
    pub(super) fn give_back(&mut self, run: &mut Run, from: Option<NodeId>) -> Next {
        if run.frames.len() == 1 {
            return Next::Stop;
        }
        let returned = from.and_then(|node| self.function(run).nodes[node].returns.as_ref());
        let contents: Contents = returned.map_or(Vec::new(), |value| self.contents(run, value));
        self.truncate(run, run.frames.len() - 1);
        let function = self.function(run);
        let call = function.nodes[run.frame().node].call.map(|call| &function.calls[call]);
        if let Some((call, slot)) = call.and_then(|call| Some((call, call.result.as_ref()?))) {
            self.assign(run, slot, if call.open_name().is_none() { contents } else { Vec::new() });
        }
        Next::Leave
    }

    fn truncate(&self, run: &mut Run, depth: usize) {
        run.frames.truncate(depth);
        run.laps.retain(|lap| lap.top.0 <= depth);
        self.memory.retain_locals(&mut run.cells, |own, _| own <= depth);
    }

    fn forget_written(&mut self, run: &mut Run, call: CallRef) {
        if self.slice.needs(Need::Call(call)) {
            let talks = self.talks(call);
            let written = self.written.entry(call).or_insert_with(|| self.slice.written_under(call));
            self.memory.retain_sets(&mut run.cells, |set| set.map_or(!talks, |set| !written.contains(&set)));
        }
    }

    /// An exception may leave the call that the frame at `depth` makes, at any point of it.
    pub(super) fn throw(&mut self, run: &Run, depth: usize) {
        let at = run.frames[depth - 1];
        let (function, walkway) =
            (self.slice.scene.function(at.function), &self.slice.walkways[&at.function]);
        for edge in function.nodes[at.node].edges.iter().map(|edge| &function.edges[*edge]) {
            if edge.outcome == Outcome::Throws && walkway.leads_on[edge.to] {
                let mut thrown = run.clone();
                self.truncate(&mut thrown, depth);
                if let Some(call) = function.nodes[at.node].call {
                    self.forget_written(&mut thrown, CallRef { function: at.function, call });
                }
                self.go(&mut thrown, edge.to, true);
            }
        }
    }

    /// After an event, since an exception that comes later doesn't undo it.
    pub(super) fn unwind(&mut self, run: &Run) {
        (1..=run.frames.len()).for_each(|depth| self.throw(run, depth));
    }
}
