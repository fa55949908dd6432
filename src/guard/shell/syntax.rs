//! Parses with tree-sitter-bash, and corrects the cases in which its tree differs from bash's.

use std::ops::RangeInclusive;

use tree_sitter::{Node, Parser, Tree};

const MAX_REWRITE_COUNT: usize = 64;

/// Returns the syntax tree of `script` and the source that it indexes, or `None` on a parse error.
///
/// The grammar loses commands that follow a here-document on its line, and misses backquotes in its
/// body. Each here-document is therefore first rewritten as `<&` and a quoted word.
pub fn parse_script(script: &str) -> Option<(Tree, String)> {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .expect("the grammar's ABI version is compatible with tree-sitter");
    // Quoting makes a body at most five times as long. A longer result means that malformed text is
    // being quoted repeatedly.
    let max_length = script.len() * 5 + 64;
    let mut source = script.to_owned();
    for _ in 0..=MAX_REWRITE_COUNT {
        let tree = parser.parse(&source, None)?;
        let nodes: Vec<_> = walk_descendants(tree.root_node(), |_| true).collect();
        if let Some(delimiter) = nodes.iter().find(|node| node.kind() == "heredoc_start") {
            source = inline_heredoc(&source, delimiter.start_byte())?;
            if source.len() > max_length {
                return None;
            }
        } else if let Some(range) = nodes
            .iter()
            .find_map(|node| find_missed_line_end(*node, &source))
        {
            source.replace_range(range, " ; ");
        } else {
            // A "``" node is two adjacent substitutions that were parsed as one.
            let is_valid =
                !tree.root_node().has_error() && nodes.iter().all(|node| node.kind() != "``");
            return is_valid.then_some((tree, source));
        }
    }
    None
}

/// The grammar sometimes continues past the end of a line, and parses the next command as
/// arguments. Returns the bytes from the real end of the command through the following line feed.
fn find_missed_line_end(node: Node, source: &str) -> Option<RangeInclusive<usize>> {
    if !matches!(
        node.kind(),
        "command"
            | "file_redirect"
            | "redirected_statement"
            | "declaration_command"
            | "unset_command"
            | "concatenation"
    ) {
        return None;
    }
    list_children(node)
        .array_windows()
        .find_map(|[left, right]| {
            let gap_start = left.end_byte();
            let gap_end = right.end_byte() - source[right.byte_range()].trim_start().len();
            let gap = &source[gap_start..gap_end];
            let (offset, _) = gap.match_indices('\n').find(|&(offset, _)| {
                let prefix = &gap[..offset];
                !prefix.ends_with('\\') || prefix.contains('#')
            })?;
            Some(gap_start..=gap_start + offset)
        })
}

fn inline_heredoc(source: &str, delimiter_start: usize) -> Option<String> {
    const METACHARACTERS: &[char] = &[' ', '\t', '\n', ';', '&', '|', '<', '>', '(', ')'];
    let (prefix, rest) = source.split_at_checked(delimiter_start)?;
    let prefix = prefix.trim_end();
    let strips_tabs = prefix.ends_with('-');
    let prefix = prefix.strip_suffix(if strips_tabs { "<<-" } else { "<<" })?;
    let (delimiter_word, rest) = rest.split_at(find_unquoted(rest, METACHARACTERS)?);
    let (rest_of_line, rest) = rest.split_at(find_unquoted(rest, &['\n'])?);
    let delimiter = shlex::split(delimiter_word)?.pop()?;
    let mut body = String::new();
    let mut lines = rest[1..].split_inclusive('\n');
    for mut line in lines.by_ref() {
        if strips_tabs {
            line = line.trim_start_matches('\t');
        }
        match line.strip_prefix(&delimiter) {
            Some("" | "\n") => break,
            // Bash also ends a body at `EOF)` inside a substitution, and other shells do not.
            Some(suffix) if suffix.starts_with([')', '`']) => return None,
            _ => body.push_str(line),
        }
    }
    let is_expanded = delimiter == delimiter_word;
    // The patterns of a `case` have unbalanced parentheses, which `quote_expanded_body` miscounts.
    if is_expanded && body.contains("$(") && body.contains("esac") {
        return None;
    }
    let quoted_body = if is_expanded {
        quote_expanded_body(&body)
    } else {
        format!("'{}'", body.replace('\'', "'\"'\"'"))
    };
    let remainder: String = lines.collect();
    Some(format!(
        "{prefix}<&{quoted_body} {rest_of_line}\n{remainder}"
    ))
}

