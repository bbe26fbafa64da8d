//! Settings, and the edits that change them.

/// The part of an invocation that holds a setting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Arguments,
    Environment,
    Stdin,
    /// An input file, by the path under which the program opens it.
    File(String),
}

impl Source {
    /// Whether it is a *deck*: a text of settings, which the program reads from a file or from standard input.
    pub fn is_deck(&self) -> bool {
        matches!(self, Source::Stdin | Source::File(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub source: Source,
    /// As it is spelled, such as `-x` or `meshtype`. An argument whose value is attached ends in `=`, as
    /// `--steps=` and `-O api=` do. A setting that has only a position is `#0`, `#1` and so on.
    pub name: String,
}

impl Key {
    pub fn new(source: &Source, name: impl Into<String>) -> Key {
        Key { source: source.clone(), name: name.into() }
    }

    pub fn positional(source: &Source, position: usize) -> Key {
        Key::new(source, format!("#{position}"))
    }

    pub fn is_positional(&self) -> bool {
        self.name.starts_with('#')
    }

    /// The name as a program is likely to spell it in a table: `steps` for `--steps=`, and `api` for `-O api=`.
    pub fn bare_name(&self) -> &str {
        self.name.rsplit(' ').next().unwrap_or_default().trim_start_matches('-').trim_end_matches('=')
    }

    /// A key of the same form with another bare name: `-O verbose=` for `-O api=`.
    pub fn renamed(&self, bare_name: &str) -> Key {
        let start = self.name.trim_end_matches('=').len() - self.bare_name().len();
        let end = start + self.bare_name().len();
        Key::new(&self.source, [&self.name[..start], bare_name, &self.name[end..]].concat())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: Key,
    /// How many settings with the same key come before it.
    pub occurrence: usize,
    pub values: Vec<String>,
    /// The comment that follows the values on their line, which often lists the choices.
    pub comment: String,
}

/// One value of a setting: its key, and its position among the values.
pub type Field = (Key, usize);

impl Setting {
    /// The edit that gives this setting other values.
    pub fn with_values(&self, values: Vec<String>) -> Edit {
        Edit::Set { key: self.key.clone(), occurrence: self.occurrence, values, before: None }
    }

    /// The edit that changes one of its values.
    pub fn with_value(&self, position: usize, value: String) -> Edit {
        let mut values = self.values.clone();
        values[position] = value;
        self.with_values(values)
    }

    pub fn removed(&self) -> Edit {
        Edit::Remove { key: self.key.clone(), occurrence: self.occurrence }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Changes a setting's values, or adds the setting. A new one goes `before` the setting at that position,
    /// modulo their count. With `None` it goes where new settings usually do.
    Set {
        key: Key,
        occurrence: usize,
        values: Vec<String>,
        before: Option<usize>,
    },
    Remove {
        key: Key,
        occurrence: usize,
    },
    /// Gives a setting once more, right after itself.
    Repeat {
        key: Key,
        occurrence: usize,
    },
    /// Adds lines to a deck, as a menu or a list of commands needs.
    InsertLines {
        source: Source,
        before: usize,
        lines: Vec<String>,
    },
    /// Replaces a whole deck.
    Replace {
        source: Source,
        text: Vec<u8>,
    },
    Ranks(u32),
    Threads(u32),
}

impl Edit {
    /// Sets the first setting with this key, or adds one.
    pub fn set(key: &Key, values: Vec<String>) -> Edit {
        Edit::Set { key: key.clone(), occurrence: 0, values, before: None }
    }

    pub fn key(&self) -> Option<&Key> {
        match self {
            Edit::Set { key, .. } | Edit::Remove { key, .. } | Edit::Repeat { key, .. } => Some(key),
            _ => None,
        }
    }
}

/// Fills in [`Setting::occurrence`].
pub(super) fn count_occurrences<'a>(settings: impl IntoIterator<Item = &'a mut Setting>) {
    let mut counts = std::collections::HashMap::<Key, usize>::new();
    for setting in settings {
        let count = counts.entry(setting.key.clone()).or_default();
        setting.occurrence = *count;
        *count += 1;
    }
}
