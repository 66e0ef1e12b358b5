//! Reads the schema author's SQL far enough to know which columns it uses, and to refuse SQL whose
//! result can change while its row does not. The server judges everything else.

use super::catalog::Function;

#[derive(Debug, Default, PartialEq)]
pub struct Mentions {
    /// Every identifier that is not called; some of them are columns.
    pub names: Vec<String>,
    pub functions: Vec<String>,
}

const SUBQUERY_WORDS: [&str; 2] = ["select", "table"];
const CLOCK_WORDS: [&str; 5] = [
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
];
const CLOCK_LITERALS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];
/// Built-in functions that count as stable although they read the clock, settings or tables.
const OUTSIDE_READERS: [&str; 4] = [
    "now",
    "transaction_timestamp",
    "statement_timestamp",
    "current_setting",
];

#[derive(Debug, PartialEq)]
enum Token {
    /// Unquoted, in lower case.
    Word(String),
    Quoted(String),
    Literal(String),
    Symbol(char),
}

#[derive(Debug, PartialEq)]
pub enum Objection {
    Malformed(&'static str),
    /// What the SQL depends on besides its row.
    Unstable(String),
}

pub fn read(sql: &str) -> Result<Mentions, Objection> {
    let tokens = tokens(sql).map_err(Objection::Malformed)?;
    let clock = |what: &str| Err(Objection::Unstable(format!("reads the clock ({what})")));
    let (mut mentions, mut depth) = (Mentions::default(), 0usize);
    for (at, token) in tokens.iter().enumerate() {
        let (before, after) = (at.checked_sub(1).map(|at| &tokens[at]), &tokens[at + 1..]);
        let is_called = after.first() == Some(&Token::Symbol('('));
        match token {
            Token::Symbol('(') => depth += 1,
            Token::Symbol(')') => {
                depth = depth.checked_sub(1).ok_or(Objection::Malformed(
                    "closes a parenthesis that it did not open",
                ))?
            }
            Token::Symbol(';') => return Err(Objection::Malformed("holds a semicolon")),
            Token::Symbol('$') => return Err(Objection::Malformed("holds a parameter")),
            Token::Word(word) if SUBQUERY_WORDS.contains(&word.as_str()) => {
                return Err(Objection::Unstable(
                    "holds a subquery, which can read other rows".to_owned(),
                ));
            }
            Token::Word(word) if word == "over" && before == Some(&Token::Symbol(')')) => {
                return Err(Objection::Unstable(
                    "holds a window function, which reads other rows".to_owned(),
                ));
            }
            Token::Word(word) if CLOCK_WORDS.contains(&word.as_str()) => return clock(word),
            Token::Word(word) if word == "age" && is_called && !has_several_arguments(after) => {
                return clock("age of one value");
            }
            Token::Word(name) | Token::Quoted(name) if is_called => {
                mentions.functions.push(name.clone())
            }
            Token::Word(name) | Token::Quoted(name) => mentions.names.push(name.clone()),
            Token::Literal(_) | Token::Symbol(_) => {}
        }
    }
    match depth {
        0 if tokens.is_empty() => Err(Objection::Malformed("is empty")),
        0 => Ok(mentions),
        _ => Err(Objection::Malformed("leaves a parenthesis open")),
    }
}

fn is_clock_literal(text: &str) -> bool {
    text.split_whitespace().any(|word| {
        CLOCK_LITERALS
            .iter()
            .any(|clock| word.eq_ignore_ascii_case(clock))
    })
}

/// The SQL with words such as `'today'` spoiled, if it has any. The server calls that version a
/// bad time exactly when it would have read one of them as a time.
pub fn without_clock_literals(sql: &str) -> Option<String> {
    let mut spoiled = sql.to_owned();
    for token in tokens(sql).ok()? {
        if let Token::Literal(text) = token
            && is_clock_literal(&text)
        {
            spoiled = spoiled.replace(&format!("'{text}'"), "'not a time'");
        }
    }
    (spoiled != sql).then_some(spoiled)
}

/// Why calling `name`, which may be any of `overloads`, can give another result for the same row.
pub fn unstable_call(name: &str, overloads: &[Function]) -> Option<String> {
    let reads_outside = OUTSIDE_READERS.contains(&name) || name.contains("_to_xml");
    let is_unstable = |function: &Function| match function.volatility {
        'i' => false,
        // The other stable built-ins depend only on session settings, which we fix.
        's' => !function.built_in || reads_outside,
        _ => true,
    };
    let has_safe_built_in = overloads
        .iter()
        .any(|function| function.built_in && !is_unstable(function));
    (!has_safe_built_in && overloads.iter().any(is_unstable)).then(|| {
        format!("calls {name}(), which is not IMMUTABLE and so can read the clock or other tables")
    })
}

fn has_several_arguments(from_parenthesis: &[Token]) -> bool {
    let mut depth = 0;
    for token in from_parenthesis {
        match token {
            Token::Symbol('(') => depth += 1,
            Token::Symbol(')') if depth == 1 => return false,
            Token::Symbol(')') => depth -= 1,
            Token::Symbol(',') if depth == 1 => return true,
            _ => {}
        }
    }
    false
}

fn tokens(sql: &str) -> Result<Vec<Token>, &'static str> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_' || !letter.is_ascii();
    let (mut found, mut rest) = (Vec::new(), sql.trim_start());
    while let Some(first) = rest.chars().next() {
        let (token, after) = if rest.starts_with("--") {
            (None, rest.find(['\n', '\r']).map_or("", |end| &rest[end..]))
        } else if rest.starts_with("/*") {
            (None, after_comment(rest).ok_or("leaves a comment open")?)
        } else if rest.starts_with(['\'', '"']) || rest.starts_with("e'") || rest.starts_with("E'")
        {
            let escapes = first.is_alphabetic();
            let (text, after) =
                quoted(&rest[usize::from(escapes)..], escapes).ok_or("leaves a quote open")?;
            (
                Some(if first == '"' {
                    Token::Quoted(text)
                } else {
                    Token::Literal(text)
                }),
                after,
            )
        } else if let Some(tag) = dollar_tag(rest) {
            let (text, after) = rest[tag.len()..]
                .split_once(tag)
                .ok_or("leaves a dollar quote open")?;
            (Some(Token::Literal(text.to_owned())), after)
        } else if is_word(first) {
            let (word, after) = rest.split_at(
                rest.find(|letter| !is_word(letter) && letter != '$')
                    .unwrap_or(rest.len()),
            );
            (Some(Token::Word(word.to_ascii_lowercase())), after)
        } else {
            (Some(Token::Symbol(first)), &rest[first.len_utf8()..])
        };
        found.extend(token);
        rest = after.trim_start();
    }
    Ok(found)
}

