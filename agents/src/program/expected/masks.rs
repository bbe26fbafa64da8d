//! Makes the pattern of one text from what several runs gave. The first run's text is the *reference*.
//!
//! A field that differs in another run is masked, unless it differs only by rounding, which widens the tolerance
//! instead. So `pid 41 got 7` and `pid 52 got 7` give `pid [..] got 7`. A line that some run lacks becomes `[...]`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::alignment::{Lines, diff};
use super::pattern::{ANY_LINES, ANY_ORDER};
use super::tokens::{ANY_TEXT, Number, fields, shape, tokens};
use super::tolerance::Tolerance;

/// A number with at most this many significant digits may be a measurement that came out the same by chance.
const COARSE_DIGITS: usize = 3;
/// So many adjacent lines with equally many numbers are a table.
const MIN_TABLE_ROWS: usize = 3;
/// So many small integers in a row, of which two vary, are a histogram.
const MIN_BINS: usize = 5;

/// The text that another run gave.
#[derive(Clone, Copy)]
pub struct Variant<'a> {
    pub text: &'a str,
    /// The run failed or ended early. So neither the lines that it lacks nor its results say anything.
    pub is_partial: bool,
}

/// Makes patterns, and widens one tolerance for all of them.
pub struct Learner {
    pub tolerance: Tolerance,
    /// The [`super::tolerance::scale`] of the results.
    pub scale: f64,
}

/// A line of the reference, with what varies in it.
struct MaskedLine<'a> {
    text: &'a str,
    fields: Vec<Range<usize>>,
    is_masked: Vec<bool>,
    /// The fields, by position, before which another run has more. The end of the line counts as a position.
    insertions: HashSet<usize>,
}

impl Learner {
    pub fn pattern(&mut self, reference: &str, variants: &[Variant]) -> String {
        if variants.iter().all(|variant| variant.text == reference) {
            return reference.lines().flat_map(|line| [line, "\n"]).collect();
        }
        let reference = Lines::of(reference);
        let [mut complete, partial] = [false, true].map(|is_partial| {
            let chosen = variants.iter().filter(|variant| variant.is_partial == is_partial);
            Vec::from_iter(chosen.map(|variant| Lines::of(variant.text)))
        });
        let is_unordered = reference.reorder(&mut complete);
        let complete = Vec::from_iter(complete.iter().map(|lines| reference.align(lines)));
        let partial = Vec::from_iter(partial.iter().map(|lines| reference.align(lines)));

        let mut lines = Vec::new();
        for (position, text) in reference.texts.iter().enumerate() {
            let partners =
                [(&complete, false), (&partial, true)].into_iter().flat_map(|(alignments, is_partial)| {
                    let texts = alignments.iter().filter_map(|alignment| alignment.partners[position]);
                    texts.map(move |text| Variant { text, is_partial })
                });
            lines.push(self.masked_line(text, partners));
        }
        mask_columns(&mut lines, &reference.shapes);
        lines.iter_mut().for_each(MaskedLine::mask_histograms);

        let is_missing = |position: &usize| complete.iter().any(|other| other.partners[*position].is_none());
        let extra = || complete.iter().flat_map(|alignment| &alignment.extra);
        let gaps: HashSet<usize> = extra().map(|(position, _)| *position).collect();
        let mut optional_shapes: HashSet<String> = extra().map(|(_, text)| shape(text)).collect();
        optional_shapes.extend((0..lines.len()).filter(is_missing).map(|at| reference.shapes[at].clone()));

        let mut pattern = Vec::from_iter(is_unordered.then(|| ANY_ORDER.to_owned()));
        for (position, line) in lines.iter().enumerate() {
            if gaps.contains(&position) {
                pattern.push(ANY_LINES.into());
            }
            // Where the number of progress lines varies, the next run may have fewer than any so far.
            let is_progress =
                line.is_masked.contains(&true) && optional_shapes.contains(&reference.shapes[position]);
            pattern.push(if is_progress || is_missing(&position) {
                ANY_LINES.into()
            } else {
                line.pattern()
            });
        }
        pattern.extend(gaps.contains(&lines.len()).then(|| ANY_LINES.into()));
        pattern.dedup_by(|line, previous| line == ANY_LINES && previous == ANY_LINES);
        pattern.into_iter().map(|line| line + "\n").collect()
    }

