//! Reads what the recorder has logged in one run. `agents/recorder/hooks.h` writes it.

use std::collections::{BTreeMap, HashMap};

use super::memory::{Block, Communicator, Image, LineUse, Message, Services, Snapshot};

const RECORD_MARK: u64 = 0x5641_5445_5354_4131;
const SURVEYED_CALL: u64 = 0;
const BEFORE_CALL: u64 = 1;
const ALLOCATORS: [&str; 3] = ["malloc", "new", "new[]"];

/// One call on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    /// A position in [`super::types::ProgramTypes::instances`].
    pub instance: usize,
    /// How many calls of the instance the rank had made before.
    pub number: u64,
    pub rank: u32,
}

pub struct SurveyedCall {
    pub services: Services,
    /// How often it read or wrote memory.
    pub accesses: u64,
    /// About how many different floating-point values it read, apart from zero.
    pub distinct_values: u64,
    /// A key of [`Log::paths`].
    pub path: u64,
    /// The addresses that its callers' calls return to, from `main` on. It is empty for a call that is deep below `main`.
    pub callers: Vec<u64>,
}

#[derive(Default)]
pub struct Log {
    pub surveyed: BTreeMap<CallId, SurveyedCall>,
    /// The addresses of the basic blocks that some call has run, by their hash.
    pub paths: HashMap<u64, Vec<u64>>,
    pub snapshots: BTreeMap<CallId, Snapshot>,
}

/// The bytes that are left of a record. Each method gives `None` if they run out.
struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(usize::try_from(length).ok()?)?;
        self.0 = rest;
        Some(taken)
    }

    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take(8)?.try_into().ok()?))
    }

    fn rest(mut self) -> Vec<u64> {
        std::iter::from_fn(|| self.word()).collect()
    }

    /// Words after their count.
    fn list(&mut self) -> Option<Vec<u64>> {
        (0..self.word()?).map(|_| self.word()).collect()
    }

    /// Bytes after their count.
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.word()?;
        self.take(length.checked_next_multiple_of(8)?)?.get(..length as usize)
    }

    fn services(&mut self) -> Option<Services> {
        let bits = self.word()?;
        Some(Services { started_mpi: bits & 1 != 0, other_ranks: bits & 2 != 0, clock: bits & 4 != 0 })
    }

    fn image(&mut self) -> Option<Image> {
        let mut image = Image::default();
        while let start @ 1.. = self.word()? {
            let length = self.word()?;
            let allocator = ALLOCATORS.get(self.word()? as usize)?;
            image.blocks.insert(start, Block { length, allocator, is_new: self.word()? != 0 });
        }
        while let start @ 1.. = self.word()? {
            image.extents.insert(start, self.bytes()?.to_vec());
        }
        Some(image)
    }

    fn message(&mut self) -> Option<Message> {
        Some(Message {
            is_sent: self.word()? != 0,
            is_wildcard: self.word()? != 0,
            peer: self.word()? as u32,
            tag: self.word()?,
            count: self.word()?,
            datatype: self.word()?,
            bytes: self.bytes()?.to_vec(),
        })
    }

    /// A snapshot that still lacks its image from before the call.
    fn after_call(&mut self) -> Option<Snapshot> {
        let mut snapshot = Snapshot { services: self.services()?, ..Snapshot::default() };
        snapshot.result = Some(self.word()?).filter(|address| *address > 0);
        for _ in 0..self.word()? {
            let address = self.word()?;
            let bytes = Some(self.bytes()?).filter(|bytes| bytes.iter().any(|byte| *byte != 0));
            snapshot.arguments.push((address, bytes.map(Vec::from)));
        }
        for _ in 0..self.word()? {
            snapshot
                .accesses
                .lines
                .insert(self.word()?, LineUse { read: self.word()?, written: self.word()? });
        }
        snapshot.accesses.passed.extend(Words(self.bytes()?).rest());
        let mut communicators = Words(self.bytes()?);
        while let Some(handle) = communicators.word() {
            snapshot
                .communicators
                .insert(handle, Communicator { members: communicators.list()?, grid: communicators.list()? });
        }
        let has_only_messages = self.word()? != 0;
        let mut messages = Words(self.bytes()?);
        snapshot.messages = has_only_messages.then(|| std::iter::from_fn(|| messages.message()).collect());
        let mut datatypes = Words(self.bytes()?);
        while let Some(handle) = datatypes.word() {
            snapshot.datatypes.insert(handle, String::from_utf8_lossy(datatypes.bytes()?).into());
        }
        snapshot.clock_readings = Words(self.bytes()?).rest().into_iter().map(u64::cast_signed).collect();
        while let name @ [_, ..] = self.bytes()? {
            snapshot.predefined_handles.insert(self.word()?, String::from_utf8_lossy(name).into());
        }
        snapshot.after = self.image()?;
        Some(snapshot)
    }
}

impl Log {
    /// A job that was stopped may have left its last record unfinished. Reading ends at the first such record.
    pub fn read(bytes: &[u8]) -> Log {
        let mut log = Log::default();
        // The image from before a call is written by another process, so the two records come in either order.
        let mut images_before = HashMap::new();
        let mut unfinished = Vec::new();
        let mut rest = Words(bytes);
        let mut read_record = || {
            (rest.word()? == RECORD_MARK).then_some(())?;
            let length = rest.word()?.checked_sub(2)?.checked_mul(8)?;
            let mut record = Words(rest.take(length)?);
            let [kind, rank, process, instance, number] = [(); 5].map(|()| record.word());
            let call = CallId { instance: instance? as usize, number: number?, rank: rank? as u32 };
            match kind? {
                SURVEYED_CALL => {
                    let surveyed = SurveyedCall {
                        services: record.services()?,
                        accesses: record.word()?,
                        distinct_values: record.word()?,
                        path: record.word()?,
                        callers: record.list()?,
                    };
                    log.paths.entry(surveyed.path).or_insert_with(|| record.rest());
                    log.surveyed.insert(call, surveyed);
                }
                BEFORE_CALL => _ = images_before.insert((call, process), record.image()?),
                _ => unfinished.push((call, process, record.after_call()?)),
            }
            Some(())
        };
        while read_record().is_some() {}
        for (call, process, snapshot) in unfinished {
            if let Some(before) = images_before.remove(&(call, process)) {
                log.snapshots.insert(call, Snapshot { before, ..snapshot });
            }
        }
        log
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_is_cut_anywhere_keeps_its_whole_records() {
        let record = |number: u64| [RECORD_MARK, 13, SURVEYED_CALL, 1, 0, 2, number, 3, 40, 5, 77, 0, 0x4010];
        let bytes =
            Vec::from_iter([record(0), record(1)].as_flattened().iter().flat_map(|word| word.to_le_bytes()));
        for length in 0..=bytes.len() {
            assert_eq!(Log::read(&bytes[..length]).surveyed.len(), length / 104);
        }
        let log = Log::read(&bytes);
        let call = &log.surveyed[&CallId { instance: 2, number: 1, rank: 1 }];
        assert_eq!(
            (call.accesses, call.services.other_ranks, &log.paths[&call.path][..]),
            (40, true, &[0x4010][..])
        );
    }
}
