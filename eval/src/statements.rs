//! The lines that each statement of a C or C++ file takes up, from its text alone. `changes.rs` uses this.
//!
//! The preprocessor joins the lines of a macro's arguments and of a pragma, so only the file itself tells
//! which lines belong together. The header of an `if`, a loop or a function counts as a statement.

use std::ops::Range;

use vali_model::source_text::{is_word, token_length};

#[derive(Debug, Default)]
pub struct Statement {
    /// Its lines, without those of the blocks inside it.
    pub lines: Vec<Range<u32>>,
    /// The lines of blocks that may be arguments of a macro, whose code is all on the macro's first line.
    pub blocks: Vec<Range<u32>>,
}

struct Token<'a> {
    text: &'a [u8],
    lines: Range<u32>,
}

/// The tokens of the code, and the lines of each preprocessor directive.
fn tokenize(mut text: &[u8]) -> (Vec<Token<'_>>, Vec<Range<u32>>) {
    let mut tokens = Vec::new();
    let mut directives = Vec::new();
    let mut directive_start = None;
    let mut line = 1;
    while !text.is_empty() {
        let token;
        (token, text) = text.split_at(token_length(text));
        let last = line + token.iter().filter(|byte| **byte == b'\n').count() as u32;
        match token {
            b"\n" => {
                if let Some(start) = directive_start.take() {
                    directives.push(start..last);
                }
            }
            b"#" => directive_start = directive_start.or(Some(line)),
            // These are comments, and backslashes that join lines.
            [b'/', _, ..] | [b'\\', ..] => {}
            _ if directive_start.is_some() || token[0].is_ascii_whitespace() => {}
            _ => tokens.push(Token { text: token, lines: line..last + 1 }),
        }
        line = last;
    }
    (tokens, directives)
}

/// For each token, whether it is a brace around statements, rather than one of an initializer.
fn braces_with_statements(tokens: &[Token]) -> Vec<bool> {
    let mut has_statements = vec![false; tokens.len()];
    let mut open = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token.text {
            b"{" => open.push(index),
            b"}" => {
                let Some(start) = open.pop() else { continue };
                let previous = start.checked_sub(1).map_or(&b";"[..], |before| tokens[before].text);
                let is_macro_or_empty_body = previous == b")"
                    && tokens.get(index + 1).is_none_or(|next| !matches!(next.text, b";" | b"," | b")"));
                has_statements[start] |= is_macro_or_empty_body || matches!(previous, b";" | b"else" | b"do");
                has_statements[index] = has_statements[start];
                // A brace that starts with a block, as that of a namespace does, holds statements too.
                let starts_statement = has_statements[start] && previous != b"]";
                if starts_statement && let Some(outer) = open.last() {
                    has_statements[*outer] = true;
                }
            }
            b";" => {
                if let Some(start) = open.last() {
                    has_statements[*start] = true;
                }
            }
            _ => {}
        }
    }
    has_statements
}

/// A statement whose end has not been read yet.
#[derive(Default)]
struct Unfinished<'a> {
    statement: Statement,
    first_word: &'a [u8],
    /// How many brackets are open.
    depth: usize,
    /// The statement has come to an `=` or a `return`, so a block can only be a part of an expression.
    has_value: bool,
    /// A block in the statement is then a lambda's body, and not the argument of a macro.
    has_lambda: bool,
}

impl Unfinished<'_> {
    fn extend_to(&mut self, token: &Token) {
        match self.statement.lines.last_mut() {
            Some(lines) => lines.end = token.lines.end,
            None => self.statement.lines.push(token.lines.clone()),
        }
    }

    /// Whether `token`, which was the latest to be added, ends the statement.
    fn ends_with(&self, token: &Token, next: Option<&Token>) -> bool {
        let starts_line = |next: &Token| next.lines.start >= token.lines.end && is_word(next.text[0]);
        match (token.text, self.first_word) {
            _ if self.depth > 0 => false,
            (b";" | b"else" | b"do" | b"try", _) => true,
            (b")", b"if" | b"for" | b"while" | b"switch" | b"catch") => true,
            // A macro that stands for a whole statement or header needs no `;`.
            (b")", _) => !self.has_value && next.is_some_and(starts_line),
            (b":", b"case" | b"default" | b"public" | b"protected" | b"private") => true,
            _ => false,
        }
    }
}

