//! Saves every generation's record, and only then confirms the slot.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::postgres::{Feedback, Lsn};
use crate::search::state::{self, Record};
use crate::sync::Error;
use crate::sync::feed::{Feed, active_targets};
use crate::sync::shared::Shared;
use crate::sync::write::version;

const INTERVAL: Duration = Duration::from_secs(1);
/// Records are saved this often even when nothing moves, so that others can tell idle from gone.
pub const HEARTBEAT: Duration = Duration::from_secs(5);

/// A session that lasts this long is no longer starting over, and a change this old is held up.
const STUCK: Duration = Duration::from_secs(10);

/// How far a session has come, to tell whether the next one gets any further.
#[derive(Clone, Default)]
pub struct Reached {
    pub position: Lsn,
    /// Where its loads and reconciles stand.
    pub scans: Vec<String>,
}

pub struct Checkpoints {
    feeds: Arc<[Arc<Feed>]>,
    /// Absent while the slot has to stay where it is.
    feedback: Option<Feedback>,
    began: Instant,
    saved: tokio::sync::Mutex<Option<(Vec<Record>, Instant)>>,
}

impl Checkpoints {
    pub fn new(feeds: Arc<[Arc<Feed>]>, feedback: Option<Feedback>) -> Checkpoints {
        Checkpoints {
            feeds,
            feedback,
            began: Instant::now(),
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
            let upkeep = feed.upkeep.borrow().clone();
            // Work that is long overdue is failing, and not merely slow, if it has been complained of.
            let is_overdue = Arc::strong_count(&feed.overdue) > 1 && mark.lag() > STUCK;
            let complaint = shared.recent_complaint().filter(|_| is_overdue);
            for (_, target) in feed.active() {
                let trouble = shared
                    .gauges
                    .lock()
                    .trouble_of(target.index_name())
                    .cloned();
                let mut record = target.edit_record();
                record.position = record.position.max(mark.done);
                record.last_change = record.last_change.max(mark.last_change.min(mark.done));
                (record.needs_reconcile, record.reconcile) =
                    (upkeep.asked > upkeep.done, upkeep.progress());
                (record.lag_seconds, record.trouble) = (lag_seconds, trouble.or(complaint.clone()));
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
        self.feedback
            .iter()
            .for_each(|feedback| feedback.confirm(mark.done));
        Ok(())
    }

    pub fn reached(&self, shared: &Shared) -> Reached {
        let scan = |feed: &Arc<Feed>| {
            let loads = feed
                .active()
                .filter_map(|(_, target)| target.record().load?.after);
            let reconcile = feed
                .upkeep
                .borrow()
                .reconcile
                .clone()
                .filter(|reconcile| reconcile.after.is_some() || reconcile.swept.is_some());
            loads
                .chain(reconcile.map(|at| format!("{:?} {:?}", at.after, at.swept)))
                .collect::<Vec<_>>()
        };
        Reached {
            position: shared.progress.mark().done,
            scans: self.feeds.iter().flat_map(scan).collect(),
        }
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
        readings.stuck.take_if(|_| self.began.elapsed() > STUCK);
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
