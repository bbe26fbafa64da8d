//! The words that ask a model for inputs.

use std::collections::BTreeSet;
use std::path::Path;

use vali_elem::{Conditions, Pcfg};
use vali_exec::Invocation;
use vali_report::Names;

use super::Request;
use super::critic::Input;
use super::llm_targets::Gap;
use super::proposal;
use vali_llm::Section;

pub const SYSTEM: &str =
    "You write test inputs for C and C++ programs that use MPI and OpenMP. You reply in JSON.";

/// What decides a condition is mostly above it.
const LINES_BEFORE: usize = 12;
const LINES_AFTER: usize = 4;
const MAX_DEFINITIONS: usize = 8;
/// In characters.
const LONGEST_LINE: usize = 200;
/// In bytes.
const LONGEST_INPUT: usize = 2000;

/// Only the first gap and its source are required.
pub fn sections(request: &Request, pcfg: &Pcfg, gaps: &[Gap], inputs: &[Input]) -> Vec<Section> {
    let (names, conditions) = (Names::new(pcfg.program, &request.folder), Conditions::new(pcfg));
    let program = request.executable.path.file_name().unwrap_or_default().to_string_lossy();
    let start = format!("The program `{program}` is run with this input:\n{}", shown(&request.start));
    let mut sections = vec![Section::required(start)];
    let (mut quoted, mut known) = (BTreeSet::new(), vec![&request.start]);
    for (index, gap) in gaps.iter().enumerate() {
        let (element, rounds) = &gap.element;
        let ends = names.ends(element, *rounds);
        let mut text = String::new();
        for point in [ends.node, ends.def, ends.send, ends.recv, ends.used].into_iter().flatten() {
            text += &excerpt(&request.folder, &point.file, point.line as usize, &mut quoted);
        }
        text += &format!("Not covered yet: {}.", names.sentence(element, *rounds, false, &|_| false));
        let ways = conditions.of(element, *rounds);
        let needed = names.choices(ways.iter().flat_map(|way| &way.conditions));
        text.extend(needed.map(|needed| format!(" It needs that {needed}.")));
        let nearest = gap.reached_by.map(|input| &inputs[input].invocation);
        if let Some(nearest) = nearest.filter(|nearest| !known.contains(nearest)) {
            text += &format!(" This input gets to that branch:\n{}", shown(nearest));
            known.push(nearest);
        }
        sections.push(Section { text, is_optional: index > 0 });
    }
    sections.push(Section::required(proposal::instructions(&request.start, &request.ranks)));
    sections
}

fn shown(invocation: &Invocation) -> String {
    let stdin = String::from_utf8_lossy(&invocation.stdin[..invocation.stdin.len().min(LONGEST_INPUT)]);
    let note =
        if invocation.stdin.len() > LONGEST_INPUT { "\nIts stdin is longer than is shown." } else { "" };
    let Invocation { arguments, ranks, .. } = invocation;
    format!("{}{note}", serde_json::json!({ "arguments": arguments, "ranks": ranks, "stdin": stdin }))
}

/// The lines around `line` that are not `quoted` yet. A file that can't be read has none.
fn excerpt(folder: &Path, file: &str, line: usize, quoted: &mut BTreeSet<(String, usize)>) -> String {
    let source = std::fs::read(folder.join(file)).unwrap_or_default();
    let source = String::from_utf8_lossy(&source);
    let lines = Vec::from_iter(source.lines());
    let new = wanted_lines(&lines, line).into_iter().filter(|number| quoted.insert((file.into(), *number)));
    let text = String::from_iter(new.map(|number| {
        format!("{number}: {}\n", String::from_iter(lines[number - 1].chars().take(LONGEST_LINE)))
    }));
    if text.is_empty() { text } else { format!("From {file}:\n```\n{text}```\n") }
}

/// Counted from 1: the neighbours of `line`, and the macros and globals that it names.
fn wanted_lines(lines: &[&str], line: usize) -> BTreeSet<usize> {
    let Some(own) = line.checked_sub(1).and_then(|index| lines.get(index)) else { return BTreeSet::new() };
    let is_named = |name: &str| words(own).any(|word| word == name);
    let defining = (1..line).filter(|number| defined_name(lines[number - 1]).is_some_and(is_named));
    let around = line.saturating_sub(LINES_BEFORE).max(1)..=lines.len().min(line + LINES_AFTER);
    defining.take(MAX_DEFINITIONS).chain(around).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// What a `#define`, or an unindented initialisation, gives a value to.
fn defined_name(line: &str) -> Option<&str> {
    match line.trim_start().strip_prefix("#define") {
        Some(rest) => words(rest).next(),
        None if line.starts_with(char::is_alphabetic) => {
            words(line.split_once('=')?.0.split('[').next()?).last()
        }
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_has_the_definitions_that_its_line_needs() {
        let mut lines = vec!["#define WORD \"a\"", "#define OTHER 1", "static char *names[2] = {\"b\"};"];
        lines.resize(29, "    WORD = 0;");
        lines.extend(["    if (!strcmp(names[0], WORD))", "}"]);
        assert_eq!(wanted_lines(&lines, 30), [1, 3].into_iter().chain(18..=31).collect());
        assert!(wanted_lines(&lines, 0).is_empty() && wanted_lines(&lines, 32).is_empty());
    }
}
