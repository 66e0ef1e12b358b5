//! The fields that an index has now, and which of them the engine made up from a first value.

mod fit;

use std::collections::HashMap;

use elasticsearch::indices::IndicesGetParts;
use serde_json::{Value as Json, json};

use crate::mapping::{DEPTH_LIMIT, FIELD_LIMIT, OWN_TEMPLATES, Templates, extent};
use crate::search::Cluster;
use crate::search::client::{Error, Method, Request};
use crate::transform::Kind;
use crate::transform::user_mapping::{Mapping, is_entered, is_off, property};

/// In the `meta` of a field that we mapped in place of the engine.
const MARK: &str = "pg2search";

#[derive(Clone)]
pub struct Layout {
    root: Node,
    rules: Rules,
    /// As the engines count them.
    pub fields: usize,
}

#[derive(Clone)]
struct Rules {
    pub field_limit: usize,
    pub depth_limit: usize,
    /// The user's own.
    pub templates: Templates,
    /// Whether our templates make a double of every number.
    pub has_one_number_type: bool,
    pub is_lenient: bool,
}

#[derive(Clone)]
enum Node {
    Object(Object),
    Text,
    Boolean,
    Number {
        is_lenient: bool,
        is_exact: bool,
    },
    /// The engine has yet to make it, and refuses a document that gives it two kinds of value.
    Pending {
        kind: Kind,
        is_exact: bool,
    },
    /// What it takes is between the user and the engine.
    Declared,
}

#[derive(Clone, Default)]
struct Object {
    pub children: HashMap<String, Node>,
    pub is_dynamic: bool,
    pub is_declared: bool,
    pub is_nested: bool,
}

/// An index's `mappings` and flat `settings`.
pub async fn describe(cluster: &Cluster, index: &str) -> Result<Json, Error> {
    let request = Request::to(Method::Get, IndicesGetParts::Index(&[index]).url())
        .query("flat_settings", "true");
    let mut answer = cluster.json(request).await?;
    Ok(answer.get_mut(index).map(Json::take).unwrap_or_default())
}

/// The mapping of a field that first appears with an integer which a double would blur.
fn exact_number(first: &str) -> Json {
    let meta = json!({MARK: "exact"});
    match first.parse::<i64>() {
        Ok(_) => json!({"type": "long", "coerce": false, "ignore_malformed": true, "meta": meta}),
        Err(_) => json!({"type": "keyword", "ignore_above": 256, "meta": meta}),
    }
}

/// The fields in which the engine skips a malformed value, and keeps the document.
pub fn lenient_fields(mappings: &Json) -> Vec<String> {
    let mut found = Vec::new();
    for (name, inner) in mappings["properties"].as_object().into_iter().flatten() {
        found.extend((inner["ignore_malformed"] == true).then(|| name.clone()));
        found.extend(
            lenient_fields(inner)
                .iter()
                .map(|rest| format!("{name}.{rest}")),
        );
    }
    found
}

impl Layout {
    /// `about` is from [`describe`], and `declared` has the mappings that the index is created with.
    pub fn new(about: &Json, declared: &Json) -> Layout {
        let mappings = about["mappings"].as_object().cloned().unwrap_or_default();
        let setting = |name: &str| about["settings"].get(format!("index.mapping.{name}"));
        let limit = |name| setting(name)?.as_str()?.parse().ok();
        let mut templates = mappings
            .get("dynamic_templates")
            .and_then(Json::as_array)
            .into_iter()
            .flatten();
        let has_one_number_type =
            templates.any(|named| named.get(format!("{OWN_TEMPLATES}long")).is_some());
        let rules = Rules {
            field_limit: limit("total_fields.limit").unwrap_or(FIELD_LIMIT),
            depth_limit: limit("depth.limit").unwrap_or(DEPTH_LIMIT),
            templates: if has_one_number_type {
                Templates::default()
            } else {
                Templates::of(&mappings)
            },
            has_one_number_type,
            is_lenient: !is_off(setting("ignore_malformed")),
        };
        Layout {
            root: rules.node("", &mappings, declared.as_object(), true),
            fields: extent(&mappings).0,
            rules,
        }
    }

    /// False if the user would rather lose a document than a value.
    pub fn is_lenient(&self) -> bool {
        self.rules.is_lenient
    }

    /// The body that adds a field, without changing the objects around it.
    pub fn addition(&self, path: &str, mapping: Json) -> Json {
        fn inside(node: Option<&Node>, names: &[&str], leaf: Json) -> Json {
            let Some((name, rest)) = names.split_first() else {
                return leaf;
            };
            let object = match node {
                Some(Node::Object(object)) => Some(object),
                _ => None,
            };
            let child = object.and_then(|object| object.children.get(*name));
            let mut body = json!({"properties": {*name: inside(child, rest, leaf)}});
            if object.is_some_and(|object| object.is_nested) {
                body["type"] = json!("nested");
            }
            body
        }
        inside(Some(&self.root), &Vec::from_iter(path.split('.')), mapping)
    }
}

impl Rules {
    fn node(
        &self,
        path: &str,
        live: &Mapping,
        declared: Option<&Mapping>,
        is_dynamic: bool,
    ) -> Node {
        if !is_entered(live) || is_off(live.get("subobjects")) {
            return if declared.is_some() {
                Node::Declared
            } else {
                self.leaf(path, live)
            };
        }
        let is_dynamic = live.get("dynamic").map_or(is_dynamic, |dynamic| {
            *dynamic == true || *dynamic == "true" || *dynamic == "runtime"
        });
        let properties = live.get("properties").and_then(Json::as_object);
        let children = properties
            .into_iter()
            .flatten()
            .filter_map(|(name, inner)| {
                let path = if path.is_empty() {
                    name.clone()
                } else {
                    format!("{path}.{name}")
                };
                let declared = declared.and_then(|declared| property(declared, name));
                Some((
                    name.clone(),
                    self.node(&path, inner.as_object()?, declared, is_dynamic),
                ))
            });
        Node::Object(Object {
            children: children.collect(),
            is_dynamic,
            is_declared: declared.is_some(),
            is_nested: live.get("type").is_some_and(|name| name == "nested"),
        })
    }

    /// A type that no first value leads to was added by hand.
    fn leaf(&self, path: &str, live: &Mapping) -> Node {
        let is_marked = live
            .get("meta")
            .is_some_and(|meta| meta.get(MARK).is_some());
        let is_lenient = live.get("ignore_malformed").is_some_and(|on| *on == true);
        let number = Node::Number {
            is_lenient,
            is_exact: is_marked || !self.has_one_number_type,
        };
        let (node, kind) = match live.get("type").and_then(Json::as_str).unwrap_or_default() {
            "text" => (Node::Text, Kind::Text),
            "keyword" if is_marked => (Node::Text, Kind::Text),
            "boolean" => (Node::Boolean, Kind::Boolean),
            "double" if self.has_one_number_type => (number, Kind::Double),
            "long" if is_marked || !self.has_one_number_type => (number, Kind::Long),
            "float" if !self.has_one_number_type => (number, Kind::Double),
            _ => return Node::Declared,
        };
        self.templates
            .matching(path, &kind)
            .map_or(node, |_| Node::Declared)
    }
}
