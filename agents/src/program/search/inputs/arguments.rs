//! Reads a command's arguments as settings, and edits them.
//!
//! ```text
//! deck.in  -P 2 2  --steps=4  -n5  -O api=POSIX  tol=0.1
//! #0       -P      --steps=   -n   -O api=       tol=
//! ```

use std::ops::Range;

use super::number::Number;
use super::setting::{Edit, Key, Setting, Source, count_occurrences};

/// A setting, and where it is among the arguments.
struct Located {
    setting: Setting,
    words: Range<usize>,
    /// The start of its last word, if its one value is attached to that, as `--steps=` is in `--steps=4`.
    attached_to: Option<String>,
}

/// Whether a word looks like an option, and not like a negative number or a rule of dashes.
pub fn is_option(word: &str) -> bool {
    let name = word.strip_prefix("--").or_else(|| word.strip_prefix('-')).unwrap_or_default();
    let name = name.split('=').next().unwrap_or_default();
    Number::parse(word).is_none()
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.contains(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:+".contains(c))
}

/// Splits `--steps=4` or `tol=0.1` after the `=`.
fn split_assignment(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_at(word.find('=')? + 1);
    let is_name = name.len() > 1 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:=".contains(c));
    is_name.then_some((name, value))
}

/// Splits `-n5` after the letter.
fn split_short_option(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_at_checked(2)?;
    (is_option(name) && !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()))
        .then_some((name, value))
}

fn locate(arguments: &[String]) -> Vec<Located> {
    let source = &Source::Arguments;
    let mut located: Vec<Located> = Vec::new();
    let mut positional_count = 0;
    let mut start = 0;
    while let Some(word) = arguments.get(start) {
        let following = &arguments[start + 1..];
        let nested =
            following.first().filter(|next| !is_option(next)).and_then(|next| split_assignment(next));
        let (key, values, word_count, attached_to) =
            if let Some((name, value)) = split_assignment(word).or_else(|| split_short_option(word)) {
                (Key::new(source, name), vec![value.into()], 1, Some(name))
            } else if !is_option(word) {
                positional_count += 1;
                (Key::positional(source, positional_count - 1), vec![word.clone()], 1, None)
            } else if let Some((name, value)) = nested {
                (Key::new(source, format!("{word} {name}")), vec![value.into()], 2, Some(name))
            } else {
                let is_value =
                    |next: &&String| !is_option(next) && *next != "--" && split_assignment(next).is_none();
                let values: Vec<String> = following.iter().take_while(is_value).cloned().collect();
                let word_count = 1 + values.len();
                (Key::new(source, word), values, word_count, None)
            };
        located.push(Located {
            setting: Setting { key, occurrence: 0, values, comment: String::new() },
            words: start..start + word_count,
            attached_to: attached_to.map(String::from),
        });
        start += word_count;
    }
    count_occurrences(located.iter_mut().map(|located| &mut located.setting));
    located
}

pub fn settings_in_arguments(arguments: &[String]) -> Vec<Setting> {
    locate(arguments).into_iter().map(|located| located.setting).collect()
}

/// The words that spell a new setting.
pub(super) fn words_of(key: &Key, values: &[String]) -> Vec<String> {
    if key.is_positional() {
        return values.to_vec();
    }
    let mut words: Vec<String> = key.name.split(' ').map(String::from).collect();
    match words.last_mut().filter(|word| word.ends_with('=')) {
        Some(word) => word.push_str(&values.join(",")),
        None => words.extend_from_slice(values),
    }
    words
}

/// Applies an edit to the arguments. It gives `None` if the setting to remove or repeat is not there.
pub(super) fn edit(arguments: &mut Vec<String>, edit: &Edit) -> Option<()> {
    let located = locate(arguments);
    let find = |key: &Key, occurrence: usize| {
        located.iter().find(|located| located.setting.key == *key && located.setting.occurrence == occurrence)
    };
    let (replaced, words) = match edit {
        Edit::Remove { key, occurrence } => (find(key, *occurrence)?.words.clone(), Vec::new()),
        Edit::Repeat { key, occurrence } => {
            let words = find(key, *occurrence)?.words.clone();
            (words.end..words.end, arguments[words].to_vec())
        }
        Edit::Set { key, occurrence, values, before } => match find(key, *occurrence) {
            Some(Located { words, attached_to: Some(start), .. }) => {
                (words.end - 1..words.end, vec![format!("{start}{}", values.join(","))])
            }
            Some(Located { words, .. }) => (words.clone(), words_of(key, values)),
            None => {
                let end_of_options =
                    arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
                let position = match before.filter(|_| !located.is_empty() && !key.is_positional()) {
                    Some(before) => located[before % located.len()].words.start.min(end_of_options),
                    None if key.is_positional() => arguments.len(),
                    None => end_of_options,
                };
                (position..position, words_of(key, values))
            }
        },
        _ => return None,
    };
    arguments.splice(replaced, words);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    fn edited(arguments: &str, change: Edit) -> String {
        let mut arguments = words(arguments);
        edit(&mut arguments, &change).unwrap();
        arguments.join(" ")
    }

    fn set(name: &str, values: &str) -> Edit {
        Edit::set(&Key::new(&Source::Arguments, name), words(values))
    }

    #[test]
    fn every_common_spelling_of_an_option_is_one_setting() {
        let settings =
            settings_in_arguments(&words("deck.in -P 2 -1 --steps=4 7 -n5 -v -O api=POSIX tol=0.1 -27pt"));
        let shown: Vec<String> =
            settings.iter().map(|setting| format!("{}{:?}", setting.key.name, setting.values)).collect();
        assert_eq!(
            shown.join(" "),
            r#"#0["deck.in"] -P["2", "-1"] --steps=["4"] #1["7"] -n["5"] -v[] -O api=["POSIX"] tol=["0.1"] -27pt[]"#
        );
    }

    #[test]
    fn a_changed_setting_keeps_its_spelling_and_a_new_one_goes_last() {
        assert_eq!(edited("-n5 -v", set("-n", "7")), "-n7 -v");
        assert_eq!(edited("--steps=4 x", set("--steps=", "8")), "--steps=8 x");
        assert_eq!(edited("-v", set("-O api=", "MPIIO")), "-v -O api=MPIIO");
        assert_eq!(edited("-v -- file", set("-P", "1 2")), "-v -P 1 2 -- file");
        let key = Key::new(&Source::Arguments, "-P");
        assert_eq!(edited("-P 2 2 -v", Edit::Remove { key, occurrence: 0 }), "-v");
    }
}
