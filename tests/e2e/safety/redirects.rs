//! No redirect is followed, so nothing reaches a server that the user did not name.

use axum::http::{StatusCode, header};

use crate::support::*;

const STATUSES: [u16; 5] = [301, 302, 303, 307, 308];
const SIGNED: [(&str, &str); 3] = [
    ("OPENSEARCH_AWS_HOSTED", "true"),
    ("ELASTICSEARCH_AWS_REGION", "eu-west-1"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];

fn letters(name: &str) -> Case {
    let case = Case::new(name);
    case.sql("CREATE TABLE letter (id int PRIMARY KEY, body text); INSERT INTO letter VALUES (1, 'private')");
    case.nodes(serde_json::json!({"table": "letter"}));
    case
}

/// A server that redirects to `target` the requests whose path ends with `ending`, and passes
/// the others to the engine.
fn redirecting(status: u16, ending: &'static str, target: &HttpProxy) -> String {
    let listener = RUNTIME
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let target = target.url();
    let answer =
        async move |method: axum::http::Method, uri: axum::http::Uri, body: bytes::Bytes| {
            let (status, body) = if uri.path().ends_with(ending) {
                (status, Vec::new())
            } else {
                let (path, engine) = (uri.to_string(), Engine::new(&shared_search_url()));
                let forward = move || engine.exchange(method.as_str(), &path, &body).unwrap();
                tokio::task::spawn_blocking(forward).await.unwrap()
            };
            let location = [(header::LOCATION, format!("{target}{uri}"))];
            (StatusCode::from_u16(status).unwrap(), location, body)
        };
    RUNTIME.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    url
}

fn elsewhere() -> HttpProxy {
    HttpProxy::before(&Engine::new(&shared_search_url()))
}

#[test]
fn neither_documents_nor_the_session_token_follow_a_redirect() {
    let (case, target) = (letters("redirected_bulk"), elsewhere());
    for (name, value) in SIGNED {
        case.set_env(name, value);
    }
    case.set_env("AWS_ACCESS_KEY_ID", "TESTKEY");
    case.set_env("AWS_SECRET_ACCESS_KEY", "test-secret");
    case.set_env("AWS_SESSION_TOKEN", "session-token");
    for status in STATUSES {
        case.set_env("ELASTICSEARCH_URL", &redirecting(status, "/_bulk", &target));
        let daemon = case.start(&["run"]);
        daemon.wait_for_line(&["redirects to another address", &target.url()]);
        drop(daemon);
        assert_eq!(target.take_requests().len(), 0, "after a {status}");
    }
}

#[test]
fn the_token_for_a_source_of_credentials_does_not_follow_a_redirect() {
    let (case, target) = (letters("redirected_credentials"), elsewhere());
    for (name, value) in SIGNED {
        case.set_env(name, value);
    }
    let source = format!("{}/keys", redirecting(307, "/keys", &target));
    case.set_env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &source);
    case.set_env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "container-token");
    case.run(&["check"]).fails().says("AWS credentials");
    assert_eq!(target.take_requests().len(), 0);
}

#[test]
fn a_schema_comes_only_from_the_address_that_was_given() {
    let (case, target) = (letters("redirected_schema"), elsewhere());
    for status in STATUSES {
        let url = format!(
            "{}/schema.json?token=s3cret",
            redirecting(status, ".json", &target)
        );
        case.run_exactly(&["check", "--schema_url", &url])
            .fails()
            .says("give the final address")
            .never_says("s3cret");
        assert_eq!(target.take_requests().len(), 0, "after a {status}");
    }
}
