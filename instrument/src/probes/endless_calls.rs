//! Finds the tail calls that need a copy which is a real jump; see `tail_calls`. A chain of tail calls that
//! stays in this file and has no cycle can only be so long, and so is left as it is.

use std::collections::{HashMap, HashSet};

use vali_model::Unit;

use crate::ir::{Lowered, ProbePoint, TailCall, TailStatement};

/// The tail calls of a unit that may be links in a chain of any length.
pub struct EndlessCalls {
    /// Where their statements start.
    statements: HashSet<usize>,
}

fn tail_statements(lowered: &Lowered) -> impl Iterator<Item = &TailStatement> {
    lowered
        .probe_points
        .iter()
        .filter_map(|point| if let ProbePoint::Tail(tail) = point { Some(tail) } else { None })
}

impl EndlessCalls {
    /// Unless the compiler `optimizes`, it makes only the jumps that `musttail` asks for.
    pub fn new(unit: &Unit, lowered: &[&Lowered], optimizes: bool) -> EndlessCalls {
        let mut calls_of = HashMap::<&str, Vec<&TailCall>>::new();
        for function in lowered {
            let calls = tail_statements(function).flat_map(|tail| &tail.calls);
            calls_of.entry(function.function.key()).or_default().extend(calls);
        }
        // A chain is sure to end in a function of this unit whose own tail calls all end.
        let mut ending = HashSet::<&str>::new();
        let ends = |call: &TailCall, ending: &HashSet<&str>| {
            call.callee
                .as_ref()
                .is_some_and(|key| unit.resolve(key).iter().all(|key| ending.contains(&**key)))
        };
        loop {
            let known = ending.len();
            for (key, calls) in &calls_of {
                if calls.iter().all(|call| ends(call, &ending)) {
                    ending.insert(key);
                }
            }
            if ending.len() == known {
                break;
            }
        }
        let is_endless = |tail: &&TailStatement| {
            tail.musttail.is_some() || (optimizes && !tail.calls.iter().all(|call| ends(call, &ending)))
        };
        let all = lowered.iter().flat_map(|function| tail_statements(function));
        EndlessCalls { statements: all.filter(is_endless).map(|tail| tail.span.start).collect() }
    }

    pub fn has(&self, tail: &TailStatement) -> bool {
        self.statements.contains(&tail.span.start)
    }

    /// Whether a function makes any of them.
    pub fn are_in(&self, lowered: &Lowered) -> bool {
        tail_statements(lowered).any(|tail| self.has(tail))
    }
}
