//! Follows taint through one function, in a single walk over its outline. Each write of a place is noted
//! with its taint, and a read has the union of the writes that may reach it. Calls use the results of
//! their callees, which are analyzed first.

use std::collections::HashMap;

use vali_front::tree::{Kind, Tree, Type};
use vali_model::mpi::{self, Role};
use vali_model::openmp::sharing::Sharing;

use super::taint::Taint;
use crate::file_outlines::FileOutlines;
use crate::mpi_call::MpiCall;
use crate::outline::{Access, AccessMode, Action, Call, CallArgument, Exit, Outline};
use crate::place::{PathPart, Place};
use crate::{names, sharing};

/// How many of a place's latest writes a read considers.
const MAX_WRITES: usize = 12;

/// The taints in one function, in terms of its parameters.
#[derive(Clone, Default)]
pub struct FunctionTaint {
    /// For each step: the taint of its condition, or of the value that it reads or writes.
    pub steps: Vec<Taint>,
    /// For the step of each call: the taints of its arguments.
    pub arguments: HashMap<usize, Vec<Taint>>,
    result: Taint,
    /// What the function leaves behind each pointer or reference parameter that it writes through, by position.
    outputs: HashMap<usize, Taint>,
}

/// What a write leaves in a place.
#[derive(Clone, Copy)]
struct Written {
    taint: Taint,
    /// Whether earlier writes no longer count, even if this one is under a condition.
    replaces_earlier: bool,
}

impl Written {
    fn replacing(taint: Taint) -> Written {
        Written { taint, replaces_earlier: true }
    }

    /// A write after which earlier ones still count, wherever this one may not have run.
    fn adding(taint: Taint) -> Written {
        Written { taint, replaces_earlier: false }
    }
}

/// A write that the walk has passed.
#[derive(Clone, Copy)]
struct PastWrite {
    step: usize,
    written: Written,
    /// Whether the conditions around the write taint the value once they are left, because they decide
    /// whether it was made. This holds for assignments of anything but a pointer.
    takes_conditions: bool,
}

struct Propagation<'a, 'f> {
    file: &'f FileOutlines<'a>,
    outline: &'f Outline<'a>,
    /// The results of all functions, as far as they are analyzed.
    functions: &'f [FunctionTaint],
    /// What any function stores in each global and field, by [`lasting_key`].
    stored: &'f HashMap<String, Taint>,
    taints: FunctionTaint,
    /// The writes so far, by the key of their place.
    writes: HashMap<String, Vec<PastWrite>>,
    /// For the key of each place, the latest step at which a call replaced it as a whole, with all its fields.
    replaced_by_call: HashMap<String, usize>,
    /// For each scope, the union of the taints of its condition and of the conditions around it.
    conditions: Vec<Taint>,
}

/// The key under which a value outlives its function. It is `None` for a plain local or parameter, and for
/// any element of an array. A field is known by its name alone, since another function reaches the same
/// object through another variable.
pub fn lasting_key(place: &Place) -> Option<String> {
    match place.fields().last() {
        _ if place.is_indexed() => None,
        Some(field) => Some(format!(".{field}")),
        None => (!place.root.is_automatic()).then(|| place.key()),
    }
}

/// The taint that a name suggests, for a value whose source is unknown.
fn taint_by_name(name: &str) -> Taint {
    if names::is_own_rank(name) || names::is_one_rank_flag(name) {
        Taint::NAMED_LIKE_RANK
    } else {
        Taint::NONE
    }
}

pub fn propagate<'a>(
    file: &FileOutlines<'a>,
    outline: &Outline<'a>,
    functions: &[FunctionTaint],
    stored: &HashMap<String, Taint>,
) -> FunctionTaint {
    let mut propagation = Propagation {
        file,
        outline,
        functions,
        stored,
        taints: FunctionTaint { steps: vec![Taint::NONE; outline.steps.len()], ..FunctionTaint::default() },
        writes: HashMap::new(),
        replaced_by_call: HashMap::new(),
        conditions: vec![Taint::NONE; outline.scopes.len()],
    };
    propagation.walk();
    propagation.record_outputs();
    propagation.taints
}

