//! Presents the results as a Markdown table and as an SVG plot.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::measurement::{Comparison, Coverage};

/// A criterion's name, and how to read its count.
type Criterion = (&'static str, fn(Coverage) -> usize);

const CRITERIA: [Criterion; 2] =
    [("lines", |coverage| coverage.lines), ("branches", |coverage| coverage.branches)];

/// Colours from Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(0, 158, 115), RGBColor(213, 94, 0)];

const PANEL_WIDTH: u32 = 320;
const PANEL_HEIGHT: u32 = 250;

/// How many times of the budget are plotted.
const SAMPLES: u32 = 100;

fn percent((_, count): Criterion, covered: Coverage, total: Coverage) -> f64 {
    100.0 * count(covered) as f64 / count(total) as f64
}

/// Each cell of coverage has the lines and then the branch outcomes.
pub fn table(comparisons: &[Comparison], budget: u32) -> String {
    let early = f64::from(budget) / 10.0;
    let mut table = format!(
        "| Program | Tool | After {early} s | After {budget} s | Cases, or whole queue | Runs | Wall time |\n\
         |---|---|---|---|---|---|---|\n"
    );
    for Comparison { program, total, seed, tools } in comparisons {
        let cell = |covered| {
            CRITERIA.map(|criterion| format!("{:.1}", percent(criterion, covered, *total))).join(" / ")
        };
        let size = format!("{} lines, {} branch outcomes", total.lines, total.branches);
        table += &format!("| {program} ({size}) | The seed | | {} | | 1 | |\n", cell(*seed));
        for (tool, measurement) in tools {
            table += &format!(
                "| | {tool} | {} | {} | {} | {} | {:.0} s |\n",
                cell(measurement.at(early)),
                cell(measurement.at(budget.into())),
                cell(measurement.delivered),
                measurement.runs,
                measurement.wall_seconds
            );
        }
    }
    table
}

/// Draws a column for each program, and a row for each criterion.
pub fn plot(comparisons: &[Comparison], budget: u32, path: &Path) -> Result<()> {
    let size = (PANEL_WIDTH * comparisons.len() as u32, PANEL_HEIGHT * CRITERIA.len() as u32);
    let canvas = SVGBackend::new(path, size).into_drawing_area();
    canvas.fill(&WHITE)?;
    let panels = canvas.split_evenly((CRITERIA.len(), comparisons.len()));
    for (row, criterion) in panels.chunks(comparisons.len()).zip(CRITERIA) {
        for (panel, comparison) in row.iter().zip(comparisons) {
            draw_panel(panel, comparison, criterion, budget.into())?;
        }
    }
    Ok(canvas.present()?)
}

fn draw_panel(
    panel: &DrawingArea<SVGBackend, Shift>,
    comparison: &Comparison,
    criterion: Criterion,
    budget: f64,
) -> Result<()> {
    let share = |covered| percent(criterion, covered, comparison.total);
    let highest = comparison.tools.iter().map(|(_, tool)| share(tool.at(budget))).fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(panel)
        .caption(format!("{}: % of {}", comparison.program, criterion.0), ("sans-serif", 17))
        .margin(12)
        .x_label_area_size(32)
        .y_label_area_size(28)
        .build_cartesian_2d(0.0..budget, 0.0..(highest * 1.1).min(100.0))?;
    let whole_number = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_labels(7)
        .y_labels(6)
        .x_label_formatter(&whole_number)
        .y_label_formatter(&whole_number)
        .x_desc("seconds")
        .draw()?;

    for ((title, measurement), colour) in comparison.tools.iter().zip(COLOURS) {
        // A curve has a point only where coverage has grown, and one at the end.
        let times = (0..=SAMPLES).map(|sample| budget * f64::from(sample) / f64::from(SAMPLES));
        let mut points: Vec<_> = times.map(|seconds| (seconds, share(measurement.at(seconds)))).collect();
        points.dedup_by_key(|(_, covered)| *covered);
        points.push((budget, share(measurement.at(budget))));
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new(points, style))?
            .label(*title)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::LowerRight).background_style(WHITE.mix(0.8)).draw()?;
    Ok(())
}
