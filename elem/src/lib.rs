//! From a program's model to its parallel control flow graph, required elements and automata. Pure.

mod automaton;
mod calls;
mod conditions;
pub mod criteria;
mod depth;
mod element;
mod entries;
mod family;
mod flow;
mod guards;
mod matching;
mod pcfg;
mod proof;
mod ranks;
mod site;
mod view;
mod waivers;

pub use automaton::{Automaton, Letter, State};
pub use conditions::{Condition, Conditions, Way};
pub use criteria::Criterion;
pub use element::{Element, IterationPair, Side, Size};
pub use family::ElementKind;
pub use flow::Flow;
pub use pcfg::Pcfg;
pub use proof::{IterationSet, Spell};
pub use site::{CallRef, End, Site};
pub use view::{Role, View};
pub use waivers::{Named, Selector, Waived, Waiver, Waivers};

// REMOVE-AFTER-MERGE: replace these three old names by the new ones in the other crates (sed is safe).
pub use {ElementKind as Family, IterationPair as Rounds, IterationSet as Open};
