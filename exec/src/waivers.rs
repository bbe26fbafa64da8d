//! The waivers that the user has written, and adding to those in `vali.toml`.

use std::fs::OpenOptions;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;
use serde::Deserialize;
use toml::{Spanned, Value};
use vali_elem::{Selector, View, Waiver, criteria};
use vali_model::Program;

use crate::{ConfigFile, read_source, waiver_comments};

#[derive(Deserialize)]
struct Entries {
    #[serde(default)]
    waiver: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    reason: Option<String>,
    criterion: Option<Value>,
    file: Option<PathBuf>,
    line: Option<Value>,
    function: Option<String>,
    id: Option<Value>,
    view: Option<ViewEntry>,
    shape: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ViewEntry {
    ranks: Option<u32>,
    k: Option<u32>,
    max_depth: Option<u32>,
    context: Option<usize>,
}

/// A line, or a range such as `3-7`.
pub fn line_range(text: &str) -> Result<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty() && !range.contains(&0))
        .with_context(|| format!("`{text}` is neither a line nor a range such as 3-7"))
}

/// An element's id, as a number.
pub fn element_id(text: &str) -> Result<u64> {
    let is_id = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let id = u64::from_str_radix(text, 16).ok().filter(|_| is_id);
    id.with_context(|| {
        format!("`{text}` is no id; ids have 16 hex digits, and `vali elem --criterion` lists them")
    })
}

fn strings<'a>(key: &str, value: &'a Option<Value>) -> Result<Vec<&'a str>> {
    let all = match value {
        Some(Value::Array(all)) => {
            ensure!(!all.is_empty(), "`{key}` is an empty list; name something, or remove the waiver");
            all
        }
        one => one.as_slice(),
    };
    all.iter()
        .map(|own| own.as_str().with_context(|| format!("`{key}` must be a string or a list of strings")))
        .collect()
}

impl Entry {
    fn waiver(&self, origin: (PathBuf, u32)) -> Result<Waiver> {
        let reason = self.reason.as_deref().unwrap_or_default().trim();
        ensure!(!reason.is_empty(), "each [[waiver]] needs a reason");
        ensure!(
            self.id.is_some() || self.file.is_some() || self.function.is_some(),
            "each [[waiver]] needs an `id`, a `file` or a `function`"
        );
        ensure!(self.line.is_none() || self.file.is_some(), "a waiver's `line` needs its `file`");
        ensure!(self.file.as_ref().is_none_or(|file| file.file_name().is_some()), "`file` must name a file");
        ensure!(
            self.id.is_some() || self.view.is_none() && self.shape.is_none(),
            "`view` and `shape` are only for a waiver with an `id`"
        );
        let line =
            self.line.as_ref().map(|line| line.as_str().map_or_else(|| line.to_string(), String::from));
        let (usual, folder) = (View::default(), origin.0.parent().unwrap_or(Path::new("")));
        Ok(Waiver {
            reason: reason.into(),
            selector: Selector {
                criteria: strings("criterion", &self.criterion)?
                    .into_iter()
                    .map(criteria::named)
                    .collect::<Result<_>>()?,
                file: self.file.clone(),
                lines: line.as_deref().map(line_range).transpose()?,
                function: self.function.clone(),
            },
            ids: strings("id", &self.id)?.into_iter().map(element_id).collect::<Result<_>>()?,
            view: self.view.as_ref().map(|own| View {
                ranks: own.ranks,
                k: own.k.unwrap_or(usual.k),
                max_depth: own.max_depth.unwrap_or(usual.max_depth),
                context: own.context.unwrap_or(usual.context),
                ..usual
            }),
            shape: self.shape.clone(),
            file_exists: self.file.as_ref().is_some_and(|file| folder.join(file).is_file()),
            origin,
        })
    }
}

fn listed(file: &ConfigFile) -> Result<Vec<Waiver>> {
    let entries: Entries = toml::from_str(&file.text).map_err(|error| file.explain(&error))?;
    let breaks = Vec::from_iter(file.text.match_indices('\n').map(|(offset, _)| offset));
    let waiver = |entry: &Spanned<Entry>| {
        let at = entry.span().start;
        let line = 1 + breaks.partition_point(|offset| *offset < at) as u32;
        entry.get_ref().waiver((file.path.clone(), line)).map_err(|error| file.error(at, error))
    };
    entries.waiver.iter().map(waiver).collect()
}

