use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value as Json, json};
use serde_json_path::JsonPath;

use super::{Budget, Filter, Path};
use crate::json::Value;
use crate::json::tests::{any_json, seeded};
use crate::transform::{Field, Kind};

fn any_condition() -> impl Strategy<Value = String> {
    let operand = || {
        select(vec![
            "@",
            "@.a",
            "@['b']",
            "@[0]",
            "@[-1].a",
            "$.a",
            "1",
            "-1",
            "1.5",
            "0e0",
            "'a'",
            "\"\"",
            "true",
            "null",
            "length(@)",
            "length(@.a)",
            "count(@.*)",
            "value(@..a)",
        ])
    };
    // serde_json_path departs from the RFC in `>`, `>=` and `<=`, for values that have no order.
    let comparison = (operand(), select(vec!["==", " != ", "<"]), operand());
    let test = select(vec![
        "@.a",
        "!@.b",
        "@..b",
        "@[?@ == 1]",
        "match(@, '[ab]')",
        "search(@.a, 'y.')",
        "!match(@, $.a)",
    ]);
    let basic = prop_oneof![
        comparison.prop_map(|(left, operator, right)| format!("{left}{operator}{right}")),
        test.prop_map(String::from),
    ];
    basic.prop_recursive(2, 6, 2, |inner| {
        (inner.clone(), inner, 0..3).prop_map(|(left, right, form)| match form {
            0 => format!("{left} && {right}"),
            1 => format!("{left}||{right}"),
            _ => format!("!( {left} || {right} )"),
        })
    })
}

fn any_path() -> impl Strategy<Value = String> {
    let bound = || select(vec!["", "0", "1", "3", "-1", "-2", "9", "-9"]);
    let plain = select(vec![
        ".a",
        ".b",
        ".*",
        "[*]",
        "[0]",
        "[-1]",
        "..a",
        "..*",
        "..[0]",
        "[ 'a' , 1 ]",
        "['']",
        r#"['\u00e9"]}\\']"#,
        r#"["x, y:\n"]"#,
        "[1:]",
    ]);
    let segment = prop_oneof![
        4 => plain.prop_map(String::from),
        1 => (bound(), bound(), bound()).prop_map(|(from, to, step)| format!("[{from}:{to}:{step}]")),
        2 => any_condition().prop_map(|condition| format!("[?{condition}]")),
    ];
    prop::collection::vec(segment, 0..3).prop_map(|segments| format!("${}", segments.concat()))
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn matches_are_those_of_serde_json_path(text in any_path(), json in any_json()) {
        let expected = JsonPath::parse(&text).unwrap().query(&json).all();
        let path = Path::parse(&text).unwrap();
        for value in [Value::from(json.clone()), Value::Raw(json.to_string().into())] {
            let found = path.matches(&value, &Budget::default()).unwrap();
            let found: Vec<Json> = found.iter().map(|one| one.to_serde().unwrap()).collect();
            prop_assert_eq!(&Vec::from_iter(&found), &expected);
            if path.is_singular() {
                let only = path.get(&value).map(|one| one.to_serde().unwrap());
                prop_assert_eq!(only.as_ref(), found.first());
            }
        }
        prop_assert!(path.field(&Field::new("", Kind::Unknown)).is_ok());
    }

    #[test]
    fn any_text_is_read_or_refused(text in r#"[$@.\[\]()?*'"\\a1:,!=<&| é-]{0,10}"#) {
        let path = format!("${text}");
        prop_assert_eq!(Path::parse(&path).is_ok(), JsonPath::parse(&path).is_ok());
        prop_assert!(Filter::parse(&text).err().is_none_or(|problem| problem.fix.is_some()));
    }
}

fn passes(condition: &str, document: &str) -> bool {
    let filter = Filter::parse(condition).unwrap();
    filter.passes(&Value::Raw(document.into())).unwrap()
}