    fn masked_line<'a>(
        &mut self,
        text: &'a str,
        variants: impl Iterator<Item = Variant<'a>>,
    ) -> MaskedLine<'a> {
        let fields = fields(text);
        let field_texts = Vec::from_iter(fields.iter().map(|field| &text[field.clone()]));
        let mut line = MaskedLine {
            text,
            is_masked: vec![false; field_texts.len()],
            fields,
            insertions: HashSet::new(),
        };
        let mut roundings = Vec::new();
        for variant in variants.filter(|variant| variant.text != text) {
            let (partners, insertions) = pair_fields(&field_texts, variant.text);
            for (position, partner) in partners.into_iter().enumerate() {
                let is_result =
                    || Number::parse(field_texts[position]).is_some_and(|number| number.is_precise());
                if partner == Some(field_texts[position]) || (variant.is_partial && is_result()) {
                    continue;
                }
                match partner.and_then(|partner| self.rounding(field_texts[position], partner)) {
                    Some(tolerance) => roundings.push((position, tolerance)),
                    None => line.is_masked[position] = true,
                }
            }
            line.insertions.extend(insertions);
        }
        for (_, tolerance) in roundings.into_iter().filter(|(position, _)| !line.is_masked[*position]) {
            self.tolerance = self.tolerance.max(tolerance);
        }
        line
    }

    /// The tolerance under which two fields are equal, if they differ only by rounding.
    fn rounding(&self, one: &str, other: &str) -> Option<Tolerance> {
        let [ones, others] = [one, other].map(tokens);
        if ones.len() != others.len() {
            return None;
        }
        let mut differing = ones.into_iter().zip(others).filter(|(one, other)| one != other);
        differing.try_fold(self.tolerance, |tolerance, (one, other)| {
            Some(tolerance.max(Tolerance::for_rounding(
                Number::parse(one)?,
                Number::parse(other)?,
                self.scale,
            )?))
        })
    }
}

/// For each of `field_texts`, its partner in `line`, and the positions before which `line` has more fields.
fn pair_fields<'a>(field_texts: &[&'a str], line: &'a str) -> (Vec<Option<&'a str>>, Vec<usize>) {
    let theirs = Vec::from_iter(fields(line).into_iter().map(|field| &line[field]));
    if field_texts.len() == theirs.len() {
        return (theirs.into_iter().map(Some).collect(), Vec::new());
    }
    let mut partners = vec![None; field_texts.len()];
    let mut insertions = Vec::new();
    for operation in diff(field_texts, &theirs) {
        let (_, old, new) = operation.as_tag_tuple();
        if old.len() == new.len() {
            old.zip(new).for_each(|(old, new)| partners[old] = Some(theirs[new]));
        } else if old.is_empty() {
            insertions.push(old.start);
        } else if old.len() > new.len() && !new.is_empty() {
            // A timing that outgrows its column runs into the result on its left.
            let left = field_texts[old.start];
            let has_run_into = Number::parse(left).is_some() && theirs[new.start].starts_with(left);
            partners[old.start] = has_run_into.then_some(left);
        }
    }
    (partners, insertions)
}

