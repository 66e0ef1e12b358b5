//! Keeps batches that share an id from overlapping, so a later read is always the later write.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, Mutex};

use foldhash::fast::RandomState;
use tokio::sync::Semaphore;

use crate::plan::key::SEPARATOR;

/// For each id's hash, the last batch in line for it. A batch closes its semaphore when it ends.
#[derive(Default)]
pub struct Claims {
    last: Mutex<HashMap<u64, Arc<Semaphore>, RandomState>>,
    hasher: RandomState,
}

pub struct Claim<'a> {
    claims: &'a Claims,
    hashes: Vec<u64>,
    own: Arc<Semaphore>,
}

impl Claims {
    /// Waits for the earlier batches that have any of these keys or ids. Batches go in the order in
    /// which they ask, so none starves and none deadlocks.
    pub async fn claim<'a>(&self, keys: impl Iterator<Item = &'a String>) -> Claim<'_> {
        let claim = Claim {
            claims: self,
            hashes: keys.map(|key| self.hash(key)).collect(),
            own: Arc::new(Semaphore::new(0)),
        };
        let mut earlier: Vec<Arc<Semaphore>> = Vec::new();
        {
            let mut last = self.last.lock().unwrap();
            for before in claim
                .hashes
                .iter()
                .filter_map(|hash| last.insert(*hash, claim.own.clone()))
            {
                if !earlier
                    .iter()
                    .chain([&claim.own])
                    .any(|known| Arc::ptr_eq(known, &before))
                {
                    earlier.push(before);
                }
            }
        }
        for batch in earlier {
            let _closed = batch.acquire().await;
        }
        claim
    }

    /// The same for a key and its id.
    fn hash(&self, key: &str) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        key.split([SEPARATOR, '|'])
            .for_each(|part| hasher.write(part.as_bytes()));
        hasher.finish()
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut last = self.claims.last.lock().unwrap();
        for hash in &self.hashes {
            if last
                .get(hash)
                .is_some_and(|batch| Arc::ptr_eq(batch, &self.own))
            {
                last.remove(hash);
            }
        }
        self.own.close();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_batch_waits_only_for_earlier_batches_with_the_same_id() {
        let claims = Claims::default();
        let [key, id, other] = ["a\0b", "a|b", "c"].map(|key| [key.to_owned()]);
        let first = claims.claim(key.iter()).now_or_never().unwrap();
        assert!(claims.claim(other.iter()).now_or_never().is_some());
        let mut second = Box::pin(claims.claim(id.iter()));
        assert!(second.as_mut().now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
        assert!(claims.last.lock().unwrap().is_empty());
    }
}
