//! Translates the numbers in a trace to the functions, calls and uses of a program.
//!
//! A process gives each translation unit a range of numbers as it loads it, and each function has a part of its
//! unit's range. If a unit starts at 100 and `f` starts 20 into it, the number 123 is call, node or use 3 of `f`.
//! A run of an earlier build still counts for the functions that have not changed since.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use foldhash::HashMap;
use vali_elem::{CallRef, Site};
use vali_model::{CallId, Function, FunctionId, Program, Unit, UnitHash};
use vali_runtime_shim::trace::{Chain, Trace, UnitCells};

/// For each function of a unit, where its numbers start in the unit, and its id unless it has changed since.
type Layout = Vec<(u32, Option<FunctionId>)>;

/// A program, and where its functions are in the units that were run, current or not.
pub struct Layouts<'a> {
    pub program: &'a Program,
    layouts: HashMap<UnitHash, Layout>,
    /// The functions that the program no longer has as they were, each with its entry's cell in its unit.
    changed: HashMap<UnitHash, Vec<(usize, ChangedFunction)>>,
    /// The line at which each function that the program still has began when its unit was built.
    first_lines: HashMap<UnitHash, Vec<(u32, FunctionId)>>,
    /// The cache of [`Layouts::digest`].
    digests: OnceLock<HashMap<UnitHash, u64>>,
}

/// A function of an earlier build, which has been edited or removed since.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangedFunction {
    pub file: String,
    pub name: String,
}

impl<'a> Layouts<'a> {
    pub fn new<'u>(program: &'a Program, units: impl IntoIterator<Item = (UnitHash, &'u Unit)>) -> Self {
        let mut layouts = Layouts {
            program,
            layouts: HashMap::default(),
            changed: HashMap::default(),
            first_lines: HashMap::default(),
            digests: OnceLock::new(),
        };
        for (hash, unit) in units {
            layouts.layouts.insert(
                hash,
                unit.numbered_functions().map(|(first, function)| (first, program.id_of(function))).collect(),
            );
            let first_lines = unit
                .numbered_functions()
                .filter_map(|(_, function)| Some((function.line, program.id_of(function)?)));
            layouts.first_lines.insert(hash, first_lines.collect());
            for (first, function) in
                unit.numbered_functions().filter(|(_, function)| program.id_of(function).is_none())
            {
                let entry = (first + function.nodes[Function::ENTRY].cell) as usize;
                let changed =
                    ChangedFunction { file: function.files[0].clone(), name: function.name.clone() };
                layouts.changed.entry(hash).or_default().push((entry, changed));
            }
        }
        layouts
    }

    /// The functions that a trace entered and that have changed since.
    pub fn stale_functions<'t>(&'t self, trace: &'t Trace) -> impl Iterator<Item = &'t ChangedFunction> {
        trace.units.iter().flat_map(|unit| {
            let changed = self.changed.get(&unit.hash).into_iter().flatten();
            changed.filter(|(entry, _)| unit.cells.get(*entry) == Some(&true)).map(|(_, function)| function)
        })
    }

    /// The current functions of a unit, each with its cells.
    pub(crate) fn cells<'t>(&'t self, unit: &'t UnitCells) -> impl Iterator<Item = (FunctionId, &'t [bool])> {
        self.layouts.get(&unit.hash).into_iter().flatten().filter_map(|&(first, id)| {
            let cells = self.program.functions[id?].cells as usize;
            Some((id?, unit.cells.get(first as usize..)?.get(..cells)?))
        })
    }

    /// Where a line of the build that made `trace` is now. Its function may have moved within the file since.
    pub(crate) fn current_line(&self, trace: &Trace, file: &str, line: u32) -> u32 {
        let functions = trace.units.iter().filter_map(|unit| self.first_lines.get(&unit.hash)).flatten();
        let enclosing = functions
            .map(|(first_line, id)| (*first_line, &self.program.functions[*id]))
            .filter(|(first_line, function)| *first_line <= line && function.files[0] == file)
            .max_by_key(|(first_line, _)| *first_line);
        enclosing.map_or(line, |(first_line, function)| function.line.saturating_add(line - first_line))
    }

    /// A hash of what a unit's numbers stand for: which functions, and calls on which lines. A run's stored
    /// summary is valid only while this stays the same. `None` if the unit's model is unknown.
    pub(crate) fn digest(&self, unit: UnitHash) -> Option<u64> {
        let digest = |(hash, layout): (&UnitHash, &Layout)| {
            let mut hasher = DefaultHasher::new();
            for (first, id) in layout {
                let function = id.map(|id| &self.program.functions[id]);
                (first, function.map(|function| (function.fingerprint, &function.files, function.line)))
                    .hash(&mut hasher);
                for call in function.iter().flat_map(|function| function.calls.iter()) {
                    call.place.hash(&mut hasher);
                }
            }
            (*hash, hasher.finish())
        };
        self.digests.get_or_init(|| self.layouts.iter().map(digest).collect()).get(&unit).copied()
    }

    /// Whether a trace is of a build in which any function has changed since, even one that the trace never
    /// entered.
    pub fn is_stale(&self, trace: &Trace) -> bool {
        trace.units.iter().any(|unit| self.changed.contains_key(&unit.hash))
    }

    /// The function that `number` lies in, and how far into it. `None` if the function is unknown or has
    /// changed.
    pub(crate) fn resolve(&self, trace: &Trace, number: u32) -> Option<(FunctionId, u32)> {
        let unit = &trace.units[trace.units.partition_point(|unit| unit.base <= number).checked_sub(1)?];
        let (layout, offset) = (self.layouts.get(&unit.hash)?, number - unit.base);
        let (first, id) = layout[layout.partition_point(|(first, _)| *first <= offset).checked_sub(1)?];
        Some((id?, offset - first))
    }

    /// The call with this number, if it is in a current function.
    pub(crate) fn call(&self, trace: &Trace, number: u32) -> Option<CallRef> {
        let (function, call) = self.resolve(trace, number)?;
        ((call as usize) < self.program.functions[function].calls.len())
            .then_some(CallRef { function, call: CallId(call) })
    }

    /// The site of an MPI call, with at most `context` of its callers. `chain` has the numbers of the call
    /// and of its callers, or 0 for no caller. It is `None` in unmeasured code, and if one of those functions
    /// has changed.
    pub(crate) fn site(&self, trace: &Trace, chain: &Chain, context: usize) -> Option<Site> {
        let mut site = Site { call: self.call(trace, chain[0])?, via: Default::default() };
        for (caller, number) in
            site.via.iter_mut().zip(&chain[1..]).take(context).filter(|(_, number)| **number != 0)
        {
            *caller = Some(self.call(trace, *number)?);
        }
        Some(site)
    }
}
