//! Gives each communicator an id that all of its ranks work out alike, without a message. The id is a hash of
//! the parent's id, of how many communicators have been made from that parent, and of the members.

use std::rc::Rc;

use crate::format::INVALID;
use crate::hashing::Map;
use crate::process::hash;

#[derive(Clone, Default)]
pub struct Communicator {
    /// 0 if it was made without passing through the wrappers, or reaches into another job.
    pub id: u64,
    /// The world rank of each rank that a send or receive can name.
    peers: Rc<[i32]>,
}

impl Communicator {
    /// The world rank of a rank of this communicator. Wildcards and `NOBODY` stay as they are.
    pub fn world_rank(&self, peer: i32) -> i32 {
        usize::try_from(peer).map_or(peer, |peer| self.peers.get(peer).copied().unwrap_or(INVALID))
    }

    /// The words of a MEMBERS record.
    pub fn members(&self) -> Vec<u32> {
        let mut words = vec![self.id as u32, (self.id >> 32) as u32];
        let mut rest = &self.peers[..];
        while let [first, others @ ..] = rest {
            let step = others.first().map_or(0, |second| second.wrapping_sub(*first));
            let count = 1 + rest.windows(2).take_while(|pair| pair[1].wrapping_sub(pair[0]) == step).count();
            words.extend([*first as u32, step as u32, count as u32]);
            rest = &rest[count..];
        }
        words
    }

    /// How many ranks a send or receive can name.
    pub fn size(&self) -> usize {
        self.peers.len()
    }

    /// The rank in this communicator of a world rank.
    pub fn local_rank(&self, world_rank: i32) -> Option<i32> {
        self.peers.iter().position(|peer| *peer == world_rank).map(|rank| rank as i32)
    }
}

#[derive(Default)]
pub struct Communicators {
    by_handle: Map<u64, Communicator>,
    /// The handle that was last asked for, which is usually the next too, and its communicator.
    latest: (Option<u64>, Communicator),
    /// How many communicators have been made from each origin: a parent's id, or a hash of the members.
    made: Map<u64, u64>,
}

impl Communicators {
    /// An unknown handle gives a communicator with id 0 and no ranks.
    #[inline(always)]
    pub fn get(&mut self, handle: u64) -> &Communicator {
        if self.latest.0 != Some(handle) {
            self.look_up(handle);
        }
        &self.latest.1
    }

    #[inline(never)]
    fn look_up(&mut self, handle: u64) {
        self.latest = (Some(handle), self.by_handle.get(&handle).cloned().unwrap_or_default());
    }

    /// Adds a new communicator. `parent` is the one whose ranks all made this call, if there is one.
    pub fn add(&mut self, handle: u64, parent: Option<u64>, local: &[i32], remote: &[i32]) {
        let hash_of = |ranks: &[i32]| hash(ranks.iter().map(|rank| *rank as u64));
        // The two sides of an intercommunicator see the same two groups the other way round.
        let members = hash_of(local).wrapping_add(hash_of(remote));
        let origin = parent.map_or(members, |parent| self.get(parent).id);
        let id = self.next_id(origin, members);
        let id = if local.contains(&INVALID) || remote.contains(&INVALID) { 0 } else { id };
        let peers = if remote.is_empty() { local } else { remote };
        self.by_handle.insert(handle, Communicator { id, peers: peers.into() });
        self.latest.0 = None;
    }

    /// Adds a duplicate of `parent`.
    pub fn copy(&mut self, handle: u64, parent: u64) {
        let parent = self.get(parent).clone();
        let id = self.next_id(parent.id, 0);
        self.by_handle.insert(handle, Communicator { id, ..parent });
        self.latest.0 = None;
    }

    /// Counts a call that gave this rank `MPI_COMM_NULL`, so that its count stays equal to that of the ranks
    /// which got a communicator.
    pub fn skip(&mut self, parent: u64) {
        let origin = self.get(parent).id;
        self.next_id(origin, 0);
    }

    pub fn remove(&mut self, handle: u64) {
        self.by_handle.remove(&handle);
        self.latest.0 = None;
    }

    fn next_id(&mut self, origin: u64, members: u64) -> u64 {
        let count = self.made.entry(origin).or_default();
        *count += 1;
        if origin == 0 { 0 } else { hash([origin, *count, members]) | 1 }
    }
}
