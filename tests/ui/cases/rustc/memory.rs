use cuda_driver::{DeviceBuffer, PinnedBuffer, Result, Stream, View};

fn elements_are_plain_data(stream: &Stream) {
    _ = stream.uninit::<String>(1);
    _ = stream.uninit::<bool>(1);
}

fn the_same_range_twice(stream: &Stream, x: &mut DeviceBuffer<u8>) -> Result<()> {
    let (mut first, mut second) = (x.slice_mut(..4), x.slice_mut(..4));
    stream.fill(1, &mut first)?;
    stream.fill(2, &mut second)
}

fn a_copy_onto_itself(stream: &Stream, x: &mut DeviceBuffer<u8>) -> Result<()> {
    stream.copy(&x.slice(1..), &mut x.slice_mut(..4))
}

fn a_view_outlives_its_buffer(x: DeviceBuffer<u8>) -> View<'static, u8> {
    x.slice(..)
}

fn a_reader_outlives_a_write(stream: &Stream, x: &mut DeviceBuffer<u8>) -> Result<Vec<u8>> {
    let mut whole = x.as_view_mut();
    let part = whole.slice(..4);
    stream.fill(1, &mut whole)?;
    stream.download(&part)
}

fn a_copy_under_a_guard(stream: &Stream, x: &DeviceBuffer<u8>, host: &mut PinnedBuffer<u8>) -> Result<u8> {
    let guard = host.read()?;
    stream.copy(x, host)?;
    Ok(guard[0])
}

fn main() {}
