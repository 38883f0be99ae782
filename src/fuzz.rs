//! Damaged copies of good input, for each parser that we wrote. What a parser takes is then used.
//!
//! `PROPTEST_CASES=1000000 cargo test fuzz` is a long run.

use std::io::Write;
use std::os::unix::net::UnixStream;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::config::{Settings, edit};
use crate::model::{ControlKey, Memory, Moment, Size, Span, Target};
use crate::protocol::api::Request;
use crate::protocol::{Frame, Wire, keeper, log, varlink};
use crate::terminal::{Asked, DetachWatch, Emulator, Key, Plain, Trail, paste};

const AWKWARD: &[&[u8]] = &[
    b"",
    b"0",
    b"-1",
    b"65535",
    b"65536",
    b"4294967295",
    b"9223372036854775807",
    b"18446744073709551615",
    b"1e99",
    b".",
    b"null",
    b"\"\"",
    b"[]",
    b"{}",
    b"\\u0000",
    b"\\ud800",
    b"\0",
    b"\xff",
    b"\x1b",
    b"\x1b[",
    b"\x1b]",
    b"\x07",
    b";",
    b":",
    b"\r\n",
    "\u{feff}".as_bytes(),
    "界".as_bytes(),
    "\u{301}".as_bytes(),
    b"@",
    b"/../",
    b"%",
    b"y",
];

/// One of `samples`, with a few stretches replaced by awkward bytes or by other parts of it.
pub fn damaged(samples: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    let edits = prop::collection::vec(
        (any::<Index>(), 0..6usize, select(AWKWARD), prop::option::weighted(0.3, any::<Index>())),
        0..5,
    );
    (select(samples), edits).prop_map(|(sample, edits)| {
        let mut bytes = sample.as_bytes().to_vec();
        for (at, length, awkward, copied) in edits {
            let at = at.index(bytes.len() + 1);
            let copy = copied.map(|from| bytes[from.index(bytes.len() + 1)..].iter().take(24).copied().collect());
            bytes.splice(at..(at + length).min(bytes.len()), copy.unwrap_or_else(|| awkward.to_vec()));
        }
        bytes
    })
}

