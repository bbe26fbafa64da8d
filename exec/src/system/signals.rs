//! Catches Ctrl-C and a scheduler's signals, so that vali can end its jobs and keep its progress before it
//! exits.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// The signal that asked vali to stop, if one has. From the first call on, such signals no longer
/// end vali by themselves, so that it can end its job first.
pub fn interrupted() -> Option<u8> {
    static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(|| {
        let flag = Arc::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // Registering fails only for signals that can't be caught, and these can.
            let _ = signal_hook::flag::register_usize(signal, Arc::clone(&flag), signal as usize);
        }
        flag
    });
    Some(SIGNAL.load(Ordering::Relaxed) as u8).filter(|signal| *signal != 0)
}
