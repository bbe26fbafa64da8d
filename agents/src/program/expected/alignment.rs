//! Pairs each line of one text with the line that the same statement printed in another run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::tokens::shape;

/// After this time, the diff of two long and very different texts settles for a coarser answer.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// The lines of a text, each with its [`shape`].
#[derive(Clone)]
pub struct Lines<'a> {
    pub texts: Vec<&'a str>,
    pub shapes: Vec<String>,
}

/// How the lines of another text correspond to those of the reference.
pub struct Alignment<'a> {
    /// For each line of the reference, the other text's line, if it has one.
    pub partners: Vec<Option<&'a str>>,
    /// The lines that only the other text has, each with the position in the reference that it comes before.
    pub extra: Vec<(usize, &'a str)>,
}

pub fn diff<T: Ord + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIME))
}

impl<'a> Lines<'a> {
    pub fn of(text: &'a str) -> Lines<'a> {
        Lines { texts: text.lines().collect(), shapes: text.lines().map(shape).collect() }
    }

    /// The lines of each shape, in their order.
    pub fn by_shape(&self) -> HashMap<&str, Vec<&'a str>> {
        let mut groups = HashMap::<&str, Vec<&str>>::new();
        for (shape, text) in self.shapes.iter().zip(&self.texts) {
            groups.entry(shape).or_default().push(text);
        }
        groups
    }

    pub fn align(&self, other: &Lines<'a>) -> Alignment<'a> {
        let mut alignment = Alignment { partners: vec![None; self.texts.len()], extra: Vec::new() };
        if self.shapes == other.shapes {
            alignment.partners = other.texts.iter().copied().map(Some).collect();
            return alignment;
        }
        // A line that each text has exactly once is known by its text, and any other by its shape.
        let mut counts = HashMap::<&str, [usize; 2]>::new();
        for (side, lines) in [self, other].into_iter().enumerate() {
            lines.texts.iter().for_each(|text| counts.entry(text).or_default()[side] += 1);
        }
        let [old, new] = [self, other].map(|lines| {
            let pairs = lines.texts.iter().zip(&lines.shapes);
            Vec::from_iter(pairs.map(|(text, shape)| if counts[text] == [1, 1] { *text } else { shape }))
        });
        let operations = if self.differs_only_in_place(other) {
            diff(&self.shapes, &other.shapes)
        } else {
            diff(&old, &new)
        };
        for operation in operations {
            let (_, old, new) = operation.as_tag_tuple();
            // In blocks of unequal length, only leading lines that start alike are taken for partners.
            let start_alike = |(row, other_row): &(usize, usize)| {
                self.texts[*row].split_whitespace().next()
                    == other.texts[*other_row].split_whitespace().next()
            };
            let pairs = old.clone().zip(new.clone());
            let paired = if old.len() == new.len() {
                old.len()
            } else {
                pairs.clone().take_while(start_alike).count()
            };
            pairs
                .take(paired)
                .for_each(|(row, other_row)| alignment.partners[row] = Some(other.texts[other_row]));
            alignment.extra.extend(new.skip(paired).map(|theirs| (old.start + paired, other.texts[theirs])));
        }
        alignment
    }

    /// Whether every line of another shape merely takes the place of one here, as a line with a date does.
    fn differs_only_in_place(&self, other: &Lines) -> bool {
        let keeps_length = |operation: &DiffOp| operation.old_range().len() == operation.new_range().len();
        self.texts.len() == other.texts.len() && diff(&self.shapes, &other.shapes).iter().all(keeps_length)
    }

    /// Whether `other` has a line of some shape in another place.
    fn has_moved_shape(&self, other: &Lines) -> bool {
        let mut removed = HashSet::new();
        let mut added = HashSet::new();
        for operation in diff(&self.shapes, &other.shapes) {
            let (tag, old, new) = operation.as_tag_tuple();
            if tag != DiffTag::Equal {
                removed.extend(&self.shapes[old]);
                added.extend(&other.shapes[new]);
            }
        }
        removed.intersection(&added).any(|shape| !shape.is_empty())
    }

    /// If the order of lines varies, this puts those of the `others` in the order of this text and returns true.
    pub fn reorder(&self, others: &mut [Lines<'a>]) -> bool {
        let groups = Vec::from_iter(others.iter().map(Lines::by_shape));
        let sorted = |lines: &[&'a str]| {
            let mut lines = lines.to_vec();
            lines.sort_unstable();
            lines
        };
        // Timings may swap places by chance in one run, but the very same lines don't come back in all.
        let mut shuffled = self.by_shape();
        shuffled.retain(|shape, reference_lines| {
            let mut theirs = groups.iter().map(|group| group.get(shape).map_or(&[][..], Vec::as_slice));
            theirs.clone().any(|lines| lines != *reference_lines)
                && theirs.all(|lines| sorted(lines) == sorted(reference_lines))
        });
        if shuffled.is_empty() && !others.iter().any(|other| self.has_moved_shape(other)) {
            return false;
        }
        for other in others {
            *other = self.in_own_order(other, &shuffled);
        }
        true
    }

    /// The lines of `other` in the order of this text. `shuffled` has the shapes whose lines are the same in both.
    fn in_own_order(&self, other: &Lines<'a>, shuffled: &HashMap<&str, Vec<&str>>) -> Lines<'a> {
        let mut positions = HashMap::<&str, VecDeque<usize>>::new();
        for (position, shape) in other.shapes.iter().enumerate() {
            positions.entry(shape).or_default().push_back(position);
        }
        let partners =
            Vec::from_iter(self.shapes.iter().map(|shape| positions.get_mut(shape.as_str())?.pop_front()));
        let mut leftovers = Vec::from_iter(positions.into_values().flatten());
        leftovers.sort_unstable();
        let mut leftovers = leftovers.into_iter();
        let mut texts = Vec::new();
        for (row, partner) in partners.into_iter().enumerate() {
            if shuffled.contains_key(self.shapes[row].as_str()) {
                texts.push(self.texts[row]);
            } else {
                texts.extend(partner.or_else(|| leftovers.next()).map(|position| other.texts[position]));
            }
        }
        texts.extend(leftovers.map(|position| other.texts[position]));
        Lines { shapes: texts.iter().map(|text| shape(text)).collect(), texts }
    }
}
