//! Collects edits to a text and applies them in one pass. Several edits often fall on one offset, as when a
//! call is also a condition, and they are then ordered so that their brackets nest.

use std::cmp::Reverse;

use vali_front::lexer::Span;

/// Sorts the edits at one offset: the wraps that end there, then insertions, then the wraps that start there.
/// A longer span goes outside a shorter one. For equal spans, the higher `layer` goes outside.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Close { start: Reverse<usize>, layer: i64 },
    Insert(usize),
    Open { end: Reverse<usize>, layer: Reverse<i64> },
    Replace,
}

struct Edit {
    /// The text to drop. It is empty for all but replacements.
    span: Span,
    order: Order,
    text: Vec<u8>,
}

#[derive(Default)]
pub struct Edits {
    edits: Vec<Edit>,
}

impl Edits {
    /// Insertions at one offset stay in the order in which they were made.
    pub fn insert(&mut self, at: usize, text: impl Into<Vec<u8>>) {
        self.edits.push(Edit { span: at..at, order: Order::Insert(self.edits.len()), text: text.into() });
    }

    pub fn replace(&mut self, span: Span, text: String) {
        self.edits.push(Edit { span, order: Order::Replace, text: text.into() });
    }

    /// Puts `open` and `close` around `span`, outside its earlier wraps.
    pub fn wrap(&mut self, span: &Span, open: impl Into<Vec<u8>>, close: String) {
        self.layer(span, self.edits.len() as i64, open.into(), close);
    }

    /// Wraps `span` for code that must run first. This goes outside every [`Self::wrap`] of the same span,
    /// but inside the earlier calls of this method.
    pub fn wrap_outermost(&mut self, span: &Span, open: String, close: String) {
        self.layer(span, i64::MAX - self.edits.len() as i64, open.into(), close);
    }

    fn layer(&mut self, span: &Span, layer: i64, open: Vec<u8>, close: String) {
        let opening = Order::Open { end: Reverse(span.end), layer: Reverse(layer) };
        let closing = Order::Close { start: Reverse(span.start), layer };
        self.edits.push(Edit { span: span.start..span.start, order: opening, text: open });
        self.edits.push(Edit { span: span.end..span.end, order: closing, text: close.into() });
    }

    /// Appends `text[from..]` to `out`, edited. `locate` turns the edits' offsets into offsets of `text`.
    /// `splice` is one more insertion, whose offset needs no such turning.
    pub fn apply(
        mut self,
        text: &[u8],
        mut from: usize,
        locate: impl Fn(usize) -> usize,
        splice: Option<(usize, String)>,
        out: &mut Vec<u8>,
    ) {
        self.edits.sort_by_key(|edit| (edit.span.start, edit.order));
        let mut edits: Vec<(Span, Vec<u8>)> = self
            .edits
            .into_iter()
            .map(|edit| (locate(edit.span.start)..locate(edit.span.end), edit.text))
            .collect();
        if let Some((at, new)) = splice {
            edits.insert(edits.partition_point(|(span, _)| span.start < at), (at..at, new.into()));
        }
        for (span, new) in edits {
            let start = span.start.max(from);
            out.extend_from_slice(&text[from..start]);
            out.extend(new);
            from = span.end.max(start);
        }
        out.extend_from_slice(&text[from..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wraps_nest_by_extent_and_then_by_kind() {
        let mut edits = Edits::default();
        edits.wrap_outermost(&(0..3), "A(".into(), ")a".into());
        edits.wrap_outermost(&(0..3), "B(".into(), ")b".into());
        edits.wrap(&(0..1), "C(", ")c".into());
        edits.wrap(&(0..3), "D(", ")d".into());
        edits.wrap(&(0..3), "E(", ")e".into());
        edits.insert(0, "P;");
        edits.replace(0..1, "z".into());
        let mut out = Vec::new();
        edits.apply(b"x+y;", 0, |offset| offset, None, &mut out);
        assert_eq!(String::from_utf8(out).unwrap(), "P;A(B(E(D(C(z)c+y)d)e)b)a;");
    }
}
