//! Snapshots of which functions lose their probes after each round of compiler errors.

use expect_test::{Expect, expect};
use vali_front::diagnostics::Diagnostic;

use super::source_file::dump_of;

/// It is compiled as C++14, since from C++17 on a lambda may be `constexpr` without saying so.
const SOURCE: &str = "constexpr int size() { return 2; }
    int table[size()];
    int outer() {
        auto inner = [] {
            return 1;
        };
        return inner();
    }";

/// Each of `errors` is one round's diagnostic, without its file. The snapshot has the functions that are
/// left.
fn check(errors: &[&str], expected: Expect) {
    expected.assert_eq(&dump_of("test.cpp", &["-std=c++14"], SOURCE, |translation| {
        let mut text = String::new();
        for error in errors {
            let line = format!("{}:{error}", translation.unit().source);
            let made_progress = translation.exclude_failing_functions(&[Diagnostic::parse(&line).unwrap()]);
            let left: Vec<String> =
                translation.unit().functions.into_iter().map(|function| function.name).collect();
            text += &if made_progress { format!("{left:?}\n") } else { "nothing left to exclude\n".into() };
        }
        text
    }));
}

#[test]
fn an_error_blames_the_innermost_function_that_still_has_probes() {
    check(
        &["5:9: error: bad", "5:9: error: bad"],
        expect![[r#"
            ["size", "outer"]
            ["size"]
        "#]],
    );
}

#[test]
fn an_error_of_constant_evaluation_outside_all_functions_blames_the_constexpr_ones_first() {
    let error = "2:11: error: size of array is not an integral constant-expression";
    check(
        &[error, error, error],
        expect![[r#"
            ["outer", "outer::lambda"]
            []
            nothing left to exclude
        "#]],
    );
}

#[test]
fn any_other_error_outside_all_functions_blames_them_all() {
    check(
        &["2:11: error: bad"],
        expect![[r#"
            []
        "#]],
    );
}
