//! Runs paths and filters on a document.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ptr;

use regex::Regex;

use super::{Condition, Filter, Operand, Path, Pattern, Query, Segment, Selector, compare, lower};
use crate::json::{MAX_DEPTH, Peek, Value};
use crate::transform::Rejection;

const MOST_VISITS: usize = 2_000_000;
const MOST_COPIED_MEGABYTES: usize = 256;
const MOST_PATTERNS: usize = 200;

/// What one step's paths have cost in one document, as `..` and `$each` can multiply both.
#[derive(Default)]
pub struct Budget {
    visits: Cell<usize>,
    bytes: Cell<usize>,
    /// Those found in the document, with whether each must match whole. An invalid one has no regex.
    patterns: RefCell<Vec<(String, bool, Option<Regex>)>>,
}

impl Budget {
    pub fn spend(&self) -> Result<(), Rejection> {
        self.visits.set(self.visits.get() + 1);
        if self.visits.get() > MOST_VISITS {
            return Err(Rejection::plain(format!(
                "the paths of one step visit more than {MOST_VISITS} values"
            )));
        }
        Ok(())
    }

    pub fn copy<'a>(&self, value: Cow<'_, Value<'a>>) -> Result<Value<'a>, Rejection> {
        self.bytes.set(self.bytes.get() + value.size());
        if self.bytes.get() > MOST_COPIED_MEGABYTES << 20 {
            return Err(Rejection::plain(format!(
                "the paths of one step select more than {MOST_COPIED_MEGABYTES} MB"
            )));
        }
        Ok(value.into_owned())
    }

    fn is_match(&self, pattern: &str, whole: bool, text: &str) -> Result<bool, Rejection> {
        let mut patterns = self.patterns.borrow_mut();
        let known = patterns
            .iter()
            .position(|known| (&*known.0, known.1) == (pattern, whole));
        let at = known.unwrap_or(patterns.len());
        if at == MOST_PATTERNS {
            return Err(Rejection::plain(format!(
                "the paths of one step take more than {MOST_PATTERNS} patterns from the document"
            )));
        }
        patterns.extend(
            known
                .is_none()
                .then(|| (pattern.to_owned(), whole, lower::regex(pattern, whole).ok())),
        );
        Ok(patterns[at]
            .2
            .as_ref()
            .is_some_and(|regex| regex.is_match(text)))
    }
}

type Found<'v, 'a> = Option<Cow<'v, Value<'a>>>;
type Visit<'f, 'a> = &'f mut dyn FnMut(&Value<'a>) -> Result<(), Rejection>;

struct Run<'r, 'a> {
    root: &'r Value<'a>,
    budget: &'r Budget,
    /// What the parts of filters that start at `$` gave, by their address. Each would otherwise
    /// scan the document once for every item.
    settled: RefCell<Vec<(*const (), Option<Value<'a>>)>>,
}

impl Path {
    /// The match of a singular path.
    pub fn get<'v, 'a>(&self, source: &'v Value<'a>) -> Found<'v, 'a> {
        let mut found = Cow::Borrowed(source);
        for segment in &self.segments {
            let selector = segment.only()?;
            found = match found {
                Cow::Borrowed(value) => selector.single(value)?,
                Cow::Owned(value) => Cow::Owned(selector.single(&value)?.into_owned()),
            };
        }
        Some(found)
    }

    /// Every match, in order.
    pub fn matches<'a>(
        &self,
        root: &Value<'a>,
        budget: &Budget,
    ) -> Result<Vec<Value<'a>>, Rejection> {
        let mut matches = Vec::new();
        let keep = &mut |found: &Value<'a>| {
            matches.push(budget.copy(Cow::Borrowed(found))?);
            Ok(())
        };
        Run::new(root, budget).walk(&self.segments, root, 0, keep)?;
        Ok(matches)
    }
}

impl Filter {
    /// Both `@` and `$` are the document.
    pub fn passes(&self, root: &Value) -> Result<bool, Rejection> {
        let budget = &Budget::default();
        Run::new(root, budget).holds(&self.0, root)
    }
}

impl Selector {
    fn single<'v, 'a>(&self, value: &'v Value<'a>) -> Found<'v, 'a> {
        match self {
            Selector::Name(name) => value.field(name),
            Selector::Index(index) if value.is_array() => {
                let length = || value.members().count() as i64;
                let position = if *index < 0 { length() + index } else { *index };
                value.members().nth(position.try_into().ok()?)
            }
            _ => None,
        }
    }
}

/// The positions that a slice selects, in order.
fn slice(start: Option<i64>, end: Option<i64>, step: i64, length: usize) -> Vec<usize> {
    let length = length as i64;
    let bound = |written: Option<i64>, default, lowest: i64| {
        let from_start = |index| if index < 0 { length + index } else { index };
        (written.map_or(default, from_start)).clamp(lowest, length + lowest) - lowest
    };
    let stride = step.unsigned_abs() as usize;
    let range = |from: i64, to: i64| from as usize..to as usize;
    match step {
        0 => Vec::new(),
        1.. => (range(bound(start, 0, 0), bound(end, length, 0)).step_by(stride)).collect(),
        _ => (range(bound(end, -1, -1), bound(start, length, -1)).rev())
            .step_by(stride)
            .collect(),
    }
}

impl Operand {
    fn starts_at_root(&self) -> bool {
        match self {
            Operand::Literal(_) => false,
            Operand::Only(query) | Operand::Count(query) => query.from_root,
            Operand::Length(inner) => inner.starts_at_root(),
        }
    }
}

impl<'r, 'a> Run<'r, 'a> {
    fn new(root: &'r Value<'a>, budget: &'r Budget) -> Self {
        Run {
            root,
            budget,
            settled: RefCell::default(),
        }
    }

