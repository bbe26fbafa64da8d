//! Builds one variant that has all mutants of a sample. Only the units with a mutant are compiled again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use vali_exec::Campaign;
use vali_front::compiler::failure_line;
use vali_instrument::variants::{ProgramBuild, UnitBuild};
use vali_model::UnitHash;
use vali_mutate::{Mutant, schemata};

use super::sample::{Sample, SampledMutant};
use super::variant::{Optimisation, Variant, VariantFolder, check_not_interrupted};

/// A variant with mutants. It behaves as the original unless `VALI_MUTANT` has the number of one.
pub struct MutatedProgram {
    pub variant: Variant,
    /// The numbers of the mutants that don't compile.
    pub stillborn: BTreeSet<usize>,
}

pub struct MutantBuilder<'a> {
    pub campaign: &'a Campaign,
    pub build: &'a ProgramBuild,
    pub sample: &'a Sample,
    /// It is called before a unit is compiled, with its source. The build fails unless it gives `true`.
    pub may_compile: &'a (dyn Fn(&Path) -> bool + Sync),
}

impl MutantBuilder<'_> {
    /// Builds without optimisation, and again with the original's if that fails or is not accepted. `try_out`
    /// runs cases on the program without a mutant, and gives what it has learnt and whether it accepts the build.
    pub fn build<T>(
        &self,
        mut try_out: impl FnMut(&MutatedProgram) -> Result<(T, bool)>,
    ) -> Result<(MutatedProgram, T)> {
        match self.build_with(Optimisation::Off) {
            Ok(program) => match try_out(&program)? {
                (learnt, true) => return Ok((program, learnt)),
                (_, false) => tracing::debug!("a case fails on the variant without optimisation"),
            },
            Err(error) => tracing::debug!("the variant does not build without optimisation: {error:#}"),
        }
        check_not_interrupted()?;
        let program = self.build_with(Optimisation::Original)?;
        let (learnt, _) = try_out(&program)?;
        Ok((program, learnt))
    }

    fn build_with(&self, optimisation: Optimisation) -> Result<MutatedProgram> {
        let mut mutants_by_unit = BTreeMap::<UnitHash, BTreeMap<usize, &Mutant>>::new();
        for (number, sampled) in (1..).zip(&self.sample.mutants) {
            for (unit, mutant) in &sampled.copies {
                mutants_by_unit.entry(*unit).or_default().insert(number, mutant);
            }
        }
        let name = |sampled: &SampledMutant| (sampled.function.clone(), sampled.mutant().id.clone());
        let names = Vec::from_iter(self.sample.mutants.iter().map(name));
        let mut folder = VariantFolder::new(self.campaign, ("mutants", names, optimisation))?;
        let compile = |(unit, mutants): (&UnitHash, &BTreeMap<usize, &Mutant>)| {
            self.compile(self.build.unit(*unit)?, mutants, optimisation, &folder.object_of(*unit))
        };
        let stillborn_by_unit = mutants_by_unit.par_iter().map(compile).collect::<Result<Vec<_>>>()?;
        folder.replacements = mutants_by_unit.keys().map(|unit| (*unit, folder.object_of(*unit))).collect();

        // Only a unit that calls MPI is sure to find `mpi.h`.
        let needing_mpi = mutants_by_unit
            .iter()
            .find(|(_, mutants)| mutants.values().any(|mutant| mutant.needs_mpi_support()));
        let (unit, _) = needing_mpi.or(mutants_by_unit.first_key_value()).context("there are no mutants")?;
        let options = Vec::from_iter(needing_mpi.map(|_| schemata::MPI_OPTION));
        self.build.unit(*unit)?.compile_support(schemata::SUPPORT, &options, &folder.support_object())?;
        let stillborn = stillborn_by_unit.into_iter().flatten().collect();
        Ok(MutatedProgram { variant: folder.link(self.build)?, stillborn })
    }

    /// Compiles a unit with its mutants, and again without those that the compiler rejects. It gives their numbers.
    fn compile(
        &self,
        unit: UnitBuild,
        mutants: &BTreeMap<usize, &Mutant>,
        optimisation: Optimisation,
        object: &Path,
    ) -> Result<BTreeSet<usize>> {
        let compilation = unit.compilation();
        let file = vali_front::canonical(&compilation.file);
        let source = compilation.preprocess()?;
        let mut stillborn = BTreeSet::new();
        loop {
            ensure!((self.may_compile)(&file), "there is no time to compile {}", file.display());
            let text = schemata::insert_numbered(&source, mutants, &mut stillborn);
            let output = unit.compile_text(&text, optimisation.options(), object)?;
            check_not_interrupted()?;
            if output.status.success() {
                return Ok(stillborn);
            }
            let known = stillborn.len();
            stillborn.extend(schemata::rejected(&String::from_utf8_lossy(&output.stderr)));
            if stillborn.len() > known {
                continue;
            }
            if known >= mutants.len() || optimisation == Optimisation::Off {
                bail!("{} does not compile again: {}", file.display(), failure_line(&output));
            }
            tracing::debug!("no mutant of {} is kept: {}", file.display(), failure_line(&output));
            stillborn.extend(mutants.keys());
        }
    }
}
