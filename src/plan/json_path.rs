//! PGSync's paths into a JSON column, such as `info->ports->0` and `info#>>{site,floor}`.

use postgres_protocol::escape::escape_literal;

/// Longest first, so that `->>` is not read as `->`.
const OPERATORS: [&str; 4] = ["->>", "#>>", "->", "#>"];

#[derive(Debug, PartialEq)]
pub struct JsonPath<'a> {
    pub column: &'a str,
    pub field: String,
    /// The SQL that follows the column.
    pub steps: String,
}

pub fn parse(text: &str) -> Option<JsonPath<'_>> {
    let next_operator = |rest: &str| {
        OPERATORS
            .iter()
            .filter_map(|operator| rest.find(operator))
            .min()
    };
    let (column, mut rest) = text.split_at(next_operator(text)?);
    let mut path = JsonPath {
        column,
        field: column.to_owned(),
        steps: String::new(),
    };
    while let Some(operator) = OPERATORS
        .iter()
        .find(|operator| rest.starts_with(**operator))
    {
        let tail = &rest[operator.len()..];
        let (part, after) = tail.split_at(next_operator(tail).unwrap_or(tail.len()));
        let is_position = operator.starts_with('-')
            && !part.starts_with(['-', '+'])
            && part.parse::<i32>().is_ok();
        let operand = if is_position {
            part.to_owned()
        } else {
            escape_literal(part)
        };
        path.steps.push_str(&format!(" {operator} {operand}"));
        path.field.push('_');
        path.field
            .extend(part.chars().filter(|letter| !matches!(letter, '{' | '}')));
        rest = after;
    }
    Some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_its_field_and_quotes_its_keys() {
        let path = parse("d#>{a,b}->0->>it's").unwrap();
        assert_eq!((path.column, path.field.as_str()), ("d", "d_a,b_0_it's"));
        assert_eq!(path.steps, " #> '{a,b}' -> 0 ->> 'it''s'");
        assert_eq!(parse("plain"), None);
    }
}
