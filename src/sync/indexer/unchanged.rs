//! Spares the engine the writes that would change nothing.
//!
//! Fetching a document costs about an eighth of writing it. So a sample of each batch is fetched,
//! and the rest only if enough of the sample is unchanged to repay that.

use std::collections::HashMap;

use tracing::debug;

use super::compare::{Write, is_same};
use super::generation::Generation;
use crate::search::Cluster;
use crate::search::client::Error;
use crate::search::fetch::{self, Copy};

const SAMPLE: usize = 32;
/// So many of the sample must be unchanged.
const WORTH_COMPARING: usize = 3;
/// Stored documents may be far larger than those that replace them.
const BYTES_A_REQUEST: usize = 2 << 20;
/// What a fetched document takes besides its source.
const COPY_OVERHEAD: usize = 200;

struct Compared {
    /// Positions among the writes.
    unchanged: Vec<usize>,
    bytes: usize,
}

impl Generation {
    /// Removes the writes of what is stored already, and the deletes of what is not. Gives their number.
    pub(super) async fn drop_unchanged(
        &self,
        cluster: &Cluster,
        writes: &mut Vec<Write<'_>>,
    ) -> u64 {
        // A delete that has `found` its copy is known to be needed.
        let unknown = |at: &usize| writes[*at].source.is_some() || writes[*at].found.is_none();
        let (documents, deletes): (Vec<usize>, Vec<usize>) = (0..writes.len())
            .filter(unknown)
            .partition(|at| writes[*at].source.is_some());
        let found = tokio::try_join!(
            self.unchanged_among(cluster, writes, documents),
            self.unchanged_among(cluster, writes, deletes)
        );
        let (documents, deletes) = found
            // Writing is right in any case, and tells what is wrong with the engine.
            .inspect_err(|error| debug!(index = self.index.name, "cannot compare: {error}"))
            .unwrap_or_default();
        let mut is_needed = vec![true; writes.len()];
        (documents.iter().chain(&deletes)).for_each(|at| is_needed[*at] = false);
        let mut is_needed = is_needed.into_iter();
        writes.retain(|_| is_needed.next() == Some(true));
        (documents.len() + deletes.len()) as u64
    }

    async fn unchanged_among(
        &self,
        cluster: &Cluster,
        writes: &[Write<'_>],
        mut positions: Vec<usize>,
    ) -> Result<Vec<usize>, Error> {
        let size = SAMPLE.min(positions.len());
        // At random, because changes often come in a pattern.
        let (sample, rest) =
            rand::seq::SliceRandom::partial_shuffle(&mut positions[..], &mut rand::rng(), size);
        let Compared {
            mut unchanged,
            bytes,
        } = self.compare_at(cluster, writes, sample).await?;
        if unchanged.len() >= WORTH_COMPARING {
            // The engine reads neighbours from one block.
            rest.sort_unstable();
            for some in rest.chunks((BYTES_A_REQUEST / (bytes / size + COPY_OVERHEAD)).max(1)) {
                unchanged.extend(self.compare_at(cluster, writes, some).await?.unchanged);
            }
        }
        Ok(unchanged)
    }

    /// The `positions` are all of documents, or all of deletes.
    async fn compare_at(
        &self,
        cluster: &Cluster,
        writes: &[Write<'_>],
        positions: &[usize],
    ) -> Result<Compared, Error> {
        let chosen = || positions.iter().map(|at| &writes[*at]);
        let places: Vec<_> = chosen()
            .map(|write| (&*write.id, write.routing.as_deref()))
            .collect();
        let with_source = chosen().any(|write| write.source.is_some());
        let copies = fetch::get(cluster, &self.index.name, &places, with_source).await?;
        let by_id: HashMap<&str, &Copy> = copies.iter().map(|copy| (&*copy.id, copy)).collect();
        let is_unchanged = |at: &usize| holds(by_id.get(&*writes[*at].id).copied(), &writes[*at]);
        let sources = copies.iter().filter_map(|copy| copy.source.as_ref());
        Ok(Compared {
            unchanged: positions.iter().copied().filter(is_unchanged).collect(),
            bytes: sources.map(|source| source.get().len()).sum(),
        })
    }
}

fn holds(copy: Option<&Copy>, write: &Write) -> bool {
    let (Some(copy), Some(wanted)) = (copy, write.source) else {
        return copy.is_none() && write.source.is_none();
    };
    let held = copy.source.as_ref().map_or("", |held| held.get());
    // Another order of fields keeps the length, which spares most changed documents a parse.
    copy.routing.as_deref() == write.routing.as_deref()
        && held.len() == wanted.len()
        && is_same(held, wanted)
}
