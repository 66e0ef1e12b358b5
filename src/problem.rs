//! What is wrong with a user's input or servers, where, and how to fix it.

use std::fmt;

use serde::Serialize;

/// A position in schema.json, as the keys and array positions that lead to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Place(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Segment {
    Key(String),
    Item(usize),
    /// A whole place by itself, for a fault in the text that no path leads to.
    Offset {
        byte: usize,
    },
}

impl Place {
    pub fn key(&self, key: &str) -> Place {
        self.then(Segment::Key(key.to_owned()))
    }

    pub fn item(&self, position: usize) -> Place {
        self.then(Segment::Item(position))
    }

    fn then(&self, segment: Segment) -> Place {
        Place(self.0.iter().cloned().chain([segment]).collect())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Key(key) => write!(out, ".{key}"),
            Segment::Item(position) => write!(out, "[{position}]"),
            Segment::Offset { byte } => write!(out, "byte {byte}"),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    /// Absent when the cause lies outside schema.json.
    pub place: Option<Place>,
    pub message: String,
    pub fix: Option<String>,
}

impl Problem {
    pub fn error(message: impl Into<String>) -> Problem {
        Problem::new(Severity::Error, message.into())
    }

    pub fn warning(message: impl Into<String>) -> Problem {
        Problem::new(Severity::Warning, message.into())
    }

    pub fn note(message: impl Into<String>) -> Problem {
        Problem::new(Severity::Note, message.into())
    }

    fn new(severity: Severity, message: String) -> Problem {
        Problem {
            severity,
            place: None,
            message,
            fix: None,
        }
    }

    pub fn at(mut self, place: &Place) -> Problem {
        self.place = Some(place.clone());
        self
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Problem {
        self.fix = Some(fix.into());
        self
    }

    /// Offers the nearest of `known` as the fix, or lists them when none is near.
    pub fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Problem {
        const MOST_LISTED: usize = 20;
        let known: Vec<&str> = known.into_iter().collect();
        match nearest(word, known.iter().copied()) {
            Some(near) => self.fix(format!("did you mean {near:?}?")),
            None if known.is_empty() => self,
            None => {
                let more = if known.len() > MOST_LISTED {
                    ", ..."
                } else {
                    ""
                };
                let listed = known[..known.len().min(MOST_LISTED)].join(", ");
                self.fix(format!("use one of: {listed}{more}"))
            }
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        match &self.fix {
            Some(fix) => write!(out, "; {fix}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Problem {}

/// How many problems are kept, of the file's text and of each entry's plan.
pub const MOST_PROBLEMS: usize = 200;

/// Keeps the gravest of too many problems, since each costs a search to explain and to show.
pub fn abridge(problems: &mut Vec<Problem>) {
    if problems.len() > MOST_PROBLEMS {
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
        problems.truncate(MOST_PROBLEMS);
        problems.push(Problem::note("more problems are not shown"));
    }
}

pub fn any_error(problems: &[Problem]) -> bool {
    problems.iter().any(Problem::is_error)
}

/// The known word that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let length = word.chars().count();
    let tolerance = (length / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= tolerance)
        .map(|candidate| {
            (
                strsim::osa_distance(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
