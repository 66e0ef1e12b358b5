//! Splits a PostgreSQL URL into libpq's keywords.
//!
//! It is no ordinary URL: it may list several hosts, or have a user and no host.

use percent_encoding::percent_decode_str;

use crate::problem::Problem;

pub(super) const ENCODE_PASSWORD: &str =
    "in a user name or password write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25";
const FORM: &str = "write it as postgres://user:password@host:5432/database";

/// The keywords that the URL sets, in order. No problem quotes a part that could be a password.
pub(super) fn keywords(
    url: &str,
    origin: &str,
    known: &[&'static str],
) -> Result<Vec<(&'static str, String)>, Problem> {
    let malformed = |why: &str, fix: &str| Problem::error(format!("{origin} {why}")).fix(fix);
    let decode = |part: &str| match percent_decode_str(part).decode_utf8() {
        Ok(text) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(malformed("has a % that encodes no text", ENCODE_PASSWORD)),
    };
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    // SQLAlchemy adds its driver: postgresql+psycopg2.
    if !matches!(scheme.split('+').next(), Some("postgres" | "postgresql")) {
        return Err(malformed("is not a PostgreSQL URL", FORM));
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let stray_at = || malformed("has an @ after its host", ENCODE_PASSWORD);
    if database.contains('@') {
        return Err(stray_at());
    }

    let (hosts, ports): (Vec<&str>, Vec<&str>) = servers.split(',').map(host_and_port).unzip();
    let mut keywords = vec![
        ("user", decode(user)?),
        ("password", decode(password)?),
        ("host", decode(&hosts.join(","))?),
        ("port", ports.join(",")),
        ("dbname", decode(database)?),
    ];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        match known.iter().find(|known| **known == name) {
            Some(keyword) => keywords.push((keyword, decode(value)?)),
            None if pair == "ssl=true" => keywords.push(("sslmode", "require".to_owned())),
            None if query.contains('@') => return Err(stray_at()),
            None if query.contains("password=") => {
                let fix = "remove it; in a password write & as %26";
                return Err(malformed("has an unsupported parameter", fix));
            }
            None => {
                let problem = malformed(
                    &format!("has the unsupported parameter {name:?}"),
                    "remove it",
                );
                return Err(
                    problem.suggest(name, crate::problem::nearest(name, known.iter().copied()))
                );
            }
        }
    }
    keywords.retain(|(_, value)| !value.is_empty());
    Ok(keywords)
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}
