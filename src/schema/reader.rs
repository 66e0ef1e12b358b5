//! Reads JSON into a type, and tells every way in which it does not fit.
//!
//! serde stops at the first fault, so the value is first compared with the type's JSON Schema.
//! That reports all faults and leaves the parts that fit, which serde then reads.

use std::any::type_name;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::problem::{Place, Problem, Segment, nearest};

/// Reads `value`, found at `place`, as a `T`.
///
/// Unknown keys are errors, and null for an optional key means that it is absent. The result is
/// `Some` whenever the required parts could be read, even if other parts had errors.
pub fn read<T: DeserializeOwned + JsonSchema>(
    value: &Value,
    place: &Place,
    problems: &mut Vec<Problem>,
) -> Option<T> {
    let fitting = fit::<T>(value, place, Rules::default(), problems)?;
    decode(&fitting, place, problems)
}

/// The problem with an unknown key where PGSync ignores one: an error only if it looks misspelt.
pub fn stray_key(key: &str, known: &[&str], place: &Place) -> Problem {
    let problem = match nearest(key, known.iter().copied()) {
        Some(_) => Problem::error(format!("unknown key {key:?}")),
        None => Problem::warning(format!("unknown key {key:?} is ignored")),
    };
    problem.at(place).suggest(key, known.iter().copied())
}

/// Exceptions for the outermost object.
#[derive(Clone, Copy, Default)]
pub(super) struct Rules<'a> {
    /// Keys whose values the caller reads itself.
    pub left_out: &'a [&'a str],
    pub allow_stray_keys: bool,
}

/// The parts of `value` that fit a `T`, unless a required one does not.
pub(super) fn fit<T: JsonSchema>(
    value: &Value,
    place: &Place,
    rules: Rules,
    problems: &mut Vec<Problem>,
) -> Option<Value> {
    let root = &*schema_of::<T>();
    Fitter { root, problems }.fit(value, root, place, rules)
}

pub(super) fn decode<T: DeserializeOwned>(
    value: &Value,
    place: &Place,
    problems: &mut Vec<Problem>,
) -> Option<T> {
    use serde_path_to_error::Segment as Step;
    let error = match serde_path_to_error::deserialize(value) {
        Ok(decoded) => return Some(decoded),
        Err(error) => error,
    };
    let place = (error.path().iter()).fold(place.clone(), |place, segment| match segment {
        Step::Seq { index } => place.item(*index),
        Step::Map { key } | Step::Enum { variant: key } => place.key(key),
        Step::Unknown => place,
    });
    problems.push(Problem::error(error.inner().to_string()).at(&place));
    None
}

fn schema_of<T: JsonSchema>() -> Arc<Value> {
    static SCHEMAS: Mutex<BTreeMap<&str, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let mut schemas = SCHEMAS.lock().unwrap_or_else(PoisonError::into_inner);
    let generate = || Arc::new(schemars::schema_for!(T).to_value());
    Arc::clone(schemas.entry(type_name::<T>()).or_insert_with(generate))
}

struct Fitter<'a> {
    root: &'a Value,
    problems: &'a mut Vec<Problem>,
}

impl<'a> Fitter<'a> {
    fn fit(&mut self, value: &Value, schema: &'a Value, at: &Place, rules: Rules) -> Option<Value> {
        let forms = self.forms(schema);
        // Of several forms that take this kind of value, the one with the fewest faults was meant.
        let attempts = forms.iter().filter(|form| takes(form, value)).map(|form| {
            let (root, mut found) = (self.root, Vec::new());
            let problems = &mut found;
            let fitting = Fitter { root, problems }.fit_form(value, form, at, rules);
            (fitting, found)
        });
        let best = attempts.min_by_key(|(_, found)| found.len());
        let (fitting, found) =
            best.unwrap_or_else(|| (None, vec![mismatch(value, &forms, at).at(at)]));
        self.problems.extend(found);
        fitting
    }

    /// The alternatives that a schema allows, with references followed.
    fn forms(&self, schema: &'a Value) -> Vec<&'a Value> {
        let pointer = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        if let Some(target) = pointer.and_then(|pointer| self.root.pointer(pointer)) {
            return self.forms(target);
        }
        match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            Some(forms) => forms.iter().flat_map(|form| self.forms(form)).collect(),
            None => vec![schema],
        }
    }

    fn fit_form(
        &mut self,
        value: &Value,
        form: &'a Value,
        at: &Place,
        rules: Rules,
    ) -> Option<Value> {
        match value {
            Value::Object(fields) if form["properties"].is_object() => {
                self.fit_struct(fields, form, at, rules)
            }
            Value::Object(fields) if form["additionalProperties"].is_object() => {
                let schema = &form["additionalProperties"];
                let fitting = fields.iter().filter_map(|(key, field)| {
                    let field = self.fit(field, schema, &at.key(key), Rules::default())?;
                    Some((key.clone(), field))
                });
                Some(fitting.collect())
            }
            // A list fits whole or not at all, because later problems name its items by position.
            Value::Array(items) if form["items"].is_object() => {
                let fitting = items.iter().enumerate().map(|(position, item)| {
                    self.fit(item, &form["items"], &at.item(position), Rules::default())
                });
                fitting.collect::<Vec<_>>().into_iter().collect()
            }
            _ => Some(value.clone()),
        }
    }

