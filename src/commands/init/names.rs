//! Names that look secret, and names that the search engines accept.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::schema::STATE_INDEX;

/// Matches a name written in lower case, with `_` between its words.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let anywhere = "password|passwd|passphrase|passcode|passhash|pwhash|credential";
    let words = "pass|pwd?|salt|t?otp|ssn|cv[vc]|jwt|[a-z]*secrets?|[a-z]*tokens?|card_?(number|no)|\
        credit_?card|social_security|(recovery|backup|reset|verification|auth|pin)_?codes?|\
        (api|access|private|secret|signing|encryption|session|auth|ssh|licen[cs]e)_?keys?|\
        key_?(hash|digest)|mfa_?seed";
    Regex::new(&format!("{anywhere}|(^|_)({words})(_|$)|^pin$")).expect("the pattern is valid")
});

/// Where a word starts in `apiKey`, and then where one does in `JWTKey`.
static WORD_STARTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r"(\p{Ll})(\p{Lu})", r"(\p{Lu})(\p{Lu}\p{Ll})"]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

/// The name is judged after each parting, since the second one misreads `APIkey`.
pub fn is_secret(name: &str) -> bool {
    let mut parted = name.to_owned();
    WORD_STARTS.iter().any(|start| {
        parted = start.replace_all(&parted, "${1}_${2}").into_owned();
        let words = parted.to_lowercase();
        SECRET.is_match(&words.replace(|letter: char| !letter.is_alphabetic(), "_"))
    })
}

pub fn index(table: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || letter == '-';
    let name = table
        .to_lowercase()
        .replace(|letter| !is_plain(letter), "_");
    match name.trim_start_matches(['_', '-']) {
        "" | STATE_INDEX => "documents".to_owned(),
        name => name.to_owned(),
    }
}

/// The engines take a dot for nesting, and keep top-level names like `_id` for themselves.
pub fn field(name: &str, is_top_level: bool) -> String {
    let name = name.replace('.', "_");
    let is_reserved = |letter| is_top_level && letter == '_';
    match name.trim_start_matches(is_reserved) {
        blank if blank.trim().is_empty() => "field".to_owned(),
        name => name.to_owned(),
    }
}

/// `name`, with a number if it is taken. The result is then taken too.
pub fn unused(name: String, taken: &mut BTreeSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    let mut tries = [name.clone()].into_iter().chain(numbered);
    let free = tries.find(|name| taken.insert(name.clone()));
    free.expect("the numbers never end")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_words_that_resemble_them() {
        let secrets = "password PasswordHash encrypted_password pwd apiKey APIKEY api_keys \
            refresh_token accesstoken client-secret totp_seed pin card_number salt2 private_key_pem \
            JWTKey OTPSeed SSNLast4 userPWDHash mfa_seed ssh_key key_hash APIkey PINcode IDsSalt";
        for name in secrets.split(' ') {
            assert!(is_secret(name), "{name}");
        }
        let plain = "secretary passenger compass key sort_key shipping tokenizer basalt title";
        for name in plain.split(' ') {
            assert!(!is_secret(name), "{name}");
        }
    }

    #[test]
    fn names_are_made_acceptable() {
        assert_eq!(index("_Order Lines#1"), "order_lines_1");
        assert_eq!(index("*"), "documents");
        assert_eq!(field("_id", true), "id");
        assert_eq!(field("_id", false), "_id");
        assert_eq!(field(".", true), "field");
    }
}
