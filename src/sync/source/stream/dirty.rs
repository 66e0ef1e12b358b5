//! What changes have made dirty, coalesced by feed and by level of the joins.

use crate::document::Values;
use crate::postgres;
use crate::postgres::control::Control;
use crate::postgres::encoding::Encoding;

/// What one more value costs in a set, besides its text.
const VALUE_OVERHEAD: usize = 64;

/// What has to be done for one feed.
#[derive(Default)]
pub struct Dirty {
    pub levels: Vec<Values>,
    /// Some change cannot be traced to keys.
    pub needs_reconcile: bool,
}

#[derive(Default)]
pub struct Gathered {
    /// By feed.
    pub dirty: Vec<Dirty>,
    pub bytes: usize,
    /// Some feed has a full batch.
    pub has_full_batch: bool,
}

impl Gathered {
    pub fn of(&mut self, feed: usize) -> &mut Dirty {
        if self.dirty.len() <= feed {
            self.dirty.resize_with(feed + 1, Dirty::default);
        }
        &mut self.dirty[feed]
    }

    pub fn add(&mut self, feed: usize, level: usize, value: &str, batch_size: usize) {
        let values = self.of(feed).level(level);
        if !values.contains(value) {
            values.insert(value.to_owned());
            // Where one document fills a batch, further changes to it should still join the round.
            self.has_full_batch |= values.len() >= batch_size.max(2);
            self.bytes += value.len() + VALUE_OVERHEAD;
        }
    }
}

impl Dirty {
    /// Converts values that were streamed in another encoding than UTF-8.
    pub async fn convert(
        &mut self,
        control: &Control,
        encoding: Encoding,
    ) -> Result<(), postgres::Error> {
        for (level, values) in self.levels.iter_mut().enumerate() {
            if values.iter().any(|value| encoding.is_unfinished(value)) {
                let converted = encoding.finish(control, values.drain(..).collect()).await?;
                self.needs_reconcile |= level > 0 && converted.contains(&None);
                values.extend(converted.into_iter().flatten());
            }
        }
        Ok(())
    }

    pub fn level(&mut self, level: usize) -> &mut Values {
        if self.levels.len() <= level {
            self.levels.resize_with(level + 1, Values::default);
        }
        &mut self.levels[level]
    }
}
