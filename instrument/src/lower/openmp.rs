//! Control flow in OpenMP constructs.
//!
//! clang parses the code without `-fopenmp`, so the directives come from the text. A construct's graph is
//! that of its serial reading, and a node counts as run once any thread has run it.

use anyhow::{Context, Result, ensure};
use vali_model::{Directive, Expr, Load};

use super::Builder;
use super::blocks::{AccessKind, Hook, Way};
use super::teams::{Region, Step};
use super::variables::{Named, Path, Root};
use vali_front::lexer::Span;
use vali_front::pragma;
use vali_front::tree::{Kind, Tree};

type Pragmas = [(Span, Directive)];

/// What a directive asks of the statement after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    /// Nothing: it stands alone, as `barrier` does.
    Standalone,
    /// Any statement will do.
    Block,
    /// It must keep its exact form.
    Atomic,
    /// So must the headers of its loops.
    Loops,
    Sections,
    /// It may run on a device, which can't reach the trace, or vali doesn't know what it allows.
    Closed,
    /// A loop whose result would change with a probe in it.
    Vector,
}

fn shape(directive: &Directive) -> Shape {
    let any = |words: &[&str]| words.iter().any(|word| directive.is(word));
    match directive.name.split(' ').next().unwrap_or_default() {
        "barrier" | "flush" | "taskwait" | "taskyield" | "cancel" | "cancellation" | "threadprivate"
        | "declare" | "depobj" | "allocate" | "nothing" | "error" | "interop" => Shape::Standalone,
        "ordered" if directive.has("depend") || directive.has("doacross") => Shape::Standalone,
        "target" if any(&["enter", "exit", "update"]) => Shape::Standalone,
        "target" if any(&["data"]) => Shape::Block,
        "atomic" => Shape::Atomic,
        "target" | "teams" | "distribute" => Shape::Closed,
        _ if directive.arguments("reduction").any(|list| list.starts_with("inscan")) => Shape::Closed,
        _ if any(&["for", "simd", "loop", "taskloop"]) => Shape::Loops,
        _ if any(&["sections"]) => Shape::Sections,
        "parallel" | "single" | "master" | "masked" | "critical" | "ordered" | "task" | "taskgroup"
        | "section" | "scope" => Shape::Block,
        _ => Shape::Closed,
    }
}

/// The ways in which tests are asked to run it. `sections` is their number.
fn loads(directive: &Directive, sections: usize) -> Vec<Load> {
    let synchronises = ["barrier", "flush", "taskwait", "taskyield", "ordered"].contains(&&*directive.name);
    let is_counted = match shape(directive) {
        Shape::Standalone => synchronises,
        Shape::Closed => false,
        _ => !matches!(&*directive.name, "simd" | "section" | "target data"),
    };
    let is_loop = directive.is("for") || directive.name == "parallel loop";
    let loads = [
        (Load::Team, is_counted),
        (Load::Fewer, is_loop || sections > 0),
        (Load::More, is_loop || sections > 2),
        (Load::Nested, directive.is("parallel")),
    ];
    loads.into_iter().filter(|(_, has)| is_counted && *has).map(|(load, _)| load).collect()
}

/// Whether a loop construct concerns only the thread that meets it, and not the others of its team.
fn is_one_threads_choice(directive: &Directive) -> bool {
    matches!(&*directive.name, "simd" | "parallel for" | "parallel for simd")
}

/// The loops that a directive applies to, and the body of the innermost.
fn nest<'t>(directive: &Directive, mut tree: &'t Tree) -> Option<(Vec<&'t Tree>, &'t Tree)> {
    let counts = directive.arguments("collapse").chain(directive.arguments("ordered"));
    // A count that is no plain number is at most that of the loops which are perfectly nested.
    let depth = counts
        .map(|count| count.trim_matches(['(', ')', ' ']).parse().unwrap_or(usize::MAX))
        .max()
        .unwrap_or(1);
    let mut loops = Vec::new();
    while loops.len() < depth {
        let mut inner = tree;
        while let (Kind::Compound, [only]) = (&inner.kind, &inner.children[..]) {
            inner = only;
        }
        if !matches!(inner.kind, Kind::For { .. } | Kind::RangeFor) {
            return (depth == usize::MAX && !loops.is_empty()).then_some((loops, tree));
        }
        loops.push(inner);
        tree = inner.children.last()?;
    }
    Some((loops, tree))
}

