//! `parse`: turns JSON, XML or CSV held in a field into an array of rows.

mod csv;
mod csv_options;
mod join;
mod json;
mod rows;
#[cfg(test)]
mod tests;
mod xml;
mod xpath;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::path::Path;
use super::step::{Compiled, Context, Step, Transform, one_or_many, one_or_many_schema};
use super::{Field, Kind, Rejection};
use crate::bom;
use crate::json::{Peek, Value, set_field};
use crate::problem::{Place, Problem};
use csv_options::CsvOptions;
use rows::{Failure, MOST_BYTES_IN, RowWriter};
use xpath::XPath;

pub const TRANSFORM: Transform = Transform {
    name: "parse",
    on_scalars: true,
    compile,
    schema: one_or_many_schema::<Options>,
};

/// Turns a field that holds JSON, XML or CSV into an array of objects.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Parse")]
struct Options {
    /// The field's name, or its position in `columns` from 1.
    on: On,
    format: Format,
    /// What becomes a row: JSONPath for JSON, XPath for XML. `a || b` joins one level to the next.
    path: Option<String>,
    /// For CSV, pairs such as `headers:1 delimiter:; trim:1`. The keys are headers, skip,
    /// delimiter, quoted, trim, fields, flatten and comments.
    options: Option<String>,
    /// The field that gets the rows. The default is `on`.
    destination: Option<String>,
    /// Adds the original text to each row, under this name.
    raw: Option<String>,
    /// What content that does not parse leads to.
    #[serde(default)]
    on_error: OnError,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "ParseOn")]
enum On {
    Name(String),
    Position(#[schemars(range(min = 1))] usize),
}

/// What the field holds.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ParseFormat")]
enum Format {
    Json,
    Xml,
    Csv,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ParseOnError")]
enum OnError {
    /// The document is rejected, with the line and the cause.
    #[default]
    Reject,
    /// The destination is null.
    Null,
}

enum Syntax {
    Json(Vec<Path>),
    Xml(Vec<XPath>),
    Csv(CsvOptions),
}

struct Parser {
    on: String,
    /// The field is known to be text, where one of unknown kind may itself be the JSON.
    on_text: bool,
    syntax: Syntax,
    destination: String,
    raw: Option<String>,
    on_error: OnError,
}

struct Parse(Vec<Parser>);

fn compile(json: &Json, place: &Place, context: &mut Context) -> Compiled {
    let parsers = one_or_many(json, place).into_iter();
    let parsers: Vec<_> = parsers
        .map(|(json, at)| parser(json, &at, context))
        .collect();
    let parsers: Vec<Parser> = parsers.into_iter().collect::<Option<_>>()?;
    (!parsers.is_empty()).then(|| Box::new(Parse(parsers)) as _)
}

fn parser(json: &Json, place: &Place, context: &mut Context) -> Option<Parser> {
    let options: Options = context.read(json, place)?;
    for (key, name) in [("destination", &options.destination), ("raw", &options.raw)] {
        if name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            let problem = Problem::error("a field needs a name").fix("fill it in, or remove it");
            context.report(problem, &place.key(key));
        }
    }
    let syntax = syntax(&options, place, context);
    let source = source(&options, context);
    let source = (source.map_err(|problem| context.report(problem, &place.key("on")))).ok()?;
    context.reads_order |=
        matches!(options.on, On::Position(_)) || !matches!(source.kind, Kind::Text | Kind::Keyword);

