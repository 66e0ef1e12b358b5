//! From a root key to its `_id`, and back.
//!
//! With an `id` template, the template's columns are the plan's key. So a change to one makes the
//! old and the new key dirty, and the old document goes as that of any key without a row.
//!
//! The way back is not always one: what parts two values may also occur in them.

use std::borrow::Cow;

use regex::Regex;

use super::catalog::Type;
use super::context::Context;
use super::key::{Form, KeyColumn, SEPARATOR};
use crate::problem::{Place, Problem};
use crate::schema::IdTemplate;

/// How many readings of one `_id` we look for before calling it too ambiguous to index.
pub const MOST_READINGS: usize = 1024;

pub struct Ids {
    prefix: String,
    parts: Vec<Part>,
}

/// One value of the key.
struct Part {
    form: Form,
    /// The texts of its type, where the form does not tell them.
    pattern: Option<Regex>,
    followed_by: String,
}

impl Part {
    fn may_hold(&self, value: &str) -> bool {
        self.form.may_hold(value)
            && (self.pattern.as_ref()).is_none_or(|texts| texts.is_match(value))
    }

    /// The server would refuse a made-up value of a type that we cannot check.
    fn is_checkable(&self) -> bool {
        self.pattern.is_some() || !matches!(self.form, Form::Other | Form::Address)
    }
}

impl Ids {
    /// The values, joined by `|`.
    pub fn plain(forms: &[Form]) -> Ids {
        let part = |(at, form): (usize, &Form)| Part {
            form: *form,
            pattern: None,
            followed_by: if at + 1 < forms.len() { "|" } else { "" }.to_owned(),
        };
        Ids {
            prefix: String::new(),
            parts: forms.iter().enumerate().map(part).collect(),
        }
    }

    pub(super) fn of_template(
        context: &mut Context,
        template: &IdTemplate,
        key: &[KeyColumn],
        place: &Place,
    ) -> Ids {
        let mut parts = Vec::new();
        for (column, text) in key.iter().zip(&template.texts[1..]) {
            let part = Part {
                form: column.form,
                pattern: pattern(context.catalog.base_type(column.type_oid))
                    .filter(|_| key.len() > 1),
                followed_by: text.clone(),
            };
            if key.len() > 1 && !part.is_checkable() {
                let problem = Problem::error(format!(
                    "{:?} is {}, whose text cannot be told from the rest of an id",
                    column.name, column.cast
                ));
                let fix = "make it the id's only column, or index a view that casts it to text";
                context.report(problem.at(place).fix(fix));
            }
            parts.push(part);
        }
        Ids {
            prefix: template.texts[0].clone(),
            parts,
        }
    }

    /// For keys that begin with their tenant. Only that one's own ids can be read back.
    pub(super) fn of_any_tenant(template: Option<&IdTemplate>) -> Ids {
        let mut texts = template.map_or(vec![String::new()], |it| it.texts.clone());
        texts[0].insert(0, '|');
        let part = |followed_by| Part {
            form: Form::Text,
            pattern: None,
            followed_by,
        };
        Ids {
            prefix: String::new(),
            parts: texts.into_iter().map(part).collect(),
        }
    }

    pub(super) fn put_under(&mut self, tenant: &str) {
        self.prefix = format!("{tenant}|{}", self.prefix);
    }

    /// Whether every key is its own id.
    pub fn are_keys(&self) -> bool {
        self.prefix.is_empty() && matches!(&self.parts[..], [only] if only.followed_by.is_empty())
    }

    pub fn of<'k>(&self, key: &'k str) -> Cow<'k, str> {
        if self.are_keys() {
            return Cow::Borrowed(key);
        }
        let mut id = String::with_capacity(self.prefix.len() + key.len());
        id.push_str(&self.prefix);
        let mut values = key.split(SEPARATOR);
        for (part, value) in self.parts.iter().zip(values.by_ref()) {
            id.extend([value, &part.followed_by]);
        }
        // Tenants' keys may differ in their number of columns.
        for (at, value) in values.enumerate() {
            id.extend([if at > 0 { "|" } else { "" }, value]);
        }
        Cow::Owned(id)
    }

    /// Every key that could have this `_id`, or `None` if there are more than [`MOST_READINGS`].
    pub fn readings(&self, id: &str) -> Option<Vec<String>> {
        let mut found = Vec::new();
        // Dead ends count too, so that the search is bounded whatever the id.
        let mut attempts = MOST_READINGS * 64;
        if let Some(rest) = id
            .strip_prefix(&self.prefix)
            .filter(|rest| !rest.contains(SEPARATOR))
        {
            read_from(
                rest,
                &self.parts,
                &mut String::new(),
                &mut found,
                &mut attempts,
            )?;
        }
        Some(found)
    }

    /// The other keys whose `_id` is the same as this one's, or `None` if there are too many to check.
    pub fn rivals(&self, key: &str) -> Option<Vec<String>> {
        let between = self.parts.iter().rev().skip(1);
        let mut letters = between.flat_map(|part| part.followed_by.chars());
        if !letters.any(|letter| key.contains(letter)) {
            return Some(Vec::new());
        }
        let mut others = self.readings(&self.of(key))?;
        let is_safe = |other: &str| {
            let values = other.split(SEPARATOR).zip(key.split(SEPARATOR));
            (values.zip(&self.parts))
                .all(|((value, own), part)| value == own || part.is_checkable())
        };
        others.retain(|other| other != key && is_safe(other));
        Some(others)
    }
}

