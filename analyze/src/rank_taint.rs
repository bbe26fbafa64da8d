//! Which values differ between ranks, or between threads, because they come from their numbers.
//!
//! It errs towards silence: a value that is received, or that comes from code out of sight, counts as
//! the same everywhere unless its name says otherwise.

use std::collections::{HashMap, HashSet};
use std::ops::BitOr;

use vali_front::tree::{Kind, Tree, Type};
use vali_model::mpi::{self, Role};

use crate::file_outlines::{Site, Unit};
use crate::mpi_call::MpiCall;
use crate::names;
use crate::outline::{Access, Action, Call, Exit, Mode, Outline};
use crate::place::{Part, Place};
use crate::sharing::{self, Sharing};

/// How many of a variable's latest values are considered.
const MEMORY: usize = 12;

/// What a value comes from. The upper bits stand for the function's parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(u64);

impl Origin {
    pub const NONE: Origin = Origin(0);
    /// Computed from what `MPI_Comm_rank` gave.
    pub const RANK: Origin = Origin(1);
    /// Computed from something that is named like a rank.
    const NAMED: Origin = Origin(2);
    /// Set on some ranks only, or by a collective that gives each its own.
    const UNEVEN: Origin = Origin(4);
    pub const THREAD: Origin = Origin(8);
    /// A communicator that holds only some ranks.
    pub const SUBSET: Origin = Origin(16);
    const OWN_BITS: usize = 5;

    fn parameter(position: usize) -> Origin {
        Origin(1u64.checked_shl((Self::OWN_BITS + position.min(64)) as u32).unwrap_or(0))
    }

    pub fn has(self, other: Origin) -> bool {
        self.0 & other.0 != 0
    }

    fn without(self, other: Origin) -> Origin {
        Origin(self.0 & !other.0)
    }

    pub fn is_rank(self) -> bool {
        self.has(Self::RANK | Self::NAMED | Self::UNEVEN)
    }

    /// With each parameter replaced by what is passed for it.
    fn given(self, arguments: &[Origin]) -> Origin {
        let passed =
            arguments.iter().enumerate().filter(|(position, _)| self.has(Self::parameter(*position)));
        passed.fold(Origin(self.0 & ((1 << Self::OWN_BITS) - 1)), |all, (_, own)| all | *own)
    }

    /// What a condition of this origin passes on to the values that are set under it.
    fn as_guard(self) -> Origin {
        let parameters = Origin(self.0 >> Self::OWN_BITS << Self::OWN_BITS);
        if self.is_rank() { parameters | Self::UNEVEN } else { parameters }
    }
}

impl BitOr for Origin {
    type Output = Origin;

    fn bitor(self, other: Origin) -> Origin {
        Origin(self.0 | other.0)
    }
}

#[derive(Clone, Default)]
struct Flows {
    /// For each step: the origin of its condition, or of the value that it reads or writes.
    steps: Vec<Origin>,
    arguments: HashMap<usize, Vec<Origin>>,
    /// What callers in this file pass.
    passed: Vec<Origin>,
    result: Origin,
    /// What it leaves behind each pointer or reference parameter that it writes through.
    left: HashMap<usize, Origin>,
}

pub struct Dependence {
    functions: Vec<Flows>,
    /// For globals by key, and fields by name: what any function stores in them.
    stored: HashMap<String, Origin>,
}

/// A value of a variable.
#[derive(Clone, Copy)]
struct Value {
    step: usize,
    origin: Origin,
    /// It replaces all earlier ones, wherever it is.
    is_final: bool,
    /// It is assigned, so that outside the conditions around it, they decide whether it is there.
    is_guarded: bool,
}

struct Walk<'a, 'u> {
    unit: &'u Unit<'a>,
    outline: &'u Outline<'a>,
    known: &'u Dependence,
    flows: Flows,
    values: HashMap<String, Vec<Value>>,
    /// For each scope, the origin of the conditions around it.
    guards: Vec<Origin>,
}

/// The key under which a value outlives its function.
fn lasting(place: &Place) -> Option<String> {
    match place.fields().last() {
        _ if place.is_indexed() => None,
        Some(field) => Some(format!(".{field}")),
        None => (!place.root.is_automatic()).then(|| place.key()),
    }
}

fn by_name(name: &str) -> Origin {
    if names::is_own_rank(name) || names::is_role(name) { Origin::NAMED } else { Origin::NONE }
}

