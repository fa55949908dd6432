//! Resolves `$ref`, `$dynamicRef` and `$recursiveRef` to entries of one `$defs`.

use std::ptr;

use referencing::Resolver;
use serde_json::Value;

use super::{Definition, DynamicBindings, Normalizer, Scope};
use crate::Result;
use crate::router::schema::{build_keyword_error, build_limit_error, remote};

const MAX_DEFINITIONS: usize = 500;

impl<'a> Normalizer<'a> {
    /// Resolves the reference under `keyword` in `schema`, and returns the normalized `$ref`.
    pub(super) fn resolve_reference(
        &mut self,
        schema: &Value,
        keyword: &str,
        scope: &Scope<'a>,
    ) -> Result<String> {
        let value = &schema[keyword];
        let reference = value.as_str().unwrap_or_default();
        let (document, fragment) =
            reference.split_at(reference.find('#').unwrap_or(reference.len()));
        let document = scope
            .resolver
            .lookup(if document.is_empty() { "#" } else { document });
        let missing_uri = document
            .ok()
            .and_then(|document| remote::get_placeholder_uri(document.contents()));
        if let Some(uri) = missing_uri.filter(|uri| remote::is_remote_uri(uri)) {
            self.output
                .remote_references
                .insert(ptr::from_ref(value).addr());
            return Ok(format!("{uri}{fragment}"));
        }
        let resolved = match keyword {
            "$dynamicRef" => scope.resolver.lookup_dynamic_ref(reference),
            "$recursiveRef" => scope.resolver.lookup_recursive_ref(),
            _ => scope.resolver.lookup(reference),
        };
        let resolved = match resolved {
            Ok(resolved) if value.is_string() && missing_uri.is_none() => resolved,
            _ => {
                let location = self.format_location(schema);
                let reason = format!("points to {value}, which is not in this schema");
                return Err(build_keyword_error(
                    keyword,
                    &location,
                    reason,
                    remote::HINT,
                ));
            }
        };
        let (target, resolver, draft) = resolved.into_inner();
        let key = (ptr::from_ref(target), collect_dynamic_bindings(&resolver));
        let index = *self.indexes.entry(key).or_insert(self.definitions.len());
        if index == MAX_DEFINITIONS {
            return Err(build_limit_error(format!(
                "has more than {MAX_DEFINITIONS} targets of `$ref`"
            )));
        }
        if index == self.definitions.len() {
            let last_token = reference.rsplit('/').next().unwrap_or_default();
            let mut name: String = last_token
                .chars()
                .filter(char::is_ascii_alphanumeric)
                .take(60)
                .collect();
            if name.is_empty()
                || self
                    .definitions
                    .iter()
                    .any(|existing| existing.name == name)
            {
                name = format!("{name}_{index}");
            }
            let scope = Scope {
                resolver,
                draft: draft.detect(target),
            };
            self.definitions.push(Definition {
                name,
                schema: target,
                scope,
            });
        }
        Ok(format!("#/$defs/{}", self.definitions[index].name))
    }
}

fn collect_dynamic_bindings(resolver: &Resolver) -> DynamicBindings {
    let mut bindings = DynamicBindings::new();
    let base_uri = resolver.base_uri();
    let outer_uris = resolver.dynamic_scope();
    // The innermost comes first, so the outermost is inserted last.
    for uri in [&*base_uri].into_iter().chain(&outer_uris) {
        resolver.for_each_dynamic_anchor(uri, |name| {
            bindings.insert(name.into(), uri.to_string());
        });
        if resolver
            .lookup(uri.as_str())
            .is_ok_and(|root| root.contents()["$recursiveAnchor"] == true)
        {
            bindings.insert(String::new(), uri.to_string());
        }
    }
    bindings
}
