//! `journal-v1.jsonl` is a format 1 journal with every event variant. Every later release must open
//! it, so it is never edited.

use super::LaneFixture;

#[test]
fn v1_journal_parses_every_event() {
    let fixture = LaneFixture::new();
    let journal = include_str!("journal-v1.jsonl");
    fixture.write_file(".git/twogate/closed/auth/journal.jsonl", journal);
    assert_eq!(
        twogate::lane::parse_journal(journal.as_bytes())
            .unwrap()
            .len(),
        journal.lines().count()
    );
    fixture.assert_state("landed", 0);
    snap!(fixture.run_twogate("log auth"));
}
