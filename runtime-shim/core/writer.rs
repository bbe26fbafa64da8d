//! Appends records to a trace, which is valid after each, however the process ends.

use std::io;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};

use crate::backing::Backing;
use crate::codec::{self, WIDTH, token};
use crate::copying;
use crate::encoder::Encoder;
use crate::format::{self, header, kind};

/// The most that goes before the words of a plain record: its token, zeros and its first word.
const PLAIN_HEAD: usize = 8;

/// The header, which signal handlers and hot paths reach without a lock.
static HEADER: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// The header's 32-bit field at `offset`, while there is a trace.
#[inline(always)]
pub fn field(offset: usize) -> Option<&'static AtomicU32> {
    let header = HEADER.load(Ordering::Acquire);
    // SAFETY: the header is mapped for the life of the process, and its fields are aligned.
    (!header.is_null()).then(|| unsafe { AtomicU32::from_ptr(header.add(offset).cast()) })
}

/// Enters a thread among the header's blocked ones, or takes it out.
pub fn set_blocked(thread: u32, is_blocked: bool) {
    let (old, new) = if is_blocked { (0, thread) } else { (thread, 0) };
    let mut places = (header::THREADS..header::SIZE).step_by(4).filter_map(field);
    places.any(|place| place.compare_exchange(old, new, Ordering::Relaxed, Ordering::Relaxed).is_ok());
}

/// Stops a forked child from writing to its parent's header.
pub fn detach() {
    HEADER.store(null_mut(), Ordering::Release);
}

pub struct Writer {
    encoder: Encoder,
    backing: Backing,
    length_field: &'static AtomicU64,
    commit_field: &'static AtomicU64,
    /// The rest of the newest chunk. There is always room in it for a record of padding.
    free: &'static mut [u8],
    written: usize,
    checksum: u32,
}

impl Writer {
    pub fn create(path: &Path) -> io::Result<Writer> {
        let (backing, first) = Backing::create(path, 2 * header::SIZE)?;
        let (head, free) = first.split_at_mut(header::SIZE);
        let flags = if backing.is_mapped { 0 } else { format::COPIED };
        for (at, value) in
            [(header::FORMAT, format::FORMAT), (header::PID, std::process::id()), (header::FLAGS, flags)]
        {
            head[at..at + 4].copy_from_slice(&value.to_ne_bytes());
        }
        let start = head.as_mut_ptr();
        // SAFETY: the header's wide fields are aligned, inside `head`, and only ever used as atomics.
        let wide = |offset: usize| unsafe { AtomicU64::from_ptr(start.add(offset).cast()) };
        let (length_field, commit_field) = (wide(header::LENGTH), wide(header::COMMIT));
        length_field.store(backing.length as u64, Ordering::Relaxed);
        wide(0).store(u64::from_ne_bytes(*format::MAGIC), Ordering::Release);
        HEADER.store(start, Ordering::Release);
        let encoder = Encoder::default();
        Ok(Writer { encoder, backing, length_field, commit_field, free, written: 0, checksum: 0 })
    }

    /// Call it once the trace says whose it is.
    pub fn publish(&self) -> io::Result<()> {
        if self.backing.is_mapped { Ok(()) } else { copying::start() }
    }

    /// A record of a kind that loops repeat, made by `call` if that is known. It has at least one word.
    #[inline(always)]
    pub fn record(&mut self, kind: u32, call: u32, words: &[u32]) -> io::Result<()> {
        let mut rest = words;
        while rest.len() > WIDTH {
            self.encoder.piece(kind, call, &rest[..WIDTH], true);
            rest = &rest[WIDTH..];
        }
        self.encoder.piece(kind, call, rest, false);
        if !self.encoder.tokens.is_empty() {
            self.write_tokens()?;
        }
        self.commit();
        Ok(())
    }

    /// For a rank that is about to wait. It ends a run that the reply would fill, which is then on its way sooner.
    #[inline(always)]
    pub fn use_pause(&mut self) -> io::Result<()> {
        /// A completion, a use and a send.
        const REPLY: u32 = 3;
        if self.encoder.run + REPLY >= token::MAX_RUN {
            self.encoder.token(token::NOTHING);
            self.write_tokens()?;
            self.commit();
        }
        Ok(())
    }

    /// A record that a reader can find without decoding the others.
    pub fn plain(&mut self, kind: u32, words: &[u32]) -> io::Result<()> {
        self.make_room(PLAIN_HEAD + 4 * words.len())?;
        self.begin_plain(kind, |_| words.len());
        words.iter().for_each(|word| self.put(&word.to_le_bytes()));
        self.commit();
        Ok(())
    }

    /// Room for a unit's cells, starting with those that it set before it was registered.
    pub fn cells(&mut self, so_far: &[u8]) -> io::Result<*mut u8> {
        let words = so_far.len().div_ceil(4);
        if words > format::MAX_RECORD_WORDS {
            return Err(io::Error::other("a unit has more than 67 million probes"));
        }
        self.make_room(PLAIN_HEAD + 4 * words)?;
        self.begin_plain(kind::CELLS, |_| words);
        let (offset, cells) = (header::SIZE + self.written, self.take(4 * words));
        cells[..so_far.len()].copy_from_slice(so_far);
        copying::add_cells(offset, cells);
        self.commit();
        Ok(cells.as_mut_ptr())
    }

    /// `words` gives the record's length from the most that would fit.
    fn begin_plain(&mut self, kind: u32, words: impl FnOnce(usize) -> usize) {
        self.put(&[(token::PLAIN << token::RUN_BITS | self.encoder.run) as u8]);
        self.encoder.run = 0;
        self.take(self.written.next_multiple_of(4) - self.written);
        let words = words(self.free.len() / 4 - 1) as u32;
        self.put(&(kind | words << 8).to_le_bytes());
    }

    #[inline(never)]
    fn write_tokens(&mut self) -> io::Result<()> {
        let mut tokens = std::mem::take(&mut self.encoder.tokens);
        // The pieces that were predicted since come after these tokens, and so after any padding.
        let run = std::mem::take(&mut self.encoder.run);
        self.make_room(tokens.len())?;
        self.put(&tokens);
        tokens.clear();
        (self.encoder.tokens, self.encoder.run) = (tokens, run);
        Ok(())
    }

    fn make_room(&mut self, bytes: usize) -> io::Result<()> {
        if self.free.len() < bytes + PLAIN_HEAD {
            let chunk = self.backing.grow(bytes + PLAIN_HEAD)?;
            self.length_field.store(self.backing.length as u64, Ordering::Release);
            self.begin_plain(kind::PADDING, |most| most);
            self.take(self.free.len());
            self.free = chunk;
        }
        Ok(())
    }

    /// The next bytes, which are outside the checksum.
    fn take(&mut self, count: usize) -> &'static mut [u8] {
        let taken;
        (taken, self.free) = std::mem::take(&mut self.free).split_at_mut(count);
        self.written += count;
        taken
    }

    fn put(&mut self, bytes: &[u8]) {
        for (place, byte) in self.take(bytes.len()).iter_mut().zip(bytes) {
            (*place, self.checksum) = (*byte, format::mix(self.checksum, (*byte).into()));
        }
    }

    #[inline(always)]
    fn commit(&self) {
        self.commit_field
            .store(codec::commit(self.written, self.encoder.run, self.checksum), Ordering::Release);
    }
}
