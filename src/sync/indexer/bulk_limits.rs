//! How much goes into one bulk request, which shrinks when the engine pushes back.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::search::bulk::Operation;

const SMALLEST: usize = 16 << 10;
const LARGEST: usize = 8 << 20;

pub struct BulkLimits {
    bytes: AtomicUsize,
    operations: usize,
}

impl BulkLimits {
    pub fn new(most_operations: Option<usize>) -> BulkLimits {
        BulkLimits {
            bytes: AtomicUsize::new(LARGEST),
            operations: most_operations.unwrap_or(usize::MAX),
        }
    }

    /// How many of the operations go into the next request, which is at least one, and their size.
    pub(super) fn fit(&self, operations: &[Operation]) -> (usize, usize) {
        let (limit, mut count, mut size) = (self.bytes.load(Ordering::Relaxed), 0, 0);
        for operation in operations.iter().take(self.operations) {
            if count > 0 && size + operation.size() > limit {
                break;
            }
            (count, size) = (count + 1, size + operation.size());
        }
        (count, size)
    }

    pub(super) fn grow(&self) {
        let limit = self.bytes.load(Ordering::Relaxed);
        self.resize(limit + limit / 16);
    }

    /// After a request of this size was too much.
    pub(super) fn halve(&self, size: usize) {
        self.resize(size / 2);
    }

    /// After a request of this size failed in a way that its size may have caused.
    pub(super) fn ease(&self, size: usize) {
        if size > SMALLEST {
            self.halve(size);
        }
    }

    fn resize(&self, bytes: usize) {
        self.bytes
            .store(bytes.clamp(SMALLEST, LARGEST), Ordering::Relaxed);
    }
}