impl Dependence {
    pub fn new(unit: &Unit) -> Dependence {
        let mut all =
            Dependence { functions: vec![Flows::default(); unit.outlines.len()], stored: HashMap::new() };
        // The second round knows what the first found in globals and fields.
        for _ in 0..2 {
            for function in &unit.order {
                all.functions[*function] = Walk::run(unit, &unit.outlines[*function], &all);
            }
            for function in unit.order.iter().rev() {
                let mut passed = vec![Origin::NONE; unit.outlines[*function].definition.parameters.len()];
                for caller in &unit.callers[*function] {
                    (0..)
                        .zip(&mut passed)
                        .for_each(|(position, own)| *own = *own | all.argument(*caller, position));
                }
                all.functions[*function].passed = passed;
            }
            all.store(unit);
        }
        all
    }

    fn store(&mut self, unit: &Unit) {
        let (mut stored, mut uniform) = (HashMap::<String, Origin>::new(), HashSet::new());
        for (function, outline) in unit.outlines.iter().enumerate() {
            for (step, access) in outline.accesses(outline.all()).filter(|(_, access)| access.may_write()) {
                let Some(key) = lasting(&access.place) else { continue };
                let by = access.by.and_then(|(step, _)| unit.mpi(Site { function, step }));
                if by.is_some_and(MpiCall::makes_uniform) {
                    uniform.insert(key);
                } else if access.mode != Mode::Lend {
                    let own = stored.entry(key).or_default();
                    *own = *own | self.at(Site { function, step }).without(Origin::UNEVEN | Origin::THREAD);
                }
            }
        }
        stored.retain(|key, _| !uniform.contains(key));
        self.stored = stored;
    }

    /// Of the condition that a step enters, or of the value that it reads or writes.
    pub fn at(&self, site: Site) -> Origin {
        let flows = &self.functions[site.function];
        flows.steps.get(site.step).map_or(Origin::NONE, |own| own.given(&flows.passed))
    }

    pub fn argument(&self, site: Site, position: usize) -> Origin {
        let flows = &self.functions[site.function];
        let own = flows.arguments.get(&site.step).and_then(|all| all.get(position));
        own.map_or(Origin::NONE, |own| own.given(&flows.passed))
    }

    pub fn of_role(&self, site: Site, call: MpiCall, role: Role) -> Origin {
        call.function.position(role).map_or(Origin::NONE, |position| self.argument(site, position))
    }

    /// Of the condition of a branch or loop.
    pub fn of_scope(&self, unit: &Unit, function: usize, scope: usize) -> Origin {
        self.at(Site { function, step: unit.outlines[function].start(scope) })
    }

    /// The innermost branch or loop around a step that ranks may take differently.
    pub fn rank_guard(&self, unit: &Unit, site: Site) -> Option<usize> {
        let mut around = unit.outlines[site.function].around(site.step);
        around.find(|scope| self.of_scope(unit, site.function, *scope).is_rank())
    }
}

impl<'a, 'u> Walk<'a, 'u> {
    fn run(unit: &'u Unit<'a>, outline: &'u Outline<'a>, known: &'u Dependence) -> Flows {
        let flows = Flows { steps: vec![Origin::NONE; outline.steps.len()], ..Flows::default() };
        let guards = vec![Origin::NONE; outline.scopes.len()];
        let mut walk = Walk { unit, outline, known, flows, values: HashMap::new(), guards };
        let mut loops = Vec::<usize>::new();
        for step in outline.all() {
            walk.step(step);
            let scope = outline.steps[step].scope;
            loops.extend((outline.start(scope) == step && outline.as_loop(scope).is_some()).then_some(scope));
            // A loop's condition also sees what its body leaves.
            while let Some(ended) = loops.pop_if(|open| outline.scopes[*open].steps.end == step + 1) {
                let again = outline.test(ended).map_or(Origin::NONE, |test| walk.of(test, step));
                let first = &mut walk.flows.steps[outline.start(ended)];
                *first = *first | again;
            }
        }
        for (position, (variable, _)) in outline.definition.parameters.iter().enumerate() {
            let place = if variable.reference {
                Place::whole(variable)
            } else {
                Place::whole(variable).with(Part::First)
            };
            if let Some(last) = walk.values.get(&place.key()).and_then(|all| all.last()) {
                walk.flows.left.insert(position, walk.flows.steps[last.step]);
            }
        }
        walk.flows
    }

