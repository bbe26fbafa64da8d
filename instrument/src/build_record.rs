//! The commands that built a program, as `vali-cc` stores them in it. Neither record is a part of a model, or
//! is loaded when the program runs.
//!
//! | Record | Where it is |
//! |---|---|
//! | [`CompileRecord`] | An ELF note in each object. The linker gathers the notes of all units. |
//! | [`LinkRecord`] | After the last byte that the linker wrote: the record, its length, the format and a mark |
//!
//! Both are deflated JSON. The link record is not an input of the link, since a build system that asks the
//! linker for its inputs would then depend on a temporary file.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result, anyhow, ensure};
use object::{Object, ObjectSection};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use vali_model::UnitHash;

const FORMAT: u32 = 1;
const SECTION: &str = ".note.vali.build";
/// The note's owner, padded to a whole word, and its length with one zero byte.
const OWNER: &[u8; 8] = b"vali\0\0\0\0";
const OWNER_LENGTH: u32 = 5;
const LINK_MARK: &[u8; 8] = b"VALILINK";
/// The most that a record may inflate to, so that a damaged one can't use up all memory.
const MAX_JSON: usize = 1 << 28;

/// The only environment variables that are recorded. They choose the compiler behind an MPI's wrapper, and
/// the folders in which it looks for headers and libraries.
pub const RECORDED_VARIABLES: [&str; 10] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "MPICH_CC",
    "MPICH_CXX",
    "OMPI_CC",
    "OMPI_CXX",
    "I_MPI_CC",
    "I_MPI_CXX",
];

/// How the real compiler was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CompilerSetting {
    /// Its working folder, to which all paths of the record are relative.
    pub folder: OsString,
    /// The program, by its full path, and any arguments that belong to it.
    pub words: Vec<OsString>,
    /// Those of the [`RECORDED_VARIABLES`] that were set.
    pub variables: BTreeMap<String, OsString>,
}

/// How one unit was compiled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CompileRecord {
    pub compiler: CompilerSetting,
    /// The source file, as the command spells it.
    pub source: OsString,
    pub is_cxx: bool,
    /// The options that shape the code: no warnings, outputs or dependency files.
    pub options: Vec<OsString>,
    /// The [`vali_model::Unit::version`] of the source and of each header outside the system's folders.
    pub versions: BTreeMap<String, u64>,
}

/// How a program or a shared library was linked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkRecord {
    pub compiler: CompilerSetting,
    /// The words that link in vali's runtime.
    pub runtime: Vec<OsString>,
    /// The user's arguments, without the output and the options for warnings and dependency files.
    pub arguments: Vec<LinkArgument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LinkArgument {
    /// An option, with its value if that is a separate word.
    Option(Vec<OsString>),
    /// A C or C++ file, with the `-x` that is in force.
    Source { path: OsString, language: Option<OsString> },
    /// A source that is neither C nor C++, or that comes from a pipe.
    OtherSource(OsString),
    /// An object, an archive or a library.
    Binary(OsString),
}

impl CompileRecord {
    /// C that puts the record into an object's note, as that of the unit with this hash.
    pub fn c_source(&self, unit: UnitHash) -> Result<String> {
        let line = |bytes: &[u8]| {
            format!("\".byte {}\\n\"\n", Vec::from_iter(bytes.iter().map(u8::to_string)).join(","))
        };
        let lines = String::from_iter(self.note(unit)?.chunks(256).map(line));
        Ok(format!(
            "__asm__(\".pushsection {SECTION},\\\"\\\",%note\\n.balign 4\\n\"\n{lines}\".popsection\");\n"
        ))
    }

    /// An ELF note whose type is the format.
    fn note(&self, unit: UnitHash) -> Result<Vec<u8>> {
        let contents = pack(&(unit.0, self))?;
        let header = [OWNER_LENGTH, contents.len().try_into()?, FORMAT].map(u32::to_ne_bytes).concat();
        let mut note = [&header[..], OWNER, &contents].concat();
        note.resize(note.len().next_multiple_of(4), 0);
        Ok(note)
    }

