//! Records in a lane's journal why its run ended early.

use crate::containment::load_redactor;
use crate::lane::context::LaneContext;
use crate::model::{FailureKind, LaneName, RunStop, StopKind, command};
use crate::secret::Redactor;
use crate::{Error, Result};

pub(super) fn append_stop(lanes: &LaneContext, name: &LaneName, stop: RunStop) -> Result<()> {
    lanes.store.append(name, |record| {
        Ok(Vec::from_iter(command::decide_stop(&record.lane, stop)))
    })?;
    Ok(())
}

/// Records that `error` ended the run of the lane `name`, if that lane exists. A failure to record
/// it is ignored, because the caller must report `error` itself.
pub(in crate::lane) fn record_error(lanes: &LaneContext, name: &LaneName, error: &Error) {
    let Ok(Some(record)) = lanes.store.load(name) else {
        return;
    };
    let redactor = lanes
        .get_worktree(&record.lane)
        .and_then(|worktree| load_redactor(&lanes.context, worktree.root()))
        .unwrap_or_else(|_| Redactor::new(&lanes.context.env, &[]));
    let kind = classify_error(error);
    let cause = match error {
        Error::Interrupted(_) => kind.to_string(),
        _ => redactor.redact(&error.to_string()).into_owned(),
    };
    let hint = error.hint().map(|hint| redactor.redact(&hint).into_owned());
    let _ = append_stop(lanes, name, RunStop::Error { kind, cause, hint });
}

fn classify_error(error: &Error) -> StopKind {
    match error {
        Error::Provider(failures) => {
            let mut kinds = failures.iter().map(|failure| &failure.kind);
            if kinds.any(|kind| matches!(kind, FailureKind::RateLimited { .. })) {
                StopKind::RateLimit
            } else {
                StopKind::ProviderFailure
            }
        }
        Error::Refused(_) | Error::Input { .. } => StopKind::Refusal,
        Error::State { .. } => StopKind::StateFailure,
        Error::Interrupted(_) => StopKind::Interrupted,
    }
}
