//! Evaluates constant expressions, and gives MPI's constants their names back.
//!
//! The analyzer sees preprocessed code, in which `MPI_INT` is `((MPI_Datatype)0x4c000405)` under MPICH and
//! the address of a global under Open MPI. With the names restored, code reads the same under every MPI.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use vali_front::Parsed;
use vali_front::tree::{Kind, Storage, Tree, UnaryOp};
use vali_model::BinaryOp;

/// The constants that are small negative numbers, whose values differ between MPIs.
const NEGATIVE_CONSTANTS: [&str; 5] =
    ["MPI_PROC_NULL", "MPI_ANY_SOURCE", "MPI_ANY_TAG", "MPI_ROOT", "MPI_UNDEFINED"];
/// MPICH's handles are numbers from here on.
const FIRST_HANDLE: i64 = 1 << 26;
/// How many lines are searched for a constant's name. The preprocessor puts all of a macro's arguments on
/// the line where the macro starts, so the user may have written the name further down.
const MACRO_LINES: usize = 3;
/// How many tokens of an expression [`Constants::spell`] shows.
const MAX_SPELLED_TOKENS: usize = 120;

/// Recognises MPI's constants in one preprocessed file.
pub struct Constants<'a> {
    parsed: &'a Parsed,
    /// A cache of each source file's lines as the user wrote them, without white space.
    written: RefCell<HashMap<String, Vec<String>>>,
}

/// The value of a constant expression. `known` is asked for the value of any part that is neither a literal
/// nor an operator, such as a variable.
pub fn fold<'a>(tree: &'a Tree, known: &dyn Fn(&'a Tree) -> Option<i64>) -> Option<i64> {
    let tree = tree.bare();
    let value_of = |operand| fold(operand, known);
    match (&tree.kind, &tree.children[..]) {
        (Kind::Integer(value) | Kind::Inert(Some(value)), _) => Some(*value),
        (Kind::Fixed(value), _) => value.map(i64::from),
        (Kind::Unary(UnaryOp::Minus), [operand]) => value_of(operand)?.checked_neg(),
        (Kind::Unary(UnaryOp::Not), [operand]) => Some((value_of(operand)? == 0).into()),
        (Kind::Binary(op), [a, b]) => apply(*op, value_of(a)?, value_of(b)?),
        _ => known(tree),
    }
}

/// The result of `a op b`, unless it is undefined or overflows.
pub fn apply(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    op.apply(a.into(), b.into())?.try_into().ok()
}

/// The value of an expression that is made of literals alone.
pub fn literal(tree: &Tree) -> Option<i64> {
    fold(tree, &|_| None)
}

