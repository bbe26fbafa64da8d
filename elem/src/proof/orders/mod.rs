//! Tries every order in which the ranks of one job can run, and notes the messages that any of them has.
//!
//! Sends are taken to be buffered, which allows every order that blocking would. A rank's own step takes
//! nothing from any other, so one is enough to go on with, as long as no loop keeps a rank from its turn.

mod job;
mod mailbox;
mod steps;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::budget::{Attempt, Budget, Stop};
use super::classes::of_size;
use super::ends::counted;
use super::machine::{Completion, Grain, Machine};
use super::open::{IterationSet, Times};
use super::scene::Slice;
use super::sights::Sights;
use super::{Map, Numbering};
use crate::{Element, Pcfg, Side};
use job::{Job, World};
use mailbox::Origin;
use steps::Purpose;

/// For more, only counting is tried.
pub const MAX_RANKS: u32 = 64;

/// What may happen. Events and messages that are not in it can't.
pub type Orders = Map<Element, IterationSet>;

pub fn find<'a>(
    slice: &'a Slice<'a>,
    sights: &mut Sights<'a>,
    size: u32,
    grains: [Grain; 2],
    budget: &mut Budget,
) -> Option<Orders> {
    let (scene, pcfg) = (slice.scene, sights.pcfg);
    let (mut meets, mut tries) =
        (!scene.has_stray_meetings, vec![(grains[1], false), (grains[1], true), (grains[0], true)]);
    while let Some(&(grain, counts)) = tries.last() {
        let machines =
            of_size(size, true).into_iter().map(|class| Machine::new(slice, class, grain)).collect();
        let mut job = Job::new(pcfg, scene.mpi, machines, counts, meets);
        match budget.share(tries.len().min(2), |budget| explore(&mut job, budget)) {
            Ok(()) => return Some(gather(job, sights, budget)),
            Err(Stop::Unbounded) if std::mem::take(&mut meets) => {}
            Err(Stop::Unbounded) => break,
            Err(Stop::Budget) => _ = tries.pop(),
        }
    }
    None
}

fn explore(job: &mut Job, budget: &mut Budget) -> Attempt<()> {
    let mut worlds = Numbering::<World>::from_iter([job.start()]);
    // Each node says whether all moves from its world have been made.
    let mut graph = DiGraph::<bool, ()>::new();
    let mut pending = vec![(graph.add_node(false), false)];
    while !pending.is_empty() {
        while let Some((node, is_whole)) = pending.pop() {
            let world = worlds[node.index()].clone();
            let ready = job.ready(&world, budget)?;
            graph[node] = is_whole || ready.is_empty();
            let mut next = if graph[node] { job.choose(&world, budget)? } else { Vec::new() };
            for rank in ready.into_iter().take(if is_whole { usize::MAX } else { 1 }) {
                next.extend(job.step(&world, rank, budget)?);
            }
            for (number, is_new) in next.into_iter().map(|world| worlds.insert_full(world)) {
                pending.extend(is_new.then(|| (graph.add_node(false), false)));
                graph.add_edge(node, NodeIndex::new(number), ());
            }
        }
        budget.spend(graph.edge_count())?;
        let (groups, mut group_of) = (kosaraju_scc(&graph), vec![usize::MAX; graph.node_count()]);
        for (number, group) in groups.iter().enumerate() {
            group.iter().for_each(|node| group_of[node.index()] = number);
            let is_unfair = |node: &NodeIndex| {
                !graph[*node] && graph.neighbors(*node).all(|to| group_of[to.index()] == number)
            };
            pending.extend(group.iter().all(is_unfair).then_some((group[0], true)));
        }
    }
    Ok(())
}

fn times(pcfg: &Pcfg, origin: Origin) -> Times {
    let ordinals = match (origin.purpose, origin.iteration) {
        (Purpose::Transfer(end), own @ 1..) => (if own == counted(pcfg, end) { !0 } else { 1 }) << (own - 1),
        _ => !0,
    };
    Times { ordinals, ..Times::ANY }
}

fn gather<'a>(mut job: Job<'a>, sights: &mut Sights<'a>, budget: &mut Budget) -> Orders {
    let (pcfg, mut orders) = (sights.pcfg, Orders::default());
    let mut note = |element: Element, send: Times, receive: Times| {
        let all = orders.entry(element).or_insert_with(IterationSet::none);
        *all = all.join(&IterationSet::product(send, receive));
    };
    for &(side, origin) in &job.made {
        if let Purpose::Transfer(end) = origin.purpose {
            let [send, receive] = [Side::Send, Side::Receive]
                .map(|own| if own == side { times(pcfg, origin) } else { Times::ANY });
            note(Element::Event { side, end }, send, receive);
        }
    }
    for (post, letter) in &job.matched {
        let letter = &job.letters[*letter];
        let (Purpose::Transfer(send), Purpose::Transfer(receive)) =
            (letter.origin.purpose, post.origin.purpose)
        else {
            continue;
        };
        let [sender, receiver] = [send, receive].map(|end| end.rank.map_or(0, |rank| rank.0 as usize));
        let (i, j) = (times(pcfg, letter.origin), times(pcfg, post.origin));
        note(Element::Fill { end: receive }, Times::ANY, j);
        note(Element::Message { send, receive, def: None, used: None }, i, j);
        let reply =
            Some(letter.reply()).filter(|_| post.completion == Completion::AtOnce).unwrap_or_default();
        let uses = sights.uses(&mut job.machines[receiver], post.origin.state, &reply, receive, budget);
        for (def, _) in sights.defs(&mut job.machines[sender], letter.origin.state, send, false, budget) {
            for used in [None].into_iter().chain(uses.iter().copied().map(Some)) {
                note(Element::Message { send, receive, def: Some(def), used }, i, j);
            }
        }
    }
    orders
}
