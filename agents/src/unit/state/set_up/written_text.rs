//! Gives a piece of preprocessed code as its author wrote it. A test must keep macros such as `MPI_COMM_WORLD`, since they
//! expand differently with another MPI.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use vali_front::Source;
use vali_front::lexer::{self, Span, is_word_byte};

use crate::unit::build::file_under_test::line_range;

/// A statement with more tokens than this is too long for a set-up.
const MAX_TOKENS: usize = 400;
static BLOCK_COMMENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:\\.|[^"\\])*"|/\*(?s:.*?)(?:\*/|$)"#).ok());

/// A token as it is written, with the white space before it.
#[derive(Clone, Debug)]
pub struct Word {
    pub space: String,
    pub text: String,
}

/// The words of some lines, without their comments.
fn words_of(lines: &[String]) -> Option<Vec<Word>> {
    let joined = lines.join("\n");
    let keep_strings = |found: &regex_lite::Captures| {
        if found[0].starts_with('"') { found[0].to_owned() } else { String::new() }
    };
    let text = BLOCK_COMMENT.as_ref()?.replace_all(&joined, keep_strings);
    let (mut tokens, mut at) = (Vec::new(), 0);
    while at < text.len() {
        at = lexer::line(text.as_bytes(), at, &mut tokens) + 1;
    }
    let ends = [0].into_iter().chain(tokens.iter().map(|token| token.end));
    let word = |(token, end): (&Span, usize)| {
        Some(Word { space: text.get(end..token.start)?.into(), text: text.get(token.clone())?.into() })
    };
    tokens.iter().zip(ends).map(word).collect()
}

/// The positions after each run of `tokens` from `start` on whose brackets are balanced, the shortest first.
pub fn balanced_ends<T: AsRef<[u8]>>(tokens: &[T], start: usize) -> impl Iterator<Item = usize> {
    let depths = tokens[start..].iter().scan(0, |depth, token| {
        *depth += match token.as_ref() {
            b"(" | b"[" | b"{" => 1,
            b")" | b"]" | b"}" => -1,
            _ => 0,
        };
        (*depth >= 0).then_some(*depth)
    });
    (start + 1..).zip(depths).filter(|(_, depth)| *depth == 0).map(|(end, _)| end)
}

/// Pairs the positions between written tokens with those between expanded ones.
struct Alignment<'a> {
    written: Vec<&'a [u8]>,
    expanded: Vec<&'a [u8]>,
    dead_ends: HashSet<(usize, usize)>,
    /// The pairs that have been found, from the last on.
    pairs: Vec<(usize, usize)>,
}

impl Alignment<'_> {
    /// Whether the tokens from these positions on can be paired. A name that differs is taken for a macro.
    fn pairs_from(&mut self, written: usize, expanded: usize) -> bool {
        let Some(token) = self.written.get(written) else {
            self.pairs.extend((expanded == self.expanded.len()).then_some((written, expanded)));
            return expanded == self.expanded.len();
        };
        if !self.dead_ends.insert((written, expanded)) {
            return false;
        }
        let mut next = Vec::new();
        if self.expanded.get(expanded) == Some(token) {
            next.push((written + 1, expanded + 1));
        } else if is_word_byte(token[0]) && !token[0].is_ascii_digit() {
            let has_arguments = self.written.get(written + 1).is_some_and(|open| *open == b"(");
            let after_arguments = balanced_ends(&self.written, written + 1).next().filter(|_| has_arguments);
            for after_macro in [written + 1].into_iter().chain(after_arguments) {
                next.extend(
                    balanced_ends(&self.expanded, expanded).chain([expanded]).map(|end| (after_macro, end)),
                );
            }
        }
        let is_paired = next.into_iter().any(|(written, expanded)| self.pairs_from(written, expanded));
        self.pairs.extend(is_paired.then_some((written, expanded)));
        is_paired
    }
}

/// The words that `span` comes from. `lines` are those of its file. It is `None` if the span starts or ends inside a
/// macro, or holds a directive.
pub fn written_words(source: &Source, span: &Span, lines: &[String]) -> Option<Vec<Word>> {
    let (file, numbers) = (source.place(span.start).0, line_range(source, span));
    let words = words_of(lines.get((*numbers.start() as usize).checked_sub(1)?..*numbers.end() as usize)?)?;
    let is_on_lines = |token: &usize| {
        let (other_file, line) = source.place(source.tokens[*token].start);
        other_file == file && numbers.contains(&line)
    };
    let tokens = source.tokens_in(span);
    let first = (0..tokens.start).rev().take_while(is_on_lines).last().unwrap_or(tokens.start);
    let end =
        (tokens.end..source.tokens.len()).take_while(is_on_lines).last().map_or(tokens.end, |last| last + 1);
    if words.len().max(end - first) > MAX_TOKENS {
        return None;
    }
    let mut alignment = Alignment {
        written: words.iter().map(|word| word.text.as_bytes()).collect(),
        expanded: (first..end).map(|token| source.token(token)).collect(),
        dead_ends: HashSet::new(),
        pairs: Vec::new(),
    };
    alignment.pairs_from(0, 0).then_some(())?;
    let (start, _) = alignment.pairs.iter().find(|(_, expanded)| first + expanded == tokens.start)?;
    let (stop, _) = alignment.pairs.iter().rfind(|(_, expanded)| first + expanded == tokens.end)?;
    Some(words.get(*start..*stop)?.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unit::infer::tests::with_parsed;

    #[test]
    fn arguments_keep_their_macros_and_lose_their_comments() {
        let text = "#define WORLD ((long)0x44)\n#define TWICE(x) ((x) + (x))\nvoid f(long, int, const char *);\n\
                    int main(void) { f(WORLD, /* the size */ TWICE(3) - 1,\n  \"/* kept */\"); }\n";
        let arguments = with_parsed("main.c", text, |parsed| {
            let lines = Vec::from_iter(text.lines().map(String::from));
            let body = parsed.functions[0].body.as_ref().unwrap();
            let call = body.all().find(|tree| tree.callee().is_some()).unwrap();
            let written = |argument: &vali_front::tree::Tree| {
                let words = written_words(&parsed.source, &argument.span, &lines).unwrap();
                String::from_iter(words.into_iter().map(|word| word.text)) + "|"
            };
            call.children[1..].iter().map(written).collect()
        });
        assert_eq!(arguments, "WORLD|TWICE(3)-1|\"/* kept */\"|");
    }
}
