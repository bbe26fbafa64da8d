//! A test, and the text of a file of them.

use std::collections::BTreeSet;

use serde::Serialize;
use vali_eval::Finding;

use super::critique::Critique;
use super::recipe::{Oracle, Recipe};
use crate::unit::build::preamble::Preamble;
use crate::unit::cxx::{mentions, quoted, words};
use crate::unit::run::coverage_goals::Hits;

const WIDTH: usize = 110;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Writer {
    #[default]
    Search,
    /// From the user's recipe.
    Recipe,
    /// A model chose its inputs.
    Schema,
    /// A model wrote its statements.
    Body,
}

#[derive(Clone, Default)]
pub struct Test {
    pub recipe: Recipe,
    pub writer: Writer,
    /// The first and last of its function.
    pub function_lines: (u32, u32),
    /// They end with the call. A model's hold its assertions too.
    pub statements: Vec<String>,
    pub checks: Vec<String>,
    pub teardown: Vec<String>,
    /// The ids of the mutants that it is the first to kill.
    pub kills: BTreeSet<String>,
    /// One of its assertions has failed on a mutant.
    pub has_killing_assertion: bool,
    pub hits: Hits,
    /// The bug that it fails on.
    pub finding: Option<Finding>,
    pub history: Vec<Critique>,
}

/// `text` in lines that start with `lead`, broken after each `mark` that needs it.
fn wrapped(text: &str, lead: [&str; 2], mark: &str) -> String {
    let (mut lines, mut is_quoted) = (vec![lead[0].to_owned()], false);
    for piece in text.split_inclusive(mark) {
        match lines.last_mut() {
            Some(line)
                if is_quoted
                    || line.len() + piece.trim_end().len() <= WIDTH
                    || line.len() <= lead[0].len() =>
            {
                *line += piece
            }
            _ => lines.push(format!("{}{piece}", lead[1])),
        }
        is_quoted ^=
            mark != " " && piece.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
    }
    lines.iter().map(|line| line.trim_end().to_owned() + "\n").collect()
}

/// No text can end the comment or carry it on to the next line.
pub fn comment(text: &str) -> String {
    wrapped(
        &text.replace(|c: char| c.is_control() || c == '\\', " ").replace("??/", "?"),
        ["// ", "// "],
        " ",
    )
}

impl Test {
    /// Its rank counts; 0 alone without MPI.
    pub fn rank_counts(&self) -> Vec<u32> {
        Some(self.recipe.conditions.num_processes.clone()).filter(|own| !own.is_empty()).unwrap_or(vec![0])
    }

    pub fn has_assertion(&self) -> bool {
        let asserts = |line: &String| {
            words(line).any(|word| word.starts_with("EXPECT_") || word.starts_with("ASSERT_"))
        };
        self.checks.iter().chain(&self.statements).any(asserts)
    }

    fn heading(&self) -> String {
        let oracles = Vec::from_iter(
            self.recipe.oracles.iter().filter(|own| **own != Oracle::Finding).map(|own| own.description()),
        );
        let finding = self.finding.iter().map(|own| {
            let place = own.sites.first().map(|site| {
                format!(" at {}:{}", site.file.rsplit('/').next().unwrap_or_default(), site.line)
            });
            comment(&format!(
                "FAILS until the {}{} is fixed: {}.",
                own.kind,
                place.unwrap_or_default(),
                own.message
            ))
        });
        String::from_iter(finding)
            + &comment(&format!(
                "Oracle{}: {}.",
                if oracles.len() > 1 { "s" } else { "" },
                oracles.join(", ")
            ))
    }

