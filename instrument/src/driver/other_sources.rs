//! Recognises the sources among a command's inputs that can get no probes, such as Fortran or assembly.

use std::fs;
use std::os::unix::fs::FileTypeExt;

use vali_front::arguments::{Argument, Role};

/// Why vali can't measure an input, if that is source code. It is `None` for objects and libraries, and for C
/// and C++ that don't come from a pipe.
pub fn reason_not_to_measure(argument: &Argument) -> Option<&'static str> {
    if argument.role != Role::Input {
        return None;
    }
    let kind = argument.language.as_deref().or(argument.path().extension())?.to_str()?.to_ascii_lowercase();
    Some(match &*kind {
        "i" | "ii" | "cpp-output" | "c++-cpp-output" => "it is preprocessed already",
        "s" | "sx" | "assembler" | "assembler-with-cpp" => "it is assembly",
        "f" | "for" | "ftn" | "fpp" | "f77" | "f90" | "f95" | "f03" | "f08" => "it is Fortran",
        "f77-cpp-input" | "f95-cpp-input" => "it is Fortran",
        "cu" | "cuda" | "hip" | "m" | "mm" | "objective-c" | "objective-c++" => "it is neither C nor C++",
        "c" | "cc" | "cpp" | "cxx" | "c++" if is_pipe(argument) => {
            "it comes from a pipe, which can be read only once"
        }
        _ => return None,
    })
}

fn is_pipe(argument: &Argument) -> bool {
    fs::metadata(argument.path()).is_ok_and(|metadata| metadata.file_type().is_fifo())
}

pub fn is_piped_source(argument: &Argument) -> bool {
    reason_not_to_measure(argument).is_some() && is_pipe(argument)
}
