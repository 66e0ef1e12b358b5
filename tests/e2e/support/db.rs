//! A blocking PostgreSQL session that gives every value as text.

use std::sync::Mutex;

use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

use super::RUNTIME;
use super::wait::{eventually, patience};

pub type Row = Vec<Option<String>>;

/// One session, in UTC. It connects on first use, and again after the server has closed it.
pub struct Db {
    url: String,
    client: Mutex<Option<Client>>,
}

impl Db {
    /// Tells the tests' sessions from the product's in `pg_stat_activity`.
    pub const APPLICATION: &str = "e2e-harness";

    pub fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            client: Mutex::new(None),
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The rows of all the statements in `sql`, or the server's complaint.
    pub fn try_rows(&self, sql: &str) -> Result<Vec<Row>, String> {
        let mut client = self.client.lock().unwrap_or_else(|held| held.into_inner());
        let query = async {
            if client.as_ref().is_none_or(Client::is_closed) {
                *client = Some(self.connect().await?);
            }
            client.as_ref().unwrap().simple_query(sql).await
        };
        let messages = RUNTIME
            .block_on(async { tokio::time::timeout(patience(), query).await })
            .map_err(|_| "no answer".to_owned())?
            .map_err(|error| match error.as_db_error() {
                Some(error) => format!("{} {error}", error.code().code()),
                None => format!("{error:?}"),
            })?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(
                (0..row.len())
                    .map(|i| row.get(i).map(str::to_owned))
                    .collect(),
            ),
            _ => None,
        });
        Ok(rows.collect())
    }

    async fn connect(&self) -> Result<Client, tokio_postgres::Error> {
        let (client, connection) = self
            .url
            .parse::<Config>()?
            .application_name(Self::APPLICATION)
            .options("-c TimeZone=UTC")
            .connect(NoTls)
            .await?;
        tokio::spawn(connection);
        Ok(client)
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Row> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql}"),
        }
    }

    /// Runs statements that must succeed. Several in one call are one transaction.
    #[track_caller]
    pub fn sql(&self, sql: &str) {
        self.rows(sql);
    }

    /// The first column of each row, without nulls.
    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        let rows = self.rows(sql);
        rows.into_iter()
            .filter_map(|row| row.into_iter().next()?)
            .collect()
    }

    /// The one value that `sql` selects.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let mut values = self.column(sql);
        assert_eq!(values.len(), 1, "expected one value from: {sql}");
        values.remove(0)
    }

    /// Whether an SQL condition is true.
    #[track_caller]
    pub fn holds(&self, condition: &str) -> bool {
        self.value(&format!("SELECT ({condition}) IS TRUE")) == "t"
    }

    /// Waits for an SQL condition to be true, through any errors.
    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        eventually(condition, || {
            let rows = self.try_rows(&format!("SELECT WHERE {condition}"))?;
            rows.first().map(drop).ok_or_else(String::new)
        });
    }

    /// Commits `sql` so that it is streamed but stays invisible, waiting for a synchronous standby.
    /// The server must have [`InvisibleCommit::SETTINGS`].
    #[track_caller]
    pub fn commit_invisibly(&self, sql: &str) -> InvisibleCommit<'_> {
        let writer = Self::new(&self.url);
        let pid = writer.pid();
        let sql = format!("SET synchronous_commit = on; {sql}");
        let thread = std::thread::spawn(move || writer.sql(&sql));
        self.wait_until(&format!(
            "(SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = {pid})"
        ));
        InvisibleCommit {
            db: self,
            pid,
            thread,
        }
    }

    pub fn pid(&self) -> String {
        self.value("SELECT pg_backend_pid()")
    }

    pub fn major_version(&self) -> u32 {
        self.value("SHOW server_version_num")
            .parse::<u32>()
            .unwrap()
            / 10_000
    }
}

pub struct InvisibleCommit<'a> {
    db: &'a Db,
    /// Of the session that commits.
    pub pid: String,
    thread: std::thread::JoinHandle<()>,
}

impl InvisibleCommit<'_> {
    /// A synchronous standby that never comes, and that only those who ask wait for.
    pub const SETTINGS: &'static str =
        "synchronous_standby_names = 'absent'\nsynchronous_commit = local";

    /// Ends the wait, which makes the commit visible.
    pub fn reveal(self) {
        self.db
            .sql(&format!("SELECT pg_cancel_backend({})", self.pid));
        self.thread.join().unwrap();
    }
}
