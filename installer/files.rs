//! Every file that is installed, by its path under the prefix. The installer, the release archive,
//! the deb and the rpm all get their files from this list.

/// Where a file's content comes from.
#[derive(Clone, Copy)]
pub enum Source {
    /// The running executable.
    Program,
    Link(&'static str),
    Text(&'static str),
    /// Made from a command's own description of its options.
    Derived(Derived),
}

#[derive(Clone, Copy)]
pub enum Derived {
    Manual { command: &'static str },
    Completion { command: &'static str, shell: &'static str },
}

const fn manual(command: &'static str) -> Source {
    Source::Derived(Derived::Manual { command })
}

const fn completion(command: &'static str, shell: &'static str) -> Source {
    Source::Derived(Derived::Completion { command, shell })
}

macro_rules! unit {
    (system $name:literal) => {
        (concat!("lib/systemd/system/", $name), Source::Text(include_str!(concat!("../units/", $name))))
    };
    (user $name:literal) => {
        (concat!("lib/systemd/user/", $name), Source::Text(include_str!(concat!("../units/user/", $name))))
    };
}

pub const FILES: &[(&str, Source)] = &[
    ("bin/seat", Source::Program),
    ("bin/seatctl", Source::Link("seat")),
    ("libexec/seat-authority", Source::Link("../bin/seat")),
    unit!(system "agent.slice"),
    unit!(system "seat-authority.service"),
    unit!(system "seat-authority.socket"),
    unit!(user "agent.slice"),
    unit!(user "seat-authority.service"),
    unit!(user "seat-authority.socket"),
    unit!(user "seat-reap.service"),
    unit!(user "seat-reap.timer"),
    unit!(user "seat-task-watch.service"),
    ("share/man/man1/seat.1", manual("seat")),
    ("share/man/man1/seatctl.1", manual("seatctl")),
    ("share/bash-completion/completions/seat", completion("seat", "bash")),
    ("share/bash-completion/completions/seatctl", completion("seatctl", "bash")),
    ("share/fish/vendor_completions.d/seat.fish", completion("seat", "fish")),
    ("share/fish/vendor_completions.d/seatctl.fish", completion("seatctl", "fish")),
    ("share/zsh/site-functions/_seat", completion("seat", "zsh")),
    ("share/zsh/site-functions/_seatctl", completion("seatctl", "zsh")),
];
