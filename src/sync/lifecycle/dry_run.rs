//! An index that we did not make has no second generation to hold an edit in. So an edit that would
//! empty it is found by a dry run, and refused until `promote`.

use std::sync::Arc;

use futures_util::TryStreamExt;

use super::decision::{Action, Decision, Placement, Reason};
use super::hold;
use super::survey::Survey;
use crate::plan::Plan;
use crate::postgres::control::Control;
use crate::postgres::reader::Reader;
use crate::problem::Problem;
use crate::search::state::{Job, Work};
use crate::search::{Cluster, generation};
use crate::sync::assignment::Assignment;
use crate::sync::deployment::Deployment;
use crate::sync::error::Error;
use crate::sync::indexer::{Builder, Keys, Remaining};

pub struct DryRun<'a> {
    pub deployment: &'a Deployment,
    pub assignment: &'a Assignment,
    pub survey: &'a Survey,
    pub control: &'a Arc<Control>,
    pub cluster: &'a Cluster,
    pub holds_every_rebuild: bool,
}

impl DryRun<'_> {
    /// Why the decision must wait for `promote`, if it must and none of the `jobs` is that.
    pub async fn objection(
        &self,
        decision: &Decision,
        jobs: &[Job],
    ) -> Result<Option<Problem>, Error> {
        let definitions = self.assignment.definitions_of(&decision.index);
        if jobs.iter().any(|job| {
            job.work == Work::Promote && job.outcome.is_none() && job.definitions == definitions
        }) {
            return Ok(None);
        }
        for placement in &decision.placements {
            if placement.action == Action::Load(Reason::ChangedInPlace)
                && let Some(output) =
                    self.survey
                        .plan_for(self.assignment, &decision.index, placement)
                && let Some(objection) = self.of_edit(placement, output).await?
            {
                return Ok(Some(objection));
            }
        }
        Ok(None)
    }

    async fn of_edit(
        &self,
        placement: &Placement,
        (plan, at): (&Arc<Plan>, usize),
    ) -> Result<Option<Problem>, Error> {
        let DryRun {
            deployment,
            control,
            cluster,
            ..
        } = self;
        let output = &plan.outputs()[at].output;
        let consequence = if self.holds_every_rebuild {
            "cannot be held beside it".to_owned()
        } else {
            let items = generation::items_index(&placement.name);
            cluster.refresh(&items).await?;
            let live = cluster.count(&items).await?;
            let next =
                rows_with_documents(deployment, control, (plan, at), hold::enough_of(live)).await?;
            if next >= hold::enough_of(live) {
                return Ok(None);
            }
            format!("would leave the documents of {next} of its {live} rows")
        };
        let message = format!(
            "{:?} is written in place, since pg2search did not make it, and this edit {consequence}",
            output.index
        );
        let fix = format!(
            "if the edit is right, run `pg2search promote --index {}`; if not, put the schema file back",
            output.index
        );
        Ok(Some(Problem::error(message).at(&output.place).fix(fix)))
    }
}

/// Stops counting once there are `enough`.
async fn rows_with_documents(
    deployment: &Deployment,
    control: &Arc<Control>,
    (plan, at): (&Arc<Plan>, usize),
    enough: u64,
) -> Result<u64, Error> {
    let builder = Builder::new(plan.clone());
    let reader = Reader::new(&deployment.server, &plan.entry.database, control.clone(), 1);
    let wanted: Vec<bool> = (0..plan.outputs().len())
        .map(|output| output == at)
        .collect();
    let mut batches =
        Box::pin(Keys::of_roots(&reader, plan, None).batches(|| builder.batch_size()));
    let mut rows = 0;
    while rows < enough
        && let Some(keys) = batches.try_next().await?
    {
        let mut remaining = Remaining::new(keys);
        while let Some(built) = builder.next(&reader, &mut remaining, &wanted).await? {
            let documents = &built.outputs[at].documents;
            rows += documents
                .chunk_by(|left, right| left.row == right.row)
                .count() as u64;
        }
    }
    Ok(rows)
}
