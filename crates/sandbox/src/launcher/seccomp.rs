//! The system calls that a cell is refused, each with its reason. They fail with `EPERM`.

use std::{collections::BTreeMap, io, os::fd::OwnedFd};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::sys;

const RETURN: u16 = 0x06;
const REFUSE: SeccompAction = SeccompAction::Errno(libc::EPERM.unsigned_abs());

/// A call, refused when all the conditions on its arguments hold.
pub(super) struct Refusal(libc::c_long, Vec<Condition>);

struct Condition(u8, SeccompCmpOp, u64);

fn always(calls: &[libc::c_long]) -> impl Iterator<Item = Refusal> {
    calls.iter().map(|&call| Refusal(call, Vec::new()))
}

fn is(argument: u8, value: impl TryInto<u64>) -> Condition {
    Condition(argument, SeccompCmpOp::Eq, value.try_into().unwrap_or(u64::MAX))
}

fn is_none_of(argument: u8, values: &[i32]) -> Vec<Condition> {
    let differs = |value: &i32| Condition(argument, SeccompCmpOp::Ne, value.unsigned_abs().into());
    values.iter().map(differs).collect()
}

fn masked_is(argument: u8, mask: i32, value: i32) -> Condition {
    let (mask, value) = (mask.unsigned_abs().into(), value.unsigned_abs().into());
    Condition(argument, SeccompCmpOp::MaskedEq(mask), value)
}

/// For both levels. Mounts and namespaces stay allowed, for sandboxes nested in `full`.
pub(super) fn everywhere() -> Vec<Refusal> {
    use libc::*;
    let mut refusals = vec![
        // Other families, VSOCK above all, are not held in by a network namespace.
        Refusal(SYS_socket, is_none_of(0, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK])),
        // These type into a terminal.
        Refusal(SYS_ioctl, vec![is(1, TIOCSTI)]),
        Refusal(SYS_ioctl, vec![is(1, TIOCLINUX)]),
        // The limits of another process: the warden's, or the Runner's.
        Refusal(SYS_prlimit64, is_none_of(0, &[0])),
    ];
    // The user's keyrings hold credentials.
    refusals.extend(always(&[SYS_keyctl, SYS_add_key, SYS_request_key]));
    // io_uring makes calls that no filter sees.
    refusals.extend(always(&[SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register]));
    // A file by its handle needs no path to it; the kernel's log tells of the whole machine.
    refusals.extend(always(&[SYS_open_by_handle_at, SYS_syslog]));
    // Common ways into the kernel's bugs, which ordinary programs do without.
    refusals.extend(always(&[SYS_bpf, SYS_perf_event_open, SYS_userfaultfd]));
    refusals
}

/// For `reduced`: what namespaces would have kept apart, and Landlock does not see.
pub(super) fn without_namespaces() -> Vec<Refusal> {
    use libc::*;
    const KIND: i32 = 0xf;
    const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;
    let fast_open = |argument| vec![masked_is(argument, MSG_FASTOPEN, MSG_FASTOPEN)];
    let mut refusals = vec![
        // Landlock confines plain TCP, so that is the only kind of socket.
        Refusal(SYS_socket, is_none_of(0, &[AF_INET, AF_INET6])),
        Refusal(SYS_socket, is_none_of(2, &[0, IPPROTO_TCP])),
        // These connect, or take a port, without the calls that Landlock checks.
        Refusal(SYS_sendto, fast_open(3)),
        Refusal(SYS_sendmsg, fast_open(2)),
        Refusal(SYS_sendmmsg, fast_open(3)),
        Refusal(SYS_listen, Vec::new()),
        // A file's flags can be set through a descriptor that is open only for reading.
        Refusal(SYS_ioctl, vec![is(1, FS_IOC_SETFLAGS)]),
        Refusal(SYS_ioctl, vec![is(1, FS_IOC_FSSETXATTR)]),
        // One of a datagram pair can be pointed at any socket file.
        Refusal(SYS_socketpair, is_none_of(0, &[AF_UNIX])),
        Refusal(SYS_socketpair, vec![masked_is(1, KIND, SOCK_DGRAM)]),
        Refusal(SYS_socketpair, vec![masked_is(1, KIND, SOCK_RAW)]),
    ];
    let other_kinds = (0..=KIND).filter(|&kind| kind != SOCK_STREAM);
    refusals.extend(other_kinds.map(|kind| Refusal(SYS_socket, vec![masked_is(1, KIND, kind)])));
    // Landlock forbids attaching a mount, but merely setting one up can write to a folder.
    refusals.extend(always(&[SYS_fsopen, SYS_fspick, SYS_open_tree, SYS_mount_setattr]));
    // System V and POSIX message objects belong to the whole machine.
    refusals.extend(always(&[SYS_shmget, SYS_shmat, SYS_shmctl, SYS_mq_open, SYS_mq_unlink]));
    refusals.extend(always(&[SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl]));
    refusals.extend(always(&[SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl]));
    refusals
}

/// Also sets `no_new_privs`.
pub(super) fn install(refusals: Vec<Refusal>) -> io::Result<()> {
    let program = compile(refusals).map_err(io::Error::other)?;
    seccompiler::apply_filter(&program).map_err(io::Error::other)
}

/// Makes each of `calls` that is not refused wait for an answer through the returned descriptor.
pub(super) fn hand_over(calls: &[libc::c_long]) -> io::Result<OwnedFd> {
    let mut program = compile(always(calls).collect()).map_err(io::Error::other)?;
    // The compiler has no such action.
    for instruction in &mut program {
        if (instruction.code, instruction.k) == (RETURN, REFUSE.into()) {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    sys::install_handing_over(&program)
}

fn compile(refusals: Vec<Refusal>) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for Refusal(call, conditions) in refusals {
        let rules = rules.entry(call).or_default();
        // The kernel reads only the low half of these arguments, so the filter must too.
        let conditions = conditions.into_iter().map(|Condition(argument, test, value)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)
        });
        if conditions.len() > 0 {
            rules.push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
        }
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, REFUSE, architecture)?;
    Ok([&refuse_x32()[..], &BpfProgram::try_from(filter)?].concat())
}

/// The x32 interface offers every call again, under numbers that the rules would miss.
fn refuse_x32() -> [sock_filter; 3] {
    const LOAD_WORD: u16 = 0x20;
    const JUMP_IF_AT_LEAST: u16 = 0x35;
    [
        sock_filter { code: LOAD_WORD, jt: 0, jf: 0, k: 0 },
        sock_filter { code: JUMP_IF_AT_LEAST, jt: 0, jf: 1, k: 0x4000_0000 },
        sock_filter { code: RETURN, jt: 0, jf: 0, k: REFUSE.into() },
    ]
}
