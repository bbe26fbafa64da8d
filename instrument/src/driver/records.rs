//! Makes the [build records](crate::build_record) of the command that `vali-cc` is running.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use vali_front::arguments::{Argument, Arguments, Role};
use vali_front::{Compiler, Language, Source, interruption};
use vali_model::Unit;

use super::{other_sources, sanitizer, shim};
use crate::build_record::{CompileRecord, CompilerSetting, LinkArgument, LinkRecord, RECORDED_VARIABLES};

/// The headers below these folders belong to the system. They are many, and a user does not edit them.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/include", "/usr/lib"];

fn setting(compiler: &Compiler) -> CompilerSetting {
    let mut words = compiler.words().to_vec();
    // Links are not followed, since an MPI's wrapper goes by the name under which it is run.
    if let Some(path) = which::which(&words[0]).ok().and_then(|path| std::path::absolute(path).ok()) {
        words[0] = path.into();
    }
    let variable = |name: &&str| Some((name.to_string(), std::env::var_os(name)?));
    CompilerSetting {
        folder: std::env::current_dir().unwrap_or_default().into(),
        words,
        variables: RECORDED_VARIABLES.iter().filter_map(variable).collect(),
    }
}

/// The record of one of the command's sources, whose text after preprocessing is `preprocessed`.
pub fn of_compile(
    compiler: &Compiler,
    arguments: &Arguments,
    (path, language): (&Path, Language),
    preprocessed: &Source,
    is_sanitized: bool,
) -> CompileRecord {
    let mut options = Vec::new();
    if is_sanitized {
        options.extend(sanitizer::compile_arguments().map(OsString::from));
    }
    options.extend(arguments.words(&[Role::General, Role::Preprocessor]).into_iter().cloned());
    // The preprocessor also names what is no file, such as `<built-in>`.
    let is_users = |file: &&String| {
        let file = Path::new(file);
        SYSTEM_FOLDERS.iter().all(|folder| !file.starts_with(folder)) && file.is_file()
    };
    let version = |file: &String| {
        let text =
            fs::read(file).inspect_err(|error| tracing::debug!("{file} gets no hash: {error}")).ok()?;
        Some((file.clone(), Unit::version(&text)))
    };
    CompileRecord {
        compiler: setting(compiler),
        source: path.into(),
        is_cxx: language == Language::Cxx,
        options,
        versions: preprocessed.files().iter().filter(is_users).filter_map(version).collect(),
    }
}

/// Appends the link's record to its output, if the command has linked a program or a library into a regular file.
/// `runtime` has the words that linked in vali's runtime.
pub fn append_to_output(
    compiler: &Compiler,
    arguments: &Arguments,
    mut runtime: Vec<OsString>,
) -> Result<()> {
    let Some(linked) = arguments.outputs().pop().filter(|output| arguments.links() && output.is_file())
    else {
        return Ok(());
    };
    runtime.retain(|word| !shim::is_spare_copy(word));
    let arguments = arguments.0.iter().filter_map(link_argument).collect();
    let trailer = LinkRecord { compiler: setting(compiler), runtime, arguments }.trailer()?;
    Ok(interruption::unless_interrupted(|| File::options().append(true).open(linked)?.write_all(&trailer))?)
}

fn link_argument(argument: &Argument) -> Option<LinkArgument> {
    let path = argument.path().into();
    Some(match argument.role {
        Role::Output | Role::Report => return None,
        Role::Source(_) => LinkArgument::Source { path, language: argument.language.clone() },
        Role::Input if other_sources::reason_not_to_measure(argument).is_some() => {
            LinkArgument::OtherSource(path)
        }
        Role::Input => LinkArgument::Binary(path),
        _ => LinkArgument::Option(argument.words.clone()),
    })
}
