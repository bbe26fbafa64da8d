//! What the recorder has kept of one call on one rank: parts of the memory before and after it, and how it used them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

/// The recorder fills fresh blocks with this byte.
const UNSET_BYTE: u8 = 0xA5;
/// The recorder tracks memory in lines of this many bytes.
const LINE: u64 = 64;

/// A block of the heap.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub length: u64,
    /// `malloc`, `new` or `new[]`.
    pub allocator: &'static str,
    /// Whether the call itself has made it.
    pub is_new: bool,
}

/// Some of a process's memory at one moment.
#[derive(Clone, Default)]
pub struct Image {
    /// By their addresses.
    pub blocks: BTreeMap<u64, Block>,
    /// Runs of bytes by their addresses. No two of them adjoin.
    pub extents: BTreeMap<u64, Vec<u8>>,
}

impl Image {
    pub fn bytes(&self, address: u64, length: u64) -> Option<&[u8]> {
        let (start, bytes) = self.extents.range(..=address).next_back()?;
        bytes.get((address - start) as usize..)?.get(..length as usize)
    }

    /// The unsigned number in so many bytes, which are at most 8.
    pub fn bits(&self, address: u64, length: u64) -> Option<u64> {
        let mut word = [0; 8];
        word.get_mut(..length as usize)?.copy_from_slice(self.bytes(address, length)?);
        Some(u64::from_le_bytes(word))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.bits(address, 8)
    }

    /// Whether these bytes are missing, or have never been set. One byte may have any value, so its neighbours decide.
    pub fn is_unset(&self, address: u64, length: u64) -> bool {
        let is_filler = |start: u64, length: u64| {
            self.bytes(start, length).is_some_and(|bytes| bytes.iter().all(|byte| *byte == UNSET_BYTE))
        };
        self.bytes(address, length).is_none()
            || is_filler(address, length.max(4))
            || length < 4 && is_filler((address + length).saturating_sub(4), 4)
    }

    /// The block that holds `address` or ends at it.
    pub fn block_at(&self, address: u64) -> Option<(u64, Block)> {
        let (start, block) = self.blocks.range(..=address).next_back()?;
        (address <= start + block.length).then_some((*start, *block))
    }

    /// The parts of `range` that the image has.
    pub fn parts_of(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.extents.range(..=range.start).next_back().map_or(range.start, |(start, _)| *start);
        let extents = self.extents.range(first..range.end.max(first));
        let parts = extents
            .map(move |(start, bytes)| range.start.max(*start)..range.end.min(start + bytes.len() as u64));
        parts.filter(|part| !part.is_empty())
    }

    /// Puts `bytes` in place of what the image has at `address`.
    pub fn overwrite(&mut self, address: u64, bytes: &[u8]) {
        let end = address + bytes.len() as u64;
        let adjoining =
            self.extents.range(..=end).rev().take_while(|(start, old)| *start + old.len() as u64 >= address);
        let adjoining = Vec::from_iter(adjoining.map(|(start, _)| *start));
        let start = adjoining.last().map_or(address, |first| address.min(*first));
        let mut joined = Vec::new();
        let old = adjoining.into_iter().filter_map(|start| self.extents.remove_entry(&start));
        for (at, part) in old.chain([(address, bytes.to_vec())]) {
            let offset = (at - start) as usize;
            joined.resize(joined.len().max(offset + part.len()), 0);
            joined[offset..offset + part.len()].copy_from_slice(&part);
        }
        self.extents.insert(start, joined);
    }
}

/// Which bytes of a line a call has used, with a bit for each.
#[derive(Clone, Copy, Default)]
pub struct LineUse {
    /// Those that it read before it wrote them.
    pub read: u64,
    pub written: u64,
}

/// How a call has used memory.
#[derive(Clone, Default)]
pub struct Accesses {
    /// By the addresses of the lines.
    pub lines: BTreeMap<u64, LineUse>,
    /// The pointers that were given to MPI with no known length.
    pub passed: BTreeSet<u64>,
}

