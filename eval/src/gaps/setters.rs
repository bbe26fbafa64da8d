//! Works out a gap's `set_by`: follows the variables of its condition back through copies, to the places where
//! they get a value, and finds the test that guards each place.
//!
//! A string or a character literal in the guard or in the value, as in `case 'e'` or `get("cfl")`, is the sign
//! that the place reads the program's input. Such places come first, and the search goes no further back.

use foldhash::{HashMap, HashSet};
use vali_model::{FileId, FunctionId, NodeId, Program, Table};

use super::bodies::{Body, Sources};
use super::gap::SetBy;
use super::source::{Clause, ClauseKind, Guard, Source, Span};
use super::variables::{Locals, Resolver, Variable, global_names};
use super::writes::{ClauseRef, Value, Write, Writes, inputs};

/// How many copies are followed.
const MAX_COPIES: usize = 3;
/// How many writes are looked at for one variable, beyond its own.
const MAX_FOLLOWED: usize = 200;
/// How many places are kept for one variable, and how many a gap lists.
const MAX_KEPT: usize = 24;
const MAX_LISTED: usize = 6;
/// How many enclosing tests, and how many calls of a function, are searched for a literal.
const MAX_GUARDS: usize = 4;

/// A place that may be listed. The fields are in the order by which places are ranked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Setter {
    lacks_literal: bool,
    /// How many copies lie between the place and the condition.
    copies: usize,
    file: FileId,
    line: u32,
    text: String,
    /// If the place stores a constant and no input decides that, its node. Once that has run, the constant is no
    /// other value.
    default_at: Option<(FunctionId, NodeId)>,
}

/// The places that set each variable of a program's conditions. Variables are known by their position here.
pub(super) struct Setters {
    by_variable: Vec<Vec<Setter>>,
    /// The variables that each node's test reads.
    by_test: HashMap<(FunctionId, NodeId), Vec<usize>>,
}

/// The text of a guard, and whether it says that something matches a literal.
struct GuardText {
    text: String,
    has_literal: bool,
}

struct Tracer<'r, 'a> {
    sources: &'a Sources,
    bodies: &'r [(Body<'a>, Locals<'a>)],
    writes: &'r Writes<'a>,
}

impl Setters {
    /// `tests` has the tokens of each function's tests.
    pub fn new<'a>(
        program: &Program,
        sources: &'a Sources,
        bodies: &[(Body<'a>, Locals<'a>)],
        tests: &Table<FunctionId, &HashMap<NodeId, (FileId, Span)>>,
    ) -> Setters {
        let globals = global_names(bodies);
        let writes = Writes::new(program, sources, bodies, &globals);
        let tracer = Tracer { sources, bodies, writes: &writes };
        let mut setters = Setters { by_variable: Vec::new(), by_test: HashMap::default() };
        let mut positions = HashMap::<Variable, usize>::default();
        for function @ (body, _) in bodies {
            let resolver = Resolver { tokens: body.tokens(), function: Some(function), globals: &globals };
            for (node, (_, test)) in tests[body.id].iter().filter(|(_, (file, _))| *file == body.file) {
                let clauses = &body.source.clauses;
                let clause = clauses.partition_point(|clause| clause.span.end <= test.start);
                let Some(clause) = clauses.get(clause) else { continue };
                let position = |variable| {
                    *positions.entry(variable).or_insert_with(|| {
                        setters.by_variable.push(tracer.setters(variable));
                        setters.by_variable.len() - 1
                    })
                };
                let variables =
                    inputs(program, resolver, clause, test.clone()).into_iter().map(position).collect();
                setters.by_test.insert((body.id, *node), variables);
            }
        }
        setters
    }

    /// The places that set the variables of a node's test.
    pub fn of(
        &self,
        program: &Program,
        test: (FunctionId, NodeId),
        has_run: impl Fn(FunctionId, NodeId) -> bool,
    ) -> Vec<SetBy> {
        let variables = self.by_test.get(&test).into_iter().flatten();
        let mut setters: Vec<&Setter> = variables.flat_map(|variable| &self.by_variable[*variable]).collect();
        setters.retain(|setter| !setter.default_at.is_some_and(|(function, node)| has_run(function, node)));
        setters.sort_unstable();
        let mut listed = Vec::<SetBy>::new();
        for Setter { file, line, text, .. } in setters {
            let file = &program.files[*file];
            if listed.len() < MAX_LISTED
                && !listed.iter().any(|other| other.text == *text && other.file == *file)
            {
                listed.push(SetBy { file: file.clone(), line: *line, text: text.clone() });
            }
        }
        listed
    }
}

