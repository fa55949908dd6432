//! What programs other than git and the shell do, according to their arguments.

use super::action::Word;

/// Programs that modify no file that git could track, and run no other command.
const READ_ONLY_PROGRAMS: &str = "[ basename cat cksum cmp column comm cut date df diff dirname \
    du egrep expr false fgrep file fold free grep head help hexdump hostname id jq less ls man \
    md5sum mkdir more nl nproc od paste pgrep printenv ps readlink realpath rev rg seq set \
    sha1sum sha256sum shasum sleep ssh-add stat strings tac tail test tldr tr type uname uptime \
    wait wc whereis which whoami";

/// The `gh` commands that only call the API or print.
const GH_API_COMMANDS: &[(&str, &str)] = &[
    ("auth", "status token"),
    ("issue", "close comment create edit list status view"),
    ("label", "list"),
    (
        "pr",
        "checks comment create diff edit list ready review status view",
    ),
    ("release", "list view"),
    ("repo", "list view"),
    ("run", "list rerun view watch"),
    ("workflow", "list run view"),
];

const FIND_WRITING_ACTIONS: &str =
    "-delete -exec -execdir -fls -fprint -fprint0 -fprintf -ok -okdir";

/// The options of `curl` that name no output file.
const CURL_SHORT_OPTIONS: &str = "fHiILsSX";
const CURL_LONG_OPTIONS: &str = "--fail --head --header --location --show-error --silent";

/// Programs and subcommands that run the program named by a later argument.
const LAUNCHERS: &str = "bun bundle bunx dlx exec npm npx pipx pnpm poetry run uv uvx x yarn";

/// The leading words of commands that run `git commit`, `git tag` or `git push` themselves.
const RELEASE_COMMANDS: &[&[&str]] = &[
    &["bump-my-version", "bump"],
    &["bump2version"],
    &["bumpp"],
    &["bumpversion"],
    &["changeset", "publish"],
    &["changeset", "tag"],
    &["commit-and-tag-version"],
    &["cz", "bump"],
    &["cz", "commit"],
    &["gt", "submit"],
    &["hub", "push"],
    &["lerna", "publish"],
    &["lerna", "version"],
    &["mvn", "release:prepare"],
    &["np"],
    &["release-it"],
    &["semantic-release"],
    &["standard-version"],
    &["tbump"],
];

/// The options with which a release command leaves the repository's refs unchanged.
const NON_PUBLISHING_OPTIONS: &str =
    "--dry-run --git-tag-version=false --help --no-git-tag-version -h";

/// Whether the program `name` can modify no file when it gets `args`.
pub fn is_read_only(name: &str, args: &[Word]) -> bool {
    if contains_word(READ_ONLY_PROGRAMS, name) {
        return true;
    }
    let literal_args: Vec<_> = args.iter().map_while(Option::as_deref).collect();
    match (name, literal_args.as_slice()) {
        ("gh", ["api" | "search" | "status", ..]) => true,
        ("gh", [group, command, ..]) => GH_API_COMMANDS
            .iter()
            .any(|(name, commands)| name == group && contains_word(commands, command)),
        ("xargs", args) => args
            .iter()
            .find(|arg| !contains_word("-0 -n1 -r", arg))
            .is_some_and(|program| contains_word(READ_ONLY_PROGRAMS, program)),
        // An argument that is known only at run time may be an option that writes.
        _ if literal_args.len() < args.len() => false,
        (_, ["--version"]) => true,
        (_, args) => has_read_only_args(name, args),
    }
}

fn has_read_only_args(name: &str, args: &[&str]) -> bool {
    let (options, operands): (Vec<&str>, Vec<&str>) = args
        .iter()
        .partition(|arg| arg.starts_with('-') && **arg != "-");
    let has_only_options = |letters: &str, long_options: &str| {
        options.iter().all(|option| {
            contains_word(long_options, option)
                || option[1..].chars().all(|letter| letters.contains(letter))
        })
    };
    match name {
        "awk" | "gawk" => {
            options.iter().all(|option| option.starts_with("-F"))
                && !operands
                    .iter()
                    .any(|operand| operand.contains(['>', '|', '@']) || operand.contains("system"))
        }
        "curl" => has_only_options(CURL_SHORT_OPTIONS, CURL_LONG_OPTIONS),
        "find" => !options
            .iter()
            .any(|option| contains_word(FIND_WRITING_ACTIONS, option)),
        // With `-e`, any operand may be a script.
        "sed" => {
            has_only_options("Enr", "--quiet")
                && operands
                    .first()
                    .is_some_and(|script| is_read_only_sed_script(script))
        }
        "sort" => has_only_options("bdfghkMnrstuVz0123456789,.:", "--reverse --unique"),
        "tree" => has_only_options("adfFIL", "--dirsfirst --gitignore"),
        // The second operand is an output file.
        "uniq" | "xxd" => operands.len() < 2,
        _ => false,
    }
}

