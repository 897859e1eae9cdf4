//! The socket while it streams. Only [`Wire::wait`] blocks, so one thread can both read and write.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustls::ClientConnection;
use socket2::Socket;

pub(super) struct Wire {
    pub socket: Socket,
    tls: Option<ClientConnection>,
    /// Ready for the socket, so already encrypted.
    unsent: Vec<u8>,
}

pub(super) fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the server closed the connection")
}

/// `None` if the call has to be made again later.
fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn take_plaintext(tls: &mut ClientConnection, received: &mut Vec<u8>) -> io::Result<()> {
    tls.process_new_packets().map_err(io::Error::other)?;
    let mut reader = tls.reader();
    while let Some(chunk @ [_, ..]) = unless_blocked(reader.fill_buf())? {
        let length = chunk.len();
        received.extend_from_slice(chunk);
        reader.consume(length);
    }
    Ok(())
}

impl Wire {
    /// `socket` is non-blocking. What `tls` has already decrypted is added to `received`.
    pub fn new(socket: Socket, mut tls: Option<ClientConnection>, received: &mut Vec<u8>) -> io::Result<Self> {
        if let Some(tls) = &mut tls {
            take_plaintext(tls, received)?;
        }
        Ok(Self { socket, tls, unsent: Vec::new() })
    }

    /// One read of the socket, through `scratch` onto the end of `received`. Gives the number of
    /// bytes that the socket had, which may be none.
    pub fn read(&mut self, scratch: &mut [u8], received: &mut Vec<u8>) -> io::Result<usize> {
        let Some(count) = unless_blocked(self.socket.read(scratch))? else { return Ok(0) };
        if count == 0 {
            return Err(closed());
        }
        let mut fresh = &scratch[..count];
        received.reserve_exact(count);
        match &mut self.tls {
            None => received.extend_from_slice(fresh),
            Some(tls) => {
                while !fresh.is_empty() && tls.read_tls(&mut fresh)? > 0 {
                    take_plaintext(tls, received)?;
                }
            }
        }
        Ok(count)
    }

    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        match &mut self.tls {
            None => self.unsent.extend_from_slice(message),
            Some(tls) => {
                tls.writer().write_all(message)?;
                while tls.wants_write() {
                    tls.write_tls(&mut self.unsent)?;
                }
            }
        }
        self.flush().map(drop)
    }

    /// Whether everything is sent.
    pub fn flush(&mut self) -> io::Result<bool> {
        while !self.unsent.is_empty()
            && let Some(count) = unless_blocked(self.socket.write(&self.unsent))?
        {
            self.unsent.drain(..count);
        }
        Ok(self.unsent.is_empty())
    }

    /// Sleeps until the bell rings, the time is up or, if `for_data`, the socket has something.
    pub fn wait(&self, mut bell: &UnixStream, for_data: bool, timeout: Duration) -> io::Result<()> {
        let mut watched =
            [bell.as_raw_fd(), self.socket.as_raw_fd()].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let millis = i32::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(i32::MAX);
        // SAFETY: the array outlives the call, and has at least as many entries as we name.
        if unsafe { libc::poll(watched.as_mut_ptr(), if for_data { 2 } else { 1 }, millis) } < 0 {
            unless_blocked::<()>(Err(io::Error::last_os_error()))?;
        }
        if watched[0].revents != 0 {
            unless_blocked(bell.read(&mut [0; 256]))?;
        }
        Ok(())
    }
}
