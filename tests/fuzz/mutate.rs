//! Mutations that keep JSON well-formed. Random byte changes mostly test only the JSON parser.

use fastrand::Rng;
use serde_json::{Value, json};

/// libFuzzer's own mutation: takes a buffer, its content's size and the maximum size, and returns
/// the replacement size.
type ByteMutator = fn(&mut [u8], usize, usize) -> usize;

/// Mutates one value in a sequence of JSON values. Any other input, and one input in five, is
/// passed to `mutate_bytes`.
pub fn mutate_input(
    buffer: &mut [u8],
    size: usize,
    max_size: usize,
    seed: u32,
    mutate_bytes: ByteMutator,
) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let values = serde_json::Deserializer::from_slice(&buffer[..size]).into_iter::<Value>();
    if rng.u8(..5) > 0
        && let Ok(mut root) = values.collect::<Result<Value, _>>()
    {
        mutate_value(&mut root, &mut rng, mutate_bytes);
        let lines: String = root
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|line| [line.to_string(), "\n".into()])
            .collect();
        if (1..=max_size).contains(&lines.len()) {
            buffer[..lines.len()].copy_from_slice(lines.as_bytes());
            return lines.len();
        }
    }
    mutate_bytes(buffer, size, max_size)
}

fn mutate_value(root: &mut Value, rng: &mut Rng, mutate_bytes: ByteMutator) {
    let boundary_values = json!([
        null,
        true,
        false,
        0,
        1,
        -1,
        0.5,
        429,
        1e308,
        u64::MAX,
        i64::MIN,
        "",
        "#",
        [],
        {}
    ]);
    let mutate_text = |target: &str| {
        let mut buffer = [target.as_bytes(), &[0; 64]].concat();
        let size = mutate_bytes(&mut buffer, target.len(), target.len() + 64);
        String::from_utf8_lossy(&buffer[..size]).into_owned()
    };
    let (donor_key, donor) = pick_value(root, rng);
    let donor = donor.clone();
    let key = if rng.bool() {
        donor_key
    } else {
        mutate_text("")
    };
    let replacement = match rng.u8(..4) {
        0 => boundary_values[rng.usize(..boundary_values.as_array().map_or(1, Vec::len))].clone(),
        1 => mutate_text("").into(),
        _ => donor,
    };
    match (pick_value(root, rng).1, rng.u8(..6)) {
        (Value::String(target), 0..4) => *target = mutate_text(target),
        (Value::Array(items), 0..2) if !items.is_empty() => {
            items.remove(rng.usize(..items.len()));
        }
        (Value::Array(items), 2) if !items.is_empty() => {
            items.insert(
                rng.usize(..=items.len()),
                items[rng.usize(..items.len())].clone(),
            );
        }
        (Value::Array(items), 0..5) => items.insert(rng.usize(..=items.len()), replacement),
        (Value::Object(fields), 0) => fields.retain(|_, _| rng.u8(..4) > 0),
        (Value::Object(fields), 1..4) => {
            fields.insert(key, replacement);
        }
        (target, 4) => *target = json!({key: target.take()}),
        (target, _) => *target = replacement,
    }
}

/// Returns a random nested value, with the last object key on its path.
fn pick_value<'a>(mut value: &'a mut Value, rng: &mut Rng) -> (String, &'a mut Value) {
    let mut key = String::new();
    loop {
        let child_count = match &*value {
            Value::Array(items) => items.len(),
            Value::Object(fields) => fields.len(),
            _ => 0,
        };
        if child_count == 0 || rng.u8(..6) == 0 {
            return (key, value);
        }
        let index = rng.usize(..child_count);
        value = match value
            .as_object()
            .and_then(|fields| fields.keys().nth(index))
        {
            Some(name) => {
                key.clone_from(name);
                &mut value[&key]
            }
            None => &mut value[index],
        };
    }
}
