//! Ids, paths and changes: the accepted input and the stored form of each.

use proptest::prelude::*;
use serde_json::json;
use twogate::model::{
    ChangeId, ChangeKind, CheckpointId, CommitId, FindingId, IgnoredChange, LaneName, Phase,
    PlanHash, Provider, Providers, RepoPath, Reviewer, ThreadId, Usage, format_path_list,
    is_plan_ready,
};

use super::builders::parse_paths;
use super::git::{Files, diff_files};

#[test]
fn lane_name_accepts_only_safe_file_and_branch_names() {
    for valid in ["a", "0", "Fix-1_b.c", "a.locks", &"a".repeat(64)] {
        assert_eq!(valid.parse::<LaneName>().unwrap().as_str(), valid);
    }
    for invalid in [
        "",
        "-a",
        ".a",
        "a/b",
        "a b",
        "a..b",
        "a.",
        "a.lock",
        "é",
        "a$",
        &"a".repeat(65),
    ] {
        assert!(invalid.parse::<LaneName>().is_err(), "{invalid:?}");
    }
}

#[test]
fn ids_require_exact_length_and_lowercase_hex() {
    let build_hex = |length| "0a9f".repeat(20)[..length].to_owned();
    for length in 0..70 {
        assert_eq!(
            build_hex(length).parse::<CommitId>().is_ok(),
            length == 40 || length == 64
        );
        assert_eq!(
            build_hex(length).parse::<CheckpointId>().is_ok(),
            length == 12
        );
        assert_eq!(build_hex(length).parse::<PlanHash>().is_ok(), length == 64);
    }
    assert!(build_hex(40).to_uppercase().parse::<CommitId>().is_err());
    assert!("g".repeat(12).parse::<CheckpointId>().is_err());
    assert!("g".repeat(64).parse::<PlanHash>().is_err());
    assert!(
        "01a2e200-2abc-73a3-88d5-7ff0166b66b9"
            .parse::<ThreadId>()
            .is_ok()
    );
    for invalid in [
        "",
        "--last",
        "01a2e200-2abc-73a3-88d5",
        "01a2e200-2abc-73a3-88d5-7ff0166b66bz",
    ] {
        assert!(invalid.parse::<ThreadId>().is_err(), "{invalid:?}");
    }
}

