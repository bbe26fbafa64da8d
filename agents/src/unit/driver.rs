//! Writes the program that runs any setting of a function's plans, so that the search needs no compiler.

use super::emit::preamble::Preamble;
use super::plan::{ChoiceVector, Plan, ValueKind};

/// Starts the `#line` name of a plan, which its number follows, and for an observation that one's too.
pub const MARK: &str = "vali-plan-";

/// One call of the function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub plan: usize,
    pub setting: ChoiceVector,
    /// 0 without MPI.
    pub ranks: u32,
    /// 0 without OpenMP.
    pub threads: u32,
    /// As `vali::Arrivals` takes it; empty to leave it to MPI.
    pub order: String,
}

impl Case {
    /// `skipped` has a bit for each observation that is not to be made.
    pub fn argument(&self, skipped: u64, with_order: bool) -> String {
        let choices = String::from_iter(self.setting.iter().map(|choice| format!(" {choice}")));
        format!(
            "{} {} {skipped}{choices}|{}",
            self.plan,
            self.threads,
            if with_order { &self.order } else { "" }
        )
    }

    pub fn with(&self, knob: usize, choice: usize) -> Case {
        let mut other = self.clone();
        other.setting[knob] = choice;
        other
    }
}

fn function(number: usize, plan: &Plan) -> String {
    let value = |index: usize| {
        let knob = &plan.knobs[index];
        let branch = |(position, choice)| match position + 1 == knob.choices.len() {
            true => format!("static_cast<{}>({choice})", knob.ty),
            false => format!("vali::choice[{index}] == {position} ? static_cast<{}>({choice}) : ", knob.ty),
        };
        format!("({})", String::from_iter(knob.choices.iter().enumerate().map(branch)))
    };
    let mut text = format!("#line 1 \"{MARK}{number}\"\nstatic void vali_plan_{number}() {{\n");
    text += "const int rank = vali::rank(), size = vali::size();\n";
    text.extend(plan.setup.iter().map(|line| Plan::spell(line, &value) + "\n"));
    text += &format!("vali::calling();\n{}\nvali::called();\n", Plan::spell(&plan.statement(), &value));
    for (index, observation) in plan.observations.iter().enumerate() {
        let expression = Plan::spell(&observation.expression, &value);
        text += &format!("#line 1 \"{MARK}{number}-{index}\"\n");
        text += &format!("if (vali::looks({index})) ");
        text += &match observation.look {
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
