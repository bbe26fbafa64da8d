//! Keeps the user's environment out of cases. Its values differ for the next user, and some of them are secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::pattern::ANY_LINES;
use super::tokens::ANY_TEXT;

/// Adjacent lines that name so many inherited variables are a listing of the environment.
const LEAST_LISTED: usize = 5;
/// A shorter value, such as `1` or `yes`, is as likely to be one of the program's keywords.
const SHORTEST_TELLING_VALUE: usize = 8;

/// A variable's name, which is the first group, with the `=` or `:` after it.
static NAMING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([A-Za-z_][\w%.-]*)["']?\s*[=:]\s*["']?"#).expect("it is valid"));
/// The variables that vali and MPI's launchers add have names of this form, such as `OMPI_MCA_pml`.
static PREFIXED_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[A-Z][A-Z0-9]*_").expect("it is valid"));

/// The variables that the program inherits from the user, by their names.
#[derive(Default)]
pub struct InheritedVariables(BTreeMap<String, String>);

impl InheritedVariables {
    /// Those of this process, except the ones for which `is_replaced` holds.
    pub fn except(is_replaced: impl Fn(&str) -> bool) -> InheritedVariables {
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
        InheritedVariables(variables.filter(|(name, _)| !is_replaced(name)).collect())
    }

    /// Whether `text` is a variable's value or its `NAME=value`, or the start of one of them.
    pub fn has_text(&self, text: &str) -> bool {
        let is_start_of_entry = text.split_once('=').is_some_and(|(name, start)| {
            !start.is_empty() && self.0.get(name).is_some_and(|value| value.starts_with(start))
        });
        is_start_of_entry
            || text.len() >= SHORTEST_TELLING_VALUE && self.0.values().any(|value| value.starts_with(text))
    }

    /// `pattern` with [`ANY_LINES`] in the place of each listing of the environment.
    pub fn mask_listings(&self, pattern: &str) -> String {
        // A shell function is a variable whose value has several lines.
        let later_lines: BTreeSet<&str> = self.0.values().flat_map(|value| value.lines().skip(1)).collect();
        let may_be_listed = |line: &str| {
            is_mask_or_argument(line)
                || later_lines.contains(line)
                || names_in(line).any(|name| self.0.contains_key(name) || PREFIXED_NAME.is_match(name))
        };
        let lines = Vec::from_iter(pattern.lines().map(|line| (line, may_be_listed(line))));
        let mut masked = String::new();
        for adjacent in lines.chunk_by(|(_, above), (_, below)| above == below) {
            let listed = adjacent.iter().filter(|(_, may_be_listed)| *may_be_listed);
            let names = listed.flat_map(|(line, _)| names_in(line));
            let inherited: BTreeSet<&str> = names.filter(|name| self.0.contains_key(*name)).collect();
            if inherited.len() >= LEAST_LISTED {
                masked.extend([ANY_LINES, "\n"]);
            } else {
                masked.extend(adjacent.iter().flat_map(|(line, _)| [*line, "\n"]));
            }
        }
        masked
    }

    /// `line` with a mask in the place of each variable's value that follows its name.
    pub fn mask_values(&self, line: &str) -> String {
        let mut masked = String::new();
        let mut copied = 0;
        for naming in NAMING.captures_iter(line) {
            let start = naming.get(0).map_or(0, |whole| whole.end());
            let value = self.0.get(&naming[1]).and_then(|value| value.lines().next()).unwrap_or_default();
            let is_whole = |after: &str| !after.starts_with(char::is_alphanumeric);
            if start >= copied && !value.is_empty() && line[start..].strip_prefix(value).is_some_and(is_whole)
            {
                masked.extend([&line[copied..start], ANY_TEXT]);
                copied = start + value.len();
            }
        }
        masked + &line[copied..]
    }
}

/// Whether a line has only masks, as `[..]=[..]` does, or one argument such as `--spawned`. vali passes a command
/// in a variable, with one argument on each line.
fn is_mask_or_argument(line: &str) -> bool {
    line.trim_start().starts_with(['[', '-', '_', '/'])
        && !line.trim().contains(|c: char| c.is_whitespace() || c.is_ascii_digit())
}

/// The words of `line` that a `=` or a `:` follows.
fn names_in(line: &str) -> impl Iterator<Item = &str> {
    let has_names = line.contains(['=', ':']);
    NAMING.captures_iter(if has_names { line } else { "" }).filter_map(|naming| Some(naming.get(1)?.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables() -> InheritedVariables {
        let variables = [
            ("HOME", "/home/ann"),
            ("LANG", "C"),
            ("USER", "ann"),
            ("https_proxy", "http://ann:word@proxy"),
            ("TOKEN", "k3y-0f-4nn-123"),
            ("BASH_FUNC_module%%", "() { eval x\n}"),
        ];
        InheritedVariables(variables.map(|(name, value)| (name.into(), value.into())).into())
    }

    #[test]
    fn a_listing_is_masked_whole_and_the_results_around_it_stay() {
        let listing = "steps = 4\nPMI_RANK=0\nHOME=[..]\nBASH_FUNC_module%%=() { eval x\n}\nLANG=C\n[...]\n\
                       OMPI_MCA_pml=ob1\nTOKEN=k3y-0f-4nn-123\nUSER=ann\n[..]=[..]\nVALI_SPAWN_PREFIX=[..]\n--spawned\nenergy: 1.5\n";
        assert_eq!(variables().mask_listings(listing), "steps = 4\n[...]\nenergy: 1.5\n");
        let yaml = "env:\n  HOME: a\n  LANG: C\n  TOKEN: b\n  USER: ann\n  \"https_proxy\": \"c\"\nsum: 3\n";
        assert_eq!(variables().mask_listings(yaml), "env:\n[...]\nsum: 3\n");
        let results = "USER=ann\nHOME=[..]\nN_STEPS=4\nMAX_ERROR=1e-3\nN_CELLS=9\nT_END=2.0\n";
        assert_eq!(variables().mask_listings(results), results);
    }

    #[test]
    fn a_value_is_masked_only_after_its_name() {
        let masked = variables().mask_values("TOKEN: 'k3y-0f-4nn-123' for ann, USER=ann, LANG=CPP");
        assert_eq!(masked, "TOKEN: '[..]' for ann, USER=[..], LANG=CPP");
    }

    #[test]
    fn entries_and_long_values_are_recognised_by_their_start() {
        for text in ["USER=ann", "TOKEN=k3y", "k3y-0f-4nn", "/home/ann"] {
            assert!(variables().has_text(text), "{text}");
        }
        for text in ["USER=", "USER=bob", "ann", "C", "hexagonal"] {
            assert!(!variables().has_text(text), "{text}");
        }
    }
}
