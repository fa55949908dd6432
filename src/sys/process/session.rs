//! Detaches a child, so that it outlives its parent and its parent's terminal.

use std::process::Child;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, setsid, test_kill_process_group};

/// Makes this process the leader of a new session, unless it leads one or a process group already.
pub fn begin_session() {
    let _ = setsid();
}

/// Waits until `child` has called [`begin_session`] or exited, and reaps it in the background.
pub fn wait_for_session(mut child: Child) {
    let pid = Pid::from_child(&child);
    // A new session has a process group whose id is the child's.
    while test_kill_process_group(pid) == Err(Errno::SRCH) && matches!(child.try_wait(), Ok(None)) {
        std::thread::sleep(Duration::from_micros(200));
    }
    std::thread::spawn(move || child.wait());
}
