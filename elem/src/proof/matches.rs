//! Which sends and receives of the scripts fit each other, and at which iterations.

use vali_model::MpiConstants;

use super::Map;
use super::budget::{Attempt, Budget};
use super::classes::Link;
use super::machine::Envelope;
use super::open::{IterationSet, Times};
use super::scene::Scene;
use super::script::Script;
use super::streams::Streams;
use super::values::{Comm, Int, Truth};
use crate::{End, Pcfg, Side};

/// For each sync edge, what is left by the envelopes; then by the order of messages; then by collectives.
pub type Edges = Map<(End, End), [IterationSet; 3]>;

/// A usage, by its script and its number there.
pub type At = (usize, usize);

/// Whether a source may be `MPI_ANY_SOURCE`, if `equals` compares it. One that is computed from the side of
/// a cube is taken not to get there by accident.
pub fn is_wild(source: Int, mpi: MpiConstants, equals: impl Fn(Int, Int) -> Truth) -> bool {
    !source.form().is_some_and(|form| form.has_powers())
        && equals(source, Int::of(mpi.any_source)) != Truth::No
}

pub fn are_numbered(send: Envelope, receive: Envelope) -> Option<Comm> {
    send.comm.into_iter().chain(receive.comm).find(|comm| comm.is_numbered)
}

fn fits(link: &Link, send: Envelope, receive: Envelope, mpi: MpiConstants) -> bool {
    let is_named = || {
        is_wild(receive.peer, mpi, |a, b| link.equals(a, b)) || link.is_named_by(receive.peer) != Truth::No
    };
    Comm::equals(send.comm, receive.comm) != Truth::No
        && [send.tag, Int::of(mpi.any_tag)].iter().any(|tag| link.equals(receive.tag, *tag) != Truth::No)
        && (are_numbered(send, receive).is_none() || is_named())
}

/// The pairs of a send and a receive whose envelopes fit, among the scripts of one kind of job.
pub fn fitting(scripts: &[Script], mpi: MpiConstants, budget: &mut Budget) -> Attempt<Vec<(At, At)>> {
    let talking = |script: usize, side: Side| {
        let usages = scripts[script].usages.iter().enumerate();
        usages
            .filter(move |(_, usage)| usage.side == side && usage.counts != Truth::No)
            .map(|(at, usage)| (at, usage.envelope))
    };
    let constant = |int: Int| int.constant().filter(|value| *value >= 0);
    let mut receives = Map::<_, Vec<_>>::default();
    let mut by_rank = Map::<_, Vec<_>>::default();
    for (to, script) in scripts.iter().enumerate() {
        by_rank.entry(script.class.rank.constant().map(i64::from)).or_default().push(to);
        for (at, envelope) in talking(to, Side::Receive) {
            receives.entry((to, Some(constant(envelope.tag)))).or_default().push((at, envelope));
            receives.entry((to, None)).or_default().push((at, envelope));
        }
    }
    let mut pairs = Vec::new();
    for (from, (at, send)) in
        (0..scripts.len()).flat_map(|from| talking(from, Side::Send).map(move |send| (from, send)))
    {
        let peer = if are_numbered(send, send).is_some() { send.peer } else { Int::ANY };
        let targets = match peer.constant() {
            Some(rank) => {
                [Some(rank), None].iter().filter_map(|rank| by_rank.get(rank)).flatten().copied().collect()
            }
            None => Vec::from_iter(0..scripts.len()),
        };
        let tags = constant(send.tag).map_or(vec![None], |tag| vec![Some(Some(tag)), Some(None)]);
        for to in targets {
            budget.spend(2)?;
            let Some(link) = Link::new(scripts[from].class, peer, scripts[to].class) else { continue };
            for (other, receive) in tags.iter().filter_map(|tag| receives.get(&(to, *tag))).flatten() {
                budget.spend(2)?;
                pairs.extend(fits(&link, send, *receive, mpi).then_some(((from, at), (to, *other))));
            }
        }
    }
    Ok(pairs)
}

/// `times` has the iterations of each usage of each script.
pub fn add(
    edges: &mut Edges,
    pcfg: &Pcfg,
    scene: &Scene,
    scripts: &[Script],
    times: &[Vec<Times>],
    budget: &mut Budget,
) -> Attempt<()> {
    let pairs = fitting(scripts, scene.mpi, budget)?;
    let mut streams = Streams::new(pcfg, scene, scripts, &pairs);
    for (send, receive) in pairs {
        let ends = (scripts[send.0].usages[send.1].end, scripts[receive.0].usages[receive.1].end);
        let all = edges.entry(ends).or_insert_with(|| [(); 3].map(|()| IterationSet::none()));
        let counted = IterationSet::product(times[send.0][send.1], times[receive.0][receive.1]);
        if all[2].join(&counted) == all[2] {
            continue;
        }
        let ordered =
            streams.in_order(send, receive, budget).map_or(counted.clone(), |open| open.meet(&counted));
        let phased =
            streams.in_phase(send, receive, budget).map_or(ordered.clone(), |open| open.meet(&ordered));
        all.iter_mut().zip([counted, ordered, phased]).for_each(|(all, new)| *all = all.join(&new));
    }
    Ok(())
}
