//! From a terminal's bytes to keys.
//!
//! The terminal libraries decide what an Esc means by what happened to come in the same read, and
//! pass extended key codes inside a paste through as text. Both go wrong over SSH and under tmux.

use std::fmt;

use crate::base::{files, text};

const PASTE_END: &[u8] = b"\x1b[201~";
/// Longer than any real sequence.
const SEQUENCE_LIMIT: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    Char(char),
    Enter,
    Tab,
    Backspace,
    Delete,
    Escape,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
    Function(u8),
}

const NAMES: &[(&str, Code)] = &[
    ("enter", Code::Enter),
    ("tab", Code::Tab),
    ("backspace", Code::Backspace),
    ("delete", Code::Delete),
    ("escape", Code::Escape),
    ("up", Code::Up),
    ("down", Code::Down),
    ("left", Code::Left),
    ("right", Code::Right),
    ("home", Code::Home),
    ("end", Code::End),
    ("pageup", Code::PageUp),
    ("pagedown", Code::PageDown),
    ("space", Code::Char(' ')),
    ("esc", Code::Escape),
    ("return", Code::Enter),
    ("minus", Code::Char('-')),
    ("plus", Code::Char('+')),
];

/// A capital letter is that letter with no `shift`; only together with `ctrl` is it the small one
/// with `shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub code: Code,
    pub ctrl: bool,
    pub alt: bool,
    pub shift: bool,
}

impl Key {
    pub const fn plain(code: Code) -> Self {
        Self { code, ctrl: false, alt: false, shift: false }
    }

    pub const fn ctrl(letter: char) -> Self {
        Self { ctrl: true, ..Self::plain(Code::Char(letter)) }
    }

    pub fn new(code: Code, ctrl: bool, alt: bool, shift: bool) -> Self {
        match code {
            Code::Char(c) if ctrl => Self {
                code: Code::Char(c.to_ascii_lowercase()),
                ctrl,
                alt,
                shift: shift || c.is_ascii_uppercase(),
            },
            Code::Char(c) => Self {
                code: Code::Char(if shift { c.to_ascii_uppercase() } else { c }),
                ctrl,
                alt,
                shift: false,
            },
            _ => Self { code, ctrl, alt, shift },
        }
    }

    /// The character that it types, if it is that kind of key.
    pub fn text(self) -> Option<char> {
        if let (Code::Char(c), false) = (self.code, self.ctrl || self.alt) { Some(c) } else { None }
    }

    /// Reads `ctrl+shift+p`.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.trim().to_lowercase();
        let mut parts: Vec<_> = name.split('+').map(str::trim).collect();
        let last = parts.pop()?;
        let named = NAMES.iter().find(|(known, _)| *known == last).map(|(_, code)| *code);
        let code = named
            .or_else(|| last.parse().ok().map(Code::Char))
            .or_else(|| last.strip_prefix('f')?.parse().ok().map(Code::Function))?;
        let has = |modifier| parts.contains(&modifier);
        parts
            .iter()
            .all(|part| ["ctrl", "alt", "shift"].contains(part))
            .then(|| Self::new(code, has("ctrl"), has("alt"), has("shift")))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let capital = matches!(self.code, Code::Char(c) if c.is_ascii_uppercase());
        for (held, name) in
            [(self.ctrl, "ctrl+"), (self.alt, "alt+"), (self.shift || capital, "shift+")]
        {
            formatter.write_str(if held { name } else { "" })?;
        }
        match self.code {
            Code::Char(c) if c != ' ' => write!(formatter, "{}", c.to_ascii_lowercase()),
            Code::Function(number) => write!(formatter, "f{number}"),
            code => formatter.write_str(
                NAMES.iter().find(|(_, known)| *known == code).map_or("", |(name, _)| name),
            ),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Key(Key),
    /// The text has LF line endings, and no other control but tab.
    Paste(String),
    /// A negative turn is up.
    Wheel(i32),
    /// The terminal's answer about its background.
    Background {
        is_light: bool,
    },
}

#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    /// Inside a paste: how much of the buffer has been searched for its end.
    pasted: Option<usize>,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8], deliver: &mut impl FnMut(Input)) {
        self.buffer.extend_from_slice(bytes);
        let mut at = 0;
        while at < self.buffer.len() {
            let rest = &self.buffer[at..];
            if let Some(searched) = self.pasted {
                let Some(end) = memchr::memmem::find(&rest[searched..], PASTE_END) else {
                    // A paste is kept to just over the limit, which is enough for it to be refused.
                    let most = at + files::INPUT_LIMIT as usize + 64;
                    let tail = self.buffer.len().saturating_sub(PASTE_END.len());
                    self.buffer.drain(most.min(tail)..tail);
                    self.pasted = Some((self.buffer.len() - at).saturating_sub(PASTE_END.len()));
                    break;
                };
                deliver(Input::Paste(pasted_text(&rest[..searched + end])));
                self.pasted = None;
                at = at + searched + end + PASTE_END.len();
            } else if rest.starts_with(b"\x1b[200~") {
                self.pasted = Some(0);
                at += PASTE_END.len();
            } else {
                let Some((length, input)) = parse(rest) else { break };
                if let Some(input) = input {
                    deliver(input);
                }
                at += length;
            }
        }
        self.buffer.drain(..at);
    }

    /// Whether the bytes so far could be a whole key, or the start of a longer one.
    pub fn is_undecided(&self) -> bool {
        self.pasted.is_none()
            && matches!(self.buffer[..], [0x1b] | [0x1b, 0x1b | b'[' | b'O' | b']'])
    }

    /// Nothing more came, so they were a whole key.
    pub fn decide(&mut self, deliver: &mut impl FnMut(Input)) {
        let escape = Input::Key(Key::plain(Code::Escape));
        match std::mem::take(&mut self.buffer)[..] {
            [_, 0x1b] => {
                deliver(escape.clone());
                deliver(escape);
            }
            [_, byte] => deliver(Input::Key(Key::new(Code::Char(byte.into()), false, true, false))),
            _ => deliver(escape),
        }
    }
}

