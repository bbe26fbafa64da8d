//! Turns the settings of `vali.toml` into options of the command line, before clap parses that.
//!
//! Each key is an option's name, and that option's parser checks its value. So a new option needs no code
//! here.
//!
//! ```text
//! [report]
//! ranks = 3                     vali report -k 1   becomes   vali report -n=3 --fail-under=lines=80 -k 1
//! fail-under = { lines = 80 }
//! ```

use std::any::TypeId;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use vali_exec::{ConfigFile, spelling_hint};

/// The version of the file's format that this vali reads.
const FORMAT: &str = "1";
/// The keys that may stand outside any table. Each then applies to every command that has such an option.
const SHARED_KEYS: [&str; 10] = [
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
/// The top-level keys that are not options. `vali_exec` reads the suppressions and the waivers.
const OTHER_KEYS: [&str; 3] = ["format", "suppress", "waiver"];

/// An option that the file gives one command.
struct Setting<'a> {
    command: &'a str,
    option: &'a Arg,
    /// The option as words of a command line, such as `--timeout=5`.
    words: Vec<OsString>,
}

/// The key that sets an option: its long name or, if it has only a letter, its field's name (`ranks` for
/// `-n`). Positional arguments and global options have none.
fn key_of(option: &Arg) -> Option<&str> {
    let is_setting = !option.is_positional() && !option.is_global_set();
    is_setting.then(|| option.get_long().unwrap_or(option.get_id().as_str()))
}

fn option_with_key<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|option| key_of(option) == Some(key))
}

/// The name of each command that has an option with this key, with that option.
fn commands_with_key<'a>(vali: &'a Command, key: &str) -> impl Iterator<Item = (&'a str, &'a Arg)> {
    vali.get_subcommands()
        .filter_map(move |command| Some((command.get_name(), option_with_key(command, key)?)))
}

/// Adds to the command line `words` the options that the file has for its command. An option that is on the
/// command line already is not added.
pub fn apply(vali: &Command, mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    // `--help` and a mistake in the command line come before any mistake in the file, so they are left to
    // clap.
    let Ok(matches) = vali.clone().ignore_errors(true).try_get_matches_from(&words) else { return Ok(words) };
    let Some((command, given)) = matches.subcommand() else { return Ok(words) };
    if matches!(matches.try_get_one("no_config"), Ok(Some(&true))) {
        return Ok(words);
    }
    let Some(file) = ConfigFile::locate()? else { return Ok(words) };

    let mut added_options = Vec::new();
    let mut added_words = Vec::new();
    for setting in read(vali, &file)?.into_iter().filter(|setting| setting.command == command) {
        let id = setting.option.get_id();
        let is_given = given.value_source(id.as_str()) == Some(ValueSource::CommandLine);
        if !is_given && !added_options.contains(&id) {
            added_options.push(id);
            added_words.extend(setting.words);
        }
    }
    let after_command =
        words.iter().skip(1).position(|word| word == command).map_or(words.len(), |index| index + 2);
    words.splice(after_command..after_command, added_words);
    Ok(words)
}

/// Checks the whole file, and returns the settings of all commands. The settings from a command's table come
/// before the shared ones, since [`apply`] takes the first setting of each option.
fn read<'a>(vali: &'a Command, file: &ConfigFile) -> Result<Vec<Setting<'a>>> {
    let top = DeTable::parse(&file.text).map_err(|error| file.explain(&error))?;
    let mut settings = Vec::new();
    let mut shared_settings = Vec::new();
    for (key, value) in top.get_ref() {
        let offset = key.span().start;
        let key = &**key.get_ref();
        match (vali.find_subcommand(key), value.get_ref()) {
            (Some(command), DeValue::Table(table)) => settings.extend(read_table(command, table, file)?),
            (Some(_), _) => return Err(file.error(offset, format!("`{key}` must be a table, as in [{key}]"))),
            // A number is the file's format. A string is the option `--format`, which belongs in a table.
            (None, DeValue::Integer(version)) if key == "format" => {
                if version.as_str() != FORMAT {
                    return Err(
                        file.error(offset, format!("it has format {version}, and this vali reads {FORMAT}"))
                    );
                }
            }
            _ if key != "format" && OTHER_KEYS.contains(&key) => {}
            _ if SHARED_KEYS.contains(&key) => {
                for (command, option) in commands_with_key(vali, key) {
                    shared_settings.push(Setting {
                        command,
                        option,
                        words: words_of(option, key, value, file)?,
                    });
                }
            }
            _ => return Err(file.error(offset, top_level_mistake(vali, key))),
        }
    }
    settings.extend(shared_settings);
    Ok(settings)
}

