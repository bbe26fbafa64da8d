//! Asks a model for inputs on a separate thread, so that the search goes on meanwhile.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread::Scope;

use anyhow::Result;
use vali_exec::Invocation;
use vali_llm::{Client, ModelRole, Question, Reply, json_in};

use super::targets::TargetPicker;
use super::{prompt, proposal};
use crate::engine::critique::{Critique, CritiqueCode};
use crate::engine::revision::RevisionLoop;
use crate::program::runner::{Execution, Verdict};
use crate::program::search::analyzer::Analyzer;
use crate::program::search::corpus::Input;
use crate::program::search::request::Request;

/// After this many rounds of questions in a row that gained nothing, the model is asked no more.
const MAX_FRUITLESS_ROUNDS: u32 = 4;
const REPLY_TOKENS: u32 = 1024;

pub struct Proposer<'scope, 'a> {
    scope: &'scope Scope<'scope, 'a>,
    request: &'a Request<'a>,
    /// It is `None` if no model is configured, or once the model has failed for good.
    client: Option<&'a Client>,
    targets: TargetPicker,
    revision: RevisionLoop,
    /// The replies of the round that is under way.
    replies: Option<Receiver<Result<Reply>>>,
    proposals: VecDeque<Invocation>,
    /// It is cleared when the search ends, which cancels a question that is under way.
    is_wanted: Arc<AtomicBool>,
    warnings: Vec<String>,
}

impl<'scope, 'a> Proposer<'scope, 'a> {
    /// With no model in the request, it never proposes anything.
    pub fn new(scope: &'scope Scope<'scope, 'a>, request: &'a Request<'a>) -> Self {
        Proposer {
            scope,
            request,
            client: request.model,
            targets: TargetPicker::default(),
            revision: RevisionLoop::new(MAX_FRUITLESS_ROUNDS, 1),
            replies: None,
            proposals: VecDeque::new(),
            is_wanted: Arc::new(AtomicBool::new(true)),
            warnings: Vec::new(),
        }
    }

    /// Whether proposals are waiting, or may yet come.
    pub fn is_busy(&self) -> bool {
        self.replies.is_some() || !self.proposals.is_empty()
    }

    /// Starts a round of questions. It does nothing if there is no model, a round is under way, proposals are
    /// waiting, or the rounds are used up.
    pub fn ask(&mut self, analyzer: &Analyzer, inputs: &[Input]) {
        let Some(client) = self.client.filter(|_| !self.is_busy()) else { return };
        let Some(attempt) = self.revision.next_attempt() else { return };
        let request = self.request;
        let targets = self.targets.next(analyzer);
        // A question that is asked again gets new sample numbers, or the cache would give the old replies.
        let Some(first_sample) =
            targets.first().map(|target| target.times_asked * request.replies_per_question)
        else {
            return;
        };
        let mut question = Question {
            role: ModelRole::Writer,
            system: prompt::SYSTEM.into(),
            sections: prompt::sections(request, analyzer.goals.pcfg, &targets, inputs, attempt.feedback),
            schema: Some(proposal::schema(&request.start, &request.ranks)),
            sample: first_sample,
            reply_tokens: Some(REPLY_TOKENS),
        };
        let is_wanted = Arc::clone(&self.is_wanted);
        let (sender, receiver) = mpsc::channel();
        self.replies = Some(receiver);
        self.scope.spawn(move || {
            for sample in first_sample..first_sample + request.replies_per_question {
                question.sample = sample;
                let reply = client.ask_while(&question, &|| is_wanted.load(Ordering::Relaxed));
                let has_text = matches!(reply, Ok(Reply::Whole(_) | Reply::CutOff(_)));
                if sender.send(reply).is_err() || !has_text {
                    break;
                }
            }
        });
    }

    /// The next proposal that has arrived. It never waits.
    pub fn take(&mut self) -> Option<Invocation> {
        while let Some(replies) = &self.replies {
            match replies.try_recv() {
                Ok(reply) => self.read(reply),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => self.replies = None,
            }
        }
        self.proposals.pop_front()
    }

    fn read(&mut self, reply: Result<Reply>) {
        let (text, warning_if_useless) = match reply {
            Ok(Reply::Whole(text)) => (text, "a reply of the model held no usable input"),
            Ok(Reply::CutOff(text)) => (text, "a reply of the model was cut off"),
            Ok(Reply::TooLong) => return self.warn("a prompt did not fit in the model's context".into()),
            Ok(Reply::OutOfBudget) => return self.give_up("--token-budget is used up"),
            Err(error) => return self.give_up(&format!("{error:#}")),
        };
        let Request { start, ranks, .. } = self.request;
        let proposals = json_in(&text).map(|json| proposal::read(&json, start, ranks)).unwrap_or_default();
        if proposals.is_empty() {
            self.warn(warning_if_useless.into());
        }
        self.proposals.extend(proposals);
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn give_up(&mut self, reason: &str) {
        self.client = None;
        self.replies = None;
        self.warn(format!("the search went on without the model: {reason}"));
    }

    /// Takes in how a proposal went, so that the next question can say so. It has no `execution` if the
    /// search had run the same input before.
    pub fn learn(&mut self, proposal: &Invocation, execution: Option<&Execution>, has_gained: bool) {
        if has_gained {
            return self.revision.accept();
        }
        // What the program printed is left out, since it may quote data that is not for the endpoint.
        let critique = match execution.map(|execution| &execution.verdict) {
            None | Some(Verdict::Ended(0)) => {
                Critique::new(CritiqueCode::ErrTargetMissed, "it covers nothing new")
            }
            Some(Verdict::Ended(status)) => {
                Critique::new(CritiqueCode::ErrFails, format!("the program exits with status {status}"))
            }
            Some(Verdict::Faulty(finding)) => {
                Critique::new(CritiqueCode::ErrFinding, format!("it ends in a {}", finding.kind))
            }
            Some(Verdict::Confined(_)) => {
                Critique::new(CritiqueCode::ErrForbidden, "it reaches outside the working folder")
            }
            Some(Verdict::Discarded(reason)) => Critique::new(CritiqueCode::ErrFails, reason),
            Some(Verdict::Impossible) => Critique::new(CritiqueCode::ErrFails, "it does not end"),
        };
        self.revision.reject(prompt::as_json(proposal), critique);
    }

    /// Stops waiting for the model, and returns what went wrong with it.
    pub fn finish(mut self) -> Vec<String> {
        if self.take().is_some() || self.is_busy() {
            let limit = if self.request.budget.time.is_some() { "--budget" } else { "--max-runs" };
            self.warn(format!("{limit} ran out before the model's proposals could be tried"));
        }
        std::mem::take(&mut self.warnings)
    }
}

impl Drop for Proposer<'_, '_> {
    fn drop(&mut self) {
        self.is_wanted.store(false, Ordering::Relaxed);
    }
}
