//! Writes a recorded case's call, and what it gave, as GoogleTest's assertions. A value that differs between ranks
//! is picked at run time:
//!
//! ```c
//! EXPECT_EQ(result, vali::by_rank({3, 7}));
//! ```

use crate::unit::cxx::{mentions, quoted};
use crate::unit::oracle::{Expected, RecordedCase};
use crate::unit::plan::{Plan, ValueKind};
use crate::unit::run::driver_output::{Ending, Value};

/// The statement of the call, and the assertions after it. `fill_inputs` puts the case's values into the
/// plan's text.
pub fn of(
    plan: &Plan,
    recorded: &RecordedCase,
    fill_inputs: &dyn Fn(&str) -> String,
) -> (String, Vec<String>) {
    let Expected { ending, values, sent } = &recorded.expected;
    let call = fill_inputs(&plan.call);
    if let Some(assertion) = abnormal_ending(&call, ending) {
        return (assertion, Vec::new());
    }
    let mut checks = Vec::new();
    for (index, by_rank) in values {
        let observation = &plan.observations[*index];
        let expression = fill_inputs(&observation.expression);
        let check = |values: &[&Value]| {
            if recorded.rounds > 1 {
                format!("ASSERT_AGREES(agreement, {expression});")
            } else {
                assertion(&expression, observation.kind, values)
            }
        };
        if let Some(on_all_ranks) = by_rank.iter().map(Option::as_ref).collect::<Option<Vec<_>>>() {
            checks.push(check(&on_all_ranks));
            continue;
        }
        for (rank, value) in by_rank.iter().enumerate() {
            if let Some(value) = value {
                checks.push(format!("if (rank == {rank}) {{ {} }}", check(&[value])));
            }
        }
    }
    if let Some(sent) = sent {
        for (column, counter) in ["messages_sent", "bytes_sent"].iter().enumerate() {
            let counts: Vec<String> = sent.iter().map(|of_rank| of_rank[column].to_string()).collect();
            checks.push(format!("EXPECT_EQ(vali::{counter}(), {});", for_this_rank(&counts, "<long>")));
        }
    }
    let uses_result = checks.iter().chain(&plan.teardown).any(|line| mentions(line, "result"));
    (if uses_result { fill_inputs(&plan.call_statement()) } else { call + ";" }, checks)
}

/// The assertion that `call` throws or exits, if that is how it ends.
fn abnormal_ending(call: &str, ending: &Ending) -> Option<String> {
    // The comma in `f<a, b>(x)` would split a macro's argument.
    let call = if call.contains('<') && call.contains(',') { &format!("({call})") } else { call };
    // An exception's type may be anonymous, internal to a library, or hold a comma too.
    let can_name = |ty: &str| !ty.is_empty() && !ty.contains(['(', ',', '{']) && !ty.contains("__");
    match ending {
        Ending::Threw(ty) if can_name(ty) => Some(format!("EXPECT_THROW({call}, {ty});")),
        Ending::Threw(_) => Some(format!("EXPECT_ANY_THROW({call});")),
        Ending::Exited(Some(status)) => {
            Some(format!("EXPECT_EXIT({call}, testing::ExitedWithCode({status}), \"\");"))
        }
        _ => None,
    }
}

/// The assertion that `expression` has `values`: a value for each rank, or a single value.
fn assertion(expression: &str, kind: ValueKind, values: &[&Value]) -> String {
    let as_checksum = values.iter().any(|value| has_only_checksum(value));
    let literals: Vec<String> = values.iter().map(|value| literal(value, kind, as_checksum)).collect();
    let first = &literals[0];
    let is_uniform = literals.iter().all(|literal| literal == first);
    let expected = |ty: &str| for_this_rank(&literals, ty);
    // The tolerance is rounded up to a power of ten, which reads better.
    let slack = values.iter().map(|value| value.slack()).fold(0.0, f64::max);
    let tolerance = format!("1e{}", slack.max(1e-300).log10().ceil());
    match kind {
        _ if as_checksum => {
            format!("EXPECT_NEAR(vali::checksum({expression}), {}, {tolerance});", expected("<double>"))
        }
        ValueKind::Bool if is_uniform => match expression.strip_suffix(" != nullptr") {
            // Later assertions read through the pointer, so a failure must end the test.
            Some(pointer) if first == "true" => format!("ASSERT_NE({pointer}, nullptr);"),
            Some(pointer) => format!("EXPECT_EQ({pointer}, nullptr);"),
            None => format!("EXPECT_{}({expression});", first.to_uppercase()),
        },
        ValueKind::Integer if literals.iter().any(|literal| literal.parse::<i32>().is_err()) => {
            format!("EXPECT_EQ({expression}, {});", expected("<long long>"))
        }
        ValueKind::Bool | ValueKind::Integer => format!("EXPECT_EQ({expression}, {});", expected("")),
        ValueKind::Text => format!("EXPECT_EQ({expression}, {});", expected("<std::string>")),
        ValueKind::Real => format!("EXPECT_NEAR({expression}, {}, {tolerance});", expected("<double>")),
        ValueKind::Numbers if is_uniform => format!("EXPECT_VALUES({expression}, {first});"),
        ValueKind::Numbers => format!("EXPECT_VALUES_BY_RANK({expression}, {{{}}});", literals.join(", ")),
    }
}

/// The expression for the running rank's entry in `literals`. `ty` is the template argument, with its brackets.
fn for_this_rank(literals: &[String], ty: &str) -> String {
    if literals.iter().all(|literal| *literal == literals[0]) {
        literals[0].clone()
    } else {
        format!("vali::by_rank{ty}({{{}}})", literals.join(", "))
    }
}

/// Whether it has too many numbers for the driver to have listed them.
fn has_only_checksum(value: &Value) -> bool {
    matches!(value, Value::Numbers { count, listed, .. } if listed.len() != *count)
}

/// A value as C++: a string, a checksum, one number, or a list of numbers.
fn literal(value: &Value, kind: ValueKind, as_checksum: bool) -> String {
    match value {
        Value::Text(text) if text.contains(&0) => format!("std::string({}, {})", quoted(text), text.len()),
        Value::Text(text) => quoted(text),
        Value::Numbers { checksum, .. } if as_checksum => format!("{checksum:?}"),
        Value::Numbers { listed, .. } => match kind {
            ValueKind::Bool => (listed.concat() != "0").to_string(),
            ValueKind::Numbers => {
                let numbers: Vec<String> = listed.iter().map(|number| number_literal(number)).collect();
                format!("{{{}}}", numbers.join(", "))
            }
            _ => number_literal(&listed.concat()),
        },
    }
}

/// A number as the driver has printed it. An integer that no signed literal holds becomes a `long double`.
fn number_literal(number: &str) -> String {
    let is_huge = match number.parse::<i64>() {
        Ok(integer) => integer == i64::MIN,
        Err(_) => !number.contains(['.', 'e']),
    };
    if is_huge { format!("{number}.0L") } else { number.into() }
}

/// A short description of a value, for the text of a finding.
pub fn brief(value: &Value) -> String {
    match value {
        Value::Numbers { checksum, .. } if has_only_checksum(value) => {
            format!("an array with the checksum {checksum}")
        }
        Value::Numbers { count: 1, listed, .. } => listed.concat(),
        _ => vali_model::excerpt(&literal(value, ValueKind::Numbers, false)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_that_no_literal_holds_become_long_doubles() {
        assert_eq!(
            ["18446744073709551615", "-7", "1e+30"].map(number_literal),
            ["18446744073709551615.0L", "-7", "1e+30"]
        );
    }
}
