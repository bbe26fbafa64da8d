//! Masks text that no rerun here changes, but that another machine, user or build would: paths, the values of
//! environment variables, and the date, compiler and flags of the build.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use object::{Object, ObjectSection, SectionKind};
use regex_lite::{Captures, Regex};

use super::environment::InheritedVariables;
use super::pattern::line_matches;
use super::tokens::ANY_TEXT;
use super::tolerance::Tolerance;

fn regex(text: &str) -> Regex {
    Regex::new(text).expect("the expressions of this file are valid")
}

/// An absolute path is the second group, after the character that precedes it.
static PATH: LazyLock<Regex> = LazyLock::new(|| regex(r#"(^|[\s'"=:,(\[])((?:/[\w.+@~-]+)+)"#));
/// A date or a time of day, as `__DATE__`, `__TIME__` and the command `date` spell them.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d\d? ",
        r"(?:(?:\d\d:\d\d:\d\d|\[\.\.\]) (?:[A-Z]+ )*)?\d{4}\b|\b\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\dZ?)?\b|\b\d\d:\d\d:\d\d\b"
    ))
});
/// A list of options is the second group.
static OPTIONS: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(^|[\s'"=:])(-[A-Za-z][^\s'"]*(?: +-[^\s'"]+)*)"#));
/// An option that only a compiler or a linker is likely to have.
static COMPILER_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?:^| )-(?:O[0-9sg]|Ofast|std=\S+|march=\S+|fopenmp|Wall|lm|[DIL]\S{2,})(?: |$)")
});
static VERSION: LazyLock<Regex> = LazyLock::new(|| regex(r"\b\d+\.\d+\.\d+\b"));
/// A decimal that a timer shows for a short interval.
static SHORT_TIME: LazyLock<Regex> = LazyLock::new(|| regex(r"\b0\.0+\d?\b"));

/// A program that calls one of these may get its host's true name even in a disguised run.
const HOST_LOOKUPS: [&str; 5] = ["getaddrinfo", "gethostbyname", "MPI_Comm_spawn", "popen", "system"];

/// What is known to belong to this machine or this build.
#[derive(Default)]
pub struct MachineText {
    /// Texts that are masked wherever they stand as whole words.
    pub words: Vec<String>,
    pub variables: InheritedVariables,
    /// No run with other clocks came to its end, so dates and short times are masked by their looks.
    pub guesses_clocks: bool,
    /// Whether the program calls one of [`HOST_LOOKUPS`], or reads the kernel's files.
    sees_true_host: bool,
    /// The program's constant data, which holds its string literals.
    constants: Vec<u8>,
    /// The versions of the compilers that built the program, such as `12.2.0`.
    compiler_versions: Vec<String>,
}

/// `text` with a mask in the place of each of the `words`, where that is not a part of a longer word.
pub fn mask_words<'a>(mut text: String, words: impl IntoIterator<Item = &'a String>) -> String {
    // A host that is named `1` must not mask the program's numbers.
    for word in words.into_iter().filter(|word| word.contains(char::is_alphabetic)) {
        let mut masked = String::new();
        let mut copied = 0;
        for (start, _) in text.match_indices(word.as_str()) {
            let end = start + word.len();
            if !text[..start].ends_with(char::is_alphanumeric)
                && !text[end..].starts_with(char::is_alphanumeric)
            {
                masked.extend([&text[copied..start], ANY_TEXT]);
                copied = end;
            }
        }
        if copied > 0 {
            text = masked + &text[copied..];
        }
    }
    text
}

impl MachineText {
    /// Reads what the build has left in `program`. A script has nothing of the kind.
    pub fn of_program(program: &Path) -> MachineText {
        let read = || {
            let bytes = std::fs::read(program)?;
            let file = object::File::parse(&*bytes)?;
            let mut known = MachineText::default();
            for section in file.sections() {
                let name = section.name()?;
                if name == ".comment" {
                    let comment = String::from_utf8_lossy(section.data()?);
                    known
                        .compiler_versions
                        .extend(VERSION.find_iter(&comment).map(|found| found.as_str().into()));
                } else if name.starts_with(".rodata") || section.kind() == SectionKind::Data {
                    known.constants.extend(section.data()?);
                }
            }
            let is_lookup =
                |name: &[u8]| HOST_LOOKUPS.iter().any(|lookup| name.starts_with(lookup.as_bytes()));
            known.sees_true_host = file.imports()?.iter().any(|import| is_lookup(import.name()))
                || known.has_constant("/proc/sys/kernel");
            anyhow::Ok(known)
        };
        read().unwrap_or_else(|error| {
            tracing::debug!("the build's date and compiler are not masked: {}: {error}", program.display());
            MachineText::default()
        })
    }

    fn has_constant(&self, text: &str) -> bool {
        memchr::memmem::find(&self.constants, text.as_bytes()).is_some()
    }

