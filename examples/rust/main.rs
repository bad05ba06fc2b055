//! Classifies a drawing through the bindings of `onnxcc compile --rust`.
mod digits;

/// A zero, with a bit for each pixel.
const DRAWING: u64 = 0x183C_2424_2424_3C18;

fn main() -> Result<(), digits::Error> {
    let mut model = digits::Model::new();
    let image = core::array::from_fn(|pixel| (DRAWING >> (63 - pixel) & 1) as f32);
    let mut probabilities = [0.0; 10];
    model.run(&image, &mut probabilities)?;
    let best = (0..10).max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b]));
    println!("This is a {}.", best.unwrap_or(0));
    Ok(())
}
