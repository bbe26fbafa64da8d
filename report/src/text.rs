//! Reports for a terminal. They fit a screen, whatever the size of the program.

use vali_elem::Criterion;
use vali_eval::Compared;
// REMOVE-AFTER-MERGE: make this a private import; other crates use `vali_eval::text::count`.
pub use vali_eval::text::count;

use crate::notes::not_measured_lines;
use crate::{Comparison, Counts, Report, Reported, printable};

/// Of each list below the table.
const SHOWN: usize = 3;

/// It is rounded down, so that 100% means all.
pub fn percentage(counts: &Counts) -> String {
    let tenths = (1000 * u128::from(counts.covered)).checked_div(counts.total().into());
    tenths.map_or("n/a".into(), |tenths| format!("{}.{}%", tenths / 10, tenths % 10))
}

pub(crate) fn fraction(counts: &Counts) -> String {
    format!("{}/{}", counts.covered, counts.total())
}

/// In percentage points. A change that is too small to show keeps its sign.
pub(crate) fn difference(before: &Counts, now: &Counts) -> String {
    match before.percentage().zip(now.percentage()) {
        Some((before, now)) if before == now => "=".into(),
        Some((before, now)) => format!("{:+.1}", now - before),
        None => "n/a".into(),
    }
}

pub fn view_of(ranks: Option<u32>, k: u32) -> String {
    format!("{}, k = {k}", ranks.map_or("ranks folded".into(), |ranks| count(ranks as usize, "rank")))
}

fn view(report: &Report) -> String {
    view_of(report.ranks, report.k)
}

/// Such as "40 infeasible, 2 waived".
pub(crate) fn left_out(counts: &Counts) -> Option<String> {
    let parts = [(counts.infeasible, "infeasible"), (counts.waived, "waived")];
    let parts =
        Vec::from_iter(parts.iter().filter(|own| own.0 > 0).map(|(number, word)| format!("{number} {word}")));
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The criteria in two columns, or the chosen ones in one, and what their figures leave out.
fn columns(report: &Report, chosen: &[&Criterion], figures: impl Fn(&Counts) -> [String; 2]) -> String {
    let cells = Vec::from_iter(report.shown(chosen).map(|(name, counts)| (name, figures(counts))));
    let height = if chosen.is_empty() { cells.len().div_ceil(2) } else { cells.len() };
    let mut lines = vec![String::new(); height];
    for column in cells.chunks(height.max(1)) {
        let names = column.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let [first, second] =
            [0, 1].map(|i| column.iter().map(|(_, figures)| figures[i].len()).max().unwrap_or(0));
        for (line, (name, [one, other])) in lines.iter_mut().zip(column) {
            *line += &format!("  {name:<names$} {one:>first$} {other:>second$}  ");
        }
    }
    let mut all = Counts::default();
    for (position, (_, counts)) in report.shown(chosen).enumerate() {
        all.infeasible = all.infeasible.saturating_add(counts.infeasible);
        all.waived = all.waived.saturating_add(counts.waived);
        if let Some(own) = left_out(counts).filter(|_| !chosen.is_empty()) {
            lines[position] += &format!("({own})");
        }
    }
    let all = left_out(&all).filter(|_| chosen.is_empty());
    lines.extend(all.map(|all| format!("  Left out of these: {all}; --criterion shows each one's")));
    if report.shown(chosen).any(|(_, counts)| counts.unexpected > 0) {
        lines.push("  UNEXPECTED: runs covered elements that had been ruled out; see the warnings".into());
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

pub fn table(report: &Report, chosen: &[&Criterion]) -> String {
    columns(report, chosen, |counts| [fraction(counts), percentage(counts)])
}

fn section(title: &str, items: Vec<String>, shown: usize) -> String {
    let more = items.len().saturating_sub(shown);
    let lines: String = items.iter().take(shown).map(|item| format!("  {item}\n")).collect();
    let rest = if more > 0 { format!("  and {more} more, in --format json\n") } else { String::new() };
    if items.is_empty() { String::new() } else { format!("\n{title}:\n{lines}{rest}") }
}

fn not_measured(report: &Report) -> String {
    section("Not measured", not_measured_lines(&report.not_measured), SHOWN)
}

/// The criteria that have changed, and what was lost.
fn comparison(report: &Report, chosen: &[&Criterion], baseline: &Comparison) -> String {
    let changed = |(name, now): (&str, &Counts)| {
        let Compared { before, gained, lost } = baseline.criterion(name)?;
        let before = &Counts::from(*before);
        (gained + lost > 0 || fraction(before) != fraction(now)).then(|| {
            let (then, change) = (percentage(before), difference(before, now));
            format!(
                "{name:<20} {then:>6} -> {:>6} {change:>6}  {gained} gained, {lost} lost",
                percentage(now)
            )
        })
    };
    let lines = Vec::from_iter(report.shown(chosen).filter_map(changed));
    let findings = |title, all: &[Reported]| section(title, all.iter().map(Reported::line).collect(), SHOWN);
    [
        section(
            "Since the baseline",
            if lines.is_empty() { vec!["no change in coverage".into()] } else { lines },
            usize::MAX,
        ),
        section(
            "No longer covered",
            baseline.lost.iter().take(2 * SHOWN).map(|lost| printable(lost)).collect(),
            usize::MAX,
        ),
        findings("New findings", &baseline.new_findings),
        findings("Findings that are gone", &baseline.gone_findings),
    ]
    .concat()
}

pub(crate) fn heading(report: &Report) -> String {
    let counted = report.runs.iter().filter(|run| run.counted).count();
    let others = report.runs.len() - counted;
    let others = if others > 0 {
        format!(" (not counted: {} of other sizes)", count(others, "run"))
    } else {
        String::new()
    };
    let changes =
        report.changes.as_ref().map(|changes| format!(", on the lines changed since {}", changes.since));
    format!("Coverage of {}, {}{}{others}", count(counted, "run"), view(report), changes.unwrap_or_default())
}

pub fn coverage(report: &Report, chosen: &[&Criterion]) -> String {
    [
        printable(&heading(report)) + "\n",
        table(report, chosen),
        report.baseline.iter().map(|baseline| comparison(report, chosen, baseline)).collect(),
        section("Next to cover", report.next.iter().map(|next| printable(next)).collect(), usize::MAX),
        section("Findings", report.findings.iter().map(Reported::line).collect(), SHOWN),
        if report.suppressed.is_empty() {
            String::new()
        } else {
            format!("\n{} suppressed\n", count(report.suppressed.len(), "finding"))
        },
        not_measured(report),
    ]
    .concat()
}

/// Before any run: how many elements each criterion has, and those of the criteria that list theirs.
pub fn elements(report: &Report, chosen: &[&Criterion]) -> String {
    let mut text = format!("Required elements, {}\n", view(report));
    text += &columns(report, chosen, |counts| [counts.total().to_string(), String::new()]);
    for (name, counts) in &report.criteria {
        let mut listed = Vec::from_iter(counts.elements.iter().flatten());
        listed.sort_by_key(|listed| listed.status);
        let listed = listed.into_iter().map(|listed| {
            let excuse =
                listed.reason.as_ref().map(|reason| format!(" [{}: {reason}]", listed.status.name()));
            printable(&format!("{} {}{}", listed.id, listed.description, excuse.unwrap_or_default()))
        });
        text += &section(name, listed.collect(), usize::MAX);
    }
    text + &not_measured(report)
}
