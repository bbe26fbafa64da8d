//! One file under test, with all that is known about building tests for it.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use vali_front::{Definition, Parsed};
use vali_model::interface::Callable;

use super::Request;
use super::build::compiler::{BuildCache, Built, Program, Variant};
use super::build::harness::Main;
use super::build::link_dependencies::Closure;
use super::build::link_inputs::{LinkInputs, stem};
use super::emit::preamble::{Preamble, Way};
use super::run::coverage_goals::{CoverageGoals, Models, Target};
use super::run::jobs::Jobs;
use vali_front::compile_db::is_header;

/// How many of the files that the subject needs are read, to see what their functions do with arguments.
const MAX_READ: usize = 16;

/// A function to test.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub definition: &'a Definition,
    pub callable: &'a Callable,
}

impl Function<'_> {
    pub fn lines(&self, parsed: &Parsed) -> RangeInclusive<u32> {
        let span = &self.definition.span;
        parsed.source.place(span.start).1..=parsed.source.place(span.end.saturating_sub(1)).1
    }
}

pub struct FileUnderTest<'a> {
    pub request: &'a Request<'a>,
    pub build_cache: &'a BuildCache,
    pub preamble: Preamble<'a>,
    pub link_inputs: LinkInputs,
    /// The other files that have been read.
    pub others: Vec<Parsed>,
    closure: Closure<'a>,
}

impl<'a> FileUnderTest<'a> {
    pub fn new(
        request: &'a Request,
        build_cache: &'a BuildCache,
        parsed: &'a Parsed,
        functions: &[Function],
    ) -> Result<FileUnderTest<'a>> {
        let (file, mut complaint) = (&parsed.compilation.file, String::new());
        let callables = Vec::from_iter(functions.iter().map(|own| own.callable));
        let plain = LinkInputs::new(parsed);
        if !is_header(file)
            && let Err(refusal) = build_cache.object(&plain, &plain.subject)?
        {
            bail!("{} doesn't compile: {}", file.display(), refusal.placed());
        }
        build_cache.check(&plain)?;
        let (ways, all) = (
            Preamble::ways(parsed, &callables),
            Vec::from_iter(callables.iter().map(|own| super::emit::preamble::identifier(&own.name)))
                .join(" "),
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
                    build_cache.file(&format!("{}_access.c", stem(file)), text.as_bytes())?;
                link_inputs.parts[0]
                    .options
                    .push(vec!["-iquote".into(), file.parent().unwrap_or(file).to_string_lossy().into()]);
            }
            let text = format!("#include \"vali_driver.hpp\"\n{}", preamble.text(names));
            match build_cache.object(
                &link_inputs,
                &build_cache.own(&link_inputs, &build_cache.file("probe.cpp", text.as_bytes())?),
            )? {
                Ok(_) => {
                    return Ok(FileUnderTest {
                        request,
                        build_cache,
                        preamble,
                        link_inputs,
                        others: Vec::new(),
                        closure: Closure::new(request.sources, file),
                    });
                }
                Err(refusal) => complaint = refusal.first(),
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

    pub fn build(&self, file: &Path, main: Main, variant: Variant) -> Result<Built<Program>> {
        self.build_cache.build(&self.link_inputs, file, main, variant)
    }

    /// Builds it plainly, with whichever other files that takes. They stay only if it links.
    pub fn complete(&mut self, file: &Path, main: Main) -> Result<Built<Program>> {
        let mut link_inputs = self.link_inputs.clone();
        loop {
            match self.build_cache.build(&link_inputs, file, main, Variant::Plain)? {
                Err(refusal)
                    if refusal.is_link
                        && self.closure.extend(self.build_cache, &mut link_inputs, &refusal)? => {}
                Err(refusal) => return Ok(Err(refusal)),
                Ok(program) => {
                    self.link_inputs = link_inputs;
                    return Ok(Ok(program));
                }
            }
        }
    }

    /// Reads the files that have joined the link_inputs. Returns whether there were any.
    pub fn read_others(&mut self) -> bool {
        let before = self.others.len();
        let parts = self
            .link_inputs
            .parts
            .iter()
            .skip(usize::from(!self.link_inputs.includes_subject))
            .take(MAX_READ);
        for file in Vec::<PathBuf>::from_iter(parts.map(|part| part.file.clone())) {
            if self.others.iter().all(|other| other.compilation.file != file) {
                self.others.extend(self.request.sources.compilation(&file).and_then(|own| own.parse()));
            }
        }
        self.others.len() > before
    }

    /// The required elements of functions that no driver calls; none if they can't be measured.
    pub fn targets(&self, functions: &[Function]) -> Result<Vec<Vec<Target>>> {
        let file = self.build_cache.file("driver.cpp", super::driver::text(self.preamble, &[]).as_bytes())?;
        let built =
            functions.first().map(|_| self.build(&file, Main::Driver, Variant::Measured)).transpose()?;
        let Some(Ok(program)) = built else { return Ok(Vec::new()) };
        let models = Models::of(&self.jobs(&program)?.executable)?;
        let goals =
            CoverageGoals::new(&models, &self.request.aim, self.request.suppressions)?.with_waivers()?;
        Ok(functions.iter().map(|own| goals.targets(self.file(), &own.lines(self.parsed()))).collect())
    }

    pub fn jobs(&self, program: &Program) -> Result<Jobs<'a>> {
        Jobs::new(&program.path, &self.build_cache.empty(), &self.request.rules)
    }
}
