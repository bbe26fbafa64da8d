//! Turns addresses in a program or library into functions and lines, from its DWARF and its symbol table.

use std::fs::{self, File};
use std::path::Path;

use addr2line::gimli::{Dwarf, EndianSlice, RunTimeEndian, SectionId};
use anyhow::Result;
use cpp_demangle::{DemangleOptions, Symbol};
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use vali_runtime_shim::trace::{Frame, SourceLine};

use crate::system::files::log_failure;

type Lines<'data> = addr2line::Context<EndianSlice<'data, RunTimeEndian>>;

/// The name in the source of a function or a type, from its name in an object file. The suffix that marks a
/// part or a copy of a function is dropped, as in `solve.cold` and `main._omp_fn.0`.
pub(super) fn source_name(symbol: &str) -> String {
    let symbol = symbol.split(['.', '@']).next().unwrap_or_default();
    if !symbol.starts_with("_Z") {
        return symbol.into();
    }
    demangled(symbol, &DemangleOptions::new().no_params().no_return_type())
}

/// The name in the source of a C++ type, from what its `type_info` calls it.
pub(super) fn type_name(mangled: &str) -> String {
    demangled(mangled, &DemangleOptions::new())
}

fn demangled(mangled: &str, options: &DemangleOptions) -> String {
    let name = Symbol::new(mangled).ok().and_then(|symbol| symbol.demangle(options).ok());
    name.unwrap_or_else(|| mangled.into())
}

/// For each of `addresses` in the file `module`, the frames that it stands for: the functions that were
/// inlined there, the innermost first, and then the function that holds them.
pub(super) fn frames_at(module: &Path, addresses: &[u64]) -> Result<Vec<Vec<Frame>>> {
    let contents = ReadCache::new(File::open(module)?);
    let object = object::File::parse(&contents)?;
    // A section that is missing or compressed counts as empty, so that the symbol table still gives names.
    let section = |id: SectionId| {
        let stored =
            object.section_by_name(id.name()).map(|section| section.compressed_data()).transpose()?;
        let plain = stored.filter(|stored| stored.format == CompressionFormat::None);
        anyhow::Ok(EndianSlice::new(plain.map_or(&[][..], |plain| plain.data), RunTimeEndian::default()))
    };
    let lines = Dwarf::load(section).and_then(|dwarf| Ok(Lines::from_dwarf(dwarf)?));
    let lines = log_failure(lines, format_args!("the lines of {} are not known", module.display()));

    let frames_of = |address: &u64| {
        let found = lines.as_ref().map(|lines| debug_frames(lines, *address));
        let found = found.and_then(|found| log_failure(found, "an address of a crash has no line"));
        let mut frames = found.unwrap_or_default();
        // The symbol table has the full name of a C++ function that is local to its file, which DWARF lacks.
        let symbol = object.symbols().chain(object.dynamic_symbols()).find(|symbol| {
            symbol.kind() == SymbolKind::Text && address.wrapping_sub(symbol.address()) < symbol.size()
        });
        let outermost = frames.pop().unwrap_or_default();
        let function = symbol.and_then(|symbol| symbol.name().ok()).map_or(outermost.function, source_name);
        frames.push(Frame { function, is_in_measured_module: true, source: outermost.source });
        frames
    };
    Ok(addresses.iter().map(frames_of).collect())
}

/// The frames that the debug information gives for an address. There are none if it lacks that address.
fn debug_frames(lines: &Lines, address: u64) -> Result<Vec<Frame>> {
    let mut found = lines.find_frames(address).skip_all_loads()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next()? {
        let name = frame.function.as_ref().map(|function| function.raw_name()).transpose()?;
        let source = frame.location.and_then(|location| {
            let file = location.file?;
            // A compiler names a file as it was given, such as `build/../src/main.c`.
            let file = fs::canonicalize(file).map_or(file.into(), |path| path.to_string_lossy().into());
            Some(SourceLine { file, line: location.line.filter(|line| *line > 0)? })
        });
        frames.push(Frame {
            function: source_name(&name.unwrap_or_default()),
            is_in_measured_module: true,
            source,
        });
    }
    Ok(frames)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_are_named_as_in_the_source() {
        assert_eq!(source_name("main._omp_fn.0"), "main");
        assert_eq!(source_name("_ZN4Mesh4initEi.cold"), "Mesh::init");
        // This is also the mangled name of the type `float`.
        assert_eq!(source_name("f"), "f");
        assert_eq!(type_name("St13runtime_error"), "std::runtime_error");
    }
}
