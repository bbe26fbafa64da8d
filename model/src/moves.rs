//! Makes units that were compiled in another checkout the same as those of this one, for `vali merge`.
//!
//! A unit holds paths in two ways. Paths that are spelled out are rewritten. Paths that are hashed, into
//! fingerprints and into the keys of C++ functions, can't be. So a moved function takes its fingerprint and
//! key from its *twin*: a function with the same file contents and the same graph.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Function, Memory, Unit, UnitHash};

/// What was in one folder is now in another. Both are absolute, and neither is the root.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Move {
    pub from: String,
    pub to: String,
}

/// A list of moves, which apply one after another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moves(pub Vec<Move>);

impl Moves {
    /// Where `path` is now.
    pub fn path(&self, path: &Path) -> PathBuf {
        let mut path = path.to_path_buf();
        for Move { from, to } in &self.0 {
            if let Ok(rest) = path.strip_prefix(from) {
                path = Path::new(to).components().chain(rest.components()).collect();
            }
        }
        path
    }

    /// As [`Moves::path`], for a path that is held as a string.
    pub fn name(&self, path: &str) -> String {
        self.path(path.as_ref()).to_string_lossy().into()
    }

    /// Moves each path in `text` that follows a space, `(`, `"`, or the `@` or `:` in a global's key.
    pub fn text(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, step| step.apply_to_text(&text))
    }

    /// The unit with every path in it moved. Rewriting its JSON reaches them all, wherever they are.
    pub fn unit(&self, unit: &Unit) -> Result<Unit> {
        let escaped = |path: &str| serde_json::to_string(path).map(|json| json[1..json.len() - 1].to_owned());
        let in_json =
            self.0.iter().map(|step| Ok(Move { from: escaped(&step.from)?, to: escaped(&step.to)? }));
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

impl Move {
    fn apply_to_text(&self, text: &str) -> String {
        let mut moved = String::new();
        let mut done = 0;
        for (at, _) in text.match_indices(&format!("{}/", self.from)) {
            if text[..at].ends_with([' ', '(', '"', '@', ':']) {
                moved.extend([&text[done..at], &self.to]);
                done = at + self.from.len();
            }
        }
        moved + &text[done..]
    }
}

/// The function's graph alone: without its values, and without the hashes that depend on paths.
fn bare_graph(function: &Function) -> Function {
    let mut bare = Function {
        fingerprint: 0,
        overload: None,
        slots: 0,
        escaped: Vec::new(),
        memory: Memory::default(),
        ..function.clone()
    };
    for id in bare.nodes.ids() {
        let node = &mut bare.nodes[id];
        node.effects.clear();
        node.test = None;
        node.returns = None;
    }
    for id in bare.calls.ids() {
        let call = &mut bare.calls[id];
        // In a key, the hash follows the `#`.
        call.callee.truncate(call.callee.find('#').unwrap_or(call.callee.len()));
        call.arguments.clear();
        call.result = None;
        call.object = None;
        call.in_construct = false;
        call.moves_ints = false;
    }
    bare
}

/// For each function, a hash that its twins share: of the version of its file, and of its graph.
fn twin_hashes(unit: &Unit) -> Vec<u64> {
    // Functions of one unit that look alike are told apart by their order.
    let mut repeats = HashMap::<u64, u64>::new();
    let mut hashes = Vec::new();
    for function in &unit.functions {
        let version = unit.versions.get(&function.files[0]).copied().unwrap_or(0);
        let hash = xxh3_64_with_seed(&serde_json::to_vec(&bare_graph(function)).unwrap_or_default(), version);
        let earlier = *repeats.entry(hash).and_modify(|count| *count += 1).or_default();
        hashes.push(hash.wrapping_add(earlier));
    }
    hashes
}

/// Gives each function of the `moved` units the fingerprint and key of its first twin. A twin in a unit that
/// was compiled here is preferred, and such units stay as they are.
pub fn join_twins(units: &mut BTreeMap<UnitHash, Unit>, moved: &BTreeSet<UnitHash>) {
    if moved.is_empty() {
        return;
    }
    let mut ordered: Vec<_> = units.iter_mut().map(|(hash, unit)| (moved.contains(hash), unit)).collect();
    ordered.sort_by_key(|(is_moved, _)| *is_moved);
    let mut first_twins = HashMap::new();
    let mut new_keys = HashMap::new();
    for (is_moved, unit) in &mut ordered {
        for (hash, function) in twin_hashes(unit).into_iter().zip(&mut unit.functions) {
            let (fingerprint, key) =
                first_twins.entry(hash).or_insert_with(|| (function.fingerprint, function.key().to_owned()));
            if *is_moved {
                function.fingerprint = *fingerprint;
                if let Some(overload) = &function.overload {
                    new_keys.insert(overload.clone(), key.clone());
                }
            }
        }
    }
    for (_, unit) in ordered.into_iter().filter(|(is_moved, _)| *is_moved) {
        replace_keys(unit, &new_keys);
    }
}

fn replace_keys(unit: &mut Unit, new_keys: &HashMap<String, String>) {
    let replaced = |key: &String| new_keys.get(key).unwrap_or(key).clone();
    for function in &mut unit.functions {
        function.overload = function.overload.as_ref().map(replaced);
        for call in function.calls.ids() {
            function.calls[call].callee = replaced(&function.calls[call].callee);
        }
    }
    unit.exposed = unit.exposed.iter().map(replaced).collect();
    for candidate in unit.candidates.values_mut().flatten() {
        *candidate = replaced(candidate);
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