    /// Adds the kernel's release, and the names of the `hosts` where a disguise may leave them unchanged.
    pub fn add_hosts(&mut self, hosts: &[String]) {
        let mut has_build_host = false;
        for file in ["osrelease", "version"] {
            match std::fs::read_to_string(Path::new("/proc/sys/kernel").join(file)) {
                Ok(text) => {
                    // A build script that puts the kernel into a banner puts the host there too.
                    has_build_host |= self.has_constant(text.trim());
                    self.words.push(text.trim().into());
                }
                Err(error) => tracing::debug!("the kernel's {file} is not masked: {error}"),
            }
        }
        let may_print_host = self.sees_true_host || self.guesses_clocks;
        let is_literal = |name: &str| {
            self.constants
                .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'-')
                .any(|word| word == name.as_bytes())
        };
        let short_names = hosts.iter().filter_map(|host| Some(host.split_once('.')?.0));
        let names = hosts.iter().map(String::as_str).chain(short_names);
        let names = names.filter(|name| has_build_host || (may_print_host && !is_literal(name)));
        self.words.extend(names.map(String::from));
    }

    pub fn mask(&self, pattern: &str) -> String {
        let mut masked = String::new();
        for line in self.variables.mask_listings(pattern).lines() {
            let is_only_numbers = line.bytes().all(|byte| b"0123456789+-.eE, \t".contains(&byte));
            // A mask that cuts a token in two would match nothing.
            let fits = |new: &String| line_matches(new, line, Tolerance::default());
            let new = (!is_only_numbers).then(|| self.mask_line(line)).filter(fits);
            masked.extend([new.as_deref().unwrap_or(line), "\n"]);
        }
        masked
    }

    fn mask_line(&self, line: &str) -> String {
        // What surrounds a compiler's version differs between compilers too, so only a label before it stays.
        let is_compiler = |version: &str| self.compiler_versions.iter().any(|known| known == version);
        if let Some(version) = VERSION.find_iter(line).find(|version| is_compiler(version.as_str())) {
            let label = line[..version.start()].split_inclusive([':', '=']).next();
            let label = label.filter(|label| label.ends_with([':', '=']) && !DATE.is_match(line));
            return label.map_or(ANY_TEXT.into(), |label| format!("{label} {ANY_TEXT}"));
        }
        let line = mask_words(self.variables.mask_values(line), &self.words);
        let line = mask_where(&line, &OPTIONS, |options| {
            COMPILER_OPTION.is_match(options) && self.has_constant(options)
        });
        let line = mask_where(&line, &PATH, |path| {
            let path = Path::new(path);
            path.exists() || path.parent().is_some_and(|folder| folder.parent().is_some() && folder.exists())
        });
        // A simulated date is computed, and so is no literal of the program.
        let shows_now = self.guesses_clocks || DATE.find_iter(&line).any(|date| is_today(date.as_str()));
        let line = mask_where(&line, &DATE, |date| shows_now || self.has_constant(date));
        if self.guesses_clocks { mask_where(&line, &SHORT_TIME, |_| true) } else { line }
    }
}

/// Whether a date has today's year and day of the month, in some time zone. A library that is not measured
/// prints the true date even in a disguised run.
fn is_today(date: &str) -> bool {
    const HALF_A_DAY: Duration = Duration::from_secs(12 * 3600);
    let numbers_of =
        |text: &str| Vec::from_iter(text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>));
    let numbers = numbers_of(date);
    let now = SystemTime::now();
    [now - HALF_A_DAY, now + HALF_A_DAY].into_iter().any(|time| {
        // Such a date is like `Sun, 06 Nov 1994 08:49:37 GMT`.
        numbers_of(&httpdate::fmt_http_date(time)).iter().take(2).all(|number| numbers.contains(number))
    })
}

/// Masks each match of `regex` for which `is_masked` holds. If `regex` has two groups, only the second is masked.
fn mask_where(line: &str, regex: &Regex, is_masked: impl Fn(&str) -> bool) -> String {
    let replacement = |found: &Captures| {
        let before = found.get(1).map_or("", |group| group.as_str());
        let text = &found[0][before.len()..];
        format!("{before}{}", if is_masked(text) { ANY_TEXT } else { text })
    };
    regex.replace_all(line, replacement).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_is_masked_and_results_that_look_like_it_are_not() {
        let known = MachineText {
            constants: "Dec 30 2026\x0008:36:27\0'-std=c99 -g -O2 '\0usage: -n -v".into(),
            compiler_versions: vec!["12.2.0".into()],
            ..MachineText::default()
        };
        let masked = known.mask(
            "built Dec 30 2026 at 08:36:27\ncc: 'gcc (Debian 12.2.0-14) 12.2.0'\nflags '-std=c99 -g -O2 '\n\
             model time 06:00:00, version 1.2.0, usage: -n -v\n",
        );
        assert_eq!(
            masked,
            "built [..] at [..]\ncc: [..]\nflags '[..] '\nmodel time 06:00:00, version 1.2.0, usage: -n -v\n"
        );
    }

    #[test]
    fn paths_of_this_machine_and_known_words_are_masked() {
        let known = MachineText { words: vec!["ann".into(), "1".into()], ..MachineText::default() };
        let masked = known.mask("ann ran /bin/sh, hanna 1 MB /s in /no/such/group\n");
        assert_eq!(masked, "[..] ran [..], hanna 1 MB /s in /no/such/group\n");
    }
}
