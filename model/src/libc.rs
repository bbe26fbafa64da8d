//! The one table of what the C and C++ libraries' functions do with their arguments, where their types
//! don't say it. Lowering reads it for defs and uses, the analyzer for reads and writes, and the unit-test
//! generator for the sizes of buffers.
//!
//! ```
//! use vali_model::libc::{self, Treatment};
//!
//! assert_eq!(libc::treatment("sscanf", 0), Treatment::Reads);
//! assert_eq!(libc::treatment("sscanf", 3), Treatment::Writes);
//! ```

/// What a callee does to the variable that a pointer argument points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// The table doesn't say. The callee may read it, write it unless it is `const`, and keep the pointer.
    ByType,
    Reads,
    Writes,
    ReadsAndWrites,
    /// The callee neither reads nor writes the variable's value.
    Ignores,
}

/// What a function is for. Numbers are positions of arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Returns `bytes` bytes of new memory.
    Allocates {
        bytes: usize,
    },
    /// Returns new memory whose size is the product of its two arguments, as `calloc` does.
    AllocatesArray,
    /// Frees its first argument, and returns as many bytes as the second says.
    Reallocates,
    /// Frees its first argument.
    Frees,
    /// Fills the memory at its first argument.
    WritesBytes,
    ComparesBytes,
    /// Reorders the array at its first argument.
    Sorts,
    /// Copies or appends a string to its first argument.
    CopiesText,
    /// Prints into the string at its first argument.
    FormatsText,
    /// Prints to a stream.
    Prints,
    /// Compares its first two arguments as strings, or looks for the second in the first.
    ComparesText,
    /// Reads from the stream that is its first argument.
    ReadsFirstStream,
    /// Reads from the stream that is its last argument.
    ReadsLastStream,
    /// Returns one of its two arguments, as `min` does.
    Selects,
    /// Returns a number of about the magnitude of its one argument, as `abs` and `floor` do.
    KeepsMagnitude,
    /// With one argument, returns that argument, as `std::move` does.
    Forwards,
    /// No user of the table needs to know.
    Other,
}

/// Says that the argument at `length` gives the size of the memory that the one at `buffer` points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub buffer: usize,
    pub length: usize,
    /// Whether the length counts bytes, rather than elements.
    pub in_bytes: bool,
    pub is_written: bool,
}

/// One row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LibraryFunction {
    /// A treatment for each argument. The last stands for all later arguments too, and an empty list means
    /// [`Treatment::ByType`].
    treatments: &'static [Treatment],
    pub operation: Operation,
    pub extents: &'static [Extent],
}

impl LibraryFunction {
    pub fn treatment(&self, argument: usize) -> Treatment {
        self.treatments.get(argument).or(self.treatments.last()).copied().unwrap_or(Treatment::ByType)
    }
}

