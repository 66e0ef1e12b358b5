//! The JSON Schema of schema.json, for editors, made from the types that read it.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value as Json, json};

use super::{TRANSFORMS, flow};
use crate::schema::Entry;

/// The schema of a node's `transform`.
pub fn transform(generator: &mut SchemaGenerator) -> Json {
    json!({
        "description": "Reshapes the node's object, in the order of these keys.",
        "type": "object",
        "properties": Map::from_iter(transforms(generator)),
    })
}

/// The schema of one step of a `flow`. `itself` is how to refer to it.
pub fn flow_step(generator: &mut SchemaGenerator, itself: &Json) -> Json {
    let own = flow::step_schemas(generator, itself).map(Schema::to_value);
    let own = flow::STEPS.map(String::from).into_iter().zip(own);
    json!({
        "description": "One step: an object with one key.",
        "type": "object",
        "properties": Map::from_iter(own.chain(transforms(generator))),
        "additionalProperties": false,
        "minProperties": 1,
        "maxProperties": 1,
    })
}

fn transforms(generator: &mut SchemaGenerator) -> Vec<(String, Json)> {
    let named = TRANSFORMS.iter();
    let named = named.map(|known| (known.name.into(), (known.schema)(generator).to_value()));
    named.collect()
}

pub fn schema_file_json_schema() -> Json {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    let step = json!({"$ref": "#/$defs/FlowStep"});
    let entry = generator.subschema_for::<Entry>();
    let added = [
        ("Transform".into(), transform(&mut generator)),
        ("FlowStep".into(), flow_step(&mut generator, &step)),
    ];
    let mut definitions = generator.take_definitions(true);
    definitions.extend(added);
    for definition in definitions.values_mut() {
        if let Some(transform) = definition.pointer_mut("/properties/transform") {
            *transform = json!({"$ref": "#/$defs/Transform"});
        }
        if let Some(items) = definition.pointer_mut("/properties/flow/items") {
            items.clone_from(&step);
        }
    }
    json!({
        "$schema": generator.settings().meta_schema,
        "title": "pg2search schema.json",
        "description": "Which tables become which documents: one entry for each index.",
        "type": "array",
        "items": entry,
        "minItems": 1,
        "$defs": definitions,
    })
}
