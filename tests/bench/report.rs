//! Prints the rows of the Markdown result tables.

pub fn print_result_row(work: &str, measured: String, target: &str, is_met: bool) {
    println!("| {work} | {measured} | {target} | {} |", if is_met { "met" } else { "**missed**" });
}

pub fn print_size_comparison(work: &str, server_bytes: usize, peer_bytes: usize, min_ratio: usize) {
    let measured = format!(
        "{server_bytes} bytes; {:.1}x fewer than the smaller peer ({peer_bytes})",
        peer_bytes as f64 / server_bytes as f64
    );
    print_result_row(work, measured, &format!("{min_ratio}x"), peer_bytes >= server_bytes * min_ratio);
}

pub fn print_time_comparison(work: &str, server_ms: f64, peer_ms: f64, max_ratio: f64, suffix: &str) {
    let measured = format!(
        "{:.2} s; {:.3}x the peer ({:.1} s){suffix}",
        server_ms / 1000.0,
        server_ms / peer_ms,
        peer_ms / 1000.0
    );
    print_result_row(work, measured, &format!("{max_ratio}x"), server_ms <= max_ratio * peer_ms);
}
