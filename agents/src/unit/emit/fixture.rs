//! The declarations that the tests of one file share, so that they can load recorded states:
//!
//! ```c
//! VALI_RECORD(block) { VALI_FIELDS(number, cells); }
//! VALI_GLOBALS(blocks, block_count);
//! ```

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use vali_front::Language;
use vali_front::compile_db::is_header;

use super::wrap::statement;
use crate::unit::build::exports;
use crate::unit::build::preamble::{Inclusion, Preamble};
use crate::unit::cxx::{as_cxx, quoted};
use crate::unit::state::{Linkage, Needs};

/// The files of state of `halo_test.cpp` are in the folder `halo_test_state`.
pub const STATE_FOLDER_ENDING: &str = "_state";
/// The harness's macros take so many names at a time.
const NAMES_PER_MACRO: usize = 8;

/// The recorded state that one test loads.
#[derive(Clone)]
pub struct StateFile {
    /// It is relative to the folder of tests.
    pub path: String,
    pub text: Arc<str>,
    /// A sentence on the run and the call that it comes from.
    pub origin: String,
    pub needs: Arc<Needs>,
    /// Whether the test makes its arguments by the program's own set-up.
    pub has_set_up: bool,
}

/// The parts are empty if no test loads a state.
#[derive(Default)]
pub struct Fixture {
    /// The lines that go before and after the preamble.
    pub before_subject: String,
    pub after_subject: String,
    /// The lists of fields, globals and symbols, and the decks.
    pub lists: String,
}

fn macro_lines(name: &str, arguments: &[&str], depth: usize) -> String {
    arguments
        .chunks(NAMES_PER_MACRO)
        .map(|chunk| statement(&format!("{name}({});", chunk.join(", ")), depth))
        .collect()
}

/// A constant that has one literal for each line of a deck.
fn deck_definition(name: &str, contents: &[u8]) -> String {
    let lines =
        contents.split_inclusive(|byte| *byte == b'\n').chain(contents.is_empty().then_some(contents));
    let literals: String = lines.map(|line| format!("\n    {}", quoted(line))).collect();
    format!("\nstatic const char {name}[] ={literals};\n")
}

impl Fixture {
    pub fn new<'a>(preamble: Preamble, states: impl IntoIterator<Item = &'a StateFile>) -> Fixture {
        let mut states = states.into_iter().peekable();
        if states.peek().is_none() {
            return Fixture::default();
        }
        let mut needs = Needs::default();
        states.for_each(|state| needs.add(&state.needs));

        let mut lists = String::from("\n// The fields and the globals that the files of state name.\n");
        for (name, fields) in &needs.records {
            // In C, a variable may have the name of a struct.
            let keyword = if needs.globals.contains_key(name) { "struct " } else { "" };
            let fields = Vec::from_iter(fields.iter().map(|(_, field)| &**field));
            lists +=
                &format!("VALI_RECORD({keyword}{name}) {{\n{}}}\n", macro_lines("VALI_FIELDS", &fields, 1));
        }
        lists += &macro_lines("VALI_GLOBALS", &Vec::from_iter(needs.globals.keys().map(String::as_str)), 0);
        // A subject that the tests include needs no access file.
        if preamble.inclusion == Inclusion::Source {
            lists += &exports::definitions(&needs.exports, &preamble.parsed.compilation.file, true);
        }
        lists.extend(needs.symbols.iter().map(|symbol| format!("VALI_SYMBOL({symbol});\n")));
        lists.extend(needs.decks.iter().map(|(name, contents)| deck_definition(name, contents)));
        Fixture {
            before_subject: "#include \"vali_state.hpp\"\n".into(),
            after_subject: unseen_declarations(preamble, &needs),
            lists,
        }
    }
}

/// The includes and the declarations for what the function's callees use, and the subject itself never sees.
fn unseen_declarations(preamble: Preamble, needs: &Needs) -> String {
    let parsed = preamble.parsed;
    let seen: BTreeSet<PathBuf> =
        parsed.source.files().iter().map(|file| vali_front::canonical(file.as_ref())).collect();
    let mut headers = needs.files.clone();
    let mut declarations = String::new();
    for (name, global) in
        needs.globals.iter().filter(|(name, _)| !parsed.interface.globals.contains_key(*name))
    {
        match (global.file.as_deref().filter(|file| is_header(file)), &global.declaration) {
            (Some(header), _) => _ = headers.insert(header.clone()),
            (None, Some(declaration)) if global.linkage == Linkage::External => {
                let in_scope = |line: String, namespace: &str| format!("namespace {namespace} {{ {line} }}");
                declarations +=
                    &name.rsplit("::").skip(1).fold(format!("extern {};", as_cxx(declaration)), in_scope);
                declarations += "\n";
            }
            _ => {}
        }
    }
    declarations.extend(needs.declarations.iter().map(|declaration| format!("{declaration}\n")));
    let folder = parsed.compilation.file.parent().unwrap_or(Path::new("/"));
    // A unit's own directives have brought in all its headers.
    let unseen = headers.iter().filter(|header| !seen.contains(*header) && preamble.directives.is_empty());
    let includes = unseen.filter_map(|header| pathdiff::diff_paths(header, folder));
    let text = includes.map(|header| format!("#include \"{}\"\n", header.display())).collect::<String>()
        + &declarations;
    let directives = needs
        .directives
        .iter()
        .filter(|line| !parsed.source.directives.contains(line) || line.starts_with("#define"));
    let directives: String = directives.map(|line| format!("{line}\n")).collect();
    match parsed.compilation.language {
        _ if text.is_empty() && directives.is_empty() => text,
        Language::C if !text.is_empty() => format!("\n{directives}extern \"C\" {{\n{text}}}\n"),
        _ => format!("\n{directives}{text}"),
    }
}
