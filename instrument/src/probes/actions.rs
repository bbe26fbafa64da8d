//! What each probe of one function does, as C expressions.
//!
//! Per variable `v`, the local `__vali_h<v>` holds the bit of its latest def where a use needs to know, and
//! `__vali_d<v>` its number where a bit won't do. `__vali_m<v>` is the batch of messages that this def
//! received, or 0.

use std::collections::{BTreeMap, BTreeSet};

use vali_model::{CallId, DefId, Function, Id, NodeId, Table, UseId, UseKind, VarId, Watch};

use super::layout::{Layout, Mark};
use super::stretches::{Stretch, Stretches};
use super::words::{Style, Words};
use crate::lower::{BlockId, Form, Lowered, Probe};

/// What the probes of a unit share.
pub struct Shared {
    pub words: Words,
    pub style: Style,
    pub is_cxx: bool,
    /// Log every node.
    pub paths: bool,
    /// How many tests of the stack's depth have been written.
    pub depth_tests: usize,
}

pub struct Actions<'a> {
    pub(super) lowered: &'a Lowered,
    pub(super) layout: &'a Layout<'a>,
    pub(super) stretches: &'a Stretches,
    pub(super) shared: &'a mut Shared,
    function: &'a Function,
    /// The stretch whose faster copy is being written.
    pub(super) copy: Option<&'a Stretch>,
    /// Whether a message can reach each use.
    pub(super) gets_message: Table<UseId, bool>,
    has_def_local: Table<VarId, bool>,
    has_message_local: Table<VarId, bool>,
    /// The locals that the probes so far need, each with its declaration.
    locals: BTreeMap<String, String>,
    /// Those that are needed in each OpenMP construct that is open.
    pub(super) needed: Vec<BTreeSet<String>>,
}

/// Marks that one test can set, and what follows them.
#[derive(Default)]
pub(super) struct Batch {
    pub marks: Vec<Mark>,
    pub steps: Vec<String>,
}

impl<'a> Actions<'a> {
    pub fn new(layout: &'a Layout, stretches: &'a Stretches, shared: &'a mut Shared) -> Self {
        let function = layout.function;
        let mut actions = Actions {
            lowered: layout.lowered,
            layout,
            stretches,
            shared,
            function,
            copy: None,
            gets_message: function.uses.filled(false),
            has_def_local: function.variables.filled(false),
            has_message_local: function.variables.filled(false),
            locals: BTreeMap::new(),
            needed: Vec::new(),
        };
        for (id, used) in function.uses.entries() {
            let carried = |def: &DefId| !function.defs[*def].carries.is_empty();
            actions.gets_message[id] =
                !matches!(used.kind, UseKind::Send(_)) && layout.reaching[id].iter().any(carried);
            actions.has_def_local[used.variable] |= match used.watch {
                Watch::Sole(_) => false,
                Watch::Cells { .. } => layout.bits[used.variable].is_none(),
                Watch::Record => true,
            };
            actions.has_message_local[used.variable] |= actions.gets_message[id];
        }
        actions
    }

    /// The process-wide number of one of the function's calls, uses, nodes or edges.
    pub fn number(&self, id: impl Id) -> String {
        format!("__vali_u.base + {}u", self.layout.first as usize + id.index())
    }

    /// The declarations that the function starts with.
    pub fn preamble(&self) -> String {
        self.locals.values().cloned().collect()
    }

    /// `value`, unless the compiler is running the function.
    pub fn at_run_time(&self, value: &str, otherwise: &str) -> String {
        match self.lowered.form {
            Form::Plain => value.into(),
            _ => format!("(__builtin_is_constant_evaluated() ? {otherwise} : {value})"),
        }
    }

    /// A local of type `ty` that starts as `value`. Where the function can have none, the value itself.
    pub fn declare(&mut self, ty: &str, name: &str, value: &str) -> String {
        if self.lowered.form == Form::Expression {
            return format!("({value})");
        }
        let name = format!("__vali_{name}");
        let value = if value.contains('(') { self.at_run_time(value, "0") } else { value.into() };
        self.locals.entry(name.clone()).or_insert_with(|| format!("{ty} {name} = {value};"));
        self.needed.iter_mut().for_each(|needed| _ = needed.insert(name.clone()));
        name
    }

