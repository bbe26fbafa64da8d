//! The C that carries a probe at each kind of hook, without changing what the code around it means.

use std::collections::BTreeSet;
use std::ops::Range;

use vali_model::{Call, CallId, Id};

use super::actions::Actions;
use super::chains::Chains;
use super::stretches::Stretch;
use super::tail_calls::EndlessCalls;
use crate::edits::Edits;
use crate::lower::{BlockId, DryRun, Form, Hook, Lowered};
use vali_front::Source;
use vali_front::lexer::Span;
use vali_front::tree::Type;

pub(super) struct Writer<'a> {
    pub source: &'a Source,
    pub lowered: &'a Lowered,
    pub actions: Actions<'a>,
    pub chains: &'a Chains<'a>,
    pub endless: &'a EndlessCalls,
    pub edits: &'a mut Edits,
    /// How the names of the helpers end that push and pop its sites.
    site_suffix: &'static str,
    /// Declarations for the top of the function, of what no OpenMP construct may use.
    hoisted: BTreeSet<String>,
}

/// Adds the edits for one function.
pub fn write<'a>(
    source: &'a Source,
    actions: Actions<'a>,
    chains: &'a Chains,
    endless: &'a EndlessCalls,
    edits: &'a mut Edits,
) {
    let (lowered, whole) = (actions.lowered, actions.stretches.whole.as_ref());
    let site_suffix = if source.dialect.is_clang && endless.are_in(lowered) { "_hidden" } else { "" };
    let mut writer =
        Writer { source, lowered, actions, chains, endless, edits, site_suffix, hoisted: BTreeSet::new() };
    let all = 0..lowered.hooks.len();
    let copy = whole.map(|stretch| {
        writer.copy(stretch, &lowered.body, |writer| {
            let [entry, exit] = writer.hooks(all.clone());
            writer.edits.wrap(&lowered.body, entry, exit);
        })
    });
    let [entry, exit] = writer.hooks(all);
    // The body keeps a block of its own, since `__label__` and some pragmas must come first in theirs.
    if lowered.form != Form::Expression {
        let open = format!("{{{}{}", writer.actions.preamble(), String::from_iter(writer.hoisted));
        let close = if copy.is_some() { "}}" } else { "}" };
        let open = [open.into_bytes(), copy.unwrap_or_default(), entry.into_bytes()].concat();
        writer.edits.wrap(&lowered.body, open, exit + close);
    }
}

impl<'a> Writer<'a> {
    /// Adds the edits for some hooks, and gives the statements that go before and after the function's body.
    fn hooks(&mut self, range: Range<usize>) -> [String; 2] {
        let (hooks, stretches) = (&self.lowered.hooks, self.actions.stretches);
        let (mut entries, mut exit, mut dispatch) = (Vec::new(), String::new(), String::new());
        let mut copied_end = None;
        for index in range {
            match (&hooks[index], stretches.loops.get(&index)) {
                (Hook::Entry(block), _) => entries.push(*block),
                (Hook::Exit(block), _) => exit = self.probe(*block).unwrap_or_default(),
                (Hook::Dispatch { block, labels }, _) => dispatch = self.dispatch(*block, labels),
                (Hook::Stretch(span), Some(stretch)) => {
                    let length =
                        hooks[index..].iter().take_while(|hook| !matches!(hook, Hook::StretchEnd)).count();
                    let copy = self.copy(stretch, span, |writer| _ = writer.hooks(index + 1..index + length));
                    self.edits.insert(span.start, [b" {", &copy[..]].concat());
                    copied_end = Some(span.end);
                }
                (Hook::Tail(tail), _) => self.tail_statement(tail, &hooks[index + 1..]),
                (Hook::StretchEnd, _) => {
                    copied_end.take().into_iter().for_each(|end| self.edits.insert(end, "}}"))
                }
                (hook, _) => _ = self.hook(hook),
            }
        }
        let steps = self.actions.steps(&entries);
        [self.sequence(steps).unwrap_or_default() + ";", format!("{exit};{dispatch}")]
    }

