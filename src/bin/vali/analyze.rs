//! `vali analyze`: prints what the static analyzer finds in source files, or exports its bug patterns.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use vali_analyze::{PatternSet, Severity, Tidy};
use vali_front::compile_db::BuildSettings;

use crate::output;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

#[derive(Clone, Copy, ValueEnum)]
enum Export {
    /// Every pattern, as JSON
    Graph,
    /// (construct, bug pattern, test strategy), as JSON Lines
    Triplets,
}

/// Show the parallel constructs in source files, and where bugs are likely
#[derive(Args)]
#[command(
    after_help = "Examples:\n  vali analyze src/halo.c -p build\n  vali analyze src/*.c --format sarif --fail-on high -- -Iinclude\n  vali analyze --export triplets"
)]
pub struct Analyze {
    #[arg(value_name = "FILE", required_unless_present = "export")]
    files: Vec<PathBuf>,
    /// The folder of compile_commands.json [default: . or build, if it is there]
    #[arg(short = 'p', value_name = "BUILD_DIR")]
    build: Option<PathBuf>,
    /// More bug patterns: a TOML file or a folder of them; it may be repeated
    #[arg(long, value_name = "FILE_OR_DIR")]
    patterns: Vec<PathBuf>,
    /// Leave out testing areas below this: low, medium or high
    #[arg(long, value_name = "LEVEL", default_value = "low", value_parser = severity)]
    severity: Severity,
    /// Exit with 1 if a testing area has this severity or a higher one
    #[arg(long, value_name = "LEVEL", value_parser = severity)]
    fail_on: Option<Severity>,
    /// Do not run clang-tidy
    #[arg(long)]
    no_tidy: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Print the bug knowledge graph instead of analyzing files
    #[arg(long, value_enum, value_name = "WHAT", conflicts_with_all = ["files", "format"])]
    export: Option<Export>,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// More options for the compiler
    #[arg(last = true, value_name = "COMPILER FLAGS")]
    flags: Vec<OsString>,
}

fn severity(text: &str) -> Result<Severity> {
    let mut levels = [Severity::Low, Severity::Medium, Severity::High].into_iter();
    levels.find(|level| level.to_string() == text).ok_or_else(|| anyhow!("it must be low, medium or high"))
}

impl Analyze {
    pub fn run(self) -> Result<u8> {
        vali::prepare_libclang();
        let patterns = PatternSet::load(&self.patterns)?;
        let text = match self.export {
            Some(Export::Graph) => patterns.json(),
            Some(Export::Triplets) => patterns.triplets(),
            None => return self.analyze(&patterns),
        };
        output::emit(&text, self.output.as_deref())?;
        Ok(0)
    }

    fn analyze(&self, patterns: &PatternSet) -> Result<u8> {
        let sources = BuildSettings::new(self.build.as_deref(), &self.flags)?;
        let tidy = if self.no_tidy { None } else { Tidy::find()? };
        let mut analysis = vali_analyze::analyze(&self.files, &sources, patterns, tidy.as_ref())?;
        output::warn(&analysis.warnings);
        // `--fail-on` also sees the areas that `--severity` hides.
        let worst = analysis.testing_areas.iter().map(|area| area.severity).max();
        analysis.testing_areas.retain(|area| area.severity >= self.severity);
        let text = match self.format {
            Format::Text => vali_report::analysis::text(&analysis),
            Format::Json => vali_report::analysis::json(&analysis)?,
            Format::Sarif => vali_report::analysis::sarif(&analysis),
        };
        // The results of the readable files are printed before the errors of the others.
        if !analysis.files.is_empty() {
            output::emit(&text, self.output.as_deref())?;
        }
        ensure!(analysis.errors.is_empty(), "{}", analysis.errors.join("\nvali: error: "));
        Ok((self.fail_on.is_some() && worst >= self.fail_on).into())
    }
}
