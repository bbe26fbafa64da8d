//! The options that every run of a test program shares, and the steps from a built program to its runs and goals.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Result, anyhow};
use vali_exec::Suppressions;

use super::coverage_goals::{Aim, CoverageGoals, Models, Target};
use super::jobs::{Job, JobRunner, Rules};
use crate::unit::build::compiler::{TestProgram, Variant};
use crate::unit::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use crate::unit::build::harness::Main;

/// How test programs are run and measured.
#[derive(Clone, Copy)]
pub struct RunOptions<'a> {
    pub rules: &'a Rules,
    pub aim: &'a Aim,
    pub suppressions: &'a Suppressions,
    /// The rank counts that a test may have.
    pub ranks: &'a RangeInclusive<u32>,
    /// The thread count of every test, if the user has fixed one.
    pub threads: Option<u32>,
}

impl<'a> RunOptions<'a> {
    /// Prepares runs of `program`, each in an empty folder.
    pub fn jobs(self, program: &TestProgram) -> Result<JobRunner<'a>> {
        JobRunner::new(&program.path, &program.work_folder, self.rules)
    }

    /// The goals in a measured program, without the elements that the user has waived.
    pub fn goals<'m>(self, models: &'m Models) -> Result<CoverageGoals<'m>>
    where
        'a: 'm,
    {
        CoverageGoals::new(models, self.aim, self.suppressions)?.with_waivers()
    }

    /// Builds `file` with probes, and with checks on memory where the compiler has them and they start on this machine.
    pub fn measured(self, tested_file: &FileUnderTest, file: &Path, main: Main) -> Result<JobRunner<'a>> {
        if let Ok(program) = tested_file.build(file, main, Variant::Asan)? {
            let jobs = self.jobs(&program)?;
            // With these arguments the program starts, and runs nothing.
            let has_model_code = main == Main::Tests;
            let arguments = if main == Main::Tests { vec!["--gtest_list_tests".into()] } else { Vec::new() };
            if jobs.run(Job { arguments, has_model_code, ..Job::default() })?.ending
                == vali_eval::Ending::Exited(0)
            {
                return Ok(jobs);
            }
        }
        tracing::debug!("AddressSanitizer does not work here, so use of memory is not checked");
        let program = tested_file.build(file, main, Variant::Measured)?;
        self.jobs(&program.map_err(|error| {
            anyhow!("vali-cc can't build {}: {}", tested_file.file().display(), error.summary())
        })?)
    }

    /// The required elements of each of `functions`, which no driver calls. If the file can't be built with
    /// probes, the outer list is empty.
    pub fn targets(
        self,
        tested_file: &FileUnderTest,
        functions: &[FunctionUnderTest],
    ) -> Result<Vec<Vec<Target>>> {
        if functions.is_empty() {
            return Ok(Vec::new());
        }
        let program =
            match tested_file.build(&tested_file.write_driver(&[])?, Main::Driver, Variant::Measured)? {
                Ok(program) => program,
                Err(error) => {
                    tracing::debug!("the functions without tests are not measured: {}", error.summary());
                    return Ok(Vec::new());
                }
            };
        let models = Models::of(&self.jobs(&program)?.executable)?;
        let goals = self.goals(&models)?;
        let targets = |function: &FunctionUnderTest| {
            goals.targets(tested_file.file(), &function.lines(tested_file.parsed()))
        };
        Ok(functions.iter().map(targets).collect())
    }
}
