//! Whether a snapshot sees the transactions that the stream has shown.
//!
//! A commit is streamed once it is flushed, but becomes visible later: a moment later as a rule,
//! and much later while it waits for a synchronous standby. Reading in between would index the old
//! row and never come back to it.

use super::{Error, Lsn};

/// A hot standby's snapshot does not list what it has yet to replay, so there the position decides.
pub const QUERY: &str = "SELECT pg_current_snapshot()::text, CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()::text END";

#[derive(Debug, PartialEq)]
pub enum Seen {
    All,
    Not(Vec<u32>),
    UpTo(Lsn),
}

pub fn check(
    snapshot: &str,
    replayed: Option<&str>,
    xids: &[u32],
    position: Lsn,
) -> Result<Seen, Error> {
    let unreadable = || Error::transient(format!("the snapshot {snapshot:?} cannot be read"));
    if let Some(replayed) = replayed {
        let replayed: Lsn = replayed.parse().map_err(|_| unreadable())?;
        return Ok(if replayed >= position {
            Seen::All
        } else {
            Seen::UpTo(replayed)
        });
    }
    // `xmin:xmax:running,…`, with epochs, which the stream's ids lack: compare them on the circle.
    let numbers = snapshot
        .split([':', ','])
        .filter(|number| !number.is_empty())
        .map(|number| number.parse::<u64>().map(|xid| xid as u32));
    let numbers = numbers
        .collect::<Result<Vec<u32>, _>>()
        .map_err(|_| unreadable())?;
    let [_, next, running @ ..] = &numbers[..] else {
        return Err(unreadable());
    };
    let is_hidden = |xid: &u32| xid.wrapping_sub(*next).cast_signed() >= 0 || running.contains(xid);
    let hidden: Vec<u32> = xids.iter().copied().filter(is_hidden).collect();
    Ok(if hidden.is_empty() {
        Seen::All
    } else {
        Seen::Not(hidden)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_and_later_transactions_are_hidden() {
        assert_eq!(
            check("10:20:10,15", None, &[9, 10, 14, 15, 20], Lsn(0)).unwrap(),
            Seen::Not(vec![10, 15, 20])
        );
        assert_eq!(check("20:20:", None, &[19], Lsn(0)).unwrap(), Seen::All);
    }

    #[test]
    fn ids_are_compared_across_a_wraparound() {
        let next = (3u64 << 32) + 5;
        assert_eq!(
            check(&format!("{next}:{next}:"), None, &[u32::MAX, 4, 5], Lsn(0)).unwrap(),
            Seen::Not(vec![5])
        );
    }

    #[test]
    fn on_a_standby_the_replay_position_decides() {
        assert_eq!(
            check("20:20:", Some("0/10"), &[1], Lsn(0x11)).unwrap(),
            Seen::UpTo(Lsn(0x10))
        );
        assert_eq!(
            check("20:20:", Some("0/11"), &[99], Lsn(0x11)).unwrap(),
            Seen::All
        );
    }
}
