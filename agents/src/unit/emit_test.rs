//! Turns a sketch into a test and its recipe.

use vali_eval::{Finding, FindingKind};

use super::emit::code::{Test, Writer};
use super::emit::{assertions, naming};
use super::file_context::{FileUnderTest, Function};
use super::kill_mutants::Choice;
use super::plan::{CAPTURE, PRINTED, Plan};
use super::recipe::{Conditions, Note, Oracle, Recipe};
use super::run::coverage_goals::{Hits, Target};
use vali_analyze::PatternMatch;

/// How many targets a recipe lists.
const MAX_TARGETS: usize = 12;

/// Writes one function's tests, and remembers what they cover.
pub struct TestEmitter<'a> {
    pub function: Function<'a>,
    pub areas: &'a [PatternMatch],
    pub targets: &'a [Target],
    pub covered: Hits,
    lines: (u32, u32),
}

impl<'a> TestEmitter<'a> {
    pub fn new(
        tested_file: &FileUnderTest,
        function: Function<'a>,
        areas: &'a [PatternMatch],
        targets: &'a [Target],
    ) -> TestEmitter<'a> {
        TestEmitter {
            function,
            areas,
            targets,
            covered: Hits::new(),
            lines: function.lines(tested_file.parsed()).into_inner(),
        }
    }

    pub fn name(&self) -> &'a str {
        &self.function.definition.name
    }

    /// A test with no statements yet, aimed at `targets`.
    pub fn begin(&self, name: &str, targets: &[&Target], writer: Writer) -> Test {
        let mut areas =
            Vec::from_iter(self.areas.iter().filter(|area| targets.iter().any(|own| own.line == area.line)));
        areas.sort_by_key(|area| std::cmp::Reverse(area.severity));
        areas.truncate(3);
        let recipe = Recipe::aiming(self.name(), &targets[..targets.len().min(MAX_TARGETS)], &areas);
        Test {
            recipe: Recipe { test_id: format!("{}.{name}", naming::suite(self.name())), ..recipe },
            writer,
            lines: self.lines,
            ..Test::default()
        }
    }

    pub fn test(
        &mut self,
        plans: &[Plan],
        choice: &Choice,
        writer: Writer,
        finding: Option<Finding>,
    ) -> Test {
        let (sketch, plan) = (&choice.sketch, &plans[choice.sketch.case.plan]);
        let is_aimed = |own: &&Target| match sketch.rounds > 1 {
            true => {
                own.criterion == "all-omp-constructs" || sketch.orders.len() > 1 && own.criterion != "lines"
            }
            false => !self.covered.contains(&own.id),
        };
        let mut targets =
            Vec::from_iter(self.targets.iter().filter(|own| sketch.hits.contains(&own.id)).filter(is_aimed));
        targets.sort_by_key(|own| {
            (super::run::coverage_goals::CORE.contains(&own.criterion), own.criterion == "lines")
        });
        let name = match &finding {
            Some(finding) if finding.kind == FindingKind::PotentialDeadlock => "EndsWithoutBuffering".into(),
            Some(finding) if sketch.rounds == 1 => {
                format!("HasNo{}", naming::camel_case(&finding.kind.to_string()))
            }
            _ => naming::name(plan, sketch),
        };
        let mut test = self.begin(&name, &targets, writer);
        self.covered.extend(sketch.hits.iter().filter(|_| finding.is_none()).cloned());

        let spell = |text: &str| {
            Plan::spell(text, &|knob| plan.knobs[knob].choices[sketch.case.setting[knob]].clone())
        };
        let (call, mut checks) = assertions::of(plan, sketch, &spell);
        let leaks = finding.as_ref().is_some_and(|own| own.kind == FindingKind::RequestLeak);
        let starts = plan
            .usage
            .calls
            .iter()
            .filter_map(|name| vali_model::mpi::function(name))
            .any(|own| own.position(vali_model::mpi::Role::NewRequest).is_some());
        let is_recorded = sketch.rounds == 1 && (!checks.is_empty() || call.starts_with("EXPECT_"));
        checks.extend(
            (leaks || starts && sketch.case.ranks > 0).then(|| "EXPECT_EQ(vali::open_requests(), 0);".into()),
        );
        let oracles = [
            (Oracle::Finding, finding.is_some()),
            (Oracle::RecordedValues, is_recorded),
            (Oracle::ThreadAgreement, sketch.threads.len() > 1),
            (Oracle::RankAgreement, sketch.ranks.len() > 1),
            (Oracle::ScheduleAgreement, sketch.orders.len() > 1),
            (Oracle::Termination, sketch.case.ranks > 0 || checks.is_empty() && !is_recorded),
        ];
        let recipe = &mut test.recipe;
        recipe.conditions = Conditions::of(plan, sketch);
        recipe.oracles = oracles.into_iter().filter_map(|(oracle, holds)| holds.then_some(oracle)).collect();
        recipe.suggested_assertion_method =
            Vec::from_iter(recipe.oracles.iter().map(|own| own.words())).join(", ");
        recipe.expected_behavior_under_test = match &finding {
            Some(finding) => {
                format!("It fails while the code has this {}: {}.", finding.kind, finding.message)
            }
            None if sketch.rounds > 1 => "Every call gives what the first gave.".into(),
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
            hits: sketch.hits.clone(),
            finding,
            ..test
        }
    }
}
