//! Making a picture fit for any provider.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use crate::base::files;
use crate::message::Image;

/// The strictest limits among the providers: pixels along a side, and bytes that stay under 5 MB as
/// base64.
const SIDE_LIMIT: u32 = 2000;
const BYTE_LIMIT: usize = 3_500_000;
const FILE_LIMIT: u64 = 64 << 20;

pub fn is_image(start: &[u8]) -> bool {
    image::guess_format(start).is_ok_and(|format| format.reading_enabled())
}

/// The picture in a file, and a few words on its size.
pub fn load(path: &Path) -> Result<(Image, String)> {
    let bytes = files::read_bytes(path, FILE_LIMIT).map_err(anyhow::Error::from);
    bytes.and_then(fit).with_context(|| format!("cannot use the image {}", path.display()))
}

pub fn from_base64(data: &str) -> Result<Image> {
    Ok(fit(base64::engine::general_purpose::STANDARD.decode(data.trim())?)?.0)
}

/// Even a small picture is decoded: a damaged one in the history would make every later request
/// fail.
fn fit(mut bytes: Vec<u8>) -> Result<(Image, String)> {
    let mut format = image::guess_format(&bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    let room = image::Limits::default().reserve(decoder.total_bytes());
    room.ok().with_context(|| {
        format!("its {width}x{height} pixels are over the limit of 512 MiB once decoded")
    })?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let mut note = format!("{}x{}", picture.width(), picture.height());
    let oversized = picture.width().max(picture.height()) > SIDE_LIMIT;
    if oversized {
        picture = picture.thumbnail(SIDE_LIMIT, SIDE_LIMIT);
        note += &format!(", scaled to {}x{}", picture.width(), picture.height());
    }
    // Not every provider takes a GIF.
    if oversized || orientation != Orientation::NoTransforms || format == ImageFormat::Gif {
        bytes.clear();
        if format != ImageFormat::Jpeg {
            format = ImageFormat::Png;
            picture.write_with_encoder(image::codecs::png::PngEncoder::new(&mut bytes))?;
        }
    }
    for quality in [85, 60, 30] {
        if bytes.is_empty() || bytes.len() > BYTE_LIMIT {
            bytes.clear();
            format = ImageFormat::Jpeg;
            JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(&picture.to_rgb8())?;
        }
    }
    let data = base64::engine::general_purpose::STANDARD.encode(bytes).into();
    Ok((Image { mime: format.to_mime_type().into(), data }, note))
}
