//! A test, and its text in a GoogleTest file. The recipe's conditions become the code around the test's statements:
//!
//! ```c
//! // Oracles: recorded values, agreement across thread counts.
//! TEST(Sum, TypicalInput) {
//!   for (int threads : {1, 2, 4}) {
//!     vali::Threads team(threads);
//!     const int result = sum(3);      // the statements
//!     EXPECT_EQ(result, 6);           // the checks
//!   }
//! }
//! ```

use std::collections::BTreeSet;

use serde::Serialize;
use vali_eval::{Finding, FindingKind};

use super::fixture::{Fixture, StateFile};
use super::recipe::{Oracle, Recipe};
use super::wrap::{comment, statement};
use crate::engine::critique::Critique;
use crate::unit::build::preamble::Preamble;
use crate::unit::cxx::{mentions, quoted, without_comment, words};
use crate::unit::run::coverage_goals::Hits;

/// Where a test comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Writer {
    /// The search chose its inputs.
    #[default]
    Search,
    /// It loads the state of a call in a real run.
    State,
    /// The user's recipe chose its inputs.
    Recipe,
    /// A language model chose its inputs.
    Schema,
    /// A language model wrote its statements.
    Body,
}

#[derive(Clone, Default)]
pub struct Test {
    pub recipe: Recipe,
    pub writer: Writer,
    /// The first and the last line of the function that it tests.
    pub function_lines: (u32, u32),
    /// The statements that make the arguments, and then the call. If a model wrote them, they hold the
    /// assertions too.
    pub statements: Vec<String>,
    /// The assertions after the call.
    pub checks: Vec<String>,
    pub teardown: Vec<String>,
    /// The ids of the mutants that it is the first to kill.
    pub kills: BTreeSet<String>,
    /// One of its assertions has failed on a mutant, so it notices more than crashes and hangs.
    pub has_killing_assertion: bool,
    /// The targets that it covers.
    pub hits: Hits,
    /// The bug that it shows. It fails until that is fixed.
    pub finding: Option<Finding>,
    /// What the critic has said of it.
    pub history: Vec<Critique>,
    /// If a model wrote it, the prompt and the test as a line of chat JSONL.
    pub training_example: Option<String>,
    /// The recorded state that it loads.
    pub state: Option<StateFile>,
}

/// The lines that a test starts with, each with its depth of indentation.
struct Prologue {
    lines: Vec<(usize, String)>,
    /// The depth inside all the loops that have been opened.
    depth: usize,
}

impl Prologue {
    fn line(&mut self, line: impl Into<String>) {
        self.lines.push((self.depth, line.into()));
    }

    fn open_loop(&mut self, head: &str) {
        self.line(format!("for ({head}) {{"));
        self.depth += 1;
    }
}

impl Test {
    /// The rank counts that it runs on. A test without MPI has the one count 0.
    pub fn rank_counts(&self) -> Vec<u32> {
        let counts = &self.recipe.conditions.num_processes;
        if counts.is_empty() { vec![0] } else { counts.clone() }
    }

    /// Whether it shows a bug even in a build without probes. The test of a recorded call shows its bug only to vali's checks.
    pub fn must_fail_plainly(&self) -> bool {
        self.finding.is_some() && self.state.is_none()
    }

