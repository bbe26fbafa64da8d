//! One file under test, with all that is known about building tests for it: how a test gets to see its
//! declarations, and which other files the link needs. Those files are its *dependencies*, and more are found
//! as its functions are worked through.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use vali_front::compile_db::{BuildSettings, is_header};
use vali_front::lexer::Span;
use vali_front::{Definition, Parsed, Source};
use vali_model::interface::Callable;
use vali_mutate::{Mutant, equivalence};

use super::compiler::{BuildCache, TestProgram, Variant};
use super::driver;
use super::error::Built;
use super::exports::{self, Export, access_file_head};
use super::harness::Main;
use super::link_dependencies::DependencyFinder;
use super::link_inputs::{LinkInputs, SourceFile, stem};
use super::preamble::{Demands, Inclusion, Preamble};
use crate::unit::cxx::identifier;
use crate::unit::plan::Plan;

/// How many of the files that the link needs are parsed, to see what their functions do with their arguments.
const MAX_PARSED_DEPENDENCIES: usize = 16;

#[derive(Clone, Copy)]
pub struct FunctionUnderTest<'a> {
    /// Its body and its place in the source.
    pub definition: &'a Definition,
    /// Its signature.
    pub callable: &'a Callable,
}

/// The numbers of the first and the last line of `span`.
pub fn line_range(source: &Source, span: &Span) -> RangeInclusive<u32> {
    source.place(span.start).1..=source.place(span.end.saturating_sub(1).max(span.start)).1
}

impl FunctionUnderTest<'_> {
    /// Its first and last line in `parsed`, which is its file.
    pub fn lines(&self, parsed: &Parsed) -> RangeInclusive<u32> {
        line_range(&parsed.source, &self.definition.span)
    }
}

pub struct FileUnderTest<'a> {
    pub preamble: Preamble<'a>,
    pub link_inputs: LinkInputs,
    /// What the user should be told about the files that the link needs.
    pub warnings: Vec<String>,
    /// The static names that recorded states need.
    exports: BTreeSet<Export>,
    sources: &'a BuildSettings,
    build_cache: &'a BuildCache,
    dependency_finder: DependencyFinder<'a>,
    parsed_dependencies: Vec<Parsed>,
    /// The dependencies that have been parsed, or that could not be.
    tried_dependencies: Vec<PathBuf>,
}

impl<'a> FileUnderTest<'a> {
    /// Finds the first preamble under which a C++ file can see `functions`. It fails if the file, the harness or
    /// every preamble doesn't compile.
    pub fn new(
        sources: &'a BuildSettings,
        build_cache: &'a BuildCache,
        parsed: &'a Parsed,
        functions: &[FunctionUnderTest],
        demands: Demands<'a>,
    ) -> Result<FileUnderTest<'a>> {
        let file = &parsed.compilation.file;
        let mut plain = LinkInputs::new(parsed);
        if let Some(folder) = demands.home_unit.and_then(|unit| unit.source.parent()) {
            plain.options.push(vec!["-iquote".into(), folder.to_string_lossy().into()]);
        }
        if !is_header(file)
            && let Err(error) = build_cache.object(&plain, &plain.subject)?
        {
            bail!("{} doesn't compile: {}", file.display(), error.summary_with_location());
        }
        build_cache.check_harness(&plain)?;

