//! The files that a program must write: what is expected of each, and which file of a run is meant.

use std::collections::BTreeMap;
use std::path::Path;

use super::masks::{Learner, Variant};
use super::pattern::{self, Mismatch};
use super::results::Contents;
use super::tokens::ANY_TEXT;
use super::tolerance::Tolerance;

/// A case checks at most this many files, spread evenly over those that the program writes.
const MAX_FILES: usize = 64;

/// A file that the program must write. With nothing but a path, it only has to exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExpectedFile {
    /// Its path from the working folder, in which `[..]` is any text.
    pub path: String,
    /// The pattern that its text must fit.
    pub text: Option<String>,
    /// Its length in bytes.
    pub length: Option<u64>,
    /// The XXH3 hash of its bytes, in hexadecimal.
    pub digest: Option<String>,
}

/// The files of another run.
#[derive(Clone, Copy)]
pub struct OtherFiles<'a> {
    pub files: &'a BTreeMap<String, Contents>,
    /// See [`Variant::is_partial`].
    pub is_partial: bool,
}

/// How a file departs from what is expected of it.
#[derive(Debug, PartialEq)]
pub enum FileMismatch<'a> {
    Missing,
    Line(Mismatch<'a>),
    NotText,
    Length { expected: u64, found: u64 },
    Bytes,
}

pub fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
}

fn length(contents: &Contents) -> u64 {
    match contents {
        Contents::Text(text) => text.len() as u64,
        Contents::Binary(bytes) => bytes.len() as u64,
        Contents::Unread(length) => *length,
    }
}

fn digest_of(contents: &Contents) -> Option<String> {
    match contents {
        Contents::Text(text) => Some(digest(text.as_bytes())),
        Contents::Binary(bytes) => Some(digest(bytes)),
        Contents::Unread(_) => None,
    }
}

/// For each path in `reference`, the path of the same file in `other`. Files whose names differ, as by a date,
/// are paired in order, if both runs have equally many.
pub fn pair_paths<'a>(
    reference: &'a BTreeMap<String, Contents>,
    other: &'a BTreeMap<String, Contents>,
) -> BTreeMap<&'a str, &'a str> {
    let [only_in_reference, only_in_other] = [(reference, other), (other, reference)].map(|(files, rest)| {
        let mut paths =
            Vec::from_iter(files.keys().filter(|path| !rest.contains_key(*path)).map(String::as_str));
        let is_word = |ending: &&str| ending.chars().all(char::is_alphabetic);
        paths.sort_by_key(|path| {
            Path::new(*path).extension().and_then(|ending| ending.to_str()).filter(is_word)
        });
        paths
    });
    let common = reference.keys().filter(|path| other.contains_key(*path));
    let mut pairs = BTreeMap::from_iter(common.map(|path| (path.as_str(), path.as_str())));
    if only_in_reference.len() == only_in_other.len() {
        pairs.extend(only_in_reference.into_iter().zip(only_in_other));
    }
    pairs
}

/// `path` with a mask over the part in which the `others` differ from it.
fn path_pattern(path: &str, others: &[&str]) -> String {
    if others.iter().all(|other| *other == path) {
        return path.into();
    }
    // The mask takes whole words and whole numbers, since two pids may start alike.
    fn pieces(path: &str) -> Vec<&[u8]> {
        let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_punctuation());
        path.as_bytes()
            .chunk_by(|left, right| class(left) == class(right) && !left.is_ascii_punctuation())
            .collect()
    }
    let path_pieces = pieces(path);
    let mut start = path_pieces.len();
    let mut end = path_pieces.len();
    for other in others.iter().filter(|other| **other != path).map(|other| pieces(other)) {
        let same_start = path_pieces.iter().zip(&other).take_while(|(piece, other)| piece == other).count();
        let ends = path_pieces[same_start..].iter().rev().zip(other[same_start..].iter().rev());
        start = start.min(same_start);
        end = end.min(ends.take_while(|(piece, other)| piece == other).count());
    }
    let joined = |pieces: &[&[u8]]| String::from_utf8_lossy(&pieces.concat()).into_owned();
    joined(&path_pieces[..start]) + ANY_TEXT + &joined(&path_pieces[path_pieces.len() - end..])
}

/// What can be expected of the files in `reference`, given those of other runs. A file that some complete run
/// did not write is left out.
pub fn learn(
    learner: &mut Learner,
    reference: &BTreeMap<String, Contents>,
    others: &[OtherFiles],
) -> Vec<ExpectedFile> {
    let pairs = Vec::from_iter(others.iter().map(|other| pair_paths(reference, other.files)));
    let mut expected = Vec::new();
    for (path, contents) in reference.iter().step_by(reference.len().div_ceil(MAX_FILES).max(1)) {
        let partners = || others.iter().zip(&pairs).map(|(other, pairs)| (other, pairs.get(path.as_str())));
        if partners().any(|(other, partner)| partner.is_none() && !other.is_partial) {
            continue;
        }
        let paths = Vec::from_iter(partners().filter_map(|(_, partner)| partner.copied()));
        let versions =
            partners().filter_map(|(other, partner)| Some((&other.files[*partner?], other.is_partial)));
        let mut file = ExpectedFile { path: path_pattern(path, &paths), ..ExpectedFile::default() };
        let mut complete = versions.clone().filter(|(_, is_partial)| !is_partial).map(|(version, _)| version);
        let is_ever_binary = complete.clone().any(|version| matches!(version, Contents::Binary(_)));
        if let Some(text) = contents.as_text().filter(|_| !is_ever_binary) {
            let variants = versions
                .filter_map(|(version, is_partial)| Some(Variant { text: version.as_text()?, is_partial }));
            file.text = Some(learner.pattern(text, &Vec::from_iter(variants)));
        } else if complete.clone().all(|version| length(version) == length(contents)) {
            file.length = Some(length(contents));
            let is_stable =
                complete.all(|version| version == contents || matches!(version, Contents::Unread(_)));
            file.digest = digest_of(contents).filter(|_| is_stable);
        }
        expected.push(file);
    }
    expected
}