const CALLS: &[&str] = &[
    r#"{"method":"Launch","parameters":{"name":"a","wait":"1h 30m","priority":1,"environment":[{"name":"A","value":"\u0000ff"}],
        "spec":{"directory":"/a","command":["b"],"terminal":{"columns":80,"rows":24},"mounts":[{"path":"/c"}],"umask":18,
        "limits":{"memory":"1.5G","tasks":9,"cpu":"50%","timeout":90},"allow":["*.a:1"],"publish":["1:2"],"furnishing":{"layer":["d"]}}}}"#,
    r#"{"method":"Stop","parameters":{"name":"a","generation":"b","grace":"5s","owner":"1000"},"more":true}"#,
    r#"{"method":"Events","parameters":{"since":"2027-01-31T09:00:00Z","after":7,"follow":false}}"#,
];
const KEEPER_REQUESTS: &[&str] = &[
    r#"{"attach":{"client":1,"size":{"columns":80,"rows":24},"read_only":false,"lossless":false,"answers":true}}"#,
    r#"{"send":["ctrl-c","shift-tab","f5","alt-x","y"]}"#,
    r#"{"stop":{"grace":"1s"}}"#,
    r#"{"resize":{"columns":1,"rows":1}}"#,
];
const OUTPUT: &[&str] = &[
    "\x1b[?1049h\x1b[?1000;1006h\x1b[>5u\x1b[=3;2u\x1b[<2u\x1b[>4;2m\x1b[3 q\x1b[?2004$p\x1b[6n\x1b[?1049l",
    "\x1b[2;5r\x1b[?6h\x1b[3;4Ha界\x1b[2L\x1b[3P\x1b[4@\x1b[2S\x1b[9b\x1b7\x1bM\x1b8\t\x1b[2Z\x1b[38:2::1:2:3;4:3mb\r\n",
    "\x1b]7501;state=blocked:msg=YQ==\x1b\\\x1b]8;id=1;http://a\x07b\x1b]2;t\x07\x1b[22;0t\x1b]11;?\x07\x1bP$qm\x1b\\\x1b[23t",
    "\x1b[200~a\x1e\x1b[201~\x1b[54:94;6u\x1b[27;5;94~\x1b[?62;4c\x1b[12;3R",
];
const SETTINGS: &[&str] = &[
    "[admission]\nmax_seats = 4\nwait = '1h 30m'\nmin_free_disk = '5%'\n[slots]\nbuild = 2\n[uids]\nfirst = 70000\n",
    "limits = { memory = '4G', cpu = 150 }\n[tasks]\nsweep = 15\n[launch]\nallow = ['a.b:1']\n[attach]\ndetach_key = 'ctrl-q'\n",
];

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_request_that_is_taken_is_sent_on_as_the_same_request(bytes in damaged(CALLS)) {
        if let Ok(call) = serde_json::from_slice::<varlink::Call>(&bytes)
            && let Ok((request, _)) = Request::parse(&call.method, call.parameters)
        {
            if let Request::Launch(launch) = &request {
                let _ = (launch.spec.validate(), launch.wait.map(|wait| wait.after(jiff::Timestamp::now())));
            }
            let sent = request.to_call(None).parameters;
            prop_assert_eq!(Request::parse(&call.method, sent.clone()).unwrap().0.to_call(None).parameters, sent);
        }
    }

    #[test]
    fn a_keeper_takes_or_passes_over_any_frame(payload in damaged(KEEPER_REQUESTS), kind in 0..2u8, slack in -1..=1i32) {
        let (mut near, far) = UnixStream::pair().unwrap();
        near.write_all(&[&[kind * 9][..], &(payload.len() as i32 + slack).to_le_bytes(), &payload].concat()).unwrap();
        let (mut wire, mut emulator) = (Wire::new(far), Emulator::new(Size::DEFAULT));
        wire.fill().unwrap();
        match wire.take() {
            Ok(Some(Frame::Message(keeper::Request::Send(keys)))) => keys.iter().for_each(|key| drop(key.encode(emulator.modes()))),
            Ok(Some(Frame::Message(keeper::Request::Resize(size)))) => size.usable().into_iter().for_each(|size| emulator.resize(size)),
            Ok(None) => prop_assert_eq!(slack, 1),
            _ => {}
        }
    }

    #[test]
    fn no_output_leaves_a_control_in_plain_text_and_no_input_grows(bytes in damaged(OUTPUT), columns in 1..12u16, rows in 1..7u16) {
        let (mut emulator, mut trail, mut plain, mut text) = (Emulator::new(Size { columns, rows }), Trail::default(), Plain::default(), String::new());
        let _ = emulator.feed(&bytes).for_terminal(false);
        trail.follow(&emulator.paint(0, Size { columns: rows, rows: columns }));
        let _ = (trail.undo(), paste(&bytes, emulator.modes()));
        plain.feed(&bytes, &mut text);
        plain.flush(true, &mut text);
        prop_assert!(!(text + &emulator.picture().text()).contains(|c: char| c.is_control() && c != '\n' && c != '\t'));

        let (mut watch, mut passed) = (DetachWatch::new(ControlKey::default()), Vec::new());
        watch.feed(&Asked::default().sift(1, &bytes), &mut passed);
        watch.release(&mut passed);
        prop_assert!(passed.len() <= bytes.len());
    }

    #[test]
    fn settings_that_are_taken_can_be_changed_and_read_back(bytes in damaged(SETTINGS)) {
        let text = String::from_utf8_lossy(&bytes);
        if let Ok(changed) = edit::set(&text, "stop.grace", "7s") {
            prop_assert_eq!(edit::get(&changed, "stop.grace"), Ok("7s".into()));
            let settings: Settings = toml::from_str(&changed).unwrap();
            let _ = (settings.admission.least_free_disk(u64::MAX), settings.tasks.sweep.after(jiff::Timestamp::now()));
        }
    }

    #[test]
    fn a_quantity_or_a_name_that_is_taken_can_be_shown(bytes in damaged(&["1h 30.5m", "1.5GiB", "50%", "me@box:api@7k2m9xq4", "2027-01-31 09:00", "ctrl-alt-up"])) {
        let text = String::from_utf8_lossy(&bytes);
        let _ = (text.parse::<Moment>(), text.parse::<Key>(), text.parse::<Memory>().map(|memory| memory.bytes(u64::MAX)));
        if let Ok(span) = text.parse::<Span>() {
            prop_assert_eq!(serde_json::from_value::<Span>(serde_json::json!(span)).unwrap(), span);
        }
        if let Ok(target) = text.parse::<Target>() {
            prop_assert!(!target.name.as_str().contains(['/', '@', ':']) && !target.host.is_some_and(|host| host.to_string().starts_with('-')));
        }
    }

    #[test]
    fn a_damaged_log_gives_no_more_than_it_holds(bytes in damaged(&["\x02\x03\0\0\0\x01\0\0\0\0\0\0\0abc\x03\x01\0\0\0\x02\0\0\0\0\0\0\0d"])) {
        let (folder, mut length) = (tempfile::tempdir().unwrap(), 0);
        std::fs::write(folder.path().join(log::segment_name(0)), &bytes).unwrap();
        log::Reader::new(folder.path()).read(|record| { length += record.len(); Ok(()) }).unwrap();
        prop_assert!(length <= bytes.len());
    }
}
