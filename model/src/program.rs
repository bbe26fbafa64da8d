//! Units linked into programs, with each function held once however many units compiled it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::{
    CallId, Expr, FileId, Function, FunctionId, Id, MpiConstants, Place, Skipped, Table, Unit, UnitHash,
};

/// The code of one job: what can call, and exchange messages with, what.
#[derive(Debug, Default)]
pub struct Image {
    pub units: BTreeSet<UnitHash>,
    pub functions: BTreeSet<FunctionId>,
    /// Functions and globals that may be reached by pointer or from unmeasured code.
    pub exposed: HashSet<String>,
    /// See [`Unit::pointed_to`].
    pub pointed_to: HashSet<String>,
    /// The initial value of each global that nothing out of sight can change, by key.
    pub globals: BTreeMap<String, Expr>,
    pub mpi: Option<MpiConstants>,
    /// It was built from an earlier version of a function, which is left out.
    pub is_partial: bool,
    /// Without a measured `main` it is a library, whose exported names any code may use.
    pub has_main: bool,
    /// It has run in a job in which some ranks ran other code.
    pub is_mixed: bool,
    /// See [`Unit::loads_code`].
    pub loads_code: bool,
    targets: HashMap<(FunctionId, CallId), Vec<FunctionId>>,
}

impl Image {
    pub fn exposes(&self, function: &Function) -> bool {
        self.exposed.contains(function.short_name()) || self.exposed.contains(function.key())
    }

    /// The measured functions that a direct call may enter. A function in a header may have several.
    pub fn targets(&self, caller: FunctionId, call: CallId) -> &[FunctionId] {
        self.targets.get(&(caller, call)).map_or(&[], Vec::as_slice)
    }
}

/// Everything that a report is about: one image, or all of those in a store.
#[derive(Debug, Default)]
pub struct Program {
    pub functions: Table<FunctionId, Function>,
    pub files: Table<FileId, String>,
    pub images: Vec<Image>,
    pub skipped: BTreeSet<Skipped>,
    /// The files that have changed since any of it was compiled.
    pub edited: BTreeSet<String>,
    /// See [`Unit::layouts`].
    pub layouts: BTreeMap<String, u64>,
    file_ids: Table<FunctionId, Vec<FileId>>,
    by_fingerprint: HashMap<u64, FunctionId>,
}

impl Program {
    /// Links each list of units into an image. The newest come first.
    pub fn link(images: &[Vec<(UnitHash, &Unit)>]) -> Program {
        Program::link_for(images, &BTreeMap::new())
    }

    /// Units may have been compiled from different versions of a file. Only one counts: that in `sources`
    /// if a unit has it, and otherwise the first. A function of another counts if it has not changed.
    pub fn link_for(images: &[Vec<(UnitHash, &Unit)>], sources: &BTreeMap<String, u64>) -> Program {
        let units = || images.iter().flatten().map(|(_, unit)| *unit);
        let mut versions = HashMap::<&str, u64>::new();
        for (file, version) in units().flat_map(|unit| &unit.versions) {
            let chosen = versions.entry(file).or_insert(*version);
            *chosen = if sources.get(file) == Some(version) { *version } else { *chosen };
        }
        let counts =
            |unit: &Unit, file: &str| unit.versions.get(file).is_none_or(|own| *own == versions[file]);
        let mut seen = HashSet::new();
        let current =
            units().flat_map(|unit| unit.functions.iter().filter(move |f| counts(unit, &f.files[0])));
        let mut functions = Vec::from_iter(current.filter(|f| seen.insert(f.fingerprint)));
        functions.sort_by_key(|f| (&f.files[0], f.line, &f.name, f.fingerprint));

        let files = Vec::from_iter(functions.iter().flat_map(|f| &f.files).cloned().collect::<BTreeSet<_>>());
        let file_id = |path: &String| FileId::at(files.partition_point(|known| known < path));
        let mut program = Program {
            file_ids: functions.iter().map(|f| f.files.iter().map(file_id).collect()).collect(),
            by_fingerprint: functions
                .iter()
                .enumerate()
                .map(|(i, f)| (f.fingerprint, FunctionId::at(i)))
                .collect(),
            functions: functions.into_iter().cloned().collect(),
            files: files.into(),
            skipped: units()
                .flat_map(|unit| unit.skipped.iter().filter(move |s| counts(unit, &s.file)))
                .cloned()
                .collect(),
            edited: versions
                .iter()
                .filter(|(file, own)| sources.get(**file).is_some_and(|now| now != *own))
                .map(|(file, _)| file.to_string())
                .collect(),
            layouts: units()
                .flat_map(|unit| unit.layouts.iter().filter(move |(file, _)| counts(unit, file)))
                .map(|(file, layout)| (file.clone(), *layout))
                .collect(),
            images: Vec::new(),
        };
        program.images = images.iter().map(|units| program.image(units)).collect();
        program
    }

