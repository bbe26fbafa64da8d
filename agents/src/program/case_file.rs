//! A whole-program test, and its file. `docs/generation.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vali_eval::{FindingKind, Schedule};
use vali_exec::Invocation;
use vali_model::Rank;

const FORMAT: u32 = 1;
const EXTENSION: &str = "toml";
/// The most bytes of standard input that a case file holds. A longer input, or one that is not UTF-8, goes
/// into a file beside the case.
const MAX_INLINE_INPUT: usize = 16 << 10;
/// How many wildcards of one rank a schedule may force.
const MAX_CHOICES: usize = 10_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// Why the case was kept.
    pub purpose: String,
    pub program: PathBuf,
    /// The folder whose files the program may read.
    pub folder: PathBuf,
    pub invocation: Invocation,
    pub schedule: Schedule,
    /// A second schedule, under which the result must be the same.
    pub other_schedule: Option<Schedule>,
    /// The expected exit status. Without one, the case only has to end, and not crash.
    pub exit: Option<u8>,
    /// The pattern that each rank's output must fit, as `expected_output` describes. A rank that has no
    /// pattern must print nothing. With `None`, the output is not checked.
    pub stdout: Option<BTreeMap<Rank, String>>,
    /// The kinds of finding that don't fail the case. Without this list, only a crash or a deadlock does.
    pub tolerates: Option<BTreeSet<FindingKind>>,
    /// The time limit of a run, in seconds.
    pub timeout: u64,
}

/// A text for each rank, under the rank's number.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("propertyNames" = { "pattern": "^[0-9]+$" }))]
struct ByRank(BTreeMap<String, String>);

/// A case file, which is TOML. Its paths are relative to the file.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    #[schemars(extend("const" = FORMAT))]
    format: u32,
    /// Why the case is there.
    #[serde(default)]
    purpose: String,
    program: PathBuf,
    /// The program's working folder.
    folder: Option<PathBuf>,
    #[schemars(range(min = 1))]
    ranks: u32,
    #[schemars(range(min = 1))]
    threads: Option<u32>,
    #[serde(default)]
    arguments: Vec<String>,
    /// The standard input of rank 0.
    stdin: Option<String>,
    /// The file with that input, if it is long or is not UTF-8.
    stdin_file: Option<PathBuf>,
    /// The time limit of a run, in seconds.
    timeout: Option<u64>,
    /// The expected exit status.
    exit: Option<u8>,
    /// The kinds of finding that don't fail the case.
    tolerates: Option<BTreeSet<FindingKind>>,
    /// The senders that each rank's wildcards take, in order.
    schedule: Option<ByRank>,
    /// A second schedule, under which the result must be the same.
    other_schedule: Option<ByRank>,
    /// The pattern that each rank's output must fit.
    stdout: Option<ByRank>,
}

/// The paths of all `.toml` files in `folder`, sorted.
pub fn cases_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let paths = entries.flatten().map(|entry| entry.path());
    let mut paths: Vec<PathBuf> = paths.filter(|path| path.extension() == Some(EXTENSION.as_ref())).collect();
    paths.sort();
    Ok(paths)
}

impl Case {
    pub const DEFAULT_TIMEOUT: u64 = 60;

