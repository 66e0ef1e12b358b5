//! `mapping`: the user's mappings of fields. It changes no document.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::Field;
use super::step::{Compiled, Context, Transform, as_warning};
use super::user_mapping::{Mapping, merge, merge_property};
use crate::problem::{Place, Problem, nearest};

pub const TRANSFORM: Transform = Transform {
    name: "mapping",
    on_scalars: true,
    compile,
    schema: |generator| generator.subschema_for::<Options>(),
};

/// The search engine's mapping of each field, by its final name.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "FieldMappings")]
struct Options(IndexMap<String, Mapping>);

fn compile(json: &Json, place: &Place, context: &mut Context) -> Compiled {
    let Options(mut mappings) = context.read(json, place)?;
    // A field mapped under both its names takes the mapping under the final one.
    mappings.sort_by_cached_key(|name, _| context.item.lists(name));
    for (written, mapping) in mappings {
        let place = place.key(&written);
        let Some(name) = final_name(&written, context) else {
            let message = format!("a scalar child has one value, so {written:?} is not mapped");
            let problem = Problem::warning(message).suggest(&written, context.item.names());
            context.report(problem, &place);
            continue;
        };
        let names = match context.item.follow(&name) {
            Ok((names, _)) => names,
            Err(problem) => {
                // Mapping a field that no document has is allowed: `copy_to` or a pipeline fills it.
                if nearest(&name, context.item.names()).is_some() {
                    let consequence = "its mapping applies to nothing in the row";
                    context.report(as_warning(problem, consequence), &place);
                }
                vec![name]
            }
        };
        attach(&mut context.item, &names, mapping);
    }
    None
}

fn final_name(written: &str, context: &Context) -> Option<String> {
    let name = if context.item.lists(written) {
        written
    } else if context.scalar {
        // Any word but another column is taken for the child's label.
        let value = context.item.names().last();
        value.filter(|_| !context.is_column(written))?
    } else {
        context.new_name(written).unwrap_or(written)
    };
    Some(name.to_owned())
}

fn attach(field: &mut Field, names: &[String], mapping: Mapping) {
    let Some((name, rest)) = names.split_first() else {
        return merge(&mut field.mapping, mapping);
    };
    if let Some(member) = field.member_mut(name) {
        return attach(member, rest, mapping);
    }
    let mut unlisted = Field::new(name, super::Kind::Unknown);
    attach(&mut unlisted, rest, mapping);
    merge_property(&mut field.mapping, name, unlisted.mapping);
}
