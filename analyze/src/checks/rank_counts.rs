//! Finds what code assumes about the number of ranks without testing it, and ranks that are used on another
//! communicator than the one that they came from.
//!
//! ```c
//! MPI_Scatter(all, n / size, MPI_INT, ...);  // RemainderDropped, if nothing handles n % size
//! int share = n / (size - 1);                // DividesByOtherRanks, which fails on one rank
//! ```

use vali_front::tree::{Kind, Tree, Type};
use vali_model::BinaryOp;
use vali_model::mpi::{self, CollectiveShape, Role};

use crate::check_context::CheckContext;
use crate::constants::literal;
use crate::facts::{Fact, Facts};
use crate::file_outlines::{FileOutlines, StepRef};
use crate::mpi_call::MpiCall;
use crate::outline::Outline;
use crate::place::{Place, variable_of};

/// A call of `MPI_Comm_rank` or `MPI_Comm_size`.
struct Query<'a> {
    site: StepRef,
    call: MpiCall<'a>,
    /// The id of the variable that gets the answer.
    variable: usize,
}

impl Query<'_> {
    /// Whether an expression is the variable with the answer.
    fn is(&self, tree: &Tree) -> bool {
        variable_of(tree).is_some_and(|variable| variable.declared == self.variable)
    }

    fn is_in(&self, tree: &Tree) -> bool {
        tree.all().any(|inner| self.is(inner))
    }

    /// Whether the condition of some branch looks at the answer.
    fn is_tested(&self, outline: &Outline) -> bool {
        let branches = (0..outline.scopes.len()).filter(|scope| outline.is_branch(*scope));
        branches.filter_map(|scope| outline.test(scope)).any(|test| self.is_in(test))
    }
}

pub fn check(context: &CheckContext, facts: &mut Facts) {
    for function in 0..context.file.outlines.len() {
        check_function(context.file, function, facts);
    }
}

fn check_function<'a>(file: &FileOutlines<'a>, function: usize, facts: &mut Facts) {
    let outline = &file.outlines[function];
    let calls: Vec<_> =
        file.step_refs(function).filter_map(|site| Some((site, file.mpi_call(site)?))).collect();
    let sizes = queries(&calls, mpi::Kind::Size);
    let ranks = queries(&calls, mpi::Kind::Rank);
    // Any test of the size is taken to rule out the rank counts that don't work.
    let is_size_tested = sizes.iter().any(|size| size.is_tested(outline));
    if !is_size_tested {
        for size in &sizes {
            check_division_by_other_ranks(outline, size, facts);
        }
    }
    for &(site, call) in &calls {
        let peers = || [Role::Destination, Role::Source].into_iter().filter_map(|role| call.get(role));
        if !is_size_tested && !ranks.is_empty() && peers().any(|peer| file.constant(function, peer) > Some(0))
        {
            facts.record(site, Fact::PeerMayNotExist);
        }
        if !is_size_tested && let Some(array) = gathers_into_fixed_array(call) {
            facts.record(site, Fact::RoomForFixedRanks).about(array.name());
        }
        if let Some(count) = sizes.iter().find_map(|size| count_without_remainder(file, site, call, size)) {
            facts.record(site, Fact::RemainderDropped).about(file.constants.spell(count));
        }
        let is_of_parent = |rank: &&Query<'a>| {
            peers().any(|peer| rank.is_in(file.resolve(function, peer)))
                && ranks.iter().filter(|other| other.variable == rank.variable).count() == 1
                && is_split_from(file, &calls, call, rank)
        };
        if let Some(rank) = ranks.iter().find(is_of_parent) {
            facts.record(rank.site, Fact::RankOfOtherCommunicator).at(site);
        }
    }
}

/// The calls of this kind whose answer goes into a plain variable.
fn queries<'a>(calls: &[(StepRef, MpiCall<'a>)], kind: mpi::Kind) -> Vec<Query<'a>> {
    let query = |&(site, call): &(StepRef, MpiCall<'a>)| {
        let answer = Place::pointee(call.get(Role::Result)?).filter(Place::is_whole)?;
        Some(Query { site, call, variable: answer.id() })
    };
    calls.iter().filter(|(_, call)| call.function.kind == kind).filter_map(query).collect()
}

