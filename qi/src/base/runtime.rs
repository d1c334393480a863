//! The one place where blocking code meets tokio.
//!
//! The engine is ordinary blocking code, which keeps it short and quick to start. Only waits that
//! race each other (a child, a pipe, a timer, an abort) are futures, and they are awaited at the
//! leaves through this module.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// Asks a run to stop. Whoever holds one finishes tidily; nothing is dropped halfway.
pub type Abort = tokio_util::sync::CancellationToken;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a process can start one thread")
});

pub fn handle() -> &'static tokio::runtime::Handle {
    RUNTIME.handle()
}

/// Waits for `future`. Must not be called from async code.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    handle().block_on(future)
}

/// Waits for `future`, or returns `None` as soon as `abort` fires.
pub fn wait<T>(abort: &Abort, future: impl Future<Output = T>) -> Option<T> {
    block_on(abort.run_until_cancelled(future))
}

/// Sleeps, and returns whether the whole time passed without an abort.
pub fn sleep(abort: &Abort, duration: Duration) -> bool {
    wait(abort, async { tokio::time::sleep(duration).await }).is_some()
}
