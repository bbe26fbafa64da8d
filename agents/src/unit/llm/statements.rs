//! Takes the statements of one test out of a model's reply, and refuses those that could reach beyond the test.

use crate::engine::critique::{Critique, CritiqueCode};
use crate::unit::cxx::words;

const MAX_LINES: usize = 300;
/// With these words, the compiler could read other files, and its errors would carry their text to the model.
const FORBIDDEN: [&str; 6] = ["asm", "__asm", "__asm__", "_Pragma", "__has_include", "__has_embed"];

/// The offset of the brace that closes a block which is open at the start of `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while at < text.len() {
        at = vali_front::lexer::line(text.as_bytes(), at, &mut tokens).max(at + 1);
    }
    let mut depth = 1;
    tokens.into_iter().map(|token| token.start).find(|at| {
        depth += i32::from(text.as_bytes()[*at] == b'{') - i32::from(text.as_bytes()[*at] == b'}');
        depth == 0
    })
}

/// A line up to its comment, whose apostrophes and braces mean nothing.
fn without_comment(line: &str) -> &str {
    // An even count of quotes before it means that `//` is not in a string.
    let is_outside = |at: &usize| line[..*at].replace("\\\"", "").matches('"').count().is_multiple_of(2);
    line.match_indices("//").map(|(at, _)| at).find(is_outside).map_or(line, |at| line[..at].trim_end())
}

/// The body of the reply's first test, or all of its code if it has no `TEST`. Includes and the harness's own
/// lines are dropped, since vali writes those.
pub fn statements(reply: &str) -> Result<Vec<String>, Critique> {
    let code = vali_llm::code_in(reply);
    let is_statement = |line: &&str| {
        !["#include", "ON_RANKS", "vali::Unbuffered"].iter().any(|start| line.trim_start().starts_with(start))
    };
    let code = code.lines().filter(is_statement).map(without_comment).collect::<Vec<_>>().join("\n");
    let head = ["TEST(", "TEST_F("]
        .iter()
        .find_map(|mark| code.find(mark))
        .and_then(|at| Some(at + code[at..].find('{')? + 1));
    let body = match (head, closing_brace(&code[head.unwrap_or(0)..])) {
        (Some(start), Some(end)) => &code[start..start + end],
        (None, None) => &code,
        _ => return Err(Critique::new(CritiqueCode::ErrNoTest, "its braces don't match")),
    };
    // A digraph, a trigraph or a spliced line could spell a `#` too.
    let is_directive = |line: &str| {
        line.contains('#') && !line.trim_start().starts_with("#pragma omp")
            || line.contains("%:")
            || line.contains("??")
            || line.ends_with('\\')
    };
    if body.lines().any(is_directive) || words(body).any(|word| FORBIDDEN.contains(&word)) {
        return Err(Critique::new(
            CritiqueCode::ErrForbidden,
            "a test may hold no assembly, and no directive but `#pragma omp`",
        ));
    }
    let lines: Vec<&str> = body.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.is_empty() || lines.len() > MAX_LINES {
        return Err(Critique::new(
            CritiqueCode::ErrNoTest,
            format!("a test must have from 1 to {MAX_LINES} lines"),
        ));
    }
    let indent =
        lines.iter().map(|line| line.len() - line.trim_start_matches([' ', '\t']).len()).min().unwrap_or(0);
    Ok(lines.iter().map(|line| line[indent..].into()).collect())
}

/// For a reply that was cut off, the statements up to its last whole assertion.
pub fn salvage(reply: &str) -> Result<Vec<String>, Critique> {
    let code = vali_llm::code_in(reply);
    let lines: Vec<&str> = code.lines().collect();
    let is_assertion = |line: &str| {
        ["EXPECT_", "ASSERT_"].iter().any(|start| line.trim_start().starts_with(start))
            && without_comment(line).ends_with(';')
    };
    let ends = (0..lines.len()).rev().filter(|end| is_assertion(lines[*end])).take(8);
    let closed = ends.flat_map(|end| ["", "\n}"].map(|brace| lines[..=end].join("\n") + brace));
    let is_balanced = |code: &String| closing_brace(&format!("{code}\n}}")) == Some(code.len() + 1);
    closed
        .filter(is_balanced)
        .find_map(|code| statements(&code).ok())
        .ok_or_else(|| Critique::new(CritiqueCode::ErrNoTest, "the reply was cut off; write a shorter test"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_tests_body_is_taken() {
        let reply = "Sure:\n```cpp\n#include <x>\nTEST(A, B) {\n  ON_RANKS(9);\n  // it's {\n  if (f(\"}\")) {\n    g();\n  }\n}\nint main() {}\n```";
        assert_eq!(statements(reply).unwrap(), ["if (f(\"}\")) {", "  g();", "}"]);
    }

    #[test]
    fn a_cut_off_reply_keeps_its_whole_assertions() {
        assert_eq!(
            salvage("```cpp\nTEST(A, B) {\n  EXPECT_EQ(f(1), 2);\n  g();\n  EXPECT_EQ(f(").unwrap(),
            ["EXPECT_EQ(f(1), 2);"]
        );
        assert!(salvage("TEST(A, B) {\n  g();\n  EXPECT_EQ(f(").is_err());
    }

    #[test]
    fn code_that_reads_files_or_leaves_its_test_is_refused() {
        for code in
            ["# include \"notes.txt\"", "%:include \"notes.txt\"", "asm(\".incbin\");", "} void f() {", ""]
        {
            assert!(statements(code).is_err(), "{code}");
        }
    }
}
