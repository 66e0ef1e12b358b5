//! Maps lists of objects as `nested`, so that a query can ask for several fields of one item.

use serde_json::{Map, Value, json};

use crate::transform::Kind;

pub fn map_lists(document: &Kind, draft: &mut Value, remarks: &mut Vec<String>) {
    let mut paths = Vec::new();
    let mapping = properties(document, "", &mut paths);
    if paths.is_empty() {
        return remarks.push("found no list of objects to map as nested".to_owned());
    }
    draft["mapping"] = mapping.into();
    remarks.push(format!("mapped as nested: {}", paths.join(", ")));
}

fn properties(object: &Kind, prefix: &str, paths: &mut Vec<String>) -> Map<String, Value> {
    let mut found = Map::new();
    for field in object.fields() {
        let (path, mut mapping) = (format!("{prefix}{}", field.name), Map::new());
        if matches!(field.kind, Kind::Array(_)) && !field.kind.fields().is_empty() {
            mapping.insert("type".to_owned(), json!("nested"));
            paths.push(path.clone());
        }
        let inner = properties(&field.kind, &format!("{path}."), paths);
        if !inner.is_empty() {
            mapping.insert("properties".to_owned(), inner.into());
        }
        if !mapping.is_empty() {
            found.insert(field.name.clone(), mapping.into());
        }
    }
    found
}
