//! Calls that a program has answered. If it fails on one of them later, no row is to blame.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::transform::Call;

/// For each of the two maps.
const MOST_BYTES: usize = 2 << 20;
const OVERHEAD: usize = 250;
const MOST_REPLAYED: usize = 16;
/// A call can also go bad for good, as when a service forgets its row.
const LONGEST_TRUSTED: Duration = Duration::from_secs(600);

/// The last good call of each recent document, by index and id.
#[derive(Default)]
pub struct Witnesses {
    newer: HashMap<(String, String), Witness>,
    older: HashMap<(String, String), Witness>,
    bytes: usize,
    latest: Option<(String, String)>,
}

struct Witness {
    document: Vec<u8>,
    failing_since: Option<Instant>,
}

fn name(call: &Call) -> (String, String) {
    (call.index.clone(), call.id.clone())
}

impl Witnesses {
    pub fn extend(&mut self, calls: impl IntoIterator<Item = Call>) {
        let mut calls = calls.into_iter().peekable();
        while let Some(call) = calls.next() {
            if self.bytes > MOST_BYTES {
                (self.older, self.bytes) = (std::mem::take(&mut self.newer), 0);
            }
            if calls.peek().is_none() {
                self.latest = Some(name(&call));
            }
            self.bytes += call.document.capacity() + OVERHEAD;
            let witness = Witness {
                document: call.document,
                failing_since: None,
            };
            if let Some(old) = self.newer.insert((call.index, call.id), witness) {
                self.bytes -= old.document.capacity() + OVERHEAD;
            }
        }
    }

    fn call(&self, name: &(String, String)) -> Option<Call> {
        let witness = self.newer.get(name).or_else(|| self.older.get(name))?;
        let is_trusted = witness
            .failing_since
            .is_none_or(|since| since.elapsed() < LONGEST_TRUSTED);
        is_trusted.then(|| Call {
            index: name.0.clone(),
            id: name.1.clone(),
            document: witness.document.clone(),
        })
    }

    pub fn latest(&self) -> Option<Call> {
        self.call(self.latest.as_ref()?)
    }

    /// What these very documents were before, since others may not need the service that is down.
    pub fn like(&self, failed: &[Call]) -> Vec<Call> {
        let own = failed.iter().filter_map(|call| self.call(&name(call)));
        let own: Vec<Call> = own.take(MOST_REPLAYED).collect();
        if own.is_empty() {
            Vec::from_iter(self.latest())
        } else {
            own
        }
    }

    pub fn note_failure(&mut self, call: &Call) {
        let name = name(call);
        if let Some(witness) = self.newer.get_mut(&name).or(self.older.get_mut(&name)) {
            witness.failing_since.get_or_insert_with(Instant::now);
        }
    }
}
