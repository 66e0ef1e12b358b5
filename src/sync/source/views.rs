//! Refreshes the materialized views that a plan reads.

use std::sync::Arc;

use tokio_postgres::error::SqlState;

use super::feed::Feed;
use crate::plan::Materialized;
use crate::postgres::control::Control;
use crate::postgres::reader::Reader;
use crate::postgres::waits::{Holders, Wait};
use crate::postgres::{self, Connection, Server};
use crate::sync::error::Error;
use crate::sync::retry::{Backoff, Retrier};

pub struct Refresher {
    pub server: Server,
    pub control: Arc<Control>,
    pub reader: Arc<Reader>,
    pub retrier: Arc<Retrier>,
}

impl Refresher {
    pub(super) async fn refresh_all(&self, feed: &Feed) -> Result<(), Error> {
        if feed.plan().materialized.is_empty() {
            return Ok(());
        }
        // A refresh is slow and writes, so it has a connection of its own.
        let connect = || async {
            self.server
                .connect(&feed.plan().entry.database)
                .await
                .map_err(|error| {
                    if error.code() != Some(&SqlState::TOO_MANY_CONNECTIONS) {
                        return Error::Postgres(error);
                    }
                    self.reader.close_idle();
                    Error::Unrefreshable(error)
                })
        };
        let connection = self.retrier.persist(connect).await?;
        for view in &feed.plan().materialized {
            self.refresh(&connection, feed, view).await?;
        }
        Ok(())
    }

    async fn refresh(
        &self,
        connection: &Connection,
        feed: &Feed,
        view: &Materialized,
    ) -> Result<(), Error> {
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
                wait.pause(&self.control, Holders::Using(&[view.oid]), &why)
                    .await?;
                backoff.pause().await;
            } else {
                let error = Error::Unrefreshable(error);
                has_failed = true;
                feed.note_trouble(Some(&error));
                self.retrier.pause_after(error, &mut backoff).await?;
            }
        }
        if has_failed {
            feed.note_trouble(None);
        }
        Ok(())
    }
}
