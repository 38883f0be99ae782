//! Runs each argument as a shell command in a seat of its own, and prints how each ended.
//!
//! It uses the `varlink` crate and nothing of seat's: `cargo run --example orchestrator -- 'make test' 'make lint'`.

use std::collections::HashMap;

use serde_json::{Value, json};
use varlink::{Connection, MethodCall};

fn method(name: &str, parameters: Value) -> varlink::Result<MethodCall<Value, Value, varlink::Error>> {
    let connection = Connection::with_address("unix:/run/seat/authority.sock")?;
    Ok(MethodCall::new(connection, format!("io.seat.Authority.{name}"), parameters))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The cursor is taken first, so that no end can come before it.
    let mut cursor = method("Events", json!({ "since": "9999-01-01T00:00:00Z" }))?.call()?["cursor"].take();

    let (directory, mut running) = (std::env::current_dir()?, HashMap::new());
    for script in std::env::args().skip(1) {
        let spec = json!({ "command": ["sh", "-c", script], "directory": directory, "limits": { "timeout": "1h" } });
        let mut seat = method("Launch", json!({ "spec": spec, "queue": true }))?.call()?["seat"].take();
        running.insert(seat["handle"].take(), script);
    }

    // If the authority restarts, the stream ends, and is taken up again from the cursor.
    while !running.is_empty() {
        let mut follow = method("Events", json!({ "after": cursor, "follow": true }))?;
        for mut batch in follow.more()?.map_while(Result::ok) {
            for event in batch["events"].as_array().into_iter().flatten() {
                match event["kind"].as_str() {
                    Some("missed") => return Err("events were missed; List says how things stand".into()),
                    Some("exited" | "failed" | "lost" | "withdrawn" | "admission-timeout") => {
                        let script = running.remove(&event["handle"]);
                        script.inspect(|script| println!("{script}: {} {}", event["kind"], event["exit"]["code"]));
                    }
                    _ => {}
                }
            }
            cursor = batch["cursor"].take();
            if running.is_empty() {
                break;
            }
        }
    }
    Ok(())
}
