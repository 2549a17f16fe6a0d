//! Finds the tasks that may start. The work for one message does not grow with the run.

use sekisho_protocol::{Event, MessageId, Requeue, Skip};
use sekisho_workflow::{JobIndex, Kind, Need, Workspace};

use super::{At, Engine, Flight, Sources};
use crate::{Effect, Outcome, Phase};

impl Engine {
    pub(super) fn advance(&mut self) {
        loop {
            if let Some(outer) = self.to_review.pop() {
                self.review(&outer);
            } else if let Some(job) = self.agenda.pop_front().filter(|_| !self.halted) {
                self.examine(job);
            } else if let Some(at) = self.next_ready() {
                self.issue(at);
                self.offer_turn(at.job);
            } else if !self.advance_calls() {
                break;
            }
        }
    }

    fn examine(&mut self, job: JobIndex) {
        let at = At::whole(job);
        let task = self.task(at);
        match task.phase {
            _ if !self.may_start(job) => return,
            Phase::FannedOut => return self.gather_if_complete(job),
            Phase::Pending if task.issued.is_some() || task.fallback.is_some() => {
                return self.make_ready(at);
            }
            Phase::Pending if self.lanes[job].ready.is_empty() => {}
            _ => return,
        }
        if !self.waits_have_concluded(job) {
            return;
        }
        if let Some(unmet) = self.graph.waits[job].iter().find(|&&need| !self.is_met(need)) {
            return self.skip(job, Skip::Needs(self.name_of(unmet.job)));
        }
        match self.condition_holds(job) {
            Err(refusal) => self.refuse_unissued(at, refusal),
            Ok(false) => self.skip(job, Skip::Condition),
            Ok(true) if self.definitions[job].each.is_some() => self.fan_out(job),
            Ok(true) => self.make_ready(at),
        }
    }

    fn waits_have_concluded(&mut self, job: JobIndex) -> bool {
        let (waits, lane) = (&self.graph.waits[job], &mut self.lanes[job]);
        let concluded = |need: &&Need| self.run.jobs[need.job].whole.is_concluded();
        lane.concluded_waits += waits[lane.concluded_waits..].iter().take_while(concluded).count();
        lane.concluded_waits == waits.len()
    }

    pub(super) fn is_met(&self, need: Need) -> bool {
        let needed = &self.job(need.job).whole;
        let chose_to_skip = matches!(needed.phase, Phase::Skipped(Skip::Condition | Skip::NoItems));
        needed.has_succeeded() || (need.accepts_skipped && chose_to_skip)
    }

    /// The messages that made a task ready.
    pub(super) fn sources(&self, at: At) -> Sources {
        if let Some(call) = self.task(at).call {
            return Sources { cause: call.caller, links: vec![self.task(at).since] };
        }
        let waits = if at.item.is_none() { &self.graph.waits[at.job][..] } else { &[] };
        Sources::latest_of(
            self.task(at).since,
            waits.iter().map(|need| self.job(need.job).whole.since),
        )
    }

    pub(super) fn skip(&mut self, job: JobIndex, because: Skip) {
        let at = At::whole(job);
        self.tell_because(at, self.sources(at), Event::Skipped { because });
        self.concluded(at);
    }

    /// Moves on from a task that has succeeded, been skipped or finally been refused.
    pub(super) fn concluded(&mut self, at: At) {
        if at.item.is_some() {
            self.gather_if_complete(at.job);
        } else if !self.task(at).is_failure() {
            self.agenda.extend(&self.graph.dependents[at.job]);
        } else if self.job(at.job).within.is_some() {
            self.lanes[self.definitions[at.job].siblings().start].has_failed_sibling = true;
        } else {
            self.halted = true;
        }
    }

    pub(super) fn requeue(&mut self, at: At, cause: MessageId, because: Requeue) {
        self.tell_because(at, Sources::one(cause), Event::Requeued { because });
        self.schedule(at);
    }

    pub(super) fn schedule(&mut self, at: At) {
        match at.item {
            Some(_) if self.task(at).call.is_some() => {}
            Some(_) => self.make_ready(at),
            None => self.agenda.push_back(at.job),
        }
    }

