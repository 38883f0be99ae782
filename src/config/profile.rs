//! Profiles: what a kind of program needs in order to work in a seat.
//!
//! Some are shipped. A file of the same name in the owner's `profiles` folder replaces the keys that
//! it has, and one of another name adds a profile.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::settings::{Settings, parse_toml};
use crate::model::{Code, Copied, Destination, Error, Furnishing, Name, OsText, Result};

/// The profile that every seat has, besides its own.
const DEFAULT: &str = "default";
const SHIPPED: [(&str, &str); 3] = [
    (DEFAULT, include_str!("../../profiles/default.toml")),
    ("claude", include_str!("../../profiles/claude.toml")),
    ("codex", include_str!("../../profiles/codex.toml")),
];

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    /// A folder of the private home that holds something once there is a conversation.
    pub if_any_in: Option<String>,
    arguments: Vec<String>,
    headless_when: Vec<String>,
    headless_arguments: Vec<String>,
    /// Options of the first command that go after the arguments. One that ends in `=` takes a value,
    /// and one that ends in `...` several.
    keep: Vec<String>,
    /// Those that go before them.
    keep_first: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    commands: Vec<String>,
    arguments: Vec<String>,
    pass: Vec<String>,
    set: BTreeMap<String, String>,
    allow: Vec<Destination>,
    hosts: Vec<Destination>,
    copy: Vec<Copied>,
    read_only: Vec<OsText>,
    layer: Vec<OsText>,
    shared: Vec<OsText>,
    links: BTreeMap<OsText, OsText>,
    first_note: Option<String>,
    root_note: Option<String>,
    resume: Option<Resume>,
}

/// The default profile and a seat's own, together.
#[derive(Default)]
pub struct Profile {
    pub name: Option<String>,
    commands: Vec<String>,
    arguments: Vec<String>,
    /// Names of variables, which may end in `*`.
    pub pass: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub allow: Vec<Destination>,
    /// Allowed too, if there is a list.
    pub hosts: Vec<Destination>,
    pub furnishing: Furnishing,
    pub resume: Option<Resume>,
}

fn load(name: &str, folder: Option<&Path>) -> Result<Option<File>> {
    let shipped = SHIPPED.iter().find(|shipped| shipped.0 == name).map(|shipped| shipped.1);
    let Some(path) =
        folder.map(|folder| folder.join(format!("{name}.toml"))).filter(|path| path.symlink_metadata().is_ok())
    else {
        return Ok(shipped.map(|text| parse_toml(text).expect("a test reads each shipped profile")));
    };
    let invalid = |problem| Error::new(Code::InvalidSettings, format!("{}: {problem}", path.display()));
    if !path.exists() {
        return Err(invalid("it is a link that leads nowhere".to_owned()));
    }
    let text = Settings::read(&path)?;
    // Alone first, so that a mistake is named with its line.
    parse_toml::<File>(&text).and_then(|file| Profile::default().add(file).furnishing.validate()).map_err(invalid)?;
    let mut table: toml::Table = parse_toml(shipped.unwrap_or_default()).map_err(invalid)?;
    table.extend(parse_toml::<toml::Table>(&text).map_err(invalid)?);
    File::deserialize(table).map(Some).map_err(|error| invalid(error.to_string()))
}

fn own_names(folder: Option<&Path>) -> Vec<String> {
    let files = folder.into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let name = |file: std::fs::DirEntry| {
        Some(file.file_name().to_str()?.strip_suffix(".toml")?.parse::<Name>().ok()?.to_string())
    };
    let mut names: Vec<_> = files.filter_map(name).collect();
    names.sort();
    names
}

/// The options among `arguments` that `keep` names, with their values.
fn kept(arguments: &[OsText], keep: &[String]) -> Vec<OsText> {
    let (mut kept, mut rest) =
        (Vec::new(), arguments.iter().take_while(|argument| argument.as_bytes() != b"--").peekable());
    while let Some(argument) = rest.next() {
        for option in keep {
            let name = option.trim_end_matches(['=', '.']);
            let attached = argument.as_bytes().strip_prefix(name.as_bytes());
            let Some(attached) = attached.filter(|rest| rest.is_empty() || rest[0] == b'=' || !name.starts_with("--"))
            else {
                continue;
            };
            kept.push(argument.clone());
            kept.extend(rest.next_if(|_| attached.is_empty() && name != option).cloned());
            let is_a_value =
                |word: &&OsText| option.ends_with("...") && attached.is_empty() && !word.as_bytes().starts_with(b"-");
            kept.extend(std::iter::from_fn(|| rest.next_if(is_a_value)).cloned());
            break;
        }
    }
    kept
}

impl Profile {
    fn add(mut self, file: File) -> Self {
        let File { copy, read_only, layer, shared, links, first_note, root_note, .. } = file;
        self.furnishing.extend(Furnishing {
            copy,
            read_only,
            layer,
            shared,
            links,
            first_note,
            root_note,
            stands_for: None,
        });
        (self.commands, self.arguments, self.resume) = (file.commands, file.arguments, file.resume);
        self.pass.extend(file.pass);
        self.set.extend(file.set);
        self.allow.extend(file.allow);
        self.hosts.extend(file.hosts);
        self
    }

