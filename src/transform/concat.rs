//! `concat`: joins fields and literal text into one string.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::step::{Compiled, Context, Step, Transform, one_or_many, one_or_many_schema};
use super::{Field, Kind, Rejection};
use crate::json::{MAX_DEPTH, Object, Peek, Value, set_field};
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
    /// Fields, by their names after `rename`; a dotted name reaches into children and JSON.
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
    Literal {
        /// Text that is meant as written.
        literal: String,
    },
    Field {
        /// A field's name, which adds nothing to a document that lacks it.
        field: String,
    },
}

enum Part {
    Literal(String),
    /// A field of the object, as one value.
    Field(String),
    /// Every value that these names lead to, through any lists.
    Values(Vec<String>),
    /// Where the fields are not known in advance, each document decides. A word with dots may also
    /// be the names that it is split into.
    FieldOrLiteral(String, Vec<String>),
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
    let parts = words.map(|(position, word)| {
        let (part, problem) = match word {
            Word::Bare(word) => bare(word, context),
            Word::Literal { literal } => (Part::Literal(literal), None),
            Word::Field { field } => match named(&field, context) {
                Ok(part) => (part, None),
                Err(problem) => (Part::Field(field), Some(problem)),
            },
        };
        let place = place.key("columns").item(position);
        (context.problems).extend(problem.map(|problem| problem.at(&place)));
        part
    });
    let parts: Vec<Part> = parts.collect();
    context.reads_order |= parts.iter().any(|part| part.may_be_object(&context.item));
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

fn named(name: &str, context: &Context) -> Result<Part, Problem> {
    if let Some(new) = context.renamed_inside(name) {
        let problem = Problem::error(format!("{name:?} has been renamed"));
        return Err(problem.fix(format!("write {new:?}")));
    }
    if context.item.is_open() && !context.item.lists(name) && context.is_column(name) {
        return Ok(Part::Field(name.to_owned()));
    }
    let (names, field) = context.follow(name)?;
    Ok(match (&names[..], field.kind) {
        ([_, _, ..], _) | (_, Kind::Array(_)) => Part::Values(names),
        _ => Part::Field(name.to_owned()),
    })
}

/// PGSync takes any word that names no field for text, so only a likely mistake is refused.
fn bare(word: String, context: &Context) -> (Part, Option<Problem>) {
    let item = &context.item;
    let is_known = |name: &str| {
        item.lists(name) || context.is_column(name) || context.new_name(name).is_some()
    };
    let is_dotted = word.contains('.') && word.split('.').all(looks_like_a_name);
    let mut prefixes = word.match_indices('.').map(|(at, _)| &word[..at]);
    let first = word.split('.').next().filter(|_| is_dotted);
    let literally = format!("{{\"literal\": {}}}", Json::from(word.as_str()));
    let was_renamed = !item.is_open() && context.renamed_in_node(first.unwrap_or(&word)).is_some();
    if is_known(&word) || was_renamed || (is_dotted && prefixes.any(is_known)) {
        return match named(&word, context) {
            Ok(part) => (part, None),
            Err(problem) => {
                let others = problem.fix.iter().map(|fix| format!("{fix}; "));
                let others = String::from_iter(others);
                let fix = format!("{others}for the word itself, write {literally}");
                (Part::Field(word), Some(problem.fix(fix)))
            }
        };
    }
    let has_letters = word.contains(char::is_alphabetic);
    if item.is_open() {
        let problem = has_letters.then(|| {
            let field = Json::from(word.as_str());
            Problem::warning(format!(
                "{word:?} is literal text in any document that has no such field"
            ))
            .fix(format!("write {{\"field\": {field}}} or {literally}"))
        });
        let names = word.split('.').filter(|_| is_dotted && has_letters);
        let names = names.take(MAX_DEPTH).map(str::to_owned).collect();
        return (Part::FieldOrLiteral(word, names), problem);
    }
    let problem = match misspelt(&word, item).or_else(|| misspelt(first?, item)) {
        Some(near) => Problem::error(format!("{word:?} names no field"))
            .fix(format!("did you mean {near:?}? If not, write {literally}")),
        None => {
            let child = item.kind.fields().iter().find(|child| child.lists(&word));
            let dotted =
                child.map(|child| format!("\"{}.{word}\" for that field, or ", child.name));
            Problem::warning(format!("{word:?} names no field, so it is literal text"))
                .fix(format!("write {}{literally}", dotted.unwrap_or_default()))
        }
    };
    (Part::Literal(word), has_letters.then_some(problem))
}

/// Labels and joints such as `Name: ` and ` - ` do not.
fn looks_like_a_name(word: &str) -> bool {
    let is_plain = |character: char| character.is_alphanumeric() || character == '_';
    word.starts_with(is_plain) && word.ends_with(is_plain)
}

fn misspelt<'i>(word: &str, item: &'i Field) -> Option<&'i str> {
    let near = nearest(word, item.names()).filter(|_| looks_like_a_name(word))?;
    // Short words are all near each other: "in" is no misspelling of "id".
    let is_long = [word, near].iter().any(|name| name.chars().count() > 3);
    (is_long || word.eq_ignore_ascii_case(near)).then_some(near)
}

