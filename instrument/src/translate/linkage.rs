//! Finds the ways in which a file's functions may be called, and its globals changed, where the model's calls
//! and effects don't show it. Most of it goes by tokens, and errs towards too many names: a name that is
//! listed only makes vali assume less, while a missing one could make it drop an element that can happen.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use vali_front::lexer::is_word_byte;
use vali_front::tree::{Kind, Tree};
use vali_front::{Declarations, Definition, Source, pragma};
use vali_model::{Function, mpi};

use crate::ir::Lowered;

/// The prefixes of the names with which libc, libltdl, GLib, PETSc, Boost and Qt load code or find a symbol,
/// and of those to which the linker's `--wrap` leads calls.
const LOADERS: [&str; 14] = [
    "__wrap_",
    "dlopen",
    "dlmopen",
    "dlsym",
    "dlvsym",
    "lt_dlopen",
    "lt_dlsym",
    "g_module_open",
    "g_module_symbol",
    "PetscDL",
    "shared_library",
    "import_symbol",
    "QLibrary",
    "QPluginLoader",
];

/// See [`vali_model::Unit::loads_code`].
pub fn loads_code(source: &Source) -> bool {
    let is_loader = |word: &[u8]| LOADERS.iter().any(|loader| word.starts_with(loader.as_bytes()));
    source.tokens.iter().map(|token| source.text(token.clone())).any(is_loader)
}

/// The names in declarations whose attributes have a function called, or give something a second name.
pub fn attributed(source: &Source) -> BTreeSet<String> {
    let attributes = ["constructor", "destructor", "cleanup", "alias", "weakref", "ifunc"];
    let bare =
        |index: usize, mark: char| String::from_utf8_lossy(source.token(index)).trim_matches(mark).to_owned();
    let is_in_declaration = |index: &usize| !matches!(source.token(*index), b";" | b"{" | b"}");
    let mut names = BTreeSet::new();
    // The tokens before this one have been dealt with.
    let mut done = 0;
    for index in 0..source.tokens.len() {
        let open = match source.token(index) {
            _ if index < done => continue,
            b"__attribute__" | b"__attribute" => index + 1,
            b"[" if source.token(index + 1) == b"[" => index,
            _ => continue,
        };
        done = source.closing(open);
        if (open..done).any(|at| attributes.contains(&&*bare(at, '_'))) {
            let first = (0..index).rev().take_while(is_in_declaration).last().unwrap_or(index);
            done =
                (done..source.tokens.len()).find(|at| !is_in_declaration(at)).unwrap_or(source.tokens.len());
            let is_name = |word: &String| word.bytes().next().is_some_and(is_word_byte);
            names.extend((first..done).map(|at| bare(at, '"')).filter(is_name));
        }
    }
    names
}

/// The words in the text of inline assembly, which may change a global or call a function by its symbol.
pub fn in_assembly(source: &Source) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let is_keyword = |index: &usize| matches!(source.token(*index), b"asm" | b"__asm" | b"__asm__");
    for keyword in (0..source.tokens.len()).filter(is_keyword) {
        let after = (keyword..source.tokens.len()).map(|index| source.token(index));
        for string in
            after.take_while(|token| !matches!(*token, b":" | b";")).filter(|token| token[0] == b'"')
        {
            let text = String::from_utf8_lossy(string).replace("\\n", " ").replace("\\t", " ");
            let words = text.split(|letter: char| letter != '_' && !letter.is_alphanumeric());
            names.extend(words.filter(|word| !word.is_empty()).map(String::from));
        }
    }
    names
}

/// The names in template arguments. A template may change a global that it gets by pointer or reference.
pub fn in_template_arguments(source: &Source, declarations: &Declarations) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    if source.dialect.cxx == 0 {
        return names;
    }
    // A name after `<` that the trees show is an operand of a comparison or a shift.
    let mut operand_ends = HashSet::new();
    for definition in &declarations.functions {
        for tree in definition.body.iter().chain(&definition.initializers).flat_map(Tree::all) {
            match &tree.kind {
                Kind::Variable(_) | Kind::Member { .. } => operand_ends.insert(tree.span.end),
                Kind::Function(callee) | Kind::Method(callee) => operand_ends.insert(callee.token.end),
                _ => continue,
            };
        }
    }
    let mut depth = 0usize;
    for (index, token) in source.tokens.iter().enumerate() {
        match source.token(index) {
            b"<" => depth += 1,
            b">" if source.token(index.saturating_sub(1)) != b"-" => depth = depth.saturating_sub(1),
            b";" | b"{" | b"}" => depth = 0,
            _ if depth > 0 && !operand_ends.contains(&token.end) => names.extend(source.names(token)),
            _ => {}
        }
    }
    names
}

