//! A call and what is expected of it, as GoogleTest's assertions.

use crate::unit::cxx::quoted;
use crate::unit::oracle::{Expected, RecordedCase};
use crate::unit::plan::{Plan, ValueKind};
use crate::unit::run::driver_output::{Ending, Value};

fn literal(number: &str) -> String {
    let is_huge = number.parse::<i64>().map_or(!number.contains(['.', 'e']), |own| own == i64::MIN);
    format!("{number}{}", if is_huge { ".0L" } else { "" })
}

fn is_listed(value: &Value) -> bool {
    !matches!(value, Value::Numbers { count, listed, .. } if listed.len() != *count)
}

/// As an assertion has it: one number, a list of them, a string, or a checksum.
fn spelled(value: &Value, kind: ValueKind, as_checksum: bool) -> String {
    match value {
        Value::Text(text) if text.contains(&0) => format!("std::string({}, {})", quoted(text), text.len()),
        Value::Text(text) => quoted(text),
        Value::Numbers { checksum, .. } if as_checksum => format!("{checksum:?}"),
        Value::Numbers { listed, .. } if kind == ValueKind::Bool => (listed.concat() != "0").to_string(),
        Value::Numbers { listed, .. } if kind != ValueKind::Numbers => literal(&listed.concat()),
        Value::Numbers { listed, .. } => {
            format!("{{{}}}", Vec::from_iter(listed.iter().map(|own| literal(own))).join(", "))
        }
    }
}

/// For a message.
pub fn brief(value: &Value) -> String {
    match value {
        Value::Numbers { checksum, .. } if !is_listed(value) => {
            format!("an array with the checksum {checksum}")
        }
        Value::Numbers { count: 1, listed, .. } => listed.concat(),
        _ => vali_model::excerpt(&spelled(value, ValueKind::Numbers, false)),
    }
}

/// For all ranks, or for one.
fn assertion(expression: &str, kind: ValueKind, values: &[&Value]) -> String {
    let as_checksum = !values.iter().all(|value| is_listed(value));
    let all = Vec::from_iter(values.iter().map(|value| spelled(value, kind, as_checksum)));
    let is_uniform = all.iter().all(|own| *own == all[0]);
    let wanted = |ty: &str| {
        if is_uniform { all[0].clone() } else { format!("vali::by_rank{ty}({{{}}})", all.join(", ")) }
    };
    let slack = values.iter().map(|value| value.slack()).fold(0.0, f64::max);
    let slack = format!("1e{}", slack.max(1e-300).log10().ceil());
    match kind {
        _ if as_checksum => {
            format!("EXPECT_NEAR(vali::checksum({expression}), {}, {slack});", wanted("<double>"))
        }
        ValueKind::Bool if is_uniform => match expression.strip_suffix(" != nullptr") {
            Some(pointer) if all[0] == "true" => format!("ASSERT_NE({pointer}, nullptr);"),
            Some(pointer) => format!("EXPECT_EQ({pointer}, nullptr);"),
            None => format!("EXPECT_{}({expression});", all[0].to_uppercase()),
        },
        ValueKind::Integer if all.iter().any(|own| own.parse::<i32>().is_err()) => {
            format!("EXPECT_EQ({expression}, {});", wanted("<long long>"))
        }
        ValueKind::Bool | ValueKind::Integer => format!("EXPECT_EQ({expression}, {});", wanted("")),
        ValueKind::Text => format!("EXPECT_EQ({expression}, {});", wanted("<std::string>")),
        ValueKind::Real => format!("EXPECT_NEAR({expression}, {}, {slack});", wanted("<double>")),
        ValueKind::Numbers if is_uniform => format!("EXPECT_VALUES({expression}, {});", all[0]),
        ValueKind::Numbers => format!("EXPECT_VALUES_BY_RANK({expression}, {{{}}});", all.join(", ")),
    }
}

/// The statement of the call, and the assertions after it. `spell` puts the inputs' values in.
pub fn of(plan: &Plan, recorded: &RecordedCase, spell: &dyn Fn(&str) -> String) -> (String, Vec<String>) {
    let Expected { ending, values, sent } = &recorded.expected;
    let (call, mut checks) = (spell(&plan.call), Vec::new());
    let guarded = if call.contains('<') && call.contains(',') { format!("({call})") } else { call.clone() };
    match ending {
        Ending::Threw(name)
            if !name.contains(['(', ',', '{']) && !name.contains("__") && !name.is_empty() =>
        {
            return (format!("EXPECT_THROW({guarded}, {name});"), checks);
        }
        Ending::Threw(_) => return (format!("EXPECT_ANY_THROW({guarded});"), checks),
        Ending::Exited(Some(status)) => {
            return (format!("EXPECT_EXIT({guarded}, testing::ExitedWithCode({status}), \"\");"), checks);
        }
        _ => {}
    }
    for (index, values) in values {
        let (expression, kind) =
            (spell(&plan.observations[*index].expression), plan.observations[*index].kind);
        let one = |values: &[&Value]| {
            if recorded.rounds > 1 {
                format!("ASSERT_AGREES(agreement, {expression});")
            } else {
                assertion(&expression, kind, values)
            }
        };
        match values.iter().map(Option::as_ref).collect::<Option<Vec<_>>>() {
            Some(all) => checks.push(one(&all)),
            None => checks.extend(values.iter().enumerate().filter_map(|(rank, value)| {
                Some(format!("if (rank == {rank}) {{ {} }}", one(&[value.as_ref()?])))
            })),
        }
    }
    for (index, name) in ["messages_sent", "bytes_sent"].iter().enumerate().filter(|_| sent.is_some()) {
        let counts = Vec::from_iter(sent.iter().flatten().map(|own| own[index].to_string()));
        let wanted = if counts.iter().all(|own| *own == counts[0]) {
            counts[0].clone()
        } else {
            format!("vali::by_rank<long>({{{}}})", counts.join(", "))
        };
        checks.push(format!("EXPECT_EQ(vali::{name}(), {wanted});"));
    }
    let uses_result =
        checks.iter().chain(&plan.teardown).any(|check| crate::unit::cxx::mentions(check, "result"));
    (if uses_result { spell(&plan.call_statement()) } else { call + ";" }, checks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_that_no_literal_holds_become_long_doubles() {
        assert_eq!(
            ["18446744073709551615", "-7", "1e+30"].map(literal),
            ["18446744073709551615.0L", "-7", "1e+30"]
        );
    }
}
