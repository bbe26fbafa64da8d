//! Turns a trace's records into operations and events.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use foldhash::HashMap;
use vali_model::mpi::Flow;
use vali_model::{DefId, Rank, UnitHash};

use super::{
    Action, Arrival, Chain, Collective, Data, Datatype, Event, Fault, Operation, Peer, Pending, Receive,
    Start, Trace, UnitCells,
};
use crate::format::{self, kind};

/// Its methods give `None` for a record that makes no sense.
#[derive(Default)]
pub struct Reader {
    trace: Trace,
    /// A unit whose cells come next: hash, base and span.
    unit: Option<(UnitHash, u32, u32)>,
    module: Option<PathBuf>,
    /// The forms of operations by their records, and by what became of an earlier form.
    posted: HashMap<[u32; 12], u32>,
    completed: HashMap<u128, u32>,
    claimed: HashMap<(u32, Chain), u32>,
    collectives: HashMap<[u32; 17], u32>,
    /// Lists of uses, by an earlier list and one more number.
    use_lists: HashMap<u64, u32>,
}

fn whole(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn bytes(words: &[u32]) -> impl Iterator<Item = u8> {
    words.iter().flat_map(|word| word.to_le_bytes())
}

fn path(words: &[u32]) -> PathBuf {
    OsString::from_vec(bytes(words).take_while(|byte| *byte != 0).collect()).into()
}

fn start(words: &[u32]) -> Option<Start> {
    let text = Vec::from_iter(bytes(words));
    let end = text.iter().rposition(|byte| *byte == b'.')?.checked_sub(1)?;
    let mut parts = text[..end].split(|byte| *byte == 0).map(|part| OsString::from_vec(part.into()));
    let (folder, threads) = (parts.next()?.into(), parts.next()?.to_string_lossy().parse().ok());
    Some(Start { folder, threads, arguments: parts.collect() })
}

/// `words`, with zeros for the last ones where an earlier vali didn't write them.
#[inline(always)]
fn padded<const N: usize>(words: &[u32], least: usize) -> Option<[u32; N]> {
    let longer = || std::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
    words.try_into().ok().or_else(|| (words.len() == least).then(longer))
}

fn peer(word: u32) -> Peer {
    match word as i32 {
        0.. => Peer::Rank(Rank(word)),
        format::ANY => Peer::Any,
        format::NOBODY => Peer::Nobody,
        _ => Peer::Unknown,
    }
}

/// An operation's form, but for what it does. `words` start as those of sends and receives both do.
fn form(words: &[u32], flags: u32, datatype: u32, action: Action) -> Operation {
    Operation {
        chain: [words[0], words[1], words[2], words[3]],
        comm: whole(words[4], words[5]),
        peer: peer(words[6]),
        tag: (words[7] as i32 != format::ANY).then_some(0),
        void: false,
        blocks: flags & (format::BLOCKS | format::IMPOSED) == format::BLOCKS,
        data: Data { datatype, count: 0 },
        action,
    }
}

fn collective(words: [u32; 17]) -> Option<Collective> {
    let [a, b, c, d, low, high, size, flow, root, function, flags, shape, operation, rest @ ..] = words;
    Some(Collective {
        chain: [a, b, c, d],
        comm: whole(low, high),
        size,
        flow: [Flow::None, Flow::All, Flow::FromRoot, Flow::ToRoot]
            .into_iter()
            .find(|f| *f as u32 == flow)?,
        root: peer(root),
        function,
        blocks: flags & format::BLOCKS != 0,
        varies: flags & format::VARIES != 0,
        involves_all: [0, 1].map(|side| flags & format::SENDS_TO_ALL << side != 0),
        bridged: flags & format::BRIDGED != 0,
        shape,
        operation,
        data: [0, 1].map(|side| Data { datatype: rest[side], count: rest[2 + side] }),
    })
}

/// The position of what `key` stands for, which is made and added if it is new.
#[inline(always)]
fn intern<K: std::hash::Hash + Eq, T>(
    known: &mut HashMap<K, u32>,
    key: K,
    all: &mut Vec<T>,
    make: impl FnOnce(&[T]) -> Option<T>,
) -> Option<u32> {
    if let Some(position) = known.get(&key) {
        return Some(*position);
    }
    all.push(make(all)?);
    known.insert(key, all.len() as u32 - 1);
    Some(all.len() as u32 - 1)
}

impl Reader {
    pub fn finish(self) -> Option<Trace> {
        (self.trace.rank.0 < self.trace.size).then_some(self.trace)
    }

    /// A record for which [`format::is_plain`] holds.
    pub fn plain(&mut self, kind: u32, payload: &[u8]) -> Option<()> {
        match kind {
            kind::PADDING => return Some(()),
            kind::CELLS => return self.cells(payload),
            _ => {}
        }
        let words = Vec::from_iter(payload.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
        let trace = &mut self.trace;
        match (kind, &words[..]) {
            (kind::PROCESS, &[job_low, job_high, low, high, rank, size]) => {
                trace.initialized = trace.size != 0;
                if !trace.initialized {
                    trace.launched = size;
                }
                (trace.job, trace.started) = (whole(job_low, job_high), whole(low, high));
                (trace.rank, trace.size) = (Rank(rank), size);
            }
            (kind::EXECUTABLE, _) => trace.executable = path(&words),
            (kind::MODULE, _) => self.module = Some(path(&words)),
            (kind::UNIT, &[low, high, base, span]) => {
                self.unit = Some((UnitHash(whole(low, high)), base, span))
            }
            (kind::START, _) => trace.start = start(&words),
            _ => return None,
        }
        Some(())
    }

    fn cells(&mut self, payload: &[u8]) -> Option<()> {
        let (hash, base, span) = self.unit.take()?;
        let cells =
            payload.get(..span as usize).filter(|cells| cells.iter().fold(0, |all, cell| all | cell) <= 1)?;
        self.trace.units.push(UnitCells {
            hash,
            module: self.module.clone(),
            base,
            cells: cells.iter().map(|cell| *cell == 1).collect(),
        });
        Some(())
    }

    /// Any other record.
    #[inline(always)]
    pub fn record(&mut self, kind: u32, words: &[u32]) -> Option<()> {
        match (kind, words) {
            (kind::SEND, _) => self.send(words),
            (kind::POST, _) => self.receive(words),
            (kind::DONE, &[operation, source, tag, result, batch]) => {
                self.done(self.operation(operation)?, source, tag, result, operation.wrapping_sub(batch))
            }
            (kind::USE, &[batch, number]) => self.used(batch, number),
            _ => self.rarer(kind, words),
        }
    }

    fn rarer(&mut self, kind: u32, words: &[u32]) -> Option<()> {
        let trace = &mut self.trace;
        match (kind, words) {
            (kind::AWAIT, &[flags, ref numbers @ ..]) => {
                let wait = &mut trace.wait;
                wait.pending.clear();
                (wait.needs_all, wait.has_foreign) =
                    (flags & format::NEEDS_ALL != 0, flags & format::FOREIGN != 0);
                let is_sure = flags & format::IMPOSED == 0 && wait.needs_all;
                for number in numbers {
                    let pending = self.pending(*number)?;
                    self.trace.wait.pending.push(pending);
                    if is_sure {
                        self.trace.events.push(Event::Awaited(pending));
                    }
                }
            }
            (kind::FAULT, &[kind, call, other, ref text @ ..]) => {
                trace.faults.push(Fault {
                    kind,
                    calls: [call, other],
                    text: path(text).to_string_lossy().into(),
                });
            }
            (kind::LEAK, &[number]) => {
                let pending = self.pending(number)?;
                self.trace.leaks.push(pending);
            }
            (kind::TYPE, &[bytes, times, ref runs @ ..]) => {
                let runs = runs.as_chunks::<2>().0.iter().map(|[basic, count]| (*basic, *count)).collect();
                trace.types.push(Datatype { bytes, times, runs });
            }
            (kind::MEMBERS, &[low, high, ref runs @ ..]) => {
                _ = trace.members.insert(whole(low, high), runs.as_chunks().0.into())
            }
            (kind::OUTCOME, &[ordinal, _, ..]) => trace.outcomes.push(ordinal, &words[1..]),
            (kind::CLAIM, &[operation, a, b, c, d]) => {
                let (index, chain) = (self.operation(operation)?, [a, b, c, d]);
                let all = &mut self.trace.operations;
                let old = all.form_ids.get(index);
                let claimed = |forms: &[Operation]| Some(Operation { chain, ..forms[old as usize] });
                all.form_ids.set(index, intern(&mut self.claimed, (old, chain), &mut all.forms, claimed)?);
            }
            (kind::COLLECTIVE, _) => {
                let (words, index) = (padded::<17>(words, 9)?, trace.collectives.len());
                let all = &mut trace.collectives;
                all.form_ids
                    .push(intern(&mut self.collectives, words, &mut all.forms, |_| collective(words))?);
                trace.events.push(Event::Collective(index));
                self.wait_for(words[10], Pending::Collective(index));
                (index < format::COLLECTIVE as usize).then_some(())?;
            }
            (kind::STEP, &[frame, format::NODE, number]) => trace.events.push(Event::Node { frame, number }),
            (kind::STEP, &[frame, _, number]) => trace.events.push(Event::Branch { frame, number }),
            _ => return None,
        }
        Some(())
    }

    #[inline(always)]
    fn send(&mut self, words: &[u32]) -> Option<()> {
        let [a, b, c, d, low, high, to, tag, def, digest, flags, datatype, count] = padded::<13>(words, 10)?;
        let key =
            [a, b, c, d, low, high, to, (tag as i32 == format::ANY).into(), def, digest, flags, datatype];
        let form = intern(&mut self.posted, key, &mut self.trace.operations.forms, |_| {
            let (def, buffered) = (def.checked_sub(1).map(DefId), flags & format::BUFFERED != 0);
            Some(form(words, flags, datatype, Action::Send { def, digest, buffered }))
        })?;
        self.post(form, flags, tag, count)
    }

    #[inline(always)]
    fn receive(&mut self, words: &[u32]) -> Option<()> {
        let [a, b, c, d, low, high, from, tag, flags, datatype, count, chosen] = padded::<12>(words, 9)?;
        let is_choice = from as i32 == format::ANY && flags & format::UNCOUNTED == 0;
        // A send has 0 or 1 in this place.
        let way = 2 + u32::from(tag as i32 == format::ANY);
        let key = [a, b, c, d, low, high, from, way, chosen, words.len() as u32, flags, datatype];
        let all = &mut self.trace.operations;
        let form = intern(&mut self.posted, key, &mut all.forms, |_| {
            let (peeks, forced) = (flags & format::PEEKS != 0, flags & format::FORCED != 0);
            let forced_to = (forced && words.len() == 12).then_some(Rank(chosen));
            let receive = Receive { peeks, forced, forced_to, choice: is_choice.then_some(0), arrival: None };
            Some(form(words, flags, datatype, Action::Receive(receive)))
        })?;
        if is_choice {
            all.choices.push(all.form_ids.len() as u32);
        }
        self.post(form, flags, tag, count)
    }

    #[inline(always)]
    fn post(&mut self, form: u32, flags: u32, tag: u32, count: u32) -> Option<()> {
        let all = &mut self.trace.operations;
        let index = all.len();
        all.form_ids.push(form);
        all.tags.push(if tag as i32 == format::ANY { 0 } else { tag });
        all.counts.push(count);
        all.use_lists.push(0);
        self.trace.events.push(Event::Posted(index));
        self.wait_for(flags, Pending::Operation(index));
        (index < format::COLLECTIVE as usize).then_some(())
    }

    /// `batch` is counted back from the operation.
    #[inline(always)]
    fn done(&mut self, index: usize, source: u32, tag: u32, result: u32, batch: u32) -> Option<()> {
        let all = &mut self.trace.operations;
        let (old, void) = (all.form_ids.get(index), result == format::VOID);
        let key =
            u128::from(whole(old, source)) << 64 | u128::from(whole(result, if void { 0 } else { batch }));
        let new = intern(&mut self.completed, key, &mut all.forms, |forms| {
            let mut own = Operation { void, ..forms[old as usize] };
            if let (Action::Receive(receive), false) = (&mut own.action, void) {
                receive.arrival =
                    Some(Arrival { source: peer(source), tag: 0, has_data: result == format::DATA, batch });
            }
            Some(own)
        })?;
        all.form_ids.set(index, new);
        let own = &all.forms[new as usize];
        if !void && own.receive().is_some() {
            if own.tag.is_none() {
                all.tags.set(index, tag);
            }
            self.trace.events.push(Event::Completed(index));
        }
        Some(())
    }

    #[inline(always)]
    fn used(&mut self, batch: u32, number: u32) -> Option<()> {
        let Some(first) = self.operation(batch) else { return Some(()) };
        let all = &mut self.trace.operations;
        let old = all.use_lists.get(first);
        if all.uses(old).next() != Some(number) {
            let list =
                intern(&mut self.use_lists, whole(old, number), &mut all.uses, |_| Some((old, number)))?;
            all.use_lists.set(first, list + 1);
        }
        Some(())
    }

    #[inline(always)]
    fn operation(&self, number: u32) -> Option<usize> {
        (number as usize).checked_sub(1).filter(|index| *index < self.trace.operations.len())
    }

    fn pending(&self, number: u32) -> Option<Pending> {
        let Some(collective) = number.checked_sub(format::COLLECTIVE) else {
            return self.operation(number).map(Pending::Operation);
        };
        let index = (collective as usize).checked_sub(1)?;
        (index < self.trace.collectives.len()).then_some(Pending::Collective(index))
    }

    #[inline(always)]
    fn wait_for(&mut self, flags: u32, pending: Pending) {
        if flags & format::BLOCKS != 0 {
            let wait = &mut self.trace.wait;
            wait.pending.clear();
            wait.pending.push(pending);
            (wait.needs_all, wait.has_foreign) = (true, false);
        }
    }
}