        let callables: Vec<&Callable> = functions.iter().map(|function| function.callable).collect();
        let all_names =
            callables.iter().map(|callable| identifier(&callable.name)).collect::<Vec<_>>().join(" ");
        let mut last_error = String::new();
        // The second pass declares no function, since one declaration that doesn't compile must not keep the
        // other functions from their tests.
        for names in [&*all_names, ""] {
            for preamble in Preamble::candidates(parsed, &callables, demands) {
                let mut link_inputs = plain.clone();
                if preamble.inclusion == Inclusion::Source {
                    link_inputs.include_subject();
                }
                let text = format!("#include \"vali_driver.hpp\"\n{}", preamble.text(names));
                let trial = build_cache
                    .test_source(&link_inputs, &build_cache.write_file("probe.cpp", text.as_bytes())?);
                if let Err(error) = build_cache.object(&link_inputs, &trial)? {
                    last_error = error.summary();
                    continue;
                }
                return Ok(FileUnderTest {
                    preamble,
                    link_inputs,
                    warnings: Vec::new(),
                    exports: BTreeSet::new(),
                    sources,
                    build_cache,
                    dependency_finder: DependencyFinder::new(sources, file),
                    parsed_dependencies: Vec::new(),
                    tried_dependencies: Vec::new(),
                });
            }
        }
        bail!("the declarations of {} don't compile in a C++ test: {last_error}", file.display())
    }

    pub fn parsed(&self) -> &'a Parsed {
        self.preamble.parsed
    }

    pub fn file(&self) -> &'a Path {
        &self.parsed().compilation.file
    }

    /// The user's other source files.
    pub fn other_sources(&self) -> Vec<PathBuf> {
        self.sources.other_sources(self.file())
    }

    /// The file itself, and then the dependencies that have been parsed.
    pub(super) fn parsed_files(&self) -> Vec<&Parsed> {
        [self.parsed()].into_iter().chain(&self.parsed_dependencies).collect()
    }

    /// Whether the test programs are linked with MPI, and start it.
    pub fn links_mpi(&self) -> bool {
        self.link_inputs.thread_level.is_some()
    }

    /// What the tests with this `text` are built from without vali. A header that they or a dependency include may need MPI's
    /// header, though nothing calls MPI. vali's own builds don't show that, since they use MPI's compiler.
    pub fn link_inputs_to_deliver(&self, text: &str) -> Result<LinkInputs> {
        let mut link_inputs = self.link_inputs.clone();
        let tests =
            self.build_cache.test_source(&link_inputs, &self.write_source("delivered_test.cpp", text)?);
        let includes_mpi = |source: &SourceFile| {
            link_inputs.compilation(source).preprocess().is_ok_and(|source| source.has_mpi)
        };
        if !self.links_mpi() && link_inputs.dependencies().iter().chain([&tests]).any(includes_mpi) {
            link_inputs.use_mpi();
        }
        Ok(link_inputs)
    }

    pub fn links_openmp(&self) -> bool {
        self.link_inputs.has_openmp()
    }

    /// Writes the driver that runs `plans` to the scratch folder, and returns its path.
    pub fn write_driver(&self, plans: &[Plan]) -> Result<PathBuf> {
        self.write_source("driver.cpp", &driver::text(self.preamble, plans))
    }

    /// Writes a source file to the scratch folder, and returns its path.
    pub fn write_source(&self, name: &str, text: &str) -> Result<PathBuf> {
        self.build_cache.write_file(name, text.as_bytes())
    }

    /// Makes the static names `exports` reachable in later builds, and links in their files.
    pub fn export(&mut self, exports: BTreeSet<Export>) -> Result<()> {
        let files = BTreeSet::from_iter(exports.iter().map(|export| &export.file));
        for file in files.into_iter().filter(|file| **file != self.preamble.parsed.compilation.file) {
            self.dependency_finder.add_if(self.build_cache, &mut self.link_inputs, file, &|_| true)?;
        }
        self.exports = exports;
        Ok(())
    }

    /// `link_inputs`, with an access file in the place of each source that needs one. It exports the names that `is_used`
    /// and those among `exports`. `write` gets the source and the file's text, and returns the file's path.
    pub fn with_access_files(
        &self,
        link_inputs: &LinkInputs,
        is_used: &dyn Fn(&str) -> bool,
        exports: &BTreeSet<Export>,
        write: &mut dyn FnMut(&SourceFile, &str) -> Result<PathBuf>,
    ) -> Result<LinkInputs> {
        let mut changed = link_inputs.clone();
        for (position, source) in changed.sources.iter_mut().enumerate() {
            let is_subject = position == 0 && !link_inputs.includes_subject;
            let definitions = exports::definitions(exports, &source.file, source.is_cxx);
            let name = source.file.file_name().unwrap_or_default().to_string_lossy();
            let head = is_subject.then(|| self.preamble.access_file(is_used)).flatten();
            if let Some(head) = head.or_else(|| (!definitions.is_empty()).then(|| access_file_head(&name))) {
                *source = source.replaced_by(write(source, &(head + &definitions))?);
            }
        }
        Ok(changed)
    }

    /// The inputs of a build in the scratch folder, whose access files export every name that a test may come to use.
    fn in_scratch(&self, link_inputs: &LinkInputs) -> Result<LinkInputs> {
        self.with_access_files(link_inputs, &|_| true, &self.exports, &mut |source, text| {
            self.write_source(&format!("{}{}", stem(&source.file), source.access_ending()), text)
        })
    }

    /// Builds a driver or a file of tests, with the dependencies that are known so far.
    pub fn build(&self, file: &Path, main: Main, variant: Variant) -> Result<Built<TestProgram>> {
        self.build_cache.build(&self.in_scratch(&self.link_inputs)?, file, main, variant)
    }

    /// Builds `file` without probes, with whichever other files the link needs. They become dependencies only
    /// if the link succeeds.
    pub fn link_with_dependencies(&mut self, file: &Path, main: Main) -> Result<Built<TestProgram>> {
        let mut link_inputs = self.link_inputs.clone();
        loop {
            match self.build_cache.build(&self.in_scratch(&link_inputs)?, file, main, Variant::Plain)? {
                Ok(program) => {
                    self.link_inputs = link_inputs;
                    return Ok(Ok(program));
                }
                Err(error) => {
                    if !error.is_link
                        || !self.dependency_finder.add_missing(self.build_cache, &mut link_inputs, &error)?
                    {
                        return Ok(Err(error));
                    }
                }
            }
        }
    }

    /// Whether a mutant of `function` compiles to the function's own object code.
    pub fn is_equivalent(&self, function: FunctionUnderTest, mutant: &Mutant) -> Result<bool> {
        let compile = |text: &[u8]| self.build_cache.optimised_object(&self.link_inputs, text);
        equivalence::is_equivalent(self.parsed(), function.definition, mutant, &compile)
    }

    /// Parses the dependencies that are new. Returns whether any was parsed.
    pub(super) fn parse_dependencies(&mut self) -> bool {
        let known = self.parsed_dependencies.len();
        for dependency in self.link_inputs.dependencies().iter().take(MAX_PARSED_DEPENDENCIES) {
            let file = &dependency.file;
            if self.tried_dependencies.contains(file) {
                continue;
            }
            self.tried_dependencies.push(file.clone());
            match self.sources.compilation(file).and_then(|compilation| compilation.parse()) {
                Ok(parsed) => self.parsed_dependencies.push(parsed),
                Err(error) => self.warnings.push(format!(
                    "what the functions of {} do with their arguments is not known: {error:#}",
                    file.display()
                )),
            }
        }
        self.parsed_dependencies.len() > known
    }
}
