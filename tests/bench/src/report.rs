//! One line for each figure.

pub fn heading(text: &str) {
    println!("\n{text}");
}

pub fn figure(name: &str, value: f64, unit: &str) {
    println!("  {name:<62} {:>9} {unit}", rounded(value));
}

pub fn at_least(name: &str, value: f64, unit: &str, target: f64) {
    figure(name, value, &format!("{unit}  ({}: at least {target})", verdict(value >= target)));
}

pub fn at_most(name: &str, value: f64, unit: &str, target: f64) {
    figure(name, value, &format!("{unit}  ({}: at most {target})", verdict(value <= target)));
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn rounded(value: f64) -> String {
    format!("{value:.*}", if value >= 100.0 { 0 } else { 2 })
}
