//! What the walk knows about the value of an expression, and about the object that an expression names.

use std::collections::BTreeSet;

use vali_model::access_path::AccessPath;

use super::bound::{Bounds, Polynomial};

/// A value, in terms of the function's inputs. The default is a value of which nothing is known.
#[derive(Clone, Debug, Default)]
pub struct SymbolicValue {
    /// The bounds of an integer, or of a pointer's offset into its target.
    pub(super) bounds: Bounds,
    /// For a pointer, what it points to.
    pub target: Option<AccessPath>,
    /// The object whose initial value it is, unchanged.
    pub input: Option<AccessPath>,
    /// The inputs that it is computed from.
    pub(super) sources: BTreeSet<AccessPath>,
    /// Its text, if it is a literal.
    pub(super) literal: Option<String>,
    /// The `sizeof` that it is a multiple of: 8 for `n * sizeof(double)`.
    pub(super) element_size: Option<i64>,
}

impl SymbolicValue {
    /// What the object at `path` holds before the code changes it.
    pub fn initial(path: &AccessPath) -> SymbolicValue {
        SymbolicValue {
            bounds: Bounds::exactly(Polynomial::symbol(path.clone())),
            input: Some(path.clone()),
            sources: [path.clone()].into(),
            ..SymbolicValue::default()
        }
    }

    pub fn pointer_to(path: &AccessPath) -> SymbolicValue {
        SymbolicValue { target: Some(path.clone()), ..SymbolicValue::constant(0) }
    }

    pub(super) fn bounded(bounds: Bounds) -> SymbolicValue {
        SymbolicValue { bounds, ..SymbolicValue::default() }
    }

    pub(super) fn constant(number: i64) -> SymbolicValue {
        SymbolicValue::bounded(Bounds::constant(number))
    }

    /// The result of an unknown computation on `operands`.
    pub(super) fn computed_from(operands: &[SymbolicValue]) -> SymbolicValue {
        let sources = operands.iter().flat_map(|operand| operand.sources.iter().cloned()).collect();
        SymbolicValue { sources, ..SymbolicValue::default() }
    }

    /// A value that is either of the two. Where both have a target or an input, that of `self` is kept.
    pub(super) fn joined(&self, other: &SymbolicValue) -> SymbolicValue {
        let pointer = [self, other].into_iter().find(|value| value.target.is_some());
        SymbolicValue {
            bounds: pointer
                .map_or_else(|| self.bounds.joined(&other.bounds), |pointer| pointer.bounds.clone()),
            target: pointer.and_then(|pointer| pointer.target.clone()),
            input: self.input.clone().or_else(|| other.input.clone()),
            sources: &self.sources | &other.sources,
            ..SymbolicValue::default()
        }
    }

    /// Reads the value as a pointer. An input that nothing has assigned points to the first of its elements.
    pub(super) fn into_pointer(self) -> SymbolicValue {
        match (&self.target, &self.input) {
            (None, Some(input)) => {
                SymbolicValue { bounds: Bounds::constant(0), target: Some(input.elements()), ..self }
            }
            _ => self,
        }
    }

    /// Turns a number of bytes into a number of elements, if it is a multiple of a `sizeof`. Any other value
    /// is returned as it is.
    pub(super) fn in_elements(&self) -> SymbolicValue {
        let mut count = self.clone();
        if let Some(size) = self.element_size.filter(|size| *size > 0) {
            count.bounds.low = self.bounds.low.divided(size);
            count.bounds.high = self.bounds.high.as_ref().map(|high| high.divided(size));
        }
        count
    }
}

/// The object that an expression names.
#[derive(Clone)]
pub(super) struct Lvalue {
    pub path: AccessPath,
    /// For an element, the bounds of its index. Any other object has the index 0.
    pub index: Bounds,
}

impl Lvalue {
    pub fn whole(path: AccessPath) -> Lvalue {
        Lvalue { path, index: Bounds::constant(0) }
    }

    pub fn address(self) -> SymbolicValue {
        SymbolicValue { bounds: self.index, target: Some(self.path), ..SymbolicValue::default() }
    }
}
