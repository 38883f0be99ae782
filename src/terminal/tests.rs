//! The emulator as a whole. The host tests hold it against tmux.

use proptest::prelude::*;

use super::*;
use crate::model::{Activity, Size};

fn size(columns: u16, rows: u16) -> Size {
    Size { columns, rows }
}

fn after(size: Size, printed: impl AsRef<[u8]>) -> Emulator {
    let mut emulator = Emulator::new(size);
    emulator.feed(printed.as_ref());
    emulator
}

fn shown(emulator: &mut Emulator) -> String {
    emulator.picture().lines.join("|")
}

/// Everything about an emulator that another terminal could be given.
fn state(emulator: &mut Emulator) -> String {
    let painted = emulator.paint(0, emulator.size());
    String::from_utf8(painted).unwrap()
}

/// One thing that a program might print.
fn piece() -> impl Strategy<Value = String> {
    let mode = prop::sample::select(&[1, 6, 7, 25, 69, 1000, 1002, 1004, 1006, 1049, 2004, 2031][..]);
    prop_oneof![
        8 => "[a-z ]{1,12}",
        3 => "[界é😀\u{301}x]{1,4}",
        4 => "\r\n|[\r\n\t\x08\x0e\x0f]",
        6 => "\x1b\\[[0-9]?(;[0-9])?[ABCDEFGHJKLMPSTXZ@bdgrs]",
        3 => "\x1b\\[(0|1|2|3|4|4:3|7|22|3[1-4]|4[1-4]|92|38;5;200|48;2;1;2;3|58:2::4:5:6|39|49)m",
        2 => "\x1b([78DEHM=>]|[()][0B])",
        3 => (mode, "[hl]").prop_map(|(mode, last)| format!("\x1b[?{mode}{last}")),
        1 => "\x1b\\[(>[1-9]u|<u|=3;1u|>4;[012]m|[1-6] q|4[hl]|2[23];0t|6n|c)",
        1 => "\x1b\\](2;[a-c]{1,3}|8;;(http://[ab])?|11;#10203[01]|111)\x07",
    ]
}

fn output() -> impl Strategy<Value = String> {
    prop::collection::vec(piece(), 0..60).prop_map(|pieces| pieces.concat())
}

fn sizes() -> impl Strategy<Value = Size> {
    (1..14u16, 1..8u16).prop_map(|(columns, rows)| size(columns, rows))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, ..crate::seeded() })]

    #[test]
    fn however_the_bytes_are_split_the_screen_is_the_same(size in sizes(), output in output(), step in 1..9usize) {
        let (mut split, mut passed) = (Emulator::new(size), Vec::new());
        for piece in output.as_bytes().chunks(step) {
            passed.extend_from_slice(&split.feed(piece).for_terminal(true));
split.rest();
}
        prop_assert_eq!(state(&mut split), state(&mut after(size, &output)));
        prop_assert_eq!(passed, output.as_bytes());
    }

    #[test]
    fn restoring_a_screen_reproduces_it(size in sizes(), output in output()) {
        let mut original = after(size, output);
        let mut restored = after(size, state(&mut original));
        for _ in ["as it is", "with the alternate screen gone"] {
            let (one, other) = (original.picture(), restored.picture());
            let trimmed = |lines: &[String]| lines.iter().map(|line| line.trim_end().to_owned()).collect::<Vec<_>>();
            prop_assert_eq!(trimmed(&one.lines), trimmed(&other.lines));
            prop_assert_eq!(original.styles(), restored.styles());
            prop_assert_eq!(original.modes().restore(), restored.modes().restore());
            prop_assert_eq!(original.modes().keyboard_flags(), restored.modes().keyboard_flags());
            prop_assert_eq!(one.alternate, other.alternate);
            // In origin mode no sequence can put the cursor back outside the region.
            if original.modes().private(6) == Some(false) {
                prop_assert_eq!(one.cursor, other.cursor);
            }
            original.feed(b"\x1b[?1047l");
            restored.feed(b"\x1b[?1047l");
        }
    }

    #[test]
    fn undoing_leaves_no_mode_set(output in output(), cut: prop::sample::Index) {
        let written = &output.as_bytes()[..cut.index(output.len() + 1)];
        let mut trail = Trail::default();
        trail.follow(written);
        let mut terminal = after(size(20, 5), [written, trail.undo().as_bytes(), b"\x1b]2;\x07"].concat());
        terminal.feed(b"\x1b[H\x1b[2Ja\tq\x1b[5Hz");
        let modes = terminal.modes().clone();
        prop_assert_eq!(modes.restore() + &modes.restore_keyboard(false), "\x1b]2;\x07");
        prop_assert_eq!(terminal.picture().ansi.join("|"), "a       q||||z");
        prop_assert!(!modes.is_alternate());
    }

    #[test]
    fn no_output_and_no_resize_upsets_the_screen(steps in prop::collection::vec((sizes(), output(), any::<Vec<u8>>()), 1..4)) {
        let (mut screen, mut modes) = (screen::Screen::new(steps[0].0), modes::Modes::default());
        for (size, output, noise) in steps {
            screen.paint_main(0, size, &mut Vec::new());
            screen.resize(size);
            screen.paint_cursor(&modes, &mut Vec::new());
            scan::Scanner::default().feed(&[output.as_bytes(), &noise].concat(), |token, _| {
                modes.observe(token);
                screen.apply(token, &modes);
            });
            prop_assert_eq!(screen.size(), size);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..crate::seeded() })]

    #[test]
    fn a_flood_that_is_mostly_skipped_leaves_what_drawing_all_of_it_does(
        size in sizes(),
        before in output(),
        lines in prop::collection::vec("([a-z界\t]{0,9}|\x1b\\[(0|1|4|3[1-4]|4[1-4])m){0,4}\r?\n", 1..9),
    ) {
        let round = lines.concat();
        let (mut skipping, mut drawing) = (after(size, &before), after(size, &before));
        for piece in round.repeat((1 << 20) / round.len() + 5000).as_bytes().chunks(60_001) {
            skipping.feed(piece);
            drawing.feed(piece);
            drawing.scrolled();
        }
        prop_assert!(state(&mut skipping) == state(&mut drawing));
    }
}