fn pasted_text(mut bytes: &[u8]) -> String {
    let mut plain = Vec::with_capacity(bytes.len());
    while let Some(at) = memchr::memchr(0x1b, bytes) {
        plain.extend_from_slice(&bytes[..at]);
        let is_sequence = matches!(bytes.get(at + 1), Some(b'[' | b']'));
        let (length, input) =
            if is_sequence { parse(&bytes[at..]).unwrap_or((1, None)) } else { (1, None) };
        plain.extend(match input {
            Some(Input::Key(key)) if key.code == Code::Enter || key == Key::ctrl('m') => {
                Some(b'\r')
            }
            Some(Input::Key(key)) if key == Key::ctrl('j') => Some(b'\n'),
            Some(Input::Key(key)) if key.code == Code::Tab || key == Key::ctrl('i') => Some(b'\t'),
            _ => None,
        });
        bytes = &bytes[at + length..];
    }
    plain.extend_from_slice(bytes);
    text::printable(&String::from_utf8_lossy(&plain).replace("\r\n", "\n").replace('\r', "\n"))
        .into_owned()
}

/// The length of the first key or sequence and what it means, or `None` if it is not whole yet.
fn parse(bytes: &[u8]) -> Option<(usize, Option<Input>)> {
    match bytes {
        [] | [0x1b] | [0x1b, 0x1b | b'O'] => None,
        [0x1b, b'[', rest @ ..] => {
            match rest.iter().take(SEQUENCE_LIMIT).position(|byte| !(0x20..0x40).contains(byte)) {
                Some(end) if (0x40..0x7f).contains(&rest[end]) => {
                    Some((end + 3, sequence(&String::from_utf8_lossy(&rest[..end]), rest[end])))
                }
                Some(end) => Some((end + 2, None)),
                None => (rest.len() >= SEQUENCE_LIMIT).then_some((SEQUENCE_LIMIT, None)),
            }
        }
        [0x1b, b'O', last, ..] => Some((3, sequence("", *last))),
        [0x1b, b']', rest @ ..] if rest.first().is_none_or(u8::is_ascii_digit) => {
            match rest.iter().take(SEQUENCE_LIMIT).position(|byte| *byte < 0x20) {
                Some(end) if rest[end] == 0x1b && rest.len() == end + 1 => None,
                Some(end) => Some((
                    end + 3 + usize::from(rest[end] == 0x1b),
                    background(&String::from_utf8_lossy(&rest[..end])),
                )),
                None => (rest.len() >= SEQUENCE_LIMIT).then_some((SEQUENCE_LIMIT, None)),
            }
        }
        [0x1b, 0x1b, ..] => Some((1, Some(Input::Key(Key::plain(Code::Escape))))),
        [0x1b, rest @ ..] => character(rest)
            .map(|(length, key)| (length + 1, key.map(|key| Input::Key(Key { alt: true, ..key })))),
        _ => character(bytes).map(|(length, key)| (length, key.map(Input::Key))),
    }
}

fn character(bytes: &[u8]) -> Option<(usize, Option<Key>)> {
    let start = &bytes[..bytes.len().min(4)];
    match start.utf8_chunks().next()?.valid().chars().next() {
        Some(c) => Some((c.len_utf8(), key_of(c))),
        None => str::from_utf8(start).err()?.error_len().map(|length| (length, None)),
    }
}

