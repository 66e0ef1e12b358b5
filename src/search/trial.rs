//! Asks the engine whether an index would take a document, without writing to that index.

use serde_json::{Map, Value, json};

use super::bulk::{self, Destination, Failure, Operation};
use super::client::Error;
use super::replicas::{Replicas, create_index};
use super::{Cluster, generation, layout, state};
use crate::schema::STATE_INDEX;

/// The settings on which it depends whether a mapping, or a document, is taken.
const COPIED: [&str; 9] = [
    "mapping.",
    "analysis.",
    "similarity.",
    "knn",
    "max_ngram_diff",
    "max_shingle_diff",
    "default_pipeline",
    "final_pipeline",
    "sort.",
];
const BULK_BYTES: usize = 1 << 20;
/// After this many seconds, a trial index was left by a process that was killed.
const ABANDONED: u64 = 24 * 60 * 60;

/// An empty, hidden twin of an index.
pub struct Trial {
    alias: String,
}

impl Trial {
    /// Absent if our role, or the cluster's limits, allow no other index.
    pub async fn open(cluster: &Cluster, index: &str) -> Result<Option<Trial>, Error> {
        let (stem, now) = (format!("{STATE_INDEX}-trial-"), state::now() as u64);
        let alias = format!("{stem}{now}-{:08x}", rand::random::<u32>());
        let mut about = layout::describe(cluster, index).await?;
        let is_copied = |name: &str| {
            COPIED
                .iter()
                .any(|start| name.trim_start_matches("index.").starts_with(start))
        };
        let mut settings: Map<String, Value> =
            about["settings"].as_object().cloned().unwrap_or_default();
        settings.retain(|name, _| is_copied(name));
        let mut body = json!({"settings": settings, "mappings": about["mappings"].take(), "aliases": {&alias: {"is_hidden": true}}});
        body["mappings"]["_meta"] = json!({});
        for (name, value) in [
            ("hidden", "true"),
            ("number_of_shards", "1"),
            ("refresh_interval", "-1"),
        ] {
            body["settings"][format!("index.{name}")] = json!(value);
        }
        let create = async {
            for old in generation::describe(cluster, &format!("{stem}*")).await? {
                let made = old.name[stem.len()..]
                    .split('-')
                    .next()
                    .and_then(|time| time.parse::<u64>().ok());
                if made.is_some_and(|made| now.saturating_sub(made) > ABANDONED) {
                    generation::delete(cluster, &old.name).await?;
                }
            }
            let name = generation::hidden_name(&alias);
            create_index(cluster, &name, &body, Replicas::IfPossible).await
        };
        match create.await {
            Err(error) if matches!(error.status(), Some(400 | 403)) => Ok(None),
            created => created.map(|()| Some(Trial { alias })),
        }
    }

    /// Whether each of the documents is taken.
    pub async fn takes(
        &self,
        cluster: &Cluster,
        to: Destination<'_>,
        documents: &[Operation<'_>],
    ) -> Result<Vec<bool>, Error> {
        let (to, mut taken, mut size) = (
            Destination {
                alias: &self.alias,
                ..to
            },
            Vec::new(),
            0,
        );
        let fit_one_bulk = |last: &Operation, next: &Operation| {
            size += last.size();
            let fits = size + next.size() <= BULK_BYTES;
            size *= usize::from(fits);
            fits
        };
        for some in documents.chunk_by(fit_one_bulk).collect::<Vec<_>>() {
            let start = taken.len();
            let failures = match bulk::send(cluster, to, some).await {
                Err(error) if error.status() == Some(413) => None,
                sent => Some(sent?),
            };
            taken.resize(start + some.len(), failures.is_some());
            for (at, failure) in failures.into_iter().flatten() {
                if let Failure::Passing(reason) = failure {
                    return Err(Error::InDoubt(format!(
                        "rejected documents could not be tried: {reason}"
                    )));
                }
                taken[start + at] = false;
            }
        }
        Ok(taken)
    }

    pub async fn close(&self, cluster: &Cluster) -> Result<(), Error> {
        generation::delete(cluster, &generation::hidden_name(&self.alias)).await
    }
}
