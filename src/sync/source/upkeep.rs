//! Loads a feed if it needs that, and from then on reconciles it whenever that is asked for.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{debug, info};

use super::feed::{Feed, Scans};
use super::reconcile;
use super::scan::Scanner;
use crate::sync::error::Error;

/// Changes that cannot be traced gather for as long as the last reconcile took, within these bounds.
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(5);
const CLOCK_INTERVAL: Duration = Duration::from_secs(60);

pub async fn keep_up(scanner: Arc<Scanner>, feed: Arc<Feed>) -> Result<(), Error> {
    if feed.outlasted.get().is_none() {
        scanner.outlast_writers(&feed).await?;
    }
    if let Some(load) = &feed.load {
        let load = scanner.load(&feed, load.after.clone());
        scanner.throttle.in_turn(load).await?;
    }
    let mut is_first = true;
    loop {
        let started = Instant::now();
        if feed.begin_reconcile() && !feed.is_retired() {
            // A view's index may be reconciled all day long.
            match std::mem::take(&mut is_first) {
                true => info!(index = feed.index_names(), "reconciling with the database"),
                false => debug!(index = feed.index_names(), "reconciling with the database"),
            }
            reconcile::run(&scanner, &feed).await?;
        }
        feed.end_reconcile();
        let rested = Instant::now() + started.elapsed().min(LONGEST_REST);
        let asked = feed.until(Scans::needs_reconcile);
        if !feed.plan().reads_clock {
            asked.await;
        } else if tokio::time::timeout(CLOCK_INTERVAL, asked).await.is_err() {
            feed.ask_reconcile();
        }
        tokio::time::sleep_until(rested.max(Instant::now() + SHORTEST_REST)).await;
    }
}
