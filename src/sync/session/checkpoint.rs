//! Saves every generation's record, and only then confirms the slot.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::postgres::Feedback;
use crate::search::state::{self, Record};
use crate::sync::Error;
use crate::sync::feed::{Feed, active_targets};
use crate::sync::shared::Shared;
use crate::sync::write::version;

const INTERVAL: Duration = Duration::from_secs(1);
/// Records are saved this often even when nothing moves, so that others can tell idle from gone.
pub const HEARTBEAT: Duration = Duration::from_secs(5);

pub struct Checkpoints {
    feeds: Arc<[Arc<Feed>]>,
    feedback: Feedback,
    saved: tokio::sync::Mutex<Option<(Vec<Record>, Instant)>>,
}

impl Checkpoints {
    pub fn new(feeds: Arc<[Arc<Feed>]>, feedback: Feedback) -> Checkpoints {
        Checkpoints {
            feeds,
            feedback,
            saved: tokio::sync::Mutex::default(),
        }
    }

    pub async fn keep_saving(&self, shared: &Shared) -> Result<(), Error> {
        loop {
            if let Err(error) = self.save(shared).await {
                shared.complain(&error);
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    pub async fn save(&self, shared: &Shared) -> Result<(), Error> {
        let mut saved = self.saved.lock().await;
        // The position is taken first, so the records have every reconcile that it has asked for.
        let mark = shared.progress.mark();
        let lag_seconds = mark.lag().as_secs_f64();
        let (mut names, mut records) = (Vec::new(), Vec::new());
        for feed in self.feeds.iter() {
            for (_, target) in feed.active() {
                let mut record = target.edit_record();
                record.position = record.position.max(mark.done);
                record.last_change = record.last_change.max(mark.last_change.min(mark.done));
                (record.needs_reconcile, record.lag_seconds) =
                    (feed.needs_reconcile(), lag_seconds);
                names.push(target.generation.name.as_str());
                records.push(record.clone());
            }
        }
        if saved
            .as_ref()
            .is_none_or(|(before, at)| *before != records || at.elapsed() >= HEARTBEAT)
        {
            let saved_at = state::now();
            let stamped: Vec<_> = names
                .into_iter()
                .zip(&records)
                .map(|(name, record)| {
                    (
                        name,
                        Record {
                            saved_at,
                            ..record.clone()
                        },
                    )
                })
                .collect();
            // A save that an ended session gave up on may still arrive, and must not undo a later one.
            state::save_records(&shared.cluster, version(mark.done), &stamped).await?;
            *saved = Some((records, Instant::now()));
        }
        self.feedback.confirm(mark.done);
        Ok(())
    }

    /// Keeps the gauges current, whatever the servers do.
    pub async fn keep_reporting(&self, shared: &Shared) -> Result<(), Error> {
        loop {
            let is_loading = self.report(shared);
            tokio::time::sleep(if is_loading { INTERVAL / 5 } else { INTERVAL }).await;
        }
    }

    pub fn report(&self, shared: &Shared) -> bool {
        let targets = active_targets(&self.feeds);
        let mut readings = shared.gauges.lock();
        readings.lag_seconds = shared.progress.mark().lag().as_secs_f64();
        for (name, index) in &mut readings.indices {
            let own = || targets.iter().filter(|target| target.index_name() == name);
            let searched = own().filter(|target| target.is_searched.load(Ordering::Relaxed));
            index.rejected = searched.map(|target| target.rejected_count() as u64).sum();
            index.load = state::load_progress(
                own()
                    .map(|target| target.record())
                    .collect::<Vec<_>>()
                    .iter(),
            );
        }
        readings.indices.values().any(|index| index.load.is_some())
    }
}
