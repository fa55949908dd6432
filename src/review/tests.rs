//! Properties of the partition of a diff.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::shard::{
    Shard, ShardFile, find_line_numbers, format_slice, list_boundaries, partition_diff,
};
use crate::model::RepoPath;

const MAX_BYTES: usize = 1000;

type Patches = BTreeMap<RepoPath, String>;

fn arbitrary_patches() -> impl Strategy<Value = Patches> {
    let line = prop_oneof![
        20 => "[-+ ][a-zé😀]{0,30}\n",
        3 => Just("@@ -1,2 +1,2 @@\n".to_owned()),
        3 => Just("+repeated\n".to_owned()),
        1 => (1..900_usize).prop_map(|count| format!("+{}\n", "é😀".repeat(count))),
    ];
    let patch = prop_oneof![
        4 => prop::collection::vec(line.clone(), 0..8),
        1 => prop::collection::vec(line, 0..120),
    ];
    let path = "([ab]/){0,2}[a-c]".prop_map(RepoPath::new);
    prop::collection::btree_map(path, patch.prop_map(|lines| lines.concat()), 0..12)
}

fn to_files(patches: &Patches) -> Vec<ShardFile<'_>> {
    let files = patches.iter().map(|(path, patch)| ShardFile {
        path,
        patch: patch.clone(),
        listed_bytes: 500,
    });
    files.collect()
}

fn assert_exact_partition(files: &[ShardFile], shards: &[Shard], max_bytes: usize) {
    let mut patches = vec![String::new(); files.len()];
    let mut slice_counts = vec![0; files.len()];
    assert_ne!(shards.len(), 0);
    for shard in shards {
        assert!(shard.count_bytes(files) <= max_bytes);
        let slices = shard.list_slices(files);
        assert!(!slices.is_empty() || files.is_empty());
        for slice in slices {
            let patch = &files[slice.file_index].patch;
            let text = &patch[slice.range.clone()];
            assert!(format_slice(patch, slice.range).contains(text));
            patches[slice.file_index] += text;
            slice_counts[slice.file_index] += 1;
        }
    }
    for ((file, patch), slice_count) in files.iter().zip(patches).zip(slice_counts) {
        assert_eq!(patch, file.patch);
        assert!(slice_count == 1 || (slice_count > 1 && !patch.is_empty()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn shards_partition_diff_exactly_under_any_earlier_boundaries(
        first in arbitrary_patches(),
        second in arbitrary_patches(),
    ) {
        let files = to_files(&first);
        let shards = partition_diff(&files, &[], MAX_BYTES);
        assert_exact_partition(&files, &shards, MAX_BYTES);
        let boundaries = list_boundaries(&files, &shards);
        prop_assert_eq!(partition_diff(&files, &boundaries, MAX_BYTES), shards);

        let files = to_files(&second);
        let shards = partition_diff(&files, &boundaries, MAX_BYTES);
        assert_exact_partition(&files, &shards, MAX_BYTES * 5 / 4);
    }

    #[test]
    fn inserted_line_changes_one_shard(line_index in 0..600_usize) {
        let mut lines: Vec<_> = (0..600).map(|number| format!("+line {number}\n")).collect();
        let build_patches = |lines: &[String]| {
            let patches = [("a", &lines[..20]), ("b", &lines[20..580]), ("c", &lines[580..])];
            Patches::from(patches.map(|(path, lines)| (RepoPath::new(path), lines.concat())))
        };
        let list_texts = |files: &[ShardFile], shards: &[Shard]| -> Vec<String> {
            let to_text = |shard: &Shard| {
                let slices = shard.list_slices(files).into_iter();
                slices.map(|slice| &files[slice.file_index].patch[slice.range]).collect()
            };
            shards.iter().map(to_text).collect()
        };
        let old_patches = build_patches(&lines);
        let old_files = to_files(&old_patches);
        let old_shards = partition_diff(&old_files, &[], MAX_BYTES);
        lines[line_index] += "+inserted\n";
        let patches = build_patches(&lines);
        let files = to_files(&patches);
        let shards = partition_diff(&files, &list_boundaries(&old_files, &old_shards), MAX_BYTES);
        prop_assert_eq!(shards.len(), old_shards.len());
        let pairs = list_texts(&files, &shards).into_iter().zip(list_texts(&old_files, &old_shards));
        prop_assert_eq!(pairs.filter(|(new, old)| new != old).count(), 1);
    }
}

#[test]
fn shard_ends_at_directory_boundary() {
    let paths = ["a/1", "a/2", "a/3", "a/4", "b/1", "b/2", "b/3"];
    let patches = Patches::from(paths.map(|path| (RepoPath::new(path), "+x\n".repeat(60))));
    let files = to_files(&patches);
    let shards = partition_diff(&files, &[], MAX_BYTES);
    let file_counts: Vec<_> = shards
        .iter()
        .map(|it| it.list_slices(&files).len())
        .collect();
    assert_eq!(file_counts, [4, 3]);
}

#[test]
fn slice_inside_hunk_gets_file_header_and_line_numbers() {
    let patch = "--- a/f\n+++ b/f\n@@ -10,3 +20,4 @@\n same\n-old\n+new\n+newer\n same\n";
    let offset = patch.find("+newer").unwrap();
    assert_eq!(find_line_numbers(patch, offset), [12, 22]);
    assert_eq!(
        format_slice(patch, offset..patch.len()),
        "--- a/f\n+++ b/f\n@@ -12 +22 @@ continued\n+newer\n same\n"
    );
}
