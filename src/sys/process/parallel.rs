//! Runs closures concurrently on scoped threads. A panic propagates to the caller.

use std::thread::{self, ScopedJoinHandle};

/// Runs `first` on a new thread and `second` on this one, and returns both results.
pub fn run_in_parallel<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    thread::scope(|scope| {
        let handle = scope.spawn(first);
        let second_result = second();
        (join_thread(handle), second_result)
    })
}

/// Applies `function` to all `items` concurrently, and returns the results in the order of `items`.
pub fn map_in_parallel<T: Sync, R: Send>(items: &[T], function: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let Some((last, others)) = items.split_last() else {
        return Vec::new();
    };
    thread::scope(|scope| {
        let handles: Vec<_> = others
            .iter()
            .map(|item| scope.spawn(|| function(item)))
            .collect();
        let last_result = function(last);
        handles
            .into_iter()
            .map(join_thread)
            .chain([last_result])
            .collect()
    })
}

fn join_thread<T>(handle: ScopedJoinHandle<T>) -> T {
    handle
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
