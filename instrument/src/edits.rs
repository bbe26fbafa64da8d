//! Insertions into a text, nested properly where several fall on one offset.

use std::cmp::Reverse;

use vali_front::lexer::Span;

/// Sorts the edits at one offset: what ends there, then statements, then what starts there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Close { start: Reverse<usize>, layer: i64 },
    Point(usize),
    Open { end: Reverse<usize>, layer: Reverse<i64> },
    Replace,
}

#[derive(Default)]
pub struct Edits {
    /// The text to drop, which is mostly empty, and the text to put there.
    edits: Vec<(Span, Order, Vec<u8>)>,
}

impl Edits {
    /// Insertions at one offset stay in the order in which they were made.
    pub fn insert(&mut self, at: usize, text: impl Into<Vec<u8>>) {
        self.edits.push((at..at, Order::Point(self.edits.len()), text.into()));
    }

    pub fn replace(&mut self, span: Span, text: String) {
        self.edits.push((span, Order::Replace, text.into()));
    }

    /// Goes outside the earlier wraps of the same span.
    pub fn wrap(&mut self, span: &Span, open: impl Into<Vec<u8>>, close: String) {
        self.layer(span, self.edits.len() as i64, open.into(), close);
    }

    /// Goes outside every `wrap` of the same span, but inside the earlier calls of this.
    pub fn lead(&mut self, span: &Span, open: String, close: String) {
        self.layer(span, i64::MAX - self.edits.len() as i64, open.into(), close);
    }

    fn layer(&mut self, span: &Span, layer: i64, open: Vec<u8>, close: String) {
        self.edits.push((
            span.start..span.start,
            Order::Open { end: Reverse(span.end), layer: Reverse(layer) },
            open,
        ));
        self.edits.push((
            span.end..span.end,
            Order::Close { start: Reverse(span.start), layer },
            close.into(),
        ));
    }

    /// Appends `text[from..]` to `out`, edited. `locate` turns the edits' offsets into offsets of `text`,
    /// which is what `splice` has.
    pub fn apply(
        mut self,
        text: &[u8],
        mut from: usize,
        locate: impl Fn(usize) -> usize,
        splice: Option<(usize, String)>,
        out: &mut Vec<u8>,
    ) {
        self.edits.sort_by_key(|(span, order, _)| (span.start, *order));
        let mut edits = Vec::from_iter(
            self.edits.into_iter().map(|(span, _, new)| (locate(span.start)..locate(span.end), new)),
        );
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
        edits.lead(&(0..3), "A(".into(), ")a".into());
        edits.lead(&(0..3), "B(".into(), ")b".into());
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