    fn step(&mut self, step: usize) {
        let (outline, scope) = (self.outline, self.outline.steps[step].scope);
        self.flows.steps[step] = match &outline.steps[step].action {
            Action::Enter => {
                let tests_last = outline.as_loop(scope).is_some_and(|own| own.tests_last);
                let own = outline
                    .test(scope)
                    .filter(|_| !tests_last)
                    .map_or(Origin::NONE, |test| self.of(test, step));
                self.guards[scope] =
                    outline.scopes[scope].parent.map_or(own, |parent| self.guards[parent] | own);
                own
            }
            Action::Call(call) => {
                let origins = call.arguments.iter().map(|argument| self.of(argument, step)).collect();
                self.flows.arguments.insert(step, origins);
                Origin::NONE
            }
            Action::Access(access) => self.access(step, access),
            Action::Exit(Exit::Return(Some(value))) => {
                self.flows.result = self.flows.result | self.of(value, step) | self.guards[scope].as_guard();
                Origin::NONE
            }
            Action::Exit(_) | Action::IndirectCall => Origin::NONE,
        };
    }

    fn access(&mut self, step: usize, access: &Access<'a>) -> Origin {
        let (outline, before) = (self.outline, self.read(&access.place, step));
        let guard = self.guards[outline.steps[step].scope].as_guard();
        let (mut origin, is_final) = match (access.by, access.mode) {
            (Some((call, position)), _) => match self.left_by(call, position, access, before) {
                Some(left) => left,
                None => return before,
            },
            (_, Mode::Read | Mode::Lend) => return before,
            (_, Mode::Update) => {
                (before | access.value.map_or(Origin::NONE, |own| self.of(own, step)), false)
            }
            (_, Mode::Declare) => (access.value.map_or(Origin::NONE, |own| self.of(own, step)), true),
            (_, Mode::Write) => (access.value.map_or(Origin::NONE, |own| self.of(own, step)), false),
        };
        let is_guarded = access.by.is_none() && access.writes() && !access.tree.ty.points();
        if access.tree.ty.points() && access.by.is_none() {
            origin = origin.without(Origin::UNEVEN);
        }
        if origin.has(Origin::THREAD)
            && let Some((team, _)) = outline.directives_around(step).find(|(_, own)| sharing::forks(own))
            && matches!(
                sharing::privatized(self.unit, outline, team, step, access.place.root),
                None | Some(Sharing::Reduction)
            )
        {
            origin = origin.without(Origin::THREAD);
        }
        let value = Value { step, origin, is_final, is_guarded };
        self.values.entry(access.key.clone()).or_default().push(value);
        // What is set as a whole has new parts too.
        if is_final && access.by.is_some() {
            self.values.entry(access.key.clone() + "*").or_default().push(value);
        }
        if is_guarded { origin | guard } else { origin }
    }

    /// The origin of a value as `step` sees it.
    fn seen_from(&self, value: &Value, step: usize) -> Origin {
        let left = self
            .outline
            .around(value.step)
            .take_while(|scope| value.is_guarded && !self.outline.holds(*scope, step));
        left.fold(value.origin, |all, scope| all | self.flows.steps[self.outline.start(scope)].as_guard())
    }