    /// The records in the bytes of a program, by the hashes of their units.
    pub fn all_in(program: &[u8]) -> Result<BTreeMap<UnitHash, CompileRecord>> {
        let elf = object::File::parse(program).map_err(|_| anyhow!("it is not a compiled program"))?;
        match elf.section_by_name(SECTION) {
            Some(section) => CompileRecord::from_notes(section.data()?),
            None => Ok(BTreeMap::new()),
        }
    }

    fn from_notes(mut notes: &[u8]) -> Result<BTreeMap<UnitHash, CompileRecord>> {
        const CUT_SHORT: &str = "the record of its build is cut short";
        let mut records = BTreeMap::new();
        while !notes.is_empty() {
            let (header, rest) = notes.split_at_checked(12 + OWNER.len()).context(CUT_SHORT)?;
            let length = u32::from_ne_bytes(header[4..8].try_into()?) as usize;
            check_format(u32::from_ne_bytes(header[8..12].try_into()?))?;
            let (contents, rest) = rest.split_at_checked(length.next_multiple_of(4)).context(CUT_SHORT)?;
            let (unit, record) = unpack(&contents[..length])?;
            records.insert(UnitHash(unit), record);
            notes = rest;
        }
        Ok(records)
    }
}

impl LinkRecord {
    /// The bytes to append to the program.
    pub fn trailer(&self) -> Result<Vec<u8>> {
        let contents = pack(self)?;
        let numbers = [contents.len().try_into()?, FORMAT].map(u32::to_le_bytes).concat();
        Ok([&contents[..], &numbers, LINK_MARK].concat())
    }

    /// The record at the end of the bytes of a program, if there is one.
    pub fn at_end_of(program: &[u8]) -> Result<Option<LinkRecord>> {
        let Some((rest, numbers)) = program.strip_suffix(LINK_MARK).and_then(<[u8]>::split_last_chunk::<8>)
        else {
            return Ok(None);
        };
        check_format(u32::from_le_bytes(numbers[4..].try_into()?))?;
        let length = u32::from_le_bytes(numbers[..4].try_into()?) as usize;
        let start = rest.len().checked_sub(length).context("the record of its link is cut short")?;
        unpack(&rest[start..]).map(Some)
    }
}

fn check_format(format: u32) -> Result<()> {
    ensure!(
        format == FORMAT,
        "the record of its build has format {format}, and this vali reads only {FORMAT}"
    );
    Ok(())
}

fn pack(record: &impl Serialize) -> Result<Vec<u8>> {
    Ok(miniz_oxide::deflate::compress_to_vec(&serde_json::to_vec(record)?, 3))
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    const DAMAGED: &str = "the record of its build is damaged";
    let json =
        miniz_oxide::inflate::decompress_to_vec_with_limit(bytes, MAX_JSON).map_err(|_| anyhow!(DAMAGED))?;
    serde_json::from_slice(&json).context(DAMAGED)
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    #[test]
    fn joined_notes_give_each_units_record_and_a_cut_is_an_error() {
        let record =
            |name: &[u8]| CompileRecord { source: OsString::from_vec(name.into()), ..Default::default() };
        let records = BTreeMap::from([(UnitHash(1), record(b"a.c")), (UnitHash(2), record(b"\xff b.c"))]);
        let notes = Vec::from_iter(records.iter().flat_map(|(unit, record)| record.note(*unit).unwrap()));
        assert_eq!(CompileRecord::from_notes(&notes).unwrap(), records);
        assert!(CompileRecord::from_notes(&notes[..notes.len() - 1]).is_err());
    }

    #[test]
    fn a_link_record_is_read_from_the_end_unless_its_format_is_unknown() {
        let record = LinkRecord { arguments: vec![LinkArgument::Binary("a.o".into())], ..Default::default() };
        let mut program = [b"\x7fELF".to_vec(), record.trailer().unwrap()].concat();
        assert_eq!(LinkRecord::at_end_of(&program).unwrap(), Some(record));
        assert_eq!(LinkRecord::at_end_of(b"\x7fELF").unwrap(), None);
        let format = program.len() - LINK_MARK.len() - 4;
        program[format] = 2;
        assert!(LinkRecord::at_end_of(&program).unwrap_err().to_string().contains("format 2"));
    }
}
