//! Tells the documents that an index lacks with reason from those that are missing.

use std::collections::HashSet;

use super::verifier::Verifier;
use crate::mapping;
use crate::search::bulk::{Destination, Operation};
use crate::search::trial::Trial;
use crate::search::{fetch, state};
use crate::sync::Error;
use crate::sync::indexer::{Built, Write};

fn is_absent(write: &Write) -> bool {
    write.source.is_some() && write.found.is_none()
}

impl Verifier<'_> {
    /// Takes out the writes that would write what a pipeline drops, or the engine still refuses.
    pub(super) async fn excuse_absent(
        &self,
        built: &Built,
        writes: &mut Vec<Write<'_>>,
    ) -> Result<(), Error> {
        let absent = writes.iter().filter(|write| is_absent(write));
        let absent: Vec<&str> = absent.map(|write| built.ids[write.row].as_str()).collect();
        let rejected = state::rejected_among(self.cluster, &self.generation.name, &absent).await?;
        let is_listed =
            |write: &Write| is_absent(write) && rejected.contains(&built.ids[write.row]);
        let listed: Vec<&Write> = writes.iter().filter(|write| is_listed(write)).collect();
        let taken = self.would_be_taken(&listed).await?;
        writes.retain(|write| !is_listed(write) || taken.contains(&*write.id));

        if let Some(pipeline) = self
            .generation
            .pipeline()
            .filter(|_| writes.iter().any(is_absent))
        {
            let absent = writes.iter().filter(|write| is_absent(write));
            let documents: Vec<_> = absent
                .filter_map(|write| Some((&*write.id, write.source?)))
                .collect();
            let index = &self.generation.index.name;
            let mut survives = fetch::survive(self.cluster, index, pipeline, &documents)
                .await?
                .into_iter();
            writes.retain(|write| !is_absent(write) || survives.next() == Some(true));
        }
        Ok(())
    }

    /// The ids of those documents that the daemon would now get into the index.
    async fn would_be_taken(&self, listed: &[&Write<'_>]) -> Result<HashSet<String>, Error> {
        let (cluster, generation) = (self.cluster, &self.generation);
        if listed.is_empty() {
            return Ok(HashSet::new());
        }
        let open = || Trial::open(cluster, &generation.index.name);
        let Some(trial) = self.trial.get_or_try_init(open).await? else {
            return Ok(HashSet::new());
        };
        let mut layout = generation.layout(cluster).await?;
        let is_lenient = generation.may_leave_out_values() && layout.is_lenient();
        let as_sent = listed.iter().filter_map(|write| {
            let (whole, fitted) = (write.source?, layout.fit(write.source?));
            let is_too_deep = fitted.loss().is_some() && mapping::screen(whole).is_deep;
            let json = if is_lenient {
                fitted.json.into_bytes()
            } else {
                whole.to_vec()
            };
            (is_lenient || !is_too_deep).then_some((write, json))
        });
        let as_sent: Vec<_> = as_sent.collect();
        let documents = as_sent.iter().map(|(write, json)| Operation {
            id: &write.id,
            routing: write.routing.as_deref(),
            version: None,
            source: Some(json),
        });
        let documents: Vec<Operation> = documents.collect();
        let to = Destination {
            alias: "",
            pipeline: generation.output.output.pipeline.as_deref(),
            is_piped: generation.pipeline().is_some(),
        };
        let taken = trial.takes(cluster, to, &documents).await?;
        let taken = documents
            .iter()
            .zip(taken)
            .filter(|(_, is_taken)| *is_taken);
        Ok(taken.map(|(document, _)| document.id.to_owned()).collect())
    }
}