    pub fn local(&mut self, letters: &str, id: impl Id) -> String {
        self.declare("unsigned", &format!("{letters}{}", id.index()), "0")
    }

    /// The function's first cell.
    pub fn cells(&mut self) -> String {
        let ty = if self.shared.is_cxx { "bool" } else { "_Bool" };
        self.declare(&format!("{ty} *"), "c", &format!("({ty} *)__vali_u.cells + {}", self.layout.first))
    }

    /// The local with the bit of a variable's latest def, or with `prefix` the one that keeps an earlier value.
    pub(super) fn bit_local(&mut self, prefix: &str, variable: VarId) -> Option<String> {
        let bits = self.layout.bits[variable]?;
        Some(self.declare("unsigned", &format!("{prefix}h{variable}"), &format!("{}u", bits.of(bits.first))))
    }

    /// The locals that hold the latest def of `variable`, its bit and its messages, as far as it has them.
    pub(super) fn trackers(&mut self, prefix: &str, variable: VarId) -> [Option<String>; 3] {
        [
            self.has_def_local[variable].then(|| self.local(&format!("{prefix}d"), variable)),
            self.bit_local(prefix, variable),
            self.has_message_local[variable].then(|| self.local(&format!("{prefix}m"), variable)),
        ]
    }

    pub(super) fn tracks_def(&self, variable: VarId) -> bool {
        self.has_def_local[variable] || self.layout.bits[variable].is_some()
    }

    pub(super) fn is_tracked(&self, variable: VarId) -> bool {
        self.tracks_def(variable) || self.has_message_local[variable]
    }

    /// The steps of the probes at the hooks of `blocks`, with nothing between them.
    pub fn steps(&mut self, blocks: &[BlockId]) -> Vec<String> {
        let batches = self.batches(blocks);
        batches.into_iter().flat_map(|batch| [self.mark(&batch.marks), batch.steps]).flatten().collect()
    }

    /// Marks join those before them, unless a step between the two changes what they read.
    pub(super) fn batches(&mut self, blocks: &[BlockId]) -> Vec<Batch> {
        let (layout, function) = (self.layout, self.function);
        let (mut batches, mut batch, mut changed) = (Vec::new(), Batch::default(), BTreeSet::new());
        for probe in blocks.iter().flat_map(|block| layout.probes(*block)) {
            let mut marks = layout.marks(probe);
            marks.retain(|mark| self.copy.is_none_or(|copy| !copy.marks.contains(mark)));
            if marks
                .iter()
                .any(|mark| matches!(mark, Mark::Pair(id) if changed.contains(&function.uses[*id].variable)))
            {
                batches.push(std::mem::take(&mut batch));
                changed.clear();
            }
            batch.marks.extend(marks);
            self.probe(probe, &mut batch.steps);
            let defs = probe.node.iter().flat_map(|node| &layout.defs[*node]);
            changed.extend(defs.map(|def| function.defs[*def].variable));
        }
        batches.push(batch);
        batches
    }

    fn log_step(&mut self, kind: &str, id: impl Id) -> Option<String> {
        let frame = self.shared.paths.then(|| self.declare("unsigned", "f", "__vali_frame()"))?;
        Some(format!("__vali_step({frame}, __vali_{kind}, {})", self.number(id)))
    }

    /// What a probe does besides its marks.
    fn probe(&mut self, probe: &Probe, steps: &mut Vec<String>) {
        let (layout, function) = (self.layout, self.function);
        let is_test = |id: &UseId| function.uses[*id].kind != UseKind::Computation;
        steps.extend(layout.outcome(probe).and_then(|edge| self.log_step("edge", edge)));
        steps.extend(layout.uses_at(probe).filter(is_test).filter_map(|id| self.log_use(id)));
        if let Some(node) = probe.node {
            steps.extend(self.log_step("node", node));
            steps.extend(layout.uses_at(probe).filter(|id| !is_test(id)).filter_map(|id| self.log_use(id)));
            self.save_tested(node, steps);
            if !function.nodes[node].call.is_some_and(|call| function.calls[call].mpi) {
                self.define(node, steps);
            }
        }
    }

