//! Reads `./.env` in the dialect of python-dotenv, as PGSync does.
//!
//! The Rust crates read another dialect: they expand a bare `$word` and refuse unquoted spaces,
//! which would change or reject passwords that work today.

use std::path::Path;

use super::layers::SETTINGS;
use crate::problem::Problem;

/// Adds the variables of `./.env` to those that this process lacks, and gives their names.
///
/// Call it before any thread starts, because it changes the environment.
pub fn load_dotenv() -> Result<Vec<String>, Problem> {
    let path = Path::new(".env");
    // A folder of that name is a Python virtual environment.
    if !path.exists() || path.is_dir() {
        return Ok(Vec::new());
    }
    let text = std::fs::read_to_string(path).map_err(|error| {
        Problem::error(format!("cannot read .env: {error}"))
            .fix("make it readable, and save it as UTF-8")
    })?;
    let real = |name: &str| std::env::var(name).ok();
    let mut added = Vec::new();
    // In reverse, since the last line for a name counts.
    for (name, value) in parse(&text, real)?.into_iter().rev() {
        let plain = name.trim_end_matches("_FILE");
        let is_setting = SETTINGS.iter().any(|(_, variable)| *variable == plain);
        if !added.contains(&name)
            && std::env::var_os(&name).is_none_or(|set| is_setting && set.is_empty())
        {
            // SAFETY: no other thread exists yet, as this function's contract says.
            unsafe { std::env::set_var(&name, value) };
            added.push(name);
        }
    }
    Ok(added)
}

pub(super) fn parse(
    text: &str,
    real: impl Fn(&str) -> Option<String>,
) -> Result<Vec<(String, String)>, Problem> {
    if text.contains('\0') {
        return Err(Problem::error(".env holds zero bytes").fix("save it as UTF-8, not UTF-16"));
    }
    let text = crate::bom::strip(text);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut pairs: Vec<(String, String)> = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (line, after_line) = split_line(rest);
        let Some((name, value_at)) = assignment(line) else {
            rest = after_line.trim_start();
            continue;
        };
        let Some((value, after)) = value(&rest[value_at..]) else {
            let number = text[..text.len() - rest.len()].matches('\n').count() + 1;
            let message = format!(".env, line {number}: the quotes of {name} do not match");
            return Err(Problem::error(message)
                .fix("end the value with its opening quote, and put \\ before any inside it"));
        };
        let value = expand(&value, |name| {
            let earlier = pairs.iter().rfind(|(known, _)| known == name);
            earlier
                .map(|(_, value)| value.clone())
                .or_else(|| real(name))
        });
        pairs.push((name.to_owned(), value));
        rest = after.trim_start();
    }
    Ok(pairs)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name that a line sets, and where its value starts.
fn assignment(line: &str) -> Option<(&str, usize)> {
    let (before, _) = line.split_once('=')?;
    let words: Vec<&str> = before.split_whitespace().collect();
    let (["export", name] | [name]) = words[..] else {
        return None;
    };
    let name = name.trim_matches('\'');
    (!name.is_empty() && !name.contains('#')).then_some((name, before.len() + 1))
}

/// The value at the start of `text`, and what follows its last line.
fn value(text: &str) -> Option<(String, &str)> {
    let text = text.trim_start_matches([' ', '\t']);
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let (line, after) = split_line(text);
        let mut hashes = line.match_indices('#').map(|(at, _)| &line[..at]);
        let before_comment = hashes.find(|before| before.ends_with(char::is_whitespace));
        return Some((before_comment.unwrap_or(line).trim_end().to_owned(), after));
    };
    let mut value = String::new();
    let mut characters = text[1..].chars();
    loop {
        match characters.next()? {
            '\\' => {
                let next = characters.next()?;
                match unescape(quote, next) {
                    Some(meant) => value.push(meant),
                    None => value.extend(['\\', next]),
                }
            }
            character if character == quote => break,
            character => value.push(character),
        }
    }
    let (tail, after) = split_line(characters.as_str());
    let tail = tail.trim_start();
    (tail.is_empty() || tail.starts_with('#')).then_some((value, after))
}

fn unescape(quote: char, character: char) -> Option<char> {
    Some(match (quote, character) {
        (_, '\\' | '\'') | ('"', '"') => character,
        ('"', 'a') => '\x07',
        ('"', 'b') => '\x08',
        ('"', 'f') => '\x0c',
        ('"', 'n') => '\n',
        ('"', 'r') => '\r',
        ('"', 't') => '\t',
        ('"', 'v') => '\x0b',
        _ => return None,
    })
}

/// Fills in `${NAME}` and `${NAME:-default}`; any other `$` stays.
fn expand(mut text: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    while let Some((before, opened)) = text.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        expanded.push_str(before);
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        if name.contains(':') {
            expanded.push_str("${");
            text = opened;
        } else {
            expanded.push_str(lookup(name).as_deref().unwrap_or(default));
            text = after;
        }
    }
    expanded + text
}
