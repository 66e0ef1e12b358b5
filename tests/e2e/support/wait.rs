//! Waiting for conditions, and work that goes on meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long anything may take. Generous, since only a failing test waits it out.
pub fn patience() -> Duration {
    let seconds = std::env::var("TEST_PATIENCE").map_or(120, |seconds| {
        seconds.parse().expect("TEST_PATIENCE is in seconds")
    });
    Duration::from_secs(seconds)
}

/// Repeats `attempt` until it succeeds; at the deadline, fails with `what` and the last error.
#[track_caller]
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Result<T, String>) -> T {
    within(patience(), what, attempt)
}

#[track_caller]
pub fn within<T>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        let last = match attempt() {
            Ok(value) => return value,
            Err(last) => last,
        };
        let waited = started.elapsed();
        assert!(waited < limit, "never happened: {what}\n{last}");
        thread::sleep((waited / 8).clamp(Duration::from_millis(20), Duration::from_millis(500)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()).ok_or_else(String::new));
}

/// Repeats a step on another thread, such as a write or a search, until finished or dropped.
pub struct Background {
    stop: Arc<AtomicBool>,
    rounds: Arc<AtomicU64>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// `step` gets the number of its round, from 0.
    pub fn repeat(mut step: impl FnMut(u64) + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let rounds = Arc::new(AtomicU64::new(0));
        let (stopped, counter) = (stop.clone(), rounds.clone());
        let thread = thread::spawn(move || {
            while !stopped.load(SeqCst) {
                step(counter.load(SeqCst));
                counter.fetch_add(1, SeqCst);
                thread::sleep(Duration::from_millis(20));
            }
        });
        Self {
            stop,
            rounds,
            thread: Some(thread),
        }
    }

    /// Waits for that many further rounds, or for a step to fail.
    #[track_caller]
    pub fn wait_for_rounds(&self, more: u64) {
        let target = self.rounds.load(SeqCst) + more;
        wait_until("more rounds in the background", || {
            self.rounds.load(SeqCst) >= target
                || self.thread.as_ref().is_some_and(JoinHandle::is_finished)
        });
    }

    /// Stops after one more whole round, and fails if any step did.
    #[track_caller]
    pub fn finish(mut self) {
        self.wait_for_rounds(2);
        self.stop.store(true, SeqCst);
        if let Err(panic) = self.thread.take().unwrap().join() {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}
