//! The JSON value that documents are assembled and transformed in.
//!
//! It borrows from the rows and the plan, and holds JSON that nothing has looked into as text, so
//! that a value which no transform touches is copied once and never parsed.

mod convert;
mod look;
mod scan;
#[cfg(test)]
pub mod tests;

use std::borrow::Cow;

pub use look::{Peek, set_field};
pub use scan::{members, unquote};

/// How many levels of arrays and objects anything walks into.
pub const MAX_DEPTH: usize = 128;

pub type Object<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Integer(i64),
    /// A JSON number, with every digit kept.
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// Any valid JSON on one line, not yet parsed.
    Raw(Cow<'a, str>),
    Array(Vec<Value<'a>>),
    Object(Object<'a>),
}

impl Value<'_> {
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Value::Null => out.extend_from_slice(b"null"),
            Value::Bool(true) => out.extend_from_slice(b"true"),
            Value::Bool(false) => out.extend_from_slice(b"false"),
            Value::Integer(number) => {
                out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes())
            }
            Value::Number(json) | Value::Raw(json) => out.extend_from_slice(json.as_bytes()),
            Value::Text(text) => write_text(text, out),
            Value::Array(items) => write_list(b'[', items, b']', out, Value::write),
            Value::Object(fields) => write_list(b'{', fields, b'}', out, |(name, value), out| {
                write_text(name, out);
                out.push(b':');
                value.write(out);
            }),
        }
    }
}

pub fn write_list<T>(
    open: u8,
    items: impl IntoIterator<Item = T>,
    close: u8,
    out: &mut Vec<u8>,
    mut write_item: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write_item(item, out);
    }
    out.push(close);
}

pub fn write_text(text: &str, out: &mut Vec<u8>) {
    // Folding without an early exit lets the compiler scan many bytes at a time.
    let needs_escapes = text.bytes().fold(false, |found, byte| {
        found | (byte < 0x20) | (byte == b'"') | (byte == b'\\')
    });
    if needs_escapes {
        serde_json::to_writer(out, text).expect("a string always serialises into memory");
    } else {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    }
}
