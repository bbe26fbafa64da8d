//! An analysis as text, JSON and SARIF.

use crate::printable;
use crate::sarif::{Entry, Level, Location, Log, Rule};
use anyhow::Result;
use vali_front::pragma;

use vali_analyze::Analysis;
use vali_analyze::PatternMatch;
use vali_analyze::Severity;
use vali_analyze::summary::{DirectiveUse, Function, MpiUse};

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn mpi_line(call: &MpiUse) -> String {
    let arguments = Vec::from_iter(call.arguments.iter().map(|own| &*own.text)).join(", ");
    let guard = call.rank_condition.map(|line| format!("  [on some ranks, by line {line}]"));
    format!("{}({arguments}){}", call.name, guard.unwrap_or_default())
}

fn directive_line(own: &DirectiveUse) -> String {
    let mut groups = Vec::<(_, Vec<&str>)>::new();
    for variable in &own.variables {
        match groups.iter_mut().find(|(sharing, _)| *sharing == variable.sharing) {
            Some((_, names)) => names.push(&variable.name),
            None => groups.push((variable.sharing, vec![&variable.name])),
        }
    }
    let groups =
        Vec::from_iter(groups.iter().map(|(sharing, names)| format!("{sharing}: {}", names.join(", "))));
    let sharing = if groups.is_empty() { String::new() } else { format!("  [{}]", groups.join("; ")) };
    pragma::spell(&own.directive) + &sharing
}

fn function_lines(function: &Function) -> Vec<String> {
    let calls = function.mpi_calls.iter().map(|own| (own.line, mpi_line(own)));
    let mut rows =
        Vec::from_iter(calls.chain(function.directives.iter().map(|own| (own.line, directive_line(own)))));
    rows.sort_by_key(|(line, _)| *line);
    let head = format!("{}:{}: {}", function.file, function.line, function.signature);
    [head].into_iter().chain(rows.into_iter().map(|(line, text)| format!("{line:>6}  {text}"))).collect()
}

fn message(area: &PatternMatch) -> String {
    let subject = area.subject.as_ref().map(|subject| format!(", `{subject}`")).unwrap_or_default();
    format!("{}{subject}: {}", area.construct, area.description)
}

fn area_lines(area: &PatternMatch) -> Vec<String> {
    let PatternMatch { file, line, severity, bug, pattern, .. } = area;
    let related =
        Vec::from_iter(area.related.iter().map(|own| format!("{}:{}", own.file, own.line))).join(", ");
    let notes = [("see", &related), ("test", &area.strategy), ("standard", &area.standard)];
    let notes = notes
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| format!("    {name}: {text}"));
    [format!("{file}:{line}: {severity}: {bug}: {} [{pattern}]", message(area))]
        .into_iter()
        .chain(notes)
        .collect()
}

pub fn text(analysis: &Analysis) -> String {
    let mut lines = Vec::from_iter(analysis.functions.iter().flat_map(function_lines));
    let mut add = |block: Vec<String>| {
        lines.extend((!block.is_empty() && !lines.is_empty()).then(String::new).into_iter().chain(block))
    };
    let tidied = analysis.clang_tidy.iter().flatten();
    add(tidied
        .map(|own| format!("{}:{}: clang-tidy: {} [{}]", own.file, own.line, own.message, own.check))
        .collect());
    // The worst come last, where a terminal leaves them in sight.
    let levels = [Severity::Low, Severity::Medium, Severity::High];
    let of = |level| analysis.testing_areas.iter().filter(move |area| area.severity == level);
    levels.into_iter().for_each(|level| add(of(level).flat_map(area_lines).collect()));
    let [low, medium, high] = levels.map(|level| of(level).count());
    add(vec![format!(
        "{}, {}, {}; {}: {high} high, {medium} medium, {low} low",
        count(analysis.functions.len(), "function"),
        count(analysis.functions.iter().map(|own| own.mpi_calls.len()).sum(), "MPI call"),
        count(analysis.functions.iter().map(|own| own.directives.len()).sum(), "OpenMP directive"),
        count(analysis.testing_areas.len(), "testing area"),
    )]);
    lines.iter().map(|line| printable(line) + "\n").collect()
}

pub fn json(analysis: &Analysis) -> Result<String> {
    Ok(serde_json::to_string_pretty(analysis)? + "\n")
}

pub fn sarif(analysis: &Analysis) -> String {
    let mut log = Log::default();
    let at = |file: &String, line| Location { file: file.clone(), line, note: String::new() };
    for area in &analysis.testing_areas {
        let level = match area.severity {
            Severity::Low => Level::Note,
            Severity::Medium => Level::Warning,
            Severity::High => Level::Error,
        };
        let help = format!("{} {}", area.strategy, area.standard).trim().into();
        let related = area.related.iter().map(|own| at(&own.file, own.line));
        let locations = [at(&area.file, area.line)].into_iter().chain(related).collect();
        log.add(
            Rule { id: area.pattern.clone(), description: area.description.clone(), help },
            Entry { level, message: format!("{}: {}", area.bug, message(area)), locations, suppressed: None },
        );
    }
    for own in analysis.clang_tidy.iter().flatten() {
        let (description, level) = (
            format!("clang-tidy's check {}", own.check),
            if own.is_error { Level::Error } else { Level::Warning },
        );
        log.add(
            Rule { id: format!("clang-tidy/{}", own.check), help: description.clone(), description },
            Entry {
                level,
                message: own.message.clone(),
                locations: vec![at(&own.file, own.line)],
                suppressed: None,
            },
        );
    }
    log.json()
}
