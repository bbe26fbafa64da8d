//! Tests under examination as a file in the scratch folder, and the way from an error in that file back to a
//! test.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use vali_front::diagnostics;

use crate::engine::critique::{Critique, CritiqueCode};
use crate::unit::build::compiler::write;
use crate::unit::build::error::BuildError;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::emit::code::{self, Test};

const FILE_NAME: &str = "candidate_test.cpp";

pub struct TestFile {
    pub path: PathBuf,
    pub text: String,
    /// The line at which each test starts, counted from 1.
    starts: Vec<usize>,
}

impl TestFile {
    pub fn write(tested_file: &FileUnderTest, tests: &[&Test]) -> Result<TestFile> {
        let (text, starts) = code::file_text(tested_file.preamble, tests);
        let path = tested_file.write_source(FILE_NAME, &text)?;
        for state in tests.iter().filter_map(|test| test.state.as_ref()) {
            write(&path.with_file_name(&state.path), state.text.as_bytes())?;
        }
        Ok(TestFile { path, text, starts })
    }

    /// Whether a failed build has an error in the lines of the test at `position`.
    pub fn is_blamed(&self, position: usize, error: &BuildError) -> bool {
        let errors = diagnostics::parse(&error.stderr).filter(|diagnostic| diagnostic.is_error());
        let text = Vec::from_iter(errors.map(|diagnostic| diagnostic.text)).join("\n");
        !self.critique(CritiqueCode::ErrCompile, position, &text).lines.is_empty()
    }

    /// A critique of the test at `position`, which quotes the test's lines that `errors` name. `errors` is
    /// what the compiler or GoogleTest printed.
    pub(super) fn critique(&self, code: CritiqueCode, position: usize, errors: &str) -> Critique {
        let test_lines = self.starts[position]..self.starts.get(position + 1).copied().unwrap_or(usize::MAX);
        let leading_number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let named: BTreeSet<usize> =
            errors.split(&format!("{FILE_NAME}:")).skip(1).filter_map(leading_number).collect();
        let lines = named.range(test_lines).filter_map(|line| self.text.lines().nth(line - 1));
        // The scratch folder's name means nothing to a user or to a model.
        let folder = format!("{}/", self.path.parent().unwrap_or(Path::new("")).display());
        Critique {
            lines: lines.map(|line| line.trim().into()).collect(),
            ..Critique::new(code, errors.replace(&folder, ""))
        }
    }
}