    /// Whether it makes its arguments by the program's own set-up.
    pub fn has_set_up(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.has_set_up)
    }

    pub fn has_assertion(&self) -> bool {
        let mut words = self.body().flat_map(words);
        words.any(|word| word.starts_with("EXPECT_") || word.starts_with("ASSERT_"))
    }

    pub fn text(&self) -> String {
        let mut prologue = Prologue { lines: Vec::new(), depth: 1 };
        self.declare_helpers(&mut prologue);
        self.apply_conditions(&mut prologue);

        let mut text = format!("{}TEST({}) {{\n", self.heading(), self.recipe.test_id.replace('.', ", "));
        for (depth, line) in &prologue.lines {
            text += &statement(line, *depth);
        }
        for line in &self.statements {
            text += &match self.writer {
                // A model's lines may hold directives or raw strings, which must not be broken.
                Writer::Body => format!("{}{line}", "  ".repeat(prologue.depth)).trim_end().to_owned() + "\n",
                _ => statement(line, prologue.depth),
            };
        }
        for line in self.checks.iter().chain(&self.teardown) {
            text += &statement(line, prologue.depth);
        }
        for depth in (0..prologue.depth).rev() {
            text += &statement("}", depth);
        }
        text
    }

    /// The comment above the test, which names its bug and its oracles.
    fn heading(&self) -> String {
        let mut heading = String::new();
        if let Some(Finding { kind, message, sites, .. }) = &self.finding {
            let place = match sites.first() {
                Some(site) => {
                    format!(" at {}:{}", site.file.rsplit('/').next().unwrap_or_default(), site.line)
                }
                None => String::new(),
            };
            let only_measured = if self.state.is_some() { " Only `vali test` sees that." } else { "" };
            heading +=
                &comment(&format!("FAILS until the {kind}{place} is fixed: {message}.{only_measured}"));
        }
        heading.extend(self.state.iter().map(|state| comment(&state.origin)));
        let oracles = self.recipe.oracles.iter().filter(|oracle| **oracle != Oracle::Finding);
        let oracles: Vec<&str> = oracles.map(|oracle| oracle.description()).collect();
        let plural = if oracles.len() > 1 { "s" } else { "" };
        heading + &comment(&format!("Oracle{plural}: {}.", oracles.join(", ")))
    }

    /// Its lines, without comments.
    fn body(&self) -> impl Iterator<Item = &str> {
        self.statements.iter().chain(&self.checks).chain(&self.teardown).map(|line| without_comment(line))
    }

    fn body_mentions(&self, word: &str) -> bool {
        self.body().any(|line| mentions(line, word))
    }

    /// Whether the body uses the variable `name` without declaring it outside all blocks. A member of that name doesn't count.
    fn needs_variable(&self, name: &str) -> bool {
        let uses = |line: &str| {
            mentions(&line.replace(&format!(".{name}"), "").replace(&format!("::{name}"), ""), name)
        };
        let declares = |line: &str| {
            line.trim_start_matches("const ").starts_with("int ")
                && mentions(line.split(['=', '(']).next().unwrap_or_default(), name)
        };
        // A set-up declares all its variables.
        self.body().any(uses)
            && !self.has_set_up()
            && !(self.writer == Writer::Body && self.body().any(declares))
    }

    /// Adds the lines that come before any loop: the rank counts, and what the body needs of the harness.
    fn declare_helpers(&self, prologue: &mut Prologue) {
        let rank_counts = &self.recipe.conditions.num_processes;
        if !rank_counts.is_empty() {
            prologue.line(format!("ON_RANKS({});", sorted_list(rank_counts)));
            // A recorded call that relies on buffering still checks its results, and `vali test` reports the reliance.
            let is_potential_deadlock = |finding: &Finding| finding.kind == FindingKind::PotentialDeadlock;
            if self.state.is_none() || !self.finding.as_ref().is_some_and(is_potential_deadlock) {
                prologue.line("vali::Unbuffered unbuffered;");
            }
        }
        let needed = ["rank", "size"].into_iter().filter(|name| self.needs_variable(name));
        let variables: Vec<String> = needed.map(|name| format!("{name} = vali::{name}()")).collect();
        if !variables.is_empty() {
            prologue.line(format!("const int {};", variables.join(", ")));
        }
        if self.body_mentions("ASSERT_AGREES") {
            prologue.line("vali::Agreement agreement;");
        }
        if self.body_mentions("EXPECT_EXIT") {
            // The default style forks, which is not safe beside the watchdog's thread.
            prologue.line("testing::GTEST_FLAG(death_test_style) = \"threadsafe\";");
        }
    }

    /// Adds the loops over thread counts, arrival orders and repeats of the call, and the lines that put each
    /// into effect.
    fn apply_conditions(&self, prologue: &mut Prologue) {
        let conditions = &self.recipe.conditions;
        match &conditions.num_threads[..] {
            [] => {}
            [threads] => prologue.line(format!("vali::Threads team({threads});")),
            several => {
                prologue.open_loop(&format!("int threads : {{{}}}", sorted_list(several)));
                prologue.line("SCOPED_TRACE(testing::Message() << threads << \" threads\");");
                prologue.line("vali::Threads team(threads);");
            }
        }
        let orders: Vec<String> = conditions.schedules.iter().map(|order| quoted(order.as_bytes())).collect();
        if orders.len() > 1 {
            prologue.open_loop(&format!("const char *order : {{{}}}", orders.join(", ")));
            prologue.line("SCOPED_TRACE(order);");
        }
        if let Some(rounds) = conditions.rounds {
            prologue.open_loop(&format!("int round = 0; round < {rounds}; ++round"));
        }
        match &orders[..] {
            [] => {}
            [only] => prologue.line(format!("vali::Arrivals arrivals({only});")),
            _ => prologue.line("vali::Arrivals arrivals(order);"),
        }
        let is_repeated = conditions.num_threads.len() > 1 || orders.len() > 1;
        if is_repeated && self.body_mentions("messages_sent") {
            prologue.line("vali::reset_counts();");
        }
    }
}

