//! The tokens of a source file, without its comments and directives, and with its brackets paired.

use std::ops::Range;

use vali_model::source_text::{is_word, token_length};

/// A range of token positions.
pub type Span = Range<usize>;

/// The operators of more than one character, the longest first.
const OPERATORS: [&str; 22] = [
    "<<=", ">>=", "->", "::", "&&", "||", "==", "!=", "<=", ">=", "<<", ">>", "++", "--", "+=", "-=", "*=",
    "/=", "%=", "&=", "|=", "^=",
];

/// A quotation is cut after so many characters.
const MAX_QUOTED: usize = 400;

struct Token {
    bytes: Range<usize>,
    line: u32,
    /// How many directives there are ahead of it.
    directives: u32,
    /// For a bracket, the position of the other one of its pair.
    partner: Option<usize>,
}

/// All methods take any position: past the end there are empty tokens.
pub struct Tokens {
    text: Vec<u8>,
    tokens: Vec<Token>,
    /// The file has a `#line`, so the compiler numbers its lines in another way.
    pub is_renumbered: bool,
}

/// An `#if` whose `#endif` is still to come.
struct Conditional {
    braces_before: isize,
    /// The rest of its branches are left out.
    is_dropped: bool,
}

/// The line breaks in `text[bytes]`. As for a compiler, a carriage return alone is one too.
fn line_breaks(text: &[u8], bytes: Range<usize>) -> u32 {
    bytes.filter(|at| text[*at] == b'\n' || (text[*at] == b'\r' && text.get(at + 1) != Some(&b'\n'))).count()
        as u32
}

/// The length of the token, comment or whole directive that `text` starts with.
fn item_length(text: &[u8]) -> usize {
    if text[0] == b'#' {
        let mut length = 1;
        while text.get(length).is_some_and(|byte| *byte != b'\n') {
            length += token_length(&text[length..]);
        }
        return length;
    }
    let operator = || OPERATORS.iter().find(|operator| text.starts_with(operator.as_bytes()));
    let operator = text[0].is_ascii_punctuation().then(operator).flatten();
    operator.map_or_else(|| token_length(text), |operator| operator.len())
}

/// Follows `#if` and its kin. Where one branch opens or closes a block, the others usually do the same. They are
/// dropped, so that the braces still pair up. `braces` is how many are open.
fn follow_directive(name: &[u8], braces: isize, conditionals: &mut Vec<Conditional>) {
    if name.starts_with(b"if") {
        let is_dropped = conditionals.last().is_some_and(|outer| outer.is_dropped);
        conditionals.push(Conditional { braces_before: braces, is_dropped });
    } else if name.starts_with(b"endif") {
        conditionals.pop();
    } else if name.starts_with(b"el")
        && let Some(conditional) = conditionals.last_mut()
    {
        conditional.is_dropped |= conditional.braces_before != braces;
    }
}

impl Tokens {
    pub fn new(text: Vec<u8>) -> Tokens {
        let mut tokens = Vec::new();
        let mut conditionals = Vec::new();
        let mut braces = 0;
        let mut line = 1;
        let mut directives = 0;
        let mut is_renumbered = false;
        let mut start = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        while start < text.len() {
            let bytes = start..start + item_length(&text[start..]);
            match &text[bytes.clone()] {
                directive @ [b'#', ..] => {
                    let name = directive[1..].trim_ascii_start();
                    directives += 1;
                    is_renumbered |= matches!(name, [b'l', b'i', b'n', b'e', ..] | [b'0'..=b'9', ..]);
                    follow_directive(name, braces, &mut conditionals);
                }
                [b'/', b'/' | b'*', ..] | [b'\\' | ..=b' ', ..] => {}
                _ if conditionals.last().is_some_and(|conditional| conditional.is_dropped) => {}
                token => {
                    braces += isize::from(token == b"{") - isize::from(token == b"}");
                    tokens.push(Token { bytes: bytes.clone(), line, directives, partner: None });
                }
            }
            start = bytes.end;
            line += line_breaks(&text, bytes);
        }
        let mut tokens = Tokens { text, tokens, is_renumbered };
        tokens.pair_brackets();
        tokens
    }

