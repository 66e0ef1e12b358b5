//! Opens connections to PostgreSQL.
//!
//! Queries and replication share every step: socket, TLS, login, session settings and the choice
//! of host. Only then is a connection for queries handed to tokio-postgres.

mod connection;
mod login;
mod passfile;
mod pooler;
mod socket;
mod trust;
pub(super) mod wire;

use std::sync::Arc;

use tokio_postgres::error::SqlState;

pub use connection::Connection;

use super::{Error, Replication};
use crate::problem::Problem;
use crate::settings::{Endpoint, Host, PostgresSettings, Secret, SslMode};
use login::{Backend, Login};
use socket::{Encryption, Peer};
use wire::Wire;

/// Makes text forms the same whatever the defaults of the database or role, and lets no row be
/// hidden silently. Sent as SQL because poolers refuse unknown start-up parameters.
const SESSION: &str = "SET client_encoding = 'UTF8'; SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; \
    SET IntervalStyle = 'postgres'; SET extra_float_digits = 1; SET bytea_output = 'hex'; \
    SET standard_conforming_strings = on; SET row_security = off; SET statement_timeout = 0;";

/// Timeouts to turn off, with the major version that has them.
const NEWER_TIMEOUTS: [(u32, &str); 2] =
    [(14, "idle_session_timeout"), (17, "transaction_timeout")];

/// A PostgreSQL server, and perhaps a standby to read from.
#[derive(Clone)]
pub struct Server {
    primary: Arc<Dialer>,
    standby: Option<Arc<Dialer>>,
    database: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Queries,
    /// Queries that a standby can answer.
    Reading,
    Replication,
}

impl Server {
    /// Reads the certificate files, but does not connect.
    pub fn new(settings: &PostgresSettings) -> Result<Server, Problem> {
        let password = settings.password.as_ref();
        let standby_password = settings.standby_password.as_ref().or(password);
        let standby = settings.standby.as_ref();
        Ok(Server {
            primary: Dialer::new(&settings.primary, password)?,
            standby: standby
                .map(|it| Dialer::new(it, standby_password))
                .transpose()?,
            database: settings.database.clone(),
        })
    }

    pub fn default_database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    pub fn has_standby(&self) -> bool {
        self.standby.is_some()
    }

    /// The hosts and ports, for messages.
    pub fn address(&self) -> String {
        let hosts = self.primary.endpoint.hosts.iter();
        hosts.map(Host::to_string).collect::<Vec<_>>().join(", ")
    }

    /// Connects to the only host, or to the one among several that is the primary.
    pub async fn connect(&self, database: &str) -> Result<Connection, Error> {
        Connection::adopt(self.primary.open(database, Purpose::Queries).await?).await
    }

    /// Connects to the standby if there is one, and otherwise to the primary.
    pub async fn connect_reader(&self, database: &str) -> Result<Connection, Error> {
        match &self.standby {
            Some(standby) => {
                Connection::adopt(standby.open(database, Purpose::Reading).await?).await
            }
            None => self.connect(database).await,
        }
    }

    pub async fn replicate(&self, database: &str) -> Result<Replication, Error> {
        let session = self.primary.open(database, Purpose::Replication).await?;
        Ok(Replication::new(session.wire, session.backend.pid))
    }
}

struct Dialer {
    endpoint: Endpoint,
    password: Option<Secret>,
    /// Absent when no host will be asked for TLS.
    tls: Option<Arc<rustls::ClientConfig>>,
}

/// A connection that is logged in and set up.
struct Established {
    wire: Wire,
    backend: Backend,
    peer: Peer,
}

impl Dialer {
    fn new(endpoint: &Endpoint, password: Option<&Secret>) -> Result<Arc<Dialer>, Problem> {
        let networked = endpoint.hosts.iter().any(|host| host.socket().is_none());
        let encrypts = networked && endpoint.sslmode != SslMode::Disable;
        Ok(Arc::new(Dialer {
            endpoint: endpoint.clone(),
            password: password.cloned(),
            tls: encrypts.then(|| trust::config(endpoint)).transpose()?,
        }))
    }

    async fn open(&self, database: &str, purpose: Purpose) -> Result<Established, Error> {
        let mut failures = Vec::new();
        for host in &self.endpoint.hosts {
            match self.open_host(host, database, purpose).await {
                Ok(session) => return Ok(session),
                Err(error) => failures.push(with_fix(error, purpose).during(format!("at {host}"))),
            }
        }
        let user = &self.endpoint.user;
        let error = failures.into_iter().reduce(Error::and);
        Err(error
            .unwrap_or_else(|| Error::lasting("no host is given"))
            .during(format!(
                "cannot connect to PostgreSQL database {database:?} as {user:?}"
            )))
    }

