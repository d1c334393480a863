//! Work on all cores, with no thread pool to start first.

/// Maps and filters `items`, keeping their order. Fewer than `worth_threads` are handled on the
/// calling thread.
pub fn filter_map<'a, T: Sync, R: Send>(
    items: &'a [T],
    worth_threads: usize,
    work: impl Fn(&'a T) -> Option<R> + Sync,
) -> Vec<R> {
    if items.len() < worth_threads {
        return items.iter().filter_map(work).collect();
    }
    let threads = std::thread::available_parallelism().map_or(1, |count| count.get().min(8));
    std::thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(threads));
        let workers: Vec<_> = parts
            .map(|part| scope.spawn(|| part.iter().filter_map(&work).collect::<Vec<_>>()))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}
