//! Gives MPI's constants their names back, so that code reads the same under every MPI and compiler.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use vali_front::Parsed;
use vali_front::tree::{Kind, Storage, Tree, UnaryOp};
use vali_model::BinaryOp;

/// The constants that are small negative numbers, whose values differ between MPIs.
const NUMBERS: [&str; 5] = ["MPI_PROC_NULL", "MPI_ANY_SOURCE", "MPI_ANY_TAG", "MPI_ROOT", "MPI_UNDEFINED"];
/// MPICH's handles are numbers from here on.
const FIRST_HANDLE: i64 = 1 << 26;
/// A macro's arguments all come out on its first line, so this many are searched for a name.
const LINES: usize = 3;
const LONGEST_TEXT: usize = 120;

pub struct Constants<'a> {
    parsed: &'a Parsed,
    /// The lines of each file as written, without spaces.
    written: RefCell<HashMap<String, Vec<String>>>,
}

/// The value of an expression of literals and of what `known` gives.
pub fn fold<'a>(tree: &'a Tree, known: &dyn Fn(&'a Tree) -> Option<i64>) -> Option<i64> {
    let (tree, of) = (tree.bare(), |tree| fold(tree, known));
    match (&tree.kind, &tree.children[..]) {
        (Kind::Integer(value) | Kind::Inert(Some(value)), _) => Some(*value),
        (Kind::Fixed(value), _) => value.map(i64::from),
        (Kind::Unary(UnaryOp::Minus), [operand]) => of(operand)?.checked_neg(),
        (Kind::Unary(UnaryOp::Not), [operand]) => Some((of(operand)? == 0).into()),
        (Kind::Binary(op), [a, b]) => apply(*op, of(a)?, of(b)?),
        _ => known(tree),
    }
}

pub fn apply(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    op.apply(a.into(), b.into())?.try_into().ok()
}

pub fn literal(tree: &Tree) -> Option<i64> {
    fold(tree, &|_| None)
}

/// A number, with its sign if it has one.
pub fn number(tree: &Tree) -> Option<i64> {
    match (&tree.bare().kind, &tree.bare().children[..]) {
        (Kind::Integer(value), _) => Some(*value),
        (Kind::Unary(UnaryOp::Minus), [operand]) => number(operand)?.checked_neg(),
        _ => None,
    }
}

impl<'a> Constants<'a> {
    pub fn new(parsed: &'a Parsed) -> Constants<'a> {
        Constants { parsed, written: RefCell::default() }
    }

    fn has_value(&self, name: &str, value: i64) -> bool {
        self.parsed.constants.iter().any(|(own, kind)| *own == name && *kind == Kind::Integer(value))
    }

    fn is_written(&self, tree: &Tree, text: &str, count: usize) -> bool {
        let (file, line) = self.parsed.source.place(tree.span.start);
        let read = || {
            let bytes = std::fs::read(file).unwrap_or_default();
            String::from_utf8_lossy(&bytes).lines().map(|line| line.split_whitespace().collect()).collect()
        };
        let mut written = self.written.borrow_mut();
        let lines = written.entry(file.into()).or_insert_with(read);
        lines.iter().skip(line.saturating_sub(1) as usize).take(count).any(|line| line.contains(text))
    }

    /// Whether the user wrote this negative number itself, rather than a macro for it.
    pub fn is_plain_number(&self, tree: &Tree, value: i64) -> bool {
        !NUMBERS.iter().any(|name| self.has_value(name, value))
            || self.is_written(tree, &value.to_string(), 1)
    }

    pub fn name(&self, tree: &Tree) -> Option<&'static str> {
        let (inner, mut all) = (tree.bare(), self.parsed.constants.iter());
        if let (Kind::Unary(UnaryOp::Address), [object]) = (&inner.kind, &inner.children[..]) {
            let Kind::Variable(variable) = &object.bare().kind else { return None };
            let is_it = |kind: &Kind| matches!(kind, Kind::Variable(own) if own.name == variable.name);
            return all
                .find(|(_, kind)| variable.storage == Storage::Foreign && is_it(kind))
                .map(|own| own.0);
        }
        let value = number(tree)?;
        // A handle is an `int`, so the larger ones wrap.
        let is_handle = |kind: &Kind| matches!(kind, Kind::Integer(own) if *own as i32 == value as i32);
        match value {
            _ if tree.ty.points() => None,
            FIRST_HANDLE.. if tree.kind == Kind::Cast => {
                all.find(|(_, kind)| is_handle(kind)).map(|own| own.0)
            }
            ..0 => {
                let lines = if self.is_plain_number(tree, value) { 1 } else { LINES };
                NUMBERS
                    .into_iter()
                    .find(|name| self.has_value(name, value) && self.is_written(tree, name, lines))
            }
            _ => None,
        }
    }

    /// For an argument whose parameter takes only `allowed` among the constants that are plain numbers.
    pub fn name_among(&self, tree: &Tree, allowed: &[&'static str]) -> Option<&'static str> {
        let is_it = |name: &&str| {
            number(tree).is_some_and(|value| {
                let is_pointer = !NUMBERS.contains(name);
                self.has_value(name, value)
                    && (is_pointer || self.is_written(tree, name, 1) || !self.is_plain_number(tree, value))
            })
        };
        allowed.iter().copied().find(is_it).or_else(|| self.name(tree))
    }

    /// Its text with macros expanded, but for MPI's, and with the same spacing from every preprocessor.
    pub fn spell(&self, tree: &Tree) -> String {
        let source = &self.parsed.source;
        let (mut names, mut spaced, mut stack) = (HashMap::new(), HashSet::new(), vec![tree]);
        let tokens = source.tokens_in(&tree.span);
        let end = tokens.end.min(tokens.start + LONGEST_TEXT);
        while let Some(inner) = stack.pop() {
            let own = source.tokens_in(&inner.span);
            if let Some(name) = self.name(inner) {
                names.insert(own.start, (name, own.end));
                continue;
            }
            if matches!(
                inner.kind,
                Kind::Binary(_) | Kind::And | Kind::Or | Kind::Assign(_) | Kind::Conditional
            ) {
                for pair in inner.children.windows(2) {
                    spaced.extend([pair[0].span.end, pair[1].span.start].map(|at| source.token_from(at)));
                }
            }
            stack.extend(inner.children.iter().filter(|child| source.token_from(child.span.start) < end));
        }
        let (mut text, mut index) = (String::new(), tokens.start);
        while index < end {
            let (word, next) = match names.get(&index) {
                Some((name, next)) => ((*name).into(), (index + 1).max(*next)),
                None => (String::from_utf8_lossy(source.token(index)), index + 1),
            };
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let joins_words = text.ends_with(is_word) && word.starts_with(is_word);
            if !text.is_empty() && (joins_words || text.ends_with(',') || spaced.contains(&index)) {
                text.push(' ');
            }
            text += &word;
            index = next;
        }
        if index < tokens.end { text + "…" } else { text }
    }
}
