//! Small helpers for the sentences that findings, warnings and reports are made of.

/// A number with its noun in the singular or the plural: "1 rank", "3 ranks".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Makes text safe for a terminal, by spelling out its control characters.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
