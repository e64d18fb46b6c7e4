//! Martin Porter's stemming algorithm for English (1980).

/// Each step's suffixes, with what replaces them after a colon.
const DERIVATIONS: [&str; 2] = [
    "ational:ate tional:tion enci:ence anci:ance izer:ize bli:ble alli:al entli:ent eli:e ousli:ous ization:ize \
     ation:ate ator:ate alism:al iveness:ive fulness:ful ousness:ous aliti:al iviti:ive biliti:ble",
    "icate:ic ative: alize:al iciti:ic ical:ic ful: ness:",
];
const ENDINGS: &str = "al ance ence er ic able ible ant ement ment ent ion ou ism ate iti ous ive ize";

pub fn stem(word: &str) -> String {
    let mut word = word.to_owned();
    if word.len() < 3 {
        return word;
    }
    let cut = |word: &mut String, length: usize, ending: &str| word.replace_range(word.len() - length.., ending);
    if word.ends_with("sses") || word.ends_with("ies") {
        cut(&mut word, 2, "");
    } else if word.ends_with('s') && !word.ends_with("ss") {
        word.pop();
    }
    if let Some(stem) = word.strip_suffix("eed") {
        word.truncate(word.len() - usize::from(measure(stem) > 0));
    } else if let Some(stem) = word.strip_suffix("ed").or(word.strip_suffix("ing")).filter(|stem| has_vowel(stem)) {
        word.truncate(stem.len());
        if matches!(word.as_bytes(), [.., a, b] if a == b && a.is_ascii() && !b"aeiouylsz".contains(a)) {
            word.pop();
        } else if ["at", "bl", "iz"].iter().any(|ending| word.ends_with(ending))
            || measure(&word) == 1 && ends_short(&word)
        {
            word.push('e');
        }
    }
    if word.strip_suffix('y').is_some_and(has_vowel) {
        cut(&mut word, 1, "i");
    }
    for rules in DERIVATIONS {
        let mut rules = rules.split_whitespace().filter_map(|rule| rule.split_once(':'));
        if let Some((suffix, ending)) = rules.find(|(suffix, _)| word.ends_with(suffix))
            && measure(&word[..word.len() - suffix.len()]) > 0
        {
            cut(&mut word, suffix.len(), ending);
        }
    }
    if let Some(stem) = ENDINGS.split(' ').find_map(|suffix| word.strip_suffix(suffix))
        && measure(stem) > 1
        && (!word.ends_with("ion") || stem.ends_with(['s', 't']))
    {
        word.truncate(stem.len());
    }
    if word.strip_suffix('e').is_some_and(|stem| measure(stem) > usize::from(ends_short(stem))) {
        word.pop();
    }
    if word.ends_with("ll") && measure(&word) > 1 {
        word.pop();
    }
    word
}

/// Whether each letter is a vowel; `y` is one after a consonant.
fn vowels(word: &str) -> Vec<bool> {
    let mut after_consonant = false;
    let vowel = |letter| {
        let vowel = b"aeiou".contains(&letter) || letter == b'y' && after_consonant;
        after_consonant = !vowel;
        vowel
    };
    word.bytes().map(vowel).collect()
}

fn has_vowel(word: &str) -> bool {
    vowels(word).contains(&true)
}

/// How often a consonant follows a vowel.
fn measure(word: &str) -> usize {
    vowels(word).windows(2).filter(|pair| *pair == [true, false]).count()
}

/// Whether it ends like "hop": a consonant, a vowel, and a consonant other than w, x or y.
fn ends_short(word: &str) -> bool {
    vowels(word).ends_with(&[false, true, false]) && !word.ends_with(['w', 'x', 'y'])
}
