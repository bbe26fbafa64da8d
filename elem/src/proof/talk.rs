//! Makes the proofs about the messages of one image, each as finely as the budget allows.

use vali_model::{FunctionId, Image};

use super::budget::{Attempt, Budget, Stop};
use super::classes::{self, Class};
use super::ends::{self, Ends};
use super::machine::{Grain, Machine};
use super::matches::{self, Edges};
use super::orders::{self, Orders};
use super::scene::{Aliases, Scene, Slice};
use super::script::Script;
use super::sights::Sights;
use super::{Map, Set};
use crate::calls::CallGraph;
use crate::{End, Pcfg, Side};

#[derive(Default)]
pub struct Talk {
    /// The ends in functions that nothing calls, each with the outermost.
    pub uncalled: Map<End, FunctionId>,
    /// The ends of which every execution is followed. What is below says nothing of others.
    pub shown: Set<End>,
    pub ends: Ends,
    pub edges: Option<Edges>,
    pub orders: Option<Orders>,
    pub has_run_out: bool,
}

/// From fine to coarse.
fn grains(pcfg: &Pcfg) -> [Grain; 3] {
    let most = pcfg
        .ends
        .keys()
        .filter(|(side, _)| *side != Side::Collective)
        .map(|(_, end)| pcfg.iterations(&end.site))
        .max();
    let (laps, size) = (most.unwrap_or(0).clamp(4, 32), pcfg.view.ranks.unwrap_or(0));
    [
        Grain {
            laps,
            counted_laps: size.max(256) * 2,
            width: 2048.max(size as usize * 4),
            narrows_memory: true,
        },
        Grain {
            laps: 2,
            counted_laps: size.max(32),
            width: 128.max(size as usize * 2),
            narrows_memory: false,
        },
        Grain { laps: 1, counted_laps: 1, width: 2, narrows_memory: false },
    ]
}

impl Talk {
    pub fn new(pcfg: &Pcfg, image: &Image, steps: u64) -> Talk {
        let (mut talk, mut budget) = (Talk::default(), Budget::new(steps));
        let graph = CallGraph::new(pcfg.program, image);
        let own = pcfg.ends.keys().filter(|(side, end)| {
            *side != Side::Collective && image.functions.contains(&end.site.call.function)
        });
        let own = Vec::from_iter(own.map(|(_, end)| *end));
        for cuts_recursion in [false, true] {
            let scene = Scene::new(pcfg.program, image, &graph, pcfg.view.context, cuts_recursion);
            let Some(scene) = scene.filter(|_| !own.is_empty()) else { break };
            talk.uncalled = own.iter().filter_map(|end| Some((*end, scene.uncalled(&end.site)?))).collect();
            let may_cut = !cuts_recursion && !graph.recursive().is_disjoint(&scene.talkers);
            if budget.share(1 + usize::from(may_cut), |budget| talk.follow(pcfg, &scene, budget)).is_ok() {
                talk.shown = own.iter().copied().filter(|end| scene.shows(&end.site)).collect();
                break;
            } else if !may_cut {
                break;
            }
        }
        Talk { has_run_out: budget.has_run_out, ..talk }
    }

    fn follow(&mut self, pcfg: &Pcfg, scene: &Scene, budget: &mut Budget) -> Attempt<()> {
        let (aliases, grains) = (Aliases::new(scene), grains(pcfg));
        let is_small = |size: &u32| *size <= orders::MAX_RANKS && scene.stray_tags.is_empty();
        let slices = (
            Slice::new(scene, &aliases, false),
            pcfg.view.ranks.filter(is_small).map(|size| (size, Slice::new(scene, &aliases, true))),
        );
        let (mut sights, mut ends) = (Sights::new(pcfg), Ends::default());
        let classes = pcfg.view.ranks.map_or_else(classes::of_any_size, |size| classes::of_size(size, true));
        let mut jobs = vec![budget.share(2, |budget| scripts(&slices.0, &classes, &grains, budget))?];
        if jobs[0].iter().any(|(machine, _)| machine.asks_for_cubes) {
            for classes in classes::cubes() {
                jobs.push(budget.share(2, |budget| scripts(&slices.0, &classes, &grains, budget))?);
            }
        }
        let (mut edges, count) = (Some(Edges::default()), jobs.len() + usize::from(slices.1.is_some()));
        for (done, job) in jobs.into_iter().enumerate() {
            budget.share(count - done, |budget| {
                let (machines, scripts): (Vec<_>, Vec<_>) = job.into_iter().unzip();
                let times = budget.share(2, |budget| {
                    let add = |(mut machine, script)| {
                        ends::add(&mut ends, script, &mut machine, &mut sights, budget)
                    };
                    Vec::from_iter(machines.into_iter().zip(&scripts).map(add))
                });
                edges.take_if(|edges| matches::add(edges, pcfg, scene, &scripts, &times, budget).is_err());
            });
        }
        self.orders = slices.1.as_ref().and_then(|(size, slice)| {
            orders::find(slice, &mut sights, *size, [grains[0], grains[1]], budget)
        });
        (self.ends, self.edges) = (ends, edges);
        Ok(())
    }
}

/// Once a class has needed a coarser grain, those after it start with that.
fn scripts<'a>(
    slice: &'a Slice<'a>,
    classes: &[Class],
    mut grains: &[Grain],
    budget: &mut Budget,
) -> Attempt<Vec<(Machine<'a>, Script)>> {
    let mut all = Vec::new();
    while let Some(class) = classes.get(all.len()) {
        let mut machine = Machine::new(slice, *class, *grains.first().ok_or(Stop::Budget)?);
        // One rank often does far more than each of the others.
        let parts = (classes.len() - all.len()).min(8) + grains.len() - 1;
        match budget.share(parts, |budget| Script::new(&mut machine, budget)) {
            Ok(script) => all.push((machine, script)),
            Err(Stop::Budget) => grains = &grains[1..],
            Err(stop) => return Err(stop),
        }
    }
    Ok(all)
}
