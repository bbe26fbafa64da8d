//! Lists the mutants of a program's measured functions, and draws a seeded sample of those that are reached.
//!
//! A function in a header has a copy in each unit that includes it, and the linker may use any of them. So its
//! mutant goes into all of those units, or is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use vali_front::{Definition, Parsed, on_large_stack};
use vali_instrument::variants::{ProgramBuild, UnitBuild};
use vali_model::{Function, Unit, UnitHash};
use vali_mutate::{Mutant, mutants};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::variant::check_not_interrupted;

/// Names a function in whichever unit defines it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionPlace {
    file: String,
    line: u32,
    name: String,
}

impl FunctionPlace {
    fn of_model(function: &Function) -> FunctionPlace {
        FunctionPlace { file: function.files[0].clone(), line: function.line, name: function.name.clone() }
    }

    pub fn of_definition(parsed: &Parsed, definition: &Definition) -> FunctionPlace {
        let (file, line) = parsed.source.place(definition.offset);
        FunctionPlace { file: file.into(), line, name: definition.name.clone() }
    }
}

/// Names a mutant in whichever unit has it. Keys sort in the order in which mutants are drawn.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct MutantKey {
    draw: u64,
    function: FunctionPlace,
    description: String,
}

impl MutantKey {
    fn new(function: &FunctionPlace, mutant: &Mutant, seed: u64) -> MutantKey {
        // The folder is left out, so that every checkout draws the same sample.
        let file_name = Path::new(&function.file).file_name().unwrap_or_default();
        let name = format!("{} {} {}", file_name.display(), function.line, mutant.id);
        let draw = xxh3_64_with_seed(name.as_bytes(), seed);
        MutantKey { draw, function: function.clone(), description: mutant.description.clone() }
    }
}

/// A mutant of the sample.
pub struct SampledMutant {
    pub function: FunctionPlace,
    /// The mutant as each unit that defines its function has it. There is at least one.
    pub copies: BTreeMap<UnitHash, Mutant>,
}

impl SampledMutant {
    pub fn mutant(&self) -> &Mutant {
        self.copies.values().next().expect("a mutant enters the sample with a copy")
    }
}

/// A source file whose functions are not mutated.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnmutatedFile {
    pub file: String,
    pub reason: String,
}

pub struct Sample {
    /// In the order of the source. A mutant's *number* is its position here, counted from 1.
    pub mutants: Vec<SampledMutant>,
    /// How many mutants the sample is drawn from.
    pub reached: usize,
    pub not_reached: usize,
    pub unmutated: BTreeSet<UnmutatedFile>,
}

/// Which mutants are drawn.
pub struct Sampler<'a> {
    pub wants_function: &'a (dyn Fn(&Function) -> bool + Sync),
    pub wants_mutant: &'a (dyn Fn(&Mutant) -> bool + Sync),
    pub is_reached: &'a (dyn Fn(&Mutant) -> bool + Sync),
    pub max_mutants: usize,
    pub seed: u64,
    /// It is called before a unit is read, with its source. The unit is left out unless it gives `true`.
    pub may_read: &'a (dyn Fn(&str) -> bool + Sync),
}

/// The mutants of the units that have been read so far.
#[derive(Default)]
struct Listing {
    /// The first mutants in the order of drawing. Only these keep their text, which is a whole function each.
    drawn: BTreeMap<MutantKey, BTreeMap<UnitHash, Mutant>>,
    /// Every mutant, with whether it is reached.
    all: BTreeMap<MutantKey, bool>,
    /// The functions of the units that are left out.
    left_out: BTreeSet<FunctionPlace>,
    unmutated: BTreeSet<UnmutatedFile>,
}

impl Listing {
    fn leave_out(&mut self, unit: &Unit, reason: String) {
        tracing::debug!("{} is not mutated: {reason}", unit.source);
        self.left_out.extend(unit.functions.iter().map(FunctionPlace::of_model));
        self.unmutated.insert(UnmutatedFile { file: unit.source.clone(), reason });
    }

    fn into_sample(mut self) -> Sample {
        self.all.retain(|key, _| !self.left_out.contains(&key.function));
        self.drawn.retain(|key, _| !self.left_out.contains(&key.function));
        let reached = self.all.values().filter(|is_reached| **is_reached).count();
        let sampled = |(key, copies): (MutantKey, _)| SampledMutant { function: key.function, copies };
        let mut mutants = Vec::from_iter(self.drawn.into_iter().map(sampled));
        mutants.sort_by_cached_key(|sampled| (sampled.mutant().file.clone(), sampled.mutant().line));
        Sample { mutants, reached, not_reached: self.all.len() - reached, unmutated: self.unmutated }
    }
}