#[test]
fn numbers_compare_by_every_digit() {
    assert!(!passes("@ == 9007199254740992", "9007199254740993"));
    assert!(passes("@ > 9007199254740992", "9007199254740993"));
    assert!(passes("@ < -0.1", "-0.10000000000000000001"));
    assert!(passes("@ == 15e-1 && @ >= 1.5 && @ <= 1.500", "1.50"));
    assert!(passes("@ == 0", "-0.000"));
    assert!(passes("@[0] < @[1]", "[1e400, 2e400]"));
    assert!(passes(
        "@[0] == @[1]",
        r#"[{"a":1,"b":[2]}, {"b":[2.0],"a":1}]"#
    ));
}

#[test]
fn only_numbers_and_strings_have_an_order() {
    assert!(!passes("@ > false || @ >= false || @ > 0", "true"));
    assert!(!passes("@.price > 0 || @.price <= 0", r#"{"price":null}"#));
    assert!(passes("@ >= null && @.a <= @.b", "null"));
    assert!(passes("@ >= '2024-01-01'", r#""2024-03-01T10:00:00""#));
}

#[test]
fn a_filter_is_one_condition() {
    assert!(Filter::parse("@.a][?@.b").is_err());
    assert!(Filter::parse("@.a, 0").is_err());
    assert!(Filter::parse("match(@, '(')").is_err());
}

#[test]
fn runaway_paths_and_documents_are_refused() {
    let nested = format!("{}@{}", "(".repeat(40_000), ")".repeat(40_000));
    assert!(Filter::parse(&nested).is_err());
    assert!(Filter::parse(&format!("{}@ == 1", "@ == 2 || ".repeat(5000))).is_ok());
    assert!(Path::parse(&format!("${}", ".a".repeat(200))).is_err());

    let matches = |path: &str, levels: usize| {
        let deep = Value::Raw(("[".repeat(levels) + &"]".repeat(levels)).into());
        Path::parse(path)
            .unwrap()
            .matches(&deep, &Budget::default())
    };
    assert!(matches("$..a", 5000).unwrap_err().summary.contains("deep"));
    let doubling = format!("${}", "[0,0]".repeat(22));
    assert!(
        matches(&doubling, 23)
            .unwrap_err()
            .summary
            .contains("visit")
    );
}

/// Looking through the document again for each item would run into the limit of visits.
#[test]
fn what_a_filter_takes_from_the_root_is_found_once() {
    let matches = |path: &str, items: Vec<String>| {
        let json = serde_json::json!({"items": items, "want": "a."}).to_string();
        let found = Path::parse(path)
            .unwrap()
            .matches(&Value::Raw(json.into()), &Budget::default());
        found.map(|found| found.len())
    };
    for condition in [
        "count($.items[*]) > 1",
        "$.items[*]",
        "match(@, $.want)",
        "match(@, value($..want))",
    ] {
        assert_eq!(
            matches(
                &format!("$.items[?{condition}]"),
                vec!["ab".to_owned(); 5000]
            ),
            Ok(5000)
        );
    }
    let patterns = (0..5000).map(|number| number.to_string()).collect();
    assert!(
        matches("$.items[?match('a', @)]", patterns)
            .unwrap_err()
            .summary
            .contains("200 patterns")
    );
}

#[test]
fn a_path_knows_what_it_reaches() {
    let sample = json!({"title": "", "grid": [1], "json": null, "reviews": [{"stars": 1}]});
    let document = Field::new("", Kind::of(&sample).unwrap());
    let reach = |text: &str| {
        let field = Path::parse(text).unwrap().field(&document);
        field.map(|field| field.kind).map_err(|why| why.to_string())
    };
    assert_eq!(reach("$.reviews[?@.stars > 3].stars"), Ok(Kind::Long));
    assert_eq!(reach("$.grid[0][1]"), Ok(Kind::Long));
    assert_eq!(reach("$.json.any[3]"), Ok(Kind::Unknown));
    assert_eq!(reach("$.reviews..stars"), Ok(Kind::Long));
    for (text, words) in [
        ("$.titel", "did you mean \"title\""),
        ("$.reviews.stars", "[*]"),
        ("$.reviews[?@.star > 3]", "did you mean \"stars\""),
        ("$.reviews..body", "no field \"body\""),
        ("$.title[0]", "no items"),
        ("$.title.first", "holds a string"),
    ] {
        let problem = reach(text).unwrap_err();
        assert!(problem.contains(words), "{text}: {problem}");
    }
}
