//! tmux, as a terminal that is not ours.

use std::process::Command;

use super::{Run, User};

const MODE_FLAGS: &str = "alternate=#{alternate_on} cursor=#{cursor_x},#{cursor_y},#{cursor_flag} \
    region=#{scroll_region_upper},#{scroll_region_lower} keys=#{keypad_cursor_flag}#{keypad_flag} \
    mouse=#{mouse_standard_flag}#{mouse_button_flag}#{mouse_all_flag}#{mouse_sgr_flag} \
    insert=#{insert_flag} wrap=#{wrap_flag} origin=#{origin_flag}";

/// A server of its own, with one 80×24 pane.
pub struct Tmux {
    user: User,
    socket: String,
}

impl Tmux {
    pub fn running(user: &User, script: &str) -> Self {
        let socket = tempfile::Builder::new().make(|path| Ok(path.display().to_string())).unwrap().into_file();
        let tmux = Self { user: user.clone(), socket };
        tmux.run(&["new-session", "-d", "-x", "80", "-y", "24", "bash", "-c", script]);
        tmux
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.user.command("tmux");
        command.args(["-u", "-f", "/dev/null", "-S", &self.socket]).args(arguments);
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        self.command(arguments).succeeds()
    }

    pub fn text(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    pub fn flags(&self) -> String {
        self.run(&["display-message", "-p", MODE_FLAGS])
    }

    /// The cells with their styles, and the modes.
    pub fn state(&self) -> String {
        // tmux ends a row with the style of blank cells that once held text.
        self.run(&["capture-pane", "-p", "-e"]).replace("\x1b[39m\n", "\n") + "\n" + &self.flags()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        super::eventually_equal(text, || {
            Some(self.text()).filter(|shown| !shown.contains(text)).unwrap_or(text.to_owned())
        });
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.command(&["kill-server"]).run();
    }
}
