//! What goes ahead of the user's code: the unit with its model, and the functions that probes call.

use std::path::{Path, PathBuf};

use anyhow::Result;
use vali_model::{Unit, blob};
use vali_runtime_shim::glue;

use super::actions::Shared;
use super::words::Style;
use vali_front::Source;

/// In an object, it comes before the folder of the `mpi.h` that was used, which the link step may need.
pub const MPI_FOLDER_MARK: &str = "vali: mpi.h is in ";

/// What an object is to record, and where it finds the runtime if it is linked without.
pub struct Runtime {
    /// Log every node.
    pub paths: bool,
    /// ThreadSanitizer watches the code.
    pub is_watched: bool,
    /// Its reports go to the run.
    pub keeps_races: bool,
    pub library: PathBuf,
    /// The one with the glue for the file's MPI.
    pub glue: Option<PathBuf>,
}

fn literal(bytes: &[u8]) -> String {
    let line =
        |bytes: &[u8]| format!("\"{}\"\n", String::from_iter(bytes.iter().map(|byte| format!("\\{byte:o}"))));
    bytes.chunks(1024).map(line).collect()
}

fn path(path: &Path) -> String {
    literal(path.as_os_str().as_encoded_bytes())
}

pub fn text(source: &Source, unit: &Unit, runtime: &Runtime, shared: &Shared) -> Result<String> {
    let (_, model) = blob::encode(unit)?;
    let (section, size, span) = (blob::SECTION, model.len(), unit.span());
    let (model, library) = (literal(&model), path(&runtime.library));
    let glue = runtime.glue.as_deref().map_or("0".into(), path);
    // The model's section follows the code into archives and programs.
    let mut own = format!(
        "static const char __vali_model[] __attribute__((__section__(\"{section}\"), __used__)) =\n{model};\n\
         static const char __vali_library[] = {library};\n\
         static unsigned char __vali_cells[{span} + 1];\n\
         static struct __vali_unit __vali_u = {{__vali_model, {size}, __vali_cells, {span}, 0, {glue}, 0}};\n"
    );
    if let Some(folder) = source.mpi_folder.as_ref().filter(|_| source.has_mpi) {
        let note = literal(MPI_FOLDER_MARK.as_bytes()) + &path(folder);
        own += &format!("static const char __vali_mpi[] __attribute__((__used__)) =\n{note};\n");
    }
    own += &shared.words.tables();
    let (is_cxx, is_assembly) = (shared.is_cxx, shared.style == Style::Assembly);
    let has_threads = unit.functions.iter().any(|function| !function.constructs.is_empty());
    let read_stack_pointer = match is_assembly {
        true => r#"__asm__("mov %%rsp,%0" : "=r"(__here))"#,
        false => "__here = (unsigned long)__builtin_frame_address(0)",
    };
    let has_tail_calls = shared.depth_tests > 0;
    let helpers = [
        (include_str!("prelude.h"), true),
        (include_str!("marking.h"), true),
        (include_str!("detour.h"), is_assembly),
        (include_str!("guard.h"), is_cxx),
        (include_str!("tail_calls.h"), has_tail_calls),
        // The same guard, over the functions that hide its address.
        (
            &include_str!("guard.h")
                .replace("__vali_guard", "__vali_guard_hidden")
                .replace("__vali_push", "__vali_push_hidden")
                .replace("__vali_pop", "__vali_pop_hidden"),
            is_cxx && has_tail_calls,
        ),
        (include_str!("threads.h"), has_threads),
        (include_str!("constructor.h"), true),
        (include_str!("races.h"), runtime.keeps_races),
    ];
    let helpers = String::from_iter(helpers.iter().filter(|(_, wanted)| *wanted).map(|(text, _)| *text))
        .replace("INLINE", "static __inline__ __attribute__((__always_inline__, __unused__))")
        .replace("DEPTH_TESTS", &shared.depth_tests.to_string())
        .replace("READ_STACK_POINTER", read_stack_pointer)
        .replace("NOESCAPE", if source.dialect.is_clang { "__attribute__((__noescape__))" } else { "" })
        .replace("BOOL", if is_cxx { "bool" } else { "_Bool" })
        .replace("MISS_ATTRIBUTES", if is_assembly { ", __target__(\"general-regs-only\")" } else { "" })
        // gcc sees that two calls give the same value, and clang that two pieces of assembly do.
        .replace("OPAQUE", if source.dialect.is_clang { "__always_inline__" } else { "__noipa__" })
        // The text is preprocessed already.
        .replace("__ATOMIC_RELAXED", "0")
        .replace("__ATOMIC_SEQ_CST", "5");
    Ok(format!("{}{own}{helpers}", glue::ABI))
}
