//! Takes the documents of an entry that has left the schema file out of an index that we did not
//! make. Only its item lists tell which those are.

use std::collections::HashSet;

use super::item_lists::ItemLists;
use crate::document::Values;
use crate::search::bulk::{self, Destination, Operation};
use crate::search::client::Error;
use crate::search::fetch::{Copy, Scroll};
use crate::search::generation::{self, Index};
use crate::search::{Cluster, state};

/// Deletes what the `abandoned` outputs have listed, unless another that writes to the index has
/// too, and then all that we keep about them. The others' loads must be over.
pub async fn remove(
    cluster: &Cluster,
    index: &Index,
    abandoned: &[String],
    version: u64,
) -> Result<(), Error> {
    let aliases = generation::aliases(cluster, &[&index.name]).await?;
    let writers = aliases
        .values()
        .flatten()
        .filter_map(|alias| generation::writer_of(alias));
    let staying: &Vec<&str> = &writers
        .filter(|writer| !abandoned.iter().any(|name| name == writer))
        .collect();
    for name in abandoned {
        let alias = &generation::new_write_alias(name);
        generation::fence(cluster, &index.name, aliases.values().flatten(), alias).await?;
        cluster.refresh(&index.name).await?;
        let remove_from = |copies: Vec<Copy>| async move {
            let mut unwanted = listed(cluster, name, &copies).await?;
            for other in staying {
                unwanted = &unwanted - &listed(cluster, other, &copies).await?;
            }
            let unwanted = copies
                .iter()
                .filter(|copy| unwanted.contains(&copy.id))
                .collect();
            delete(cluster, alias, unwanted, version).await
        };
        Scroll::ids(cluster, index)
            .for_each_page(remove_from)
            .await?;
        state::forget(cluster, name).await?;
        generation::change_aliases(cluster, &[generation::remove(&index.name, alias)]).await?;
    }
    Ok(())
}

async fn delete(
    cluster: &Cluster,
    alias: &str,
    copies: Vec<&Copy>,
    version: u64,
) -> Result<(), Error> {
    let deletes: Vec<Operation> = copies
        .iter()
        .map(|copy| Operation {
            id: &copy.id,
            routing: copy.routing.as_deref(),
            version: Some(version),
            source: None,
        })
        .collect();
    if deletes.is_empty()
        || bulk::send(cluster, Destination::plain(alias), &deletes)
            .await?
            .is_empty()
    {
        return Ok(());
    }
    Err(Error::Incomplete(
        "not all documents of a removed entry could be deleted".to_owned(),
    ))
}

async fn listed(
    cluster: &Cluster,
    output: &str,
    copies: &[Copy],
) -> Result<HashSet<String>, Error> {
    // Any `|` in an id may be where its row's id ends and an `explode` begins.
    let ids = copies.iter().map(|copy| copy.id.as_str());
    let rows: Values = ids
        .flat_map(|id| std::iter::successors(Some(id), |id| Some(id.rsplit_once('|')?.0)))
        .map(str::to_owned)
        .collect();
    ItemLists::of(output).documents_of(cluster, &rows).await
}
