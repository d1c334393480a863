//! Terminal text, keys, JSON-RPC and settings, from damaged samples.

use proptest::prelude::*;
use qi::internal::document;
use qi::internal::files::Access;
use qi::internal::terminal::keys::{Code, Decoder, Input, Key};
use qi::internal::{rpc, text};
use serde_json::json;
use unicode_width::UnicodeWidthChar;

use super::{damage, seeded};

const OUTPUT: &str = "\x1b[1;31merror\x1b[m: 日本語 e\u{301} 👩‍💻\r\n\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07\t\u{9b}2J\
                      \x1bP+q\x1b\\ \u{202e}txt.exe\x08\x1b]52;c;aGk=\x07 done";
const KEYS: &str = "a界\x1b[1;5A\x1bOP\x1b[27;2;13~\x1b[200~one\r\n\x1b[13utwo\x1b[201~\x1b[<64;\
                    10;4294967295M\x1b]11;rgb:ffff/ffff/ffff\x1b\\\x1b[1114111;6u\x1b\x1b\r";
const MESSAGES: &str = r#"{"jsonrpc":"2.0","id":"é","method":"session/new","params":{"cwd":"/a\u00e9","n":[1e3]}}
{"jsonrpc":"2.0","id":7,"error":{"code":-32000,"message":"no","data":{"details":"why"}}}
{"jsonrpc":"2.0","id":8,"result":null}"#;
const SETTINGS: &str = "// Mine.\n{\n  \"theme\": \"dark\", /* or light */\n  'retry': \
                        {\"maxRetries\": 3,},\n  skills: [\"a\", \"日本\"], // two\n}\n";

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_control_reaches_the_terminal_and_the_text_before_the_first_is_kept(source in damage::text(OUTPUT)) {
        let source = format!("Plain {source}");
        let shown = text::printable(&source);
        prop_assert!(shown.chars().all(|c| "\n\t".contains(c) || !(c.is_control() || c == '\u{202e}')), "{shown:?}");
        prop_assert!(shown.starts_with("Plain "));
        prop_assert_eq!(&text::printable(&shown), &shown);
    }

    #[test]
    fn a_cut_keeps_to_its_limit_and_to_the_ends_of_the_text(source in damage::text(OUTPUT), limit in 0..150usize) {
        let line = text::one_line(&source, limit);
        prop_assert!(!line.contains(char::is_control), "{line:?}");
        prop_assert!(line.chars().filter_map(|c| c.width()).sum::<usize>() <= limit, "{line:?}");
let head = text::head(&source, limit / 2);
let tail = text::tail(&source, limit / 2);
        prop_assert!(source.starts_with(head) && source.ends_with(tail) && head.len() + tail.len() <= limit);
        let short = text::shorten(&source, limit);
        prop_assert!(short.starts_with(head) && short.ends_with(tail));
    }

    #[test]
    fn the_keyboard_works_again_after_any_bytes_in_any_reads(noise in damage::bytes(KEYS), size in 1..9usize) {
        let bytes = [&noise, &b"\r\r\x1b[201~\r"[..]].concat();
        let [whole, split] = [bytes.len(), size].map(|size| {
let mut decoder = Decoder::default();
let mut inputs = Vec::new();
            for chunk in bytes.chunks(size) {
decoder.feed(chunk, &mut |input| inputs.push(input));
}
            inputs
        });
        prop_assert_eq!(whole.last(), Some(&Input::Key(Key::plain(Code::Enter))));
        prop_assert_eq!(whole, split);
    }

    #[test]
    fn a_damaged_message_costs_only_its_own_line(noise in damage::bytes(MESSAGES)) {
        let peer = rpc::Peer::new(Box::new(std::io::sink()));
        let [mut answered, mut unanswered] = ["a", "b"].map(|method| peer.request(method, json!({})));
        let input = [br#"{"id":1,"result":"yes"}"#, &noise[..], br#"{"method":"last"}"#].join(&b'\n');
        let mut handled = Vec::new();
        peer.listen(&input[..], |call| handled.push(call.map(|call| call.method).map_err(|error| error.code)));
        prop_assert_eq!(handled.pop(), Some(Ok("last".into())));
        prop_assert!(handled.len() <= noise.split(|byte| *byte == b'\n').count());
        prop_assert_eq!(answered.try_recv().unwrap().unwrap(), "yes");
        prop_assert!(!matches!(unanswered.try_recv(), Err(tokio::sync::oneshot::error::TryRecvError::Empty)));
    }

    #[test]
    fn a_damaged_settings_file_gains_one_key_or_is_left_alone(source in damage::bytes(SETTINGS)) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("settings.json");
        std::fs::write(&path, &source).unwrap();
        let before = document::read(&path);
        let saved = document::edit(&path, Access::Keep, |draft| {
            draft.set(&["added"], &json!(true));
            Ok(())
        });
        match before.and_then(|before| saved.map(|()| before)) {
            Ok(mut expected) => {
                expected["added"] = json!(true);
                prop_assert_eq!(document::read(&path).unwrap(), expected);
            }
            Err(_) => prop_assert_eq!(std::fs::read(&path).unwrap(), source),
        }
    }
}
