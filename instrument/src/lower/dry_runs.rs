//! Measures a loop that must stay as it is, by running its header a second time with the probes.
//!
//! Without branches in the body, the header alone decides what the loop covers, and no iteration after the
//! second covers anything new.

use anyhow::Result;

use super::blocks::{BlockId, Hook};
use super::vector_loops::{changes_only_floats, is_branch, variables};
use super::{Builder, library};
use vali_front::lexer::Span;
use vali_front::tree::{Kind, Tree, Type};

#[derive(Clone, Debug, Default)]
pub struct DryRun {
    /// Where it goes, ahead of the loop and its pragmas.
    pub at: usize,
    /// The text from `for` to the closing parenthesis.
    pub header: Span,
    /// The loop's counter if the header doesn't declare it. The dry run then needs one of its own.
    pub counter: Option<String>,
    /// The blocks that run before the loop, at each test, after a test that holds and after one that fails.
    pub entry: Vec<BlockId>,
    pub test: Vec<BlockId>,
    pub iteration: Vec<BlockId>,
    pub exit: Vec<BlockId>,
}

/// Whether an expression in a header can be evaluated again, and gives a value that no float decides.
fn is_repeatable(part: &Tree) -> bool {
    part.all().all(|tree| match &tree.kind {
        _ if tree.ty == Type::Float || is_branch(tree) => false,
        Kind::Call => tree.callee().is_some_and(|callee| callee.foreign && library::only_looks(&callee.name)),
        Kind::Variable(variable) => !variable.volatile,
        Kind::Statements | Kind::Opaque | Kind::Builtin | Kind::Operation | Kind::Lambda { .. } => false,
        _ => true,
    })
}

/// The counter of a `for` loop whose header runs in the same way without the body.
fn independent_counter(tree: &Tree) -> Option<&Tree> {
    let (Kind::For { .. }, [init, test, step, body]) = (&tree.kind, &tree.children[..]) else { return None };
    let (counter, start) = match (&init.kind, &init.children[..]) {
        (Kind::Declarations, [declared]) => (declared, declared.children.last()?),
        (Kind::Assign(None), [target, value]) => (target.bare(), value),
        _ => return None,
    };
    let (Kind::Variable(variable) | Kind::Declaration { variable, .. }) = &counter.kind else { return None };
    let is_counter = |target: &Tree| matches!(&target.bare().kind, Kind::Variable(other) if other.declared == variable.declared);
    let in_header = Vec::from_iter([init, test, step].into_iter().flat_map(variables));
    let is_control = |part: &Tree| {
        let is_hidden = matches!(part.kind, Kind::Statements | Kind::Pack | Kind::Lambda { .. });
        is_hidden
            || is_branch(part)
            || !(part.is_simple() || matches!(part.kind, Kind::Compound | Kind::Null))
    };
    let is_independent = (counter.ty.is_followed() || counter.ty.points())
        && !variable.reference
        && [init, test, step].into_iter().all(is_repeatable)
        && matches!(test.bare().kind, Kind::Binary(_))
        && variables(start).all(|declared| declared != variable.declared)
        && [start, test].iter().all(|part| part.changed().next().is_none())
        && step.changed().all(is_counter)
        && !body.all().any(is_control)
        && changes_only_floats(body, |declared| !in_header.contains(&declared));
    is_independent.then_some(counter)
}

impl Builder<'_> {
    /// Walks a loop that must stay as it is. Statements of vali's may go at `at`.
    pub(super) fn vector_loop(&mut self, tree: &Tree, at: usize) -> Result<()> {
        let source = self.context.source;
        let is_simple = self.context.vector_loops.has_simple_callees(tree)
            && source.pragmas_in(tree.span.clone()).is_empty();
        let Some(counter) = independent_counter(tree).filter(|_| is_simple) else {
            self.left_out.push((tree.span.start, "probes in this loop could change how it rounds".into()));
            self.opaque_statement(tree);
            self.may_throw = false;
            return Ok(());
        };
        let keyword = source.token_from(tree.span.start);
        let mut dry_run = DryRun {
            at,
            header: source.span_of(keyword..source.closing(keyword + 1) + 1),
            counter: if let Kind::Variable(variable) = &counter.kind {
                Some(variable.name.clone())
            } else {
                None
            },
            ..DryRun::default()
        };
        let first_hook = self.hooks.len();
        self.plain_statement(tree)?;
        self.may_throw = false;
        for hook in self.hooks.split_off(first_hook) {
            match hook {
                Hook::Outcome { yes, no, .. } => {
                    dry_run.iteration.push(yes);
                    dry_run.exit.push(no);
                }
                Hook::Before { span, block } if span == tree.children[1].span => dry_run.test.push(block),
                Hook::Statement { block, .. } | Hook::Before { block, .. } | Hook::After { block, .. } => {
                    let is_in_loop = !dry_run.iteration.is_empty();
                    if is_in_loop { &mut dry_run.iteration } else { &mut dry_run.entry }.push(block);
                }
                _ => {}
            }
        }
        self.hooks.push(Hook::DryRun(dry_run));
        Ok(())
    }
}
