//! What an MPI call asks of other ranks, and what it leaves in the caller's memory.

use vali_model::mpi::{Flow, Kind, MpiFunction, Role};
use vali_model::{Call, Expr, Slot};

use super::memory::{Object, Value};
use super::{Machine, Next, Run, StateId};
use crate::proof::paths::Known;
use crate::proof::scene::{counts_of, is_deferred, is_event, written_by};
use crate::proof::values::{Comm, Int, Payload};
use crate::{CallRef, Site};

/// The `int`s of a longer message are not followed.
const MAX_PAYLOAD: i64 = 4;
/// Nor the requests of a longer array.
const MAX_REQUESTS: i64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Envelope {
    pub peer: Int,
    pub tag: Int,
    pub comm: Option<Comm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Completion {
    AtOnce,
    Request(Object),
    Unseen,
}

pub enum Act {
    Send {
        site: Site,
        envelope: Envelope,
        payload: Payload,
        is_synchronous: bool,
    },
    Receive {
        site: Site,
        envelope: Envelope,
        completion: Completion,
    },
    Probe(Envelope),
    /// A collective. With `has_data` it can't return before those ranks have arrived that `flow` says.
    Meet {
        flow: Flow,
        comm: Option<Comm>,
        root: Int,
        has_data: bool,
        payload: Payload,
    },
    Await(Vec<Object>),
}

/// What is known of a message that has been received.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reply {
    pub source_and_tag: Option<[Int; 2]>,
    pub payload: Payload,
}

pub fn argument<'c>(call: &'c Call, mpi: &MpiFunction, role: Role) -> &'c Expr {
    mpi.position(role).and_then(|index| call.arguments.get(index)).unwrap_or(&Expr::Unknown)
}

impl<'a> Machine<'a> {
    /// Whether the machine knows better what `call` does to `slot` than that its value ends beforehand.
    pub(super) fn writes_itself(&self, call: CallRef, slot: &Slot) -> bool {
        let made = call.get(self.slice.scene.program);
        self.slice.scene.follows(call)
            && written_by(made).any(|pointer| matches!(pointer, Expr::Address(own) if own == slot))
    }

    pub(super) fn call_mpi(&mut self, run: &mut Run, call: CallRef, mpi: &MpiFunction) -> Next {
        let (made, is_followed) = (call.get(self.slice.scene.program), self.slice.scene.follows(call));
        if is_followed && is_event(mpi, self.slice.has_replies) {
            self.park(run.clone(), true);
            return Next::Stop;
        }
        let results = if is_followed { self.results(run, made, mpi) } else { Vec::new() };
        self.overwrite(run, made, mpi, results);
        Next::Leave
    }

    fn mpi_call(&self, run: &Run) -> Option<(&'a Call, &'static MpiFunction)> {
        let function = self.function(run);
        let call = &function.calls[function.nodes[run.frame().node].call?];
        Some((call, call.mpi_function()?))
    }

    fn site(&self, run: &Run) -> Option<Site> {
        let scene = self.slice.scene;
        let mut calls = run.frames.iter().rev().filter_map(|frame| {
            Some(CallRef {
                function: frame.function,
                call: scene.function(frame.function).nodes[frame.node].call?,
            })
        });
        let mut site = Site { call: calls.next()?, via: Default::default() };
        let callers = calls.take(scene.context).take_while(|call| !call.get(scene.program).unchained);
        site.via.iter_mut().zip(callers).for_each(|(via, call)| *via = Some(call));
        Some(site)
    }

    pub(super) fn communicator(&mut self, run: &Run, expr: &'a Expr) -> Option<Comm> {
        if let Value::Comm(comm) = self.value(run, expr)? { Some(comm) } else { None }
    }

    /// `count` elements from `pointer` on.
    pub(super) fn elements(&mut self, run: &Run, pointer: &'a Expr, count: i64) -> Vec<Object> {
        let first = self.target(run, pointer);
        first.map_or(Vec::new(), |first| (0..count).map(|by| self.memory.moved(first, Some(by))).collect())
    }

