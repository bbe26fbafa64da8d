//! The one parser of what gcc, clang, clang-tidy and the linkers print. It expects English, so run them
//! with `LC_ALL=C`, as [`Compiler::quietly`](crate::Compiler::quietly) does.
//!
//! ```text
//! ring.c:12:5: error: 'rank' undeclared
//! file   line  severity  message
//! ```

/// One line of a tool's output that reports something. Quoted source lines and carets are not diagnostics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Diagnostic<'a> {
    /// The whole line.
    pub text: &'a str,
    /// The file as the tool spells it. Where no file is meant, this is the tool's name or is empty.
    pub file: &'a str,
    pub line: Option<u32>,
    /// Compilers leave the column out in very long lines.
    pub column: Option<u32>,
    pub severity: Severity,
    /// What follows the place and the word for the severity.
    pub message: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// An error or a fatal error. This includes the driver's summary that the linker failed.
    Error,
    /// The linker lacks a symbol or a library, or has a symbol twice.
    LinkError,
    Warning,
    /// The place that instantiated the template which a nearby diagnostic is about.
    Instantiation,
    /// The place that used the macro which a nearby diagnostic is about. Only gcc prints these.
    MacroExpansion,
    /// Any other note.
    Note,
}

const SEVERITIES: [(&str, Severity); 5] = [
    ("error: ", Severity::Error),
    ("fatal error: ", Severity::Error),
    ("internal compiler error: ", Severity::Error),
    ("warning: ", Severity::Warning),
    ("note: ", Severity::Note),
];

/// How GNU's linkers and LLVM's start a message about an undefined symbol.
const UNDEFINED: [&str; 2] = ["undefined reference to ", "undefined symbol: "];

/// How the messages of linkers start. GNU ld prints no severity before them.
const LINK_ERRORS: [&str; 5] =
    [UNDEFINED[0], UNDEFINED[1], "multiple definition", "duplicate symbol: ", "cannot find "];

/// The diagnostics in a tool's output, in order.
pub fn parse(output: &str) -> impl Iterator<Item = Diagnostic<'_>> {
    output.lines().filter_map(Diagnostic::parse)
}

impl<'a> Diagnostic<'a> {
    /// `None` if the line reports nothing.
    pub fn parse(text: &'a str) -> Option<Diagnostic<'a>> {
        if is_quoted_source(text) {
            return None;
        }
        // The place ends at the first `: ` that is followed by a severity or by a known message.
        let splits = text.match_indices(": ").map(|(at, _)| (&text[..at], &text[at + 2..]));
        let (place, (severity, message)) = [("", text)]
            .into_iter()
            .chain(splits)
            .find_map(|(place, rest)| Some((place, classify(rest)?)))?;
        let (file, line, column) = match split_number(place) {
            Some((rest, last)) => match split_number(rest) {
                Some((file, line)) => (file, Some(line), Some(last)),
                None => (rest, Some(last), None),
            },
            None => (place, None, None),
        };
        Some(Diagnostic { text, file, line, column, severity, message })
    }

    /// Whether it is an error of the compiler or of the linker.
    pub fn is_error(&self) -> bool {
        matches!(self.severity, Severity::Error | Severity::LinkError)
    }

    /// The symbol that the linker says is undefined, without quotes.
    pub fn undefined_symbol(&self) -> Option<&'a str> {
        let quoted = UNDEFINED.iter().find_map(|start| self.message.strip_prefix(start))?;
        Some(quoted.trim_matches(['`', '\'', ' ']))
    }
}

/// The severity and the message, if `text` is what follows the place in a diagnostic.
fn classify(text: &str) -> Option<(Severity, &str)> {
    let labelled =
        SEVERITIES.iter().find_map(|(label, severity)| Some((*severity, text.strip_prefix(label)?)));
    let label = labelled.map(|(severity, _)| severity);
    let message = labelled.map_or(text.trim_start(), |(_, message)| message);
    let severity = match label {
        None | Some(Severity::Error) if LINK_ERRORS.iter().any(|start| message.starts_with(start)) => {
            Severity::LinkError
        }
        // gcc also says "recursively required from".
        None if message.trim_start_matches("recursively ").starts_with("required from") => {
            Severity::Instantiation
        }
        Some(Severity::Note) if message.ends_with("requested here") => Severity::Instantiation,
        Some(Severity::Note) if message.starts_with("in expansion of") => Severity::MacroExpansion,
        _ => label?,
    };
    Some((severity, message))
}

/// Whether a line quotes source code or points into it, as `  12 | puts("error: no input");` does.
fn is_quoted_source(text: &str) -> bool {
    text.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
}

/// Splits `ring.c:12` into `ring.c` and 12.
fn split_number(place: &str) -> Option<(&str, u32)> {
    let (rest, number) = place.rsplit_once(':')?;
    Some((rest, number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use expect_test::{Expect, expect};

    use super::*;

    fn check(output: &str, expected: Expect) {
        let describe = |Diagnostic { file, line, column, severity, message, .. }| {
            format!("{severity:?} [{file}] {line:?} {column:?} {message}\n")
        };
        expected.assert_eq(&parse(output).map(describe).collect::<String>());
    }

    #[test]
    fn compilers_give_a_place_a_severity_and_a_message() {
        check(
            "a.cpp: In function 'int main()':\n\
             a.cpp:9:4:   required from here\n\
             a.cpp:3:12: error: no match for 'operator+'\n\
             a.cpp:7: warning: error: is only a word here\n\
             a.cpp:8:1: note: in expansion of macro 'ADD'\n\
             a.cpp:9:3: note: in instantiation of function template specialization 'f<S>' requested here\n\
             cc1: fatal error: b.c: No such file or directory\n\
             error: unknown option\n",
            expect![[r#"
                Instantiation [a.cpp] Some(9) Some(4) required from here
                Error [a.cpp] Some(3) Some(12) no match for 'operator+'
                Warning [a.cpp] Some(7) None error: is only a word here
                MacroExpansion [a.cpp] Some(8) Some(1) in expansion of macro 'ADD'
                Instantiation [a.cpp] Some(9) Some(3) in instantiation of function template specialization 'f<S>' requested here
                Error [cc1] None None b.c: No such file or directory
                Error [] None None unknown option
            "#]],
        );
    }

    #[test]
    fn quoted_source_is_no_diagnostic() {
        check("   12 |   puts(\"x: error: no input\");\n      |   ^~~~\n", expect![""]);
    }

    #[test]
    fn each_linker_names_its_undefined_symbols() {
        let output = "/usr/bin/ld: a.c:(.text+0x9): undefined reference to `solve'\n\
                      a.o:a.c:function main: error: undefined reference to 'grid::size()'\n\
                      ld.lld: error: undefined symbol: halo\n\
                      /usr/bin/ld: cannot find -lblas: No such file or directory\n";
        assert!(parse(output).map(|diagnostic| diagnostic.severity).eq([Severity::LinkError; 4]));
        let symbols: Vec<_> = parse(output).filter_map(|diagnostic| diagnostic.undefined_symbol()).collect();
        assert_eq!(symbols, ["solve", "grid::size()", "halo"]);
    }
}