    fn fit_struct(
        &mut self,
        fields: &Map<String, Value>,
        form: &'a Value,
        at: &Place,
        rules: Rules,
    ) -> Option<Value> {
        let properties = form["properties"].as_object()?;
        let known: Vec<&str> = properties.keys().map(String::as_str).collect();
        let others = &form["additionalProperties"];
        let mut fitting = Map::new();
        let mut written = Vec::new();
        for (key, field) in fields {
            let at = at.key(key);
            let (name, schema) = match properties.get(key) {
                // Only where any JSON is allowed can null be a value.
                Some(schema) if field.is_null() && !self.takes_anything(schema) => continue,
                Some(schema) => (key.as_str(), schema),
                None if others.is_object() || *others == true => (key.as_str(), others),
                None => {
                    let mut problem = stray_key(key, &known, &at);
                    if !rules.allow_stray_keys {
                        problem = Problem::error(format!("unknown key {key:?}"))
                            .at(&at)
                            .suggest(key, known.iter().copied());
                    }
                    self.problems.push(problem);
                    // Reading it as what was meant spares the user errors that only follow from this one.
                    match nearest(key, known.iter().copied()) {
                        Some(meant) if !fields.contains_key(meant) => (meant, &properties[meant]),
                        _ => continue,
                    }
                }
            };
            written.push(name);
            if !rules.left_out.contains(&name) {
                let field = self.fit(field, schema, &at, Rules::default());
                fitting.extend(field.map(|field| (name.to_owned(), field)));
            }
        }
        let mut complete = true;
        for key in listed(&form["required"]).filter_map(Value::as_str) {
            if !written.contains(&key) {
                let forms = self.forms(&form["properties"][key]);
                let problem = Problem::error(format!("missing key {key:?}"))
                    .fix(format!("add {key:?}: {}", describe(&forms)));
                self.problems.push(problem.at(at));
            }
            complete &= fitting.contains_key(key) || rules.left_out.contains(&key);
        }
        complete.then_some(Value::Object(fitting))
    }

    fn takes_anything(&self, schema: &'a Value) -> bool {
        let unconstrained = |form: &&Value| form["type"].is_null() && choices(form).count() == 0;
        self.forms(schema).iter().any(unconstrained)
    }
}

/// The items of a schema keyword that holds nothing, one value or a list.
fn listed(keyword: &Value) -> std::slice::Iter<'_, Value> {
    match keyword {
        Value::Null => [].iter(),
        Value::Array(items) => items.iter(),
        one => std::slice::from_ref(one).iter(),
    }
}

fn choices(form: &Value) -> impl Iterator<Item = &Value> {
    listed(&form["enum"]).chain(form.get("const"))
}

/// Whether `value` is of this form, its contents aside.
fn takes(form: &Value, value: &Value) -> bool {
    if choices(form).next().is_some() {
        return choices(form).any(|choice| choice == value);
    }
    let is_kind = |kind: &Value| match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => {
            (kind == "number" || (kind == "integer" && (number.is_i64() || number.is_u64())))
                && form["minimum"].as_f64() <= number.as_f64()
        }
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    };
    form["type"].is_null() || listed(&form["type"]).any(is_kind)
}

fn describe(forms: &[&Value]) -> String {
    let mut phrases = indexmap::IndexSet::new();
    for form in forms {
        if choices(form).next().is_some() {
            phrases.extend(choices(form).map(Value::to_string));
            continue;
        }
        phrases.extend(listed(&form["type"]).filter_map(|kind| {
            Some(match (kind.as_str()?, &form["minimum"]) {
                ("integer", Value::Null) => "a whole number".into(),
                ("integer", least) => format!("a whole number from {least}"),
                ("number", _) => "a number".into(),
                ("boolean", _) => "true or false".into(),
                ("string", _) => "text in double quotes".into(),
                ("array", _) => "a list in [ ]".into(),
                ("object", _) => "an object in { }".into(),
                _ => return None,
            })
        }));
    }
    match phrases.is_empty() {
        true => "a value".into(),
        false => Vec::from_iter(phrases).join(" or "),
    }
}

fn mismatch(value: &Value, forms: &[&Value], at: &Place) -> Problem {
    let words = forms.iter().flat_map(|form| choices(form));
    let words: Vec<&str> = words.filter_map(Value::as_str).collect();
    let found = match value {
        Value::String(word) if !words.is_empty() => {
            return Problem::error(format!("unknown value {word:?}")).suggest(word, words);
        }
        Value::String(_) => "text".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        plain => plain.to_string(),
    };
    let subject = match &at.0[..] {
        [.., Segment::Key(key)] => format!("{key:?}"),
        [.., Segment::Key(key), Segment::Item(_)] => format!("an item of {key:?}"),
        _ => "this".into(),
    };
    Problem::error(format!("{subject} cannot be {found}")).fix(format!("write {}", describe(forms)))
}
