//! Whether an index gives documents back as they were sent.
//!
//! To save space, the engines can leave vectors or everything out of `_source`, and make it up again
//! from the index. Numbers then come back in other digits, and nulls not at all.

use serde_json::Value;

pub const DERIVED_KNN_SOURCE: &str = "index.knn.derived_source.enabled";
pub const EXCLUDE_SOURCE_VECTORS: &str = "index.mapping.exclude_source_vectors";
/// The `index.version.created` from which Elasticsearch excludes vectors unless told otherwise.
const EXCLUDES_VECTORS_SINCE: u64 = 9_035_000;

/// `settings` are flat, as the engine lists them.
pub fn is_kept(settings: &Value, mappings: &Value) -> bool {
    let setting = |key: &str| settings[key].as_str();
    let is_on = |key| setting(key) == Some("true");
    let is_filtered = mappings["_source"].as_object().is_some_and(|options| {
        (options.iter()).any(|(key, value)| key != "enabled" || *value != true)
    });
    let is_synthetic = is_on("index.derived_source.enabled")
        || setting("index.mapping.source.mode")
            .is_some_and(|it| !it.eq_ignore_ascii_case("stored"));
    let created = setting("index.version.created").and_then(|number| number.parse().ok());
    let excludes_vectors = match setting(EXCLUDE_SOURCE_VECTORS) {
        Some(chosen) => chosen == "true",
        None => created >= Some(EXCLUDES_VECTORS_SINCE),
    };
    let loses_vectors = (is_on(DERIVED_KNN_SOURCE) && has_type(mappings, &["knn_vector"]))
        || (excludes_vectors
            && has_type(mappings, &["dense_vector", "sparse_vector", "rank_vectors"]));
    !(is_filtered || is_synthetic || loses_vectors)
}

/// Whether any field or dynamic template of `mapping` has one of these types.
pub fn has_type(mapping: &Value, types: &[&str]) -> bool {
    match mapping {
        Value::Object(entries) => entries.iter().any(|(key, inner)| match inner.as_str() {
            Some(name) => key == "type" && types.contains(&name),
            None => key != "_meta" && has_type(inner, types),
        }),
        Value::Array(templates) => templates.iter().any(|inner| has_type(inner, types)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_rebuild_the_source_is_seen() {
        let field = |kind: &str| json!({"properties": {"a": {"type": kind}}});
        let created = |version: &str| json!({"index.version.created": version});
        for (settings, mappings, expected) in [
            (
                json!({"index.derived_source.enabled": "true"}),
                field("long"),
                false,
            ),
            (
                json!({"index.mapping.source.mode": "SYNTHETIC"}),
                field("long"),
                false,
            ),
            (
                json!({"index.mapping.source.mode": "STORED"}),
                field("long"),
                true,
            ),
            (
                json!({DERIVED_KNN_SOURCE: "true"}),
                field("knn_vector"),
                false,
            ),
            (json!({DERIVED_KNN_SOURCE: "true"}), field("long"), true),
            (created("9039001"), field("dense_vector"), false),
            (created("8536000"), field("dense_vector"), true),
            (json!({}), json!({"_source": {"excludes": ["a"]}}), false),
        ] {
            assert_eq!(
                is_kept(&settings, &mappings),
                expected,
                "{settings} {mappings}"
            );
        }
    }
}
