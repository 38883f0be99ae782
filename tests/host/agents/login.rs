//! One login for all of an owner's seats, through a refresh that spends its token.

use super::*;

/// `log_in` leaves a login that has expired, as a seat that logged in yesterday would have.
fn three_seats_share_one_login(agent: &str, log_in: &str, command: &[&str]) {
    let owner = Owner::new(&format!("{agent}-login"));
    owner.0.shell("sed -i 's/^env_key.*/requires_openai_auth = true/' ~/.codex/config.toml");
    let before = owner.own_files();
    let first = owner.seat(&["launch", "--profile", agent, "sh", "-ec", log_in]).run();
    assert!(first.status == 0 && first.stderr.contains("serves them all"), "{first:?}");

    let refresh = format!("CODEX_REFRESH_TOKEN_URL_OVERRIDE={MOCK}/{agent}/oauth/token");
    let launch = |word: &str| {
        let prompt = format!("make {word}-file");
        owner.seat(&[&["launch", "--worktree", "--env", &refresh, "--"], command, &[&prompt]].concat()).start()
    };
    // Claude Code takes a lock to refresh, so all three may need to at once. Codex takes none.
    for words in ["one", "two", "three"].chunks(if agent == "claude" { 3 } else { 1 }) {
        for (ran, word) in words.iter().map(|word| launch(word)).collect::<Vec<_>>().into_iter().map(Ran::of).zip(words)
        {
            assert!(
                ran.text().contains(&format!("finished {word}")) && !ran.stderr.contains("serves them all"),
                "{ran:?}"
            );
        }
    }
    let log = fs::read_to_string(MOCK_LOG).unwrap();
    let count = |parts: [&str; 2]| log.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count();
    let token_path = if agent == "codex" { "/codex/oauth/token" } else { "/v1/oauth/token" };
    assert_eq!(count([token_path, ""]), 1, "{log}");
    assert!(count([&format!("after-dummy-refresh-{agent}"), "/v1/"]) >= 6, "{log}");
    assert_eq!(owner.own_files(), before);
}

#[test]
fn three_claudes_share_one_login_across_a_refresh() {
    let login = r#"{"claudeAiOauth": {"accessToken": "expired", "refreshToken": "dummy-refresh-claude", "expiresAt": 1000,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "pro"}}"#;
    let log_in = format!("echo '{login}' > $CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json");
    three_seats_share_one_login("claude", &log_in, &["claude", "-p"]);
}

#[test]
fn three_codexes_share_one_login_across_a_refresh() {
    let log_in = r#"token=e30.$(printf '{"exp": 1000}' | base64 | tr -d =).expired
        echo '{"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z", "tokens": {"id_token": "'$token'",
            "access_token": "'$token'", "refresh_token": "dummy-refresh-codex", "account_id": "dummy"}}' > ~/.codex/auth.json"#;
    three_seats_share_one_login("codex", log_in, &["codex", "exec"]);
}
