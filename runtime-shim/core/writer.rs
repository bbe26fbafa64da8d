//! Appends records to a trace. After each record, one atomic store to the header commits it, so the trace is
//! valid however the process ends.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::backing::Backing;
use crate::codec::{self, WIDTH, token};
use crate::encoder::Encoder;
use crate::format::{self, header, kind};
use crate::{copying, live_header};

/// The most that goes before the words of a plain record: its token, zeros and its first word.
const PLAIN_HEAD: usize = 8;

pub struct Writer {
    encoder: Encoder,
    backing: Backing,
    length_field: &'static AtomicU64,
    commit_field: &'static AtomicU64,
    /// The rest of the newest chunk. There is always room in it for a record of padding.
    free: &'static mut [u8],
    /// How many bytes follow the header.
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
        let length_field = wide(header::LENGTH);
        let commit_field = wide(header::COMMIT);
        length_field.store(backing.length as u64, Ordering::Relaxed);
        wide(0).store(u64::from_ne_bytes(*format::MAGIC), Ordering::Release);
        // SAFETY: the backing's memory is aligned and never unmapped.
        unsafe { live_header::attach(start) };
        let encoder = Encoder::default();
        Ok(Writer { encoder, backing, length_field, commit_field, free, written: 0, checksum: 0 })
    }

    /// Starts copying a trace that is not mapped. Call it once the trace says which process it belongs to.
    pub fn publish(&self) -> io::Result<()> {
        if self.backing.is_mapped { Ok(()) } else { copying::start() }
    }

    /// Appends a record through the encoder. `call` is the number of the MPI call that made the record, or 0.
    /// `words` must not be empty.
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

    /// For a rank that is about to wait for a message. If the records of its reply would fill the present run
    /// of predicted pieces, this writes that run's token now, while the rank is idle, so that the reply goes
    /// out sooner.
    #[inline(always)]
    pub fn flush_before_waiting(&mut self) -> io::Result<()> {
        /// The records of a reply: a completion, a use and a send.
        const REPLY: u32 = 3;
        if self.encoder.run + REPLY >= token::MAX_RUN {
            self.encoder.token(token::NOTHING);
            self.write_tokens()?;
            self.commit();
        }
        Ok(())
    }

    /// Appends a record as it is, so that a reader can find it without decoding the others.
    pub fn plain(&mut self, kind: u32, words: &[u32]) -> io::Result<()> {
        self.make_room(PLAIN_HEAD + 4 * words.len())?;
        self.begin_plain(kind, |_| words.len());
        for word in words {
            self.put(&word.to_le_bytes());
        }
        self.commit();
        Ok(())
    }

    /// Appends a unit's cells, and gives their address. `so_far` are the cells as the unit set them before it
    /// was registered.
    pub fn cells(&mut self, so_far: &[u8]) -> io::Result<*mut u8> {
        let words = so_far.len().div_ceil(4);
        if words > format::MAX_RECORD_WORDS {
            return Err(io::Error::other("a unit has more than 67 million probes"));
        }
        self.make_room(PLAIN_HEAD + 4 * words)?;
        self.begin_plain(kind::CELLS, |_| words);
        let offset = header::SIZE + self.written;
        let cells = self.take(4 * words);
        cells[..so_far.len()].copy_from_slice(so_far);
        copying::add_cells(offset, cells);
        self.commit();
        Ok(cells.as_mut_ptr())
    }

    /// Writes the token and the first word of a plain record. `words` is given the most words that would fit in
    /// the chunk, and gives the record's length.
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
        self.encoder.tokens = tokens;
        self.encoder.run = run;
        Ok(())
    }

    /// If `bytes` don't fit in the present chunk, fills that with padding and starts another.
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

    /// Takes the next bytes of the chunk, without adding them to the checksum.
    fn take(&mut self, count: usize) -> &'static mut [u8] {
        let taken;
        (taken, self.free) = std::mem::take(&mut self.free).split_at_mut(count);
        self.written += count;
        taken
    }

    /// Appends bytes, and adds them to the checksum.
    fn put(&mut self, bytes: &[u8]) {
        for (place, byte) in self.take(bytes.len()).iter_mut().zip(bytes) {
            *place = *byte;
            self.checksum = format::mix(self.checksum, (*byte).into());
        }
    }

    #[inline(always)]
    fn commit(&self) {
        self.commit_field
            .store(codec::commit(self.written, self.encoder.run, self.checksum), Ordering::Release);
    }
}