/// The MPI functions that may run with no call in the model: by pointer, under their `PMPI_` names,
/// in code without probes, or behind C++ bindings.
pub fn unseen_mpi(source: &Source, lowered: &[&Lowered]) -> BTreeSet<String> {
    let called: HashSet<usize> =
        lowered.iter().flat_map(|lowered| &lowered.callee_offsets).copied().collect();
    let mut names = BTreeSet::new();
    for (index, token) in source.tokens.iter().enumerate().filter(|(_, token)| !called.contains(&token.start))
    {
        let word = source.text(token.clone());
        let is_scope = || (1..=2).all(|next| source.token(index + next) == b":");
        let is_boost = || word == b"mpi" && source.token(index.saturating_sub(3)) == b"boost";
        if (word == b"MPI" && is_scope()) || is_boost() {
            // The bindings may do anything, so one function of each kind stands for them.
            names.extend(["MPI_Sendrecv", "MPI_Barrier", "MPI_Comm_split"].map(String::from));
        }
        if let Ok(name) = std::str::from_utf8(word.strip_prefix(b"P").unwrap_or(word))
            && mpi::is_mpi_name(name)
            && mpi::function(name).is_some()
        {
            names.insert(name.to_owned());
        }
    }
    names
}

/// The names of the virtual functions. A template may override one without saying so, which leaves only the
/// name to go by.
fn virtual_names(declarations: &Declarations) -> HashSet<&str> {
    declarations
        .signatures
        .iter()
        .filter(|signature| signature.is_virtual)
        .map(|signature| &*signature.name)
        .collect()
}

/// The names of C++ functions that occur other than in their declaration or a direct call, if only by chance.
/// That includes those in system headers, whose templates may call the user's functions by name.
pub fn mentioned(source: &Source, declarations: &Declarations, lowered: &[&Lowered]) -> BTreeSet<String> {
    let names: HashSet<&[u8]> =
        declarations.signatures.iter().map(|signature| signature.name.as_bytes()).collect();
    let declared = declarations.signatures.iter().map(|signature| signature.offset);
    let explained: HashSet<usize> =
        declared.chain(lowered.iter().flat_map(|lowered| &lowered.callee_offsets).copied()).collect();
    let mentions = source.tokens.iter().filter(|token| !explained.contains(&token.start));
    let mentioned = mentions.map(|token| source.text(token.clone())).filter(|word| names.contains(word));
    let in_libraries =
        names.iter().copied().filter(|name| source.foreign_words.contains(*name) && *name != b"main");

    mentioned.chain(in_libraries).map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}

/// The names or keys of the C++ functions that are entered with no call that names them, such as constructors
/// and virtual functions.
pub fn called_unseen(declarations: &Declarations) -> BTreeSet<String> {
    let implicit = declarations.functions.iter().filter(|definition| definition.implicit);
    let virtuals = virtual_names(declarations).into_iter().map(String::from);
    virtuals.chain(implicit.map(|definition| definition.key.clone())).collect()
}

/// See [`vali_model::Unit::candidates`].
pub fn candidates(declarations: &Declarations, functions: &[Function]) -> BTreeMap<String, Vec<String>> {
    let virtuals = virtual_names(declarations);
    let mut by_name = HashMap::<&str, Vec<_>>::new();
    for signature in declarations.signatures.iter().filter(|signature| !virtuals.contains(&*signature.name)) {
        by_name.entry(&signature.name).or_default().push(signature);
    }
    let fitting = |(callee, name): (&String, &str)| {
        // The callee is `NAME/ARGUMENTS`. With a pack there is no count, and any signature fits.
        let count = &callee[name.len() + 1..];
        let signatures = by_name.get(name).into_iter().flatten();
        let keys = signatures
            .filter(|signature| count.parse().map_or(true, |count| signature.arguments.contains(&count)));
        (callee.clone(), Vec::from_iter(BTreeSet::from_iter(keys.map(|signature| signature.key.clone()))))
    };
    let callees: BTreeSet<_> = functions
        .iter()
        .flat_map(|function| function.calls.iter())
        .filter_map(|call| Some((&call.callee, call.open_name()?)))
        .collect();
    callees.into_iter().map(fitting).collect()
}

/// Gives a test for the functions that `declare target` has compiled for devices too, where no probe could
/// work.
pub fn for_devices(source: &Source) -> impl Fn(&Definition) -> bool + use<> {
    // A directive either lists names, or opens a span that `end declare target` closes.
    let mut names = HashSet::new();
    let mut spans = Vec::new();
    let mut open = Vec::new();
    for pragma in source.pragmas_in(0..usize::MAX).iter().filter(|_| source.dialect.openmp) {
        let Some(directive) =
            pragma.directive().filter(|directive| directive.name.ends_with("declare target"))
        else {
            continue;
        };
        let listed = directive
            .argument
            .as_deref()
            .into_iter()
            .chain(directive.arguments("to"))
            .chain(directive.arguments("enter"));
        let listed: Vec<_> = listed.flat_map(pragma::names).map(String::from).collect();
        if directive.is("end") {
            spans.extend(open.pop().map(|start| start..pragma.span.end));
        } else if listed.is_empty() && !directive.has("link") {
            open.push(pragma.span.start);
        }
        names.extend(listed);
    }
    move |definition| {
        names.contains(&definition.name) || spans.iter().any(|span| span.contains(&definition.offset))
    }
}
