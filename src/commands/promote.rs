//! Finds what waits for `promote`.

use super::SchemaFile;
use crate::problem::Problem;
use crate::search::Cluster;
use crate::sync::lifecycle::{Intent, Survey};
use crate::sync::{Assignment, Deployment, Error};

/// Those of the `wanted` indices that are held, by database; all that are if none is named.
pub async fn held(
    deployment: &Deployment,
    file: &SchemaFile,
    wanted: &[String],
) -> Result<Vec<(Assignment, Vec<String>)>, Error> {
    let (selected, mut held) = (file.sound()?.select(deployment, wanted).await?, Vec::new());
    let cluster = Cluster::connect(&deployment.client).await?;
    for (assignment, mut indices) in selected {
        let control = deployment.control(&assignment.database).await?;
        let survey = Survey::take(deployment, &assignment, &control, Some(&cluster)).await?;
        indices.retain(|index| {
            let decision = survey.decide(deployment, &assignment, index, Intent::default());
            // Nobody has seen the result of an edit in place, so it has to be named.
            decision.held().is_some() || (decision.edits_in_place() && wanted.contains(index))
        });
        held.extend((!indices.is_empty()).then_some((assignment, indices)));
    }
    let lacking = wanted
        .iter()
        .find(|index| !held.iter().any(|(_, indices)| indices.contains(index)));
    if held.is_empty() || lacking.is_some() {
        let which = lacking.map_or(String::new(), |index| format!(" of {index:?}"));
        let problem = Problem::error(format!(
            "no finished rebuild{which} is held for this schema file"
        ));
        return Err(problem
            .fix("`pg2search status` shows how each index stands")
            .into());
    }
    Ok(held)
}
