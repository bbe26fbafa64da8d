//! Walks OpenMP constructs. clang parses the code without `-fopenmp`, which would hide their bodies, so
//! the directives come from the text.
//!
//! A construct's graph is the one that its code would have on one thread, and a node counts as run once any
//! thread has run it. `openmp_loops` has the loop constructs, and `openmp_clauses` the clauses.

use anyhow::{Result, ensure};
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree};
use vali_model::Directive;

use super::builder::Builder;
use crate::ir::{ConstructPhase, ProbePoint, Region, UnwatchedEdge};
use crate::lower::syntax::directives::{
    DirectiveForm, associated_loops, directive_form, is_declarative, is_reached_by_one_thread,
    required_loads, section_starts,
};

impl Builder<'_> {
    /// The directives ahead of the token at `offset` that the walk has not passed yet.
    fn directives(&self, offset: usize) -> Vec<(Span, Directive)> {
        let source = self.context.source;
        let pragmas = source.pragmas_in(source.before(offset).max(self.earliest_insertion)..offset).iter();
        let all = pragmas.filter_map(|pragma| Some((pragma.span.clone(), pragma.directive()?)));
        let only_simd = |(span, directive): (Span, Directive)| {
            let clauses =
                directive.clauses.iter().filter(|clause| clause.name == "collapse").cloned().collect();
            directive.is("simd").then_some((span, Directive { name: "simd".into(), argument: None, clauses }))
        };
        match (source.dialect.openmp, self.context.simd_only) {
            (true, _) => all.collect(),
            (_, true) => {
                all.filter(|(_, directive)| !directive.is("declare")).filter_map(only_simd).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Walks the directives ahead of `tree`, and `tree` too if a directive applies to it. Says whether it
    /// walked `tree`.
    pub(super) fn openmp_statement(&mut self, tree: &Tree) -> Result<bool> {
        let directives = self.directives(tree.span.start);
        let is_standalone =
            |(_, directive): &&(Span, Directive)| directive_form(directive) == DirectiveForm::Standalone;
        let (standalone, applying) = directives.split_at(directives.iter().take_while(is_standalone).count());
        for (pragma, directive) in standalone {
            self.construct(pragma, directive, None, false)?;
        }
        let Some((pragma, directive)) = applying.first() else { return Ok(false) };
        self.construct(pragma, directive, Some(tree), applying.len() > 1)?;
        Ok(true)
    }

    /// Walks the directives ahead of a block's closing brace.
    pub(super) fn trailing_directives(&mut self, block: &Tree) -> Result<()> {
        for (pragma, directive) in self.directives(block.span.end - 1) {
            self.construct(&pragma, &directive, None, false)?;
        }
        Ok(())
    }

    /// Adds the probe point for one phase of a construct.
    pub(super) fn add_phase(&mut self, at: usize, region: usize, phase: ConstructPhase) {
        self.probe_points.push(ProbePoint::OpenMp { at, region, phase });
    }

    /// Starts a block that can't be merged into the current one, since other threads may run it.
    fn start_apart(&mut self, at: usize, offset: usize) {
        self.block().sealed = true;
        self.start_at(at, offset);
    }

    /// Walks one directive, whose text is at `pragma`, and the statement that it applies to. With
    /// `has_inner_directive`, more directives stand between the two, and walking `body` finds them.
    fn construct(
        &mut self,
        pragma: &Span,
        directive: &Directive,
        body: Option<&Tree>,
        has_inner_directive: bool,
    ) -> Result<()> {
        let source = self.context.source;
        let span = pragma.start..body.map_or(pragma.end, |body| source.statement_end(body));
        let nest = body.filter(|_| !has_inner_directive).and_then(|body| associated_loops(directive, body));
        let form = match (directive_form(directive), &nest) {
            (DirectiveForm::Loops, None) => DirectiveForm::Unmeasured,
            (DirectiveForm::Loops, Some((loops, _)))
                if loops.iter().any(|tree| self.context.vector_loops.has(tree)) =>
            {
                DirectiveForm::Vector
            }
            (form, _) => form,
        };
        let sections = match body {
            Some(body) if form == DirectiveForm::Sections => section_starts(source, body),
            _ => Vec::new(),
        };
        let index = self.add_region(pragma, directive, form, sections.len());
        // A declaration gets no braces around it, since its names must stay in scope.
        if is_declarative(directive) {
            self.regions[index].before = self.current;
            self.earliest_insertion = pragma.end;
            self.probe_points.extend([ProbePoint::OpenConstruct, ProbePoint::CloseConstruct(index)]);
            return Ok(());
        }

        let first_point = self.probe_points.len();
        self.insert_text(span.start, " {");
        self.start_at(span.start, span.start);
        self.regions[index].before = self.current;
        self.read_clauses(directive, span.start);
        let has_fast_path = form == DirectiveForm::Loops
            && is_reached_by_one_thread(directive)
            && nest.is_some_and(|(_, innermost)| self.open_fast_path(innermost, span.clone()));
        self.inside_construct(index, |builder| builder.construct_body(index, form, body, &sections))?;
        self.earliest_insertion = self.earliest_insertion.max(span.end);

        self.add_phase(span.end, index, ConstructPhase::Finish);
        if form == DirectiveForm::Loops {
            self.probe_points.push(ProbePoint::Statement {
                at: span.end,
                in_compound: true,
                block: self.current,
            });
        } else {
            self.start_apart(span.end, span.end);
        }
        self.regions[index].after = self.current;
        self.close_fast_path(has_fast_path);
        self.insert_text(span.end, "}");

        // These probe points keep a value at the top of the function, where all threads would share it.
        let shares_storage = |point: &ProbePoint| {
            matches!(point, ProbePoint::After { keeps_scope: true, .. } | ProbePoint::ComputedGoto(_))
        };
        ensure!(
            !self.probe_points[first_point..].iter().any(shares_storage),
            "it has a compound literal or computed goto in an OpenMP construct"
        );
        Ok(())
    }

    /// Calls `walk` for the inside of construct `index`, then closes it and restores the state from outside.
    fn inside_construct(&mut self, index: usize, walk: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outer_region = self.region;
        let outer_copies = self.variables.copies.len();
        // An exception can't leave a construct.
        let outer_handlers = std::mem::take(&mut self.handlers);
        self.earliest_insertion = self.regions[index].pragma.end;
        walk(self)?;
        self.probe_points.push(ProbePoint::CloseConstruct(index));
        self.region = outer_region;
        self.variables.copies.truncate(outer_copies);
        self.handlers = outer_handlers;
        Ok(())
    }

    /// Adds a region inside the current one, and gives its index.
    fn add_region(
        &mut self,
        pragma: &Span,
        directive: &Directive,
        form: DirectiveForm,
        sections: usize,
    ) -> usize {
        let index = self.regions.len();
        let outer_team = self.region.and_then(|outer| self.regions[outer].team);
        let has_loads = !matches!(form, DirectiveForm::Unmeasured | DirectiveForm::Vector);
        let place = self.place(pragma.start);
        self.regions.push(Region {
            directive: directive.clone(),
            pragma: pragma.clone(),
            place,
            parent: self.region,
            team: if directive.is("parallel") { Some(index) } else { outer_team },
            loads: if has_loads { required_loads(directive, sections) } else { Vec::new() },
            sections,
            first_slot: self.variables.slots,
            ..Region::default()
        });
        index
    }

    /// Walks the statement of construct `index`. For every `form`, it adds the `Prepare` phase and a
    /// [`ProbePoint::OpenConstruct`], which the caller closes.
    fn construct_body(
        &mut self,
        index: usize,
        form: DirectiveForm,
        body: Option<&Tree>,
        sections: &[usize],
    ) -> Result<()> {
        let Region { directive, pragma, .. } = self.regions[index].clone();
        match (form, body) {
            (DirectiveForm::Loops, Some(body)) => self.loop_construct(index, body)?,
            (DirectiveForm::Vector, Some(body)) => {
                if !required_loads(&directive, 0).is_empty() {
                    let reason = format!(
                        "counting the loads of this `omp {}` could change its rounding",
                        directive.name
                    );
                    self.left_out.push((pragma.start, reason));
                }
                self.privatize(index, body);
                self.add_phase(pragma.start, index, ConstructPhase::Prepare);
                self.start_apart(pragma.start, body.span.start);
                self.vector_loop(body, pragma.start)?;
                // The loop's probes all run ahead of the directive, which therefore needs no clauses for
                // them.
                self.probe_points.push(ProbePoint::OpenConstruct);
            }
            (DirectiveForm::Block | DirectiveForm::Sections, Some(body)) => {
                self.privatize(index, body);
                self.add_phase(pragma.start, index, ConstructPhase::Prepare);
                self.probe_points.push(ProbePoint::OpenConstruct);
                if form == DirectiveForm::Sections {
                    self.sections(index, body, sections)?;
                } else {
                    let span = pragma.end..self.context.source.statement_end(body);
                    self.structured_block(index, span, |builder| builder.statement(body, true))?;
                }
            }
            _ => {
                self.add_phase(pragma.start, index, ConstructPhase::Prepare);
                self.probe_points.push(ProbePoint::OpenConstruct);
                match body {
                    Some(body) => self.unprobed(index, form, body)?,
                    // Control may not get past a directive such as `barrier` or `cancel`.
                    None => self.block().ends_in_call = true,
                }
            }
        }
        Ok(())
    }

    /// Calls `walk` for the code in `span`, which is the body or one section of construct `index`. If only
    /// one thread runs that code, an edge takes the others past it.
    fn structured_block(
        &mut self,
        index: usize,
        span: Span,
        walk: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = self.current;
        let directive = self.regions[index].directive.clone();
        let is_for_one_thread =
            ["single", "master", "masked", "task", "sections"].iter().any(|name| directive.is(name));
        self.block().ends_in_call = is_for_one_thread;
        self.insert_text(span.start, " {");
        self.add_phase(span.start, index, ConstructPhase::Enter);
        self.start_apart(span.start, span.start);
        self.earliest_insertion = span.start;
        walk(self)?;
        self.start_at(span.end, span.end);
        self.add_phase(span.end, index, ConstructPhase::Leave);
        self.insert_text(span.end, "}");
        self.block().sealed = true;
        let join = self.junction(span.end);
        if is_for_one_thread {
            self.blocks[before].unwatched.push((join, UnwatchedEdge::SkipsConstruct(index)));
        }
        if directive.makes_tasks() {
            self.block().unwatched.push((join, UnwatchedEdge::LeavesTask(index)));
        } else {
            self.link(self.current, join);
        }
        self.current = join;
        Ok(())
    }

    /// Walks each section of `body`. `firsts` are the indexes of the statements that start one.
    fn sections(&mut self, index: usize, body: &Tree, firsts: &[usize]) -> Result<()> {
        let source = self.context.source;
        for (number, first) in firsts.iter().enumerate() {
            let items =
                &body.children[*first..firsts.get(number + 1).copied().unwrap_or(body.children.len())];
            let (Some(opening), Some(last)) = (items.first(), items.last()) else { continue };
            let section_directive = self
                .directives(opening.span.start)
                .into_iter()
                .find(|(_, directive)| directive.name == "section");
            let start =
                section_directive.as_ref().map_or(source.before(opening.span.start), |(span, _)| span.end);
            // Every directive is in the model, so `section` gets a region too. It has no loads.
            if let Some((pragma, directive)) = section_directive {
                let place = self.place(pragma.start);
                let team = self.regions[index].team;
                let before = self.current;
                self.probe_points
                    .extend([ProbePoint::OpenConstruct, ProbePoint::CloseConstruct(self.regions.len())]);
                self.regions.push(Region {
                    directive,
                    pragma,
                    place,
                    parent: Some(index),
                    team,
                    before,
                    ..Region::default()
                });
            }
            self.structured_block(index, start..source.statement_end(last), |builder| {
                items.iter().try_for_each(|item| builder.statement(item, true))
            })?;
        }
        Ok(())
    }

    /// Walks a statement that must stay as it is. Its one probe goes ahead of the directive.
    fn unprobed(&mut self, index: usize, form: DirectiveForm, body: &Tree) -> Result<()> {
        self.region = Some(index);
        self.start_apart(self.regions[index].pragma.start, body.span.start);
        if form == DirectiveForm::Unmeasured {
            let reason = format!("no probe can go into this `omp {}`", self.regions[index].directive.name);
            self.left_out.push((self.regions[index].pragma.start, reason));
        }
        for item in if body.kind == Kind::Compound { &body.children } else { std::slice::from_ref(body) } {
            if form == DirectiveForm::Atomic {
                self.add_line(item.span.start);
            }
            if form == DirectiveForm::Atomic && !item.needs_probes() {
                self.value(item)?;
            } else {
                self.opaque_statement(item);
            }
        }
        self.may_throw = false;
        Ok(())
    }
}
