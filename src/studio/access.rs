//! Who may talk to the studio: a page that we served, at our own address, with the token.
//!
//! The token stops other users of the machine. `Host` stops a site whose name is made to resolve to
//! loopback, and `Origin` stops a site that posts across origins.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Access {
    pub token: String,
    /// Lets the code editor add its style sheet.
    pub style_nonce: String,
}

impl Access {
    pub fn random() -> Access {
        let secret = || hex::encode(rand::random::<[u8; 24]>());
        Access {
            token: secret(),
            style_nonce: secret(),
        }
    }

    fn objection(&self, request: &Request) -> Option<(StatusCode, &'static str)> {
        let header = |name| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap_or(""))
        };
        let host = header(header::HOST).unwrap_or("");
        if !is_loopback(host) {
            return Some((
                StatusCode::FORBIDDEN,
                "The studio answers only at a loopback address.",
            ));
        }
        if header(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host))
        {
            return Some((
                StatusCode::FORBIDDEN,
                "The studio answers only its own page.",
            ));
        }
        let query = request.uri().query().unwrap_or("");
        let token = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("token="));
        // Comparing digests takes a time that says nothing about the token.
        (token.map(Sha256::digest) != Some(Sha256::digest(&self.token))).then_some((
            StatusCode::UNAUTHORIZED,
            "Open the whole address that `pg2search studio` printed. Its token changes at each start.",
        ))
    }

    fn content_policy(&self) -> String {
        format!(
            "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{}'; img-src data:; \
             connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            self.style_nonce
        )
    }
}

/// Any port will do, because a tunnel may forward ours under another.
fn is_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    LOOPBACK_NAMES.contains(&name)
}

pub async fn check(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    if let Some(objection) = access.objection(&request) {
        return objection.into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        );
    }
    let policy = access
        .content_policy()
        .try_into()
        .expect("the policy is plain ASCII");
    headers.insert(header::CONTENT_SECURITY_POLICY, policy);
    response
}
