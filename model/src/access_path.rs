//! Names for the objects that a function can reach: a root, and the steps that lead on from it. The unit-test
//! generator keeps what it infers about a function's inputs under these names.
//!
//! ```
//! use vali_model::access_path::{AccessPath, Root};
//!
//! // In `void f(struct matrix *m)`, this names `m->rows[i]` for every `i`.
//! let rows = AccessPath::new(Root::Parameter(0)).elements().field("rows").elements();
//! assert_eq!(rows.to_string(), "p0:[].rows[]");
//! ```

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// Where a path starts. The text in each comment is how the root is printed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Root {
    /// `p0:`, a parameter of the function under test, by its position.
    Parameter(usize),
    /// `this`, the object whose method is under test.
    This,
    /// `first0:`, a parameter of the method that a test calls first, to prepare the object.
    PreparationParameter(usize),
    /// `p0:~1:`, a parameter of the constructor or function that makes the argument `of`.
    MakerParameter { of: Arc<Root>, position: usize },
    /// `::name`, a global variable, with its namespaces.
    Global(Arc<str>),
    /// `%p0:`, the object that a constructor or function makes for this argument.
    Made(Arc<Root>),
    /// `%result`, what the function under test returns or constructs.
    Result,
    /// `%1-234`, a local variable, by the number of its call and the offset of its declaration.
    Local { call: usize, declared: usize },
    /// `%3`, an allocation or a temporary object, by its number.
    Anonymous(usize),
    /// `rank`, the number that `MPI_Comm_rank` gives.
    Rank,
    /// `size`, the number that `MPI_Comm_size` gives.
    RankCount,
    /// `library`, any object whose struct belongs to a library.
    LibraryObject,
    /// A value that is never followed, so that nothing is known about it. It is printed as nothing.
    Untracked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// `.name`, a member of a struct or class.
    Field(Arc<str>),
    /// `[]`, what a pointer, array or container holds. All of its elements share one path.
    Elements,
    /// `#`, the length of a container.
    Length,
}

/// Paths are ordered by their printed text, so the paths within an object sort after that object. Where the
/// generator has several paths to choose from it takes the first, so the order shapes its tests.
#[derive(Clone)]
pub struct AccessPath {
    root: Root,
    steps: Arc<[Step]>,
    /// The printed text. It is kept because paths are compared far more often than they are made.
    text: Arc<str>,
}

impl AccessPath {
    pub fn new(root: Root) -> AccessPath {
        AccessPath { text: root.to_string().into(), root, steps: Arc::default() }
    }

    pub fn global(name: &str) -> AccessPath {
        AccessPath::new(Root::Global(name.into()))
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn field(&self, name: &str) -> AccessPath {
        self.extended(&[Step::Field(name.into())])
    }

    pub fn elements(&self) -> AccessPath {
        self.extended(&[Step::Elements])
    }

    pub fn length(&self) -> AccessPath {
        self.extended(&[Step::Length])
    }

    /// This path with more steps at its end.
    pub fn extended(&self, steps: &[Step]) -> AccessPath {
        let mut text = self.text.to_string();
        for step in steps {
            match step {
                Step::Field(name) => text.extend([".", name]),
                Step::Elements => text += "[]",
                Step::Length => text += "#",
            }
        }
        let steps = self.steps.iter().chain(steps).cloned().collect();
        AccessPath { root: self.root.clone(), steps, text: text.into() }
    }

    /// This path without its last step, or `None` for a root.
    pub fn parent(&self) -> Option<AccessPath> {
        let (_, steps) = self.steps.split_last()?;
        Some(AccessPath::new(self.root.clone()).extended(steps))
    }

    /// The steps that lead from `outer` to this path, or `None` if it doesn't lie within `outer`.
    pub fn steps_from(&self, outer: &AccessPath) -> Option<&[Step]> {
        self.steps.strip_prefix(&*outer.steps).filter(|_| self.root == outer.root)
    }

    /// Whether this path's text starts with the text of `other`. That holds for every path within `other`,
    /// but also for `::grid2` and `::grid`. So it only bounds a scan of sorted paths; [`Self::steps_from`] is
    /// the exact test.
    pub fn sorts_under(&self, other: &AccessPath) -> bool {
        self.text.starts_with(&*other.text)
    }

    /// Whether the code itself creates the root object, rather than getting it from its caller.
    pub fn is_internal(&self) -> bool {
        matches!(self.root, Root::Made(_) | Root::Result | Root::Local { .. } | Root::Anonymous(_))
    }

    pub fn is_elements(&self) -> bool {
        self.steps.last() == Some(&Step::Elements)
    }

    pub fn is_length(&self) -> bool {
        self.steps.last() == Some(&Step::Length)
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Root::Parameter(position) => write!(f, "p{position}:"),
            Root::This => write!(f, "this"),
            Root::PreparationParameter(position) => write!(f, "first{position}:"),
            Root::MakerParameter { of, position } => write!(f, "{of}~{position}:"),
            Root::Global(name) => write!(f, "::{name}"),
            Root::Made(argument) => write!(f, "%{argument}"),
            Root::Result => write!(f, "%result"),
            Root::Local { call, declared } => write!(f, "%{call}-{declared}"),
            Root::Anonymous(number) => write!(f, "%{number}"),
            Root::Rank => write!(f, "rank"),
            Root::RankCount => write!(f, "size"),
            Root::LibraryObject => write!(f, "library"),
            Root::Untracked => Ok(()),
        }
    }
}

impl fmt::Display for AccessPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for AccessPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for AccessPath {
    fn eq(&self, other: &AccessPath) -> bool {
        self.text == other.text
    }
}

impl Eq for AccessPath {}

impl Ord for AccessPath {
    fn cmp(&self, other: &AccessPath) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl PartialOrd for AccessPath {
    fn partial_cmp(&self, other: &AccessPath) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for AccessPath {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_lies_within_its_ancestors_but_not_within_a_namesake() {
        let grid = AccessPath::global("grid");
        let cells = grid.field("cells").elements();
        assert_eq!(cells.steps_from(&grid), Some(&[Step::Field("cells".into()), Step::Elements][..]));
        assert_eq!(cells.steps_from(&cells), Some(&[][..]));
        assert_eq!(cells.steps_from(&grid.field("cell")), None);
        assert_eq!(AccessPath::global("grid2").steps_from(&grid), None);
        assert_eq!(cells.parent(), Some(grid.field("cells")));
    }

    #[test]
    fn paths_sort_by_their_text() {
        let parameter = |position| AccessPath::new(Root::Parameter(position));
        let mut paths =
            [parameter(2).elements(), parameter(2).length(), parameter(10), parameter(2).field("n")];
        paths.sort();
        assert_eq!(paths.map(|path| path.to_string()), ["p10:", "p2:#", "p2:.n", "p2:[]"]);
    }
}
