//! Tells the documents that an index lacks with reason from those that are missing.

use std::collections::HashSet;

use super::verifier::Verifier;
use crate::search::bulk::{Destination, Operation};
use crate::search::trial::Trial;
use crate::search::{fetch, mapping, state};
use crate::sync::Error;
use crate::sync::build::Built;
use crate::sync::compare::Step;

fn is_absent(step: &Step) -> bool {
    step.source.is_some() && step.found.is_none()
}

impl Verifier<'_> {
    /// Takes out the steps that would write what a pipeline drops, or the engine still refuses.
    pub(super) async fn excuse_absent(
        &self,
        built: &Built,
        steps: &mut Vec<Step<'_>>,
    ) -> Result<(), Error> {
        let absent = steps.iter().filter(|step| is_absent(step));
        let absent: Vec<&str> = absent.map(|step| built.ids[step.row].as_str()).collect();
        let rejected = state::rejected_among(self.cluster, &self.generation.name, &absent).await?;
        let is_listed = |step: &Step| is_absent(step) && rejected.contains(&built.ids[step.row]);
        let listed: Vec<&Step> = steps.iter().filter(|step| is_listed(step)).collect();
        let taken = self.would_be_taken(&listed).await?;
        steps.retain(|step| !is_listed(step) || taken.contains(&*step.id));

        if let Some(pipeline) = self
            .generation
            .pipeline()
            .filter(|_| steps.iter().any(is_absent))
        {
            let absent = steps.iter().filter(|step| is_absent(step));
            let documents: Vec<_> = absent
                .filter_map(|step| Some((&*step.id, step.source?)))
                .collect();
            let index = &self.generation.index.name;
            let mut survives = fetch::survive(self.cluster, index, pipeline, &documents)
                .await?
                .into_iter();
            steps.retain(|step| !is_absent(step) || survives.next() == Some(true));
        }
        Ok(())
    }

    /// The ids of those documents that the daemon would now get into the index.
    async fn would_be_taken(&self, listed: &[&Step<'_>]) -> Result<HashSet<String>, Error> {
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
        let as_sent = listed.iter().filter_map(|step| {
            let (whole, fitted) = (step.source?, layout.fit(step.source?));
            let is_too_deep = fitted.loss().is_some() && mapping::screen(whole).is_deep;
            let json = if is_lenient {
                fitted.json.into_bytes()
            } else {
                whole.to_vec()
            };
            (is_lenient || !is_too_deep).then_some((step, json))
        });
        let as_sent: Vec<_> = as_sent.collect();
        let documents = as_sent.iter().map(|(step, json)| Operation {
            id: &step.id,
            routing: step.routing.as_deref(),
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
