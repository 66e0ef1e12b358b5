//! The byte-order mark, which Windows programs put at the start of UTF-8 text.

pub const MARK: &str = "\u{feff}";

pub fn strip(text: &str) -> &str {
    &text[text.len() - strip_bytes(text.as_bytes()).len()..]
}

/// Text that has passed through several programs may have a mark from each.
pub fn strip_bytes(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_prefix(MARK.as_bytes()) {
        bytes = rest;
    }
    bytes
}
