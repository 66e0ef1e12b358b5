//! Saves every generation's checkpoint, and only then confirms the slot.
//!
//! Why a position may be confirmed. The server never sends a confirmed change again, so by then the
//! change must be in every index that it concerns, or saved as owed to it.
//!
//! 1. [`Progress`] gives a position that no unfinished work has pinned. Each change before it has
//!    been durably taken by the engine, or is listed as rejected, or has asked for a reconcile.
//! 2. The checkpoints are read after that position is taken, so they have each such reconcile. A
//!    load's or a reconcile's cursor covers only batches that are written.
//! 3. The slot is confirmed only once the engine has taken the checkpoints, or the heartbeat that
//!    stands for them where only their position has moved.
//!
//! So a slot never stands beyond the checkpoint of a generation that was being followed. One that
//! does proves a gap, and the next session rebuilds that generation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::progress::Progress;
use crate::postgres::Feedback;
use crate::search::Cluster;
use crate::search::client::Error as SearchError;
use crate::search::state::{self, Beating, Checkpoint, Heartbeat};
use crate::sync::error::Error;
use crate::sync::indexer::roster::Roster;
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
    pub beating: Beating,
    pub saved: tokio::sync::Mutex<Option<Saved>>,
}

pub struct Saved {
    checkpoints: Vec<Checkpoint>,
    at: Instant,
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
        let mut heartbeat = Heartbeat {
            position: mark.done,
            last_change: mark.last_change.min(mark.done),
            lag_seconds: mark.lag().as_secs_f64(),
            ..Heartbeat::default()
        };
        let feeds = self.feeds.iter();
        let checkpoints: Vec<_> = feeds
            .flat_map(|feed| self.advance(feed, &heartbeat))
            .collect();
        let is_current = |saved: &Saved| {
            saved.at.elapsed() < HEARTBEAT
                && saved
                    .checkpoints
                    .iter()
                    .eq(checkpoints.iter().map(|(_, it)| it))
        };
        if !saved.as_ref().is_some_and(is_current) {
            // After a failure, it is not known what the engine holds.
            let before = saved.take();
            let has_only_moved = before.is_some_and(|mut before| {
                before
                    .checkpoints
                    .iter_mut()
                    .for_each(|it| heartbeat.advance(it));
                before
                    .checkpoints
                    .iter()
                    .eq(checkpoints.iter().map(|(_, it)| it))
            });
            heartbeat.saved_at = state::now();
            self.write(&checkpoints, heartbeat, has_only_moved).await?;
            *saved = Some(Saved {
                checkpoints: checkpoints.into_iter().map(|(_, it)| it).collect(),
                at: Instant::now(),
            });
        }
        self.feedback
            .iter()
            .for_each(|feedback| feedback.confirm(mark.done));
        Ok(())
    }

    /// Leaves checkpoints that need no heartbeat, which the next session replaces.
    pub async fn save_last(&self) -> Result<(), Error> {
        self.saved
            .lock()
            .await
            .take_if(|saved| are_bulky(saved.checkpoints.iter()));
        self.save().await
    }

    async fn write(
        &self,
        checkpoints: &[(&str, Checkpoint)],
        heartbeat: Heartbeat,
        has_only_moved: bool,
    ) -> Result<(), SearchError> {
        // A save that we gave up on may still arrive, and must not undo a later one.
        let version = version(heartbeat.position);
        // While the slot stays, the last session's heartbeat may still be needed.
        let beating = Some(self.beating.clone())
            .filter(|_| are_bulky(checkpoints.iter().map(|(_, it)| it)) && self.feedback.is_some());
        if let Some(of) = beating.clone().filter(|_| has_only_moved) {
            let generations = checkpoints
                .iter()
                .map(|(name, _)| name.to_string())
                .collect();
            let heartbeat = Heartbeat {
                of,
                generations,
                ..heartbeat
            };
            return heartbeat.save(&self.cluster, version).await;
        }
        let stamped = checkpoints.iter().map(|(name, checkpoint)| {
            let stamped = Checkpoint {
                saved_at: heartbeat.saved_at,
                beating: beating.clone(),
                ..checkpoint.clone()
            };
            (*name, stamped)
        });
        state::save_checkpoints(&self.cluster, version, &Vec::from_iter(stamped)).await
    }

    /// Moves the feed's checkpoints up to the `heartbeat`, and gives them by generation.
    fn advance<'a>(&self, feed: &'a Feed, heartbeat: &Heartbeat) -> Vec<(&'a str, Checkpoint)> {
        let scans = feed.scans();
        let complaint = self
            .retrier
            .recent_complaint()
            .filter(|_| feed.is_overdue() && heartbeat.lag_seconds > HELD_UP.as_secs_f64());
        let advanced = feed.active().map(|target| {
            let trouble = self.gauges.lock().trouble_of(target.index_name()).cloned();
            let mut checkpoint = target.checkpoint();
            // Only what is stored has a time.
            checkpoint.saved_at = 0.0;
            heartbeat.advance(&mut checkpoint);
            (checkpoint.needs_reconcile, checkpoint.reconcile) =
                (scans.needs_reconcile(), scans.reconcile());
            checkpoint.trouble = trouble.or(complaint.clone());
            checkpoint.tenants = feed.roster().map(Roster::records).unwrap_or_default();
            (target.generation().name.as_str(), checkpoint.clone())
        });
        advanced.collect()
    }
}

/// Whether a heartbeat is cheaper to save than they are.
fn are_bulky<'a>(mut checkpoints: impl ExactSizeIterator<Item = &'a Checkpoint>) -> bool {
    checkpoints.len() > 1 || checkpoints.any(|it| !it.tenants.is_empty())
}
