//! One file under test, with all that is known about building tests for it.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use vali_instrument::{Definition, Parsed};
use vali_model::interface::Callable;

use super::Request;
use super::assembly::{Assembly, stem};
use super::closure::Closure;
use super::gauge::{Gauge, Models, Target};
use super::harness::Main;
use super::jobs::Jobs;
use super::preamble::{Preamble, Way};
use super::workshop::{Built, Program, Variant, Workshop};
use crate::sources::is_header;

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

pub struct Station<'a> {
    pub request: &'a Request<'a>,
    pub workshop: &'a Workshop,
    pub preamble: Preamble<'a>,
    pub assembly: Assembly,
    /// The other files that have been read.
    pub others: Vec<Parsed>,
    closure: Closure<'a>,
}

impl<'a> Station<'a> {
    pub fn new(
        request: &'a Request,
        workshop: &'a Workshop,
        parsed: &'a Parsed,
        functions: &[Function],
    ) -> Result<Station<'a>> {
        let (file, mut complaint) = (&parsed.compilation.file, String::new());
        let callables = Vec::from_iter(functions.iter().map(|own| own.callable));
        let plain = Assembly::new(parsed);
        if !is_header(file)
            && let Err(refusal) = workshop.object(&plain, &plain.subject)?
        {
            bail!("{} doesn't compile: {}", file.display(), refusal.placed());
        }
        workshop.check(&plain)?;
        let (ways, all) = (
            Preamble::ways(parsed, &callables),
            Vec::from_iter(callables.iter().map(|own| super::preamble::identifier(&own.name))).join(" "),
        );
        // A function whose own declaration doesn't compile must not keep the others from their tests.
        for (preamble, names) in
            [&*all, ""].into_iter().flat_map(|names| ways.iter().map(move |way| (*way, names)))
        {
            let mut assembly = Assembly::new(parsed);
            if preamble.way == Way::Source {
                assembly.include_subject();
            } else if let Some(text) = preamble.access(&|_| true) {
                assembly.parts[0].file =
                    workshop.file(&format!("{}_access.c", stem(file)), text.as_bytes())?;
                assembly.parts[0]
                    .options
                    .push(vec!["-iquote".into(), file.parent().unwrap_or(file).to_string_lossy().into()]);
            }
            let text = format!("#include \"vali_driver.hpp\"\n{}", preamble.text(names));
            match workshop
                .object(&assembly, &workshop.own(&assembly, &workshop.file("probe.cpp", text.as_bytes())?))?
            {
                Ok(_) => {
                    return Ok(Station {
                        request,
                        workshop,
                        preamble,
                        assembly,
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
        self.workshop.build(&self.assembly, file, main, variant)
    }

    /// Builds it plainly, with whichever other files that takes. They stay only if it links.
    pub fn complete(&mut self, file: &Path, main: Main) -> Result<Built<Program>> {
        let mut assembly = self.assembly.clone();
        loop {
            match self.workshop.build(&assembly, file, main, Variant::Plain)? {
                Err(refusal)
                    if refusal.is_link && self.closure.extend(self.workshop, &mut assembly, &refusal)? => {}
                Err(refusal) => return Ok(Err(refusal)),
                Ok(program) => {
                    self.assembly = assembly;
                    return Ok(Ok(program));
                }
            }
        }
    }

    /// Reads the files that have joined the assembly. Returns whether there were any.
    pub fn read_others(&mut self) -> bool {
        let before = self.others.len();
        let parts =
            self.assembly.parts.iter().skip(usize::from(!self.assembly.includes_subject)).take(MAX_READ);
        for file in Vec::<PathBuf>::from_iter(parts.map(|part| part.file.clone())) {
            if self.others.iter().all(|other| other.compilation.file != file) {
                self.others.extend(self.request.sources.compilation(&file).and_then(|own| own.parse()));
            }
        }
        self.others.len() > before
    }

    /// The required elements of functions that no driver calls; none if they can't be measured.
    pub fn targets(&self, functions: &[Function]) -> Result<Vec<Vec<Target>>> {
        let file = self.workshop.file("driver.cpp", super::driver::text(self.preamble, &[]).as_bytes())?;
        let built =
            functions.first().map(|_| self.build(&file, Main::Driver, Variant::Measured)).transpose()?;
        let Some(Ok(program)) = built else { return Ok(Vec::new()) };
        let models = Models::of(&self.jobs(&program)?.executable)?;
        let gauge = Gauge::new(&models, &self.request.aim, self.request.suppressions)?.with_waivers()?;
        Ok(functions.iter().map(|own| gauge.targets(self.file(), &own.lines(self.parsed()))).collect())
    }

    pub fn jobs(&self, program: &Program) -> Result<Jobs<'a>> {
        Jobs::new(&program.path, &self.workshop.empty(), &self.request.rules)
    }
}