/// The value of a single number, which may have a minus sign.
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

    /// Whether this MPI defines the constant `name` as `value`.
    fn has_value(&self, name: &str, value: i64) -> bool {
        self.parsed
            .constants
            .iter()
            .any(|(constant, kind)| *constant == name && *kind == Kind::Integer(value))
    }

    /// Whether the user's source has `text` within `line_count` lines from where `tree` starts.
    fn is_written(&self, tree: &Tree, text: &str, line_count: usize) -> bool {
        let (path, line) = self.parsed.source.place(tree.span.start);
        let mut written = self.written.borrow_mut();
        let lines = written.entry(path.into()).or_insert_with(|| lines_without_spaces(path));
        lines.iter().skip(line.saturating_sub(1) as usize).take(line_count).any(|line| line.contains(text))
    }

    /// Whether a negative `value` is just a number: either no MPI constant has that value, or the user wrote
    /// the number itself on that line.
    pub fn is_plain_number(&self, tree: &Tree, value: i64) -> bool {
        !NEGATIVE_CONSTANTS.iter().any(|name| self.has_value(name, value))
            || self.is_written(tree, &value.to_string(), 1)
    }

    /// The MPI constant that an expression is the expansion of.
    pub fn name(&self, tree: &Tree) -> Option<&'static str> {
        let constant_where = |fits: &dyn Fn(&Kind) -> bool| {
            self.parsed.constants.iter().find(|(_, kind)| fits(kind)).map(|(name, _)| *name)
        };
        // Open MPI's handles are the addresses of globals.
        if let (Kind::Unary(UnaryOp::Address), [object]) = (&tree.bare().kind, &tree.bare().children[..]) {
            let Kind::Variable(variable) = &object.bare().kind else { return None };
            if variable.storage != Storage::Foreign {
                return None;
            }
            return constant_where(
                &|kind| matches!(kind, Kind::Variable(global) if global.name == variable.name),
            );
        }
        let value = number(tree)?;
        match value {
            _ if tree.ty.points() => None,
            // MPICH's handles are of type `int`, so the larger ones wrap.
            FIRST_HANDLE.. if tree.kind == Kind::Cast => constant_where(
                &|kind| matches!(kind, Kind::Integer(handle) if *handle as i32 == value as i32),
            ),
            // Several constants may share a negative value, so the user's source decides.
            ..0 => {
                let lines = if self.is_plain_number(tree, value) { 1 } else { MACRO_LINES };
                NEGATIVE_CONSTANTS
                    .into_iter()
                    .find(|name| self.has_value(name, value) && self.is_written(tree, name, lines))
            }
            _ => None,
        }
    }

    /// As [`Self::name`], for an argument whose parameter takes the constants in `expected`. Those are
    /// recognised by their value, even if a macro of the user's hides their name.
    pub fn name_among(&self, tree: &Tree, expected: &[&'static str]) -> Option<&'static str> {
        let fits = |name: &&str| {
            number(tree).is_some_and(|value| {
                let is_pointer = !NEGATIVE_CONSTANTS.contains(name);
                self.has_value(name, value)
                    && (is_pointer || self.is_written(tree, name, 1) || !self.is_plain_number(tree, value))
            })
        };
        expected.iter().copied().find(fits).or_else(|| self.name(tree))
    }

    /// An expression's text, with MPI's constants by name and other macros expanded. The spacing is vali's,
    /// so that it is the same for every preprocessor.
    pub fn spell(&self, tree: &Tree) -> String {
        let source = &self.parsed.source;
        let tokens = source.tokens_in(&tree.span);
        let end = tokens.end.min(tokens.start + MAX_SPELLED_TOKENS);
        let layout = self.layout(tree, end);
        let mut text = String::new();
        let mut token = tokens.start;
        while token < end {
            let (word, next) = match layout.constants.get(&token) {
                Some((name, next)) => ((*name).into(), (token + 1).max(*next)),
                None => (String::from_utf8_lossy(source.token(token)), token + 1),
            };
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let joins_words = text.ends_with(is_word) && word.starts_with(is_word);
            if !text.is_empty() && (joins_words || text.ends_with(',') || layout.spaced.contains(&token)) {
                text.push(' ');
            }
            text += &word;
            token = next;
        }
        if token < tokens.end { text + "…" } else { text }
    }

    /// Finds the constants and the binary operators in an expression, up to the token `end`.
    fn layout(&self, expression: &Tree, end: usize) -> TokenLayout {
        let source = &self.parsed.source;
        let mut layout = TokenLayout::default();
        let mut stack = vec![expression];
        while let Some(tree) = stack.pop() {
            if let Some(name) = self.name(tree) {
                let tokens = source.tokens_in(&tree.span);
                layout.constants.insert(tokens.start, (name, tokens.end));
                continue;
            }
            if matches!(
                tree.kind,
                Kind::Binary(_) | Kind::And | Kind::Or | Kind::Assign(_) | Kind::Conditional
            ) {
                for operands in tree.children.windows(2) {
                    layout.spaced.insert(source.token_from(operands[0].span.end));
                    layout.spaced.insert(source.token_from(operands[1].span.start));
                }
            }
            stack.extend(tree.children.iter().filter(|child| source.token_from(child.span.start) < end));
        }
        layout
    }
}

/// How [`Constants::spell`] treats an expression's tokens, each by its index.
#[derive(Default)]
struct TokenLayout {
    /// For the first token of a constant's expansion: the constant, and the token after the expansion.
    constants: HashMap<usize, (&'static str, usize)>,
    /// The tokens that get a space before them.
    spaced: HashSet<usize>,
}

fn lines_without_spaces(path: &str) -> Vec<String> {
    match std::fs::read(path) {
        Ok(bytes) => {
            vali_model::decode_text(&bytes).lines().map(|line| line.split_whitespace().collect()).collect()
        }
        // A `#line` directive may name a file that doesn't exist.
        Err(error) => {
            tracing::debug!("cannot read {path} to find the names of MPI's constants: {error}");
            Vec::new()
        }
    }
}
