//! The words that ask a model for inputs: the user's invocation, the source around each uncovered element,
//! and what was wrong with the model's last proposal.

use std::collections::BTreeSet;
use std::path::Path;

use vali_elem::{Conditions, Pcfg};
use vali_eval::Names;
use vali_exec::Invocation;
use vali_llm::Section;

use super::proposal;
use super::targets::Target;
use crate::engine::revision::Feedback;
use crate::program::search::corpus::Input;
use crate::program::search::request::Request;

pub const SYSTEM: &str =
    "You write test inputs for C and C++ programs that use MPI and OpenMP. You reply in JSON.";

/// How many lines above an element are quoted. What decides a condition is mostly above it.
const LINES_BEFORE: usize = 12;
const LINES_AFTER: usize = 4;
/// How many definitions of the macros and globals in an element's line are quoted.
const MAX_DEFINITIONS: usize = 8;
/// How many characters of a line are quoted.
const LONGEST_LINE: usize = 200;
/// How many bytes of standard input are quoted.
const LONGEST_INPUT: usize = 2000;

/// The parts of the question. If it is too long for the model, the feedback and all targets but the
/// first may be left out.
pub fn sections(
    request: &Request,
    pcfg: &Pcfg,
    targets: &[Target],
    inputs: &[Input],
    feedback: Option<Feedback>,
) -> Vec<Section> {
    let names = Names::relative_to(pcfg.program, &request.folder);
    let conditions = Conditions::new(pcfg);
    let program = request.executable.path.file_name().unwrap_or_default().to_string_lossy();
    let start = format!("The program `{program}` is run with this input:\n{}", as_json(&request.start));
    let mut sections = vec![Section::required(start)];
    let mut quoted_lines = BTreeSet::new();
    let mut quoted_inputs = vec![&request.start];
    for (index, target) in targets.iter().enumerate() {
        let (element, iterations) = &target.element;
        let ends = names.ends(element, *iterations);
        let mut text = String::new();
        for point in [ends.node, ends.def, ends.send, ends.recv, ends.used].into_iter().flatten() {
            text += &source_around(&request.folder, &point.file, point.line as usize, &mut quoted_lines);
        }
        text += &format!("Not covered yet: {}.", names.sentence(element, *iterations, false, &|_| false));
        let ways = conditions.of(element, *iterations);
        if let Some(needed) = names.decidable_conditions(ways.iter().flat_map(|way| &way.conditions)) {
            text += &format!(" It needs that {needed}.");
        }
        let nearest = target.reached_by.map(|input| &inputs[input].invocation);
        if let Some(nearest) = nearest.filter(|nearest| !quoted_inputs.contains(nearest)) {
            text += &format!(" This input gets to that branch:\n{}", as_json(nearest));
            quoted_inputs.push(nearest);
        }
        sections.push(Section { text, is_optional: index > 0 });
    }
    if let Some(Feedback { draft, critique }) = feedback {
        let text = format!("Your last proposal did not help, since {}:\n{draft}", critique.message);
        sections.push(Section { text, is_optional: true });
    }
    sections.push(Section::required(proposal::instructions(&request.start, &request.ranks)));
    sections
}

/// An invocation in the form in which the model is to propose one.
pub fn as_json(invocation: &Invocation) -> String {
    let Invocation { arguments, ranks, stdin, .. } = invocation;
    let note = if stdin.len() > LONGEST_INPUT { "\nIts stdin is longer than is shown." } else { "" };
    let stdin = String::from_utf8_lossy(&stdin[..stdin.len().min(LONGEST_INPUT)]);
    format!("{}{note}", serde_json::json!({ "arguments": arguments, "ranks": ranks, "stdin": stdin }))
}

/// The numbered lines around `line` that are not `quoted` yet. A file that can't be read gives none.
fn source_around(folder: &Path, file: &str, line: usize, quoted: &mut BTreeSet<(String, usize)>) -> String {
    let bytes = std::fs::read(folder.join(file)).unwrap_or_else(|error| {
        tracing::debug!("the model is not shown {file}: {error}");
        Vec::new()
    });
    let source = vali_model::decode_text(&bytes);
    let lines: Vec<&str> = source.lines().collect();
    let mut text = String::new();
    for number in wanted_lines(&lines, line) {
        if quoted.insert((file.into(), number)) {
            let start: String = lines[number - 1].chars().take(LONGEST_LINE).collect();
            text += &format!("{number}: {start}\n");
        }
    }
    if text.is_empty() { text } else { format!("From {file}:\n```\n{text}```\n") }
}

/// The line numbers, counted from 1, of the neighbours of `line` and of the lines that define its macros and
/// globals.
fn wanted_lines(lines: &[&str], line: usize) -> BTreeSet<usize> {
    let Some(text) = line.checked_sub(1).and_then(|index| lines.get(index)) else { return BTreeSet::new() };
    let is_named = |name: &str| words(text).any(|word| word == name);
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
