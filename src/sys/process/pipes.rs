//! A child's three pipes. One thread polls all of them, so that none can block another.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Error, Result, text};

/// A longer line is truncated.
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_STDERR_BYTES: usize = 8 << 10;
const CHUNK_BYTES: usize = 64 << 10;
/// Exceeds any pipe's capacity. The limit stops a surviving writer from prolonging the final reads.
const MAX_DRAIN_CHUNKS: usize = 64;

type LineHandler<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

pub(super) struct Pipes<'a> {
    stdin: Option<File>,
    stdout: Option<File>,
    stderr: Option<File>,
    /// Its write end is closed when the child exits. The child's own pipes do not signal that,
    /// because its descendants inherit them.
    exit_reader: PipeReader,
    /// While this is set, standard input stays open after all of the input is written.
    pub keeps_stdin_open: bool,
    pending_input: &'a [u8],
    partial_line: Vec<u8>,
    stderr_tail: VecDeque<u8>,
}

impl<'a> Pipes<'a> {
    pub(super) fn new(child: &mut Child, input: &'a [u8], exit_reader: PipeReader) -> Self {
        Self {
            stdin: child.stdin.take().map(make_nonblocking),
            stdout: child.stdout.take().map(make_nonblocking),
            stderr: child.stderr.take().map(make_nonblocking),
            exit_reader,
            keeps_stdin_open: false,
            pending_input: input,
            partial_line: Vec::new(),
            stderr_tail: VecDeque::new(),
        }
    }

    /// Waits up to `timeout` for a pipe to be ready, and services each. Returns whether the child
    /// has exited.
    pub(super) fn poll_once(&mut self, timeout: Duration, on_line: LineHandler) -> Result<bool> {
        let mut poll_fds = vec![PollFd::new(&self.exit_reader, PollFlags::IN)];
        // An idle standard input is always writable, so polling it would spin.
        let is_stdin_idle = self.keeps_stdin_open && self.is_stdin_consumed();
        if !is_stdin_idle && let Some(stdin) = &self.stdin {
            poll_fds.push(PollFd::new(stdin, PollFlags::OUT));
        }
        for pipe in [&self.stdout, &self.stderr].into_iter().flatten() {
            poll_fds.push(PollFd::new(pipe, PollFlags::IN));
        }
        match poll(&mut poll_fds, Timespec::try_from(timeout).ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(build_supervision_error(&error.into())),
        }
        let has_exited = !poll_fds[0].revents().is_empty();
        if !is_stdin_idle {
            self.write_input();
        }
        self.read_output(on_line)?;
        Ok(has_exited)
    }

    /// Reads the output that remains after the child has exited.
    pub(super) fn drain_output(&mut self, on_line: LineHandler) -> Result<()> {
        for _ in 0..MAX_DRAIN_CHUNKS {
            if !self.read_output(on_line)? {
                break;
            }
        }
        if self.partial_line.is_empty() {
            Ok(())
        } else {
            on_line(&String::from_utf8_lossy(&self.partial_line))
        }
    }

    /// Returns the last [`MAX_STDERR_BYTES`] of standard error, without control codes.
    pub(super) fn decode_stderr(&mut self) -> String {
        text::strip_control_codes(&String::from_utf8_lossy(self.stderr_tail.make_contiguous()))
    }

    pub(super) fn is_stdin_consumed(&self) -> bool {
        self.pending_input.is_empty()
    }

    fn write_input(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        match stdin.write(self.pending_input) {
            Ok(byte_count) => self.pending_input = &self.pending_input[byte_count..],
            Err(error) if is_transient(&error) => {}
            Err(_) => self.stdin = None,
        }
        if self.is_stdin_consumed() && !self.keeps_stdin_open {
            self.stdin = None;
        }
    }

    /// Returns whether any bytes were read.
    fn read_output(&mut self, on_line: LineHandler) -> Result<bool> {
        let mut chunk = vec![0; CHUNK_BYTES];
        let stderr_byte_count = read_chunk(&mut self.stderr, &mut chunk);
        self.stderr_tail.extend(&chunk[..stderr_byte_count]);
        let excess_byte_count = self.stderr_tail.len().saturating_sub(MAX_STDERR_BYTES);
        self.stderr_tail.drain(..excess_byte_count);

        let stdout_byte_count = read_chunk(&mut self.stdout, &mut chunk);
        for segment in chunk[..stdout_byte_count].split_inclusive(|&byte| byte == b'\n') {
            let line_end = segment.strip_suffix(b"\n");
            self.partial_line.extend(line_end.unwrap_or(segment));
            self.partial_line.truncate(MAX_LINE_BYTES);
            if line_end.is_some() {
                let line = std::mem::take(&mut self.partial_line);
                on_line(&String::from_utf8_lossy(&line))?;
            }
        }
        Ok(stderr_byte_count + stdout_byte_count > 0)
    }
}

pub(super) fn build_supervision_error(error: &io::Error) -> Error {
    Error::state(
        format!("could not wait for a child process: {error}"),
        "run the command again",
    )
}

fn make_nonblocking(pipe: impl Into<OwnedFd>) -> File {
    let pipe = File::from(pipe.into());
    rustix::io::ioctl_fionbio(&pipe, true).expect("a pipe can be made non-blocking");
    pipe
}

/// Reads the available bytes into `chunk`, and returns their count. Closes `pipe` at end of file.
fn read_chunk(pipe: &mut Option<File>, chunk: &mut [u8]) -> usize {
    match pipe.as_mut().map(|pipe| pipe.read(chunk)) {
        Some(Ok(byte_count)) if byte_count > 0 => return byte_count,
        Some(Err(error)) if is_transient(&error) => {}
        _ => *pipe = None,
    }
    0
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
