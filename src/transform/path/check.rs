//! Works out what a path can match, from what is known of the document.

use super::{Condition, Filter, Operand, Operator, Path, Pattern, Query, Segment, Selector};
use crate::json::Peek;
use crate::problem::Problem;
use crate::transform::{Field, Kind};

/// Something that a path may have reached.
#[derive(Clone, PartialEq)]
struct Candidate {
    field: Field,
    /// An item of an SQL array may be an array again: the type does not fix the dimensions.
    is_item: bool,
}

impl Candidate {
    fn new(field: Field) -> Candidate {
        Candidate {
            field,
            is_item: false,
        }
    }

    fn item(&self) -> Option<Candidate> {
        let kind = &self.field.kind;
        let is_array = matches!(kind, Kind::Array(_) | Kind::Vector(_) | Kind::Unknown);
        (is_array || (self.is_item && kind.is_scalar())).then(|| Candidate {
            field: self.field.clone().into_item(),
            is_item: true,
        })
    }

    fn members(&self) -> Vec<Candidate> {
        if let Kind::Array(_) | Kind::Vector(_) = self.field.kind {
            return Vec::from_iter(self.item());
        }
        let field = &self.field;
        let listed = field.names().filter_map(|name| field.member(name));
        let unlisted = (field.is_open()).then(|| Field::new(&field.name, Kind::Unknown));
        let members: Vec<_> = listed.chain(unlisted).map(Candidate::new).collect();
        if members.is_empty() {
            return Vec::from_iter(self.item());
        }
        members
    }

    fn select(&self, selector: &Selector, root: &Field) -> Result<Vec<Candidate>, Problem> {
        let field = &self.field;
        let subject = match field.name.as_str() {
            "" => "the document".to_owned(),
            name => format!("{name:?}"),
        };
        let no_items = || {
            Problem::error(format!(
                "{subject} is {}, with no items",
                field.kind.describe()
            ))
            .fix("end the path there, or go on with a field's name")
        };
        match selector {
            Selector::Name(name) if matches!(field.kind, Kind::Array(_)) => Err(Problem::error(
                format!("{subject} is an array, so it has no field {name:?}"),
            )
            .fix("put [*] after it for every item, or [0] for the first")),
            Selector::Name(name) => match field.member(name) {
                Some(member) => Ok(vec![Candidate::new(member)]),
                None => Err(field.no_member(name)),
            },
            Selector::Index(_) | Selector::Slice(..) => Ok(vec![self.item().ok_or_else(no_items)?]),
            Selector::All => any_of([Ok(self.members())], no_items),
            Selector::Filter(condition) => {
                let passing = self.members().into_iter().map(|member| {
                    let mut problems = Vec::new();
                    condition.check(&member.field, root, &mut problems);
                    let error = problems.into_iter().find(Problem::is_error);
                    error.map_or(Ok(vec![member]), Err)
                });
                any_of(passing, no_items)
            }
        }
    }
}

/// All that any of the attempts found, or else the first one's problem.
fn any_of(
    attempts: impl IntoIterator<Item = Result<Vec<Candidate>, Problem>>,
    nothing: impl FnOnce() -> Problem,
) -> Result<Vec<Candidate>, Problem> {
    let (mut all, mut first_problem) = (Vec::new(), None);
    for attempt in attempts {
        match attempt {
            Ok(found) => add_new(&mut all, found),
            Err(problem) => first_problem = first_problem.or(Some(problem)),
        }
    }
    if all.is_empty() {
        return Err(first_problem.unwrap_or_else(nothing));
    }
    Ok(all)
}

fn add_new(all: &mut Vec<Candidate>, found: Vec<Candidate>) {
    for candidate in found {
        if !all.contains(&candidate) {
            all.push(candidate);
        }
    }
}

fn with_descendants(mut all: Vec<Candidate>) -> Vec<Candidate> {
    let mut done = 0;
    while let Some(members) = all.get(done).map(Candidate::members) {
        add_new(&mut all, members);
        done += 1;
    }
    all
}

impl Path {
    /// The field that describes one match, or why there can never be one.
    pub fn field(&self, source: &Field) -> Result<Field, Problem> {
        self.field_from(source, source)
    }

