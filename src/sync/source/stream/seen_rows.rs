//! Remembers what the stream last showed of each row, so that an update which leaves the used
//! columns as they were costs not even a read.
//!
//! Why that update may be skipped: rows are remembered only once the stream shows every commit, and
//! each change to a row replaces the memory of it. What changes rows without showing in the stream
//! ends the session, and the next one reconciles.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

/// Each fills a hash table to the brim. Up to twice as many rows are remembered, in 5.5 MB together.
const MOST_OWNED: usize = 114_688;
const MOST_SHARED: usize = 28_672;

pub struct SeenRows {
    /// Keyed, so that no value can be made to pass for another.
    hasher: RandomState,
    owned: Recent,
    /// Rows that many documents may embed. They save the most, so the others do not push them out.
    shared: Recent,
}

/// From the hash of a row's key to that of its values. It forgets half at a time.
struct Recent {
    newer: HashMap<u64, u64, foldhash::fast::RandomState>,
    older: HashMap<u64, u64, foldhash::fast::RandomState>,
    most: usize,
}

impl Recent {
    fn new(most: usize) -> Recent {
        Recent {
            newer: HashMap::default(),
            older: HashMap::default(),
            most,
        }
    }

    fn replace(&mut self, key: u64, values: u64) -> Option<u64> {
        if self.newer.len() >= self.most {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        (self.newer.insert(key, values)).or_else(|| self.older.get(&key).copied())
    }
}

impl SeenRows {
    pub fn new() -> SeenRows {
        SeenRows {
            hasher: RandomState::new(),
            owned: Recent::new(MOST_OWNED),
            shared: Recent::new(MOST_SHARED),
        }
    }

    /// Notes a row's values, and tells whether they were the last to be noted of it.
    pub fn repeats(&mut self, is_shared: bool, key: impl Hash, values: impl Hash) -> bool {
        let (key, values) = (self.hasher.hash_one(key), self.hasher.hash_one(values));
        let recent = match is_shared {
            true => &mut self.shared,
            false => &mut self.owned,
        };
        recent.replace(key, values) == Some(values)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_the_last_values_are_remembered_and_recent_ones_always(
            changes in prop::collection::vec((0..12u64, 0..3u64), 0..200),
        ) {
            let mut recent = Recent::new(4);
            for (at, (key, values)) in changes.iter().enumerate() {
                let last = changes[..at].iter().rposition(|(earlier, _)| earlier == key);
                let remembered = recent.replace(*key, *values);
                if remembered.is_some() || last.is_some_and(|last| at - last < 4) {
                    prop_assert_eq!(remembered, last.map(|last| changes[last].1));
                }
                prop_assert!(recent.newer.len() <= 4);
            }
        }
    }
}
