//! Stores, loads and deletes the receipts under `refs/twogate/receipts/`.

use super::format::Receipt;
use crate::git::{RemoteDirection, Repo};
use crate::model::{Approval, Change, Lane, LaneName};
use crate::{Error, Result, Unquoted, review, text};

const REF_PREFIX: &str = "refs/twogate/receipts/";

#[derive(Default)]
pub(super) struct StoredReceipts {
    pub receipts: Vec<Receipt>,
    /// `NAME: REASON` for each ref that does not point to a valid receipt.
    pub unreadable_refs: Vec<String>,
}

/// Stores the receipt of `approval`. It is idempotent: the same approval gives the same ref.
pub(crate) fn write_receipt(repo: &Repo, lane: &Lane, approval: &Approval) -> Result<()> {
    let receipt = Receipt::new(lane, approval, find_unquoted(repo, approval)?);
    store_receipt(repo, &receipt)
}

pub(super) fn store_receipt(repo: &Repo, receipt: &Receipt) -> Result<()> {
    let json = serde_json::to_string(receipt).expect("every map key is a string") + "\n";
    let blob_id = repo.write_durable_blob(json)?;
    let ref_name = format!("{REF_PREFIX}{}-{blob_id:.16}", receipt.change);
    repo.write_durable_ref(&ref_name, &blob_id)
}

fn find_unquoted(repo: &Repo, approval: &Approval) -> Result<Vec<Unquoted>> {
    match review::find_unquoted(repo, &approval.diff.base, &approval.diff.tree) {
        // `prune` may have deleted the trees of a lane that has landed.
        Err(Error::State { .. }) => {
            let (old_tree, new_tree) = repo.build_change_trees(&approval.change)?;
            review::find_unquoted(repo, &old_tree, &new_tree)
        }
        result => result,
    }
}

/// Deletes this clone's receipts of `change` by `lane`. Returns whether there were any.
pub(crate) fn delete_receipts(repo: &Repo, lane: &LaneName, change: &Change) -> Result<bool> {
    let pattern = format!("{REF_PREFIX}{}-*", change.compute_id());
    let mut any_deleted = false;
    repo.visit_ref_contents(&[pattern], |ref_name, content| {
        if Receipt::parse(content).is_ok_and(|receipt| receipt.lane == *lane) {
            repo.delete_ref(ref_name)?;
            any_deleted = true;
        }
        Ok(())
    })?;
    Ok(any_deleted)
}

/// Reading and parsing receipts is most of an audit's time, so two threads load half of them each.
pub(super) fn load_receipts(repo: &Repo) -> Result<StoredReceipts> {
    std::thread::scope(|scope| {
        let loader = scope.spawn(|| load_matching_receipts(repo, "[!0-7]*"));
        let mut stored = load_matching_receipts(repo, "[0-7]*")?;
        let other_half = loader.join().expect("loading does not panic")?;
        stored.receipts.extend(other_half.receipts);
        stored.unreadable_refs.extend(other_half.unreadable_refs);
        Ok(stored)
    })
}

fn load_matching_receipts(repo: &Repo, name_pattern: &str) -> Result<StoredReceipts> {
    let mut stored = StoredReceipts::default();
    let patterns = ["", "/**"].map(|suffix| format!("{REF_PREFIX}{name_pattern}{suffix}"));
    repo.visit_ref_contents(&patterns, |ref_name, content| {
        match Receipt::parse(content) {
            Ok(receipt) => stored.receipts.push(receipt),
            Err(reason) => {
                let message = format!("{}: {reason}", ref_name.escape_ascii());
                stored.unreadable_refs.push(message);
            }
        }
        Ok(())
    })?;
    Ok(stored)
}

/// Formats the command that pushes this clone's receipts, which a plain `git push` omits.
pub(crate) fn format_push_command(repo: &Repo) -> Result<String> {
    let remote = repo.select_remote(RemoteDirection::Push)?;
    let remote = text::quote_for_shell(&remote);
    Ok(format!("git push {remote} '{REF_PREFIX}*'"))
}

pub(super) fn format_fetch_command(repo: &Repo) -> Result<String> {
    let remote = repo.select_remote(RemoteDirection::Fetch)?;
    let remote = text::quote_for_shell(&remote);
    // With `fetch.prune` set, a fetch would delete the receipts that have not been pushed yet.
    Ok(format!(
        "git fetch --no-prune {remote} '{REF_PREFIX}*:{REF_PREFIX}*'"
    ))
}
