//! Guesses from a column's name whether it holds personal data. The guess only decides what an audit lists first.

/// Each kind with its words, in English, German, French and Spanish. One that ends in `*` counts anywhere in a name.
const KINDS: [(&str, &str); 10] = [
    ("a password or secret", "PASSWORD* PASSWD* PASSWORT* PWD PIN SECRET CVV CVC"),
    ("an e-mail address", "EMAIL* MAIL COURRIEL* CORREO*"),
    ("a phone number", "PHONE* TELEFON* TÉLÉPHONE* MOBILE* MSISDN* TEL FAX HANDY"),
    (
        "an official identifier",
        "SSN SIN NINO NIF DNI TIN PASSPORT* TAXID* NATIONALID* SOCIALSEC* DRIVERSLIC* DRIVERLIC*",
    ),
    ("a card or bank account", "IBAN* CARD PAN CREDITCARD* CARDNO* CARDNUM* ACCOUNTNO* ACCOUNTNUM* BANKACC* KONTO*"),
    ("a date of birth", "BIRTH* BORN DOB GEBURT* NAISSANCE* NACIMIENTO*"),
    ("pay", "SALARY* WAGE INCOME* GEHALT* SALAIRE*"),
    ("a special category", "GENDER* SEX RELIGION* ETHNIC* RACE DIAGNOS* DISABILIT* HEALTH* NATIONALITY*"),
    (
        "an address or place",
        "ADDRESS* ADRESSE* ADDR STREET* STRASSE* ZIP ZIPCODE* POSTCODE* POSTAL* PLZ LATITUDE* LONGITUDE* IP",
    ),
    (
        NAME,
        "NAME FIRSTNAME* LASTNAME* FULLNAME* SURNAME* FORENAME* USERNAME* ENAME FNAME LNAME VORNAME* NACHNAME* NOM PRENOM* \
         PRÉNOM* NOMBRE APELLIDO*",
    ),
];
const NAME: &str = "a person's name";
/// Next to one of these words, `NAME` is the name of a thing and not of a person.
const THINGS: [&str; 10] =
    ["FILE", "TABLE", "COLUMN", "PRODUCT", "ITEM", "CATEGORY", "COUNTRY", "TYPE", "EVENT", "STATUS"];

pub fn looks_like(column: &str) -> Option<&'static str> {
    let words = words(column);
    let (joined, has) = (words.concat(), |wanted: &str| words.iter().any(|word| word == wanted));
    let is_there = |sign: &str| sign.strip_suffix('*').map_or_else(|| has(sign), |part| joined.contains(part));
    let (kind, _) = KINDS.into_iter().find(|(_, signs)| signs.split(' ').any(is_there))?;
    (kind != NAME || !THINGS.into_iter().any(has)).then_some(kind)
}

/// In upper case, split at all that is no letter and where a capital follows a small letter.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_small) = (String::new(), false);
    for character in name.chars() {
        if follows_small && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphabetic() { character } else { ' ' });
        follows_small = character.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_uppercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_word_counts_only_as_a_word() {
        for name in ["E_MAIL2", "custName", "prénom", "DOC.ssn", "TAX_ID", "DATE_OF_BIRTH", "HOMEPHONE", "CLIENT_IP"] {
            assert!(looks_like(name).is_some(), "{name}");
        }
        for name in ["ID", "SHIPPED", "COMPANY", "FILE_NAME", "DISCARDED", "HOTEL", "TOTAL"] {
            assert_eq!(looks_like(name), None, "{name}");
        }
    }
}
