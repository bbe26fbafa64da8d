//! How a file of C++ tests gets to see the code under test.

use std::collections::BTreeSet;

use vali_front::{Language, Parsed};
use vali_model::interface::{CType, Callable, Shape};

use super::link_inputs::stem;
use crate::unit::cxx::{as_cxx, identifier, words};
use vali_front::compile_db::is_header;

const ONLY_C: [&str; 6] =
    ["<complex.h>", "<tgmath.h>", "<stdatomic.h>", "<threads.h>", "<stdnoreturn.h>", "<stdalign.h>"];
/// What the tests' own statements may need, by a name that shows it.
const STANDARD: [(&str, &str); 3] =
    [("complex", "<complex>"), ("cout", "<iostream>"), ("invalid_argument", "<stdexcept>")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// They include the subject's headers, and declare the rest.
    Headers,
    /// They declare all that they use, since a C header is not always C++.
    Declarations,
    /// They include a C++ file itself, for its templates, classes and static functions.
    Source,
}

#[derive(Clone, Copy)]
pub struct Preamble<'a> {
    pub parsed: &'a Parsed,
    pub way: Way,
}

impl<'a> Preamble<'a> {
    /// The ways to try for these functions, best first.
    pub fn ways(parsed: &'a Parsed, callables: &[&Callable]) -> Vec<Preamble<'a>> {
        let (file, interface) = (parsed.compilation.file.to_string_lossy(), &parsed.interface);
        fn any(ty: &CType, test: &dyn Fn(&CType) -> bool) -> bool {
            test(ty) || ty.parts().iter().any(|part| any(part, test))
        }
        let is_local =
            |name: &String| interface.records.get(name).is_some_and(|record| record.defined_in == file);
        let is_inside = |callable: &&Callable| {
            let is_unseen = |ty: &CType| {
                is_local(&ty.name) || matches!(ty.shape, Shape::Enum(_)) && callable.declared_in == file
            };
            let mut types = callable.parameters.iter().map(|own| &own.ty).chain([&callable.result]);
            !callable.is_exported
                || !callable.template.is_empty()
                || callable.owner.iter().any(is_local)
                || types.any(|ty| any(ty, &is_unseen))
        };
        let is_header = is_header(&parsed.compilation.file);
        let ways: &[Way] = match parsed.compilation.language {
            Language::C if is_header => &[Way::Declarations],
            Language::C => &[Way::Headers, Way::Declarations],
            _ if is_header || callables.iter().any(is_inside) => &[Way::Source],
            _ => &[Way::Headers, Way::Source],
        };
        ways.iter().map(|way| Preamble { parsed, way: *way }).collect()
    }

    fn is_c(&self) -> bool {
        self.parsed.compilation.language == Language::C
    }

    fn is_own(&self, file: &str) -> bool {
        self.parsed.compilation.file.to_string_lossy() == file
    }

    fn file_name(&self) -> String {
        self.parsed.compilation.file.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Whether a test can name a function or a global.
    pub fn can_name(&self, name: &str) -> bool {
        let interface = &self.parsed.interface;
        match interface.globals.get(name) {
            Some(global) if global.is_thread_local => false,
            _ if self.is_c() || self.way == Way::Source => name != "main",
            Some(global) => {
                !self.is_own(&global.declared_in)
                    || global.is_exported && crate::unit::plan::is_number(&global.ty)
            }
            None => {
                interface.functions.values().any(|own| own.name == name && !self.is_own(&own.declared_in))
            }
        }
    }

    /// The name, type and linkage of each function and global that the headers don't declare.
    fn undeclared(&self) -> Vec<(&'a str, String, bool)> {
        let interface = &self.parsed.interface;
        let is_wanted = |file: &str| self.way == Way::Declarations || self.is_own(file);
        let last = |name: &'a str| name.rsplit("::").next().unwrap_or(name);
        let functions = interface.functions.values().filter(|own| {
            own.owner.is_none()
                && own.template.is_empty()
                && own.name != "main"
                && is_wanted(&own.declared_in)
        });
        let function = |own: &'a Callable| {
            let linkage = if own.has_c_linkage && !self.is_c() { "extern \"C\" " } else { "" };
            (
                &*own.name,
                format!("{linkage}{}", Callable { name: last(&own.name).into(), ..own.clone() }.signature()),
                own.is_exported,
            )
        };
        let globals =
            interface.globals.iter().filter(|(name, own)| is_wanted(&own.declared_in) && self.can_name(name));
        let globals = globals
            .map(|(name, own)| (&**name, format!("extern {}", own.ty.declare(last(name))), own.is_exported));
        functions
            .map(function)
            .chain(globals)
            .filter(|(.., is_exported)| *is_exported || self.is_c())
            .collect()
    }

    fn alias(&self, name: &str) -> String {
        format!("{}_{name}_for_tests", stem(&self.parsed.compilation.file))
    }

    /// A C file that includes the subject, and exports the static names that `uses` accepts.
    pub fn access(&self, uses: &dyn Fn(&str) -> bool) -> Option<String> {
        let hidden = self
            .undeclared()
            .into_iter()
            .filter(|(name, _, is_exported)| !is_exported && uses(&identifier(name)));
        let export = |(name, ..): (&str, _, _)| {
            format!("extern __typeof__({name}) {} __attribute__((alias(\"{name}\")));\n", self.alias(name))
        };
        let (exports, file) = (String::from_iter(hidden.map(export)), self.file_name());
        let is_needed = self.is_c() && (!exports.is_empty() || is_header(file.as_ref()));
        is_needed.then(|| {
            format!("/* Lets the tests reach what is static in {file}. */\n#include \"{file}\"\n\n{exports}")
        })
    }

    /// The declarations of types that `used` mentions, directly or through others, in their own order.
    fn types(&self, used: &str) -> String {
        let all = Vec::from_iter(
            self.parsed
                .interface
                .types
                .iter()
                .filter(|(file, _)| self.way == Way::Declarations || self.is_own(file)),
        );
        let declared = Vec::from_iter(all.iter().map(|(_, text)| declared_names(text)));
        let (mut wanted, mut chosen) = (BTreeSet::from_iter(words(used)), BTreeSet::new());
        while let Some(index) = (0..all.len()).find(|index| {
            !chosen.contains(index) && declared[*index].iter().any(|name| wanted.contains(name))
        }) {
            chosen.insert(index);
            wanted.extend(words(&all[index].1));
        }
        chosen
            .into_iter()
            .map(|index| format!("{};\n", all[index].1.trim_end_matches([';', '\n', ' '])))
            .collect()
    }

    /// What goes before `body`, after the harness's header.
    pub fn text(&self, body: &str) -> String {
        let (source, used) = (&self.parsed.source, BTreeSet::from_iter(words(body)));
        let standard = STANDARD
            .iter()
            .filter(|(name, _)| used.contains(name))
            .map(|(_, header)| format!("#include {header}"));
        let mut head = Vec::from_iter(standard);
        if self.way == Way::Source {
            let include = format!("#include \"{}\"", self.file_name());
            let renamed = format!(
                "#define main main_of_{}\n{include}\n#undef main",
                stem(&self.parsed.compilation.file)
            );
            head.push(if self.parsed.functions_in_file().any(|own| own.name == "main") {
                renamed
            } else {
                include
            });
            return head.join("\n") + "\n";
        }
        let header = |line: &str| {
            line.strip_prefix("#include").map(|rest| rest.trim_matches([' ', '"', '<', '>']).to_owned())
        };
        let is_system = |line: &String| source.system_includes.iter().any(|own| header(own) == header(line));
        let last_include =
            source.directives.iter().rposition(|line| line.starts_with("#include") && !is_system(line));
        let own = source
            .directives
            .iter()
            .take(last_include.map_or(0, |last| last + 1))
            .filter(|_| self.way == Way::Headers);
        let own = String::from_iter(own.filter(|line| !is_system(line)).map(|line| line.clone() + "\n"));
        let declare = |(name, text, is_exported): (&str, String, bool)| {
            let text = if self.is_c() { as_cxx(&text) } else { text };
            let symbol = if is_exported { name.into() } else { self.alias(name) };
            let label = if self.is_c() && symbol != identifier(name) {
                format!(" __asm__(\"{symbol}\")")
            } else {
                String::new()
            };
            name.rsplit("::")
                .skip(1)
                .fold(format!("{text}{label};"), |inner, space| format!("namespace {space} {{ {inner} }}"))
                + "\n"
        };
        let is_used =
            |(name, ..): &(&str, _, _)| used.contains(&*identifier(name.rsplit("::").next().unwrap_or(name)));
        let declarations = String::from_iter(self.undeclared().into_iter().filter(is_used).map(declare));
        // A C++ header inside `extern "C"` would not compile, so all that the subject's headers take in come first.
        let systems = source
            .system_includes
            .iter()
            .filter(|line| self.is_c() || source.directives.iter().any(|own| header(own) == header(line)));
        for line in systems.filter(|line| !ONLY_C.iter().any(|name| line.ends_with(name))) {
            head.extend((!head.contains(line)).then(|| line.clone()));
        }
        let head = head.join("\n");
        if !self.is_c() {
            return format!("{head}\n\n{own}\n{declarations}").replace("\n\n\n", "\n\n");
        }
        let types = as_cxx(&self.types(&(declarations.clone() + body)));
        format!("{head}\n\nextern \"C\" {{\n{own}{types}{declarations}}}\n")
    }
}

/// The names that a declaration of a type gives: those outside its braces, and its enumerators.
fn declared_names(text: &str) -> Vec<&str> {
    const OTHERS: [&str; 14] = [
        "typedef", "struct", "union", "enum", "const", "unsigned", "signed", "int", "long", "short", "char",
        "double", "float", "void",
    ];
    let parts = match (text.find('{'), text.rfind('}')) {
        (Some(open), Some(close)) if open < close && !words(&text[..open]).any(|word| word == "enum") => {
            // A struct inside another has a name of its own.
            let inner = text[open + 1..close]
                .match_indices('{')
                .filter_map(|(at, _)| words(&text[open + 1..open + 1 + at]).last());
            inner.chain([&text[..open], &text[close..]]).collect()
        }
        _ => vec![text],
    };
    parts
        .into_iter()
        .flat_map(words)
        .filter(|word| !OTHERS.contains(word) && !word.starts_with(|c: char| c.is_ascii_digit()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_struct_declares_its_tag_and_typedef_but_not_its_fields() {
        assert_eq!(
            declared_names("typedef struct cell { int n; struct at { int x; } at; } Cell"),
            ["at", "cell", "Cell"]
        );
        assert_eq!(declared_names("enum { LEFT = 1, RIGHT }"), ["LEFT", "RIGHT"]);
    }
}
