//! Tells a pooler that lends out server connections by the transaction.
//!
//! Our session settings would stay on those connections, and make its other clients read-only.

use super::wire::Wire;
use crate::postgres::Error;

const PROCESS: &str = "SELECT pg_catalog.pg_backend_pid()";

/// Whether something between us and the server has made up the process id of the login.
pub async fn is_present(wire: &mut Wire, announced_pid: i32) -> Result<bool, Error> {
    Ok(wire.query(PROCESS).await? != [[Some(announced_pid.to_string())]])
}

/// Fails unless each of two connections keeps a server process to itself.
pub async fn require_sessions(wires: [&mut Wire; 2]) -> Result<(), Error> {
    let mut seen = Vec::new();
    for wire in wires {
        // Some poolers, such as RDS Proxy, hold on to a connection once it has a setting.
        wire.query("SET pg2search.session = on").await?;
        for _ in 0..3 {
            seen.push(wire.query(PROCESS).await?);
        }
    }
    let (first, second) = seen.split_at(seen.len() / 2);
    let is_steady = |seen: &[_]| seen.iter().all(|process| *process == seen[0]);
    if is_steady(first) && is_steady(second) && first != second {
        return Ok(());
    }
    let error = Error::lasting("it is a pooler that shares connections between clients");
    Err(error.or_fix("connect to the server itself, or to a pool with pool_mode = session"))
}
