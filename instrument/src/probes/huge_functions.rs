//! Has gcc optimise a huge function without loops less. Each of its probes runs at most once a call, so `-O2` gains
//! little there, and takes half as long again to compile.

use vali_front::Dialect;

use super::edits::Edits;
use crate::ir::Lowered;

/// Only generated code has functions with more nodes than this.
const MOST_NODES: usize = 3000;
/// Tail calls must stay jumps; see `tail_calls`.
const ATTRIBUTE: &str = r#"__attribute__((__optimize__("O1", "optimize-sibling-calls"))) "#;

/// Adds the attribute to a C function that is that large, unless its results could change.
pub fn lower_optimization(lowered: &Lowered, dialect: Dialect, edits: &mut Edits) {
    let function = &lowered.function;
    let is_huge = function.nodes.len() > MOST_NODES && function.loops.is_empty();
    // With either of these, the level of optimisation decides how arithmetic rounds.
    let rounds_alike = !dialect.has_fma && !dialect.reassociates;
    if is_huge && rounds_alike && dialect.optimizes && dialect.cxx == 0 && dialect.takes_optimize_attribute()
    {
        edits.insert(lowered.start, ATTRIBUTE);
    }
}
