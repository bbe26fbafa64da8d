//! What one rank asks of the others, and the MPI calls that ask it.

use vali_front::tree::Tree;
use vali_model::mpi::{Kind, Role};

use super::trace::Actor;
use super::value::Value;
use crate::file_outlines::Site;
use crate::mpi_call::{Buffer, MpiCall, constants_for};
use crate::place::{Part, Place};

const LONGEST: usize = 120;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum End {
    Finished,
    /// It has returned to a caller, or has called code that is out of sight.
    Open,
    /// What it does next is not known.
    #[default]
    Lost,
    Aborted,
}

#[derive(Default)]
pub struct Trace {
    pub operations: Vec<(Site, Operation)>,
    pub end: End,
    /// The variable and subscript of each pending request, with its operation.
    pub requests: Vec<(usize, Value, usize)>,
    /// A nonblocking collective, with its request. It is followed only if it is waited for at once.
    pub started: Option<((usize, Value), Site, Collective)>,
}

pub enum Operation {
    Send(Message, Mode),
    Receive(Message),
    /// For these earlier operations.
    Wait(Vec<usize>),
    Collective(Collective),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

#[derive(Clone, Copy)]
pub struct Data {
    pub count: Value,
    pub datatype: Value,
}

pub struct Message {
    /// None for any source.
    pub peer: Option<i64>,
    pub tag: Value,
    pub data: Data,
}

pub struct Collective {
    pub name: &'static str,
    pub root: Value,
    pub operator: Value,
    pub given: Option<Data>,
    pub taken: Option<Data>,
}

impl<'a> Actor<'a, '_> {
    fn argument(&self, call: MpiCall<'a>, role: Role) -> Value {
        let Some(position) = call.function.position(role) else { return Value::Unknown };
        let (tree, allowed) = (&call.arguments[position], constants_for(&call.function.parameters[position]));
        self.stage.unit.constants.name_among(tree, allowed).map_or_else(|| self.value(tree), Value::Named)
    }

    fn data(&self, buffer: Option<Buffer<'a>>) -> Data {
        let value = |tree: Option<&'a Tree>| tree.map_or(Value::Unknown, |tree| self.value(tree));
        Data {
            count: value(buffer.and_then(|own| own.count)),
            datatype: value(buffer.and_then(|own| own.datatype)),
        }
    }

    fn is_followed(&mut self, call: MpiCall<'a>) -> bool {
        let own = self.argument(call, Role::Communicator);
        matches!(own, Value::Named("MPI_COMM_WORLD") | Value::Initial(_))
            && *self.communicator.get_or_insert(own) == own
    }

    fn add(&mut self, site: Site, operation: Operation) -> usize {
        self.trace.operations.push((site, operation));
        self.trace.operations.len() - 1
    }

    fn request(&self, tree: &'a Tree) -> Option<(usize, Value)> {
        let place = Place::pointee(tree).filter(|place| place.fields().next().is_none())?;
        let index = match place.path.last() {
            Some(Part::Index(index)) => self.value(index),
            Some(Part::Somewhere) => Value::Unknown,
            _ => Value::Number(0),
        };
        Some((place.id(), index))
    }

    pub fn communicate(&mut self, site: Site, call: MpiCall<'a>) -> Result<(), End> {
        match call.function.kind {
            _ if self.trace.operations.len() > LONGEST => return Err(End::Lost),
            Kind::WaitAll if self.trace.started.is_some() => {
                let waited = call.get(Role::Requests).and_then(|own| self.request(own));
                let started = self
                    .trace
                    .started
                    .take()
                    .filter(|own| Some(own.0) == waited && call.name() == "MPI_Wait");
                let (_, site, collective) = started.ok_or(End::Lost)?;
                self.add(site, Operation::Collective(collective));
            }
            _ if self.trace.started.is_some() && call.communicates() => return Err(End::Lost),
            Kind::Rank | Kind::Size if self.is_followed(call) => {
                let value = if call.function.kind == Kind::Rank { self.rank } else { self.size };
                self.frame.left.insert(1, Value::Number(value));
            }
            Kind::Transfer if self.is_followed(call) => return self.transfer(site, call),
            _ if call.involves_all() && self.is_followed(call) => match call.get(Role::NewRequest) {
                Some(request) => {
                    self.trace.started =
                        Some((self.request(request).ok_or(End::Lost)?, site, self.collective(call)))
                }
                None => _ = self.add(site, Operation::Collective(self.collective(call))),
            },

            Kind::WaitAll => self.wait(site, call),
            Kind::Transfer | Kind::Persistent | Kind::Assemble => return Err(End::Lost),
            _ if call.involves_all() || call.name() == "MPI_Cancel" => return Err(End::Lost),
            _ => {}
        }
        Ok(())
    }

    fn transfer(&mut self, site: Site, call: MpiCall<'a>) -> Result<(), End> {
        let halves = [
            (Role::Destination, Role::SendTag, Role::SendBuffer),
            (Role::Source, Role::ReceiveTag, Role::ReceiveBuffer),
        ];
        let mode = match call.name().to_ascii_lowercase() {
            name if name.contains("ssend") => Mode::Synchronous,
            name if name.contains("bsend") => Mode::Buffered,
            _ => Mode::Standard,
        };
        let mut posted = Vec::new();
        for (side, tag, buffer) in halves.into_iter().filter(|(side, ..)| call.get(*side).is_some()) {
            let peer = match self.argument(call, side) {
                Value::Named("MPI_PROC_NULL") => continue,
                Value::Named("MPI_ANY_SOURCE") if side == Role::Source => None,
                Value::Number(peer) => Some(peer),
                _ => return Err(End::Lost),
            };
            let message = Message {
                peer,
                tag: self.argument(call, tag),
                data: self.data(call.buffer(&[buffer, Role::ReplaceBuffer])),
            };
            let operation = if side == Role::Source {
                Operation::Receive(message)
            } else {
                Operation::Send(message, mode)
            };
            posted.push(self.add(site, operation));
        }
        match call.get(Role::NewRequest).map(|request| self.request(request)) {
            None => _ = self.add(site, Operation::Wait(posted)),
            Some(Some((id, index))) => {
                self.trace.requests.extend(posted.into_iter().map(|own| (id, index, own)))
            }
            Some(None) => {}
        }
        Ok(())
    }

    fn wait(&mut self, site: Site, call: MpiCall<'a>) {
        let Some((id, Value::Number(first))) = call.get(Role::Requests).and_then(|own| self.request(own))
        else {
            return;
        };
        let count = call.get(Role::RequestCount).map_or(Some(1), |count| self.value(count).number());
        let waited = first..first.saturating_add(count.unwrap_or(0));
        let is_waited = |(own, index, _): &mut (usize, Value, usize)| {
            *own == id && index.number().is_some_and(|own| waited.contains(&own))
        };
        let operations = self.trace.requests.extract_if(.., is_waited).map(|(.., own)| own).collect();
        self.add(site, Operation::Wait(operations));
    }

    fn collective(&self, call: MpiCall<'a>) -> Collective {
        let data = |role| {
            let is_used =
                |own: &Buffer| self.stage.unit.constants.name_among(own.address, &["MPI_IN_PLACE"]).is_none();
            call.buffer(&[role, Role::InOut]).filter(is_used).map(|buffer| self.data(Some(buffer)))
        };
        Collective {
            name: call.name(),
            root: self.argument(call, Role::Root),
            operator: call.operator().map_or(Value::Unknown, |own| self.value(own)),
            given: data(Role::Contribution),
            taken: data(Role::Outcome),
        }
    }
}
