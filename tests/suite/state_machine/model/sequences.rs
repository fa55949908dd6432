//! Random sequences on the simulation.

use std::collections::HashMap;
use std::mem::discriminant;

use twogate::model::{CloseReason, Event};

use super::checker::{ModelChecker, read_seed_range};
use super::simulation::Simulation;

const DEFAULT_SEQUENCE_COUNT: u64 = 150;
const ACTIONS_PER_SEQUENCE: usize = 60;

#[test]
fn random_sequences_release_only_approved_work_and_every_state_reaches_release() {
    let seeds = read_seed_range("TWOGATE_MODEL_SEEDS", DEFAULT_SEQUENCE_COUNT);
    let sequence_count = seeds.end - seeds.start;
    let mut landed_count = 0;
    let mut sample_events = HashMap::new();
    for seed in seeds {
        let mut checker = ModelChecker::<Simulation>::new();
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..ACTIONS_PER_SEQUENCE {
            let result = checker.apply_random_action(&mut rng);
            if let Err(violation) = result.and_then(|()| checker.clone().run_next_commands()) {
                panic!(
                    "seed {seed}: {violation}\n{}",
                    checker.shrink_failure(violation)
                );
            }
        }
        for event in checker.system.list_events() {
            landed_count += u64::from(matches!(event, Event::Closed(CloseReason::Landed(_))));
            sample_events
                .entry(discriminant(event))
                .or_insert_with(|| event.clone());
        }
    }
    if sequence_count >= DEFAULT_SEQUENCE_COUNT {
        assert!(
            landed_count > sequence_count / 4,
            "only {landed_count} lanes landed in {sequence_count} sequences"
        );
        assert_every_variant_occurs(&sample_events.into_values().collect::<Vec<_>>());
    }
}

/// Takes the variants from serde's error message, so that the simulation cannot omit a new one.
fn assert_every_variant_occurs(events: &[Event]) {
    let error_message = serde_json::from_str::<Event>(r#""?""#)
        .unwrap_err()
        .to_string();
    let mut variants: Vec<_> = error_message.split('`').skip(3).step_by(2).collect();
    assert!(variants.len() > 20, "{error_message}");
    let json = serde_json::to_string(events).unwrap();
    variants.retain(|variant| !json.contains(&format!("\"{variant}\"")));
    assert!(variants.is_empty(), "no sequence recorded {variants:?}");
}
