//! JSONPath (RFC 9535) over [`crate::json::Value`].
//!
//! serde_json_path decides what is a valid path, and the tests hold our results to its own. It
//! keeps its syntax tree private and runs only on a fully parsed document, so valid paths are
//! lowered here into a tree that can be checked against a [`super::Kind`] and run on raw JSON.

mod check;
mod compare;
mod lower;
mod select;
#[cfg(test)]
mod tests;

use regex::Regex;
use serde_json_path::JsonPath;

use crate::json::Value;
use crate::problem::Problem;
pub use select::Budget;

const MOST_BYTES: usize = 100_000;
const MOST_BRACKETS: usize = 10;

#[derive(Debug)]
pub struct Path {
    segments: Vec<Segment>,
    singular: bool,
}

#[derive(Debug)]
struct Segment {
    descendants: bool,
    selectors: Vec<Selector>,
}

#[derive(Debug)]
enum Selector {
    Name(String),
    Index(i64),
    All,
    Slice(Option<i64>, Option<i64>, i64),
    Filter(Condition),
}

/// A filter expression.
#[derive(Debug)]
pub struct Filter(Condition);

#[derive(Debug)]
enum Condition {
    Any(Vec<Condition>),
    All(Vec<Condition>),
    Not(Box<Condition>),
    Exists(Query),
    Compare(Operand, Operator, Operand),
    Matches(Operand, Pattern),
}

/// A path from `$` or from `@`.
#[derive(Debug)]
struct Query {
    from_root: bool,
    path: Path,
}

#[derive(Debug)]
enum Operand {
    Literal(Value<'static>),
    /// The query's only match.
    Only(Query),
    Count(Query),
    Length(Box<Operand>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Debug)]
enum Pattern {
    Fixed(Regex),
    Found { source: Operand, whole: bool },
}

impl Path {
    pub fn parse(text: &str) -> Result<Path, Problem> {
        let example = "write a path such as $.a.b, $['a b'], $.a[0] or $.a[*].b";
        validate("", text, "", example)?;
        lower::path(text)
    }

    /// Whether it has only names and positions, and so at most one match.
    pub fn is_singular(&self) -> bool {
        self.singular
    }

    /// The top-level field that it starts with.
    pub fn first_name(&self) -> Option<&str> {
        match self.segments.first()?.only()? {
            Selector::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The last field that it names.
    pub fn last_name(&self) -> Option<&str> {
        let mut segments = self.segments.iter().rev();
        segments.find_map(|segment| match segment.selectors.as_slice() {
            [Selector::Name(name)] => Some(name.as_str()),
            _ => None,
        })
    }
}

impl Segment {
    fn only(&self) -> Option<&Selector> {
        match self.selectors.as_slice() {
            [only] if !self.descendants => Some(only),
            _ => None,
        }
    }
}

impl Filter {
    /// Takes what goes between `[?` and `]`.
    pub fn parse(text: &str) -> Result<Filter, Problem> {
        let example = "write a condition such as @.price > 0 && @.status == 'live'";
        validate("$[?", text.trim(), "]", example)?;
        lower::condition(text).map(Filter)
    }
}

fn validate(before: &str, text: &str, after: &str, example: &str) -> Result<(), Problem> {
    // The parser recurses and backtracks at every bracket.
    if text.len() > MOST_BYTES || lower::deepest_bracket(text) > MOST_BRACKETS {
        return Err(Problem::error("this JSONPath is too large").fix(format!(
            "use at most {MOST_BYTES} bytes and {MOST_BRACKETS} levels of brackets"
        )));
    }
    let Err(error) = JsonPath::parse(&format!("{before}{text}{after}")) else {
        return Ok(());
    };
    let at = error.position().saturating_sub(before.len());
    let near = match text.get(at..).filter(|rest| !rest.is_empty()) {
        Some(rest) => format!("at {:?}", rest.chars().take(20).collect::<String>()),
        None => "at its end".to_owned(),
    };
    let cause = error.message();
    Err(Problem::error(format!("{text:?} is not valid JSONPath {near}: {cause}")).fix(example))
}
