//! Gives a set-up what surrounded its statements in the program: headers, declarations, the command line and the
//! decks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use vali_exec::Invocation;
use vali_front::Source;

use super::frames::Frame;
use super::spelling::LinesOf;
use super::written_text::written_words;
use crate::unit::build::exports::Export;
use crate::unit::cxx::{as_cxx, quoted, words};
use crate::unit::state::needs::Needs;
use crate::unit::state::types::ProgramTypes;

/// A longer file is not written out in a test.
const MAX_DECK_BYTES: usize = 2 << 10;

/// The headers that the unit's own file includes in quotes, with their positions among the unit's files.
fn direct_headers(source: &Source) -> BTreeMap<usize, &String> {
    let position = |directive: &String| {
        let name = directive.strip_prefix("#include")?.trim_matches([' ', '"', '<', '>']);
        let name = Path::new(name.trim_start_matches(['.', '/']));
        source.files().iter().enumerate().find(|(_, file)| Path::new(file).ends_with(name))
    };
    source
        .directives
        .iter()
        .filter(|line| !source.system_includes.contains(line))
        .filter_map(position)
        .collect()
}

/// Adds the directives and the headers by which a frame's unit knows `names`.
pub fn add_headers(frame: &Frame, names: &BTreeSet<&str>, lines_of: LinesOf, needs: &mut Needs) {
    let source = frame.source();
    let defines_name = |line: &str| {
        let mut parts = words(line);
        line.trim_start().starts_with('#')
            && parts.next() == Some("define")
            && parts.next().is_some_and(|name| names.contains(name))
    };
    let is_wanted = |line: &&String| source.system_includes.contains(line) || defines_name(line);
    needs.directives.extend(source.directives.iter().filter(is_wanted).cloned());

    let mut first_files = HashMap::new();
    for (position, token) in source.tokens.iter().enumerate() {
        if let Some(name) = str::from_utf8(source.token(position)).ok().and_then(|word| names.get(word)) {
            first_files.entry(*name).or_insert_with(|| source.place(token.start).0);
        }
    }
    let headers = direct_headers(source);
    let unit = frame.parsed.compilation.file.to_string_lossy();
    // The files are in the order in which they were first included, so the last direct header before one has brought it in.
    let positions = first_files
        .values()
        .filter(|file| **file != unit)
        .filter_map(|file| source.files().iter().position(|other| other == file));
    let mut needed =
        BTreeSet::from_iter(positions.filter_map(|position| headers.range(..=position).next_back()));
    needed.extend(headers.iter().filter(|(_, file)| lines_of(file).iter().any(|line| defines_name(line))));
    needs.files.extend(needed.into_iter().map(|(_, file)| vali_front::canonical(file.as_ref())));
}

/// Declares those of `names` that are functions or static variables of a frame's own source, which no header has. The
/// static ones are exported. The preamble declares those of the subject.
pub fn add_declarations(
    frame: &Frame,
    names: &BTreeSet<&str>,
    types: &ProgramTypes,
    subject: &Path,
    needs: &mut Needs,
) {
    let unit = &*frame.parsed.compilation.file;
    if unit == subject {
        return;
    }
    let is_wanted = |export: &&Export| export.file == unit && names.contains(&*export.name);
    let mut declare = |declaration: &str, export: Option<&Export>| {
        let label = export.map(|export| format!(" __asm__(\"{}\")", export.alias())).unwrap_or_default();
        needs.declarations.insert(format!("extern {}{label};", as_cxx(declaration)));
        needs.exports.extend(export.cloned());
    };
    for function in frame.parsed.interface.functions.values() {
        if function.owner.is_none()
            && Path::new(&function.declared_in) == unit
            && names.contains(&*function.name)
        {
            let export =
                types.static_functions.values().filter(is_wanted).find(|export| export.name == function.name);
            declare(&function.signature(), export);
        }
    }
    for global in types.globals.values() {
        if let Some((declaration, export)) =
            global.declaration.as_ref().zip(global.export.as_ref().filter(is_wanted))
        {
            declare(declaration, Some(export));
        }
    }
}

/// The `using` and `typedef` statements that are in force at a frame's call and that may give one of `names`.
pub fn using_lines(frame: &Frame, names: &BTreeSet<&str>, lines_of: LinesOf) -> Vec<String> {
    let source = frame.source();
    // Each open brace has the statements inside it.
    let mut scopes = vec![Vec::new()];
    for token in 0..source.token_from(frame.call.span.start) {
        match source.token(token) {
            b"{" => scopes.push(Vec::new()),
            b"}" if scopes.len() > 1 => _ = scopes.pop(),
            b"using" | b"typedef" if source.place(source.tokens[token].start).0 == frame.file() => {
                let end = (token..source.tokens.len()).find(|end| matches!(source.token(*end), b";" | b"{"));
                scopes.last_mut().into_iter().for_each(|scope| scope.extend(end.map(|end| token..end + 1)));
            }
            _ => {}
        }
    }
    let line = |tokens: std::ops::Range<usize>| {
        let words = written_words(source, &source.span_of(tokens), &lines_of(frame.file()))?;
        let declared = if words.get(2)?.text == "=" { &words[1] } else { &words[words.len() - 2] };
        let is_needed = words[1].text == "namespace" || names.contains(&*declared.text);
        let text = String::from_iter(
            words.iter().flat_map(|word| [if word.space.is_empty() { "" } else { " " }, &word.text]),
        );
        (is_needed && text.ends_with(';')).then(|| text.trim_start().to_owned())
    };
    let owner = frame
        .parsed
        .interface
        .functions
        .get(&frame.definition.key)
        .and_then(|callable| callable.owner.as_ref());
    let namespace = owner.unwrap_or(&frame.definition.name).rsplit_once("::");
    let of_function = namespace.map(|(namespace, _)| format!("using namespace {namespace};"));
    scopes.into_iter().flatten().filter_map(line).chain(of_function).collect()
}

