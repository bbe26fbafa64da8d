//! Writes the program that runs any setting of a function's plans, so that the search needs no compiler.

use super::preamble::Preamble;
use crate::unit::plan::{Plan, ValueKind};

/// Starts the `#line` name of a plan, which its number follows, and for an observation that one's too.
pub const MARK: &str = "vali-plan-";

fn function(number: usize, plan: &Plan) -> String {
    let value = |index: usize| {
        let input = &plan.inputs[index];
        let branch = |(position, choice)| match position + 1 == input.candidates.len() {
            true => format!("static_cast<{}>({choice})", input.ty),
            false => format!("vali::choice[{index}] == {position} ? static_cast<{}>({choice}) : ", input.ty),
        };
        format!("({})", String::from_iter(input.candidates.iter().enumerate().map(branch)))
    };
    let mut text = format!("#line 1 \"{MARK}{number}\"\nstatic void vali_plan_{number}() {{\n");
    text += "const int rank = vali::rank(), size = vali::size();\n";
    text.extend(plan.setup.iter().map(|line| Plan::with_inputs(line, &value) + "\n"));
    text += &format!(
        "vali::calling();\n{}\nvali::called();\n",
        Plan::with_inputs(&plan.call_statement(), &value)
    );
    for (index, observation) in plan.observations.iter().enumerate() {
        let expression = Plan::with_inputs(&observation.expression, &value);
        text += &format!("#line 1 \"{MARK}{number}-{index}\"\n");
        text += &format!("if (vali::looks({index})) ");
        text += &match observation.kind {
            ValueKind::Text => format!("vali::note_text({index}, {expression});\n"),
            _ => format!("vali::note({index}, vali::Numbers({expression}));\n"),
        };
    }
    text += &format!("#line 1 \"{MARK}{number}\"\n{}\n", plan.teardown.join("\n"));
    text + &format!("}}\nstatic vali::Plan vali_entry_{number}({number}, vali_plan_{number});\n")
}

pub fn text(preamble: Preamble, plans: &[Plan]) -> String {
    let body = String::from_iter(plans.iter().enumerate().map(|(number, plan)| function(number, plan)));
    format!("#include \"vali_driver.hpp\"\n{}{body}", preamble.text(&body))
}
