//! The coverage of one job: sequential elements from its cells, and the others from its events.

use std::collections::BTreeSet;

use foldhash::HashSet;
use rayon::prelude::*;
use vali_elem::{Automaton, Element, End, Family, Letter, Pcfg, Rounds, Side, Size};
use vali_model::{DefId, FunctionId, Id, Load, Rank, UseId, UseKind, Watch};

use crate::observed::{Journey, Posts};
use crate::{Coverage, Events};

/// A function that ran, its rank, its cells, and whether the build is current.
type Execution<'a> = (FunctionId, Option<Rank>, &'a [bool], bool);

struct Observer<'a> {
    pcfg: &'a Pcfg<'a>,
    current: bool,
    coverage: Coverage,
}

/// The distinct ones. Ranks and runs that went alike cost no more than one does.
fn executions<'a>(pcfg: &Pcfg, jobs: &'a [Events]) -> Vec<Execution<'a>> {
    let (mut units, mut executions) = (HashSet::default(), HashSet::default());
    for events in jobs.iter().filter(|events| pcfg.view.counts(events.job.size)) {
        let current = events.is_current();
        for trace in &events.job.traces {
            let rank = pcfg.view.owner(trace.rank);
            for unit in
                trace.units.iter().filter(|own| units.insert((own.hash, own.cells.as_ptr(), rank, current)))
            {
                let entered = events.layouts.cells(unit).filter(|(_, cells)| cells.contains(&true));
                executions.extend(entered.map(|(function, cells)| (function, rank, cells, current)));
            }
        }
    }
    executions.into_iter().collect()
}

impl Coverage {
    pub fn of_all(pcfg: &Pcfg, jobs: &[Events]) -> Coverage {
        let mut observer = Observer { pcfg, current: false, coverage: Coverage::default() };
        for (function, rank, cells, current) in executions(pcfg, jobs) {
            observer.current = current;
            observer.function(function, rank, cells);
        }
        let each = jobs.par_iter().fold(Coverage::default, |coverage, events| {
            let mut observer = Observer { pcfg, current: events.is_current(), coverage };
            observer.communication(events);
            observer.coverage
        });
        each.collect::<Vec<_>>().into_iter().for_each(|own| observer.coverage.merge(own));
        observer.coverage
    }

    pub fn of(pcfg: &Pcfg, events: &Events) -> Coverage {
        Coverage::of_all(pcfg, std::slice::from_ref(events))
    }
}