    /// The profile called `asked`, or else the one for `program`. `folder` has the owner's.
    pub fn find(asked: Option<&str>, program: Option<&OsText>, folder: Option<&Path>) -> Result<Self> {
        let default = Self::default().add(load(DEFAULT, folder)?.unwrap_or_default());
        let with = |name: &str, file| Self { name: Some(name.to_owned()), ..default }.add(file);
        let mut names = own_names(folder);
        names.extend(
            SHIPPED.iter().map(|shipped| shipped.0.to_owned()).filter(|name| !names.contains(name)).collect::<Vec<_>>(),
        );
        if let Some(name) = asked {
            let unknown = || {
                Error::new(Code::Usage, format!("there is no profile \"{name:.64}\"; there are {}", names.join(", ")))
            };
            let file = names.iter().find(|known| *known == name).ok_or_else(unknown)?;
            return Ok(with(name, if name == DEFAULT { None } else { load(file, folder)? }.unwrap_or_default()));
        }
        let command = program.and_then(|program| program.as_path().file_name()?.to_str()).unwrap_or(DEFAULT);
        let has_own =
            |name: &str| folder.is_some_and(|folder| folder.join(format!("{name}.toml")).symlink_metadata().is_ok());
        // A shipped profile is for the command of its name, so the others need not be read.
        for name in names.iter().filter(|name| *name != DEFAULT && (*name == command || has_own(name))) {
            let is_for = |file: &File| {
                file.commands.iter().any(|own| own == command) || (file.commands.is_empty() && name == command)
            };
            if let Some(file) = load(name, folder)?.filter(is_for) {
                return Ok(with(name, file));
            }
        }
        Ok(Self { name: None, ..with(DEFAULT, File::default()) })
    }

    /// Whether `command` runs the program itself, and not a shell or a script around it.
    fn is_own(&self, command: &[OsText]) -> bool {
        let program = command.first().and_then(|program| program.as_path().file_name()?.to_str());
        program.is_some_and(|program| self.commands.iter().chain(&self.name).any(|own| own == program))
    }

    /// `command`, with the arguments that the profile adds after the program.
    pub fn complete(&self, mut command: Vec<OsText>) -> Vec<OsText> {
        let added: Vec<_> = self.arguments.iter().map(OsText::from).collect();
        if self.is_own(&command) && !added.iter().all(|argument| command.contains(argument)) {
            command.splice(1..1, added);
        }
        command
    }

    /// The command that goes on with the conversation that `first` began.
    pub fn resume_command(&self, first: &[OsText]) -> Option<Vec<OsText>> {
        let (resume, (program, old)) = self.resume.as_ref().filter(|_| self.is_own(first)).zip(first.split_first())?;
        let is_headless =
            old.iter().any(|argument| resume.headless_when.iter().any(|sign| argument.as_os_str() == &sign[..]));
        let arguments =
            if is_headless { &resume.headless_arguments } else { &resume.arguments }.iter().map(OsText::from);
        let words = [program.clone()].into_iter().chain(kept(old, &resume.keep_first)).chain(arguments);
        Some(self.complete(words.chain(kept(old, &resume.keep)).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<OsText> {
        text.split(' ').map(OsText::from).collect()
    }

    #[test]
    fn a_resume_keeps_the_options_and_drops_the_prompt_however_often_it_is_made() {
        for (first, resumed) in [
            (
                "/bin/claude --model opus fix --verbose --effort=low",
                "/bin/claude --continue --model opus --verbose --effort=low",
            ),
            ("claude --disallowedTools Bash Edit --bare", "claude --continue --disallowedTools Bash Edit --bare"),
            ("codex -sread-only --oss fix", "codex --no-daemon -sread-only --oss resume --last"),
            ("codex -s read-only fix -m x", "codex --no-daemon -s read-only resume --last -m x"),
        ] {
            let profile = Profile::find(None, words(first).first(), None).unwrap();
            assert_eq!(profile.resume_command(&words(first)), Some(words(resumed)));
            assert_eq!(profile.resume_command(&words(resumed)), Some(words(resumed)));
            assert_eq!(profile.resume_command(&words("bash -c claude")), None);
        }
    }

    #[test]
    fn an_owners_file_replaces_the_keys_that_it_has_or_adds_a_profile() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        let find = |program: &str| Profile::find(None, Some(&program.into()), Some(folder.path()));
        write("claude.toml", "\u{feff}commands = ['cc']\r\nlayer = []\r\n");
        write("tool.toml", "pass = ['TOOL_KEY']");
        let claude = find("cc").unwrap();
        assert!(
            claude.furnishing.layer.iter().all(|path| path.as_path() != ".claude/plugins") && claude.resume.is_some()
        );
        assert_eq!(find("tool").unwrap().pass, ["TOOL_KEY"]);
        assert_eq!((find("claude").unwrap().name, find("codex").unwrap().name), (None, Some("codex".to_owned())));

        for (text, cause) in [("\nlayre = []", "line 2"), ("shared = ['../x']", "relative to the home")] {
            write("tool.toml", text);
            assert!(find("tool").is_err_and(|error| error.message.contains(cause)));
        }
    }
}
