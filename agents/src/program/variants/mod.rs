//! Runs *variants* of a program: builds of it, in a scratch folder, in which some units are compiled
//! differently. [`vali_instrument::variants`] does the compiling and the linking.
//!
//! | Module | Its job |
//! |---|---|
//! | `score` | `vali mutate` for cases |
//! | `stronger_inputs` | Finds the inputs that kill mutants which a suite misses |
//! | `comparisons` | A variant that logs the operands of its comparisons |
//! | `line_coverage`, `sample` | Which runs reach a mutant, and which mutants are built |
//! | `mutated_program`, `mutant_runs`, `equivalents` | Build those mutants, run cases on them, and excuse those that no case could kill |
//! | `variant` | The folder and the program that every variant has |

mod comparisons;
mod equivalents;
mod line_coverage;
mod mutant_runs;
mod mutated_program;
mod sample;
mod score;
mod stronger_inputs;
mod variant;

pub use comparisons::ComparisonVariant;
pub use sample::UnmutatedFile;
pub use score::{ProgramScore, ScoreRequest, ScoredProgram};
pub use stronger_inputs::stronger_inputs;
