//! Work that must reach its end, though the one who waits for its answer may leave.

use std::{future::poll_fn, task::Poll};

use futures_util::future::BoxFuture;
use tokio::{
    runtime::Handle,
    sync::oneshot::{self, error::TryRecvError},
};

/// Like spawning `work` and waiting for its answer, without the two hand-overs between threads:
/// it becomes a task of its own only if it goes on after it has answered or the caller has left.
pub(crate) fn run<T, F>(
    work: impl FnOnce(oneshot::Sender<T>) -> F,
) -> impl Future<Output = Option<T>>
where
    F: Future<Output = ()> + Send + 'static,
{
    let (sender, mut answer) = oneshot::channel();
    let mut rest = Unfinished(Some(Box::pin(work(sender))));
    poll_fn(move |context| {
        rest.0.take_if(|work| work.as_mut().poll(context).is_ready());
        // Only `work` can answer, and it has just registered for a wake-up.
        match answer.try_recv() {
            Err(TryRecvError::Empty) => Poll::Pending,
            answer => {
                rest.detach();
                Poll::Ready(answer.ok())
            }
        }
    })
}

struct Unfinished(Option<BoxFuture<'static, ()>>);

impl Unfinished {
    fn detach(&mut self) {
        if let Some(work) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(work);
        }
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.detach();
    }
}