impl MaskedLine<'_> {
    /// The fields that start with a number, by position, each with that number.
    fn cells(&self) -> Vec<(usize, Number)> {
        let number = |field: &Range<usize>| Number::parse(tokens(&self.text[field.clone()]).first()?);
        self.fields
            .iter()
            .enumerate()
            .filter_map(|(position, field)| Some((position, number(field)?)))
            .collect()
    }

    /// Masks all the bins of a histogram that varies. A few runs leave most bins of a histogram of timings empty.
    fn mask_histograms(&mut self) {
        let is_bin =
            |field: &Range<usize>| field.len() <= 2 && self.text[field.clone()].parse::<u8>().is_ok();
        let mut start = 0;
        for bins in self.fields.chunk_by(|left, right| is_bin(left) && is_bin(right)) {
            let is_masked = &mut self.is_masked[start..start + bins.len()];
            if bins.len() >= MIN_BINS && is_masked.iter().filter(|is_masked| **is_masked).count() > 1 {
                is_masked.fill(true);
            }
            start += bins.len();
        }
    }

    /// The line with its masks. Adjacent masks become one, and the padding around them becomes one space, since
    /// it varies with the masked value.
    fn pattern(&self) -> String {
        let mut pattern = String::new();
        let mut copied = 0;
        for (position, field) in self.fields.iter().enumerate() {
            let spacing = &self.text[copied..field.start];
            let is_masked = self.is_masked[position];
            if is_masked || self.insertions.contains(&position) {
                push_mask(&mut pattern, spacing);
            }
            if !is_masked {
                let follows_mask = pattern.ends_with(ANY_TEXT) && !spacing.is_empty();
                pattern.extend([if follows_mask { " " } else { spacing }, &self.text[field.clone()]]);
            }
            copied = field.end;
        }
        if self.insertions.contains(&self.fields.len()) {
            push_mask(&mut pattern, " ");
        }
        if !pattern.ends_with(ANY_TEXT) {
            pattern += &self.text[copied..];
        }
        pattern
    }
}

fn push_mask(pattern: &mut String, spacing: &str) {
    if !pattern.ends_with(ANY_TEXT) {
        let is_spaced = !spacing.is_empty() && !pattern.is_empty();
        pattern.extend([if is_spaced { " " } else { "" }, ANY_TEXT]);
    }
}

/// Masks the cells that happened not to vary in a column of measurements, such as a `0.00` among timings. The
/// rows of a column are the lines of one shape, or adjacent lines with equally many numbers.
fn mask_columns(lines: &mut [MaskedLine], shapes: &[String]) {
    if !lines.iter().any(|line| line.is_masked.contains(&true)) {
        return;
    }
    let cells = Vec::from_iter(lines.iter().map(MaskedLine::cells));
    let positions = Vec::from_iter(0..lines.len());
    let mut by_shape = HashMap::<_, Vec<usize>>::new();
    for row in 0..lines.len() {
        by_shape.entry((&shapes[row], cells[row].len())).or_default().push(row);
    }
    let adjacent = positions.chunk_by(|above, below| cells[*above].len() == cells[*below].len());
    let tables = adjacent.filter(|rows| rows.len() >= MIN_TABLE_ROWS && cells[rows[0]].len() > 1);
    let mut to_mask = Vec::new();
    for rows in by_shape.values().map(Vec::as_slice).chain(tables) {
        for (column, _) in cells[rows[0]].iter().enumerate() {
            let column = rows.iter().map(|row| (*row, cells[*row][column].0, cells[*row][column].1));
            let (varied, steady): (Vec<_>, Vec<_>) =
                column.partition(|(row, field, _)| lines[*row].is_masked[*field]);
            if 3 * varied.len() < rows.len() {
                continue;
            }
            let units: HashSet<u64> = varied.iter().map(|(.., number)| number.unit.to_bits()).collect();
            let is_like_varied = |number: &Number| {
                number.significant_digits <= COARSE_DIGITS && units.contains(&number.unit.to_bits())
            };
            to_mask.extend(steady.into_iter().filter(|(.., number)| is_like_varied(number)));
        }
    }
    for (row, field, _) in to_mask {
        lines[row].is_masked[field] = true;
    }
}

#[cfg(test)]
mod tests {
    use super::super::pattern::mismatch;
    use super::*;

    fn learn(texts: &[&str]) -> (String, Tolerance) {
        let mut learner = Learner { tolerance: Tolerance::default(), scale: 1.0 };
        let variants = Vec::from_iter(texts[1..].iter().map(|text| Variant { text, is_partial: false }));
        (learner.pattern(texts[0], &variants), learner.tolerance)
    }

    #[track_caller]
    fn check(texts: &[&str], pattern: &str) {
        assert_eq!(learn(texts).0, pattern);
    }

