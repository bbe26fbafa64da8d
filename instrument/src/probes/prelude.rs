//! Writes the C that goes ahead of the user's code: the runtime's ABI, the unit with its model and tables,
//! and the helpers that probes call. The helpers are the header files in `prelude/`. The text is compiled as
//! already preprocessed, so the names in capitals there are replaced here.

use std::path::{Path, PathBuf};

use anyhow::Result;
use vali_front::Source;
use vali_model::{Unit, blob};
use vali_runtime_shim::glue;

use super::code::UnitState;
use super::masks::ProbeStyle;
use crate::build_record::CompileRecord;

/// In an object, this text comes before the folder of the `mpi.h` that was used, which the link step may
/// need.
pub const MPI_FOLDER_MARK: &str = "vali: mpi.h is in ";

/// What an object is to record, and where it finds the runtime if it is linked without `vali-cc`.
pub struct RuntimeSettings {
    /// Log every node and branch, as `VALI_TRACE=paths` asks.
    pub logs_paths: bool,
    /// The code is compiled with ThreadSanitizer, which must not see the probes.
    pub has_thread_sanitizer: bool,
    /// The sanitizer's reports go to the run's folder.
    pub keeps_races: bool,
    /// The runtime library without MPI, which any process can load.
    pub library: PathBuf,
    /// The runtime library with the glue for the file's MPI.
    pub glue: Option<PathBuf>,
    /// How the object is compiled, which it carries so that variants of its program can be built.
    pub compile_record: Option<CompileRecord>,
}

/// A C string literal for any bytes, in lines of bounded length.
fn literal(bytes: &[u8]) -> String {
    let line = |bytes: &[u8]| {
        let escaped: String = bytes.iter().map(|byte| format!("\\{byte:o}")).collect();
        format!("\"{escaped}\"\n")
    };
    bytes.chunks(1024).map(line).collect()
}

fn path_literal(path: &Path) -> String {
    literal(path.as_os_str().as_encoded_bytes())
}

/// The whole prelude. Call it once all probes are written, since their masks are in it.
pub fn text(source: &Source, unit: &Unit, runtime: &RuntimeSettings, shared: &UnitState) -> Result<String> {
    let definition = unit_definition(source, unit, runtime)?;
    Ok([glue::ABI, &definition, &shared.masks.tables(), &helpers(source, unit, runtime, shared)].concat())
}

/// Defines `__vali_u`, which the runtime is handed, with the model and the cells that it points to.
fn unit_definition(source: &Source, unit: &Unit, runtime: &RuntimeSettings) -> Result<String> {
    let (hash, model) = blob::encode(unit)?;
    let section = blob::SECTION;
    let size = model.len();
    let span = unit.span();
    let model = literal(&model);
    let library = path_literal(&runtime.library);
    let glue = runtime.glue.as_deref().map_or("0".into(), path_literal);
    // The model's section follows the code into archives and programs.
    let mut text = format!(
        "static const char __vali_model[] __attribute__((__section__(\"{section}\"), __used__)) =\n{model};\n\
         static const char __vali_library[] = {library};\n\
         static unsigned char __vali_cells[{span} + 1];\n\
         static struct __vali_unit __vali_u = {{__vali_model, {size}, __vali_cells, {span}, 0, {glue}, 0}};\n"
    );
    if let Some(folder) = source.mpi_folder.as_ref().filter(|_| source.has_mpi) {
        let note = literal(MPI_FOLDER_MARK.as_bytes()) + &path_literal(folder);
        text += &format!("static const char __vali_mpi[] __attribute__((__used__)) =\n{note};\n");
    }
    if let Some(record) = &runtime.compile_record {
        text += &record.c_source(hash)?;
    }
    Ok(text)
}

/// The helpers that this unit needs.
fn helpers(source: &Source, unit: &Unit, runtime: &RuntimeSettings, shared: &UnitState) -> String {
    let is_cxx = shared.is_cxx;
    let is_assembly = shared.style == ProbeStyle::Assembly;
    let has_threads = unit.functions.iter().any(|function| !function.constructs.is_empty());
    let read_stack_pointer = if is_assembly {
        r#"__asm__("mov %%rsp,%0" : "=r"(__here))"#
    } else {
        "__here = (unsigned long)__builtin_frame_address(0)"
    };
    // The trampoline saves no vector register, so `__vali_miss` must neither use one nor call a function.
    let miss_attributes = match (is_assembly, source.dialect.is_clang) {
        (false, _) => "",
        (true, false) => r#", __target__("general-regs-only"), __no_sanitize_coverage__"#,
        (true, true) => r#", __target__("general-regs-only"), __no_sanitize__("coverage")"#,
    };
    let has_tail_calls = shared.depth_tests > 0;
    let call_guard = |style| include_str!("prelude/call_guard.h").replace("STYLE", style);
    let call_guards = ["outlined", if is_assembly { "assembly" } else { "inlined" }].map(call_guard).concat();
    let headers = [
        (include_str!("prelude/common.h"), true),
        (include_str!("prelude/cells.h"), true),
        (include_str!("prelude/trampoline.h"), is_assembly),
        (include_str!("prelude/pending_calls.h"), true),
        (include_str!("prelude/sites_in_assembly.h"), is_assembly),
        (&call_guards, is_cxx),
        (include_str!("prelude/tail_calls.h"), has_tail_calls),
        (include_str!("prelude/threads.h"), has_threads),
        (include_str!("prelude/constructor.h"), true),
        (include_str!("prelude/races.h"), runtime.keeps_races),
    ];
    let wanted: String = headers.iter().filter(|(_, is_wanted)| *is_wanted).map(|(text, _)| *text).collect();
    wanted
        .replace(
            "OUTLINED",
            "static __attribute__((__noinline__, __unused__, __nothrow__, __no_instrument_function__))",
        )
        .replace("INLINE", "static __inline__ __attribute__((__always_inline__, __unused__))")
        .replace("DEPTH_TESTS", &shared.depth_tests.to_string())
        .replace("READ_STACK_POINTER", read_stack_pointer)
        .replace("NOESCAPE", if source.dialect.is_clang { "__attribute__((__noescape__))" } else { "" })
        .replace("BOOL", if is_cxx { "bool" } else { "_Bool" })
        .replace("MISS_ATTRIBUTES", miss_attributes)
        // Two calls of `__vali_is_set` must be known to give the same value, but not which. gcc knows that of
        // calls to a `const` function that it doesn't look into, and clang of two equal pieces of assembly.
        .replace("OPAQUE", if source.dialect.is_clang { "__always_inline__" } else { "__noipa__" })
        // These are the compiler's own macros, which it no longer expands.
        .replace("__ATOMIC_RELAXED", "0")
        .replace("__ATOMIC_SEQ_CST", "5")
}