/// Whether `script` consists of addresses, the commands `p`, `d`, `q` and `=`, and substitutions
/// that neither write nor execute.
fn is_read_only_sed_script(script: &str) -> bool {
    let mut characters = script.chars();
    while let Some(character) = characters.next() {
        let is_read_only = match character {
            '/' => skip_sed_field(&mut characters, '/'),
            's' => characters.next().is_some_and(|delimiter| {
                skip_sed_field(&mut characters, delimiter)
                    && skip_sed_field(&mut characters, delimiter)
            }),
            _ => "0123456789$,;! {}=dgIpq".contains(character),
        };
        if !is_read_only {
            return false;
        }
    }
    true
}

/// Consumes `characters` up to an unescaped `delimiter`. Returns `false` if there is none, or if it
/// may be inside a bracket expression, where it does not end the field.
fn skip_sed_field(characters: &mut std::str::Chars, delimiter: char) -> bool {
    let mut open_bracket_count = 0_usize;
    while let Some(character) = characters.next() {
        match character {
            _ if character == delimiter => return open_bracket_count == 0,
            '\\' => _ = characters.next(),
            '[' => open_bracket_count += 1,
            ']' => open_bracket_count = open_bracket_count.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// Whether the program `name` commits, tags or pushes by itself, as `npm version patch` does.
pub fn is_release_command(name: &str, args: &[Word]) -> bool {
    let args: Vec<_> = args
        .iter()
        .map(|arg| arg.as_deref().unwrap_or("?"))
        .collect();
    let has_option = |names| args.iter().any(|arg| contains_word(names, arg));
    if has_option(NON_PUBLISHING_OPTIONS) {
        return false;
    }
    // A launcher accepts a version, as in `npx release-it@19`.
    let operands = args
        .iter()
        .filter(|arg| !arg.starts_with('-'))
        .filter_map(|arg| arg.split('@').next());
    let words: Vec<_> = std::iter::once(name).chain(operands).collect();
    let launcher_count = words
        .iter()
        .take_while(|word| contains_word(LAUNCHERS, word))
        .count();
    let command = &words[launcher_count..];
    if RELEASE_COMMANDS
        .iter()
        .any(|prefix| command.starts_with(prefix))
    {
        return true;
    }
    match words.as_slice() {
        // Without a new version, they print the current one. An option's value may come first.
        ["npm" | "pnpm" | "yarn" | "bun", rest @ ..]
            if let Some(index) = rest.iter().position(|word| *word == "version")
                && !rest[..index]
                    .iter()
                    .any(|word| contains_word("info run show view", word)) =>
        {
            index + 1 < rest.len() || has_option("--major --minor --patch --prerelease")
        }
        ["cargo", "release", ..] => has_option("--execute -x"),
        ["gh", "repo", "create", ..] | ["glab", "mr", "create", ..] => has_option("--push"),
        _ => false,
    }
}

pub fn contains_word(space_separated_words: &str, word: &str) -> bool {
    space_separated_words.split(' ').any(|item| item == word)
}

#[cfg(test)]
mod tests {
    use super::{Word, is_read_only, is_release_command};

    /// `?` in `command` is a word that is known only at run time.
    fn apply_predicate(predicate: fn(&str, &[Word]) -> bool, command: &str) -> bool {
        let mut words = shlex::split(command).unwrap();
        let name = words.remove(0);
        let args: Vec<_> = words
            .into_iter()
            .map(|word| (word != "?").then_some(word))
            .collect();
        predicate(&name, &args)
    }

    #[test]
    fn is_read_only_rejects_every_form_that_writes() {
        for command in [
            "sed -n '1,5p;/a\\/w/d' a",
            "sed -E 's|[a-z]+|w|g'",
            "sort -k2,2 -rn a",
            "gh pr create --body ?",
            "xargs -0 grep -l x",
        ] {
            assert!(apply_predicate(is_read_only, command), "{command}");
        }
        for command in [
            "sed s/a/b/w\\ out a",
            "sed s/a/b/e a",
            "sed '1e touch x' a",
            "sed 's/[/]/p/w p' a",
            "sed -n -e p -e 'w out' a",
            "sed --in-pl p a",
            "sed p a -i",
            "sed p ?",
            "sort -uo a a",
            "sort --out=a a",
            "awk -f script a",
            "awk -i inplace 1 a",
            "awk 'BEGIN { system(\"x\") }'",
            "curl -O url",
            "find . -fprint a",
            "tree -o a",
            "xxd -r a b",
            "uniq - b",
            "xargs -I cat rm cat",
            "xargs sort",
            "gh pr merge -d",
            "gh run download",
        ] {
            assert!(!apply_predicate(is_read_only, command), "{command}");
        }
    }

    #[test]
    fn is_release_command_sees_through_launchers_and_options() {
        for (command, expected) in [
            ("npm version ?", true),
            ("npm --prefix web version patch", true),
            ("bun pm version patch", true),
            ("yarn version --new-version 2.0.0", true),
            ("npx -y release-it@19", true),
            ("pnpm exec lerna version", true),
            ("gh repo create x --source . --push", true),
            ("npm version --json", false),
            ("npm view react version", false),
            ("npm install release-it", false),
            ("cargo build --release", false),
        ] {
            let actual = apply_predicate(is_release_command, command);
            assert_eq!(actual, expected, "{command}");
        }
    }
}