#[test]
fn text_flows_to_a_new_width_and_back_with_the_cursor() {
    let mut emulator = after(size(8, 3), "first\r\nab界界界界c\r\n$ x");
    assert_eq!(shown(&mut emulator), "ab界界界|界c|$ x");
    emulator.resize(size(3, 4));
    assert_eq!(shown(&mut emulator), "界|界|界c|$ x");
    emulator.resize(size(20, 4));
    emulator.feed(b"y");
    assert_eq!(shown(&mut emulator), "first|ab界界界界c|$ xy|");
}

#[test]
fn a_paint_has_recent_history_and_no_question() {
    let lines: String =
        (0..5000).map(|number| format!("\x1b[3{}mline {number}\x1b[6n\x1b[c\r\n", number % 8)).collect();
    let mut emulator = after(size(40, 5), lines);
    emulator.rest();
    emulator.feed(b"one more\r\n");
    emulator.rest();
    let painted = state(&mut emulator);
    assert!(painted.contains("\x1b[;30mline 3000\x1b[m\r\n") && !painted.contains("line 2900"));
    assert!(Emulator::new(size(40, 5)).feed(painted.as_bytes()).questions.is_empty());
}

#[test]
fn links_outlast_any_number_of_others() {
    let link = |uri: &str| format!("\x1b]8;;{uri}\x1b\\x\x1b]8;;\x1b\\");
    let others: String = (0..20_000).map(|number| "\r".to_owned() + &link(&format!("file:///{number}"))).collect();
    let mut emulator = after(size(10, 2), link("file:///kept") + "\n" + &others);
    assert_eq!(emulator.picture().ansi, [link("file:///kept"), link("file:///19999")]);
}

#[test]
fn questions_are_answered_in_order_and_withheld_from_terminals_that_must_not_answer() {
    let mut emulator = Emulator::new(size(80, 24));
    let printed = emulator.feed(b"ab\x1b]7501;?\x07\x1b[>5u\x1b[?u\x1b[?2004$p\x1b]11;?\x07\x1b[6n\x1b[c.");
    assert_eq!(
        printed.questions.iter().map(|question| &question.answer[..]).collect::<String>(),
        "\x1b]7501;?\x1b\\\x1b[?5u\x1b[?2004;2$y\x1b]11;rgb:0000/0000/0000\x07\x1b[1;3R\x1b[?62;22c"
    );
    assert_eq!(*printed.for_terminal(false), *b"ab\x1b[>5u.");
    assert_eq!(*printed.for_terminal(true), *b"ab\x1b[>5u\x1b[?u\x1b[?2004$p\x1b]11;?\x07\x1b[6n\x1b[c.");
}

#[test]
fn no_terminal_can_promise_a_program_what_the_keeper_does_not_do() {
    let mut emulator = Emulator::new(size(80, 24));
    let printed = emulator.feed(b"\x1b[?2048$p\x1b[?2027$p");
    let answers: String = printed.questions.iter().map(|question| &question.answer[..]).collect();
    assert_eq!((&answers[..], &*printed.for_terminal(true)), ("\x1b[?2048;0$y\x1b[?2027;0$y", &b""[..]));
}

#[test]
fn inserting_or_deleting_a_line_goes_to_its_start() {
    assert_eq!(shown(&mut after(size(9, 3), "one\x1b[La\r\nxx\x1b[Mb")), "a|b|");
}

#[test]
fn a_report_stands_until_it_is_cleared_or_a_prompt_shows() {
    let activity = |printed: &str| after(size(9, 9), printed).report().map(|report| report.activity);
    let blocked = "\x1b]7501;state=blocked:kind=permission:msg=TWF5IEk/\x1b\\";
    assert_eq!(after(size(9, 9), blocked).report().unwrap().message.as_deref(), Some("May I?"));
    assert_eq!(activity(&format!("{blocked}\x1b]7501;state=nonsense\x07")), Some(Activity::Blocked));
    assert_eq!(activity(&format!("{blocked}\x1b]7501;state=clear\x07")), None);
    assert_eq!(activity(&format!("{blocked}\x1b]133;A\x07")), None);
}
