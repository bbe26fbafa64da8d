//! Small questions about trees that several parts of lowering ask.

use vali_front::tree::{Kind, Tree, Type};

/// Whether `tree` is a loop statement. The `do … while (0)` of a macro is none.
pub fn is_loop(tree: &Tree) -> bool {
    match (&tree.kind, tree.children.last()) {
        (Kind::Do, Some(test)) => test.bare().kind != Kind::Integer(0),
        (kind, _) => matches!(kind, Kind::For { .. } | Kind::While | Kind::RangeFor),
    }
}

/// Whether `tree` is a statement or operator that chooses between paths. Loops don't count.
pub fn is_branch(tree: &Tree) -> bool {
    matches!(tree.kind, Kind::If | Kind::Switch | Kind::Conditional | Kind::Elvis | Kind::And | Kind::Or)
}

/// The variables that `tree` names, each as the offset of its declaration.
pub fn variables_in(tree: &Tree) -> impl Iterator<Item = usize> {
    tree.all().filter_map(|part| match &part.kind {
        Kind::Variable(variable) => Some(variable.declared),
        _ => None,
    })
}

/// Whether `tree` changes no integer or pointer, apart from local variables for which `is_private` holds.
pub fn changes_only_floats(tree: &Tree, is_private: impl Fn(usize) -> bool) -> bool {
    tree.changed().all(|target| match &target.bare().kind {
        Kind::Variable(variable) if variable.is_automatic() && !variable.reference => {
            is_private(variable.declared)
        }
        _ => matches!(target.ty, Type::Float | Type::Dependent),
    })
}
