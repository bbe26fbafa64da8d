//! The preamble is the part of a test file that lets it see the code under test. Tests are always C++, and may call
//! static functions, so including a header is not always enough. For a C file, it looks like this:
//!
//! ```c
//! extern "C" {
//! #include "halo.h"
//! int clamp(int x) __asm__("halo_clamp_for_tests");   // static in halo.c; see `Preamble::access_file`
//! }
//! ```

use std::collections::BTreeSet;
use std::path::PathBuf;

use vali_front::compile_db::is_header;
use vali_front::{Compilation, Language, Parsed};
use vali_model::interface::{CType, Callable, TypeShape};

use super::exports::access_file_head;
use super::link_inputs::stem;
use crate::unit::cxx::{as_cxx, identifier, words};
use crate::unit::plan::is_number;

/// C's headers that don't compile as C++, or mean something else there.
const C_ONLY_HEADERS: [&str; 6] =
    ["<complex.h>", "<tgmath.h>", "<stdatomic.h>", "<threads.h>", "<stdnoreturn.h>", "<stdalign.h>"];
/// The headers that a test's statements may need, each with the word that shows the need.
const NEEDED_HEADERS: [(&str, &str); 14] = [
    ("Restore", "\"vali_fixtures.hpp\""),
    ("file_holding", "\"vali_fixtures.hpp\""),
    ("write_file", "\"vali_fixtures.hpp\""),
    ("command_line", "\"vali_fixtures.hpp\""),
    ("untyped", "\"vali_fixtures.hpp\""),
    ("complex", "<complex>"),
    ("cout", "<iostream>"),
    ("invalid_argument", "<stdexcept>"),
    ("ofstream", "<fstream>"),
    ("pow", "<cmath>"),
    ("sqrt", "<cmath>"),
    ("fabs", "<cmath>"),
    ("iota", "<numeric>"),
    ("accumulate", "<numeric>"),
];

/// What a test file includes of the user's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inclusion {
    /// It includes the subject's headers, and declares what those lack.
    Headers,
    /// It includes nothing and declares all that it uses, since a C header is not always valid C++.
    Declarations,
    /// It includes a C++ subject itself, for its templates, classes and static functions.
    Source,
}

#[derive(Clone, Copy)]
pub struct Preamble<'a> {
    /// The *subject*, which is the file under test.
    pub parsed: &'a Parsed,
    pub inclusion: Inclusion,
    /// See [`HomeUnit::directives`]. They go before a subject that is a header.
    pub directives: &'a [String],
}

/// A unit of the user's program that uses the subject, which is a header. A template's arguments and their
/// specializations come from that unit's other headers, and the subject may rely on those too.
#[derive(Clone, Debug)]
pub struct HomeUnit {
    pub source: PathBuf,
    /// Its `#include` lines, and the definitions of macros before them.
    pub directives: Vec<String>,
}

/// What tests must see besides the subject's public declarations.
#[derive(Clone, Copy, Default)]
pub struct Demands<'a> {
    /// They name a type or a variable that only the subject has.
    pub private_part: bool,
    pub home_unit: Option<&'a HomeUnit>,
}

/// A function or a global that the test file has to declare.
struct Declaration<'a> {
    /// Its name, with its namespaces.
    name: &'a str,
    /// The declaration, without namespaces and without its semicolon.
    text: String,
    is_exported: bool,
}

