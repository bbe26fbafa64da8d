//! Analyzes several files, and puts their results together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;
use vali_front::{Parsed, canonical, on_large_stack};

use crate::checks::Study;
use crate::file_outlines::Unit;
use crate::pattern_match::{self, PatternMatch};
use crate::pattern_set::PatternSet;
use crate::summary::{self, Function};
use crate::tidy::{Diagnostic, Tidy};
use vali_front::compile_db::Sources;

const FORMAT: u32 = 1;

/// Files below the working folder are named relative to it.
#[derive(Default, Serialize)]
pub struct Analysis {
    format: u32,
    pub files: Vec<String>,
    /// Those of the files, and those of the user's headers that have parallel code.
    pub functions: Vec<Function>,
    pub testing_areas: Vec<PatternMatch>,
    /// None if it was not run.
    pub clang_tidy: Option<BTreeSet<Diagnostic>>,
    pub warnings: Vec<String>,
    /// Why each file that is left out could not be read.
    pub errors: Vec<String>,
}

pub fn analyze(
    files: &[PathBuf],
    sources: &Sources,
    graph: &PatternSet,
    tidy: Option<&Tidy>,
) -> Result<Analysis> {
    let mut seen = BTreeSet::new();
    let files = Vec::from_iter(files.iter().filter(|file| seen.insert(canonical(file))));
    let compilations = files.iter().map(|file| sources.compilation(file)).collect::<Result<Vec<_>>>()?;
    let parts = compilations.par_iter().map(|compilation| {
        on_large_stack(|| Ok(Analysis::of(&Unit::new(&compilation.parse()?), graph, tidy)))
    });
    let mut all =
        Analysis { format: FORMAT, clang_tidy: tidy.map(|_| BTreeSet::new()), ..Analysis::default() };
    for part in parts.collect::<Vec<_>>() {
        let part = part
            .unwrap_or_else(|error| Analysis { errors: vec![format!("{error:#}")], ..Analysis::default() });
        all.errors.extend(part.errors);
        all.files.extend(part.files);
        all.functions.extend(part.functions);
        all.testing_areas.extend(part.testing_areas);
        all.warnings.extend(part.warnings);
        all.clang_tidy =
            all.clang_tidy.map(|own| own.into_iter().chain(part.clang_tidy.unwrap_or_default()).collect());
    }
    all.name_files_from(&canonical(&std::env::current_dir().context("cannot find the working folder")?));
    // Several files may include one header.
    all.functions.sort_by(|a, b| (&a.file, a.line, &a.signature).cmp(&(&b.file, b.line, &b.signature)));
    all.functions.dedup_by(|a, b| (&a.file, a.line, &a.signature) == (&b.file, b.line, &b.signature));
    pattern_match::put_in_order(&mut all.testing_areas);
    let skipped = all.functions.iter().filter_map(|own| {
        Some(format!(
            "{}:{}: {} is not analyzed: {}",
            own.file,
            own.line,
            own.name,
            own.not_analyzed.as_ref()?
        ))
    });
    all.warnings.extend(skipped);
    Ok(all)
}

impl Analysis {
    fn of<'a>(unit: &'a Unit<'a>, graph: &PatternSet, tidy: Option<&Tidy>) -> Analysis {
        let (study, file) = (Study::new(unit), unit.parsed.compilation.file.to_string_lossy());
        let mut functions =
            Vec::from_iter((0..unit.outlines.len()).map(|own| summary::function(&study, own)));
        functions.retain(|own| {
            own.file == file
                || own.not_analyzed.is_some()
                || !own.mpi_calls.is_empty()
                || !own.directives.is_empty()
        });
        let (clang_tidy, mut warnings) = match tidy.map(|tidy| tidy.run(unit.parsed)).transpose() {
            Ok(found) => (found.map(BTreeSet::from_iter), Vec::new()),
            Err(error) => (None, vec![format!("{error:#}")]),
        };
        if !unit.parsed.source.dialect.openmp && unit.directives().next().is_some() {
            warnings.push(format!(
                "{file} is compiled without OpenMP; its directives are analyzed as if it were on"
            ));
        }
        let Parsed { source, errors, functions: definitions, .. } = unit.parsed;
        let is_outside = |(at, _): &&(usize, String)| {
            source.token_from(*at) < source.tokens.len()
                && !definitions.iter().any(|own| own.span.contains(at))
        };
        if let Some((at, error)) = errors.iter().find(is_outside) {
            let (file, line) = source.place(*at);
            warnings.push(format!("{file}:{line}: {error}; code after it may be missed"));
        }
        let testing_areas = pattern_match::matches(&study, graph);
        Analysis {
            format: FORMAT,
            files: vec![file.into()],
            functions,
            testing_areas,
            clang_tidy,
            warnings,
            errors: Vec::new(),
        }
    }

    fn name_files_from(&mut self, folder: &Path) {
        let shorten = |file: &mut String| {
            if let Ok(relative) = Path::new(file).strip_prefix(folder) {
                *file = relative.to_string_lossy().into();
            }
        };
        self.files.iter_mut().chain(self.functions.iter_mut().map(|own| &mut own.file)).for_each(shorten);
        for area in &mut self.testing_areas {
            area.related.iter_mut().map(|own| &mut own.file).chain([&mut area.file]).for_each(shorten);
        }
        let shortened = |mut own: Diagnostic| {
            shorten(&mut own.file);
            own
        };
        self.clang_tidy = self.clang_tidy.take().map(|all| all.into_iter().map(shortened).collect());
    }
}
