//! Matches a text against a pattern.
//!
//! In a pattern, the mask `[..]` stands for any text within a line, and a line `[...]` for any lines. A first
//! line `[any order]` lets the lines come in any order. Spacing is ignored, and decimals have a tolerance.

use std::collections::{HashMap, VecDeque};

use super::tokens::{ANY_TEXT, shape, tokens};
use super::tolerance::Tolerance;

pub const ANY_LINES: &str = "[...]";
pub const ANY_ORDER: &str = "[any order]";

/// Where a text departs from its pattern.
#[derive(Debug, PartialEq)]
pub struct Mismatch<'a> {
    /// The line of the pattern. It is `None` if the text has a line too many.
    pub expected: Option<&'a str>,
    /// The line of the text, with its number. It is `None` if the text lacks a line.
    pub found: Option<(usize, &'a str)>,
}

/// Matches `item_count` items against the `parts` of a pattern, in which `mask` stands for any run of items, as
/// `*` does in a glob. `same` compares a part with the item at a position. The error has the positions of the
/// furthest part that could not be matched, and of the first item that it was tried on.
fn fit(
    parts: &[&str],
    item_count: usize,
    mask: &str,
    same: impl Fn(&str, usize) -> bool,
) -> Result<(), (usize, usize)> {
    let mut in_parts = 0;
    let mut in_items = 0;
    // The positions in both just after the latest mask. On a mismatch, that mask takes one more item.
    let mut after_mask = None;
    let mut furthest = None::<(usize, usize)>;
    while in_parts < parts.len() || in_items < item_count {
        match parts.get(in_parts) {
            Some(part) if *part == mask => {
                in_parts += 1;
                after_mask = Some((in_parts, in_items));
            }
            Some(part) if in_items < item_count && same(part, in_items) => {
                in_parts += 1;
                in_items += 1;
            }
            _ => {
                let failure = furthest.filter(|(part, _)| *part >= in_parts).unwrap_or((in_parts, in_items));
                furthest = Some(failure);
                let Some((part, item)) = after_mask.filter(|_| in_items < item_count) else {
                    return Err(failure);
                };
                (in_parts, in_items) = (part, item + 1);
                after_mask = Some((in_parts, in_items));
            }
        }
    }
    Ok(())
}

pub fn line_matches(pattern: &str, line: &str, tolerance: Tolerance) -> bool {
    if pattern == line {
        return true;
    }
    let found = tokens(line);
    let same = |part: &str, position: usize| tolerance.accepts_token(part, found[position]);
    fit(&tokens(pattern), found.len(), ANY_TEXT, same).is_ok()
}

/// Whether a file's name fits a pattern, in which `[..]` is any text.
pub fn name_matches(pattern: &str, name: &str) -> bool {
    let mut pieces = Vec::from_iter(pattern.split(ANY_TEXT)).into_iter();
    let Some(rest) = name.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let after_middle = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    after_middle.is_some_and(|rest| rest.ends_with(last))
}

/// Where `text` departs from `pattern`, if it does.
pub fn mismatch<'a>(pattern: &'a str, text: &'a str, tolerance: Tolerance) -> Option<Mismatch<'a>> {
    let wanted = Vec::from_iter(pattern.lines());
    let lines = Vec::from_iter(text.lines());
    if wanted.first() == Some(&ANY_ORDER) && lines.first() != Some(&ANY_ORDER) {
        return unordered_mismatch(&wanted[1..], &lines, tolerance);
    }
    let same = |part: &str, position: usize| line_matches(part, lines[position], tolerance);
    let (part, position) = fit(&wanted, lines.len(), ANY_LINES, same).err()?;
    Some(Mismatch {
        expected: wanted.get(part).copied(),
        found: lines.get(position).map(|line| (position + 1, *line)),
    })
}

fn unordered_mismatch<'a>(
    wanted: &[&'a str],
    lines: &[&'a str],
    tolerance: Tolerance,
) -> Option<Mismatch<'a>> {
    // Equal lines are paired first, which leaves few for the slow search below.
    let mut positions = HashMap::<&str, VecDeque<usize>>::new();
    for (position, line) in lines.iter().enumerate() {
        positions.entry(line).or_default().push_back(position);
    }
    let mut unpaired = wanted.to_vec();
    unpaired
        .retain(|part| *part != ANY_LINES && positions.get_mut(part).and_then(VecDeque::pop_front).is_none());
    let mut free = Vec::from_iter(positions.into_values().flatten());
    // Lines that differ only by rounding sort alike, so each is found near the front.
    free.sort_by_key(|position| (lines[*position], *position));
    let mut free = VecDeque::from(free);
    // A line with masks chooses late, so that it can't take the only line that fits a stricter one.
    unpaired.sort_by_cached_key(|part| {
        let looseness = part.contains(ANY_TEXT).then(|| std::cmp::Reverse(tokens(part).len()));
        (looseness, *part)
    });
    let mut missing = None;
    for part in unpaired {
        match free.iter().position(|position| line_matches(part, lines[*position], tolerance)) {
            Some(index) => drop(free.remove(index)),
            None => {
                missing = Some(part);
                break;
            }
        }
    }
    let found = match missing {
        Some(part) => {
            let wanted_shape = shape(part);
            free.iter().find(|position| shape(lines[**position]) == wanted_shape).or(free.front())
        }
        None if wanted.contains(&ANY_LINES) => return None,
        None => Some(free.front()?),
    };
    Some(Mismatch { expected: missing, found: found.map(|position| (position + 1, lines[*position])) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, text: &str) -> bool {
        mismatch(pattern, text, Tolerance::LOOSE).is_none()
    }

    #[test]
    fn rounding_is_tolerated_but_another_result_is_not() {
        assert!(matches("sum = 0.30000000000000004\n", "sum =  0.3\n"));
        assert!(matches("x=1.23457e+03,", "x=1.23456e+03,"));
        assert!(!matches("0.1", "0.2"));
        assert!(!matches("10000000", "10000001"));
        assert!(!matches("3\n", "3\n3\n"));
        assert!(!matches("pid [..] got 7", "pid 9 got 8"));
    }

    #[test]
    fn lines_in_any_order_may_have_masks() {
        let pattern = "[any order]\n[..]\nb took [..]\na 1.0000000\n";
        assert!(matches(pattern, "b took 3\na 1.0000001\nz\n"));
        assert!(!matches(pattern, "b took 3\na 2.0\nz\n"));
        assert!(!matches(pattern, "b took 3\na 1.0\nz\nz\n"));
    }

    #[test]
    fn the_line_that_differs_is_found_behind_a_mask_of_lines() {
        let found = mismatch("a\n[...]\nb\nsum 3\n", "a\nx\nx\nb\nsum 4\n", Tolerance::LOOSE);
        assert_eq!(found, Some(Mismatch { expected: Some("sum 3"), found: Some((5, "sum 4")) }));
    }

    #[test]
    fn a_name_is_matched_by_its_characters() {
        assert!(name_matches("run[..].log", "run41.log") && name_matches("a.txt", "a.txt"));
        assert!(!name_matches("run[..].log", "run41.txt") && !name_matches("a", "ab"));
    }
}
