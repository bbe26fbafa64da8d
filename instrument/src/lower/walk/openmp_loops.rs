//! Walks OpenMP loop constructs, such as `for` and `simd`. No probe may go into or between the headers of
//! their loops. So the whole nest counts as one loop, with a probe ahead of it, one in its body and one after
//! it.

use anyhow::{Context, Result};
use vali_front::tree::{Kind, Tree};
use vali_model::{Directive, Expr};

use super::builder::Builder;
use super::jump_targets::BreakTarget;
use crate::ir::{AccessKind, ConstructPhase, NamedObject, ProbePoint, Region, VariablePath};
use crate::lower::syntax::directives::{associated_loops, is_reached_by_one_thread};

/// The variables that the headers of a loop nest give a value in each iteration.
#[derive(Default)]
struct IterationVariables<'t> {
    /// Each counter, with its offset in the header.
    counters: Vec<(Option<VariablePath>, usize)>,
    /// The declaration in each range-`for`, with the elements that it ranges over.
    elements: Vec<(&'t Tree, Option<NamedObject>)>,
}

impl Builder<'_> {
    /// Walks the nest `tree` of construct `index`. The walk ends in the block after the loop, for which the
    /// caller adds the probe point.
    pub(super) fn loop_construct(&mut self, index: usize, tree: &Tree) -> Result<()> {
        let source = self.context.source;
        let Region { directive, pragma, .. } = self.regions[index].clone();
        let (loops, body) =
            associated_loops(&directive, tree).context("its loops are not perfectly nested")?;
        let outer = self.region;
        self.privatize(index, tree);
        let variables = self.loop_headers(&loops, &directive, pragma.start)?;
        self.may_throw = false;
        self.add_phase(pragma.start, index, ConstructPhase::Prepare);
        self.probe_points.push(ProbePoint::OpenConstruct);

        let start = tree.span.start;
        let (at, end) = (source.before(body.span.start), source.statement_end(body));
        let [head, again] = [start, start].map(|offset| self.junction(offset));
        self.block().sealed = true;
        self.fall_into(head);
        let (inside, exit) = self.branch(Expr::Unknown, start);
        self.blocks[exit].region = outer;
        // The body goes into a `do … while (0)`. A `continue` ends only that, so the `Leave` phase always
        // runs.
        self.insert_text(at, " {");
        self.add_phase(at, index, ConstructPhase::Enter);
        let has_fast_path = !is_reached_by_one_thread(&directive) && self.open_fast_path(body, at..end);
        self.probe_points.push(ProbePoint::Statement { at, in_compound: true, block: inside });
        self.insert_text(at, " do ");
        self.current = inside;
        self.earliest_insertion = at;
        for (path, offset) in variables.counters {
            self.add_access(path, AccessKind::Write, offset);
        }
        for (declared, elements) in variables.elements {
            self.take_element(declared, elements);
        }
        self.loop_body(body, again, BreakTarget::plain(exit))?;
        self.insert_text(end, " while (0);");
        self.close_fast_path(has_fast_path);
        self.add_phase(end, index, ConstructPhase::Leave);
        self.insert_text(end, "}");
        self.link(self.current, head);
        self.current = exit;
        Ok(())
    }

    /// Notes what the headers of `loops` read, as code ahead of the nest. Reads of the counters are left out,
    /// since those get their values in the body.
    fn loop_headers<'t>(
        &mut self,
        loops: &[&'t Tree],
        directive: &Directive,
        construct_start: usize,
    ) -> Result<IterationVariables<'t>> {
        let mut variables = IterationVariables::default();
        for tree in loops {
            let header = &tree.children[..tree.children.len() - 1];
            match (&tree.kind, header) {
                (Kind::RangeFor, [declared, range]) => {
                    let named = range.root().and_then(|root| self.variable(root));
                    variables.elements.push((declared, named.map(NamedObject::part)));
                }
                (_, [init, ..]) => {
                    let declared = init.children.first().filter(|_| init.kind == Kind::Declarations);
                    let counter = declared
                        .or_else(|| init.changed().next()?.root())
                        .context("its loop has no counter")?;
                    // OpenMP makes the counter private, but these hand its last value on.
                    let outlives_loop = directive.is("simd") || directive.has("lastprivate");
                    if !outlives_loop && let Kind::Variable(variable) = &counter.kind {
                        self.private_copy(&variable.name, construct_start);
                    }
                    self.escape(counter);
                    variables.counters.push((self.path(counter), counter.span.start));
                }
                _ => {}
            }
            self.add_line(tree.span.start);
            let first = self.block().accesses.len();
            for part in header {
                self.opaque(part)?;
            }
            let mut reads = self.block().accesses.split_off(first);
            reads.retain(|read| variables.counters.iter().all(|(path, _)| path.as_ref() != Some(&read.path)));
            self.block().accesses.extend(reads);
        }
        Ok(variables)
    }
}
