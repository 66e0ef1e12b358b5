//! Lists the documents that each row may have, before they are written, where their ids do not
//! tell: for exploded rows, and in an index that holds other people's documents.
//!
//! A list costs the engine as much as a small document. So a load declares the first few positions
//! *common*: any row may have those items, and lists hold only the rest. That number only grows.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Deserialize;
use serde_json::json;

use crate::document::Values;
use crate::plan::hash;
use crate::search::client::Error;
use crate::search::{Cluster, fetch, generation, state};

/// Rows are stored by hash, so this is no row's id.
const COMMON_ID: &str = "common";
/// A change to a row deletes each common item that the row lacks, so they have to be few.
const MOST_COMMON: u64 = 16;
const DOCUMENTS_A_LIST: usize = 10;
/// A smaller batch says too little about the others.
const TELLING_DOCUMENTS: usize = 100;

pub struct ItemLists {
    alias: String,
    /// The engine holds at least this number.
    declared: AtomicU64,
}

#[derive(Default)]
pub struct Items {
    /// Any row may have the items from the first position to this one.
    pub common: u64,
    /// The suffixes of each row's other documents.
    pub own: Vec<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredList {
    items: Vec<String>,
    common: u64,
}

/// A second `explode` gives suffixes that are never common.
fn position(suffix: &str) -> u64 {
    let number = suffix.strip_prefix('|').and_then(|rest| rest.parse().ok());
    number.unwrap_or(u64::MAX)
}

fn last_position(suffixes: &[&str]) -> u64 {
    suffixes.last().map_or(0, |suffix| position(suffix))
}

impl Items {
    pub fn is_common(&self, suffix: &str) -> bool {
        position(suffix) <= self.common
    }

    pub fn common_suffixes(&self) -> Vec<String> {
        (1..=self.common.min(MOST_COMMON))
            .map(|position| format!("|{position}"))
            .collect()
    }
}

impl ItemLists {
    pub fn of(generation: &str) -> ItemLists {
        ItemLists {
            alias: generation::items_index(generation),
            declared: AtomicU64::new(0),
        }
    }

    pub async fn read(
        &self,
        cluster: &Cluster,
        ids: impl Iterator<Item = &str>,
    ) -> Result<Items, Error> {
        let ids: Vec<String> = ids.map(hash).chain([COMMON_ID.to_owned()]).collect();
        let copies = fetch::get_hidden(cluster, &self.alias, &ids).await?;
        let mut stored: HashMap<String, StoredList> = copies
            .into_iter()
            .filter_map(|copy| Some((copy.id, serde_json::from_str(copy.source?.get()).ok()?)))
            .collect();
        let mut take = |id: &str| stored.remove(id).unwrap_or_default();
        Ok(Items {
            common: take(COMMON_ID).common,
            own: ids[..ids.len() - 1]
                .iter()
                .map(|id| take(id).items)
                .collect(),
        })
    }

    /// The ids of the documents that these rows may have.
    pub async fn documents_of(
        &self,
        cluster: &Cluster,
        rows: &Values,
    ) -> Result<HashSet<String>, Error> {
        let listed = self.read(cluster, rows.iter().map(String::as_str)).await?;
        let common = listed.common_suffixes();
        let each = rows.iter().zip(&listed.own);
        Ok(each
            .flat_map(|(id, own)| {
                common
                    .iter()
                    .chain(own)
                    .map(move |suffix| format!("{id}{suffix}"))
            })
            .collect())
    }

    /// For the first load of rows with these ids and suffixes: declares as many positions common as
    /// suits them, and reads only the lists of rows that still need one.
    pub async fn read_for_load(
        &self,
        cluster: &Cluster,
        ids: impl Iterator<Item = &str>,
        rows: &[Vec<&str>],
    ) -> Result<Items, Error> {
        let suitable = suitable_common(rows);
        if suitable > self.declared.load(Ordering::Relaxed) {
            let document = json!({"common": suitable});
            state::raise(cluster, &self.alias, COMMON_ID, suitable, &document).await?;
            self.declared.fetch_max(suitable, Ordering::Relaxed);
        }
        let common = self.declared.load(Ordering::Relaxed);
        let (longer, ids): (Vec<usize>, Vec<&str>) = ids
            .enumerate()
            .filter(|(row, _)| last_position(&rows[*row]) > common)
            .unzip();
        let mut own = vec![Vec::new(); rows.len()];
        if !longer.is_empty() {
            let listed = self.read(cluster, ids.into_iter()).await?;
            for (row, suffixes) in longer.into_iter().zip(listed.own) {
                own[row] = suffixes;
            }
        }
        Ok(Items { common, own })
    }

    pub async fn write(
        &self,
        cluster: &Cluster,
        version: u64,
        lists: Vec<(&str, Vec<&str>)>,
    ) -> Result<(), Error> {
        let documents = lists.into_iter().map(|(id, items)| {
            (
                hash(id),
                (!items.is_empty()).then(|| json!({"items": items})),
            )
        });
        state::write(cluster, &self.alias, Some(version), documents).await
    }
}

/// The fewest common positions that leave at most one list for every [`DOCUMENTS_A_LIST`].
fn suitable_common(rows: &[Vec<&str>]) -> u64 {
    let documents: usize = rows.iter().map(Vec::len).sum();
    let lasts: Vec<u64> = rows.iter().map(|row| last_position(row)).collect();
    let lists = |common: u64| lasts.iter().filter(|last| **last > common).count();
    (0..=MOST_COMMON)
        .find(|common| lists(*common) * DOCUMENTS_A_LIST <= documents)
        .filter(|_| documents >= TELLING_DOCUMENTS)
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_common_only_as_far_as_that_saves_many_lists() {
        let suffixes: Vec<String> = (1..=50).map(|position| format!("|{position}")).collect();
        let first = |items: usize| Vec::from_iter(suffixes[..items].iter().map(String::as_str));
        assert_eq!(suitable_common(&vec![first(3); 100]), 3);
        assert_eq!(suitable_common(&vec![first(3); 2]), 0);
        assert_eq!(suitable_common(&vec![first(50); 100]), 0);
        let mixed = [vec![first(2); 100], vec![first(7); 10]].concat();
        assert_eq!(suitable_common(&mixed), 2);
        for uncommon in ["|40", "|1|1", ""] {
            assert_eq!(suitable_common(&vec![vec![uncommon]; 100]), 0);
        }
    }
}
