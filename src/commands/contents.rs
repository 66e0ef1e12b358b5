//! What an index holds, and which documents it lacks.

use serde::Serialize;

use crate::search::{Cluster, generation, state};
use crate::sync::Error;
use crate::sync::session::survey::Assignment;

/// What searches of an index name find, and what they lack.
#[derive(Debug, Serialize)]
pub struct Contents {
    pub documents: u64,
    pub rejected: Rejections,
}

#[derive(Debug, Default, Serialize)]
pub struct Rejections {
    pub count: u64,
    pub examples: Vec<RejectedDocument>,
}

#[derive(Debug, Serialize)]
pub struct RejectedDocument {
    pub id: String,
    pub reason: String,
}

pub async fn contents(
    cluster: &Cluster,
    assignment: &Assignment,
    index: &str,
    examples: usize,
) -> Result<Contents, Error> {
    let documents = async { Ok(cluster.count(index).await?) };
    let (documents, rejected) =
        tokio::try_join!(documents, rejections(cluster, assignment, index, examples))?;
    Ok(Contents {
        documents,
        rejected,
    })
}

async fn rejections(
    cluster: &Cluster,
    assignment: &Assignment,
    index: &str,
    examples: usize,
) -> Result<Rejections, Error> {
    let found = generation::find(cluster, index).await?;
    let is_ours = |found: &generation::Index| {
        found.is_searched_as(index)
            && found
                .label
                .as_ref()
                .is_some_and(|label| label.database == assignment.database)
    };
    let in_place = (0..assignment.outlines_of(index).count())
        .map(|ordinal| assignment.in_place_name(index, ordinal));
    let names: Vec<String> = found
        .into_iter()
        .filter(is_ours)
        .map(|found| found.name)
        .chain(in_place)
        .collect();
    let (count, listed) = state::rejected(
        cluster,
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
        examples,
    )
    .await?;
    let examples = listed
        .into_iter()
        .map(|rejected| RejectedDocument {
            id: rejected.id,
            reason: rejected.reason,
        })
        .collect();
    Ok(Rejections { count, examples })
}