/// Matches every text that our sessions get for a value of the type.
fn pattern(of: &Type) -> Option<Regex> {
    let moment = |after_day: &str| {
        format!("[0-9]{{4,7}}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01]){after_day}( BC)?|-?infinity")
    };
    let time = r" ([01][0-9]|2[0-3])(:[0-5][0-9]){2}(\.[0-9]+)?";
    let texts = match (&of.labels, of.name.as_str()) {
        (Some(labels), _) => {
            Vec::from_iter(labels.iter().map(|(_, label)| regex::escape(label))).join("|")
        }
        _ if of.attributes.is_some() => return None,
        (_, "date") => moment(""),
        (_, "timestamp") => moment(time),
        (_, "timestamptz") => moment(&format!(r"{time}\+00")),
        (_, "numeric") => r"-?[0-9]+(\.[0-9]+)?|NaN|-?Infinity".to_owned(),
        _ => return None,
    };
    Regex::new(&format!("^({texts})$")).ok()
}

fn read_from(
    rest: &str,
    parts: &[Part],
    key: &mut String,
    found: &mut Vec<String>,
    attempts: &mut usize,
) -> Option<()> {
    *attempts = attempts.checked_sub(1)?;
    let [part, later @ ..] = parts else {
        return Some(());
    };
    if later.is_empty() {
        let value = rest
            .strip_suffix(&part.followed_by)
            .filter(|value| part.may_hold(value));
        found.extend(value.map(|value| format!("{key}{value}")));
        return (found.len() <= MOST_READINGS).then_some(());
    }
    // Every position is tried, since `--` is twice in `---`.
    for (value, after) in rest.char_indices().map(|(at, _)| rest.split_at(at)) {
        if let Some(after) = after
            .strip_prefix(&part.followed_by)
            .filter(|_| part.may_hold(value))
        {
            let length = key.len();
            key.push_str(value);
            key.push(SEPARATOR);
            read_from(after, later, key, found, attempts)?;
            key.truncate(length);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rivals_are_the_other_ways_to_split_an_id() {
        let rivals = |key: &str, forms: &[Form]| Ids::plain(forms).rivals(key);
        assert_eq!(
            rivals("a|b\0c", &[Form::Text, Form::Text]).unwrap(),
            ["a\0b|c"]
        );
        assert!(
            rivals("a|b\x007", &[Form::Text, Form::Integer(32)])
                .unwrap()
                .is_empty()
        );
        let mixed = [Form::Text, Form::Integer(32), Form::Text];
        assert_eq!(rivals("a|1\x002\0b", &mixed).unwrap(), ["a\x001\x002|b"]);
        assert_eq!(
            rivals(&format!("{}\0\0\0", "|".repeat(400)), &[Form::Text; 4]),
            None
        );
    }

    #[test]
    fn a_template_is_read_back_in_every_way() {
        let part = |text: &str| Part {
            form: Form::Text,
            pattern: None,
            followed_by: text.to_owned(),
        };
        let ids = Ids {
            prefix: "é".to_owned(),
            parts: vec![part("--"), part("!")],
        };
        assert_eq!(ids.of("a-\0b"), "éa---b!");
        assert_eq!(ids.readings("éa---b!").unwrap(), ["a\0-b", "a-\0b"]);
        assert_eq!(ids.rivals("a-\0b").unwrap(), ["a\0-b"]);
        for foreign in ["a--b!", "éa--b", "éa-b!", ""] {
            assert!(ids.readings(foreign).unwrap().is_empty(), "{foreign}");
        }
    }
}
