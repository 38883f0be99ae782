//! Reading and changing one setting in the text of a file, with its comments left as they are.

use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use super::Settings;

fn split(key: &str) -> Result<(&str, &str), String> {
    key.split_once('.').ok_or_else(|| "a key is a section and a name, such as admission.max_seats".to_owned())
}

/// The value in force: as the file spells it, or else the default.
pub fn get(text: &str, key: &str) -> Result<Value, String> {
    let (section, name) = split(key)?;
    let written: Value = super::settings::parse_toml(text)?;
    let all = serde_json::json!(Settings::parse(text)?);
    let names = |table: &Value| {
        table.as_object().into_iter().flat_map(|table| table.keys().cloned()).collect::<Vec<_>>().join(", ")
    };
    let table =
        all.get(section).ok_or_else(|| format!("there is no section \"{section}\"; there are {}", names(&all)))?;
    let found = written[section].get(name).or(table.get(name));
    found.cloned().ok_or_else(|| format!("[{section}] has no \"{name}\"; it has {}", names(table)))
}

/// The text with `key` set. A value that is not TOML, such as `4G`, is taken as a string.
pub fn set(text: &str, key: &str, value: &str) -> Result<String, String> {
    let (section, name) = split(key)?;
    let mut document: DocumentMut = text.parse().map_err(|_| Settings::parse(text).err().unwrap_or_default())?;
    let table = document.entry(section).or_insert(toml_edit::table());
    let table = table.as_table_like_mut().ok_or_else(|| format!("{section} is not a section"))?;
    let mut value = value.parse::<toml_edit::Value>().unwrap_or_else(|_| value.into());
    match table.get_mut(name).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(name, value.into())),
    }
    let text = document.to_string();
    Settings::parse(&text).map(|_| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_keeps_comments_and_refuses_what_would_not_load() {
        let before = "# mine\n[limits]\n# why\nmemory = \"4G\"  # enough\n";
        let after = set(&set(before, "limits.memory", "8G").unwrap(), "slots.test", "3").unwrap();
        assert_eq!(after, "# mine\n[limits]\n# why\nmemory = \"8G\"  # enough\n\n[slots]\ntest = 3\n");
        assert_eq!([get(&after, "limits.memory"), get(&after, "stop.grace")], [Ok("8G".into()), Ok("5s".into())]);
        for (key, value) in
            [("limits.memroy", "8G"), ("admission.max_seats", "-1"), ("nothing.here", "1"), ("limits", "1")]
        {
            assert!(set(before, key, value).is_err(), "{key}");
        }
    }

    #[test]
    fn a_file_with_a_bom_and_crlf_can_be_changed() {
        let after = set("\u{feff}# mine\r\n[stop]\r\ngrace = 9\r\n", "admission.max_seats", "3").unwrap();
        assert!(after.contains("# mine") && get(&after, "stop.grace") == Ok(9.into()));
    }
}