    /// `if (GUARD) { COPY } else {`, where `edit` adds the edits of the copy.
    fn copy(&mut self, stretch: &'a Stretch, span: &Span, edit: impl FnOnce(&mut Self)) -> Vec<u8> {
        let (guard, promises) = self.actions.guard(stretch);
        self.actions.copy = Some(stretch);
        let copy = self.edited(span, edit);
        self.actions.copy = None;
        let open = format!(" if ({guard}) {{{promises}");
        let close = format!("{}}} else {{", self.line_marker(span.start));
        [open.as_bytes(), &copy, close.as_bytes()].concat()
    }

    /// The text of `span`, with only the edits that `edit` adds.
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

    /// Steps as one expression of type void, if there are any.
    fn sequence(&self, steps: Vec<String>) -> Option<String> {
        (!steps.is_empty())
            .then(|| self.actions.at_run_time(&format!("(void)({})", steps.join(", ")), "(void)0"))
    }

    fn probe(&mut self, block: BlockId) -> Option<String> {
        let steps = self.actions.steps(&[block]);
        self.sequence(steps)
    }

    /// The local that holds the calls which led to the function.
    fn callers(&mut self) -> String {
        let [key, name] = self.chains.answered(&self.lowered.function);
        self.actions.declare("const struct __vali_call *", "x", &format!("__vali_entered({key}ul, {name}ul)"))
    }

    /// The arguments with which a call leaves its site, if it has to.
    pub(super) fn site(&mut self, id: CallId) -> Option<String> {
        let call: &Call =
            Some(&self.lowered.function.calls[id]).filter(|call| self.chains.needs_site(call))?;
        Some(format!("{}, {}ul, {}", self.callers(), Chains::sought(call), self.actions.number(id)))
    }

    /// What follows a line of vali's own at `offset`, so that the user's lines keep their numbers.
    pub(super) fn line_marker(&self, offset: usize) -> String {
        format!("\n# {}\n", self.source.presumed_place(offset).1)
    }

    /// Steps that are followed by a comma.
    fn leading(&self, steps: Vec<String>) -> String {
        self.sequence(steps).map(|text| text + ", ").unwrap_or_default()
    }

    /// Those of a condition's two outcomes, if either has any.
    fn outcomes(&mut self, yes: BlockId, no: BlockId) -> Option<[String; 2]> {
        let steps = [yes, no].map(|block| self.actions.steps(&[block]));
        steps.iter().any(|steps| !steps.is_empty()).then(|| steps.map(|steps| self.leading(steps)))
    }

