//! Pages through keys, and hands them out in batches.

use std::collections::{BTreeSet, VecDeque};

use futures_util::Stream;
use futures_util::stream::try_unfold;

use super::builder::Builder;
use super::roster::{Reading, Roster};
use crate::document::Values;
use crate::plan::Plan;
use crate::plan::key::SEPARATOR;
use crate::plan::sql::Lookup;
use crate::postgres::reader::{Page, ReadError, Reader};
use crate::sync::error::Error;

/// Pages grow, because without a fitting index each one costs a scan.
const FIRST_PAGE: usize = 2000;
const LARGEST_PAGE: usize = 32_000;
const PAGE_BYTES: usize = 1 << 20;

/// What a lookup finds, in key order. Each page is read in a snapshot of its own; a row that moves
/// between two pages has a change in the stream.
pub struct Keys<'a> {
    reader: &'a Reader,
    plan: &'a Plan,
    lookup: &'a Lookup,
    values: Values,
    after: Option<String>,
    /// Absent after the last page.
    page_size: Option<usize>,
    read: VecDeque<String>,
    tenants: Option<Tenants<'a>>,
}

/// Those whose roots are yet to be listed. `after` is a key of the first.
struct Tenants<'a> {
    roster: &'a Roster,
    names: BTreeSet<String>,
    lookup: fn(&Plan) -> &Lookup,
}

impl<'a> Keys<'a> {
    pub fn new(reader: &'a Reader, plan: &'a Plan, lookup: &'a Lookup, values: Values) -> Keys<'a> {
        Keys {
            reader,
            plan,
            lookup,
            values,
            after: None,
            page_size: Some(FIRST_PAGE),
            read: VecDeque::new(),
            tenants: None,
        }
    }

    /// Every root key after `after`.
    pub fn of_roots(reader: &'a Reader, builder: &'a Builder, after: Option<String>) -> Keys<'a> {
        Keys::scanning(reader, builder, |plan| &plan.scan, after)
    }

    /// The keys of the roots that pass `where`.
    pub fn of_filtered_roots(reader: &'a Reader, builder: &'a Builder) -> Keys<'a> {
        Keys::scanning(reader, builder, |plan| &plan.filtered_scan, None)
    }

    /// Leaves out the roots of all other tenants.
    pub fn of_tenants(mut self, names: impl Iterator<Item = String>) -> Keys<'a> {
        if let Some(tenants) = &mut self.tenants {
            tenants.names = names.collect();
        }
        self
    }

    fn scanning(
        reader: &'a Reader,
        builder: &'a Builder,
        lookup: fn(&Plan) -> &Lookup,
        after: Option<String>,
    ) -> Keys<'a> {
        let mut keys = Keys::new(
            reader,
            &builder.plan,
            lookup(&builder.plan),
            Values::default(),
        );
        let Some(roster) = &builder.roster else {
            return Keys { after, ..keys };
        };
        let (first, key) = after
            .as_deref()
            .and_then(|it| it.split_once(SEPARATOR))
            .unzip();
        let plans = roster.plans();
        let names = plans.iter().filter_map(|plan| plan.entry.sharing_tenant());
        let names: BTreeSet<String> = names
            .filter(|name| Some(*name) >= first)
            .map(str::to_owned)
            .collect();
        keys.after = key
            .filter(|_| names.first().map(String::as_str) == first)
            .map(str::to_owned);
        keys.tenants = Some(Tenants {
            roster,
            names,
            lookup,
        });
        keys
    }

    /// The next `size` keys. The last batch has up to half as many more, so that no runt follows
    /// it. After an error, it can be asked again.
    pub async fn next(&mut self, size: usize) -> Result<Option<Vec<String>>, ReadError> {
        let most = size + size / 2;
        while self.read.len() <= most
            && let Some(page_size) = self.page_size
        {
            self.read_page(page_size).await?;
        }
        let count = if self.read.len() <= most {
            self.read.len()
        } else {
            size
        };
        Ok((count > 0).then(|| self.read.drain(..count).collect()))
    }

    pub fn is_finished(&self) -> bool {
        self.page_size.is_none() && self.read.is_empty()
    }

    /// Every batch, each as large as `size` then says.
    pub fn batches(
        self,
        size: impl Fn() -> usize + Copy,
    ) -> impl Stream<Item = Result<Vec<String>, Error>> {
        try_unfold(self, move |mut keys| async move {
            Ok(keys.next(size()).await?.map(|batch| (batch, keys)))
        })
    }

    async fn read_page(&mut self, size: usize) -> Result<(), ReadError> {
        let Some(Tenants {
            roster,
            names,
            lookup,
        }) = &self.tenants
        else {
            return self.read_page_by(self.plan, self.lookup, size).await;
        };
        let (roster, lookup) = (*roster, *lookup);
        match names.first().map(|name| roster.reading(name)) {
            Some(Reading::By(plan)) => match self.read_page_by(&plan, lookup(&plan), size).await {
                Err(ReadError::Outdated(error) | ReadError::Data(error)) => {
                    roster.stall(&plan, error.without_values().to_string());
                    self.page_size = None;
                }
                read => read?,
            },
            _ => self.page_size = None,
        }
        if let (None, Some(Tenants { names, .. })) = (self.page_size, &mut self.tenants) {
            names.pop_first();
            (self.after, self.page_size) = (None, names.first().map(|_| FIRST_PAGE));
        }
        Ok(())
    }

    async fn read_page_by(
        &mut self,
        plan: &Plan,
        lookup: &Lookup,
        size: usize,
    ) -> Result<(), ReadError> {
        let page = self.after.as_deref().map_or(Page::First, Page::After);
        let mut found = self
            .reader
            .look_up(plan, lookup, &self.values, page, size)
            .await?;
        let may_grow = found.iter().map(String::len).sum::<usize>() * 2 <= PAGE_BYTES;
        let next_size = if may_grow {
            (size * 2).min(LARGEST_PAGE)
        } else {
            size
        };
        self.page_size = (found.len() == size).then_some(next_size);
        self.after = found.last().cloned();
        found.dedup();
        self.read
            .extend(found.into_iter().map(|key| plan.qualify(key)));
        Ok(())
    }
}
