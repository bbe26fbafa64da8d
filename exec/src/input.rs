//! Gives a job its standard input, and works out how much of it the program has read.
//!
//! Only that part is kept for a replay. The rest may be anything, such as the remainder of a piped CI script.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify;
use rustix::io::ioctl_fionread;
use vali_runtime_shim::format::UNREAD;

use crate::launcher::{self, RANK_VARIABLES};
use crate::store::files_with_extension;
use crate::{Launcher, Recording, locked};

/// No more input than this is kept with a run.
pub const MAX_INPUT: u64 = 16 << 20;

/// The standard input of a job of the user's own.
pub struct JobInput {
    /// What the launcher, or else the program, is started with.
    stdio: Option<Stdio>,
    route: Route,
}

enum Route {
    /// A terminal or another device, of which nothing is kept.
    Device { is_terminal: bool },
    /// The program has the file itself, from this position on.
    SharedFile(File, u64),
    /// vali copies it into a pipe that rank 0 reads directly. `silence` keeps the launcher's own input open.
    Pipe { reader: PipeReader, written: Arc<Mutex<Written>>, silence: Option<PipeWriter> },
    /// vali copies it to the launcher, which takes all of it whatever the program reads.
    Forwarded(Arc<Mutex<Written>>),
}

/// What has gone into the pipe.
#[derive(Default)]
struct Written {
    /// The first [`MAX_INPUT`] bytes of it, and a few more.
    start: Vec<u8>,
    length: u64,
}

impl JobInput {
    /// Without a `file`, it is vali's own input. `launcher` is the one that vali starts, if any.
    pub fn new(file: Option<File>, launcher: Option<&Launcher>) -> io::Result<JobInput> {
        let mut source = file.map_or_else(|| io::stdin().as_fd().try_clone_to_owned().map(File::from), Ok)?;
        let launcher = launcher.filter(|launcher| !launcher.words.is_empty());
        let metadata = source.metadata()?;
        let is_stream = metadata.file_type().is_fifo() || metadata.file_type().is_socket();
        let direct = Some(source.try_clone()?.into());
        if metadata.is_file() && launcher.is_none() {
            let start = source.stream_position()?;
            return Ok(JobInput { stdio: direct, route: Route::SharedFile(source, start) });
        }
        if !is_stream && !metadata.is_file() {
            return Ok(JobInput {
                stdio: direct,
                route: Route::Device { is_terminal: source.is_terminal() },
            });
        }
        let (reader, writer) = io::pipe()?;
        let written = Arc::<Mutex<Written>>::default();
        let log = Arc::clone(&written);
        std::thread::spawn(move || copy_into_pipe(source, writer, &log));
        let (stdio, route) = match launcher {
            Some(launcher) if launcher.must_forward_input() => (reader, Route::Forwarded(written)),
            Some(_) => {
                let (nothing, silence) = launcher::silence()?;
                (nothing, Route::Pipe { reader, written, silence: Some(silence) })
            }
            None => (reader.try_clone()?, Route::Pipe { reader, written, silence: None }),
        };
        Ok(JobInput { stdio: Some(stdio.into()), route })
    }

    /// What goes before the program, so that rank 0 reads vali's pipe in the place of the launcher's.
    pub fn prefix(&self) -> Vec<OsString> {
        let Route::Pipe { reader, silence: Some(_), .. } = &self.route else { return Vec::new() };
        let rank =
            RANK_VARIABLES.iter().rev().fold("0".to_owned(), |rest, name| format!("${{{name}:-{rest}}}"));
        let script = format!(r#"if [ "{rank}" = 0 ]; then exec "$@" <"$0"; else exec "$@"; fi"#);
        let pipe = format!("/proc/{}/fd/{}", std::process::id(), reader.as_raw_fd());
        ["/bin/sh".to_owned(), "-c".into(), script, pipe].map(OsString::from).into()
    }

    pub fn attach(&mut self, command: &mut Command) {
        if let Some(stdio) = self.stdio.take() {
            command.stdin(stdio);
        }
    }

    /// Call it once the job has ended.
    pub fn keep_in(self, recording: &Recording) -> io::Result<()> {
        let note = UnreadNote::find(&recording.folder);
        let keep_all_but = |written: &Written, unread: u64| {
            let length = written.length.saturating_sub(unread);
            if length <= MAX_INPUT {
                recording.keep_input(&written.start[..length as usize]);
            }
        };
        match self.route {
            Route::Device { is_terminal: true } => {}
            Route::Device { is_terminal: false } => recording.keep_input(&[]),
            Route::SharedFile(mut file, start) => {
                let length = file.stream_position()?.saturating_sub(start);
                if length <= MAX_INPUT {
                    let mut bytes = vec![0; length as usize];
                    file.read_exact_at(&mut bytes, start)?;
                    recording.keep_input(&bytes);
                }
            }
            Route::Pipe { reader, written, .. } => {
                let written = locked(&written);
                keep_all_but(&written, ioctl_fionread(&reader)? + note.map_or(0, |note| note.buffered));
            }
            // Without a note, nothing shows that the program has read any of it.
            Route::Forwarded(written) => {
                keep_all_but(&locked(&written), note.map_or(u64::MAX, |note| note.buffered + note.waiting));
            }
        }
        Ok(())
    }
}

/// `written` is locked for each write, so it always agrees with the pipe. The writes are small enough not to block.
fn copy_into_pipe(mut source: File, mut pipe: PipeWriter, written: &Mutex<Written>) -> io::Result<()> {
    let mut buffer = [0; libc::PIPE_BUF];
    loop {
        let bytes = match source.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            count => &buffer[..count?],
        };
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&pipe, PollFlags::OUT)], None))?;
        let mut written = locked(written);
        pipe.write_all(bytes)?;
        if written.length <= MAX_INPUT {
            written.start.extend(bytes);
        }
        written.length += bytes.len() as u64;
    }
}

/// What the runtime has noted of the input that rank 0 has not used, in bytes.
struct UnreadNote {
    /// In the buffer of `stdin`.
    buffered: u64,
    /// In its pipe, where that is known.
    waiting: u64,
}

impl UnreadNote {
    /// Where a script has run several programs, it is that of the one which left least.
    fn find(folder: &Path) -> Option<UnreadNote> {
        let read = |path: std::path::PathBuf| {
            let text = fs::read_to_string(path).ok()?;
            let (buffered, waiting) = text.split_once(' ')?;
            Some(UnreadNote { buffered: buffered.parse().ok()?, waiting: waiting.parse().unwrap_or(0) })
        };
        files_with_extension(folder, UNREAD)
            .into_iter()
            .filter_map(read)
            .min_by_key(|note| note.buffered + note.waiting)
    }
}

/// Tells whether a process on this host has read from a file.
pub(crate) struct ReadWatch(OwnedFd);

impl ReadWatch {
    pub fn start(path: &Path) -> io::Result<ReadWatch> {
        let events = inotify::init(inotify::CreateFlags::CLOEXEC)?;
        inotify::add_watch(&events, path, inotify::WatchFlags::ACCESS)?;
        Ok(ReadWatch(events))
    }

    pub fn has_seen_a_read(&self) -> bool {
        ioctl_fionread(&self.0) != Ok(0)
    }
}
