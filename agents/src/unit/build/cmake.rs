//! The CMakeLists.txt that builds the tests without vali.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use vali_front::PATH_OPTIONS;

use super::link_inputs::{LinkInputs, Options, Part};

pub const FILE: &str = "CMakeLists.txt";
const HEAD: &str =
    "# Builds the unit tests here: cmake -S . -B build && cmake --build build && ctest --test-dir build
# vali only ever adds lines at the end of this file.
cmake_minimum_required(VERSION 3.16)
project(unit_tests C CXX)
enable_testing()
";
const INCLUDE: &str = "include(harness/vali_tests.cmake)\n";
const HERE: &str = "${CMAKE_CURRENT_SOURCE_DIR}/";

/// One argument, with `before` as CMake's own text in front of it.
fn argument(before: &str, text: &str) -> String {
    if before.is_empty()
        && !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=./,:".contains(c))
    {
        return text.into();
    }
    let escaped = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('$', "\\$")
        .replace(';', "\\;")
        .replace('\n', "\\n");
    format!("\"{before}{escaped}\"")
}

fn path(flag: &str, path: &str) -> String {
    match path.starts_with('/') || flag.starts_with("-inc") && !path.contains('/') {
        true => argument("", &format!("{flag}{path}")),
        false => argument(&format!("{flag}{HERE}"), path),
    }
}

fn option(option: &[String]) -> String {
    match option {
        [flag, value] if PATH_OPTIONS.contains(&&**flag) => path(flag, value),
        [flag, value] if ["-D", "-U", "-l"].contains(&&**flag) => argument("", &format!("{flag}{value}")),
        [input] if !input.starts_with('-') => path("", input),
        [word] => argument("", word),
        words => argument("SHELL:", &shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()),
    }
}

fn list(keyword: &str, all: impl Iterator<Item = String>) -> String {
    let all = Vec::from_iter(all);
    let separator = if all.iter().map(|own| own.len() + 1).sum::<usize>() > 90 { "\n    " } else { " " };
    if all.is_empty() { String::new() } else { format!("\n  {keyword}{separator}{}", all.join(separator)) }
}

fn settings(options: &Options) -> String {
    let is_include = |own: &&Vec<String>| own[0] == "-I" && own.len() == 2;
    list("INCLUDES", options.iter().filter(is_include).map(|own| argument("", &own[1])))
        + &list("OPTIONS", options.iter().filter(|own| !is_include(own)).map(|own| option(own)))
}

/// The paths in `link_inputs` are relative to the folder.
fn block(name: &str, link_inputs: &LinkInputs) -> String {
    let mpi = link_inputs.thread_level.as_ref().map(|level| format!(" MPI {level}")).unwrap_or_default();
    let libraries = list("LIBRARIES", link_inputs.link_options().iter().map(|own| option(own)));
    let mut text = format!("\nvali_test({name}{mpi}{}{libraries})\n", settings(&link_inputs.options));
    let mut groups = Vec::<Vec<&Part>>::new();
    for part in &link_inputs.parts {
        match groups
            .iter_mut()
            .find(|group| (group[0].is_cxx, &group[0].options) == (part.is_cxx, &part.options))
        {
            Some(group) => group.push(part),
            None => groups.push(vec![part]),
        }
    }
    for group in groups {
        let files = list("FILES", group.iter().map(|part| argument("", &part.file.to_string_lossy())));
        text += &format!(
            "vali_sources({name} {}{files}{})\n",
            if group[0].is_cxx { "CXX" } else { "C" },
            settings(&group[0].options)
        );
    }
    text
}

pub fn append(folder: &Path, name: &str, link_inputs: &LinkInputs) -> Result<()> {
    let path = folder.join(FILE);
    let before = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
    let mut text = String::from(if before.is_empty() {
        HEAD
    } else if before.ends_with('\n') {
        ""
    } else {
        "\n"
    });
    text.extend((!before.contains("vali_tests.cmake")).then_some(INCLUDE));
    if link_inputs.thread_level.is_some() && !before.contains("vali_find_mpi") {
        text += &format!(
            "vali_find_mpi({})\n",
            argument("", link_inputs.compiler.last().map_or("mpicxx", String::as_str))
        );
    }
    text += &block(name, link_inputs);
    let append = || File::options().append(true).create(true).open(&path)?.write_all(text.as_bytes());
    append().with_context(|| format!("cannot write {}", path.display()))
}
