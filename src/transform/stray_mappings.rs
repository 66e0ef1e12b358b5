//! Mappings of fields that the documents lack, which the engine would take without a word.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::Field;
use super::user_mapping::{self, Mapping};
use crate::problem::{Place, Problem, nearest};
use crate::schema::Output;

/// Keys of the body that creates an index, and of its mappings.
const WRAPPERS: [&str; 4] = ["mappings", "mapping", "properties", "_doc"];

struct Search<'s> {
    /// The fields that the engine fills by `copy_to`.
    filled: HashSet<&'s str>,
    /// A pipeline may add any field.
    has_pipeline: bool,
    /// Whether likely misspellings have been told where they are written.
    knows_misspellings: bool,
    found: Vec<Problem>,
}

pub fn problems(output: &Output, document: &Field) -> Vec<Problem> {
    let of_transforms = user_mapping::of_field(document);
    let mut search = Search {
        filled: HashSet::new(),
        has_pipeline: output.pipeline.is_some(),
        knows_misspellings: false,
        found: Vec::new(),
    };
    let layers = output.mapping.iter().chain(&output.mappings);
    (layers.chain([&of_transforms])).for_each(|layer| copy_targets(layer, &mut search.filled));

    let place = output.place.key("mapping");
    match &output.mapping {
        Some(body) if body.contains_key("dynamic_templates") => {
            search.inside(body, document, "", &place);
        }
        Some(properties) => match wrapper(properties, document) {
            Some(problem) => search.found.push(problem.at(&place)),
            None => search.among(properties, document, "", &place),
        },
        None => {}
    }
    if let Some(body) = &output.mappings {
        search.inside(body, document, "", &output.place.key("mappings"));
    }
    search.knows_misspellings = true;
    search.inside(&of_transforms, document, "", &output.place);
    search.found
}

/// A part of the engine's own body, pasted where the fields belong.
fn wrapper(properties: &Mapping, document: &Field) -> Option<Problem> {
    let key = WRAPPERS.into_iter().find(|key| {
        let Some(Json::Object(inner)) = properties.get(*key) else {
            return false;
        };
        let has_type = inner.get("type").is_some_and(Json::is_string);
        let is_body = ["properties", "dynamic_templates"].map(|key| inner.contains_key(key));
        let is_wrapper = match *key {
            "properties" => !is_body[0] && inner.values().any(Json::is_object),
            _ => is_body.contains(&true),
        };
        is_wrapper && !has_type && !document.lists(key)
    })?;
    let problem = Problem::error(format!(
        "\"mapping\" lists fields, so this maps a field called {key:?}"
    ));
    Some(problem.fix(format!(
        "list the fields directly, or write \"mappings\": {{\"properties\": …}} in place of \"mapping\"; if {key:?} is a field, give it \"type\": \"object\""
    )))
}

fn copy_targets<'m>(mapping: &'m Mapping, found: &mut HashSet<&'m str>) {
    for (key, value) in mapping {
        let items = value.as_array().map(Vec::as_slice);
        for item in items.unwrap_or(std::slice::from_ref(value)) {
            match item {
                Json::String(target) if key == "copy_to" => {
                    let outer = target.match_indices('.').map(|(at, _)| &target[..at]);
                    found.extend(outer.chain([target.as_str()]));
                }
                Json::Object(inner) => copy_targets(inner, found),
                _ => {}
            }
        }
    }
}

impl Search<'_> {
    fn inside(&mut self, mapping: &Mapping, object: &Field, prefix: &str, at: &Place) {
        if let Some(Json::Object(properties)) = mapping.get("properties") {
            self.among(properties, object, prefix, &at.key("properties"));
        }
    }

    fn among(&mut self, properties: &Mapping, object: &Field, prefix: &str, at: &Place) {
        for (name, mapping) in properties {
            let Json::Object(mapping) = mapping else {
                continue;
            };
            let (path, at) = (format!("{prefix}{name}"), at.key(name));
            let problem = match object.follow(name) {
                Ok((_, field)) if field.kind.fields().is_empty() => continue,
                Ok((_, field)) => {
                    self.inside(mapping, &field, &format!("{path}."), &at);
                    continue;
                }
                Err(problem) => problem,
            };
            let needs_no_value = |name: &Json| name == "alias" || name == "constant_keyword";
            if self.filled.contains(&*path) || mapping.get("type").is_some_and(needs_no_value) {
                continue;
            }
            let message = format!("{path:?} is mapped, but these documents have no such field");
            // Another entry may fill it, so only a likely misspelling gets a warning.
            let told = match nearest(name, object.names()) {
                Some(_) if self.knows_misspellings => continue,
                Some(_) => Problem::warning(message),
                None if self.has_pipeline => continue,
                None => Problem::note(message),
            };
            let fix = problem.fix;
            self.found.push(Problem { fix, ..told }.at(&at));
        }
    }
}
