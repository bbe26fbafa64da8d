//! Works out what the tests of a program are required to cover. It reads no files and starts no processes.
//!
//! ```text
//! Program -> ranks -> Graph -+-> ElementKind::list -> Criterion::required     what is required
//!                            +-> proof                                        what of that is infeasible
//! ```
//!
//! [`Pcfg`], the parallel control flow graph, is the entry point. The analyses err towards keeping an element
//! that can't happen. There are two exceptions: the user's roles ([`RankRole`]) are believed, and some sites
//! that a call through a pointer leads to are required only once a run has shown them ([`Pcfg::new`]).
//!
//! Calls and messages are worked out for one *image* at a time. An image ([`vali_model::Image`]) is the
//! measured code of one executable with its libraries, or of a library alone.

mod automaton;
mod call_graph;
mod conditions;
pub mod criteria;
mod element;
mod element_kind;
mod entries;
mod failure_paths;
mod flow;
mod footprint;
mod graph;
mod guards;
mod loop_depth;
mod matching;
mod message_groups;
mod pcfg;
mod proof;
mod ranks;
mod site;
mod sync_edges;
mod view;
mod waivers;
mod worklist;

pub use automaton::{Automaton, AutomatonState, Letter};
pub use conditions::{Condition, Conditions, Route};
pub use criteria::Criterion;
pub use element::{Element, IterationPair, MessagePart, Side, Size};
pub use element_kind::ElementKind;
pub use flow::FunctionFlow;
pub use graph::Graph;
pub use guards::Guards;
pub use message_groups::MessageGroups;
pub use pcfg::Pcfg;
pub use proof::{IterationSet, PlaceNamer};
pub use site::{CallRef, End, Site};
pub use sync_edges::SyncEdges;
pub use view::{RankRole, View};
pub use waivers::{Marker, Selector, Waived, WaivedById, Waiver, Waivers};
