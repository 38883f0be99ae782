//! The real Claude Code and Codex, with dummy keys, against `mock.py`.

mod login;
mod work;

use std::fs;
use std::process::Command;
use std::sync::Once;

use crate::support::*;

const MOCK: &str = "http://127.0.0.1:8099";
const MOCK_LOG: &str = "/run/mock.log";

fn start_mock() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        install();
        fs::write("/run/mock.py", include_str!("mock.py")).unwrap();
        // Claude Code's login has a fixed address, so this host gives that name to its own loopback.
        root_shell(&format!(
            "cd /run; names='platform.claude.com console.anthropic.com api.anthropic.com chatgpt.com ab.chatgpt.com'
             echo \"127.0.0.1 localhost $names\" >> /etc/hosts
             openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -keyout mock.key -out /etc/mock.pem 2> /dev/null \
                 -addext \"subjectAltName=DNS:${{names// /,DNS:}}\"
             systemd-run --quiet -p StandardOutput=file:{MOCK_LOG} python3 /run/mock.py /etc/mock.pem /run/mock.key"
        ));
        eventually("the mock listened", || std::net::TcpStream::connect("127.0.0.1:8099").is_ok());
    });
}

/// Someone who has used both agents in a repository, which is the user's folder.
struct Owner(User);

impl Owner {
    fn new(name: &str) -> Self {
        start_mock();
        let user = User::create(name);
        user.shell(&format!(
            r#"git config --global user.name Owner; git config --global user.email owner@example.org
            git init --quiet --initial-branch main; git commit --quiet --allow-empty --message first
            mkdir -p ~/.claude/skills ~/.codex
            echo 'Be brief.' | tee ~/.claude/CLAUDE.md > ~/.codex/AGENTS.md
            echo '{{"permissions": {{"allow": ["Bash"], "disableAutoMode": "disable"}}}}' > ~/.claude/settings.json
            echo own-login | tee ~/.claude/.credentials.json > ~/.codex/auth.json
            cat > ~/.claude.json << END
{{"hasCompletedOnboarding": true, "theme": "dark", "customApiKeyResponses": {{"approved": ["dummy-key"]}},
 "projects": {{"$PWD": {{"hasTrustDialogAccepted": true}}}}}}
END
            cat > ~/.codex/config.toml << END
model = "mock"
model_provider = "mock"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
[model_providers.mock]
name = "mock"
base_url = "{MOCK}/v1"
env_key = "OPENAI_API_KEY"
[projects."$PWD"]
trust_level = "trusted"
END"#
        ));
        Self(user)
    }

    /// `seat ARGUMENTS`, with the agents on PATH and no key.
    fn seat(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.seat(arguments);
        command.env("PATH", "/mnt/agents/bin:/usr/local/bin:/usr/bin").env("ANTHROPIC_BASE_URL", MOCK);
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("NODE_EXTRA_CA_CERTS", "/etc/mock.pem");
        command
    }

    fn with_keys(&self, arguments: &[&str]) -> Command {
        let mut command = self.seat(arguments);
        command.envs(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"].map(|name| (name, "dummy-key")));
        command
    }

    /// Everything that the owner's own agents load.
    fn own_files(&self) -> String {
        self.0.shell("cd; find .claude .claude.json .codex -printf '%p %s %T@\\n' | sort")
    }
}

/// Like `seat wait`, and shows the screen if that fails.
#[track_caller]
fn wait(seat: &Seat, condition: &[&str]) {
    let ran = seat.command("wait", &[condition, &["--timeout", "40"]].concat()).run();
    assert_eq!(ran.status, 0, "{}{}", ran.stderr, seat.command("screen", &[]).run().text());
}