#[test]
fn plan_hash_is_sha256_of_content() {
    assert_eq!(
        PlanHash::compute("abc").as_str(),
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
}

#[test]
fn finding_id_parses_either_case_and_serializes_uppercase() {
    let id: FindingId = "f12".parse().unwrap();
    assert_eq!(json!(id), "F12");
    assert_eq!(
        serde_json::from_value::<FindingId>(json!("F12")).unwrap(),
        id
    );
    for invalid in ["", "F", "12", "F-1", "G1"] {
        assert!(invalid.parse::<FindingId>().is_err(), "{invalid:?}");
    }
}

#[test]
fn phase_serializes_as_command_name() {
    for phase in [
        Phase::Plan,
        Phase::Impl,
        Phase::Revise,
        Phase::Prompt,
        Phase::Review,
        Phase::Gate,
    ] {
        assert_eq!(json!(phase), phase.name());
        assert_eq!(phase.to_string(), phase.name());
    }
}

#[test]
fn usage_sum_saturates() {
    let usages = [
        Usage {
            input: 1,
            cached: 2,
            output: 3,
        },
        Usage {
            input: u64::MAX,
            cached: 4,
            output: 5,
        },
    ];
    assert_eq!(
        usages.into_iter().sum::<Usage>(),
        Usage {
            input: u64::MAX,
            cached: 6,
            output: 8
        }
    );
}

#[test]
fn last_ready_line_determines_plan_readiness() {
    for plan in [
        "READY: yes",
        "Steps.\n\n**Ready: Yes.**\n",
        "READY: no\nREADY: yes",
    ] {
        assert!(is_plan_ready(plan), "{plan:?}");
    }
    for plan in [
        "",
        "Steps.",
        "READY: no",
        "READY: yes\nREADY: no",
        "READY: yes, if",
        "Not READY: yes",
    ] {
        assert!(!is_plan_ready(plan), "{plan:?}");
    }
}

#[test]
fn special_characters_in_path_are_escaped_for_display_and_shell() {
    for (bytes, expected_text, expected_word) in [
        (&b"src/a.rs"[..], "src/a.rs", "src/a.rs"),
        ("é b".as_bytes(), "é b", "'é b'"),
        (b"a\nb", r#""a\012b""#, r"$'a\nb'"),
        (b"a\"b", r#""a\042b""#, r#"'a"b'"#),
        (b"a\xff", r#""a\377""#, r"$'a\xff'"),
    ] {
        let path = RepoPath::new(bytes);
        assert_eq!(
            (path.to_string().as_str(), path.quote_for_shell().as_str()),
            (expected_text, expected_word)
        );
    }
}

#[test]
fn long_path_list_ends_with_omitted_count() {
    let paths: Vec<_> = ('a'..='j')
        .map(|name| RepoPath::new(name.to_string()))
        .collect();
    assert_eq!(format_path_list(&paths[..2]), "a, b");
    assert_eq!(
        format_path_list(&paths),
        "a, b, c, d, e, f, g, h and 2 more"
    );
}

#[test]
fn change_id_format_is_stable() {
    // Receipts are stored under this id.
    let added = format!("\x00100644 {:040x}\0a\0", 1);
    assert_eq!(
        diff_files([0; 3], [1, 0, 0]).compute_id(),
        ChangeId::compute(added)
    );
}

#[test]
fn providers_parse_and_display_by_name() {
    for (text, expected) in [
        ("codex", "codex"),
        ("claude", "claude"),
        ("both", "codex claude"),
    ] {
        let providers = text.parse::<Providers>().unwrap().as_slice();
        let names: Vec<_> = providers.iter().map(|provider| provider.name()).collect();
        assert_eq!(names.join(" "), expected);
    }
    assert!("Both".parse::<Providers>().is_err());
}

#[test]
fn reviewers_display_by_name_and_only_user_and_host_can_approve() {
    let build_model = |model: Option<&str>, effort: Option<&str>| Reviewer::Model {
        provider: Provider::Claude,
        model: model.map(str::to_owned),
        effort: effort.map(str::to_owned),
    };
    for (reviewer, name, can_approve) in [
        (Reviewer::User, "the user", true),
        (Reviewer::HostAgent, "Claude Code as host", true),
        (
            build_model(Some("opus"), Some("high")),
            "claude (opus, effort high)",
            false,
        ),
        (build_model(Some("opus"), None), "claude (opus)", false),
        (build_model(None, Some("high")), "claude", false),
        (Reviewer::Check("unit".into()), "check unit", false),
    ] {
        assert_eq!(reviewer.to_string(), name);
        assert_eq!(reviewer.can_approve(), can_approve, "{name}");
    }
}

#[test]
fn path_splits_into_ancestors_and_file_name() {
    let path = RepoPath::new("src/model/ids.rs");
    assert_eq!(path.file_name(), b"ids.rs");
    assert_eq!(
        path.ancestors().collect::<Vec<_>>(),
        [&b"src"[..], b"src/model"]
    );
    assert_eq!(RepoPath::new("a").ancestors().count(), 0);
}

#[test]
fn path_is_within_itself_its_ancestors_and_root() {
    let path = RepoPath::new("src/model/ids.rs");
    // `is_within` has one implementation for small sets and one for large sets.
    for unrelated in ["", "sr src/mod ids.rs", "a b c d e f g h i"] {
        assert!(!path.is_within(&parse_paths(unrelated)), "{unrelated}");
        for container in ["", "src", "src/model", "src/model/ids.rs"] {
            let mut paths = parse_paths(unrelated);
            paths.insert(RepoPath::new(container));
            assert!(path.is_within(&paths), "{paths:?}");
        }
    }
}

#[test]
fn ignored_change_displays_kind_and_file_count() {
    for (kind, file_count, expected) in [
        (ChangeKind::Modified, None, "out (modified)"),
        (ChangeKind::Deleted, Some(1), "out (1 file deleted)"),
        (ChangeKind::Created, Some(2), "out (2 files created)"),
    ] {
        let change = IgnoredChange {
            file_count,
            ..IgnoredChange::new(RepoPath::new("out"), kind)
        };
        assert_eq!(change.to_string(), expected);
    }
}

fn arbitrary_files() -> impl Strategy<Value = Files> {
    [0..3_u16, 0..3_u16, 0..3_u16]
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn path_round_trips_through_json(
        bytes in prop::collection::vec(prop_oneof![1..=255_u8, Just(b'"'), Just(b'\\')], 0..8),
    ) {
        let stored = json!(RepoPath::new(bytes.clone()));
        prop_assert!(!stored.as_str().unwrap().contains(char::is_control));
        let path: RepoPath = serde_json::from_value(stored).unwrap();
        prop_assert_eq!(path.as_bytes(), bytes);
    }

    #[test]
    fn extended_change_equals_net_diff(
        [first, second, third] in prop::array::uniform3(arbitrary_files()),
    ) {
        let mut net_change = diff_files(first, second);
        net_change.extend(&diff_files(second, third));
        prop_assert_eq!(net_change.is_empty(), first == third);
        let changed_count = first.iter().zip(third).filter(|(old, new)| *old != new).count();
        prop_assert_eq!(net_change.paths().count(), changed_count);
        prop_assert_eq!(net_change, diff_files(first, third));
    }

    #[test]
    fn only_identical_changes_have_equal_ids(trees in prop::array::uniform4(arbitrary_files())) {
        let left = diff_files(trees[0], trees[1]);
        let right = diff_files(trees[2], trees[3]);
        prop_assert_eq!(left.compute_id() == right.compute_id(), left == right);
    }
}
