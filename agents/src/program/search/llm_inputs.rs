//! Asks a model for inputs, on a thread of its own, so that the search goes on meanwhile.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread::Scope;

use anyhow::Result;
use vali_exec::Invocation;

use super::analyzer::Analyzer;
use super::critic::Input;
use super::llm_targets::Gaps;
use super::{Request, prompt, proposal};
use vali_llm::{Client, Question, Reply, Role, json_in};

/// After so many rounds of questions in a row that gained nothing, the model is left alone.
const PATIENCE: u32 = 4;
const REPLY_TOKENS: u32 = 1024;

pub struct Proposer<'scope, 'a> {
    scope: &'scope Scope<'scope, 'a>,
    request: &'a Request<'a>,
    /// Gone once there is no point in asking.
    client: Option<&'a Client>,
    gaps: Gaps,
    /// The replies of the round that is under way.
    replies: Option<Receiver<Result<Reply>>>,
    proposals: VecDeque<Invocation>,
    fruitless: u32,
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
            gaps: Gaps::default(),
            replies: None,
            proposals: VecDeque::new(),
            fruitless: 0,
            is_wanted: Arc::new(AtomicBool::new(true)),
            warnings: Vec::new(),
        }
    }

    /// Whether proposals are waiting, or may yet come.
    pub fn is_busy(&self) -> bool {
        self.replies.is_some() || !self.proposals.is_empty()
    }

    /// Starts a round of questions, unless one is under way.
    pub fn ask(&mut self, analyzer: &Analyzer, inputs: &[Input]) {
        let Some(client) = self.client.filter(|_| !self.is_busy() && self.fruitless < PATIENCE) else {
            return;
        };
        self.fruitless += 1;
        let (request, gaps) = (self.request, self.gaps.next(analyzer));
        let Some(first) = gaps.first().map(|gap| gap.asked * request.candidates) else { return };
        let mut question = Question {
            role: Role::Writer,
            system: prompt::SYSTEM.into(),
            sections: prompt::sections(request, analyzer.pcfg, &gaps, inputs),
            schema: Some(proposal::schema(&request.start, &request.ranks)),
            sample: first,
            reply_tokens: Some(REPLY_TOKENS),
        };
        let (samples, is_wanted) = (first..first + request.candidates, Arc::clone(&self.is_wanted));
        let (sender, receiver) = mpsc::channel();
        self.replies = Some(receiver);
        self.scope.spawn(move || {
            for sample in samples {
                question.sample = sample;
                let reply = client.ask_while(&question, &|| is_wanted.load(Ordering::Relaxed));
                let is_written = matches!(reply, Ok(Reply::Whole(_) | Reply::CutOff(_)));
                if sender.send(reply).is_err() || !is_written {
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
        let proposals = |text: &str| {
            let read = |json| proposal::read(&json, &self.request.start, &self.request.ranks);
            json_in(text).map(read).unwrap_or_default()
        };
        match &reply {
            Ok(Reply::Whole(text) | Reply::CutOff(text)) => match proposals(text) {
                found if !found.is_empty() => self.proposals.extend(found),
                _ if matches!(reply, Ok(Reply::CutOff(_))) => {
                    self.warn("a reply of the model was cut off".into())
                }
                _ => self.warn("a reply of the model held no usable input".into()),
            },
            Ok(Reply::TooLong) => self.warn("a prompt did not fit in the model's context".into()),
            Ok(Reply::OutOfBudget) => self.give_up("--token-budget is used up"),
            Err(error) => self.give_up(&format!("{error:#}")),
        }
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn give_up(&mut self, reason: &str) {
        (self.client, self.replies) = (None, None);
        self.warn(format!("the search went on without the model: {reason}"));
    }

    /// Says whether the latest proposal gained anything.
    pub fn learn(&mut self, gained: bool) {
        if gained {
            self.fruitless = 0;
        }
    }

    /// Stops waiting for the model, and gives what went wrong with it.
    pub fn finish(mut self) -> Vec<String> {
        if self.take().is_some() || self.is_busy() {
            self.warn("--budget ran out before the model's proposals could be tried".into());
        }
        std::mem::take(&mut self.warnings)
    }
}

impl Drop for Proposer<'_, '_> {
    fn drop(&mut self) {
        self.is_wanted.store(false, Ordering::Relaxed);
    }
}
