//! Runs all the proofs about the messages of one image (an executable with its libraries), and shares the
//! budget out among them. `limits.rs` reads the results.
//!
//! When steps run out, the interpretation of the ranks and the search of interleavings are tried again with
//! less precision before they are given up. The other proofs get no second try: a count that runs out rules
//! nothing out, and if comparing the envelopes runs out, the whole table of sync edges is dropped.

use vali_model::{FunctionId, Image};

use super::budget::{Attempt, Budget, GiveUp};
use super::collections::{Map, Set};
use super::event_graph::EventGraph;
use super::interleavings::{self, PossibleElements};
use super::interpreter::{Interpreter, Precision};
use super::message_dataflow::MessageDataflow;
use super::program_facts::ProgramFacts;
use super::rank_classes::{self, RankClass};
use super::site_facts::{self, SiteTable};
use super::slicing::{Aliases, Slice};
use super::sync_edge_facts::{self, SyncEdgeTable};
use crate::call_graph::CallGraph;
use crate::{End, Graph, Side};

/// The results of the proofs about one image's messages. The default has proved nothing.
#[derive(Default)]
pub struct MessageProofs {
    /// The ends that run only under a function which nothing calls, each with that function.
    pub uncalled: Map<End, FunctionId>,
    /// The ends whose every execution the interpreter has followed. The tables below hold only for these
    /// ends. It is empty if the interpretation failed.
    pub followed: Set<End>,
    pub sites: SiteTable,
    /// `None` if no proof was made, if the interpretation failed, or if comparing the envelopes ran out of
    /// budget. In a table that is present, a followed sync edge without an entry is infeasible.
    pub sync_edges: Option<SyncEdgeTable>,
    /// `None` unless the search of interleavings was made, and came to its end.
    pub interleavings: Option<PossibleElements>,
    /// Some proof was left out, or made more coarsely, for want of steps.
    pub ran_out_of_budget: bool,
}

/// The event graph of each class of ranks of a job, and the interpreter that made it.
#[derive(Default)]
struct InterpretedJob<'a> {
    interpreters: Vec<Interpreter<'a>>,
    event_graphs: Vec<EventGraph>,
}

/// The precisions to try, from fine to coarse. The finest unrolls about as many iterations as are required,
/// and a loop over all ranks.
fn precisions(graph: &Graph) -> [Precision; 3] {
    let transfers = graph.ends.keys().filter(|(side, _)| *side != Side::Collective);
    let required_iterations = transfers.map(|(_, end)| graph.iterations(&end.site)).max().unwrap_or(0);
    let size = graph.view.ranks.unwrap_or(0);
    [
        Precision {
            unrolled_iterations: required_iterations.clamp(4, 32),
            unrolled_counted_iterations: size.max(256) * 2,
            states_per_point: 2048.max(size as usize * 4),
            narrows_memory: true,
        },
        Precision {
            unrolled_iterations: 2,
            unrolled_counted_iterations: size.max(32),
            states_per_point: 128.max(size as usize * 2),
            narrows_memory: false,
        },
        Precision {
            unrolled_iterations: 1,
            unrolled_counted_iterations: 1,
            states_per_point: 2,
            narrows_memory: false,
        },
    ]
}

impl MessageProofs {
    pub fn new(graph: &Graph, image: &Image, steps: u64) -> MessageProofs {
        let mut proofs = MessageProofs::default();
        let ends: Vec<End> = (graph.ends.keys())
            .filter(|(side, end)| {
                *side != Side::Collective && image.functions.contains(&end.site.call.function)
            })
            .map(|(_, end)| *end)
            .collect();
        if ends.is_empty() {
            return proofs;
        }
        let call_graph = CallGraph::new(graph.program, image);
        let mut budget = Budget::new(steps);
        // The first try follows recursive functions that communicate, and gets half of the budget if there
        // are any. If it fails, the second try leaves those functions out and proves the rest.
        for skips_recursion in [false, true] {
            let context = graph.view.context;
            let Some(facts) = ProgramFacts::new(graph.program, image, &call_graph, context, skips_recursion)
            else {
                tracing::debug!(
                    "no proofs about messages: no single measured `main`, unknown code, or `setjmp`"
                );
                break;
            };
            proofs.uncalled =
                ends.iter().filter_map(|end| Some((*end, facts.uncalled_function(&end.site)?))).collect();
            let can_retry = !skips_recursion && !call_graph.recursive().is_disjoint(&facts.communicating);
            let parts = if can_retry { 2 } else { 1 };
            let Err(reason) = budget.share(parts, |budget| proofs.prove(graph, &facts, budget)) else {
                proofs.followed = ends.iter().copied().filter(|end| facts.follows_site(&end.site)).collect();
                break;
            };
            tracing::debug!(?reason, can_retry, "gave up following the ranks from `main`");
            if !can_retry {
                break;
            }
        }
        MessageProofs { ran_out_of_budget: budget.has_run_out, ..proofs }
    }

