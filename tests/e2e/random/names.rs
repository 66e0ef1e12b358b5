//! Renamed tables and columns. The rest of the test goes on using their first names.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(')?\b(\w+)").unwrap());

/// From first names to current ones. A column is renamed in every table that has it.
#[derive(Debug, Default)]
pub struct Names {
    pub in_database: BTreeMap<String, String>,
    pub in_file: BTreeMap<String, String>,
}

impl Names {
    /// A name in quotes is a document's field, which is called what the file calls it.
    pub fn sql(&self, sql: &str) -> String {
        replace(sql, &self.in_database, &self.in_file)
    }

    pub fn entry(&self, entry: &Value) -> Value {
        serde_json::from_str(&replace(&entry.to_string(), &self.in_file, &self.in_file)).unwrap()
    }
}

fn replace(
    text: &str,
    bare: &BTreeMap<String, String>,
    quoted: &BTreeMap<String, String>,
) -> String {
    if bare.is_empty() && quoted.is_empty() {
        return text.to_owned();
    }
    let current = |found: &Captures| {
        let (quote, names) = found.get(1).map_or(("", bare), |_| ("'", quoted));
        format!(
            "{quote}{}",
            names.get(&found[2]).map_or(&found[2], String::as_str)
        )
    };
    WORD.replace_all(text, current).into_owned()
}