    pub fn text(&self) -> String {
        let (conditions, body) =
            (&self.recipe.conditions, [&self.statements[..], &self.checks, &self.teardown].concat());
        let list = |counts: &[u32]| {
            Vec::from_iter(BTreeSet::from_iter(counts).into_iter().map(u32::to_string)).join(", ")
        };
        let (mut lines, mut depth) = (Vec::<(usize, String)>::new(), 1);
        let mut add = |line: String| {
            let opens = line.starts_with("for (") && line.ends_with('{');
            lines.push((depth, line));
            depth += usize::from(opens);
        };
        if !conditions.num_processes.is_empty() {
            add(format!("ON_RANKS({});", list(&conditions.num_processes)));
            add("vali::Unbuffered unbuffered;".into());
        }
        let declares = |line: &String, name: &str| {
            self.writer == Writer::Body
                && line.trim_start().trim_start_matches("const ").starts_with("int ")
                && mentions(line.split(['=', '(']).next().unwrap_or_default(), name)
        };
        let is_used = |name: &&str| {
            body.iter().any(|line| {
                mentions(&line.replace(&format!(".{name}"), "").replace(&format!("::{name}"), ""), name)
            }) && !body.iter().any(|line| declares(line, name))
        };
        let standing = Vec::from_iter(
            ["rank", "size"].into_iter().filter(is_used).map(|name| format!("{name} = vali::{name}()")),
        );
        standing.first().into_iter().for_each(|_| add(format!("const int {};", standing.join(", "))));
        body.iter()
            .find(|line| mentions(line, "ASSERT_AGREES"))
            .into_iter()
            .for_each(|_| add("vali::Agreement agreement;".into()));
        body.iter()
            .find(|line| mentions(line, "EXPECT_EXIT"))
            .into_iter()
            .for_each(|_| add("testing::GTEST_FLAG(death_test_style) = \"threadsafe\";".into()));
        match &conditions.num_threads[..] {
            [] => {}
            [threads] => add(format!("vali::Threads team({threads});")),
            all => [
                format!("for (int threads : {{{}}}) {{", list(all)),
                "SCOPED_TRACE(testing::Message() << threads << \" threads\");".into(),
                "vali::Threads team(threads);".into(),
            ]
            .into_iter()
            .for_each(&mut add),
        }
        let orders = Vec::from_iter(conditions.schedules.iter().map(|order| quoted(order.as_bytes())));
        if orders.len() > 1 {
            add(format!("for (const char *order : {{{}}}) {{", orders.join(", ")));
            add("SCOPED_TRACE(order);".into());
        }
        conditions
            .rounds
            .into_iter()
            .for_each(|rounds| add(format!("for (int round = 0; round < {rounds}; ++round) {{")));
        orders.first().into_iter().for_each(|first| {
            add(format!("vali::Arrivals arrivals({});", if orders.len() > 1 { "order" } else { first }))
        });
        let is_repeated = conditions.num_threads.len() > 1 || orders.len() > 1;
        body.iter()
            .find(|line| is_repeated && mentions(line, "messages_sent"))
            .into_iter()
            .for_each(|_| add("vali::reset_counts();".into()));
        lines.extend(body.iter().map(|line| (depth, line.clone())));
        lines.extend((1..depth).rev().map(|depth| (depth, "}".into())));

        let indented = |(depth, line): &(usize, String)| match self.writer == Writer::Body
            && self.statements.contains(line)
        {
            true => format!("{}{line}", "  ".repeat(*depth)).trim_end().to_owned() + "\n",
            false => wrapped(line, [&"  ".repeat(*depth), &"  ".repeat(depth + 2)], ", "),
        };
        format!(
            "{}TEST({}) {{\n{}}}\n",
            self.heading(),
            self.recipe.test_id.replace('.', ", "),
            String::from_iter(lines.iter().map(indented))
        )
    }
}

/// The text of a file of tests, and the line at which each starts.
pub fn file_text(preamble: Preamble, tests: &[&Test]) -> (String, Vec<usize>) {
    let texts = Vec::from_iter(tests.iter().map(|test| test.text()));
    let subject = preamble.parsed.compilation.file.file_name().unwrap_or_default().to_string_lossy();
    let mut whole = comment(&format!(
        "Tests of {subject}, first written by vali. Edit them freely: vali never overwrites this file."
    ));
    if tests.iter().any(|test| test.recipe.oracles.contains(&Oracle::RecordedValues)) {
        whole += &comment(
            "A recorded value is what the code gave when its test was written. It shows a change, not what is right.",
        );
    }
    let code = String::from_iter(
        texts
            .iter()
            .flat_map(|text| text.lines())
            .filter(|line| !line.starts_with("//"))
            .flat_map(|line| [line, "\n"]),
    );
    whole += &format!("#include \"vali_test.hpp\"\n\n{}", preamble.text(&code).trim_start());
    let mut starts = Vec::new();
    for text in texts {
        whole = whole.trim_end().to_owned() + "\n\n";
        starts.push(whole.lines().count() + 1);
        whole += &text;
    }
    (whole, starts)
}

/// The name and rank counts of each test in a file's text, as vali_tests.cmake finds them.
pub fn listed_tests(text: &str) -> Vec<(String, Vec<u32>)> {
    let test = |rest: &str| {
        let (head, rest) = rest.strip_prefix("_F").unwrap_or(rest).strip_prefix('(')?.split_once(')')?;
        let rest = rest.trim_start().strip_prefix('{')?.trim_start();
        let counts = rest
            .strip_prefix("ON_RANKS(")
            .and_then(|own| own.split_once(')'))
            .map_or("0", |(counts, _)| counts);
        Some((
            Vec::from_iter(words(head)).join("."),
            words(counts).filter_map(|count| count.parse().ok()).collect(),
        ))
    };
    text.split("\nTEST").skip(1).filter_map(test).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_not_broken_inside_a_string() {
        let text = format!("f(\"{}\", 1);", "word, ".repeat(30));
        assert_eq!(wrapped(&text, ["", "  "], ", ").lines().count(), 2);
        assert!(wrapped(&text, ["", "  "], ", ").ends_with("\",\n  1);\n"));
    }

    #[test]
    fn tests_are_found_with_their_rank_counts() {
        let text = "\r\nTEST(A, One) {\r\n  ON_RANKS(2, 3);\r\n}\r\n// TEST(A, Off) {\nTEST_F(B,\n Two)\n{ }";
        assert_eq!(listed_tests(text), [("A.One".into(), vec![2, 3]), ("B.Two".into(), vec![0])]);
    }
}