    fn make_ready(&mut self, at: At) {
        self.lanes[at.job].ready.push_back(at);
        self.offer_turn(at.job);
    }

    pub(super) fn offer_turn(&mut self, job: JobIndex) {
        let definition = &self.definitions[job];
        // Items that would only queue for the same lock leave the slots to other jobs.
        let is_exclusive =
            definition.lock.is_some() || matches!(definition.process.workspace, Workspace::Write);
        let parallel = definition.each.as_ref().and_then(|each| each.parallel);
        let takes_no_slot = self.takes_no_slot(job);
        let usual = self.labelled_width.filter(|_| !definition.runs_on.is_empty());
        let width = if is_exclusive { 1 } else { parallel.or(usual).unwrap_or(usize::MAX) };
        let lane = &mut self.lanes[job];
        if lane.has_turn || lane.ready.is_empty() || lane.flying >= width {
            return;
        }
        lane.has_turn = true;
        match definition.kind {
            _ if takes_no_slot => self.turns.push_front(job),
            Kind::Workflow(_) => self.entries.push_back(job),
            _ => self.turns.push_back(job),
        }
    }

    fn takes_no_slot(&self, job: JobIndex) -> bool {
        let job = &self.definitions[job];
        matches!(job.kind, Kind::Ask(_))
            || (self.labelled_width.is_some() && !job.runs_on.is_empty())
    }

    fn next_ready(&mut self) -> Option<At> {
        loop {
            let job = self.next_turn()?;
            self.lanes[job].has_turn = false;
            match self.lanes[job].ready.pop_front() {
                Some(at) if self.may_start(job) && self.task(at).phase == Phase::Pending => {
                    return Some(at);
                }
                _ => self.offer_turn(job),
            }
        }
    }

    fn next_turn(&mut self) -> Option<JobIndex> {
        let spared = self.labelled_width.map_or(0, |_| self.labelled_flights);
        let has_slot = self.flights.len() - self.called_flights - spared < self.slots;
        match self.turns.front() {
            _ if self.halted => None,
            // One that takes no slot has gone to the front.
            Some(&job) if has_slot || self.takes_no_slot(job) => self.turns.pop_front(),
            None if has_slot => {
                // The latest is the innermost.
                let position = self.entries.iter().rposition(|&job| self.has_room_to_enter(job))?;
                self.entries.remove(position)
            }
            _ => None,
        }
    }

    pub(super) fn take_off(&mut self, task: MessageId, flight: Flight) {
        self.lanes[flight.at.job].flying += 1;
        self.called_flights += usize::from(flight.caller.is_some());
        self.labelled_flights += usize::from(flight.is_labelled);
        self.flights.insert(task.seq, flight);
    }

    /// Frees an attempt's slot and locks. Returns its task, unless a new round has overtaken it.
    pub(super) fn land(&mut self, task: MessageId) -> Option<At> {
        let Flight { at, about: (name, _), holds_locks, is_labelled, caller, .. } =
            self.flights.remove(&task.seq)?;
        self.called_flights -= usize::from(caller.is_some());
        self.labelled_flights -= usize::from(is_labelled);
        self.stir(at.job);
        self.lanes[at.job].flying -= 1;
        self.offer_turn(at.job);
        if holds_locks {
            self.effect(Effect::Release { task });
        }
        self.run.task(&name).is_some_and(|state| state.is_attempt(task)).then_some(at)
    }

    pub(super) fn abort(&mut self, chosen: impl Fn(JobIndex) -> bool) {
        let flights = self.flights.iter().filter(|(_, flight)| chosen(flight.at.job));
        let tasks: Vec<_> = flights
            .map(|(&seq, flight)| (MessageId { run: self.run.id, seq }, flight.unclaimed.is_some()))
            .collect();
        for (task, is_unclaimed) in tasks {
            if is_unclaimed {
                self.finish(task, Outcome::Aborted { started: false });
            } else {
                self.effect(Effect::Abort { task });
            }
        }
    }
}
