//! A folder to work in, small data sets, and the results of commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const COFIT: &str = env!("CARGO_BIN_EXE_cofit");

/// Settings under which a run takes about a second, with every tree encrypted.
pub(crate) const QUICK: &str = "--set num_trees=2 --set max_depth=2 --set guest_only_trees=0";

/// A working directory, with a `$TMPDIR` of its own.
pub(crate) struct Desk(TempDir);

impl Desk {
    pub(crate) fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        fs::create_dir(desk.path("tmp")).unwrap();
        desk
    }

    /// With `guest.csv` and `host.csv`. They share ids 20 to 119, and only the host's column
    /// explains the label.
    pub(crate) fn with_pair() -> Self {
        let desk = Self::new();
        desk.table("guest.csv", "id,y,age", 0..120, |i| format!("{},{}", i % 2, 20 + i / 2 % 7));
        desk.table("host.csv", "id,minutes", (20..140).rev(), |i| (i % 2 * 50 + i % 5).to_string());
        desk
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes a row for each number: the id `c<number>`, and then `cells`.
    pub(crate) fn table(
        &self,
        name: &str,
        header: &str,
        numbers: impl Iterator<Item = u32>,
        cells: impl Fn(u32) -> String,
    ) {
        let rows: String = numbers.map(|i| format!("c{i},{}\n", cells(i))).collect();
        self.write(name, format!("{header}\n{rows}"));
    }

    /// The cells of a plain CSV file, the header first.
    pub(crate) fn cells(&self, name: &str) -> Vec<Vec<String>> {
        self.read(name).lines().map(|line| line.split(',').map(String::from).collect()).collect()
    }

    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("TMPDIR", self.path("tmp"));
        for name in ["COFIT_HOME", "COFIT_SERVER", "COFIT_TOKEN"] {
            command.env_remove(name);
        }
        command
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(COFIT);
        command.args(line.split_whitespace());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        Ran::from(self.command(line).output().unwrap())
    }

    /// Runs a command that must succeed, and returns what it prints with `--json`.
    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).succeeds()).unwrap()
    }

    /// Whether no temporary file is left, and no process that names this folder.
    pub(crate) fn is_tidy(&self) -> bool {
        let folder = self.path("tmp");
        let names_it = |entry: fs::DirEntry| {
            let arguments = fs::read(entry.path().join("cmdline")).unwrap_or_default();
            holds(&arguments, folder.to_str().unwrap().as_bytes())
        };
        fs::read_dir(&folder).unwrap().count() == 0
            && !fs::read_dir("/proc").unwrap().flatten().any(names_it)
    }
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        Self { status: output.status.code(), out, err }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn succeeds(self) -> String {
        assert_eq!(self.status, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub(crate) fn fails(self, words: &[&str]) {
        assert_eq!(self.status, Some(1), "{}{}", self.out, self.err);
        says(&self.err, words);
    }
}

#[track_caller]
pub(crate) fn says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

pub(crate) fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The deadline only turns a hang into a failure.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(180), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}