fn sorted_list(counts: &[u32]) -> String {
    let distinct: BTreeSet<&u32> = counts.iter().collect();
    distinct.into_iter().map(u32::to_string).collect::<Vec<_>>().join(", ")
}

/// The text of a file of tests, and the number of the line at which each test starts.
pub fn file_text(preamble: Preamble, tests: &[&Test]) -> (String, Vec<usize>) {
    let subject = preamble.file_name();
    let mut file = comment(&format!(
        "Tests of {subject}, first written by vali. Edit them freely: vali never overwrites this file."
    ));
    if tests.iter().any(|test| test.recipe.oracles.contains(&Oracle::RecordedValues)) {
        file += &comment(
            "A recorded value is what the code gave when its test was written. It shows a change, not what is right.",
        );
    }
    let texts: Vec<String> = tests.iter().map(|test| test.text()).collect();
    // The preamble declares every function that it sees named, so it must not see the comments.
    let code: Vec<&str> =
        texts.iter().flat_map(|text| text.lines()).filter(|line| !line.starts_with("//")).collect();
    let fixture = Fixture::new(preamble, tests.iter().filter_map(|test| test.state.as_ref()));
    let declarations = preamble.text(&(code.join("\n") + "\n" + &fixture.lists));
    let Fixture { before_subject, after_subject, lists } = fixture;
    file += &format!(
        "#include \"vali_test.hpp\"\n{before_subject}\n{}\n{after_subject}{lists}",
        declarations.trim()
    );
    let mut starts = Vec::new();
    for text in &texts {
        file = file.trim_end().to_owned() + "\n\n";
        starts.push(file.lines().count() + 1);
        file += text;
    }
    (file, starts)
}

/// The name and the rank counts of each test in a file's text. A test without MPI has the one count 0.
/// `vali_tests.cmake` finds the tests by the same rule.
pub fn listed_tests(text: &str) -> Vec<(String, Vec<u32>)> {
    let parse = |after_keyword: &str| {
        let after_macro = after_keyword.strip_prefix("_F").unwrap_or(after_keyword);
        let (name, rest) = after_macro.strip_prefix('(')?.split_once(')')?;
        let body = rest.trim_start().strip_prefix('{')?.trim_start();
        let counts = match body.strip_prefix("ON_RANKS(").and_then(|rest| rest.split_once(')')) {
            Some((counts, _)) => words(counts).filter_map(|count| count.parse().ok()).collect(),
            None => vec![0],
        };
        Some((words(name).collect::<Vec<_>>().join("."), counts))
    };
    text.split("\nTEST").skip(1).filter_map(parse).collect()
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;

    #[test]
    fn tests_are_found_with_their_rank_counts() {
        let text = "\r\nTEST(A, One) {\r\n  ON_RANKS(2, 3);\r\n}\r\n// TEST(A, Off) {\nTEST_F(B,\n Two)\n{ }";
        assert_eq!(listed_tests(text), [("A.One".into(), vec![2, 3]), ("B.Two".into(), vec![0])]);
    }

    #[test]
    fn a_member_named_rank_does_not_stand_for_the_variable() {
        let statements =
            ["struct Record {", "  int rank = 0;", "} record;", "record.rank = rank;"].map(String::from);
        let test = Test { writer: Writer::Body, statements: statements.into(), ..Test::default() };
        assert!(test.text().contains("const int rank = vali::rank();"));
    }

    #[test]
    fn conditions_become_loops_around_the_body_and_only_used_variables_are_declared() {
        let recipe = r#"{ "test_id": "Shift.Typical", "oracles": ["recorded-values", "termination"],
            "conditions": { "num_processes": [3, 2], "num_threads": [2, 1], "schedules": ["0: 1", "0: 2"] } }"#;
        let test = Test {
            recipe: serde_json::from_str(recipe).unwrap(),
            statements: vec!["shift(rank, grid.size);".into()],
            checks: vec!["EXPECT_EQ(vali::messages_sent(), 1);".into()],
            ..Test::default()
        };
        expect![[r#"
            // Oracles: recorded values, termination.
            TEST(Shift, Typical) {
              ON_RANKS(2, 3);
              vali::Unbuffered unbuffered;
              const int rank = vali::rank();
              for (int threads : {1, 2}) {
                SCOPED_TRACE(testing::Message() << threads << " threads");
                vali::Threads team(threads);
                for (const char *order : {"0: 1", "0: 2"}) {
                  SCOPED_TRACE(order);
                  vali::Arrivals arrivals(order);
                  vali::reset_counts();
                  shift(rank, grid.size);
                  EXPECT_EQ(vali::messages_sent(), 1);
                }
              }
            }
        "#]]
        .assert_eq(&test.text());
    }
}
