//! Rows from JSON. The text is checked once, and its values are then copied without being decoded.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::join::{self, Tree};
use super::rows::{Failure, MOST_LEVELS, MOST_ROWS, RowWriter, too_deep};
use crate::json::{Object, Value};
use crate::problem::Problem;
use crate::transform::path::{Budget, Path};

/// A JSONPath whose leading `$.` may be left out.
pub fn path(text: &str) -> Result<Path, Problem> {
    let start = match text.chars().next() {
        Some('$') => "",
        Some('[' | '.') => "$",
        _ => "$.",
    };
    Path::parse(&format!("{start}{text}"))
}

pub fn read(text: &str, paths: &[Path], rows: &mut RowWriter) -> Result<(), Failure> {
    let failure = |error: serde_json::Error| Failure::plain(error.to_string());
    let mut keys = Keys::default();
    let mut parser = serde_json::Deserializer::from_str(text);
    let check = Check {
        level: 1,
        keys: &mut keys,
    };
    (check.deserialize(&mut parser).and_then(|()| parser.end())).map_err(failure)?;
    let mut text = text.trim_ascii();
    // The engines refuse repeated keys. As in jsonb, the last one counts.
    let rewritten;
    if keys.repeated {
        rewritten = text
            .parse::<serde_json::Value>()
            .map_err(failure)?
            .to_string();
        text = &rewritten;
    }
    let budget = Budget::default();
    join::read(&Json { paths, budget }, &Value::Raw(text.into()), rows)
}

struct Json<'p> {
    paths: &'p [Path],
    budget: Budget,
}

impl<'t> Tree<'t> for Json<'_> {
    /// Always raw, and borrowed from the text.
    type Item = Value<'t>;

    fn levels(&self) -> usize {
        self.paths.len()
    }

    fn select(&self, level: usize, from: &Value<'t>) -> Result<Vec<Value<'t>>, Failure> {
        let path = &self.paths[level];
        let mut items = Vec::new();
        for found in path.matches(from, &self.budget)? {
            if found.is_array() {
                items.extend(found.members().take(MOST_ROWS + 1).map(Cow::into_owned));
            } else if !(found.is_null() && path.is_singular()) {
                items.push(found);
            }
            // Each item gives at least one row, so these are enough to be refused.
            if items.len() > MOST_ROWS {
                break;
            }
        }
        Ok(items)
    }

    fn fields(&self, level: usize, item: &Value<'t>, inner: &[Value<'t>]) -> Object<'t> {
        let mut opened = item.clone();
        let mut fields = match opened.fields_mut() {
            Some(fields) => std::mem::take(fields),
            None => vec![("value".into(), opened)],
        };
        match self.paths.get(level + 1).map(Path::first_name) {
            None => {}
            Some(Some(entered)) => fields.retain(|(name, _)| name != entered || !item.is_object()),
            Some(None) => {
                let mut starts: Vec<_> = inner.iter().map(|found| extent(found).start).collect();
                starts.sort_unstable();
                fields.retain(|(_, value)| {
                    let extent = extent(value);
                    let next = starts.get(starts.partition_point(|start| *start < extent.start));
                    !next.is_some_and(|start| extent.contains(start))
                });
            }
        }
        fields
    }

    fn step_name<'s>(&'s self, level: usize, _: &'s Value<'t>) -> Option<&'s str> {
        self.paths[level].last_name()
    }
}

/// Where a raw value lies in the text.
fn extent(value: &Value) -> std::ops::Range<*const u8> {
    match value {
        Value::Raw(json) => json.as_bytes().as_ptr_range(),
        _ => [].as_ptr_range(),
    }
}

#[derive(Default)]
struct Keys {
    /// Of the objects that are open. Two that are equal by chance only cost time.
    hashes: Vec<u64>,
    repeated: bool,
}

/// Visits every value, for its depth and its keys.
struct Check<'k> {
    level: usize,
    keys: &'k mut Keys,
}

impl Check<'_> {
    fn inner(&mut self) -> Check<'_> {
        Check {
            level: self.level + 1,
            keys: self.keys,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Check<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Check<'_> {
    type Value = ();

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        if self.level > MOST_LEVELS {
            return Err(de::Error::custom(too_deep()));
        }
        while items.next_element_seed(self.inner())?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        // One level more, because serde_json shows a decimal number as a map.
        if self.level > MOST_LEVELS + 1 {
            return Err(de::Error::custom(too_deep()));
        }
        let outer = self.keys.hashes.len();
        while let Some(Key(name)) = fields.next_key()? {
            self.keys.hashes.push(FixedState::default().hash_one(name));
            fields.next_value_seed(self.inner())?;
        }
        let own = &mut self.keys.hashes[outer..];
        own.sort_unstable();
        self.keys.repeated |= own.windows(2).any(|pair| pair[0] == pair[1]);
        self.keys.hashes.truncate(outer);
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'t>(#[serde(borrow)] Cow<'t, str>);
