//! Tells a pooler that lends out server connections by the transaction.
//!
//! Our session settings would stay on those connections, and make its other clients read-only.

use super::wire::Wire;
use crate::postgres::Error;

const PROCESS: &str = "SELECT pg_catalog.pg_backend_pid()";
/// Which connection asks next. A pool that lends out its last used process first fails where they
/// take turns, and one that goes round fails where one asks twice.
const TURNS: [usize; 6] = [0, 1, 1, 0, 0, 1];
/// Other clients' traffic can shuffle the pool in our favour now and then, but not every time.
const ROUNDS: usize = 5;

/// Whether something between us and the server has made up the process id of the login.
pub async fn is_present(wire: &mut Wire, announced_pid: i32) -> Result<bool, Error> {
    Ok(wire.query(PROCESS).await? != [[Some(announced_pid.to_string())]])
}

/// Fails unless each of two connections keeps a server process to itself.
pub async fn require_sessions(mut wires: [&mut Wire; 2]) -> Result<(), Error> {
    let mut own = Vec::new();
    for wire in &mut wires {
        // Some poolers, such as RDS Proxy, hold on to a connection once it has a setting.
        wire.query("SET pg2search.session = on").await?;
        own.push(wire.query(PROCESS).await?);
    }
    let mut is_kept = own[0] != own[1];
    for turn in TURNS.into_iter().cycle().take(ROUNDS * TURNS.len()) {
        is_kept = is_kept && wires[turn].query(PROCESS).await? == own[turn];
    }
    if is_kept {
        return Ok(());
    }
    let error = Error::lasting("it is a pooler that shares connections between clients");
    Err(error.or_fix("connect to the server itself, or to a pool with pool_mode = session"))
}
