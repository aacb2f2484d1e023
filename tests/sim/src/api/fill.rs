//! Fills.

use cuda_sys::{CUdeviceptr, CUstream};

use super::copy::{DEVICE, Side, device, rows};
use super::given;
use crate::call::Call;
use crate::table::{Status, valid};
use crate::work::{Fill, Work};

fn fill<const N: usize>(
    call: &mut Call,
    stream: CUstream,
    to: Side,
    value: [u8; N],
    count: u64,
    height: u64,
) -> Status {
    let stream = call.stream_with_room(stream)?;
    if count == 0 || height == 0 {
        return Ok(());
    }
    let width = given(count.checked_mul(N as u64))?;
    let to = rows(call, to, width, height)?;
    valid(
        to.address.is_multiple_of(N as u64) && (height == 1 || to.pitch.is_multiple_of(N as u64)),
    )?;
    let pattern = std::array::from_fn(|index| value[index % N]);
    call.submit(
        stream,
        Work::Fill(Fill {
            to,
            width,
            height,
            pattern,
        }),
    )
}

calls!(
    fn cuMemsetD8Async(
        call: &mut Call,
        to: CUdeviceptr,
        value: u8,
        count: u64,
        stream: CUstream,
    ) -> Status {
        fill(call, stream, device(to), [value], count, 1)
    }

    fn cuMemsetD16Async(
        call: &mut Call,
        to: CUdeviceptr,
        value: u16,
        count: u64,
        stream: CUstream,
    ) -> Status {
        fill(call, stream, device(to), value.to_le_bytes(), count, 1)
    }

    fn cuMemsetD32Async(
        call: &mut Call,
        to: CUdeviceptr,
        value: u32,
        count: u64,
        stream: CUstream,
    ) -> Status {
        fill(call, stream, device(to), value.to_le_bytes(), count, 1)
    }

    fn cuMemsetD2D8Async(
        call: &mut Call,
        to: CUdeviceptr,
        pitch: u64,
        value: u8,
        width: u64,
        height: u64,
        stream: CUstream,
    ) -> Status {
        fill(
            call,
            stream,
            Side(DEVICE, to, pitch),
            [value],
            width,
            height,
        )
    }

    fn cuMemsetD2D16Async(
        call: &mut Call,
        to: CUdeviceptr,
        pitch: u64,
        value: u16,
        width: u64,
        height: u64,
        stream: CUstream,
    ) -> Status {
        fill(
            call,
            stream,
            Side(DEVICE, to, pitch),
            value.to_le_bytes(),
            width,
            height,
        )
    }

    fn cuMemsetD2D32Async(
        call: &mut Call,
        to: CUdeviceptr,
        pitch: u64,
        value: u32,
        width: u64,
        height: u64,
        stream: CUstream,
    ) -> Status {
        fill(
            call,
            stream,
            Side(DEVICE, to, pitch),
            value.to_le_bytes(),
            width,
            height,
        )
    }
);
