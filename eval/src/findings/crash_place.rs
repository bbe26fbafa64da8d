//! Finds the innermost measured code on the stack of a crash. With debug information that is a line, and
//! without it a function.

use std::path::Path;

use vali_model::{Function, Program};
use vali_runtime_shim::trace::{Crash, Frame, SourceLine, Trace};

use crate::Layouts;

/// Where in measured code a process crashed.
pub struct CrashPlace<'a> {
    /// The name of the function. It may be empty.
    pub function: &'a str,
    pub file: &'a str,
    pub line: u32,
    /// If not, `line` is only where the function begins.
    pub is_line_exact: bool,
    /// The unmeasured function that was called from there, such as `abort`, if any.
    pub callee: Option<&'a str>,
}

/// What glibc prints for a failed `assert`: ``PROGRAM: FILE:LINE: FUNCTION: Assertion `CONDITION' failed.``
pub struct Assertion<'a> {
    /// The file as the compiler was given it, which may be a relative path.
    file: &'a str,
    line: u32,
    pub condition: &'a str,
}

impl Assertion<'_> {
    pub fn of(crash: &Crash) -> Option<Assertion<'_>> {
        let text = crash.text.as_deref().filter(|_| crash.exception.is_none())?;
        let (place, condition) = text.split_once(": Assertion `")?;
        let (file, line) = place.split(": ").find_map(|part| {
            let (file, line) = part.rsplit_once(':')?;
            Some((file, line.parse().ok()?))
        })?;
        Some(Assertion { file, line, condition: condition.trim_end().trim_end_matches("' failed.") })
    }
}

/// The only measured file whose path ends like `path`. The ending is tried from the longest to the file's name.
fn file_ending_like<'a>(program: &'a Program, path: &str) -> Option<&'a str> {
    let mut ending = Path::new(path).components();
    while !ending.as_path().as_os_str().is_empty() {
        let mut files = program.files.iter().filter(|file| Path::new(file).ends_with(ending.as_path()));
        if let Some(file) = files.next() {
            return files.next().is_none().then_some(file);
        }
        ending.next();
    }
    None
}

/// A function's name without template arguments and anonymous namespaces, which compilers spell differently.
fn bare_name(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut depth = 0;
    let is_outside_arguments = |character: &char| {
        depth += i32::from(*character == '<') - i32::from(*character == '>');
        depth == 0 && *character != '>'
    };
    name.chars().filter(is_outside_arguments).collect()
}

/// The measured functions of this name that the process has entered.
fn entered_functions<'a>(layouts: &Layouts<'a>, trace: &Trace, name: &str) -> Vec<&'a Function> {
    let name = bare_name(name);
    let functions = trace.units.iter().flat_map(|unit| layouts.cells(unit));
    let functions = functions.map(|(id, cells)| (&layouts.program.functions[id], cells));
    functions
        .filter(|(function, cells)| cells.get(function.nodes[Function::ENTRY].cell as usize) == Some(&true))
        .map(|(function, _)| function)
        .filter(|function| bare_name(&function.name) == name)
        .collect()
}

/// The place of one frame, if that is in measured code. A frame whose file the program lacks may still be: its
/// path may have been rewritten, as by `-ffile-prefix-map`. So its function's name decides then.
fn place_of_frame<'a>(layouts: &Layouts<'a>, trace: &Trace, frame: &'a Frame) -> Option<CrashPlace<'a>> {
    let program = layouts.program;
    let place = |file, line, is_line_exact| CrashPlace {
        function: &frame.function,
        file,
        line,
        is_line_exact,
        callee: None,
    };
    let namesakes = entered_functions(layouts, trace, &frame.function);
    let Some(source) = &frame.source else {
        // Of several overloads, the first stands for all.
        let function = namesakes.iter().min_by_key(|function| (&function.files[0], function.line))?;
        return Some(place(&function.files[0], function.line, false));
    };
    let has_same_name = |file: &&String| Path::new(file).file_name() == Path::new(&source.file).file_name();
    let same_path = program.files.iter().find(|file| **file == source.file);
    let file =
        same_path.or_else(|| namesakes.iter().flat_map(|function| &function.files).find(has_same_name))?;
    Some(place(file, layouts.current_line(trace, file, source.line), true))
}

/// The place of the crash of `trace`. It is `None` if the process left no stack, or none that tells a place.
pub fn find<'a>(layouts: &Layouts<'a>, trace: &'a Trace) -> Option<CrashPlace<'a>> {
    let crash = trace.crash.as_ref()?;
    let mut callee = None;
    let mut found = None;
    // The helpers of probes are compiled as a part of the measured file.
    for frame in crash.frames.iter().filter(|frame| !frame.function.starts_with("__vali_")) {
        if frame.is_in_measured_module
            && let Some(place) = place_of_frame(layouts, trace, frame)
        {
            found = Some(CrashPlace { callee, ..place });
            break;
        }
        callee = Some(frame.function.as_str());
    }
    // An assertion knows its line without debug information. The function on the stack may be another then,
    // into which the assertion's was inlined.
    let place_of_assertion = || {
        let assertion = Assertion::of(crash)?;
        let file = file_ending_like(layouts.program, assertion.file)?;
        let line = layouts.current_line(trace, file, assertion.line);
        Some(CrashPlace { function: "", file, line, is_line_exact: true, callee: None })
    };
    if found.as_ref().is_some_and(|place| place.is_line_exact) {
        return found;
    }
    place_of_assertion().or(found).or_else(|| unmeasured_place(crash))
}

/// The innermost line outside the system's headers, for a stack whose functions have all been left without probes.
fn unmeasured_place(crash: &Crash) -> Option<CrashPlace<'_>> {
    crash.frames.iter().find_map(|frame| {
        let SourceLine { file, line } =
            frame.source.as_ref().filter(|source| !source.file.starts_with("/usr/"))?;
        Some(CrashPlace { function: &frame.function, file, line: *line, is_line_exact: true, callee: None })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assertion_gives_its_line_and_its_condition() {
        let text = "p: ../src/a.cc:52: void Mesh::init(int): Assertion `n > 0 && \"a: b\"' failed.\n";
        let crash = Crash { text: Some(text.into()), ..Crash::default() };
        let Assertion { file, line, condition } = Assertion::of(&crash).unwrap();
        assert_eq!((file, line, condition), ("../src/a.cc", 52, "n > 0 && \"a: b\""));
    }

    #[test]
    fn names_are_compared_without_template_arguments() {
        assert_eq!(bare_name("(anonymous namespace)::Grid<std::pair<int, int> >::at<2>"), "Grid::at");
    }
}
