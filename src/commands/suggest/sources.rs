//! The paths into a document that a `shape` can take values from.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::transform::Kind;

const MOST_SAMPLES: usize = 8;
const MOST_SAMPLE_BYTES: usize = 200;
const MOST_LEVELS: usize = 8;
/// Keys that are data, such as ids in a json column, could otherwise be endless.
const MOST_FIELDS: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Value,
    Object,
    List,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourceField {
    /// As JSONPath.
    pub path: String,
    pub keys: Vec<String>,
    #[serde(rename = "kind")]
    pub form: Form,
    /// The path passes through a list, so it gives a list whatever its own form.
    pub repeated: bool,
    /// Different values that were seen, cut short if long.
    #[serde(serialize_with = "as_json_texts")]
    pub samples: Vec<Value>,
    /// For a list: an item itself, as `$`, and then its fields.
    pub items: Vec<SourceField>,
}

fn as_json_texts<S: Serializer>(samples: &[Value], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(samples.iter().map(Value::to_string))
}

/// The fields that `kind` promises, and any more that `documents` show.
pub fn source_fields(kind: &Kind, documents: &[Value]) -> Vec<SourceField> {
    let mut room = MOST_FIELDS;
    let documents: Vec<&Value> = documents.iter().collect();
    let mut fields = outline(kind, &documents, 0, &mut room);
    fields.remove(0);
    fields
}

/// The value itself, as `$`, and then everything in it.
fn outline(kind: &Kind, values: &[&Value], level: usize, room: &mut usize) -> Vec<SourceField> {
    *room = room.saturating_sub(1);
    let form = match kind {
        Kind::Array(_) | Kind::Vector(_) => Form::List,
        Kind::Object(_) => Form::Object,
        _ if values.iter().any(|value| value.is_array()) => Form::List,
        _ if values.iter().any(|value| value.is_object()) => Form::Object,
        _ => Form::Value,
    };
    let mut found = vec![SourceField {
        path: "$".into(),
        keys: Vec::new(),
        form,
        repeated: false,
        samples: samples(values),
        items: Vec::new(),
    }];
    if level == MOST_LEVELS {
        return found;
    }
    if form == Form::List {
        let item = match kind {
            Kind::Array(item) => item,
            _ => &Kind::Unknown,
        };
        let lists = values.iter().filter_map(|value| value.as_array());
        let items = outline(item, &lists.flatten().collect::<Vec<_>>(), level + 1, room);
        found.extend(items[1..].iter().map(|inner| SourceField {
            path: format!("$[*]{}", &inner.path[1..]),
            repeated: true,
            ..inner.clone()
        }));
        found[0].items = items;
        return found;
    }
    for (name, (kind, values)) in members(kind, values) {
        if *room == 0 {
            break;
        }
        for mut inner in outline(kind, &values, level + 1, room) {
            inner.path.insert_str(1, &selector(name));
            inner.keys.insert(0, name.to_owned());
            found.push(inner);
        }
    }
    found
}

type Members<'a> = IndexMap<&'a str, (&'a Kind, Vec<&'a Value>)>;

fn members<'a>(kind: &'a Kind, values: &[&'a Value]) -> Members<'a> {
    let listed = kind.fields().iter();
    let mut members: Members = listed
        .map(|field| (field.name.as_str(), (&field.kind, Vec::new())))
        .collect();
    let objects = values.iter().filter_map(|value| value.as_object());
    for (name, value) in objects.flatten() {
        let member = members.entry(name).or_insert((&Kind::Unknown, Vec::new()));
        member.1.push(value);
    }
    members
}

fn selector(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    match is_plain {
        true => format!(".{name}"),
        false => format!("[{}]", Value::from(name)),
    }
}

fn samples(values: &[&Value]) -> Vec<Value> {
    let mut found = Vec::new();
    for value in values.iter().filter(|value| !value.is_null()) {
        let mut room = MOST_SAMPLE_BYTES;
        let sample = shortened(value, &mut room);
        if !found.contains(&sample) {
            found.push(sample);
        }
        if found.len() == MOST_SAMPLES {
            break;
        }
    }
    found
}

fn shortened(value: &Value, room: &mut usize) -> Value {
    let mut inner = |value| (*room > 0).then(|| shortened(value, room));
    let (short, size) = match value {
        Value::Array(items) => (items.iter().map_while(inner).collect(), 2),
        Value::Object(fields) => {
            let fields = fields.iter();
            let kept = fields.map_while(|(name, value)| Some((name.clone(), inner(value)?)));
            (Value::Object(kept.collect()), 2)
        }
        Value::String(text) if text.len() > MOST_SAMPLE_BYTES => {
            let start = &text[..text.floor_char_boundary(MOST_SAMPLE_BYTES)];
            (format!("{start}…").into(), MOST_SAMPLE_BYTES)
        }
        other => (other.clone(), other.as_str().map_or(0, str::len) + 10),
    };
    *room = room.saturating_sub(size);
    short
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::transform::Field;

    #[test]
    fn fields_come_from_both_the_kind_and_the_documents() {
        let track = Kind::Object(vec![Field::new("title", Kind::Text)]);
        let kind = Kind::Object(vec![
            Field::new("tracks", Kind::array(track)),
            Field::new("extra", Kind::Unknown),
        ]);
        let documents = [json!({"tracks": null, "extra": {"run time": 3, "1": null}})];
        let fields = source_fields(&kind, &documents);
        let paths: Vec<_> = fields.iter().map(|field| field.path.as_str()).collect();
        let expected = [
            "$.tracks",
            "$.tracks[*].title",
            "$.extra",
            r#"$.extra["run time"]"#,
            r#"$.extra["1"]"#,
        ];
        assert_eq!(paths, expected);
        assert_eq!(fields[0].items[1].path, "$.title");
        assert_eq!(fields[3].samples, [json!(3)]);
    }

    #[test]
    fn huge_documents_give_a_bounded_answer() {
        let keys = (0..20_000).map(|n| (format!("k{n}"), json!("é".repeat(500))));
        let fields = source_fields(&Kind::Unknown, &[json!({"all": Value::from_iter(keys)})]);
        assert!(fields.len() <= MOST_FIELDS);
        assert!(fields[0].samples[0].to_string().len() < 3 * MOST_SAMPLE_BYTES);
    }
}
