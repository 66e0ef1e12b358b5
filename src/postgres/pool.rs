//! The connections that documents are read on: opened as needed, and no more than the server gives.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_postgres::error::SqlState;

use super::control::Prepared;
use super::{Error, Server};

/// A generic plan cannot hash its array, and our rows are mostly cached and read by index.
const SESSION: &str = "SET default_transaction_read_only = on; SET plan_cache_mode = force_custom_plan; \
    SET max_parallel_workers_per_gather = 0; SET random_page_cost = 1.1";
/// How long after a refusal we ask for more connections again, or give up on getting any.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(30);
const REFUSAL_PAUSE: Duration = Duration::from_millis(200);

pub struct Pool {
    server: Server,
    database: String,
    size: usize,
    pub time_limit: Option<Duration>,
    idle: Mutex<Vec<Prepared>>,
    places: Semaphore,
    /// How many places the server has refused a connection for, and when it last did.
    refused: Mutex<(usize, Instant)>,
}

impl Pool {
    pub fn new(server: &Server, database: &str, size: usize) -> Pool {
        Pool {
            server: server.clone(),
            database: database.to_owned(),
            size,
            time_limit: None,
            idle: Mutex::default(),
            places: Semaphore::new(size),
            refused: Mutex::new((0, Instant::now())),
        }
    }

    /// Opens connections before they are needed. A read reports what is wrong with connecting.
    pub async fn connect_ahead(&self, connections: usize) {
        let sessions = join_all((0..connections).map(|_| self.session())).await;
        self.idle
            .lock()
            .unwrap()
            .extend(sessions.into_iter().flatten());
    }

    /// The permit is to be kept until the session is put back.
    pub async fn take(&self) -> Result<(Prepared, SemaphorePermit<'_>), Error> {
        let mut without_any_since = None;
        loop {
            self.grow();
            let permit = self.places.acquire().await.expect("it is never closed");
            match self.session().await {
                Err(error) if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => {
                    if self.shrink() {
                        permit.forget();
                    } else if without_any_since.get_or_insert_with(Instant::now).elapsed()
                        < REFUSAL_PATIENCE
                    {
                        tokio::time::sleep(REFUSAL_PAUSE).await;
                    } else {
                        return Err(error);
                    }
                }
                session => return Ok((session?, permit)),
            }
        }
    }

    pub fn put_back(&self, session: Prepared) {
        self.idle.lock().unwrap().push(session);
    }

    pub fn close_idle(&self) {
        self.idle.lock().unwrap().clear();
    }

    /// False if only one place is left.
    fn shrink(&self) -> bool {
        let (places, at) = &mut *self.refused.lock().unwrap();
        let can_shrink = *places + 1 < self.size;
        (*places, *at) = (*places + usize::from(can_shrink), Instant::now());
        can_shrink
    }

    fn grow(&self) {
        let (places, at) = &mut *self.refused.lock().unwrap();
        if *places > 0 && at.elapsed() > REFUSAL_PATIENCE {
            *places -= 1;
            self.places.add_permits(1);
        }
    }

    async fn session(&self) -> Result<Prepared, Error> {
        let idle = self.idle.lock().unwrap().pop();
        match idle {
            Some(session) if !session.connection.is_closed() => Ok(session),
            _ => {
                let limit = self.time_limit.unwrap_or_default().as_millis();
                let connection = self.server.connect_reader(&self.database).await?;
                Prepared::new(
                    connection,
                    &format!("{SESSION}; SET statement_timeout = {limit}"),
                )
                .await
            }
        }
    }
}
