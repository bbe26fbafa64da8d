//! Which build of each program and library a report is about.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use vali_eval::Run;
use vali_model::{Unit, UnitHash, blob};

use crate::binaries;

type Units = BTreeSet<UnitHash>;

/// The units that programs and libraries hold now, for those that are still where they ran.
#[derive(Default)]
pub struct Builds(HashMap<PathBuf, Units>);

impl Builds {
    /// Adds to `units` those that have not run yet.
    pub fn on_disk(runs: &[Run], units: &mut BTreeMap<UnitHash, Unit>) -> Builds {
        let traced = runs.iter().flat_map(Run::traces).flat_map(|trace| &trace.units);
        let read = |path: &PathBuf| {
            let (_, section) = binaries::models(path).ok()??;
            let blobs = blob::split(&section).ok().filter(|blobs| !blobs.is_empty())?;
            let new = blobs.iter().filter(|(hash, _)| !units.contains_key(hash));
            let new = new
                .map(|(hash, payload)| Some((*hash, blob::unpack(payload).ok()?)))
                .collect::<Option<Vec<_>>>()?;
            Some(((path.clone(), blobs.iter().map(|(hash, _)| *hash).collect()), new))
        };
        let modules = BTreeSet::from_iter(traced.filter_map(|unit| unit.module.as_ref()));
        let (builds, new): (_, Vec<_>) = modules.into_par_iter().filter_map(read).unzip();
        units.extend(new.into_iter().flatten());
        Builds(builds)
    }

    /// For each set of programs that ran as a job, its units and those of every library that it has loaded.
    /// The one that ran last comes first.
    pub fn images(&self, runs: &[Run]) -> Vec<Units> {
        let mut latest = HashMap::<&Path, Units>::new();
        let (mut programs, mut images) = (HashMap::new(), Vec::<BTreeSet<&Path>>::new());
        for job in runs.iter().rev().flat_map(|run| &run.jobs) {
            let mut modules = HashMap::<&Path, Units>::new();
            for (trace, unit) in
                job.traces.iter().flat_map(|trace| trace.units.iter().map(move |unit| (trace, unit)))
            {
                modules
                    .entry(unit.module.as_ref().unwrap_or(&trace.executable))
                    .or_default()
                    .insert(unit.hash);
            }
            let executables = BTreeSet::from_iter(job.traces.iter().map(|trace| &trace.executable));
            let image = *programs.entry(executables).or_insert_with(|| {
                images.push(BTreeSet::new());
                images.len() - 1
            });
            images[image].extend(modules.keys());
            modules.into_iter().for_each(|(path, units)| _ = latest.entry(path).or_insert(units));
        }
        let units = |path: &Path| self.0.get(path).unwrap_or(&latest[path]).clone();
        let mut seen = BTreeSet::new();
        let all = images.into_iter().map(|modules| Units::from_iter(modules.into_iter().flat_map(units)));
        all.filter(|image| seen.insert(image.clone())).collect()
    }
}
