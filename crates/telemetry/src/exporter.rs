//! Sends spans in batches, from a thread of its own, so that a run never waits for a collector.

use std::{
    io,
    sync::{Arc, OnceLock, mpsc::sync_channel},
    thread,
    time::Duration,
};

use opentelemetry_proto::tonic::trace::v1::Span;
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};

use crate::{
    collector::{Collector, Undelivered},
    settings::Settings,
};

/// How long the last spans are waited for, once a sitting is over.
const FAREWELL: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Why spans were first lost.
type Loss = Arc<OnceLock<String>>;

pub(crate) struct Exporter {
    queue: mpsc::Sender<Span>,
    /// Dropped when the sitting is over.
    sitting: watch::Sender<()>,
    /// Disconnected when the thread has done.
    done: std::sync::mpsc::Receiver<()>,
    loss: Loss,
}

impl Exporter {
    pub(crate) fn start(settings: &'static Settings) -> io::Result<Self> {
        let (queue, spans) = mpsc::channel(settings.queue_spans);
        let ((sitting, ending), (working, done)) = (watch::channel(()), sync_channel(0));
        let loss = Loss::default();
        let courier = Courier { settings, spans, ending, loss: loss.clone() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread::Builder::new().name("otlp".to_owned()).spawn(move || {
            runtime.block_on(courier.work());
            drop(working);
        })?;
        Ok(Self { queue, sitting, done, loss })
    }

    pub(crate) fn push(&self, span: Span) {
        if let Err(mpsc::error::TrySendError::Full(_)) = self.queue.try_send(span) {
            self.loss.get_or_init(|| "it does not keep up".to_owned());
        }
    }

    pub(crate) fn loss(&self) -> Option<&String> {
        self.loss.get()
    }

    /// Returns why spans were lost, if any were.
    pub(crate) fn finish(self) -> Option<String> {
        drop((self.queue, self.sitting));
        let _ = self.done.recv();
        self.loss.get().cloned()
    }
}

struct Courier {
    settings: &'static Settings,
    spans: mpsc::Receiver<Span>,
    ending: watch::Receiver<()>,
    loss: Loss,
}

impl Courier {
    async fn work(mut self) {
        let mut ending = self.ending.clone();
        let farewell = async {
            let _ = ending.changed().await;
            sleep(FAREWELL).await;
        };
        let reason = match Collector::new(self.settings) {
            Ok(collector) => tokio::select! {
                () = self.deliver_all(&collector) => return,
                () = farewell => "it did not answer in time".to_owned(),
            },
            Err(reason) => reason,
        };
        let _ = self.loss.set(reason);
    }

    async fn deliver_all(&mut self, collector: &Collector) {
        while let Some(batch) = self.next_batch().await {
            if let Err(reason) = self.deliver(collector, collector.encode(batch)).await {
                let _ = self.loss.set(reason);
            }
        }
    }

    async fn next_batch(&mut self) -> Option<Vec<Span>> {
        let mut batch = vec![self.spans.recv().await?];
        let fill = async {
            while let room @ 1.. = self.settings.batch_spans - batch.len()
                && self.spans.recv_many(&mut batch, room).await > 0
            {}
        };
        let _ = timeout(self.settings.delay, fill).await;
        Some(batch)
    }

    /// Once the sitting is over, there is time for one more try and no pause.
    async fn deliver(&mut self, collector: &Collector, body: Vec<u8>) -> Result<(), String> {
        let mut last_reason = "it did not answer in time".to_owned();
        let tries = async {
            let mut pause = FIRST_PAUSE;
            loop {
                let Err(Undelivered { reason, retry_after }) = collector.post(body.clone()).await
                else {
                    return Ok(());
                };
                let is_over = self.ending.has_changed().is_err();
                let Some(least) = retry_after.filter(|_| !is_over) else { return Err(reason) };
                last_reason = reason;
                let wait = least.max(pause.mul_f64(0.5 + fastrand::f64()));
                let is_cut_short = timeout(wait, self.ending.changed()).await.is_ok();
                // A collector that asked for time is not pressed.
                if is_cut_short && !least.is_zero() {
                    return Err(last_reason.clone());
                }
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        timeout(self.settings.timeout, tries).await.unwrap_or(Err(last_reason))
    }
}
