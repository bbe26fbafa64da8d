//! Finds the source text of the test that decides each branch.
//!
//! The model has only the line on which a test starts. If the source shows as many tests on that line as the
//! model has, they are paired in the order of evaluation. If not, a macro hides some, and each gets the text of
//! the whole line's clauses.

use foldhash::HashMap;
use vali_model::{EdgeId, EdgeOutcome, FileId, Function, FunctionId, NodeId, Place, Program, Table};

use super::bodies::Sources;
use super::source::{ClauseKind, Source, Span, Tokens, tests_of};

/// The tokens of one function's branches.
#[derive(Default)]
pub(super) struct Conditions {
    /// The test of each node that branches, where it is known.
    pub tests: HashMap<NodeId, (FileId, Span)>,
    /// The `case` label of each edge that has one, where it is known.
    pub labels: HashMap<EdgeId, (FileId, Span)>,
}

impl Conditions {
    pub fn new(program: &Program, sources: &Sources, id: FunctionId) -> Conditions {
        let function = &program.functions[id];
        let mut tests_by_line = HashMap::<Place, Vec<NodeId>>::default();
        let mut switches_by_line = HashMap::<Place, Vec<NodeId>>::default();
        let mut labels_by_line = HashMap::<Place, Vec<EdgeId>>::default();
        for node in evaluation_order(function) {
            for &edge in &function.nodes[node].edges {
                let place = function.edges[edge].place;
                match function.edges[edge].outcome {
                    EdgeOutcome::True => tests_by_line.entry(place).or_default().push(node),
                    EdgeOutcome::Case(_) => labels_by_line.entry(place).or_default().push(edge),
                    EdgeOutcome::Default => {
                        if let Some(last) = function.nodes[node].lines.last() {
                            switches_by_line.entry(*last).or_default().push(node);
                        }
                    }
                    _ => {}
                }
            }
        }

        let mut conditions = Conditions::default();
        let source_at = |place: Place| {
            let file = program.file_of(id, place);
            Some((file, sources[file].as_ref()?))
        };
        for (place, nodes) in tests_by_line {
            let Some((file, source)) = source_at(place) else { continue };
            let tests = tests_on(source, place.line, nodes.len());
            conditions.tests.extend(nodes.into_iter().zip(tests.into_iter().map(|test| (file, test))));
        }
        for (place, nodes) in switches_by_line {
            let Some((file, source)) = source_at(place) else { continue };
            let values = clauses_starting_with(source, place.line, b"switch", nodes.len());
            conditions.tests.extend(nodes.into_iter().zip(values.into_iter().map(|value| (file, value))));
        }
        for (place, edges) in labels_by_line {
            let Some((file, source)) = source_at(place) else { continue };
            // The labels of two switches on one line may come in any order.
            if edges.iter().all(|edge| function.edges[*edge].from == function.edges[edges[0]].from) {
                let labels = clauses_starting_with(source, place.line, b"case", edges.len());
                conditions
                    .labels
                    .extend(edges.into_iter().zip(labels.into_iter().map(|label| (file, label))));
            }
        }
        conditions
    }
}

/// The nodes in reverse postorder, in which a test comes before its true side, and that before its false side.
fn evaluation_order(function: &Function) -> Vec<NodeId> {
    let mut is_seen: Table<NodeId, bool> = function.nodes.filled(false);
    is_seen[Function::ENTRY] = true;
    let mut order = Vec::new();
    let mut path = vec![(Function::ENTRY, function.nodes[Function::ENTRY].edges.iter().rev())];
    while let Some((node, edges)) = path.last_mut() {
        match edges.next().map(|edge| function.edges[*edge].to) {
            Some(next) if std::mem::replace(&mut is_seen[next], true) => {}
            Some(next) => path.push((next, function.nodes[next].edges.iter().rev())),
            None => {
                order.push(*node);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

/// The inner text of the clauses on a line that start with `keyword`, if there are just `count` of them.
fn clauses_starting_with(source: &Source, line: u32, keyword: &[u8], count: usize) -> Vec<Span> {
    let clauses = source.clauses[source.clauses_on(line, line)].iter();
    let spans: Vec<Span> = clauses
        .filter(|clause| source.tokens.get(clause.span.start) == keyword)
        .map(|clause| clause.inner.clone())
        .collect();
    if spans.len() == count { spans } else { Vec::new() }
}

/// Whether a test has no lowercase name. It may then be a constant, which makes no branch.
fn may_be_constant(tokens: &Tokens, test: &Span) -> bool {
    !test.clone().any(|at| tokens.is_name(at) && tokens.get(at).iter().any(u8::is_ascii_lowercase))
}

/// The text for each of the `count` tests that the model has on a line, or nothing if the code there is in doubt.
fn tests_on(source: &Source, line: u32, count: usize) -> Vec<Span> {
    let tokens = &source.tokens;
    let clauses = &source.clauses[source.clauses_on(line, line)];
    let (Some(first), Some(last)) = (clauses.first(), clauses.last()) else { return Vec::new() };
    let mut tests: Vec<Span> = clauses.iter().flat_map(|clause| tests_of(tokens, clause)).collect();
    tests.retain(|test| tokens.line(test.start) == line);

    // Braces end a clause, so they may have cut a test short.
    let is_whole = |test: &Span| {
        tokens.is_balanced(test.clone())
            && !tokens.has_directive(test.clone())
            && tokens.get(test.end) != b"{"
            && tokens.before(test.start) != b"}"
    };
    // In `if (DEBUG) CHECK(x);` the one test of the model may be that in the macro.
    let is_doubtful = clauses.len() > 1 && tests.iter().any(|test| may_be_constant(tokens, test));
    // The step of a `for` runs after its body, so the order of their tests is not that of the text.
    let has_test_in_step = clauses.iter().any(|clause| {
        let step = || tokens.split(clause.inner.clone(), b";").into_iter().nth(2);
        clause.kind == ClauseKind::For
            && step().is_some_and(|step| tests.iter().any(|test| step.contains(&test.start)))
    });
    if tests.len() == count && tests.iter().all(is_whole) && !is_doubtful && !has_test_in_step {
        return tests;
    }
    let code = first.span.start..last.span.end;
    if tokens.has_directive(code.clone()) { Vec::new() } else { vec![code; count] }
}
