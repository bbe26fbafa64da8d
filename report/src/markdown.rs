//! A summary for a pull request, in GitHub's Markdown. It fits a comment, whatever the size of the program.

use std::cmp::Reverse;

use vali_elem::Criterion;

use crate::files::{self, File, totals};
use crate::notes::not_measured_lines;
use crate::text::{count, difference, fraction, heading, left_out, percentage};
use crate::{Counts, Report, Reported, Scope, printable};

/// Of each list, and of a file's uncovered ranges.
const SHOWN: usize = 10;
const FILES: usize = 30;
const MAX_CHARACTERS: usize = 400;

/// In a code span nothing is markup, and no `@name` or `#12` becomes a link.
fn code(text: &str) -> String {
    let text = printable(text);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// Plain words stay as they are, and so does a name that vali has put in backticks. Any other is code.
fn prose(text: &str) -> String {
    let word = |word: &str| {
        let core = word.trim_end_matches([',', ';', ':', ')']);
        let (core, rest) = (core.trim_start_matches('('), &word[core.len()..]);
        let open = &word[..word.len() - rest.len() - core.len()];
        let is_plain = core.chars().all(|c| c.is_alphanumeric() || "-='\"".contains(c));
        let name = core.strip_prefix('`').and_then(|name| name.strip_suffix('`'));
        let name = name.filter(|name| !name.is_empty() && !name.contains('`'));
        if is_plain { word.into() } else { format!("{open}{}{rest}", code(name.unwrap_or(core))) }
    };
    let short = String::from_iter(text.chars().take(MAX_CHARACTERS));
    let words =
        Vec::from_iter(short.replace("`omp ", "omp `").replace("`case ", "case `").split(' ').map(word));
    words.join(" ") + if short.len() < text.len() { "…" } else { "" }
}

fn list(title: &str, items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().checked_sub(SHOWN + 1).map(|more| format!("and {} more", more + 1));
    let lines = String::from_iter(items.take(SHOWN).chain(more).map(|item| format!("- {item}\n")));
    if lines.is_empty() { lines } else { format!("\n### {title}\n\n{lines}") }
}

fn finding(reported: &Reported) -> String {
    let own = &reported.finding;
    let place =
        own.sites.first().map(|site| format!(" at {}", code(&format!("{}:{}", site.file, site.line))));
    format!(
        "**{}**{}: {} ({})",
        own.kind,
        place.unwrap_or_default(),
        prose(&own.message),
        code(&reported.reproduce)
    )
}

fn criteria(report: &Report, chosen: &[&Criterion]) -> String {
    let (title, rule) = if report.baseline.is_some() { (" Change |", "--:|") } else { ("", "") };
    let has_excuses = report.shown(chosen).any(|(_, counts)| left_out(counts).is_some());
    let (excuses, their_rule) = if has_excuses { (" Left out |", "---|") } else { ("", "") };
    let row = |(name, counts): (&str, &Counts)| {
        let own = has_excuses.then(|| format!(" {} |", left_out(counts).unwrap_or_default()));
        let before = report.baseline.as_ref().and_then(|baseline| baseline.criterion(name));
        let change = before.map(|before| format!(" {} |", difference(&before.before.into(), counts)));
        format!(
            "| `{name}` | {} | {} |{}{}\n",
            fraction(counts),
            percentage(counts),
            change.unwrap_or_default(),
            own.unwrap_or_default()
        )
    };
    let shown = report.shown(chosen).filter(|(_, counts)| counts.all() > 0 || !chosen.is_empty());
    match String::from_iter(shown.map(row)) {
        rows if rows.is_empty() => "There is nothing to cover.\n".into(),
        rows => {
            format!("| Criterion | Covered | % |{title}{excuses}\n|---|--:|--:|{rule}{their_rule}\n{rows}")
        }
    }
}

fn files(scope: &Scope) -> String {
    let mut files =
        Vec::from_iter(files::files(scope).into_iter().map(|file| (totals(file.lines.values()), file)));
    files.retain(|(counts, _)| counts.iter().any(|own| own.uncovered > 0));
    files.sort_by_key(|([lines, branches], _)| Reverse((lines.uncovered, branches.uncovered)));
    let row = |([lines, branches], file): &([Counts; 2], File)| {
        let ranges = file.uncovered_ranges();
        let shown =
            ranges.iter().take(SHOWN).map(String::as_str).chain((ranges.len() > SHOWN).then_some("…"));
        let name = code(&file.name).replace('|', "\\|");
        format!(
            "| {name} | {} | {} | {} |\n",
            fraction(lines),
            fraction(branches),
            Vec::from_iter(shown).join(", ")
        )
    };
    if files.is_empty() {
        return String::new();
    }
    format!(
        "\n<details><summary>{} with gaps{}{}</summary>\n\n\
         | File | Lines | Branches | Uncovered lines |\n|---|--:|--:|---|\n{}\n</details>\n",
        count(files.len(), "file"),
        if scope.evidence.pcfg.view.ranks.is_some() { ", with ranks folded" } else { "" },
        if files.len() > FILES { format!("; the {FILES} with the most") } else { String::new() },
        String::from_iter(files.iter().take(FILES).map(row))
    )
}

pub fn summary(scope: &Scope, report: &Report, chosen: &[&Criterion]) -> String {
    let sentences = |title, all: &[String]| list(title, all.iter().map(|sentence| prose(sentence)));
    let compared = report.baseline.iter().flat_map(|baseline| {
        [
            sentences("No longer covered", &baseline.lost),
            list("New findings", baseline.new_findings.iter().map(finding)),
            list("Findings that are gone", baseline.gone_findings.iter().map(finding)),
        ]
    });
    [
        format!("## {}\n\n", prose(&heading(report))),
        criteria(report, chosen),
        sentences("Not measured", &not_measured_lines(&report.not_measured)),
        compared.collect(),
        list("Findings", report.findings.iter().map(finding)),
        sentences("Next to cover", &report.next),
        sentences("Warnings", &report.warnings),
        files(scope),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_are_left_outside_code_spans() {
        assert_eq!(
            prose("the def of `x` at a_b.c:3 (via m.c:9), twice"),
            "the def of `x` at `a_b.c:3` (via `m.c:9`), twice"
        );
        assert_eq!(prose("prints <b>@you</b> a`b"), "prints `<b>@you</b>` `` a`b ``");
    }
}
