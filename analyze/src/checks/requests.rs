//! What happens to a request, and to its buffer, between its start and its completion.

use vali_model::mpi::{self, Role};

use super::Study;
use super::arguments::number_of;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{Site, Unit};
use crate::mpi_call::{Buffer, MpiCall};
use crate::outline::{Access, Mode, Outline};
use crate::place::{Part, Place, variable_of};

struct Request<'a> {
    unit: &'a Unit<'a>,
    outline: &'a Outline<'a>,
    site: Site,
    call: MpiCall<'a>,
    place: Place<'a>,
}

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    for (site, call) in unit.mpi_calls() {
        let Some(place) = call.get(Role::NewRequest).and_then(Place::pointee) else { continue };
        let request = Request { unit, outline: &unit.outlines[site.function], site, call, place };
        if request.is_local() {
            request.completion(facts);
        }
        if call.is_nonblocking() {
            call.buffers().for_each(|buffer| request.flight(buffer, facts));
        }
    }
}

impl<'a> Request<'a> {
    fn is_local(&self) -> bool {
        self.outline.is_local(self.place.root) && self.place.is_inside()
    }

    fn user(&self, access: &Access) -> Option<MpiCall<'a>> {
        self.unit.mpi(self.site.to(access.by?.0))
    }

    /// The accesses from `from` on that may complete it: all but those that only set the variable.
    fn uses(&self, from: usize) -> impl Iterator<Item = (usize, &'a Access<'a>)> {
        let all = self.outline.uses(self.place.id(), from..usize::MAX);
        all.filter(|(step, own)| {
            !matches!(own.mode, Mode::Declare | Mode::Write) && !self.outline.only_compares(*step)
        })
    }

    fn completion(&self, facts: &mut Facts) {
        let (outline, site, name) = (self.outline, self.site, self.place.name());
        let from = outline.loops_around(site.step).last().map_or(site.step, |scope| outline.start(scope));
        let is_aliased = self.uses(0).any(|(_, own)| own.mode == Mode::Lend || own.by.is_none());
        let users = Vec::from_iter(self.uses(from).filter_map(|(step, own)| Some((step, self.user(own)?))));
        if is_aliased {
            return;
        } else if self.call.function.kind == mpi::Kind::Persistent {
            if !users.iter().any(|(_, own)| own.name().starts_with("MPI_Start"))
                && users.iter().any(|(_, own)| own.completes())
            {
                facts.note(site, Fact::RequestNeverStarted).about(name);
            }
            return;
        }
        match users[..] {
            [] => _ = facts.note(site, Fact::RequestNeverCompleted).about(name),
            [(step, only)]
                if only.name().starts_with("MPI_Test") && outline.loops_around(step).next().is_none() =>
            {
                facts.note(site, Fact::RequestTestedOnce).about(name).with(site.to(step));
            }
            _ => {
                if let Some(step) = self.overwritten() {
                    facts.note(site, Fact::RequestOverwritten).about(name).with(site.to(step));
                }
            }
        }
    }

    /// The step that starts another operation in the same variable while this one is pending.
    fn overwritten(&self) -> Option<usize> {
        let (outline, step) = (self.outline, self.site.step);
        let slot = |place: &Place<'a>| match place.path[..] {
            [] | [Part::First] => Some(0),
            [Part::Index(index)] => self.unit.constant(self.site.function, index),
            _ => None,
        };
        let (own, next_use) =
            (slot(&self.place)?, self.uses(step).next().map_or(usize::MAX, |(step, _)| step));
        let scope = outline.steps[step].scope;
        if outline.as_loop(scope).is_some()
            && self.uses(outline.start(scope)).all(|(step, _)| !outline.holds(scope, step))
        {
            return Some(step);
        }
        let mut later = outline
            .uses(self.place.id(), step..next_use)
            .filter(|(_, own)| own.by.is_some_and(|(by, _)| by != step));
        later
            .find(|(at, access)| slot(&access.place) == Some(own) && outline.dominates(step, *at))
            .map(|(at, _)| at)
    }

    fn flight(&self, buffer: Buffer<'a>, facts: &mut Facts) {
        let (unit, outline, site) = (self.unit, self.outline, self.site);
        let Some(place) = Place::pointee(buffer.address) else { return };
        let may_complete = |step: &usize| match outline.call(*step) {
            Some(call) => {
                MpiCall::of(call).map_or(!call.callee.foreign, |own| own.get(Role::Requests).is_some())
            }
            None => false,
        };
        let end = (site.step + 1..outline.steps.len()).find(may_complete);
        let is_looped = outline
            .loops_around(site.step)
            .any(|scope| outline.steps_of(scope).any(|step| may_complete(&step)));
        if end.is_none()
            && !is_looped
            && !self.is_local()
            && outline.is_local(place.root)
            && place.is_inside()
        {
            facts.note(site, Fact::BufferEndsInFlight).about(place.name());
        }
        // A derived datatype may leave gaps for others to use.
        let datatype = buffer.datatype.and_then(|own| unit.named(site.function, own, &[]));
        if place.is_indexed() || datatype.is_none_or(|own| number_of(own).is_none() && own != "MPI_CHAR") {
            return;
        }
        let only_reads = matches!(buffer.role, Role::SendBuffer | Role::Contribution | Role::InOut);
        let conflicts = |(step, access): &(usize, &Access<'a>)| {
            access.by.is_none_or(|(by, _)| by != site.step)
                && (access.writes() || (access.reads() && !only_reads))
                && access.key == place.key()
                && outline.dominates(site.step, *step)
                && !outline.changes(place.id(), if place.path.is_empty() { 0..0 } else { site.step..*step })
                && self.is_within(buffer, *step, access)
        };
        if let Some((step, _)) =
            outline.uses(place.id(), site.step..end.unwrap_or(usize::MAX)).find(conflicts)
        {
            facts.note(site, Fact::BufferUsedInFlight).at(site.to(step)).about(place.name());
        }
    }

    /// Whether an access is seen to reach one of the first `count` elements.
    fn is_within(&self, buffer: Buffer<'a>, step: usize, access: &Access<'a>) -> bool {
        let constant = |tree| self.unit.constant(self.site.function, tree);
        let count = buffer.count.and_then(constant).unwrap_or(1);
        let first_value = |index| {
            let mut counters =
                self.outline.loops_around(step).filter_map(|scope| self.outline.as_loop(scope)?.counter);
            constant(counters.find(|own| Some(own.variable) == variable_of(index))?.first)
        };
        access.place.path.iter().all(|part| match part {
            Part::Index(index) => {
                constant(index).or_else(|| first_value(index)).is_some_and(|own| (0..count).contains(&own))
            }
            Part::Somewhere => false,
            _ => count > 0,
        })
    }
}