impl Part {
    /// An object is joined as its JSON.
    fn may_be_object(&self, item: &Field) -> bool {
        let names = match self {
            Part::Literal(_) => return false,
            Part::FieldOrLiteral(..) => return true,
            Part::Field(name) => std::slice::from_ref(name),
            Part::Values(names) => names,
        };
        let field = (names.iter()).try_fold(item.clone(), |field, name| field.member(name));
        field.is_none_or(|field| !field.kind.innermost().is_scalar())
    }
}

impl Join {
    fn text(&self, fields: &Object) -> Result<String, Rejection> {
        let mut joined = String::with_capacity(64);
        let mut add = |text: &str| {
            if !text.is_empty() && !joined.is_empty() {
                joined.push_str(&self.delimiter);
            }
            joined.push_str(text);
        };
        let field = |wanted: &String| {
            let found = fields.iter().find(|(name, _)| name == wanted);
            found.map(|(_, value)| value)
        };
        let start = |names: &[String]| field(names.first()?);
        for part in &self.parts {
            match part {
                Part::Literal(text) => add(text),
                Part::Field(name) => {
                    if let Some(value) = field(name) {
                        add_value(value, &mut add);
                    }
                }
                Part::Values(names) => {
                    if let Some(value) = start(names) {
                        add_values(value, &names[1..], MAX_DEPTH, &mut add)?;
                    }
                }
                Part::FieldOrLiteral(word, names) => match (field(word), start(names)) {
                    (Some(value), _) => add_value(value, &mut add),
                    (None, Some(value)) => add_values(value, &names[1..], MAX_DEPTH, &mut add)?,
                    (None, None) => add(word),
                },
            }
        }
        Ok(joined)
    }
}

fn add_values(
    value: &Value,
    names: &[String],
    levels: usize,
    add: &mut impl FnMut(&str),
) -> Result<(), Rejection> {
    let levels = levels.checked_sub(1).ok_or_else(Rejection::too_deep)?;
    if value.is_array() {
        return (value.members()).try_for_each(|item| add_values(&item, names, levels, add));
    }
    let Some((name, rest)) = names.split_first() else {
        add_value(value, add);
        return Ok(());
    };
    (value.field(name)).map_or(Ok(()), |member| add_values(&member, rest, levels, add))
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
                let text = Value::Text(join.text(fields)?.into());
                set_field(fields, &join.destination, text);
            }
        }
        Ok(())
    }

    fn edition(&self) -> Option<&'static str> {
        let mut parts = self.0.iter().flat_map(|join| &join.parts);
        let reaches_inside = parts.any(|part| match part {
            Part::Values(_) => true,
            Part::FieldOrLiteral(_, names) => !names.is_empty(),
            Part::Literal(_) | Part::Field(_) => false,
        });
        reaches_inside.then_some("concat 2")
    }
}