    fn pair_brackets(&mut self) {
        let mut unclosed = [Vec::new(), Vec::new(), Vec::new()];
        for at in 0..self.len() {
            let &[byte] = self.get(at) else { continue };
            if let Some(kind) = b"([{".iter().position(|opening| *opening == byte) {
                unclosed[kind].push(at);
            } else if let Some(kind) = b")]}".iter().position(|closing| *closing == byte)
                && let Some(opening) = unclosed[kind].pop()
            {
                self.tokens[opening].partner = Some(at);
                self.tokens[at].partner = Some(opening);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    pub fn get(&self, at: usize) -> &[u8] {
        self.tokens.get(at).map_or(&[], |token| &self.text[token.bytes.clone()])
    }

    /// The token ahead of the one at `at`.
    pub fn before(&self, at: usize) -> &[u8] {
        self.get(at.wrapping_sub(1))
    }

    pub fn line(&self, at: usize) -> u32 {
        self.tokens.get(at).map_or(0, |token| token.line)
    }

    /// The position of the bracket that closes the one at `at`.
    pub fn closing(&self, at: usize) -> Option<usize> {
        self.tokens.get(at)?.partner.filter(|partner| *partner > at)
    }

    /// The position of the bracket that opens the one at `at`.
    pub fn opening(&self, at: usize) -> Option<usize> {
        self.tokens.get(at)?.partner.filter(|partner| *partner < at)
    }

    /// Whether the token is an identifier or a keyword.
    pub fn is_name(&self, at: usize) -> bool {
        matches!(self.get(at), [first, ..] if is_word(*first) && !first.is_ascii_digit())
            && !self.is_quoted(at)
    }

    /// Whether the token is a string or a character literal.
    pub fn is_quoted(&self, at: usize) -> bool {
        matches!(self.get(at), [b'\'', ..] | [.., b'"'])
    }

    /// Whether the span has a string or a character literal.
    pub fn has_quoted(&self, mut span: Span) -> bool {
        span.any(|at| self.is_quoted(at))
    }

    /// Whether there is a directive within the span. Its tokens may then not all have been compiled.
    pub fn has_directive(&self, span: Span) -> bool {
        !span.is_empty() && self.tokens[span.start].directives != self.tokens[span.end - 1].directives
    }

    /// Whether each bracket in the span has its partner there too.
    pub fn is_balanced(&self, span: Span) -> bool {
        span.clone().all(|at| self.tokens[at].partner.is_none_or(|partner| span.contains(&partner)))
    }

    /// The position of the `>` that ends template arguments which start at `at`, as in `get<int, 2>(x)`.
    pub fn template_end(&self, at: usize) -> Option<usize> {
        const MAX_TOKENS: usize = 40;
        if self.get(at) != b"<" {
            return None;
        }
        let mut depth = 0;
        for next in at..at + MAX_TOKENS {
            match self.get(next) {
                b"<" => depth += 1,
                b">" => depth -= 1,
                b">>" => depth -= 2,
                b"," | b"::" | b"*" | b"&" => {}
                [first, ..] if is_word(*first) => {}
                _ => return None,
            }
            if depth <= 0 {
                return Some(next);
            }
        }
        None
    }

    /// The positions in the span that are inside no brackets. An opening bracket stands for its whole group.
    pub fn top_level(&self, span: Span) -> impl Iterator<Item = usize> {
        let group_end = move |at: usize| {
            let template_end = self.template_end(at).filter(|end| matches!(self.get(end + 1), b"(" | b"::"));
            self.closing(at).or(template_end).filter(|end| *end < span.end).unwrap_or(at)
        };
        std::iter::successors(Some(span.start), move |at| Some(group_end(*at) + 1))
            .take_while(move |at| *at < span.end)
    }

    /// The parts of the span between the `separator`s that are inside no brackets.
    pub fn split(&self, span: Span, separator: &[u8]) -> Vec<Span> {
        let mut parts = Vec::new();
        let mut start = span.start;
        for at in self.top_level(span.clone()).filter(|at| self.get(*at) == separator) {
            parts.push(start..at);
            start = at + 1;
        }
        parts.push(start..span.end.max(start));
        parts
    }

    /// The span's text on one line, with one space for each stretch of spaces and comments. Text that is not
    /// UTF-8 is read as Latin-1.
    pub fn quote(&self, span: Span) -> String {
        let mut bytes = Vec::new();
        for at in span.clone().take(MAX_QUOTED + 1) {
            if at > span.start && self.tokens[at - 1].bytes.end < self.tokens[at].bytes.start {
                bytes.push(b' ');
            }
            bytes.extend(self.get(at));
        }
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| error.into_bytes().into_iter().map(char::from).collect());
        match text.char_indices().nth(MAX_QUOTED) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }
}
