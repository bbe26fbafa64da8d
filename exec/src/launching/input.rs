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

use super::launcher::Launcher;
use super::mpi_environment::{RANK_VARIABLES, endless_empty_input};
use crate::store::recording::Recording;
use crate::system::files::{files_with_extension, log_failure};
use crate::system::locks::locked;

/// No more bytes of input than this are kept with a run.
pub const MAX_INPUT: u64 = 16 << 20;

/// The standard input of the user's own job, under `vali run`.
pub struct JobInput {
    /// What the launcher, or else the program, is started with.
    stdio: Option<Stdio>,
    route: Route,
}

/// How the input reaches the program.
enum Route {
    /// A terminal or another device, of which nothing is kept.
    Device { is_terminal: bool },
    /// The program has the file itself, from this position on.
    SharedFile(File, u64),
    /// vali copies the input into a pipe that rank 0 reads directly. If there is a launcher, it gets an empty
    /// pipe as its input, which `launcher_input` keeps open.
    Pipe { reader: PipeReader, written: Arc<Mutex<Written>>, launcher_input: Option<PipeWriter> },
    /// vali copies it to the launcher, which takes all of it whatever the program reads.
    Forwarded(Arc<Mutex<Written>>),
}

/// What has gone into the pipe.
#[derive(Default)]
struct Written {
    /// The first [`MAX_INPUT`] bytes, and a few more.
    start: Vec<u8>,
    /// How many bytes there were in all.
    length: u64,
}

impl JobInput {
    /// Takes the input from `file`, or else from vali's own. `launcher` is the one that vali starts, if any.
    pub fn new(file: Option<File>, launcher: Option<&Launcher>) -> io::Result<JobInput> {
        let mut source = file.map_or_else(|| io::stdin().as_fd().try_clone_to_owned().map(File::from), Ok)?;
        let launcher = launcher.filter(|launcher| !launcher.is_none());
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
        let shared = Arc::clone(&written);
        std::thread::spawn(move || {
            log_failure(copy_into_pipe(source, writer, &shared), "the job's input is cut short")
        });
        let (stdio, route) = match launcher {
            Some(launcher) if launcher.must_forward_input() => (reader, Route::Forwarded(written)),
            Some(_) => {
                let (empty, launcher_input) = endless_empty_input()?;
                (empty, Route::Pipe { reader, written, launcher_input: Some(launcher_input) })
            }
            None => (reader.try_clone()?, Route::Pipe { reader, written, launcher_input: None }),
        };
        Ok(JobInput { stdio: Some(stdio.into()), route })
    }

    /// What goes before the program, so that rank 0 reads vali's pipe in the place of the launcher's.
    pub fn prefix(&self) -> Vec<OsString> {
        let Route::Pipe { reader, launcher_input: Some(_), .. } = &self.route else { return Vec::new() };
        // This is `${PMI_RANK:-${OMPI_COMM_WORLD_RANK:-...0}}`.
        let rank =
            RANK_VARIABLES.iter().rev().fold("0".to_owned(), |rest, name| format!("${{{name}:-{rest}}}"));
        let script = format!(r#"if [ "{rank}" = 0 ]; then exec "$@" <"$0"; else exec "$@"; fi"#);
        let pipe = format!("/proc/{}/fd/{}", std::process::id(), reader.as_raw_fd());
        ["/bin/sh".to_owned(), "-c".into(), script, pipe].map(OsString::from).into()
    }

    /// Makes it the standard input of `command`.
    pub fn attach(&mut self, command: &mut Command) {
        if let Some(stdio) = self.stdio.take() {
            command.stdin(stdio);
        }
    }

    /// Stores the part that the program has read with its run. Call it once the job has ended, and before
    /// [`Recording::finish`], which deletes the runtime's [`UnreadNote`].
    pub fn keep_in(self, recording: &Recording) -> io::Result<()> {
        let note = UnreadNote::find(&recording.folder);
        let keep_all_but = |written: &Written, unread: u64| {
            let length = written.length.saturating_sub(unread);
            if length <= MAX_INPUT {
                recording.keep_input(&written.start[..length as usize]);
            } else {
                tracing::debug!(
                    "the input is not kept for a replay, since the program has read {length} bytes"
                );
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
            // Without an `UnreadNote`, nothing shows that the program has read any of its input.
            Route::Forwarded(written) => {
                keep_all_but(&locked(&written), note.map_or(u64::MAX, |note| note.buffered + note.waiting));
            }
        }
        Ok(())
    }
}

/// Copies until the source ends. `written` is locked for each write, so it always agrees with the pipe. The
/// pipe is polled first and each write is small, so none blocks while it holds the lock.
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
    /// What is left in the C library's buffer for `stdin`.
    buffered: u64,
    /// What is left in rank 0's pipe, where that is known.
    waiting: u64,
}

impl UnreadNote {
    /// Reads the runtime's notes in a run's folder. Where a script has run several programs, it takes the
    /// note of the program that left least unread.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::layout::{INPUT, Store};
    use crate::store::manifest::RunSetting;

    #[test]
    fn only_the_part_of_a_file_that_the_program_has_read_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { path: folder.path().join("store") };
        let recording = store.begin(None, Vec::new(), None, RunSetting::default()).unwrap();
        fs::write(folder.path().join("input"), "before read unread").unwrap();
        let mut program_side = File::open(folder.path().join("input")).unwrap();
        program_side.read_exact(&mut [0; 7]).unwrap();

        let input = JobInput::new(Some(program_side.try_clone().unwrap()), None).unwrap();
        program_side.read_exact(&mut [0; 4]).unwrap();
        input.keep_in(&recording).unwrap();
        assert_eq!(fs::read_to_string(recording.folder.join(INPUT)).unwrap(), "read");
    }
}
