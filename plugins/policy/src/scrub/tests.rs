use super::*;

fn scrubber(names: &[&str]) -> Result<Scrubber> {
    Scrubber::new(&names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>())
}

#[test]
fn each_kind_is_found_and_its_look_alikes_are_not() {
    for (kind, text, expected) in [
        ("email", "Mail 'zoë.o'neil+x@mail.example.org'. Or a@b.c, not @ann.", "Mail '[email]'. Or *****, not @ann."),
        ("card", "4111 1111 1111 1111 12/30, no.378282246310005.", "[card] 12/30, no.[card]."),
        ("card", "7 4111-1111-1111-1111", "7 [card]"),
        ("card", "4111 1111 1111 1112 and 94111111111111111", "4111 1111 1111 1112 and 94111111111111111"),
        ("iban", "to DE89 3704 0044 0532 0130 00 or gb82west12345698765432 now", "to [iban] or [iban] now"),
        ("iban", "DE88 3704 0044 0532 0130 00", "DE88 3704 0044 0532 0130 00"),
        ("phone", "+43 (316) 555-0100, (555) 010-0199 or 555-0100", "[phone], [phone] or [phone]"),
        ("phone", "555-010-0199 555-010-0198", "[phone]"),
        ("phone", "2030-01-31 09:15, 31.01.2030, 1234567.89, 12345", "2030-01-31 09:15, 31.01.2030, 1234567.89, 12345"),
        (
            "phone",
            "é +33\u{a0}6\u{202f}12 34 56 78, 555–123–4567, ０９０-１２３４-５６７８.",
            "é [phone], [phone], [phone].",
        ),
        ("card", "4111–1111–1111–1111 – 4111\u{a0}1111\u{a0}1111\u{a0}1111", "[card] – [card]"),
        (
            "email",
            r#"{"to": "m\u00fcller@b\u00fccher.de", "\u00e9": "\usual"}"#,
            r#"{"to": "[email]", "\u00e9": "\usual"}"#,
        ),
        (r"\d{3}-\d{2}-\d{4}|x*", "SSN 123-45-6789 x", "SSN *** *"),
    ] {
        assert_eq!(scrubber(&[kind]).unwrap().text(text), expected);
    }
}

#[test]
fn a_misspelt_kind_is_not_taken_for_a_pattern() {
    assert!([&["emial"][..], &["("], &[]].into_iter().all(|names| scrubber(names).is_err()));
}

#[test]
fn a_stream_is_scrubbed_as_its_whole_text_is() {
    let scrubber = scrubber(&["email", "card", "iban", "phone"]).unwrap();
    let secrets = "é ann@example.org, 4111 1111 1111 1111, DE89 3704 0044 0532 0130 00, +43 316 5550100 é";
    let streamed = |scrubber: &Scrubber, text: &str| {
        let mut output = Vec::new();
        scrubber.stream(text.as_bytes(), &mut output).unwrap();
        String::from_utf8(output).unwrap()
    };
    for shift in (0..secrets.len()).step_by(7) {
        let gap = " ".repeat(CONTEXT - secrets.len());
        let text = [&" ".repeat(CHUNK - CONTEXT - shift), secrets, &gap, secrets].concat();
        let expected = text.replace(secrets, "é [email], [card], [iban], [phone] é");
        assert!(streamed(&scrubber, &text) == expected, "{shift}");
    }
    let long_find = format!("a <{}> b", "x".repeat(2 * CHUNK));
    assert_eq!(streamed(&self::scrubber(&["x+"]).unwrap(), &long_find), "a <***> b");
}
