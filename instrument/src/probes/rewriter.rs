//! Fits the probes of one function into its text. Each kind of probe point has C that carries a probe there
//! without changing what the code around it means. For example, with `P` for a probe:
//!
//! ```text
//! statement  ->  P; statement            (where only one is allowed: if (P, 0); else statement)
//! condition  ->  ((condition) ? (P, 1) : (P, 0))
//! case 1:    ->  if (0) { case 1: P; }   (so that falling through skips the probe)
//! ```

use std::collections::BTreeSet;
use std::ops::Range;

use vali_front::Source;
use vali_front::buffer::BufferFacts;
use vali_front::lexer::Span;
use vali_front::tree::Type;
use vali_model::{CallId, Id};
use vali_runtime_shim::glue;

use super::call_chains::CallChains;
use super::cell_writes::BranchlessOutcomes;
use super::code::ProbeCode;
use super::edits::Edits;
use super::endless_calls::EndlessCalls;
use super::fast_paths::FastPath;
use crate::ir::{BlockId, BodyForm, ConstructPhase, Lowered, ProbeLoop, ProbePoint};

/// Adds the edits for one function.
pub struct Rewriter<'a> {
    pub source: &'a Source,
    pub lowered: &'a Lowered,
    pub code: ProbeCode<'a>,
    pub chains: &'a CallChains<'a>,
    pub endless: &'a EndlessCalls,
    pub edits: &'a mut Edits,
    /// No site's address may be seen to escape. See `__vali_push_outlined` in the prelude.
    pub(super) hides_sites: bool,
    /// Declarations for the top of the function, of storage that no OpenMP construct may use.
    hoisted: BTreeSet<String>,
}

