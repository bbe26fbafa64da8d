//! The standard input of the user's program.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const MAX_INPUT: u64 = 16 << 20;

pub fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot read {}", path.display()))
}

/// From `file`, or piped in. A terminal, or a pipe that nobody writes to, gives none.
pub fn whole(file: Option<&Path>) -> Result<Vec<u8>> {
    let stdin = io::stdin();
    let is_ready = || {
        poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec { tv_sec: 1, tv_nsec: 0 }))
            .is_ok_and(|ready| ready > 0)
    };
    let source: Box<dyn Read> = match file {
        Some(path) => Box::new(open(path)?),
        None if !stdin.is_terminal() && is_ready() => Box::new(stdin),
        None => return Ok(Vec::new()),
    };
    let mut bytes = Vec::new();
    source.take(MAX_INPUT + 1).read_to_end(&mut bytes).context("cannot read the program's input")?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT,
        "the program's input is larger than {} MiB; start from a smaller one",
        MAX_INPUT >> 20
    );
    Ok(bytes)
}

/// Passes on `file`, or vali's own input, and keeps what the job is given in `copy`. Of a terminal, past the
/// limit, or in a store that can't take it, there is no copy.
pub fn copied(file: Option<File>, copy: PathBuf) -> io::Result<Stdio> {
    let mut source = file.map_or_else(|| io::stdin().as_fd().try_clone_to_owned().map(File::from), Ok)?;
    let metadata = source.metadata()?;
    if metadata.file_type().is_fifo() || metadata.file_type().is_socket() {
        let ((reader, writer), kept) = (io::pipe()?, File::create(&copy).ok());
        std::thread::spawn(move || forward(source, writer, kept, &copy));
        return Ok(reader.into());
    }
    let start = if metadata.is_file() { source.stream_position()? } else { 0 };
    let length = metadata.len().saturating_sub(start);
    let mut bytes = vec![0; length.min(MAX_INPUT) as usize];
    if !source.is_terminal() && length <= MAX_INPUT && source.read_exact_at(&mut bytes, start).is_ok() {
        let _ = fs::write(&copy, bytes).or_else(|_| fs::remove_file(&copy));
    }
    Ok(source.into())
}

fn forward(mut source: File, mut job: io::PipeWriter, mut kept: Option<File>, path: &Path) -> io::Result<()> {
    let (mut buffer, mut total) = (vec![0; 1 << 16], 0);
    loop {
        let bytes = match source.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            count => &buffer[..count?],
        };
        total += bytes.len() as u64;
        if kept.take_if(|kept| total > MAX_INPUT || kept.write_all(bytes).is_err()).is_some() {
            let _ = fs::remove_file(path);
        }
        job.write_all(bytes)?;
    }
}
