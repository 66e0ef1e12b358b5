//! One round of changes: wait until they are visible, walk them up to root keys, write those.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;
use futures_util::{TryStreamExt, stream};

use super::progress::Hold;
use super::routes::{Dirty, Gathered};
use crate::postgres::Lsn;
use crate::postgres::reader::{Page, ReadError};
use crate::sync::compare::Mode;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::{Error, write};

/// A step up the joins that finds more than this is a fan-out, and is paged in the background.
const MOST_FOUND: usize = 4000;
const MOST_BYTES: usize = 1 << 20;
const MOST_TRANSACTIONS: usize = 50_000;
/// Over all feeds.
const MOST_DEFERRED: usize = 100_000;
/// Work that takes this long is held up by its own index, table or program. It goes on, but gives
/// up its place, and its feed's further changes are deferred, so that the other feeds are not.
pub const OVERDUE: Duration = Duration::from_secs(3);

pub struct Round {
    pub gathered: Gathered,
    pub xids: Vec<u32>,
    /// Inside the commit record of its last transaction.
    pub position: Lsn,
    pub committed_at: SystemTime,
    pub hold: Hold,
}

impl Round {
    pub fn is_full(&self) -> bool {
        self.gathered.has_full_batch
            || self.gathered.bytes >= MOST_BYTES
            || self.xids.len() >= MOST_TRANSACTIONS
    }

    pub async fn run(self, shared: Arc<Shared>, feeds: Arc<[Arc<Feed>]>) -> Result<(), Error> {
        shared.note_change();
        shared
            .reader
            .await_visible(&self.xids, self.position)
            .await?;
        let (shared, hold, room) = (&*shared, &self.hold, MOST_DEFERRED / feeds.len().max(1));
        let settle = |(feed, dirty)| settle_or_defer(shared, feed, dirty, hold, room);
        try_join_all(
            feeds
                .iter()
                .map(Arc::as_ref)
                .zip(self.gathered.dirty)
                .map(settle)
                .collect::<Vec<_>>(),
        )
        .await?;
        shared.progress.release(self.hold);
        shared.gauges.lock().observe_latency(
            self.committed_at
                .elapsed()
                .unwrap_or_default()
                .as_secs_f64(),
        );
        Ok(())
    }
}

/// Keeps what `when_overdue` gives until the work ends.
async fn watched<T, G>(work: impl Future<Output = T>, when_overdue: impl FnOnce() -> G) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(result) = tokio::time::timeout(OVERDUE, &mut work).await {
        return result;
    }
    let _kept = when_overdue();
    work.await
}

async fn settle_or_defer(
    shared: &Shared,
    feed: &Feed,
    mut dirty: Dirty,
    hold: &Hold,
    room: usize,
) -> Result<(), Error> {
    dirty.convert(&shared.control, shared.encoding).await?;
    if dirty.needs_reconcile {
        feed.ask_reconcile();
    }
    if dirty.levels.is_empty() {
        return Ok(());
    }
    if Arc::strong_count(&feed.overdue) > 1 {
        feed.deferred
            .add(
                shared,
                dirty.levels.into_iter().enumerate().collect(),
                hold,
                room,
            )
            .await;
        return Ok(());
    }
    watched(settle(shared, feed, dirty, hold, room), || {
        feed.overdue.clone()
    })
    .await
}

async fn settle(
    shared: &Shared,
    feed: &Feed,
    mut dirty: Dirty,
    hold: &Hold,
    room: usize,
) -> Result<(), Error> {
    let plan = feed.plan();
    for level in (1..dirty.levels.len()).rev() {
        let (values, hop) = (
            std::mem::take(&mut dirty.levels[level]),
            &plan.hops[level - 1],
        );
        if values.is_empty() {
            continue;
        }
        match shared
            .reader
            .look_up(plan, &hop.lookup, &values, Page::Any, MOST_FOUND + 1)
            .await
        {
            Ok(found) if found.len() <= MOST_FOUND => dirty.levels[hop.to].extend(found),
            Ok(_) => {
                feed.deferred
                    .add(shared, vec![(level, values)], hold, room)
                    .await
            }
            // As when a value was streamed before its column changed type.
            Err(ReadError::Data(_)) => feed.ask_reconcile(),
            Err(error) => return Err(error.into()),
        }
    }
    let mut keys = std::mem::take(dirty.level(0)).into_iter();
    // Cut as they start, since the first ones of a session show how large the rest may be.
    let batches = std::iter::from_fn(|| {
        let batch: Vec<String> = keys.by_ref().take(feed.builder.batch_size()).collect();
        (!batch.is_empty()).then_some(Ok(batch))
    });
    let write = |batch| async {
        let place = shared.fresh.acquire().await;
        watched(write::batch(shared, feed, batch, Mode::Change), || {
            drop(place)
        })
        .await
    };
    stream::iter(batches)
        .try_for_each_concurrent(shared.deployment.settings.concurrency, write)
        .await
}
