//! Follows the replication stream, which only ever says what is dirty.
//!
//! Changes gather in a round until a place is free for it: a lone change leaves at once, a backlog
//! in full batches. While a full round waits, the stream is not read, which bounds memory whatever
//! the size of a transaction. A position may be confirmed once every round that began before it
//! has finished. With no round, that is any position between transactions, a keepalive's too, so
//! the slot keeps up while our tables are idle.

mod fan_out;
mod progress;
mod round;
mod routes;
mod running;

use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Error;
use super::feed::Feed;
use super::shared::Shared;
use crate::postgres::pgoutput::{self, Message};
use crate::postgres::{self, Event, Lsn, Stream};
pub use fan_out::{Deferred, work_off};
pub use progress::Progress;
use round::Round;
use routes::{Gathered, Routes};
use running::Running;

struct Transaction {
    xid: u32,
    commit: Lsn,
    committed_at: SystemTime,
    has_changed: bool,
}

struct Follower<'a> {
    shared: &'a Shared,
    routes: Routes<'a>,
    transaction: Option<Transaction>,
    round: Option<Round>,
    changes: u64,
}

/// Returns after `stop`, once the changes that it has read are written.
pub async fn follow(
    shared: &Arc<Shared>,
    feeds: &Arc<[Arc<Feed>]>,
    stream: &mut Stream,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let mut follower = Follower {
        shared,
        routes: Routes::new(feeds, shared.encoding),
        transaction: None,
        round: None,
        changes: 0,
    };
    let mut running = Running::new(shared.deployment.settings.concurrency + 1, feeds.len());
    loop {
        let is_stopping = stop.is_cancelled();
        let is_full = follower.round.as_ref().is_some_and(Round::is_full);
        let is_ready =
            follower.round.is_some() && (is_full || is_stopping || follower.transaction.is_none());
        let start_at = is_ready.then(|| running.next_start(is_full)).flatten();
        if let Some(round) = follower
            .round
            .take_if(|_| start_at.is_some_and(|at| at <= Instant::now()))
        {
            running.start(round.run(shared.clone(), feeds.clone()));
            shared.gauges.lock().changes += std::mem::take(&mut follower.changes);
            continue;
        }
        if is_stopping && running.is_empty() {
            return Ok(());
        }
        tokio::select! {
            biased;
            Some(finished) = running.next_finished() => finished?,
            () = stop.cancelled(), if !is_stopping => {}
            event = stream.next(), if !is_full && !is_stopping => {
                follower.take(event?).await?;
                while stream.buffered() && !follower.round.as_ref().is_some_and(Round::is_full) {
                    follower.take(stream.next().await?).await?;
                }
            }
            () = tokio::time::sleep_until(start_at.unwrap_or_else(Instant::now)), if start_at.is_some() => {}
        }
    }
}

impl Follower<'_> {
    async fn take(&mut self, event: Event) -> Result<(), Error> {
        let data = match event {
            Event::Data(data) => data,
            Event::Keepalive(position) => {
                if self.transaction.is_none() {
                    self.shared.progress.read_up_to(position, false);
                }
                return Ok(());
            }
        };
        match pgoutput::parse(&data).map_err(|error| postgres::Error::lasting(error.to_string()))? {
            Message::Begin {
                commit_lsn,
                committed_at,
                xid,
            } => {
                self.transaction = Some(Transaction {
                    xid,
                    commit: commit_lsn,
                    committed_at,
                    has_changed: false,
                });
            }
            Message::Commit { end_lsn } => {
                let has_changed = self
                    .transaction
                    .take()
                    .is_some_and(|transaction| transaction.has_changed);
                self.shared.progress.read_up_to(end_lsn, has_changed);
            }
            Message::Relation { oid, columns } => {
                let encoding = self.shared.encoding;
                let names = columns
                    .iter()
                    .map(|column| encoding.read(&column.name).unwrap_or_default().into_owned());
                let names = encoding
                    .finish(&self.shared.control, names.collect())
                    .await?;
                self.routes.describe(oid, &columns, &names)
            }
            Message::Insert { oid, new } => self.note(|routes, commit, into| {
                routes.change(oid, true, None, Some(&new), commit, into)
            })?,
            Message::Update { oid, old, new } => self.note(|routes, commit, into| {
                routes.change(oid, false, old.as_ref(), Some(&new), commit, into)
            })?,
            Message::Delete { oid, old } => self.note(|routes, commit, into| {
                routes.change(oid, false, Some(&old), None, commit, into)
            })?,
            Message::Truncate { oids } => {
                for oid in oids {
                    self.note(|routes, commit, into| routes.truncate(oid, commit, into))?;
                }
            }
            Message::Other => {}
        }
        Ok(())
    }

    /// Routes one change into the gathering round, which the first change that matters opens.
    fn note(
        &mut self,
        route: impl FnOnce(&mut Routes, Lsn, &mut Gathered) -> bool,
    ) -> Result<(), Error> {
        let transaction = self.transaction.as_mut().ok_or_else(|| {
            postgres::Error::lasting("the stream has a change outside any transaction")
        })?;
        self.changes += 1;
        let mut first = Gathered::default();
        if !route(
            &mut self.routes,
            transaction.commit,
            self.round
                .as_mut()
                .map_or(&mut first, |round| &mut round.gathered),
        ) {
            return Ok(());
        }
        let (committed_at, position) = (transaction.committed_at, Lsn(transaction.commit.0 + 1));
        let round = self.round.get_or_insert_with(|| Round {
            gathered: first,
            xids: Vec::new(),
            position,
            committed_at,
            hold: self.shared.progress.hold(committed_at),
        });
        if round.xids.last() != Some(&transaction.xid) {
            round.xids.push(transaction.xid);
        }
        (round.position, transaction.has_changed) = (position, true);
        Ok(())
    }
}
