//! The rendering of a diff is injective: decoding it gives the new bytes, unless the path is
//! disclosed.

use proptest::prelude::*;

use super::{TestRepo, cases};
use crate::git::{Unquoted, UnquotedReason};
use crate::model::ContentHash;
use crate::text::{escape_bytes, escape_control_codes};

/// The inverse of `escape_bytes`.
fn unescape(mut escaped: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some((literal, rest)) = escaped.split_once('⟦') {
        bytes.extend(literal.replace('␍', "\r").bytes());
        let (escape, rest) = rest.split_once('⟧').unwrap();
        if let Some(digits) = escape.strip_prefix("U+") {
            bytes.extend(
                char::from_u32(u32::from_str_radix(digits, 16).unwrap())
                    .unwrap()
                    .to_string()
                    .bytes(),
            );
        } else {
            bytes.extend(hex::decode(&escape[2..]).unwrap());
        }
        escaped = rest;
    }
    bytes.extend(escaped.replace('␍', "\r").bytes());
    bytes
}

/// Applies the hunks of a one-file `patch` to `old`, checking every context line and removed line.
fn apply_patch(old: &[u8], patch: &str) -> Vec<u8> {
    let old_lines: Vec<_> = old.split_inclusive(|&byte| byte == b'\n').collect();
    let mut old_index = 0;
    let mut new = Vec::new();
    let mut lines = patch
        .split_inclusive('\n')
        .skip_while(|line| !line.starts_with("@@"))
        .peekable();
    while let Some(line) = lines.next() {
        if let Some(ranges) = line.strip_prefix("@@ -") {
            let range = ranges.split(' ').next().unwrap();
            let first_line: usize = range.split(',').next().unwrap().parse().unwrap();
            let start = first_line - usize::from(!range.ends_with(",0"));
            new.extend(old_lines[old_index..start].concat());
            old_index = start;
            continue;
        }
        let mut content = unescape(&line[1..]);
        if lines.next_if(|next| next.starts_with('\\')).is_some() {
            content.pop();
        }
        if !line.starts_with('+') {
            assert_eq!(content, old_lines[old_index], "{patch}");
            old_index += 1;
        }
        if !line.starts_with('-') {
            new.extend(content);
        }
    }
    new.extend(old_lines[old_index..].concat());
    new
}

/// Arbitrary bytes, mixed with the sequences that an escape or the patch format could be confused
/// with.
fn generate_bytes() -> impl Strategy<Value = Vec<u8>> {
    let fragments = vec![
        "\n",
        "\n",
        "\n",
        "\r",
        "\r\n",
        "\0",
        "^M",
        "␍",
        "⟦",
        "⟧",
        "⟦0x00⟧",
        "⟦U+202E⟧",
        "\\xB5",
        "\\u{202e}",
        "\u{202e}",
        "\u{200b}",
        "\u{2028}",
        "\u{85}",
        "\u{a0}",
        "\u{fe0f}",
        "\u{fffd}",
        "⚠",
        "\x1b[2J",
        "\x0c",
        "diff --git a/f b/f\n",
        "\\ No newline at end of file\n",
        "@@ -1 +1 @@\n",
        "oid sha256:",
        "let x = 1;\n",
    ];
    let fragment = prop_oneof![
        6 => prop::sample::select(fragments).prop_map(|fragment| fragment.as_bytes().to_vec()),
        1 => any::<char>().prop_map(|character| character.to_string().into_bytes()),
        1 => prop::collection::vec(any::<u8>(), 1..3),
    ];
    prop::collection::vec(fragment, 0..30).prop_map(|fragments| fragments.concat())
}

/// The patch from HEAD to the worktree, and what it does not quote.
fn render_worktree(fixture: &TestRepo) -> (String, Vec<Unquoted>) {
    let repo = fixture.open_repo();
    let base = repo.read_head().unwrap().tree;
    let tree = fixture.snapshot_tree();
    let unquoted = repo
        .list_file_stats(&base, &tree)
        .unwrap()
        .into_iter()
        .flat_map(|stat| stat.unquoted);
    (
        repo.render_patch(&base, &tree, &[], 1 << 20)
            .unwrap()
            .unwrap(),
        unquoted.collect(),
    )
}

#[track_caller]
fn assert_renders(fixture: &TestRepo, expected_parts: &[&str], expected_unquoted: &str) {
    let (patch, unquoted) = render_worktree(fixture);
    for part in expected_parts {
        assert!(patch.contains(part), "{part:?} is not in:\n{patch}");
    }
    assert_eq!(Unquoted::format_list(&unquoted), expected_unquoted);
}

proptest! {
    #![proptest_config(cases(2000))]

    #[test]
    fn escaping_arbitrary_bytes_is_reversible_and_survives_display(bytes in generate_bytes()) {
        let escaped = escape_bytes(&bytes);
        prop_assert_eq!(unescape(&escaped), bytes);
        prop_assert_eq!(&escape_control_codes(&escaped), &escaped);
        prop_assert_eq!(&crate::text::strip_control_codes(&escaped), &escaped);
    }
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn a_patch_of_arbitrary_bytes_determines_the_new_content_or_discloses_the_path(
        parts in prop::array::uniform4(generate_bytes()),
    ) {
        let [prefix, removed, added, suffix] = parts;
        let old = [&prefix[..], &removed, &suffix].concat();
        let new = [&prefix[..], &added, &suffix].concat();
        let fixture = TestRepo::from_script("git init -qb main");
        std::fs::write(fixture.get_path("f"), &old).unwrap();
        fixture.run_shell("git add -A; git commit -qm first");
        std::fs::write(fixture.get_path("f"), &new).unwrap();
        let (patch, unquoted) = render_worktree(&fixture);
        if unquoted.is_empty() {
            prop_assert_eq!(apply_patch(&old, &patch), new);
        } else {
            prop_assert_eq!(unquoted[0].reason, UnquotedReason::Binary);
            prop_assert!(str::from_utf8(&old).is_err() || str::from_utf8(&new).is_err());
        }
    }
}