/// The text of a clause. A row that is all there is in its braces gets them too.
pub(super) fn clause_text(source: &Source, clause: &Clause) -> String {
    let Span { start, end } = clause.span;
    let is_braced = source.tokens.before(start) == b"{" && source.tokens.get(end) == b"}";
    let is_row = matches!(clause.kind, ClauseKind::Row { .. });
    source.tokens.quote(if is_row && is_braced { start - 1..end + 1 } else { start..end })
}

fn guard_text(source: &Source, guard: Guard) -> GuardText {
    let tokens = &source.tokens;
    let clause = &source.clauses[guard.clause];
    let mut span = clause.inner.clone();
    if clause.kind == ClauseKind::Label {
        // The labels right ahead of this one lead to the same code.
        for earlier in source.clauses[..guard.clause].iter().rev() {
            if earlier.kind != ClauseKind::Label || earlier.span.end + 1 != span.start {
                break;
            }
            span.start = earlier.span.start;
        }
    }
    let text = tokens.quote(span.clone());
    match guard.is_negated {
        true => GuardText { text: format!("!({text})"), has_literal: false },
        false => GuardText { text, has_literal: tokens.has_quoted(span) },
    }
}

impl<'a> Tracer<'_, 'a> {
    /// The nearest guard of a clause that has a literal, or else its nearest guard.
    fn guard(&self, at: ClauseRef) -> Option<GuardText> {
        let source = self.sources[at.file].as_ref()?;
        let body = self.bodies.binary_search_by_key(&at.function?, |(body, _)| body.id).ok()?;
        let (body, _) = &self.bodies[body];
        // An `if` without a node is in code that the preprocessor left out.
        let is_compiled = |guard: &Guard| {
            let clause = &source.clauses[guard.clause];
            clause.kind == ClauseKind::Label || body.nodes_of(clause).next().is_some()
        };
        let guards = std::iter::successors(source.clauses[at.clause].guard, |guard| {
            source.clauses[guard.clause].guard
        });
        let texts = guards.take(MAX_GUARDS).filter(is_compiled).map(|guard| guard_text(source, guard));
        texts.min_by_key(|guard| !guard.has_literal)
    }

    /// A guard with a literal around a call of a function, as in `if (is("-v")) be_verbose();`.
    fn guard_of_call(&self, function: FunctionId) -> Option<GuardText> {
        let calls = self.writes.calls.get(&function).filter(|calls| calls.len() <= MAX_GUARDS)?;
        calls.iter().filter_map(|call| self.guard(*call)).find(|guard| guard.has_literal)
    }

    /// How a write is listed. One that only hands on a value is not.
    fn setter(&self, write: &Write, copies: usize) -> Option<Setter> {
        let source = self.sources[write.at.file].as_ref()?;
        let own_text = || {
            let has_literal = write.has_quoted && write.value != Value::Constant;
            GuardText { text: clause_text(source, &source.clauses[write.at.clause]), has_literal }
        };
        let is_passed_back = matches!(write.inputs[..], [Variable::Output(..)]);
        let GuardText { text, has_literal } = match self.guard(write.at) {
            _ if is_passed_back => return None,
            Some(guard) if guard.has_literal => guard,
            _ if write.has_quoted && write.value != Value::Constant => own_text(),
            Some(guard) => guard,
            None => {
                write.at.function.and_then(|function| self.guard_of_call(function)).unwrap_or_else(own_text)
            }
        };
        let is_guarded = source.clauses[write.at.clause].guard.is_some();
        if !has_literal && (write.value == Value::Copy || (write.value == Value::Update && !is_guarded)) {
            return None;
        }
        let default_at =
            write.at.function.zip(write.node).filter(|_| write.value == Value::Constant && !has_literal);
        Some(Setter {
            lacks_literal: !has_literal,
            copies,
            file: write.at.file,
            line: write.line,
            text,
            default_at,
        })
    }

    /// The best places that set a variable, directly or through copies.
    fn setters(&self, variable: Variable<'a>) -> Vec<Setter> {
        let mut setters = Vec::new();
        let mut seen = HashSet::from_iter([variable]);
        let mut variables = vec![variable];
        for copies in 0..=MAX_COPIES {
            let limit = if copies == 0 { usize::MAX } else { MAX_FOLLOWED };
            let writes =
                variables.iter().filter_map(|variable| self.writes.by_variable.get(variable)).flatten();
            let mut next = Vec::new();
            for write in writes.take(limit) {
                setters.extend(self.setter(write, copies));
                next.extend(write.inputs.iter().filter(|input| seen.insert(**input)));
            }
            if setters.iter().any(|setter| !setter.lacks_literal) {
                break;
            }
            variables = next;
        }
        setters.sort_unstable();
        setters.truncate(MAX_KEPT);
        setters
    }
}
