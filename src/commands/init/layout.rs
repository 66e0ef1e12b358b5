//! JSON as a person would lay it out: what fits on a line stays on one.

use serde_json::Value;

const WIDTH: usize = 100;

pub fn text(value: &Value) -> String {
    laid_out(value, 0, 0) + "\n"
}

/// `start` is how much of the line is used already.
fn laid_out(value: &Value, indent: usize, start: usize) -> String {
    let (open, close, items): (_, _, Vec<_>) = match value {
        Value::Array(items) => ('[', ']', items.iter().map(|v| (String::new(), v)).collect()),
        Value::Object(fields) => {
            let keyed = |(key, inner): (&String, _)| (format!("{}: ", Value::from(&**key)), inner);
            ('{', '}', fields.iter().map(keyed).collect())
        }
        _ => return value.to_string(),
    };
    let inner = indent + 2;
    let item = |(key, value): &(String, &Value)| {
        format!("{key}{}", laid_out(value, inner, inner + key.len()))
    };
    let items: Vec<String> = items.iter().map(item).collect();
    let line = format!("{open}{}{close}", items.join(", "));
    // Nodes are what people edit, so each of their keys gets a line.
    if start + line.len() < WIDTH && !line.contains('\n') && value.get("table").is_none() {
        return line;
    }
    let margin = " ".repeat(inner);
    let lines = items.join(&format!(",\n{margin}"));
    format!("{open}\n{margin}{lines}\n{}{close}", " ".repeat(indent))
}
