//! Follows a run: a line for each thing that happens and, on a terminal, the running jobs below.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use sekisho_engine::{Phase, Run, TaskState};
use sekisho_insight::{matter, why_skipped};
use sekisho_protocol::{Body, Decision, Event, Message, Requeue, TaskName};
use sekisho_runner::Observer;

use super::{say, text};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const MAX_LIVE_LINES: usize = 12;

pub(crate) struct Progress {
    quiet: bool,
    live: Option<Live>,
}

struct Live {
    area: ProgressBar,
    running: IndexSet<TaskName>,
    /// Lines that go above the area when it is next drawn.
    lines: Vec<String>,
    drawn_at: Instant,
}

impl Progress {
    pub(crate) fn new(quiet: bool) -> Self {
        let live = (!quiet && io::stderr().is_terminal()).then(|| Live {
            area: ProgressBar::no_length()
                .with_style(ProgressStyle::with_template("{msg}").expect("a valid template")),
            running: IndexSet::new(),
            lines: Vec::new(),
            drawn_at: Instant::now(),
        });
        Self { quiet, live: live.filter(|live| !live.area.is_hidden()) }
    }
}

impl Observer for Progress {
    fn committed(&mut self, run: &Run, messages: &[Message]) {
        if self.quiet {
            return;
        }
        let is_live = self.live.is_some();
        let lines: Vec<_> =
            messages.iter().filter_map(|message| line(run, message, is_live)).collect();
        match &mut self.live {
            Some(live) => live.update(run, messages, lines),
            None if lines.is_empty() => {}
            None => say(lines.join("\n")),
        }
    }

    fn notice(&mut self, text: &str) {
        let note = || say(format_args!("note: {text}"));
        match &self.live {
            Some(live) => live.area.suspend(note),
            None => note(),
        }
    }
}

impl Live {
    fn update(&mut self, run: &Run, messages: &[Message], lines: Vec<String>) {
        self.lines.extend(lines);
        let issued = messages.iter().filter(|message| matches!(message.body, Body::Task(_)));
        self.running.extend(issued.filter_map(Message::subject).cloned());
        let has_ended = !run.is_running();
        if !has_ended && self.drawn_at.elapsed() < REDRAW_INTERVAL {
            return;
        }
        self.drawn_at = Instant::now();
        self.running.retain(|name| run.task(name).is_some_and(|task| task.phase == Phase::Running));
        let tasks = self.running.iter().take(MAX_LIVE_LINES).filter_map(|name| run.task(name));
        let mut area: Vec<_> =
            tasks.map(|task| row("running", &task.name, &figures(run, task))).collect();
        let running = format!("{} running", self.running.len());
        let elapsed = text::elapsed(run.started_at, Timestamp::now());
        area.push(text::joined([&*running, &elapsed, &text::spend(run.spend)], ", "));
        self.area.set_message(if has_ended {
            String::new()
        } else {
            text::inert(&area.join("\n")).into_owned()
        });
        if !self.lines.is_empty() {
            self.area.suspend(|| say(std::mem::take(&mut self.lines).join("\n")));
        }
        if has_ended {
            self.area.finish_and_clear();
        }
        // The cursor is left at the right edge, where an echoed `^C` would wrap. The area would
        // then be a line higher than indicatif thinks, and its first line would stay for good.
        let _ = io::stderr().write_all(b"\r");
    }
}

fn row(what: &str, task: &TaskName, detail: &str) -> String {
    format!("{what:<10} {task}  {}", text::one_line(detail, 400)).trim_end().to_owned()
}

/// Time, model, tokens and cost.
pub(crate) fn figures(run: &Run, task: &TaskState) -> String {
    let Some(issued) = &task.issued else { return String::new() };
    let time = text::elapsed(issued.at, task.ended_at.unwrap_or_else(Timestamp::now));
    let spend = text::spend(run.spend_of(task));
    text::joined([&*time, issued.task.model.as_deref().unwrap_or_default(), &spend], ", ")
}

fn line(run: &Run, message: &Message, is_live: bool) -> Option<String> {
    let Some(name) = message.subject() else {
        return match &message.body {
            Body::Event(Event::RunStarted(start)) => Some(format!(
                "run {} of {}, with the `{}` sandbox",
                run.id, start.workflow, start.sandbox
            )),
            Body::Event(Event::RunResumed(_)) => {
                Some(format!("run {} of {} goes on", run.id, run.start.workflow))
            }
            Body::Event(Event::CancelRequested {}) => Some("cancelling".to_owned()),
            _ => None,
        };
    };
    let (what, detail) = match &message.body {
        Body::Task(task) if is_live || task.question.is_some() => return None,
        Body::Task(_) if run.task(name).is_some_and(|it| it.reused_from.is_some()) => return None,
        Body::Task(task) => {
            let round =
                if task.round > 1 { format!("round {}", task.round) } else { String::new() };
            let attempt =
                if task.attempt > 1 { format!("attempt {}", task.attempt) } else { String::new() };
            (
                "started",
                text::joined([task.model.as_deref().unwrap_or_default(), &round, &attempt], ", "),
            )
        }
        Body::Result(_) => match run.task(name) {
            Some(TaskState { reused_from: Some(earlier), .. }) => {
                ("reused", format!("from run {earlier}"))
            }
            task => ("succeeded", task.map(|task| figures(run, task)).unwrap_or_default()),
        },
        Body::Refusal(refusal) => {
            return Some(row(
                &refusal.origin.job_status().to_string(),
                name,
                &text::refusal(refusal),
            ));
        }
        Body::Event(event) => match event {
            Event::Skipped { because } => ("skipped", why_skipped(because)),
            Event::Gathered { succeeded, total } => {
                ("succeeded", format!("{succeeded} of {total}"))
            }
            Event::CallRefused { refusal } => ("no call", text::refusal(refusal)),
            Event::AwaitsWorker { .. } => ("waiting", matter(run.task(name)?)),
            Event::Requeued { because: Requeue::Lost } => {
                ("again", "its worker was lost".to_owned())
            }
            Event::SentBack { to, .. } => ("sent back", format!("to {to}")),
            Event::Requeued { because: Requeue::Fallback(job) } => {
                ("falls back", format!("to {job}"))
            }
            Event::Verified(verified) => (
                "rejected",
                verified.violations.first().filter(|_| verified.model.is_some())?.message.clone(),
            ),
            Event::Send(send) if send.decision == Decision::Refused => {
                ("held back", send.reason.clone().unwrap_or_default())
            }
            _ => return None,
        },
    };
    Some(row(what, name, &detail))
}