    /// An MPI node's defs wait for its return: only then is it known which receives it completed.
    pub fn after_mpi(&mut self, call: CallId) -> Vec<String> {
        let mut steps = Vec::new();
        self.define(self.function.calls[call].node, &mut steps);
        steps
    }

    /// For each send that `call` makes or starts, one more than the def that reaches its buffer.
    pub fn sent_defs(&mut self, call: CallId) -> Vec<(CallId, String)> {
        let mut sent = Vec::new();
        for &id in &self.layout.uses[self.function.calls[call].node] {
            let used = &self.function.uses[id];
            let UseKind::Send(send) = used.kind else { continue };
            sent.push(match used.watch {
                Watch::Sole(def) => (send, (def.0 + 1).to_string()),
                _ => (send, format!("{} + 1", self.local("d", used.variable))),
            });
        }
        sent
    }

    /// `o` if the node that tests a variable goes on to define it, as `while (n--)` does. The use then reads
    /// the locals with that prefix.
    pub(super) fn prefix(&self, id: UseId) -> &'static str {
        let used = &self.function.uses[id];
        let is_own = |def: &DefId| self.function.defs[*def].variable == used.variable;
        let is_tested = matches!(used.kind, UseKind::Predicate(_)) && !used.after_own_def;
        if is_tested && self.layout.defs[used.node].iter().any(is_own) { "o" } else { "" }
    }

    fn save_tested(&mut self, node: NodeId, steps: &mut Vec<String>) {
        let Some(edge) = self.function.nodes[node].edges.first() else { return };
        for &id in &self.layout.tests[*edge] {
            let (prefix, variable) = (self.prefix(id), self.function.uses[id].variable);
            if !prefix.is_empty() {
                let [saved, latest] = [prefix, ""].map(|prefix| self.trackers(prefix, variable));
                let pairs = saved.into_iter().flatten().zip(latest.into_iter().flatten());
                steps.extend(pairs.map(|(saved, latest)| format!("{saved} = {latest}")));
            }
        }
    }

    /// The condition that the local `batch` holds messages which a use has not logged, and where it notes them.
    pub(super) fn unlogged(&mut self, id: UseId, batch: &str) -> (String, String) {
        let logged = self.local("l", id);
        (format!("{batch} != {logged} && {batch}"), logged)
    }

    fn log_use(&mut self, id: UseId) -> Option<String> {
        if !self.gets_message[id] || self.copy.is_some_and(|copy| copy.uses.contains(&id)) {
            return None;
        }
        let batch = self.local(&format!("{}m", self.prefix(id)), self.function.uses[id].variable);
        let (is_new, logged) = self.unlogged(id, &batch);
        let log = format!("__vali_use({logged} = {batch}, {})", self.number(id));
        Some(format!("(__builtin_expect({is_new}, 0) ? {log} : (void)0)"))
    }

    fn define(&mut self, node: NodeId, steps: &mut Vec<String>) {
        let (layout, function) = (self.layout, self.function);
        for &id in &layout.defs[node] {
            let def = &function.defs[id];
            let batches = def.carries.iter().map(|call| format!("__vali_batch({})", self.number(*call)));
            let batch = batches.reduce(|a, b| format!("{a} | {b}")).unwrap_or_else(|| "0".into());
            let bit = layout.bits[def.variable].map_or(0, |bits| bits.of(id));
            let values = [id.to_string(), format!("{bit}u"), batch.clone()];
            let locals = self.trackers("", def.variable).into_iter().zip(values);
            let mut sets =
                Vec::from_iter(locals.filter_map(|(local, value)| Some(format!("{} = {value}", local?))));
            sets.extend(self.note_for_team(id));
            if def.certain {
                steps.extend(sets);
            } else if !sets.is_empty() {
                steps.push(format!("(({batch}) ? ({}) : 0)", sets.join(", ")));
            }
        }
    }
}
