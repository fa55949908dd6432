//! The choice of the provider that plans and writes.

use crate::model::{Event, Lane, Provider, Refusal, RefusalReason};

/// Records `requested` as the lane's writer. A thread never changes provider, so this refuses a
/// lane that has one, unless the command `opens_thread` in any case.
pub fn decide_writer(
    lane: &Lane,
    requested: Provider,
    opens_thread: bool,
) -> Result<Option<Event>, Refusal> {
    if !lane.is_open() || lane.writer == Some(requested) {
        return Ok(None);
    }
    if lane.get_open_turn().is_some() {
        return lane.refuse(RefusalReason::Busy);
    }
    if lane.get_thread().is_some() && !opens_thread {
        return lane.refuse(RefusalReason::OtherWriter(requested));
    }
    Ok(Some(Event::WriterSelected { writer: requested }))
}

/// Records the `configured` writer before the first turn of a lane that has none.
pub fn decide_default_writer(lane: &Lane, configured: Option<Provider>) -> Option<Event> {
    let writer = lane.select_writer(configured);
    (writer != lane.get_writer()).then_some(Event::WriterSelected { writer })
}