    /// The program of one executable.
    pub fn of(units: &[(UnitHash, Unit)]) -> Program {
        Program::link(&[units.iter().map(|(hash, unit)| (*hash, unit)).collect()])
    }

    /// Notes that these units ran in a job whose ranks did not all run one executable.
    pub fn mark_mixed(&mut self, units: &BTreeSet<UnitHash>) {
        for image in self.images.iter_mut().filter(|image| image.units.is_superset(units)) {
            image.is_mixed = true;
        }
    }

    /// The id of a function with this very code, if the program still has it.
    pub fn id_of(&self, function: &Function) -> Option<FunctionId> {
        self.with_fingerprint(function.fingerprint)
    }

    pub fn with_fingerprint(&self, fingerprint: u64) -> Option<FunctionId> {
        self.by_fingerprint.get(&fingerprint).copied()
    }

    pub fn file_of(&self, function: FunctionId, place: Place) -> FileId {
        self.file_ids[function][place.file as usize]
    }

    fn image(&self, units: &[(UnitHash, &Unit)]) -> Image {
        let known = |unit: &'_ Unit| {
            Vec::from_iter(unit.functions.iter().enumerate().filter_map(|(i, f)| Some((i, self.id_of(f)?))))
        };
        let mut image = Image::default();
        let mut external: HashMap<&str, BTreeSet<FunctionId>> = HashMap::new();
        for (hash, unit) in units {
            image.units.insert(*hash);
            image.exposed.extend(unit.exposed.iter().cloned());
            image.pointed_to.extend(unit.pointed_to.iter().cloned());
            image.has_main |= unit.functions.iter().any(Function::is_main);
            image.loads_code |= unit.loads_code;
            image.mpi = image.mpi.or(unit.mpi);
            image.is_partial |= known(unit).len() < unit.functions.len();
            for (function, id) in known(unit).into_iter().map(|(index, id)| (&unit.functions[index], id)) {
                image.functions.insert(id);
                external.entry(function.key()).or_default().extend(function.external.then_some(id));
            }
        }

        let mut definitions: HashMap<&str, usize> = HashMap::new();
        for (_, unit) in units {
            let functions =
                Vec::from_iter(known(unit).into_iter().map(|(index, id)| (&unit.functions[index], id)));
            let own: HashMap<&str, FunctionId> =
                functions.iter().filter(|(f, _)| !f.external).map(|(f, id)| (f.key(), *id)).collect();
            for (function, id) in functions {
                for (call, made) in function.calls.entries() {
                    let targets = image.targets.entry((id, call)).or_default();
                    for key in unit.resolve(&made.callee) {
                        match own.get(&**key) {
                            Some(target) => targets.push(*target),
                            None => targets.extend(external.get(&**key).into_iter().flatten()),
                        }
                    }
                    targets.sort_unstable();
                    targets.dedup();
                }
            }
            for global in unit.globals.iter().filter(|global| !image.exposed.contains(&global.name)) {
                *definitions.entry(&global.key).or_default() += 1;
                image.globals.insert(global.key.clone(), global.initial.clone());
            }
        }
        // A static in a header has one key, but is a separate object in each unit.
        image.globals.retain(|key, _| definitions[key.as_str()] == 1);
        // The user of a library may set its exported variables. Only the key of a `static` holds a path.
        image.globals.retain(|key, _| image.has_main || key.contains('/'));
        image
    }
}