    pub(super) fn hook(&mut self, hook: &Hook) -> Option<()> {
        match hook {
            Hook::Statement { at, listed, block } => {
                let probe = self.probe(*block)?;
                self.edits.insert(
                    *at,
                    if *listed { format!(" {probe};") } else { format!(" if ({probe}, 0); else ") },
                );
            }
            Hook::Text { at, text } => self.edits.insert(*at, *text),
            Hook::Break { at, block } => {
                let broke = self.actions.local("k", *block);
                self.edits.insert(*at, format!(" if ({broke} = 1, 0); else "));
            }
            Hook::Exhausted { at, block } => {
                let (probe, broke) = (self.probe(*block)?, self.actions.local("k", *block));
                self.edits.insert(*at, format!(" if ({broke}) {broke} = 0; else {probe};"));
            }
            Hook::Site { span, call } => {
                let site = self.site(*self.lowered.calls.get(call)?)?;
                let guard = format!("(void)__vali_guard{}({site})", self.site_suffix);
                let guard = self.actions.at_run_time(&guard, "(void)0");
                self.edits.wrap(span, format!("({guard}, "), ")".into());
            }
            Hook::Thread { at, region, step } => {
                let has_sites = self.lowered.function.calls.iter().any(|call| self.chains.needs_site(call));
                let chain = (has_sites && self.lowered.regions[*region].is_task()).then(|| self.callers());
                let text = self.actions.thread_step(*region, *step, chain.as_deref(), &self.line_marker(*at));
                self.edits.insert(*at, text);
            }
            Hook::Open => self.actions.needed.push(BTreeSet::new()),
            Hook::Close(index) => {
                let (span, locals) =
                    (self.lowered.regions[*index].pragma.clone(), self.actions.needed.pop()?);
                let written = self.source.pragmas_in(span.clone()).first()?.directive()?;
                let (directive, line) =
                    (self.actions.directive(*index, written, &locals), self.line_marker(span.start));
                self.edits.replace(span, format!("{line}{directive}{line}"));
            }
            Hook::Before { span, block } => {
                let probe = self.probe(*block)?;
                self.edits.lead(span, format!("({probe}, "), ")".into());
            }
            Hook::Outcome { span, yes, no } => {
                let [one, zero] = if self.actions.shared.is_cxx { ["true", "false"] } else { ["1", "0"] };
                let (open, tested, [yes, no]) = match self.actions.mark_either(*yes, *no) {
                    Some((outcome, tests, steps)) => {
                        let tested = format!(" ? 1 : 0, {}, {outcome})", self.sequence(tests)?);
                        (format!("({outcome} = "), tested, steps.map(|own| self.leading(own)))
                    }
                    None => (String::new(), String::new(), self.outcomes(*yes, *no)?),
                };
                self.edits.wrap(
                    span,
                    format!("({open}("),
                    format!("){tested} ? ({yes}{one}) : ({no}{zero}))"),
                );
            }
            Hook::Elvis { span, yes, no } => {
                let value = format!("__vali_t{}", yes.index());
                let [yes, no] = self.outcomes(*yes, *no)?;
                let close = format!("); {value} ? ({yes}1) : ({no}0); {value}; }})");
                self.edits.wrap(span, format!("({{ __auto_type {value} = ((void)0, "), close);
            }
            Hook::After { span, ty, keeps_scope, call, block } => {
                self.after(span, *ty, *keeps_scope, *call, *block)
            }
            Hook::MpiCall { name, open, call } => {
                let id = *self.lowered.calls.get(call)?;
                let (mut own, mut restarts) = ("0".into(), String::new());
                for (send, def) in self.actions.sent_defs(id) {
                    match send == id {
                        true => own = def,
                        false => {
                            restarts += &format!("__vali_restart({}, {def}), ", self.actions.number(send))
                        }
                    }
                }
                self.edits
                    .replace(name.clone(), format!("__vali_{}", self.lowered.function.calls[id].callee));
                let made = &self.lowered.function.calls[id];
                let callers = if self.chains.needs_site(made) {
                    self.callers()
                } else {
                    "(struct __vali_call *)0".into()
                };
                let comma = if made.arguments.is_empty() { "" } else { ", " };
                let site = format!("({restarts}{callers}), {}, {own}{comma}", self.actions.number(id));
                self.edits.insert(*open, site);
            }
            Hook::Case { span, listed, block } => {
                let (probe, label) = (self.probe(*block)?, format!("__vali_case{}", block.index()));
                self.edits.insert(span.start, " if (0) {");
                let end = if *listed {
                    format!(" {probe}; }}")
                } else {
                    format!(" {probe}; goto {label}; }} else {label}:")
                };
                self.edits.insert(span.end, end);
            }
            Hook::NoCase { at, block } => {
                let probe = self.probe(*block)?;
                self.edits.insert(*at, format!(" if (0) {{ default: {probe}; break; }} else "));
            }
            Hook::ComputedGoto(span) => {
                self.hoisted.insert("const void *__vali_to;".into());
                self.edits.wrap(span, "(__vali_to = (", "), &&__vali_dispatch)".into());
            }
            Hook::Remove(span) => {
                for token in self.source.tokens_in(span) {
                    self.edits.replace(self.source.tokens[token].clone(), String::new());
                }
            }
            Hook::DryRun(dry_run) => self.dry_run(dry_run),
            Hook::Entry(_)
            | Hook::Exit(_)
            | Hook::Dispatch { .. }
            | Hook::Stretch(_)
            | Hook::StretchEnd
            | Hook::Tail(_) => {}
        }
        Some(())
    }

