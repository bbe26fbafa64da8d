//! Handles code that gets no probes, such as inline assembly, an OpenMP loop's header, or the making of a
//! lambda. It adds no blocks for such code. Each variable that the code names counts as read, each that it
//! may change escapes, and each function that it names may be called.

use anyhow::{Result, bail};
use vali_front::tree::{Kind, Tree, UnaryOp};
use vali_model::mpi;

use super::builder::Builder;
use crate::ir::AccessKind;
use crate::lower::syntax::trees::is_branch;

impl Builder<'_> {
    /// Notes what an expression without probes may do. It fails if there is a jump in it, which would need an
    /// edge.
    pub(super) fn opaque(&mut self, tree: &Tree) -> Result<()> {
        match self.scan_opaque(tree) {
            Some(jump) => bail!("no probe can go into the expression at line {}", self.place(jump).line),
            None => Ok(()),
        }
    }

    /// As [`Self::opaque`], for an initializer. Any branches in it are reported as not measured.
    pub(super) fn opaque_initializer(&mut self, tree: &Tree) -> Result<()> {
        let mut stack = vec![tree];
        while let Some(part) = stack.pop() {
            if is_branch(part) && !part.is_literal() {
                self.left_out
                    .push((part.span.start, "no probe can go into the branches of this initializer".into()));
                break;
            } else if !matches!(part.kind, Kind::Lambda { .. } | Kind::Inert(_)) {
                stack.extend(&part.children);
            }
        }
        self.opaque(tree)
    }

    /// Notes the reads and defs of a statement without probes. It must surely run, and jump only within
    /// itself.
    pub(super) fn opaque_statement(&mut self, tree: &Tree) {
        self.scan_opaque(tree);
        self.define_changed(tree, |_| true);
    }

    /// Adds a def for each variable from outside `tree` that it changes, if that is `wanted`.
    fn define_changed(&mut self, tree: &Tree, wanted: impl Fn(&Tree) -> bool) {
        for root in tree.changed().filter_map(Tree::root).filter(|root| is_outer(root, tree) && wanted(root))
        {
            let path = self.path(root);
            self.add_access(path, AccessKind::Write, root.span.start);
        }
    }

    /// Notes the reads, escapes and exposed functions in `whole`. Gives the offset of a jump in it, if there
    /// is one.
    fn scan_opaque(&mut self, whole: &Tree) -> Option<usize> {
        let mut stack = vec![whole];
        let mut jump = None;
        while let Some(tree) = stack.pop() {
            match &tree.kind {
                Kind::Inert(_) => continue,
                Kind::Lambda { by_reference } => {
                    self.lambda(tree, *by_reference);
                    continue;
                }
                Kind::Hidden => self.hidden_code(tree),
                Kind::Variable(_) => {
                    let path = self.path(tree);
                    self.add_access(path, AccessKind::Read, tree.span.start);
                }
                Kind::Unary(UnaryOp::Address | UnaryOp::Step { .. }) | Kind::Assign(_) | Kind::Assembly => {
                    let count = if tree.kind == Kind::Assembly { usize::MAX } else { 1 };
                    for operand in tree.children.iter().take(count) {
                        self.escape(operand);
                    }
                }
                Kind::Call | Kind::Operation | Kind::Throw | Kind::List | Kind::Declaration { .. } => {
                    self.may_throw |= self.context.is_cxx();
                    for operand in &tree.children {
                        self.escape_if_bindable(operand);
                    }
                }
                Kind::Function(callee) if !callee.foreign => _ = self.exposed.insert(callee.name.clone()),
                Kind::Method(callee) if !callee.foreign => {
                    self.exposed.insert(callee.name.clone());
                    for object in &tree.children {
                        self.receive_unseen(object);
                    }
                }
                Kind::Function(callee)
                    if mpi::function(&callee.name).is_some_and(|function| function.has_sites()) =>
                {
                    self.left_out
                        .push((tree.span.start, format!("no probe can go into this {}", callee.name)));
                }
                Kind::Goto(_) | Kind::Return | Kind::Break | Kind::Continue => jump = Some(tree.span.start),
                _ => {}
            }
            stack.extend(&tree.children);
        }
        jump
    }

    /// Making a lambda is like passing what it captures to a call. Its body is a function of its own.
    fn lambda(&mut self, lambda: &Tree, by_reference: bool) {
        let mut stack = Vec::from_iter(&lambda.children);
        while let Some(tree) = stack.pop() {
            match (&tree.kind, &tree.children[..]) {
                (Kind::Hidden, _) => self.hidden_code(tree),
                (Kind::Variable(variable), _) if is_outer(tree, lambda) && variable.is_automatic() => {
                    let path = self.path(tree);
                    self.add_access(path, AccessKind::Read, lambda.span.start);
                }
                _ => {}
            }
            // These only read their operands. Anything else may bind a reference to a captured variable.
            let only_reads =
                !tree.writable && matches!(tree.kind, Kind::Cast | Kind::Subscript | Kind::Binary(_));
            for child in
                tree.children.iter().filter(|child| by_reference && !only_reads && is_outer(child, lambda))
            {
                self.escape_if_bindable(child);
            }
            stack.extend(&tree.children);
        }
        self.define_changed(lambda, |root| by_reference || root.ty.points());
    }

    /// Code that libclang doesn't show may read, change or call whatever its tokens name.
    fn hidden_code(&mut self, tree: &Tree) {
        self.may_throw = true;
        for name in self.context.source.names(&tree.span) {
            if let Some(variable) = self.variables.find(&name) {
                self.escape(&variable);
                let path = self.path(&variable);
                self.add_access(path, AccessKind::Read, tree.span.start);
            }
            self.exposed.insert(name);
        }
    }
}

/// Whether `tree` is anything but a variable that `scope` declares.
fn is_outer(tree: &Tree, scope: &Tree) -> bool {
    !matches!(&tree.kind, Kind::Variable(variable) if scope.span.contains(&variable.declared))
}
