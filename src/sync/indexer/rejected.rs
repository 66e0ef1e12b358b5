//! Keeps the list of a generation's rejected and partial documents, and writes only what is news.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::fast::FixedState;
use tracing::{debug, warn};

use crate::search::Cluster;
use crate::search::client::Error;
use crate::search::state::{self, Rejected};

/// Beyond this many, any id may be a listed one.
const MOST_REMEMBERED: usize = 200_000;
const MOST_LOGGED: usize = 20;

pub struct RejectedList {
    generation: String,
    index: String,
    /// By the hash of the row's id.
    known: Mutex<HashMap<u64, Listing>>,
    has_grown: AtomicBool,
}

#[derive(Clone, Copy)]
struct Listing {
    is_partial: bool,
    summary: u64,
    /// Absent until the engine is known to have it.
    reason: Option<u64>,
}

fn hash(text: &str) -> u64 {
    FixedState::default().hash_one(text)
}

impl RejectedList {
    pub(super) fn of(generation: &str, index: &str) -> RejectedList {
        RejectedList {
            generation: generation.to_owned(),
            index: index.to_owned(),
            known: Mutex::default(),
            has_grown: AtomicBool::new(false),
        }
    }

    /// Reads what earlier sessions have listed.
    pub async fn recall(&self, cluster: &Cluster) -> Result<(), Error> {
        let remember = |page: Vec<Rejected>| {
            self.remember(&page, true);
            std::future::ready(Ok(()))
        };
        state::for_each_rejected(cluster, &self.generation, remember).await
    }

    pub fn is_empty(&self) -> bool {
        self.known.lock().unwrap().is_empty()
    }

    pub fn rejected_count(&self) -> usize {
        let known = self.known.lock().unwrap();
        known.values().filter(|listing| !listing.is_partial).count()
    }

    pub fn is_rejected(&self, id: &str) -> bool {
        self.listing(id).is_some_and(|listing| !listing.is_partial)
    }

    /// Whether a document has been listed since this was last asked.
    pub fn take_growth(&self) -> bool {
        self.has_grown.swap(false, Ordering::Relaxed)
    }

    fn listing(&self, id: &str) -> Option<Listing> {
        self.known.lock().unwrap().get(&hash(id)).copied()
    }

    fn remember(&self, listed: &[Rejected], is_stored: bool) {
        let mut known = self.known.lock().unwrap();
        for listed in listed {
            let listing = Listing {
                is_partial: listed.is_partial,
                summary: hash(&listed.summary),
                reason: is_stored.then(|| hash(&listed.reason)),
            };
            let id = hash(&listed.id);
            if known.len() < MOST_REMEMBERED || known.contains_key(&id) {
                known.insert(id, listing);
            }
        }
    }

    fn forget(&self, ids: &[&str]) {
        let mut known = self.known.lock().unwrap();
        if known.len() < MOST_REMEMBERED {
            ids.iter().for_each(|id| _ = known.remove(&hash(id)));
        }
    }

    /// Those of `ids` that may be listed.
    fn among<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let known = self.known.lock().unwrap();
        match known.len() {
            0 => Vec::new(),
            MOST_REMEMBERED.. => ids.collect(),
            _ => ids.filter(|id| known.contains_key(&hash(id))).collect(),
        }
    }

    /// How this document is listed, if that is for the same kind of reason.
    fn repeat_of(&self, listed: &Rejected) -> Option<Listing> {
        self.listing(&listed.id).filter(|listing| {
            (listing.is_partial, listing.summary) == (listed.is_partial, hash(&listed.summary))
        })
    }

    /// Lists `troubled`, and no longer the `fine` ids. Unless the rows `have_changed`, a reason that
    /// differs only in its details, such as a time, is no news.
    pub(super) async fn update<'a>(
        &self,
        cluster: &Cluster,
        version: u64,
        mut troubled: Vec<Rejected>,
        fine: impl Iterator<Item = &'a str>,
        have_changed: bool,
    ) -> Result<(), Error> {
        let cleared = self.among(fine);
        let news: Vec<&Rejected> = troubled
            .iter()
            .filter(|listed| self.repeat_of(listed).is_none())
            .collect();
        self.has_grown.fetch_or(!news.is_empty(), Ordering::Relaxed);
        log(&self.index, &news);
        troubled.retain(|listed| {
            let stored = self.repeat_of(listed).and_then(|listing| listing.reason);
            stored.is_none_or(|reason| have_changed && reason != hash(&listed.reason))
        });
        for listed in troubled.iter().take(MOST_LOGGED) {
            debug!(index = &self.index, "{:?}: {:?}", listed.id, listed.reason);
        }
        // Remembered first: a write in doubt may have listed them, or cleared them.
        self.remember(&troubled, false);
        for id in &cleared {
            self.known
                .lock()
                .unwrap()
                .entry(hash(id))
                .and_modify(|listing| listing.reason = None);
        }
        state::note_rejected(
            cluster,
            &self.generation,
            Some(version),
            troubled.clone(),
            &cleared,
        )
        .await?;
        self.remember(&troubled, true);
        self.forget(&cleared);
        Ok(())
    }
}

fn log(index: &str, news: &[&Rejected]) {
    for Rejected {
        id,
        summary,
        is_partial,
        ..
    } in news.iter().take(MOST_LOGGED)
    {
        match is_partial {
            true => warn!(index, "left a value out of the document {id:?}: {summary}"),
            false => warn!(index, "rejected the document {id:?}: {summary}"),
        }
    }
    if let more @ 1.. = news.len().saturating_sub(MOST_LOGGED) {
        warn!(
            index,
            "rejected {more} more documents, or values in them; `pg2search status` lists them"
        );
    }
}
