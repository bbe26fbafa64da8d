//! What holds of one image on every rank: which code runs when, what pointers reach, and what matters to messages.

mod aliases;
mod liveness;
mod slice;
mod walkway;

use std::collections::{BTreeSet, HashMap};

use vali_model::mpi::{self, Kind, MpiFunction, Role};
use vali_model::{Call, Expr, Function, FunctionId, Image, MpiConstants, Program};

pub use aliases::{Alias, Aliases, Root, is_reference, written_by};
pub use slice::{Need, Slice, counts_of, is_event};
pub use walkway::Walkway;

use super::values::Int;
use crate::calls::CallGraph;
use crate::{CallRef, Site};

pub struct Scene<'a> {
    pub program: &'a Program,
    pub image: &'a Image,
    pub mpi: MpiConstants,
    pub main: FunctionId,
    /// How many callers tell sites apart.
    pub context: usize,
    /// The functions that may run.
    pub live: BTreeSet<FunctionId>,
    /// The exported functions that `main` does not lead to, and all that they call. A new test may call them.
    callable: BTreeSet<FunctionId>,
    /// Those that `main` leads to, one call after another.
    pub timed: BTreeSet<FunctionId>,
    /// Those that a thread, a pointer or unmeasured code may start at any moment.
    pub untimed: BTreeSet<FunctionId>,
    /// Those that lead to a call which involves other ranks.
    pub talkers: BTreeSet<FunctionId>,
    /// Those that `main` enters at most once.
    pub once: BTreeSet<FunctionId>,
    /// Calls to these are not followed.
    cut: BTreeSet<FunctionId>,
    /// A call to a function of the user's that is not measured.
    pub unmeasured: Option<CallRef>,
    /// The tags of the sends and receives that are not followed in order.
    pub stray_tags: Vec<Int>,
    /// Some collectives are not followed in order; and some calls that make communicators.
    pub has_stray_meetings: bool,
    pub has_stray_communicators: bool,
}

pub fn makes_communicator(function: &MpiFunction) -> bool {
    matches!(function.kind, Kind::Duplicate | Kind::Derive)
}

fn transfers(function: &MpiFunction) -> bool {
    function.sends() || function.receives()
}

/// Whether its message is sent or chosen at another call than its own.
pub fn is_deferred(function: &MpiFunction) -> bool {
    function.kind == Kind::Persistent || (function.receives() && function.position(Role::Source).is_none())
}

pub fn talks(call: &Call) -> bool {
    call.mpi_function().is_some_and(|function| {
        function.has_sites()
            || makes_communicator(function)
            || matches!(function.kind, Kind::Probe | Kind::WaitAll)
    })
}

impl<'a> Scene<'a> {
    /// `None` unless all of it is there and it has one `main`. With `cuts_recursion`, functions that
    /// talk and call themselves count as untimed.
    pub fn new(
        program: &'a Program,
        image: &'a Image,
        graph: &CallGraph,
        context: usize,
        cuts_recursion: bool,
    ) -> Option<Self> {
        let of = |id: &FunctionId| &program.functions[*id];
        let mains = Vec::from_iter(image.functions.iter().filter(|id| of(id).is_main()));
        // What is loaded while it runs may send anything, and any function may be found by its name.
        let has_unknown_code = image.is_partial || image.is_mixed || image.loads_code;
        let (&[&main], false) = (&mains[..], has_unknown_code) else { return None };
        let talkers = graph.leading_to(|id| program.functions[id].calls.iter().any(talks));
        let cut = if cuts_recursion { &graph.recursive() & &talkers } else { BTreeSet::new() };
        let (live, timed, untimed, once, stray_tags) = Default::default();
        let mut scene = Scene {
            program,
            image,
            mpi: image.mpi?,
            main,
            context,
            live,
            callable: BTreeSet::new(),
            timed,
            untimed,
            talkers,
            once,
            cut,
            unmeasured: None,
            stray_tags,
            has_stray_meetings: false,
            has_stray_communicators: false,
        };
        let exposed = || image.functions.iter().copied().filter(|id| *id != main && image.exposes(of(id)));
        graph.extend_down(&mut scene.live, exposed().chain([main]));
        let unused = image.functions.iter().filter(|id| of(id).external && !scene.live.contains(id));
        graph.extend_down(&mut scene.callable, unused.copied());
        let calls = scene.live.iter().flat_map(|id| &graph.callees[id]);
        let started =
            Vec::from_iter(calls.filter(|(call, _)| !scene.follows(*call)).map(|(_, callee)| *callee));
        graph.extend_down(&mut scene.untimed, exposed().chain(started));
        scene.find_timed(graph);
        scene.find_strays();
        // After `longjmp`, a call goes on from where it has been before.
        scene.timed.iter().all(|id| !of(id).returns_twice).then_some(scene)
    }

