//! Makes gcc compile a huge function that has no loop at `-O1`. Each statement there runs at most once a call, and `-O2`
//! takes half as long again to compile the probes.

use vali_front::Dialect;

use super::edits::Edits;
use crate::ir::Lowered;

/// A function with more nodes than this counts as huge.
const MOST_NODES: usize = 3000;
/// Tail calls must stay jumps; see `tail_calls`.
const ATTRIBUTE: &str = r#"__attribute__((__optimize__("O1", "optimize-sibling-calls"))) "#;

/// Adds [`ATTRIBUTE`] to a huge C function without loops, unless that could change its results.
pub fn lower_optimization(lowered: &Lowered, dialect: Dialect, edits: &mut Edits) {
    let function = &lowered.function;
    let is_huge = function.nodes.len() > MOST_NODES && function.loops.is_empty();
    // With fused multiply-add or `-ffast-math`, the level of optimisation decides how arithmetic rounds.
    let rounds_alike = !dialect.has_fma && !dialect.reassociates;
    if is_huge && rounds_alike && dialect.optimizes && dialect.cxx == 0 && dialect.takes_optimize_attribute()
    {
        edits.insert(lowered.start, ATTRIBUTE);
    }
}
