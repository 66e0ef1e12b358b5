//! A private node with TLS and the engine's own security.

use axum::http::{Method, StatusCode, Uri, header};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::support::*;

pub const PASSWORD: &str = "Correct-Horse-7-battery";

pub struct Secured {
    /// The superuser's way in, over plain HTTP.
    pub admin: Engine,
    node: PrivateSearch,
    certificates: Certificates,
    _serving: DropGuard,
}

impl Secured {
    pub fn start() -> Secured {
        let certificates = Certificates::new();
        let mut node = PrivateSearch::create(1, "security", &[]);
        for file in ["ca.crt", "server.crt", "server.key"] {
            std::fs::write(node.folder(0).join(file), certificates.read(file)).unwrap();
        }
        let serving = CancellationToken::new();
        let url = node.url(0).replace("http", "https");
        let admin = Engine::new(&as_superuser(url, &certificates, serving.clone()));
        node.start_behind(&admin);
        Secured {
            admin,
            node,
            certificates,
            _serving: serving.drop_guard(),
        }
    }

    /// A case whose commands reach the node itself, and log in as the user of the case's name.
    pub fn case(&self, label: &str) -> Case {
        let case = Case::on(label, &shared_pg_url(), self.admin.url());
        case.set_env(
            "ELASTICSEARCH_URL",
            &self.node.url(0).replace("http", "https"),
        );
        case.set_env("ELASTICSEARCH_CA_CERTS", &self.certificates.path("ca.crt"));
        case
    }

    /// The role in deploy/ for this engine, with the case's index in place of `books`.
    pub fn documented_role(&self, case: &Case) -> Value {
        let text = match self.admin.is_opensearch() {
            true => include_str!("../../../deploy/opensearch-role.json"),
            false => include_str!("../../../deploy/elasticsearch-role.json"),
        };
        serde_json::from_str(&text.replace("books", &case.name)).unwrap()
    }

    /// The requests that OpenSearch has refused. Elasticsearch logs them only under a paid licence.
    pub fn refusals(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.node.folder(0).join("server.log")).unwrap();
        let refusals = log
            .lines()
            .filter(|line| line.contains("-level perm match"));
        refusals.map(str::to_owned).collect()
    }

    /// Makes the case's later commands log in as a new user who has only `role`.
    pub fn log_in(&self, case: &Case, role: &Value) {
        let name = format!("u{:08x}", rand::random::<u32>());
        let (roles, users, key) = match self.admin.is_opensearch() {
            true => (
                "_plugins/_security/api/roles",
                "_plugins/_security/api/internalusers",
                "opendistro_security_roles",
            ),
            false => ("_security/role", "_security/user", "roles"),
        };
        self.admin.put(&format!("/{roles}/{name}"), role.clone());
        self.admin.put(
            &format!("/{users}/{name}"),
            json!({"password": PASSWORD, key: [name]}),
        );
        case.set_env("ELASTICSEARCH_USER", &name);
        case.set_env("ELASTICSEARCH_PASSWORD", PASSWORD);
    }
}

/// The URL of a proxy that passes each request to `url`, with the superuser's login.
fn as_superuser(url: String, certificates: &Certificates, serving: CancellationToken) -> String {
    let authority = reqwest::Certificate::from_pem(&certificates.read("ca.crt")).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .add_root_certificate(authority);
    let client = client.build().unwrap();
    let pass_on = async move |method: Method, uri: Uri, body: Bytes| {
        let request = client
            .request(method, format!("{url}{uri}"))
            .basic_auth("admin", Some("admin-secret"))
            .header(header::CONTENT_TYPE, "application/json");
        match request.body(body).send().await {
            Ok(answer) => (answer.status(), answer.bytes().await.unwrap_or_default()),
            Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:?}").into()),
        }
    };
    let listener = RUNTIME
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let own = format!("http://{}", listener.local_addr().unwrap());
    let server = axum::serve(listener, axum::Router::new().fallback(pass_on));
    RUNTIME.spawn(serving.run_until_cancelled_owned(server.into_future()));
    own
}
