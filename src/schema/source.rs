//! The text of a schema file: its JSON, and where in it a place lies.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde::Serialize;
use serde_json::Value;

use crate::problem::{Place, Problem, Segment};

/// The size of the largest file that is read.
pub const MOST_BYTES: usize = 4 << 20;
/// How deep arrays and objects may nest.
pub const MOST_LEVELS: usize = 100;

pub(super) const SMALLEST_FILE: &str =
    r#"write a list such as [{"database": "shop", "nodes": {"table": "book"}}]"#;

/// jsonc-parser is here for its positions and messages; the format is plain JSON.
const PLAIN_JSON: ParseOptions = ParseOptions {
    allow_comments: false,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// What messages call the file.
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Location {
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// In bytes of [`Source::text`].
    pub span: Range<usize>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Source, Problem> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                Problem::error(format!("cannot read {name}: {error}"))
                    .fix("name the schema file with -c, or write one with `pg2search init TABLE`")
            })?;
        Source::from_bytes(name, bytes)
    }

    pub fn from_bytes(name: impl Into<String>, bytes: Vec<u8>) -> Result<Source, Problem> {
        let name = name.into();
        check_size(&name, bytes.len())?;
        let wrong_encoding =
            |cause: String| Problem::error(format!("{name} {cause}")).fix("save it as UTF-8");
        if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, _, ..] | [_, 0, ..] = bytes[..] {
            return Err(wrong_encoding("is saved as UTF-16".into()));
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = memchr::memchr_iter(b'\n', valid).count() + 1;
            wrong_encoding(format!("has bytes that are not UTF-8 on line {line}"))
        })?;
        let text = crate::bom::strip(&text).to_owned();
        Ok(Source { name, text })
    }

    /// Where `place` is written, or else the nearest place around it.
    pub fn locate(&self, place: &Place) -> Option<Location> {
        self.locator()(place)
    }

    /// [`Source::locate`] for many places, reading the text once.
    pub fn locator(&self) -> impl Fn(&Place) -> Option<Location> {
        let tree = self.tree().ok().flatten();
        let breaks = Vec::from_iter(memchr::memchr_iter(b'\n', self.text.as_bytes()));
        move |place| {
            let span = match place.0[..] {
                [Segment::Offset { byte }] => {
                    let start = self.text.floor_char_boundary(byte);
                    start..self.text.ceil_char_boundary(start + 1)
                }
                _ => span_of(tree.as_ref()?, place),
            };
            let above = &breaks[..breaks.partition_point(|at| *at < span.start)];
            let line_start = above.last().map_or(0, |at| at + 1);
            Some(Location {
                line: above.len() + 1,
                column: self.text.get(line_start..span.start)?.chars().count() + 1,
                span,
            })
        }
    }

    fn tree(&self) -> Result<Option<ast::Value<'_>>, ParseError> {
        jsonc_parser::parse_to_ast(&self.text, &CollectOptions::default(), &PLAIN_JSON)
            .map(|parsed| parsed.value)
    }

    pub(crate) fn json(&self, problems: &mut Vec<Problem>) -> Option<Value> {
        self.checked_json(problems)
            .map_err(|problem| problems.push(problem))
            .ok()
    }

    fn checked_json(&self, problems: &mut Vec<Problem>) -> Result<Value, Problem> {
        check_size(&self.name, self.text.len())?;
        let tree = self.tree().map_err(syntax_problem)?.ok_or_else(|| {
            Problem::error(format!("{} is empty: it holds no JSON", self.name)).fix(SMALLEST_FILE)
        })?;
        self.check_tree(&tree, 1, problems)?;
        serde_json::from_str(&self.text).map_err(|error| {
            let lines = self.text.split_inclusive('\n');
            let line_start: usize = lines.take(error.line().max(1) - 1).map(str::len).sum();
            let byte = (line_start + error.column()).saturating_sub(1);
            Problem::error(format!("invalid JSON: {error}")).at(&offset(byte))
        })
    }

    /// Finds what the parsed value no longer shows: repeated keys, and where nesting gets too deep.
    fn check_tree(
        &self,
        value: &ast::Value,
        level: usize,
        problems: &mut Vec<Problem>,
    ) -> Result<(), Problem> {
        match value {
            ast::Value::Array(_) | ast::Value::Object(_) if level > MOST_LEVELS => {
                return Err(too_deep(value.start()));
            }
            ast::Value::Array(array) => {
                for item in &array.elements {
                    self.check_tree(item, level + 1, problems)?;
                }
            }
            ast::Value::Object(object) => {
                let mut seen = HashMap::new();
                for property in &object.properties {
                    let (key, written) = (property.name.as_str(), property.value.text(&self.text));
                    if let Some(earlier) = seen.insert(key, written) {
                        let message = format!("duplicate key {key:?}");
                        let problem = match earlier == written {
                            true => Problem::warning(message).fix("remove one"),
                            false => Problem::error(message).fix("merge the two, or remove one"),
                        };
                        problems.push(problem.at(&offset(property.name.start())));
                    }
                    self.check_tree(&property.value, level + 1, problems)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn span_of(tree: &ast::Value, place: &Place) -> Range<usize> {
    let (mut value, mut start) = (tree, tree.start());
    for segment in &place.0 {
        let inner = match (value, segment) {
            (ast::Value::Array(array), Segment::Item(position)) => array
                .elements
                .get(*position)
                .map(|item| (item, item.start())),
            (ast::Value::Object(object), Segment::Key(key)) => object
                .properties
                .iter()
                .rfind(|property| property.name.as_str() == key)
                .map(|property| (&property.value, property.name.start())),
            _ => None,
        };
        let Some(inner) = inner else { break };
        (value, start) = inner;
    }
    start..value.end()
}

fn offset(byte: usize) -> Place {
    Place(vec![Segment::Offset { byte }])
}

fn check_size(name: &str, bytes: usize) -> Result<(), Problem> {
    if bytes <= MOST_BYTES {
        return Ok(());
    }
    let limit = MOST_BYTES >> 20;
    Err(
        Problem::error(format!("{name} is larger than the limit of {limit} MiB"))
            .fix("split it into several files, each run with its own --name"),
    )
}

fn too_deep(byte: usize) -> Problem {
    Problem::error(format!(
        "the JSON nests deeper than the limit of {MOST_LEVELS} levels"
    ))
    .at(&offset(byte))
    .fix("use fewer levels")
}

fn syntax_problem(error: ParseError) -> Problem {
    use ParseErrorKind as Kind;
    let fix = match error.kind() {
        Kind::NestingDepthExceeded => return too_deep(error.range().start),
        Kind::ExpectedComma => "add a comma here, or close the bracket before it",
        Kind::TrailingCommasNotAllowed | Kind::UnexpectedComma => "remove the comma",
        Kind::CommentsNotAllowed => "remove the comment",
        Kind::UnterminatedArray => "close this list with ]",
        Kind::UnterminatedObject => "close this object with }",
        Kind::MultipleRootJsonValues => "put all entries in one list, with commas between them",
        Kind::SingleQuotedStringsNotAllowed
        | Kind::ExpectedStringObjectProperty
        | Kind::UnexpectedWord
        | Kind::UnexpectedToken => {
            "put keys and text in straight double quotes; write true, false and null in lower case"
        }
        Kind::String(_) => r#"end the text with ", and inside it write \" for " and \\ for \"#,
        _ => "check the brackets, colons and quotes around here",
    };
    let cause = error.kind().to_string().to_lowercase();
    Problem::error(format!("invalid JSON: {cause}"))
        .at(&offset(error.range().start))
        .fix(fix)
}
