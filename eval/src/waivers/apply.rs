//! Applies waivers to a PCFG, and says which of them have outlived their use.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use vali_elem::{Element, Named, Pcfg, Rounds, Waiver, Waivers};
use vali_model::{Program, source_text};
use xxhash_rust::xxh3::xxh3_64;

use crate::naming::lookup::Lookup;
use crate::{Names, ReadFile};

/// Ids are positions within functions, so they name the same elements only while this stays.
pub(crate) fn shape(names: &Names, element: &Element) -> String {
    let mut numbers = Vec::new();
    for function in
        BTreeSet::from_iter(names.functions_of(element)).into_iter().map(|id| &names.program.functions[id])
    {
        let mut own = Vec::from_iter(function.edges.iter().flat_map(|edge| [edge.from.0, edge.to.0]));
        own.extend(function.calls.iter().map(|call| call.node.0));
        own.extend(function.defs.iter().flat_map(|def| [def.node.0, def.variable.0]));
        own.extend(function.uses.iter().flat_map(|used| [used.node.0, used.variable.0]));
        if let Element::Line { .. } = element {
            let places = function.nodes.iter().flat_map(|node| &node.lines).filter(|place| place.file == 0);
            own.extend(places.map(|place| place.line.wrapping_sub(function.line)));
        }
        numbers.push(own);
    }
    // The order of functions may change.
    numbers.sort_unstable();
    format!("{:08x}", xxh3_64(&Vec::from_iter(numbers.concat().into_iter().flat_map(u32::to_le_bytes))) >> 32)
}

/// Whether the code in `file` may be on other lines than in the build, so that its comments would name others.
fn has_moved_code(program: &Program, file: &str, read: ReadFile) -> bool {
    let layout = || read(file).map(|text| source_text::layout(&text));
    program.edited.contains(file) && program.layouts.get(file).is_none_or(|built| layout() != Some(*built))
}

/// `pcfg` with these waivers, and with the elements that their ids name.
pub fn with_waivers<'a>(mut pcfg: Pcfg<'a>, mut all: Vec<Waiver>, read: ReadFile) -> Pcfg<'a> {
    let origin = |waiver: &Waiver| waiver.origin.0.to_string_lossy().into_owned();
    let mut moved_files = BTreeSet::from_iter(all.iter().map(origin));
    moved_files.retain(|file| has_moved_code(pcfg.program, file, read));
    all.retain(|waiver| !moved_files.contains(&origin(waiver)));
    let mut waivers = Waivers::new(pcfg.program, all);
    waivers.moved_files = moved_files;
    let wanted = HashSet::from_iter(waivers.all.iter().flat_map(|waiver| &waiver.ids).copied());
    if !wanted.is_empty() {
        let names = &Names::relative_to(pcfg.program, Path::new("/"));
        let with_ids = |element: &Element, by_iteration| {
            let mut selecting = waivers.selecting(&pcfg, element, by_iteration);
            selecting.retain(|index| !waivers.all[*index].ids.is_empty());
            selecting
        };
        let may_be = &|element: &Element, by_iteration| !with_ids(element, by_iteration).is_empty();
        let mut named = Vec::new();
        for (element, rounds, id) in
            (Lookup { pcfg: &pcfg, names, wanted: &wanted, may_be, unfolds: true }).run().elements
        {
            for waiver in with_ids(&element, rounds != Rounds::default()) {
                let Waiver { ids, shape: then, .. } = &waivers.all[waiver];
                if ids.contains(&id) {
                    let is_same = then.as_ref().is_none_or(|then| *then == shape(names, &element));
                    named.push((element, Named { rounds, waiver, id }, is_same));
                }
            }
        }
        for (element, own, is_same) in named {
            match is_same {
                true => waivers.named.entry(element).or_default().push(own),
                false => _ = waivers.outdated.insert(own.waiver),
            }
        }
    }
    pcfg.waivers = waivers;
    pcfg
}
