//! Writes the probes into the preprocessed text, and embeds the model ahead of it.

mod actions;
mod bits;
mod chains;
mod hooks;
mod layout;
mod marks;
mod prelude;
mod stretches;
mod tail_calls;
mod threads;
mod words;

use std::collections::BTreeSet;

use anyhow::Result;
use vali_model::Unit;
use vali_runtime_shim::glue;

pub use prelude::{MPI_FOLDER_MARK, Runtime};

use crate::edits::Edits;
use crate::lower::Lowered;
use actions::{Actions, Shared};
use layout::Layout;
use vali_front::Source;
use words::{Style, Words};

/// The text to compile. `lowered` are the unit's functions, in order, and `unmeasured` the keys of its others.
pub fn instrumented(
    source: &Source,
    unit: &Unit,
    lowered: &[&Lowered],
    unmeasured: &[&str],
    runtime: &Runtime,
    is_tuned: bool,
) -> Result<Vec<u8>> {
    let (chains, dialect) = (chains::Chains::new(unit, unmeasured), source.dialect);
    let style = match runtime.is_watched {
        true => Style::Unseen,
        _ if is_tuned && dialect.takes_assembly() => Style::Assembly,
        _ => Style::Portable,
    };
    let layouts = Vec::from_iter(unit.layout().zip(lowered).map(|((first, _), own)| Layout::new(own, first)));
    let stretches = match is_tuned && dialect.optimizes && !runtime.is_watched {
        true => stretches::choose(unit, &layouts),
        false => layouts.iter().map(|_| Default::default()).collect(),
    };
    let mut shared = Shared {
        words: Words::default(),
        style,
        is_cxx: dialect.cxx > 0,
        paths: runtime.paths,
        depth_tests: 0,
    };
    let endless = tail_calls::EndlessCalls::new(unit, lowered, is_tuned && dialect.optimizes);
    let mut edits = Edits::default();
    for (layout, stretches) in layouts.iter().zip(&stretches) {
        hooks::write(source, Actions::new(layout, stretches, &mut shared), &chains, &endless, &mut edits);
    }
    let calls = unit.functions.iter().flat_map(|function| function.calls.iter());
    let wrapped = calls.filter_map(|call| call.mpi_function()).filter(|function| function.is_wrapped());
    let entries = BTreeSet::from_iter(wrapped.map(glue::entry));
    let splice = source.after_mpi.map(|at| (at, String::from_iter(entries)));

    let mut text =
        [&source.compilable[..source.top], prelude::text(source, unit, runtime, &shared)?.as_bytes()]
            .concat();
    edits.apply(&source.compilable, source.top, |offset| source.in_compilable(offset), splice, &mut text);
    Ok(text)
}
