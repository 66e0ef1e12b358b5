use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::rows::{MOST_BYTES_IN, MOST_ROWS};
use crate::json::Value;
use crate::problem::{Place, Problem};
use crate::transform::{Field, Kind, NodeInput, Rejection, Steps};

fn compile(parse: Json, kind: Kind) -> (Steps, Field, Vec<Problem>) {
    let input = NodeInput {
        fields: vec![Field::new("body", kind), Field::new("id", Kind::Long)],
        scalar: false,
        table_columns: &[],
    };
    let (transform, mut problems) = (json!({"parse": parse}), Vec::new());
    let transform = transform.as_object().unwrap();
    let (steps, item) = Steps::compile(transform, &Place::default(), input, &mut problems);
    (steps, item, problems)
}

fn apply(parse: Json, kind: Kind, body: Value) -> Result<String, Rejection> {
    let (steps, _, problems) = compile(parse, kind);
    assert_eq!(problems, []);
    let mut document = Value::Object(vec![("body".into(), body)]);
    steps.apply(&mut document)?;
    let text = String::from_utf8(document.to_bytes()).unwrap();
    assert!(!text.contains(['\r', '\n']), "{text}");
    Ok(text)
}

/// `setting` is the path, or the options of CSV.
fn parse(format: &str, setting: &str, text: &str) -> Result<Json, Rejection> {
    let key = if format == "csv" { "options" } else { "path" };
    let parse = json!({"on": "body", "format": format, key: setting});
    let document = apply(parse, Kind::Text, Value::Text(text.into()))?;
    Ok(document.parse::<Json>().unwrap()["body"].take())
}

#[track_caller]
fn gives(format: &str, setting: &str, text: &str, rows: Json) {
    assert_eq!(parse(format, setting, text), Ok(rows));
}

#[track_caller]
fn refuses(format: &str, setting: &str, text: &str, cause: &str) {
    let rejection = parse(format, setting, text).unwrap_err();
    assert!(rejection.detail.contains(cause), "{rejection:?}");
    assert!(!rejection.summary.contains("secret"), "{rejection:?}");
}

