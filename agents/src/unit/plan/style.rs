//! The variants of a plan. Inference can't tell which way of making arguments a function expects, so the search
//! gets a plan in each of several styles. A recipe stores its test's style.

use serde::{Deserialize, Serialize};

use super::subject::Subject;

/// How many of a class's methods are tried as the one that prepares the object.
const MAX_PREPARATIONS: usize = 3;

/// The default fills in structs field by field, and makes objects with the constructor that has the most parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Style {
    /// Structs come from the file's functions that make them, such as `grid_create`, where it has any.
    /// Objects come from the constructor with the second most parameters.
    pub uses_makers: bool,
    /// A method is called on the object first. This is its position in [`Subject::mutating_methods`].
    pub prepared_by: Option<usize>,
    /// Every buffer is longer than it seems to need.
    #[serde(rename = "is_roomy")]
    pub has_spare_capacity: bool,
    /// Globals are neither set nor observed.
    pub leaves_globals: bool,
    /// No object is given to a function that frees it.
    pub frees_nothing: bool,
}

impl Style {
    /// The styles that every instance of `subject` is planned in, the likeliest first.
    pub fn usual(subject: Subject) -> Vec<Style> {
        let mut styles = vec![Style::default(), Style { uses_makers: true, ..Style::default() }];
        for method in 0..subject.mutating_methods().count().min(MAX_PREPARATIONS) {
            styles.push(Style { prepared_by: Some(method), ..Style::default() });
        }
        styles
    }

    /// The styles that may work where the usual ones crash. Only a template's first instance gets them.
    pub fn fallbacks() -> [Style; 4] {
        let usual = Style::default();
        [
            Style { frees_nothing: true, ..usual },
            Style { frees_nothing: true, uses_makers: true, ..usual },
            Style { leaves_globals: true, ..usual },
            Style { has_spare_capacity: true, ..usual },
        ]
    }
}