impl ExpectedFile {
    /// How the written `files` depart from this expectation, with the path of the file in question. Of several
    /// files whose paths fit, one must be right.
    pub fn mismatch<'a>(
        &'a self,
        files: &'a BTreeMap<String, Contents>,
        tolerance: Tolerance,
    ) -> Option<(&'a str, FileMismatch<'a>)> {
        let mut first = None;
        for (path, contents) in files.iter().filter(|(path, _)| pattern::name_matches(&self.path, path)) {
            let mismatch = self.mismatch_of(contents, tolerance)?;
            first.get_or_insert((path.as_str(), mismatch));
        }
        first.or(Some((&self.path, FileMismatch::Missing)))
    }

    fn mismatch_of<'a>(&'a self, contents: &'a Contents, tolerance: Tolerance) -> Option<FileMismatch<'a>> {
        if let Some(expected) = self.length.filter(|expected| *expected != length(contents)) {
            return Some(FileMismatch::Length { expected, found: length(contents) });
        }
        if self.digest.is_some() && self.digest != digest_of(contents) {
            return Some(FileMismatch::Bytes);
        }
        let pattern = self.text.as_ref()?;
        let Some(text) = contents.as_text() else { return Some(FileMismatch::NotText) };
        pattern::mismatch(pattern, text, tolerance).map(FileMismatch::Line)
    }
}

/// Whether two binary files differ only in floating-point numbers that are nearly equal.
pub fn differ_by_rounding(one: &[u8], other: &[u8]) -> bool {
    let value = |bytes: &[u8]| match *bytes {
        [a, b, c, d] => {
            Some(f32::from_ne_bytes([a, b, c, d])).filter(|value| value.is_normal()).map(f64::from)
        }
        _ => Some(f64::from_ne_bytes(bytes.try_into().ok()?)).filter(|value| value.is_normal()),
    };
    let are_close = |(one, other): (&[u8], &[u8])| {
        one == other
            || value(one).zip(value(other)).is_some_and(|(one, other)| {
                (one - other).abs() <= Tolerance::LOOSE.relative * one.abs().max(other.abs())
            })
    };
    // The numbers may follow a header of any length.
    let fits_layout = |width: usize, header: usize| {
        one.get(..header) == other.get(..header)
            && header <= one.len()
            && one[header..].chunks(width).zip(other[header..].chunks(width)).all(are_close)
    };
    one.len() == other.len()
        && [4, 8].into_iter().any(|width| (0..width).any(|header| fits_layout(width, header)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(entries: &[(&str, &[u8])]) -> BTreeMap<String, Contents> {
        let contents = |bytes: &[u8]| match bytes.contains(&0) {
            true => Contents::Binary(bytes.into()),
            false => Contents::Text(String::from_utf8_lossy(bytes).into()),
        };
        entries.iter().map(|(path, bytes)| (path.to_string(), contents(bytes))).collect()
    }

    #[test]
    fn names_lengths_and_digests_are_expected_as_far_as_they_repeat() {
        let first = files(&[("run.2026-12-30.yaml", b"e 1.5 t 3"), ("same", b"\0a"), ("stamped", b"\0b")]);
        let second = files(&[("run.2029-03-02.yaml", b"e 1.5 t 8"), ("same", b"\0a"), ("stamped", b"\0c")]);
        let mut learner = Learner { tolerance: Tolerance::default(), scale: 1.0 };
        let expected = learn(&mut learner, &first, &[OtherFiles { files: &second, is_partial: false }]);
        assert_eq!(
            (&*expected[0].path, expected[0].text.as_deref()),
            ("run.[..].yaml", Some("e 1.5 t [..]\n"))
        );
        assert_eq!((expected[1].length, expected[1].digest.is_some()), (Some(2), true));
        assert_eq!((expected[2].length, expected[2].digest.is_some()), (Some(2), false));

        let wrong = files(&[("run.7.yaml", b"e 2.5 t 3"), ("same", b"\0z")]);
        let mismatches =
            Vec::from_iter(expected.iter().filter_map(|file| file.mismatch(&wrong, learner.tolerance)));
        assert!(matches!(
            mismatches[..],
            [
                ("run.7.yaml", FileMismatch::Line(_)),
                ("same", FileMismatch::Bytes),
                ("stamped", FileMismatch::Missing)
            ]
        ));
    }

    #[test]
    fn binary_decimals_may_round_and_binary_integers_may_not() {
        let file = |value: f64| [&b"v1\n"[..], &value.to_ne_bytes()].concat();
        assert!(differ_by_rounding(&file(0.1 + 0.2), &file(0.3)));
        assert!(!differ_by_rounding(&file(0.25), &file(0.3)));
        assert!(!differ_by_rounding(&7u64.to_ne_bytes(), &8u64.to_ne_bytes()));
    }
}