    /// The `int`s of the buffer that is the argument at `index`, if they are few.
    fn buffer(&mut self, run: &Run, call: &'a Call, index: Option<usize>) -> Option<Vec<Object>> {
        let [pointer, count, ..] = call.arguments.get(index.filter(|_| call.moves_ints)?..)? else {
            return None;
        };
        let count = self.int(run, count).constant().filter(|count| (1..=MAX_PAYLOAD).contains(count))?;
        Some(self.elements(run, pointer, count)).filter(|elements| !elements.is_empty())
    }

    fn payload(&mut self, run: &Run, call: &'a Call, index: Option<usize>) -> Payload {
        let buffer = self.buffer(run, call, index).filter(|_| self.slice.has_replies);
        let mut payload =
            Vec::from_iter(buffer.into_iter().flatten().map(|element| Value::int(run.cells.get(element))));
        while payload.pop_if(|last| *last == Int::ANY).is_some() {}
        payload
    }

    fn requests(&mut self, run: &Run, call: &'a Call, mpi: &MpiFunction) -> Option<Vec<Object>> {
        let count = mpi
            .position(Role::RequestCount)
            .map_or(Int::of(1), |_| self.int(run, argument(call, mpi, Role::RequestCount)));
        let count = count.constant().filter(|count| *count <= MAX_REQUESTS)?;
        Some(self.elements(run, argument(call, mpi, Role::Requests), count))
    }

    /// What the event at `state` does, in order.
    pub fn acts(&mut self, state: StateId) -> Vec<Act> {
        let Some(run) = &self.is_event(state).then(|| self.resume(state)) else { return Vec::new() };
        let Some(((call, mpi), site)) = self.mpi_call(run).zip(self.site(run)) else { return Vec::new() };
        let given = |role| argument(call, mpi, role);
        let comm = self.communicator(run, given(Role::Communicator));
        let [outgoing, incoming] =
            [(Role::Destination, Role::SendTag), (Role::Source, Role::ReceiveTag)].map(|(peer, tag)| {
                Envelope { peer: self.int(run, given(peer)), tag: self.int(run, given(tag)), comm }
            });
        match mpi.kind {
            Kind::Collective(flow) => {
                let has_data = counts_of(call, mpi).all(|count| self.int(run, count).bounds().0 > 0);
                let (root, payload) =
                    (self.int(run, given(Role::Root)), self.payload(run, call, mpi.position(Role::InOut)));
                return vec![Act::Meet { flow, comm, root, has_data, payload }];
            }
            Kind::Probe => return vec![Act::Probe(incoming)],
            Kind::WaitAll => {
                let mut requests = self.requests(run, call, mpi).unwrap_or_default();
                requests.retain(|request| run.cells.get(*request) == Some(Value::Posted));
                return vec![Act::Await(requests)];
            }
            _ => {}
        }
        let mut acts = Vec::new();
        if mpi.sends() {
            let payload =
                self.payload(run, call, mpi.position(Role::SendBuffer).or(mpi.position(Role::ReplaceBuffer)));
            acts.push(Act::Send {
                site,
                envelope: outgoing,
                payload,
                is_synchronous: mpi.name.starts_with("MPI_Ssend"),
            });
        }
        if mpi.receives() {
            let request =
                self.target(run, given(Role::NewRequest)).filter(|request| self.memory.is_exact(*request));
            let completion = match mpi.position(Role::NewRequest) {
                _ if is_deferred(mpi) => Completion::Unseen,
                Some(_) => request.map_or(Completion::Unseen, Completion::Request),
                None => Completion::AtOnce,
            };
            acts.push(Act::Receive { site, envelope: incoming, completion });
        }
        acts
    }