    /// Fills in the tables. It fails, and leaves them alone, unless every class of ranks can be interpreted.
    fn prove(&mut self, graph: &Graph, facts: &ProgramFacts, budget: &mut Budget) -> Attempt<()> {
        let aliases = Aliases::new(facts);
        let precisions = precisions(graph);
        // This slice serves every proof but the search of interleavings, so `for_interleavings` is false.
        let slice = Slice::new(facts, &aliases, false);
        let can_interleave =
            |size: &u32| *size <= interleavings::MAX_RANKS && facts.unfollowed_tags.is_empty();
        // The search needs a larger slice, which also has the waits and the values in messages.
        let interleaved =
            graph.view.ranks.filter(can_interleave).map(|size| (size, Slice::new(facts, &aliases, true)));

        let classes = match graph.view.ranks {
            // With `-n`, each rank owns its elements, so `are_owners` is true.
            Some(size) => rank_classes::of_size(size, true),
            None => rank_classes::of_any_size(),
        };
        let mut jobs = vec![budget.share(2, |budget| interpret(&slice, &classes, &precisions, budget))?];
        // Without `-n`, the classes take a check such as `side * side * side == size` to fail. If the program
        // has that check, the jobs whose size is a cube are interpreted separately.
        if jobs[0].interpreters.iter().any(|interpreter| interpreter.needs_cube_classes) {
            for classes in rank_classes::of_cubes() {
                jobs.push(budget.share(2, |budget| interpret(&slice, &classes, &precisions, budget))?);
            }
        }

        let mut dataflow = MessageDataflow::new(graph);
        self.sync_edges = Some(SyncEdgeTable::default());
        let task_count = jobs.len() + usize::from(interleaved.is_some());
        for (done, job) in jobs.into_iter().enumerate() {
            budget.share(task_count - done, |budget| self.add_job(job, facts, &mut dataflow, budget));
        }
        if let Some((size, slice)) = &interleaved {
            let [fine, medium, _] = precisions;
            self.interleavings = interleavings::search(slice, &mut dataflow, *size, fine, medium, budget);
        }
        Ok(())
    }

    /// Adds what one job's event graphs say of the sites and of the sync edges.
    fn add_job<'a>(
        &mut self,
        InterpretedJob { interpreters, event_graphs }: InterpretedJob<'a>,
        facts: &ProgramFacts,
        dataflow: &mut MessageDataflow<'a>,
        budget: &mut Budget,
    ) {
        let mut iterations = Vec::new();
        budget.share(2, |budget| {
            for (mut interpreter, event_graph) in interpreters.into_iter().zip(&event_graphs) {
                iterations.push(site_facts::add(
                    &mut self.sites,
                    event_graph,
                    &mut interpreter,
                    dataflow,
                    budget,
                ));
            }
        });
        // A table that lacks some pairs of one job would call their edges infeasible.
        if let Some(table) = &mut self.sync_edges
            && sync_edge_facts::add(table, dataflow.graph, facts, &event_graphs, &iterations, budget).is_err()
        {
            self.sync_edges = None;
        }
    }
}

/// Makes the event graph of each class. `precisions` go from fine to coarse. Once a class has needed a
/// coarser precision, the later classes start with that precision.
fn interpret<'a>(
    slice: &'a Slice<'a>,
    classes: &[RankClass],
    mut precisions: &[Precision],
    budget: &mut Budget,
) -> Attempt<InterpretedJob<'a>> {
    let mut job = InterpretedJob::default();
    while let Some(class) = classes.get(job.event_graphs.len()) {
        let mut interpreter =
            Interpreter::new(slice, *class, *precisions.first().ok_or(GiveUp::OutOfBudget)?);
        // One rank often does far more than each of the others, so it may take more than an equal share.
        let parts = (classes.len() - job.event_graphs.len()).min(8) + precisions.len() - 1;
        match budget.share(parts, |budget| EventGraph::new(&mut interpreter, budget)) {
            Ok(event_graph) => {
                job.interpreters.push(interpreter);
                job.event_graphs.push(event_graph);
            }
            Err(GiveUp::OutOfBudget) => precisions = &precisions[1..],
            Err(GiveUp::Unsupported) => return Err(GiveUp::Unsupported),
        }
    }
    Ok(job)
}
