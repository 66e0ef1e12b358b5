//! `value_map`: swaps whole values for others.

use foldhash::HashMap;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::step::{Compiled, Context, Step, Transform, each_item};
use super::{Field, Kind, Rejection};
use crate::json::{Peek, Value};
use crate::problem::{Place, Problem};

pub const TRANSFORM: Transform = Transform {
    name: "value_map",
    on_scalars: true,
    compile,
    schema: |generator| generator.subschema_for::<Options>(),
};

/// For each field, by its dotted name, the values to swap.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "ValueMap")]
struct Options(IndexMap<String, Table>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ValueTable")]
struct Table {
    /// A value's text, and the JSON that replaces it.
    map: Map<String, Json>,
    /// Replaces null and any value that `map` lacks. Without it they stay.
    #[serde(default)]
    default: Json,
}

struct Swap {
    names: Vec<String>,
    results: HashMap<String, Value<'static>>,
    default: Option<Value<'static>>,
}

struct ValueMap(Vec<Swap>);

fn compile(json: &Json, place: &Place, context: &mut Context) -> Compiled {
    let Options(tables) = context.read(json, place)?;
    let mut swaps = Vec::new();
    for (dotted, table) in tables {
        let place = place.key(&dotted);
        let (names, field) = match context.follow(&dotted) {
            Ok(found) => found,
            Err(problem) => {
                context.report(problem, &place);
                continue;
            }
        };
        if let Kind::Object(_) = field.kind.innermost()
            && !table.map.is_empty()
        {
            let message = format!("{dotted:?} holds objects, which no text can match");
            let inner = field.names().next().unwrap_or("field");
            let fix = format!("name a field inside it, as in \"{dotted}.{inner}\"");
            context.report(Problem::error(message).fix(fix), &place);
        }
        for text in table.map.keys() {
            let fix = match field.kind.innermost() {
                Kind::Boolean if text.parse::<bool>().is_err() => "write \"true\" or \"false\"",
                kind if kind.is_whole_number() && !is_whole_number(text) => "write a whole number",
                _ => continue,
            };
            let problem = Problem::warning(format!("no value of {dotted:?} can be {text:?}"));
            context.report(problem.fix(fix), &place.key("map").key(text));
        }
        // A default of null is not the same as none.
        let default = json[&dotted].get("default").map(|_| &table.default);
        let kind = kind_after(&field, &table.map, default);
        set_kind(&mut context.item, &names, kind);
        let results = table.map.iter();
        swaps.push(Swap {
            names,
            results: (results.map(|(text, json)| (text.clone(), Value::constant(json)))).collect(),
            default: default.map(Value::constant),
        });
    }
    (!swaps.is_empty()).then(|| Box::new(ValueMap(swaps)) as _)
}

fn kind_after(field: &Field, map: &Map<String, Json>, default: Option<&Json>) -> Kind {
    let before = field.kind.innermost();
    let both_truths = map.contains_key("true") && map.contains_key("false");
    let all_swapped = default.is_some() || (*before == Kind::Boolean && both_truths);
    let results = map.values().chain(default).filter_map(|json| match json {
        Json::String(text) if *before == Kind::Date && is_date(text) => Some(Kind::Date),
        _ => Kind::of(json),
    });
    let kept = (!all_swapped).then(|| before.clone());
    let after = results.chain(kept).reduce(Kind::either);
    after.unwrap_or_else(|| before.clone())
}

fn is_whole_number(text: &str) -> bool {
    text.parse()
        .is_ok_and(|number: i64| number.to_string() == text)
}

fn is_date(text: &str) -> bool {
    text.as_bytes().get(4) == Some(&b'-') && text.parse::<jiff::civil::Date>().is_ok()
}

fn set_kind(field: &mut Field, names: &[String], kind: Kind) {
    let Some((name, rest)) = names.split_first() else {
        *field.kind.innermost_mut() = kind;
        return;
    };
    // JSON of unknown build may hold arrays on the way, so it stays unknown.
    if let Some(member) = field.member_mut(name) {
        set_kind(member, rest, kind);
    }
}

impl Swap {
    fn apply<'a>(&'a self, names: &[String], value: &mut Value<'a>) -> Result<(), Rejection> {
        each_item(value, &mut |item| match names.split_first() {
            Some((name, rest)) => item
                .field_mut(name)
                .map_or(Ok(()), |member| self.apply(rest, member)),
            None => {
                if let Some(result) = self.result(item).or(self.default.as_ref()) {
                    *item = result.borrowed();
                }
                Ok(())
            }
        })
    }

    fn result(&self, value: &Value) -> Option<&Value<'static>> {
        match value.peek() {
            Peek::Integer(number) => self.results.get(itoa::Buffer::new().format(number)),
            _ => self.results.get(&*value.scalar_text()?),
        }
    }
}

impl Step for ValueMap {
    fn apply<'a>(&'a self, value: &mut Value<'a>) -> Result<(), Rejection> {
        (self.0.iter()).try_for_each(|swap| swap.apply(&swap.names, value))
    }
}
