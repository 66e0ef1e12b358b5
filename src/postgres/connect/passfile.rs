//! Finds a password in a `.pgpass` file, which is read at each login so that it can be rotated.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::settings::{Host, Secret};

/// Sockets in these folders count as `localhost`, as in the usual builds of libpq.
const USUAL_SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

pub fn lookup(path: &Path, host: &Host, database: &str, user: &str) -> Option<Secret> {
    let shown = path.display();
    if path.metadata().ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!("{shown} is ignored because others can read it; run chmod 0600 on it");
        return None;
    }
    let text = std::fs::read_to_string(path)
        .inspect_err(|error| tracing::warn!("cannot read {shown}: {error}"))
        .ok()?;
    let port = host.port.to_string();
    let under = |name| find(&text, [name, &port, database, user]);
    let local = USUAL_SOCKET_FOLDERS.contains(&host.name.as_str());
    under(&host.name).or_else(|| under("localhost").filter(|_| local))
}

fn find(text: &str, wanted: [&str; 4]) -> Option<Secret> {
    let lines = crate::bom::strip(text).lines();
    lines
        .filter(|line| !line.starts_with('#'))
        .find_map(|mut line| {
            for wanted in wanted {
                let any = line.starts_with("*:");
                let (value, rest) = field(line);
                line = rest.filter(|_| any || value == wanted)?;
            }
            Some(Secret::new(field(line).0))
        })
}

/// The text up to the first unescaped colon, and what follows that colon.
fn field(line: &str) -> (String, Option<&str>) {
    let mut value = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (value, Some(characters.as_str())),
            '\\' => value.push(characters.next().unwrap_or('\\')),
            _ => value.push(character),
        }
    }
    (value, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_wins() {
        let text = "\u{feff}db:1:shop:ann:one\r\n#*:*:*:*:no\nshort:line\n\\*:*:*:*:star\n\
                    \\:\\:1:*:*:ann:a\\:b\\\\c:extra\n*:*:shop:*:last";
        let found = |wanted| find(text, wanted).map(|it| it.expose().to_owned());
        assert_eq!(found(["db", "1", "shop", "ann"]).unwrap(), "one");
        assert_eq!(found(["::1", "2", "shop", "ann"]).unwrap(), "a:b\\c");
        assert_eq!(found(["db", "2", "shop", "bob"]).unwrap(), "last");
        assert_eq!(found(["db", "1", "other", "ann"]), None);
    }
}
