//! Changes that cannot be finished within their round: they reach too many documents, their feed is
//! held up, or each would scan a table. They wait here, coalesced, and are paged through while other
//! changes go on.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::dirty::Dirty;
use crate::document::Values;
use crate::postgres::reader::Reader;
use crate::sync::error::Error;
use crate::sync::indexer::{Keys, MOST_KEYS, Mode};
use crate::sync::source::batches::Batches;
use crate::sync::source::feed::Feed;
use crate::sync::source::progress::{Pin, Progress};
use crate::sync::source::throttle::Throttle;

pub struct FanOut {
    pub feed: Arc<Feed>,
    progress: Arc<Progress>,
    /// Beyond this many waiting values, more have to wait outside, which holds the stream back.
    room: usize,
    waiting: Mutex<Option<(Dirty, Pin)>>,
    added: Notify,
    taken: Notify,
}

impl FanOut {
    pub fn new(feed: &Arc<Feed>, progress: &Arc<Progress>, room: usize) -> FanOut {
        FanOut {
            feed: feed.clone(),
            progress: progress.clone(),
            room,
            waiting: Mutex::default(),
            added: Notify::new(),
            taken: Notify::new(),
        }
    }

    pub async fn add(&self, levels: Vec<(usize, Values)>, pin: &Pin) {
        loop {
            let taken = self.taken.notified();
            if self.waiting_values() <= self.room {
                break;
            }
            taken.await;
        }
        let mut waiting = self.waiting.lock().unwrap();
        let (dirty, earliest) =
            waiting.get_or_insert_with(|| (Dirty::default(), self.progress.extend(pin)));
        if pin < earliest {
            self.progress
                .release(std::mem::replace(earliest, self.progress.extend(pin)));
        }
        levels
            .into_iter()
            .for_each(|(level, values)| dirty.level(level).extend(values));
        self.added.notify_one();
    }

    /// Whether a table scan for these values has to wait for its turn.
    pub fn puts_off_scan(&self, values: &Values) -> bool {
        !values.is_empty()
            && self.feed.is_trickle(values.len())
            && self.feed.table_scans.rests_until().is_some()
    }

    /// Lets a trickle gather until tables may be scanned again.
    async fn gather(&self) {
        while let Some(until) = self.feed.table_scans.rests_until()
            && (1..=self.room).contains(&self.waiting_values())
            && self.feed.is_trickle(self.waiting_values())
        {
            let _ = tokio::time::timeout_at(until, self.added.notified()).await;
        }
    }

    fn waiting_values(&self) -> usize {
        let waiting = self.waiting.lock().unwrap();
        waiting
            .iter()
            .flat_map(|(dirty, _)| &dirty.levels)
            .map(Values::len)
            .sum()
    }

    pub async fn work_off(
        self: Arc<Self>,
        reader: Arc<Reader>,
        throttle: Arc<Throttle>,
    ) -> Result<(), Error> {
        loop {
            self.added.notified().await;
            self.gather().await;
            let Some((dirty, pin)) = self.waiting.lock().unwrap().take() else {
                continue;
            };
            self.taken.notify_waiters();
            let mut batches = Batches::new(&self.feed, &throttle, Mode::Change);
            for (level, values) in dirty.levels.into_iter().enumerate() {
                walk_up(
                    &reader,
                    &self.feed,
                    level,
                    values.into_iter().collect(),
                    &mut batches,
                )
                .await?;
            }
            batches.finish().await?;
            self.progress.release(pin);
        }
    }
}

fn walk_up<'a>(
    reader: &'a Reader,
    feed: &'a Feed,
    level: usize,
    values: Vec<String>,
    batches: &'a mut Batches,
) -> BoxFuture<'a, Result<(), Error>> {
    Box::pin(async move {
        if level == 0 {
            return batches.push(values).await;
        }
        let parts = values
            .chunks(MOST_KEYS)
            .flat_map(|some| feed.by_plan(some.iter().cloned().collect()));
        for (plan, some) in parts {
            let (Some(hop), count) = (plan.hops.get(level - 1), some.len()) else {
                continue;
            };
            let mut keys = Keys::new(reader, &plan, &hop.lookup, some);
            while !feed.is_retired() {
                let size = match hop.to {
                    0 => feed.batch_size(),
                    _ => MOST_KEYS,
                };
                match feed.step_up(reader, hop, count, keys.next(size)).await {
                    Ok(Some(found)) => walk_up(reader, feed, hop.to, found, batches).await?,
                    Ok(None) => break,
                    Err(error) => {
                        feed.make_up_for(&plan, error)?;
                        break;
                    }
                }
            }
        }
        Ok(())
    })
}
