//! The slow reference: every element's automaton, run over the full paths of a job.
//!
//! It needs a build with `VALI_TRACE=paths` and one thread a rank. It reads neither the cells nor the
//! defs and uses that probes logged, so it is an independent check of them.

use std::collections::HashMap;

use vali_elem::{Automaton, CallRef, Element, End, Family, Letter, Pcfg, Rounds, Side, Size, criteria};
use vali_model::{CallId, DefId, EdgeId, Function, FunctionId, NodeId, Outcome, Rank, UseId, UseKind, VarId};
use vali_runtime_shim::trace::Event;

use crate::{Coverage, Events, OperationRef};

/// One execution of a node.
struct Step {
    node: NodeId,
    branch: Option<EdgeId>,
    /// The calls that posted the receives which it completed.
    completed: Vec<CallId>,
}

/// One execution of a function.
struct Frame {
    function: FunctionId,
    rank: Option<Rank>,
    steps: Vec<Step>,
}

#[derive(Default)]
struct Paths {
    frames: Vec<Frame>,
    /// The frame and step at which each send was posted, and each receive completed.
    moments: HashMap<OperationRef, (usize, usize)>,
}

pub fn coverage(pcfg: &Pcfg, events: &Events) -> Coverage {
    let paths = Paths::new(pcfg, events);
    let mut families = Vec::from_iter(criteria::ALL.iter().flat_map(|criterion| criterion.families).copied());
    families.sort_unstable();
    families.dedup();
    let mut coverage = Coverage::default();
    // Defs follow from the pairs and messages that cover them.
    for family in families.into_iter().filter(|family| !matches!(family, Family::Defs | Family::FarthestDefs))
    {
        for element in family.list(pcfg) {
            for (word, rounds) in paths.words(pcfg, events, element) {
                if Automaton::of(family).accepts(word) {
                    coverage.insert(pcfg, element, [rounds], true);
                }
            }
        }
    }
    coverage
}

impl Paths {
    fn new(pcfg: &Pcfg, events: &Events) -> Paths {
        let mut paths = Paths::default();
        for (position, trace) in events.job.traces.iter().enumerate() {
            let (mut frames, mut latest) = (HashMap::new(), 0);
            for event in &trace.events {
                match event {
                    Event::Node { frame, number } | Event::Branch { frame, number } => {
                        let Some((function, local)) = events.layouts.resolve(trace, number) else { continue };
                        latest = *frames.entry(frame).or_insert_with(|| {
                            paths.frames.push(Frame {
                                function,
                                rank: pcfg.view.owner(trace.rank),
                                steps: Vec::new(),
                            });
                            paths.frames.len() - 1
                        });
                        let steps = &mut paths.frames[latest].steps;
                        match (event, steps.last_mut()) {
                            (Event::Branch { .. }, Some(step)) => step.branch = Some(EdgeId(local)),
                            _ => {
                                steps.push(Step { node: NodeId(local), branch: None, completed: Vec::new() })
                            }
                        }
                    }
                    Event::Posted(index) | Event::Completed(index) => {
                        let operation = OperationRef::new(position, index);
                        let (Some(own), Some(frame)) = (events.of(operation), paths.frames.get_mut(latest))
                        else {
                            continue;
                        };
                        if own.end.site.call.function == frame.function
                            && (own.side == Side::Send || matches!(event, Event::Completed(_)))
                        {
                            paths.moments.insert(operation, (latest, frame.steps.len() - 1));
                            frame
                                .steps
                                .last_mut()
                                .into_iter()
                                .filter(|_| own.side == Side::Receive)
                                .for_each(|step| step.completed.push(own.end.site.call.call));
                        }
                    }
                    _ => {}
                }
            }
        }
        paths
    }

