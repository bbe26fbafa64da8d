//! The loop in which a draft is written, run, criticised and written again.
//!
//! A draft is a test body or a set of inputs from a model, or a test that vali repairs by itself. The loop
//! counts the rounds, keeps the history, and hands each round the critique of the round before. The caller
//! does the writing and the running, so it may do them for many drafts at once, or on another thread:
//!
//! ```text
//! while let Some(attempt) = revision.next_attempt() {
//!     let draft = write(attempt.feedback);
//!     let Some(critique) = run_and_judge(&draft) else { return Some(draft) };
//!     revision.reject(draft, critique);
//! }
//! ```

use super::critique::Critique;

/// The most rounds that the user may allow for one test.
pub const MAX_ROUNDS: u32 = 5;

/// A draft that was rejected, for the writer to improve on.
#[derive(Clone)]
pub struct Feedback {
    pub draft: String,
    pub critique: Critique,
}

/// One try at a draft.
pub struct Attempt {
    /// Counted from 1.
    pub round: u32,
    /// Which of the round's drafts it is, counted from 0.
    pub draft_in_round: u32,
    /// The last rejection of the round before. All drafts of one round get the same feedback.
    pub feedback: Option<Feedback>,
}

pub struct RevisionLoop {
    max_rounds: u32,
    drafts_per_round: u32,
    /// How many attempts have been handed out.
    attempts: u32,
    /// Whether a draft of the current round has been accepted.
    has_progressed: bool,
    /// The round of the last critique from before this loop began. Critiques are numbered on from it.
    earlier_rounds: u32,
    feedback: Option<Feedback>,
    latest_rejection: Option<Feedback>,
    /// The critiques so far, the oldest first.
    pub history: Vec<Critique>,
}

impl RevisionLoop {
    /// A loop of at most `max_rounds` rounds, with `candidates` drafts in each. `candidates` must not be 0.
    pub fn new(max_rounds: u32, candidates: u32) -> RevisionLoop {
        RevisionLoop {
            max_rounds,
            drafts_per_round: candidates,
            attempts: 0,
            has_progressed: false,
            earlier_rounds: 0,
            feedback: None,
            latest_rejection: None,
            history: Vec::new(),
        }
    }

    /// A loop with one draft a round, for a draft that has had the critiques in `history` already.
    pub fn continuing(max_rounds: u32, history: Vec<Critique>) -> RevisionLoop {
        let earlier_rounds = history.last().map_or(0, |critique| critique.round);
        RevisionLoop { earlier_rounds, history, ..RevisionLoop::new(max_rounds, 1) }
    }

    /// The round of the latest attempt.
    fn round(&self) -> u32 {
        self.attempts.div_ceil(self.drafts_per_round)
    }

    /// Whether another round would follow the current one.
    pub fn has_rounds_left(&self) -> bool {
        self.round() < self.max_rounds
    }

    /// The next try, or `None` when the rounds are used up.
    pub fn next_attempt(&mut self) -> Option<Attempt> {
        let candidate = self.attempts % self.drafts_per_round;
        if candidate == 0 {
            if self.has_progressed {
                *self = RevisionLoop::new(self.max_rounds, self.drafts_per_round);
            }
            if !self.has_rounds_left() {
                return None;
            }
            self.feedback = self.latest_rejection.take();
        }
        self.attempts += 1;
        Some(Attempt { round: self.round(), draft_in_round: candidate, feedback: self.feedback.clone() })
    }

    /// Notes what is wrong with the latest attempt's draft.
    pub fn reject(&mut self, draft: String, critique: Critique) {
        let critique = Critique { round: self.earlier_rounds + self.round(), ..critique };
        self.history.push(critique.clone());
        self.latest_rejection = Some(Feedback { draft, critique });
    }

    /// Notes that a draft was kept while more are wanted. After this round, the loop starts again from round
    /// 1, with no feedback and an empty history.
    pub fn accept(&mut self) {
        self.has_progressed = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::critique::CritiqueCode;

    /// Each attempt as `round.candidate<feedback`. The drafts are named a, b, c and so on.
    fn attempts(mut revision: RevisionLoop, accepted: &str) -> String {
        let mut seen = Vec::new();
        for draft in 'a'..='z' {
            let Some(Attempt { round, draft_in_round: candidate, feedback }) = revision.next_attempt() else {
                break;
            };
            seen.push(format!(
                "{round}.{candidate}<{}",
                feedback.map(|feedback| feedback.draft).unwrap_or_default()
            ));
            if accepted.contains(draft) {
                revision.accept();
            } else {
                revision.reject(draft.into(), Critique::new(CritiqueCode::ErrFails, "it fails"));
            }
        }
        seen.join(" ")
    }

    #[test]
    fn each_round_hears_of_the_last_rejection_in_the_round_before() {
        assert_eq!(attempts(RevisionLoop::new(3, 2), ""), "1.0< 1.1< 2.0<b 2.1<b 3.0<d 3.1<d");
    }

    #[test]
    fn an_accepted_draft_starts_the_count_again_after_its_round() {
        assert_eq!(attempts(RevisionLoop::new(2, 2), "c"), "1.0< 1.1< 2.0<b 2.1<b 1.0< 1.1< 2.0<f 2.1<f");
    }
}
