mod clusters;
mod files;
mod sampling;

use computing::{Engine, Settings};

fn engine() -> Engine {
    Engine::temporary(Settings { threads: 1, ..Settings::default() }).unwrap()
}

fn message<T>(result: crate::Result<T>) -> String {
    result.err().expect("an error").to_string()
}