/// The two operands of an expression whose operator is `wanted`.
fn operands(tree: &Tree, wanted: BinaryOp) -> Option<(&Tree, &Tree)> {
    match (&tree.bare().kind, &tree.bare().children[..]) {
        (Kind::Binary(op), [a, b]) if *op == wanted => Some((a, b)),
        _ => None,
    }
}

/// Records the assignments that divide an integer by `size - 1`.
fn check_division_by_other_ranks(outline: &Outline, size: &Query, facts: &mut Facts) {
    let is_size_minus_one =
        |tree| operands(tree, BinaryOp::Sub).is_some_and(|(a, b)| size.is(a) && literal(b) == Some(1));
    let divides = |tree| {
        let division = operands(tree, BinaryOp::Div).or(operands(tree, BinaryOp::Rem));
        division.is_some_and(|(_, divisor)| is_size_minus_one(divisor))
            && matches!(tree.ty, Type::Integer { .. })
    };
    for (step, access) in outline.accesses(size.site.step..outline.steps.len()) {
        // Only a step that always runs counts, since a branch or loop around it may keep a lone rank out.
        if access.value.is_some_and(|value| value.all().any(divides))
            && outline.dominates(step, outline.steps.len() - 1)
        {
            facts.record(size.site, Fact::DividesByOtherRanks).at(size.site.at_step(step));
        }
    }
}

/// The array of constant length that a gather fills with an equal part from each rank.
fn gathers_into_fixed_array(call: MpiCall<'_>) -> Option<Place<'_>> {
    let gathers = matches!(
        call.function.collective_shape(),
        Some(CollectiveShape::Gather | CollectiveShape::Allgather)
    );
    if !gathers || call.function.is_vector() {
        return None;
    }
    Place::pointee(call.get(Role::Outcome)?)
        .filter(|array| array.root.layout.length.is_some() && array.is_in_variable() && !array.has_fields())
}

/// A collective's count of the form `total / size`, in a function that never computes `% size`.
fn count_without_remainder<'a>(
    file: &FileOutlines<'a>,
    site: StepRef,
    call: MpiCall<'a>,
    size: &Query,
) -> Option<&'a Tree> {
    let count = call.buffers().find_map(|buffer| buffer.count).filter(|_| call.function.is_collective())?;
    let (total, _) = operands(file.resolve(site.function, count), BinaryOp::Div)
        .filter(|(_, divisor)| size.is(divisor))?;
    let body = file.outlines[site.function].definition.body.as_ref().ok()?;
    let has_remainder =
        body.all().any(|tree| operands(tree, BinaryOp::Rem).is_some_and(|(_, divisor)| size.is(divisor)));
    // A total that is computed from the size is likely a multiple of it.
    (!has_remainder && !size.is_in(file.resolve(site.function, total))).then_some(count)
}

/// Whether `call` is on a communicator that was split from the one that `rank` asked.
fn is_split_from<'a>(
    file: &FileOutlines<'a>,
    calls: &[(StepRef, MpiCall<'a>)],
    call: MpiCall<'a>,
    rank: &Query<'a>,
) -> bool {
    let function = rank.site.function;
    let communicator_of = |call: MpiCall<'a>| {
        call.get(Role::Communicator).map(|argument| file.canonical_text(function, argument))
    };
    let Some(used) = call.get(Role::Communicator).and_then(Place::of) else { return false };
    calls.iter().filter(|(_, call)| call.function.splits_communicator()).any(|(_, split)| {
        // With one colour for all ranks, the new communicator holds them all.
        let has_one_color =
            split.get(Role::Color).is_some_and(|color| file.constant(function, color).is_some());
        let makes_used =
            split.get(Role::Result).and_then(Place::pointee).is_some_and(|made| made.key() == used.key());
        !has_one_color && makes_used && communicator_of(*split) == communicator_of(rank.call)
    })
}
