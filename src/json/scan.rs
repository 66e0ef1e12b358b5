//! Finds where the members of an array or object lie in JSON text, without decoding them.
//!
//! The text is known to be valid, so nothing is checked. Should it not be, the members are
//! nonsense, but the scan still ends and nothing panics.

use std::borrow::Cow;
use std::ops::Range;

/// Positions in the scanned text. The name includes its quotes, and is empty in an array.
pub struct Member {
    pub name: Range<usize>,
    pub value: Range<usize>,
}

pub struct Members<'t> {
    bytes: &'t [u8],
    at: usize,
    named: bool,
}

/// The members of `json`; a scalar has none.
pub fn members(json: &str) -> Members<'_> {
    let bytes = json.as_bytes();
    let start = after_space(bytes, 0);
    let opening = bytes.get(start);
    Members {
        bytes,
        at: match opening {
            Some(b'[' | b'{') => start + 1,
            _ => bytes.len(),
        },
        named: opening == Some(&b'{'),
    }
}

impl Members<'_> {
    /// Takes one value and the comma or colon after it.
    fn take(&mut self) -> Option<Range<usize>> {
        let start = after_space(self.bytes, self.at);
        let end = match self.bytes.get(start)? {
            b']' | b'}' => return None,
            b'"' => after_text(self.bytes, start),
            b'[' | b'{' => after_container(self.bytes, start),
            _ => after_word(self.bytes, start),
        };
        self.at = match after_space(self.bytes, end) {
            at if matches!(self.bytes.get(at), Some(b',' | b':')) => at + 1,
            _ => self.bytes.len(),
        };
        Some(start..end)
    }
}

impl Iterator for Members<'_> {
    type Item = Member;

    fn next(&mut self) -> Option<Member> {
        let name = if self.named { self.take()? } else { 0..0 };
        let value = self.take()?;
        Some(Member { name, value })
    }
}

fn after_space(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(u8::is_ascii_whitespace) {
        at += 1;
    }
    at
}

fn after_word(bytes: &[u8], mut at: usize) -> usize {
    while !matches!(bytes.get(at), None | Some(b',' | b']' | b'}' | ..=b' ')) {
        at += 1;
    }
    at
}

/// Most strings, and nearly all keys, end before a vector search would have started.
fn quote_or_escape(bytes: &[u8]) -> Option<usize> {
    let (near, far) = bytes.split_at(bytes.len().min(8));
    let found = near.iter().position(|byte| matches!(byte, b'"' | b'\\'));
    found.or_else(|| Some(near.len() + memchr::memchr2(b'"', b'\\', far)?))
}

fn after_text(bytes: &[u8], opening_quote: usize) -> usize {
    let mut at = opening_quote + 1;
    while let Some(found) = bytes.get(at..).and_then(quote_or_escape) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    bytes.len()
}

fn after_container(bytes: &[u8], mut at: usize) -> usize {
    let mut depth = 0_usize;
    while let Some(&byte) = bytes.get(at) {
        at = if byte == b'"' {
            after_text(bytes, at)
        } else {
            at + 1
        };
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    at
}

/// Decodes a JSON string, borrowing unless it has escapes.
pub fn unquote(quoted: &str) -> Cow<'_, str> {
    let inside = quoted
        .get(1..quoted.len().saturating_sub(1))
        .unwrap_or_default();
    if !inside.as_bytes().contains(&b'\\') {
        return Cow::Borrowed(inside);
    }
    // Half a surrogate pair is valid JSON but no text, so it keeps its escapes.
    serde_json::from_str(quoted).map_or(Cow::Borrowed(inside), Cow::Owned)
}
