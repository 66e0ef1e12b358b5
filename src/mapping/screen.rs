//! One quick pass over a document, for what must be seen to before the engine gets it.

use super::DEPTH_LIMIT;

/// From here on, a double stands for several integers.
const FIRST_INEXACT: &[u8] = b"9007199254740992";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Signs {
    /// A path may be past the depth limit. The engine can spend hours on refusing a long one.
    pub is_deep: bool,
    pub has_wide_integer: bool,
}

pub fn is_wide_integer(number: &[u8]) -> bool {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    (digits.len(), digits) >= (FIRST_INEXACT.len(), FIRST_INEXACT)
        && digits.iter().all(u8::is_ascii_digit)
}

pub fn screen(json: &[u8]) -> Signs {
    // The depth inside each open object or array, and that of the value to come.
    let (mut outer, mut open, mut depth) = ([0; DEPTH_LIMIT + 1], 0, 0);
    let (mut signs, mut at, mut text) = (Signs::default(), 0, 0..0);
    while let Some(byte) = json.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                at = after_text(json, at);
                text = start..at;
            }
            b':' => {
                // An escape may spell a dot.
                let name = json[text.clone()].iter();
                depth = outer[open] + name.filter(|byte| matches!(byte, b'.' | b'\\')).count();
            }
            b'{' | b'[' => {
                (open, depth) = (open + 1, depth + 1);
                if let Some(place) = outer.get_mut(open) {
                    *place = depth;
                }
            }
            b'}' | b']' => {
                open = open.saturating_sub(1);
                depth = outer[open];
            }
            b'0'..=b'9' => {
                while matches!(json.get(at), Some(b'0'..=b'9' | b'.' | b'e' | b'E')) {
                    at += 1;
                }
                signs.has_wide_integer |= is_wide_integer(&json[start..at]);
            }
            _ => {}
        }
        if depth > DEPTH_LIMIT {
            signs.is_deep = true;
            break;
        }
    }
    signs
}

fn after_text(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json
        .get(at..)
        .and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
    {
        at += found + 1;
        if json[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_counts_objects_arrays_and_dots_in_names_only() {
        let is_deep = |json: String| screen(json.as_bytes()).is_deep;
        let dots = |count| "a.".repeat(count);
        assert!(!is_deep(format!(
            r#"{{"{}a": "{}\"{{"}}"#,
            dots(19),
            dots(99)
        )));
        assert!(!is_deep(format!("[{}1]", r#"{"a.b": [{}]},"#.repeat(99))));
        assert!(is_deep(format!(r#"{{"{}a": 1}}"#, dots(20))));
        assert!(is_deep(format!(r#"{{"{0}a": {{"{0}a": 1}}}}"#, dots(10))));
        assert!(is_deep(format!(r#"{{"{}": 1}}"#, r"a\u002e".repeat(30))));
        assert!(is_deep("[".repeat(9999)));
    }

    #[test]
    fn only_integers_that_a_double_blurs_are_wide() {
        let is_wide = |json: &str| screen(json.as_bytes()).has_wide_integer;
        assert!(is_wide("[1, -9007199254740993]"));
        assert!(!is_wide(
            r#"[9007199254740991, 0.9007199254740993, "9007199254740993"]"#
        ));
    }
}
