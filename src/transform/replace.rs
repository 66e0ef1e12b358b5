//! `replace`: literal substitutions in strings, in written order.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::step::{Compiled, Context, Step, Transform, as_warning, each_item};
use super::{Field, Kind, Rejection};
use crate::json::{Peek, Value};
use crate::problem::{Place, Problem};

pub const TRANSFORM: Transform = Transform {
    name: "replace",
    on_scalars: true,
    compile,
    schema: |generator| generator.subschema_for::<Options>(),
};

/// For each field, by its original name, the text to replace and what replaces it.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Replace")]
struct Options(IndexMap<String, IndexMap<String, Rule>>);

/// The new text, or the rules for a key inside JSON.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "the new text, or an object of rules")]
#[schemars(rename = "ReplaceRule")]
enum Rule {
    With(String),
    Inside(IndexMap<String, Rule>),
}

#[derive(Default)]
struct Replace {
    pairs: Vec<(String, String)>,
    fields: Vec<(String, Replace)>,
}

fn compile(json: &Json, place: &Place, context: &mut Context) -> Compiled {
    let Options(fields) = context.read(json, place)?;
    let rules = fields.into_iter();
    let rules = rules.map(|(name, rules)| (name, Rule::Inside(rules)));
    let replace = Replace::new(rules.collect(), &mut context.item, place, context.problems);
    (!replace.fields.is_empty()).then(|| Box::new(replace) as _)
}

impl Replace {
    fn new(
        rules: IndexMap<String, Rule>,
        field: &mut Field,
        place: &Place,
        problems: &mut Vec<Problem>,
    ) -> Replace {
        let mut replace = Replace::default();
        for (key, rule) in rules {
            let place = place.key(&key);
            let rules = match rule {
                Rule::With(new) => {
                    replace.pairs.push((key, new));
                    continue;
                }
                Rule::Inside(rules) => rules,
            };
            let mut unlisted = Field::new(&key, Kind::Unknown);
            if !field.lists(&key) && !field.is_open() {
                let consequence = "nothing is replaced (replace runs before rename)";
                problems.push(as_warning(field.no_member(&key), consequence).at(&place));
                continue;
            }
            let member = field.member_mut(&key).unwrap_or(&mut unlisted);
            let inner = Replace::new(rules, member, &place, problems);
            replace.fields.push((key, inner));
        }
        match field.kind.innermost_mut() {
            _ if replace.pairs.is_empty() => {}
            Kind::Unknown => {}
            // An edited date need not be one any more.
            kind if kind.is_string() => *kind = Kind::Text,
            kind => {
                let holds = kind.describe();
                let message = format!("{:?} holds {holds}, so nothing is replaced", field.name);
                let fix = "replace edits strings; \"value_map\" swaps whole values";
                problems.push(Problem::warning(message).fix(fix).at(place));
                replace.pairs.clear();
            }
        }
        replace
    }

    fn edited(&self, text: &str) -> Option<String> {
        let mut edited = None;
        for (old, new) in &self.pairs {
            let current: &str = edited.as_deref().unwrap_or(text);
            if current.contains(old) {
                edited = Some(current.replace(old, new));
            }
        }
        edited
    }
}

impl Step for Replace {
    fn apply<'a>(&'a self, value: &mut Value<'a>) -> Result<(), Rejection> {
        each_item(value, &mut |item| {
            if let Peek::Text(text) = item.peek()
                && let Some(edited) = self.edited(&text)
            {
                *item = Value::Text(edited.into());
            }
            for (name, inner) in &self.fields {
                if let Some(member) = item.field_mut(name) {
                    inner.apply(member)?;
                }
            }
            Ok(())
        })
    }
}
