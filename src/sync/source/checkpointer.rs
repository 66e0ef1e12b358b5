//! Saves every generation's checkpoint, and only then confirms the slot.
//!
//! Why a position may be confirmed. The server never sends a confirmed change again, so by then the
//! change must be in every index that it concerns, or saved as owed to it.
//!
//! 1. [`Progress`] gives a position that no unfinished work has pinned. Each change before it has
//!    been durably taken by the engine, or is listed as rejected, or has asked for a reconcile.
//! 2. The checkpoints are read after that position is taken, so they have each such reconcile. A
//!    load's or a reconcile's cursor covers only batches that are written.
//! 3. The slot is confirmed only once the engine has taken the checkpoints.
//!
//! So a slot never stands beyond the checkpoint of a generation that was being followed. One that
//! does proves a gap, and the next session rebuilds that generation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::progress::{Mark, Progress};
use crate::postgres::Feedback;
use crate::search::Cluster;
use crate::search::state::{self, Checkpoint};
use crate::sync::error::Error;
use crate::sync::indexer::version;
use crate::sync::monitor::Gauges;
use crate::sync::retry::Retrier;

const INTERVAL: Duration = Duration::from_secs(1);
/// Checkpoints are saved this often even when nothing moves, so that others can tell idle from gone.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// A change this old is held up by a failure, if there has been one, and not merely slow.
const HELD_UP: Duration = Duration::from_secs(10);

pub struct Checkpointer {
    pub feeds: Arc<[Arc<Feed>]>,
    pub progress: Arc<Progress>,
    pub cluster: Cluster,
    pub gauges: Gauges,
    pub retrier: Arc<Retrier>,
    /// Absent while the slot has to stay where it is.
    pub feedback: Option<Feedback>,
    pub saved: tokio::sync::Mutex<Option<(Vec<Checkpoint>, Instant)>>,
}

impl Checkpointer {
    pub async fn keep_saving(self: Arc<Self>) -> Result<(), Error> {
        loop {
            if let Err(error) = self.save().await {
                self.retrier.complain(&error);
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    pub async fn save(&self) -> Result<(), Error> {
        let mut saved = self.saved.lock().await;
        let mark = self.progress.mark();
        let (names, checkpoints): (Vec<&str>, Vec<Checkpoint>) = self
            .feeds
            .iter()
            .flat_map(|feed| self.advance(feed, mark))
            .unzip();
        if saved
            .as_ref()
            .is_none_or(|(before, at)| *before != checkpoints || at.elapsed() >= HEARTBEAT)
        {
            let saved_at = state::now();
            let stamped = checkpoints.iter().map(|checkpoint| Checkpoint {
                saved_at,
                ..checkpoint.clone()
            });
            let stamped: Vec<_> = names.into_iter().zip(stamped).collect();
            // A save that we gave up on may still arrive, and must not undo a later one.
            state::save_checkpoints(&self.cluster, version(mark.done), &stamped).await?;
            *saved = Some((checkpoints, Instant::now()));
        }
        self.feedback
            .iter()
            .for_each(|feedback| feedback.confirm(mark.done));
        Ok(())
    }

    /// Moves the feed's checkpoints up to `mark`, and gives them by generation.
    fn advance<'a>(&self, feed: &'a Feed, mark: Mark) -> Vec<(&'a str, Checkpoint)> {
        let scans = feed.scans();
        let complaint = self
            .retrier
            .recent_complaint()
            .filter(|_| feed.is_overdue() && mark.lag() > HELD_UP);
        let advanced = feed.active().map(|target| {
            let trouble = self.gauges.lock().trouble_of(target.index_name()).cloned();
            let mut checkpoint = target.checkpoint();
            checkpoint.position = checkpoint.position.max(mark.done);
            checkpoint.last_change = checkpoint.last_change.max(mark.last_change.min(mark.done));
            (checkpoint.needs_reconcile, checkpoint.reconcile) =
                (scans.needs_reconcile(), scans.reconcile());
            (checkpoint.lag_seconds, checkpoint.trouble) =
                (mark.lag().as_secs_f64(), trouble.or(complaint.clone()));
            (target.generation().name.as_str(), checkpoint.clone())
        });
        advanced.collect()
    }
}