fn after_comment(mut rest: &str) -> Option<&str> {
    let mut depth = 0;
    loop {
        let change = i32::from(rest.starts_with("/*")) - i32::from(rest.starts_with("*/"));
        depth += change;
        rest = &rest[if change == 0 {
            rest.chars().next()?.len_utf8()
        } else {
            2
        }..];
        if depth == 0 {
            return Some(rest);
        }
    }
}

fn quoted(from_quote: &str, escapes: bool) -> Option<(String, &str)> {
    let mut letters = from_quote.chars();
    let (quote, mut text) = (letters.next()?, String::new());
    loop {
        match letters.next()? {
            '\\' if escapes => text.push(letters.next()?),
            letter if letter != quote => text.push(letter),
            _ if letters.as_str().starts_with(quote) => text.push(letters.next()?),
            _ => return Some((text, letters.as_str())),
        }
    }
}

fn dollar_tag(rest: &str) -> Option<&str> {
    let name = &rest.strip_prefix('$')?[..rest[1..].find('$')?];
    let is_name = name
        .chars()
        .all(|letter| letter.is_alphanumeric() || letter == '_')
        && !name.starts_with(|letter: char| letter.is_ascii_digit());
    is_name.then(|| &rest[..name.len() + 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_calls_are_found_outside_quotes_and_comments() {
        let found = read("round(Price * \"Tax \"\"rate\") /* a /* b */ ; */ || 'select (' || $x$;$x$ || E'\\';' -- (").unwrap();
        assert_eq!(found.names, ["price", "Tax \"rate"]);
        assert_eq!(found.functions, ["round"]);
    }

    #[test]
    fn sql_that_could_leave_its_place_is_malformed() {
        for sql in [
            "a) OR (b",
            "a; DROP TABLE t",
            "(a",
            "'a",
            "a /* b",
            "a = $1",
            " ",
        ] {
            assert!(matches!(read(sql), Err(Objection::Malformed(_))), "{sql}");
        }
    }

    #[test]
    fn sql_that_depends_on_more_than_its_row_is_unstable() {
        for sql in [
            "id IN (SELECT 1)",
            "day < current_date",
            "age(born)",
            "rank() OVER ()",
        ] {
            assert!(matches!(read(sql), Err(Objection::Unstable(_))), "{sql}");
        }
        assert!(read("age(died, born) > '1 year' AND age > 3 AND status = 'now'").is_ok());
    }
}
