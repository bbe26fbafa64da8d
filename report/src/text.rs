//! Reports for a terminal. `vali report` cuts its lists short to fit a screen, whatever the size of the
//! program.
//! The Markdown and HTML formats take their figures and their heading from here too.

use vali_elem::Criterion;
use vali_eval::text::{count, omitted, printable};
use vali_eval::{Comparison, CriterionChange, ReportedFinding};

use crate::counts::{Counts, ListedElement};
use crate::not_measured::not_measured_lines;
use crate::report::Report;

/// How many findings, and how many notes on what is not measured, a list shows.
const MAX_SHOWN: usize = 3;
const SHOW_ALL: usize = usize::MAX;

/// Such as "66.6%". It is rounded down, so that 100% means all.
pub fn percentage(counts: &Counts) -> String {
    let tenths = (1000 * u128::from(counts.covered)).checked_div(counts.total().into());
    tenths.map_or("n/a".into(), |tenths| format!("{}.{}%", tenths / 10, tenths % 10))
}

/// Such as "2/3".
pub(crate) fn fraction(counts: &Counts) -> String {
    format!("{}/{}", counts.covered, counts.total())
}

/// The change in percentage points, such as "+1.5". A change that is too small to show keeps its sign.
pub(crate) fn difference(before: &Counts, now: &Counts) -> String {
    match before.percentage().zip(now.percentage()) {
        Some((before, now)) if before == now => "=".into(),
        Some((before, now)) => format!("{:+.1}", now - before),
        None => "n/a".into(),
    }
}

/// Such as "3 ranks, k = 2".
pub fn view_of(ranks: Option<u32>, k: u32) -> String {
    format!("{}, k = {k}", ranks.map_or("ranks folded".into(), |ranks| count(ranks as usize, "rank")))
}

/// What a percentage leaves out, such as "40 infeasible, 2 waived". `None` if it leaves out nothing.
pub(crate) fn left_out(counts: &Counts) -> Option<String> {
    let parts: Vec<String> = [(counts.infeasible, "infeasible"), (counts.waived, "waived")]
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, status)| format!("{number} {status}"))
        .collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// All criteria in two columns, or the chosen ones in one. Each criterion has two `figures`, and the text
