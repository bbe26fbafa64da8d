//! A model writes the statements of one test, and writes them again for as long as the critic objects.

use std::time::Duration;

use anyhow::Result;
use vali_front::diagnostics;
use vali_llm::{ModelRole, Question};
use vali_mutate::Mutant;
use vali_mutate::verdict::{TestEnding, hang_limit};

use super::aim::{Scale, aim};
use super::statements::{salvage, statements};
use super::{prompt, recipe, review};
use crate::engine::critique::{Critique, CritiqueCode};
use crate::engine::revision::{MAX_ROUNDS, RevisionLoop};
use crate::unit::build::compile_plans::CompileStats;
use crate::unit::build::compiler::Variant;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::build::harness::Main;
use crate::unit::critic::{self, TestFile};
use crate::unit::emit::code::Test;
use crate::unit::emit::emitter::TestEmitter;
use crate::unit::emit::review::Review;
use crate::unit::llm_options::{Model, NoWholeReply};
use crate::unit::outcome::Outcome;
use crate::unit::request::Request;
use crate::unit::run::gtest::Results;
use crate::unit::run::jobs::Job;

/// An objection of the critic's model sends a test back only if the model is at least this sure.
const MIN_CONFIDENCE: f32 = 0.8;

pub struct BodyWriter<'a> {
    pub request: &'a Request<'a>,
    pub model: &'a Model<'a>,
    pub tested_file: &'a FileUnderTest<'a>,
    /// The function's mutants that the generator may see.
    pub mutants: &'a [Mutant],
    pub scale: Scale,
}

impl BodyWriter<'_> {
    /// Asks for one more test, and adds it to `outcome` if some draft passed its runs. Returns whether it
    /// did.
    pub fn write(&self, emitter: &mut TestEmitter, outcome: &mut Outcome) -> Result<bool> {
        let BodyWriter { request, model, tested_file, scale, .. } = *self;
        let targets = aim(emitter);
        let earlier_tests = outcome.tests.len();
        let planned =
            recipe::plan_test(request, model, tested_file, emitter, &targets, scale, earlier_tests + 1)?;
        let mut sections = prompt::about(tested_file, emitter, &targets, model.prompting);
        sections.extend(prompt::task(&planned.recipe, model.prompting));

        let mut revision = RevisionLoop::new(request.rounds, model.replies_per_question);
        let mut latest = planned.clone();
        let mut latest_passing = None;
        while let Some(attempt) = revision.next_attempt() {
            let feedback = attempt.feedback.map(|feedback| {
                prompt::feedback(
                    &feedback.draft,
                    &format!("{}: {}", feedback.critique.code, feedback.critique.message),
                )
            });
            // Each attempt at each test has a sample number of its own, or the cache would repeat a reply.
            let round_index = earlier_tests as u32 * MAX_ROUNDS + attempt.round - 1;
            let question = Question {
                role: ModelRole::Writer,
                system: prompt::WRITER.into(),
                sections: sections.iter().cloned().chain(feedback).collect(),
                schema: None,
                sample: request.first_sample()
                    + round_index * model.replies_per_question
                    + attempt.draft_in_round,
                reply_tokens: None,
            };
            let written = match model.ask(&question)? {
                Ok(reply) => statements(&reply),
                Err(NoWholeReply::CutOff(start)) => salvage(&start),
                Err(NoWholeReply::Final(reason)) => {
                    outcome.warnings.push(reason.into());
                    break;
                }
            };
            latest = Test { statements: written.clone().unwrap_or_default(), ..planned.clone() };
            let mut critique = match written {
                Ok(_) => self.judge(emitter, &mut latest, &outcome.tests)?,
                Err(critique) => Some(critique),
            };
            count_candidate(&mut outcome.compile_stats, attempt.round, critique.as_ref());
            if critique.is_none() {
                latest_passing = Some(latest.clone());
                // With one round, a review could change nothing.
                if request.rounds > 1 {
                    critique = review::review(model, tested_file, emitter, &latest)?;
                }
            }
            let Some(mut critique) = critique else { break };
            let is_mere_doubt =
                critique.code == CritiqueCode::WarnModelReview && critique.confidence < MIN_CONFIDENCE;
            if revision.has_rounds_left() && !is_mere_doubt {
                critique.revision = Some("the model was asked again, with this critique".into());
            }
            revision.reject(latest.statements.join("\n"), critique);
            if is_mere_doubt {
                break;
            }
        }
        Ok(settle(latest_passing, latest, revision.history, emitter, outcome))
    }

    /// What running a test says against it, if anything. This also sets what the test covers and kills.
    /// `kept` are the function's tests so far.
    fn judge(&self, emitter: &TestEmitter, test: &mut Test, kept: &[Test]) -> Result<Option<Critique>> {
        let critique =
            critic::examine(self.tested_file, self.request.run_options(), &mut [test], None)?.pop().flatten();
        let adds_coverage = !test.hits.is_subset(&emitter.covered);
        match critique {
            // Some targets can't be reached by any test, so it is enough to get nearer.
            Some(critique) if critique.code.is_missed_target() && adds_coverage => {
                test.recipe.targets.retain(|aimed| test.hits.contains(&aimed.id));
            }
            Some(critique) => return Ok(Some(critique)),
            None => {}
        }
        self.try_mutants(test, kept)?;
        let has_value =
            test.has_assertion() && (!test.kills.is_empty() || (adds_coverage && self.mutants.is_empty()));
        let message = "it passes even when the function is broken; check the function's results";
        Ok((!has_value).then(|| Critique::new(CritiqueCode::ErrNoValue, message)))
    }

    /// Runs a passing test on the mutants that no `kept` test kills, and notes in it those that it kills.
    fn try_mutants(&self, test: &mut Test, kept: &[Test]) -> Result<()> {
        let file = TestFile::write(self.tested_file, &[test])?;
        let program = match self.tested_file.build(&file.path, Main::Tests, Variant::Mutated(self.mutants))? {
            Ok(program) => program,
            Err(error) => {
                tracing::debug!("the model's test doesn't build with the mutants: {}", error.summary());
                return Ok(());
            }
        };
        let jobs = self.request.run_options().jobs(&program)?;
        let is_alive = |(number, mutant): &(usize, &Mutant)| {
            !program.stillborn.contains(number) && !kept.iter().any(|test| test.kills.contains(&mutant.id))
        };
        let alive: Vec<(usize, &Mutant)> = (1..).zip(self.mutants).filter(is_alive).collect();
        let on_original = critic::job(test, test.rank_counts()[0]);
        let time_on_original =
            if alive.is_empty() { Duration::ZERO } else { jobs.run(on_original.clone())?.elapsed };
        let job = |mutant: usize| Job {
            mutant,
            timeout: Some(hang_limit(time_on_original)),
            ..on_original.clone()
        };
        for (turn, (number, mutant)) in alive.iter().enumerate() {
            jobs.prefetch(|| alive[turn..].iter().map(|(number, _)| job(*number)));
            let ending = Results::of(&jobs.run(job(*number))?).ending();
            test.has_killing_assertion |= ending == TestEnding::Failed;
            if ending.kills() {
                test.kills.insert(mutant.id.clone());
            }
        }
        Ok(())
    }
}

