//! Joins the ranks' collective calls: those on one communicator match in the order in which they are made.

use foldhash::HashMap;
use vali_model::Rank;
use vali_model::mpi::{self, OPERATIONS};
use vali_runtime_shim::trace::{Collective, Peer};

use crate::Job;
use crate::signatures::Signature;

// Of `__vali_shape`.
const SCATTER: u32 = 2;
const GATHER: u32 = 3;
const ALLGATHER: u32 = 4;
const ALLTOALL: u32 = 5;

/// A rank's call: the position of its trace, and its own in that.
pub type Attendee = (usize, usize);

pub struct Meetings<'a> {
    job: &'a Job,
    /// The calls of all meetings, which are numbered in the order of their first rank's calls.
    calls: Vec<(u32, u32)>,
    /// Where each meeting's calls start, and then where the last one's end.
    starts: Vec<u32>,
    /// For each trace, the meeting of each of its calls.
    of: Vec<Vec<u32>>,
}

/// Two calls of one meeting that don't agree.
pub struct Disagreement {
    pub calls: [Attendee; 2],
    /// What each does.
    pub phrases: [String; 2],
    /// It is in the types of their data.
    pub in_types: bool,
}

pub fn name(call: &Collective) -> &'static str {
    mpi::functions()
        .find(|function| function.code() == call.function)
        .map_or("a collective", |function| function.plain_name())
}

impl<'a> Meetings<'a> {
    pub fn new(job: &'a Job) -> Self {
        let (mut of, mut starts, mut numbers) = (Vec::new(), vec![0], HashMap::<_, Vec<u32>>::default());
        for (position, trace) in job.traces.iter().enumerate() {
            let mut ordinals = HashMap::<u64, usize>::default();
            let number = |call: &Collective| {
                let ordinal = *ordinals.entry(call.comm).and_modify(|ordinal| *ordinal += 1).or_default();
                // A communicator that was made out of sight joins no ranks.
                let known =
                    numbers.entry((call.comm, if call.comm == 0 { position } else { 0 })).or_default();
                if ordinal == known.len() {
                    known.push(starts.len() as u32 - 1);
                    starts.push(0);
                }
                starts[known[ordinal] as usize] += 1;
                known[ordinal]
            };
            of.push(Vec::from_iter(trace.collectives.iter().map(number)));
        }
        // Sizes become ends, and those become starts as each meeting is filled from its last call.
        (1..starts.len()).for_each(|meeting| starts[meeting] += starts[meeting - 1]);
        let mut calls = vec![(0, 0); of.iter().map(Vec::len).sum()];
        for (trace, own) in of.iter().enumerate().rev() {
            for (index, meeting) in own.iter().enumerate() {
                starts[*meeting as usize] -= 1;
                calls[starts[*meeting as usize] as usize] = (trace as u32, index as u32);
            }
        }
        Meetings { job, calls, starts, of }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    fn calls(&self, meeting: usize) -> &[(u32, u32)] {
        &self.calls[self.starts[meeting] as usize..self.starts[meeting + 1] as usize]
    }

    /// In the order of their ranks.
    pub fn attendees(
        &self,
        meeting: usize,
    ) -> impl DoubleEndedIterator<Item = Attendee> + ExactSizeIterator + Clone {
        self.calls(meeting).iter().map(|(trace, index)| (*trace as usize, *index as usize))
    }

    pub fn first(&self, meeting: usize) -> Attendee {
        let (trace, index) = self.calls(meeting)[0];
        (trace as usize, index as usize)
    }

    pub fn of(&self, (trace, index): Attendee) -> usize {
        self.of[trace][index] as usize
    }

    pub fn call(&self, (trace, index): Attendee) -> &'a Collective {
        &self.job.traces[trace].collectives[index]
    }

    /// The members of a call's communicator that have not made it, as far as those are known.
    pub fn absent(&self, attendee: Attendee) -> Vec<Rank> {
        let (present, call) = (self.calls(self.of(attendee)), self.call(attendee));
        let is_present = |rank: &Rank| {
            present.binary_search_by_key(rank, |(trace, _)| self.job.traces[*trace as usize].rank).is_ok()
        };
        match call.comm == 0 || (present.len() == call.size as usize && !call.bridged) {
            true => Vec::new(),
            false => {
                self.job.traces[attendee.0].members(call.comm).filter(|rank| !is_present(rank)).collect()
            }
        }
    }

