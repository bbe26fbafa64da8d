//! Works out what the uncovered elements ask of the next input.
//!
//! If runs reach `if (steps > 100)` but never enter it, then 100 is a number worth trying in an input
//! that gets that far. The same goes for the count of iterations that an uncovered message needs.

use std::collections::{BTreeSet, HashMap, HashSet};

use vali_elem::{Condition, Conditions, Element, ElementKind, IterationPair, Side};
use vali_eval::{Coverage, ElementAt};
use vali_model::{EdgeId, EdgeOutcome, Expr, Function, FunctionId, NodeId, Rank};

use crate::engine::goals::Goals;

/// For how many uncovered elements of each criterion the conditions are worked out at a time.
const MAX_STUDIED: usize = 32;

pub struct Analyzer<'a> {
    pub goals: Goals<'a>,
    /// The branch outcomes that any run has taken, passing or not. So a branch that refuses the input is
    /// not aimed at again.
    taken: HashSet<(FunctionId, EdgeId)>,
    /// For each node, the corpus position of the first input whose passing run went through the node.
    reached_by: HashMap<(FunctionId, NodeId), usize>,
}

/// A number that is worth putting into an input.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hint {
    /// The position in the corpus of an input that reaches the code which compares with the number.
    pub input: usize,
    pub number: i64,
}

/// What the next input should be like.
#[derive(Default)]
pub struct Needs {
    pub hints: Vec<Hint>,
    /// Some send or receive has run, but not as often as the loop criteria require.
    pub more_iterations: bool,
    /// No goal is left.
    pub is_all_covered: bool,
}

impl<'a> Analyzer<'a> {
    pub fn new(goals: Goals<'a>) -> Self {
        Analyzer { goals, taken: HashSet::new(), reached_by: HashMap::new() }
    }

    /// Takes in a run's coverage. `passing_input` is the corpus position of the run's input, or `None` if the
    /// run did not pass. Returns whether the run took a new branch.
    pub fn observe(&mut self, coverage: Coverage, passing_input: Option<usize>) -> bool {
        let taken_before = self.taken.len();
        for element in coverage.elements() {
            match (*element, passing_input) {
                (Element::Edge { function, edge, .. }, _) => {
                    self.taken.insert((function, edge));
                }
                (Element::Node { function, node, .. }, Some(input)) => {
                    self.reached_by.entry((function, node)).or_insert(input);
                }
                _ => {}
            }
        }
        if passing_input.is_some() {
            self.goals.covered.merge(coverage);
        }
        self.taken.len() > taken_before
    }

    /// The edges that no run has taken from nodes that passing runs reach. Each edge comes with the corpus
    /// position of an input that reaches its node.
    pub fn frontier(&self) -> HashMap<(FunctionId, EdgeId), usize> {
        let mut frontier = HashMap::new();
        for (&(function, node), &input) in &self.reached_by {
            let edges = self.goals.pcfg.program.functions[function].nodes[node].edges.iter();
            let untaken = edges.map(|edge| (function, *edge)).filter(|edge| !self.taken.contains(edge));
            frontier.extend(untaken.map(|edge| (edge, input)));
        }
        frontier
    }

    /// Whether a branch outcome is neither infeasible nor waived, on some rank that has it.
    fn is_required(&self, function: FunctionId, edge: EdgeId) -> bool {
        let Goals { pcfg, covered, .. } = &self.goals;
        (0..pcfg.view.ranks.unwrap_or(1)).map(|rank| pcfg.view.owner(Rank(rank))).any(|rank| {
            pcfg.flow(function, rank).is_some_and(|flow| flow.edges[edge])
                && covered
                    .status(pcfg, &(Element::Edge { function, edge, rank }, IterationPair::default()))
                    .counts()
        })
    }

    pub fn needs(&self) -> Needs {
        let goals = &self.goals;
        let uncovered: Vec<ElementAt> = goals
            .criteria
            .iter()
            .flat_map(|criterion| goals.uncovered(criterion).take(MAX_STUDIED))
            .collect();
        let conditions = Conditions::new(goals.pcfg);
        let mut hints = BTreeSet::new();
        // The branch outcomes that lead to an uncovered element.
        let mut leading_edges = HashSet::new();
        let ways = uncovered.iter().flat_map(|(element, iterations)| conditions.of(element, *iterations));
        for condition in ways.flat_map(|way| way.conditions) {
            match condition {
                Condition::Branch { function, edges, is_settled: false } => {
                    leading_edges.extend(edges.into_iter().map(|edge| (function, edge)));
                }
                // Some number of the input may be how often the loop runs.
                Condition::Iterations { loops, times } => {
                    let input = loops
                        .last()
                        .and_then(|(function, _)| self.reached_by.get(&(*function, Function::ENTRY)));
                    hints.extend(input.map(|&input| Hint { input, number: times.0.into() }));
                }
                _ => {}
            }
        }
        for ((function, edge), input) in self.frontier() {
            if leading_edges.contains(&(function, edge)) || self.is_required(function, edge) {
                let numbers = compared_numbers(&goals.pcfg.program.functions[function], edge);
                hints.extend(numbers.into_iter().map(|number| Hint { input, number }));
            }
        }
        Needs {
            hints: hints.into_iter().collect(),
            more_iterations: self.needs_more_iterations(),
            is_all_covered: uncovered.is_empty(),
        }
    }

    fn needs_more_iterations(&self) -> bool {
        let Goals { pcfg, covered, .. } = &self.goals;
        let events =
            [Side::Send, Side::Receive].into_iter().flat_map(|side| ElementKind::Events(side).list(pcfg));
        events.filter(|event| covered.has(&(*event, IterationPair::default()))).any(|event| {
            pcfg.last_iterations(&event)
                .is_some_and(|last| covered.statuses(pcfg, event, last).tally().uncovered > 0)
        })
    }
}

/// The constants in the test that decides whether `edge` is taken.
fn compared_numbers(function: &Function, edge: EdgeId) -> Vec<i64> {
    let edge = &function.edges[edge];
    let mut numbers = Vec::new();
    match (&edge.outcome, &function.nodes[edge.from].test) {
        (EdgeOutcome::Case(Some((value, _))), _) => numbers.push(*value),
        // `if (flag)` compares with 0.
        (_, Some(Expr::Read(_))) => numbers.push(0),
        (_, Some(test)) => test.walk(&mut |part| {
            if let Expr::Const(value) = part {
                numbers.push(*value);
            }
        }),
        (_, None) => {}
    }
    numbers
}