fn key_of(c: char) -> Option<Key> {
    Some(match c {
        '\r' => Key::plain(Code::Enter),
        '\t' => Key::plain(Code::Tab),
        '\x1b' => Key::plain(Code::Escape),
        '\x7f' | '\x08' => Key::plain(Code::Backspace),
        '\x1f' => Key::ctrl('-'),
        '\x01'..='\x1a' => Key::ctrl(char::from(c as u8 + 0x60)),
        _ if c.is_control() => return None,
        _ => Key::plain(Code::Char(c)),
    })
}

fn sequence(parameters: &str, last: u8) -> Option<Input> {
    let fields = parameters.trim_start_matches('<').split(';');
    let numbers: Vec<u32> = fields
        .map(|field| field.split(':').next().and_then(|number| number.parse().ok()).unwrap_or(0))
        .collect();
    let typed = |point: u32| {
        char::from_u32(point).filter(|c| !('\u{e000}'..='\u{f8ff}').contains(c)).and_then(key_of)
    };
    let key = match (last, &numbers[..]) {
        (b'M', [button, ..]) if parameters.starts_with('<') => {
            return [(64, -1), (65, 1)]
                .iter()
                .find(|(code, _)| button & 0xe3 == *code)
                .map(|(_, way)| Input::Wheel(*way));
        }
        _ if parameters.starts_with(['<', '?', '>']) => return None,
        (b'u', [point, ..]) | (b'~', [27, _, point]) => typed(*point)?,
        (b'Z', _) => Key { shift: true, ..Key::plain(Code::Tab) },
        _ => Key::plain(match (last, numbers[0]) {
            (b'A', _) => Code::Up,
            (b'B', _) => Code::Down,
            (b'C', _) => Code::Right,
            (b'D', _) => Code::Left,
            (b'H', _) | (b'~', 1 | 7) => Code::Home,
            (b'F', _) | (b'~', 4 | 8) => Code::End,
            (b'~', 3) => Code::Delete,
            (b'~', 5) => Code::PageUp,
            (b'~', 6) => Code::PageDown,
            (b'P'..=b'S', 0 | 1) => Code::Function(last - b'O'),
            (b'~', code) => Code::Function(
                [11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24]
                    .iter()
                    .position(|known| *known == code)? as u8
                    + 1,
            ),
            _ => return None,
        }),
    };
    let held = numbers.get(1).map_or(0, |modifiers| modifiers.saturating_sub(1));
    Some(Input::Key(Key::new(
        key.code,
        key.ctrl || held & 4 != 0,
        held & 2 != 0,
        key.shift || held & 1 != 0,
    )))
}

/// Reads `11;rgb:ffff/ffff/ffff`.
fn background(reply: &str) -> Option<Input> {
    let channels = reply
        .strip_prefix("11;rgb:")?
        .split('/')
        .map(|hex| u8::from_str_radix(hex.get(..2)?, 16).ok().map(f64::from));
    let brightness: Option<f64> =
        channels.zip([0.299, 0.587, 0.114]).map(|(channel, weight)| Some(channel? * weight)).sum();
    Some(Input::Background { is_light: brightness? > 127.5 })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Input> {
        let mut decoder = Decoder::default();
        let mut inputs = Vec::new();
        for chunk in chunks {
            decoder.feed(chunk, &mut |input| inputs.push(input));
        }
        inputs
    }

    #[test]
    fn each_encoding_gives_the_key_of_its_name() {
        let cases = [
            ("\x1b\r", "alt+enter"),
            ("\x1b[13;2u", "shift+enter"),
            ("\x1b[27;2;13~", "shift+enter"),
            ("\x1b[112;6u", "ctrl+shift+p"),
            ("\x1b[1;3A", "alt+up"),
            ("\x1bOP", "f1"),
            ("\x1b[Z", "shift+tab"),
            ("\x1f", "ctrl+-"),
            ("L", "shift+l"),
            ("界", "界"),
        ];
        for (bytes, name) in cases {
            let key = Key::parse(name).unwrap();
            assert_eq!(
                (decode([bytes.as_bytes()]), key.to_string()),
                (vec![Input::Key(key)], name.to_owned())
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn reads_may_split_anywhere_and_no_control_gets_into_a_paste(
            source in "(\x1b\\[200~|\x1b\\[201~|\x1b\\[13u|\x1b\\]11;|[\x1b\\[\\]O;0-9a~u<M\r\n\x07界]){0,40}",
            size in 1..8usize,
        ) {
            let whole = decode([source.as_bytes()]);
            prop_assert_eq!(&decode(source.as_bytes().chunks(size)), &whole);
            let is_clean = |input: &Input| !matches!(input, Input::Paste(text) if text.contains(['\x1b', '\r', '\x07']));
            prop_assert!(whole.iter().all(is_clean));
        }
    }
}
