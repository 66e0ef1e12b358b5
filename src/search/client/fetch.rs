//! Downloads a schema.

use std::time::Duration;

use url::Url;

use super::error::root_cause;
use super::web;
use crate::problem::Problem;

const MOST_MEGABYTES: usize = 16;
const PATIENCE: Duration = Duration::from_secs(30);

/// The content at `url`. It carries no credentials but its own, and no message shows those.
pub async fn fetch(url: &str) -> Result<Vec<u8>, Problem> {
    let url = Url::parse(url.trim()).ok();
    let url = url
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            Problem::error("the schema's URL is not valid")
                .fix("write it as https://host/schema.json")
        })?;
    // A path or query may hold a token, and after a stray @ even the host may be a password's start.
    let stray_at = url[url::Position::BeforePath..].contains('@');
    let from = if stray_at {
        "its URL".to_owned()
    } else {
        url.origin().ascii_serialization()
    };
    let failed = |cause: String| {
        Problem::error(format!("cannot download the schema from {from}: {cause}"))
            .fix("check --schema_url or SCHEMA_URL")
    };
    let broken = |error: reqwest::Error| failed(root_cause(&error.without_url()));

    let mut response = web::client_with_system_roots(&url)
        .and_then(|client| client.timeout(PATIENCE).build())
        .map_err(broken)?
        .get(url)
        .send()
        .await
        .map_err(broken)?;
    // A schema can name programs to run, so it comes only from the server that the user named.
    if let Some(origin) = web::redirect_origin(&response) {
        let place = if stray_at {
            ""
        } else {
            &format!(", on {origin}")
        };
        return Err(failed(format!("it redirects to another address{place}"))
            .fix("give the final address in --schema_url or SCHEMA_URL"));
    }
    if !response.status().is_success() {
        return Err(failed(format!("the server answered {}", response.status())));
    }
    let mut content = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        content.extend_from_slice(&chunk);
        if content.len() > MOST_MEGABYTES << 20 {
            return Err(failed(format!("it is larger than {MOST_MEGABYTES} MB")));
        }
    }
    Ok(content)
}
