//! `concat`: joins fields and literal text into one string.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::step::{Compiled, Context, Step, Transform, one_or_many, one_or_many_schema};
use super::{Field, Kind, Rejection};
use crate::json::{Object, Peek, Value, set_field};
use crate::problem::{Place, Problem, nearest};

pub const TRANSFORM: Transform = Transform {
    name: "concat",
    on_scalars: false,
    compile,
    schema: one_or_many_schema::<Options>,
};

/// Joins fields and literal text, skipping null and empty text.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Concat")]
struct Options {
    /// Fields, by their names after `rename`. Any other word is literal text.
    columns: Vec<Word>,
    /// The field that gets the result.
    destination: String,
    /// Goes between the parts.
    delimiter: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "a field's name, some text, or {\"literal\": \"text\"}")]
#[schemars(rename = "ConcatWord")]
enum Word {
    Bare(String),
    Marked {
        /// Text that is meant as written, although a column has that name.
        literal: String,
    },
}

enum Part {
    Field(String),
    Literal(String),
    /// Where the fields are not known in advance, each document decides.
    FieldOrLiteral(String),
}

struct Join {
    parts: Vec<Part>,
    destination: String,
    delimiter: String,
}

struct Concat(Vec<Join>);

fn compile(json: &Json, place: &Place, context: &mut Context) -> Compiled {
    let joins = one_or_many(json, place).into_iter();
    let joins: Vec<_> = joins.map(|(json, at)| join(json, &at, context)).collect();
    let joins: Vec<Join> = joins.into_iter().collect::<Option<_>>()?;
    (!joins.is_empty()).then(|| Box::new(Concat(joins)) as _)
}

fn join(json: &Json, place: &Place, context: &mut Context) -> Option<Join> {
    let options: Options = context.read(json, place)?;
    if !matches!(context.item.kind, Kind::Object(_) | Kind::Unknown) {
        let message = "concat needs an object, which the step before it does not give";
        let fix = "move it before that step";
        context.report(Problem::error(message).fix(fix), place);
        return None;
    }
    let words = options.columns.into_iter().enumerate();
    let parts = words.map(|(position, word)| match word {
        Word::Bare(word) => part(word, &place.key("columns").item(position), context),
        Word::Marked { literal } => Part::Literal(literal),
    });
    let parts = parts.collect();
    let mut result = Field::new(&options.destination, Kind::Text);
    if let Some(old) = context.item.member(&options.destination) {
        result.mapping = old.mapping;
    }
    context.item.set_member(result);
    Some(Join {
        parts,
        destination: options.destination,
        delimiter: options.delimiter.unwrap_or_default(),
    })
}

fn part(word: String, place: &Place, context: &mut Context) -> Part {
    let was_a_field = context.is_column(&word) || context.new_name(&word).is_some();
    if context.item.lists(&word) || (was_a_field && context.item.is_open()) {
        return Part::Field(word);
    }
    if context.item.is_open() {
        return Part::FieldOrLiteral(word);
    }
    let literally = format!("{{\"literal\": {}}}", Json::from(word.as_str()));
    if was_a_field {
        let problem = context.no_field(&word);
        let fix = problem.fix.clone().unwrap_or_default();
        let fix = format!("{fix} (for the word itself, write {literally})");
        context.report(problem.fix(fix), place);
    } else if word.chars().count() > 3
        && let Some(near) = nearest(&word, context.item.names())
    {
        let message = format!("{word:?} names no field, so it is literal text");
        let fix = format!("did you mean {near:?}? If not, write {literally}");
        context.report(Problem::warning(message).fix(fix), place);
    }
    Part::Literal(word)
}

impl Join {
    fn text(&self, fields: &Object) -> String {
        let mut joined = String::with_capacity(64);
        let mut add = |text: &str| {
            if !text.is_empty() && !joined.is_empty() {
                joined.push_str(&self.delimiter);
            }
            joined.push_str(text);
        };
        for part in &self.parts {
            let field = match part {
                Part::Literal(_) => None,
                Part::Field(word) | Part::FieldOrLiteral(word) => {
                    fields.iter().find(|(name, _)| name == word)
                }
            };
            match (field, part) {
                (Some((_, value)), _) => add_value(value, &mut add),
                (None, Part::Literal(word) | Part::FieldOrLiteral(word)) => add(word),
                (None, Part::Field(_)) => {}
            }
        }
        joined
    }
}

fn add_value(value: &Value, add: &mut impl FnMut(&str)) {
    match value.peek() {
        Peek::Integer(number) => add(itoa::Buffer::new().format(number)),
        Peek::Array | Peek::Object => add(&value.to_compact_text()),
        _ => add(&value.scalar_text().unwrap_or_default()),
    }
}

impl Step for Concat {
    fn apply<'a>(&'a self, value: &mut Value<'a>) -> Result<(), Rejection> {
        if let Some(fields) = value.fields_mut() {
            for join in &self.0 {
                let text = Value::Text(join.text(fields).into());
                set_field(fields, &join.destination, text);
            }
        }
        Ok(())
    }
}