    /// Tries each address of a host, until one answers.
    async fn open_host(
        &self,
        host: &Host,
        database: &str,
        purpose: Purpose,
    ) -> Result<Established, Error> {
        let patience = self.endpoint.connect_timeout;
        let password = self.password.clone().or_else(|| {
            passfile::lookup(
                self.endpoint.passfile.as_ref()?,
                host,
                database,
                &self.endpoint.user,
            )
        });
        let login = Login {
            endpoint: &self.endpoint,
            password: password.as_ref(),
            database,
            replication: purpose == Purpose::Replication,
        };
        let mut failure = Error::transient("the host name has no address");
        for peer in within(patience, Peer::resolve(host, self.tls.as_ref())).await? {
            match within(patience, self.open_peer(peer, &login, purpose)).await {
                Err(error) if error.is_transient() => {
                    // What a server said tells more than another address's refusal.
                    if failure.code().is_none() {
                        failure = error;
                    }
                }
                outcome => return outcome,
            }
        }
        Err(failure)
    }

    async fn open_peer(
        &self,
        peer: Peer,
        login: &Login<'_>,
        purpose: Purpose,
    ) -> Result<Established, Error> {
        let (mut wire, backend) = log_in(&peer, login).await?;
        if purpose != Purpose::Replication && pooler::is_present(&mut wire, backend.pid).await? {
            let (mut other, _) = log_in(&peer, login).await?;
            pooler::require_sessions([&mut wire, &mut other]).await?;
        }
        let mut setup = SESSION.to_owned();
        for (_, name) in NEWER_TIMEOUTS
            .iter()
            .filter(|(since, _)| backend.version >= *since)
        {
            setup.push_str(&format!("SET {name} = 0;"));
        }
        let rows = wire
            .query(&(setup + "SELECT pg_catalog.pg_is_in_recovery()"))
            .await?;
        let is_standby = rows == [[Some("t".to_owned())]];
        if is_standby && purpose != Purpose::Reading && self.endpoint.hosts.len() > 1 {
            return Err(
                Error::transient("it is a standby").or_fix("list the primary among the hosts")
            );
        }
        let peer = if wire.is_encrypted() {
            peer
        } else {
            peer.without_tls()
        };
        Ok(Established {
            wire,
            backend,
            peer,
        })
    }
}

/// Logs in as `sslmode` says: `allow` and `prefer` try the other way when theirs is turned down.
async fn log_in(peer: &Peer, login: &Login<'_>) -> Result<(Wire, Backend), Error> {
    let (first, second) = match login.endpoint.sslmode {
        _ if !peer.has_tls() => (Encryption::Off, None),
        SslMode::Allow => (Encryption::Off, Some(Encryption::Required)),
        SslMode::Prefer => (Encryption::IfOffered, Some(Encryption::Off)),
        _ => (Encryption::Required, None),
    };
    let (error, other_way_differs) = match peer.open(first).await {
        Ok(mut wire) => match login.perform(&mut wire).await {
            Ok(backend) => return Ok((wire, backend)),
            Err(error) => {
                // Only pg_hba.conf, or TLS itself, can treat the two ways differently.
                let about_access = error
                    .code()
                    .is_none_or(|code| *code == SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
                (
                    error,
                    about_access && (first == Encryption::Off || wire.is_encrypted()),
                )
            }
        },
        Err(error) => (error, true),
    };
    let Some(second) = second.filter(|_| other_way_differs && !error.is_transient()) else {
        return Err(error);
    };
    let again = async {
        let mut wire = peer.open(second).await?;
        login
            .perform(&mut wire)
            .await
            .map(|backend| (wire, backend))
    };
    again.await.map_err(|other| error.and(other))
}

async fn within<T>(
    patience: std::time::Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let outcome = tokio::time::timeout(patience, work).await;
    outcome.unwrap_or_else(|_| Err(Error::silent()))
}

fn with_fix(error: Error, purpose: Purpose) -> Error {
    let suffix = if purpose == Purpose::Reading {
        "_RO"
    } else {
        ""
    };
    let fix = match error.code() {
        None => format!(
            "check that PostgreSQL is running and reachable there, or set PG_URL{suffix} to where it is"
        ),
        Some(&SqlState::INVALID_PASSWORD) => {
            format!("check the user and password in PG_URL{suffix} or PG_PASSWORD{suffix}")
        }
        Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) => {
            "check the user, sslmode and client certificate against the server's pg_hba.conf".into()
        }
        Some(&SqlState::INVALID_CATALOG_NAME) => "check \"database\" in the schema".into(),
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) if purpose == Purpose::Replication => {
            "run ALTER ROLE ... REPLICATION for this user (on Amazon RDS, GRANT rds_replication)"
                .into()
        }
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => "grant the user CONNECT on the database".into(),
        Some(&SqlState::TOO_MANY_CONNECTIONS) if purpose == Purpose::Replication => {
            "raise max_wal_senders".into()
        }
        Some(&SqlState::TOO_MANY_CONNECTIONS) => {
            "lower --concurrency, or raise max_connections".into()
        }
        Some(_) => return error,
    };
    error.or_fix(fix)
}
