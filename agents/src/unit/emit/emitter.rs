//! Turns a recorded case into a test and its recipe.

use vali_eval::{Finding, FindingKind};

use super::code::{Test, Writer};
use super::recipe::{Conditions, Note, Oracle, Recipe};
use super::{assertions, naming};
use crate::unit::build::file_under_test::{FileUnderTest, FunctionUnderTest};
use crate::unit::oracle::SelectedCase;
use crate::unit::plan::{CAPTURE, PRINTED, Plan};
use crate::unit::run::coverage_goals::{Hits, Target};
use vali_analyze::PatternMatch;

/// How many targets a recipe lists.
const MAX_TARGETS: usize = 12;

/// Writes one function's tests, and remembers what they cover.
pub struct TestEmitter<'a> {
    pub function: FunctionUnderTest<'a>,
    pub pattern_matches: &'a [PatternMatch],
    pub targets: &'a [Target],
    pub covered: Hits,
    lines: (u32, u32),
}

impl<'a> TestEmitter<'a> {
    pub fn new(
        tested_file: &FileUnderTest,
        function: FunctionUnderTest<'a>,
        pattern_matches: &'a [PatternMatch],
        targets: &'a [Target],
    ) -> TestEmitter<'a> {
        TestEmitter {
            function,
            pattern_matches,
            targets,
            covered: Hits::new(),
            lines: function.lines(tested_file.parsed()).into_inner(),
        }
    }

    pub fn function_name(&self) -> &'a str {
        &self.function.definition.name
    }

    /// A test with no statements yet, aimed at `targets`.
    pub fn empty_test(&self, name: &str, targets: &[&Target], writer: Writer) -> Test {
        let mut pattern_matches = Vec::from_iter(
            self.pattern_matches
                .iter()
                .filter(|pattern_match| targets.iter().any(|own| own.line == pattern_match.line)),
        );
        pattern_matches.sort_by_key(|pattern_match| std::cmp::Reverse(pattern_match.severity));
        pattern_matches.truncate(3);
        let recipe = Recipe::for_targets(
            self.function_name(),
            &targets[..targets.len().min(MAX_TARGETS)],
            &pattern_matches,
        );
        Test {
            recipe: Recipe {
                test_id: format!("{}.{name}", naming::suite_name(self.function_name())),
                ..recipe
            },
            writer,
            function_lines: self.lines,
            ..Test::default()
        }
    }

    pub fn test(
        &mut self,
        plans: &[Plan],
        choice: &SelectedCase,
        writer: Writer,
        finding: Option<Finding>,
    ) -> Test {
        let (recorded, plan) = (&choice.recorded, &plans[choice.recorded.case.plan]);
        let is_aimed = |own: &&Target| match recorded.rounds > 1 {
            true => {
                own.criterion == "all-omp-constructs" || recorded.orders.len() > 1 && own.criterion != "lines"
            }
            false => !self.covered.contains(&own.id),
        };
        let mut targets = Vec::from_iter(
            self.targets.iter().filter(|own| recorded.hits.contains(&own.id)).filter(is_aimed),
        );
        targets.sort_by_key(|own| {
            (crate::unit::run::coverage_goals::CORE.contains(&own.criterion), own.criterion == "lines")
        });
        let name = match &finding {
            Some(finding) if finding.kind == FindingKind::PotentialDeadlock => "EndsWithoutBuffering".into(),
            Some(finding) if recorded.rounds == 1 => {
                format!("HasNo{}", naming::camel_case(&finding.kind.to_string()))
            }
            _ => naming::test_name(plan, recorded),
        };
        let mut test = self.empty_test(&name, &targets, writer);
        self.covered.extend(recorded.hits.iter().filter(|_| finding.is_none()).cloned());

        let spell = |text: &str| {
            Plan::with_inputs(text, &|input| {
                plan.inputs[input].candidates[recorded.case.choices[input]].clone()
            })
        };
        let (call, mut checks) = assertions::of(plan, recorded, &spell);
        let leaks = finding.as_ref().is_some_and(|own| own.kind == FindingKind::RequestLeak);
        let starts = plan
            .usage
            .calls
            .iter()
            .filter_map(|name| vali_model::mpi::function(name))
            .any(|own| own.position(vali_model::mpi::Role::NewRequest).is_some());
        let is_recorded = recorded.rounds == 1 && (!checks.is_empty() || call.starts_with("EXPECT_"));
        checks.extend(
            (leaks || starts && recorded.case.ranks > 0)
                .then(|| "EXPECT_EQ(vali::open_requests(), 0);".into()),
        );
        let oracles = [
            (Oracle::Finding, finding.is_some()),
            (Oracle::RecordedValues, is_recorded),
            (Oracle::ThreadAgreement, recorded.threads.len() > 1),
            (Oracle::RankAgreement, recorded.ranks.len() > 1),
            (Oracle::ScheduleAgreement, recorded.orders.len() > 1),
            (Oracle::Termination, recorded.case.ranks > 0 || checks.is_empty() && !is_recorded),
        ];
        let recipe = &mut test.recipe;
        recipe.conditions = Conditions::of(plan, recorded);
        recipe.oracles = oracles.into_iter().filter_map(|(oracle, holds)| holds.then_some(oracle)).collect();
        recipe.suggested_assertion_method =
            Vec::from_iter(recipe.oracles.iter().map(|own| own.description())).join(", ");
        recipe.expected_behavior_under_test = match &finding {
            Some(finding) => {
                format!("It fails while the code has this {}: {}.", finding.kind, finding.message)
            }
            None if recorded.rounds > 1 => "Every call gives what the first gave.".into(),
            None => "The call ends, and gives the recorded values.".into(),
        };
        recipe.test_type = finding.as_ref().map_or(recipe.test_type.clone(), |own| own.kind.to_string());
        recipe.justification_notes.extend(
            choice
                .kills
                .iter()
                .map(|id| Note::new("Critic", Some(id), "It is the first test to kill this mutant.")),
        );
        let teardown = if call.starts_with("EXPECT_") { Vec::new() } else { plan.teardown.clone() };
        let reads_output = checks.iter().any(|check| check.contains(PRINTED));
        let statements = plan
            .setup
            .iter()
            .filter(|line| *line != CAPTURE || reads_output)
            .map(|line| spell(line))
            .chain([call])
            .collect();
        Test {
            statements,
            checks,
            teardown,
            kills: choice.kills.clone(),
            has_killing_assertion: choice.has_killing_assertion,
            hits: recorded.hits.clone(),
            finding,
            ..test
        }
    }
}
