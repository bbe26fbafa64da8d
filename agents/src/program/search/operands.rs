//! Learns the numbers that a program compares its input with, where the source does not spell them out.
//!
//! ```c
//! if (atoll(argv[1]) == checksum(table)) …
//! ```
//!
//! The files with such tests are compiled again into a variant that logs the operands of its comparisons.

use std::collections::HashSet;

use anyhow::Result;

use super::analyzer::OpenComparison;
use super::corpus::Corpus;
use super::planning::Planner;
use super::request::Request;
use crate::program::runner::Runner;
use crate::program::variants::ComparisonVariant;

/// How many source files are compiled again, and how many inputs run on the variant each time.
const MAX_FILES: usize = 4;
const MAX_INPUTS: usize = 8;

#[derive(Default)]
pub struct OperandReader {
    /// It is `None` before the first use, and holds `None` if the variant can't be built.
    variant: Option<Option<ComparisonVariant>>,
    /// The corpus positions of the inputs that have run on the variant.
    read_inputs: HashSet<usize>,
}

impl OperandReader {
    /// Runs some inputs that reach `comparisons`, and has the planner try the numbers that they are compared with.
    pub fn read(
        &mut self,
        request: &Request,
        runner: &Runner,
        corpus: &Corpus,
        comparisons: &[OpenComparison],
        planner: &mut Planner,
    ) -> Result<()> {
        let mut files: Vec<&str> = Vec::new();
        let mut inputs = Vec::new();
        for OpenComparison { file, input } in comparisons {
            if files.len() < MAX_FILES && !files.contains(file) {
                files.push(file);
            }
            if inputs.len() < MAX_INPUTS
                && files.contains(file)
                && planner.has_integers(*input)
                && self.read_inputs.insert(*input)
            {
                inputs.push(*input);
            }
        }
        if inputs.is_empty() {
            return Ok(());
        }
        let variant = self.variant.get_or_insert_with(|| {
            let built = ComparisonVariant::build(runner, request.executable, &files);
            built
                .inspect_err(|error| tracing::debug!("the operands of comparisons stay unknown: {error:#}"))
                .ok()
        });
        let Some(variant) = variant else { return Ok(()) };
        for input in inputs {
            planner.add_compared_numbers(input, &variant.compared_numbers(&corpus.inputs[input].invocation)?);
        }
        Ok(())
    }
}