#[test]
fn ordinary_source_needs_no_escape() {
    let source = "printf(\"\\xB5 ^M \\u{202e} \\\\ <U+202E>\");\t// µm, 日本語, ⚠\u{fe0f}\n";
    assert_eq!(escape_bytes(source.as_bytes()), source);
    assert_eq!(
        escape_bytes("a\u{200b}\u{a0}\u{fe0f}\u{e0041}\r".as_bytes()),
        "a⟦U+200B⟧⟦U+00A0⟧⟦U+FE0F⟧⟦U+E0041⟧␍"
    );
}

#[test]
fn mode_symlink_and_encoding_changes_are_rendered() {
    let fixture = TestRepo::new();
    fixture.run_shell(r"printf 'x\0\n' >nul; printf 'text\n' >wide; ln -s a link; git add -A; git commit -qm second
        chmod +x a; rm nul link; ln -s x nul; ln -s d link; printf '\377\376n\0e\0w\0\n\0' >wide");
    let expected_parts = [
        "a/a b/a\nold mode 100644\nnew mode 100755\n",
        " 120000\n--- a/link\n",
        "a/nul b/nul\nold mode 100644\nnew mode 120000\n",
        "new content: UTF-16LE with a byte order mark\n",
        "-text\n+new\n",
    ];
    assert_renders(&fixture, &expected_parts, "");
}

#[test]
fn binary_data_is_disclosed_and_text_that_replaces_it_is_quoted() {
    let fixture = TestRepo::new();
    let mut random = fastrand::Rng::with_seed(1);
    let data: Vec<u8> = std::iter::repeat_with(|| random.u8(..))
        .take(50_000)
        .collect();
    std::fs::write(fixture.get_path("a"), &data).unwrap();
    fixture.run_shell("git commit -qam second; echo code >a");
    // Git classifies a file by its first 8,000 bytes, and classifies this one as text.
    std::fs::write(
        fixture.get_path("late.pdf"),
        [b"header\n".repeat(2000), data].concat(),
    )
    .unwrap();
    assert_renders(
        &fixture,
        &["+code\n", "new content: 64000 bytes\n"],
        "a (binary), late.pdf (binary)",
    );
}

/// Writes a Git LFS pointer for `content` to `name`, and the object to the repository's store.
fn write_lfs_file(fixture: &TestRepo, name: &str, content: &str) -> std::path::PathBuf {
    let id = ContentHash::compute(content).to_string();
    let object = fixture.get_path(&format!(".git/lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]));
    std::fs::create_dir_all(object.parent().unwrap()).unwrap();
    std::fs::write(&object, content).unwrap();
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize {}\n",
        content.len()
    );
    std::fs::write(fixture.get_path(name), pointer).unwrap();
    object
}

#[test]
fn lfs_text_is_quoted_unless_it_is_missing_corrupt_or_too_large() {
    let fixture = TestRepo::new();
    write_lfs_file(&fixture, "data.csv", "id\n1\n");
    fixture.run_shell("git add -A; git commit -qm second");
    let object = write_lfs_file(&fixture, "data.csv", "id\n2\n");
    assert_renders(
        &fixture,
        &["new content: Git LFS object ", " id\n-1\n+2\n"],
        "",
    );
    std::fs::write(&object, "id\n3\n").unwrap();
    assert_renders(
        &fixture,
        &["+oid sha256:"],
        "data.csv (Git LFS object not fetched)",
    );
    std::fs::remove_file(&object).unwrap();
    assert_renders(
        &fixture,
        &["+oid sha256:"],
        "data.csv (Git LFS object not fetched)",
    );
    write_lfs_file(&fixture, "data.csv", &"a row of data\n".repeat(30_000));
    assert_renders(
        &fixture,
        &["content not quoted: too large"],
        "data.csv (too large)",
    );
}

#[test]
fn a_submodule_update_is_rendered_without_using_its_configuration() {
    let fixture = TestRepo::new();
    fixture.run_shell(
        r"git clone -q . ~/library; git submodule -q add --name other ~/library sub; git commit -qm second
        cd sub; echo changed >a; printf '\0\377' >logo; git add -A; git commit -qm 'Change a'
        git config diff.external 'touch ~/ran'; git config diff.noprefix true
        echo '* -diff' >$(git rev-parse --git-path info/attributes)",
    );
    let expected_parts = [
        "commit > ",
        " Change a\n",
        "diff --submodule a/sub/a b/sub/a\n",
        "-one\n+changed\n",
    ];
    assert_renders(&fixture, &expected_parts, "sub/logo (binary)");
    assert!(!fixture.get_path("../ran").exists());
    fixture.run_shell("git add sub; rm -rf sub .git/modules; mkdir sub");
    assert_renders(
        &fixture,
        &["+Subproject commit "],
        "sub (submodule commit not fetched)",
    );
}