    /// The words that may cover `element`, each with its iterations.
    fn words(&self, pcfg: &Pcfg, events: &Events, element: Element) -> Vec<(Vec<Letter>, Rounds)> {
        let (program, never) = (pcfg.program, Rounds::default());
        let letter = |holds: bool, letter: Letter| if holds { letter } else { Letter::Other };
        let per_frame = |id: Option<FunctionId>, rank, spell: &dyn Fn(&Frame, &Step) -> Vec<Letter>| {
            let frames = self
                .frames
                .iter()
                .filter(|frame| frame.rank == rank && id.is_none_or(|id| id == frame.function));
            frames
                .map(|frame| (frame.steps.iter().flat_map(|step| spell(frame, step)).collect(), never))
                .collect()
        };
        let own_events = |side: Side, end: End| {
            events.all().filter(move |(_, event)| event.side == side && event.end == end)
        };
        match element {
            Element::Line { file, line, rank } => per_frame(None, rank, &|frame, step| {
                let mut places = program.functions[frame.function].nodes[step.node].lines.iter();
                vec![letter(
                    places.any(|place| place.line == line && program.file_of(frame.function, *place) == file),
                    Letter::Node,
                )]
            }),
            Element::Node { function, node, rank } => {
                per_frame(Some(function), rank, &|_, step| vec![letter(step.node == node, Letter::Node)])
            }
            Element::Edge { function, edge, rank } => per_frame(Some(function), rank, &|_, step| {
                let own = &program.functions[function].edges[edge];
                let from = letter(step.node == own.from, Letter::Node);
                match own.outcome {
                    Outcome::Always => vec![letter(step.node == own.to, Letter::Next), from],
                    _ => vec![from, letter(step.branch == Some(edge), Letter::Next)],
                }
            }),
            Element::Pair { function, used, def, rank } => {
                let function_model = &program.functions[function];
                per_frame(Some(function), rank, &|_, step| {
                    spell(function_model, step, function_model.uses[used].variable, def, Some(used))
                })
            }
            Element::Site { side: Side::Collective, end } => events
                .collectives
                .iter()
                .map(|(own, _)| (vec![letter(*own == end, Letter::Node)], never))
                .collect(),
            Element::Collective { site, size } => events
                .collectives
                .iter()
                .map(|(end, ranks)| {
                    (vec![letter(end.site == site && Size::of(*ranks) == size, Letter::Node)], never)
                })
                .collect(),
            Element::Site { side, end } => {
                own_events(side, end).map(|_| (vec![Letter::Node], never)).collect()
            }
            Element::Event { side, end } => {
                let rounds = |i| if side == Side::Send { Rounds::new(i, 0) } else { Rounds::new(0, i) };
                own_events(side, end)
                    .map(|(_, event)| {
                        (vec![letter(event.iteration.0 > 0, Letter::Node)], rounds(event.iteration.0))
                    })
                    .collect()
            }
            Element::Fill { end } => {
                let has_data = |operation: OperationRef| {
                    operation.get(events.job).arrival().is_some_and(|arrival| arrival.has_data)
                };
                let word = |operation| vec![Letter::Receive, letter(has_data(operation), Letter::Fill)];
                own_events(Side::Receive, end)
                    .map(|(operation, event)| (word(operation), Rounds::new(0, event.iteration.0)))
                    .collect()
            }
            Element::Message { send, receive, def, used } => own_events(Side::Send, send)
                .filter_map(|(from, sent)| {
                    let to = events.pairing.partner(from)?;
                    let taken = events.of(to)?;
                    let mut word = def.map(|def| self.before(pcfg, from, def)).unwrap_or_default();
                    word.extend([Letter::Send, letter(taken.end == receive, Letter::Receive)]);
                    word.extend(
                        used.filter(|_| taken.end == receive)
                            .map(|used| self.after(pcfg, to, receive.site.call, used))
                            .unwrap_or_default(),
                    );
                    Some((word, Rounds { send: sent.iteration, receive: taken.iteration }))
                })
                .collect(),
            Element::Def { .. } | Element::Construct { .. } => Vec::new(),
        }
    }

    /// The sender's path up to the send.
    fn before(&self, pcfg: &Pcfg, send: OperationRef, def: DefId) -> Vec<Letter> {
        let Some(&(frame, step)) = self.moments.get(&send) else { return Vec::new() };
        let (frame, function) = (&self.frames[frame], &pcfg.program.functions[self.frames[frame].function]);
        frame.steps[..step]
            .iter()
            .flat_map(|step| spell(function, step, function.defs[def].variable, Some(def), None))
            .collect()
    }

    /// The receiver's path from the completion on. It is empty unless that defined the use's variable.
    fn after(&self, pcfg: &Pcfg, receive: OperationRef, call: CallRef, used: UseId) -> Vec<Letter> {
        let Some(&(frame, step)) = self.moments.get(&receive) else { return Vec::new() };
        let (steps, function) = (&self.frames[frame].steps, &pcfg.program.functions[call.function]);
        let variable = function.uses[used].variable;
        let defines = function.defs.iter().any(|def| {
            def.node == steps[step].node && def.variable == variable && def.carries.contains(&call.call)
        });
        steps[step + 1..]
            .iter()
            .filter(|_| defines)
            .flat_map(|step| spell(function, step, variable, None, Some(used)))
            .collect()
    }
}

/// One step, as a def `own` and a use `used` of `variable` see it.
fn spell(
    function: &Function,
    step: &Step,
    variable: VarId,
    own: Option<DefId>,
    used: Option<UseId>,
) -> Vec<Letter> {
    let happens =
        |def: &vali_model::Def| def.certain || def.carries.iter().any(|call| step.completed.contains(call));
    let def = function
        .defs
        .entries()
        .find(|(_, def)| def.node == step.node && def.variable == variable && happens(def));
    let def = def.map(|(id, _)| if Some(id) == own { Letter::Def } else { Letter::Kill });
    let used = used.map(|used| &function.uses[used]).filter(|used| match used.kind {
        UseKind::Predicate(edge) => step.branch == Some(edge),
        _ => step.node == used.node,
    });
    let letters = match used {
        Some(used) if used.after_own_def => [def, Some(Letter::Use)],
        Some(_) => [Some(Letter::Use), def],
        None => [def, Some(Letter::Other)],
    };
    letters.into_iter().flatten().collect()
}
