//! A generation that this session writes to.
//!
//! Writes go through an alias that only this session knows. It is replaced whenever a request's
//! fate is unknown, so neither that request nor a process that has lost the slot can land later.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::LARGEST_BULK;
use super::listed::Listed;
use crate::search::Cluster;
use crate::search::bulk::{self, Destination, Failure, Operation};
use crate::search::client::Error;
use crate::search::generation;
use crate::search::state::{Record, RejectedPages};
use crate::sync::compare::Generation;
use crate::sync::shared::Shared;
use crate::transform::Rejection;

const SMALLEST_BULK: usize = 16 << 10;
/// No engine's limit is this low, so a 413 for a smaller document is not about the document.
const SMALLEST_OVERSIZED: usize = 1 << 10;

pub struct Target {
    pub generation: Generation,
    /// Whether a reconcile may delete even documents that we did not write.
    pub sweeps_all: AtomicBool,
    pub listed: Listed,
    pub is_searched: AtomicBool,
    is_retired: AtomicBool,
    record: Mutex<Record>,
    aliases: Mutex<WriteAliases>,
}

#[derive(Clone)]
struct WriteAliases {
    current: String,
    /// What `current` has to be replaced by before anything more is written.
    next: Option<String>,
}

impl Target {
    pub fn new(generation: Generation, record: Record, write_alias: String) -> Target {
        Target {
            is_searched: AtomicBool::new(
                generation
                    .index
                    .is_searched_as(&generation.output.output.index),
            ),
            sweeps_all: AtomicBool::new(generation.is_ours()),
            listed: Listed::default(),
            generation,
            is_retired: AtomicBool::new(false),
            record: Mutex::new(record),
            aliases: Mutex::new(WriteAliases {
                current: write_alias,
                next: None,
            }),
        }
    }

    pub fn index_name(&self) -> &str {
        &self.generation.output.output.index
    }

    pub fn record(&self) -> Record {
        self.edit_record().clone()
    }

    pub fn edit_record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }

    pub fn has_write_alias_among(&self, aliases: &[String]) -> bool {
        let own = self.aliases.lock().unwrap();
        aliases
            .iter()
            .any(|alias| *alias == own.current || Some(alias) == own.next.as_ref())
    }

    pub async fn recall_rejected(&self, cluster: &Cluster) -> Result<(), Error> {
        let mut pages = RejectedPages::open(cluster, &self.generation.name).await?;
        while let Some(page) = pages.next().await? {
            self.listed.remember(&page, true);
        }
        Ok(())
    }

    pub fn rejected_count(&self) -> usize {
        self.listed.rejected_count()
    }

    /// Applies the operations in order, in as many requests as the engine needs.
    pub async fn send(
        &self,
        shared: &Shared,
        operations: &[Operation<'_>],
    ) -> Result<Vec<(usize, Failure)>, Error> {
        let (mut failures, mut sent) = (Vec::new(), 0);
        let mut most = shared.deployment.settings.bulk_size.unwrap_or(usize::MAX);
        while sent < operations.len() {
            let limit = shared.bulk_bytes.load(Ordering::Relaxed);
            let sizes = operations[sent..]
                .iter()
                .take(most)
                .scan(0, |size, operation| {
                    *size += operation.size();
                    Some(*size)
                });
            let (last, size) = sizes
                .enumerate()
                .take_while(|(at, size)| *at == 0 || *size <= limit)
                .last()
                .unwrap_or_default();
            let some = &operations[sent..=sent + last];
            let resize = |bytes: usize| {
                shared
                    .bulk_bytes
                    .store(bytes.clamp(SMALLEST_BULK, LARGEST_BULK), Ordering::Relaxed)
            };
            match self.send_bulk(shared, some).await {
                Ok(failed) => {
                    resize(limit + limit / 16);
                    failures.extend(failed.into_iter().map(|(at, failure)| (sent + at, failure)));
                }
                Err(error) if error.status() == Some(413) && some.len() > 1 => {
                    resize(size / 2);
                    most = some.len() / 2;
                    continue;
                }
                Err(error) if error.status() == Some(413) && size >= SMALLEST_OVERSIZED => {
                    failures.extend(
                        self.send_oversized(shared, some)
                            .await?
                            .map(|failure| (sent, failure)),
                    );
                }
                Err(error) => {
                    if size > SMALLEST_BULK
                        && (error.status() == Some(429) || matches!(error, Error::InDoubt(_)))
                    {
                        resize(size / 2);
                    }
                    return Err(error);
                }
            }
            sent += some.len();
        }
        Ok(failures)
    }

    /// A document is too large only if it is refused again while an empty request is not.
    async fn send_oversized(
        &self,
        shared: &Shared,
        one: &[Operation<'_>],
    ) -> Result<Option<Failure>, Error> {
        self.send_bulk(shared, &[]).await?;
        match self.send_bulk(shared, one).await {
            Err(error) if error.status() == Some(413) => {
                let summary = format!(
                    "at {} bytes it is over the engine's limit for a request (413, http.max_content_length)",
                    one[0].size()
                );
                Ok(Some(Failure::Rejected(Rejection {
                    detail: summary.clone(),
                    summary,
                })))
            }
            sent => Ok(sent?.pop().map(|(_, failure)| failure)),
        }
    }

    async fn send_bulk(
        &self,
        shared: &Shared,
        operations: &[Operation<'_>],
    ) -> Result<Vec<(usize, Failure)>, Error> {
        let alias = self.write_alias(shared).await?;
        let to = Destination {
            alias: &alias,
            pipeline: self.generation.output.output.pipeline.as_deref(),
            is_piped: self.generation.pipeline().is_some(),
        };
        let sent = bulk::send(&shared.cluster, to, operations).await;
        // A proxy's 5xx may mean that it stopped waiting for a request that it had passed on.
        if let Err(
            Error::InDoubt(_)
            | Error::Refused {
                status: 408 | 500..,
                ..
            },
        ) = sent
        {
            let mut own = self.aliases.lock().unwrap();
            if own.current == alias {
                own.next
                    .get_or_insert_with(|| generation::new_write_alias(&self.generation.name));
            }
        }
        sent
    }

    async fn write_alias(&self, shared: &Shared) -> Result<String, Error> {
        let own = || self.aliases.lock().unwrap().clone();
        if let WriteAliases {
            current,
            next: None,
        } = own()
        {
            return Ok(current);
        }
        let _changing = shared.aliases.lock().await;
        let WriteAliases { current, next } = own();
        let Some(next) = next else { return Ok(current) };
        let index = self.generation.index.name.as_str();
        if let Err(error) = generation::change_aliases(
            &shared.cluster,
            &[
                generation::remove(index, &current),
                generation::add_hidden(index, &next),
            ],
        )
        .await
        {
            // An earlier try may have been applied after all.
            if !generation::aliases(&shared.cluster, &[index])
                .await?
                .values()
                .any(|aliases| aliases.contains(&next))
            {
                return Err(error);
            }
        }
        *self.aliases.lock().unwrap() = WriteAliases {
            current: next.clone(),
            next: None,
        };
        Ok(next)
    }
}
