//! Tells maintenance from a change of values, where a revision cannot.
//!
//! `ALTER TABLE` changes values, or lets them change unlogged, only by rewriting the table. That
//! gives it a new file and a new TOAST table, and stamps every row with the new transaction. A wider
//! `varchar` does none of these, and `VACUUM FULL` and `CLUSTER` only the first. So any one of the
//! three that is as it was shows that no such rewrite took place.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Detail, describe, followed, hash, used_columns};
use crate::plan::Plan;
use crate::plan::catalog::{Catalog, Heap, Oid};

/// Transaction ids wrap around, so those further apart than this are not compared.
const COMPARABLE_TRANSACTIONS: u64 = 1 << 30;

/// How a plan's tables were stored at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Storage {
    /// A revision, less what maintenance changes.
    revision: String,
    /// See [`Catalog::horizon`].
    horizon: u64,
    /// With a hash that changes whenever a used column is altered.
    tables: BTreeMap<Oid, (Heap, String)>,
}

/// A table, and a transaction id.
pub type Since = (Oid, u64);

impl Storage {
    /// `published` is the publication's own revision.
    pub fn of(
        plan: &Plan,
        catalog: &Catalog,
        (publication, published): (&str, &str),
        ignored: &BTreeSet<Oid>,
    ) -> Storage {
        let tables = followed(plan, catalog, ignored).filter_map(|relation| {
            let revisions = used_columns(plan, relation).map(|column| column.revision.as_str());
            let altered = hash(&Vec::from_iter(revisions).join(" "))[..12].to_owned();
            Some((relation.oid, (*catalog.heaps.get(&relation.oid)?, altered)))
        });
        let described = describe(plan, catalog, publication, ignored, Detail::Types);
        Storage {
            revision: hash(&format!("{described} {published}")),
            horizon: catalog.horizon,
            tables: tables.collect(),
        }
    }

    /// The tables of which only a row older than the given transaction can tell.
    pub fn in_doubt<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = Since> + 'a {
        let passed = catalog.horizon.checked_sub(self.horizon);
        let is_comparable = passed.is_some_and(|passed| passed < COMPARABLE_TRANSACTIONS);
        (self.tables.iter())
            .filter(move |(oid, (then, _))| {
                is_comparable && (catalog.heaps.get(oid)).is_some_and(|now| !is_kept(*then, *now))
            })
            .map(|(oid, _)| (*oid, self.horizon))
    }

    /// Whether no value can have changed unseen between this and `now`.
    pub fn has_same_values(
        &self,
        now: &Storage,
        catalog: &Catalog,
        with_older_rows: &BTreeSet<Since>,
    ) -> bool {
        let is_unchanged = |(oid, (heap, altered)): (&Oid, &(Heap, String))| {
            now.tables.get(oid).is_some_and(|(heap_now, altered_now)| {
                let is_partition = catalog.relations[oid].partition_file.is_some();
                (altered == altered_now && !is_partition)
                    || is_kept(*heap, *heap_now)
                    || with_older_rows.contains(&(*oid, self.horizon))
            })
        };
        self.revision == now.revision && self.tables.iter().all(is_unchanged)
    }
}

fn is_kept((file, toast): Heap, (file_now, toast_now): Heap) -> bool {
    file == file_now || (toast != 0 && toast == toast_now)
}
