//! The critic's objections, which the engine defines.

pub use crate::engine::critique::{Critique, CritiqueCode};