impl Observer<'_> {
    fn insert(&mut self, element: Element) {
        self.coverage.insert(self.pcfg, element, None, self.current);
    }

    fn communication(&mut self, events: &Events) {
        let (observed, counts) = (events.observed(), self.pcfg.view.counts(events.job.size));
        for &(end, size) in &observed.collectives {
            // A site that only other job sizes reach is no surprise in a view of one size.
            let element = Element::Collective { site: end.site, size: Size::of(size) };
            self.coverage.insert(self.pcfg, element, None, self.current && counts);
            if counts {
                self.insert(Element::Site { side: Side::Collective, end });
            }
        }
        if counts {
            observed.sends.iter().for_each(|posts| self.posts(Side::Send, posts));
            observed.receives.iter().for_each(|posts| self.posts(Side::Receive, posts));
            observed.journeys.iter().for_each(|journey| self.journey(journey));
        }
    }

    fn function(&mut self, id: FunctionId, rank: Option<Rank>, cells: &[bool]) {
        let (program, function) = (self.pcfg.program, &self.pcfg.program.functions[id]);
        let is_set = |cell: u32| cells[cell as usize];
        for (node, details) in function.nodes.entries().filter(|(_, node)| is_set(node.cell)) {
            self.insert(Element::Node { function: id, node, rank });
            for place in &details.lines {
                self.insert(Element::Line { file: program.file_of(id, *place), line: place.line, rank });
            }
        }
        for (edge, _) in function.edges.entries().filter(|(_, edge)| is_set(edge.cell) && !edge.unwatched) {
            self.insert(Element::Edge { function: id, edge, rank });
        }
        for (used, details) in
            function.uses.entries().filter(|(_, used)| !matches!(used.kind, UseKind::Send(_)))
        {
            let defs = match details.watch {
                Watch::Sole(def) if is_set(function.witness(used)) => vec![Some(def)],
                Watch::Cells { cell, first, count } => (0..=count)
                    .filter(|i| is_set(cell + i))
                    .map(|i| (i < count).then_some(DefId(first.0 + i)))
                    .collect(),
                _ => Vec::new(),
            };
            for def in defs.into_iter().filter(|def| def.is_none_or(|def| function.defs[def].has_value)) {
                let is_ordered = function.concurrent.binary_search(&details.variable).is_err();
                let flow = self.pcfg.flow(id, rank);
                if is_ordered || def.zip(flow).is_some_and(|(def, flow)| flow.reaching[used].contains(&def)) {
                    self.insert(Element::Pair { function: id, used, def, rank });
                }
            }
        }
        for (construct, details) in (0..).zip(&function.constructs) {
            for &load in details.loads.iter().filter(|load| is_set(details.cell + **load as u32)) {
                // A team may get to a parallel construct by a pointer, where no nesting is required.
                let element = Element::Construct { function: id, construct, load, rank };
                self.coverage.insert(self.pcfg, element, None, self.current && load != Load::Nested);
            }
        }
    }

    fn posts(&mut self, side: Side, &Posts { end, last, ref filled }: &Posts<End>) {
        self.insert(Element::Site { side, end });
        let rounds = |own: u32| if side == Side::Send { Rounds::new(own, 0) } else { Rounds::new(0, own) };
        if last > 0 && Automaton::of(Family::Events(side)).accepts([Letter::Node]) {
            self.coverage.insert(
                self.pcfg,
                Element::Event { side, end },
                (1..=last).map(rounds),
                self.current,
            );
        }
        if !filled.is_empty() && Automaton::of(Family::Fills).accepts([Letter::Receive, Letter::Fill]) {
            let current = self.current && self.pcfg.has_buffer(end.site.call);
            self.coverage.insert(
                self.pcfg,
                Element::Fill { end },
                filled.iter().copied().map(rounds),
                current,
            );
        }
    }

    fn journey(&mut self, journey: &Journey<End>) {
        let (pcfg, &Journey { send, receive, .. }) = (self.pcfg, journey);
        let [sender, receiver] = [send, receive].map(|end| &pcfg.program.functions[end.site.call.function]);
        let def = journey.def.filter(|def| sender.defs.get(def.index()).is_some_and(|def| def.has_value));
        // One call may complete receives into several variables. A use is of this message if its variable is.
        let fills = |used: &UseId| {
            let Some(variable) = receiver.uses.get(used.index()).map(|used| used.variable) else {
                return false;
            };
            let defs =
                receiver.defs.iter().skip(receiver.defs.partition_point(|def| def.variable < variable));
            defs.take_while(|def| def.variable == variable)
                .any(|def| def.carries.contains(&receive.site.call.call))
        };
        let uses = Vec::from_iter(journey.uses.iter().copied().filter(fills));
        // The journey in the letters of an element on its sync edge.
        let word = |wanted: Option<DefId>, used: Option<UseId>| {
            let first = if wanted.is_some() && def == wanted { Letter::Def } else { Letter::Kill };
            let uses =
                uses.iter().map(move |own| if Some(*own) == used { Letter::Use } else { Letter::Other });
            [first, Letter::Send, Letter::Receive].into_iter().chain(uses)
        };

        // Beside the predicted elements on this edge, those that the journey itself spells.
        let def_is_ordered = def.is_some_and(|def| !sender.concurrent.contains(&sender.defs[def].variable));
        let ordered =
            uses.iter().copied().filter(|used| !receiver.concurrent.contains(&receiver.uses[*used].variable));
        let spelled = [None].into_iter().chain(ordered.map(Some)).filter(|_| def_is_ordered);
        let candidates = pcfg.elements_on(send, receive).chain(spelled.map(|used| Element::Message {
            send,
            receive,
            def,
            used,
        }));
        for element in candidates.collect::<BTreeSet<_>>() {
            if let (Element::Message { def, used, .. }, Some(family)) = (element, Family::of(pcfg, &element))
                && Automaton::of(family).accepts(word(def, used))
            {
                self.coverage.insert(pcfg, element, journey.rounds(), self.current);
            }
        }
    }
}