/// The statements that go around a function's body.
struct BodyFrame {
    entry: String,
    exit: String,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        source: &'a Source,
        code: ProbeCode<'a>,
        chains: &'a CallChains,
        endless: &'a EndlessCalls,
        edits: &'a mut Edits,
    ) -> Self {
        let lowered = code.lowered;
        let hides_sites = source.dialect.is_clang && endless.are_in(lowered);
        Rewriter { source, lowered, code, chains, endless, edits, hides_sites, hoisted: BTreeSet::new() }
    }

    pub fn write_function(mut self) {
        let lowered = self.lowered;
        let all = 0..lowered.probe_points.len();
        let fast_path = self.code.fast_paths.whole.as_ref().map(|fast_path| {
            self.fast_path_text(fast_path, &lowered.body, |writer| {
                let frame = writer.write_points(all.clone());
                writer.edits.wrap(&lowered.body, frame.entry, frame.exit);
            })
        });
        let frame = self.write_points(all);
        // The body keeps a block of its own, since `__label__` and some pragmas must come first in theirs.
        if lowered.form != BodyForm::SingleReturn {
            let declarations = format!("{{{}{}", self.code.preamble(), String::from_iter(self.hoisted));
            let close = if fast_path.is_some() { "}}" } else { "}" };
            let open =
                [declarations.into_bytes(), fast_path.unwrap_or_default(), frame.entry.into_bytes()].concat();
            self.edits.wrap(&lowered.body, open, frame.exit + close);
        }
    }

    /// Adds the edits for a range of the function's probe points, and gives the statements for around its
    /// body.
    fn write_points(&mut self, range: Range<usize>) -> BodyFrame {
        let points = &self.lowered.probe_points;
        let fast_paths = &self.code.fast_paths.loops;
        let mut entry_blocks = Vec::new();
        let mut exit = String::new();
        let mut dispatch = String::new();
        // The end of the loop whose fast path has been written, and whose `else` is still open.
        let mut open_loop_end = None;
        for index in range {
            match &points[index] {
                ProbePoint::Entry(block) => entry_blocks.push(*block),
                ProbePoint::Exit(block) => exit = self.probe(*block).unwrap_or_default(),
                ProbePoint::Dispatch { block, labels } => dispatch = self.dispatch(*block, labels),
                ProbePoint::FastPathStart(span) => {
                    let Some(fast_path) = fast_paths.get(&index) else { continue };
                    let length = points[index..]
                        .iter()
                        .take_while(|point| !matches!(point, ProbePoint::FastPathEnd))
                        .count();
                    let text = self.fast_path_text(fast_path, span, |writer| {
                        writer.write_points(index + 1..index + length);
                    });
                    self.edits.insert(span.start, [b" {", &text[..]].concat());
                    open_loop_end = Some(span.end);
                }
                ProbePoint::FastPathEnd => {
                    if let Some(end) = open_loop_end.take() {
                        self.edits.insert(end, "}}");
                    }
                }
                ProbePoint::Tail(tail) => self.write_tail_statement(tail, &points[index + 1..]),
                point => _ = self.write_point(point),
            }
        }
        let steps = self.code.steps(&entry_blocks);
        BodyFrame {
            entry: self.sequence(steps).unwrap_or_default() + ";",
            exit: format!("{exit};{dispatch}"),
        }
    }

    /// Gives `if (GUARD) { COPY } else {`, where `COPY` is the text of `span` with the edits that `edit`
    /// adds.
    fn fast_path_text(
        &mut self,
        fast_path: &'a FastPath,
        span: &Span,
        edit: impl FnOnce(&mut Self),
    ) -> Vec<u8> {
        let (guard, assumptions) = self.code.guard(fast_path);
        self.code.fast_path = Some(fast_path);
        let copy = self.edited(span, edit);
        self.code.fast_path = None;
        let open = format!(" if ({guard}) {{{assumptions}");
        let close = format!("{}}} else {{", self.line_marker(span.start));
        [open.as_bytes(), &copy, close.as_bytes()].concat()
    }

    /// A copy of the text of `span`, with only the edits that `edit` adds.
    pub(super) fn edited(&mut self, span: &Span, edit: impl FnOnce(&mut Self)) -> Vec<u8> {
        let source = self.source;
        let others = std::mem::take(self.edits);
        edit(self);
        let [from, to] = [span.start, span.end].map(|offset| source.in_compilable(offset));
        let locate = |offset| source.in_compilable(offset);
        let mut text = Vec::new();
        std::mem::replace(self.edits, others).apply(&source.compilable[..to], from, locate, None, &mut text);
        text
    }

    /// Joins steps into one expression of type void, if there are any.
    fn sequence(&self, steps: Vec<String>) -> Option<String> {
        (!steps.is_empty())
            .then(|| self.code.at_run_time(&format!("(void)({})", steps.join(", ")), "(void)0"))
    }

    /// The probe of `block` as an expression, unless it has nothing to do.
    fn probe(&mut self, block: BlockId) -> Option<String> {
        let steps = self.code.steps(&[block]);
        self.sequence(steps)
    }

    /// A line marker for the code at `offset`. It follows added lines, so that the user's lines keep their
    /// numbers.
    pub(super) fn line_marker(&self, offset: usize) -> String {
        format!("\n# {}\n", self.source.presumed_place(offset).1)
    }

    /// Steps as the left operand of a comma, with that comma. It is empty if there are none.
    fn leading(&self, steps: Vec<String>) -> String {
        self.sequence(steps).map(|text| text + ", ").unwrap_or_default()
    }

    /// The probes of a condition's two outcomes, each followed by a comma, if either has anything to do.
    fn outcomes(&mut self, yes: BlockId, no: BlockId) -> Option<[String; 2]> {
        let steps = [yes, no].map(|block| self.code.steps(&[block]));
        steps.iter().any(|steps| !steps.is_empty()).then(|| steps.map(|steps| self.leading(steps)))
    }

    /// Adds the edits for one probe point. Gives `None` where it needs none, as in code that can't be
    /// reached.
    pub(super) fn write_point(&mut self, point: &ProbePoint) -> Option<()> {
        match point {
            ProbePoint::Statement { at, in_compound, block } => {
                let probe = self.probe(*block)?;
                self.edits.insert(
                    *at,
                    if *in_compound { format!(" {probe};") } else { format!(" if ({probe}, 0); else ") },
                );
            }
            ProbePoint::Text { at, text } => self.edits.insert(*at, *text),
            ProbePoint::RangeBreak { at, block } => {
                let broke = self.code.local("k", *block);
                self.edits.insert(*at, format!(" if ({broke} = 1, 0); else "));
            }
            ProbePoint::RangeExhausted { at, block } => {
                let probe = self.probe(*block)?;
                let broke = self.code.local("k", *block);
                self.edits.insert(*at, format!(" if ({broke}) {broke} = 0; else {probe};"));
            }
            ProbePoint::CallSite { span, call } => {
                let id = *self.lowered.calls.get(call)?;
                let site = self.site(id)?;
                let guard = format!("(void)__vali_guard_{}({})", site.style, site.arguments);
                let guard = self.code.at_run_time(&guard, "(void)0");
                self.edits.wrap(span, format!("({guard}, "), ")".into());
            }
            ProbePoint::OpenMp { at, region, phase } => self.write_phase(*at, *region, *phase),
            ProbePoint::OpenConstruct => self.code.construct_locals.push(BTreeSet::new()),
            ProbePoint::CloseConstruct(region) => self.write_directive(*region)?,
            ProbePoint::Before { span, block } => {
                let probe = self.probe(*block)?;
                self.edits.wrap_outermost(span, format!("({probe}, "), ")".into());
            }
            ProbePoint::Outcome { span, yes, no } => self.write_outcomes(span, *yes, *no)?,
            ProbePoint::Elvis { span, yes, no } => {
                let value = format!("__vali_t{}", yes.index());
                let [yes, no] = self.outcomes(*yes, *no)?;
                let close = format!("); {value} ? ({yes}1) : ({no}0); {value}; }})");
                self.edits.wrap(span, format!("({{ __auto_type {value} = ((void)0, "), close);
            }
            ProbePoint::After { span, ty, keeps_scope, call, block } => {
                self.write_after(span, *ty, *keeps_scope, *call, *block)
            }
            ProbePoint::MpiCall { name, open, call, buffers } => {
                self.write_mpi_call(name, *open, *self.lowered.calls.get(call)?, buffers)
            }
            ProbePoint::Case { span, in_compound, block } => self.write_case(span, *in_compound, *block)?,
            ProbePoint::NoCase { at, block } => {
                let probe = self.probe(*block)?;
                self.edits.insert(*at, format!(" if (0) {{ default: {probe}; break; }} else "));
            }
            ProbePoint::ComputedGoto(span) => {
                self.hoisted.insert("const void *__vali_to;".into());
                self.edits.wrap(span, "(__vali_to = (", "), &&__vali_dispatch)".into());
            }
            ProbePoint::Remove(span) => {
                for token in self.source.tokens_in(span) {
                    self.edits.replace(self.source.tokens[token].clone(), String::new());
                }
            }
            ProbePoint::ProbeLoop(probe_loop) => self.write_probe_loop(probe_loop),
            // `write_points` handles these, since they concern more than one place.
            ProbePoint::Entry(_)
            | ProbePoint::Exit(_)
            | ProbePoint::Dispatch { .. }
            | ProbePoint::FastPathStart(_)
            | ProbePoint::FastPathEnd
            | ProbePoint::Tail(_) => {}
        }
        Some(())
    }

    fn write_phase(&mut self, at: usize, region: usize, phase: ConstructPhase) {
        let has_sites = self.lowered.function.calls.iter().any(|call| self.chains.needs_site(call));
        let callers = (has_sites && self.lowered.regions[region].is_task()).then(|| self.callers());
        let text = match phase {
            ConstructPhase::Prepare => self.code.prepare_construct(region, callers.as_deref()),
            ConstructPhase::Enter => self.code.enter_construct(region, callers.as_deref()),
            ConstructPhase::Leave => self.code.leave_construct(region),
            ConstructPhase::Finish => self.code.finish_construct(region, &self.line_marker(at)),
        };
        self.edits.insert(at, text);
    }

    /// Replaces a construct's directive by one with clauses for the locals that the probes inside it use.
    fn write_directive(&mut self, region: usize) -> Option<()> {
        let span = self.lowered.regions[region].pragma.clone();
        let locals = self.code.construct_locals.pop()?;
        let written = self.source.pragmas_in(span.clone()).first()?.directive()?;
        let directive = self.code.directive(region, written, &locals);
        let line = self.line_marker(span.start);
        self.edits.replace(span, format!("{line}{directive}{line}"));
        Some(())
    }

    fn write_outcomes(&mut self, span: &Span, yes: BlockId, no: BlockId) -> Option<()> {
        let [one, zero] = if self.code.shared.is_cxx { ["true", "false"] } else { ["1", "0"] };
        let (open, tested, [yes, no]) = match self.code.branchless_outcomes(yes, no) {
            Some(BranchlessOutcomes { outcome, tests, steps }) => {
                let tested = format!(" ? 1 : 0, {}, {outcome})", self.sequence(tests)?);
                (format!("({outcome} = "), tested, steps.map(|steps| self.leading(steps)))
            }
            None => (String::new(), String::new(), self.outcomes(yes, no)?),
        };
        self.edits.wrap(span, format!("({open}("), format!("){tested} ? ({yes}{one}) : ({no}{zero}))"));
        Some(())
    }

    /// Turns `MPI_Send(…)` into `__vali_MPI_Send(callers, call's number, sent def, …)`. A call that starts
    /// persistent sends first tells the runtime the def of each send's buffer. Any call first tells it what the
    /// source shows of its `buffers`.
    fn write_mpi_call(&mut self, name: &Span, open: usize, id: CallId, buffers: &[BufferFacts; 2]) {
        let call = &self.lowered.function.calls[id];
        let mut sent_def = "0".into();
        let mut notices = String::new();
        for (send, def) in self.code.sent_defs(id) {
            if send == id {
                sent_def = def;
            } else {
                notices += &format!("__vali_restart({}, {def}), ", self.code.number(send));
            }
        }
        for (side, BufferFacts { number, room, whole_variable }) in buffers.iter().enumerate() {
            let number = number.map_or(0, |number| glue::number_code(number.is_float, number.bytes));
            let number = number | if whole_variable.is_some() { glue::WHOLE_VARIABLE } else { 0 };
            let room = room.and_then(|room| u32::try_from(room).ok()).unwrap_or(0);
            if number != 0 || room != 0 {
                notices += &format!("__vali_buffer({}, {side}, {number}, {room}u), ", self.code.number(id));
            }
        }
        self.edits.replace(name.clone(), format!("__vali_{}", call.callee));
        let callers =
            if self.chains.needs_site(call) { self.callers() } else { "(struct __vali_call *)0".into() };
        let comma = if call.arguments.is_empty() { "" } else { ", " };
        self.edits.insert(open, format!("({notices}{callers}), {}, {sent_def}{comma}", self.code.number(id)));
    }

    /// Where only one statement is allowed, the labelled one becomes an `else`, into which the probe jumps.
    fn write_case(&mut self, label: &Span, in_compound: bool, block: BlockId) -> Option<()> {
        let probe = self.probe(block)?;
        let target = format!("__vali_case{}", block.index());
        let end = if in_compound {
            format!(" {probe}; }}")
        } else {
            format!(" {probe}; goto {target}; }} else {target}:")
        };
        self.edits.insert(label.start, " if (0) {");
        self.edits.insert(label.end, end);
        Some(())
    }

    /// The text of `span` without line breaks, for a copy that must not move the lines after it.
    fn on_one_line(&self, span: &Span) -> Vec<u8> {
        self.source.text(span.clone()).iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }).collect()
    }

    /// Writes a loop's header again, for at most two iterations, with the probes of its body but not the body
    /// itself.
    fn write_probe_loop(&mut self, probe_loop: &ProbeLoop) {
        let [entry, test, iteration, exit] =
            [&probe_loop.entry, &probe_loop.test, &probe_loop.iteration, &probe_loop.exit].map(|blocks| {
                let probes = blocks.iter().filter_map(|block| self.probe(*block));
                String::from_iter(probes.map(|probe| probe + ";"))
            });
        let counter = probe_loop.counter.as_ref().map(|name| format!("__typeof__({name}) {name};"));
        let header = self.on_one_line(&probe_loop.header);
        let open = format!(" {{ int __vali_done = 0; {}{entry}", counter.unwrap_or_default());
        let close = format!("{{ {test}{iteration} if (__vali_done++) break; }} {test}{exit} }}");
        self.edits.insert(probe_loop.at, [open.as_bytes(), &header, close.as_bytes()].concat());
    }

    /// The code to which all computed `goto`s jump, and which probes the label that they picked. It must end
    /// in a real computed `goto`: without one, compilers give different labels one address.
    fn dispatch(&mut self, block: BlockId, labels: &[(String, BlockId)]) -> String {
        let arrived = self.probe(block).unwrap_or_default();
        let test = |(name, block): &(String, BlockId)| {
            Some(format!("if (__vali_to == &&{name}) {}; else ", self.probe(*block)?))
        };
        let tests: String = labels.iter().filter_map(test).collect();
        format!("if (0) {{ __vali_dispatch: {arrived}; {tests}; goto *__vali_to; }}")
    }

    /// Runs the probe of `block` after the expression in `span`, and keeps the expression's value. If that is
    /// a C `call` that must leave its site, the site is pushed before it and popped after it.
    fn write_after(
        &mut self,
        span: &Span,
        ty: Type,
        keeps_scope: bool,
        call: Option<BlockId>,
        block: BlockId,
    ) {
        let mut declarations = String::new();
        let mut before = String::new();
        let mut after = Vec::new();
        let unique = block.index();
        if let Some(&id) = call.and_then(|call| self.lowered.calls.get(&call)) {
            let call = &self.lowered.function.calls[id];
            if call.mpi {
                after = self.code.after_mpi(id);
            } else if let Some(site) = self.site(id) {
                declarations = format!("struct __vali_pushed __vali_k{unique};");
                before = format!("__vali_push_{}(&__vali_k{unique}, {}), ", site.style, site.arguments);
                after.push(format!("__vali_pop_{}(&__vali_k{unique})", site.style));
            }
        }
        after.extend(self.code.steps(&[block]));
        let Some(after) = self.sequence(after) else { return };
        let value = format!("__vali_t{unique}");
        if self.code.shared.is_cxx && ty == Type::Void {
            return self.edits.wrap(span, "((void)(", format!("), {after})"));
        }
        if self.code.shared.is_cxx {
            let value = self.code.declare("int", &format!("t{unique}"), "0");
            return self.edits.wrap(span, format!("({value} = "), format!(", {after}, +{value})"));
        }
        if !keeps_scope {
            let (open, close) = match ty {
                Type::Void => (format!("({{ {declarations} {before}("), format!("); {after}; (void)0; }})")),
                _ => (
                    format!("({{ {declarations} __auto_type {value} = ({before}(void)0, ("),
                    format!(")); {after}; {value}; }})"),
                ),
            };
            return self.edits.wrap(span, open, close);
        }

        // A block would end the life of a compound literal. So the value waits in a buffer at the top of the
        // function, and the file fails to compile if it doesn't fit there.
        self.hoisted.insert(declarations);
        if ty == Type::Void {
            return self.edits.wrap(span, format!("({before}("), format!("), {after}, (void)0)"));
        }
        let text = self.on_one_line(span);
        let value_type = [b"__typeof__((void)0, (", &text[..], b"))"].concat();
        let slot = [b"*(", &value_type[..], format!(" *){value}").as_bytes()].concat();
        let fits = [
            b"(void)sizeof(char[sizeof(",
            &value_type[..],
            format!(") <= sizeof {value} ? 1 : -1]), ").as_bytes(),
        ]
        .concat();
        self.hoisted.insert(format!("char {value}[256] __attribute__((__aligned__(64)));"));
        let open = [b"(", &fits[..], before.as_bytes(), &slot, b" = ("].concat();
        self.edits.wrap(span, open, format!("), {after}, {})", String::from_utf8_lossy(&slot)));
    }
}
