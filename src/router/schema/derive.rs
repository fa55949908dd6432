//! The JSON Schema of a Rust type, in the form that is sent to a provider.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

/// Returns the schema of `T` with closed objects, inlined subschemas and no annotations, which
/// would only cost tokens.
pub(crate) fn derive_response_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let settings = settings.with_transform(RecursiveTransform(|schema: &mut Schema| {
        for annotation in ["title", "description", "format"] {
            schema.remove(annotation);
        }
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".to_owned(), false.into());
        }
    }));
    settings.into_generator().into_root_schema_for::<T>().into()
}
