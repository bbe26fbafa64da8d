//! Small helpers for the sentences that findings, warnings and reports are made of.

/// A number with its noun in the singular or the plural: "1 rank", "3 ranks".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Makes text safe for a terminal, by spelling out its control characters.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// How many of `total` items a list leaves out if it shows at most `shown`. `None` if it shows them all.
pub fn omitted(total: usize, shown: usize) -> Option<usize> {
    (total > shown).then(|| total - shown)
}

/// What follows a list that shows at most `shown` of `total` items: " and 2 more", or nothing.
pub fn and_more(total: usize, shown: usize) -> String {
    omitted(total, shown).map(|more| format!(" and {more} more")).unwrap_or_default()
}

/// What follows the one file that a warning names, of `total` files: " (like 2 other files)", or nothing.
pub fn like_other_files(total: usize) -> String {
    omitted(total, 1).map(|others| format!(" (like {})", count(others, "other file"))).unwrap_or_default()
}

/// The last component of a path.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
