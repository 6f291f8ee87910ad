//! Makes libzmq read a closed connection to its end.
//!
//! While its queue is full, libzmq stops reading. It takes any event that it then gets for an error,
//! and discards what the kernel still holds. But epoll always reports a hang-up, which happens when
//! an ipc peer closes, or when a TCP peer does after we have turned it away. So `build.rs` compiles
//! libzmq to call the functions below. With them it finds the end by reading, as it does on macOS.

use std::ffi::c_int;

use libc::{EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD, EPOLLERR, EPOLLHUP, EPOLLIN, epoll_event};

/// Keeps a descriptor out of the set for as long as libzmq wants no event from it.
#[unsafe(no_mangle)]
unsafe extern "C" fn fanpipe_epoll_ctl(
    set: c_int,
    operation: c_int,
    descriptor: c_int,
    event: *mut epoll_event,
) -> c_int {
    // SAFETY: libzmq always passes a valid event, and the arguments go to the system as they are.
    let control = |operation| unsafe { libc::epoll_ctl(set, operation, descriptor, event) };
    // SAFETY: as above.
    let is_paused = operation == EPOLL_CTL_MOD && unsafe { (*event).events } == 0;
    let operation = if is_paused { EPOLL_CTL_DEL } else { operation };
    match (control(operation), operation) {
        (-1, EPOLL_CTL_MOD) if errno::errno().0 == libc::ENOENT => control(EPOLL_CTL_ADD),
        (-1, EPOLL_CTL_DEL) if errno::errno().0 == libc::ENOENT => 0,
        (result, _) => result,
    }
}

/// Hides a hang-up or a reset that comes with input. libzmq would read once for each, and the first
/// read may fill its queue.
#[unsafe(no_mangle)]
unsafe extern "C" fn fanpipe_epoll_wait(
    set: c_int,
    events: *mut epoll_event,
    most: c_int,
    timeout: c_int,
) -> c_int {
    // SAFETY: libzmq's array has room for `most` events, and the system fills the first `count`.
    unsafe {
        let count = libc::epoll_wait(set, events, most, timeout);
        for event in std::slice::from_raw_parts_mut(events, count.max(0) as usize) {
            if event.events & EPOLLIN as u32 != 0 {
                event.events &= !((EPOLLHUP | EPOLLERR) as u32);
            }
        }
        count
    }
}