/// The statements and directives in `text`.
pub fn find(text: &[u8]) -> Vec<Statement> {
    let (tokens, directives) = tokenize(text);
    let is_block = braces_with_statements(&tokens);
    let directive = |lines| Statement { lines: vec![lines], blocks: Vec::new() };
    let mut found: Vec<Statement> = directives.into_iter().map(directive).collect();
    let mut current = Unfinished::default();
    // For each open block, the statement that goes on after it, if there is one.
    let mut around = Vec::<Option<Unfinished>>::new();
    for (index, token) in tokens.iter().enumerate() {
        let previous = index.checked_sub(1).map_or(&b";"[..], |before| tokens[before].text);
        if is_block[index] && token.text == b"{" {
            let mut outer = std::mem::take(&mut current);
            if outer.depth > 0 || outer.has_value {
                outer.extend_to(token);
                around.push(Some(outer));
            } else {
                found.push(outer.statement);
                around.push(None);
            }
            continue;
        }
        if is_block[index] {
            found.push(std::mem::take(&mut current).statement);
            if let Some(outer) = around.pop().flatten() {
                current = outer;
                let start = current.statement.lines.last().map_or(0, |lines| lines.end - 1);
                if !current.has_lambda {
                    current.statement.blocks.push(start..token.lines.end);
                }
                current.statement.lines.push(token.lines.clone());
            }
            continue;
        }
        if current.statement.lines.is_empty() {
            current.first_word = token.text;
        }
        current.extend_to(token);
        current.has_lambda |= token.text == b"[" && matches!(previous, b"(" | b"," | b"=" | b"return");
        match token.text {
            b"(" | b"[" | b"{" => current.depth += 1,
            b")" | b"]" | b"}" => current.depth = current.depth.saturating_sub(1),
            b"=" if current.depth == 0 && current.first_word != b"template" => {
                let mut earlier = tokens[..index].iter().rev().take(3);
                current.has_value |= !earlier.any(|earlier| earlier.text == b"operator");
            }
            b"return" => current.has_value = true,
            _ => {}
        }
        if current.ends_with(token, tokens.get(index + 1)) {
            found.push(std::mem::take(&mut current).statement);
        }
    }
    found.push(current.statement);
    found
}

#[cfg(test)]
mod tests {
    /// The first and last line of each part of the statements that take up several lines.
    fn long_statements(text: &str) -> Vec<Vec<(u32, u32)>> {
        let parts = |statement: super::Statement| {
            Vec::from_iter(statement.lines.iter().map(|lines| (lines.start, lines.end - 1)))
        };
        let mut found = Vec::from_iter(super::find(text.as_bytes()).into_iter().map(parts));
        found.retain(|parts| parts.first().map(|first| first.0) != parts.last().map(|last| last.1));
        found.sort();
        found
    }

    #[test]
    fn headers_initializers_macros_and_pragmas_span_their_lines() {
        let text = "int f(int a,\n int b) {\n if (a &&\n b)\n g(\"(;\", // )\n ')');\n else\n a++;\n\
                    int v[] = {\n {1},\n 2};\n#pragma omp for \\\n nowait\n for (a = 0;\n a < b; a++)\n\
                    EACH(a)\n h(R\"x(;\n)x\");\n}\n";
        let expected = [(1, 2), (3, 4), (5, 6), (9, 11), (12, 13), (14, 15), (17, 18)];
        assert_eq!(long_statements(text), expected.map(|lines| vec![lines]));
    }

    #[test]
    fn the_body_of_a_lambda_is_no_part_of_the_call_around_it() {
        let text = "void f() {\n run(1,\n [&] {\n a();\n b();\n },\n 2);\n c();\n}\n";
        assert_eq!(long_statements(text), [vec![(2, 3), (6, 7)]]);
    }
}
