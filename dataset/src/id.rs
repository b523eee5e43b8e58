//! An id of several columns is its parts joined by `|`, with `\` before any `|` or `\` in them.

pub(crate) fn push_part(id: &mut String, part: &str) {
    if !id.is_empty() {
        id.push('|');
    }
    for c in part.chars() {
        id.extend(matches!(c, '|' | '\\').then_some('\\').into_iter().chain([c]));
    }
}

/// Rewrites each part of an id that was read from this many columns. An empty part empties the id.
pub fn map_id(id: &str, columns: usize, rewrite: impl Fn(&str) -> String) -> String {
    if columns <= 1 {
        return rewrite(id);
    }
    let (mut mapped, mut part, mut chars) = (String::new(), String::new(), id.chars().chain(['|']));
    while let Some(c) = chars.next() {
        match c {
            '\\' => part.extend(chars.next()),
            '|' => match rewrite(&std::mem::take(&mut part)) {
                part if part.is_empty() => return part,
                part => push_part(&mut mapped, &part),
            },
            _ => part.push(c),
        }
    }
    mapped
}