/// Those in the comments of a program's files, then those in the nearest `vali.toml`.
pub fn read_waivers(program: &Program) -> Result<Vec<Waiver>> {
    let commented = |path: &String| {
        let bytes = read_source(path).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        if text.contains("vali:") { waiver_comments::read(path.as_ref(), &text) } else { Ok(Vec::new()) }
    };
    let mut all = Vec::from_iter(program.files.par_iter().map(commented).collect::<Vec<_>>());
    all.extend(ConfigFile::locate()?.as_ref().map(listed));
    Ok(all.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// A waiver as an entry of the `vali.toml` in `folder`. `describe` gives an id's comment.
fn entry(waiver: &Waiver, folder: &Path, describe: &dyn Fn(u64) -> String) -> String {
    let Selector { criteria, file, lines, function } = &waiver.selector;
    let mut keys = vec![("reason", Value::from(&*waiver.reason))];
    match criteria[..] {
        [] => {}
        [one] => keys.push(("criterion", one.name.into())),
        _ => keys.push(("criterion", Vec::from_iter(criteria.iter().map(|own| own.name)).into())),
    }
    keys.extend(file.as_ref().map(|file| {
        let outside = if file.is_absolute() { file.file_name().map_or(&**file, Path::new) } else { file };
        ("file", Value::from(&*file.strip_prefix(folder).unwrap_or(outside).to_string_lossy()))
    }));
    keys.extend(lines.as_ref().map(|own| match own.start() == own.end() {
        true => ("line", Value::from(*own.start())),
        false => ("line", format!("{}-{}", own.start(), own.end()).into()),
    }));
    keys.extend(function.as_deref().map(|name| ("function", name.into())));
    keys.extend(waiver.shape.as_deref().map(|shape| ("shape", shape.into())));
    let mut text = String::from("[[waiver]]\n");
    text.extend(keys.iter().map(|(key, value)| format!("{key} = {value}\n")));
    if let Some(View { ranks, k, max_depth, context, .. }) = &waiver.view {
        let ranks = ranks.map(|ranks| format!("ranks = {ranks}, ")).unwrap_or_default();
        text += &format!("view = {{ {ranks}k = {k}, max-depth = {max_depth}, context = {context} }}\n");
    }
    let mut ids = Vec::from_iter(waiver.ids.iter().map(|id| (describe(*id), id)));
    ids.sort_unstable();
    let ids = String::from_iter(ids.iter().map(|(words, id)| format!("  \"{id:016x}\", # {words}\n")));
    if ids.is_empty() { text } else { format!("{text}id = [\n{ids}]\n") }
}

/// Entries for the end of the nearest `vali.toml`, or for a new one in the working folder.
pub struct Addition {
    pub text: String,
    file: ConfigFile,
}

impl Addition {
    /// `describe` puts an id in words, on one line.
    pub fn new(waivers: &[Waiver], describe: &dyn Fn(u64) -> String) -> Result<Addition> {
        let file = ConfigFile::locate()?.unwrap_or_else(ConfigFile::empty);
        let folder = file.path.parent().unwrap_or(Path::new(""));
        let text = Vec::from_iter(waivers.iter().map(|waiver| entry(waiver, folder, describe))).join("\n");
        Ok(Addition { text, file })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// Every byte that the file has stays as it is.
    pub fn write(&self) -> Result<()> {
        let ConfigFile { path, text: old } = &self.file;
        let plain = old.replace('\r', "");
        let gap = match plain.len() - plain.trim_end_matches('\n').len() {
            0 if !plain.is_empty() => "\n\n",
            1 => "\n",
            _ => "",
        };
        let new =
            format!("{gap}{}", self.text).replace('\n', if old.contains("\r\n") { "\r\n" } else { "\n" });
        toml::from_str::<Entries>(&format!("{old}{new}")).map_err(|_| {
            anyhow!("{} has `waiver` as an inline list; write each as a [[waiver]] table", path.display())
        })?;
        let append = || {
            let mut file = OpenOptions::new().create(true).append(true).open(path)?;
            let length = file.metadata()?.len();
            file.write_all(new.as_bytes()).inspect_err(|_| _ = file.set_len(length))
        };
        append().with_context(|| format!("cannot write {}", path.display()))
    }
}