impl<'a> Propagation<'a, '_> {
    fn walk(&mut self) {
        let outline = self.outline;
        let mut open_loops = Vec::new();
        for step in outline.all_steps() {
            self.taints.steps[step] = self.visit(step);
            let scope = outline.steps[step].scope;
            if outline.start(scope) == step && outline.as_loop(scope).is_some() {
                open_loops.push(scope);
            }
            // A loop's condition is evaluated again after the body, so it also has the body's taints.
            while let Some(ended) = open_loops.pop_if(|scope| outline.end(*scope) == step + 1) {
                if let Some(test) = outline.test(ended) {
                    let after_body = self.taint_of(test, step);
                    self.taints.steps[outline.start(ended)] |= after_body;
                }
            }
        }
    }

    fn record_outputs(&mut self) {
        for (position, (parameter, _)) in self.outline.definition.parameters.iter().enumerate() {
            let key = Place::behind_parameter(parameter).key();
            if let Some(last) = self.writes.get(&key).and_then(|writes| writes.last()) {
                self.taints.outputs.insert(position, self.taints.steps[last.step]);
            }
        }
    }

    /// Applies a step, and returns its taint.
    fn visit(&mut self, step: usize) -> Taint {
        let outline = self.outline;
        let scope = outline.steps[step].scope;
        match &outline.steps[step].action {
            Action::Enter => {
                let tests_last = outline.as_loop(scope).is_some_and(|header| header.tests_last);
                let test = outline.test(scope).filter(|_| !tests_last);
                let taint = test.map_or(Taint::NONE, |test| self.taint_of(test, step));
                let outer =
                    outline.scopes[scope].parent.map_or(Taint::NONE, |parent| self.conditions[parent]);
                self.conditions[scope] = outer | taint;
                taint
            }
            Action::Call(call) => {
                let taints = call.arguments.iter().map(|argument| self.taint_of(argument, step)).collect();
                self.taints.arguments.insert(step, taints);
                Taint::NONE
            }
            Action::Access(access) => self.visit_access(step, access),
            Action::Exit(Exit::Return(Some(value))) => {
                let returned = self.taint_of(value, step) | self.implied_at(step);
                self.taints.result |= returned;
                Taint::NONE
            }
            Action::Exit(_) | Action::IndirectCall => Taint::NONE,
        }
    }

    /// The taint that the conditions around a step give to what it sets.
    fn implied_at(&self, step: usize) -> Taint {
        self.conditions[self.outline.steps[step].scope].implied_by_condition()
    }

    fn visit_access(&mut self, step: usize, access: &Access<'a>) -> Taint {
        let before = self.read(&access.place, step);
        let Some(mut written) = self.written_by(step, access, before) else { return before };
        let is_pointer = access.tree.ty.points();
        if is_pointer && access.by_call.is_none() {
            // A pointer that only some ranks set, as to a buffer on the root, says nothing about the data.
            written.taint = written.taint.without(Taint::UNEVEN);
        }
        if written.taint.has(Taint::THREAD) && self.is_common_to_team(step, access) {
            written.taint = written.taint.without(Taint::THREAD);
        }
        let takes_conditions = access.by_call.is_none() && access.writes() && !is_pointer;
        self.writes.entry(access.key.clone()).or_default().push(PastWrite {
            step,
            written,
            takes_conditions,
        });
        if written.replaces_earlier && access.by_call.is_some() {
            self.replaced_by_call.insert(access.key.clone(), step);
        }
        if takes_conditions { written.taint | self.implied_at(step) } else { written.taint }
    }

    /// Whether the team around a step ends up with one value of the variable, since it is shared or reduced.
    fn is_common_to_team(&self, step: usize, access: &Access) -> bool {
        let team = self.outline.directives_around(step).find(|(_, directive)| directive.forks());
        team.is_some_and(|(team, _)| {
            let copy = sharing::privatized(self.file, self.outline, team, step, access.place.root);
            matches!(copy, None | Some(Sharing::Reduction))
        })
    }

    /// What an access leaves in a place whose taint was `before`. It is `None` if nothing changes.
    fn written_by(&self, step: usize, access: &Access<'a>, before: Taint) -> Option<Written> {
        if let Some(argument) = access.by_call {
            return self.written_by_call(argument, access, before);
        }
        let assigned = || access.value.map_or(Taint::NONE, |value| self.taint_of(value, step));
        match access.mode {
            AccessMode::Read | AccessMode::AddressTaken => None,
            AccessMode::Update => Some(Written::adding(before | assigned())),
            AccessMode::Write => Some(Written::adding(assigned())),
            AccessMode::Declare => Some(Written::replacing(assigned())),
        }
    }

    fn written_by_call(&self, argument: CallArgument, access: &Access, before: Taint) -> Option<Written> {
        let call = self.outline.call(argument.step)?;
        let arguments = self.taints.arguments.get(&argument.step)?;
        if let Some(mpi_call) = MpiCall::of(call) {
            let role = mpi_call.function.parameters.get(argument.position)?.role;
            // A value that one rank sets and then sends is on its way to the others, as in a broadcast.
            if role == Role::SendBuffer && !before.has(Taint::RANK | Taint::NAMED_LIKE_RANK) {
                return Some(Written::replacing(Taint::NONE));
            }
            return (access.mode != AccessMode::Read)
                .then(|| written_by_mpi(mpi_call, role, arguments.iter().copied().collect()));
        }
        if access.mode == AccessMode::Read {
            return None;
        }
        let output =
            self.file.target(call).and_then(|callee| self.functions[callee].outputs.get(&argument.position));
        Some(if let Some(output) = output {
            Written::replacing(output.with_arguments(arguments))
        } else if names::wraps_rank_query(&call.callee.name) {
            Written::replacing(Taint::RANK)
        } else if call.callee.foreign && !mpi::is_mpi_name(&call.callee.name) {
            Written::adding(self.implied_at(argument.step))
        } else {
            Written::replacing(taint_by_name(access.place.last_name()))
        })
    }

    /// The taint of a write as `step` sees it, with that of the conditions that were left in between.
    fn seen_from(&self, write: &PastWrite, step: usize) -> Taint {
        if !write.takes_conditions {
            return write.written.taint;
        }
        let outline = self.outline;
        let left_scopes =
            outline.scopes_around(write.step).take_while(|scope| !outline.contains(*scope, step));
        let implied = left_scopes.map(|scope| self.taints.steps[outline.start(scope)].implied_by_condition());
        write.written.taint | implied.collect()
    }

    /// The taint of the value that a place holds at `step`.
    fn read(&self, place: &Place<'a>, step: usize) -> Taint {
        let key = place.key();
        // A call that replaces a struct, such as a broadcast, ends the earlier writes of its fields.
        let struct_keys = Place::struct_keys(&key);
        let struct_replaced_at = struct_keys.filter_map(|key| self.replaced_by_call.get(key).copied()).max();

        let mut taint = Taint::NONE;
        let latest = self.writes.get(&key).into_iter().flatten().rev().take(MAX_WRITES);
        for write in latest.take_while(|write| Some(write.step) > struct_replaced_at) {
            if self.outline.are_exclusive(write.step, step) {
                continue;
            }
            taint |= self.seen_from(write, step);
            if write.written.replaces_earlier || self.outline.dominates(write.step, step) {
                let is_uninitialized = self
                    .outline
                    .access(write.step)
                    .is_some_and(|access| access.mode == AccessMode::Declare && access.value.is_none());
                return if is_uninitialized && taint == Taint::NONE {
                    taint_by_name(place.last_name())
                } else {
                    taint
                };
            }
        }

        // No write surely comes first, so the value may be the one that the function started with.
        if !place.is_indexed() {
            taint |= taint_by_name(place.last_name());
        }
        if struct_replaced_at.is_none()
            && let Some(stored) = lasting_key(place).and_then(|key| self.stored.get(&key))
        {
            taint |= *stored;
        }
        if !place.has_fields()
            && let Some(position) = self.outline.parameter(place.root)
        {
            taint |= Taint::parameter(position);
            if names::is_thread_number(&place.root.name) {
                taint |= Taint::THREAD;
            }
        }
        taint
    }

    /// The taint of an expression that is evaluated at `step`.
    fn taint_of(&self, tree: &'a Tree, step: usize) -> Taint {
        let tree = tree.bare();
        if let Some(place) = Place::of(tree) {
            let mut taint = self.read(&place, step);
            for part in &place.path {
                if let PathPart::Index(index) = part {
                    taint |= self.taint_of(index, step);
                }
            }
            return taint;
        }
        match (&tree.kind, tree.callee(), &tree.children[..]) {
            (Kind::Call, Some(callee), [_, arguments @ ..]) => {
                self.taint_of_result(Call { tree, callee, arguments }, step)
            }
            (Kind::Assign(None) | Kind::Comma, _, [_, value]) => self.taint_of(value, step),
            (Kind::Lambda { .. } | Kind::Operation | Kind::Inert(_) | Kind::Statements, ..) => Taint::NONE,
            (.., operands) => operands.iter().map(|operand| self.taint_of(operand, step)).collect(),
        }
    }

    fn taint_of_result(&self, call: Call<'a>, step: usize) -> Taint {
        let name = &call.callee.name;
        let arguments = || call.arguments.iter().map(|argument| self.taint_of(argument, step));
        if let Some(callee) = self.file.target(call) {
            self.functions[callee].result.with_arguments(&arguments().collect::<Vec<_>>())
        } else if names::gives_thread_number(name) {
            Taint::THREAD
        } else if mpi::is_mpi_name(name) || call.tree.ty.points() || call.tree.ty == Type::Other {
            Taint::NONE
        } else if call.callee.foreign {
            // A library function, such as `abs`, computes its result from its arguments.
            taint_by_name(name) | arguments().collect()
        } else {
            taint_by_name(name)
        }
    }
}

/// What an MPI call leaves in the argument with this role. `arguments` is the union of its arguments' taints.
fn written_by_mpi(call: MpiCall, role: Role, arguments: Taint) -> Written {
    match (call.function.kind, call.name()) {
        (mpi::Kind::Rank, _) | (_, "MPI_Cart_shift" | "MPI_Cart_coords") => Written::replacing(Taint::RANK),
        (_, "MPI_Cart_rank") => Written::replacing(arguments.without(Taint::SUBSET)),
        // A grid nearly always holds all ranks of its parent.
        (_, "MPI_Cart_create") => Written::adding(Taint::NONE),
        (mpi::Kind::Derive | mpi::Kind::Assemble, _) => Written::replacing(Taint::SUBSET),
        (mpi::Kind::Duplicate, _) => Written::adding(arguments.without(Taint::BY_RANK)),
        _ if call.has_uniform_result() => Written::replacing(Taint::NONE),
        _ if role == Role::Outcome && call.has_uneven_result() => Written::adding(Taint::UNEVEN),
        _ => Written::adding(Taint::NONE),
    }
}
