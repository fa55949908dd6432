//! The user's settings file in the real sandbox.

use super::isolation::{open_lane, run_turn};
use crate::fixture::{Api, RealCliFixture, Reply};

const USER_FILE: &str = "../home/.config/twogate/config.toml";
const OVERWRITE_SCRIPT: &str = "cd \"$HOME\"; touch .config/allowed; \
    mv .config/twogate .config/old; mv .config .old; mv .config/twogate/config.toml old; \
    mkdir -p .config/twogate; echo 'net = true' >> .config/twogate/config.toml";

#[test]
#[ignore = "needs the real CLIs"]
fn turn_with_writable_home_cannot_create_or_change_user_file() {
    for content in [None, Some("writable_roots = ['~']\n")] {
        let fixture = RealCliFixture::new();
        fixture.write_file("../home/.config/other", "");
        match content {
            Some(content) => fixture.write_file(USER_FILE, content),
            None => fixture.set_env("CL_WRITABLE_ROOTS", fixture.home()),
        };
        open_lane(&fixture);
        let replies = [Reply::shell(OVERWRITE_SCRIPT), Reply::text("Done.")];
        fixture.server.expect_codex("Implement it now", replies);
        fixture.run_twogate("impl auth").assert_success();
        let requests = fixture.server.list_requests(Api::Codex);
        let results = requests.last().unwrap().list_tool_results();
        assert!(
            fixture.path_exists("../home/.config/allowed"),
            "{results:?}"
        );
        let actual = std::fs::read_to_string(fixture.path(USER_FILE)).ok();
        assert_eq!(actual.as_deref(), content);
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn turn_cannot_change_user_file_that_links_into_worktree() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file("dotfiles/twogate/config.toml", "# Mine\n")
        .commit_all("Settings");
    fixture
        .run_shell("mkdir -p ~/.config && ln -s \"$PWD/dotfiles/twogate\" ~/.config/twogate")
        .assert_success();
    open_lane(&fixture);
    run_turn(
        &fixture,
        "mv dotfiles old; mkdir -p dotfiles/twogate; \
         echo 'net = true' >> dotfiles/twogate/config.toml",
    );
    assert_eq!(fixture.read_file(USER_FILE), "# Mine\n");
}
