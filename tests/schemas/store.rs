//! A random sample of the schemas in `SchemaStore`, with their JSON examples.

use serde_json::Value;
use twogate::model::Provider;

use super::encode::Encoder;
use super::{
    Counters, PROVIDERS, adapt_schema, assert_claude_accepts, get_directory, list_json_files,
    read_json,
};

const SEED: u64 = 2027;

/// Loads the schemas at `TWOGATE_SCHEMA_RANGE` of the shuffled list, by default `0..300`, each with
/// its name.
fn load_sample() -> Vec<(String, Value)> {
    let mut paths =
        list_json_files(&get_directory("TWOGATE_SCHEMA_STORE").join("src/schemas/json"));
    fastrand::Rng::with_seed(SEED).shuffle(&mut paths);
    let range = std::env::var("TWOGATE_SCHEMA_RANGE").unwrap_or("0..300".into());
    let (start, end) = range
        .split_once("..")
        .expect("TWOGATE_SCHEMA_RANGE is FIRST..END");
    let sample = paths[start.parse().unwrap()..end.parse().unwrap()].iter();
    sample
        .map(|path| {
            (
                path.file_stem().unwrap().display().to_string(),
                read_json(path).unwrap(),
            )
        })
        .collect()
}

/// Loads the valid examples of the schema `name`, without those that are not plain JSON.
fn load_examples(name: &str) -> Vec<Value> {
    let directory = get_directory("TWOGATE_SCHEMA_STORE")
        .join("src/test")
        .join(name);
    if !directory.is_dir() {
        return Vec::new();
    }
    list_json_files(&directory)
        .iter()
        .filter_map(|path| read_json(path).ok())
        .collect()
}

#[test]
fn each_provider_accepts_90_percent() {
    let sample = load_sample();
    let mut counters = Counters::default();
    for (name, schema) in &sample {
        let examples = load_examples(name);
        for provider in PROVIDERS {
            counters.increment(provider, "schemas");
            let adapted = match adapt_schema(schema, provider) {
                Ok(adapted) => adapted,
                Err(error) => {
                    std::assert_matches!(error, twogate::Error::Input { .. });
                    println!("{provider}: {name}: {error}");
                    continue;
                }
            };
            counters.increment(provider, "schemas accepted");
            if jsonschema::options().offline().build(schema).is_err() {
                counters.increment(provider, "schemas accepted that name a remote document");
            }
            if examples.is_empty() {
                continue;
            }
            let encoder = Encoder::new(&adapted, provider);
            for example in &examples {
                counters.increment(provider, "examples");
                if encoder.round_trips(example) {
                    counters.increment(provider, "examples returned");
                } else {
                    println!("{provider}: {name}: an example cannot be returned");
                }
            }
        }
    }
    counters.print_counts();
    for provider in PROVIDERS {
        assert!(
            counters.get_count(provider, "schemas accepted") * 10 >= sample.len().max(1) * 9,
            "{provider}"
        );
    }
}

#[test]
fn claude_code_accepts_each_adapted_schema() {
    let mut sample = load_sample();
    sample.retain(|(_, schema)| adapt_schema(schema, Provider::Claude).is_ok());
    assert_claude_accepts(&sample);
}
