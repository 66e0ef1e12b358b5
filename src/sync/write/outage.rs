//! Keeps a live document while it is unclear whether its row or the program is at fault.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use super::Target;
use crate::plan::key;
use crate::postgres::reader::ReadError;
use crate::search::client::Error as SearchError;
use crate::search::fetch;
use crate::sync::Error;
use crate::sync::build::{BuiltOutput, Remaining};
use crate::sync::compare::Step;
use crate::sync::feed::Feed;
use crate::sync::shared::Shared;
use crate::sync::whole::Pages;

/// How long a program has to fail on a row, while it takes others, before the document goes.
const GRACE: Duration = Duration::from_secs(5);
const MOST_WITNESSES: usize = 50;
/// A single other row may just be a bad one too.
const FEWEST_WITNESSES: usize = 2;

#[derive(Default)]
pub struct Doubt {
    since: Option<Instant>,
    /// The keys that are in doubt, which say nothing about the program.
    keys: HashSet<String>,
}

impl Doubt {
    pub fn note<'a>(&mut self, keys: impl Iterator<Item = &'a String>) {
        self.since.get_or_insert_with(Instant::now);
        self.keys.extend(keys.cloned());
    }

    /// To be asked before the rows are built again, in case the program recovers in between.
    pub async fn lasts(
        &self,
        shared: &Shared,
        feed: &Feed,
        wanted: &[bool],
    ) -> Result<bool, Error> {
        match self.since {
            Some(since) if since.elapsed() >= GRACE => {
                self.try_other_rows(shared, feed, wanted).await
            }
            _ => Ok(true),
        }
    }

    /// Tells whether the programs fail on all of some rows that they took before. A program that
    /// has just started also learns from them what a good call is.
    pub async fn try_other_rows(
        &self,
        shared: &Shared,
        feed: &Feed,
        wanted: &[bool],
    ) -> Result<bool, Error> {
        let is_listed = |key: &str| {
            let id = key::id_of(key);
            feed.active()
                .any(|(_, target)| target.listed.is_rejected(&id))
        };
        let page = match Pages::of_roots(feed.plan(), None)
            .next(&shared.reader)
            .await
        {
            Err(ReadError::Data(_)) => None,
            page => page?,
        };
        let keys = page
            .into_iter()
            .flatten()
            .filter(|key| !self.keys.contains(key) && !is_listed(key));
        let (mut remaining, mut failed) = (Remaining::new(keys.take(MOST_WITNESSES).collect()), 0);
        loop {
            let built = match feed
                .builder
                .next(&shared.reader, &mut remaining, wanted)
                .await
            {
                Ok(Some(built)) => built,
                Ok(None) => return Ok(failed >= FEWEST_WITNESSES),
                Err(Error::Problems(_)) => return Ok(true),
                Err(error) => return Err(error),
            };
            let fruitless = built
                .outputs
                .iter()
                .filter(|output| output.documents.is_empty());
            failed += fruitless
                .map(|output| output.failed.len())
                .max()
                .unwrap_or(0);
        }
    }
}

/// The rows on which a program failed, and whose documents `steps` would take out of the index.
pub async fn live_rows(
    shared: &Shared,
    target: &Target,
    output: &BuiltOutput,
    steps: &[Step<'_>],
) -> Result<BTreeSet<usize>, SearchError> {
    let failed: HashSet<usize> = output.failed.iter().copied().collect();
    let deletes = || steps.iter().filter(|step| failed.contains(&step.row));
    let places: Vec<_> = deletes()
        .map(|step| (&*step.id, step.routing.as_deref()))
        .collect();
    let copies = fetch::get(
        &shared.cluster,
        &target.generation.index.name,
        &places,
        false,
    )
    .await?;
    let live: HashSet<&str> = copies.iter().map(|copy| copy.id.as_str()).collect();
    Ok(deletes()
        .filter(|step| live.contains(&*step.id))
        .map(|step| step.row)
        .collect())
}
