//! Messages to and from Python: two lengths, a head in JSON, and a body that Python never reads.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) fn send(socket: &Mutex<UnixStream>, head: &Value, body: &[u8]) -> io::Result<()> {
    let head = serde_json::to_vec(head)?;
    let lengths = [head.len(), body.len()].map(|length| (length as u64).to_le_bytes());
    let mut socket = lock(socket);
    socket.write_all(&[lengths.as_flattened(), &head].concat())?;
    socket.write_all(body)
}

pub(super) fn receive<H: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(H, Vec<u8>)> {
    let mut lengths = [[0; 8]; 2];
    socket.read_exact(lengths.as_flattened_mut())?;
    let [mut head, mut body] = lengths.map(|length| vec![0; u64::from_le_bytes(length) as usize]);
    socket.read_exact(&mut head)?;
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&head)?, body))
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
