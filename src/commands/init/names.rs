//! Names that the search engines accept.

use std::collections::BTreeSet;

use crate::schema::STATE_INDEX;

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
    fn names_are_made_acceptable() {
        assert_eq!(index("_Order Lines#1"), "order_lines_1");
        assert_eq!(index("*"), "documents");
        assert_eq!(field("_id", true), "id");
        assert_eq!(field("_id", false), "_id");
        assert_eq!(field(".", true), "field");
    }
}
