//! Breaks the statements and comments of a generated test into lines of a readable width.

const WIDTH: usize = 110;

/// Lines that are being filled, piece by piece.
struct Lines<'a> {
    lines: Vec<String>,
    /// The length of the first line while it has nothing but its prefix.
    empty_length: usize,
    /// What each line after the first starts with.
    continuation: &'a str,
}

impl<'a> Lines<'a> {
    fn new(prefix: &str, continuation: &'a str) -> Lines<'a> {
        Lines { lines: vec![prefix.into()], empty_length: prefix.len(), continuation }
    }

    /// Adds `piece` to the last line, or to a new one if it doesn't fit and the line `may_break` before it.
    fn push(&mut self, piece: &str, may_break: bool) {
        let fits =
            |line: &str| line.len() + piece.trim_end().len() <= WIDTH || line.len() <= self.empty_length;
        match self.lines.last_mut() {
            Some(line) if !may_break || fits(line) => *line += piece,
            _ => self.lines.push(format!("{}{piece}", self.continuation)),
        }
    }

    fn text(self) -> String {
        self.lines.iter().map(|line| line.trim_end().to_owned() + "\n").collect()
    }
}

/// A statement at `depth` levels of indentation. It is broken after commas, but never inside a string literal.
pub fn statement(text: &str, depth: usize) -> String {
    let continuation = "  ".repeat(depth + 2);
    let mut lines = Lines::new(&"  ".repeat(depth), &continuation);
    let mut is_in_string = false;
    for piece in text.split_inclusive(", ") {
        lines.push(piece, !is_in_string);
        let unescaped_quotes = piece.replace("\\\\", "").replace("\\\"", "").matches('"').count();
        is_in_string ^= unescaped_quotes % 2 == 1;
    }
    lines.text()
}

/// `text` as `//` comments. It may quote the user's code, so whatever could end the comment or carry it on to the
/// next line is removed: line breaks, backslashes, and the trigraph for a backslash.
pub fn comment(text: &str) -> String {
    let safe = text.replace(|c: char| c.is_control() || c == '\\', " ").replace("??/", "?");
    let mut lines = Lines::new("// ", "// ");
    for word in safe.split_inclusive(' ') {
        lines.push(word, true);
    }
    lines.text()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_not_broken_inside_a_string() {
        let wrapped = statement(&format!("f(\"{}\", 1);", "word, ".repeat(30)), 0);
        assert_eq!(wrapped.lines().count(), 2);
        assert!(wrapped.ends_with("\",\n    1);\n"));
    }

    #[test]
    fn no_text_gets_out_of_a_comment() {
        assert_eq!(comment("one\nexit(1); \\"), "// one exit(1);\n");
    }
}