    pub(super) fn complete(&mut self, run: &mut Run, reply: &Reply) {
        let Some((call, mpi)) = self.mpi_call(run) else { return };
        let mut results = Vec::new();
        let filled = [Role::ReceiveBuffer, Role::ReplaceBuffer, Role::InOut]
            .into_iter()
            .find_map(|role| mpi.position(role));
        let buffer = self.buffer(run, call, filled).unwrap_or_default();
        results
            .extend(buffer.into_iter().zip(&reply.payload).map(|(element, int)| (element, Value::of(*int))));
        let status = mpi.parameters.iter().zip(&call.arguments).find(|(own, _)| own.c_type == "MPI_Status *");
        let status = status.and_then(|(_, pointer)| self.target(run, pointer));
        if let Some((status, values)) = status.zip(reply.source_and_tag).filter(|_| mpi.name != "MPI_Waitall")
        {
            for (name, value) in ["MPI_SOURCE", "MPI_TAG"].into_iter().zip(values) {
                results.extend(self.memory.field_named(status, name).map(|field| (field, Value::of(value))));
            }
        }
        let request = self.target(run, argument(call, mpi, Role::NewRequest));
        results.extend(
            request
                .filter(|_| mpi.receives() && self.slice.has_replies)
                .map(|own| (own, Some(Value::Posted))),
        );
        self.overwrite(run, call, mpi, results);
    }

    fn is_root(&mut self, run: &Run, call: &'a Call, mpi: &MpiFunction) -> bool {
        let comm = self.communicator(run, argument(call, mpi, Role::Communicator));
        comm.is_some_and(|comm| comm.is_numbered)
            && self.int(run, argument(call, mpi, Role::Root)) == Int::Exact(self.class.rank)
    }

    /// Ends the values of all that a call may write, then stores those that are known.
    fn overwrite(
        &mut self,
        run: &mut Run,
        call: &'a Call,
        mpi: &MpiFunction,
        results: Vec<(Object, Option<Value>)>,
    ) {
        let (mut objects, mut sets) = (Vec::new(), Vec::new());
        if mpi.name == "MPI_Bcast" && self.is_root(run, call, mpi) {
            return;
        }
        for (index, (parameter, pointer)) in mpi.parameters.iter().zip(&call.arguments).enumerate() {
            if !written_by(call).any(|written| std::ptr::eq(written, pointer)) {
                continue;
            }
            let Some(first) = self.target(run, pointer) else {
                sets.push(self.slice.aliases.target(run.frame().function, pointer));
                continue;
            };
            let known = match parameter.role {
                Role::Result | Role::NewRequest | Role::Makes | Role::Commits | Role::Frees => {
                    Some(vec![first])
                }
                Role::Out if mpi.name == "MPI_Cart_shift" => Some(vec![first]),
                Role::Requests => self.requests(run, call, mpi),
                Role::ReceiveBuffer | Role::ReplaceBuffer | Role::InOut if mpi.has_sites() => {
                    self.buffer(run, call, Some(index))
                }
                _ => None,
            };
            objects.extend(known.unwrap_or_else(|| vec![self.memory.moved(first, None)]));
        }
        objects.extend(call.result.as_ref().and_then(|slot| self.object(run, slot)));
        sets.into_iter().for_each(|set| self.memory.forget(&mut run.cells, set));
        for (object, value) in objects.into_iter().map(|object| (object, None)).chain(results) {
            self.memory.write(&mut run.cells, object, value);
        }
    }

    /// The values of `slots` at an event; with `reply`, once it is over.
    pub fn known(
        &mut self,
        state: StateId,
        reply: Option<&Reply>,
        slots: impl Iterator<Item = &'a Slot>,
    ) -> Known<'a> {
        let mut run = self.resume(state);
        reply.into_iter().for_each(|reply| self.complete(&mut run, reply));
        let value = |slot: &'a Slot| match run.cells.get(self.object(&run, slot)?)? {
            Value::Int(int) => Some((slot, int)),
            _ => None,
        };
        slots.filter_map(value).collect()
    }
}
