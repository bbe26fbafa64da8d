//! The entry point of unit-test generation: checks a request, and works through its files.

use anyhow::{Result, bail};
use vali_front::Parsed;

use super::build::compiler::BuildCache;
use super::emit::suite::Suite;
use super::file;
use super::request::Request;
use super::summary::Summary;
use crate::engine::function_names::is_named;

pub fn generate(request: &Request) -> Result<Summary> {
    let mut suite = Suite::open(&request.out)?;
    let compilations =
        request.files.iter().map(|file| request.sources.compilation(file)).collect::<Result<Vec<_>>>()?;
    if let Some(model) = &request.model {
        model.check_isolation(&request.rules)?;
    }
    let build_cache = BuildCache::new(None, &request.rules.campaign)?;
    vali_front::on_large_stack(|| {
        let files = compilations.iter().map(|compilation| compilation.parse()).collect::<Result<Vec<_>>>()?;
        let is_defined = |name: &str| {
            files.iter().flat_map(Parsed::functions_in_file).any(|function| is_named(&function.name, name))
        };
        let mut names = request.functions.iter().chain(request.recipes.iter().map(|recipe| &recipe.function));
        if let Some(name) = names.find(|name| !is_defined(name)) {
            let paths: Vec<_> = request.files.iter().map(|path| path.to_string_lossy()).collect();
            bail!("no function `{name}` is defined in {}", paths.join(", "));
        }
        let mut summary = Summary::default();
        for parsed in &files {
            file::generate(request, &build_cache, parsed, &mut suite, &mut summary)?;
        }
        Ok(summary)
    })
}