impl Accesses {
    /// The addresses in `range` whose bit is set in the mask that `mask_of` gives for their line.
    fn bytes_in(
        &self,
        range: Range<u64>,
        mask_of: fn(&LineUse) -> u64,
    ) -> impl DoubleEndedIterator<Item = u64> {
        let Range { start, end } = range;
        self.lines.range(start - start % LINE..end.max(start)).flat_map(move |(line, used)| {
            let mask = mask_of(used);
            (start.max(*line)..end.min(line + LINE)).filter(move |address| mask >> (address - line) & 1 == 1)
        })
    }

    pub fn has_read(&self, range: Range<u64>) -> bool {
        self.bytes_in(range, |line| line.read).next().is_some()
    }

    pub fn has_written(&self, range: Range<u64>) -> bool {
        self.bytes_in(range, |line| line.written).next().is_some()
    }

    /// The last byte of `range` that was read or written.
    pub fn last_used(&self, range: Range<u64>) -> Option<u64> {
        self.bytes_in(range, |line| line.read | line.written).next_back()
    }
}

/// What a call uses besides memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Services {
    /// It calls an MPI function, so MPI must have been started.
    pub started_mpi: bool,
    /// It communicates, or asks about its place among the ranks.
    pub other_ranks: bool,
    /// It reads a clock whose readings a test can't replay.
    pub clock: bool,
}

/// A communicator, as a test can make it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Communicator {
    /// The ranks that its members have in the world.
    pub members: Vec<u64>,
    /// For each dimension of its grid, the size and then whether it is periodic.
    pub grid: Vec<u64>,
}

/// A message that a call has sent or received, on `MPI_COMM_WORLD` and with a predefined datatype.
#[derive(Clone, Debug)]
pub struct Message {
    pub is_sent: bool,
    /// Whether it was received from any source.
    pub is_wildcard: bool,
    pub peer: u32,
    pub tag: u64,
    pub count: u64,
    /// The bits of the datatype's handle.
    pub datatype: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub before: Image,
    pub after: Image,
    pub accesses: Accesses,
    pub services: Services,
    /// The address of each argument, and the bytes from there on if it lies on the stack.
    pub arguments: Vec<(u64, Option<Vec<u8>>)>,
    /// The address of the result.
    pub result: Option<u64>,
    /// These three are by the bits of their handles. A derived datatype is described as in a file of state.
    pub datatypes: HashMap<u64, String>,
    pub communicators: HashMap<u64, Communicator>,
    pub predefined_handles: HashMap<u64, String>,
    /// All of its communication, if that consists of messages that another rank can play.
    pub messages: Option<Vec<Message>>,
    /// The times that it has read, in the ticks of `agents/recorder/clocks.h`.
    pub clock_readings: Vec<i64>,
}

impl Snapshot {
    /// Whether some of these bytes differ between the two images.
    pub fn has_changed(&self, range: Range<u64>) -> bool {
        let both = self.before.parts_of(range).flat_map(|part| self.after.parts_of(part));
        both.into_iter().any(|Range { start, end }| {
            self.before.bytes(start, end - start) != self.after.bytes(start, end - start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overwritten_bytes_join_the_extents_around_them() {
        let mut image =
            Image { extents: [(10, vec![1, 2]), (14, vec![5, 6]), (20, vec![9])].into(), ..Image::default() };
        image.overwrite(11, &[7, 3, 4]);
        assert_eq!(image.extents, [(10, vec![1, 7, 3, 4, 5, 6]), (20, vec![9])].into());
        assert_eq!(Vec::from_iter(image.parts_of(12..30)), [12..16, 20..21]);
    }

    #[test]
    fn one_byte_like_the_filler_is_a_value() {
        let bytes = vec![1, UNSET_BYTE, 2, UNSET_BYTE, UNSET_BYTE, UNSET_BYTE, UNSET_BYTE];
        let image = Image { extents: [(8, bytes)].into(), ..Image::default() };
        assert_eq!([9, 11, 14, 15].map(|address| image.is_unset(address, 1)), [false, true, true, true]);
    }
}
