//! The two operations on a whole index: loading it, and reconciling it with the database.

mod batches;
mod pages;
mod reconcile;
mod rejected;
pub mod strays;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio_postgres::error::SqlState;
use tracing::{debug, info, warn};

use super::Error;
use super::compare::Mode;
use super::feed::Feed;
use super::shared::{Backoff, Shared};
use crate::plan::catalog::Oid;
use crate::postgres;
use crate::postgres::facts::Facts;
use crate::postgres::reader::ReadError;
use crate::postgres::waits::{self, Holders, Wait};
use crate::search::state::Reconcile;
pub(super) use batches::Batches;
pub use pages::Pages;
pub(super) use rejected::{keep_retrying_rejected, retry_rejected};

/// Changes that cannot be traced gather for as long as the last reconcile took, within these bounds.
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(5);

/// A shorter load leaves the engine too little to write out.
const WORTH_EARLY_REFRESH: Duration = Duration::from_millis(500);
const CLOCK_INTERVAL: Duration = Duration::from_secs(60);

/// Loads the feed if it needs that, and from then on reconciles it whenever asked.
pub(super) async fn keep_up(shared: Arc<Shared>, feed: Arc<Feed>) -> Result<(), Error> {
    if feed.load.is_some() || feed.needs_reconcile() {
        let tables: Vec<Oid> = feed
            .plan()
            .watches
            .iter()
            .map(|watch| watch.table)
            .collect();
        waits::outlast_writers(&shared.control, &tables).await?;
    }
    if let Some(load) = &feed.load {
        prepare_scan(&shared, &feed).await?;
        write_roots(&shared, &feed, Mode::Load, load.after.clone()).await?;
        warn_of_null_keys(&shared, &feed).await?;
    }
    let mut is_first = true;
    loop {
        let started = Instant::now();
        feed.upkeep.send_modify(|upkeep| {
            if upkeep.reconcile.is_none() {
                upkeep.answering = upkeep.asked;
                upkeep.reconcile = (upkeep.asked > upkeep.done).then(Reconcile::default);
            }
        });
        if feed.upkeep.borrow().reconcile.is_some() && !feed.is_retired() {
            // A view's index may be reconciled all day long.
            match std::mem::take(&mut is_first) {
                true => info!(index = feed.index_names(), "reconciling with the database"),
                false => debug!(index = feed.index_names(), "reconciling with the database"),
            }
            prepare_scan(&shared, &feed).await?;
            reconcile::run(&shared, &feed).await?;
        }
        feed.upkeep.send_modify(|upkeep| {
            (upkeep.done, upkeep.is_complete, upkeep.reconcile) = (upkeep.answering, true, None)
        });
        let rested = tokio::time::Instant::now() + started.elapsed().min(LONGEST_REST);
        let asked = feed.until(|upkeep| upkeep.asked > upkeep.done);
        if !feed.plan().reads_clock {
            asked.await;
        } else if tokio::time::timeout(CLOCK_INTERVAL, asked).await.is_err() {
            feed.ask_reconcile();
        }
        tokio::time::sleep_until(rested.max(tokio::time::Instant::now() + SHORTEST_REST)).await;
    }
}

/// Writes every root row after a key, reading each page of keys while the one before is written.
async fn write_roots(
    shared: &Arc<Shared>,
    feed: &Arc<Feed>,
    mode: Mode,
    after: Option<String>,
) -> Result<(), Error> {
    let (mut batches, mut pages) = (
        Batches::of_scan(shared, feed, mode),
        Pages::of_roots(feed.plan(), after),
    );
    let (mut keys, started) = (Vec::new(), Instant::now());
    while !feed.is_retired() {
        // Only full batches go, and about one is kept back in case this is the last page.
        let size = feed.builder.batch_size();
        let last_batch = keys.split_off(keys.len().saturating_sub(size / 2) / size * size);
        let ((), page) =
            tokio::try_join!(batches.push(keys), next_roots(shared, feed, &mut pages))?;
        keys = last_batch;
        let Some(page) = page else { break };
        keys.extend(page);
    }
    if mode != Mode::Load || started.elapsed() < WORTH_EARLY_REFRESH {
        batches.push(keys).await?;
        return batches.finish().await;
    }
    // A refresh writes out the engine's buffers on one thread, unless threads that are indexing
    // help. So the last batch is spread over them, and a refresh goes with it.
    let share = keys.len().div_ceil(shared.deployment.settings.concurrency);
    for part in keys.chunks(share.max(1)) {
        batches.push(part.to_vec()).await?;
    }
    let refreshes = feed
        .active()
        .map(|(_, target)| shared.cluster.refresh(&target.generation.index.name));
    // Only speed depends on the refreshes.
    tokio::join!(batches.finish(), join_all(refreshes.collect::<Vec<_>>())).0
}

