//! The copy of the runtime library that every program and library linked by `vali-cc` carries.
//!
//! A program loads the runtime from the cache. When that has been deleted, or the program has moved to
//! another machine, vali puts the library back from this copy, whichever compiler and release made it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// An ELF note that is not loaded. The linker and `strip` keep it.
pub const SECTION: &str = ".note.vali.runtime";
/// The name of the runtime library's file.
pub const LIBRARY: &str = "libvali.so";
/// The note's owner, padded to a whole word, and its length with one zero byte.
const OWNER: &[u8; 8] = b"vali\0\0\0\0";
const OWNER_LENGTH: u32 = 5;
/// The version of the note's format, which is stored as the note's type.
const FORMAT: u32 = 1;

pub struct SpareCopy<'a> {
    /// Where programs look for the library.
    pub path: &'a Path,
    deflated: &'a [u8],
}

/// A C file that compiles to the section. The note holds the path, a zero byte and the deflated library.
pub fn c_source(path: &Path, library: &[u8]) -> String {
    let deflated = miniz_oxide::deflate::compress_to_vec(library, 6);
    let contents = [path.as_os_str().as_bytes(), b"\0", &deflated].concat();
    let header = [OWNER_LENGTH, contents.len() as u32, FORMAT].map(u32::to_ne_bytes).concat();
    let note = [&header[..], OWNER, &contents].concat();
    let line = |bytes: &[u8]| {
        format!("\".byte {}\\n\"\n", Vec::from_iter(bytes.iter().map(u8::to_string)).join(","))
    };
    let lines = String::from_iter(note.chunks(256).map(line));
    format!(
        "__asm__(\".pushsection {SECTION},\\\"\\\",%note\\n.balign 4\\n\"\n{lines}\".balign 4\\n.popsection\");\n"
    )
}

impl SpareCopy<'_> {
    /// `None` if the section is damaged or of another format.
    pub fn parse(section: &[u8]) -> Option<SpareCopy<'_>> {
        let word = |index: usize| Some(u32::from_ne_bytes(section.get(4 * index..)?.first_chunk().copied()?));
        let contents = section.get(12..)?.strip_prefix(OWNER)?.get(..word(1)? as usize)?;
        let (path, rest) = contents.split_at(contents.iter().position(|byte| *byte == 0)?);
        (word(2)? == FORMAT)
            .then(|| SpareCopy { path: OsStr::from_bytes(path).as_ref(), deflated: &rest[1..] })
    }

    /// The bytes of the library, or `None` if they are damaged.
    pub fn library(&self) -> Option<Vec<u8>> {
        miniz_oxide::inflate::decompress_to_vec_with_limit(self.deflated, 1 << 28).ok()
    }
}
