//! Says what the uncovered elements ask of the next input.

use std::collections::{BTreeSet, HashMap, HashSet};

use vali_elem::{Condition, Conditions, Criterion, Element, Family, Pcfg, Rounds, Side};
use vali_eval::{Coverage, Covered, Status};
use vali_model::{EdgeId, Expr, Function, FunctionId, NodeId, Outcome, Rank};

/// Of how many uncovered elements of each criterion the conditions are worked out at a time.
const STUDIED: usize = 32;

pub struct Analyzer<'a> {
    pub pcfg: &'a Pcfg<'a>,
    pub criteria: &'a [&'static Criterion],
    /// Of the runs that passed. Only they can become tests.
    pub passing: Coverage,
    /// The branch outcomes that any run has taken, so that a refusal is not aimed at again.
    taken: HashSet<(FunctionId, EdgeId)>,
    /// The first input that passed through each node.
    reached_by: HashMap<(FunctionId, NodeId), usize>,
}

/// What the next input should be like.
#[derive(Default)]
pub struct Needs {
    /// Constants in conditions that have an untaken outcome, and trip counts, each with an input that gets there.
    pub constants: Vec<(usize, i64)>,
    /// A send or receive has run, but not as often as required.
    pub more_iterations: bool,
    /// Nothing that is aimed at is uncovered.
    pub nothing: bool,
}

impl<'a> Analyzer<'a> {
    pub fn new(pcfg: &'a Pcfg<'a>, criteria: &'a [&'static Criterion]) -> Self {
        Analyzer {
            pcfg,
            criteria,
            passing: Coverage::default(),
            taken: HashSet::new(),
            reached_by: HashMap::new(),
        }
    }

    /// Takes in a run's coverage; `input` is there if it passed. Returns whether it took a new branch.
    pub fn observe(&mut self, coverage: Coverage, input: Option<usize>) -> bool {
        let before = self.taken.len();
        for element in coverage.elements() {
            match (*element, input) {
                (Element::Edge { function, edge, .. }, _) => _ = self.taken.insert((function, edge)),
                (Element::Node { function, node, .. }, Some(input)) => {
                    _ = self.reached_by.entry((function, node)).or_insert(input)
                }
                _ => {}
            }
        }
        if input.is_some() {
            self.passing.merge(coverage);
        }
        self.taken.len() > before
    }

    /// Whether a message from this send to this receive, at these iterations, would cover something new.
    pub fn wants(&self, &(edge, rounds): &Covered) -> bool {
        let Element::Message { send, receive, .. } = edge else { return false };
        let is_required = self.pcfg.last_rounds(&edge).is_some_and(|last| rounds.is_within(last));
        let missing = |criterion: &&Criterion| {
            let rounds = if criterion.by_iteration { rounds } else { Rounds::default() };
            let is_gap = |element: Element| {
                criterion.concerns(self.pcfg, &element)
                    && self.passing.status(self.pcfg, &(element, rounds)) == Status::Uncovered
            };
            (is_required || !criterion.by_iteration)
                && !self.passing.has(&(edge, rounds))
                && self.pcfg.elements_on(send, receive).any(is_gap)
        };
        self.criteria.iter().any(missing)
    }

    /// The edges that no run has taken from nodes that passing runs get to, each with such an input.
    pub fn frontier(&self) -> HashMap<(FunctionId, EdgeId), usize> {
        let edges = self.reached_by.iter().flat_map(|(&(id, node), &input)| {
            self.pcfg.program.functions[id].nodes[node].edges.iter().map(move |edge| ((id, *edge), input))
        });
        edges.filter(|(edge, _)| !self.taken.contains(edge)).collect()
    }

    /// Whether a branch outcome is neither infeasible nor waived, on some rank that has it.
    fn counts(&self, function: FunctionId, edge: EdgeId) -> bool {
        let ranks = (0..self.pcfg.view.ranks.unwrap_or(1)).map(|rank| self.pcfg.view.owner(Rank(rank)));
        let mut ranks =
            ranks.filter(|rank| self.pcfg.flow(function, *rank).is_some_and(|flow| flow.edges[edge]));
        ranks.any(|rank| {
            let element = Element::Edge { function, edge, rank };
            self.passing.status(self.pcfg, &(element, Rounds::default())).counts()
        })
    }

    /// The first uncovered elements of each criterion that is aimed at.
    fn gaps(&self) -> Vec<Covered> {
        let first =
            |(element, last)| Some((element, self.passing.row(self.pcfg, element, last).uncovered().next()?));
        self.criteria.iter().flat_map(|own| own.required(self.pcfg).filter_map(first).take(STUDIED)).collect()
    }

    pub fn needs(&self) -> Needs {
        let (gaps, conditions) = (self.gaps(), Conditions::new(self.pcfg));
        let (mut constants, mut wanted) = (BTreeSet::new(), HashSet::new());
        for way in gaps.iter().flat_map(|(element, rounds)| conditions.of(element, *rounds)) {
            for condition in way.conditions {
                match condition {
                    Condition::Branch { function, edges, is_settled: false } => {
                        wanted.extend(edges.into_iter().map(|edge| (function, edge)))
                    }
                    // A number of the input may be the loop's count.
                    Condition::Trips { loops, times } => {
                        let input =
                            loops.last().and_then(|(id, _)| self.reached_by.get(&(*id, Function::ENTRY)));
                        constants.extend(input.map(|input| (*input, times.0.into())));
                    }
                    _ => {}
                }
            }
        }
        for (&(id, node), &input) in &self.reached_by {
            let function = &self.pcfg.program.functions[id];
            let node = &function.nodes[node];
            let is_worth_it = |edge: &&EdgeId| {
                !self.taken.contains(&(id, **edge))
                    && (wanted.contains(&(id, **edge)) || self.counts(id, **edge))
            };
            for edge in node.edges.iter().filter(is_worth_it) {
                match (&function.edges[*edge].outcome, &node.test) {
                    (Outcome::Case(Some((value, _))), _) => _ = constants.insert((input, *value)),
                    (_, Some(Expr::Read(_))) => _ = constants.insert((input, 0)),
                    (_, Some(test)) => test.walk(&mut |part| {
                        constants.extend(if let Expr::Const(value) = part {
                            Some((input, *value))
                        } else {
                            None
                        })
                    }),
                    _ => {}
                }
            }
        }
        let events =
            [Side::Send, Side::Receive].into_iter().flat_map(|side| Family::Events(side).list(self.pcfg));
        let mut running = events.filter(|event| self.passing.has(&(*event, Rounds::default())));
        let more_iterations = running.any(|event| {
            let row = self.pcfg.last_rounds(&event).map(|last| self.passing.row(self.pcfg, event, last));
            row.is_some_and(|row| row.tally().uncovered > 0)
        });
        Needs { constants: constants.into_iter().collect(), more_iterations, nothing: gaps.is_empty() }
    }
}