    /// Runs a loop's header for at most two iterations, with the probes of its body but not the body itself.
    fn dry_run(&mut self, dry_run: &DryRun) {
        let [entry, test, iteration, exit] =
            [&dry_run.entry, &dry_run.test, &dry_run.iteration, &dry_run.exit].map(|blocks| {
                let probes = blocks.iter().filter_map(|block| self.probe(*block));
                String::from_iter(probes.map(|probe| probe + ";"))
            });
        let counter = dry_run.counter.as_ref().map(|name| format!("__typeof__({name}) {name};"));
        let header = self.source.text(dry_run.header.clone()).iter();
        let header = Vec::from_iter(header.map(|byte| if *byte == b'\n' { b' ' } else { *byte }));
        let open = format!(" {{ int __vali_done = 0; {}{entry}", counter.unwrap_or_default());
        let close = format!("{{ {test}{iteration} if (__vali_done++) break; }} {test}{exit} }}");
        self.edits.insert(dry_run.at, [open.as_bytes(), &header, close.as_bytes()].concat());
    }

    /// It must end in a real computed `goto`: without one, compilers give different labels one address.
    fn dispatch(&mut self, block: BlockId, labels: &[(String, BlockId)]) -> String {
        let arrived = self.probe(block).unwrap_or_default();
        let test = |(name, block): &(String, BlockId)| {
            Some(format!("if (__vali_to == &&{name}) {}; else ", self.probe(*block)?))
        };
        let tests: String = labels.iter().filter_map(test).collect();
        format!("if (0) {{ __vali_dispatch: {arrived}; {tests}; goto *__vali_to; }}")
    }

    /// Runs steps before and after an expression, and keeps its value.
    fn after(&mut self, span: &Span, ty: Type, keeps_scope: bool, call: Option<BlockId>, block: BlockId) {
        let (mut declarations, mut before, mut after) = (String::new(), String::new(), Vec::new());
        let unique = block.index();
        if let Some(&id) = call.and_then(|call| self.lowered.calls.get(&call)) {
            let call = &self.lowered.function.calls[id];
            if call.mpi {
                after = self.actions.after_mpi(id);
            } else if let Some(site) = self.site(id) {
                declarations = format!("struct __vali_call __vali_k{unique};");
                before = format!("__vali_push{}(&__vali_k{unique}, {site}), ", self.site_suffix);
                after.push(format!("__vali_pop{}(&__vali_k{unique})", self.site_suffix));
            }
        }
        after.extend(self.actions.steps(&[block]));
        let (Some(after), value) = (self.sequence(after), format!("__vali_t{unique}")) else { return };
        if self.actions.shared.is_cxx && ty == Type::Void {
            return self.edits.wrap(span, "((void)(", format!("), {after})"));
        }
        if self.actions.shared.is_cxx {
            let value = self.actions.declare("int", &format!("t{unique}"), "0");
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

        // A block would end the life of a compound literal, so the value waits in the function's own frame.
        self.hoisted.insert(declarations);
        if ty == Type::Void {
            return self.edits.wrap(span, format!("({before}("), format!("), {after}, (void)0)"));
        }
        let text = Vec::from_iter(
            self.source.text(span.clone()).iter().map(|b| if *b == b'\n' { b' ' } else { *b }),
        );
        let own_type = [b"__typeof__((void)0, (", &text[..], b"))"].concat();
        let slot = [b"*(", &own_type[..], format!(" *){value}").as_bytes()].concat();
        let fits = [
            b"(void)sizeof(char[sizeof(",
            &own_type[..],
            format!(") <= sizeof {value} ? 1 : -1]), ").as_bytes(),
        ]
        .concat();
        self.hoisted.insert(format!("char {value}[256] __attribute__((__aligned__(64)));"));
        let open = [b"(", &fits[..], before.as_bytes(), &slot, b" = ("].concat();
        self.edits.wrap(span, open, format!("), {after}, {})", String::from_utf8_lossy(&slot)));
    }
}
