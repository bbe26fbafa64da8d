//! The whole of `vali analyze` but for its printing: analyzes each file alone and in parallel, runs
//! clang-tidy on it, and merges the results into one [`Analysis`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;
use vali_front::compile_db::BuildSettings;
use vali_front::{Compilation, Parsed, canonical, on_large_stack};

use crate::check_context::CheckContext;
use crate::file_outlines::FileOutlines;
use crate::pattern_match::{self, PatternMatch};
use crate::pattern_set::PatternSet;
use crate::summary::{self, AnalyzedFunction};
use crate::tidy::{Tidy, TidyDiagnostic};

/// The version of the JSON form of an [`Analysis`].
const FORMAT: u32 = 1;

/// The result of [`analyze`]. Files below the working folder are named relative to it.
#[derive(Default, Serialize)]
pub struct Analysis {
    format: u32,
    /// The files that were analyzed.
    pub files: Vec<String>,
    /// All functions of those files, and the functions of the user's headers that have parallel code or
    /// that could not be analyzed.
    pub functions: Vec<AnalyzedFunction>,
    pub testing_areas: Vec<PatternMatch>,
    /// `None` if clang-tidy was not run.
    pub clang_tidy: Option<BTreeSet<TidyDiagnostic>>,
    /// What may have been missed in the files that were analyzed.
    pub warnings: Vec<String>,
    /// For each file that could not be analyzed, its name and the reason.
    pub errors: Vec<String>,
}

/// Analyzes each of `paths` once. A file that can't be parsed goes into [`Analysis::errors`], and doesn't
/// stop the others. But the whole call fails if a path is missing, or is not named like a C or C++ file.
pub fn analyze(
    paths: &[PathBuf],
    sources: &BuildSettings,
    patterns: &PatternSet,
    tidy: Option<&Tidy>,
) -> Result<Analysis> {
    let mut seen = BTreeSet::new();
    let compilations: Vec<Compilation> = paths
        .iter()
        .filter(|path| seen.insert(canonical(path)))
        .map(|path| sources.compilation(path))
        .collect::<Result<_>>()?;
    let results: Vec<Result<Analysis>> =
        compilations.par_iter().map(|compilation| analyze_file(compilation, patterns, tidy)).collect();

    let mut analysis =
        Analysis { format: FORMAT, clang_tidy: tidy.map(|_| BTreeSet::new()), ..Analysis::default() };
    for result in results {
        match result {
            Ok(of_file) => analysis.merge(of_file),
            Err(error) => analysis.errors.push(format!("{error:#}")),
        }
    }
    let working_folder = std::env::current_dir().context("cannot find the working folder")?;
    analysis.make_paths_relative_to(&canonical(&working_folder));

    // Several files may include one header, whose functions and matches are to be listed once.
    analysis.functions.sort_by(|a, b| (&a.file, a.line, &a.signature).cmp(&(&b.file, b.line, &b.signature)));
    analysis.functions.dedup_by(|a, b| (&a.file, a.line, &a.signature) == (&b.file, b.line, &b.signature));
    pattern_match::sort_and_dedup(&mut analysis.testing_areas);

    for AnalyzedFunction { file, line, name, not_analyzed, .. } in &analysis.functions {
        if let Some(reason) = not_analyzed {
            analysis.warnings.push(format!("{file}:{line}: {name} is not analyzed: {reason}"));
        }
    }
    Ok(analysis)
}

fn analyze_file(compilation: &Compilation, patterns: &PatternSet, tidy: Option<&Tidy>) -> Result<Analysis> {
    tracing::debug!("analyzing {}", compilation.file.display());
    // A parse error names the file already. The outer error is a panic, or a thread that can't start.
    on_large_stack(|| Ok(compilation.parse().map(|parsed| analyze_parsed(&parsed, patterns, tidy))))
        .with_context(|| format!("cannot analyze {}", compilation.file.display()))?
}

fn analyze_parsed(parsed: &Parsed, patterns: &PatternSet, tidy: Option<&Tidy>) -> Analysis {
    let path = parsed.compilation.file.to_string_lossy();
    let file = FileOutlines::new(parsed);
    let context = CheckContext::new(&file);
    let is_listed = |function: &AnalyzedFunction| {
        function.file == path
            || function.not_analyzed.is_some()
            || !function.mpi_calls.is_empty()
            || !function.directives.is_empty()
    };
    let summaries = (0..file.outlines.len()).map(|function| summary::summarize(&context, function));
    let mut analysis = Analysis {
        files: vec![path.to_string()],
        functions: summaries.filter(is_listed).collect(),
        testing_areas: pattern_match::match_patterns(&context, patterns),
        ..Analysis::default()
    };
    if let Some(tidy) = tidy {
        match tidy.run(parsed) {
            Ok(diagnostics) => analysis.clang_tidy = Some(diagnostics.into_iter().collect()),
            Err(error) => analysis.warnings.push(format!("{error:#}")),
        }
    }
    if !parsed.source.dialect.openmp && file.directives().next().is_some() {
        analysis
            .warnings
            .push(format!("{path} is compiled without OpenMP; its directives are analyzed as if it were on"));
    }
    analysis.warnings.extend(warning_of_error_outside_functions(parsed));
    analysis
}

/// An error inside a function costs only that function, and is reported with it. An error between
/// functions may make clang skip any amount of code.
fn warning_of_error_outside_functions(parsed: &Parsed) -> Option<String> {
    let Parsed { source, errors, functions, .. } = parsed;
    let (offset, error) = errors.iter().find(|(offset, _)| {
        let has_code_after = source.token_from(*offset) < source.tokens.len();
        has_code_after && !functions.iter().any(|definition| definition.span.contains(offset))
    })?;
    let (path, line) = source.place(*offset);
    Some(format!("{path}:{line}: {error}; code after it may be missed"))
}

impl Analysis {
    fn merge(&mut self, other: Analysis) {
        self.files.extend(other.files);
        self.functions.extend(other.functions);
        self.testing_areas.extend(other.testing_areas);
        self.warnings.extend(other.warnings);
        if let Some(diagnostics) = &mut self.clang_tidy {
            diagnostics.extend(other.clang_tidy.unwrap_or_default());
        }
    }

    fn make_paths_relative_to(&mut self, folder: &Path) {
        let shorten = |path: &mut String| {
            if let Ok(relative) = Path::new(path).strip_prefix(folder) {
                *path = relative.to_string_lossy().into();
            }
        };
        for path in &mut self.files {
            shorten(path);
        }
        for function in &mut self.functions {
            shorten(&mut function.file);
        }
        for found in &mut self.testing_areas {
            shorten(&mut found.file);
            for related in &mut found.related {
                shorten(&mut related.file);
            }
        }
        if let Some(diagnostics) = &mut self.clang_tidy {
            for mut diagnostic in std::mem::take(diagnostics) {
                shorten(&mut diagnostic.file);
                diagnostics.insert(diagnostic);
            }
        }
    }
}