    fn field_from(&self, source: &Field, root: &Field) -> Result<Field, Problem> {
        let mut reached = vec![Candidate::new(source.clone())];
        for segment in &self.segments {
            reached = segment.reach(reached, root)?;
        }
        let fields = reached.into_iter().map(|candidate| candidate.field);
        fields.reduce(Field::either).ok_or_else(never_matches)
    }

    /// Whether it may run through the fields of an object, whose order its matches then have.
    pub fn may_list_fields(&self, source: &Field) -> bool {
        let is_array = |from: &Candidate| matches!(from.field.kind, Kind::Array(_));
        let takes_all = |it: &Selector| matches!(it, Selector::All | Selector::Filter(_));
        let start = vec![Candidate::new(source.clone())];
        let reached = self.segments.iter().try_fold(start, |reached, segment| {
            let lists = segment.descendants
                || (segment.selectors.iter().any(takes_all) && !reached.iter().all(is_array));
            segment.reach(reached, source).ok().filter(|_| !lists)
        });
        reached.is_none()
    }
}

fn never_matches() -> Problem {
    Problem::error("this path can never match")
}

impl Segment {
    fn reach(&self, mut from: Vec<Candidate>, root: &Field) -> Result<Vec<Candidate>, Problem> {
        if self.descendants {
            from = with_descendants(from);
        }
        let mut reached = Vec::new();
        for selector in &self.selectors {
            let attempts = from.iter().map(|from| from.select(selector, root));
            add_new(&mut reached, any_of(attempts, never_matches)?);
        }
        Ok(reached)
    }
}

impl Filter {
    pub fn check(&self, document: &Field) -> Vec<Problem> {
        let mut problems = Vec::new();
        self.0.check(document, document, &mut problems);
        problems
    }
}

impl Condition {
    fn check(&self, current: &Field, root: &Field, problems: &mut Vec<Problem>) {
        match self {
            Condition::Any(conditions) | Condition::All(conditions) => {
                for condition in conditions {
                    condition.check(current, root, problems);
                }
            }
            Condition::Not(inner) => inner.check(current, root, problems),
            Condition::Exists(query) => {
                let found = query.check(current, root, problems);
                if let (Some(field), [_], true) =
                    (found, &query.path.segments[..], query.path.singular)
                    && current.lists(&field.name)
                {
                    problems.push(always_exists(&field));
                }
            }
            Condition::Compare(left, operator, right) => {
                let left = left.check(current, root, problems);
                if let (Some(left), Some(right)) = (left, right.check(current, root, problems))
                    && left != right
                {
                    let outcome = *operator == Operator::Unequal;
                    let message = format!("comparing {left} with {right} always gives {outcome}");
                    let fix = "quote strings and dates, but not numbers, true or false; \
                               to look into an array, write @.tags[?@ == 'x']";
                    problems.push(Problem::warning(message).fix(fix));
                }
            }
            Condition::Matches(subject, pattern) => {
                subject.check(current, root, problems);
                if let Pattern::Found { source, .. } = pattern {
                    source.check(current, root, problems);
                }
            }
        }
    }
}

fn always_exists(field: &Field) -> Problem {
    let name = &field.name;
    let test = match field.kind {
        Kind::Boolean => "== true",
        _ => "!= null",
    };
    Problem::warning(format!(
        "a path alone asks whether {name:?} exists, and it does even when null or false"
    ))
    .fix(format!("add {test} after the path"))
}

impl Query {
    fn check(&self, current: &Field, root: &Field, problems: &mut Vec<Problem>) -> Option<Field> {
        let start = if self.from_root { root } else { current };
        let found = self.path.field_from(start, root);
        found.map_err(|problem| problems.push(problem)).ok()
    }
}

impl Operand {
    /// What it is, in the words of [`Kind::describe`], if that is known.
    fn check(
        &self,
        current: &Field,
        root: &Field,
        problems: &mut Vec<Problem>,
    ) -> Option<&'static str> {
        let kind = match self {
            Operand::Literal(value) => match value.peek() {
                Peek::Null => return None,
                Peek::Bool(_) => Kind::Boolean,
                Peek::Text(_) => Kind::Text,
                _ => Kind::Decimal,
            },
            Operand::Only(query) => query.check(current, root, problems)?.kind,
            Operand::Count(query) => query.check(current, root, problems).and(Some(Kind::Long))?,
            Operand::Length(inner) => inner.check(current, root, problems).and(Some(Kind::Long))?,
        };
        (kind != Kind::Unknown).then(|| kind.describe())
    }
}
