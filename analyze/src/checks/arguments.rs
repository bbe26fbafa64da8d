//! Arguments of MPI calls that are wrong whatever the other ranks do.

use vali_front::tree::{Kind, Number, Tree, UnaryOp};
use vali_model::mpi::Role;

use super::Study;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{Site, Unit};
use crate::mpi_call::{Buffer, MpiCall, constants_for};
use crate::place::{Part, Place, variable_of};

/// The least that `MPI_TAG_UB` may be.
const PORTABLE_TAGS: i64 = 32_767;

/// The number that a predefined datatype stands for, on 64-bit Linux. Bytes stand for anything.
pub fn number_of(datatype: &str) -> Option<Number> {
    let (is_float, bytes) = match datatype.strip_prefix("MPI_")? {
        "SHORT" | "UNSIGNED_SHORT" | "INT16_T" | "UINT16_T" => (false, 2),
        "INT" | "UNSIGNED" | "INT32_T" | "UINT32_T" => (false, 4),
        "LONG" | "UNSIGNED_LONG" | "LONG_LONG_INT" | "UNSIGNED_LONG_LONG" | "INT64_T" | "UINT64_T" => {
            (false, 8)
        }
        "FLOAT" => (true, 4),
        "DOUBLE" => (true, 8),
        "LONG_DOUBLE" => (true, 16),
        _ => return None,
    };
    Some(Number { is_float, bytes })
}

pub fn check(study: &Study, facts: &mut Facts) {
    let unit = study.unit;
    for (site, call) in unit.mpi_calls() {
        let mut note = |fact, tree| _ = facts.note(site, fact).about(unit.constants.spell(tree));
        for (position, tree) in call.arguments.iter().enumerate() {
            scalar(unit, site, call, position).into_iter().for_each(|fact| note(fact, tree));
        }
        for own in call.buffers() {
            buffer(unit, site, own).into_iter().for_each(|fact| note(fact, own.address.bare()));
        }
        if let [given, taken] = Vec::from_iter(call.buffers())[..]
            && is_same_memory(unit, given.address, taken.address)
            && !facts.holds(site, Fact::UnderRankCondition)
        {
            facts.note(site, Fact::BuffersOverlap).about(unit.constants.spell(taken.address.bare()));
        }
        let named = |tree| unit.named(site.function, tree, &[]);
        let number = call.buffers().find_map(|own| number_of(named(own.datatype?)?));
        if let Some((operator, number)) = call.operator().and_then(named).zip(number) {
            let is_for_integers = ["AND", "OR"].iter().any(|end| operator.ends_with(end));
            if operator.ends_with("LOC") || operator == "MPI_REPLACE" || (number.is_float && is_for_integers)
            {
                facts.note(site, Fact::OperatorUnfitForType).about(operator);
            }
        }
    }
}

fn is_same_memory(unit: &Unit, a: &Tree, b: &Tree) -> bool {
    Place::pointee(a).is_some() && unit.constants.spell(a.bare()) == unit.constants.spell(b.bare())
}

fn scalar<'a>(unit: &Unit<'a>, site: Site, call: MpiCall<'a>, position: usize) -> Option<Fact> {
    let (parameter, tree) = (&call.function.parameters[position], &call.arguments[position]);
    let is_count = call.buffers().any(|own| own.count.is_some_and(|count| std::ptr::eq(count, tree)));
    let tree = unit.latest(site, tree);
    // The half of a rooted collective that only the root uses may hold anything elsewhere.
    let is_optional =
        call.get(Role::Root).is_some() && call.buffers().count() == 2 && call.operator().is_none();
    let is_in_place =
        || call.buffers().any(|own| unit.named(site.function, own.address, &["MPI_IN_PLACE"]).is_some());
    match (unit.named(site.function, tree, constants_for(parameter)), parameter.role) {
        (Some("MPI_ANY_SOURCE"), Role::Destination) | (Some("MPI_ANY_TAG"), Role::SendTag) => {
            Some(Fact::WildcardInSend)
        }
        (Some("MPI_COMM_NULL"), Role::Communicator | Role::Grid) | (Some("MPI_OP_NULL"), _) => {
            Some(Fact::NullHandle)
        }
        (Some("MPI_DATATYPE_NULL"), _) => (!is_optional && !is_in_place()).then_some(Fact::NullHandle),
        (Some(_), _) => None,
        (None, role) => {
            let value = unit.constant(site.function, tree)?;
            let is_tag = matches!(role, Role::SendTag | Role::ReceiveTag);
            let is_natural = is_tag
                || matches!(role, Role::Destination | Role::Source | Role::Root)
                || (is_count && !is_optional && !is_in_place());
            match value {
                ..0 if is_natural
                    && unit.constants.is_plain_number(unit.resolve(site.function, tree), value) =>
                {
                    Some(Fact::NegativeArgument)
                }
                _ => (is_tag && value > PORTABLE_TAGS).then_some(Fact::TagAboveMinimumBound),
            }
        }
    }
}

fn buffer<'a>(unit: &Unit<'a>, site: Site, buffer: Buffer<'a>) -> Option<Fact> {
    let wanted = number_of(unit.named(site.function, buffer.datatype?, &[])?)?;
    let count = buffer.count.and_then(|count| unit.constant(site.function, count));
    let place =
        Place::pointee(buffer.address).filter(|own| own.fields().next().is_none() && count != Some(0))?;
    let (layout, address) = (place.root.layout, buffer.address.bare());
    // Bytes are a common store for anything.
    let held = layout.number.filter(|own| own.bytes > 1)?;
    if let (Kind::Unary(UnaryOp::Address), [object]) = (&address.kind, &address.children[..])
        && variable_of(object).is_some()
        && object.ty.points()
        && layout.dimensions == 0
    {
        return Some(Fact::BufferIsPointerAddress);
    } else if held != wanted {
        return Some(Fact::BufferTypeDiffers);
    }
    let offset = match place.path[..] {
        [] | [Part::First] => 0,
        [Part::Index(index)] if layout.dimensions == 1 => unit.constant(site.function, index)?,
        _ => return None,
    };
    let length = layout.length.filter(|_| !place.root.reference)?;
    (i128::from(count?) + i128::from(offset) > length.into()).then_some(Fact::BufferTooSmall)
}