/// The row of a free function. A method's name says nothing, so don't ask about one.
///
/// Treatments decide which def-use pairs a program has. To add or change one changes the required
/// elements of every program that calls the function.
pub fn function(name: &str) -> Option<LibraryFunction> {
    use Operation::*;
    use Treatment::{Ignores, Reads, ReadsAndWrites, Writes};

    const TARGET: Extent = Extent { buffer: 0, length: 2, in_bytes: true, is_written: true };
    const SOURCE: Extent = Extent { buffer: 1, is_written: false, ..TARGET };
    const COMPARED: Extent = Extent { buffer: 0, ..SOURCE };
    const SORTED: Extent = Extent { buffer: 0, length: 1, in_bytes: false, is_written: true };

    let row = |treatments, operation| LibraryFunction { treatments, operation, extents: &[] };
    let bounded = |treatments, operation, extents| LibraryFunction { treatments, operation, extents };
    Some(match plain_name(name) {
        // Memory
        "malloc" | "alloca" => row(&[], Allocates { bytes: 0 }),
        "aligned_alloc" => row(&[], Allocates { bytes: 1 }),
        "calloc" => row(&[], AllocatesArray),
        "realloc" => row(&[Reads], Reallocates),
        "free" => row(&[Ignores], Frees),
        "memcpy" | "memmove" => bounded(&[Writes, Reads], WritesBytes, &[TARGET, SOURCE]),
        "memset" => bounded(&[Writes, Reads], WritesBytes, &[TARGET]),
        "memcmp" => bounded(&[], ComparesBytes, &[COMPARED, SOURCE]),
        "qsort" => bounded(&[], Sorts, &[SORTED]),
        "bzero" => row(&[Writes, Reads], Other),

        // Strings
        "strcpy" | "strncpy" => row(&[Writes, Reads], CopiesText),
        "strcat" | "strncat" => row(&[], CopiesText),
        "sprintf" | "snprintf" => row(&[Writes, Reads], FormatsText),
        "vsprintf" | "vsnprintf" | "__sprintf_chk" | "__snprintf_chk" => row(&[Writes, Reads], Other),
        "strcmp" | "strncmp" | "strcasecmp" | "strstr" | "strchr" => row(&[], ComparesText),
        "strtol" | "strtoul" | "strtoll" | "strtoull" | "strtod" | "strtof" => {
            row(&[Reads, Writes, Reads], Other)
        }
        "sscanf" => row(&[Reads, Reads, Writes], Other),

        // Input and output
        "printf" | "fprintf" => row(&[Reads], Prints),
        "dprintf" | "vprintf" | "vfprintf" | "__printf_chk" | "__fprintf_chk" => row(&[Reads], Other),
        "fputs" | "fputc" | "putc" | "fwrite" | "fflush" | "fclose" => row(&[Reads], Other),
        "syslog" | "warn" | "warnx" | "err" | "errx" => row(&[Reads], Other),
        "scanf" | "read" => row(&[Reads, Writes], Other),
        "fscanf" => row(&[Reads, Reads, Writes], ReadsFirstStream),
        "fgetc" | "getc" => row(&[], ReadsFirstStream),
        "fgets" | "fread" => row(&[Writes, Reads], ReadsLastStream),
        "getline" => row(&[], ReadsLastStream),

        // The system
        "gethostname" | "strftime" | "time" => row(&[Writes, Reads], Other),
        "clock_gettime" => row(&[Reads, Writes], Other),
        "gettimeofday" => row(&[Writes], Other),

        // Numbers
        "min" | "max" => row(&[Reads], Selects),
        "fmin" | "fmax" => row(&[], Selects),
        "abs" | "labs" | "floor" | "ceil" => row(&[], KeepsMagnitude),

        // C++. `move` is an algorithm when it has three arguments, and a cast when it has one.
        "move" => row(&[Reads, Reads, Writes, Reads], Forwards),
        "forward" => row(&[], Forwards),
        "copy" | "copy_n" | "copy_if" | "reverse_copy" | "partial_sum" => {
            row(&[Reads, Reads, Writes, Reads], Other)
        }
        "fill" | "iota" | "generate" => row(&[Writes, Ignores, Reads], Other),
        "fill_n" | "generate_n" => row(&[Writes, Reads], Other),
        "transform" => row(&[Reads, Reads, ReadsAndWrites, Reads], Other),
        "sort" | "stable_sort" | "reverse" | "rotate" | "shuffle" => row(&[ReadsAndWrites], Other),
        "unique" | "remove_if" | "partition" => row(&[ReadsAndWrites], Other),
        "make_pair" | "make_tuple" | "to_string" => row(&[Reads], Other),
        _ => return None,
    })
}

/// What the free function `name` does to the variable that the argument at this position points into.
pub fn treatment(name: &str, argument: usize) -> Treatment {
    function(name).map_or(Treatment::ByType, |function| function.treatment(argument))
}

/// What the free function `name` is for.
pub fn operation(name: &str) -> Operation {
    function(name).map_or(Operation::Other, |function| function.operation)
}

/// A function's name without the prefix under which the compiler or glibc's headers call it.
pub fn plain_name(name: &str) -> &str {
    ["__builtin_", "__isoc99_", "__isoc23_"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}

/// Whether a library function takes its pointers as strings. This goes by the name (`str…`, `ato…` or
/// `…printf`), so it also holds for functions that the table lacks.
pub fn takes_text(name: &str) -> bool {
    name.starts_with("str") || name.starts_with("ato") || name.ends_with("printf")
}

/// Whether a library function never returns, even where its declaration doesn't say so.
pub fn never_returns(name: &str) -> bool {
    const EXITS: [&str; 6] = ["exit", "_exit", "_Exit", "quick_exit", "abort", "MPI_Abort"];
    const TRAPS_AND_THROWS: [&str; 4] = ["unreachable", "trap", "terminate", "rethrow_exception"];
    let name = name.strip_prefix("__builtin_").unwrap_or(name);
    EXITS.contains(&name) || TRAPS_AND_THROWS.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_treatment_stands_for_all_later_arguments() {
        let treatments = [0, 1, 2, 9].map(|argument| treatment("fscanf", argument));
        assert_eq!(treatments, [Treatment::Reads, Treatment::Reads, Treatment::Writes, Treatment::Writes]);
    }

    #[test]
    fn a_function_without_treatments_is_judged_by_its_types() {
        for name in ["qsort", "strcat", "malloc", "my_function"] {
            assert_eq!(treatment(name, 0), Treatment::ByType, "{name}");
        }
    }

    #[test]
    fn prefixes_of_the_compiler_and_of_glibc_are_ignored() {
        assert_eq!(operation("__builtin_memcpy"), Operation::WritesBytes);
        assert_eq!(treatment("__isoc23_strtol", 1), Treatment::Writes);
        assert!(never_returns("__builtin_trap") && !never_returns("atexit"));
    }

    #[test]
    fn the_third_argument_of_memcpy_bounds_both_buffers() {
        let extents = function("memcpy").unwrap().extents;
        let found: Vec<_> =
            extents.iter().map(|extent| (extent.buffer, extent.length, extent.is_written)).collect();
        assert_eq!(found, [(0, 2, true), (1, 2, false)]);
    }
}