/// Returns the index of the first of `terminators` that is outside quotes.
fn find_unquoted(text: &str, terminators: &[char]) -> Option<usize> {
    const MAX_CANDIDATE_COUNT: usize = 64;
    text.match_indices(terminators)
        .take(MAX_CANDIDATE_COUNT)
        .map(|(index, _)| index)
        .find(|&index| shlex::split(&text[..index]).is_some())
}

/// The body of a here-document with an unquoted delimiter expands like double-quoted text in which
/// each quote outside a substitution is escaped.
fn quote_expanded_body(body: &str) -> String {
    let mut quoted = String::from('"');
    let mut previous = ' ';
    let mut substitution_depth = 0;
    let mut is_backquoted = false;
    for character in body.chars() {
        if previous == '\\' {
            quoted.push(character);
            previous = ' ';
            continue;
        }
        match character {
            '(' if previous == '$' || substitution_depth > 0 => substitution_depth += 1,
            ')' if substitution_depth > 0 => substitution_depth -= 1,
            '`' => is_backquoted = !is_backquoted,
            '"' if substitution_depth == 0 && !is_backquoted => quoted.push('\\'),
            _ => {}
        }
        quoted.push(character);
        previous = character;
    }
    quoted + " \""
}

/// Returns the children of `node`, without comments.
pub fn list_children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk())
        .filter(|child| child.kind() != "comment")
        .collect()
}

pub fn list_field<'tree>(node: Node<'tree>, field_name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(field_name, &mut node.walk())
        .collect()
}

/// Traverses `node` and its descendants in preorder, without recursion. It visits the children of a
/// node only if `should_descend` accepts that node.
pub fn walk_descendants(
    node: Node,
    should_descend: impl Fn(Node) -> bool,
) -> impl Iterator<Item = Node> {
    let mut stack = vec![node];
    std::iter::from_fn(move || {
        let node = stack.pop()?;
        if should_descend(node) {
            stack.extend(list_children(node).into_iter().rev());
        }
        Some(node)
    })
}

/// One pipeline of an `&&` and `||` list.
#[derive(Default)]
pub struct Pipeline<'tree> {
    /// Whether it follows `||`.
    pub runs_on_failure: bool,
    pub is_negated: bool,
    pub stages: Vec<Stage<'tree>>,
}

/// One simple or compound command of a pipeline, with the redirections that follow it.
pub struct Stage<'tree> {
    pub body: Option<Node<'tree>>,
    pub redirects: Vec<Node<'tree>>,
    pub start_byte: usize,
    pub end_byte: usize,
}

/// Groups the commands of a list as bash does. The grammar attaches a redirection to the whole list
/// before it, so that `a && b 2>&1 | c` nests as `(a && b) | c`.
pub fn flatten_list(node: Node) -> Vec<Pipeline> {
    let is_container = |node: Node| {
        matches!(
            node.kind(),
            "list" | "pipeline" | "redirected_statement" | "negated_command"
        )
    };
    let mut pipelines = Vec::new();
    let mut pipeline = Pipeline::default();
    let mut stage = None;
    for leaf in walk_descendants(node, is_container).filter(|node| !is_container(*node)) {
        match leaf.kind() {
            operator @ ("&&" | "||") => {
                pipeline.stages.extend(stage.take());
                pipelines.push(pipeline);
                pipeline = Pipeline {
                    runs_on_failure: operator == "||",
                    ..Pipeline::default()
                };
            }
            "|" | "|&" => pipeline.stages.extend(stage.take()),
            "!" => pipeline.is_negated = !pipeline.is_negated,
            kind => {
                let stage = stage.get_or_insert_with(|| Stage {
                    body: None,
                    redirects: Vec::new(),
                    start_byte: leaf.start_byte(),
                    end_byte: 0,
                });
                stage.end_byte = leaf.end_byte();
                if kind.ends_with("_redirect") {
                    stage.redirects.push(leaf);
                } else {
                    stage.body = Some(leaf);
                }
            }
        }
    }
    pipeline.stages.extend(stage);
    pipelines.push(pipeline);
    pipelines.retain(|pipeline| !pipeline.stages.is_empty());
    pipelines
}
