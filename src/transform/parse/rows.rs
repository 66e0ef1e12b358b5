//! What every format writes its rows to, and the limits that all of them keep.

use std::fmt::Display;

use crate::json::{Value, write_list, write_text};
use crate::transform::Rejection;

pub const MOST_BYTES_IN: usize = 32 << 20;
pub const MOST_BYTES_OUT: usize = 64 << 20;
pub const MOST_LEVELS: usize = 100;
pub const MOST_ROWS: usize = 100_000;

/// Why content gives no rows.
pub struct Failure {
    /// Holds nothing of the content.
    pub cause: String,
    /// A parser's own message, which may quote it.
    pub quoting: Option<String>,
}

impl Failure {
    pub fn plain(cause: impl Into<String>) -> Failure {
        Failure {
            cause: cause.into(),
            quoting: None,
        }
    }

    /// On the line where the text `before` it ends. Lines end in LF, CRLF or CR.
    pub fn after(before: &str, cause: impl Display) -> Failure {
        let breaks = before.matches(['\r', '\n']).count() - before.matches("\r\n").count();
        Failure::plain(format!("line {}: {cause}", breaks + 1))
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Failure {
        Failure::plain(rejection.summary)
    }
}

pub fn too_deep() -> String {
    format!("it nests deeper than {MOST_LEVELS} levels")
}

/// Rows go straight to JSON text, so that a cell costs no allocation and the size is always known.
pub struct RowWriter<'r> {
    json: Vec<u8>,
    count: usize,
    /// The name and value of the field that holds the original text.
    raw: Option<(&'r str, Value<'r>)>,
}

impl<'r> RowWriter<'r> {
    pub fn new(raw_name: Option<&'r str>, original: &'r str) -> RowWriter<'r> {
        let mut json = Vec::with_capacity(original.len().min(4096) + 2);
        json.push(b'[');
        RowWriter {
            json,
            count: 0,
            raw: raw_name.map(|name| (name, Value::Text(original.into()))),
        }
    }

    pub fn push<'f>(
        &mut self,
        fields: impl Iterator<Item = (&'f str, &'f Value<'f>)>,
    ) -> Result<(), Failure> {
        if self.count == MOST_ROWS {
            return Err(Failure::plain(format!(
                "it gives more than {MOST_ROWS} rows"
            )));
        }
        if self.count > 0 {
            self.json.push(b',');
        }
        self.count += 1;
        let raw = self.raw.as_ref().map(|(name, text)| (*name, text));
        let own = fields.filter(|(name, _)| raw.is_none_or(|raw| raw.0 != *name));
        // The map shortens the fields' lifetime to that of `raw`.
        let all = own.map(|(name, value)| (name, value as &Value)).chain(raw);
        write_list(b'{', all, b'}', &mut self.json, |(name, value), out| {
            write_text(name, out);
            out.push(b':');
            value.write(out);
        });
        if self.json.len() > MOST_BYTES_OUT {
            let limit = MOST_BYTES_OUT >> 20;
            return Err(Failure::plain(format!(
                "its rows take more than {limit} MiB"
            )));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Value<'static> {
        self.json.push(b']');
        // Raw JSON must be on one line. Outside strings, which escape theirs, a break is only space.
        for byte in &mut self.json {
            *byte = if matches!(*byte, b'\n' | b'\r') {
                b' '
            } else {
                *byte
            };
        }
        let json = String::from_utf8(self.json).expect("JSON is written from text");
        Value::Raw(json.into())
    }
}
