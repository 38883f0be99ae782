//! `seat serve-remote`, which sshd runs: it runs one command, with streams like its caller's.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use rustix::process::{Pid, Signal};

use super::{BOUND, Call, Down, GREETING, LABEL, Up};
use crate::cli::tunnel::pass_on;
use crate::keeper::{Ends, set_size};
use crate::model::{Context, Exit, OsText, Result, Size};
use crate::protocol::{Frame, Stream, Wire};
use crate::scope::Birth;
use crate::sys;

type Downlink = Arc<Mutex<Wire>>;

fn send(downlink: &Downlink, put: impl FnOnce(&mut Wire)) -> io::Result<()> {
    let mut wire = downlink.lock().expect("no holder panics");
    put(&mut wire);
    wire.await_sent()
}

fn pass_output(mut from: File, stream: Stream, downlink: &Downlink) {
    let mut piece = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut piece)
        && send(downlink, |wire| wire.put_data(stream, &piece[..length])).is_ok()
    {}
}

/// Returns once the client has gone.
fn obey(client: &mut Wire, command: Pid, mut input: Option<File>, terminal: Option<OwnedFd>) -> io::Result<()> {
    loop {
        match client.take()? {
            Some(Frame::Data(_, bytes)) => drop(input.take_if(|input| input.write_all(bytes).is_err())),
            Some(Frame::Message(Up::EndInput)) => input = None,
            Some(Frame::Message(Up::Resize(size))) => {
                terminal.iter().try_for_each(|terminal| set_size(terminal, size))?
            }
            Some(Frame::Message(Up::Signal(number))) => {
                let _ = Signal::from_named_raw(number).map(|signal| rustix::process::kill_process(command, signal));
            }
            Some(_) => {}
            None => client.await_more(None)?,
        }
    }
}

fn run_call(mut client: Wire, call: Call) -> io::Result<()> {
    let downlink = Arc::new(Mutex::new(Wire::new(client.as_fd().try_clone_to_owned()?.into())));
    if let Some(old) = call.replaces.and_then(|old| old.open()) {
        let _ = rustix::process::pidfd_send_signal(old, Signal::HUP);
    }
    let Ends { outer: pipes, inner: piped } = Ends::open(None)?;
    let terminal =
        call.terminals.contains(&true).then(|| Ends::open(Some(call.size.unwrap_or(Size::DEFAULT)))).transpose()?;
    let (master, slaves) = terminal.map(|mut ends| (ends.outer.remove(0), ends.inner)).unzip();
    let mut slaves = slaves.into_iter().flatten();
    let mut chosen = piped
        .into_iter()
        .zip(call.terminals)
        .map(|(pipe, is_terminal)| slaves.next().filter(|_| is_terminal).unwrap_or(pipe));
    let (bound, binding) = io::pipe()?;

    let (program, arguments) = call.arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0(program.as_os_str()).args(arguments.iter().map(OsText::as_os_str));
    command.envs(call.environment.iter().map(|variable| (variable.name.as_os_str(), variable.value.as_os_str())));
    command
        .env(LABEL, call.host.to_string())
        .env(BOUND, format!("/proc/{}/fd/{}", std::process::id(), binding.as_raw_fd()));
    let mut next = || chosen.next().expect("there are three");
    let mut child = sys::spawn_as_leader(command.stdin(next()).stdout(next()).stderr(next()), call.terminals[0])?;
    drop(command);

    let [input, output, errors] = <[OwnedFd; 3]>::try_from(pipes).expect("there are three").map(File::from);
    let shown = master.as_ref().map(|master| master.try_clone().map(File::from)).transpose()?;
    let input = if call.terminals[0] { shown.as_ref().map(File::try_clone).transpose()? } else { Some(input) };
    let on_terminal = if call.terminals[1] || !call.terminals[2] { Stream::Out } else { Stream::Err };
    let sources =
        [(output, Stream::Out), (errors, Stream::Err)].into_iter().chain(shown.map(|shown| (shown, on_terminal)));
    let pumps = sources
        .map(|(from, stream)| (from, stream, downlink.clone()))
        .map(|(from, stream, down)| spawn(move || pass_output(from, stream, &down)));
    let (pumps, pid, down): (Vec<_>, _, _) = (pumps.collect(), Pid::from_child(&child), downlink.clone());
    spawn(move || {
        let server = Birth::of(std::process::id() as i32);
        BufReader::new(bound)
            .lines()
            .map_while(io::Result::ok)
            .try_for_each(|handle| send(&down, |wire| wire.put(&Down::Bound { handle, server })))
    });
    spawn(move || {
        let _ = obey(&mut client, pid, input, master);
        // As if the client itself had died. Any seat that it was attached to lives on.
        let _ = rustix::process::kill_process(pid, Signal::KILL);
        std::process::exit(0)
    });

    let status = Exit::from_wait_status(child.wait()?.into_raw(), None).status();
    pumps.into_iter().for_each(|pump| drop(pump.join()));
    send(&downlink, |wire| wire.put(&Down::Exit(status)))?;
    Ok(rustix::net::shutdown(&*downlink.lock().expect("no holder panics"), rustix::net::Shutdown::Write)?)
}

pub fn run() -> Result<u8> {
    let serve = || {
        // Frames are for sockets, and sshd gives pipes.
        let (near, far) = UnixStream::pair()?;
        let (mut client, upward) = (Wire::new(near), far.try_clone()?);
        crate::cli::relay::write_fully(io::stdout(), GREETING)?;
        spawn(move || (pass_on(io::stdin(), &upward), upward.shutdown(std::net::Shutdown::Write)));
        let downward = spawn(move || pass_on(far, io::stdout()));
        let Up::Call(call) = client.await_message(None)? else { return Err(io::ErrorKind::InvalidData.into()) };
        run_call(client, call).and_then(|()| downward.join().expect("it does not panic"))
    };
    serve().map(|()| 0).context("cannot serve the other host")
}
