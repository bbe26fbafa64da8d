//! Repairs tests that the critic objects to, round by round, by making them claim less.

use anyhow::Result;

use super::examine::examine;
use crate::engine::critique::{Critique, CritiqueCode};
use crate::engine::revision::RevisionLoop;
use crate::unit::build::file_under_test::FileUnderTest;
use crate::unit::emit::code::{Test, Writer};
use crate::unit::emit::recipe::Oracle;
use crate::unit::emit::review::Review;
use crate::unit::request::Request;

/// A test that the critic has not settled yet.
struct Pending {
    /// Its place among the file's tests.
    position: usize,
    test: Test,
    revision: RevisionLoop,
}

/// What becomes of a test after a critique.
enum Decision {
    ExamineAgain,
    Deliver,
    /// It is delivered, and a person should look at it.
    DeliverWithReview,
    Refuse,
}

/// Returns the tests that satisfy the critic within the request's rounds, in their order. The others go to
/// `reviews`. Each round builds all the pending tests as one file.
pub fn converge(
    request: &Request,
    tested_file: &FileUnderTest,
    tests: Vec<Test>,
    reviews: &mut Vec<Review>,
) -> Result<Vec<Test>> {
    let start = |(position, test): (usize, Test)| Pending {
        position,
        revision: RevisionLoop::continuing(request.rounds, test.history.clone()),
        test,
    };
    let mut pending: Vec<Pending> = tests.into_iter().enumerate().map(start).collect();
    let mut delivered = Vec::new();
    while !pending.is_empty() {
        let mut tests: Vec<&mut Test> = pending.iter_mut().map(|pending| &mut pending.test).collect();
        let critiques = examine(tested_file, request.run_options(), &mut tests, Some(request.store))?;
        for (mut examined, critique) in std::mem::take(&mut pending).into_iter().zip(critiques) {
            let decision = critique.map_or(Decision::Deliver, |critique| examined.answer(critique));
            match decision {
                Decision::ExamineAgain => pending.push(examined),
                Decision::Deliver => delivered.push(examined),
                Decision::DeliverWithReview => {
                    reviews.push(Review::of(&examined.test, true));
                    delivered.push(examined);
                }
                Decision::Refuse => reviews.push(Review::of(&examined.test, false)),
            }
        }
    }
    delivered.sort_by_key(|delivered| delivered.position);
    Ok(delivered.into_iter().map(|delivered| delivered.test).collect())
}

impl Pending {
    /// Spends a round on a critique: repairs the test if that is possible, and notes both in its history.
    fn answer(&mut self, mut critique: Critique) -> Decision {
        let code = critique.code;
        let has_another_round = self.revision.next_attempt().is_some() && self.revision.has_rounds_left();
        if has_another_round && code != CritiqueCode::WarnBugNotShown {
            critique.revision = repair(&mut self.test, &critique).map(String::from);
        }
        let is_repaired = critique.revision.is_some();
        self.revision.reject(self.test.text(), critique);
        self.test.history.clone_from(&self.revision.history);
        let has_purpose = !self.test.recipe.targets.is_empty() || !self.test.kills.is_empty();
        match code {
            CritiqueCode::WarnBugNotShown => Decision::DeliverWithReview,
            _ if !is_repaired => Decision::Refuse,
            // Only its recipe has changed, so it need not run again.
            _ if code.is_missed_target() && has_purpose => Decision::Deliver,
            _ if code.is_missed_target() => Decision::Refuse,
            _ => Decision::ExamineAgain,
        }
    }
}

/// Changes a test in answer to a critique, and says how. It is `None` if no change would help.
fn repair(test: &mut Test, critique: &Critique) -> Option<&'static str> {
    let recipe = &mut test.recipe;
    if critique.code.is_missed_target() {
        recipe.targets.retain(|aimed| test.hits.contains(&aimed.id));
        return Some("it now aims only at what it reaches");
    }
    let conditions = &mut recipe.conditions;
    let was_widened = test.writer != Writer::Recipe
        && conditions.rounds.is_none()
        && (conditions.num_processes.len() > 1
            || conditions.num_threads.len() > 1
            || conditions.schedules.len() > 1);
    let is_first_repair = test.history.iter().all(|earlier| earlier.revision.is_none());
    if was_widened && is_first_repair && critique.code != CritiqueCode::ErrCompile {
        conditions.num_processes.truncate(1);
        conditions.num_threads.truncate(1);
        conditions.schedules.truncate(1);
        recipe.oracles.retain(|oracle| {
            !matches!(oracle, Oracle::ThreadAgreement | Oracle::RankAgreement | Oracle::ScheduleAgreement)
        });
        return Some("it now runs only under the conditions in which its values were recorded");
    }
    // A check may be wrapped over several lines of the file, and a line such as `});` belongs to many checks.
    let is_named = |check: &String| critique.lines.iter().any(|line| line.len() > 3 && check.contains(line));
    let dropped = test.checks.extract_if(.., |check| is_named(check)).count();
    (dropped > 0 && !test.checks.is_empty()).then_some("the assertions on those lines were dropped")
}
