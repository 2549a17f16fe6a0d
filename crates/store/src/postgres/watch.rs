//! Notifications. They only make things sooner: whoever watches also looks now and then.

use std::sync::{Arc, Mutex, Weak};

use sekisho_protocol::RunId;

use super::locked;

#[derive(Clone, Copy, Debug)]
pub enum Topic {
    /// A task has been queued.
    Queue,
    /// A run has lost its owner.
    Unowned,
    /// There is an answer for this node, or one of its tasks is to stop.
    Node(i64),
    Reports(RunId),
    Letters(RunId),
}

impl Topic {
    /// As the SQL functions spell it.
    fn payload(self) -> String {
        match self {
            Self::Queue => "queue".to_owned(),
            Self::Unowned => "unowned".to_owned(),
            Self::Node(node) => format!("node {node}"),
            Self::Reports(run) => format!("reports {run}"),
            Self::Letters(run) => format!("letters {run}"),
        }
    }
}

/// Dropping it ends the watching.
pub struct Watch {
    payload: String,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
pub(super) struct Watchers(Mutex<Vec<Weak<Watch>>>);

impl Watchers {
    pub(super) fn add(&self, topic: Topic, wake: Box<dyn Fn() + Send + Sync>) -> Arc<Watch> {
        let watch = Arc::new(Watch { payload: topic.payload(), wake });
        let mut watches = locked(&self.0);
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        watch
    }

    pub(super) fn wake(&self, payload: &str) {
        self.wake_if(|watch| watch.payload == payload);
    }

    /// After a time in which notifications may have been missed.
    pub(super) fn wake_all(&self) {
        self.wake_if(|_| true);
    }

    fn wake_if(&self, is_meant: impl Fn(&Arc<Watch>) -> bool) {
        let watches = locked(&self.0);
        watches.iter().filter_map(Weak::upgrade).filter(is_meant).for_each(|watch| (watch.wake)());
    }
}
