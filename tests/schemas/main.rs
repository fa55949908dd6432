//! Measures the schema adapter on public data. `./gates.sh schemas` runs it, and `docs/schemas.md`
//! has the method.

#![allow(
    clippy::disallowed_methods,
    reason = "the rule on starting programs is for the product"
)]
#![expect(clippy::print_stdout, reason = "the counts are the result")]

#[path = "../suite/schema/encode.rs"]
mod encode;
#[expect(
    dead_code,
    unused_imports,
    reason = "the measurement uses a part of the tests' fixture"
)]
#[path = "../suite/fixture/mod.rs"]
mod fixture;
mod sarif;
mod store;
#[expect(clippy::duplicate_mod, reason = "the API server's copy is private")]
#[path = "../../stubs/strict_schema.rs"]
mod strict_schema;
mod suite;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use twogate::model::Provider;
use twogate::router::schema::{Adapted, Schema};

use fixture::{Api, Expectation, Fixture, RealCliFixture, Reply};

const PROVIDERS: [Provider; 2] = [Provider::Codex, Provider::Claude];

#[derive(Default)]
struct Counters(BTreeMap<String, usize>);

impl Counters {
    fn increment(&mut self, provider: Provider, label: &str) {
        *self.0.entry(format!("{provider}: {label}")).or_default() += 1;
    }

    fn get_count(&self, provider: Provider, label: &str) -> usize {
        self.0
            .get(&format!("{provider}: {label}"))
            .copied()
            .unwrap_or_default()
    }

    fn print_counts(&self) {
        for (label, count) in &self.0 {
            println!("{count:>6} {label}");
        }
    }
}

fn get_directory(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set: run `./gates.sh schemas`"))
        .into()
}

/// Lists the JSON files in `directory`, sorted by name.
fn list_json_files(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory)
        .unwrap_or_else(|error| panic!("{}: {error}", directory.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "json")
    });
    paths.sort();
    paths
}

fn read_json(path: &Path) -> serde_json::Result<Value> {
    serde_json::from_slice(&std::fs::read(path).unwrap())
}

/// Adapts `schema`, and asserts that the schema sent to Codex satisfies the rules of strict mode.
fn adapt_schema(schema: &Value, provider: Provider) -> twogate::Result<Adapted> {
    let adapted = Schema::new(schema)?.adapt(provider)?;
    if provider == Provider::Codex {
        assert_eq!(
            strict_schema::find_violation(adapted.wire()),
            None,
            "{schema}"
        );
    }
    Ok(adapted)
}

/// Runs `twogate verify` with each named schema, and asserts that the stub and the real Claude Code
/// accept it.
fn assert_claude_accepts(schemas: &[(String, Value)]) {
    assert_ne!(schemas.len(), 0, "no schema was selected");
    let stub_fixture = Fixture::new();
    let real_fixture = RealCliFixture::new();
    let received_schema = Arc::new(Mutex::new(None));
    let schema_slot = Arc::clone(&received_schema);
    // Claude Code compiles the schema before its first request, so the model need not answer.
    let reply = Reply::computed(move |request| {
        *schema_slot.lock().unwrap() = request.get_schema().cloned();
        Reply::http_error(400)
    });
    real_fixture
        .server
        .expect_repeatedly(Api::Claude, "", reply);
    let mut failures = Vec::new();
    for (name, schema) in schemas {
        let request =
            json!({"prompt": "Answer.", "schema": schema, "provider": "claude"}).to_string();
        stub_fixture
            .expect_claude(Expectation::answer(json!({})))
            .build_twogate("verify --request -")
            .stdin(request.clone())
            .run();
        failures.extend(
            stub_fixture
                .take_rejections()
                .iter()
                .map(|reason| format!("{name}: {reason:.300}")),
        );
        let output = real_fixture
            .build_twogate("verify --request -")
            .stdin(request)
            .run();
        if received_schema.lock().unwrap().take().is_none() {
            failures.push(format!("{name}: {:.500}", output.stderr));
        }
    }
    println!("{:>6} schemas were sent to Claude Code", schemas.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
