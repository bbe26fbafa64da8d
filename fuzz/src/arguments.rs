//! Fuzzes the parser of a compiler's command line. The input's first line has the words, and its next three
//! lines are the response files `a`, `b` and `c`.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use vali_front::{Arguments, Compilation};

pub fn read(bytes: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    // Each `@FILE` is made to start in the folder and loses its slashes, so that it can name no file outside.
    let confined = |text: &[u8]| {
        let byte = |byte: &u8| match byte {
            b'@' => [b"@", folder.path().as_os_str().as_bytes(), b"/"].concat(),
            b'/' => vec![b'_'],
            _ => vec![*byte],
        };
        text.iter().flat_map(byte).collect::<Vec<_>>()
    };
    let mut lines = bytes.splitn(4, |byte| *byte == b'\n');
    let line = confined(lines.next().unwrap_or_default());
    for (name, text) in ["a", "b", "c"].into_iter().zip(lines) {
        fs::write(folder.path().join(name), confined(text)).unwrap();
    }
    let words: Vec<_> =
        line.split(|byte| *byte == b' ').map(|word| OsString::from_vec(word.into())).collect();
    let is_cxx = bytes.len() % 2 == 1;
    let arguments = Arguments::parse(&words, is_cxx);
    let _ = (arguments.links(), arguments.is_compiler_check(), arguments.sources().count());
    if !line.contains(&b'@') {
        assert!(arguments.0.iter().flat_map(|argument| &argument.words).eq(&words), "a word was lost");
    }
    Compilation::new("a.c".as_ref(), is_cxx, &words, folder.path());
    arguments.output().is_some()
}
