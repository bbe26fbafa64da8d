//! Holds every built-in pattern to the two examples in its file.

use rayon::prelude::*;

use super::support::{Mpi, with_parsed};
use crate::{Pattern, PatternMatch, PatternSet, Severity, find_matches};

/// Marks the line of a faulty example that the pattern must point at.
const MARK: &str = "/* here */";

fn matches_in(mpi: Mpi, example: &str, patterns: &PatternSet) -> Vec<PatternMatch> {
    with_parsed(mpi, example, |parsed| {
        assert!(parsed.functions.iter().all(|function| function.body.is_ok()), "clang rejects:\n{example}");
        find_matches(parsed, patterns)
    })
}

/// The faulty example must match the pattern on its one marked line. The correct example must match neither
/// the pattern nor any other that is a likely bug.
fn complaints_about(mpi: Mpi, pattern: &Pattern, patterns: &PatternSet) -> Vec<String> {
    let mut complaints = Vec::new();

    let faulty = pattern.faulty.as_ref().unwrap();
    let marked: Vec<u32> =
        (1..).zip(faulty.lines()).filter(|(_, text)| text.contains(MARK)).map(|(line, _)| line).collect();
    let mut matches = matches_in(mpi, faulty, patterns);
    matches.retain(|found| found.pattern == pattern.id);
    let lines: Vec<u32> = matches.iter().map(|found| found.line).collect();
    if !matches!(marked[..], [line] if lines.contains(&line)) {
        complaints.push(format!("{}: faulty example: marked {marked:?}, matched {lines:?}", pattern.id));
    }

    let correct = pattern.correct.as_ref().unwrap();
    assert!(!correct.contains(MARK), "{}: the correct example has a mark", pattern.id);
    for found in matches_in(mpi, correct, patterns) {
        if found.pattern == pattern.id || found.severity != Severity::Low {
            complaints
                .push(format!("{}: correct example: {} on line {}", pattern.id, found.pattern, found.line));
        }
    }
    complaints
}

fn check_examples(mpi: Mpi, id_prefix: &str) {
    let patterns = PatternSet::load(&[]).unwrap();
    let chosen: Vec<&Pattern> =
        patterns.patterns().filter(|pattern| pattern.id.starts_with(id_prefix)).collect();
    assert!(!chosen.is_empty());
    let complaints: Vec<String> =
        chosen.par_iter().flat_map_iter(|pattern| complaints_about(mpi, pattern, &patterns)).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn every_pattern_tells_its_faulty_example_from_its_correct_one() {
    check_examples(Mpi::Mpich, "");
}

#[test]
fn the_mpi_patterns_tell_their_examples_apart_with_open_mpi_s_constants_too() {
    check_examples(Mpi::OpenMpi, "mpi-");
}
