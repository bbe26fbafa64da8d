//! Reads an OpenMP directive from its text. libclang shows no clauses, and under `-fopenmp` it would also hide
//! the bodies of constructs, so clang parses without that option and never sees the directives.

use vali_model::{Clause, Directive};

use crate::lexer::{self, Span, is_word_byte};

/// A pragma in the user's code. In [`crate::Source::analysis`], the copy that clang parses, its span holds
/// only spaces, unless it is `#pragma pack`.
pub struct Pragma {
    pub span: Span,
    /// The text after `#pragma`.
    pub text: String,
}

/// Whether `word` continues a directive's name that so far is `name`, as `for` continues `parallel`.
fn continues(name: &str, word: &str) -> bool {
    let followers: &[&str] = match name.rsplit(' ').next().unwrap_or_default() {
        "" => return true,
        "parallel" => &["for", "sections", "loop", "master", "masked"],
        "for" | "taskloop" => &["simd"],
        "master" | "masked" => &["taskloop"],
        "target" if name == "target" => &["data", "enter", "exit", "update", "parallel", "teams", "simd"],
        "enter" | "exit" => &["data"],
        "teams" => &["distribute", "loop"],
        "distribute" => &["parallel", "simd"],
        "declare" => &["simd", "target", "reduction", "mapper", "variant"],
        "begin" | "end" => &["declare", "assumes", "metadirective"],
        "cancellation" => &["point"],
        _ => &[],
    };
    followers.contains(&word)
}

impl Pragma {
    /// `None` unless it is an OpenMP pragma.
    pub fn directive(&self) -> Option<Directive> {
        let text = self.text.as_str();
        let mut tokens = Vec::new();
        lexer::line(text.as_bytes(), 0, &mut tokens);
        let word =
            |index: usize| tokens.get(index).and_then(|token| text.get(token.clone())).unwrap_or_default();
        if word(0) != "omp" {
            return None;
        }
        let mut directive = Directive::default();
        let mut index = 1;
        let mut is_named = false;
        while index < tokens.len() {
            let name = word(index);
            let mut argument = None;
            index += 1;
            if word(index) == "(" {
                let start = tokens[index].end;
                let mut depth = 0;
                while index < tokens.len() && argument.is_none() {
                    depth += i32::from(word(index) == "(") - i32::from(word(index) == ")");
                    argument = (depth == 0).then(|| text[start..tokens[index].start].trim().to_owned());
                    index += 1;
                }
            }
            if !is_named && continues(&directive.name, name) {
                directive.name = format!("{} {name}", directive.name).trim().into();
                is_named = argument.is_some();
                directive.argument = argument;
            } else if name.bytes().next().is_some_and(is_word_byte) {
                is_named = true;
                directive.clauses.push(Clause { name: name.into(), argument });
            }
        }
        Some(directive)
    }
}

/// The identifiers in a clause's argument, other than those of members.
pub fn names(argument: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    lexer::line(argument.as_bytes(), 0, &mut tokens);
    let is_name = |token: &Span| {
        let first = argument.as_bytes()[token.start];
        let before = argument[..token.start].trim_end();
        is_word_byte(first) && !first.is_ascii_digit() && !before.ends_with('.') && !before.ends_with("->")
    };
    tokens.into_iter().filter(is_name).filter_map(|token| argument.get(token)).collect()
}

/// The directive as a `#pragma omp` line.
pub fn spell(directive: &Directive) -> String {
    let with = |name: &str, argument: &Option<String>| match argument {
        Some(argument) => format!(" {name}({argument})"),
        None => format!(" {name}"),
    };
    let clauses =
        String::from_iter(directive.clauses.iter().map(|clause| with(&clause.name, &clause.argument)));
    format!("#pragma omp{}{clauses}", with(&directive.name, &directive.argument))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Directive {
        Pragma { span: 0..0, text: text.into() }.directive().unwrap()
    }

    #[test]
    fn a_clause_that_is_spelled_like_a_directive_stays_a_clause() {
        let directive = parse("omp parallel for ordered schedule (static, f(2)),private(simd)");
        assert_eq!(directive.name, "parallel for");
        assert_eq!(
            spell(&directive),
            "#pragma omp parallel for ordered schedule(static, f(2)) private(simd)"
        );
        assert_eq!(
            (parse("omp cancel for").name, parse("omp ordered simd").name),
            ("cancel".into(), "ordered".into())
        );
        assert_eq!(parse("omp critical (sum) hint(1)").argument.as_deref(), Some("sum"));
    }

    #[test]
    fn members_and_numbers_are_no_variables() {
        assert_eq!(names("n > 10 && p->size < s.max"), ["n", "p", "s"]);
    }
}
