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

/// Deletes what the output `abandoned` has listed, unless one that is `staying` has too, and then
/// all that we keep about it.
pub async fn remove(
    cluster: &Cluster,
    index: &Index,
    abandoned: &str,
    staying: &[&str],
    version: u64,
) -> Result<(), Error> {
    let alias = &generation::new_write_alias(abandoned);
    generation::fence(cluster, &index.name, index.aliases.keys(), alias).await?;
    cluster.refresh(&index.name).await?;
    let remove_from = |copies: Vec<Copy>| async move {
        let mut unwanted = listed(cluster, abandoned, &copies).await?;
        for name in staying {
            unwanted = &unwanted - &listed(cluster, name, &copies).await?;
        }
        let unwanted = copies.iter().filter(|copy| unwanted.contains(&copy.id));
        let deletes: Vec<Operation> = unwanted
            .map(|copy| Operation {
                id: &copy.id,
                routing: copy.routing.as_deref(),
                version: Some(version),
                source: None,
            })
            .collect();
        if !deletes.is_empty()
            && !bulk::send(cluster, Destination::plain(alias), &deletes)
                .await?
                .is_empty()
        {
            return Err(Error::Incomplete(format!(
                "the documents of a removed entry cannot all be deleted from {:?}",
                index.name
            )));
        }
        Ok(())
    };
    Scroll::ids(cluster, index)
        .for_each_page(remove_from)
        .await?;
    state::forget(cluster, abandoned).await?;
    generation::change_aliases(cluster, &[generation::remove(&index.name, alias)]).await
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
