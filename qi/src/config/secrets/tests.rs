use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Filter, Secrets, entries};

/// Made-up characters, so that no scanner takes this file for a leak.
fn random(length: usize) -> String {
    let mut generator = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|at| if at % 5 == 4 { '7' } else { generator.alphanumeric() }).collect()
}

fn private_key(line_end: &str) -> String {
    let frame = |word| format!("-----{word} RSA {} KEY-----", "PRIVATE");
    [frame("BEGIN"), random(64), random(65), random(8), frame("END")].join(line_end)
}

fn hidden(secrets: &Secrets, text: &str) -> String {
    secrets.hide(text).replace(Secrets::MASK, "#")
}

#[test]
fn well_known_shapes_are_masked() {
    let cases = [
        (format!("token ghp_{}.", random(36)), "token #."),
        (format!("\"sk-ant-api03-{}-{}\"", random(40), random(20)), "\"#\""),
        (format!("id=AKIA{}", random(16).to_uppercase()), "id=#"),
        (format!("Bearer eyJ{}.eyJ{}.{}", random(20), random(30), random(43)), "Bearer #"),
        (format!("postgres://app:{}@db/shop", random(12)), "postgres://app:#@db/shop"),
        (format!("a/.env:3:DB_PASSWORD='{}'", random(12)), "a/.env:3:DB_PASSWORD='#'"),
        (format!("API_KEY = \"{}\"", random(20)), "API_KEY = \"#\""),
        (format!("  password: {}", random(20)), "  password: #"),
        ("-DB_PASSWORD=correct-horse-battery\n".into(), "-DB_PASSWORD=#\n"),
        (format!("line\\nxoxb-{}", random(30)), "line\\n#"),
    ];
    for (text, expected) in cases {
        assert_eq!(hidden(&Secrets::default(), &text), expected);
    }
}

#[test]
fn a_private_key_is_masked_line_by_line_however_it_is_quoted() {
    for line_end in ["\n", "\r\n", "\\n", "\" +\n    \"", "\nkeys/id.pem:12:", " "] {
        let masked = hidden(&Secrets::default(), &private_key(line_end));
        let body = masked.split(line_end).filter(|line| *line == "#").count();
        assert_eq!(body, 3, "{masked}");
    }
}

#[test]
fn ordinary_code_is_left_alone() {
    let code = r#"
        const API_KEY = process.env.API_KEY; let token = next_token(); password: str = "";
        export GITHUB_TOKEN=$(gh auth token) SECRET_KEY=${SECRET_KEY} API_KEY=your-key-here
        CONFIG_KEYS=y TOKEN_TYPE=bearer2024x KEY=KEY_F12_AND_SOMETHING_LONGER
        task-0123456789abcdef0123456789abcdef01 https://user:password@example.com:8080/a@b
        sha256 = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
        if line == "-----BEGIN PRIVATE KEY-----" { parse_the_rest_of_a_rather_long_private_key_block() }
    "#;
    assert_eq!(Secrets::default().hide(code), code);
}

#[test]
fn the_name_and_the_value_of_an_entry_decide_together() {
    let secrets = Secrets::default();
    let file = "export DB_PASSWORD=\"correct horse battery\"\n# \
                OLD_TOKEN=abc123def\nPG_PASS=postgres # \
                local\nSORT_KEY=created_at_desc\nKEY_FILE=/etc/key\nUSE_TOKEN=true\nURL=mysql://\
                root:root@db\nPORT=8080\naws_secret_access_key = \
                wide+open/sesame\n//registry/:_authToken=tok-12345\n";
    entries::learn_file(&mut secrets.known.write(), file);
    assert_eq!(
        hidden(&secrets, file),
        "export DB_PASSWORD=\"#\"\n# OLD_TOKEN=#\nPG_PASS=# # \
         local\nSORT_KEY=created_at_desc\nKEY_FILE=/etc/key\nUSE_TOKEN=true\nURL=mysql://root:#@\
         db\nPORT=8080\naws_secret_access_key = #\n//registry/:_authToken=#\n"
    );
    assert_eq!(
        hidden(&secrets, "postgres as root, with correct horse battery"),
        "postgres as root, with #"
    );
}

