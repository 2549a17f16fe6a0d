//! The threads on which network clients run, and a way to wait for them from any other.

use std::{io, sync::OnceLock};

use tokio::{
    runtime::{Builder, Handle, Runtime, RuntimeFlavor},
    task::{block_in_place, coop::unconstrained},
};

#[derive(Clone, Copy)]
pub(crate) struct Background(&'static Runtime);

impl Background {
    /// Started on first use, so SQLite and a folder never pay for it.
    pub(crate) fn get() -> io::Result<Self> {
        static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
        let start = || Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = RUNTIME.get_or_init(start).as_ref();
        runtime.map(Self).map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }

    pub(crate) fn spawn(self, work: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(work);
    }

    /// Unlike `Runtime::block_on`, this may be called from a task of another runtime.
    pub(crate) fn wait<T>(self, work: impl Future<Output = T>) -> T {
        let wait = || {
            let _within = self.0.enter();
            futures_executor::block_on(unconstrained(work))
        };
        match Handle::try_current().map(|caller| caller.runtime_flavor()) {
            Ok(RuntimeFlavor::MultiThread) => block_in_place(wait),
            _ => wait(),
        }
    }
}
