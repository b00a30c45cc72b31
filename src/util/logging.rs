//! JSON lines on stderr: `{timestamp, level, message, meta?, duration?}`.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use env_logger::Target;
use log::kv::{self, VisitSource};
use serde_json::{Map, Value, json};

use crate::util::call_context::Interface;
use crate::util::secret::mask_json;

/// Half of the smallest pipe buffer, which is on Windows. Start-up logs fit, so start-up spawns no writer thread.
const MAX_DIRECT_WRITE_BYTES: usize = 2048;
const WRITE_TIMEOUT: Duration = Duration::from_millis(200);

pub fn initialize_logger(level: log::LevelFilter, interface: Interface) {
    let target = match interface {
        Interface::Mcp => Target::Pipe(Box::new(NonBlockingStderr::default())),
        _ => Target::Stderr,
    };
    env_logger::Builder::new()
        .target(target)
        // Dependencies log only at debug level, because their errors are reported again by this crate.
        .filter_level(if level == log::LevelFilter::Debug { level } else { log::LevelFilter::Off })
        .filter_module(env!("CARGO_CRATE_NAME"), level)
        .format(|output, record| writeln!(output, "{}", build_log_entry(record)))
        .init();
    // The default hook would print unmasked text that is not JSON.
    std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
}

/// Drops lines while stderr is not being read, because a full pipe would block the server.
#[derive(Default)]
struct NonBlockingStderr {
    bytes_logged: usize,
    /// The writer thread receives a line, and sends an acknowledgement after writing it.
    writer: Option<(Sender<Vec<u8>>, Receiver<()>)>,
    is_blocked: bool,
}

impl Write for NonBlockingStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.bytes_logged += line.len();
        if self.bytes_logged <= MAX_DIRECT_WRITE_BYTES {
            return io::stderr().write_all(line).map(|()| line.len());
        }
        let (line_sender, ack_receiver) = self.writer.get_or_insert_with(spawn_writer_thread);
        if !self.is_blocked || ack_receiver.try_recv().is_ok() {
            self.is_blocked =
                line_sender.send(line.to_vec()).is_err() || ack_receiver.recv_timeout(WRITE_TIMEOUT).is_err();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn spawn_writer_thread() -> (Sender<Vec<u8>>, Receiver<()>) {
    let (line_sender, line_receiver) = channel::<Vec<u8>>();
    let (ack_sender, ack_receiver) = channel();
    std::thread::spawn(move || {
        for line in line_receiver {
            // A failure to write to stderr cannot be reported.
            let _ = io::stderr().write_all(&line);
            let _ = ack_sender.send(());
        }
    });
    (line_sender, ack_receiver)
}

fn build_log_entry(record: &log::Record) -> Value {
    let mut metadata = LogMetadata(Map::new());
    // `LogMetadata::visit_pair` never fails.
    let _ = record.key_values().visit(&mut metadata);
    let mut entry = json!({
        "timestamp": crate::util::dates::format_current_timestamp(),
        "level": record.level().as_str(),
        "message": record.args().to_string(),
    });
    if let Some(duration) = metadata.0.shift_remove("duration") {
        entry["duration"] = duration;
    }
    if !metadata.0.is_empty() {
        entry["meta"] = metadata.0.into();
    }
    mask_json(&mut entry);
    entry
}

struct LogMetadata(Map<String, Value>);

impl<'kv> VisitSource<'kv> for LogMetadata {
    fn visit_pair(&mut self, key: kv::Key<'kv>, value: kv::Value<'kv>) -> Result<(), kv::Error> {
        let value = value.to_u64().map_or_else(|| value.to_string().into(), Value::from);
        self.0.insert(key.to_string(), value);
        Ok(())
    }
}