#[test]
fn entries_are_found_however_they_are_written() {
    for (file, expected) in [
        ("A_PASSWORD=$uperS3cret99\nB_PASSWORD=[k9Xw2mQz7Lp", "A_PASSWORD=#\nB_PASSWORD=#"),
        ("C_PASSWORD=/k9Xw2mQz7Lq11\nD_PASSWORD=$OTHER", "C_PASSWORD=#\nD_PASSWORD=$OTHER"),
        ("SECRET=\"the first line\nand the second\"\nB=1", "SECRET=\"#\n#\"\nB=1"),
        ("SQL=Server=x;User Id=sa;Password=Tr0ub4dor33;", "SQL=Server=x;User Id=sa;Password=#;"),
        (
            "API_URL=https://x.example/v1?key=k9Xw2mQz7Lq11abcd&v=2",
            "API_URL=https://x.example/v1?key=#&v=2",
        ),
        (
            r#"{"db": {"password":"hunter 22"}, "api_key":"abc123def"}"#,
            r##"{"db": {"password":"#"}, "api_key":"#"}"##,
        ),
        ("machine a login b password c:d=e123456", "machine a login b password #"),
    ] {
        let secrets = Secrets::default();
        entries::learn_file(&mut secrets.known.write(), file);
        assert_eq!(hidden(&secrets, file), expected);
    }
}

#[test]
fn an_entry_does_not_mask_the_names_in_code() {
    let secrets = Secrets::default();
    let file = "AUTH_TOKEN_COOKIE=access_token\nPOSTGRES_PASSWORD=my_project_name\n\
                TOKEN_MODEL=text-embedding-3-small";
    entries::learn_file(&mut secrets.known.write(), file);
    let code = "import my_project_name; access_token = embed('text-embedding-3-small')";
    assert_eq!(secrets.hide(code), code);
    assert_eq!(hidden(&secrets, "POSTGRES_PASSWORD=my_project_name"), "POSTGRES_PASSWORD=#");
}

#[test]
fn either_end_of_a_long_value_is_masked() {
    let secrets = Secrets::default();
    let value = random(40);
    secrets.learn(&value);
    assert_eq!(hidden(&secrets, &format!("{} {}", &value[..39], &value[1..])), "# #");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn a_stream_is_masked_like_the_whole_text(
        parts in prop::collection::vec(0..7usize, 0..12), piece in prop_oneof![1..80usize, 4000..70_000usize],
    ) {
        let secrets = Arc::new(Secrets::default());
        secrets.learn(&random(30));
        let long_line = "x ".repeat(if piece > 100 { 33_000 } else { 10 });
        let samples = [random(30), format!("ghp_{}", random(36)), private_key("\n"), "\n".into(), "é".into(), long_line,
            format!("MY_TOKEN={}", random(15))];
        let text: String = parts.iter().map(|part| samples[*part].clone() + " ").collect();
        let mut filter = Filter::new(secrets.clone());
        let mut output: Vec<u8> = text.as_bytes().chunks(piece).flat_map(|bytes| filter.push(bytes)).collect();
        output.extend(filter.finish());
        prop_assert_eq!(String::from_utf8(output)?, secrets.hide(&text));
    }

    #[test]
    fn colour_codes_inside_a_secret_do_not_hide_it(at in 1..30usize, is_known: bool) {
        let secrets = Secrets::default();
        let mut secret = format!("ghp_{}", random(36));
        if is_known {
            secret = random(30);
            secrets.learn(&secret);
        }
        secret.insert_str(at, "\x1b[01;31m\x1b[K");
        let text = format!("\x1b[1mé \x1b[m{secret}\x1b[m end");
        prop_assert_eq!(hidden(&secrets, &text), "\x1b[1mé \x1b[m#\x1b[m end");
    }

    #[test]
    fn no_text_makes_the_search_fail(text in "(://|:|@|é|\\\\|=|KEY|TOKEN|eyJ|\\.|sk-|-BEGIN PRIVATE KEY|a1|\"|\n| ){0,40}") {
        let secrets = Secrets::default();
        entries::learn_file(&mut secrets.known.write(), &text);
        let places = secrets.find(text.as_bytes());
        prop_assert!(places.iter().all(|place| text.get(place.clone()).is_some()));
    }
}
