//! Follows a refusal back through retries, fallbacks, items, sub-workflows, loops and calls.
//!
//! Every step leads to an earlier message, so every trail ends.

use std::{cell::OnceCell, collections::HashMap};

use sekisho_engine::TaskState;
use sekisho_protocol::{
    Body, Direction, Event, Message, MessageId, Origin, Refusal, Requeue, TaskName, code,
};
use sekisho_runner::Error;

use super::{Inquiry, Layer};
use crate::History;

/// A first cause, and the way from it to what was seen.
pub(super) struct Trail<'a> {
    pub(super) root: &'a Message,
    pub(super) task: &'a TaskName,
    pub(super) refusal: &'a Refusal,
    /// The replies that followed from it, in order.
    pub(super) after: Vec<&'a Message>,
}

/// The calls that each attempt made or was refused, in order.
#[derive(Default)]
pub(super) struct Calls<'a>(OnceCell<HashMap<MessageId, Vec<&'a Message>>>);

impl<'a> Calls<'a> {
    fn of(&self, history: &'a History, attempt: MessageId) -> &[&'a Message] {
        let all = self.0.get_or_init(|| {
            let mut all = HashMap::<_, Vec<_>>::new();
            for message in &history.messages {
                if let (
                    Body::Event(Event::Called { .. } | Event::CallRefused { .. }),
                    Some(caller),
                ) = (&message.body, message.cause)
                {
                    all.entry(caller).or_default().push(message);
                }
            }
            all
        });
        all.get(&attempt).map_or(&[], |calls| calls)
    }
}

pub(super) fn refusal_in(message: &Message) -> Option<&Refusal> {
    match &message.body {
        Body::Refusal(refusal) | Body::Event(Event::CallRefused { refusal }) => Some(refusal),
        _ => None,
    }
}

impl History {
    /// The replies that led straight to this one, which comes last. A resume begins afresh.
    pub(super) fn streak<'a>(&'a self, reply: &'a Message) -> Vec<&'a Message> {
        let mut streak: Vec<_> =
            std::iter::successors(Some(reply), |reply| self.refusal_before(reply)).collect();
        streak.reverse();
        streak
    }

    fn refusal_before(&self, reply: &Message) -> Option<&Message> {
        let attempt = self.attempt_of(reply).map(|(attempt, _)| attempt);
        let is_earlier =
            |it: &&Message| it.id.seq < reply.id.seq && it.subject() == reply.subject();
        // A person's word on an escalation is a second reply to the same attempt.
        if attempt.is_some() && !reply.links.is_empty() {
            let mut replies = self.about(reply.subject()?).filter(is_earlier);
            let first =
                replies.rfind(|it| it.cause == reply.cause && matches!(it.body, Body::Refusal(_)));
            if first.is_some() {
                return first;
            }
        }
        let issue = attempt.unwrap_or(reply);
        let sources = issue.cause.iter().chain(&issue.links).filter_map(|&id| self.message(id));
        let requeue = sources.filter(is_earlier).find(|source| {
            matches!(
                source.body,
                Body::Event(Event::Requeued { because: Requeue::Retry | Requeue::Fallback(_) })
            )
        })?;
        self.cause_of(requeue).filter(is_earlier).filter(|it| refusal_in(it).is_some())
    }
}