#[test]
fn json_values_become_rows() {
    gives(
        "json",
        "",
        "\u{feff}[\r\n{\"a\": [1,\r\n2]}, 2, null, [3]]\r\n",
        json!([{"a": [1, 2]}, {"value": 2}, {"value": null}, {"value": [3]}]),
    );
    gives(
        "json",
        "a.b",
        r#"{"a": {"b": {"c": 1}}}"#,
        json!([{"c": 1}]),
    );
    gives("json", "a", r#"{"a": null}"#, json!([]));
    gives("json", "$", "null", Json::Null);
    gives(
        "json",
        "a",
        r#"{"a": 1, "a": {"b": 1, "b": 2}}"#,
        json!([{"b": 2}]),
    );
    gives(
        "json",
        "[?@ == 1 || @ == '||']",
        r#"[1, 2, "||"]"#,
        json!([{"value": 1}, {"value": "||"}]),
    );
    refuses("json", "", "{\n\"a\": secret}", "line 2");
    refuses("json", "", "{}\n{}", "line 2");
}

#[test]
fn a_json_column_keeps_every_digit() {
    let row = r#"{"n":0.10000000000000000000000001,"m":1.50e400}"#;
    for (column, rows) in [
        (row, row),
        (r#""x""#, r#"{"value":"x"}"#),
        (r#""{\"a\":1}""#, r#"{"a":1}"#),
    ] {
        let found = apply(
            json!({"on": 1, "format": "json"}),
            Kind::Unknown,
            Value::Raw(column.into()),
        );
        assert_eq!(found, Ok(format!(r#"{{"body":[{rows}]}}"#)));
    }
}

#[test]
fn joins_give_a_row_per_innermost_match() {
    let rows = json!([
        {"id": "1", "name": "Ash", "bed_id": "7", "plant_id": "8", "kind": "fern"},
        {"id": "1", "name": "Ash", "bed_id": "7", "plant_id": "9"},
        {"id": "2"}]);
    let text = r#"{"garden": [
        {"id": "1", "name": "Ash", "bed": {"id": "7", "plant": [{"id": "8", "kind": "fern"}, {"id": "9"}]}},
        {"id": "2", "bed": []}]}"#;
    gives("json", "garden || bed || plant", text, rows.clone());
    gives("json", "$.garden[*]||$.bed||$..plant", text, rows.clone());
    let text = r#"<all><garden id="1"><name>Ash</name><bed id="7">
        <plant id="8"><kind>fern</kind></plant><plant id="9"/></bed></garden><garden id="2"/></all>"#;
    gives("xml", "//garden || bed || plant", text, rows.clone());
    gives("xml", "/all/garden || /bed || //plant", text, rows);
    gives(
        "json",
        "$ || b",
        r#"{"id": 1, "b": {"id": 2, "b_id": 3}}"#,
        json!([{"id": 1, "b_id": 3, "b_b_id": 2}]),
    );
}

#[test]
fn xml_as_people_save_it() {
    let text = "\u{feff}\r\n<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>\r\n\
        <!DOCTYPE feed [<!ENTITY co \"Ünï &#38; Co\">]>\
        <feed xmlns=\"urn:a\" xmlns:m=\"urn:m\" xmlns:i=\"http://www.w3.org/2001/XMLSchema-instance\">\
        <entry xml:lang=\"ja\">\r\n <title>本<!-- c --><![CDATA[<b>]]>&amp;</title><m:tag>007</m:tag><tag/>\
        <price unit=\"¥\">1.50</price><by><name>&co;</name></by><gone i:nil=\"true\"/></entry></feed>";
    let entry = json!([{"lang": "ja", "title": "本<b>&", "tag": ["007", ""], "gone": null,
        "price": {"unit": "¥", "value": "1.50"}, "by": {"name": "Ünï & Co"}}]);
    gives(
        "xml",
        "/feed/entry[@lang='ja' and price > 1]",
        text,
        entry.clone(),
    );
    gives("xml", "", text, json!([{"entry": entry[0]}]));
    gives(
        "xml",
        "//m:tag | //@unit",
        text,
        json!([{"value": "007"}, {"value": "¥"}]),
    );
    gives(
        "xml",
        "//*[name() = 'm:tag']",
        text,
        json!([{"value": "007"}]),
    );
    gives("xml", "//absent", text, json!([]));
    refuses("xml", "", "\n<a>\n<secret></a>", "line 3");
    refuses("xml", "", "<a>\n<b/>\n", "line 2");
}

#[test]
fn elements_repeat_however_many_names_there_are() {
    let names = || (0..20).map(|at| format!("f{at}"));
    let once = String::from_iter(names().map(|name| format!("<{name}>x</{name}>")));
    let row = Json::from_iter(names().map(|name| (name, json!(["x", "x"]))));
    gives("xml", "", &format!("<a>{once}{once}</a>"), json!([row]));
}

#[test]
fn a_backslash_is_plain_text_in_xpath() {
    let text = r"<d><o p='C:\'><l n='1'/></o></d>";
    gives(
        "xml",
        r#"//o[@p="C:\"] || l"#,
        text,
        json!([{"p": "C:\\", "n": "1"}]),
    );
}

#[test]
fn xml_lines_are_counted_however_they_end() {
    for end in ["\n", "\r\n", "\r"] {
        refuses(
            "xml",
            "",
            &["", "<é>", "<b></c>", "</é>"].join(end),
            "line 3",
        );
    }
}

#[test]
fn external_entities_are_not_loaded() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "text").unwrap();
    let path = file.path().display();
    let text = format!(r#"<!DOCTYPE a [<!ENTITY e SYSTEM "file://{path}">]><a>&e;</a>"#);
    refuses("xml", "", &text, "unknown entity");
}

#[test]
fn csv_options() {
    let text = "Title\nk,v\n// it's \"odd\n 01 , \"a, \"\"b\"\"\r\nc\" \n\n; x\n02\n";
    let options = "SKIP:1 Headers:1 trim:1 flatten:1 comments://,;";
    gives(
        "csv",
        options,
        text,
        json!([{"k": "01", "v": "a, \"b\" c"}, {"k": "02", "v": null}]),
    );
    let two = |a, b| json!([{"column1": a, "column2": b}]);
    gives("csv", "quoted:' delimiter:' '", "'a b' c", two("a b", "c"));
    gives("csv", "delimiter:¦; quoted:0", "\"a¦b", two("\"a", "b"));
    gives("csv", r"delimiter:\t trim:1", "\t b", two("", "b"));
    gives("csv", r#"fields:"2, 3""#, "é語 12", two("é語", " 12"));
    gives(
        "csv",
        "",
        "a\rb,5\" nail",
        json!([{"column1": "a", "column2": null}, {"column1": "b", "column2": "5\" nail"}]),
    );
}

#[test]
fn csv_as_spreadsheets_save_it() {
    let rows = json!([{"a": "1", "b": "2"}]);
    for text in [
        "\u{feff}a,b\r\n1,2\r\n",
        "sep=;\na;b\n1;2",
        "a,b,,\n,,,\n1,2,,\n  \n",
        "\n\"a\",\"b\"\n1,2,",
    ] {
        gives("csv", "headers:1", text, rows.clone());
    }
    gives(
        "csv",
        "headers:1",
        "a,a,\n1,2,3",
        json!([{"a": "1", "a_2": "2", "column3": "3"}]),
    );
    gives("csv", "headers:1", "", json!([]));
    gives("csv", "headers:1", "a , b\n1,2", rows);
    refuses(
        "csv",
        "headers:1",
        "Stock,,\na,b,c\n1,2,3",
        "line 1: this is a title",
    );
    refuses("csv", "headers:1", "a;b\n1;2", "set the delimiter");
    refuses("csv", "headers:1", "a,b\r\n1,2,secret", "line 2: 3 cells");
    refuses(
        "csv",
        "",
        "a\n\"secret\nb",
        "line 2: a quote is never closed",
    );
    refuses("csv", "", "\"a\"secret", "line 1: text follows");
}

#[test]
fn destination_raw_null_and_on_error() {
    let parse = json!([{"on": "body", "format": "json", "destination": "rows", "raw": "src", "on_error": "null"}]);
    let run = |body| apply(parse.clone(), Kind::Text, body).unwrap();
    assert_eq!(
        run(Value::Text("[1]".into())),
        r#"{"body":"[1]","rows":[{"value":1,"src":"[1]"}]}"#
    );
    assert_eq!(run(Value::Text("[".into())), r#"{"body":"[","rows":null}"#);
    assert_eq!(run(Value::Null), r#"{"body":null,"rows":null}"#);
    let rows = compile(parse, Kind::Text).1.member("rows").unwrap();
    assert!(rows.is_open() && rows.member("src").unwrap().kind == Kind::Text);
}

#[test]
fn content_past_a_limit_is_refused() {
    refuses(
        "csv",
        "",
        &"x".repeat(MOST_BYTES_IN + 1),
        "larger than 32 MiB",
    );
    refuses("csv", "", &"x\n".repeat(MOST_ROWS + 1), "100000 rows");
    refuses("csv", "", &",".repeat(10_000), "10000 cells");
    refuses(
        "json",
        "",
        &format!("[{}1]", "1,".repeat(MOST_ROWS)),
        "100000 rows",
    );
    refuses("json", "", &"[".repeat(100_000), "100 levels");
    refuses("json", "", &"{\"a\":".repeat(100_000), "100 levels");
    let wide = json!({"pad": "x".repeat(1 << 20), "n": vec![1; 100]});
    refuses("json", "$ || n", &wide.to_string(), "64 MiB");
    refuses(
        "xml",
        "",
        &("<a>".repeat(100_000) + &"</a>".repeat(100_000)),
        "100 levels",
    );
    let attributes = |count: usize| String::from_iter((0..count).map(|at| format!(" a{at}='>\"'")));
    refuses(
        "xml",
        "",
        &format!("<a>\n<b{}/></a>", attributes(1001)),
        "line 2: an element has more than 1000 attributes",
    );
    let (most, more) = (attributes(1000), attributes(2000));
    assert!(parse("xml", "", &format!("<a{most}>{more}<!--{more}--></a>")).is_ok());
    let (entity, uses) = ("x".repeat(10_000), "&e;".repeat(10_000));
    refuses(
        "xml",
        "",
        &format!("<!DOCTYPE a [<!ENTITY e '{entity}'>]><a>{uses}</a>"),
        "could expand",
    );
}

/// A path that cost the square of the size would run into the limit of visits.
#[test]
fn a_long_feed_is_read_in_full() {
    let text = format!(
        "<feed>{}</feed>",
        "<item n='1'><tag>x</tag></item>".repeat(20_000)
    );
    let rows = parse("xml", "//item[@n = 1] || tag", &text).unwrap();
    assert_eq!(rows, json!(vec![json!({"n": "1", "value": "x"}); 20_000]));
}

#[test]
fn mistakes_are_found_before_any_content() {
    let too_nested = "(".repeat(500);
    for (key, value, format, expected) in [
        ("on", json!("bdy"), "csv", "did you mean \"body\""),
        ("on", json!(0), "csv", "from 1"),
        ("on", json!(3), "csv", "no field 3"),
        ("on", json!("id"), "csv", "holds a number"),
        ("path", json!("a"), "csv", "takes \"options\""),
        (
            "options",
            json!("header:1"),
            "csv",
            "did you mean \"headers\"",
        ),
        (
            "options",
            json!("delimiter:comma"),
            "csv",
            "the character itself",
        ),
        (
            "options",
            json!("delimiter:;,trim:1"),
            "csv",
            "a space before",
        ),
        ("options", json!("trim:2"), "csv", "0 or 1"),
        ("options", json!("trim"), "csv", "key:value"),
        ("options", json!("fields:1 delimiter:;"), "csv", "not both"),
        ("path", json!("a || "), "json", "none of them empty"),
        ("path", json!("a["), "json", "not valid JSONPath"),
        (
            "path",
            json!("//b[c and lenght(.)]"),
            "xml",
            "unknown function",
        ),
        ("path", json!("count(//a)"), "xml", "gives a value"),
        ("path", json!(too_nested), "xml", "too large"),
        ("on_error", json!("nul"), "xml", "did you mean \"null\""),
    ] {
        let mut parse = json!({"on": "body", "format": format});
        parse[key] = value;
        let problems = compile(parse, Kind::Text).2;
        assert_eq!(problems.len(), 1, "{problems:?}");
        assert!(problems[0].to_string().contains(expected), "{problems:?}");
        assert_eq!(
            problems[0].place,
            Some(Place::default().key("parse").key(key))
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn csv_reads_what_the_csv_crate_writes(
        table in prop::collection::vec(("[ \"]?[a-c語][,;\"\r\n ]{0,3}", "[a,;\"\r\n é]{0,5}"), 0..6),
        crlf: bool,
        always: bool,
    ) {
        let mut writer = ::csv::WriterBuilder::new()
            .terminator(if crlf { ::csv::Terminator::CRLF } else { ::csv::Terminator::Any(b'\n') })
            .quote_style(if always { ::csv::QuoteStyle::Always } else { ::csv::QuoteStyle::Necessary })
            .from_writer(Vec::new());
        table.iter().try_for_each(|(a, b)| writer.write_record([a, b]))?;
        let text = String::from_utf8(writer.into_inner()?)?;
        let rows = table.iter().map(|(a, b)| json!({"column1": a, "column2": b}));
        prop_assert_eq!(parse("csv", "", &text), Ok(rows.collect()));
    }

    #[test]
    fn csv_that_we_take_reads_as_in_the_csv_crate(text in "[ab,\"\r\né]{0,16}") {
        if let Ok(Json::Array(rows)) = parse("csv", "", &text) {
            let cells = |row: &Json| row.as_object().unwrap().values().filter_map(|cell| Some(cell.as_str()?.to_owned())).collect();
            let ours: Vec<Vec<String>> = rows.iter().map(cells).collect();
            let reader = ::csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
            let mut theirs: Vec<Vec<String>> = reader.into_deserialize().collect::<Result<_, _>>()?;
            theirs.retain(|row| row.iter().any(|cell| !cell.trim().is_empty()));
            prop_assert_eq!(ours, theirs);
        }
    }

    #[test]
    fn damaged_content_gives_rows_or_a_line(start in 0..70_usize, length in 0..80_usize, patch in "[<>&\"'\\[\\]{},\\\\\r\n é]{0,3}") {
        for (format, setting, text) in [
            ("json", "a || *", r#"{"a": [{"n": 1.50, "b": [{"n": "é\u00e9"}, null]}, true], "z": {}}"#),
            ("xml", "//a || *", "<!DOCTYPE r [<!ENTITY e 'é'>]><r><a n='1'><b n='2'>&e;</b></a></r>"),
            ("csv", "headers:1 trim:1 delimiter:,é comments:#", "a,b\r\n# c\n\"1\"\"\",2\n3é4\n"),
        ] {
            let mut text = text.to_owned();
            let range = text.floor_char_boundary(start)..text.floor_char_boundary(start + length % 9 * (length / 9));
            text.replace_range(range, &patch);
            match parse(format, setting, &text) {
                Ok(rows) => prop_assert!(rows.as_array().unwrap().iter().all(Json::is_object)),
                Err(rejection) => prop_assert!(rejection.summary.contains("line"), "{rejection:?}"),
            }
        }
    }

    #[test]
    fn any_setting_compiles_or_is_explained(setting in "(quoted:|fields:|delimiter:|[-a/|@*$.:'\"\\[\\]() é1]){0,8}") {
        for (format, key) in [("json", "path"), ("xml", "path"), ("csv", "options")] {
            let (steps, _, problems) = compile(json!({"on": 1, "format": format, key: setting}), Kind::Text);
            prop_assert_eq!(steps.is_empty(), !problems.is_empty());
        }
    }
}
