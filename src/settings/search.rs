//! Where the search engine is and how to log in.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use elasticsearch::http::transport::CloudId;
use percent_encoding::percent_decode_str;
use url::Url;

use super::layers::{Given, Layers};
use super::postgres_url::ENCODE_PASSWORD;
use super::{Secret, Variables};
use crate::problem::Problem;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT_SECONDS: f64 = 86_400.0;

#[derive(Clone, Debug)]
pub struct SearchSettings {
    /// Without credentials.
    pub nodes: Vec<Url>,
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// Encoded, as it is sent.
    pub api_key: Option<Secret>,
    pub bearer: Option<Secret>,
    pub aws: Option<Aws>,
    pub ca_certs: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub verify_certs: bool,
    pub compress: bool,
    pub timeout: Duration,
}

/// Requests are signed for Amazon OpenSearch Service.
#[derive(Clone)]
pub struct Aws {
    pub region: String,
    /// The environment in which to look for credentials.
    pub variables: Variables,
}

impl std::fmt::Debug for Aws {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Aws")
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}

type Login = (Option<String>, Option<Secret>);

impl SearchSettings {
    pub(super) fn read(layers: &Layers) -> SearchSettings {
        let mut nodes = nodes(layers).unwrap_or_default();
        let (user, password) = login(layers, &mut nodes);
        let path = |key| layers.text(key).map(PathBuf::from);
        let timeout = layers.read(
            "search.timeout",
            "seconds, above 0 and up to 86400",
            |text| {
                let seconds: f64 = text.parse().ok()?;
                (seconds > 0.0 && seconds <= LONGEST_TIMEOUT_SECONDS)
                    .then(|| Duration::from_secs_f64(seconds))
            },
        );
        // Ignoring a pin would trust more servers than the user meant to.
        let pin = "ELASTICSEARCH_SSL_ASSERT_FINGERPRINT";
        if layers.variable(pin).is_some() {
            let fix = "unset it, and name the cluster's CA file in ELASTICSEARCH_CA_CERTS";
            layers.report(Problem::error(format!("{pin} is not supported")).fix(fix));
        }
        SearchSettings {
            user,
            password,
            api_key: api_key(layers),
            bearer: layers.text("search.bearer_auth").map(Secret::new),
            aws: aws(layers, &nodes),
            ca_certs: path("search.ca_certs"),
            client_cert: path("search.client_cert"),
            client_key: path("search.client_key"),
            verify_certs: layers.switch("search.verify_certs").unwrap_or(true),
            compress: layers.switch("search.http_compress").unwrap_or(false),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            nodes,
        }
    }
}

/// The highest layer that gives an address decides; within it a URL beats a Cloud ID beats a host.
fn nodes(layers: &Layers) -> Option<Vec<Url>> {
    let ways = ["search.host", "search.cloud_id", "search.url"].into_iter();
    let given = ways.filter_map(|key| Some((key, layers.given(key)?)));
    match given.max_by_key(|(_, given)| given.rank) {
        Some(("search.url", given)) => layers.keep(urls(&given)),
        Some(("search.cloud_id", given)) => {
            let expected = "the Cloud ID as Elastic Cloud shows it, name:letters";
            layers.convert(&given, expected, |id| {
                Some(vec![CloudId::parse(id).ok()?.url])
            })
        }
        _ => from_parts(layers),
    }
}

fn from_parts(layers: &Layers) -> Option<Vec<Url>> {
    let scheme = layers.read("search.scheme", "http or https", |text| {
        ["http", "https"]
            .into_iter()
            .find(|it| it.eq_ignore_ascii_case(text))
    });
    let port = layers.parse("search.port", "a number from 1 to 65535");
    let (scheme, port) = (scheme.unwrap_or("http"), port.map_or(9200, NonZeroU16::get));
    let nodes = |hosts: &str| {
        let node = |host: &str| {
            let host = url::Host::parse(host).or_else(|_| url::Host::parse(&format!("[{host}]")));
            Url::parse(&format!("{scheme}://{}:{port}", host.ok()?)).ok()
        };
        hosts.split(',').map(str::trim).map(node).collect()
    };
    match layers.given("search.host") {
        Some(given) => layers.convert(&given, "a host name, without scheme or port", nodes),
        None => nodes("localhost"),
    }
}

