//! Where PostgreSQL is and how to log in: the URL first, then its parts, then libpq's variables.

use std::collections::HashMap;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use super::layers::{Given, Layers};
use super::{Secret, postgres_url};
use crate::problem::Problem;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_CONNECT_SECONDS: u64 = 10;

/// The libpq keywords that we obey, with the variable that libpq reads for each.
pub(super) const KEYWORDS: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("dbname", "PGDATABASE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("application_name", "PGAPPNAME"),
    ("options", "PGOPTIONS"),
];

/// Keywords for what we decide ourselves; none of them guards the connection.
const IGNORED_KEYWORDS: &[&str] = &[
    "client_encoding",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
    "target_session_attrs",
    "tcp_user_timeout",
];

/// The settings that are parts of a URL, with their keywords.
const PARTS: &[(&str, &str)] = &[
    ("host", "host"),
    ("port", "port"),
    ("user", "user"),
    ("password", "password"),
    ("database", "dbname"),
    ("sslmode", "sslmode"),
    ("sslrootcert", "sslrootcert"),
];

#[derive(Clone, Debug)]
pub struct PostgresSettings {
    pub password: Option<Secret>,
    /// Where `init` looks by default.
    pub database: Option<String>,
    pub primary: Endpoint,
    pub standby: Option<Endpoint>,
    /// Where the standby's differs from `password`.
    pub standby_password: Option<Secret>,
}

