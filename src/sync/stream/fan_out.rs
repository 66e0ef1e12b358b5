//! Changes that cannot be finished within their round: they reach too many documents, or their feed
//! is held up. They wait here, coalesced, and are paged through while other changes go on.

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

#[derive(Default)]
pub struct Deferred {
    waiting: Mutex<Option<(Dirty, Hold)>>,
    added: Notify,
    taken: Notify,
}

impl Deferred {
    /// Waits while more than `room` values are waiting already, which holds the stream back.
    pub async fn add(
        &self,
        shared: &Shared,
        levels: Vec<(usize, Values)>,
        hold: &Hold,
        room: usize,
    ) {
        loop {
            let taken = self.taken.notified();
            if self
                .waiting
                .lock()
                .unwrap()
                .as_ref()
                .is_none_or(|(dirty, _)| {
                    dirty.levels.iter().map(Values::len).sum::<usize>() <= room
                })
            {
                break;
            }
            taken.await;
        }
        let mut waiting = self.waiting.lock().unwrap();
        let (dirty, earliest) =
            waiting.get_or_insert_with(|| (Dirty::default(), shared.progress.extend(hold)));
        if hold < earliest {
            shared
                .progress
                .release(std::mem::replace(earliest, shared.progress.extend(hold)));
        }
        levels
            .into_iter()
            .for_each(|(level, values)| dirty.level(level).extend(values));
        self.added.notify_one();
    }
}

pub async fn work_off(shared: Arc<Shared>, feed: Arc<Feed>) -> Result<(), Error> {
    loop {
        feed.deferred.added.notified().await;
        let Some((dirty, hold)) = feed.deferred.waiting.lock().unwrap().take() else {
            continue;
        };
        feed.deferred.taken.notify_waiters();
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
