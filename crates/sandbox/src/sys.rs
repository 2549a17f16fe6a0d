//! The system calls that have no safe wrapper. This is the project's only `unsafe`.
//!
//! Those that change the process are made only in the launcher or a copy of it. These never start a
//! thread, which is what [`fork`] and [`spawn`] rely on.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, c_char, c_int, c_long, c_void},
    io,
    mem::{self, MaybeUninit},
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr::null,
    sync::atomic::{Ordering, compiler_fence},
};

use rustix::{
    fs::OFlags, io::Errno, mount::MountAttrFlags, path::Arg, process::Pid, thread::UnshareFlags,
};

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Runs `child` in a copy of this process, which exits with the code that it returns.
pub(crate) fn fork(namespaces: UnshareFlags, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    let flags = c_long::from(namespaces.bits()) | c_long::from(libc::SIGCHLD);
    // SAFETY: with no stack and no sharing flag this is `fork`. There is no other thread, so the
    // copy inherits no lock that is held and may run any code.
    let pid = checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) })?;
    match i32::try_from(pid).ok().and_then(Pid::from_raw) {
        Some(pid) => Ok(pid),
        None => exit(child()),
    }
}

/// Sets a variable of this process, and fails if it has a second thread.
pub fn set_variable_while_alone(name: &str, value: &str) -> io::Result<()> {
    if std::fs::read_dir("/proc/self/task")?.count() > 1 {
        return Err(Errno::BUSY.into());
    }
    // SAFETY: no other thread exists that could be reading the environment, or start one.
    unsafe { std::env::set_var(name, value) };
    Ok(())
}

/// Ends the process without the exit handlers, which belong to the one it was copied from.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: nothing runs afterwards.
    unsafe { libc::_exit(code) }
}

/// A program with its arguments and environment, as the kernel takes them.
pub(crate) struct Program {
    pub file: CString,
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
}

/// Starts a process that borrows this one's memory, which is much quicker than copying it. There it
/// runs `prepare`, and then the program that this returns. This process is suspended until then.
///
/// The descriptors are not shared, so `prepare` must keep none that it opens and drop none of ours.
/// The error is that of starting the program. The process has to be waited for in any case.
/// If it is killed before it gets that far, this process ends too.
pub(crate) fn spawn(
    prepare: &mut dyn FnMut() -> Option<Program>,
) -> io::Result<(Pid, Option<io::Error>)> {
    /// 128 KiB: several times what receiving a message takes, even unoptimised.
    const STACK_WORDS: usize = 1 << 13;
    /// Starting a program never returns, so all that it needs is owned, and freed, by the parent.
    struct Shared<'a> {
        prepare: &'a mut dyn FnMut() -> Option<Program>,
        program: Option<Program>,
        pointers: [Vec<*const c_char>; 2],
        is_prepared: bool,
        error: Option<io::Error>,
    }
    extern "C" fn child(shared: *mut c_void) -> c_int {
        // SAFETY: it is the value below, which the suspended parent cannot touch.
        let Shared { prepare, program, pointers, is_prepared, error } =
            unsafe { &mut *shared.cast() };
        *program = prepare();
        if let Some(Program { arguments, environment, .. }) = program {
            *pointers = [arguments, environment]
                .map(|texts| texts.iter().map(|text| text.as_ptr()).chain([null()]).collect());
        }
        // No write from above may be left for after the next.
        compiler_fence(Ordering::SeqCst);
        *is_prepared = true;
        if let Some(Program { file, .. }) = program {
            // SAFETY: the default action runs no code of ours, and the parent's actions are its own.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
            // SAFETY: both lists end in a null pointer, and all that they point to is alive.
            unsafe { libc::execve(file.as_ptr(), pointers[0].as_ptr(), pointers[1].as_ptr()) };
            *error = Some(io::Error::last_os_error());
        }
        1
    }

    let pointers = Default::default();
    let mut shared = Shared { prepare, program: None, pointers, is_prepared: false, error: None };
    // Part of our own stack, which keeps its pages from one call to the next.
    let mut stack = MaybeUninit::<[u128; STACK_WORDS]>::uninit();
    let top = stack.as_mut_ptr().wrapping_add(1).cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this process has one thread, and `CLONE_VFORK` suspends it until the child has let go
    // of the memory. So the child's code runs as if it were called here, on a stack of its own.
    let pid = unsafe { libc::clone(child, top, flags, (&raw mut shared).cast()) };
    let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
    if !shared.is_prepared {
        // It may have been halfway through changing the heap, so no more code may run on that.
        exit(1);
    }
    Ok((pid, shared.error))
}

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the danger is a descriptor table that other threads still use, and there are none.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Drops what the Runner's own parent left to it: open descriptors, and ignored signals.
/// Must come before anything is opened.
pub(crate) fn forget_inheritance() -> io::Result<()> {
    for signal in (1..32).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: the default action runs no code of ours. It fails, harmlessly, for KILL and STOP.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // SAFETY: nothing in this process owns a descriptor above the standard three yet.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

pub(crate) enum Reach {
    Mount,
    Tree,
}

/// Adds restrictions to a mount, and stops later mounts of the machine from appearing under it.
pub(crate) fn restrict_mount(
    folder: BorrowedFd<'_>,
    path: impl Arg,
    restrictions: MountAttrFlags,
    reach: Reach,
) -> io::Result<()> {
    let path = path.into_c_str()?;
    let attributes = libc::mount_attr {
        attr_set: restrictions.bits().into(),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    let flags = match reach {
        Reach::Mount => libc::AT_EMPTY_PATH,
        Reach::Tree => libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
    };
    let (folder, size) = (folder.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the kernel only reads the path and `size` bytes of `attributes`; both outlive the call.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, folder, path.as_ptr(), flags, &attributes, size)
    })
    .map(drop)
}

