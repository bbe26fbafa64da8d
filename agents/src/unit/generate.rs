//! The entry point of unit-test generation: checks a request, and works through its files.

use anyhow::{Result, bail};
use vali_eval::{Finding, FindingKind};
use vali_front::Parsed;

use super::build::compiler::BuildCache;
use super::emit::suite::Suite;
use super::file;
use super::request::Request;
use super::state::{self, RecordedProgram};
use super::summary::Summary;
use crate::engine::function_names::is_named;

pub fn generate(request: &Request) -> Result<Summary> {
    let mut suite = Suite::open(&request.out)?;
    let mut summary = Summary::default();
    let paths = Vec::from_iter(request.files.iter().map(|file| vali_front::canonical(file)));
    let takes_state = request.recipes.is_empty() && request.searches();
    let programs = if takes_state {
        RecordedProgram::all(&request.for_state(), &paths, &mut summary.warnings)
    } else {
        Vec::new()
    };
    let sources = RecordedProgram::with_their_commands(&programs, request.sources);
    let request = &Request { sources: &sources, ..request.clone() };
    let compilations =
        request.files.iter().map(|file| request.sources.compilation(file)).collect::<Result<Vec<_>>>()?;
    if let Some(model) = &request.model {
        model.check_isolation(&request.rules)?;
    }
    let build_cache = BuildCache::new(None, &request.rules.campaign)?;
    vali_front::on_large_stack(|| {
        let files = compilations
            .iter()
            .map(|compilation| compilation.parse_in_place())
            .collect::<Result<Vec<_>>>()?;
        for parsed in files.iter().filter(|parsed| parsed.functions_in_file().next().is_none()) {
            if let Some((offset, error)) = parsed.errors.first() {
                let (file, line) = parsed.source.place(*offset);
                bail!("{} doesn't compile: {file}:{line}: {error}", parsed.compilation.file.display());
            }
        }
        let is_defined = |name: &str| {
            files.iter().flat_map(Parsed::functions_in_file).any(|function| is_named(&function.name, name))
        };
        let mut names = request.functions.iter().chain(request.recipes.iter().map(|recipe| &recipe.function));
        if let Some(name) = names.find(|name| !is_defined(name)) {
            let paths: Vec<_> = request.files.iter().map(|path| path.to_string_lossy()).collect();
            bail!("no function `{name}` is defined in {}", paths.join(", "));
        }
        let open = Vec::from_iter(
            files.iter().map(|parsed| file::open_functions(request, parsed, &suite, &mut summary)),
        );
        let all = files
            .iter()
            .zip(&open)
            .flat_map(|(parsed, functions)| functions.iter().map(move |function| (parsed, *function)));
        let mut recorded =
            state::capture(&request.for_state(), &programs, &Vec::from_iter(all), &mut summary.warnings)?;
        for (parsed, functions) in files.iter().zip(&open).filter(|(_, functions)| !functions.is_empty()) {
            let recorded = Vec::from_iter(recorded.drain(..functions.len()));
            file::generate(request, &build_cache, parsed, (functions, &recorded), &mut suite, &mut summary)?;
        }
        // A potential deadlock in a callee has no lines, and says less than the same finding in the callee's own tests.
        let is_deadlock = |found: &Finding| found.kind == FindingKind::PotentialDeadlock;
        if summary.findings.iter().any(|found| is_deadlock(found) && !found.sites.is_empty()) {
            summary.findings.retain(|found| !is_deadlock(found) || !found.sites.is_empty());
        }
        Ok(summary)
    })
}
