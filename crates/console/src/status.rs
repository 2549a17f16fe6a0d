//! How a status looks. Each has a shape and a word besides its colour.

use maud::{Markup, html};
use sekisho_protocol::{JobStatus, RunStatus, SendOutcome};

use crate::format::words;

/// Each is drawn once in a page, as a path in a box of 16 by 16, and used from there.
const ICONS: [(&str, &str); 12] = [
    ("done", "M5.4 8.2l1.8 1.8 3.4-3.8"),
    ("running", "M8 6.6a1.4 1.4 0 100 2.8 1.4 1.4 0 000-2.8z"),
    ("waiting", "M6.4 5.8v4.4M9.6 5.8v4.4"),
    ("unknown", "M6.4 6.4a1.6 1.6 0 113 .8C9 7.9 8 7.9 8 8.8M8 11.1v.1"),
    ("failed", "M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4"),
    ("alert", "M8 5v3.4M8 10.9v.1"),
    ("refused", "M5.2 8h5.6"),
    ("skipped", "M6.9 5.5L9.4 8l-2.5 2.5"),
    ("cancelled", "M3.6 12.4l8.8-8.8"),
    ("pending", ""),
    ("send", "M8 10.8V5.4M5.8 7.4L8 5.2l2.2 2.2"),
    ("turn", "M6.8 5L5.2 6.6l1.6 1.6M5.4 6.6h3.2a2 2 0 010 4H7.6"),
];
const RING: &str = "M8 1.6a6.4 6.4 0 100 12.8 6.4 6.4 0 000-12.8z";

#[derive(Clone)]
pub(crate) struct Look {
    /// The class that gives it a colour.
    pub(crate) tone: &'static str,
    icon: &'static str,
    pub(crate) label: String,
}

impl From<JobStatus> for Look {
    fn from(status: JobStatus) -> Self {
        let (tone, icon) = match status {
            JobStatus::Pending => ("idle", "pending"),
            JobStatus::Running => ("busy", "running"),
            JobStatus::Waiting => ("wait", "waiting"),
            JobStatus::Unknown => ("wait", "unknown"),
            JobStatus::Succeeded => ("good", "done"),
            JobStatus::Refused => ("no", "refused"),
            JobStatus::Failed => ("bad", "failed"),
            JobStatus::Skipped => ("idle", "skipped"),
            JobStatus::Cancelled => ("idle", "cancelled"),
        };
        Self { tone, icon, label: words(status) }
    }
}

impl From<RunStatus> for Look {
    fn from(status: RunStatus) -> Self {
        let like = match status {
            RunStatus::Running => JobStatus::Running,
            RunStatus::Interrupted => JobStatus::Unknown,
            RunStatus::Cancelled => JobStatus::Cancelled,
            RunStatus::Waiting => JobStatus::Waiting,
            RunStatus::OverBudget => return Self::alert("bad", words(status)),
            RunStatus::Failed => JobStatus::Failed,
            RunStatus::Refused => JobStatus::Refused,
            RunStatus::Succeeded => JobStatus::Succeeded,
            RunStatus::NothingToDo => JobStatus::Skipped,
        };
        Self::from(like).labelled(words(status))
    }
}

impl From<SendOutcome> for Look {
    fn from(outcome: SendOutcome) -> Self {
        let like = match outcome {
            SendOutcome::NotSent => return Self::alert("bad", "refused by the gate"),
            SendOutcome::CutOff | SendOutcome::Interrupted => {
                return Self::alert("wait", words(outcome));
            }
            SendOutcome::InFlight => JobStatus::Running,
            SendOutcome::Complete => JobStatus::Succeeded,
            SendOutcome::Failed => JobStatus::Failed,
        };
        Self::from(like).labelled(words(outcome))
    }
}

impl Look {
    pub(crate) fn alert(tone: &'static str, label: impl Into<String>) -> Self {
        Self { tone, icon: "alert", label: label.into() }
    }

    /// Of a step that takes a run back, or up again.
    pub(crate) fn turn(label: &str) -> Self {
        Self { tone: "idle", icon: "turn", label: label.to_owned() }
    }

    /// Among jobs, a send that went well is not to look like one.
    pub(crate) fn among_jobs(self) -> Self {
        if self.tone == "good" { Self { tone: "idle", icon: "send", ..self } } else { self }
    }

    pub(crate) fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// For use within an `svg`.
    pub(crate) fn shape(&self, x: i32, y: i32) -> Markup {
        html! { use href={ "#icon-" (self.icon) } x=(x) y=(y) {} }
    }

    /// Alone, so it has its word for a tooltip and for a screen reader.
    pub(crate) fn icon(&self) -> Markup {
        html! { svg.icon.(self.tone) role="img" { title { (self.label) } (self.shape(0, 0)) } }
    }

    /// Beside its word.
    pub(crate) fn mark(&self) -> Markup {
        html! { svg.icon.(self.tone) aria-hidden="true" { (self.shape(0, 0)) } }
    }

    pub(crate) fn pill(&self) -> Markup {
        html! { span.pill.(self.tone) { (self.mark()) (self.label) } }
    }
}

/// What the icons and the graph's arrows refer to.
pub(crate) fn definitions() -> Markup {
    html! {
        svg.unseen aria-hidden="true" { defs {
            @for (name, path) in ICONS { path id={ "icon-" (name) } d={ (RING) (path) } {} }
            marker #arrow viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6"
                orient="auto" {
                path d="M0 .5L8 4 0 7.5z" {}
            }
        } }
    }
}
