//! Determines which commits a `git push` would send, without contacting the remote.

use super::git_options::GitOptions;
use super::simulate::{SimulatedRepo, Tip};
use crate::Result;
use crate::git::PushConfig;

/// Returns the local side of each ref that the push updates, by the rules in git-push(1).
pub fn list_pushed_tips(simulation: &SimulatedRepo, options: &GitOptions) -> Result<Vec<Tip>> {
    let config = simulation.repo.load_push_config()?;
    let branch = simulation.worktree.head.branch.as_deref();
    let remote = select_remote(options, &config, branch.unwrap_or_default());
    let mut refspecs = list_refspecs(options, &config, remote).into_iter();
    let mut tips = Vec::new();
    while let Some(refspec) = refspecs.next() {
        let refspec = refspec.strip_prefix('+').unwrap_or(refspec);
        let (source, _) = refspec.rsplit_once(':').unwrap_or((refspec, ""));
        if refspec == ":" {
            // Only the remote knows which branches match, so assume that all do.
            tips.extend(list_matching_refs(simulation, "refs/heads/*", &[])?);
        } else if refspec == "tag" {
            let tag_ref = format!("refs/tags/{}", refspecs.next().unwrap_or_default());
            tips.extend(simulation.resolve_tip(&tag_ref)?);
        } else if source.contains('*') {
            tips.extend(list_matching_refs(simulation, source, &[])?);
        } else {
            tips.extend(simulation.resolve_tip(source)?);
        }
    }
    let follows_tags = options.contains_any("follow-tags")
        || (config.is_enabled("push.followtags") && !options.contains_any("no-follow-tags"));
    if follows_tags {
        let tags = list_matching_refs(simulation, "refs/tags/*", &tips)?;
        tips.extend(tags);
    }
    Ok(tips)
}

fn select_remote<'a>(options: &'a GitOptions, config: &'a PushConfig, branch: &str) -> &'a str {
    let operand = options.operands.first().map(String::as_str);
    operand
        .or_else(|| options.get_value("repo"))
        .or_else(|| config.get_value(&format!("branch.{branch}.pushremote")))
        .or_else(|| config.get_value("remote.pushdefault"))
        .or_else(|| config.get_value(&format!("branch.{branch}.remote")))
        // With no remote configured for the branch, git uses `origin`, or else the only remote.
        .or_else(|| config.list_remotes().find(|name| *name == "origin"))
        .or_else(|| config.list_remotes().next())
        .unwrap_or("origin")
}

fn list_refspecs<'a>(
    options: &'a GitOptions,
    config: &'a PushConfig,
    remote: &str,
) -> Vec<&'a str> {
    let operands = options.operands.iter().skip(1);
    let mut refspecs: Vec<_> = operands.map(String::as_str).collect();
    for (option_names, pattern) in [
        ("mirror", "refs/*"),
        ("all branches", "refs/heads/*"),
        ("tags", "refs/tags/*"),
    ] {
        if options.contains_any(option_names) {
            refspecs.push(pattern);
        }
    }
    if config.is_enabled(&format!("remote.{remote}.mirror")) {
        refspecs.push("refs/*");
    }
    if refspecs.is_empty() {
        refspecs.extend(config.list_values(&format!("remote.{remote}.push")));
    }
    if refspecs.is_empty() {
        match config.get_value("push.default") {
            Some("nothing") => {}
            Some("matching") => refspecs.push(":"),
            _ => refspecs.push("HEAD"),
        }
    }
    refspecs
}

/// Returns the refs that match `pattern`, which contains one `*`.
///
/// Unless `merged_into` is empty, a ref that is not simulated must be reachable from one of them.
fn list_matching_refs(
    simulation: &SimulatedRepo,
    pattern: &str,
    merged_into: &[Tip],
) -> Result<Vec<Tip>> {
    let (prefix, suffix) = pattern.split_once('*').unwrap_or_default();
    let is_match = |name: &str| name.starts_with(prefix) && name.ends_with(suffix);
    let real_refs = simulation
        .repo
        .list_ref_commits(merged_into.iter().map(|tip| &tip.commit), |name| {
            is_match(name) && !simulation.refs.contains_key(name)
        })?;
    let simulated_refs = simulation
        .refs
        .iter()
        .filter(|(name, _)| is_match(name))
        .map(|(name, commit)| (name.clone(), commit.clone()));
    Ok(real_refs
        .into_iter()
        .chain(simulated_refs)
        .map(|(name, commit)| Tip { commit, name })
        .collect())
}
