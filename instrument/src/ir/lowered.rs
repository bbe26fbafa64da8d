//! The result of lowering one function: its model, and all that is needed to write its probes.

use std::collections::{BTreeSet, HashMap};

use vali_front::lexer::Span;
use vali_model::{CallId, EdgeId, Function, NodeId, Table};

use super::blocks::BlockId;
use super::probe_points::ProbePoint;
use super::regions::Region;

/// What the probe of one block has to record.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// The cell, a byte of the trace, to set. It is counted from the function's first cell.
    pub cell: Option<u32>,
    /// The edge that is known to have been taken here.
    pub edge: Option<EdgeId>,
    /// The node that starts here.
    pub node: Option<NodeId>,
    /// A block without a probe point, whose test has just been evaluated. Its probe runs here, first.
    pub before: Option<BlockId>,
    /// Blocks without a probe point that come next. Their probes run here, last.
    pub after: Vec<BlockId>,
}

/// A function that is ready for probes.
pub struct Lowered {
    pub function: Function,
    /// The offset at which its definition starts.
    pub start: usize,
    pub body: Span,
    /// The places where its text may be edited, in the order of the walk.
    pub probe_points: Vec<ProbePoint>,
    /// The probe of each block that needs one.
    pub probes: HashMap<BlockId, Probe>,
    /// The call that ends each reachable block that ends in one.
    pub calls: HashMap<BlockId, CallId>,
    /// The functions and globals that it may use in ways that the model doesn't show, as by address.
    pub exposed: BTreeSet<String>,
    /// The offset of the callee's name in each call that the model shows.
    pub callee_offsets: Vec<usize>,
    /// Its OpenMP constructs, each ahead of those inside it.
    pub regions: Vec<Region>,
    /// The innermost of `regions` around each node.
    pub region_of: Table<NodeId, Option<usize>>,
    /// The offset of each part that gets no probes, with the reason.
    pub left_out: Vec<(usize, String)>,
    pub form: BodyForm,
    /// Whether each node is nothing but a test that can neither crash nor throw.
    pub bare_tests: Table<NodeId, bool>,
    /// Its body has no loop and may be written twice, so all of it can have a fast path: a copy with fewer
    /// probes. See `probes::fast_paths`.
    pub can_duplicate_body: bool,
}

/// What the language allows probes to do in a function's body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BodyForm {
    Plain,
    /// The compiler may evaluate the function while compiling, and then no probe may run.
    Constexpr,
    /// A `constexpr` function of C++11, whose body must also stay a single `return`.
    SingleReturn,
}
