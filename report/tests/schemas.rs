//! Holds the published JSON Schemas equal to those that the serialised types give.
//! After a change to such a type or to its doc comments, `UPDATE_EXPECT=1 cargo test -p vali-report` rewrites them.

use expect_test::expect_file;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;
use vali_report::runs::{Covering, Runs};
use vali_report::{Explanation, Report, json};

/// What `vali runs --format json` prints.
#[derive(JsonSchema)]
#[schemars(untagged, title = "vali runs --format json, without and with --covering")]
#[expect(dead_code, reason = "only its schema is used")]
enum RunsOutput {
    Runs(Runs),
    Covering(Covering),
}

/// A field that may be absent is left out when it is `None`, so it is never null.
fn forbid_null_in_optional_fields(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for (_, property) in properties.iter_mut().filter(|(name, _)| !required.contains(&name.as_str().into())) {
        let Value::Object(keywords) = property else { continue };
        if let Some([only, null]) = keywords.get("type").and_then(Value::as_array).map(Vec::as_slice) {
            assert_eq!(null, "null");
            keywords.insert("type".into(), only.clone());
        } else if let Some(alternatives) = keywords.remove("anyOf") {
            assert_eq!(alternatives[1]["type"], "null");
            keywords.extend(alternatives[0].as_object().unwrap().clone());
        }
    }
}

/// Drops formats such as `uint32`, which are not in the standard, and joins the lines of descriptions.
fn tidy(schema: &mut Schema) {
    schema.remove("format");
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn schema_of<T: JsonSchema>() -> String {
    let settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with_transform(RecursiveTransform(forbid_null_in_optional_fields))
        .with_transform(RecursiveTransform(tidy));
    json(&settings.into_generator().into_root_schema_for::<T>()).unwrap()
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    expect_file!["../../docs/schemas/report.json"].assert_eq(&schema_of::<Report>());
    expect_file!["../../docs/schemas/explanation.json"].assert_eq(&schema_of::<Explanation>());
    expect_file!["../../docs/schemas/runs.json"].assert_eq(&schema_of::<RunsOutput>());
}