    fn once<T>(
        &self,
        part: &T,
        find: impl FnOnce() -> Result<Option<Value<'a>>, Rejection>,
    ) -> Result<Option<Value<'a>>, Rejection> {
        let address = ptr::from_ref(part).cast();
        if let Some((_, found)) = self
            .settled
            .borrow()
            .iter()
            .find(|known| known.0 == address)
        {
            return Ok(found.clone());
        }
        let found = find()?;
        self.settled.borrow_mut().push((address, found.clone()));
        Ok(found)
    }

    fn walk(
        &self,
        segments: &[Segment],
        value: &Value<'a>,
        depth: usize,
        visit: Visit<'_, 'a>,
    ) -> Result<(), Rejection> {
        self.budget.spend()?;
        if depth > MAX_DEPTH {
            return Err(Rejection::too_deep());
        }
        let Some((segment, rest)) = segments.split_first() else {
            return visit(value);
        };
        let mut go_on = |found: &Value<'a>| self.walk(rest, found, depth + 1, visit);
        for selector in &segment.selectors {
            match selector {
                Selector::Name(_) | Selector::Index(_) => {
                    (selector.single(value)).map_or(Ok(()), |found| go_on(&found))?;
                }
                Selector::All => value.members().try_for_each(|found| go_on(&found))?,
                Selector::Slice(start, end, step) if value.is_array() => {
                    let items: Vec<_> = value.members().collect();
                    for position in slice(*start, *end, *step, items.len()) {
                        go_on(&items[position])?;
                    }
                }
                Selector::Slice(..) => {}
                Selector::Filter(condition) => {
                    for member in value.members() {
                        self.budget.spend()?;
                        if self.holds(condition, &member)? {
                            go_on(&member)?;
                        }
                    }
                }
            }
        }
        if segment.descendants {
            for member in value.members() {
                self.walk(segments, &member, depth + 1, visit)?;
            }
        }
        Ok(())
    }

    fn holds(&self, condition: &Condition, current: &Value<'a>) -> Result<bool, Rejection> {
        let any_is = |wanted: bool, conditions: &[Condition]| {
            for condition in conditions {
                if self.holds(condition, current)? == wanted {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        Ok(match condition {
            Condition::Any(conditions) => any_is(true, conditions)?,
            Condition::All(conditions) => !any_is(false, conditions)?,
            Condition::Not(inner) => !self.holds(inner, current)?,
            Condition::Exists(query) if query.from_root => {
                let exists = || Ok((self.count(query, current)?.0 > 0).then_some(Value::Null));
                self.once(query, exists)?.is_some()
            }
            Condition::Exists(query) => self.count(query, current)?.0 > 0,
            Condition::Compare(left, operator, right) => {
                let (left, right) = (self.value(left, current)?, self.value(right, current)?);
                compare::holds(left.as_deref(), *operator, right.as_deref())?
            }
            Condition::Matches(subject, pattern) => {
                let subject = self.value(subject, current)?;
                match subject.as_deref().map(Value::peek) {
                    Some(Peek::Text(text)) => self.matches(&text, pattern, current)?,
                    _ => false,
                }
            }
        })
    }

    fn matches(&self, text: &str, pattern: &Pattern, at: &Value<'a>) -> Result<bool, Rejection> {
        Ok(match pattern {
            Pattern::Fixed(regex) => regex.is_match(text),
            Pattern::Found { source, whole } => {
                match self.value(source, at)?.as_deref().map(Value::peek) {
                    Some(Peek::Text(pattern)) => self.budget.is_match(&pattern, *whole, text)?,
                    _ => false,
                }
            }
        })
    }

    /// How many matches a query has, and the first.
    fn count<'v>(
        &self,
        query: &Query,
        current: &'v Value<'a>,
    ) -> Result<(usize, Found<'v, 'a>), Rejection>
    where
        'r: 'v,
    {
        let start = if query.from_root { self.root } else { current };
        if query.path.singular {
            let found = query.path.get(start);
            return Ok((usize::from(found.is_some()), found));
        }
        let (mut count, mut first) = (0, None);
        self.walk(&query.path.segments, start, 0, &mut |found| {
            count += 1;
            first.get_or_insert_with(|| Cow::Owned(found.clone()));
            Ok(())
        })?;
        Ok((count, first))
    }

    fn value<'v>(
        &self,
        operand: &'v Operand,
        current: &'v Value<'a>,
    ) -> Result<Found<'v, 'a>, Rejection>
    where
        'r: 'v,
    {
        if !operand.starts_at_root() {
            return self.evaluate(operand, current);
        }
        let find = || Ok(self.evaluate(operand, current)?.map(Cow::into_owned));
        Ok(self.once(operand, find)?.map(Cow::Owned))
    }

    fn evaluate<'v>(
        &self,
        operand: &'v Operand,
        current: &'v Value<'a>,
    ) -> Result<Found<'v, 'a>, Rejection>
    where
        'r: 'v,
    {
        let number = |count: usize| Some(Cow::Owned(Value::Integer(count as i64)));
        Ok(match operand {
            Operand::Literal(value) => Some(Cow::Borrowed(value)),
            Operand::Only(query) => match self.count(query, current)? {
                (1, only) => only,
                _ => None,
            },
            Operand::Count(query) => number(self.count(query, current)?.0),
            Operand::Length(inner) => {
                (self.value(inner, current)?).and_then(|value| match value.peek() {
                    Peek::Text(text) => number(text.chars().count()),
                    Peek::Array | Peek::Object => number(value.members().count()),
                    _ => None,
                })
            }
        })
    }
}
