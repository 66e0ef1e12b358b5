//! Pages through keys.

use futures_util::Stream;
use futures_util::stream::try_unfold;

use crate::document::Values;
use crate::plan::Plan;
use crate::plan::sql::Lookup;
use crate::postgres::reader::{Page, ReadError, Reader};
use crate::sync::Error;

/// Pages grow, because without a fitting index each one costs a scan.
const FIRST_PAGE: usize = 2000;
const LARGEST_PAGE: usize = 32_000;
const PAGE_BYTES: usize = 1 << 20;

/// What a lookup finds, in key order. Each page is read in a snapshot of its own; a row that moves
/// between two pages has a change in the stream.
pub struct Pages<'a> {
    plan: &'a Plan,
    lookup: &'a Lookup,
    values: Values,
    after: Option<String>,
    /// Absent after the last page.
    size: Option<usize>,
}

impl<'a> Pages<'a> {
    pub fn new(
        plan: &'a Plan,
        lookup: &'a Lookup,
        values: Values,
        after: Option<String>,
    ) -> Pages<'a> {
        Pages {
            plan,
            lookup,
            values,
            after,
            size: Some(FIRST_PAGE),
        }
    }

    /// Every root key after `after`.
    pub fn of_roots(plan: &'a Plan, after: Option<String>) -> Pages<'a> {
        Pages::new(plan, &plan.scan, Values::default(), after)
    }

    pub async fn next(&mut self, reader: &Reader) -> Result<Option<Vec<String>>, ReadError> {
        let Some(size) = self.size else {
            return Ok(None);
        };
        let page = self.after.as_deref().map_or(Page::First, Page::After);
        let mut found = reader
            .look_up(self.plan, self.lookup, &self.values, page, size)
            .await?;
        let may_grow = found.iter().map(String::len).sum::<usize>() * 2 <= PAGE_BYTES;
        self.size = (found.len() == size).then(|| {
            if may_grow {
                (size * 2).min(LARGEST_PAGE)
            } else {
                size
            }
        });
        self.after = found.last().cloned();
        found.dedup();
        Ok(Some(found).filter(|found| !found.is_empty()))
    }

    /// Cuts the pages into batches, each as large as `size` then says.
    pub fn in_batches(
        self,
        reader: &'a Reader,
        size: impl Fn() -> usize + Copy,
    ) -> impl Stream<Item = Result<Vec<String>, Error>> {
        try_unfold(
            (self, Vec::new().into_iter()),
            move |(mut pages, mut keys)| async move {
                if keys.len() == 0 {
                    keys = pages.next(reader).await?.unwrap_or_default().into_iter();
                }
                let batch: Vec<String> = keys.by_ref().take(size()).collect();
                Ok((!batch.is_empty()).then_some((batch, (pages, keys))))
            },
        )
    }
}
