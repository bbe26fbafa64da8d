//! Finds the surviving mutants that compile to the original's object code; see [`vali_mutate::equivalence`].

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use vali_exec::Campaign;
use vali_front::{Parsed, on_large_stack};
use vali_instrument::variants::{ProgramBuild, UnitBuild};
use vali_model::UnitHash;
use vali_mutate::Mutant;
use vali_mutate::equivalence::is_equivalent;
use xxhash_rust::xxh3::xxh3_128;

use super::sample::{FunctionPlace, SampledMutant};
use super::variant::check_not_interrupted;

/// The numbers of those `survivors` that are equivalent in every unit that has them.
pub fn equivalent_among(
    campaign: &Campaign,
    build: &ProgramBuild,
    mut survivors: BTreeMap<usize, &SampledMutant>,
) -> Result<BTreeSet<usize>> {
    let scratch = campaign.scratch(None)?;
    let units = BTreeSet::<UnitHash>::from_iter(
        survivors.values().flat_map(|sampled| sampled.copies.keys()).copied(),
    );
    for unit in units {
        let mut mutants_by_function = BTreeMap::<&FunctionPlace, Vec<(usize, &Mutant)>>::new();
        for (number, sampled) in &survivors {
            if let Some(mutant) = sampled.copies.get(&unit) {
                mutants_by_function.entry(&sampled.function).or_default().push((*number, mutant));
            }
        }
        if mutants_by_function.is_empty() {
            continue;
        }
        let unit = build.unit(unit)?;
        let differing = on_large_stack(|| {
            let parsed = unit.compilation().parse()?;
            let of_function = |(function, mutants): (&&FunctionPlace, &Vec<_>)| {
                differing_mutants(unit, &parsed, function, mutants, tempfile::tempdir_in(&scratch)?.path())
            };
            mutants_by_function.par_iter().map(of_function).collect::<Result<Vec<_>>>()
        })?;
        for number in differing.into_iter().flatten() {
            survivors.remove(&number);
        }
    }
    Ok(survivors.into_keys().collect())
}

/// The numbers of those mutants of one function whose object code is not the original's.
fn differing_mutants(
    unit: UnitBuild,
    parsed: &Parsed,
    function: &FunctionPlace,
    mutants: &[(usize, &Mutant)],
    scratch: &Path,
) -> Result<Vec<usize>> {
    // Each mutant is compared with the same original, which is compiled only once.
    let objects = RefCell::new(HashMap::<u128, Option<Vec<u8>>>::new());
    let compile = |text: &[u8]| {
        if let Some(object) = objects.borrow().get(&xxh3_128(text)) {
            return Ok(object.clone());
        }
        let path = scratch.join("mutant.o");
        let has_compiled = unit.compile_text(text, &["-O2"], &path)?.status.success();
        check_not_interrupted()?;
        let object = has_compiled.then(|| std::fs::read(&path)).transpose()?;
        objects.borrow_mut().insert(xxh3_128(text), object.clone());
        Ok(object)
    };
    let definition =
        parsed.functions.iter().find(|other| FunctionPlace::of_definition(parsed, other) == *function);
    let mut differing = Vec::new();
    for (number, mutant) in mutants {
        if !definition.map_or(Ok(false), |definition| is_equivalent(parsed, definition, mutant, &compile))? {
            differing.push(*number);
        }
    }
    Ok(differing)
}
