//! Who can call a file's functions, where the calls themselves don't say it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use vali_model::Function;

use crate::front::{Declarations, Definition, Source, pragma};
use crate::lower::Lowered;

/// A template may override a virtual function without saying so, which leaves only the name to go by.
fn virtual_names(declarations: &Declarations) -> HashSet<&str> {
    declarations
        .signatures
        .iter()
        .filter(|signature| signature.is_virtual)
        .map(|signature| &*signature.name)
        .collect()
}

/// The names of C++ functions that stand elsewhere than in a direct call, if only by chance.
pub fn mentioned(source: &Source, declarations: &Declarations, lowered: &[&Lowered]) -> BTreeSet<String> {
    let names = HashSet::<&[u8]>::from_iter(
        declarations.signatures.iter().map(|signature| signature.name.as_bytes()),
    );
    let declared = declarations.signatures.iter().map(|signature| signature.offset);
    let explained = HashSet::<usize>::from_iter(
        declared.chain(lowered.iter().flat_map(|lowered| &lowered.called).copied()),
    );
    let mentions = source.tokens.iter().filter(|token| !explained.contains(&token.start));
    let mentioned = mentions.map(|token| source.text(token.clone())).filter(|word| names.contains(word));
    let in_libraries =
        names.iter().copied().filter(|name| source.foreign_words.contains(*name) && *name != b"main");

    mentioned.chain(in_libraries).map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}

/// The C++ functions that are entered with no call that names them, by name or key.
pub fn called_unseen(declarations: &Declarations) -> BTreeSet<String> {
    let implicit = declarations.functions.iter().filter(|definition| definition.implicit);
    let virtuals = virtual_names(declarations).into_iter().map(String::from);
    virtuals.chain(implicit.map(|definition| definition.key.clone())).collect()
}

/// See [`vali_model::Unit::candidates`].
pub fn candidates(declarations: &Declarations, functions: &[Function]) -> BTreeMap<String, Vec<String>> {
    let (mut by_name, virtuals) = (HashMap::<&str, Vec<_>>::new(), virtual_names(declarations));
    for signature in declarations.signatures.iter().filter(|signature| !virtuals.contains(&*signature.name)) {
        by_name.entry(&signature.name).or_default().push(signature);
    }
    let fitting = |(callee, name): (&String, &str)| {
        let count = &callee[name.len() + 1..];
        let signatures = by_name.get(name).into_iter().flatten();
        let keys = signatures
            .filter(|signature| count.parse().map_or(true, |count| signature.arguments.contains(&count)));
        (callee.clone(), Vec::from_iter(BTreeSet::from_iter(keys.map(|signature| signature.key.clone()))))
    };
    let callees = BTreeSet::from_iter(
        functions
            .iter()
            .flat_map(|function| function.calls.iter())
            .filter_map(|call| Some((&call.callee, call.open_name()?))),
    );
    callees.into_iter().map(fitting).collect()
}

/// Tells the functions that `declare target` has compiled for devices too, where no probe could work.
pub fn for_devices(source: &Source) -> impl Fn(&Definition) -> bool + use<> {
    let (mut names, mut spans, mut open) = (HashSet::new(), Vec::new(), Vec::new());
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
        let listed = Vec::from_iter(listed.flat_map(pragma::names).map(String::from));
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