    let destination = options.destination.unwrap_or_else(|| source.name.clone());
    let mut rows = Field::new(&destination, Kind::array(Kind::Unknown));
    if let Some(Syntax::Csv(csv)) = &syntax
        && let Some(names) = csv.known_names()
    {
        let fields = names.map(|name| Field::new(name, Kind::Text));
        rows.kind = Kind::array(Kind::Object(fields.collect()));
    }
    if let Some(raw) = &options.raw {
        rows.set_member(Field::new(raw, Kind::Text));
    }
    context.item.set_member(rows);
    Some(Parser {
        on_text: matches!(source.kind, Kind::Text | Kind::Keyword),
        on: source.name,
        syntax: syntax?,
        destination,
        raw: options.raw,
        on_error: options.on_error,
    })
}

fn source(options: &Options, context: &Context) -> Result<Field, Problem> {
    let fields = context.item.kind.fields();
    let field = match &options.on {
        _ if matches!(context.item.kind, Kind::Array(_)) => {
            let problem =
                Problem::error("parse needs an object, but the step before it gives an array");
            return Err(problem.fix("move it before that step"));
        }
        On::Name(name) => context
            .item
            .member(name)
            .ok_or_else(|| context.no_field(name))?,
        On::Position(position) => {
            fields
                .get(position.wrapping_sub(1))
                .cloned()
                .ok_or_else(|| {
                    let known = fields.len();
                    Problem::error(format!(
                        "there is no field {position}: only {known} are known here"
                    ))
                    .fix("count from 1, or write the field's name")
                })?
        }
    };
    let (holds, fix) = match &field.kind {
        Kind::Text | Kind::Keyword | Kind::Unknown => return Ok(field),
        Kind::Array(_) | Kind::Object(_) if options.format == Format::Json => return Ok(field),
        Kind::Binary => (
            "bytes",
            "decode it in a calculated column, with convert_from(..., 'UTF8')",
        ),
        Kind::Date => ("a date", "name a text, json or xml column"),
        other => (other.describe(), "name a text, json or xml column"),
    };
    Err(Problem::error(format!("{:?} holds {holds}, not text to parse", field.name)).fix(fix))
}

fn syntax(options: &Options, place: &Place, context: &mut Context) -> Option<Syntax> {
    let (path, csv) = (options.path.as_deref(), options.options.as_deref());
    let (key, unused_key, unused) = match options.format {
        Format::Csv => ("options", "path", path),
        Format::Json | Format::Xml => ("path", "options", csv),
    };
    if unused.is_some_and(|text| !text.is_empty()) {
        let problem = Problem::error(format!("this format takes {key:?}, not {unused_key:?}"));
        context.report(problem.fix("remove it"), &place.key(unused_key));
    }
    let path = path.filter(|path| !path.trim().is_empty());
    let syntax = match options.format {
        Format::Json => {
            join::paths(path.unwrap_or("$"), true, |path, _| json::path(path)).map(Syntax::Json)
        }
        Format::Xml => join::paths(path.unwrap_or("/*"), false, XPath::parse).map(Syntax::Xml),
        Format::Csv => CsvOptions::parse(csv.unwrap_or_default()).map(Syntax::Csv),
    };
    let report = |problems: Vec<Problem>| {
        for problem in problems {
            context.report(problem, &place.key(key));
        }
    };
    syntax.map_err(report).ok()
}

impl Parser {
    fn rows(&self, source: &Value) -> Result<Value<'static>, Failure> {
        let is_json = matches!(self.syntax, Syntax::Json(_));
        let is_content = |text: &str| bom::strip(text).trim_start().starts_with(['{', '[']);
        let original = match source.peek() {
            Peek::Null => return Ok(Value::Null),
            Peek::Text(text) if !is_json || self.on_text || is_content(&text) => text,
            _ if is_json => match source {
                Value::Raw(json) => Cow::Borrowed(&**json),
                _ => String::from_utf8_lossy(&source.to_bytes())
                    .into_owned()
                    .into(),
            },
            _ => source
                .scalar_text()
                .ok_or_else(|| Failure::plain("it is not text"))?,
        };
        if original.len() > MOST_BYTES_IN {
            let limit = MOST_BYTES_IN >> 20;
            return Err(Failure::plain(format!("it is larger than {limit} MiB")));
        }
        let text = bom::strip(&original);
        let mut rows = RowWriter::new(self.raw.as_deref(), &original);
        match &self.syntax {
            Syntax::Json(_) if text.trim_ascii() == "null" => return Ok(Value::Null),
            Syntax::Json(paths) => json::read(text, paths, &mut rows)?,
            Syntax::Xml(paths) => xml::read(text, paths, &mut rows)?,
            Syntax::Csv(options) => csv::read(text, options, &mut rows)?,
        }
        Ok(rows.finish())
    }

    fn rejection(&self, failure: Failure) -> Rejection {
        let format = match self.syntax {
            Syntax::Json(_) => "JSON",
            Syntax::Xml(_) => "XML",
            Syntax::Csv(_) => "CSV",
        };
        let start = format!("cannot parse {:?} as {format}: {}", self.on, failure.cause);
        match failure.quoting {
            Some(quoting) => Rejection::new(start.clone(), format!("{start}: {quoting}")),
            None => Rejection::plain(start),
        }
    }
}

impl Step for Parse {
    fn apply<'a>(&'a self, value: &mut Value<'a>) -> Result<(), Rejection> {
        let Some(fields) = value.fields_mut() else {
            return Ok(());
        };
        for parser in &self.0 {
            let source = fields.iter().find(|(name, _)| *name == parser.on);
            let rows = match source.map_or(Ok(Value::Null), |(_, source)| parser.rows(source)) {
                Ok(rows) => rows,
                Err(_) if parser.on_error == OnError::Null => Value::Null,
                Err(failure) => return Err(parser.rejection(failure)),
            };
            set_field(fields, &parser.destination, rows);
        }
        Ok(())
    }
}
