//! An index that we did not make has no second generation to hold an edit in. So an edit that would
//! empty it is found by a dry run, and refused until `promote`.

use std::sync::Arc;

use futures_util::TryStreamExt;

use crate::plan::Plan;
use crate::postgres::control::Control;
use crate::postgres::reader::Reader;
use crate::problem::Problem;
use crate::search::{Cluster, generation};
use crate::sync::indexer::Keys;
use crate::sync::indexer::{Builder, Remaining};
use crate::sync::lifecycle::{Placement, hold};
use crate::sync::{Deployment, Error};

/// Why the output's new definition must wait for `promote`, if it must.
pub async fn objection(
    deployment: &Deployment,
    control: &Arc<Control>,
    cluster: &Cluster,
    placement: &Placement,
    (plan, at): (&Arc<Plan>, usize),
    holds: bool,
) -> Result<Option<Problem>, Error> {
    let output = &plan.outputs()[at].output;
    let consequence = if holds {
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
    let fix = "if the edit is right, run `pg2search promote`; if not, put the schema file back";
    Ok(Some(Problem::error(message).at(&output.place).fix(fix)))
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
