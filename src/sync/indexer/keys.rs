//! Pages through keys, and hands them out in batches.

use std::collections::VecDeque;

use futures_util::Stream;
use futures_util::stream::try_unfold;

use crate::document::Values;
use crate::plan::Plan;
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
        }
    }

    /// Every root key after `after`.
    pub fn of_roots(reader: &'a Reader, plan: &'a Plan, after: Option<String>) -> Keys<'a> {
        Keys {
            after,
            ..Keys::new(reader, plan, &plan.scan, Values::default())
        }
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
        let page = self.after.as_deref().map_or(Page::First, Page::After);
        let mut found = self
            .reader
            .look_up(self.plan, self.lookup, &self.values, page, size)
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
        self.read.extend(found);
        Ok(())
    }
}