    fn signature(&self, attendee: Attendee, side: usize) -> Option<Signature<'a>> {
        Signature::of(&self.job.traces[attendee.0], self.call(attendee).data[side])
    }

    pub fn bytes(&self, attendee: Attendee) -> u64 {
        let own = (0..2).filter_map(|side| self.signature(attendee, side)).map(Signature::bytes).max();
        own.unwrap_or(0).saturating_mul(self.call(attendee).size.into())
    }

    pub fn disagreement(&self, meeting: usize) -> Option<Disagreement> {
        let (attendees, first) = (&Vec::from_iter(self.attendees(meeting)), self.call(self.first(meeting)));
        let differ = |is_same: &dyn Fn(&Collective) -> bool, phrase: &dyn Fn(&Collective) -> String| {
            let calls = [attendees[0], *attendees.iter().find(|other| !is_same(self.call(**other)))?];
            Some(Disagreement { calls, phrases: calls.map(|call| phrase(self.call(call))), in_types: false })
        };
        let root = |call: &Collective| match call.root {
            Peer::Rank(root) => format!("names rank {root} as the root of {}", name(call)),
            _ => format!("names no root for {}", name(call)),
        };
        let operation = |call: &Collective| {
            format!(
                "gives {} {}",
                name(call),
                OPERATIONS.get(call.operation as usize).unwrap_or(&OPERATIONS[0])
            )
        };
        differ(&|call| call.function == first.function, &|call| format!("calls {}", name(call)))
            .or_else(|| differ(&|call| call.bridged || call.function == 0 || call.root == first.root, &root))
            .or_else(|| differ(&|call| call.operation == first.operation, &operation))
            .or_else(|| self.data_disagreement(attendees, first))
    }

    fn data_disagreement(&self, attendees: &[Attendee], first: &Collective) -> Option<Disagreement> {
        let side = |side: usize| {
            attendees.iter().filter_map(move |own| Some((*own, side, self.signature(*own, side)?)))
        };
        let parts_of = |which| side(which).filter(|(.., data)| !first.varies || data.bytes() > 0);
        let parts = || parts_of(0).chain(parts_of(1));
        let between = |parts: [(Attendee, usize, String); 2], in_types| Disagreement {
            calls: [parts[0].0, parts[1].0],
            phrases: parts
                .map(|(_, side, data)| format!("{} {data} in {}", ["sends", "expects"][side], name(first))),
            in_types,
        };
        let type_clash = |mut pair: [(Attendee, usize, Signature); 2]| {
            pair.sort_by_key(|(_, side, _)| *side);
            let [one, other] = pair;
            let [its, theirs] = one.2.clash(other.2)?;
            Some(between([(one.0, one.1, its.into()), (other.0, other.1, theirs.into())], true))
        };
        if first.varies && first.shape == ALLTOALL {
            // Types match pair by pair (MPI 3.1, 5.8). A part must fit every part of the other side only
            // if it involves all ranks. Otherwise it must fit one.
            for which in [0, 1].into_iter().filter(|which| side(1 - which).count() == first.size as usize) {
                for part in parts_of(which) {
                    let mut clashes = parts_of(1 - which).map(|other| type_clash([part, other]));
                    let clash = match self.call(part.0).involves_all[which] {
                        true => clashes.flatten().next(),
                        false => clashes.next().flatten().filter(|_| clashes.all(|clash| clash.is_some())),
                    };
                    if clash.is_some() {
                        return clash;
                    }
                }
            }
        } else {
            // The ranks of a gather need only agree with its root, which may take their data as MPI_PACKED.
            let one = if first.shape == GATHER { parts_of(1).next() } else { parts().next() }?;
            for other in parts() {
                if let Some(clash) = type_clash([one, other]) {
                    return Some(clash);
                }
                if !first.varies && one.2.bytes() != other.2.bytes() {
                    let mut pair = [one, other];
                    pair.sort_by_key(|(_, side, _)| *side);
                    return Some(between(
                        pair.map(|(call, side, data)| (call, side, data.to_string())),
                        false,
                    ));
                }
            }
        }

        // Counts that vary must add up, if every rank says what it has.
        let size = first.size as usize;
        let expected =
            [if first.shape == SCATTER { 1 } else { size }, if first.shape == GATHER { 1 } else { size }];
        if !first.varies || [0, 1].map(|own| side(own).count()) != expected {
            return None;
        }
        let [sent, received] =
            [0, 1].map(|own| side(own).map(|(.., data)| u128::from(data.bytes())).sum::<u128>());
        let received = if first.shape == ALLGATHER { received / size as u128 } else { received };
        let total = |own: usize, bytes: u128| {
            Some((side(own).next_back()?.0, own, format!("its part of {bytes} bytes")))
        };
        (sent != received).then_some(between([total(0, sent)?, total(1, received)?], false))
    }
}