impl<'a> Preamble<'a> {
    /// The preambles to try for tests of `callables`, best first.
    pub fn candidates(
        parsed: &'a Parsed,
        callables: &[&Callable],
        demands: Demands<'a>,
    ) -> Vec<Preamble<'a>> {
        let is_header = is_header(&parsed.compilation.file);
        let inclusions: &[Inclusion] = match parsed.compilation.language {
            Language::C if is_header => &[Inclusion::Declarations],
            Language::C => &[Inclusion::Headers, Inclusion::Declarations],
            _ if is_header
                || demands.private_part
                || callables.iter().any(|callable| needs_source(parsed, callable)) =>
            {
                &[Inclusion::Source]
            }
            _ => &[Inclusion::Headers, Inclusion::Source],
        };
        let directives = demands.home_unit.map_or(&[][..], |unit| &unit.directives);
        inclusions.iter().map(|inclusion| Preamble { parsed, inclusion: *inclusion, directives }).collect()
    }

    fn is_c(&self) -> bool {
        self.parsed.compilation.language == Language::C
    }

    fn is_subject(&self, file: &str) -> bool {
        self.parsed.compilation.file.to_string_lossy() == file
    }

    /// Whether the test file must itself declare what is first declared in `file`.
    fn must_declare(&self, file: &str) -> bool {
        self.inclusion == Inclusion::Declarations || self.is_subject(file)
    }

    /// The subject's name, without its folder.
    pub fn file_name(&self) -> String {
        self.parsed.compilation.file.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// What an `#include` names to get the subject, from the subject's folder.
    fn included_name(&self) -> String {
        let Compilation { file, through, .. } = &self.parsed.compilation;
        let header = through
            .as_ref()
            .zip(file.parent())
            .and_then(|(header, folder)| pathdiff::diff_paths(header, folder));
        header.map_or_else(|| self.file_name(), |header| header.to_string_lossy().into())
    }

    /// Whether a test may use the function or the global `name` to set up a call.
    pub fn can_name(&self, name: &str) -> bool {
        let interface = &self.parsed.interface;
        match interface.globals.get(name) {
            Some(global) if global.is_thread_local => false,
            _ if self.is_c() || self.inclusion == Inclusion::Source => name != "main",
            Some(global) => {
                !self.is_subject(&global.declared_in) || global.is_exported && is_number(&global.ty)
            }
            None => interface
                .functions
                .values()
                .any(|function| function.name == name && !self.is_subject(&function.declared_in)),
        }
    }

    /// The functions and globals that no included header declares, and that a test can reach.
    fn undeclared(&self) -> Vec<Declaration<'a>> {
        let interface = &self.parsed.interface;
        let mut declarations = Vec::new();
        for function in interface.functions.values() {
            let is_plain =
                function.owner.is_none() && function.template.is_empty() && function.name != "main";
            if is_plain && self.must_declare(&function.declared_in) {
                let linkage = if function.has_c_linkage && !self.is_c() { "extern \"C\" " } else { "" };
                let signature =
                    Callable { name: unqualified(&function.name).into(), ..function.clone() }.signature();
                let text = format!("{linkage}{signature}");
                declarations.push(Declaration {
                    name: &function.name,
                    text,
                    is_exported: function.is_exported,
                });
            }
        }
        for (name, global) in &interface.globals {
            if self.must_declare(&global.declared_in) && self.can_name(name) {
                let text = format!("extern {}", global.ty.declare(unqualified(name)));
                declarations.push(Declaration { name, text, is_exported: global.is_exported });
            }
        }
        // Only C has an access file.
        declarations.retain(|declaration| declaration.is_exported || self.is_c());
        declarations
    }

    /// The symbol under which the access file exports the static `name`.
    fn alias(&self, name: &str) -> String {
        format!("{}_{name}_for_tests", stem(&self.parsed.compilation.file))
    }

    /// The *access file* of a C subject: a C file that includes the subject, is compiled in its place, and exports
    /// each static name that `is_used`. It is `None` if the subject can be compiled as it is.
    pub fn access_file(&self, is_used: &dyn Fn(&str) -> bool) -> Option<String> {
        let mut exports = String::new();
        for Declaration { name, is_exported, .. } in self.undeclared() {
            if !is_exported && is_used(&identifier(name)) {
                let alias = self.alias(name);
                exports +=
                    &format!("extern __typeof__({name}) {alias} __attribute__((alias(\"{name}\")));\n");
            }
        }
        let file = self.included_name();
        let is_needed = self.is_c() && (!exports.is_empty() || is_header(file.as_ref()));
        is_needed.then(|| access_file_head(&file) + &exports)
    }

    /// What goes between the harness's header and `body`. It declares only what `body` mentions.
    pub fn text(&self, body: &str) -> String {
        let used: BTreeSet<&str> = words(body).collect();
        let needed = NEEDED_HEADERS.iter().filter(|(word, _)| used.contains(word));
        let mut includes: Vec<String> = needed.map(|(_, header)| format!("#include {header}")).collect();
        includes.dedup();
        if self.inclusion == Inclusion::Source {
            includes.extend(self.directives.iter().cloned());
            includes.push(self.source_inclusion());
            includes.dedup();
            return includes.join("\n") + "\n";
        }
        for line in self.system_includes() {
            if !includes.contains(line) {
                includes.push(line.clone());
            }
        }
        let includes = includes.join("\n");
        let headers =
            if self.inclusion == Inclusion::Headers { self.user_directives() } else { String::new() };
        let declarations: String = self
            .undeclared()
            .iter()
            .filter(|declaration| used.contains(&*identifier(unqualified(declaration.name))))
            .map(|declaration| self.declare(declaration))
            .collect();
        if !self.is_c() {
            return format!("{includes}\n\n{headers}\n{declarations}").replace("\n\n\n", "\n\n");
        }
        let types = as_cxx(&self.type_declarations(&(declarations.clone() + body)));
        format!("{includes}\n\nextern \"C\" {{\n{headers}{types}{declarations}}}\n")
    }

    /// The lines that include the subject itself. Its `main` gets another name.
    fn source_inclusion(&self) -> String {
        let include = format!("#include \"{}\"", self.included_name());
        if self.parsed.functions_in_file().any(|function| function.name == "main") {
            format!("#define main main_of_{}\n{include}\n#undef main", stem(&self.parsed.compilation.file))
        } else {
            include
        }
    }

    /// The `#include` lines of the subject's system headers. For C, this also has the system headers that the
    /// user's headers include: a system header may hold C++, so it must have been read before the
    /// `extern "C"` around the user's headers.
    fn system_includes(&self) -> impl Iterator<Item = &String> {
        let source = &self.parsed.source;
        let is_direct =
            |line: &str| source.directives.iter().any(|directive| included(directive) == included(line));
        let wanted = source.system_includes.iter().filter(move |line| self.is_c() || is_direct(line));
        wanted.filter(|line| !C_ONLY_HEADERS.iter().any(|header| line.ends_with(header)))
    }

    /// The subject's includes of the user's headers, with the earlier directives, which may configure those
    /// headers.
    fn user_directives(&self) -> String {
        let source = &self.parsed.source;
        let is_system =
            |line: &str| source.system_includes.iter().any(|system| included(system) == included(line));
        let last_include =
            source.directives.iter().rposition(|line| line.starts_with("#include") && !is_system(line));
        let leading = &source.directives[..last_include.map_or(0, |last| last + 1)];
        leading.iter().filter(|line| !is_system(line)).map(|line| format!("{line}\n")).collect()
    }

    /// A declaration's line, inside its namespaces.
    fn declare(&self, Declaration { name, text, is_exported }: &Declaration) -> String {
        let mut line = if self.is_c() { as_cxx(text) } else { text.clone() };
        // The symbol is not the C++ name if it is exported under an alias, or if the name is a keyword of C++.
        let symbol = if *is_exported { name.to_string() } else { self.alias(name) };
        if self.is_c() && symbol != identifier(name) {
            line += &format!(" __asm__(\"{symbol}\")");
        }
        line += ";";
        for namespace in name.rsplit("::").skip(1) {
            line = format!("namespace {namespace} {{ {line} }}");
        }
        line + "\n"
    }

    /// The declarations of the types that `code` mentions, directly or through other types, in source order.
    fn type_declarations(&self, code: &str) -> String {
        let types = self.parsed.interface.types.iter();
        let texts: Vec<&str> =
            types.filter(|(file, _)| self.must_declare(file)).map(|(_, text)| &**text).collect();
        let names: Vec<Vec<&str>> = texts.iter().map(|text| declared_names(text)).collect();
        let mut mentioned: BTreeSet<&str> = words(code).collect();
        let mut chosen = BTreeSet::new();
        while let Some(index) = (0..texts.len()).find(|index| {
            !chosen.contains(index) && names[*index].iter().any(|name| mentioned.contains(name))
        }) {
            chosen.insert(index);
            mentioned.extend(words(texts[index]));
        }
        chosen
            .into_iter()
            .map(|index| format!("{};\n", texts[index].trim_end_matches([';', '\n', ' '])))
            .collect()
    }
}