    #[test]
    fn only_what_varied_is_masked() {
        check(
            &["time = 1.5e-2, wall = 1.0e-4", "time = 1.5e-2, wall = 7.3e+1"],
            "time = 1.5e-2, wall = [..]\n",
        );
        check(&["Wed Dec 30 08:36:27 2026: go", "Fri Mar  2 11:36:01 2029: go"], "[..]: go\n");
        check(
            &["os '7.3.0-fc' on vm, 4 vm", "os '9.1.0-fc' on far-1.org, 4 vm"],
            "os '[..]' on [..], 4 vm\n",
        );
    }

    #[test]
    fn units_and_widths_may_change_with_the_value() {
        check(&["took   12 ms for 7", "took 3 min 2.5 s for 7"], "took [..] for 7\n");
        check(&["1  599.17    4.43  448", "1  599.1712345.67  448"], "1  599.17 [..] 448\n");
    }

    #[test]
    fn lines_that_come_and_go_leave_those_between_them_checked() {
        check(&["a\nretry\ne 1\ne 2\nz\n", "a\ne 1\ne 2\nslow\nz\n"], "a\n[...]\ne 1\ne 2\n[...]\nz\n");
        check(&["at 3%\nat 9%\nsum 4\n", "at 2%\nat 5%\nat 8%\nsum 4\n"], "[...]\nsum 4\n");
    }

    #[test]
    fn lines_that_change_places_may_come_in_any_order() {
        check(&["t 1\nt 2\nin 0.1 s\n", "t 2\nt 1\nin 0.7 s\n"], "[any order]\nt 1\nt 2\nin [..] s\n");
        check(
            &["io 3 0.2\nsolve 5 0.1\n", "solve 5 9.1\nio 3 4.2\n"],
            "[any order]\nio 3 [..]\nsolve 5 [..]\n",
        );
    }

    #[test]
    fn a_cell_that_happened_not_to_vary_is_masked_with_its_column() {
        let runs = ["a 1 0.00\nb 2 0.31\nc 4 0.20\n", "a 1 0.00\nb 2 7.11\nc 4 3.52\n"];
        check(&runs, "a 1 [..]\nb 2 [..]\nc 4 [..]\n");
        let runs = ["e 1 12.34\nb 2 0.31\nc 4 0.20\n", "e 1 12.34\nb 2 7.11\nc 4 3.52\n"];
        check(&runs, "e 1 12.34\nb 2 [..]\nc 4 [..]\n");
    }

    #[test]
    fn a_histogram_that_varies_is_masked_whole() {
        check(&["bins: 1 0 1 0 0 1 of 3", "bins: 1 1 0 0 0 1 of 3"], "bins: [..] of 3\n");
    }

    #[test]
    fn rounding_widens_the_tolerance_and_is_not_masked() {
        let (pattern, tolerance) =
            learn(&["sum 2.00000000 error 3.1e-13\n", "sum 2.00000050 error -2.2e-13\n"]);
        assert_eq!(pattern, "sum 2.00000000 error 3.1e-13\n");
        assert_eq!(tolerance, Tolerance { relative: 1e-4, absolute: 1e-10 });
        // One run of a clock may be close by chance.
        assert_eq!(learn(&["1798619787.25", "1798619787.75", "1999999999.00"]).1, Tolerance::default());
    }

    #[test]
    fn a_run_that_ended_early_masks_no_result() {
        let mut learner = Learner { tolerance: Tolerance::default(), scale: 1.0 };
        let early = Variant { text: "on far\nend 9.87654 in 70.2 s\n", is_partial: true };
        let pattern = learner.pattern("on vm\nstep 1\nend 1.23456 in 0.0 s\n", &[early]);
        assert_eq!(pattern, "on [..]\nstep 1\nend 1.23456 in [..] s\n");
    }

    #[test]
    fn a_pattern_fits_everything_that_it_was_made_from() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["a", "b", "1", "-2.5 ", "1e9 ", " ", " ", "\n", "\n", ":", "é", "[..]", "=", "."];
        for _ in 0..3_000 {
            let texts = [(); 3].map(|()| {
                (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
            });
            let (pattern, tolerance) = learn(&texts.each_ref().map(String::as_str));
            let fits = |text: &String| mismatch(&pattern, text, tolerance).is_none();
            assert!(texts.iter().all(fits), "{texts:?} gave {pattern:?}");
        }
    }
}
