//! What code assumes of the number of ranks, and of whose ranks they are.

use vali_front::tree::{Kind, Tree, Type};
use vali_model::BinaryOp;
use vali_model::mpi::{self, Role};

use super::Study;
use crate::constants::literal;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{Site, Unit};
use crate::mpi_call::MpiCall;
use crate::outline::Outline;
use crate::place::{Place, variable_of};

/// A call that asks a communicator for a number, and the variable that gets it.
struct Query<'a> {
    site: Site,
    call: MpiCall<'a>,
    variable: usize,
}

impl Query<'_> {
    fn is(&self, tree: &Tree) -> bool {
        variable_of(tree).is_some_and(|own| own.declared == self.variable)
    }

    fn is_in(&self, tree: &Tree) -> bool {
        tree.all().any(|inner| self.is(inner))
    }

    /// Whether some branch looks at it.
    fn is_tested(&self, outline: &Outline) -> bool {
        let branches = (0..outline.scopes.len()).filter(|scope| !outline.arms(*scope).is_empty());
        branches.filter_map(|scope| outline.test(scope)).any(|test| self.is_in(test))
    }
}

pub fn check<'a>(study: &Study<'a>, facts: &mut Facts) {
    let unit = study.unit;
    for (function, outline) in unit.outlines.iter().enumerate() {
        let calls = Vec::from_iter(unit.sites(function).filter_map(|site| Some((site, unit.mpi(site)?))));
        let queries = |kind| {
            let query = |(site, call): &(Site, MpiCall<'_>)| {
                let place = Place::pointee(call.get(Role::Result)?).filter(|own| own.path.is_empty())?;
                Some(Query { site: *site, call: unit.mpi(*site)?, variable: place.id() })
            };
            Vec::from_iter(calls.iter().filter(|(_, call)| call.function.kind == kind).filter_map(query))
        };
        let (sizes, ranks) = (queries(mpi::Kind::Size), queries(mpi::Kind::Rank));
        let is_unchecked = !sizes.iter().any(|size| size.is_tested(outline));
        for size in sizes.iter().filter(|_| is_unchecked) {
            division_by_others(outline, size, facts);
        }
        for (site, call) in calls.iter().copied() {
            let peers = || [Role::Destination, Role::Source].into_iter().filter_map(|role| call.get(role));
            if is_unchecked
                && !ranks.is_empty()
                && peers().any(|peer| unit.constant(function, peer) > Some(0))
            {
                facts.note(site, Fact::PeerMayNotExist);
            }
            if let Some(place) = fixed_table(call).filter(|_| is_unchecked) {
                facts.note(site, Fact::RoomForFixedRanks).about(place.name());
            }
            if let Some(count) = sizes.iter().find_map(|size| even_share(unit, site, call, size)) {
                facts.note(site, Fact::RemainderDropped).about(unit.constants.spell(count));
            }
            let is_foreign = |rank: &&Query<'a>| {
                peers().any(|peer| rank.is_in(unit.resolve(function, peer)))
                    && ranks.iter().filter(|own| own.variable == rank.variable).count() == 1
                    && is_split_from(unit, &calls, call, rank)
            };
            if let Some(rank) = ranks.iter().find(is_foreign) {
                facts.note(rank.site, Fact::RankOfOtherCommunicator).at(site);
            }
        }
    }
}

fn operands(tree: &Tree, op: BinaryOp) -> Option<(&Tree, &Tree)> {
    match (&tree.bare().kind, &tree.bare().children[..]) {
        (Kind::Binary(own), [a, b]) if *own == op => Some((a, b)),
        _ => None,
    }
}

fn division_by_others(outline: &Outline, size: &Query, facts: &mut Facts) {
    let is_others =
        |tree| operands(tree, BinaryOp::Sub).is_some_and(|(a, b)| size.is(a) && literal(b) == Some(1));
    let divides = |tree| {
        let divisor = operands(tree, BinaryOp::Div).or(operands(tree, BinaryOp::Rem));
        divisor.is_some_and(|(_, divisor)| is_others(divisor)) && matches!(tree.ty, Type::Integer { .. })
    };
    for (step, access) in outline.accesses(size.site.step..outline.steps.len()) {
        // A branch or loop around it may keep a lone rank out.
        if access.value.is_some_and(|value| value.all().any(divides))
            && outline.dominates(step, outline.steps.len() - 1)
        {
            facts.note(size.site, Fact::DividesByOtherRanks).at(size.site.to(step));
        }
    }
}

/// The array of constant length that a collective fills with a part from each rank.
fn fixed_table(call: MpiCall<'_>) -> Option<Place<'_>> {
    let name = call.name().to_ascii_lowercase();
    let buffer =
        call.buffer(&[Role::Outcome]).filter(|_| name.ends_with("gather") && !name.contains("neighbor"))?;
    Place::pointee(buffer.address)
        .filter(|own| own.root.layout.length.is_some() && own.is_inside() && own.fields().next().is_none())
}

/// A count that is a total divided by the number of ranks, where nothing deals with the rest.
fn even_share<'a>(unit: &Unit<'a>, site: Site, call: MpiCall<'a>, size: &Query) -> Option<&'a Tree> {
    let count = call.buffers().find_map(|own| own.count).filter(|_| call.function.is_collective())?;
    let (total, _) =
        operands(unit.resolve(site.function, count), BinaryOp::Div).filter(|(_, by)| size.is(by))?;
    let body = unit.outlines[site.function].definition.body.as_ref().ok()?;
    let has_rest = body.all().any(|tree| operands(tree, BinaryOp::Rem).is_some_and(|(_, by)| size.is(by)));
    (!has_rest && !size.is_in(unit.resolve(site.function, total))).then_some(count)
}

/// Whether `call` is on a communicator that was split from the one that `rank` asked.
fn is_split_from<'a>(
    unit: &Unit<'a>,
    calls: &[(Site, MpiCall<'a>)],
    call: MpiCall<'a>,
    rank: &Query<'a>,
) -> bool {
    let text = |call: MpiCall<'a>| call.get(Role::Communicator).map(|own| unit.text(rank.site.function, own));
    let used = call.get(Role::Communicator).and_then(Place::of).map(|own| own.key());
    calls.iter().filter(|(_, own)| own.name().starts_with("MPI_Comm_split")).any(|(site, split)| {
        let is_whole = split.get(Role::Color).is_some_and(|own| unit.constant(site.function, own).is_some());
        let made = split.get(Role::Result).and_then(Place::pointee).map(|own| own.key());
        !is_whole && made.is_some() && made == used && text(*split) == text(rank.call)
    })
}