    pub fn read(path: &Path) -> Result<Case> {
        Case::parse(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn parse(path: &Path) -> Result<Case> {
        // An editor's CRLFs must not get into a multi-line `stdin`.
        let text = vali_model::decode_text(&fs::read(path)?).replace("\r\n", "\n");
        let located = |error: toml::de::Error| {
            let line = error
                .span()
                .map_or(1, |span| 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count());
            anyhow::anyhow!("line {line}: {}", error.message())
        };
        let version =
            text.parse::<toml::Table>().map_err(located)?.get("format").and_then(toml::Value::as_integer);
        ensure!(
            version == Some(FORMAT.into()),
            "it must have `format = {FORMAT}`, which is what this vali reads"
        );
        let file: CaseFile = toml::from_str(&text).map_err(located)?;
        ensure!(
            (1..=vali_elem::View::MAX_RANKS).contains(&file.ranks),
            "`ranks` must be from 1 to {}",
            vali_elem::View::MAX_RANKS
        );

        let base = std::path::absolute(path)?.parent().map(Path::to_path_buf).unwrap_or_default();
        let stdin = match (file.stdin, file.stdin_file) {
            (Some(_), Some(_)) => bail!("it has both `stdin` and `stdin_file`"),
            (_, Some(name)) => fs::read(base.join(&name))
                .with_context(|| format!("cannot read its input {}", name.display()))?,
            (text, None) => text.unwrap_or_default().into_bytes(),
        };
        let rank = |word: &str| {
            word.parse()
                .ok()
                .filter(|rank| *rank < file.ranks)
                .map(Rank)
                .with_context(|| format!("`{word}` is not one of its {} ranks", file.ranks))
        };
        let patterns = |table: ByRank| {
            table.0.into_iter().map(|(key, pattern)| Ok((rank(&key)?, pattern))).collect::<Result<_>>()
        };
        Ok(Case {
            purpose: file.purpose,
            program: base.join(file.program),
            folder: base.join(file.folder.unwrap_or_default()),
            invocation: Invocation {
                ranks: file.ranks,
                threads: file.threads,
                arguments: file.arguments,
                stdin,
                ..Invocation::default()
            },
            schedule: parse_schedule(file.schedule.unwrap_or_default(), &rank)?,
            other_schedule: file.other_schedule.map(|table| parse_schedule(table, &rank)).transpose()?,
            exit: file.exit,
            tolerates: file.tolerates,
            stdout: file.stdout.map(patterns).transpose()?,
            timeout: file.timeout.unwrap_or(Case::DEFAULT_TIMEOUT),
        })
    }

    /// The first name `STEM-NN` in `folder` that no case has.
    pub fn free_path(folder: &Path, stem: &str) -> PathBuf {
        let is_free = |path: &PathBuf| !path.exists() && !path.with_extension("stdin").exists();
        (1..)
            .map(|number| folder.join(format!("{stem}-{number:02}.{EXTENSION}")))
            .find(is_free)
            .unwrap_or_default()
    }

    /// Writes the case at [`Case::free_path`], and returns that path. No file is ever replaced.
    pub fn write(&self, folder: &Path, stem: &str) -> Result<PathBuf> {
        let base = folder.canonicalize()?;
        let relative = |path: &Path| {
            pathdiff::diff_paths(path, &base)
                .map(|path| if path.as_os_str().is_empty() { ".".into() } else { path })
                .unwrap_or_else(|| path.into())
        };
        let path = Case::free_path(folder, stem);
        let Invocation { ranks, threads, arguments, stdin, .. } = self.invocation.clone();
        let inline = std::str::from_utf8(&stdin).ok().filter(|text| text.len() <= MAX_INLINE_INPUT);
        let beside = inline.is_none().then(|| path.with_extension("stdin"));
        let file = CaseFile {
            format: FORMAT,
            purpose: self.purpose.clone(),
            program: relative(&self.program),
            folder: Some(relative(&self.folder)),
            ranks,
            threads,
            arguments,
            stdin: inline.filter(|text| !text.is_empty()).map(String::from),
            stdin_file: beside.as_ref().and_then(|path| path.file_name()).map(PathBuf::from),
            timeout: Some(self.timeout).filter(|timeout| *timeout != Case::DEFAULT_TIMEOUT),
            exit: self.exit,
            tolerates: self.tolerates.clone(),
            schedule: (!self.schedule.is_empty()).then(|| schedule_table(&self.schedule)),
            other_schedule: self.other_schedule.as_ref().map(schedule_table),
            stdout: self.stdout.as_ref().map(|all| {
                ByRank(all.iter().map(|(rank, pattern)| (rank.to_string(), pattern.clone())).collect())
            }),
        };
        let text = with_help(&toml::to_string(&file)?);
        let create = |path: &Path, bytes: &[u8]| {
            fs::File::create_new(path)
                .and_then(|mut file| file.write_all(bytes))
                .with_context(|| format!("cannot write {}", path.display()))
        };
        if let Some(beside) = beside {
            create(&beside, &stdin)?;
        }
        create(&path, text.as_bytes())?;
        Ok(path)
    }
}

/// The text of a case file, with comments that explain its tables.
fn with_help(toml: &str) -> String {
    let mut text = format!("# Written by `vali gen`. `vali test` runs it.\n{toml}");
    for (header, help) in [
        (
            "\n[schedule]\n",
            "For each rank, the senders that its wildcard receives take, in order. 2x5 is rank 2, five times.",
        ),
        ("\n[other_schedule]\n", "The result must be the same under this schedule."),
        (
            "\n[stdout]\n",
            "What each rank printed when the case was made. [..] is any text, and [...] any lines.",
        ),
    ] {
        // The same line may also be inside a string, where a comment would change the case.
        let commented = text.replacen(header, &format!("\n# {help}{header}"), 1);
        if commented.parse::<toml::Table>().ok() == text.parse().ok() {
            text = commented;
        }
    }
    text
}

/// Spells each rank's senders as in `2 1 * 2x5`, where `*` is any sender and `2x5` is rank 2 five times.
fn schedule_table(schedule: &Schedule) -> ByRank {
    let run = |same: &[Option<Rank>]| {
        let word = same[0].map_or("*".into(), |source| source.to_string());
        if same.len() > 3 { format!("{word}x{}", same.len()) } else { vec![word; same.len()].join(" ") }
    };
    let line = |choices: &[Option<Rank>]| Vec::from_iter(choices.chunk_by(PartialEq::eq).map(run)).join(" ");
    ByRank(schedule.ranks().map(|(rank, choices)| (rank.to_string(), line(choices))).collect())
}

/// The reverse of [`schedule_table`]. `rank` reads a rank's number, and refuses one that the case lacks.
fn parse_schedule(table: ByRank, rank: &dyn Fn(&str) -> Result<Rank>) -> Result<Schedule> {
    let mut schedule = Schedule::default();
    for (key, line) in table.0 {
        let receiver = rank(&key)?;
        let mut next = 0usize;
        for word in line.split_whitespace() {
            let (source, times) = word.split_once('x').unwrap_or((word, "1"));
            let end = times
                .parse()
                .ok()
                .and_then(|times| next.checked_add(times))
                .filter(|end| *end <= MAX_CHOICES);
            let end = end.with_context(|| {
                format!("`{word}` is not a sender, or repeats one more than {MAX_CHOICES} times")
            })?;
            if source != "*" {
                let source = rank(source)?;
                for choice in next..end {
                    schedule.force(receiver, choice, source);
                }
            }
            next = end;
        }
    }
    Ok(schedule)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_is_that_of_the_file() {
        let schema = serde_json::to_string_pretty(&schemars::schema_for!(CaseFile)).unwrap() + "\n";
        expect_test::expect_file!["../../../docs/schemas/case.json"].assert_eq(&schema);
    }

    #[test]
    fn a_case_reads_back_as_it_was_written_whatever_its_text() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let mut schedule = Schedule::default();
        [0, 2, 3, 4, 5, 6].into_iter().for_each(|choice| schedule.force(Rank(0), choice, Rank(2)));
        for stdin in [&b"8 3 2\n"[..], b"caf\xe9 1\n", b"1\r\n2\r\n", b"a\n[stdout]\n\"\"\" ''' \\ \0\n"] {
            let case = Case {
                purpose: "\"quoted\"\n".into(),
                program: base.join("é x"),
                folder: base.clone(),
                invocation: Invocation {
                    ranks: 3,
                    threads: None,
                    arguments: vec!["$(x) 'y'".into()],
                    stdin: stdin.into(),
                    ..Invocation::default()
                },
                schedule: schedule.clone(),
                other_schedule: None,
                exit: Some(0),
                tolerates: Some([FindingKind::ResourceLeak].into()),
                stdout: Some([(Rank(1), "\n[schedule]\n\u{1b}[0m\n".into())].into()),
                timeout: 90,
            };
            assert_eq!(Case::read(&case.write(&base, "case").unwrap()).unwrap(), case);
        }
    }
}
