//! What the Runner and the launcher's processes say to each other.
//!
//! A message is one packet, with its descriptors, so it is sent and received whole or not at all.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, IoSlice, IoSliceMut, Read, Seek, Write},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::{
    fs::{MemfdFlags, memfd_create},
    net::{
        AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType, recvmsg, sendmsg,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{io::Interest, net::UnixStream};

use crate::{
    Error, Exit, Level, Limits,
    error::{Fault, Step},
    view::Layout,
};

/// A longer message travels in a memory file.
const PACKET_BYTES: usize = 8 << 10;
pub(crate) const MAX_DESCRIPTORS: usize = 128;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));
const INLINE: u8 = 0;
const IN_FILE: u8 = 1;

/// The first message to the launcher.
#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub level: Level,
    pub cells: OsString,
    pub open_files: Option<u64>,
}

/// Asks the launcher for a process, which answers on the channel that comes with the request.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with a mount namespace.
    Template,
    /// At `full`, a template comes with it. Answered with the listeners.
    Cell(Specification),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Specification {
    pub number: u64,
    pub ports: Vec<u16>,
    pub limits: Limits,
    /// Whether mounts protect something in a writable folder.
    pub protects_writable: bool,
    /// At `reduced` only.
    pub layout: Option<Layout>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Start a process, which takes the next message for its [`Invocation`].
    Run,
    Kill,
    /// Make the cell as good as new, and answer `Ready`; or else end.
    Renew {
        number: u64,
        kept_inputs: Vec<OsString>,
    },
}

/// Comes with standard output, standard error and perhaps standard input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub argv: Vec<OsString>,
    /// A later entry overrides an earlier one.
    pub env: Vec<(String, OsString)>,
    pub cwd: OsString,
}

impl Invocation {
    pub(crate) fn name(&self) -> &OsStr {
        self.argv.first().map_or(OsStr::new(""), |name| name)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Ready,
    Ended(Exit),
    Failed(Fault),
}

pub(crate) fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    Ok(rustix::net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?)
}

pub(crate) fn send(
    socket: impl AsFd,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut packet = postcard::to_extend(message, vec![INLINE]).map_err(io::Error::other)?;
    let mut descriptors = descriptors.to_vec();
    let mut file;
    if packet.len() > PACKET_BYTES {
        file = File::from(memfd_create("message", MemfdFlags::CLOEXEC)?);
        file.write_all(&packet[1..])?;
        file.rewind()?;
        descriptors.push(file.as_fd());
        packet = vec![IN_FILE];
    }
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
        return Err(io::Error::other("too many descriptors"));
    }
    sendmsg(socket, &[IoSlice::new(&packet)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(crate) fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut packet = [0; PACKET_BYTES];
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut packet)];
    let length = recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    let message = match &packet[..length] {
        [] => return Err(io::ErrorKind::UnexpectedEof.into()),
        [INLINE, bytes @ ..] => postcard::from_bytes(bytes),
        _ => {
            let mut bytes = Vec::new();
            let file = descriptors.pop().ok_or(io::ErrorKind::InvalidData)?;
            File::from(file).read_to_end(&mut bytes)?;
            postcard::from_bytes(&bytes)
        }
    };
    Ok((message.map_err(io::Error::other)?, descriptors))
}

/// The Runner's end of a pair. Its methods are cancel-safe.
#[derive(Debug)]
pub(crate) struct Channel(UnixStream);

impl Channel {
    /// Also returns the other end, which blocks.
    pub(crate) fn new() -> Result<(Channel, OwnedFd), Fault> {
        let open = || {
            let (ours, theirs) = pair()?;
            rustix::io::ioctl_fionbio(&ours, true)?;
            io::Result::Ok((Channel(UnixStream::from_std(ours.into())?), theirs))
        };
        open().step("open a channel")
    }

    pub(crate) async fn send(
        &self,
        message: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), Error> {
        // A new socket is not known to be writable until the reactor's next turn.
        let sent = match send(&self.0, message, descriptors) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.0.async_io(Interest::WRITABLE, || send(&self.0, message, descriptors)).await
            }
            sent => sent,
        };
        sent.map_err(failure)
    }

    pub(crate) async fn receive(&self) -> Result<(Report, Vec<OwnedFd>), Error> {
        self.0.async_io(Interest::READABLE, || receive(&self.0)).await.map_err(failure)
    }

    /// Waits until the other side has set itself up, and returns what it made.
    pub(crate) async fn ready(&self) -> Result<Vec<OwnedFd>, Error> {
        match self.receive().await? {
            (Report::Ready, descriptors) => Ok(descriptors),
            (Report::Failed(fault), _) => Err(fault.into()),
            _ => Err(Error::Lost),
        }
    }

    /// For where waiting is not possible. The other side has read all that was sent before.
    pub(crate) fn try_send(&self, message: &impl Serialize) -> io::Result<()> {
        send(&self.0, message, &[])
    }

    /// Tells the other side to finish. It can still answer.
    pub(crate) fn hang_up(&self) {
        // This fails only if the other side has finished already.
        let _ = rustix::net::shutdown(&self.0, Shutdown::Write);
    }
}

fn failure(error: io::Error) -> Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => Error::Lost,
        _ => Error::Setup { step: "pass a message".into(), reason: error.to_string() },
    }
}