fn urls(given: &Given) -> Result<Vec<Url>, Problem> {
    let malformed =
        |why: &str, fix: &str| Problem::error(format!("{} {why}", given.origin)).fix(fix);
    let form = "write each node as http://host:9200 or https://user:password@host:9200";
    // A comma that no URL follows is part of a password.
    let mut texts: Vec<String> = Vec::new();
    for piece in given.text.trim().trim_end_matches(',').split(',') {
        match texts.last_mut() {
            Some(last) if !piece.contains("://") => last.extend([",", piece]),
            _ => texts.push(piece.to_owned()),
        }
    }
    let parse = |text: &String| {
        let (_, rest) = text.split_once("://").unwrap_or_default();
        let after_host = rest
            .find(['/', '\\', '?', '#'])
            .map_or("", |at| &rest[at..]);
        if after_host.contains('@') {
            return Err(malformed("has an @ after its host", ENCODE_PASSWORD));
        }
        let url = Url::parse(text).map_err(|why| malformed(&format!("is no URL: {why}"), form))?;
        if !matches!(url.scheme(), "http" | "https") {
            Err(malformed("does not start with http:// or https://", form))
        } else if url.query().is_some() || url.fragment().is_some() {
            Err(malformed("has a ? or # part", form))
        } else if url.host_str().is_some_and(|host| host.contains(',')) {
            Err(malformed("lists a node without its scheme", form))
        } else {
            Ok(url)
        }
    };
    texts.iter().map(parse).collect()
}

/// Takes the credentials out of the URLs. The first that has any speaks for all.
fn login(layers: &Layers, nodes: &mut [Url]) -> Login {
    let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let (mut user, mut password): Login = (None, None);
    for node in nodes {
        if user.is_none() && !node.username().is_empty() {
            user = Some(decode(node.username()));
            password = node.password().map(decode).map(Secret::new);
        }
        // These fail only for URLs without a host, which http and https ones never are.
        let _ = (node.set_username(""), node.set_password(None));
    }
    let pair = |text: &str, separators: &[char]| {
        let (user, password) = text.split_once(separators)?;
        Some((Some(user.to_owned()), Some(password.to_owned().into())))
    };
    let http_auth = layers.read("search.http_auth", "user,password", |text| {
        pair(text, &[',', ':'])
    });
    let basic_auth = layers.read(
        "search.basic_auth",
        "user:password, or its base64",
        |text| {
            pair(text, &[':'])
                .or_else(|| pair(str::from_utf8(&BASE64.decode(text).ok()?).ok()?, &[':']))
        },
    );
    match http_auth.or(basic_auth) {
        Some(login) if user.is_none() => login,
        _ => (
            user.or_else(|| layers.text("search.user")),
            password.or_else(|| layers.secret("search.password")),
        ),
    }
}

fn api_key(layers: &Layers) -> Option<Secret> {
    let key = layers.text("search.api_key")?;
    Some(Secret::new(match layers.text("search.api_key_id") {
        Some(id) => BASE64.encode(format!("{id}:{key}")),
        None if key.contains(':') => BASE64.encode(key),
        None => key,
    }))
}

fn aws(layers: &Layers, nodes: &[Url]) -> Option<Aws> {
    // Amazon's endpoints are <domain>.<region>.<es or aoss>.amazonaws.com.
    let labels: Vec<&str> = nodes.first()?.host_str()?.split('.').collect();
    let in_host = labels.windows(3).find_map(|labels| match labels {
        [region, service @ ("es" | "aoss"), "amazonaws"] => Some((*region, *service)),
        _ => None,
    });
    if layers.switch("search.aws_serverless") == Some(true)
        || in_host.is_some_and(|(_, service)| service == "aoss")
    {
        let problem = Problem::error(
            "Amazon OpenSearch Serverless is not supported, because it cannot list an index's documents",
        );
        layers.report(problem.fix("use a domain of Amazon OpenSearch Service"));
        return None;
    }
    if !layers.switch("search.aws_hosted").unwrap_or(false) {
        return None;
    }
    let variable = |name| layers.variable(name).map(|given| given.text);
    let region = layers
        .text("search.aws_region")
        .or(in_host.map(|(region, _)| region.to_owned()))
        .or_else(|| variable("AWS_REGION"))
        .or_else(|| variable("AWS_DEFAULT_REGION"))
        .ok_or_else(|| {
            Problem::error("signing for AWS needs a region").fix("set ELASTICSEARCH_AWS_REGION")
        });
    Some(Aws {
        region: layers.keep(region)?,
        variables: layers.variables.clone(),
    })
}