/// Whether a C++ function can be called only from a file that includes its source: it is static or a template,
/// or its class or a type in its signature is defined there.
fn needs_source(parsed: &Parsed, callable: &Callable) -> bool {
    fn has_part(ty: &CType, test: &dyn Fn(&CType) -> bool) -> bool {
        test(ty) || ty.parts().iter().any(|part| has_part(part, test))
    }
    let file = parsed.compilation.file.to_string_lossy();
    let is_local_class =
        |name: &String| parsed.interface.records.get(name).is_some_and(|record| record.defined_in == file);
    // Where an enumeration is defined is not known, so it is taken to be where the function is declared.
    let is_local = |ty: &CType| {
        is_local_class(&ty.name) || matches!(ty.shape, TypeShape::Enum(_)) && callable.declared_in == file
    };
    let mut types = callable.parameters.iter().map(|parameter| &parameter.ty).chain([&callable.result]);
    !callable.is_exported
        || !callable.template.is_empty()
        || callable.owner.iter().any(is_local_class)
        || types.any(|ty| has_part(ty, &is_local))
}

fn unqualified(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

/// The header that an `#include` line names.
fn included(line: &str) -> Option<&str> {
    Some(line.strip_prefix("#include")?.trim_matches([' ', '"', '<', '>']))
}

/// The names that a declaration of a type gives: those outside its braces, its inner structs, and its enumerators.
fn declared_names(text: &str) -> Vec<&str> {
    const KEYWORDS: [&str; 14] = [
        "typedef", "struct", "union", "enum", "const", "unsigned", "signed", "int", "long", "short", "char",
        "double", "float", "void",
    ];
    let pieces = match (text.find('{'), text.rfind('}')) {
        (Some(open), Some(close)) if open < close && !words(&text[..open]).any(|word| word == "enum") => {
            let members = &text[open + 1..close];
            let inner_structs = members.match_indices('{').filter_map(|(at, _)| words(&members[..at]).last());
            inner_structs.chain([&text[..open], &text[close..]]).collect()
        }
        _ => vec![text],
    };
    pieces
        .into_iter()
        .flat_map(words)
        .filter(|word| !KEYWORDS.contains(word) && !word.starts_with(|c: char| c.is_ascii_digit()))
        .collect()
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;
    use crate::unit::infer::tests::with_parsed;

    #[test]
    fn a_struct_declares_its_tag_and_typedef_but_not_its_fields() {
        assert_eq!(
            declared_names("typedef struct cell { int n; struct at { int x; } at; } Cell"),
            ["at", "cell", "Cell"]
        );
        assert_eq!(declared_names("enum { LEFT = 1, RIGHT }"), ["LEFT", "RIGHT"]);
    }

    #[test]
    fn a_static_c_function_is_declared_with_its_types_and_exported_under_an_alias() {
        let source = "struct cell { int new; };\nstruct unused { int n; };\n\
                      static int age(struct cell *c) { return c->new; }\nint other(void) { return 0; }\n";
        let text = with_parsed("life.c", source, |parsed| {
            let preamble = Preamble::candidates(parsed, &[], Demands::default())[0];
            preamble.text("age(&c);") + &preamble.access_file(&|name| name == "age").unwrap()
        });
        expect![[r#"
            extern "C" {
            struct cell { int new_; };
            int age(cell *c) __asm__("life_age_for_tests");
            }
            /* Lets the tests reach what is static in life.c. */
            #include "life.c"

            extern __typeof__(age) life_age_for_tests __attribute__((alias("age")));
        "#]]
        .assert_eq(text.trim_start());
    }
}
