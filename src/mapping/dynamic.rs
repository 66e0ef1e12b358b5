//! Which of the user's dynamic templates the engine would apply to a field.

use regex::Regex;
use serde_json::Value as Json;

use crate::transform::Kind;
use crate::transform::user_mapping::Mapping;

#[derive(Clone, Default)]
pub struct Templates(Vec<Json>);

impl Templates {
    pub fn of(mappings: &Mapping) -> Templates {
        let named = mappings.get("dynamic_templates").and_then(Json::as_array);
        let named = named.into_iter().flatten().filter_map(Json::as_object);
        Templates(named.flat_map(|named| named.values().cloned()).collect())
    }

    /// Whether one is for dates, which the engine finds only by detection.
    pub fn want_dates(&self) -> bool {
        let for_dates = |template: &Json| words(template, "match_mapping_type").contains(&"date");
        self.0.iter().any(for_dates)
    }

    pub fn matching(&self, path: &str, kind: &Kind) -> Option<&Json> {
        (self.0.iter()).find(|template| matches(template, path, kind))
    }
}

/// A condition holds one word or a list.
fn words<'t>(template: &'t Json, key: &str) -> Vec<&'t str> {
    match &template[key] {
        Json::Array(words) => words.iter().filter_map(Json::as_str).collect(),
        word => Vec::from_iter(word.as_str()),
    }
}

/// The JSON types that the engine may see in a field of this kind.
fn detected(kind: &Kind) -> &'static [&'static str] {
    match kind {
        Kind::Text | Kind::Keyword | Kind::Binary => &["string"],
        Kind::Date => &["date"],
        Kind::Boolean => &["boolean"],
        Kind::Short | Kind::Integer | Kind::Long => &["long"],
        // Not "long", although a whole value is one: such a template would cut off the fractions.
        Kind::Float | Kind::Double | Kind::Decimal | Kind::Vector(_) => &["double"],
        Kind::Object(_) | Kind::GeoPoint | Kind::GeoShape => &["object"],
        Kind::Unknown | Kind::Array(_) => &[],
    }
}

fn matches(template: &Json, path: &str, kind: &Kind) -> bool {
    let name = path.rsplit('.').next().unwrap_or(path);
    let is_regex = template["match_pattern"] == "regex";
    let meets = |wanted, unwanted, test: &dyn Fn(&str) -> bool| {
        let wanted = words(template, wanted);
        (wanted.is_empty() || wanted.into_iter().any(test))
            && !words(template, unwanted).into_iter().any(test)
    };
    let is_type = |word: &str| word == "*" || detected(kind).contains(&word);
    // A template without a condition applies only where a bulk request names it.
    let mut selectors = [
        "match",
        "path_match",
        "match_mapping_type",
        "unmatch_mapping_type",
    ]
    .iter();
    selectors.any(|key| template.get(key).is_some())
        && meets("match", "unmatch", &|word| fits(word, name, is_regex))
        && meets("path_match", "path_unmatch", &|word| {
            fits(word, path, is_regex)
        })
        && meets("match_mapping_type", "unmatch_mapping_type", &is_type)
}

fn fits(pattern: &str, text: &str, is_regex: bool) -> bool {
    if is_regex {
        // Java reads some patterns that we cannot. The engine then decides.
        return Regex::new(&format!("^(?:{pattern})$")).map_or(true, |regex| regex.is_match(text));
    }
    wildcard_matches(pattern, text)
}

/// The engines' simple patterns, in which `*` stands for any text.
pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|t| t.strip_suffix(end));
    let rest = inside.and_then(|inside| {
        (middle.split('*')).try_fold(inside, |rest, part| Some(rest.split_once(part)?.1))
    });
    rest.is_some()
}
