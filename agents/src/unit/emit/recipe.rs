//! What a test is to do, and why. Users can edit a file of these, and generate from it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::unit::oracle::RecordedCase;
use crate::unit::plan::{Plan, Style};
use crate::unit::run::case::Case;
use crate::unit::run::case_runner::{CaseRunner, schedule_of};
use crate::unit::run::case_space::first_case;
use crate::unit::run::coverage_goals::Target;
use vali_analyze::PatternMatch;

pub const FORMAT: u32 = 1;
const MAX_RANKS: u32 = 256;
const MAX_THREADS: u32 = 256;
const MAX_ROUNDS: u32 = 1_000;

#[derive(Serialize, Deserialize)]
pub struct Recipes {
    pub format: u32,
    pub recipes: Vec<Recipe>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// `Suite.Name`.
    pub test_id: String,
    pub function: String,
    pub target_construct: String,
    pub test_type: String,
    pub targets: Vec<RecipeTarget>,
    pub conditions: Conditions,
    pub oracles: Vec<Oracle>,
    pub expected_behavior_under_test: String,
    pub justification_notes: Vec<Note>,
    pub suggested_assertion_method: String,
}

/// A required element, with its id as in reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecipeTarget {
    pub id: String,
    #[serde(default)]
    pub text: String,
}

/// Values are recorded under the first of each list, and must agree under the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conditions {
    pub num_processes: Vec<u32>,
    pub num_threads: Vec<u32>,
    pub schedules: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_argument: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub style: Style,
    /// A C++ expression, or a number, for each size and value.
    pub inputs: BTreeMap<String, serde_json::Value>,
}

fn is_default(style: &Style) -> bool {
    *style == Style::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Oracle {
    RecordedValues,
    ModelValues,
    ThreadAgreement,
    RankAgreement,
    ScheduleAgreement,
    Termination,
    Finding,
}

impl Oracle {
    pub fn description(self) -> &'static str {
        match self {
            Oracle::RecordedValues => "recorded values",
            Oracle::ModelValues => "values that a language model expected",
            Oracle::ThreadAgreement => "agreement across thread counts",
            Oracle::RankAgreement => "agreement across rank counts",
            Oracle::ScheduleAgreement => "agreement across arrival orders",
            Oracle::Termination => "termination",
            Oracle::Finding => "a finding",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub detail: String,
}

impl Note {
    pub fn new(source: &str, id: Option<&str>, detail: impl Into<String>) -> Note {
        Note { source: source.into(), id: id.map(String::from), detail: detail.into() }
    }
}

impl Recipes {
    pub fn read(path: &Path) -> Result<Vec<Recipe>> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let parse = || {
            let all: Recipes =
                serde_json::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))?;
            ensure!(
                all.format == FORMAT,
                "it has format {}, and this vali reads format {FORMAT}",
                all.format
            );
            for (number, recipe) in (1..).zip(&all.recipes) {
                ensure!(!recipe.function.is_empty(), "recipe {number} names no function");
                recipe.conditions.check().with_context(|| format!("in recipe {number}"))?;
            }
            Ok(all.recipes)
        };
        parse().with_context(|| format!("{} is not a file of recipes", path.display()))
    }
}

impl Conditions {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.num_processes.iter().all(|own| (1..=MAX_RANKS).contains(own)),
            "num_processes must be from 1 to {MAX_RANKS}"
        );
        ensure!(
            self.num_threads.iter().all(|own| (1..=MAX_THREADS).contains(own)),
            "num_threads must be from 1 to {MAX_THREADS}"
        );
        ensure!(
            self.rounds.is_none_or(|own| (1..=MAX_ROUNDS).contains(&own)),
            "rounds must be from 1 to {MAX_ROUNDS}"
        );
        ensure!(
            self.schedules.iter().all(|own| schedule_of(own).is_some()),
            "a schedule must be like \"0: 2 1; 3: * 0\""
        );
        Ok(())
    }

    pub fn of(plan: &Plan, recorded: &RecordedCase) -> Conditions {
        let counts = |all: &[u32]| all.iter().copied().filter(|count| *count > 0).collect();
        Conditions {
            num_processes: counts(&recorded.ranks),
            num_threads: counts(&recorded.threads),
            schedules: recorded.orders.iter().filter(|order| !order.is_empty()).cloned().collect(),
            rounds: Some(recorded.rounds).filter(|rounds| *rounds > 1),
            template_argument: plan.template_argument.clone(),
            style: plan.style,
            inputs: plan
                .inputs
                .iter()
                .zip(&recorded.case.choices)
                .map(|(input, choice)| (input.name.clone(), input.candidates[*choice].clone().into()))
                .collect(),
        }
    }

    /// The case that they describe, for which the runner's inputs gain values. The inner error says why there is none.
    pub fn case(&self, runner: &mut CaseRunner) -> Result<Result<Case, String>> {
        let has_type = |plan: &Plan| {
            self.template_argument.is_none() || plan.template_argument == self.template_argument
        };
        let best = (0..runner.plans.len())
            .filter(|index| has_type(&runner.plans[*index]))
            .min_by_key(|index| runner.plans[*index].style != self.style);
        let Some(index) = best else {
            return Ok(Err("the function can't be called with that template argument".into()));
        };
        let (mut case, mut plans) = (first_case(runner, index), runner.plans.clone());
        for (name, value) in &self.inputs {
            let Some(input) = plans[index].inputs.iter().position(|input| input.name == *name) else {
                let names =
                    Vec::from_iter(plans[index].inputs.iter().map(|input| format!("`{}`", input.name)));
                return Ok(Err(format!("it has no input `{name}`; its inputs are {}", names.join(", "))));
            };
            case.choices[input] = plans[index].add_candidate(
                input,
                &value.as_str().map_or_else(|| value.to_string(), |text| text.replace(['\n', '\r'], " ")),
            );
        }
        case.ranks = self.num_processes.first().copied().filter(|_| case.ranks > 0).unwrap_or(case.ranks);
        case.threads = self.num_threads.first().copied().filter(|_| case.threads > 0).unwrap_or(case.threads);
        case.order = self.schedules.first().cloned().unwrap_or_default();
        Ok(runner.replace(plans)?.map(|()| case))
    }
}

impl Recipe {
    /// One that aims at `targets`, with the reasons that the analyzer has for their lines.
    pub fn for_targets(function: &str, targets: &[&Target], pattern_matches: &[&PatternMatch]) -> Recipe {
        let mut notes = Vec::from_iter(
            targets
                .first()
                .map(|first| Note::new("Analyzer", None, format!("Without this test, {}.", first.lack))),
        );
        notes.extend(pattern_matches.iter().map(|pattern_match| {
            Note::new(
                "KG_Pattern",
                Some(&pattern_match.pattern),
                format!("{} {}", pattern_match.description, pattern_match.strategy),
            )
        }));
        let line = targets.first().map(|first| format!("{function} at line {}", first.line));
        Recipe {
            function: function.into(),
            target_construct: pattern_matches
                .first()
                .map(|pattern_match| format!("{} at line {}", pattern_match.construct, pattern_match.line))
                .or(line)
                .unwrap_or(function.into()),
            test_type: pattern_matches
                .first()
                .map_or("coverage".into(), |pattern_match| pattern_match.bug.to_string()),
            targets: targets
                .iter()
                .map(|own| RecipeTarget { id: own.id.clone(), text: own.gain.clone() })
                .collect(),
            justification_notes: notes,
            ..Recipe::default()
        }
    }
}
