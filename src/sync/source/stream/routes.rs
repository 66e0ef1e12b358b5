//! Turns the stream's row changes into dirty values.

use std::collections::HashMap;
use std::sync::Arc;

use super::dirty::Gathered;
use crate::plan::Watch;
use crate::plan::catalog::Oid;
use crate::plan::key::{Form, SEPARATOR};
use crate::postgres::Lsn;
use crate::postgres::encoding::Encoding;
use crate::postgres::pgoutput::{Cell, Old, RelationColumn};
use crate::sync::source::feed::Feed;

/// A watch, matched with the columns that the stream has for its table.
struct Route {
    feed: usize,
    /// Absent when changes cannot be traced.
    trace: Option<(usize, Vec<(usize, Form)>)>,
    /// Whether the stream tells the traced columns' old values.
    has_old: bool,
    /// Absent when any column may matter.
    used: Option<Vec<usize>>,
}

pub struct Routes<'a> {
    feeds: &'a [Arc<Feed>],
    by_table: HashMap<Oid, Vec<Route>, foldhash::fast::RandomState>,
    encoding: Encoding,
    value: String,
}

impl Route {
    fn new(
        feed: usize,
        watch: &Watch,
        columns: &[RelationColumn],
        names: &[Option<String>],
    ) -> Route {
        let position = |name: &String| names.iter().position(|known| known.as_ref() == Some(name));
        let trace = watch.trace.as_ref().and_then(|trace| {
            let cells: Option<Vec<_>> = trace
                .columns
                .iter()
                .map(|(name, form)| Some((position(name)?, *form)))
                .collect();
            Some((trace.level, cells?))
        });
        Route {
            feed,
            has_old: trace
                .iter()
                .flat_map(|(_, cells)| cells)
                .all(|(at, _)| columns[*at].in_identity),
            trace,
            // A generated column is not streamed, so it may have changed with any other.
            used: watch
                .used
                .as_ref()
                .and_then(|used| used.iter().map(position).collect()),
        }
    }

    fn is_unaffected(&self, old: Option<&Old>, new: Option<&[Cell]>) -> bool {
        let (
            Some(Old {
                full: true,
                tuple: old,
            }),
            Some(new),
        ) = (old, new)
        else {
            return false;
        };
        let is_same =
            |at: usize| new.get(at) == Some(&Cell::Unchanged) || new.get(at) == old.get(at);
        self.used
            .as_ref()
            .is_some_and(|used| used.iter().copied().all(is_same))
    }
}

impl<'a> Routes<'a> {
    pub fn new(feeds: &'a [Arc<Feed>], encoding: Encoding) -> Routes<'a> {
        Routes {
            feeds,
            by_table: HashMap::default(),
            encoding,
            value: String::new(),
        }
    }

    pub fn describe(&mut self, table: Oid, columns: &[RelationColumn], names: &[Option<String>]) {
        let watches = self
            .feeds
            .iter()
            .enumerate()
            .flat_map(|(at, feed)| feed.plan().watches.iter().map(move |watch| (at, watch)));
        let routes = watches
            .filter(|(_, watch)| watch.table == table)
            .map(|(feed, watch)| Route::new(feed, watch, columns, names));
        self.by_table.insert(table, routes.collect());
    }

    /// Tells whether it made anything dirty.
    pub fn truncate(&self, table: Oid, commit: Lsn, gathered: &mut Gathered) -> bool {
        let routes = self
            .by_table
            .get(&table)
            .into_iter()
            .flatten()
            .filter(|route| concerns(&self.feeds[route.feed], commit));
        routes
            .map(|route| gathered.of(route.feed).needs_reconcile = true)
            .count()
            > 0
    }

    /// An insert has no `old`, a delete no `new`, and an update `old` only if its identity may have
    /// changed. Tells whether it made anything dirty.
    pub fn change(
        &mut self,
        table: Oid,
        is_insert: bool,
        old: Option<&Old>,
        new: Option<&[Cell]>,
        commit: Lsn,
        gathered: &mut Gathered,
    ) -> bool {
        let mut is_dirty = false;
        for route in self.by_table.get(&table).into_iter().flatten() {
            let feed = &self.feeds[route.feed];
            if !concerns(feed, commit) || route.is_unaffected(old, new) {
                continue;
            }
            is_dirty = true;
            let Some((level, cells)) = route.trace.as_ref().filter(|_| is_insert || route.has_old)
            else {
                gathered.of(route.feed).needs_reconcile = true;
                continue;
            };
            let old = old.map(|old| &old.tuple[..]);
            for tuple in [old, new].into_iter().flatten() {
                match value_of(cells, tuple, old, self.encoding, &mut self.value) {
                    Streamed::Value => {
                        gathered.add(route.feed, *level, &self.value, feed.batch_size())
                    }
                    Streamed::Null => {}
                    // No document can have such a key.
                    Streamed::NoText if *level == 0 => {}
                    Streamed::NoText | Streamed::Untold => {
                        gathered.of(route.feed).needs_reconcile = true
                    }
                }
            }
        }
        is_dirty
    }
}

fn concerns(feed: &Feed, commit: Lsn) -> bool {
    commit >= feed.since && !feed.is_retired()
}

/// What the stream has for a row's traced columns.
enum Streamed {
    Value,
    /// It joins nothing.
    Null,
    NoText,
    Untold,
}

fn value_of(
    cells: &[(usize, Form)],
    tuple: &[Cell],
    old: Option<&[Cell]>,
    encoding: Encoding,
    value: &mut String,
) -> Streamed {
    value.clear();
    for (part, (at, form)) in cells.iter().enumerate() {
        // A large value that did not change is left out of the new tuple.
        let cell = match tuple.get(*at) {
            Some(Cell::Unchanged) => old.and_then(|old| old.get(*at)),
            cell => cell,
        };
        if part > 0 {
            value.push(SEPARATOR);
        }
        match cell {
            Some(Cell::Text(bytes)) => match encoding.read(bytes) {
                Some(text) => form.push_streamed(&text, value),
                None => return Streamed::NoText,
            },
            Some(Cell::Null) => return Streamed::Null,
            Some(Cell::Unchanged) | None => return Streamed::Untold,
        }
    }
    Streamed::Value
}