/// also says how many infeasible and waived elements the figures leave out.
fn columns(report: &Report, chosen: &[&Criterion], figures: impl Fn(&Counts) -> [String; 2]) -> String {
    let cells: Vec<_> =
        report.shown(chosen).map(|(criterion, counts)| (criterion.name, figures(counts))).collect();
    let height = if chosen.is_empty() { cells.len().div_ceil(2) } else { cells.len() };
    let mut lines = vec![String::new(); height];
    for column in cells.chunks(height.max(1)) {
        let name_width = column.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let [first_width, second_width] =
            [0, 1].map(|index| column.iter().map(|(_, figures)| figures[index].len()).max().unwrap_or(0));
        for (line, (name, [first, second])) in lines.iter_mut().zip(column) {
            *line += &format!("  {name:<name_width$} {first:>first_width$} {second:>second_width$}  ");
        }
    }
    if chosen.is_empty() {
        let mut sum = Counts::default();
        for (_, counts) in report.shown(chosen) {
            sum.infeasible = sum.infeasible.saturating_add(counts.infeasible);
            sum.waived = sum.waived.saturating_add(counts.waived);
        }
        if let Some(left_out) = left_out(&sum) {
            lines.push(format!("  Left out of these: {left_out}; --criterion shows each one's"));
        }
    } else {
        for (line, (_, counts)) in lines.iter_mut().zip(report.shown(chosen)) {
            if let Some(left_out) = left_out(counts) {
                *line += &format!("({left_out})");
            }
        }
    }
    if report.shown(chosen).any(|(_, counts)| counts.unexpected > 0) {
        lines.push("  UNEXPECTED: runs covered elements that had been ruled out; see the warnings".into());
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// The coverage of the chosen criteria, or of all.
pub fn table(report: &Report, chosen: &[&Criterion]) -> String {
    columns(report, chosen, |counts| [fraction(counts), percentage(counts)])
}

/// A titled list of at most `max_shown` of `entries`. It is empty if there are none.
fn section(title: &str, entries: Vec<String>, max_shown: usize) -> String {
    if entries.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{title}:\n");
    text.extend(entries.iter().take(max_shown).map(|entry| format!("  {entry}\n")));
    if let Some(more) = omitted(entries.len(), max_shown) {
        text += &format!("  and {more} more, in --format json\n");
    }
    text
}

fn findings_section(title: &str, findings: &[ReportedFinding]) -> String {
    section(title, findings.iter().map(ReportedFinding::line).collect(), MAX_SHOWN)
}

fn not_measured_section(report: &Report) -> String {
    section("Not measured", not_measured_lines(&report.not_measured), MAX_SHOWN)
}

/// The criteria that have changed since the baseline, what was lost, and the findings that came and went.
fn comparison(report: &Report, chosen: &[&Criterion], baseline: &Comparison) -> String {
    let mut changes = Vec::new();
    for (criterion, now) in report.shown(chosen) {
        let Some(CriterionChange { before, gained, lost }) = baseline.change_of(criterion) else { continue };
        let before = &Counts::from(*before);
        if gained + lost > 0 || fraction(before) != fraction(now) {
            changes.push(format!(
                "{:<20} {:>6} -> {:>6} {:>6}  {gained} gained, {lost} lost",
                criterion.name,
                percentage(before),
                percentage(now),
                difference(before, now)
            ));
        }
    }
    if changes.is_empty() {
        changes.push("no change in coverage".into());
    }
    let lost = baseline.lost.iter().take(2 * MAX_SHOWN).map(|lost| printable(lost)).collect();
    [
        section("Since the baseline", changes, SHOW_ALL),
        section("No longer covered", lost, SHOW_ALL),
        findings_section("New findings", &baseline.new_findings),
        findings_section("Findings that are gone", &baseline.gone_findings),
    ]
    .concat()
}

/// Such as "Coverage of 2 runs, 3 ranks, k = 2".
pub(crate) fn heading(report: &Report) -> String {
    let counted = report.runs.iter().filter(|run| run.counted).count();
    let mut heading = format!("Coverage of {}, {}", count(counted, "run"), view_of(report.ranks, report.k));
    if let Some(changes) = &report.changes {
        heading += &format!(", on the lines changed since {}", changes.since);
    }
    if counted < report.runs.len() {
        heading += &format!(" (not counted: {} of other sizes)", count(report.runs.len() - counted, "run"));
    }
    heading
}

/// The whole of `vali report`.
pub fn coverage(report: &Report, chosen: &[&Criterion]) -> String {
    let mut text = printable(&heading(report)) + "\n" + &table(report, chosen);
    if let Some(baseline) = &report.baseline {
        text += &comparison(report, chosen, baseline);
    }
    text += &section("Next to cover", report.next.iter().map(|next| printable(next)).collect(), SHOW_ALL);
    text += &findings_section("Findings", &report.findings);
    if !report.suppressed.is_empty() {
        text += &format!("\n{} suppressed\n", count(report.suppressed.len(), "finding"));
    }
    text + &not_measured_section(report)
}

fn element_line(element: &ListedElement) -> String {
    let reason = element.reason.as_ref().map(|reason| format!(" [{}: {reason}]", element.status.name()));
    printable(&format!("{} {}{}", element.id, element.description, reason.unwrap_or_default()))
}

/// The whole of `vali elem`: how many elements each criterion has, and the elements of the criteria that list theirs.
pub fn elements(report: &Report, chosen: &[&Criterion]) -> String {
    let mut text = format!("Required elements, {}\n", view_of(report.ranks, report.k));
    text += &columns(report, chosen, |counts| [counts.total().to_string(), String::new()]);
    for (criterion, counts) in &report.criteria {
        let mut elements: Vec<_> = counts.elements.iter().flatten().collect();
        elements.sort_by_key(|element| element.status);
        text += &section(criterion.name, elements.into_iter().map(element_line).collect(), SHOW_ALL);
    }
    text + &not_measured_section(report)
}
