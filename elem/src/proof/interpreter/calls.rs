//! How the interpreter enters the user's functions, and leaves them by `return` or by an exception.
//! A call is either followed into its callee, or skipped. A call outside the slice writes nothing that is
//! needed, and skipping any other call forgets all that the callee may write.

use vali_model::{Call, EdgeOutcome, Expr, Function, FunctionId, NodeId};

use super::memory::{Contents, Object, StoredValue};
use super::states::{Execution, Frame, Interpreter, Next};
use crate::CallRef;
use crate::proof::budget::{Attempt, GiveUp};
use crate::proof::slicing::{Need, ObjectRoot};

/// A deeper call is skipped. If it communicates, the proof is given up.
const MAX_FRAMES: usize = 64;

impl<'a> Interpreter<'a> {
    pub(super) fn call(&mut self, execution: &mut Execution, call_ref: CallRef) -> Attempt<Next> {
        let facts = self.slice.facts;
        let call = call_ref.get(facts.program);
        if !self.slice.needs(Need::Node(call_ref.function, call.node)) {
            return Ok(Next::LeaveNode);
        }
        if let Some(mpi) = call.mpi_function() {
            return Ok(self.call_mpi(execution, call_ref, mpi));
        }
        let targets = facts.targets(call_ref);
        let is_too_deep = execution.frames.len() >= MAX_FRAMES;
        let is_recursive = || execution.frames.iter().any(|frame| targets.contains(&frame.function));
        // A call that communicates can't be skipped, since its events would be lost.
        let is_skipped = !self.slice.needs(Need::Call(call_ref))
            || (!facts.leads_to_communication(call_ref) && (is_too_deep || is_recursive()));
        if is_skipped {
            self.forget_written(execution, call_ref);
        } else if is_too_deep {
            return Err(GiveUp::Unsupported);
        } else if let ([only], None) = (targets, call.open_name()) {
            self.enter(execution, call, *only);
            return Ok(Next::RunNode);
        } else {
            for target in targets {
                let mut entered = execution.clone();
                self.enter(&mut entered, call, *target);
                self.save_state(entered, false);
            }
            // Only a call that a template leaves open may go to a library's function instead.
            if call.open_name().is_none() {
                return Ok(Next::Stop);
            }
        }
        if let Some(slot) = &call.result {
            self.assign(execution, slot, Contents::new());
        }
        Ok(Next::LeaveNode)
    }

    /// Gives the parameters of the function `id` their values, and pushes its frame.
    fn enter(&mut self, execution: &mut Execution, call: &'a Call, id: FunctionId) {
        let callee = self.slice.facts.function(id);
        let depth = execution.frames.len() + 1;
        let this = callee.memory.this.zip(call.object.as_ref());
        for (slot, argument) in (0..callee.parameters).zip(&call.arguments).chain(this) {
            let parameter = self.objects.root(ObjectRoot::Local(id, slot), depth);
            if callee.memory.references.contains(&slot) {
                let is_known = call.open_name().is_none();
                let referent = if is_known { self.referent(execution, parameter, argument) } else { None };
                self.objects.write(&mut execution.store, parameter, referent.map(StoredValue::Pointer));
            } else {
                let contents = self.contents(execution, argument);
                self.objects.fill(&mut execution.store, parameter, contents);
            }
        }
        execution.frames.push(Frame { function: id, node: Function::ENTRY });
    }

    /// The object that a reference parameter is bound to: a variable, or a temporary with the argument's value.
    fn referent(
        &mut self,
        execution: &mut Execution,
        parameter: Object,
        argument: &'a Expr,
    ) -> Option<Object> {
        if let Expr::Read(slot) | Expr::Whole(slot) = argument {
            return self.object(execution, slot);
        }
        let value =
            self.value(execution, argument).filter(|value| !matches!(value, StoredValue::Pointer(_)))?;
        let temporary = self.objects.temporary(parameter);
        self.objects.write(&mut execution.store, temporary, Some(value));
        Some(temporary)
    }

    /// Pops a frame, and hands its result to the caller. `from` is the node that returns, if that is known.
    pub(super) fn return_to_caller(&mut self, execution: &mut Execution, from: Option<NodeId>) -> Next {
        if execution.frames.len() == 1 {
            return Next::Stop;
        }
        let returned = from.and_then(|node| self.function(execution).nodes[node].returns.as_ref());
        let contents = returned.map_or(Contents::new(), |value| self.contents(execution, value));
        self.pop_frames_to(execution, execution.frames.len() - 1);
        let caller = self.function(execution);
        if let Some(call) = caller.nodes[execution.frame().node].call.map(|call| &caller.calls[call])
            && let Some(slot) = &call.result
        {
            self.assign(execution, slot, if call.open_name().is_none() { contents } else { Contents::new() });
        }
        Next::LeaveNode
    }

    /// Keeps the outermost `depth` frames, with their loops and locals.
    fn pop_frames_to(&self, execution: &mut Execution, depth: usize) {
        execution.frames.truncate(depth);
        execution.loops.retain(|progress| progress.depth <= depth);
        self.objects.retain_locals(&mut execution.store, |local_depth, _| local_depth <= depth);
    }

    /// Forgets the values that a call may write, for a call that is not followed to its end.
    fn forget_written(&mut self, execution: &mut Execution, call: CallRef) {
        if !self.slice.needs(Need::Call(call)) {
            return;
        }
        let may_make_communicators = self.slice.facts.leads_to_communication(call);
        let written = self.written_under.entry(call).or_insert_with(|| self.slice.written_under(call));
        self.objects.retain_sets(&mut execution.store, |set| match set {
            Some(set) => !written.contains(&set),
            None => !may_make_communicators,
        });
    }

    /// Saves a state at each handler of the frame at `depth`, where `main` is at 1. An exception may leave
    /// the call that this frame makes at any point, so all that the call may write is forgotten.
    pub(super) fn throw(&mut self, execution: &Execution, depth: usize) {
        let frame = execution.frames[depth - 1];
        let function = self.slice.facts.function(frame.function);
        let node = &function.nodes[frame.node];
        let control = &self.slice.control[&frame.function];
        for edge in node.edges.iter().map(|edge| &function.edges[*edge]) {
            if edge.outcome == EdgeOutcome::Throws && control.leads_on[edge.to] {
                let mut thrown = execution.clone();
                self.pop_frames_to(&mut thrown, depth);
                if let Some(call) = node.call {
                    self.forget_written(&mut thrown, CallRef { function: frame.function, call });
                }
                self.go_to(&mut thrown, edge.to, true);
            }
        }
    }

    /// Adds the exceptions that may follow an event. The exceptions that were added when each call began are
    /// not enough, since their paths lack the event.
    pub(super) fn throw_in_every_frame(&mut self, execution: &Execution) {
        for depth in 1..=execution.frames.len() {
            self.throw(execution, depth);
        }
    }
}
