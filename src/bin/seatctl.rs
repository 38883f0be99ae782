//! `seatctl` is `seat` under another name. An installation has a link; this stands in for it
//! where Cargo does the installing.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let error = match std::env::current_exe() {
        Ok(own) => Command::new(own.with_file_name("seat")).arg0("seatctl").args(std::env::args_os().skip(1)).exec(),
        Err(error) => error,
    };
    eprintln!("error: cannot run the `seat` that should be beside this program: {error}");
    ExitCode::from(125)
}
