//! Decides which build of each program and library a report is about: the one that is on disk now or, if the
//! file has gone, the one that ran last. A *module* is a program or a shared library.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::programs::binaries::Binary;
use crate::system::files::log_failure;
use rayon::prelude::*;
use vali_eval::Run;
use vali_model::{Unit, UnitHash, blob};

type Units = BTreeSet<UnitHash>;

/// The units that each module holds now, for the modules that are still where they ran.
#[derive(Default)]
pub struct Builds(HashMap<PathBuf, Units>);

impl Builds {
    /// Reads the modules that `runs` have loaded, and adds to `units` those of their units that have not run
    /// yet.
    pub fn on_disk(runs: &[Run], units: &mut BTreeMap<UnitHash, Unit>) -> Builds {
        let traced = runs.iter().flat_map(Run::traces).flat_map(|trace| &trace.units);
        let read = |path: &PathBuf| {
            let binary = Binary::with_models(path)?;
            let packed = Some(binary.packed_units()).filter(|packed| !packed.is_empty())?;
            let new = packed.iter().filter(|(hash, _)| !units.contains_key(hash));
            let new: anyhow::Result<Vec<_>> =
                new.map(|(hash, payload)| Ok((*hash, blob::unpack(payload)?))).collect();
            let new = log_failure(new, format_args!("{} counts as it last ran", path.display()))?;
            let held: Units = packed.iter().map(|(hash, _)| *hash).collect();
            Some(((path.clone(), held), new))
        };
        let modules = BTreeSet::from_iter(traced.filter_map(|unit| unit.module.as_ref()));
        let (builds, new): (_, Vec<_>) = modules.into_par_iter().filter_map(read).unzip();
        units.extend(new.into_iter().flatten());
        Builds(builds)
    }

    /// The [images](crate::programs::linking) that have run: for each set of programs that ran as a job,
    /// their units and those of every library that they have loaded. The image that ran last comes first.
    pub fn images(&self, runs: &[Run]) -> Vec<Units> {
        let mut units_in_latest_run = HashMap::<&Path, Units>::new();
        let mut image_of_programs = HashMap::new();
        let mut images = Vec::<BTreeSet<&Path>>::new();
        for job in runs.iter().rev().flat_map(|run| &run.jobs) {
            let mut modules = HashMap::<&Path, Units>::new();
            for trace in &job.traces {
                for unit in &trace.units {
                    let module = unit.module.as_ref().unwrap_or(&trace.executable);
                    modules.entry(module).or_default().insert(unit.hash);
                }
            }
            let executables = BTreeSet::from_iter(job.traces.iter().map(|trace| &trace.executable));
            let image = *image_of_programs.entry(executables).or_insert_with(|| {
                images.push(BTreeSet::new());
                images.len() - 1
            });
            images[image].extend(modules.keys());
            for (path, units) in modules {
                units_in_latest_run.entry(path).or_insert(units);
            }
        }
        let units = |path: &Path| self.0.get(path).unwrap_or(&units_in_latest_run[path]).clone();
        let mut seen = BTreeSet::new();
        let all = images.into_iter().map(|modules| Units::from_iter(modules.into_iter().flat_map(units)));
        all.filter(|image| seen.insert(image.clone())).collect()
    }
}
