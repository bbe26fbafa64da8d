//! Works out where the checkout that a store was recorded in is now, from the contents of its files.
//!
//! A store from CI may name `/runner/work/src/a.c`. If `/home/me/app/src/a.c` has the same contents, that
//! file votes for the move from `/runner/work` to `/home/me/app`, and the moves with the most votes win.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use vali_model::{Move, Moves, Unit};

/// Source files, each with its [`Unit::version`], which is a hash of its contents.
pub(crate) type SourceVersions = BTreeSet<(String, u64)>;

/// The move that turns the path `old` into `new`. What both have in common at their ends is no part of it.
fn move_between(mut old: &Path, mut new: &Path) -> Option<Move> {
    let is_deep = |path: &Path| path.components().count() > 2;
    while old.file_name() == new.file_name() && is_deep(old) && is_deep(new) {
        (old, new) = (old.parent()?, new.parent()?);
    }
    Some(Move { from: old.to_str()?.into(), to: new.to_str()?.into() })
}

/// The move of a source file to a file below `folder` that has the same contents. As much of its path as
/// possible is kept.
fn move_below(folder: &Path, (file, version): &(String, u64)) -> Option<Move> {
    let file = Path::new(file);
    let tops = Vec::from_iter(file.ancestors().skip(1).filter(|top| top.parent().is_some()));
    let is_there = |top: &&Path| {
        let contents = file.strip_prefix(top).ok().and_then(|rest| fs::read(folder.join(rest)).ok());
        contents.is_some_and(|contents| Unit::version(&contents) == *version)
    };
    let top = tops.into_iter().rev().find(is_there)?;
    Some(Move { from: top.to_str()?.into(), to: folder.to_str()?.into() })
}

/// Where one file seems to have gone: below the working folder `here`, to a file that the store has `known`,
/// or below a folder above the working one. It is `None` if the file is nowhere.
fn guess_move(source: &(String, u64), here: &Path, known: &SourceVersions) -> Option<Move> {
    let file = Path::new(&source.0);
    let in_store = || {
        let same_files = known.iter().filter(|(path, version)| {
            *version == source.1 && Path::new(path).file_name() == file.file_name()
        });
        same_files
            .filter_map(|(path, _)| move_between(file, path.as_ref()))
            .min_by_key(|guess| (guess.from != guess.to, guess.from.len()))
    };
    let above = || {
        let folders = here.ancestors().skip(1).filter(|folder| folder.parent().is_some());
        folders.filter_map(|folder| move_below(folder, source)).find(|guess| guess.from != guess.to)
    };
    move_below(here, source).or_else(in_store).or_else(above)
}

/// The moves that most files agree on. Generated files in a build folder may need one of their own.
pub(crate) fn moves(sources: &SourceVersions, here: &Path, known: &SourceVersions) -> Moves {
    let mut undecided: Vec<_> =
        sources.iter().filter_map(|source| Some((&source.0, guess_move(source, here, known)?))).collect();
    let mut moves = Moves::default();
    // The present paths of the files whose move is decided. Moves apply one after another, so a later one
    // must not take these away again.
    let mut settled = Vec::<String>::new();
    loop {
        let mut votes = BTreeMap::<&Move, usize>::new();
        for (_, guess) in &undecided {
            *votes.entry(guess).or_default() += 1;
        }
        let Some((best, _)) =
            votes.into_iter().min_by_key(|(guess, votes)| (Reverse(*votes), guess.from.len()))
        else {
            return moves;
        };
        let best = best.clone();
        let is_inside = |file: &str| Path::new(file).starts_with(&best.from);
        if best.from != best.to && !settled.iter().any(|file| is_inside(file)) {
            moves.0.push(best.clone());
        }
        settled
            .extend(undecided.extract_if(.., |(file, _)| is_inside(file)).map(|(file, _)| moves.name(file)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_checkout_a_shard_is_aligned_with_those_before_it() {
        let sources = |top: &str, build: &str| {
            SourceVersions::from([
                (format!("{top}/src/a.c"), 1),
                (format!("{top}/b.h"), 2),
                (format!("{build}/made.c"), 3),
                ("/opt/x.h".into(), 4),
            ])
        };
        let (first, here) = (sources("/ci/1/app", "/out/1"), tempfile::tempdir().unwrap());
        let second = sources("/runner/work", "/tmp/b");
        let found = moves(&second, here.path(), &first);
        assert_eq!(
            SourceVersions::from_iter(second.iter().map(|(file, version)| (found.name(file), *version))),
            first
        );
        assert_eq!(moves(&first, here.path(), &first), Moves::default());
    }
}