/// The message for a key that is not allowed outside a table: the tables that take it, or the likely right
/// key.
fn top_level_mistake(vali: &Command, key: &str) -> String {
    let tables: Vec<String> =
        commands_with_key(vali, key).map(|(command, _)| format!("[{command}]")).collect();
    if !tables.is_empty() {
        return format!("`{key}` belongs under {}", tables.join(" or "));
    }
    let commands = vali.get_subcommands().map(Command::get_name);
    let known: Vec<&str> = SHARED_KEYS.into_iter().chain(OTHER_KEYS).chain(commands).collect();
    format!("unknown key `{key}`; {}", spelling_hint(key, &known))
}

fn read_table<'a>(command: &'a Command, table: &DeTable, file: &ConfigFile) -> Result<Vec<Setting<'a>>> {
    let mut settings = Vec::new();
    for (key, value) in table {
        let offset = key.span().start;
        let key = &**key.get_ref();
        let Some(option) = option_with_key(command, key) else {
            return Err(file.error(offset, unknown_key_in(command, key)));
        };
        settings.push(Setting {
            command: command.get_name(),
            option,
            words: words_of(option, key, value, file)?,
        });
    }
    Ok(settings)
}

/// The message for a key that `command` does not have. For an option's letter, such as `n`, it names that
/// option's key.
fn unknown_key_in(command: &Command, key: &str) -> String {
    let known: Vec<&str> = command.get_arguments().filter_map(key_of).collect();
    let with_letter = command
        .get_arguments()
        .find(|option| option.get_short().is_some_and(|letter| letter.to_string() == key));
    let advice = spelling_hint(with_letter.and_then(key_of).unwrap_or(key), &known);
    format!("unknown key `{key}` in [{}]; {advice}", command.get_name())
}

/// A string or a number, as a command line would spell it.
fn scalar_text(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            Some(i64::from_str_radix(number.as_str(), number.radix()).ok()?.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().into()),
        _ => None,
    }
}

/// The words that give `option` this value. An option that may be repeated takes a list, or a table whose
/// entries become `NAME=VALUE`.
fn words_of(option: &Arg, key: &str, value: &Spanned<DeValue>, file: &ConfigFile) -> Result<Vec<OsString>> {
    let flag = match option.get_long() {
        Some(long) => format!("--{long}"),
        None => format!("-{}", option.get_short().unwrap_or_default()),
    };
    let word = |offset: usize, text: Option<String>| -> Result<OsString> {
        let text = text.ok_or_else(|| file.error(offset, format!("`{key}` must be a string or a number")))?;
        if let Some(reason) = why_rejected(option, &text) {
            return Err(file.error(offset, format!("`{key}` can't be `{text}`: {reason}")));
        }
        let mut word = OsString::from(format!("{flag}="));
        // A relative path starts at the file's folder, wherever the command is given.
        let is_path = option.get_value_parser().type_id() == TypeId::of::<PathBuf>();
        match file.path.parent() {
            Some(folder) if is_path => word.push(folder.join(text)),
            _ => word.push(text),
        }
        Ok(word)
    };
    let offset = value.span().start;
    match (option.get_action(), value.get_ref()) {
        (ArgAction::SetTrue, DeValue::Boolean(true)) => Ok(vec![flag.into()]),
        (ArgAction::SetTrue, DeValue::Boolean(false)) => Ok(Vec::new()),
        (ArgAction::SetTrue, _) => Err(file.error(offset, format!("`{key}` must be true or false"))),
        (ArgAction::Append, DeValue::Array(entries)) => {
            entries.iter().map(|entry| word(entry.span().start, scalar_text(entry.get_ref()))).collect()
        }
        (ArgAction::Append, DeValue::Table(entries)) => entries
            .iter()
            .map(|(name, entry)| {
                let text = scalar_text(entry.get_ref()).map(|text| format!("{}={text}", name.get_ref()));
                word(name.span().start, text)
            })
            .collect(),
        (_, single) => Ok(vec![word(offset, scalar_text(single))?]),
    }
}

/// Why the parser of `option` rejects `text`, if it does. clap runs a parser only as part of a command, so
/// this makes a command that has nothing else.
fn why_rejected(option: &Arg, text: &str) -> Option<String> {
    let argument = Arg::new("value").long("value").value_parser(option.get_value_parser().clone());
    let command = Command::new("vali").no_binary_name(true).arg(argument);
    let error = command.try_get_matches_from([format!("--value={text}")]).err()?;
    let choices = option.get_possible_values();
    let choices: Vec<&str> = choices.iter().map(|choice| choice.get_name()).collect();
    Some(match std::error::Error::source(&error) {
        Some(reason) => reason.to_string(),
        None if choices.is_empty() => error.kind().to_string(),
        None => spelling_hint(text, &choices),
    })
}