impl Builder<'_> {
    /// The directives ahead of the token at `offset` that the walk has not passed yet.
    fn directives(&self, offset: usize) -> Vec<(Span, Directive)> {
        let source = self.context.source;
        let pragmas = source.pragmas_in(source.before(offset).max(self.floor)..offset).iter();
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

    /// Walks the directives ahead of `tree`, and `tree` too if one applies to it. Says whether one did.
    pub(super) fn openmp_statement(&mut self, tree: &Tree) -> Result<bool> {
        let directives = self.directives(tree.span.start);
        let alone =
            directives.iter().take_while(|(_, directive)| shape(directive) == Shape::Standalone).count();
        (0..alone).try_for_each(|index| self.construct(&directives[index..=index], None))?;
        if alone < directives.len() {
            self.construct(&directives[alone..], Some(tree))?;
        }
        Ok(alone < directives.len())
    }

    /// Those ahead of a block's closing brace.
    pub(super) fn last_directives(&mut self, block: &Tree) -> Result<()> {
        let directives = self.directives(block.span.end - 1);
        (0..directives.len()).try_for_each(|index| self.construct(&directives[index..=index], None))
    }

    fn step(&mut self, at: usize, region: usize, step: Step) {
        self.hooks.push(Hook::Thread { at, region, step });
    }

    /// Starts a block that no earlier one takes in, since threads may change between the two.
    fn start_apart(&mut self, at: usize, offset: usize) {
        self.block().sealed = true;
        self.start_at(at, offset);
    }

    /// The first of `pragmas`, which applies to the others and to `body`.
    fn construct(&mut self, pragmas: &Pragmas, body: Option<&Tree>) -> Result<()> {
        let ((pragma, directive), source) = (&pragmas[0], self.context.source);
        let (start, end) = (pragma.start, body.map_or(pragma.end, |body| source.statement_end(body)));
        let (index, outer, first_hook) = (self.regions.len(), self.region, self.hooks.len());
        let is_loop_nest = body.is_some_and(|body| pragmas.len() == 1 && nest(directive, body).is_some());
        let loops = body.and_then(|body| nest(directive, body)).map(|(loops, _)| loops).unwrap_or_default();
        let has_vector_loop = loops.iter().any(|one| self.context.vector_loops.has(one));
        let shape = match shape(directive) {
            Shape::Loops if !is_loop_nest => Shape::Closed,
            Shape::Loops if has_vector_loop => Shape::Vector,
            shape => shape,
        };
        let is_section =
            |pragma: &&pragma::Pragma| pragma.directive().is_some_and(|own| own.name == "section");
        let opens_section = |(index, item): (usize, &Tree)| {
            index == 0
                || source
                    .pragmas_in(source.before(item.span.start)..item.span.start)
                    .iter()
                    .any(|p| is_section(&p))
        };
        let items = body.filter(|_| shape == Shape::Sections).map_or(&[][..], |body| &body.children);
        let sections = Vec::from_iter(
            items.iter().enumerate().filter(|item| opens_section(*item)).map(|(index, _)| index),
        );
        let place = self.place(start);
        self.regions.push(Region {
            directive: directive.clone(),
            pragma: pragma.clone(),
            place,
            parent: outer,
            team: if directive.is("parallel") {
                Some(index)
            } else {
                outer.and_then(|outer| self.regions[outer].team)
            },
            loads: if matches!(shape, Shape::Closed | Shape::Vector) {
                Vec::new()
            } else {
                loads(directive, sections.len())
            },
            sections: sections.len(),
            first_slot: self.variables.slots,
            ..Region::default()
        });
        // A declaration's names must stay in scope, and it runs no code.
        if matches!(directive.name.split(' ').next(), Some("threadprivate" | "declare" | "allocate")) {
            (self.regions[index].before, self.floor) = (self.current, pragma.end);
            self.hooks.extend([Hook::Open, Hook::Close(index)]);
            return Ok(());
        }

        self.text(start, " {");
        self.start_at(start, start);
        self.regions[index].before = self.current;
        self.clauses(directive, start);
        // All threads of a team must meet the same worksharing loop, so only its body can have a copy.
        let is_stretch = shape == Shape::Loops
            && is_one_threads_choice(directive)
            && body
                .and_then(|body| nest(directive, body))
                .is_some_and(|(_, inner)| self.open_stretch(inner, start..end));
        let copies = self.variables.copies.len();
        self.floor = pragma.end;
        // An exception can't leave a construct.
        let handlers = std::mem::take(&mut self.handlers);
        match (shape, body) {
            (Shape::Loops, Some(body)) => self.shared_loop(index, body)?,
            (Shape::Vector, Some(body)) => {
                if !loads(directive, 0).is_empty() {
                    let reason = format!(
                        "counting the loads of this `omp {}` could change its rounding",
                        directive.name
                    );
                    self.left_out.push((start, reason));
                }
                self.privatize(index, body);
                self.step(start, index, Step::Prepare);
                self.start_apart(start, body.span.start);
                self.vector_loop(body, start)?;
                // Its probes all run ahead of the directive, which so needs no clauses for them.
                self.hooks.push(Hook::Open);
            }
            (Shape::Block | Shape::Sections, Some(body)) => {
                self.privatize(index, body);
                self.step(start, index, Step::Prepare);
                self.hooks.push(Hook::Open);
                match shape {
                    Shape::Sections => self.sections(index, body, &sections)?,
                    _ => self.piece(index, pragma.end..end, |builder| builder.statement(body, true))?,
                }
            }
            _ => {
                self.step(start, index, Step::Prepare);
                self.hooks.push(Hook::Open);
                body.map_or(Ok(()), |body| self.unprobed(index, shape, body))?;
                self.block().calls |= body.is_none();
            }
        }
        self.hooks.push(Hook::Close(index));
        self.variables.copies.truncate(copies);
        (self.region, self.handlers, self.floor) = (outer, handlers, self.floor.max(end));
        self.step(end, index, Step::Finish);
        if shape == Shape::Loops {
            self.hooks.push(Hook::Statement { at: end, listed: true, block: self.current });
        } else {
            self.start_apart(end, end);
        }
        self.regions[index].after = self.current;
        self.hooks.extend(is_stretch.then_some(Hook::StretchEnd));
        self.text(end, "}");

        let shares_storage =
            |hook: &Hook| matches!(hook, Hook::After { keeps_scope: true, .. } | Hook::ComputedGoto(_));
        ensure!(
            !self.hooks[first_hook..].iter().any(shares_storage),
            "it has a compound literal or computed goto in an OpenMP construct"
        );
        Ok(())
    }

    /// A clause reads its expression, which may call a function out of the tree's sight.
    fn clauses(&mut self, directive: &Directive, offset: usize) {
        let evaluated = [
            "if",
            "num_threads",
            "schedule",
            "final",
            "priority",
            "grainsize",
            "num_tasks",
            "filter",
            "device",
        ];
        for name in evaluated.iter().flat_map(|clause| directive.arguments(clause)).flat_map(pragma::names) {
            match self.variables.find(name) {
                Some(variable) => {
                    let path = self.path(&variable);
                    self.access(path, AccessKind::Read, offset);
                }
                None => _ = self.exposed.insert(name.into()),
            }
        }
    }

    /// Enters construct `index`, with variables of their own for the copies that its clauses make.
    fn privatize(&mut self, index: usize, body: &Tree) {
        let Region { directive, pragma, .. } = self.regions[index].clone();
        // Writing through a copy of a pointer changes what the original points to.
        let changes_copy = |object: &&Tree| {
            object.root().is_some_and(|root| !root.ty.points() || root.span == object.bare().span)
        };
        let changed = Vec::from_iter(body.changed().filter(changes_copy).filter_map(Tree::root));
        let listed = |clause| Vec::from_iter(directive.arguments(clause).flat_map(pragma::names));
        let mut copied = Vec::from_iter(listed("private").into_iter().map(|name| (name, None)));
        for name in listed("firstprivate").into_iter().filter(|name| !listed("lastprivate").contains(name)) {
            let is_it = |root: &&&Tree| matches!(&root.kind, Kind::Variable(own) if own.name == name && own.declared < pragma.start);
            // A task's copies need no names: nothing of them flows on.
            copied.extend(
                changed
                    .iter()
                    .find(is_it)
                    .filter(|_| !directive.is("task"))
                    .map(|root| (name, self.path(root))),
            );
        }
        self.region = Some(index);
        for (name, original) in copied {
            let kind = if original.is_some() { AccessKind::Write } else { AccessKind::Declare };
            self.access(original, AccessKind::Read, pragma.start);
            let copy = self.copy(name, pragma.start);
            self.access(Some(copy), kind, pragma.start);
        }
    }

    /// From here to the end of the construct that starts at `start`, `name` is a new variable.
    fn copy(&mut self, name: &str, start: usize) -> Path {
        let root = self.variables.roots.len();
        let region = self.region;
        self.variables.roots.push(Root {
            name: name.into(),
            has_value_on_entry: false,
            is_outside: false,
            region,
        });
        self.variables.copies.push((name.into(), start, root));
        Path { root, fields: Vec::new() }
    }

    /// The code in `span`, as one piece of work of construct `index`.
    fn piece(&mut self, index: usize, span: Span, walk: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (before, region) = (self.current, self.regions[index].clone());
        let is_for_one =
            ["single", "master", "masked", "task", "sections"].iter().any(|name| region.directive.is(name));
        self.block().calls = is_for_one;
        self.text(span.start, " {");
        self.step(span.start, index, Step::Enter);
        self.start_apart(span.start, span.start);
        self.floor = span.start;
        walk(self)?;
        self.start_at(span.end, span.end);
        self.step(span.end, index, Step::Leave);
        self.text(span.end, "}");
        self.block().sealed = true;
        let join = self.junction(span.end);
        if is_for_one {
            self.blocks[before].unwatched.push((join, Way::Own(index)));
        }
        if region.is_task() {
            self.block().unwatched.push((join, Way::Shared(index)));
        } else {
            self.link(self.current, join);
        }
        self.current = join;
        Ok(())
    }

    /// `firsts` are the positions of the statements that start the sections of `body`.
    fn sections(&mut self, index: usize, body: &Tree, firsts: &[usize]) -> Result<()> {
        let source = self.context.source;
        for (number, first) in firsts.iter().enumerate() {
            let items =
                &body.children[*first..firsts.get(number + 1).copied().unwrap_or(body.children.len())];
            let (Some(opening), Some(last)) = (items.first(), items.last()) else { continue };
            let own = self
                .directives(opening.span.start)
                .into_iter()
                .find(|(_, directive)| directive.name == "section");
            let start = own.as_ref().map_or(source.before(opening.span.start), |(span, _)| span.end);
            if let Some((pragma, directive)) = own {
                let (place, team, before) =
                    (self.place(pragma.start), self.regions[index].team, self.current);
                self.hooks.extend([Hook::Open, Hook::Close(self.regions.len())]);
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
            self.piece(index, start..source.statement_end(last), |builder| {
                items.iter().try_for_each(|item| builder.statement(item, true))
            })?;
        }
        Ok(())
    }

    /// A statement that must stay as it is.
    fn unprobed(&mut self, index: usize, shape: Shape, body: &Tree) -> Result<()> {
        self.region = Some(index);
        self.start_apart(self.regions[index].pragma.start, body.span.start);
        if shape == Shape::Closed {
            let reason = format!("no probe can go into this `omp {}`", self.regions[index].directive.name);
            self.left_out.push((self.regions[index].pragma.start, reason));
        }
        for item in if body.kind == Kind::Compound { &body.children } else { std::slice::from_ref(body) } {
            if shape == Shape::Atomic {
                self.line(item.span.start);
            }
            if shape == Shape::Atomic && !item.needs_probes() {
                self.value(item)?;
            } else {
                self.opaque_statement(item);
            }
        }
        self.may_throw = false;
        Ok(())
    }

    /// No probe may go into or between the headers, so the nest is one loop, with a probe ahead of it,
    /// one in its body and one after it. The walk ends in the block of the last.
    fn shared_loop(&mut self, index: usize, tree: &Tree) -> Result<()> {
        let (source, Region { directive, pragma, .. }) = (self.context.source, self.regions[index].clone());
        let (loops, body) = nest(&directive, tree).context("its loops are not perfectly nested")?;
        let outer = self.region;
        self.privatize(index, tree);
        let (mut counters, mut elements) = (Vec::new(), Vec::<(&Tree, Option<Named>)>::new());
        for one in &loops {
            let header = &one.children[..one.children.len() - 1];
            match (&one.kind, header) {
                (Kind::RangeFor, [declared, range]) => {
                    let named = range.root().and_then(|root| self.variable(root));
                    elements.push((declared, named.map(Named::part)));
                }
                (_, [init, ..]) => {
                    let declared = init.children.first().filter(|_| init.kind == Kind::Declarations);
                    let counter = declared
                        .or_else(|| init.changed().next()?.root())
                        .context("its loop has no counter")?;
                    let is_kept = directive.is("simd") || directive.has("lastprivate");
                    if let (Kind::Variable(variable), false) = (&counter.kind, is_kept) {
                        self.copy(&variable.name, pragma.start);
                    }
                    self.escape(counter);
                    counters.push((self.path(counter), counter.span.start));
                }
                _ => {}
            }
            self.line(one.span.start);
            let first = self.block().accesses.len();
            header.iter().try_for_each(|part| self.opaque(part))?;
            let own = self.block().accesses.split_off(first);
            let others = own
                .into_iter()
                .filter(|read| counters.iter().all(|(path, _)| path.as_ref() != Some(&read.path)));
            self.block().accesses.extend(others);
        }
        self.may_throw = false;
        self.step(pragma.start, index, Step::Prepare);
        self.hooks.push(Hook::Open);

        let (start, at, end) = (tree.span.start, source.before(body.span.start), source.statement_end(body));
        let [head, again] = [start, start].map(|offset| self.junction(offset));
        self.block().sealed = true;
        self.fall_into(head);
        let (inside, exit) = self.two_ways(Expr::Unknown, start);
        self.blocks[exit].region = outer;
        // `continue` ends a `do` that runs once, so the step after it always runs.
        self.text(at, " {");
        self.step(at, index, Step::Enter);
        let is_stretch = !is_one_threads_choice(&directive) && self.open_stretch(body, at..end);
        self.hooks.push(Hook::Statement { at, listed: true, block: inside });
        self.text(at, " do ");
        (self.current, self.floor) = (inside, at);
        counters.into_iter().for_each(|(path, offset)| self.access(path, AccessKind::Write, offset));
        elements.into_iter().for_each(|(declared, elements)| self.take_element(declared, elements));
        self.loop_body(body, again, (exit, None))?;
        self.text(end, " while (0);");
        self.hooks.extend(is_stretch.then_some(Hook::StretchEnd));
        self.step(end, index, Step::Leave);
        self.text(end, "}");
        self.link(self.current, head);
        self.current = exit;
        Ok(())
    }
}
