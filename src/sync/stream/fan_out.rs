//! Changes that reach too many documents to finish within their round.
//!
//! They wait here, coalesced, and are paged through in the background while fresh changes go on.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::progress::Hold;
use super::routes::Dirty;
use crate::document::Values;
use crate::postgres::reader::ReadError;
use crate::sync::Error;
use crate::sync::build::MOST_KEYS;
use crate::sync::compare::Mode;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::whole::{Batches, Pages};

/// With more values waiting than this, comparing the whole index is less work.
const MOST_WAITING: usize = 100_000;

#[derive(Default)]
pub struct Deferred {
    waiting: Mutex<Option<(Dirty, Hold)>>,
    wake: Notify,
}

impl Deferred {
    pub fn add(&self, shared: &Shared, feed: &Feed, level: usize, values: Values, hold: &Hold) {
        let mut waiting = self.waiting.lock().unwrap();
        let (dirty, earliest) =
            waiting.get_or_insert_with(|| (Dirty::default(), shared.progress.extend(hold)));
        if hold < earliest {
            shared
                .progress
                .release(std::mem::replace(earliest, shared.progress.extend(hold)));
        }
        dirty.level(level).extend(values);
        if dirty.level(level).len() > MOST_WAITING {
            dirty.levels.clear();
            feed.ask_reconcile();
        }
        self.wake.notify_one();
    }
}

pub async fn work_off(shared: Arc<Shared>, feed: Arc<Feed>) -> Result<(), Error> {
    loop {
        feed.deferred.wake.notified().await;
        let Some((dirty, hold)) = feed.deferred.waiting.lock().unwrap().take() else {
            continue;
        };
        let mut batches = Batches::new(&shared, &feed, Mode::Change);
        for (level, values) in dirty.levels.into_iter().enumerate() {
            walk_up(
                &shared,
                &feed,
                level,
                values.into_iter().collect(),
                &mut batches,
            )
            .await?;
        }
        batches.finish().await?;
        shared.progress.release(hold);
    }
}

fn walk_up<'a>(
    shared: &'a Shared,
    feed: &'a Feed,
    level: usize,
    values: Vec<String>,
    batches: &'a mut Batches,
) -> BoxFuture<'a, Result<(), Error>> {
    Box::pin(async move {
        let Some(hop) = level.checked_sub(1).map(|hop| &feed.plan().hops[hop]) else {
            return batches.push(values).await;
        };
        for some in values.chunks(MOST_KEYS) {
            let mut pages = Pages::new(
                feed.plan(),
                &hop.lookup,
                some.iter().cloned().collect(),
                None,
            );
            while !feed.is_retired() {
                match pages.next(&shared.reader).await {
                    Ok(Some(found)) => walk_up(shared, feed, hop.to, found, batches).await?,
                    Ok(None) => break,
                    Err(ReadError::Data(_)) => {
                        feed.ask_reconcile();
                        break;
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    })
}
