//! This side of a command on another host: its streams, its signals, and coming back after a drop.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::sys::signalfd::SignalFd;

use super::connection::Heard;
use super::order::Recovery;
use super::{Connection, Down, Order, Up};
use crate::cli::output;
use crate::cli::relay::{self, Lent, terminal_size, write_fully};
use crate::model::{Code, Context, Result};
use crate::protocol::{Stream, Wire};

/// How long a launch goes on trying. An attach or a wait tries until it is told to stop.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A dead link takes a while to be noticed, so a person who insists is let go.
const MOST_SIGNALS: usize = 3;

/// The way up, while there is one. What is typed while there is none is dropped.
type Uplink = Arc<Mutex<Option<Wire>>>;

fn send(uplink: &Uplink, put: impl FnOnce(&mut Wire)) -> bool {
    uplink.lock().expect("no holder panics").as_mut().is_some_and(|wire| {
        put(wire);
        wire.await_sent().is_ok()
    })
}

fn pass_input(uplink: &Uplink) {
    let mut piece = vec![0; 64 << 10];
    while let Ok(length @ 1..) = io::stdin().read(&mut piece) {
        send(uplink, |wire| wire.put_data(Stream::In, &piece[..length]));
    }
    send(uplink, |wire| wire.put(&Up::EndInput));
}

fn pass_signals(signals: &SignalFd, uplink: &Uplink, terminal: &Mutex<Option<Lent>>, is_relayed: bool) {
    let mut count = 0;
    while let Ok(Some(signal)) = signals.read_signal() {
        let (number, uplink) = (signal.ssi_signo as i32, uplink.clone());
        let message = match number {
            libc::SIGWINCH => terminal_size().map(Up::Resize),
            _ if relay::is_ignored(number) => None,
            _ if !is_relayed || count == MOST_SIGNALS || uplink.try_lock().is_ok_and(|wire| wire.is_none()) => {
                drop(terminal.try_lock().map(|mut terminal| terminal.take()));
                std::process::exit(128 + number)
            }
            _ => Some(Up::Signal(number)).inspect(|_| count += 1),
        };
        // It may have to wait behind input.
        message.map(|message| std::thread::spawn(move || send(&uplink, |wire| wire.put(&message))));
    }
}

pub fn run(mut order: Order) -> Result<u8> {
    let (uplink, terminal) = (Uplink::default(), Arc::new(Mutex::new(None::<Lent>)));
    // Signals are taken over only once ssh has asked for any password.
    let mut connection = Connection::open(&order, None)?;
    let (signals, is_relayed) = (relay::block_signals()?, order.relays_signals());
    let shared = (uplink.clone(), terminal.clone());
    std::thread::spawn(move || pass_signals(&signals, &shared.0, &shared.1, is_relayed));
    let (mut input, mut is_bound) = (order.reads_input.then(|| uplink.clone()), false);
    loop {
        let lent = || terminal.lock().expect("no holder panics");
        *lent() = order.takes_terminal.then(|| Lent::new(true, None)).transpose()?;
        *uplink.lock().expect("no holder panics") = Some(connection.sender()?);
        // A resize while ssh was connecting had nowhere to go.
        if let Some(size) = terminal_size() {
            send(&uplink, |wire| wire.put(&Up::Resize(size)));
        }
        match input.take() {
            Some(uplink) => drop(std::thread::spawn(move || pass_input(&uplink))),
            None => drop(order.reads_input || send(&uplink, |wire| wire.put(&Up::EndInput))),
        }

        let mut held = Vec::new();
        let ended = connection.listen(|heard| {
            match (heard, &mut *lent()) {
                (Heard::Message(Down::Bound { handle, server }), _) => {
                    (order.recovery == Recovery::Rejoin).then(|| order.bind(&handle));
                    (order.call.replaces, is_bound) = (server, true);
                    Ok(())
                }
                (Heard::Message(_), _) => Ok(()),
                (Heard::Data(Stream::Err, bytes), _) => write_fully(io::stderr(), bytes),
                (Heard::Data(_, bytes), Some(terminal)) => terminal.write(bytes),
                (Heard::Data(_, bytes), None) if order.recovery == Recovery::Repeat => {
                    io::Write::write_all(&mut held, bytes)
                }
                (Heard::Data(_, bytes), None) => write_fully(io::stdout(), bytes),
            }
            .map_err(|error| {
                if error.kind() == io::ErrorKind::BrokenPipe { std::process::exit(128 + libc::SIGPIPE) } else { error }
            })
            .context("cannot write the output")
        });
        drop(connection);
        *uplink.lock().expect("no holder panics") = None;
        lent().take().into_iter().for_each(|mut terminal| terminal.interrupted = ended.is_err());

        let lost = match ended {
            Ok(status) => return output::written(write_fully(io::stdout(), &held)).map(|()| status),
            Err(error) if error.code == Code::ConnectionLost && order.may_recover(is_bound) => error,
            Err(error) => return Err(error),
        };
        output::say(format_args!("{lost}; trying again until Ctrl-C"));
        let since = Instant::now();
        connection = loop {
            order.call.size = terminal_size();
            match Connection::open(&order, (!order.takes_terminal).then_some(LAUNCH_PATIENCE)) {
                Ok(connection) => break connection,
                Err(_) if !is_bound && since.elapsed() > LAUNCH_PATIENCE => return Err(lost),
                Err(_) => std::thread::sleep(RETRY_PAUSE),
            }
        };
    }
}
