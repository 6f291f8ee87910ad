//! Tunes the C allocator, which libzmq uses too.

/// By default glibc gives a batch's pages back to the kernel as soon as it is freed, and the next
/// batch faults them in again. That takes half of a busy tool's time.
pub fn keep_freed_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set numbers, and no other thread runs yet.
    unsafe {
        /// Buffers up to this size are reused instead of mapped afresh.
        const LARGEST_REUSED: libc::c_int = 4 << 20;
        /// How much freed memory each of the allocator's arenas keeps.
        const KEPT: libc::c_int = 16 << 20;

        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_REUSED);
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT);
        libc::mallopt(libc::M_TOP_PAD, LARGEST_REUSED);
    }
}
