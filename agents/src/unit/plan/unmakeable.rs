//! The error of planning: a parameter for which a test can make no argument.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnmakeableParameter {
    /// The parameter as it is declared, such as `struct ctx *c`.
    pub declaration: String,
    pub obstacle: Obstacle,
}

/// What it is about a parameter's type that keeps a test from making an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    UnknownType,
    UnknownPointee,
    LibraryType,
    AbstractType,
}

impl fmt::Display for UnmakeableParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let obstacle = match self.obstacle {
            Obstacle::UnknownType => "has a type that a test can't make",
            Obstacle::UnknownPointee => "points to a type that a test can't make",
            Obstacle::LibraryType => "has a type from a library, which a test can't make",
            Obstacle::AbstractType => "has an abstract type",
        };
        write!(f, "its parameter `{}` {obstacle}", self.declaration)
    }
}
