//! How far the slot may be confirmed.
//!
//! Work that came from the stream holds the position at which the stream stood before it. A hold
//! is released by hand and never by dropping, so failed or cancelled work keeps the slot back.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use crate::postgres::Lsn;

pub struct Progress(Mutex<State>);

struct State {
    /// Every commit up to here has been read.
    read: Lsn,
    last_change: Lsn,
    holds: BTreeMap<Hold, SystemTime>,
    next_hold: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub struct Hold(Lsn, u64);

#[derive(Clone, Copy)]
pub struct Mark {
    /// Everything up to here is in the engine.
    pub done: Lsn,
    pub last_change: Lsn,
    /// When the oldest unfinished change was committed.
    oldest: Option<SystemTime>,
}

impl Mark {
    pub fn lag(&self) -> Duration {
        self.oldest
            .and_then(|oldest| oldest.elapsed().ok())
            .unwrap_or_default()
    }
}

impl State {
    fn hold(&mut self, position: Lsn, committed_at: SystemTime) -> Hold {
        self.next_hold += 1;
        self.holds
            .insert(Hold(position, self.next_hold), committed_at);
        Hold(position, self.next_hold)
    }
}

impl Progress {
    pub fn new(start: Lsn) -> Progress {
        Progress(Mutex::new(State {
            read: start,
            last_change: Lsn::default(),
            holds: BTreeMap::new(),
            next_hold: 0,
        }))
    }

    /// To be called between transactions only.
    pub fn read_up_to(&self, position: Lsn, has_changed: bool) {
        let mut state = self.0.lock().unwrap();
        state.read = state.read.max(position);
        if has_changed {
            state.last_change = position;
        }
    }

    pub fn hold(&self, committed_at: SystemTime) -> Hold {
        let mut state = self.0.lock().unwrap();
        let position = state.read;
        state.hold(position, committed_at)
    }

    /// Another hold on the same position, for work that outlasts the first.
    pub fn extend(&self, hold: &Hold) -> Hold {
        let mut state = self.0.lock().unwrap();
        let committed_at = state.holds[hold];
        state.hold(hold.0, committed_at)
    }

    pub fn release(&self, hold: Hold) {
        self.0.lock().unwrap().holds.remove(&hold);
    }

    pub fn mark(&self) -> Mark {
        let state = self.0.lock().unwrap();
        let first = state.holds.first_key_value();
        Mark {
            done: first.map_or(state.read, |(hold, _)| hold.0),
            last_change: state.last_change,
            oldest: first.map(|(_, time)| *time),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_released_work_lets_the_position_pass() {
        let progress = Progress::new(Lsn(10));
        let first = progress.hold(SystemTime::now());
        progress.read_up_to(Lsn(20), true);
        let second = progress.hold(SystemTime::now());
        progress.read_up_to(Lsn(30), true);
        let outlasting = progress.extend(&second);
        progress.release(second);
        assert_eq!(progress.mark().done, Lsn(10));
        progress.release(first);
        assert_eq!(progress.mark().done, Lsn(20));
        progress.release(outlasting);
        assert_eq!(progress.mark().done, Lsn(30));
    }
}
