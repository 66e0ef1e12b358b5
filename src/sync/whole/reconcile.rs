//! Compares a feed's indices with the database, and writes only the differences.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{rejected, strays, write_roots};
use crate::search::bulk::{Failure, Operation};
use crate::search::fetch::{self, Copy, Scroll};
use crate::sync::Error;
use crate::sync::compare::Mode;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::write::{self, Target};

pub async fn run(shared: &Arc<Shared>, feed: &Arc<Feed>) -> Result<(), Error> {
    let resumed = feed.upkeep.borrow().reconcile.clone().unwrap_or_default();
    if resumed.swept.is_none() && !feed.plan().only_deletes {
        write_roots(shared, feed, Mode::Repair, resumed.after).await?;
        feed.note_reconciled(|reconcile| reconcile.swept = Some(Default::default()));
    }
    for (_, target) in feed.active() {
        // A rejected row that has gone is in neither the table nor the index, only in the list.
        shared
            .persist(|| rejected::retry(shared, feed, target))
            .await?;
        shared.persist(|| sweep(shared, feed, target)).await?;
    }
    Ok(())
}

async fn sweep(shared: &Shared, feed: &Feed, target: &Target) -> Result<(), Error> {
    if target.is_retired() {
        return Ok(());
    }
    shared
        .cluster
        .refresh(&target.generation.index.name)
        .await?;
    let (name, index) = (&target.generation.name, &target.generation.index);
    let swept = feed
        .upkeep
        .borrow()
        .reconcile
        .clone()
        .and_then(|reconcile| reconcile.swept?.get(name).copied());
    for window in fetch::sequence_windows(&shared.cluster, index, swept.unwrap_or(0)).await? {
        let mut scroll = Scroll::ids_within(&shared.cluster, index, &window);
        while let Some(copies) = scroll.next().await? {
            shared
                .persist(|| remove_strays(shared, feed, target, &copies))
                .await?;
        }
        feed.note_reconciled(|reconcile| {
            _ = reconcile
                .swept
                .get_or_insert_default()
                .insert(name.clone(), window.end)
        });
    }
    Ok(())
}

async fn remove_strays(
    shared: &Shared,
    feed: &Feed,
    target: &Target,
    copies: &[Copy],
) -> Result<(), Error> {
    if target.is_retired() {
        return Ok(());
    }
    let ids: Vec<String> = copies
        .iter()
        .map(|copy| strays::row_id(&target.generation, &copy.id).to_owned())
        .collect();
    let _claim = feed.claims.claim(ids.iter()).await;
    let (strays, position) = strays::among(
        &shared.reader,
        &shared.cluster,
        feed.plan(),
        &target.generation,
        copies,
        target.sweeps_all.load(Ordering::Relaxed),
    )
    .await?;
    let version = Some(write::version(position));
    let deletes: Vec<Operation> = strays
        .iter()
        .map(|copy| Operation {
            id: &copy.id,
            routing: copy.routing.as_deref(),
            version,
            source: None,
        })
        .collect();
    if let Some((_, Failure::Passing(reason))) = target.send(shared, &deletes).await?.pop() {
        return Err(write::passing(target, &reason).into());
    }
    shared.gauges.lock().index(target.index_name()).deleted += deletes.len() as u64;
    Ok(())
}
