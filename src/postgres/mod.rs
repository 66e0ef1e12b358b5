//! PostgreSQL.

mod connect;
mod error;
mod lsn;
pub mod pgoutput;
pub mod replication;

pub use connect::{Connection, Server};
pub use error::Error;
pub use lsn::Lsn;
pub use replication::{Event, Feedback, Replication, Stream};
