//! What the tasks of one session have in common, and how they wait out the engine's troubles.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::warn;

use super::monitor::Gauges;
use super::stream::Progress;
use super::write::LARGEST_BULK;
use super::{Deployment, Error};
use crate::postgres::Lsn;
use crate::postgres::control::Control;
use crate::postgres::encoding::Encoding;
use crate::postgres::reader::Reader;
use crate::search::Cluster;
use crate::search::client::Error as SearchError;

/// How long a one-shot command puts up with a failing server. A daemon never gives up.
pub const ONE_SHOT_PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const RECENT: Duration = Duration::from_secs(5);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

pub struct Shared {
    pub deployment: Arc<Deployment>,
    pub database: String,
    pub control: Arc<Control>,
    pub reader: Reader,
    pub cluster: Cluster,
    pub gauges: Gauges,
    pub progress: Progress,
    /// Places for batches in flight. Changes have their own, so no load or fan-out starves them.
    pub fresh: Semaphore,
    pub background: Arc<Semaphore>,
    /// Held while aliases are changed or checked, so that our own change is not taken for a fault.
    pub aliases: tokio::sync::Mutex<()>,
    /// Shrinks when the engine pushes back.
    pub bulk_bytes: AtomicUsize,
    pub encoding: Encoding,
    pub is_daemon: bool,
    last_complaint: Mutex<Option<(Instant, String)>>,
    next_complaint: Mutex<Instant>,
    next_paced_batch: Mutex<Instant>,
    last_change: Mutex<Option<Instant>>,
}

impl Shared {
    pub fn new(
        deployment: &Arc<Deployment>,
        database: &str,
        control: Arc<Control>,
        cluster: Cluster,
        start: Lsn,
        encoding: Encoding,
        is_daemon: bool,
    ) -> Shared {
        let concurrency = deployment.settings.concurrency;
        Shared {
            deployment: deployment.clone(),
            database: database.to_owned(),
            // More than the background can take, so that a change always finds one.
            reader: Reader::new(
                &deployment.server,
                database,
                control.clone(),
                concurrency + 3,
            )
            .guarding_partitions(),
            control,
            cluster,
            gauges: deployment.monitor.database(database),
            progress: Progress::new(start),
            fresh: Semaphore::new(concurrency),
            // One more than a single job takes, so that a job that is held up does not stop the rest.
            background: Arc::new(Semaphore::new(concurrency + 1)),
            aliases: tokio::sync::Mutex::default(),
            bulk_bytes: AtomicUsize::new(LARGEST_BULK),
            encoding,
            is_daemon,
            last_complaint: Mutex::default(),
            next_complaint: Mutex::new(Instant::now()),
            next_paced_batch: Mutex::new(Instant::now()),
            last_change: Mutex::default(),
        }
    }

    pub fn note_change(&self) {
        *self.last_change.lock().unwrap() = Some(Instant::now());
    }

    pub fn has_recent_changes(&self) -> bool {
        self.last_change
            .lock()
            .unwrap()
            .is_some_and(|at| at.elapsed() < RECENT)
    }

    /// Logs a failure that will be retried, but not the same outage from every batch.
    pub fn complain(&self, error: &Error) {
        self.gauges.lock().retries += 1;
        *self.last_complaint.lock().unwrap() = Some((Instant::now(), error.to_string()));
        let mut next = self.next_complaint.lock().unwrap();
        if Instant::now() >= *next {
            *next = Instant::now() + COMPLAINT_INTERVAL;
            warn!(database = self.database, "will try again: {error}");
        }
    }

    pub fn recent_complaint(&self) -> Option<String> {
        let last = self.last_complaint.lock().unwrap().clone();
        last.filter(|(at, _)| at.elapsed() < COMPLAINT_INTERVAL)
            .map(|(_, text)| text)
    }

    /// Waits for the turn of a background batch of so many rows under `--load-rate`.
    pub async fn pace(&self, rows: usize) {
        let Some(rate) = self.deployment.settings.load_rate else {
            return;
        };
        let turn = {
            let mut next = self.next_paced_batch.lock().unwrap();
            let turn = Instant::now().max(*next);
            *next = turn + Duration::from_secs_f64(rows as f64 / f64::from(rate.max(1)));
            turn
        };
        tokio::time::sleep_until(turn).await;
    }

    /// Repeats `attempt` for as long as it is the engine that fails.
    pub async fn persist<T, F: Future<Output = Result<T, Error>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Error> {
        let mut backoff = Backoff::default();
        loop {
            match attempt().await {
                Err(error @ Error::Search(_)) => backoff.after(error, self).await?,
                finished => return finished,
            }
        }
    }
}

/// For a one-shot command, outside any session: repeats `attempt` while its failure may pass.
pub async fn patiently<T, E: Into<Error>, F: Future<Output = Result<T, E>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T, Error> {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await.map_err(Into::into) {
            Err(error) if error.is_transient() && backoff.failing_for() < ONE_SHOT_PATIENCE => {
                backoff.pause().await
            }
            finished => return finished,
        }
    }
}

#[derive(Default)]
pub struct Backoff {
    pause: Duration,
    since: Option<Instant>,
}

impl Backoff {
    /// Pauses before the next try, or gives the error back if there is to be none.
    pub async fn after(&mut self, error: Error, shared: &Shared) -> Result<(), Error> {
        let is_hopeless = matches!(
            &error,
            Error::Search(SearchError::Unfit(_) | SearchError::Refused { status: 401, .. })
        );
        if !shared.is_daemon && (is_hopeless || self.failing_for() > ONE_SHOT_PATIENCE) {
            return Err(error);
        }
        shared.complain(&error);
        self.pause().await;
        Ok(())
    }

    pub fn failing_for(&mut self) -> Duration {
        self.since.get_or_insert_with(Instant::now).elapsed()
    }

    pub async fn pause(&mut self) {
        self.pause = (self.pause * 2).clamp(Duration::from_millis(40), LONGEST_PAUSE);
        tokio::time::sleep(self.pause.mul_f64(rand::random_range(0.5..1.0))).await;
    }
}
