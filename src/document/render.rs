//! Binary wire values as JSON: what `to_jsonb` gives, except that what JSON has no number for is
//! null and bytes are base64. Rendering here costs the database nothing.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{number, time};
use crate::json::Value;
use crate::plan::types::Render;

/// Gives `None` if the bytes are not of that type.
pub fn value<'a>(render: &'a Render, cell: Option<&'a [u8]>) -> Option<Value<'a>> {
    let Some(bytes) = cell else {
        return Some(Value::Null);
    };
    let text =
        |text: Option<String>| text.map_or(Value::Null, |text| Value::Text(Cow::Owned(text)));
    Some(match render {
        Render::Boolean => Value::Bool(*bytes.first()? != 0),
        Render::Integer => Value::Integer(number::integer(bytes)?),
        Render::Float => number::float(bytes)?,
        Render::Numeric => number::numeric(bytes)?,
        Render::Text => Value::Text(Cow::Borrowed(std::str::from_utf8(bytes).ok()?)),
        Render::Uuid => {
            let mut uuid = String::with_capacity(36);
            push_uuid(bytes, &mut uuid)?;
            text(Some(uuid))
        }
        Render::Date => text(time::date(i32::from_be_bytes(bytes.try_into().ok()?))),
        Render::Timestamp => text(time::timestamp(
            i64::from_be_bytes(bytes.try_into().ok()?),
            "",
        )),
        Render::TimestampTz => text(time::timestamp(
            i64::from_be_bytes(bytes.try_into().ok()?),
            "+00:00",
        )),
        Render::Bytes => text(Some(STANDARD.encode(bytes))),
        // After a version byte comes the text, on one line.
        Render::Jsonb => match std::str::from_utf8(bytes.get(1..)?).ok()? {
            "null" => Value::Null,
            json => Value::Raw(Cow::Borrowed(json)),
        },
        Render::Vector => Value::Array(
            bytes
                .get(4..)?
                .chunks(4)
                .map(number::float)
                .collect::<Option<_>>()?,
        ),
        Render::Array(element) => array(element, Wire(bytes))?,
        Render::Record(fields) => record(fields, Wire(bytes))?,
    })
}

pub fn push_uuid(bytes: &[u8], out: &mut String) -> Option<()> {
    let mut digits = [0; 32];
    hex::encode_to_slice(bytes, &mut digits).ok()?;
    let digits = std::str::from_utf8(&digits).ok()?;
    out.extend([
        &digits[..8],
        "-",
        &digits[8..12],
        "-",
        &digits[12..16],
        "-",
        &digits[16..20],
        "-",
        &digits[20..],
    ]);
    Some(())
}

struct Wire<'a>(&'a [u8]);

impl<'a> Wire<'a> {
    fn integer(&mut self) -> Option<i32> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(i32::from_be_bytes(*bytes))
    }

    /// A value with its length in front, which is negative for null.
    fn value(&mut self, render: &'a Render) -> Option<Value<'a>> {
        let Ok(length) = usize::try_from(self.integer()?) else {
            return Some(Value::Null);
        };
        let (bytes, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        value(render, Some(bytes))
    }
}

fn array<'a>(element: &'a Render, mut wire: Wire<'a>) -> Option<Value<'a>> {
    fn items<'a>(element: &'a Render, lengths: &[i32], wire: &mut Wire<'a>) -> Option<Value<'a>> {
        let [length, inner @ ..] = lengths else {
            return wire.value(element);
        };
        (0..*length)
            .map(|_| items(element, inner, wire))
            .collect::<Option<_>>()
            .map(Value::Array)
    }
    let (dimensions, _flags, _type) = (wire.integer()?, wire.integer()?, wire.integer()?);
    let length = |_| {
        wire.integer()
            .zip(wire.integer())
            .map(|(length, _lower_bound)| length)
    };
    let lengths = (0..dimensions).map(length).collect::<Option<Vec<_>>>()?;
    if lengths.is_empty() {
        Some(Value::Array(Vec::new()))
    } else {
        items(element, &lengths, &mut wire)
    }
}

fn record<'a>(fields: &'a [(String, Render)], mut wire: Wire<'a>) -> Option<Value<'a>> {
    if usize::try_from(wire.integer()?) != Ok(fields.len()) {
        return None;
    }
    let field = |(name, render): &'a (String, Render)| {
        let _type = wire.integer()?;
        Some((Cow::Borrowed(name.as_str()), wire.value(render)?))
    };
    fields
        .iter()
        .map(field)
        .collect::<Option<_>>()
        .map(Value::Object)
}
