use super::*;

fn entry(keys: Json, sample: Json) -> Compiled {
    compile(&json!({}), &keys, fields_like(&sample))
}

#[test]
fn a_body_in_place_of_the_fields_is_refused() {
    let fields = json!({"name": {"type": "keyword"}});
    for keys in [
        json!({"mapping": {"mappings": {"properties": fields}}}),
        json!({"mapping": {"properties": fields}}),
        json!({"mapping": {"mappings": {"properties": fields}}, "plugins": ["Tidy"]}),
    ] {
        entry(keys, json!({"name": ""})).reports(&[&["Error .mapping", "maps a field called"]]);
    }
    for name in ["mappings", "properties"] {
        let keys = json!({"mapping": {name: {"properties": fields}}});
        entry(keys, json!({name: null})).reports(&[]);
    }
}

#[test]
fn a_mapping_of_no_field_is_told_unless_the_engine_fills_it() {
    let text = json!({"type": "text"});
    let keys = json!({
        "mapping": {"nmae": text, "maker": {"properties": {"twon": text}}, "all": text, "spec.any": text,
                    "name": {"type": "text", "copy_to": ["all"]}, "n": {"type": "alias", "path": "name"}},
        "mappings": {"properties": {"elsewhere": text}}});
    entry(
        keys,
        json!({"name": "", "maker": {"town": ""}, "spec": null}),
    )
    .reports(&[
        &["Warning .mapping.nmae", "did you mean \"name\""],
        &[
            "Warning .mapping.maker.properties.twon",
            "did you mean \"town\"",
        ],
        &["Note .mappings.properties.elsewhere"],
    ]);
}