    /// The origin of what a call leaves in an argument, and whether earlier values no longer matter.
    fn left_by(
        &self,
        step: usize,
        position: usize,
        access: &Access,
        before: Origin,
    ) -> Option<(Origin, bool)> {
        let (call, arguments) = (self.outline.call(step)?, self.flows.arguments.get(&step)?);
        let joined = arguments.iter().fold(Origin::NONE, |all, own| all | *own);
        let Some(mpi) = MpiCall::of(call) else {
            return match self
                .unit
                .target(call)
                .and_then(|callee| self.known.functions[callee].left.get(&position))
            {
                _ if access.mode == Mode::Read => None,
                Some(left) => Some((left.given(arguments), true)),
                None if call.callee.name.ends_with("_rank") && call.callee.name.contains("MPI_") => {
                    Some((Origin::RANK, true))
                }
                None if call.callee.foreign && !call.callee.name.starts_with("MPI_") => {
                    Some((self.guards[self.outline.steps[step].scope].as_guard(), false))
                }
                None => Some((by_name(access.place.last_name()), true)),
            };
        };
        Some(match (mpi.function.kind, mpi.function.parameters.get(position)?.role) {
            // What one rank sets and then sends is on its way to the others.
            (_, Role::SendBuffer) if !before.has(Origin::RANK | Origin::NAMED) => (Origin::NONE, true),
            _ if access.mode == Mode::Read => return None,
            (mpi::Kind::Rank, _) => (Origin::RANK, true),
            (mpi::Kind::Derive | mpi::Kind::Assemble, _) if mpi.name() != "MPI_Cart_create" => {
                (Origin::SUBSET, true)
            }
            (mpi::Kind::Duplicate, _) => {
                (joined.without(Origin::RANK | Origin::NAMED | Origin::UNEVEN), false)
            }
            _ if mpi.makes_uniform() => (Origin::NONE, true),
            (_, Role::Outcome) if mpi.gathers() || mpi.name().ends_with("can") => (Origin::UNEVEN, false),
            _ if matches!(mpi.name(), "MPI_Cart_shift" | "MPI_Cart_coords") => (Origin::RANK, true),
            _ if mpi.name() == "MPI_Cart_rank" => (joined.without(Origin::SUBSET), true),
            _ => (Origin::NONE, false),
        })
    }

    fn read(&self, place: &Place<'a>, step: usize) -> Origin {
        let (key, mut origin) = (place.key(), Origin::NONE);
        // A broadcast of a struct sets its fields.
        let wholes =
            key.match_indices('.').filter_map(|(at, _)| self.values.get(&format!("{}*", &key[..at]))?.last());
        let whole = wholes.map(|value| value.step).max();
        let values = self.values.get(&key).into_iter().flatten().rev().take(MEMORY);
        for value in values.take_while(|value| Some(value.step) > whole) {
            if !self.outline.are_exclusive(value.step, step) {
                origin = origin | self.seen_from(value, step);
                if value.is_final || self.outline.dominates(value.step, step) {
                    let is_unset = self
                        .outline
                        .access(value.step)
                        .is_some_and(|own| own.mode == Mode::Declare && own.value.is_none());
                    return if is_unset && origin == Origin::NONE {
                        by_name(place.last_name())
                    } else {
                        origin
                    };
                }
            }
        }
        let stored = lasting(place).and_then(|key| self.known.stored.get(&key).copied());
        let parameter = self.outline.parameter(place.root).filter(|_| place.fields().next().is_none());
        let is_thread = parameter.is_some() && names::is_thread_number(&place.root.name);
        let named = if place.is_indexed() { Origin::NONE } else { by_name(place.last_name()) };
        let stored = if whole.is_some() { None } else { stored };
        origin
            | named
            | stored.unwrap_or_default()
            | parameter.map_or(Origin::NONE, Origin::parameter)
            | if is_thread { Origin::THREAD } else { Origin::NONE }
    }

    fn of(&self, tree: &'a Tree, step: usize) -> Origin {
        let tree = tree.bare();
        let all = |trees: &'a [Tree]| trees.iter().fold(Origin::NONE, |all, own| all | self.of(own, step));
        if let Some(place) = Place::of(tree) {
            let index = |part: &Part<'a>| {
                if let Part::Index(index) = part { self.of(index, step) } else { Origin::NONE }
            };
            return place.path.iter().map(index).fold(self.read(&place, step), BitOr::bitor);
        }
        match (&tree.kind, tree.callee(), &tree.children[..]) {
            (Kind::Call, Some(callee), [_, arguments @ ..]) => {
                match self.unit.target(Call { tree, callee, arguments }) {
                    Some(target) => {
                        let arguments = Vec::from_iter(arguments.iter().map(|own| self.of(own, step)));
                        self.known.functions[target].result.given(&arguments)
                    }
                    None if names::gives_thread_number(&callee.name) => Origin::THREAD,
                    None if callee.name.starts_with("MPI_") || tree.ty.points() || tree.ty == Type::Other => {
                        Origin::NONE
                    }
                    None if callee.foreign => all(arguments) | by_name(&callee.name),
                    None => by_name(&callee.name),
                }
            }
            (Kind::Assign(None) | Kind::Comma, _, [_, value]) => self.of(value, step),
            (Kind::Lambda { .. } | Kind::Operation | Kind::Inert(_) | Kind::Statements, ..) => Origin::NONE,
            (.., children) => all(children),
        }
    }
}
