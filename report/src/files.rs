//! Lines, branches and functions by file, for the formats that know no other criteria and no ranks.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use vali_elem::{Element, criteria};
use vali_model::{EdgeId, FileId, Function, FunctionId, NodeId, Place};

use crate::{Counts, Scope};

#[derive(Default)]
pub(crate) struct File {
    pub path: String,
    /// As reports name it.
    pub name: String,
    pub lines: BTreeMap<u32, Line>,
    pub functions: Vec<Entry>,
}

#[derive(Default)]
pub(crate) struct Line {
    pub covered: bool,
    /// For each test on it, whether each outcome was taken.
    pub tests: BTreeMap<(FunctionId, NodeId), Vec<bool>>,
}

pub(crate) struct Entry {
    /// No other function of the file has it.
    pub name: String,
    pub line: u32,
    pub entered: bool,
    /// Those of the file's lines that are its own.
    pub lines: BTreeSet<u32>,
}

impl Line {
    pub fn branches(&self) -> Counts {
        self.tests.values().flatten().copied().collect()
    }
}

/// The counts of `lines` and of their branches.
pub(crate) fn totals<'a>(lines: impl Iterator<Item = &'a Line> + Clone) -> [Counts; 2] {
    let outcomes = lines.clone().flat_map(|line| line.tests.values().flatten().copied());
    [lines.map(|line| line.covered).collect(), outcomes.collect()]
}

/// In the order of their paths. What any rank has covered is covered, and what is waived is not there.
pub(crate) fn files(scope: &Scope) -> Vec<File> {
    let program = scope.names.program;
    let (mut files, mut outcomes) =
        (BTreeMap::<FileId, File>::new(), BTreeMap::<(FunctionId, EdgeId), bool>::new());
    for criterion in criteria::ALL.iter().filter(|criterion| ["lines", "branches"].contains(&criterion.name))
    {
        scope.rows(criterion, |row| match row.element {
            _ if !row.status(row.last).counts() => {}
            Element::Line { file, line, .. } => {
                files.entry(file).or_default().lines.entry(line).or_default().covered |=
                    !row.covered.is_empty()
            }
            Element::Edge { function, edge, .. } => {
                *outcomes.entry((function, edge)).or_default() |= !row.covered.is_empty()
            }
            _ => {}
        });
    }

    // These formats have branches only on lines with code, which a `case` label is not.
    for ((id, edge), taken) in outcomes {
        let function = &program.functions[id];
        let edge = &function.edges[edge];
        let has_code = |place: &Place| {
            files.get(&program.file_of(id, *place)).is_some_and(|file| file.lines.contains_key(&place.line))
        };
        let [from, to] = [edge.from, edge.to].map(|node| function.nodes[node].lines.iter().copied());
        let nearby = [edge.place].into_iter().chain(from.rev()).chain(to);
        let anywhere = function.nodes.iter().flat_map(|node| node.lines.iter().copied());
        let Some(place) = nearby.chain(anywhere).find(has_code) else { continue };
        let line = files.entry(program.file_of(id, place)).or_default().lines.entry(place.line).or_default();
        line.tests.entry((id, edge.from)).or_default().push(taken);
    }

    let entered = HashSet::<FunctionId>::from_iter(scope.evidence.coverage.elements().filter_map(
        |element| match element {
            Element::Node { function, node: Function::ENTRY, .. } => Some(*function),
            _ => None,
        },
    ));
    let mut taken = HashSet::new();
    for (id, function) in program.functions.entries() {
        let home = program.file_of(id, Place::default());
        let Some(file) = files.get_mut(&home) else { continue };
        let own = function.nodes.iter().flat_map(|node| &node.lines).filter(|place| place.file == 0);
        let lines =
            BTreeSet::from_iter(own.map(|place| place.line).filter(|line| file.lines.contains_key(line)));
        let numbered = (2..).map(|number| format!("{} ({number})", function.name));
        let name = [function.name.clone()]
            .into_iter()
            .chain(numbered)
            .find(|name| taken.insert((home, name.clone())));
        if let Some(name) = name.filter(|_| !lines.is_empty()) {
            file.functions.push(Entry { name, line: function.line, entered: entered.contains(&id), lines });
        }
    }
    let named = |(id, file): (FileId, File)| {
        let path = program.files[id].clone();
        File { name: scope.names.path(&path), path, ..file }
    };
    files.into_iter().map(named).collect()
}

impl File {
    /// Such as `3-7, 12`. Lines without code don't end a range.
    pub fn uncovered_ranges(&self) -> Vec<String> {
        let lines = Vec::from_iter(&self.lines);
        let stretches = lines.chunk_by(|a, b| a.1.covered == b.1.covered).filter(|own| !own[0].1.covered);
        stretches
            .map(|stretch| match stretch {
                [(first, _), .., (last, _)] => format!("{first}-{last}"),
                _ => stretch[0].0.to_string(),
            })
            .collect()
    }
}
