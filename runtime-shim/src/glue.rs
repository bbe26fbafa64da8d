//! The files from which the shim is built for one MPI.

use vali_model::mpi::{self, MpiFunction};

use crate::wrappers;

/// The declarations that instrumented code needs.
pub const ABI: &str = include_str!("../c/unit.h");
/// The sealed core.
pub const CORE: &str = "core.o";
/// The part of the glue that needs no MPI.
pub const PROCESS_GLUE: &str = "process.c";
pub const MPI_GLUE: &str = "mpi.c";
/// The linker's list of what the shim exports.
pub const EXPORTS: &str = "exports.map";

/// Every file of the shim, by name.
pub fn files() -> Vec<(&'static str, Vec<u8>)> {
    macro_rules! sources {
        ($($name:literal),*) => { [$(($name, include_str!(concat!("../c/", $name)))),*] };
    }
    let texts = sources!(
        "unit.h",
        "abi.h",
        "process.c",
        "process.h",
        "registration.h",
        "mpi.c",
        "interposing.h",
        "waiting.h",
        "checks.h",
        "types.h",
        "buffers.h",
        "communicators.h",
        "collectives.h",
        "operations.h",
        "transfers.h",
        "probes.h",
        "requests.h",
        "handlers.h",
        "spawning.h",
        "lifecycle.h"
    );
    let mut files = Vec::from(texts.map(|(name, text)| (name, text.into())));
    let tables = format!(
        "#define BASIC_TYPES {}\n#define OPERATIONS MPI_OP_NULL, {}\n",
        mpi::BASIC_TYPES.join(", "),
        mpi::OPERATIONS[1..].join(", ")
    );
    files.extend([
        (EXPORTS, "{ global: __vali_*; MPI_*; ucp_worker_progress; local: *; };\n".into()),
        ("tables.h", tables.into()),
        ("generated.h", mpi::functions().filter_map(wrappers::wrapper).collect::<String>().into()),
        (CORE, include_bytes!(concat!(env!("OUT_DIR"), "/core.o")).into()),
    ]);
    files
}

/// The function that replaces an instrumented call. It takes the site, then MPI's own parameters.
pub fn entry(function: &MpiFunction) -> String {
    let (name, site) = (function.name, "const struct __vali_call *__caller, unsigned __id, unsigned __def");
    format!(
        "static __inline__ __attribute__((__unused__)) int __vali_{name}({site}{}{}) {{ \
         __vali_announce(__caller, __id, __def); return __vali_taken({name}({})); }}\n",
        if function.parameters.is_empty() { "" } else { ", " },
        wrappers::parameters(function),
        wrappers::arguments(function)
    )
}
