//! Says what a case tests: in its file's name, and in a sentence.

use std::collections::BTreeMap;

use vali_elem::Element;
use vali_eval::ElementAt;
use vali_eval::text::count;
use vali_model::{EdgeOutcome, Program};

use super::inputs::{Edit, InputSpace};

/// How many edits a name and a sentence show.
const EDITS_IN_NAME: usize = 3;
const EDITS_IN_SENTENCE: usize = 8;
const LONGEST_NAME: usize = 48;

/// The part of a file's name that stands for these edits of the user's invocation, such as `-meshtype-hex-2-ranks`.
pub fn name_part(edits: &[Edit]) -> String {
    let described: Vec<String> = edits.iter().take(EDITS_IN_NAME).map(InputSpace::describe).collect();
    let words =
        described.iter().flat_map(|edit| edit.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let mut name = String::new();
    for word in words.filter(|word| !word.is_empty()) {
        if name.len() + word.len() >= LONGEST_NAME {
            break;
        }
        name.extend(["-", word]);
    }
    name
}

/// How a case differs from the user's invocation, as the start of a sentence: "With -e and 2 ranks, it".
pub fn subject(edits: &[Edit]) -> String {
    let described: Vec<String> = edits.iter().take(EDITS_IN_SENTENCE).map(InputSpace::describe).collect();
    match &described[..] {
        [] => "It".into(),
        _ => format!(
            "With {}{}, it",
            described.join(", "),
            vali_eval::text::and_more(edits.len(), EDITS_IN_SENTENCE)
        ),
    }
}

/// What some elements amount to: "12 lines and 3 branches, most of them in `refine`".
pub fn describe_elements<'a>(program: &Program, elements: impl Iterator<Item = &'a ElementAt>) -> String {
    let mut lines = 0;
    let mut branches = 0;
    let mut others = 0;
    let mut by_function = BTreeMap::<_, usize>::new();
    for (element, _) in elements {
        match *element {
            Element::Line { .. } => lines += 1,
            Element::Edge { function, edge, .. } => {
                branches +=
                    usize::from(program.functions[function].edges[edge].outcome != EdgeOutcome::Always);
                *by_function.entry(function).or_default() += 1;
            }
            Element::Node { function, .. } => *by_function.entry(function).or_default() += 1,
            _ => others += 1,
        }
    }
    let counts = [(lines, "line"), (branches, "branch outcome"), (others, "other element")];
    let parts: Vec<String> =
        counts.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(*number, noun)).collect();
    let function = by_function
        .into_iter()
        .max_by_key(|(_, count)| *count)
        .map(|(function, _)| &program.functions[function].name);
    let parts = if parts.is_empty() { "elements".into() } else { parts.join(", ") };
    function.map_or(parts.clone(), |function| format!("{parts}, chiefly in {function}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::search::inputs::{Key, Source};

    #[test]
    fn a_name_has_only_plain_characters_and_stays_short() {
        let set =
            |name: &str, value: &str| Edit::set(&Key::new(&Source::Arguments, name), vec![value.into()]);
        assert_eq!(name_part(&[set("--mesh=", "../a b;é"), Edit::Ranks(2)]), "-mesh-a-b-2-ranks");
        assert_eq!(name_part(&[set("-o", &"x".repeat(300))]), "-o");
        assert_eq!(subject(&[set("-m", "eam"), Edit::Threads(1)]), "With -m eam, 1 thread, it");
    }
}
