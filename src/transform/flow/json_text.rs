//! Sends JSON as its text where it is mapped as text, since the engines refuse an object there.
//!
//! What they take as it is stays so: a list of strings that is mapped as `keyword` is still found by
//! each of them.

use serde_json::Value as Json;

use crate::json::{MAX_DEPTH, Value};
use crate::schema::Output;
use crate::transform::step::{Step, each_object};
use crate::transform::user_mapping::{self, Mapping};
use crate::transform::{Kind, Rejection};

const TEXT_TYPES: [&str; 4] = ["text", "keyword", "match_only_text", "wildcard"];

pub enum JsonText {
    Here,
    InItems(Box<JsonText>),
    InFields(Vec<(String, JsonText)>),
}

impl JsonText {
    /// Absent where no JSON is mapped as text, or a pipeline is to get the JSON itself.
    pub fn of(output: &Output, kind: &Kind) -> Option<JsonText> {
        if output.pipeline.is_some() || output.setting.as_ref().is_some_and(names_a_pipeline) {
            return None;
        }
        JsonText::find(kind, &user_mapping::of_output(output, kind, Mapping::new()))
    }

    fn find(kind: &Kind, mapping: &Mapping) -> Option<JsonText> {
        match kind {
            Kind::Unknown => {
                let name = mapping.get("type")?.as_str()?;
                TEXT_TYPES.contains(&name).then_some(JsonText::Here)
            }
            Kind::Array(item) => Some(JsonText::InItems(JsonText::find(item, mapping)?.into())),
            Kind::Object(fields) => {
                let found = Vec::from_iter(fields.iter().filter_map(|field| {
                    let inner = user_mapping::dotted_property(mapping, &field.name)?;
                    Some((field.name.clone(), JsonText::find(&field.kind, inner)?))
                }));
                (!found.is_empty()).then_some(JsonText::InFields(found))
            }
            _ => None,
        }
    }
}

impl Step for JsonText {
    fn apply<'a>(&'a self, value: &mut Value<'a>) -> Result<(), Rejection> {
        match self {
            JsonText::Here if holds_an_object(value, MAX_DEPTH) => {
                let text = String::from_utf8(value.to_bytes());
                *value = Value::Text(text.expect("JSON is written from valid text").into());
                Ok(())
            }
            JsonText::Here => Ok(()),
            JsonText::InItems(inner) if value.is_array() => match value.open() {
                Value::Array(items) => items.iter_mut().try_for_each(|item| inner.apply(item)),
                _ => Ok(()),
            },
            JsonText::InItems(inner) => inner.apply(value),
            JsonText::InFields(wanted) => each_object(value, &mut |fields| {
                for (name, inner) in wanted {
                    if let Some((_, value)) = fields.iter_mut().find(|(key, _)| key == name) {
                        inner.apply(value)?;
                    }
                }
                Ok(())
            }),
        }
    }
}

fn holds_an_object(value: &Value, levels: usize) -> bool {
    let is_inside = || {
        levels == 0
            || value
                .members()
                .any(|item| holds_an_object(&item, levels - 1))
    };
    value.is_object() || (value.is_array() && is_inside())
}

fn names_a_pipeline(settings: &Mapping) -> bool {
    settings.iter().any(|(name, value)| match value {
        Json::Object(inner) => name == "index" && names_a_pipeline(inner),
        _ => name.ends_with("default_pipeline") || name.ends_with("final_pipeline"),
    })
}