impl Sampler<'_> {
    /// Parses the units that have a wanted function, side by side, and starts them in the order of `units`.
    pub fn draw<'u>(
        &self,
        build: &ProgramBuild,
        units: impl IntoIterator<Item = &'u (UnitHash, Unit)>,
    ) -> Result<Sample> {
        let mut listing = Listing::default();
        let mut readable = Vec::new();
        for (hash, unit) in
            units.into_iter().filter(|(_, unit)| unit.functions.iter().any(self.wants_function))
        {
            match build.unit(*hash) {
                Ok(unit_build) => readable.push((*hash, unit, unit_build)),
                Err(error) => listing.leave_out(unit, format!("{error:#}")),
            }
        }
        let left_out = listing.left_out.clone();
        let listing = Mutex::new(listing);
        readable.into_iter().par_bridge().try_for_each(|(hash, unit, unit_build)| {
            let listed = (self.may_read)(&unit.source).then(|| self.list(unit, unit_build, &left_out));
            check_not_interrupted()?;
            let mut listing = listing.lock().unwrap_or_else(PoisonError::into_inner);
            match listed {
                Some(Ok(mutants)) => self.add(&mut listing, hash, mutants),
                Some(Err(error)) => listing.leave_out(unit, format!("{error:#}")),
                None => listing.leave_out(unit, "there is no time to read it".into()),
            }
            anyhow::Ok(())
        })?;
        Ok(listing.into_inner().unwrap_or_else(PoisonError::into_inner).into_sample())
    }

    /// The mutants of the unit's wanted functions, other than those that are `left_out`.
    fn list(
        &self,
        unit: &Unit,
        unit_build: UnitBuild,
        left_out: &BTreeSet<FunctionPlace>,
    ) -> Result<Vec<(MutantKey, Mutant)>> {
        let wanted = unit.functions.iter().filter(|function| (self.wants_function)(function));
        let wanted = BTreeSet::from_iter(wanted.map(FunctionPlace::of_model));
        on_large_stack(|| {
            let parsed = unit_build.compilation().parse()?;
            let mut listed = Vec::new();
            for definition in &parsed.functions {
                let function = FunctionPlace::of_definition(&parsed, definition);
                if wanted.contains(&function) && !left_out.contains(&function) {
                    let keyed = |mutant| (MutantKey::new(&function, &mutant, self.seed), mutant);
                    listed.extend(mutants(&parsed, definition).into_iter().map(keyed));
                }
            }
            listed.retain(|(_, mutant)| (self.wants_mutant)(mutant));
            Ok(listed)
        })
    }

    /// The result does not depend on the order in which the units are added.
    fn add(&self, listing: &mut Listing, unit: UnitHash, mutants: Vec<(MutantKey, Mutant)>) {
        for (key, mutant) in mutants {
            let is_reached = (self.is_reached)(&mutant);
            listing.all.insert(key.clone(), is_reached);
            if is_reached {
                listing.drawn.entry(key).or_default().insert(unit, mutant);
            }
            if listing.drawn.len() > self.max_mutants {
                listing.drawn.pop_last();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use vali_front::Compilation;

    use super::*;

    /// Each of the six lines has one mutant. Those on even lines count as reached.
    fn sample_of_units(units: &[u64], max_mutants: usize, seed: u64) -> Sample {
        let folder = tempfile::tempdir().unwrap();
        let text = format!("void f(int x) {{ x += x;\n{}}}\n", "x += x;\n".repeat(5));
        std::fs::write(folder.path().join("f.c"), text).unwrap();
        let sampler = Sampler {
            wants_function: &|_| true,
            wants_mutant: &|_| true,
            is_reached: &|mutant| mutant.line % 2 == 0,
            max_mutants,
            seed,
            may_read: &|_| true,
        };
        on_large_stack(|| {
            let parsed = Compilation::new("f.c".as_ref(), false, &[], folder.path()).parse()?;
            let function = FunctionPlace::of_definition(&parsed, &parsed.functions[0]);
            let mut listing = Listing::default();
            for unit in units {
                let keyed = |mutant| (MutantKey::new(&function, &mutant, seed), mutant);
                let listed = mutants(&parsed, &parsed.functions[0]).into_iter().map(keyed).collect();
                sampler.add(&mut listing, UnitHash(*unit), listed);
            }
            Ok(listing.into_sample())
        })
        .unwrap()
    }

    fn lines(sample: &Sample) -> Vec<u32> {
        sample.mutants.iter().map(|sampled| sampled.mutant().line).collect()
    }

    #[test]
    fn a_mutant_that_two_units_have_counts_once_and_goes_into_both() {
        let sample = sample_of_units(&[1, 2], 100, 0);
        assert_eq!((lines(&sample), sample.reached, sample.not_reached), (vec![2, 4, 6], 3, 3));
        assert!(sample.mutants.iter().all(|sampled| sampled.copies.len() == 2));
    }

    #[test]
    fn a_seed_draws_the_same_sample_in_any_folder_and_order() {
        let [first, second] = [[1, 2], [2, 1]].map(|units| sample_of_units(&units, 2, 7));
        assert_eq!((first.mutants.len(), first.reached), (2, 3));
        assert_eq!(lines(&first), lines(&second));
        assert!(first.mutants.iter().all(|sampled| sampled.copies.len() == 2));
    }
}