/// A view can fail on one bad row. That holds up its own index, until the row is corrected.
async fn next_roots(
    shared: &Shared,
    feed: &Feed,
    pages: &mut Pages<'_>,
) -> Result<Option<Vec<String>>, Error> {
    let mut backoff = Backoff::default();
    let mut has_failed = false;
    loop {
        match pages.next(&shared.reader).await {
            Err(ReadError::Data(error)) => {
                let error = error
                    .without_values()
                    .during(format!("listing the rows of {}", feed.index_names()))
                    .or_fix("correct the row, or the view");
                if !shared.is_daemon {
                    return Err(error.into());
                }
                has_failed = true;
                note_trouble(shared, feed, Some(&error));
                backoff.after(error.into(), shared).await?;
            }
            page => {
                if has_failed {
                    note_trouble(shared, feed, None);
                }
                return Ok(page?);
            }
        }
    }
}

fn note_trouble(shared: &Shared, feed: &Feed, error: Option<&postgres::Error>) {
    for (_, target) in feed.active() {
        shared.gauges.lock().index(target.index_name()).trouble =
            error.map(postgres::Error::to_string);
    }
}

/// Makes sure that the reader sees all that the primary does now, materialized views included.
async fn prepare_scan(shared: &Shared, feed: &Feed) -> Result<(), Error> {
    if !feed.plan().materialized.is_empty() {
        refresh_views(shared, feed).await?;
    }
    if shared.deployment.server.has_standby() {
        let now = Facts::load(&shared.control, "").await?.position;
        shared.reader.await_visible(&[], now).await?;
    }
    Ok(())
}

async fn refresh_views(shared: &Shared, feed: &Feed) -> Result<(), Error> {
    let mut backoff = Backoff::default();
    let connection = loop {
        match shared.deployment.server.connect(&shared.database).await {
            Err(error) if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => {
                shared.reader.close_idle();
                backoff.after(error.into(), shared).await?;
            }
            connection => break connection?,
        }
    };
    for view in &feed.plan().materialized {
        let concurrently = if view.concurrently {
            " CONCURRENTLY"
        } else {
            ""
        };
        let sql = format!(
            "SET LOCAL lock_timeout = '200ms'; SET LOCAL synchronous_commit = local; REFRESH MATERIALIZED VIEW{concurrently} {}",
            view.name
        );
        let (mut backoff, mut wait, mut has_failed) = (Backoff::default(), Wait::default(), false);
        while let Err(error) = connection.batch_execute(&sql).await {
            let error = postgres::Error::from(error)
                .without_values()
                .during(format!("refreshing {}", view.name));
            if connection.is_closed() {
                return Err(error.into());
            }
            if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) {
                let why = format!(
                    "to release its lock, so that {} can be refreshed",
                    view.name
                );
                wait.pause(&shared.control, Holders::Using(&[view.oid]), &why)
                    .await?;
                backoff.pause().await;
            } else {
                has_failed = true;
                note_trouble(shared, feed, Some(&error));
                backoff.after(error.into(), shared).await?;
            }
        }
        if has_failed {
            note_trouble(shared, feed, None);
        }
    }
    Ok(())
}

async fn warn_of_null_keys(shared: &Shared, feed: &Feed) -> Result<(), Error> {
    if let Some(sql) = &feed.plan().keyless {
        let count = match shared.reader.count(feed.plan(), sql).await {
            Err(ReadError::Data(_)) => 0,
            count => count?,
        };
        if count > 0 {
            warn!(
                index = feed.index_names(),
                "{count} rows have a null in their primary_key, so they have no _id and are not indexed"
            );
        }
    }
    Ok(())
}
