//! `shape`: replaces an object by a template, filled from JSONPaths into it.

use std::borrow::Cow;

use schemars::json_schema;
use serde_json::{Map, Value as Json};

use super::path::{Budget, Path};
use super::step::{Compiled, Context, Step, Transform};
use super::{Field, Kind, Rejection};
use crate::json::{MAX_DEPTH, Value};
use crate::problem::{Place, Problem};

pub const TRANSFORM: Transform = Transform {
    name: "shape",
    on_scalars: false,
    compile,
    schema: |_| {
        json_schema!({"description": "The JSON that you want, with a JSONPath such as \"$.title\" \
            wherever a value comes from the source. {\"$each\": path, \"$as\": template} fills a \
            template for each item of an array."})
    },
};

const MOST_FIELDS: usize = 10_000;

const EACH: &str = "$each";
const AS: &str = "$as";

enum Template {
    Constant(Value<'static>),
    Path(Path),
    Array(Vec<Template>),
    Object(Vec<(String, Template)>),
    Each(Path, Box<Template>),
}

/// A template, and the field that it fills. Null fits any field, so it has none.
type Typed = (Template, Option<Field>);

fn compile(json: &Json, place: &Place, context: &mut Context) -> Compiled {
    if json.as_str().is_some_and(|text| !is_path(text)) {
        let message = "this shape is a constant, so every row would give the same text";
        let fix = "write an object, or a path that starts with \"$.\"";
        context.report(Problem::error(message).fix(fix), place);
        return None;
    }
    let source = context.item.clone();
    let (template, field) = template(json, &source, place, context);
    context.item = or_unknown(field).named("");
    let (fields, depth) = extent(&context.item.kind);
    if fields > MOST_FIELDS || depth > MAX_DEPTH {
        let fix = format!("keep to {MOST_FIELDS} fields and {MAX_DEPTH} levels");
        context.report(Problem::error("this shape is too large").fix(fix), place);
        context.item = or_unknown(None);
    }
    Some(Box::new(template))
}

/// How many fields a kind lists, and how deep it is.
fn extent(kind: &Kind) -> (usize, usize) {
    let inner = match kind {
        Kind::Array(item) => vec![extent(item)],
        _ => Vec::from_iter(kind.fields().iter().map(|field| extent(&field.kind))),
    };
    let deepest = inner.iter().map(|(_, depth)| depth + 1).max();
    let fields = inner.iter().map(|(fields, _)| fields + 1).sum();
    (fields, deepest.unwrap_or(0))
}

fn is_path(text: &str) -> bool {
    text == "$" || text.starts_with("$.") || text.starts_with("$[")
}

fn unescaped(text: &str) -> &str {
    &text[usize::from(text.starts_with("$$"))..]
}

fn or_unknown(field: Option<Field>) -> Field {
    field.unwrap_or_else(|| Field::new("", Kind::Unknown))
}

fn template(json: &Json, source: &Field, place: &Place, context: &mut Context) -> Typed {
    let constant = |json: &Json| {
        let field = Kind::of(json).map(|kind| Field::new("", kind));
        (Template::Constant(Value::constant(json)), field)
    };
    match json {
        Json::String(text) if is_path(text) => match path(text, source, place, context) {
            Some((path, field)) if path.is_singular() => (Template::Path(path), Some(field)),
            Some((path, field)) => (Template::Path(path), Some(field.into_array())),
            None => constant(&Json::Null),
        },
        Json::String(text) => constant(&unescaped(text).into()),
        Json::Array(items) => {
            let items = items.iter().enumerate();
            let (items, fields): (_, Vec<_>) = items
                .map(|(position, item)| template(item, source, &place.item(position), context))
                .unzip();
            let item = fields.into_iter().flatten().reduce(Field::either);
            (Template::Array(items), Some(or_unknown(item).into_array()))
        }
        Json::Object(keys) if keys.contains_key(EACH) || keys.contains_key(AS) => {
            each(keys, source, place, context).unwrap_or_else(|| constant(&Json::Null))
        }
        Json::Object(keys) => {
            let members = keys.iter().map(|(key, value)| {
                let (template, field) = template(value, source, &place.key(key), context);
                let name = unescaped(key);
                if name != key && !name.starts_with("$$") && keys.contains_key(name) {
                    let problem = Problem::error(format!(
                        "{key:?} and {name:?} both make the field {name:?}"
                    ));
                    context.report(problem.fix("remove one"), &place.key(key));
                }
                ((name.to_owned(), template), or_unknown(field).named(name))
            });
            let (members, fields) = members.unzip();
            let field = Field::new("", Kind::Object(fields));
            (Template::Object(members), Some(field))
        }
        _ => constant(json),
    }
}

/// A path, and the field that describes one of its matches.
fn path(text: &str, source: &Field, place: &Place, context: &mut Context) -> Option<(Path, Field)> {
    let found = Path::parse(text).and_then(|path| match path.field(source) {
        Ok(field) => Ok((path, field)),
        Err(problem) if *source == context.item => {
            Err(context.explained(problem, path.first_name()))
        }
        Err(problem) => Err(problem),
    });
    let (path, field) = found.map_err(|it| context.report(it, place)).ok()?;
    context.reads_order |= path.may_list_fields(source);
    Some((path, field))
}

fn each(
    keys: &Map<String, Json>,
    source: &Field,
    place: &Place,
    context: &mut Context,
) -> Option<Typed> {
    let over = keys.get(EACH).and_then(Json::as_str);
    let (Some(over), Some(body), 2) = (over.filter(|text| is_path(text)), keys.get(AS), keys.len())
    else {
        let message = "\"$each\" takes a path, and goes with \"$as\" and no other key";
        let fix = r#"write {"$each": "$.items", "$as": {"name": "$.name"}}"#;
        context.report(Problem::error(message).fix(fix), place);
        return None;
    };
    let found = path(over, source, &place.key(EACH), context);
    let item = or_unknown(found.as_ref().map(|(path, field)| {
        if path.is_singular() {
            field.clone().into_item()
        } else {
            field.clone()
        }
    }));
    let (body, field) = template(body, &item, &place.key(AS), context);
    let field = or_unknown(field).into_array();
    Some((Template::Each(found?.0, Box::new(body)), Some(field)))
}

impl Template {
    fn fill<'a>(&'a self, source: &Value<'a>, budget: &Budget) -> Result<Value<'a>, Rejection> {
        Ok(match self {
            Template::Constant(value) => value.borrowed(),
            Template::Path(path) if path.is_singular() => {
                budget.copy(path.get(source).unwrap_or_default())?
            }
            Template::Path(path) => Value::Array(path.matches(source, budget)?),
            Template::Array(items) => {
                let items = items.iter().map(|item| item.fill(source, budget));
                Value::Array(items.collect::<Result<_, _>>()?)
            }
            Template::Object(members) => {
                let mut fields = Vec::with_capacity(members.len());
                for (name, member) in members {
                    fields.push((Cow::Borrowed(name.as_str()), member.fill(source, budget)?));
                }
                Value::Object(fields)
            }
            Template::Each(path, body) => {
                let items = if path.is_singular() {
                    match path.get(source).filter(|found| !found.is_null()) {
                        Some(found) => budget.copy(found)?.into_items(),
                        None => return Ok(Value::Null),
                    }
                } else {
                    path.matches(source, budget)?
                };
                let filled = items.into_iter().map(|item| body.fill_once(item, budget));
                Value::Array(filled.collect::<Result<_, _>>()?)
            }
        })
    }

    fn fill_once<'a>(
        &'a self,
        mut source: Value<'a>,
        budget: &Budget,
    ) -> Result<Value<'a>, Rejection> {
        budget.spend()?;
        // Opening costs one scan and a list; each path into a raw object costs a scan of its own.
        if matches!(self, Template::Object(members) if members.len() > 2) {
            source.open();
        }
        self.fill(&source, budget)
    }
}

impl Step for Template {
    fn apply<'a>(&'a self, value: &mut Value<'a>) -> Result<(), Rejection> {
        *value = self.fill_once(std::mem::take(value), &Budget::default())?;
        Ok(())
    }
}
