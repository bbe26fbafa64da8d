//! Turns a recorded link command into that of a variant. Other files take the place of some inputs, in the same
//! order, and nothing is written to the build folder.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::link_inputs::linker_words;
use crate::build_record::{LinkArgument, LinkRecord};

/// The linker's options that name a file to write. Of each, the last one counts.
const SIDE_OUTPUTS: [&str; 3] = ["-Map", "--dependency-file", "--out-implib"];

/// The file that takes the place of an input, by the index of the argument that names the input and its path.
pub type Substitutes = BTreeMap<(usize, PathBuf), PathBuf>;

/// The user's arguments for the variant's link. The original program is in `origin`, and whatever the linker
/// writes besides the variant goes to `scratch`.
pub fn words(link: &LinkRecord, substitutes: &Substitutes, origin: &Path, scratch: &Path) -> Vec<OsString> {
    let mut words = Vec::<OsString>::new();
    let mut side_outputs = Vec::<&str>::new();
    for (index, argument) in link.arguments.iter().enumerate() {
        let substitute = |path: &OsStr| substitutes.get(&(index, link.compiler.folder().join(path)));
        match argument {
            LinkArgument::Source { path, language } => match (substitute(path), language) {
                // An `-x` that is in force would make the compiler read the object as source.
                (Some(object), Some(language)) => {
                    words.extend(["-x".into(), "none".into(), object.into(), "-x".into(), language.clone()]);
                }
                (Some(object), None) => words.push(object.into()),
                (None, _) => words.push(path.clone()),
            },
            LinkArgument::Binary(path) | LinkArgument::OtherSource(path) => {
                words.push(substitute(path).map_or_else(|| path.clone(), OsString::from));
            }
            LinkArgument::Option(option) if linker_words(option).is_empty() => {
                // The only such option that names an input is `-l`.
                match substitutes.iter().find(|((argument, _), _)| *argument == index) {
                    Some((_, archive)) => words.extend(["-Xlinker".into(), archive.into()]),
                    None => words.extend(option.iter().cloned()),
                }
            }
            LinkArgument::Option(option) => {
                for word in linker_words(option) {
                    side_outputs.extend(SIDE_OUTPUTS.iter().filter(|name| is_option(word, name)));
                    let word = substitute(word).map_or_else(|| with_origin(word, origin), OsString::from);
                    words.extend(["-Xlinker".into(), word]);
                }
            }
        }
    }
    for name in side_outputs {
        let file = scratch.join(name.trim_start_matches('-'));
        words.extend(["-Xlinker".into(), [name.as_ref(), file.as_os_str()].join("=".as_ref())]);
    }
    words
}

/// Whether `word` is the linker's option `name`, which may have one dash or two, and a value after a `=`.
fn is_option(word: &OsStr, name: &str) -> bool {
    let word = word.to_string_lossy();
    word.starts_with('-')
        && word.trim_start_matches('-').split('=').next() == Some(name.trim_start_matches('-'))
}

/// Puts the original program's folder in the place of `$ORIGIN`, by which a run path means that folder.
fn with_origin(word: &OsStr, origin: &Path) -> OsString {
    match (word.to_str(), origin.to_str()) {
        (Some(word), Some(origin)) => word.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", origin).into(),
        _ => word.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::build_record::CompilerSetting;

    fn option(text: &str) -> LinkArgument {
        LinkArgument::Option(text.split(' ').map(OsString::from).collect())
    }

    fn variant_command(arguments: Vec<LinkArgument>, substitutes: &[(usize, &str, &str)]) -> OsString {
        let compiler = CompilerSetting { folder: "/build".into(), ..Default::default() };
        let link = LinkRecord { compiler, runtime: Vec::new(), arguments };
        let substitutes =
            substitutes.iter().map(|(index, old, new)| ((*index, old.into()), new.into())).collect();
        words(&link, &substitutes, "/build/bin".as_ref(), "/scratch".as_ref()).join(" ".as_ref())
    }

    #[test]
    fn substitutes_keep_the_place_of_their_inputs() {
        let arguments = vec![
            LinkArgument::Source { path: "a.txt".into(), language: Some("c".into()) },
            LinkArgument::Binary("b.o".into()),
            option("-Wl,--whole-archive,libc.a"),
            option("-l d"),
            option("-lm"),
        ];
        let substitutes =
            [(0, "/build/a.txt", "A.o"), (2, "/build/libc.a", "C.a"), (3, "/lib/libd.a", "D.a")];
        assert_eq!(
            variant_command(arguments, &substitutes),
            "-x none A.o -x c b.o -Xlinker --whole-archive -Xlinker C.a -Xlinker D.a -lm"
        );
    }

    #[test]
    fn side_outputs_go_to_the_scratch_folder_and_run_paths_stay_with_the_original() {
        let arguments = vec![option("-Wl,--Map,p.map"), option("-Xlinker -rpath=$ORIGIN/../lib")];
        assert_eq!(
            variant_command(arguments, &[]),
            "-Xlinker --Map -Xlinker p.map -Xlinker -rpath=/build/bin/../lib -Xlinker -Map=/scratch/Map"
        );
    }
}
