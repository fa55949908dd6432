//! Distributes per-file work over threads.

/// The smallest chunk for which a thread saves more time than it costs.
pub(super) const MIN_FILES_PER_THREAD: usize = 1000;
const MAX_THREAD_COUNT: usize = 20;

/// Calls `map_chunk` on chunks of `items`, in parallel if there are enough, and concatenates the
/// results in order.
pub fn map_in_parallel<'a, T: Sync, U: Send>(
    items: &'a [T],
    map_chunk: impl Fn(&'a [T]) -> Vec<U> + Sync,
) -> Vec<U> {
    if items.len() < 2 * MIN_FILES_PER_THREAD {
        return map_chunk(items);
    }
    // There are more threads than cores, since each blocks on a cold disk or a network.
    let thread_count = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .saturating_mul(2)
        .min(MAX_THREAD_COUNT);
    let chunk_size = items.len().div_ceil(thread_count).max(MIN_FILES_PER_THREAD);
    std::thread::scope(|scope| {
        let workers: Vec<_> = items
            .chunks(chunk_size)
            .map(|chunk| scope.spawn(|| map_chunk(chunk)))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("`map_chunk` does not panic"))
            .collect()
    })
}
