//! One file under test, with all that is known about building tests for it.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use vali_front::{Definition, Parsed};
use vali_model::interface::Callable;

use super::compiler::{BuildCache, Built, TestProgram, Variant};
use super::driver;
use super::harness::Main;
use super::link_dependencies::DependencyFinder;
use super::link_inputs::{LinkInputs, stem};
use super::preamble::{Preamble, Way};
use crate::unit::plan::Plan;
use vali_front::compile_db::{Sources, is_header};

/// How many of the files that the subject needs are read, to see what their functions do with arguments.
const MAX_READ: usize = 16;

/// A function to test.
#[derive(Clone, Copy)]
pub struct FunctionUnderTest<'a> {
    pub definition: &'a Definition,
    pub callable: &'a Callable,
}

impl FunctionUnderTest<'_> {
    pub fn lines(&self, parsed: &Parsed) -> RangeInclusive<u32> {
        let span = &self.definition.span;
        parsed.source.place(span.start).1..=parsed.source.place(span.end.saturating_sub(1)).1
    }
}

pub struct FileUnderTest<'a> {
    sources: &'a Sources,
    build_cache: &'a BuildCache,
    pub preamble: Preamble<'a>,
    pub link_inputs: LinkInputs,
    /// The other files that have been read.
    pub others: Vec<Parsed>,
    closure: DependencyFinder<'a>,
    /// The other files that could not be parsed.
    unparsed: Vec<PathBuf>,
    /// What the user should be told about the other files.
    pub warnings: Vec<String>,
}

impl<'a> FileUnderTest<'a> {
    pub fn new(
        sources: &'a Sources,
        build_cache: &'a BuildCache,
        parsed: &'a Parsed,
        functions: &[FunctionUnderTest],
    ) -> Result<FileUnderTest<'a>> {
        let (file, mut complaint) = (&parsed.compilation.file, String::new());
        let callables = Vec::from_iter(functions.iter().map(|own| own.callable));
        let plain = LinkInputs::new(parsed);
        if !is_header(file)
            && let Err(error) = build_cache.object(&plain, &plain.subject)?
        {
            bail!("{} doesn't compile: {}", file.display(), error.summary_with_location());
        }
        build_cache.check_harness(&plain)?;
        let (ways, all) = (
            Preamble::ways(parsed, &callables),
            Vec::from_iter(callables.iter().map(|own| crate::unit::cxx::identifier(&own.name))).join(" "),
        );
        // A function whose own declaration doesn't compile must not keep the others from their tests.
        for (preamble, names) in
            [&*all, ""].into_iter().flat_map(|names| ways.iter().map(move |way| (*way, names)))
        {
            let mut link_inputs = LinkInputs::new(parsed);
            if preamble.way == Way::Source {
                link_inputs.include_subject();
            } else if let Some(text) = preamble.access(&|_| true) {
                link_inputs.parts[0].file =
                    build_cache.write_file(&format!("{}_access.c", stem(file)), text.as_bytes())?;
                link_inputs.parts[0]
                    .options
                    .push(vec!["-iquote".into(), file.parent().unwrap_or(file).to_string_lossy().into()]);
            }
            let text = format!("#include \"vali_driver.hpp\"\n{}", preamble.text(names));
            match build_cache.object(
                &link_inputs,
                &build_cache.test_part(&link_inputs, &build_cache.write_file("probe.cpp", text.as_bytes())?),
            )? {
                Ok(_) => {
                    return Ok(FileUnderTest {
                        sources,
                        build_cache,
                        preamble,
                        link_inputs,
                        others: Vec::new(),
                        closure: DependencyFinder::new(sources, file),
                        unparsed: Vec::new(),
                        warnings: Vec::new(),
                    });
                }
                Err(error) => complaint = error.summary(),
            }
        }
        bail!("the declarations of {} don't compile in a C++ test: {complaint}", file.display())
    }

    pub fn parsed(&self) -> &'a Parsed {
        self.preamble.parsed
    }

    pub fn file(&self) -> &'a Path {
        &self.parsed().compilation.file
    }

    pub fn build(&self, file: &Path, main: Main, variant: Variant) -> Result<Built<TestProgram>> {
        self.build_cache.build(&self.link_inputs, file, main, variant)
    }

    /// Builds it plainly, with whichever other files that takes. They stay only if it links.
    pub fn link_with_dependencies(&mut self, file: &Path, main: Main) -> Result<Built<TestProgram>> {
        let mut link_inputs = self.link_inputs.clone();
        loop {
            match self.build_cache.build(&link_inputs, file, main, Variant::Plain)? {
                Err(error)
                    if error.is_link
                        && self.closure.extend(self.build_cache, &mut link_inputs, &error)? => {}
                Err(error) => return Ok(Err(error)),
                Ok(program) => {
                    self.link_inputs = link_inputs;
                    return Ok(Ok(program));
                }
            }
        }
    }

    /// Reads the files that have joined the link_inputs. Returns whether there were any.
    pub fn parse_dependencies(&mut self) -> bool {
        let before = self.others.len();
        let parts = self
            .link_inputs
            .parts
            .iter()
            .skip(usize::from(!self.link_inputs.includes_subject))
            .take(MAX_READ);
        for file in Vec::<PathBuf>::from_iter(parts.map(|part| part.file.clone())) {
            if self.unparsed.contains(&file) || self.others.iter().any(|other| other.compilation.file == file)
            {
                continue;
            }
            match self.sources.compilation(&file).and_then(|compilation| compilation.parse()) {
                Ok(parsed) => self.others.push(parsed),
                Err(error) => {
                    self.warnings.push(format!(
                        "{} can't be read, so what its functions do with their arguments is not known: {error:#}",
                        file.display()
                    ));
                    self.unparsed.push(file);
                }
            }
        }
        self.others.len() > before
    }

    /// Writes the driver that runs `plans` to the scratch folder, and returns its path.
    pub fn write_driver(&self, plans: &[Plan]) -> Result<PathBuf> {
        self.write_source("driver.cpp", &driver::text(self.preamble, plans))
    }

    /// Writes a source file to the scratch folder, and returns its path.
    pub fn write_source(&self, name: &str, text: &str) -> Result<PathBuf> {
        self.build_cache.write_file(name, text.as_bytes())
    }

    /// Whether the test programs are linked with MPI, and start it.
    pub fn links_mpi(&self) -> bool {
        self.link_inputs.thread_level.is_some()
    }

    pub fn links_openmp(&self) -> bool {
        self.link_inputs.has_openmp()
    }
}