    fn find_timed(&mut self, graph: &CallGraph) {
        let (mut stack, mut entries) = (vec![self.main], HashMap::<FunctionId, Vec<CallRef>>::new());
        while let Some(function) = stack.pop() {
            if self.timed.insert(function) {
                for (call, callee) in graph.callees[&function].iter().filter(|(call, _)| self.follows(*call))
                {
                    entries.entry(*callee).or_default().push(*call);
                    stack.push(*callee);
                }
            }
        }
        stack.extend((!entries.contains_key(&self.main)).then_some(self.main));
        while let Some(function) = stack.pop() {
            self.once.insert(function);
            let is_only = |(call, callee): &&(CallRef, FunctionId)| {
                entries.get(callee).is_some_and(|calls| calls[..] == [*call])
                    && self.function(function).depth(call.get(self.program).node) == 0
            };
            stack.extend(graph.callees[&function].iter().filter(is_only).map(|(_, callee)| *callee));
        }
    }

    fn find_strays(&mut self) {
        let (mut tags, mut strays) = (BTreeSet::new(), Vec::new());
        for &function in &self.live {
            for (call, made) in self.program.functions[function].calls.entries() {
                let call = CallRef { function, call };
                let is_unmeasured = !made.mpi && !made.unchained && made.open_name().is_none();
                if is_unmeasured && self.image.targets(function, call.call).is_empty() {
                    self.unmeasured.get_or_insert(call);
                }
                // With another handler a call may fail, and the program go on.
                if made.mpi && made.callee.contains("rrhandler") && made.callee.contains("_set") {
                    (self.has_stray_meetings, self.has_stray_communicators) = (true, true);
                    tags.insert(Int::ANY);
                }
                let Some(mpi) = made.mpi_function() else { continue };
                if self.untimed.contains(&function) || !self.follows(call) || is_deferred(mpi) {
                    strays.push((mpi, Some(made)));
                }
                if mpi.name == "MPI_Cancel" {
                    tags.insert(Int::ANY);
                }
            }
        }
        let is_unseen =
            |mpi: &&MpiFunction| self.unmeasured.is_some() || self.image.exposed.contains(mpi.name);
        strays.extend(mpi::functions().filter(is_unseen).map(|mpi| (mpi, None)));
        for (mpi, call) in strays {
            self.has_stray_meetings |= mpi.is_collective();
            self.has_stray_communicators |= makes_communicator(mpi);
            let positions = [Role::SendTag, Role::ReceiveTag].map(|role| mpi.position(role));
            let tag = |index: usize| match call.map(|call| &call.arguments[index]) {
                Some(&Expr::Const(tag)) if tag != self.mpi.any_tag => Int::of(tag),
                _ => Int::ANY,
            };
            tags.extend(positions.into_iter().flatten().filter(|_| transfers(mpi)).map(tag));
            tags.extend((transfers(mpi) && positions == [None, None]).then_some(Int::ANY));
        }
        self.stray_tags = tags.into_iter().collect();
    }

    pub fn function(&self, id: FunctionId) -> &'a Function {
        &self.program.functions[id]
    }

    /// Whether a call happens once each time that control passes it, and in that order.
    pub fn follows(&self, call: CallRef) -> bool {
        let made = call.get(self.program);
        let may_be_threaded = made.in_construct || made.in_parallel;
        !may_be_threaded
            && !self.image.targets(call.function, call.call).iter().any(|callee| self.cut.contains(callee))
    }

    /// Whether following `main` shows every execution of a site.
    pub fn shows(&self, site: &Site) -> bool {
        let chain = || [site.call].into_iter().chain(site.callers());
        chain().all(|call| self.follows(call))
            && chain().next_back().is_some_and(|call| {
                self.timed.contains(&call.function)
                    && !self.untimed.contains(&call.function)
                    && !self.callable.contains(&call.function)
            })
    }

    /// The function on the way to `site` that nothing calls, if there is one.
    pub fn uncalled(&self, site: &Site) -> Option<FunctionId> {
        let outermost = site.callers().next_back().unwrap_or(site.call).function;
        let may_run = self.live.contains(&outermost) || self.callable.contains(&outermost);
        (self.unmeasured.is_none() && !may_run).then_some(outermost)
    }
}
