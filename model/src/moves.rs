//! Makes units that were compiled in another checkout the same as those of this one.
//!
//! Paths are in a unit as they are, and hashed into fingerprints and into the keys of C++ functions. The
//! former are rewritten. The latter are taken from a twin: a function that is equal in all else.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Function, Unit, UnitHash};

/// What was in one folder is now in another. Both are absolute, and neither is the root.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Move {
    pub from: String,
    pub to: String,
}

/// They apply one after another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moves(pub Vec<Move>);

impl Moves {
    pub fn path(&self, path: &Path) -> PathBuf {
        self.0.iter().fold(path.into(), |path: PathBuf, own| match path.strip_prefix(&own.from) {
            Ok(rest) => Path::new(&own.to).components().chain(rest.components()).collect(),
            Err(_) => path,
        })
    }

    pub fn name(&self, path: &str) -> String {
        self.path(path.as_ref()).to_string_lossy().into()
    }

    /// Moves each path in `text` that follows a space, a bracket, a quote or the scope of a global's key.
    pub fn text(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, own| {
            let (from, mut moved, mut done) = (format!("{}/", own.from), String::new(), 0);
            for (at, _) in
                text.match_indices(&from).filter(|(at, _)| text[..*at].ends_with([' ', '(', '"', '@', ':']))
            {
                moved.extend([&text[done..at], &own.to]);
                done = at + own.from.len();
            }
            moved + &text[done..]
        })
    }

    pub fn unit(&self, unit: &Unit) -> Result<Unit> {
        let spelled = |path: &str| serde_json::to_string(path).map(|json| json[1..json.len() - 1].to_owned());
        let in_json = self.0.iter().map(|own| Ok(Move { from: spelled(&own.from)?, to: spelled(&own.to)? }));
        let json = Moves(in_json.collect::<Result<_>>()?).text(&serde_json::to_string(unit)?);
        // A folder may be the very one that has moved, which `text` leaves as it is.
        let moved = |folder: &Option<String>| folder.as_ref().map(|folder| self.name(folder));
        Ok(Unit {
            folder: moved(&unit.folder),
            object_tree: moved(&unit.object_tree),
            ..serde_json::from_str(&json)?
        })
    }
}

/// For each function, a hash that its twins share: the version of its file, and its graph.
fn likenesses(unit: &Unit) -> Vec<u64> {
    let mut taken = HashMap::<u64, u64>::new();
    let likeness = |function: &Function| {
        // Values are left out, since models of different formats hold more or fewer.
        let (escaped, memory) = Default::default();
        let mut plain =
            Function { fingerprint: 0, overload: None, slots: 0, escaped, memory, ..function.clone() };
        for node in plain.nodes.ids() {
            let node = &mut plain.nodes[node];
            (node.effects, node.test, node.returns) = Default::default();
        }
        for call in plain.calls.ids() {
            let call = &mut plain.calls[call];
            call.callee.truncate(call.callee.find('#').unwrap_or(call.callee.len()));
            (call.arguments, call.result, call.object, call.in_construct, call.moves_ints) =
                Default::default();
        }
        let version = unit.versions.get(&function.files[0]).copied().unwrap_or(0);
        let hash = xxh3_64_with_seed(&serde_json::to_vec(&plain).unwrap_or_default(), version);
        hash.wrapping_add(*taken.entry(hash).and_modify(|count| *count += 1).or_default())
    };
    unit.functions.iter().map(likeness).collect()
}

/// Gives each function of the `moved` units the fingerprint and key of its first twin. Units that were
/// compiled here come first, and stay as they are.
pub fn join_twins(units: &mut BTreeMap<UnitHash, Unit>, moved: &BTreeSet<UnitHash>) {
    if moved.is_empty() {
        return;
    }
    let mut all = Vec::from_iter(units.iter_mut().map(|(hash, unit)| (moved.contains(hash), unit)));
    all.sort_by_key(|(is_moved, _)| *is_moved);
    let (mut first, mut keys) = (HashMap::new(), HashMap::new());
    for (is_moved, unit) in &mut all {
        for (likeness, function) in likenesses(unit).into_iter().zip(&mut unit.functions) {
            let twin =
                first.entry(likeness).or_insert_with(|| (function.fingerprint, function.key().to_owned()));
            if *is_moved {
                function.fingerprint = twin.0;
                keys.extend(function.overload.clone().map(|own| (own, twin.1.clone())));
            }
        }
    }
    let key = |own: &String| keys.get(own).unwrap_or(own).clone();
    for (_, unit) in all.into_iter().filter(|(is_moved, _)| *is_moved) {
        for function in &mut unit.functions {
            function.overload = function.overload.as_ref().map(key);
            function
                .calls
                .ids()
                .for_each(|call| function.calls[call].callee = key(&function.calls[call].callee));
        }
        unit.exposed = unit.exposed.iter().map(key).collect();
        unit.candidates.values_mut().flatten().for_each(|own| *own = key(own));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folders_at_the_start_of_a_path_move() {
        let moves = Moves(vec![Move { from: "/src".into(), to: "/a \"b\"".into() }]);
        assert_eq!(
            ["/src/x.c", "/src", "/src2/x.c"].map(|path| moves.name(path)),
            ["/a \"b\"/x.c", "/a \"b\"", "/src2/x.c"]
        );
        let unit =
            Unit { source: "/src/src/x.c".into(), exposed: ["n@/src/x.c".into()].into(), ..Unit::default() };
        let moved = moves.unit(&unit).unwrap();
        assert_eq!((&*moved.source, moved.exposed), ("/a \"b\"/src/x.c", ["n@/a \"b\"/x.c".into()].into()));
    }
}
