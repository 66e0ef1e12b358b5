//! Turns a batch of root keys into writes: lock the keys, read, build, compare, write.
//!
//! This is a boundary. Keys go into [`Indexer::index`] and an [`Outcome`] comes out. It knows nothing
//! of the stream, checkpoints or cutovers. Its owner sees only each [`Writer`]'s aliases and count of
//! rejected documents, and may put it in doubt or retire it.
//!
//! Why the last write to an id is always from its last read:
//!
//! 1. Batches that share an id never overlap ([`key_locks`]), so their reads and writes are in order.
//! 2. Nothing is resent from memory after a pause. A retry reads again.
//! 3. A request that we have given up on may still be on its way. It cannot win; see [`fence`].
//! 4. A write is skipped as [`unchanged`] only where no such request may be; see [`doubts`].

pub mod abandoned;
mod builder;
mod building_tenants;
mod bulk_limits;
mod compare;
mod deliver;
mod doubts;
mod dynamic;
mod fence;
mod generation;
mod item_lists;
mod key_locks;
mod keys;
mod odd_values;
mod outage;
mod rejected;
pub mod roster;
pub mod strays;
mod unchanged;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::error::Error;
use super::retry::{Backoff, Retrier};
use crate::plan::Plan;
use crate::postgres::reader::Reader;
use crate::search::bulk::{Failure, Operation};
use crate::search::fetch::Copy;
pub use builder::{Builder, Built, MOST_KEYS, Remaining};
pub use bulk_limits::BulkLimits;
pub use compare::{Mode, Write};
use deliver::Delivery;
pub use deliver::Sent;
pub use doubts::doubt_earlier_writes;
pub use fence::version;
pub use generation::Generation;
use key_locks::KeyLocks;
pub use keys::Keys;
use outage::Suspicion;
pub use writer::Writer;

/// Makes the documents of one plan, and writes them to one generation for each output.
pub struct Indexer {
    builder: Builder,
    /// By output of the plan; another indexer may serve the rest.
    writers: Vec<Option<Arc<Writer>>>,
    locks: KeyLocks,
    reader: Arc<Reader>,
    retrier: Arc<Retrier>,
}

pub struct Outcome {
    /// By output.
    pub sent: Vec<Sent>,
    /// How long the database took.
    pub reading: Duration,
}

impl Indexer {
    pub fn new(
        builder: Builder,
        writers: Vec<Option<Arc<Writer>>>,
        reader: Arc<Reader>,
        retrier: Arc<Retrier>,
    ) -> Indexer {
        Indexer {
            builder,
            writers,
            locks: KeyLocks::default(),
            reader,
            retrier,
        }
    }

    pub fn builder(&self) -> &Builder {
        &self.builder
    }

    pub fn plan(&self) -> &Plan {
        &self.builder.plan
    }

    /// How many keys make a full batch.
    pub fn batch_size(&self) -> usize {
        self.builder.batch_size()
    }

    /// The writers that are not retired, with their outputs' positions.
    fn active(&self) -> Vec<(usize, &Writer)> {
        let all = self.writers.iter().enumerate();
        let given = all.filter_map(|(output, writer)| Some((output, writer.as_deref()?)));
        given.filter(|(_, writer)| !writer.is_retired()).collect()
    }

    fn empty_outcome(&self) -> Outcome {
        Outcome {
            sent: vec![Sent::default(); self.writers.len()],
            reading: Duration::ZERO,
        }
    }

    /// Returns once the engine has durably taken every document, or it is listed as rejected.
    pub async fn index(&self, keys: Vec<String>, mode: Mode) -> Result<Outcome, Error> {
        let ids: Vec<_> = keys.iter().map(|key| self.plan().ids.of(key)).collect();
        let _lock = self.locks.lock(ids.into_iter()).await;
        let (mut remaining, mut outcome) = (Remaining::new(keys), self.empty_outcome());
        let (mut backoff, mut suspicion) = (Backoff::default(), Suspicion::default());
        loop {
            let writers = self.active();
            if writers.is_empty() || remaining.is_empty() {
                return Ok(outcome);
            }
            let is_active = |output| writers.iter().any(|(active, _)| *active == output);
            let wanted: Vec<bool> = (0..self.writers.len()).map(is_active).collect();
            let witnesses = outage::Witnesses {
                builder: &self.builder,
                reader: &self.reader,
                writers: &writers,
                wanted: &wanted,
            };
            let spares = suspicion.is_of_program(&witnesses).await?;
            let built = match self
                .builder
                .next(&self.reader, &mut remaining, &wanted)
                .await
            {
                Ok(Some(built)) => built,
                Ok(None) => return Ok(outcome),
                Err(error) => {
                    self.retrier.pause_after(error, &mut backoff).await?;
                    witnesses.all_fail(&Suspicion::default()).await?;
                    continue;
                }
            };
            outcome.reading += built.reading;
            let deliver =
                |&(output, writer)| Delivery::new(writer, &built, output, mode).run(spares);
            let deliveries = join_all(writers.iter().map(deliver).collect::<Vec<_>>()).await;
            let (mut rows, mut cause) = (BTreeSet::new(), None);
            for ((output, writer), (sent, unfinished)) in writers.iter().zip(deliveries) {
                outcome.sent[*output] += sent;
                if let Some(unfinished) = unfinished.filter(|_| !writer.is_retired()) {
                    if matches!(unfinished.cause, Error::Program(_)) {
                        suspicion.note(unfinished.rows.iter().map(|row| &built.keys[*row]));
                    }
                    rows.extend(unfinished.rows);
                    cause = Some(unfinished.cause);
                }
            }
            if let Some(cause) = cause {
                if rows.len() < built.keys.len() {
                    backoff = Backoff::default();
                }
                remaining.again(
                    rows.into_iter()
                        .map(|row| built.keys[row].clone())
                        .collect(),
                );
                drop(built);
                self.retrier.pause_after(cause, &mut backoff).await?;
            }
        }
    }

    /// Deletes those of an output's listed `copies` that no row accounts for. Without `sweeps_all`,
    /// only documents that we wrote can be among them.
    pub async fn remove_strays(
        &self,
        output: usize,
        copies: &[Copy],
        sweeps_all: bool,
    ) -> Result<Outcome, Error> {
        let mut outcome = self.empty_outcome();
        let attempt = || async {
            let Some(writer) = self.writers[output]
                .as_deref()
                .filter(|writer| !writer.is_retired())
            else {
                return Ok(0);
            };
            let generation = &writer.generation;
            let ids: Vec<String> = copies
                .iter()
                .map(|copy| strays::row_id(generation, &copy.id).to_owned())
                .collect();
            let _lock = self.locks.lock(ids.iter()).await;
            let (strays, position) = strays::among(
                &self.reader,
                &writer.cluster,
                &self.builder,
                generation,
                copies,
                sweeps_all,
            )
            .await?;
            let version = Some(version(position));
            let deletes = strays.iter().map(|copy| Operation {
                id: &copy.id,
                routing: copy.routing.as_deref(),
                version,
                source: None,
            });
            let failure = match writer.send(&deletes.collect::<Vec<_>>()).await {
                Ok(mut failures) => match failures.pop() {
                    Some((_, Failure::Passing(reason))) => writer.incomplete(&reason),
                    _ => return Ok(strays.len() as u64),
                },
                Err(error) => error,
            };
            let rows = strays
                .iter()
                .map(|copy| strays::row_id(generation, &copy.id));
            writer.doubts.add(rows);
            Err(Error::from(failure))
        };
        outcome.sent[output].deleted = self.retrier.persist(attempt).await?;
        Ok(outcome)
    }
}
