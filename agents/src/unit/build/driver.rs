//! Writes the driver: one program that can run any case of a function's plans, so that the search needs no
//! compiler between its runs. Each plan becomes a function, in which each input picks among its candidate
//! values:
//!
//! ```c
//! const int n = (vali::choice[0] == 0 ? static_cast<int>(6) : static_cast<int>(3));
//! ```
//!
//! The driver's `main` is in `harness/vali_driver.cpp`, which also describes its arguments and its output.

use super::preamble::Preamble;
use crate::unit::plan::{InputParameter, Plan, ValueKind};

/// Starts the file name in the `#line` directive of each part, so that a compiler's error names the part.
/// The plan's number follows, and for an observation its number too: `vali-plan-2-5`.
pub const LABEL: &str = "vali-plan-";

pub fn text(preamble: Preamble, plans: &[Plan]) -> String {
    let body: String = plans.iter().enumerate().map(|(number, plan)| plan_function(number, plan)).collect();
    format!("#include \"vali_driver.hpp\"\n{}{body}", preamble.text(&body))
}

fn plan_function(number: usize, plan: &Plan) -> String {
    let fill_inputs =
        |text: &str| Plan::fill_inputs(text, &|position| selection(position, &plan.inputs[position]));
    let mut text = format!("#line 1 \"{LABEL}{number}\"\nstatic void vali_plan_{number}() {{\n");
    text += "const int rank = vali::rank(), size = vali::size();\n";
    text.extend(plan.setup.iter().map(|statement| fill_inputs(statement) + "\n"));
    text += &format!("vali::call_starts();\n{}\nvali::call_ended();\n", fill_inputs(&plan.call_statement()));
    for (index, observation) in plan.observations.iter().enumerate() {
        let expression = fill_inputs(&observation.expression);
        text += &format!("#line 1 \"{LABEL}{number}-{index}\"\n");
        text += &format!("if (vali::begin_observation({index})) ");
        text += &match observation.kind {
            ValueKind::Text => format!("vali::report_text({index}, {expression});\n"),
            _ => format!("vali::report_numbers({index}, vali::Numbers({expression}));\n"),
        };
    }
    text += &format!("#line 1 \"{LABEL}{number}\"\n{}\n", plan.teardown.join("\n"));
    text + &format!("}}\nstatic vali::Plan vali_entry_{number}({number}, vali_plan_{number});\n")
}

/// The expression for the value that the running case has chosen for the input at `position`.
fn selection(position: usize, input: &InputParameter) -> String {
    let mut text = String::new();
    for (choice, candidate) in input.candidates.iter().enumerate() {
        let value = format!("static_cast<{}>({candidate})", input.ty);
        let is_last = choice + 1 == input.candidates.len();
        text += &if is_last { value } else { format!("vali::choice[{position}] == {choice} ? {value} : ") };
    }
    format!("({text})")
}