/// The contents of decks, by their names.
type Decks = BTreeMap<String, Vec<u8>>;

/// The input of the real run, as a test gives it.
pub struct Input<'a> {
    pub invocation: &'a Invocation,
    /// The position of the invocation among the runs.
    pub run: usize,
    pub program: &'a str,
    /// The folder that the program ran in.
    pub folder: &'a Path,
}

/// The name that a file has in a test's folder.
fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Input<'_> {
    fn contents(&self, path: &str) -> Option<Vec<u8>> {
        let on_disk = || {
            let path: PathBuf = self.folder.join(path);
            path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_DECK_BYTES as u64)?;
            std::fs::read(path).ok()
        };
        self.invocation
            .files
            .get(path)
            .cloned()
            .or_else(on_disk)
            .filter(|bytes| bytes.len() <= MAX_DECK_BYTES)
    }

    /// The words of the command line, and the decks that they name. Such a word has only the base name of its deck.
    /// It is `None` if a word names a folder or a longer file, which a test can't take along.
    fn command_line(&self) -> Option<(Vec<String>, Decks)> {
        let mut decks = BTreeMap::new();
        let mut words = vec![self.program.to_owned()];
        for argument in &self.invocation.arguments {
            let path = argument.rsplit('=').next().unwrap_or(argument);
            let deck = self.contents(path);
            if deck.is_none() && !path.is_empty() && self.folder.join(path).exists() {
                return None;
            }
            let name = if deck.is_some() { base_name(path) } else { path };
            words.push(format!("{}{name}", &argument[..argument.len() - path.len()]));
            decks.extend(deck.map(|bytes| (name.to_owned(), bytes)));
        }
        Some((words, decks))
    }

    /// The lines that write the decks which `code` may read, and that declare the parameters of `main` under these names,
    /// as far as they are needed. It is `None` if a test can't take the input along.
    pub fn lines(
        &self,
        [argc, argv]: [Option<&str>; 2],
        code: &[String],
        needs: &mut Needs,
    ) -> Option<Vec<String>> {
        let mut decks = self.decks_named_in(code);
        let count = 1 + self.invocation.arguments.len();
        let mut parameters = Vec::from_iter(argc.map(|argc| format!("int {argc} = {count};")));
        if let Some(argv) = argv {
            let (words, named_decks) = self.command_line()?;
            let literals = Vec::from_iter(words.iter().map(|word| quoted(word.as_bytes())));
            parameters.push(format!("char **{argv} = vali::command_line({{{}}});", literals.join(", ")));
            decks.extend(named_decks);
        }
        let mut lines = Vec::new();
        for (name, contents) in decks {
            let constant = deck_constant(&name, self.run);
            lines.push(format!("vali::write_file({}, {constant});", quoted(name.as_bytes())));
            needs.decks.insert(constant, contents);
        }
        Some([lines, parameters].concat())
    }

    /// The decks in the working folder that the string literals of `code` name.
    fn decks_named_in(&self, code: &[String]) -> Decks {
        let opens_output =
            |line: &&String| ["\"w", "\"a\"", "ofstream"].iter().any(|mark| line.contains(mark));
        let literals = code
            .iter()
            .filter(|line| !opens_output(line))
            .flat_map(|line| line.split('"').skip(1).step_by(2));
        let names = BTreeSet::from_iter(literals.filter(|literal| !literal.contains('/')));
        names.into_iter().filter_map(|name| Some((name.to_owned(), self.contents(name)?))).collect()
    }
}

/// The name of the constant that holds the deck `name` in the run with this position.
fn deck_constant(name: &str, run: usize) -> String {
    let suffix = if run > 0 { format!("_{}", run + 1) } else { String::new() };
    format!("deck_{}{suffix}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deck_comes_with_its_base_name_and_with_the_changes_of_the_run() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("grid.dat"), "9\n").unwrap();
        let invocation = Invocation {
            arguments: ["--deck=tests/a b.in", "-n", "4"].map(String::from).into(),
            files: [("tests/a b.in".into(), b"cells 4\r\nname \"x\"".into())].into(),
            ..Invocation::default()
        };
        let input = Input { invocation: &invocation, run: 0, program: "app", folder: folder.path() };
        let (words, decks) = input.command_line().unwrap();
        assert_eq!(words, ["app", "--deck=a b.in", "-n", "4"]);
        assert_eq!(decks, [("a b.in".into(), b"cells 4\r\nname \"x\"".into())].into());
        assert_eq!([0, 2].map(|run| deck_constant("a b.in", run)), ["deck_a_b_in", "deck_a_b_in_3"]);
        let named = input.decks_named_in(&[r#"fopen("grid.dat", "r"); fopen("/etc/hostname", "r");"#.into()]);
        assert_eq!(named, [("grid.dat".into(), b"9\n".into())].into());
        assert!(input.decks_named_in(&[r#"fopen("grid.dat", "w");"#.into()]).is_empty());

        std::fs::write(folder.path().join("-n"), [0; MAX_DECK_BYTES + 1]).unwrap();
        assert_eq!(input.command_line(), None);
    }
}
