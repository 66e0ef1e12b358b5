//! What is sent to the engine, and what comes back.

use std::time::Duration;

use bytes::Bytes;
use elasticsearch::http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::Error;

/// Everything but RFC 3986's unreserved characters, which is also what SigV4 asks for.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
/// Commas and stars keep their meaning in a list of indices.
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b',').remove(b'*');

#[derive(Clone, Debug)]
pub struct Request {
    pub(super) method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    /// With its content type.
    pub(super) body: Option<(&'static str, Bytes)>,
    pub(super) timeout: Option<Duration>,
    pub(super) read_only: bool,
}

impl Request {
    /// Each item of `path` is one segment, whatever characters it has.
    pub fn new(method: Method, path: &[&str]) -> Request {
        let encode = |segment: &&str| utf8_percent_encode(segment, RESERVED_IN_PATH).to_string();
        let segments: Vec<String> = path.iter().map(encode).collect();
        Request::to(method, format!("/{}", segments.join("/")))
    }

    /// `path` comes from one of the `elasticsearch` crate's `…Parts`, which escape what is in them.
    pub fn to(method: Method, path: impl Into<String>) -> Request {
        Request {
            method,
            path: path.into(),
            query: Vec::new(),
            body: None,
            timeout: None,
            read_only: matches!(method, Method::Get | Method::Head),
        }
    }

    pub fn query(mut self, key: &'static str, value: impl Into<String>) -> Request {
        self.query.push((key, value.into()));
        self
    }

    pub fn json(self, body: &serde_json::Value) -> Request {
        self.json_bytes(body.to_string().into())
    }

    pub fn json_bytes(mut self, body: Bytes) -> Request {
        self.body = Some(("application/json", body));
        self
    }

    pub fn ndjson(mut self, body: Bytes) -> Request {
        self.body = Some(("application/x-ndjson", body));
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Request {
        self.timeout = Some(timeout);
        self
    }

    /// Marks a POST that changes nothing, so that it may be sent again.
    pub fn read_only(mut self) -> Request {
        self.read_only = true;
        self
    }

    /// The path and query, relative to a node's URL. None if a segment would vanish from a URL,
    /// which would turn a request about one document into one about its whole index.
    pub(super) fn target(&self) -> Option<String> {
        let mut target = self.path.strip_prefix('/')?.to_owned();
        let vanishes = |segment| matches!(segment, "" | "." | "..");
        if !target.is_empty() && target.split('/').any(vanishes) {
            return None;
        }
        for (position, (key, value)) in self.query.iter().enumerate() {
            target.extend([if position == 0 { "?" } else { "&" }, key, "="]);
            target.extend(utf8_percent_encode(value, RESERVED));
        }
        Some(target)
    }
}

/// An answer with a status of 2xx.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Bytes,
}

impl Reply {
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::InDoubt(format!(
                "cannot read the search engine's reply: {error}; check that ELASTICSEARCH_URL names Elasticsearch or OpenSearch itself"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_within_its_segment_or_value() {
        let request = Request::new(Method::Get, &["a,b*", "_doc", "x/y?z#%é +:"]);
        let target = request.query("q", "a&b=c d,*").query("n", "1").target();
        let expected = "a,b*/_doc/x%2Fy%3Fz%23%25%C3%A9%20%2B%3A?q=a%26b%3Dc%20d%2C%2A&n=1";
        assert_eq!(target.unwrap(), expected);
    }

    #[test]
    fn a_segment_that_would_vanish_is_refused() {
        for id in ["", ".", ".."] {
            assert_eq!(
                Request::new(Method::Delete, &["books", "_doc", id]).target(),
                None
            );
        }
        assert_eq!(Request::new(Method::Get, &[]).target().unwrap(), "");
    }
}