/// Counts a draft of the first round towards the summary's share of attempts that compile. In any round, it
/// keeps the error of a draft that doesn't compile.
fn count_candidate(stats: &mut CompileStats, round: u32, critique: Option<&Critique>) {
    let failure = critique.filter(|critique| {
        matches!(
            critique.code,
            CritiqueCode::ErrNoTest | CritiqueCode::ErrForbidden | CritiqueCode::ErrCompile
        )
    });
    if round == 1 {
        stats.candidates += 1;
        stats.compiled += usize::from(failure.is_none());
    }
    if let Some(Critique { message, .. }) = failure {
        let first_error = diagnostics::parse(message).find(|diagnostic| diagnostic.is_error());
        stats.errors.push(first_error.map_or(message.as_str(), |diagnostic| diagnostic.message).into());
    }
}

/// Keeps the latest draft that passed, if there is one, and lists for review what the critic was not content
/// with. Returns whether a draft was kept.
fn settle(
    passing: Option<Test>,
    latest: Test,
    history: Vec<Critique>,
    emitter: &mut TestEmitter,
    outcome: &mut Outcome,
) -> bool {
    let Some(test) = passing else {
        if !history.is_empty() {
            outcome.reviews.push(Review::of(&Test { history, ..latest }, false));
        }
        return false;
    };
    let has_open_doubt = history
        .last()
        .is_some_and(|last| last.code == CritiqueCode::WarnModelReview && last.revision.is_none());
    let test = Test { history, ..test };
    if has_open_doubt {
        outcome.reviews.push(Review::of(&test, true));
    }
    emitter.covered.extend(test.hits.iter().cloned());
    outcome.tests.push(test);
    true
}
