//! The edit that a mutation operator proposes, and the source text that operators build edits from.

use vali_front::Source;
use vali_front::lexer::Span;

/// One fault: `text` takes the place of `span` in the preprocessed source.
pub struct Change {
    /// The kind of fault. It is shown to the user, and is hashed into the mutant's id.
    pub operator: &'static str,
    pub span: Span,
    pub text: String,
    pub description: String,
}

/// The tokens of `span` on one line, with a single space wherever the source has a gap.
pub fn text_of(source: &Source, span: &Span) -> String {
    let mut text = String::new();
    for token in source.tokens_in(span) {
        if !text.is_empty() && source.tokens[token - 1].end < source.tokens[token].start {
            text.push(' ');
        }
        text += &String::from_utf8_lossy(source.token(token));
    }
    text
}