/// One server, which may be at any of several hosts.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub hosts: Vec<Host>,
    pub user: String,
    pub passfile: Option<PathBuf>,
    pub sslmode: SslMode,
    /// A file, or the word `system`.
    pub sslrootcert: Option<PathBuf>,
    pub sslcrl: Option<PathBuf>,
    pub sslcert: Option<PathBuf>,
    pub sslkey: Option<PathBuf>,
    pub channel_binding: ChannelBinding,
    pub connect_timeout: Duration,
    pub application_name: String,
    pub options: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// A host name, an IP address, or the folder of a Unix socket.
    pub name: String,
    /// Where to connect without looking `name` up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn socket(&self) -> Option<PathBuf> {
        (self.name.starts_with('/') && self.address.is_none())
            .then(|| PathBuf::from(&self.name).join(format!(".s.PGSQL.{}", self.port)))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.socket() {
            Some(path) => path.display().fmt(out),
            None if self.name.contains(':') => write!(out, "[{}]:{}", self.name, self.port),
            None => write!(out, "{}:{}", self.name, self.port),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ChannelBinding {
    Disable,
    Prefer,
    Require,
}

type Keywords = HashMap<&'static str, Given>;

impl PostgresSettings {
    pub(super) fn read(layers: &Layers) -> PostgresSettings {
        let mut primary: Keywords = KEYWORDS
            .iter()
            .filter_map(|(keyword, variable)| Some((*keyword, layers.variable(variable)?)))
            .collect();
        primary.extend(section(layers, "postgres"));
        if !primary.contains_key("host") && layers.variable("PGSERVICE").is_some() {
            let problem = Problem::error("PGSERVICE is set, but service files are not supported");
            layers.report(problem.fix("set PG_URL"));
        }
        let password = |from: &Keywords| Some(Secret::new(from.get("password")?.text.clone()));
        let own = section(layers, "standby");
        let standby_password = password(&own);
        let wanted = own.contains_key("host") || layers.text("standby.url").is_some();
        let standby = wanted.then(|| {
            let mut keywords = primary.clone();
            keywords.remove("hostaddr");
            if layers.text("standby.url").is_some() {
                keywords.remove("port");
            }
            keywords.extend(own);
            endpoint(layers, &keywords)
        });
        PostgresSettings {
            password: password(&primary),
            database: primary.get("dbname").map(|given| given.text.clone()),
            primary: endpoint(layers, &primary),
            standby,
            standby_password,
        }
    }
}

/// A URL beats its parts, unless they come from a higher layer. They fill what it leaves out,
/// except for its address: a URL without a port means the default port.
fn section(layers: &Layers, section: &str) -> Keywords {
    let given = |name: &str| {
        let given = layers.given(&format!("{section}.{name}"));
        given.filter(|given| !given.text.is_empty())
    };
    let url = given("url");
    let mut keywords = Keywords::new();
    if let Some(url) = &url {
        let obeyed = KEYWORDS.iter().map(|(keyword, _)| *keyword);
        let known: Vec<&str> = obeyed.chain(IGNORED_KEYWORDS.iter().copied()).collect();
        let parsed = postgres_url::keywords(&url.text, &url.origin, &known);
        for (keyword, text) in layers.keep(parsed).unwrap_or_default() {
            let (origin, rank) = (format!("the {keyword} in {}", url.origin), url.rank);
            keywords.insert(keyword, Given { text, origin, rank });
        }
    }
    for (name, keyword) in PARTS {
        let Some(part) = given(name) else { continue };
        let fills = !keywords.contains_key(keyword) && !matches!(*keyword, "host" | "port");
        if fills || url.as_ref().is_none_or(|url| part.rank > url.rank) {
            keywords.insert(keyword, part);
        }
    }
    keywords
}

fn endpoint(layers: &Layers, keywords: &Keywords) -> Endpoint {
    let text = |keyword| keywords.get(keyword).map(|given| given.text.clone());
    let file = |keyword, usual| {
        let named = text(keyword).map(PathBuf::from);
        named.or_else(|| layers.in_home(usual).filter(|path| path.exists()))
    };
    let sslrootcert = file("sslrootcert", ".postgresql/root.crt");
    let system_roots = text("sslrootcert").is_some_and(|name| name == "system");
    let sslmode = match choice(layers, keywords.get("sslmode")) {
        None if system_roots => SslMode::VerifyFull,
        mode => mode.unwrap_or(SslMode::Prefer),
    };
    if system_roots && sslmode != SslMode::VerifyFull {
        let message = "sslrootcert=system proves nothing unless the host name is checked";
        layers.report(Problem::error(message).fix("use sslmode=verify-full"));
    }
    if let Some(given) = keywords.get("gssencmode") {
        let expected = "disable or prefer, and use TLS: GSSAPI is not supported";
        layers.convert(given, expected, |mode| (mode != "require").then_some(()));
    }
    let seconds = keywords
        .get("connect_timeout")
        .and_then(|given| layers.convert(given, "whole seconds", |text| text.parse::<u16>().ok()));
    let seconds = seconds.filter(|seconds| *seconds > 0).map(u64::from);
    Endpoint {
        hosts: hosts(layers, keywords).unwrap_or_default(),
        user: text("user")
            .or_else(|| whoami::username().ok())
            .unwrap_or_else(|| "postgres".to_owned()),
        passfile: file("passfile", ".pgpass"),
        sslmode,
        sslrootcert,
        sslcrl: file("sslcrl", ".postgresql/root.crl"),
        sslcert: file("sslcert", ".postgresql/postgresql.crt"),
        sslkey: file("sslkey", ".postgresql/postgresql.key"),
        channel_binding: choice(layers, keywords.get("channel_binding"))
            .unwrap_or(ChannelBinding::Prefer),
        connect_timeout: Duration::from_secs(seconds.unwrap_or(DEFAULT_CONNECT_SECONDS)),
        application_name: text("application_name").unwrap_or_else(|| "pg2search".to_owned()),
        options: text("options"),
    }
}

fn choice<T: clap::ValueEnum>(layers: &Layers, given: Option<&Given>) -> Option<T> {
    let values = T::value_variants().iter().filter_map(T::to_possible_value);
    let names: Vec<String> = values.map(|value| value.get_name().to_owned()).collect();
    let expected = format!("one of {}", names.join(", "));
    layers.convert(given?, &expected, |text| T::from_str(text, true).ok())
}

/// The items of a list with commas. None when one is not valid.
fn list<T>(
    layers: &Layers,
    given: Option<&Given>,
    expected: &str,
    item: impl Fn(&str) -> Option<T>,
) -> Option<Vec<T>> {
    given.map_or(Some(Vec::new()), |given| {
        layers.convert(given, expected, |text| {
            text.split(',').map(str::trim).map(item).collect()
        })
    })
}

fn hosts(layers: &Layers, keywords: &Keywords) -> Option<Vec<Host>> {
    let expected = "a host name, an IP address or a socket's folder, without port or user";
    let names = list(layers, keywords.get("host"), expected, host_name);
    let ports = list(
        layers,
        keywords.get("port"),
        "a number from 1 to 65535",
        |text| match text {
            "" => Some(DEFAULT_PORT),
            _ => text.parse().ok().map(NonZeroU16::get),
        },
    );
    let addresses = list(layers, keywords.get("hostaddr"), "an IP address", |text| {
        text.parse::<IpAddr>().ok()
    });
    let (mut names, ports, addresses) = (names?, ports?, addresses?);
    if names.is_empty() {
        names = addresses.iter().map(IpAddr::to_string).collect();
    }
    if names.is_empty() {
        names.push("localhost".to_owned());
    }
    let count = names.len();
    if ![0, 1, count].contains(&ports.len()) || ![0, count].contains(&addresses.len()) {
        let message = format!("the ports or addresses do not match the {count} PostgreSQL hosts");
        layers.report(Problem::error(message).fix("give one for each host"));
    }
    let host = |(position, name)| Host {
        name,
        address: addresses.get(position).copied(),
        port: *ports
            .get(position)
            .or(ports.first())
            .unwrap_or(&DEFAULT_PORT),
    };
    Some(names.into_iter().enumerate().map(host).collect())
}

fn host_name(text: &str) -> Option<String> {
    let text = text.trim_matches(['[', ']']);
    let plain = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_');
    let valid = text.starts_with('/') || text.parse::<IpAddr>().is_ok() || text.chars().all(plain);
    valid.then(|| if text.is_empty() { "localhost" } else { text }.to_owned())
}
