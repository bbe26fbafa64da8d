//! Defaults from `vali.toml`. Each key is an option of a command, and is checked by that option's parser.

use std::any::TypeId;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use vali_exec::{ConfigFile, hint};

const FORMAT: &str = "1";
/// Keys outside a table, which are for each command that has them.
const SHARED: [&str; 10] = [
    "k",
    "max-depth",
    "context",
    "proof-budget",
    "launcher",
    "threads",
    "timeout",
    "jobs",
    "writable",
    "unconfined",
];
/// Keys that are no options.
const OTHERS: [&str; 3] = ["format", "suppress", "waiver"];

/// An option that the file gives a command, as words of the command line.
struct Setting<'a> {
    command: &'a str,
    option: &'a Arg,
    words: Vec<OsString>,
}

/// An option's long name, or for one that has only a letter, what its value is.
fn key_of(option: &Arg) -> Option<&str> {
    let is_setting = !option.is_positional() && !option.is_global_set();
    is_setting.then(|| option.get_long().unwrap_or(option.get_id().as_str()))
}

fn option<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|option| key_of(option) == Some(key))
}

/// `words` with the options that the file has for their command, except those that they have already.
pub fn apply(vali: &Command, mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    // Help, and a mistake in the command, come before any mistake in the file.
    let Ok(given) = vali.clone().ignore_errors(true).try_get_matches_from(&words) else { return Ok(words) };
    let Some((name, own)) =
        given.subcommand().filter(|_| !matches!(given.try_get_one("no_config"), Ok(Some(&true))))
    else {
        return Ok(words);
    };
    let Some(file) = ConfigFile::locate()? else { return Ok(words) };
    let mut settings = read(vali, &file)?;
    let mut seen = Vec::new();
    settings.retain(|Setting { command, option, .. }| {
        let id = option.get_id();
        let is_wanted = *command == name
            && !seen.contains(&id)
            && own.value_source(id.as_str()) != Some(ValueSource::CommandLine);
        seen.extend(is_wanted.then_some(id));
        is_wanted
    });
    let after = words.iter().skip(1).position(|word| word == name).map_or(words.len(), |index| index + 2);
    words.splice(after..after, settings.into_iter().flat_map(|setting| setting.words));
    Ok(words)
}

/// Checks the whole file. A command's own settings come before the shared ones.
fn read<'a>(vali: &'a Command, file: &ConfigFile) -> Result<Vec<Setting<'a>>> {
    let top = DeTable::parse(&file.text).map_err(|error| file.explain(&error))?;
    let (mut own, mut shared) = (Vec::new(), Vec::new());
    for (key, value) in top.get_ref() {
        let (at, key) = (key.span().start, &**key.get_ref());
        let takers =
            || vali.get_subcommands().filter_map(|command| Some((command.get_name(), option(command, key)?)));
        match (vali.find_subcommand(key), value.get_ref()) {
            (Some(command), DeValue::Table(table)) => own.extend(read_table(command, table, file)?),
            (Some(_), _) => return Err(file.error(at, format!("`{key}` must be a table, as in [{key}]"))),
            (None, DeValue::Integer(version)) if key == "format" && version.as_str() != FORMAT => {
                return Err(file.error(at, format!("it has format {version}, and this vali reads {FORMAT}")));
            }
            (None, DeValue::Integer(_)) if key == "format" => {}
            _ if key != "format" && OTHERS.contains(&key) => {}
            _ if SHARED.contains(&key) => {
                for (command, option) in takers() {
                    shared.push(Setting { command, option, words: words(option, key, value, file)? });
                }
            }
            _ => {
                let tables = Vec::from_iter(takers().map(|(command, _)| format!("[{command}]")));
                let commands = vali.get_subcommands().map(Command::get_name);
                let known = Vec::from_iter(SHARED.into_iter().chain(OTHERS).chain(commands));
                return Err(match tables.is_empty() {
                    true => file.error(at, format!("unknown key `{key}`; {}", hint(key, &known))),
                    false => file.error(at, format!("`{key}` belongs under {}", tables.join(" or "))),
                });
            }
        }
    }
    own.extend(shared);
    Ok(own)
}

fn read_table<'a>(command: &'a Command, table: &DeTable, file: &ConfigFile) -> Result<Vec<Setting<'a>>> {
    let mut settings = Vec::new();
    for (key, value) in table {
        let (at, key, name) = (key.span().start, &**key.get_ref(), command.get_name());
        let Some(option) = option(command, key) else {
            let known = Vec::from_iter(command.get_arguments().filter_map(key_of));
            let by_letter =
                command.get_arguments().find(|own| own.get_short().is_some_and(|own| own.to_string() == key));
            let advice = hint(by_letter.and_then(key_of).unwrap_or(key), &known);
            return Err(file.error(at, format!("unknown key `{key}` in [{name}]; {advice}")));
        };
        settings.push(Setting { command: name, option, words: words(option, key, value, file)? });
    }
    Ok(settings)
}

fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            Some(i64::from_str_radix(number.as_str(), number.radix()).ok()?.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().into()),
        _ => None,
    }
}

/// A repeated option takes a list, or a table whose entries become `KEY=VALUE`.
fn words(option: &Arg, key: &str, value: &Spanned<DeValue>, file: &ConfigFile) -> Result<Vec<OsString>> {
    let flag = option
        .get_long()
        .map_or_else(|| format!("-{}", option.get_short().unwrap_or_default()), |long| format!("--{long}"));
    let at = value.span().start;
    let values = match (option.get_action(), value.get_ref()) {
        (ArgAction::SetTrue, DeValue::Boolean(is_set)) => {
            return Ok(Vec::from_iter(is_set.then(|| flag.into())));
        }
        (ArgAction::SetTrue, _) => return Err(file.error(at, format!("`{key}` must be true or false"))),
        (ArgAction::Append, DeValue::Array(all)) => {
            Vec::from_iter(all.iter().map(|own| (own.span().start, scalar(own.get_ref()))))
        }
        (ArgAction::Append, DeValue::Table(all)) => Vec::from_iter(all.iter().map(|(name, own)| {
            (name.span().start, scalar(own.get_ref()).map(|text| format!("{}={text}", name.get_ref())))
        })),
        (_, one) => vec![(at, scalar(one))],
    };
    let parser = option.get_value_parser();
    let check = Command::new("vali")
        .no_binary_name(true)
        .arg(Arg::new("value").long("value").value_parser(parser.clone()));
    let word = |(at, text): (usize, Option<String>)| {
        let text = text.ok_or_else(|| file.error(at, format!("`{key}` must be a string or a number")))?;
        if let Err(error) = check.clone().try_get_matches_from([format!("--value={text}")]) {
            let choices = option.get_possible_values();
            let reason = match std::error::Error::source(&error) {
                Some(reason) => reason.to_string(),
                None if choices.is_empty() => error.kind().to_string(),
                None => hint(&text, &Vec::from_iter(choices.iter().map(|own| own.get_name()))),
            };
            return Err(file.error(at, format!("`{key}` can't be `{text}`: {reason}")));
        }
        let mut word = OsString::from(format!("{flag}="));
        // A path starts at the file's folder, wherever the command is given.
        let is_path = parser.type_id() == TypeId::of::<PathBuf>();
        word.push(
            file.path
                .parent()
                .filter(|_| is_path)
                .map_or_else(|| text.clone().into(), |folder| folder.join(&text)),
        );
        Ok(word)
    };
    values.into_iter().map(word).collect()
}
