//! The entry that a test gets in `NAME.review.json`, the list of tests that a person should look at.

use serde::Serialize;

use super::code::Test;
use super::recipe::Recipe;
use crate::engine::critique::Critique;

/// A test that the critic has refused, or has doubts about.
#[derive(Clone, Serialize)]
pub struct Review {
    pub recipe: Recipe,
    /// Whether the test was delivered in spite of the critiques in its history.
    pub is_delivered: bool,
    /// Its latest text, which is empty if it never got any statements.
    pub code: String,
    pub history: Vec<Critique>,
}

impl Review {
    pub fn of(test: &Test, is_delivered: bool) -> Review {
        let code = if test.statements.is_empty() { String::new() } else { test.text() };
        Review { recipe: test.recipe.clone(), is_delivered, code, history: test.history.clone() }
    }
}
