//! Cuts SQL into words, quoted names, literals and symbols.

use std::ops::Range;

#[derive(Debug, PartialEq)]
pub enum Token {
    /// Unquoted, in lower case.
    Word(String),
    Quoted(String),
    Literal,
    Symbol(char),
}

impl Token {
    pub fn name(&self) -> Option<&str> {
        match self {
            Token::Word(name) | Token::Quoted(name) => Some(name),
            Token::Literal | Token::Symbol(_) => None,
        }
    }

    pub fn is_word(&self, wanted: &str) -> bool {
        matches!(self, Token::Word(word) if word == wanted)
    }
}

/// The positions of the tokens that lie in no brackets, up to one that closes what they lie in.
pub fn outermost(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let depths = tokens.iter().scan(0_usize, |depth, token| {
        let before = *depth;
        match token {
            Token::Symbol('(' | '[') => *depth += 1,
            Token::Symbol(')' | ']') => *depth = depth.checked_sub(1)?,
            _ => {}
        }
        Some(before.min(*depth))
    });
    depths
        .enumerate()
        .filter(|(_, depth)| *depth == 0)
        .map(|(at, _)| at)
}

/// The tokens, and where each lies in the text.
pub fn tokens(sql: &str) -> Result<(Vec<Token>, Vec<Range<usize>>), &'static str> {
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
                    Token::Literal
                }),
                after,
            )
        } else if let Some(tag) = dollar_tag(rest) {
            let (_, after) = rest[tag.len()..]
                .split_once(tag)
                .ok_or("leaves a dollar quote open")?;
            (Some(Token::Literal), after)
        } else if is_word(first) {
            let (word, after) = rest.split_at(
                rest.find(|letter| !is_word(letter) && letter != '$')
                    .unwrap_or(rest.len()),
            );
            (Some(Token::Word(word.to_ascii_lowercase())), after)
        } else {
            (Some(Token::Symbol(first)), &rest[first.len_utf8()..])
        };
        found.extend(token.map(|token| (token, sql.len() - rest.len()..sql.len() - after.len())));
        rest = after.trim_start();
    }
    Ok(found.into_iter().unzip())
}

/// The same for SQL that differs only in spacing, comments and the case of unquoted words, provided
/// that the server accepts it.
pub fn without_layout(sql: &str) -> String {
    // No SQL begins with a semicolon, so this equals no other's tokens.
    let as_written = || format!(";{sql}");
    let Ok((tokens, places)) = tokens(sql) else {
        return as_written();
    };
    let is_joined = |at: usize| at > 0 && places[at - 1].end == places[at].start;
    // The server may cut these otherwise: a continued string, `U&'…'`, and odd tags or spaces.
    let is_odd = |(at, pair): (usize, &[Token])| match pair {
        [Token::Literal, Token::Literal] | [Token::Symbol('$'), _] => true,
        [word, Token::Symbol('&')] => word.is_word("u"),
        [word, Token::Literal] => {
            ["b", "x", "n"].iter().any(|it| word.is_word(it)) && !is_joined(at + 1)
        }
        _ => false,
    };
    if tokens.windows(2).enumerate().any(is_odd)
        || sql.contains(|letter: char| letter.is_whitespace() && !letter.is_ascii())
    {
        return as_written();
    }
    let is_operator =
        |token: &Token| matches!(token, Token::Symbol(it) if "+-*/<>=~!@#%^&|`?".contains(*it));
    let mut words: Vec<String> = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let text = &sql[places[at].clone()];
        match (token, words.last_mut()) {
            (Token::Word(word), _) => words.push(word.clone()),
            (_, Some(last)) if is_joined(at) && tokens[at - 1..=at].iter().all(is_operator) => {
                last.push_str(text)
            }
            _ => words.push(text.to_owned()),
        }
    }
    Vec::from_iter(words.iter().flat_map(|word| apart_from_signs(word))).join(" ")
}

/// The server reads `>-` as two operators, and `@-` as one.
fn apart_from_signs(word: &str) -> Vec<&str> {
    let is_plain = word.chars().all(|letter| "+-*/<>=".contains(letter));
    let end = match is_plain {
        true => word.trim_end_matches(['+', '-']).len().max(1),
        false => word.len(),
    };
    let signs = (end..word.len()).map(|at| &word[at..=at]);
    [&word[..end]].into_iter().chain(signs).collect()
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
