//! One function: its control flow graph, loops, calls, defs and uses, and the cells that witness them.
//!
//! A cell is a byte of the trace that a probe sets. Cell numbers count from the function's first.

use serde::{Deserialize, Serialize};

use crate::mpi::MpiFunction;
use crate::{
    CallId, Construct, DefId, EdgeId, Effect, Expr, LoopId, Memory, NodeId, Slot, Table, UseId, VarId,
};

/// A source line. `file` indexes [`Function::files`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: u32,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    /// In C++, with its namespaces and classes.
    pub name: String,
    /// What calls name it by, if that is not its name: a C++ name may stand for several functions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overload: Option<String>,
    /// Absolute paths. The first holds the definition.
    pub files: Vec<String>,
    pub line: u32,
    /// Whether other units can call it by name.
    pub external: bool,
    /// Equal for two functions only if their code and cells are, wherever in the file they stand.
    pub fingerprint: u64,
    pub parameters: u32,
    /// How many local slots there are, parameters included.
    pub slots: u32,
    /// Local slots that something out of sight may change, so that their values are never known.
    pub escaped: Vec<u32>,
    pub nodes: Table<NodeId, Node>,
    pub edges: Table<EdgeId, Edge>,
    pub loops: Table<LoopId, Loop>,
    pub calls: Table<CallId, Call>,
    pub variables: Table<VarId, String>,
    pub defs: Table<DefId, Def>,
    pub uses: Table<UseId, Use>,
    pub cells: u32,
    /// Why defs and uses are not measured here, if they are not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_data_flow: Option<String>,
    /// It calls `setjmp` or the like, so control may come back along no edge.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub returns_twice: bool,
    /// Its OpenMP directives, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constructs: Vec<Construct>,
    /// Variables that threads write side by side. Writes to different elements may then come in an
    /// order that no path shows, which is neither required nor a surprise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub concurrent: Vec<VarId>,
    /// What it does with pointers, beyond what its effects and calls show.
    pub memory: Memory,
}

/// A basic block. It makes its `effects`, then its `call`, then leaves by an edge that `test` picks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub place: Place,
    pub cell: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Place>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<EdgeId>,
    /// The innermost loop that holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<LoopId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<Expr>,
    /// The function's result, if the node ends it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returns: Option<Expr>,
    /// No probe can tell it from the node before, as in the middle of a C++ expression. It is no element.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unwatched: bool,
}

/// What makes control take an edge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Always,
    True,
    False,
    /// A `case` label, with its lowest and highest value where they are known.
    Case(Option<(i64, i64)>),
    Default,
    /// The label that a computed `goto` picks.
    Label(String),
    /// An exception leaves the node's call for a handler.
    Throws,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    pub outcome: Outcome,
    /// The condition or label of a branch; otherwise where `from` ends.
    pub place: Place,
    pub cell: u32,
    /// No probe can tell that it was taken, so it is no element: the way of an exception, or of a
    /// thread past a construct that another one runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unwatched: bool,
    /// The variables whose defs it carries, if not all: past a `single`, only a thread's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<Vec<VarId>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loop {
    pub place: Place,
    pub parent: Option<LoopId>,
    /// 1 for an outermost loop.
    pub depth: u32,
}

/// A direct call to a function of the user's or of MPI's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub node: NodeId,
    pub place: Place,
    /// A function's [`Function::key`], or in a template one of [`crate::Unit::candidates`].
    pub callee: String,
    /// Whether the callee is MPI's own.
    pub mpi: bool,
    pub arguments: Vec<Expr>,
    /// Takes the callee's result; for MPI, the rank, size or communicator that it hands back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Slot>,
    /// It can't leave its site for the callee, as a constructor call can't, so a new chain starts there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unchained: bool,
    /// It is inside an OpenMP parallel region of its function.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_parallel: bool,
    /// It is inside an OpenMP construct of any kind.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_construct: bool,
    /// A pointer to the object of a method or constructor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<Expr>,
    /// Its buffers hold `int`s, and it moves them as `MPI_INT`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moves_ints: bool,
}

impl Call {
    /// The name that a template leaves open. The callee is then `NAME/ARGUMENTS`, or `NAME/` with a pack.
    pub fn open_name(&self) -> Option<&str> {
        self.callee.rsplit_once('/').filter(|(_, count)| !count.contains('#')).map(|(name, _)| name)
    }

    pub fn mpi_function(&self) -> Option<&'static MpiFunction> {
        self.mpi.then(|| crate::mpi::function(&self.callee)).flatten()
    }
}

/// A node's last definition of a variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Def {
    pub variable: VarId,
    pub node: NodeId,
    pub place: Place,
    /// False where a local only comes into being: that ends earlier defs, but is never an element.
    pub has_value: bool,
    /// False for a wait or test that may complete none of the receives in `carries`.
    pub certain: bool,
    /// The receives whose message this definition can be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub carries: Vec<CallId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UseKind {
    Computation,
    /// One outcome of the branch whose condition reads the variable.
    Predicate(EdgeId),
    /// The buffer of a send.
    Send(CallId),
}

/// How a run tells which def reached a use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Watch {
    /// Only this def can, so the node's or edge's own cell says it.
    Sole(DefId),
    /// Def `first + i` sets `cell + i`; one outside the `count` sets `cell + count`.
    Cells { cell: u32, first: DefId, count: u32 },
    /// The send's record holds the def.
    Record,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Use {
    pub variable: VarId,
    pub node: NodeId,
    pub place: Place,
    pub kind: UseKind,
    /// A predicate that reads its own node's def, rather than one from before the node.
    pub after_own_def: bool,
    pub watch: Watch,
}

impl Function {
    pub const ENTRY: NodeId = NodeId(0);

    /// What calls name it by.
    pub fn key(&self) -> &str {
        self.overload.as_ref().unwrap_or(&self.name)
    }

    pub fn is_main(&self) -> bool {
        self.name == "main" && self.external
    }

    /// Its name as the code spells it, without namespaces and classes.
    pub fn short_name(&self) -> &str {
        self.name.rsplit("::").next().unwrap_or_default()
    }

    /// How many numbers the function takes in a trace, which names its cells, nodes, edges, calls
    /// and uses each by the function's first number plus their own.
    pub fn span(&self) -> u32 {
        let longest = self.nodes.len().max(self.edges.len()).max(self.calls.len()).max(self.uses.len());
        self.cells.max(longest as u32)
    }

    /// The number of this function's loops around `node`.
    pub fn depth(&self, node: NodeId) -> u32 {
        self.nodes[node].inside.map_or(0, |inside| self.loops[inside].depth)
    }

    pub fn successors(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.nodes[node].edges.iter().map(|edge| self.edges[*edge].to)
    }

    /// The cell that is set once `id` has been executed, whichever def reached it.
    pub fn witness(&self, id: UseId) -> u32 {
        match self.uses[id].kind {
            UseKind::Predicate(edge) => self.edges[edge].cell,
            _ => self.nodes[self.uses[id].node].cell,
        }
    }
}