/// Brings up the loopback interface of the network namespace that `socket` belongs to.
pub(crate) fn raise_loopback(socket: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: `ifreq` is plain integers and a pointer that may be null.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = const { libc::IFF_UP.to_le_bytes()[0] }.into();
    // SAFETY: this request reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// The version of Landlock that the kernel speaks.
pub(crate) fn landlock_version() -> io::Result<c_long> {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the call touches no memory and makes no descriptor.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, ASK_FOR_VERSION) })
}

/// Installs a filter that hands calls over to whoever holds the returned descriptor.
pub(crate) fn install_handing_over(program: &[seccompiler::sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: program.len().try_into().map_err(io::Error::other)?,
        filter: program.as_ptr().cast_mut().cast(),
    };
    // The second keeps a signal from interrupting a call that is already being made for the caller.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the instructions, and both crates lay them out as it does.
    let descriptor = checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor.try_into().map_err(io::Error::other)?) })
}

pub(crate) fn receive_call(calls: BorrowedFd<'_>) -> io::Result<libc::seccomp_notif> {
    // SAFETY: it is plain integers, and the kernel wants it zeroed.
    let mut call: libc::seccomp_notif = unsafe { mem::zeroed() };
    // SAFETY: this request writes one `seccomp_notif`.
    checked(unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) })?;
    Ok(call)
}

pub(crate) enum Answer {
    Done,
    Failed(Errno),
    /// The kernel makes the call as usual.
    Proceed,
    /// The caller gets a copy, with these flags.
    Descriptor(OwnedFd, OFlags),
}

pub(crate) fn answer_call(calls: BorrowedFd<'_>, id: u64, answer: Answer) -> io::Result<()> {
    let narrow = |flags| u32::try_from(flags).map_err(io::Error::other);
    let (error, flags) = match answer {
        Answer::Done => (0, 0),
        Answer::Failed(error) => (-error.raw_os_error(), 0),
        Answer::Proceed => (0, narrow(libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE)?),
        Answer::Descriptor(descriptor, flags) => {
            let answer = libc::seccomp_notif_addfd {
                id,
                flags: narrow(libc::SECCOMP_ADDFD_FLAG_SEND)?,
                srcfd: descriptor.as_raw_fd().unsigned_abs(),
                newfd: 0,
                newfd_flags: flags.bits(),
            };
            let request = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
            // SAFETY: this request reads one `seccomp_notif_addfd`.
            return checked(unsafe { libc::ioctl(calls.as_raw_fd(), request, &answer) }).map(drop);
        }
    };
    let answer = libc::seccomp_notif_resp { id, val: 0, error, flags };
    // SAFETY: this request reads one `seccomp_notif_resp`.
    checked(unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) })
        .map(drop)
}