impl<'a> Inquiry<'a> {
    /// Empty for a task that has met no refusal, such as one that waits for an answer.
    pub(super) fn trails_of(&self, task: &TaskState) -> Result<Vec<Trail<'a>>, Error> {
        let is_reply = |it: &&Message| matches!(it.body, Body::Result(_) | Body::Refusal(_));
        let reply = match self.history.message(task.since).filter(is_reply) {
            None if task.refusal.is_some() => self.history.about(&task.name).rfind(is_reply),
            reply => reply,
        };
        reply.map_or(Ok(Vec::new()), |reply| self.trails(reply))
    }

    fn trails(&self, last: &'a Message) -> Result<Vec<Trail<'a>>, Error> {
        let streak = self.history.streak(last);
        let performer =
            |reply| self.history.attempt_of(reply).and_then(|it| it.1.fallback.as_ref());
        let (mut trails, mut ways) = (Vec::new(), Vec::new());
        for &message in &streak {
            let (Some(refusal), Some(task)) = (refusal_in(message), message.subject()) else {
                continue;
            };
            // A provider's passing fault is no cause once a retry has got past it.
            let later = streak.iter().rfind(|it| performer(it) == performer(message));
            let is_overcome = refusal.origin == Origin::Provider
                && later
                    .and_then(|it| refusal_in(it))
                    .is_some_and(|it| it.origin != refusal.origin);
            // A person who gives up on a refusal is not what went wrong.
            let is_last_word = message.id != streak[0].id
                && (refusal.origin == Origin::Person || code::NOT_DONE.is(refusal));
            let way = (performer(message), refusal.origin, &refusal.code);
            if is_overcome || is_last_word || ways.contains(&way) {
                continue;
            }
            ways.push(way);
            let mut found = self.beneath(message, refusal)?;
            found.iter_mut().for_each(|trail| trail.after.push(message));
            if found.is_empty() {
                found.push(Trail { root: message, task, refusal, after: Vec::new() });
            }
            if message.id != last.id {
                found.iter_mut().for_each(|trail| trail.after.push(last));
            }
            trails.extend(found);
        }
        Ok(trails)
    }

    /// The trails of the refusals of which this one is only a symptom.
    fn beneath(&self, message: &'a Message, refusal: &Refusal) -> Result<Vec<Trail<'a>>, Error> {
        let history = self.history;
        let is_overruling = matches!(message.direction, Direction::To(_));
        let sources: Vec<_> = match history.attempt_of(message) {
            _ if !matches!(message.body, Body::Refusal(_)) => Vec::new(),
            Some((attempt, _)) if !is_overruling => {
                let mut sources = self.failed_inner_jobs(message, refusal);
                sources.extend(self.failed_calls(attempt, refusal));
                sources
            }
            _ if refusal.code == code::TOO_FEW_SUCCEEDED.name => {
                message.links.iter().chain(&message.cause).copied().collect()
            }
            _ if code::ROUNDS_EXHAUSTED.is(refusal) => message.cause.into_iter().collect(),
            _ => Vec::new(),
        };
        let mut trails = Vec::new();
        for source in sources.into_iter().filter_map(|id| history.message(id)) {
            if source.id.seq < message.id.seq && refusal_in(source).is_some() {
                trails.extend(self.trails(source)?);
            }
        }
        // A failure is how a loop's last job says "not yet", unless it never had a fair chance.
        if let (true, Some(trail)) = (code::ROUNDS_EXHAUSTED.is(refusal), trails.first())
            && matches!(self.examine(trail)?.layer, Layer::Task | Layer::Person)
        {
            trails.clear();
        }
        Ok(trails)
    }

    fn failed_inner_jobs(&self, message: &Message, refusal: &Refusal) -> Vec<MessageId> {
        let run = &self.history.run;
        let outer = message.subject().and_then(|name| run.task(name));
        let inner = outer.into_iter().flat_map(|outer| run.jobs_within(outer));
        let failed: Vec<_> = inner.map(|job| &job.whole).filter(|task| task.is_failure()).collect();
        let passed_on = |task: &&TaskState| {
            task.refusal.as_ref().is_some_and(|inner| refusal.reason.ends_with(&inner.reason))
        };
        if !failed.iter().any(passed_on) {
            return Vec::new();
        }
        failed.iter().map(|task| task.since).collect()
    }

    /// The refused calls that the caller did not make good by a later one.
    fn failed_calls(&self, attempt: &Message, refusal: &Refusal) -> Vec<MessageId> {
        let (history, mut failed) = (self.history, Vec::new());
        let mut last_good_call = 0;
        for call in self.calls.of(history, attempt.id).iter().rev() {
            let answer = match (&call.body, call.subject()) {
                (Body::Event(Event::Called { .. }), Some(callee)) => {
                    history.run.task(callee).and_then(|task| history.message(task.since))
                }
                _ => Some(*call),
            };
            let Some(answer) = answer else { continue };
            let is_to_blame = |theirs: &Refusal| match refusal.origin {
                Origin::Agent | Origin::Command | Origin::Contract => true,
                _ => theirs == refusal,
            };
            if matches!(answer.body, Body::Result(_)) {
                last_good_call = last_good_call.max(call.id.seq);
            } else if last_good_call < answer.id.seq && refusal_in(answer).is_some_and(is_to_blame)
            {
                failed.push(answer.id);
            }
        }
        failed.reverse();
        failed
    }
}
